"""ZipperGen's `MonitorState`, one for each lifeline, called as its runtime calls it."""

import operator
from decimal import Decimal
from functools import reduce
from typing import Any

from zippergen import formula as zg
from zippergen.monitor import MonitorState

from hitherto_checker.conformance.builtin import Builtin, Declined
from hitherto_checker.conformance.questions import Message, received
from hitherto_spec.errors import BadValue
from hitherto_spec.guards import syntax
from hitherto_spec.values import Value

# Applied to a field term, each of these builds one of ZipperGen's atoms.
_ATOMS = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}


class _Translation:
    def __init__(self, formula: syntax.Formula) -> None:
        self.constants: dict[str, Value] = {}  # fields that every lifeline starts with
        self.guard = self._formula(formula)

    def _formula(self, formula: syntax.Formula) -> Any:
        parts = [self._formula(part) for part in syntax.operands(formula)]
        match formula:
            case syntax.Constant(truth):
                return zg.true() if truth else zg.false()
            case syntax.On(lifeline):
                return zg.on(lifeline)
            case syntax.Compare(symbol, left, right) if symbol in _ATOMS:
                return _ATOMS[symbol](*self._sides(left, right))
            case syntax.Not():
                return ~parts[0]
            case syntax.And():
                return reduce(operator.and_, parts)
            case syntax.Or():
                return reduce(operator.or_, parts)
            case syntax.Prev():
                return zg.Y(*parts)
            case syntax.Since():
                return zg.since(*parts)
            case syntax.Seen():
                return zg.P(*parts)
            case syntax.At(lifeline):
                return zg.At[lifeline](*parts)
            # ZipperGen lacks these three, so they are given by their definitions.
            case syntax.Implies():
                return ~parts[0] | parts[1]
            case syntax.Once():
                return zg.since(zg.true(), *parts)
            case syntax.Historically():
                return ~zg.since(zg.true(), ~parts[0])
        raise Declined("ZipperGen has no such operator")

    def _sides(self, left: syntax.Term, right: syntax.Term) -> tuple[Any, Any]:
        if isinstance(left, syntax.Literal) and isinstance(right, syntax.Literal):
            # An atom needs a field. No variable of `core` has a dot in its name.
            name = f".{len(self.constants)}"
            self.constants[name] = _exact(left.value)
            left = syntax.Variable(name)
        return _term(left), _term(right)


def _term(term: syntax.Term) -> Any:
    match term:
        case syntax.Literal(value):
            return _exact(value)
        case syntax.Variable(name):
            return zg.FieldTerm(None, name)
        case syntax.Remote(lifeline, syntax.Variable(name)):
            return zg.FieldTerm(lifeline, name)
    raise Declined("ZipperGen has no such term")


def _exact(value: Value) -> Value:
    """A float as the decimal that was written (G20), for a caller who asks beyond `core`."""
    return Decimal(repr(value)) if isinstance(value, float) else value


def _verdicts(formula: syntax.Formula, trace: list[Message], _: syntax.GuardFile) -> list[bool]:
    translation = _Translation(formula)
    parts = zg.subformulas(translation.guard)
    lifelines = list(dict.fromkeys(line["lifeline"] for line in trace))
    monitors = {name: MonitorState(name, lifelines, parts) for name in lifelines}
    stores = {name: dict(translation.constants) for name in lifelines}
    carried: dict[str, dict[str, Any]] = {}
    verdicts = []
    for line in trace:
        monitor, store = monitors[line["lifeline"]], stores[line["lifeline"]]
        store.update({name: _exact(value) for name, value in line.get("set", {}).items()})
        match list(received(line)):
            case []:
                monitor.on_event("send" if "send" in line else "act", store)
            case [message]:
                monitor.on_event("recv", store, **carried[message])
            case _:
                raise BadValue("an event of ZipperGen receives at most one message")
        if "send" in line:
            carried[line["send"]] = {
                "recv_vc": monitor.snapshot_vc(),
                "recv_view": monitor.snapshot_view(),
                "recv_field_view": monitor.snapshot_field_view(),
            }
        verdicts.append(monitor.guard_value(translation.guard))
    return verdicts


ADAPTER = Builtin("zippergen", _verdicts, features=("core",))
