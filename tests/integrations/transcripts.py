"""Random conversations, and what `check` says of their recorded calls."""

import json
import random

from hitherto import Guards
from hitherto.guards.conversation.messages import DENIED
from hitherto_checker import check

GUARDS = Guards.parse("""
invariant consent at Assistant: event == "pay" -> @User.text matches "yes"
invariant within_balance at Assistant:
    event == "pay" -> args.amount <= @Tool.result_json.balance
invariant not_twice_running at Assistant: event == "note" -> not prev event == "note"
invariant told_first at Assistant:
    event == "close" -> ((not event == "close") since event == "reply") or prev event == "look"
invariant looked at Assistant: event == "close" -> @Tool(once (event == "look" and args.amount > 3))
""")


def tools(ran):
    def make(name):
        def tool(amount: int, n: int) -> dict:
            """A tool."""
            ran.append(n)
            return {"balance": amount + 2}

        tool.__name__ = name
        return tool

    return [make(name) for name in ("look", "pay", "note", "close")]


def conversation(seed):
    """For each turn, the prompt and the responses: each has text, and calls numbered by `n`."""
    rng, numbers = random.Random(seed), iter(range(1000))

    def response():
        names = rng.choices(["look", "pay", "note", "close"], k=rng.randint(1, 3))
        calls = [(name, {"amount": rng.randint(1, 6), "n": next(numbers)}) for name in names]
        return rng.choice(["", "One moment."]), calls

    return [(rng.choice(["yes", "yes", "no"]), [response(), response()]) for _ in range(2)]


def assert_check_agrees(transcript, ran, path):
    """A denied call leaves no event, so each is checked without the other denied ones.

    A call is checked where the transcript has it, and then after the answers to the calls before
    it. Gives how many calls were allowed, and how many denied.
    """
    answers = {m["tool_call_id"]: m["content"] for m in transcript if m["role"] == "tool"}
    denied = [id_ for id_, text in answers.items() if text.startswith(DENIED)]
    assert sorted(ran) == sorted(int(id_) for id_ in answers if id_ not in denied)

    def violated(keep, answered=False):
        """Up to the call `keep`, if one is given."""
        kept = []
        for message in transcript:
            calls = [
                c for c in message.get("tool_calls", ()) if c["id"] not in denied or c["id"] == keep
            ]
            if keep in (ids := [c["id"] for c in calls]):
                *earlier, own = calls[: ids.index(keep) + 1]
                kept.append(message | {"tool_calls": earlier})
                kept += [
                    m
                    for m in transcript
                    if answered and m.get("tool_call_id") in ids[: len(earlier)]
                ]
                kept.append({"role": "assistant", "content": "", "tool_calls": [own]})
                break
            if message.get("tool_call_id") not in denied:
                kept.append(message | {"tool_calls": calls} if "tool_calls" in message else message)
        path.write_text(json.dumps(kept))
        return {finding.name for finding in check(GUARDS, path, format="chat").violations}

    assert violated(None) == set()
    for id_, text in answers.items():
        lines = text.removeprefix(f"{DENIED} ").splitlines()
        named = {line.split()[0] for line in lines if " is false at " in line}
        assert named == (violated(id_) or violated(id_, answered=True))
    return len(ran), len(denied)
