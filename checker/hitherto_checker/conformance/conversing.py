"""The `converse` question (spec/conformance.md): its form, its answer, and smaller ones like it."""

import dataclasses
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, Literal, TypeAlias

import msgspec

from hitherto_spec import chat, conversations, values
from hitherto_spec.conversations import Outcome, Step
from hitherto_spec.errors import BadValue, GuardError
from hitherto_spec.events import MISSHAPEN
from hitherto_spec.guards.parser import parse_guards
from hitherto_spec.guards.printer import show_guards
from hitherto_spec.guards.syntax import GuardFile
from hitherto_spec.text import clip

_Message: TypeAlias = dict[str, Any]
# From the guards' text, the steps, each tool's guard, and whether it only observes.
Converser: TypeAlias = Callable[[str, Iterable[Step], Mapping[str, str], bool], list[Outcome]]

KEYS = ("guards", "guarded", "mode", "steps")
OUTCOME_KEYS = Outcome.__struct_fields__
DEFAULTS = {"guarded": {}, "mode": "enforce"}  # a case may leave these out


class _Question(msgspec.Struct):
    guards: str
    guarded: dict[str, str]
    mode: Literal["enforce", "observe"]
    steps: list[Step]


def _parsed(question: _Message) -> _Question:
    try:
        return msgspec.convert(question, _Question)
    except MISSHAPEN as error:
        raise BadValue(f"the conversation is wrong: {clip(str(error), 200)}") from None


def check(question: _Message) -> list[Step]:
    """Raises BadValue."""
    asked = _parsed(question)
    values.copy_value(question["steps"])
    guards, ids = _guards(asked.guards, asked.guarded), set()
    for number, step in enumerate(asked.steps, 1):
        if isinstance(step, conversations.Call):
            if step.id in ids:
                raise BadValue(f"step {number}: an earlier call has the id `{clip(step.id)}`")
            ids.add(step.id)
        elif isinstance(step, conversations.Resume) and step.guards is not None:
            edited = _guards(step.guards, asked.guarded)
            if not conversations.only_limits_differ(guards, edited):
                raise BadValue(f"step {number}: the guards may differ only in limits (V16)")
    return asked.steps


def _guards(text: str, guarded: Mapping[str, str]) -> GuardFile:
    try:
        guards = parse_guards(text)
    except GuardError as error:
        raise BadValue(f"the guards are wrong: {error.message}", hint=error.hint) from None
    asked = {
        name: one.keyword
        for name, one in guards.definitions.items()
        if one.keyword != "let" and one.at in (None, chat.ASSISTANT)
    }
    if not asked.keys() >= set(guarded.values()) or not (guarded or "invariant" in asked.values()):
        raise BadValue("an invariant, or else each guard in `guarded`, must be asked at Assistant")
    return guards


def answer(question: _Message, converse: Converser) -> list[_Message]:
    asked = _parsed(question)
    found = converse(asked.guards, asked.steps, asked.guarded, asked.mode == "observe")
    return [msgspec.to_builtins(outcome) for outcome in found]


def normal(outcomes: object) -> list[_Message]:
    """Without unknown keys, or those that have their defaults."""
    try:
        return [msgspec.to_builtins(one) for one in msgspec.convert(outcomes, list[Outcome])]
    except MISSHAPEN as error:
        raise BadValue(f"`outcomes` is wrong: {clip(str(error), 200)}") from None


def smaller(question: _Message, spans: Iterable[tuple[int, int]]) -> Iterator[_Message]:
    """Well-formed variants. `spans` are stretches of its steps to cut out."""
    for candidate in _variants(question, spans):
        try:
            check(candidate)
        except BadValue:
            continue
        yield candidate


def _variants(question: _Message, spans: Iterable[tuple[int, int]]) -> Iterator[_Message]:
    steps = question["steps"]
    yield from ({**question, "steps": steps[:start] + steps[end:]} for start, end in spans)
    yield from ({**question, key: plain} for key, plain in DEFAULTS.items())
    for name in parse_guards(question["guards"]).definitions:
        edited = [_without(step, name) if step.get("guards") else step for step in steps]
        yield {**_without(question, name), "steps": edited}
    for n, step in enumerate(steps):
        for key in step:
            plainer = {other: value for other, value in step.items() if other != key}
            yield {**question, "steps": [*steps[:n], plainer, *steps[n + 1 :]]}


def _without(holder: _Message, name: str) -> _Message:
    guards = parse_guards(holder["guards"])
    rest = {other: one for other, one in guards.definitions.items() if other != name}
    return {**holder, "guards": show_guards(dataclasses.replace(guards, definitions=rest))}


def lines(question: _Message, given: Sequence[tuple[str, Any]], place: int | None) -> Iterator[str]:
    """The steps up to `place`, where the `given` answers first differ, and each one's there."""
    yield from question["guards"].strip().split("\n")
    yield f"mode: {question['mode']}; guarded: {values.spell(question['guarded'])}"
    yield ""
    steps = question["steps"]
    for n, step in enumerate(steps if place is None else steps[: place + 1]):
        agreed = given[0][1][n] if given and n != place else None
        outcome = f"  => {values.spell(agreed)}" if agreed else ""
        yield f"{'>' if n == place else ' '}{n + 1:>3} {values.spell(step)}{outcome}"
    if place is not None:
        yield ""
        yield from (f"{name}: {values.spell(outcomes[place])}" for name, outcomes in given)


_BY_STEP = {"user": "V2", "reply": "V3", "call": "V8", "answer": "V5", "context": "V7"}
_BY_STEP |= {"abandon": "V13", "resume": "V14"}


def rules_of(question: _Message) -> set[str]:
    """Those of its kinds of step."""
    rules = {"V16" if step.get("guards") else _BY_STEP[step["do"]] for step in question["steps"]}
    return rules | ({"V12"} if question["mode"] == "observe" else set())
