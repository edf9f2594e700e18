"""Which values can meet, by a copy or in a comparison: a union-find over variables and fields.

The values of one class share a `Domain`, so that their ranks can be compared. To join two classes
joins their fields too, as in unification.
"""

import dataclasses
import functools
from collections.abc import Iterator
from decimal import Decimal
from typing import assert_never

from hitherto.values import models, shapes
from hitherto.values.encoding import as_seen
from hitherto.values.shapes import Only, Record, Scalar, Shape
from hitherto_checker.smt.symbolic import Domain, describe, local
from hitherto_spec import limits
from hitherto_spec.guards import syntax
from hitherto_spec.guards.syntax import Local, Type
from hitherto_spec.values import Value, kind


class RecursiveValue(Exception):
    """Some value is copied to, or compared with, one of its own fields."""


class ValueClass:
    domain: Domain  # once `ValueClasses.close` has run

    def __init__(self) -> None:
        self._leader = self
        self._fields: dict[str, ValueClass] = {}

    @property
    def root(self) -> "ValueClass":
        value_class = self
        while value_class._leader is not value_class:
            value_class._leader, value_class = value_class._leader._leader, value_class._leader
        return value_class

    @property
    def fields(self) -> dict[str, "ValueClass"]:
        return {key: value_class.root for key, value_class in self.root._fields.items()}

    def field(self, key: str) -> "ValueClass":
        return self.root._fields.setdefault(key, ValueClass())

    def join(self, other: "ValueClass") -> "ValueClass":
        pending = [(self, other)]
        while pending:
            one, two = (value_class.root for value_class in pending.pop())
            if one is not two:
                two._leader = one
                pending += [(one._fields.setdefault(k, c), c) for k, c in two._fields.items()]
        return self


class ValueClasses:
    """A variable's class is that of its name, on every lifeline."""

    def __init__(self) -> None:
        self.names: dict[str, ValueClass] = {}
        self.label = ValueClass()
        self._atoms: dict[syntax.Atom, ValueClass] = {}
        self._shapes: list[tuple[ValueClass, Shape]] = []
        self._others: list[ValueClass] = [self.label]

    def new(self) -> ValueClass:
        self._others.append(ValueClass())
        return self._others[-1]

    def variable(self, name: str) -> ValueClass:
        return self.names.setdefault(name, ValueClass())

    def at(self, term: Local) -> ValueClass:
        match term:
            case syntax.Label():
                return self.label
            case syntax.Variable(path):
                name, *keys = path.split(".")
                return functools.reduce(ValueClass.field, keys, self.variable(name))
            case _:
                assert_never(term)

    def add_atom(self, atom: syntax.Atom) -> None:
        self._atoms[atom] = value_class = self.new()
        for term in syntax.readings(atom):
            value_class.join(self.at(local(term)))
        if (key := key_sought(atom)) is not None:
            value_class.field(key)

    def add_shape(self, value_class: ValueClass, shape: Shape) -> None:
        """Values of this shape reach `value_class`."""
        for option in shapes.options(shape):
            option = spelt_out(getattr(option, "inner", option))
            self._shapes.append((value_class, option))
            for key, field in option.fields if isinstance(option, Record) else ():
                self.add_shape(value_class.field(key), field)

    def close(self) -> None:
        tops = [*self.names.values(), *self._others]
        roots = dict.fromkeys(value_class for top in tops for value_class in _within(top.root, 0))
        for number, value_class in enumerate(roots):
            value_class.domain = Domain(number)
        for atom, value_class in self._atoms.items():
            describe(value_class.root.domain, atom)
        for value_class, shape in self._shapes:
            _note(value_class.root, shape)
        for value_class in roots:
            value_class.domain.complete()

    def of_atom(self, atom: syntax.Atom) -> ValueClass:
        return self._atoms[atom].root

    def of(self, member: syntax.Atom | Local) -> Domain:
        value_class = self.at(member) if isinstance(member, Local) else self._atoms[member]
        return value_class.root.domain

    def types(self, term: Local) -> tuple[Type, ...]:
        return (Type("any"),)


def key_sought(atom: syntax.Atom) -> str | None:
    """The field that `"key" in x` asks for, if x is an object and a path could name that field."""
    match atom:
        case syntax.Compare("in" | "not in", syntax.Literal(str(key)), _) if "." not in key:
            return key
    return None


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


def _within(value_class: ValueClass, depth: int) -> Iterator[ValueClass]:
    if depth > limits.NESTING:
        raise RecursiveValue
    yield value_class
    for field in value_class.fields.values():
        yield from _within(field, depth + 1)


def _note(value_class: ValueClass, shape: Shape) -> None:
    """Whole numbers serve for a domain unless it needs fractions, as numbers or between strings."""
    domain = value_class.domain
    if isinstance(shape, Only):
        domain.add_literal(shape.value)
        domain.whole &= kind(shape.value) != "number" or type(shape.value) is int
    elif isinstance(shape, Scalar):
        domain.whole &= shape.cls not in (float, Decimal) and not (shape.cls is str and domain.ordered)
    elif not isinstance(shape, Record) or shape.cls is dict:
        for inner in _within(value_class, 0):
            inner.domain.whole = False
