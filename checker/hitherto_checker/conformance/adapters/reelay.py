"""Reelay's discrete-time Boolean monitor, updated once for each event."""

from typing import Any, TypeAlias, assert_never

import reelay

from hitherto_checker.conformance.builtin import Builtin
from hitherto_checker.conformance.questions import Message
from hitherto_spec.errors import BadValue
from hitherto_spec.guards import syntax

_Field: TypeAlias = tuple[syntax.Term, syntax.Term]  # it holds the first minus the second
_Untranslated: TypeAlias = (
    syntax.Atom | syntax.Named | syntax.Iff | syntax.On | syntax.At | syntax.Seen
)

_ZERO = syntax.Literal(0)
_MIRRORED = {"==": "==", "!=": "!=", "<": ">", "<=": ">=", ">": "<", ">=": "<="}


class _Translation:
    """Fields get new names: a pattern that Reelay cannot read crashes it at the first update."""

    def __init__(self, formula: syntax.Formula) -> None:
        self._fields: dict[_Field, str] = {}
        self.pattern = self._formula(formula)

    def record(self, variables: Message) -> Message:
        return {"yes": True, "no": False} | {
            name: _value(left, variables) - _value(right, variables)
            for (left, right), name in self._fields.items()
        }

    def _formula(self, formula: syntax.Formula) -> str:
        parts = [f"({self._formula(part)})" for part in syntax.operands(formula)]
        match formula:
            case syntax.Constant(truth):
                return "{yes}" if truth else "{no}"
            case syntax.Compare(symbol, left, right) if symbol in _MIRRORED:
                return self._comparison(symbol, left, right)
            case syntax.Not():
                return f"not {parts[0]}"
            case syntax.Prev():
                return f"pre {parts[0]}"
            case syntax.Once():
                return f"once {parts[0]}"
            case syntax.Historically():
                return f"historically {parts[0]}"
            case syntax.And():
                return " and ".join(parts)
            case syntax.Or():
                return " or ".join(parts)
            case syntax.Implies():
                return " -> ".join(parts)
            case syntax.Since():
                return " since ".join(parts)
        if isinstance(formula, _Untranslated):
            raise BadValue("Reelay has no such operator")
        assert_never(formula)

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
            raise BadValue("only integers are translated for Reelay")
        name = self._fields.setdefault(field, f"v{len(self._fields)}")
        return f"{{{name} {symbol} {bound}}}"


def _value(term: syntax.Term, variables: Message) -> Any:
    match term:
        case syntax.Literal(value):
            return value
        case syntax.Variable(name):
            return variables[name]
        case syntax.Label() | syntax.Remote() | syntax.Arithmetic():
            raise BadValue("Reelay has no such term")
    assert_never(term)


def _verdicts(formula: syntax.Formula, trace: list[Message]) -> list[bool]:
    translation = _Translation(formula)
    monitor = reelay.discrete_timed_monitor(translation.pattern, condense=False)
    return [monitor.update(translation.record(line.get("set", {})))["value"] for line in trace]


ADAPTER = Builtin("reelay", _verdicts, features=("local",))
