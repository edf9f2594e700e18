"""A witness that is a conversation: in words, and as a transcript (Q18)."""

import io
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import msgspec

from hitherto_checker.readers.chat import read_chat
from hitherto_checker.readers.source import Source
from hitherto_spec import chat, values
from hitherto_spec.errors import HithertoError
from hitherto_spec.guards.runs import Moment, moments
from hitherto_spec.text import clip, printable
from hitherto_spec.values import spell

_Lines: TypeAlias = Sequence[Mapping[str, Any]]

_WIDEST_VALUE = 1000


def spelt_out(lines: _Lines) -> str:
    """A numbered row for each message. A receive has a row only if it is the event in question."""
    rows, numbers, context = [], dict[str, int](), "null"
    messages = (place for place, line in enumerate(lines) if line.get("event"))
    for number, place in enumerate(messages, 1):
        line = lines[place]
        given, label = line["set"], line["event"]
        # User has no context, so that of a user's message is on its receive.
        hearer = lines[min(place + (line["lifeline"] == chat.USER), len(lines) - 1)].get("set", {})
        if "context" in hearer and context != (context := spell(hearer["context"])):
            rows.append(f"    (context is {_shown(hearer['context'])})")
        numbers[line.get("send", "")] = number
        if line["lifeline"] == chat.TOOL:
            verb = "fails" if given["failed"] else "answers"
            said = f"{verb} {numbers[line['recv']]} with {_result(given)}"
        elif "tool" in given:
            said = f"calls {label} {_shown(given['args'])}"
        else:
            said = f"says {_shown(given['text'])}"
        rows.append(f"{number:>2}. {line['lifeline']} {said}{_when(line, lines)}")
    if not (last := lines[-1]).get("event"):
        rows.append(f"    {last['lifeline']} receives that")
    return "\n".join(map(printable, rows))


def _shown(value: Any) -> str:
    return clip(spell(value), _WIDEST_VALUE)


def _result(given: Mapping[str, Any]) -> str:
    if not _is_derived(given):
        return (
            f"{_shown(given['result'])}, and the structured content {_shown(given['result_json'])}"
        )
    is_text = given["result_json"] is not None and given["result"] == spell(given["result_json"])
    is_nested = isinstance(given["result_json"], dict | list)
    return _shown(given["result_json" if is_text and is_nested else "result"])


def _is_derived(given: Mapping[str, Any]) -> bool:
    derived = chat.answer_values("", {}, given["result"])["result_json"]
    return values.equal(derived, given["result_json"])


def _when(line: Mapping[str, Any], lines: _Lines) -> str:
    """Nothing if no time passes at all."""
    if all(one.get("time", 0) == 0 for one in lines):
        return ""
    receives = (one for one in lines if not one.get("event") and one["recv"] == line.get("send"))
    heard = [one for one in receives if one["time"] != line["time"]]
    late = "".join(f", received at {spell(one['time'])}" for one in heard)
    return f"  (at {spell(line['time'])} s{late})"


def transcript_of(lines: _Lines) -> dict[str, Any] | None:
    """In OpenAI's style. None unless `check` reads it as these very events.

    So there is none if `context` changes, or if a message is sent and received at different times.
    """
    if any("time" in line for line in lines):  # where some have none, no time passes
        lines = [{"time": 0, **line} for line in lines]
    messages = [
        _message(line, place) | ({"timestamp": line["time"]} if "time" in line else {})
        for place, line in enumerate(lines)
        if line.get("event")
    ]
    contexts = [line["set"]["context"] for line in lines if "context" in line.get("set", ())]
    transcript = {"messages": messages} | ({"context": contexts[0]} if contexts else {})
    source = Source("witness", io.StringIO(spell(transcript) + "\n"), lambda _: None)
    try:
        events = [msgspec.structs.asdict(event) for event, _, _ in read_chat(source, "")]
        read, wanted = moments(events)[: len(lines)], moments(lines)
    except HithertoError:
        return None
    is_faithful = len(read) == len(wanted) and all(map(_are_alike, read, wanted))
    return transcript if is_faithful else None


def _are_alike(one: Moment, other: Moment) -> bool:
    facts = [[m.lifeline, m.label, m.variables, sorted(m.past), m.time] for m in (one, other)]
    return values.equal(*facts)


def _message(line: Mapping[str, Any], place: int) -> dict[str, Any]:
    given = line["set"]
    if line["lifeline"] == chat.TOOL:
        answer = {"role": "tool", "tool_call_id": line["recv"], "content": given["result"]}
        structured = {} if _is_derived(given) else {"structuredContent": given["result_json"]}
        return answer | structured | {"is_error": given["failed"]}
    if "tool" in given:
        function = {"name": given["tool"], "arguments": spell(given["args"])}
        call = {"id": line.get("send", f"c{place}"), "type": "function", "function": function}
        return {"role": "assistant", "content": None, "tool_calls": [call]}
    return {"role": line["lifeline"].lower(), "content": given["text"]}
