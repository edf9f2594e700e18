"""Dogwood's native engine, which replays the run as a log of requests against one policy.

Dogwood keeps no state of its own: it asks first-order questions about the log. So a kept name
becomes the question "which write of this key still counts?", and the engine answers it. The
adapter copies each event's variables into the log, and computes nothing from them.
"""

import itertools
import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from dogwood import native

from hitherto_checker.conformance.adapters.ticks import Ticks
from hitherto_checker.conformance.builtin import Builtin, Declined
from hitherto_checker.conformance.questions import Message
from hitherto_spec.errors import BadValue
from hitherto_spec.guards import syntax
from hitherto_spec.guards.syntax import Formula, GuardFile, Keep, Term, Write
from hitherto_spec.guards.walking import roots, walk
from hitherto_spec.values import Number

_EVENT = 'Action::"event"::request'
_TRUE = f"{_EVENT}{{}}"
_DAY = 86_400  # the longest window that Dogwood takes by default, and here the longest run
_EVER = f"within {_DAY}s"
_TYPES = {int: "Long", str: "String", bool: "Bool"}
_MIRRORED = {"==": "==", "!=": "!=", "<": ">", "<=": ">=", ">": "<", ">=": "<="}
_SCOPE = 'scope(principal: User::"u", resource: Resource::"r")'
# The default would also match each event's principal, which is slow, and here always the same.
_EVENTS = "decision event <A>::request { ...inputs(A) }"


class _Variable(NamedTuple):
    name: str
    type: str

    def __str__(self) -> str:
        return f"({self.name}: {self.type})"


def _both(*parts: str) -> str:
    return f"({' && '.join(parts)})"


def _not(part: str) -> str:
    return _both(_TRUE, f"!({part})")


def _either(*parts: str) -> str:
    return _not(_both(*map(_not, parts))) if parts else _not(_TRUE)


def _type(value: object) -> str:
    is_plain = not isinstance(value, str) or json.dumps(value) == f'"{value}"'
    if type(value) not in _TYPES or not is_plain or (type(value) is int and abs(value) >= 10**9):
        raise Declined("Dogwood is given only small integers, booleans and plain strings")
    return _TYPES[type(value)]


class _Translation:
    def __init__(self, formula: Formula, trace: list[Message], within: GuardFile) -> None:
        self._trace, self._kept = trace, within.kept
        nodes = list(walk(formula, *roots(within)))
        windows = [node.seconds for node in nodes if isinstance(node, syntax.Windowed)]
        windows += [keep.within for keep in within.kept.values() if keep.within is not None]
        self._ticks = Ticks(trace, windows, _DAY)
        self._fields: dict[syntax.Local, _Variable] = {}
        self._numbers = itertools.count()
        self._reading: set[str] = set()
        if any(isinstance(node, syntax.Now | syntax.Arithmetic) for node in nodes):
            raise Declined("Dogwood has no such term")  # even unread, it may refuse an event
        condition = self._formula(formula)
        self.policy = f"permit(principal, action, resource) when temporal {{ {condition} }};"

    def schema(self) -> str:
        fields = ", ".join(f"{name}: {type_}" for name, type_ in self._fields.values())
        return (
            'entity User; entity Resource; action "event" appliesTo { principal: [User], '
            f"resource: [Resource], context: {{ input: {{ {fields} }} }} }};"
        )

    def log(self) -> Iterator[str]:
        for tick, line in zip(self._ticks.of_events, self._trace, strict=True):
            pairs = (f"{f.name}: {json.dumps(_value_at(t, line))}" for t, f in self._fields.items())
            given = f"input: {{ {', '.join(pairs)} }}"
            yield f"@{tick} {_SCOPE} request_context({given}) {_EVENT}({given})"

    def _formula(self, formula: Formula) -> str:
        parts = [f"({self._formula(part)})" for part in syntax.operands(formula)]
        seconds = formula.seconds if isinstance(formula, syntax.Windowed) else None
        match formula:
            case syntax.Constant(truth):
                return _TRUE if truth else _not(_TRUE)
            case syntax.Not():
                return _not(*parts)
            case syntax.And():
                return _both(*parts)
            case syntax.Or():
                return _either(*parts)
            case syntax.Implies():
                return _not(_both(parts[0], _not(parts[1])))
            case syntax.Prev():
                return f"previous {_EVER} {parts[0]}"
            case syntax.Once() | syntax.OnceWithin():
                return f"formerly {self._within(seconds)} {parts[0]}"
            case syntax.Historically() | syntax.HistoricallyWithin():
                return _not(f"formerly {self._within(seconds)} {_not(*parts)}")
            case syntax.Since() | syntax.SinceWithin():
                return f"{parts[0]} since {self._within(seconds)} {parts[1]}"
            case syntax.Compare("in" | "not in" as symbol, key, syntax.Kept() | syntax.Old() as t):
                keep = self._kept[t.name]
                if keep.is_table:
                    found = self._given(_keys(keep, key), lambda keys: self._holds(t, keys))
                    return found if symbol == "in" else _not(found)
            case syntax.Compare(symbol, left, right) if symbol in _MIRRORED:
                if self._is_replaced(right):
                    return self._comparison(right, _MIRRORED[symbol], left)
                return self._comparison(left, symbol, right)
        raise Declined("Dogwood has no such operator")

    def _within(self, seconds: Number | None) -> str:
        return _EVER if seconds is None else f"within {self._ticks.window(seconds)}s"

    def _comparison(self, left: Term, symbol: str, right: Term) -> str:
        def test(one: _Variable, other: _Variable) -> str:
            if one.type != other.type or (one.type != "Long" and symbol not in ("==", "!=")):
                raise Declined("Dogwood compares only values of one type, and orders only numbers")
            return f"{one.name} {symbol} {other.name}"

        read = self._lookup(left)
        if read is None or not self._is_replaced(left):
            return self._given([left, right], lambda sides: test(*sides))
        whole, keys = read

        def passes(value: Term, other: _Variable) -> str:
            return self._given([value], lambda own: test(own[0], other))

        return self._given(
            [*keys, right], lambda at: self._holds(whole, at[:-1], lambda v: passes(v, at[-1]))
        )

    def _lookup(self, term: Term) -> tuple[syntax.Kept | syntax.Old, Sequence[Term]] | None:
        """The kept name and the keys, if `term` reads one value of it."""
        match term:
            case syntax.Kept() | syntax.Old():
                return term, ()
            case syntax.Index(syntax.Kept() | syntax.Old() as whole, key):
                keep = self._kept[whole.name]
                return (whole, _keys(keep, key)) if keep.is_table else None
        return None

    def _is_replaced(self, term: Term) -> bool:
        """Whether it reads a name kept with `=`. That may be undefined, so no variable holds it."""
        read = self._lookup(term)
        return read is not None and not self._kept[read[0].name].adds

    def _given(self, terms: Sequence[Term], body: Callable[[list[_Variable]], str]) -> str:
        """`body`, of variables that have these terms' values at the event."""
        variables = [self._fresh(self._type_of(term)) for term in terms]
        text = body(variables)
        for term, variable in reversed(list(zip(terms, variables, strict=True))):
            text = f"(exists {variable}. {_both(self._is(term, variable), text)})"
        return text

    def _fresh(self, type_: str) -> _Variable:
        return _Variable(f"v{next(self._numbers)}", type_)

    def _type_of(self, term: Term) -> str:
        if isinstance(term, syntax.Local):
            return self._field(term).type
        return _type(term.value) if isinstance(term, syntax.Literal) else "Long"

    def _field(self, term: syntax.Local) -> _Variable:
        types = {_type(_value_at(term, line)) for line in self._trace}
        if len(types) != 1:
            raise Declined("a field of Dogwood has one type")
        return self._fields.setdefault(term, _Variable(f"f{len(self._fields)}", types.pop()))

    def _is(self, term: Term, variable: _Variable) -> str:
        """That `variable` has the value of `term`. This binds it, or tests it if it is bound."""
        if self._type_of(term) != variable.type:
            raise Declined("a key or an addition has the wrong type for Dogwood")
        match term, self._lookup(term):
            case syntax.Literal(value), _:
                return _both(_TRUE, f"{variable.name} == {json.dumps(value)}")
            case syntax.Variable() | syntax.Label() as local, _:
                return f"{_EVENT}{{input.{self._field(local).name}: {variable.name}}}"
            case syntax.Length(syntax.Kept() | syntax.Old() as whole), _:
                if self._kept[whole.name].is_table:
                    return f"({self._count(whole)}) == {variable.name}"
            case _, (whole, keys) if self._kept[whole.name].adds:
                return self._sum(whole, keys, variable)
        raise Declined("Dogwood has no such term")

    def _sum(self, whole: syntax.Kept | syntax.Old, keys: Sequence[Term], total: _Variable) -> str:
        amount, point = self._fresh("Long"), self._fresh("Timepoint")
        at = [self._fresh(self._type_of(key)) for key in keys]
        rows = self._rows(whole, at, lambda v: _both(self._is(v, amount), f"tp({point.name})"))
        added = f"(sum {amount.name} for {amount}, {point}. where {rows}) == {total.name}"
        for key, variable in reversed(list(zip(keys, at, strict=True))):
            added = f"(exists {variable}. {_both(self._is(key, variable), added)})"
        return added

    def _count(self, whole: syntax.Kept | syntax.Old) -> str:
        keys = [self._fresh(self._type_of(key)) for key in self._kept[whole.name].writes[0].keys]
        rows = self._rows(whole, keys, lambda _: _TRUE)
        return f"count for {', '.join(map(str, keys))}. where {rows}"

    def _rows(
        self, whole: syntax.Kept | syntax.Old, keys: list[_Variable], test: Callable[[Term], str]
    ) -> str:
        if sum(write.value is not None for write in self._kept[whole.name].writes) > 1:
            raise Declined("Dogwood has no `or` with which to add or count over two `keep` lines")
        return self._holds(whole, keys, test)

    def _holds(
        self,
        whole: syntax.Kept | syntax.Old,
        keys: list[_Variable],
        test: Callable[[Term], str] = lambda _: _TRUE,
    ) -> str:
        """That a write of these keys passes `test`, and that no line has removed it since."""
        keep = self._kept[whole.name]

        def removes(writes: Sequence[Write]) -> str:
            removing = (one for one in writes if one.value is None or not keep.adds)
            return _either(*(self._runs(one, keys) for one in removing))

        with self._inside(keep):
            stands = []
            for place, write in enumerate(keep.writes):
                if write.value is not None:
                    self._given([write.value], lambda _: _TRUE)  # or it might be undefined
                    later = _not(removes(keep.writes[place + 1 :]))
                    stands.append(_both(self._runs(write, keys), test(write.value), later))
            written = stands[0] if len(stands) == 1 else _either(*stands)
            held = f"({_not(removes(keep.writes))} since {self._within(keep.within)} {written})"
        return f"(previous {_EVER} {held})" if isinstance(whole, syntax.Old) else held

    def _runs(self, write: Write, keys: list[_Variable]) -> str:
        if write.loops:
            raise Declined("Dogwood has no such loop")
        return _both(_TRUE, *map(self._is, write.keys, keys), f"({self._formula(write.when)})")

    @contextmanager
    def _inside(self, keep: Keep) -> Iterator[None]:
        if keep.name in self._reading:
            raise Declined("Dogwood has no recursion, which a line that reads its own `old` needs")
        self._reading.add(keep.name)
        yield
        self._reading.remove(keep.name)


def _keys(keep: Keep, key: Term) -> Sequence[Term]:
    match key:
        case _ if len(keep.writes[0].keys) == 1:
            return [key]
        case syntax.ListOf(items):
            return items
        case syntax.Literal(list(items)):
            return list(map(syntax.Literal, items))
    raise Declined("Dogwood has no such term")


def _value_at(term: syntax.Local, line: Message) -> object:
    if isinstance(term, syntax.Label):
        return line.get("event", "")
    if term.path not in line.get("set", {}):
        raise Declined("a request of Dogwood has every field")
    return line["set"][term.path]


def _verdicts(formula: Formula, trace: list[Message], within: GuardFile) -> list[bool]:
    translation = _Translation(formula, trace, within)
    policy, schema = translation.policy, translation.schema()
    if errors := native.validate_policy(policy, schema, _EVENTS)["errors"]:
        raise BadValue(f"Dogwood finds the translation invalid: {errors[0]}")
    replayed = native.replay(policy, schema, "\n".join(translation.log()), _EVENTS)
    truths = {"true": True, "false": False}
    return [truths[line.rpartition(": ")[2]] for line in replayed.splitlines()]


FEATURES = ("local", "values", "text", "collections", "kept", "time")
ADAPTER = Builtin("dogwood", _verdicts, features=FEATURES)
