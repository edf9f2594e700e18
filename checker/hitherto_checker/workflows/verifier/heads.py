"""A state as the arguments of a Horn predicate, and any state that has given arguments.

A value's columns are its kind and its number, and then what is read of it. At a loop's head, the
functions of a value's identity are told to give what those columns say.
"""

from collections.abc import Iterator
from typing import Protocol, TypeAlias

from hitherto.values import shapes
from hitherto.values.encoding import as_seen
from hitherto.values.shapes import Only, Record, Shape
from hitherto_checker.smt.policies.tables import Memory, Table
from hitherto_checker.smt.smtlib import FALSE, implies
from hitherto_checker.smt.symbolic import Symbol, Test
from hitherto_checker.workflows.verifier import monitors
from hitherto_checker.workflows.verifier.demand import Read, shape_at
from hitherto_checker.workflows.verifier.model import Model
from hitherto_checker.workflows.verifier.monitors import Monitor, State
from hitherto_checker.workflows.verifier.symbols import Path, Symbols
from hitherto_checker.workflows.verifier.typed import json_options, kind_of
from hitherto_spec.guards import syntax

# One of SMT-LIB's, or "whole": the term is a Real, and the predicate's argument an Int.
Sort: TypeAlias = str
Column: TypeAlias = tuple[str, Sort]


class Source(Protocol):
    """Gives the columns at a head, in order."""

    def take(self, sort: Sort) -> str: ...

    def match(self, term: str, sort: Sort) -> None:
        """The next column is this term."""


class Heads:
    def __init__(self, model: Model, symbols: Symbols) -> None:
        self._model, self._symbols, self._values = model, symbols, symbols.values

    def columns(self, state: State) -> list[Column]:
        columns: list[Column] = list(self._values.followed_columns())
        for key, held in state.items():
            if isinstance(held, str):
                columns.append((held, "Bool"))
            elif isinstance(held, Memory):
                columns += self._of_memory(key, held)
            else:
                shape, reads = self._described(key)
                for path, what in reads:
                    part = self._symbols.at(held, path)
                    is_value = what == "value"
                    columns += (
                        self._own(part, _sort(shape, path)) if is_value else self._seen(part, what)
                    )
        return [*columns, *self._of_leaves(state)]

    def state(self, source: Source) -> State:
        for column in self._values.followed_columns():
            source.match(*column)
        state = monitors.initial(self._model, self._symbols)
        for key, blank in state.items():
            if isinstance(blank, str):
                state[key] = source.take("Bool")
            elif isinstance(blank, Memory):
                state[key] = memory = self._any_memory(key)
                for column in self._of_memory(key, memory):
                    source.match(*column)
            else:
                state[key] = self._any_value(*self._described(key), source)
        for column in self._of_leaves(state):
            source.match(*column)
        return state

    def _described(self, key: tuple[object, ...]) -> tuple[Shape, list[Read]]:
        """A variable's or a record's shape, and its columns."""
        *_, lifeline, item = key
        if isinstance(item, syntax.Label):
            return shapes.only(""), [Read((), "value")]
        name, *below = (item.path if isinstance(item, syntax.Variable) else str(item)).split(".")
        whole = self._model.inference.variables.get((str(lifeline), name), shapes.NONE)
        shape = shape_at(whole, tuple(below))
        fields = (Read(path, "value") for path in _fields(shape))
        return shape, list(dict.fromkeys([*fields, *self._model.demand.of(name, tuple(below))]))

    def _own(self, symbol: Symbol, sort: Sort) -> list[Column]:
        zero = symbol._replace(number=self._values.constant(0))
        return [
            (symbol.kind, "Int"),
            (self._symbols.choose(symbol.defined, symbol, zero).number, sort),
        ]

    def _seen(self, symbol: Symbol, what: Test | str) -> list[Column]:
        if isinstance(what, Test):
            return [(self._symbols.name(self._values.passes(symbol, what)), "Bool")]
        if what == "length":
            return self._own(self._values.length(symbol), "whole")[1:]
        return self._own(self._values.instant(symbol), "Real")

    def _any_value(self, shape: Shape, reads: list[Read], source: Source) -> Symbol:
        symbols, parts = self._symbols, dict[Path, Symbol]()
        for path, what in reads:
            if what != "value":
                for column in self._seen(parts[path], what):
                    source.match(*column)
                continue
            parts[path] = Symbol(source.take("Int"), source.take(_sort(shape, path)), ())
            if path:
                symbols.put(parts[path[:-1]], path[-1], parts[path])
        for path, part in parts.items():
            is_object = part.is_a("object")
            if is_object != FALSE and (record := _only_record(shape_at(shape, path))) is not None:
                identity = symbols.identity({key: parts[*path, key] for key, _ in record.fields})
                symbols.records.setdefault(part, tuple(sorted(dict(record.fields))))
                symbols.circuit.require(
                    implies(is_object, self._values.same(part.number, identity))
                )
        return parts[()]

    def _viewed(self, watched: object) -> list[syntax.Keep]:
        plan = self._model.plan
        read = plan.watched[str(watched)].fields
        return [keep for keep in plan.kept_on(str(watched)) if syntax.Kept(keep.name) in read]

    def _of_memory(self, key: tuple[object, ...], memory: Memory) -> list[Column]:
        if key[0] == "memory":
            return list(memory.columns(self._values, self._model.plan.role(str(key[1]))))
        tables = (memory.table(self._values, keep.name) for keep in self._viewed(key[2]))
        return [(memory.started, "Bool"), *(one for table in tables for one in table.columns())]

    def _any_memory(self, key: tuple[object, ...]) -> Memory:
        if key[0] == "memory":
            return Memory.unknown(self._values, self._model.plan.role(str(key[1])))
        started, time = self._symbols.circuit.fresh(), self._symbols.circuit.fresh("Real")
        kept = {keep.name: Table.unknown(self._values, keep, time) for keep in self._viewed(key[2])}
        return Memory(started, time, kept)

    def _of_leaves(self, state: State) -> Iterator[Column]:
        """Whether each lifeline's variables satisfy the formulas that look through them."""
        for lifeline in self._model.program.lifelines:
            held = monitors.variables_of(state, lifeline).keys()
            monitor = Monitor(self._model, self._symbols, state, lifeline)
            yield from (
                (monitor.leaf(p), "Bool") for p, names in self._model.lasting if names <= held
            )


def _only_record(shape: Shape) -> Record | None:
    """The dataclass or model that each of its objects is."""
    objects = [one for one in json_options(shape) if kind_of(one) in (None, "object")]
    is_one = len(objects) == 1 and isinstance(objects[0], Record) and objects[0].cls is not dict
    return objects[0] if is_one and isinstance(objects[0], Record) else None


def _fields(shape: Shape) -> Iterator[Path]:
    """Itself, and the fields of its records at any depth."""
    yield ()
    for option in json_options(shape):
        for key, field in option.fields if isinstance(option, Record) else ():
            yield from ((key, *path) for path in _fields(field))


def _sort(shape: Shape, path: Path) -> Sort:
    """A literal string's rank is whole too."""

    def is_whole(option: Shape) -> bool:
        if isinstance(option, Only):
            return isinstance(as_seen(option.value), str | int | None)
        return option in (shapes.INT, shapes.BOOL)

    return "whole" if all(map(is_whole, json_options(shape_at(shape, path)))) else "Real"
