"""Answers in a normal form, so that equivalent ones are equal."""

import itertools
from typing import Any

import msgspec

from hitherto_checker.conformance import features
from hitherto_checker.conformance.questions import OPS, Message, encode
from hitherto_checker.conformance.scripts import SCRIPTS
from hitherto_spec.errors import BadValue
from hitherto_spec.events import MISSHAPEN
from hitherto_spec.guards.data import as_data, file_as_data, file_from_data, from_data
from hitherto_spec.settlement import messages as m
from hitherto_spec.text import clip, counted

_STEP = list[m.Action]
_REFUSING = ("kept", "time")  # the features with which an event may be refused (G52, G54)


def read(question: Message, reply: Message) -> Any:
    """Raises BadValue if the reply has no answer of the right shape."""
    op = question["op"]
    if (key := OPS[op][1]) not in reply:
        raise BadValue(f"it has no `{key}`")
    answer = reply[key]
    if answer is None and (op in ("parse", "parse_file") or _may_refuse(question)):
        return None
    if op == "verdicts":
        if not isinstance(answer, list) or not all(type(one) is bool for one in answer):
            raise BadValue("`verdicts` is not a list of booleans")
        return _one_each(answer, question["trace"], "verdict", "line")
    if op == "settle":
        return _one_each(_actions(answer), question["commands"], "list", "command")
    if op in SCRIPTS:
        return _one_each(SCRIPTS[op].normal(answer), question["steps"], "outcome", "step")
    return as_data(from_data(answer)) if op == "parse" else file_as_data(file_from_data(answer))


def _may_refuse(question: Message) -> bool:
    return question["op"] == "verdicts" and not features.needed(question).isdisjoint(_REFUSING)


def same(one: Any, other: Any) -> bool:
    """Python's own equality would take `true` for 1."""
    return bool(one == other) and encode(one) == encode(other)


def first_difference(question: Message, one: Any, other: Any) -> int | None:
    """The place of the first line or command, from 0, on which two answers differ."""
    if question["op"] not in ("verdicts", "settle", *SCRIPTS) or one is None or other is None:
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
