"""A variable's value as SMT terms: a symbol for itself, and one for each field that matters.

An object's number stands for all its other members, and is 0 if it has none.
"""

from collections.abc import Iterator, Mapping
from fractions import Fraction
from typing import NamedTuple

from hitherto.values import models, shapes
from hitherto.values.shapes import ANYTHING, Items, Only, Record, Row, Scalar, Shape
from hitherto_checker.smt import smtlib
from hitherto_checker.smt.replies import constant, parse
from hitherto_checker.smt.smtlib import Circuit, same_in_sort
from hitherto_checker.smt.symbolic import KINDS, Domain, Encoder, Symbol, undefined
from hitherto_checker.workflows.verifier.value_classes import ValueClass, ValueClasses, spelt_out
from hitherto_checker.workflows.verifier.enforced import DECIMAL
from hitherto_spec import values
from hitherto_spec.errors import BadValue
from hitherto_spec.guards.syntax import Type
from hitherto_spec.values import Value

_SIGNS = {"gt": ">", "ge": ">=", "lt": "<", "le": "<="}
_CLASSES = {"bool": bool, "int": int, "number": float, "str": str}


class Datum(NamedTuple):
    value_class: ValueClass
    top: Symbol
    fields: dict[str, "Datum"]

    def parts(self) -> Iterator["Datum"]:
        yield self
        for field in self.fields.values():
            yield from field.parts()

    def terms(self) -> Iterator[tuple[str, str]]:
        """Each with its sort."""
        for part in self.parts():
            sorts = ("Int", sort_of(part.value_class.domain), *["Bool"] * len(part.top.passes))
            yield from zip(part.top.fields, sorts, strict=True)

    def refilled(self, terms: Iterator[str]) -> "Datum":
        top = Symbol(next(terms), next(terms), tuple(next(terms) for _ in self.top.passes))
        return Datum(
            self.value_class, top, {k: field.refilled(terms) for k, field in self.fields.items()}
        )


def sort_of(domain: Domain) -> str:
    return "Int" if domain.whole else "Real"


def numeral(domain: Domain, number: Fraction | int) -> str:
    if not domain.whole or number.denominator != 1:
        return smtlib.real(number)
    return str(number) if number >= 0 else f"(- {-number})"


def alike(one: Datum, other: Datum) -> str:
    """That they are equal, or both undefined."""
    pairs = zip(one.parts(), other.parts(), strict=True)
    return smtlib.every(
        smtlib.both(same_in_sort(a.top.kind, b.top.kind), same_in_sort(a.top.number, b.top.number))
        for a, b in pairs
    )


def unset(value_class: ValueClass) -> Datum:
    value_class = value_class.root
    return Datum(
        value_class,
        undefined(value_class.domain),
        {k: unset(c) for k, c in value_class.fields.items()},
    )


class Symbols(Encoder):
    def __init__(
        self, value_classes: ValueClasses, circuit: Circuit, declared: Mapping[str, Type]
    ) -> None:
        super().__init__(value_classes, circuit)
        self.circuit = circuit
        self._declared = declared
        self._truths: dict[str, str] = {}
        self._keys: dict[tuple[object, ...], str] = {}

    def literal(self, value: Value, domain: Domain) -> Symbol:
        symbol = super().literal(value, domain)
        number = constant(parse(symbol.number)[0])
        assert isinstance(number, Fraction)
        return symbol._replace(number=numeral(domain, number))

    def scalar(self, value_class: ValueClass, kind: str, number: str) -> Datum:
        blank = unset(value_class)
        return blank._replace(top=Symbol(str(KINDS.index(kind)), number, blank.top.passes))

    def boolean(self, value_class: ValueClass, truth: str) -> Datum:
        domain = value_class.root.domain
        truth = self.circuit.name(truth)
        number = self.circuit.choose(truth, numeral(domain, 1), numeral(domain, 0), sort_of(domain))
        self._truths[number] = truth
        return self.scalar(value_class, "boolean", number)

    def truth(self, datum: Datum) -> str:
        number = datum.top.number
        return self._truths.get(number) or same_in_sort(
            number, numeral(datum.value_class.domain, 1)
        )

    def choose(self, condition: str, one: Datum, other: Datum) -> Datum:
        pairs = zip(one.terms(), other.terms(), strict=True)
        return one.refilled(
            self.circuit.choose(condition, a, b, sort) for (a, sort), (b, _) in pairs
        )

    def has_key(self, whole: Datum, key: Symbol) -> str:
        """Any truth, and the same one whenever it is asked of the same terms."""
        asked = (whole.value_class, key, *whole.terms())
        if asked not in self._keys:
            self._keys[asked] = self.circuit.fresh()
        return self._keys[asked]

    def fits(self, datum: Datum, path: str) -> str:
        """That the guards' `var` for `path` allows it."""
        declared = self._declared.get(path)
        return (
            smtlib.TRUE
            if declared is None
            else self._fits(datum.top, declared, datum.value_class.domain)
        )

    def any(self, value_class: ValueClass, shape: Shape, path: str | None = None) -> Datum:
        """Any value of this shape that the variable or field at `path` can be set to."""
        options = [spelt_out(option) for option in shapes.options(shape)] or [ANYTHING]
        if path is not None and path in self._declared:
            narrower = (_narrowed(option, self._declared[path]) for option in options)
            options = [one for group in narrower for one in group] or options
        datum, *others = (self._one(value_class.root, option, path) for option in options)
        for other in others:
            datum = self.choose(self.circuit.fresh(), other, datum)
        return datum

    def rounded(self, datum: Datum) -> Datum:
        """It, with any of its large whole numbers turned into a float."""
        top, sort = datum.top, sort_of(datum.value_class.domain)
        bound, near = (
            numeral(datum.value_class.domain, int(values.FLOAT_BOUND)),
            self.circuit.fresh(sort),
        )
        above = smtlib.both(f"(> {top.number} {bound})", f"(>= {near} {bound})")
        below = smtlib.both(f"(< {top.number} (- {bound}))", f"(<= {near} (- {bound}))")
        moves = self.circuit.name(smtlib.both(top.is_a("number"), smtlib.either(above, below)))
        other = self._other_members(datum)
        other = other._replace(number=self.circuit.choose(moves, near, other.number, sort))
        return Datum(
            datum.value_class, other, {k: self.rounded(f) for k, f in datum.fields.items()}
        )

    def copied(self, datum: Datum, unsteady: frozenset[str] | None) -> Datum:
        """It, with anything under the keys that are `unsteady`. None is all of it."""
        if unsteady is None:
            return self.any(datum.value_class, ANYTHING)
        fields = {}
        for key, field in datum.fields.items():
            fields[key] = self.copied(field, unsteady)
            if key in unsteady:
                there = smtlib.both(datum.top.is_a("object"), self.circuit.fresh())
                fields[key] = self.choose(
                    there, self.any(field.value_class, ANYTHING), unset(field.value_class)
                )
        return Datum(datum.value_class, self._other_members(datum), fields)

    def _other_members(self, datum: Datum) -> Symbol:
        """A scalar as it is. For a list or an object, any other of its kind."""
        top, domain = datum.top, datum.value_class.domain
        if (holds := self.circuit.name(top.is_a("list", "object"))) == smtlib.FALSE:
            return top
        other = self.unknown(domain)._replace(kind=top.kind)
        self.circuit.require(*(smtlib.implies(holds, fact) for fact in self._facts(other, domain)))
        blank = Datum(datum.value_class, top, {})
        return self.choose(holds, blank._replace(top=other), blank).top

    def _one(self, value_class: ValueClass, shape: Shape, path: str | None) -> Datum:
        domain, fresh = value_class.domain, self.circuit.fresh
        if isinstance(shape, shapes.Constrained):
            datum = self._one(value_class, shape.inner, path)
            if shape.inner in (shapes.INT, shapes.FLOAT, DECIMAL):
                for sign, end in shape.complaint.bounds:
                    self.circuit.require(f"({sign} {datum.top.number} {numeral(domain, end)})")
            return datum
        if isinstance(shape, Only):
            return unset(value_class)._replace(top=self.literal(shape.value, domain))
        if shape == shapes.BOOL:
            return self.boolean(value_class, fresh())
        if shape in (shapes.INT, shapes.FLOAT, DECIMAL):
            number = fresh("Int" if shape == shapes.INT else "Real")
            if shape == shapes.INT and not domain.whole:
                number = self.circuit.name(f"(to_real {number})", "Real")
            return self.scalar(value_class, "number", number)
        if isinstance(shape, Record) and shape.cls is not dict:
            record = self.scalar(value_class, "object", numeral(domain, 0))
            given = {
                k: self.any(value_class.field(k), one, path and f"{path}.{k}")
                for k, one in shape.fields
            }
            return record._replace(fields=record.fields | given)
        return self._open(value_class, shape, path)

    def _open(self, value_class: ValueClass, shape: Shape, path: str | None) -> Datum:
        top = self.unknown(value_class.domain)
        if (kind := _kind_of(shape)) is not None:
            top = top._replace(kind=str(KINDS.index(kind)))
        self.circuit.require(top.is_a(*KINDS[1:]), *self._facts(top, value_class.domain))
        typed = dict(shape.fields) if isinstance(shape, Record) else {}
        fields = {}
        for key, inner in value_class.fields.items():
            sure = isinstance(shape, Record) and key in typed and key not in shape.optional
            there = smtlib.both(top.is_a("object"), smtlib.TRUE if sure else self.circuit.fresh())
            value = self.any(inner, typed.get(key, ANYTHING), path and f"{path}.{key}")
            fields[key] = self.choose(there, value, unset(inner))
        return Datum(value_class, top, fields)


def _kind_of(shape: Shape) -> str | None:
    if isinstance(shape, Items | Record | Row):
        return "object" if getattr(shape, "cls", None) is dict else "list"
    return "string" if shape == shapes.STR else None


def declared_shapes(declared: Type) -> list[Shape]:
    if declared.name == "choice":
        return [shapes.only(choice.value) for choice in declared.choices]
    return [ANYTHING if declared.name == "any" else Scalar(_CLASSES[declared.name])]


def _narrowed(shape: Shape, declared: Type) -> list[Shape]:
    """Exactly the values of `shape` that `declared` admits."""
    if isinstance(shape, shapes.Constrained) or shape == DECIMAL:
        return [shape]
    if declared.name == "any" or isinstance(shape, shapes.Instance):
        return [shape] if declared.name == "any" else declared_shapes(declared)
    if isinstance(shape, Only):
        return [shape] * declared.admits(shape.value)
    if not isinstance(shape, Scalar):
        return []
    if declared.name == "choice":
        return [shapes.only(c.value) for c in declared.choices if _is_a(shape, c.value)]
    (other,) = declared_shapes(declared)
    return (
        [shapes.INT] if {shape, other} == {shapes.INT, shapes.FLOAT} else [shape] * (shape == other)
    )


def _is_a(shape: Scalar, value: Value) -> bool:
    if shape == shapes.FLOAT:
        return values.kind(value) == "number"
    try:
        shapes.admit(shape, value, "")
    except BadValue:
        return False
    return True
