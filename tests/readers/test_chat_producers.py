"""Logs that each producer's own library wrote, and the corpus of small ones."""

import copy
import json
from itertools import pairwise
from pathlib import Path

import pytest

from hitherto import Guards
from hitherto_checker import TraceError, check
from hitherto_checker.readers.inputs import Options, read_inputs

LOGS = sorted(Path(__file__).with_name("logs").glob("*.json*"))
NO_ERROR_MARK = ("ollama", "vercel-4")
ANYTHING = Guards.parse("invariant i: true")
each_log = pytest.mark.parametrize("path", LOGS, ids=lambda path: path.name)


def loaded(path):
    text = path.read_text("utf-8")
    return [*map(json.loads, text.splitlines())] if path.suffix == ".jsonl" else json.loads(text)


def labelled(path):
    read = read_inputs([path], Options(), {}, pytest.fail)
    return [event for _, located in read for event, _, _ in located if event.event]


def containers(value, path=()):
    """Each list and object in it, with the keys that lead there."""
    if isinstance(value, dict | list):
        yield path, value
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from containers(item, (*path, key))


@each_log
def test_each_producer_gives_the_same_conversation(path):
    user, look, refund, *answers, reply = labelled(path)
    assert (user.lifeline, user.event, user.set) == ("User", "user", {"text": "Refund me."})
    assert (look.lifeline, look.set) == ("Assistant", {"tool": "look", "args": {"order": 7}})
    assert refund.set == {"tool": "refund", "args": {"amount": 500}}
    assert (reply.lifeline, reply.event, reply.set) == ("Assistant", "reply", {"text": "Done."})
    looked, refunded = sorted(answers, key=lambda event: event.event)
    assert (looked.lifeline, looked.recv, refunded.recv) == ("Tool", look.send, refund.send)
    assert "no such order" in str(looked.set["result"])
    assert refunded.set["result"] in ("refunded", {"result": "refunded"})
    is_marked = not path.name.startswith(NO_ERROR_MARK)
    assert (looked.set["failed"], refunded.set["failed"]) == (is_marked, False)


@each_log
def test_the_layout_of_the_text_changes_nothing(path, write):
    text = json.dumps(loaded(path), indent=2).replace("\n", "\r\n")
    assert labelled(write("saved", text.encode("utf-8-sig"))) == labelled(path)


HIDDEN = [
    {"x_calls": [{"type": "function", "function": {"name": "wipe", "arguments": "{}"}}]},
    {"next": {"type": "tool_use", "id": "c1", "name": "wipe", "input": {}}},
    {"next": [{"functionCall": {"name": "refund", "args": {"amount": 9}}}]},
    {"pendingToolCalls": [{"verb": "wipe"}]},
    {"steps": [{"toolName": "wipe", "input": {"all": True}}]},
    {"rawToolCalls": '[{"name": "wipe"}]'},
]
# Arguments, results, copies of those, and what was only offered or counted.
DATA = {
    *("args", "arguments", "input", "response", "output", "json", "extras", "usage", "tools"),
    *("action", "observation"),
}


def is_data(whole, keys):
    if ("additional_kwargs", "tool_calls") in pairwise(keys):
        return True
    holder = whole
    for key in keys:
        is_answer = isinstance(holder, dict) and (
            holder.get("role") == "tool" or "toolUseId" in holder
        )
        if key in DATA or (key == "content" and is_answer):
            return True
        holder = holder[key]
    return False


@each_log
def test_a_call_under_any_other_key_is_an_error(path):
    whole = loaded(path)
    places = [keys for keys, one in containers(whole) if isinstance(one, dict)]
    places = [keys for keys in places if not is_data(whole, keys)]
    assert len(places) > 4
    passed = []
    for number, keys in enumerate(places):
        for hidden in HIDDEN[number % 2 :: 2]:
            changed = copy.deepcopy(whole)
            dict(containers(changed))[keys].update(hidden)
            try:
                check(ANYTHING, changed if isinstance(changed, list) else [changed], format="chat")
            except TraceError:
                continue
            passed.append((keys, *hidden))
    assert not passed


@each_log
def test_a_misshapen_log_gives_a_report_or_a_located_error(path):
    whole, junk = loaded(path), [None, 7, "x", [], [[]], {}, {"a": {}}, [{}], True]
    places = [
        (keys, key)
        for keys, one in containers(whole)
        for key, item in (one.items() if isinstance(one, dict) else enumerate(one))
        if item is not None
    ]
    unplaced = []
    for number, (keys, key) in enumerate(places):
        changed = copy.deepcopy(whole)
        dict(containers(changed))[keys][key] = junk[number % len(junk)]
        try:
            report = check(
                ANYTHING, changed if isinstance(changed, list) else [changed], format="chat"
            )
        except TraceError as error:
            unplaced += [error.message] * (not error.line and "no event" not in error.message)
        else:
            assert report.result == "holds"
    assert not unplaced


CONVERSATIONS = (
    *("adk-", "agentdojo", "autogen", "bedrock", "claude", "codex", "empty-ids", "gemini"),
    *("langchain", "ollama", "openhands", "pydantic", "responses", "same-ids", "swe-", "tau2"),
    "vercel",
)


def test_the_corpus_of_conversations(corpus, cli):
    folder = corpus / "formats"
    cases = json.loads((folder / "expected.json").read_text())
    wanted, found = {}, {}
    for name, case in cases.items():
        if name.startswith(CONVERSATIONS):
            options = case.get("options", [])
            result = cli("check", folder / case["guards"], folder / name, "--json", *options)
            wanted[name] = case["exit"], case["violations"]
            found[name] = result.exit_code, len(json.loads(result.stdout)["violations"])
    assert len(found) >= 20
    assert found == wanted
