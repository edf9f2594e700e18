"""Reelay's discrete-time Boolean monitor, updated once for each event, and each idle tick."""

from typing import Any, TypeAlias

import reelay

from hitherto_checker.conformance.adapters.ticks import Ticks
from hitherto_checker.conformance.builtin import Builtin, Declined
from hitherto_checker.conformance.questions import Message
from hitherto_spec.guards import syntax
from hitherto_spec.guards.walking import walk

_Field: TypeAlias = tuple[syntax.Term, syntax.Term]  # it holds the first minus the second

_MOST_STEPS = 100_000
_ZERO = syntax.Literal(0)
_MIRRORED = {"==": "==", "!=": "!=", "<": ">", "<=": ">=", ">": "<", ">=": "<="}


class _Translation:
    """Fields get new names: a pattern that Reelay cannot read crashes it at the first update."""

    def __init__(self, formula: syntax.Formula, ticks: Ticks) -> None:
        self._ticks = ticks
        self._idles = ticks.of_events != list(range(len(ticks.of_events)))
        self._fields: dict[_Field, str] = {}
        self.pattern = self._formula(formula)

    def record(self, variables: Message) -> Message:
        return {"yes": True, "no": False} | {
            name: _value(left, variables) - _value(right, variables)
            for (left, right), name in self._fields.items()
        }

    def _formula(self, formula: syntax.Formula) -> str:
        parts = [f"({self._formula(part)})" for part in syntax.operands(formula)]
        bound = ""
        if isinstance(formula, syntax.Windowed):
            bound = f"[0:{self._ticks.window(formula.seconds)}]"
        match formula:
            case syntax.Constant(truth):
                return "{yes}" if truth else "{no}"
            case syntax.Compare(symbol, left, right) if symbol in _MIRRORED:
                return self._comparison(symbol, left, right)
            case syntax.Not():
                return f"not {parts[0]}"
            case syntax.Prev() if self._idles:
                return f"pre ((not {{event}}) since {self._at_some(parts[0])})"
            case syntax.Prev():
                return f"pre {parts[0]}"
            case syntax.Once() | syntax.OnceWithin():
                return f"once{bound} {self._at_some(parts[0])}"
            case syntax.Historically() | syntax.HistoricallyWithin():
                return f"historically{bound} {self._at_every(parts[0])}"
            case syntax.And():
                return " and ".join(parts)
            case syntax.Or():
                return " or ".join(parts)
            case syntax.Implies():
                return " -> ".join(parts)
            case syntax.Since() | syntax.SinceWithin():
                return f"{self._at_every(parts[0])} since{bound} {self._at_some(parts[1])}"
        raise Declined("Reelay has no such operator")

    def _at_some(self, part: str) -> str:
        """An idle tick is no witness."""
        return f"({{event}} and {part})" if self._idles else part

    def _at_every(self, part: str) -> str:
        """An idle tick breaks nothing."""
        return f"({{event}} -> {part})" if self._idles else part

    def _comparison(self, symbol: str, left: syntax.Term, right: syntax.Term) -> str:
        """Reelay compares only a field with a number, so `x < y` is asked as `x - y < 0`."""
        match left, right:
            case _, syntax.Literal(bound):
                return self._atom((left, _ZERO), symbol, bound)
            case syntax.Literal(bound), _:
                return self._atom((right, _ZERO), _MIRRORED[symbol], bound)
        return self._atom((left, right), symbol, 0)

    def _atom(self, field: _Field, symbol: str, bound: object) -> str:
        if type(bound) is not int:
            raise Declined("only integers are translated for Reelay")
        name = self._fields.setdefault(field, f"v{len(self._fields)}")
        return f"{{{name} {symbol} {bound}}}"


def _value(term: syntax.Term, variables: Message) -> Any:
    if isinstance(term, syntax.Literal):
        return term.value
    if isinstance(term, syntax.Variable):
        return variables[term.path]
    raise Declined("Reelay has no such term")


def _verdicts(formula: syntax.Formula, trace: list[Message], _: syntax.GuardFile) -> list[bool]:
    windows = [node.seconds for node in walk(formula) if isinstance(node, syntax.Windowed)]
    ticks = Ticks(trace, windows, _MOST_STEPS)
    translation = _Translation(formula, ticks)
    monitor = reelay.discrete_timed_monitor(translation.pattern, condense=False)
    verdicts, steps = [], 0
    for tick, line in zip(ticks.of_events, trace, strict=True):
        record = translation.record(line.get("set", {}))
        for _step in range(steps, tick):
            monitor.update(record | {"event": False})
        verdicts.append(monitor.update(record | {"event": True})["value"])
        steps = tick + 1
    return verdicts


ADAPTER = Builtin("reelay", _verdicts, features=("local", "time"))
