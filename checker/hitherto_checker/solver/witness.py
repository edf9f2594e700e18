"""A model as trace lines, their replay on the oracle, and shrinking them.

The encoding allows more than real values do, so only the replay makes a model a witness.
"""

import math
from collections.abc import Callable, Container, Iterator
from decimal import Decimal
from fractions import Fraction
from itertools import count
from string import ascii_uppercase
from typing import Any, TypeAlias

from hitherto.guards.compiled import Compiled
from hitherto.guards.state import KNOWN, TRUTHS, Known, State
from hitherto_checker.smt.models import Concrete, Model
from hitherto_checker.solver.problem import GOAL, Problem, Question
from hitherto_checker.solver.unrolling import Slot, Unrolling
from hitherto_spec.errors import GuardError, HithertoError, TraceError
from hitherto_spec.guards import syntax
from hitherto_spec.guards.oracle import Oracle
from hitherto_spec.guards.runs import moments
from hitherto_spec.guards.walking import timed_lifelines
from hitherto_spec.values import (
    UNDEFINED,
    Number,
    Value,
    canonical_number,
    copy_value,
    exact,
    kind,
    look_up,
    spell,
)

Lines: TypeAlias = list[dict[str, Any]]  # until `finished`, `recv` holds positions of lines


def lines_of(run: Unrolling, model: Model, concrete: Concrete, whole: Container[str]) -> Lines:
    """A dotted path is set as a field of an object, unless it is among the `whole` names."""
    slots = [slot for slot in run.slots if model[slot.used]]
    lanes = {slot: next(n for n, lane in enumerate(slot.lanes) if model[lane]) for slot in slots}
    names = _lifeline_names(run.problem, list(dict.fromkeys(reversed(lanes.values()))))
    domains = run.problem.domains
    held: dict[int, dict[str, Value]] = {}
    lines = []
    for slot in slots:
        wanted: dict[str, Any] = {}
        label: object = ""
        for term in sorted(slot.values, key=lambda term: len(getattr(term, "path", ""))):
            value = concrete.value(domains.of(term), slot.values[term])
            if isinstance(term, syntax.Label):
                label = value
            elif term.path not in whole:
                _put(wanted, term.path, value, whole)
            elif value is not UNDEFINED:
                wanted[term.path] = value
        before = held.setdefault(lanes[slot], {})
        changed = {
            n: v for n, v in wanted.items() if n not in before or spell(before[n]) != spell(v)
        }
        before |= changed
        recv = [slots.index(sender) for sender in _senders(slot, model)]
        lines.append({"lifeline": names[lanes[slot]], "event": label, "recv": recv, "set": changed})
    return lines


def _senders(slot: Slot, model: Model) -> list[Slot]:
    return [sender for sender, message in reversed(slot.messages.items()) if model[message]]


def _put(variables: dict[str, Any], path: str, value: object, whole: Container[str]) -> None:
    *parents, key = path.split(".")
    root = next((n for n in range(len(parents), 0, -1) if ".".join(parents[:n]) in whole), 1)
    for parent in [".".join(parents[:root]), *parents[root:]] if parents else []:
        if value is UNDEFINED and parent in variables:
            return
        inner = variables.get(parent)
        variables[parent] = dict(inner) if isinstance(inner, dict) else {}
        variables = variables[parent]
    if value is not UNDEFINED:
        variables[key] = value


def _lifeline_names(problem: Problem, lanes: list[int]) -> dict[int, str]:
    mentioned = {*problem.named, *(getattr(f, "lifeline", "") for f, _ in problem.plan.parts)}
    letters = (c for c in ascii_uppercase if c not in "PSY")  # those three are keywords
    invented = (name for names in (letters, (f"L{n}" for n in count(1))) for name in names)
    others = iter(problem.spare or (name for name in invented if name not in mentioned))
    return {n: problem.named[n] if n < len(problem.named) else next(others) for n in lanes}


class Judge:
    """Whether the formula holds at the last line: quickly by a monitor, surely by the oracle."""

    def __init__(self, question: Question, poll: Callable[[], None]) -> None:
        self._question, self._poll = question, poll
        self._file = question.as_file()
        self._compiled: Compiled | None = None

    def quickly(self, lines: Lines) -> bool:
        self._poll()
        compiled = self._compiled = self._compiled or Compiled(self._file)
        states: dict[str, State] = {}
        stamps: list[Known] = []
        for line in lines:
            name = line["lifeline"]
            state = states.get(name) or compiled.start(name, "witness")
            incoming = [stamps[sender] for sender in line["recv"]]
            try:
                states[name] = compiled.program(name).step(
                    state, line["set"], line["event"], incoming
                )
            except GuardError:
                raise  # a regex took too long, which says nothing of the formula
            except HithertoError:
                return False
            stamps.append(states[name][KNOWN])
            truths, verdicts = states[name][TRUTHS], compiled.program(name).verdicts
            held = (one for one in self._question.world.held if one.at in (None, name))
            if not all(truths[verdicts[one.key]] for one in held):
                return False
        return states[name][TRUTHS][compiled.program(name).verdicts[GOAL]]

    def timed(self, trace: Lines) -> Lines:
        """With a time wherever the rest of a file needs one. The formula reads none."""
        timed = {one for file in self._question.world.files for one in timed_lifelines(file)}
        return [line | {"time": 0} if timed & {None, line["lifeline"]} else line for line in trace]

    def surely(self, trace: Lines) -> bool:
        """Takes finished lines, and also holds them to the declarations.

        Raises GuardError if a file's kept names refuse them (G52).
        """
        question, run = self._question, moments(trace)
        world = question.world
        for event in run:
            if world.lifelines and event.lifeline not in world.lifelines:
                return False
            for path, types in world.types.items():
                value = look_up(event.variables, path)
                if value is not UNDEFINED and not any(type_.admits(value) for type_ in types):
                    return False
        for file in (file for file in world.files if file.kept):
            try:
                Oracle(run, file)
            except TraceError as error:
                raise GuardError(
                    f"a `keep` refuses the run that was found: {error.message}"
                ) from None
        holding = Oracle(run, self._file).named
        for held in world.held:
            asked = {e for e, event in enumerate(run) if held.at in (None, event.lifeline)}
            if not asked <= holding[held.key]:
                return False
        return question.at in (None, run[-1].lifeline) and len(run) - 1 in holding[GOAL]


def is_plain(lines: Lines) -> bool:
    """Whether each event sends or receives at most one message, to or from one other event."""
    ends = [end for n, line in enumerate(lines) for sender in line["recv"] for end in (n, sender)]
    return len(ends) == len(set(ends))


def finished(lines: Lines) -> Lines:
    """The lines in the trace format."""
    senders = sorted({sender for line in lines for sender in line["recv"]})
    ids = {sender: f"m{n}" for n, sender in enumerate(senders, 1)}
    trace = []
    for position, line in enumerate(lines):
        receivers = (
            [o["lifeline"] for o in lines if position in o["recv"]] if position in ids else []
        )
        fields = line | {
            "recv": _one_or_list([ids[sender] for sender in line["recv"]]),
            "set": {name: copy_value(value) for name, value in line["set"].items()},
            "send": ids.get(position),
            "to": _one_or_list(list(dict.fromkeys(receivers))),
        }
        trace.append({key: value for key, value in fields.items() if value})
    return trace


def _one_or_list(items: list[str]) -> str | list[str]:
    return items[0] if len(items) == 1 else items


# Shrinking: one change at a time, for as long as it stays a witness

_LONGEST_SHRUNK = 64
_MOST_PLACES = 4


def simplest(lines: Lines, holds: Callable[[Lines], bool]) -> Lines:
    return _rounded(_shrunk(lines, holds), holds)


def _rounded(lines: Lines, holds: Callable[[Lines], bool]) -> Lines:
    """Each fraction becomes a rounder number, everywhere at once. The largest makes room first."""
    fractions = {n for line in lines for n in _numbers(line["set"]) if not isinstance(n, int)}
    for number in sorted(fractions, key=exact, reverse=True)[:_LONGEST_SHRUNK]:
        options = (
            [line | {"set": _replaced(line["set"], number, rounder)} for line in lines]
            for rounder in _rounder(number)
        )
        lines = next(filter(holds, options), lines)
    return lines


def _rounder(number: Number) -> Iterator[Number]:
    for places in range(_MOST_PLACES):
        for way in (math.ceil, math.floor):
            digits = way(Fraction(exact(number)) * 10**places)
            yield canonical_number(Decimal(f"{digits}e-{places}"))


def _numbers(value: Any) -> Iterator[Number]:
    if kind(value) == "number":
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _numbers(item)


def _replaced(value: Any, old: Number, new: Number) -> Any:
    if isinstance(value, dict):
        return {key: _replaced(item, old, new) for key, item in value.items()}
    if isinstance(value, list):
        return [_replaced(item, old, new) for item in value]
    return new if kind(value) == "number" and exact(value) == exact(old) else value


def _shrunk(lines: Lines, holds: Callable[[Lines], bool]) -> Lines:
    """`lines`, without any event, message, label or value that can go."""
    improved = len(lines) <= _LONGEST_SHRUNK
    while improved:
        improved = False
        for position in reversed(range(len(lines))):
            while smaller := next(filter(holds, _smaller(lines, position)), None):
                improved, dropped, lines = True, len(smaller) < len(lines), smaller
                if dropped:
                    break
    return lines


def _smaller(lines: Lines, position: int) -> Iterator[Lines]:
    line = lines[position]

    def changed(**fields: object) -> Lines:
        return [*lines[:position], line | fields, *lines[position + 1 :]]

    if position < len(lines) - 1:
        yield [
            other | {"recv": [n - (n > position) for n in other["recv"] if n != position]}
            for other in lines
            if other is not line
        ]
    if line["set"]:
        yield changed(set={})
    if line["event"]:
        yield changed(event="")
    for sender in line["recv"]:
        yield changed(recv=[other for other in line["recv"] if other != sender])
    if len(line["set"]) <= _LONGEST_SHRUNK:
        for values in _with_a_key_less(line["set"]):
            yield changed(set=values)


def _with_a_key_less(value: object) -> Iterator[dict[str, Any]]:
    if isinstance(value, dict):
        for key, inner in value.items():
            yield {other: item for other, item in value.items() if other != key}
            yield from (value | {key: smaller} for smaller in _with_a_key_less(inner))
