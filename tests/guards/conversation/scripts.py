"""Conversations written as text, and guards whose state is the whole of a conversation's past."""

from hitherto import Guards
from hitherto.guards.conversation.histories import Histories

RULES = """
invariant barred at Assistant: event != "bad"
invariant signed at Assistant: event == "pay" -> once event == "sign"
invariant one at Assistant: event == "mail" -> not prev once event == "mail"
invariant cheap at Assistant: event == "buy" -> not @Tool.result == "dear"
invariant small at Assistant: event == "tip" -> args.n < 5
"""
_NOTED = (
    *("event", "now()", "text", "tool", "args", "result", "result_json", "failed", "context"),
    *("@User.count", "@Assistant.count", "@Other.count", "@Tool.count"),
)
_DIARY = "keep count += 1\n" + "".join(f"keep t{n}[count] = {x}\n" for n, x in enumerate(_NOTED))
DIARY = Guards.parse(_DIARY + RULES)
ONCE = Guards.parse('invariant one at Assistant: event == "mail" -> not prev once event == "mail"')

_ANY = "".join(
    f"var {x}: any\n" for x in ("text", "tool", "args", "result_json", "failed", "context")
)
TYPED = Guards.parse(f"{_ANY}var args.n: int\nvar result: str\n{_DIARY}{RULES}")


def start(guards=DIARY, **options):
    """An event with no time of its own is later than all that have one."""
    return guards.conversation(**{"clock": lambda: 1000, "on_violation": repr, **options})


def play(talk, script):
    """Each of these has happened. An answer is to the oldest call of its tool that waits."""
    for step in filter(None, script.split(", ")):
        words = (int(word) if word.isdigit() else word for word in step.split())
        match [None if word == "null" else word for word in words]:
            case ["user" | "reply" as who, text]:
                getattr(talk, who)(text)
            case ["call", tool, *numbers]:
                talk.count_call(tool, dict(zip("nm", numbers, strict=False)))
            case ["answer" | "fail" as how, tool, result, *structured]:
                call = next(call for call in talk.waiting if call.tool == tool)
                apart = {"result_json": structured[0]} if structured else {}
                talk.answer(call, result, failed=how == "fail", **apart)
            case ["at", time]:
                talk.time = time
            case ["context", number]:
                talk.context = {"n": number}
            case ["to", agent]:
                talk.hand_to(agent)
            case _:
                raise ValueError(step)
    return talk


def pasts(talk):
    """The state of each of its histories. The first is the one that hooks hear of."""
    states = [one.talk.saved_monitors() for one in Histories.of(talk.copy()).twins()]
    return states[:1] + sorted(states[1:], key=lambda state: sorted(state.items()))


def having(*scripts, guards=DIARY, **options):
    first, *others = (play(start(guards, **options), script) for script in scripts)
    return Histories.of(first, others)
