"""Which values can meet, by a copy or in a comparison. They share a domain, and their fields."""

import dataclasses
import functools
from collections.abc import Iterator
from typing import assert_never

from hitherto.workflows import models, shapes
from hitherto.workflows.packing import as_seen
from hitherto.workflows.shapes import Only, Record, Scalar, Shape
from hitherto_checker.smt.symbolic import Domain, describe, local
from hitherto_spec import limits
from hitherto_spec.guards import syntax
from hitherto_spec.guards.syntax import Local, Type
from hitherto_spec.values import Value, kind


class Endless(Exception):
    """Some value is copied to, or compared with, one of its own fields."""


class Cell:
    domain: Domain  # once the cells are closed

    def __init__(self) -> None:
        self._leader = self
        self._fields: dict[str, Cell] = {}

    @property
    def root(self) -> "Cell":
        cell = self
        while cell._leader is not cell:
            cell._leader, cell = cell._leader._leader, cell._leader
        return cell

    @property
    def fields(self) -> dict[str, "Cell"]:
        return {key: cell.root for key, cell in self.root._fields.items()}

    def field(self, key: str) -> "Cell":
        return self.root._fields.setdefault(key, Cell())

    def join(self, other: "Cell") -> "Cell":
        pending = [(self, other)]
        while pending:
            one, two = (cell.root for cell in pending.pop())
            if one is not two:
                two._leader = one
                pending += [(one._fields.setdefault(k, c), c) for k, c in two._fields.items()]
        return self


class Cells:
    """A variable's cell is that of its name, on every lifeline."""

    def __init__(self) -> None:
        self.names: dict[str, Cell] = {}
        self.label = Cell()
        self._atoms: dict[syntax.Atom, Cell] = {}
        self._shapes: list[tuple[Cell, Shape]] = []
        self._others: list[Cell] = [self.label]

    def new(self) -> Cell:
        self._others.append(Cell())
        return self._others[-1]

    def variable(self, name: str) -> Cell:
        return self.names.setdefault(name, Cell())

    def at(self, term: Local) -> Cell:
        match term:
            case syntax.Label():
                return self.label
            case syntax.Variable(path):
                name, *keys = path.split(".")
                return functools.reduce(Cell.field, keys, self.variable(name))
            case _:
                assert_never(term)

    def add_atom(self, atom: syntax.Atom) -> None:
        self._atoms[atom] = cell = self.new()
        for term in syntax.readings(atom):
            cell.join(self.at(local(term)))

    def add_shape(self, cell: Cell, shape: Shape) -> None:
        """Values of this shape reach `cell`."""
        for option in shapes.options(shape):
            option = spelt_out(option)
            self._shapes.append((cell, option))
            for key, field in option.fields if isinstance(option, Record) else ():
                self.add_shape(cell.field(key), field)

    def close(self) -> None:
        tops = [*self.names.values(), *self._others]
        roots = dict.fromkeys(cell for top in tops for cell in _within(top.root, 0))
        for number, cell in enumerate(roots):
            cell.domain = Domain(number)
        for atom, cell in self._atoms.items():
            describe(cell.root.domain, atom)
        for cell, shape in self._shapes:
            _note(cell.root, shape)
        for cell in roots:
            cell.domain.complete()

    def atom_cell(self, atom: syntax.Atom) -> Cell:
        return self._atoms[atom].root

    def of(self, member: syntax.Atom | Local) -> Domain:
        cell = self.at(member) if isinstance(member, Local) else self._atoms[member]
        return cell.root.domain

    def types(self, term: Local) -> tuple[Type, ...]:
        return (Type("any"),)


def exactly(value: Value) -> Shape:
    """The shape of one JSON value. An object is a record of the class `object`."""
    if isinstance(value, dict):
        return Record(object, tuple((key, exactly(item)) for key, item in value.items()))
    return shapes.only(value)


def spelt_out(option: Shape) -> Shape:
    """The shape of its JSON."""
    if isinstance(option, Record) and models.is_model(option.cls):
        if models.is_irregular(option.cls):
            return shapes.Items(dict, shapes.ANYTHING)
        fields = dict(option.fields) | dict.fromkeys(option.rewritten, shapes.ANYTHING)
        return dataclasses.replace(option, fields=tuple(fields.items()))
    return exactly(as_seen(option.value)) if isinstance(option, Only) else option


def _within(cell: Cell, depth: int) -> Iterator[Cell]:
    if depth > limits.NESTING:
        raise Endless
    yield cell
    for field in cell.fields.values():
        yield from _within(field, depth + 1)


def _note(cell: Cell, shape: Shape) -> None:
    """Whole numbers serve for a domain unless it needs fractions, as numbers or between strings."""
    domain = cell.domain
    if isinstance(shape, Only):
        domain.add_literal(shape.value)
        domain.whole &= kind(shape.value) != "number" or type(shape.value) is int
    elif isinstance(shape, Scalar):
        domain.whole &= shape.cls is not float and not (shape.cls is str and domain.ordered)
    elif not isinstance(shape, Record) or shape.cls is dict:
        for inner in _within(cell, 0):
            inner.domain.whole = False
