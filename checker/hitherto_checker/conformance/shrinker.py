"""Making a question smaller while it still shows something.

Greedy delta debugging: each kind of question lists its smaller variants, the largest cuts first.
The first that still shows the fault takes its place, until none does. A variant must have a lower
rank, which is its length and then its text, so the search ends.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from hitherto_checker.conformance import questions
from hitherto_checker.conformance.builtin import defined_answer
from hitherto_checker.conformance.questions import Message, places, received
from hitherto_checker.conformance.scripts import SCRIPTS
from hitherto_spec.errors import BadValue
from hitherto_spec.guards.data import as_data, operator_in
from hitherto_spec.guards.syntax import Node, children
from hitherto_spec.guards.walking import with_children
from hitherto_spec.values import UNDEFINED, instant

_DECLARATIONS = re.compile(r" (?=(?:let|keep|drop|guard|invariant|var) )")
_OPTIONS = ("reads", "writes", "key", "wait", "idempotent", "lookup", "voids", "overlay", "tries")


def shrink(question: Message, shows: Callable[[Message], bool]) -> Message:
    """Greedy: no single step below makes the result smaller."""
    kinds = {"verdicts": _verdicts, "settle": _schedules, **dict.fromkeys(SCRIPTS, _scripts)}
    smaller = kinds.get(question["op"], _texts)
    tried: set[str] = set()
    while True:
        limit = _rank(questions.encode(question))
        for candidate in smaller(question):
            text = questions.encode(candidate)
            if _rank(text) < limit and text not in tried:
                tried.add(text)
                if _is_well_formed(candidate) and shows(candidate):
                    question = candidate
                    break
        else:
            return question


def _is_well_formed(question: Message) -> bool:
    """A cut may part a name from its loop, its macro or its lines."""
    try:
        questions.check(question)
    except BadValue:
        return False
    return True


def _rank(text: str) -> tuple[int, str]:
    return len(text), text


def _spans(length: int) -> Iterator[tuple[int, int]]:
    """Stretches to cut out: the long ones first, and from the end."""
    width = length
    while width:
        for end in range(length, 0, -width):
            yield max(end - width, 0), end
        width //= 2


def _scripts(question: Message) -> Iterator[Message]:
    return SCRIPTS[question["op"]].smaller(question, _spans(len(question["steps"])))


def _texts(question: Message) -> Iterator[Message]:
    text = question["text"]
    for pieces in (_DECLARATIONS.split(text), text.split(" ")):
        for start, end in _spans(len(pieces)):
            yield {**question, "text": " ".join(pieces[:start] + pieces[end:])}
    short = ((n, n + width) for width in range(12, 1, -1) for n in range(len(text) - width + 1))
    for start, end in (*_spans(len(text)), *short):
        yield {**question, "text": text[:start] + text[end:]}


def _verdicts(question: Message) -> Iterator[Message]:
    for trace in _shorter_traces(question["trace"]):
        yield {**question, "trace": trace}
    for formula in _nodes(question["formula"]):
        yield {**question, "formula": formula}
    for key, smaller in (("kept", _keeps), ("macros", _macros)):
        for declared in _items(question.get(key, []), smaller):
            yield {**question, key: declared} if declared else _without(question, key)
    if question.get("macros"):
        yield _expanded(question)
    for trace in _plainer_traces(question["trace"]):
        yield {**question, "trace": trace}


def _changed(data: list[Any], place: int, options: Iterable[Any]) -> Iterator[list[Any]]:
    return ([*data[:place], option, *data[place + 1 :]] for option in options)


def _items(items: list[Any], smaller: Callable[[Any], Iterable[Any]]) -> Iterator[list[Any]]:
    yield from (items[:n] + items[n + 1 :] for n in range(len(items)))
    for n, item in enumerate(items):
        yield from _changed(items, n, smaller(item))


def _keeps(keep: list[Any]) -> Iterator[list[Any]]:
    yield from _changed(keep, 4, _items(keep[4], _writes))
    yield from _changed(keep, 1, [None])
    yield from _changed(keep, 2, [None, 0, 1])
    yield from _changed(keep, 3, ["="])


def _writes(write: list[Any]) -> Iterator[list[Any]]:
    keys, value, loops, when = write
    yield from _changed(write, 2, _items(loops, _loops))
    yield from _changed(write, 3, _nodes(when))
    yield from _changed(write, 0, _items(keys, _nodes))
    yield from _changed(write, 1, () if value is None else _nodes(value))


def _loops(loop: list[Any]) -> Iterator[list[Any]]:
    for place in (2, 1):
        yield from _changed(loop, place, _nodes(loop[place]))


def _macros(macro: list[Any]) -> Iterator[list[Any]]:
    return _changed(macro, 2, _nodes(macro[2]))


def _expanded(question: Message) -> Message:
    """With the formula's uses of macros written out, so that the macros can then be cut."""

    def expand(node: Node) -> Node:
        return with_children(node, list(map(expand, children(node))))

    formula = _in_pairs(as_data(expand(questions.formula_of(question)[0])))
    return {**_without(question, "macros"), "formula": formula}


def _in_pairs(node: list[Any]) -> list[Any]:
    """With two operands to each `and` and `or` (C5)."""
    if node[0] in ("and", "or") and len(node) > 3:
        node = [node[0], node[:-1], node[-1]]
    inner = places(node)
    return [_in_pairs(part) if n in inner else part for n, part in enumerate(node)]


def _nodes(node: list[Any]) -> Iterator[list[Any]]:
    if node[0] == "lit":
        yield from (["lit", value] for value in _values(node[1]))
        return
    parts = [(n, node[n]) for n in places(node)]
    is_term = operator_in(node).is_term
    yield from (part for _, part in parts if operator_in(part).is_term == is_term)
    yield from [["lit", 0], ["lit", 1]] if is_term else [["const", True], ["const", False]]
    if node[0] == "remote":
        yield ["var", node[2]]
    elif node[0] in ("remote_kept", "old"):
        yield ["kept", node[-1]]
    elif node[0].endswith("_within"):
        yield [node[0].removesuffix("_within"), *node[2:]]
        yield from _changed(node, 1, [0, 1])
    for n, part in parts:
        yield from _changed(node, n, _nodes(part))


def _values(value: Any) -> Iterator[Any]:
    yield from (0, 1)
    if isinstance(value, str):
        yield from (value[1:], value[:-1])
    elif isinstance(value, list):
        yield from value
        yield from (value[:n] + value[n + 1 :] for n in range(len(value)))
    elif isinstance(value, dict):
        yield from (_without(value, key) for key in value)


def _without(data: Message, key: str) -> Message:
    return {other: value for other, value in data.items() if other != key}


def _shorter_traces(trace: list[Message]) -> Iterator[list[Message]]:
    for start, end in _spans(len(trace)):
        if end - start < len(trace):
            yield _mended(trace[:start] + trace[end:])
    for n, line in enumerate(trace):  # folding an event into the next one of its lifeline
        later = [k for k in range(n + 1, len(trace)) if trace[k]["lifeline"] == line["lifeline"]]
        if later and "set" in line:
            k = later[0]
            both = {**line, **trace[k], "set": {**line["set"], **trace[k].get("set", {})}}
            yield _mended([*trace[:n], *trace[n + 1 : k], both, *trace[k + 1 :]])


def _plainer_traces(trace: list[Message]) -> Iterator[list[Message]]:
    yield [_without(line, "time") for line in trace]
    for name in dict.fromkeys(name for line in trace for name in line.get("set", ())):
        yield _mended([{**line, "set": _without(line.get("set", {}), name)} for line in trace])
    lifelines = list(dict.fromkeys(line["lifeline"] for line in trace))
    for old, new in ((old, new) for old in lifelines for new in ("A", *lifelines)):
        yield [{**line, "lifeline": new} if line["lifeline"] == old else line for line in trace]
    for n, line in enumerate(trace):
        yield from (_mended([*trace[:n], plainer, *trace[n + 1 :]]) for plainer in _lines(line))


def _lines(line: Message) -> Iterator[Message]:
    yield from (_without(line, key) for key in line if key != "lifeline")
    if "time" in line:
        seconds = instant(line["time"])
        yield from ({**line, "time": time} for time in (0, 1, seconds) if time is not UNDEFINED)
    if len(messages := received(line)) > 1:
        yield from (
            {**line, "recv": messages[:n] + messages[n + 1 :]} for n in range(len(messages))
        )
    for name, value in (updates := line.get("set", {})).items():
        yield {**line, "set": _without(updates, name)}
        yield from ({**line, "set": {**updates, name: plainer}} for plainer in _values(value))


def _mended(trace: list[Message]) -> list[Message]:
    """Without receives of what is no longer sent, and with the messages numbered afresh."""
    names: dict[str, str] = {}
    mended = []
    for line in trace:
        new = {key: value for key, value in line.items() if key != "recv" and value != {}}
        if messages := [names[message] for message in received(line) if message in names]:
            new["recv"] = messages if len(messages) > 1 else messages[0]
        if "send" in line:
            new["send"] = names[line["send"]] = f"m{len(names) + 1}"
        mended.append(new)
    return mended


def _schedules(question: Message) -> Iterator[Message]:
    for commands in _commands(question["commands"], defined_answer(question)):
        if commands:
            yield {**question, "commands": commands}


def _commands(commands: list[Message], steps: list[list[Message]]) -> Iterator[list[Message]]:
    taken = [actions != [{"do": "reject"}] for actions in steps]
    yield from (commands[:start] for start, end in _spans(len(commands)) if end == len(commands))
    yield [
        command for command, obeyed in zip(commands[:-1], taken, strict=False) if obeyed
    ] + commands[-1:]
    epoch, numbers = 0, dict[int, int]()
    for n, command in enumerate(commands):
        if command["op"] in ("begin", "speculate") and taken[n]:
            branches = command.get("branches", 1)
            fewer = [{**command, "branches": branches - 1}] if branches > 1 else []
            for gone in range(epoch + 1, epoch + branches + 1):
                yield _renumbered([*commands[:n], *fewer, *commands[n + 1 :]], "epoch", gone)
            epoch += branches
        elif command["op"] == "call" and taken[n] and all(a["do"] != "refuse" for a in steps[n]):
            owner = command["epoch"]
            numbers[owner] = numbers.get(owner, 0) + 1
            yield _renumbered(commands[:n] + commands[n + 1 :], "number", numbers[owner], owner)
    yield from (commands[:start] + commands[end:] for start, end in _spans(len(commands)))
    yield from (commands[:n] + commands[n + 2 :] for n in range(len(commands)))
    for n, command in enumerate(commands):
        yield from ([*commands[:n], plainer, *commands[n + 1 :]] for plainer in _plainer(command))


def _renumbered(
    commands: list[Message], key: str, gone: int, epoch: int | None = None
) -> list[Message]:
    """Closes the gap that a transaction, or a call of `epoch`, has left."""
    kept = []
    for command in commands:
        number = command.get(key, 0) if epoch in (None, command.get("epoch")) else 0
        if number != gone or (epoch is not None and command["op"] == "rollback"):
            kept.append({**command, key: number - 1} if number > gone else command)
    return kept


def _plainer(command: Message) -> Iterator[Message]:
    yield from (_without(command, key) for key in (*_OPTIONS, "gated") if key in command)
    if command.get("branches") == 1:
        yield {"op": "begin"}
    for key in ("scopes", "reads", "writes"):
        scopes = command.get(key, [])
        for n, scope in enumerate(scopes):
            yield {**command, key: scopes[:n] + scopes[n + 1 :]}
            if len(scope) > 1:
                yield {**command, key: [*scopes[:n], scope[:-1], *scopes[n + 1 :]]}
