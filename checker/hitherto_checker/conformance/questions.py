"""Requests and replies as lines of JSON, and what makes a question well formed.

Numbers are read and written exactly. The rules are those of spec/conformance.md, C5 to C8.
"""

import json
import re
from collections.abc import Iterator
from typing import Any, TypeAlias

import msgspec

from hitherto_checker.conformance.scripts import SCRIPTS
from hitherto_spec import exact_json, values
from hitherto_spec.errors import BadValue
from hitherto_spec.events import MISSHAPEN, Event
from hitherto_spec.guards.data import file_from_data, from_data
from hitherto_spec.guards.parser import compile_pattern
from hitherto_spec.guards.syntax import Formula, GuardFile
from hitherto_spec.settlement import messages as m
from hitherto_spec.text import clip, did_you_mean, in_ascii
from hitherto_spec.values import spell

Message: TypeAlias = dict[str, Any]

PROTOCOL = 1


def encode(data: object) -> str:
    """One line of ASCII."""
    try:
        return json.dumps(data, allow_nan=False)
    except TypeError:  # a Decimal
        return in_ascii(spell(data))


def decode(line: str) -> Message:
    try:
        message = exact_json.loads(line.strip().removeprefix("\ufeff"))
    except (ValueError, RecursionError):
        raise BadValue(f"a line is not JSON: {clip(line.strip())}") from None
    if not isinstance(message, dict):
        raise BadValue(f"a line is not a JSON object: {clip(line.strip())}")
    return message


# For each `op`: the keys of its question, and the key of its answer.
OPS = {
    "verdicts": (("formula", "trace"), "verdicts"),
    "parse": (("text",), "formula"),
    "parse_file": (("text",), "file"),
    "settle": (("commands",), "actions"),
    **{op: (script.keys, "outcomes") for op, script in SCRIPTS.items()},
}
DECLARED = ("macros", "kept")  # the keys that a `verdicts` question may also have
_LINE_KEYS = ("lifeline", "event", "set", "send", "recv", "time")


def check(question: Message, *, strict: bool = False) -> None:
    """Raises BadValue. With `strict`, also of what may be a slip, and what C5 does not allow."""
    op = question.get("op")
    if not isinstance(op, str) or op not in OPS:
        raise BadValue(f"there is no op {clip(repr(op))}", hint=did_you_mean(str(op), OPS))
    if missing := [key for key in OPS[op][0] if key not in question]:
        raise BadValue(f"`{op}` needs `{missing[0]}`")
    if op == "verdicts":
        _check_formulas(question, strict)
        _check_trace(question["trace"], strict)
    elif op == "settle":
        commands = commands_of(question)
        for data, command in zip(question["commands"], commands, strict=True) if strict else ():
            refuse_unknown(data, ("op", *command.__struct_fields__))
    elif op in SCRIPTS:
        asked = SCRIPTS[op].check(question)
        for key in OPS[op][0] if strict else ():
            _refuse_unknown_within(question[key], getattr(asked, key))
    elif not isinstance(question["text"], str):
        raise BadValue("`text` is a string")


def known_part(request: Message) -> Message:
    """A well-formed request's question, without the keys that C3 says to ignore."""
    question = {key: request[key] for key in ("op", *OPS[request["op"]][0])}
    if "trace" in question:
        question |= {key: request[key] for key in DECLARED if key in request}
        question["trace"] = [_known_keys(line) for line in question["trace"]]
    return question


def _known_keys(line: Message) -> Message:
    return {key: line[key] for key in _LINE_KEYS if key in line}


def formula_of(question: Message) -> tuple[Formula, GuardFile]:
    """What a `verdicts` question asks, and a file of its macros and kept names."""
    declared = [question.get(key, []) for key in DECLARED]
    if not all(isinstance(one, list) for one in declared):
        raise BadValue("`macros` and `kept` are lists")
    within = file_from_data([[], [], [], *declared])
    return from_data(question["formula"], within), within


def commands_of(question: Message) -> list[m.Command]:
    try:
        return msgspec.convert(question["commands"], list[m.Command])
    except MISSHAPEN as error:
        raise BadValue(f"a command is wrong: {clip(str(error), 200)}") from None


def refuse_unknown(data: Message, known: tuple[str, ...]) -> None:
    for key in data:
        if key not in known:
            raise BadValue(f"there is no key `{clip(key)}` here", hint=did_you_mean(key, known))


def _refuse_unknown_within(data: Any, parsed: object) -> None:
    if isinstance(parsed, msgspec.Struct):
        fields, tag = parsed.__struct_fields__, parsed.__struct_config__.tag_field
        refuse_unknown(data, (*fields, *filter(None, [tag])))
        parsed = {name: getattr(parsed, name) for name in data if name != tag}
    if isinstance(parsed, dict):
        for key, value in parsed.items():
            _refuse_unknown_within(data[key], value)
    elif isinstance(parsed, list):
        for item, value in zip(data, parsed, strict=True):
            _refuse_unknown_within(item, value)


def nodes(formula: list[Any]) -> Iterator[list[Any]]:
    """Every formula and term in a well-formed formula's data."""
    stack = [formula]
    while stack:
        yield (node := stack.pop())
        stack += [node[place] for place in places(node)]


def places(node: list[Any]) -> list[int]:
    """Where a formula's or a term's data has the formulas and terms right under it."""
    start = 2 if node[0] in ("lit", "all", "any", "sum") else 1
    return [place for place in range(start, len(node)) if isinstance(node[place], list)]


def all_nodes(question: Message) -> Iterator[list[Any]]:
    """The `nodes` of a well-formed `verdicts` question's formula, macros and kept names."""
    roots = [question["formula"], *(body for _, _, body in question.get("macros", ()))]
    for *_, lines in question.get("kept", ()):
        for keys, value, loops, when in lines:
            roots += [*keys, *(part for loop in loops for part in loop[1:]), when]
            roots += [] if value is None else [value]
    return (node for root in roots for node in nodes(root))


def received(line: Message) -> list[str]:
    messages = line.get("recv") or []
    return messages if isinstance(messages, list) else [messages]


def _check_formulas(question: Message, strict: bool) -> None:
    formula_of(question)
    for node in all_nodes(question):
        wide = node[0] in ("and", "or") and len(node) > 3
        if node[0] == "name" or (strict and (node[0] == "iff" or wide)):
            raise BadValue("`verdicts` takes no `name` or `iff`, and `and` and `or` of two parts")
        if node[0] == "matches":
            try:
                compile_pattern(node[2])
            except (re.error, OverflowError, RecursionError, ValueError) as error:
                raise BadValue(f"a regex is not valid: {error}") from None


def _check_trace(trace: Any, strict: bool) -> None:
    if not isinstance(trace, list) or not all(isinstance(line, dict) for line in trace):
        raise BadValue("`trace` is a list of objects")
    sent: set[str] = set()
    for number, line in enumerate(trace, 1):
        try:
            if strict:
                refuse_unknown(line, _LINE_KEYS)
            _check_line(_known_keys(line), sent)
        except (*MISSHAPEN, BadValue) as error:
            cause = error.message if isinstance(error, BadValue) else clip(str(error), 200)
            hint = error.hint if isinstance(error, BadValue) else ""
            raise BadValue(f"line {number} of the trace: {cause}", hint=hint) from None


def _check_line(line: Message, sent: set[str]) -> None:
    event = msgspec.convert(line, Event)
    if not event.lifeline or None in line.values() or line.get("recv") == "":
        raise BadValue("a lifeline or a message's id is empty, or a key is null")
    for value in (event.set or {}).values():
        values.copy_value(value)
    if "time" in line and values.kind(values.copy_value(event.time)) not in ("number", "string"):
        raise BadValue("`time` is a number or a string")
    for message in received(line):
        if message not in sent:
            raise BadValue(f"no earlier line sends {clip(repr(message))}")
    if "send" in line:
        if not isinstance(event.send, str) or event.send in sent:
            raise BadValue("`send` is a string that no earlier line sends")
        sent.add(event.send)
