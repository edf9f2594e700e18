"""Answers in a normal form, so that equivalent ones are equal."""

import itertools
from typing import Any

import msgspec

from hitherto_checker.conformance import conversing
from hitherto_checker.conformance.questions import OPS, Message, encode
from hitherto_spec import values
from hitherto_spec.errors import BadValue
from hitherto_spec.events import MISSHAPEN
from hitherto_spec.guards.data import as_data, from_data
from hitherto_spec.settlement import messages as m
from hitherto_spec.text import clip, counted

_STEP = list[m.Action]


def read(question: Message, reply: Message) -> Any:
    """Raises BadValue if the reply has no answer of the right shape."""
    op = question["op"]
    if (key := OPS[op][1]) not in reply:
        raise BadValue(f"it has no `{key}`")
    answer = reply[key]
    if op == "verdicts":
        if not isinstance(answer, list) or not all(type(one) is bool for one in answer):
            raise BadValue("`verdicts` is not a list of booleans")
        return _one_each(answer, question["trace"], "verdict", "line")
    if op == "settle":
        return _one_each(_actions(answer), question["commands"], "list", "command")
    if op == "converse":
        return _one_each(conversing.normal(answer), question["steps"], "outcome", "step")
    if answer is None:
        return None
    return as_data(from_data(answer)) if op == "parse" else _file(answer)


def same(one: Any, other: Any) -> bool:
    """Python's own equality would take `true` for 1."""
    return bool(one == other) and encode(one) == encode(other)


def first_difference(question: Message, one: Any, other: Any) -> int | None:
    """The place of the first line or command, from 0, on which two answers differ."""
    if question["op"] not in ("verdicts", "settle", "converse") or one is None or other is None:
        return None
    return next((n for n, (a, b) in enumerate(zip(one, other, strict=True)) if a != b), None)


def plain(message: m.Command | m.Action) -> Message:
    """As JSON would give it back."""
    return {key: _lists(value) for key, value in msgspec.to_builtins(message).items()}


def _lists(value: object) -> object:
    return [_lists(item) for item in value] if isinstance(value, tuple | list) else value


def _one_each(answers: list[Any], asked: list[Any], noun: str, per: str) -> list[Any]:
    if len(answers) != len(asked):
        raise BadValue(f"it has {counted(len(answers), noun)} for {counted(len(asked), per)}")
    return answers


def _actions(answer: object) -> list[list[Message]]:
    if not isinstance(answer, list):
        raise BadValue("`actions` is not a list")
    steps = []
    for number, step in enumerate(answer, 1):
        try:
            actions = msgspec.convert(step, _STEP)
        except MISSHAPEN as error:
            cause, shown = clip(str(error), 120), clip(encode(step), 200)
            raise BadValue(f"for command {number}, {shown} is wrong: {cause}") from None
        steps.append([plain(action) for action in _in_order(actions)])
    return steps


def _in_order(actions: list[m.Action]) -> list[m.Action]:
    """S1: transactions may interleave, but no record may change places with another action."""
    runs = itertools.groupby(actions, lambda action: isinstance(action, m.Record))
    return [a for _, run in runs for a in sorted(run, key=lambda a: getattr(a, "epoch", 0))]


def _file(answer: object) -> list[Any]:
    match answer:
        case [list(lifelines), list(variables), list(definitions)]:
            return [
                values.copy_value(lifelines),
                values.copy_value(variables),
                [_definition(definition) for definition in definitions],
            ]
    raise BadValue("`file` is neither null nor a list of three lists")


def _definition(data: object) -> list[Any]:
    match data:
        case [str(keyword), str(name), str() | None as at, body]:
            return [keyword, name, at, as_data(from_data(body))]
    raise BadValue("a definition is not [keyword, name, at, formula]")
