"""What Python's objects and operators mean to the executor. This is trusted.

An `Object` is what an expression can stand for while the generated code is executed symbolically.

On two strings, on two numbers that are `int` or `float`, or on a `Decimal` and an `int`, a Python
comparison is taken to be the specification's. So is `==` with a string on either side, and
arithmetic on two `int`s. Each use must be proved to be on such operands.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TypeAlias

from hitherto_proofs.compiled import operations
from hitherto_proofs.compiled.terms import FALSE, MAKERS, TRUE, Term, Terms, integer
from hitherto_spec.values import UNDEFINED


class Unmodelled(Exception):
    """The code does something to which no meaning is given here, so nothing is proved of it."""


@dataclass(frozen=True, eq=False)
class Constant:
    value: object


@dataclass(frozen=True, eq=False)
class Row:
    """A tuple."""

    items: tuple["Object", ...]
    has_more: bool = False  # then it can only be indexed


@dataclass(frozen=True, eq=False)
class Maybe:
    """A tuple that is not empty, or else `otherwise`, which is None or `()`."""

    present: Term
    row: Row
    otherwise: tuple[()] | None = None


@dataclass(frozen=True, eq=False)
class Given:
    """A value that an event sets, before it is admitted. Every test of it is a free boolean."""

    term: Term


@dataclass(frozen=True, eq=False)
class TypeOf:
    of: "Object"


@dataclass(frozen=True, eq=False)
class Updates:
    """The argument `values`: None, or any dictionary."""

    nonempty: Term
    entries: dict[str, tuple[Term, Given]] = field(default_factory=dict)

    def entry(self, name: str, terms: Terms) -> tuple[Term, Given]:
        """Whether it has this name, and the value if so."""
        if name not in self.entries:
            has = terms.all([self.nonempty, terms.fresh("Bool")])
            self.entries[name] = has, Given(terms.fresh("Value"))
        return self.entries[name]


@dataclass(frozen=True, eq=False)
class Stamps:
    """The argument `incoming`: any number of stamps."""

    nonempty: Term


Object: TypeAlias = Term | Constant | Row | Maybe | Given | TypeOf | Updates | Stamps


def as_term(thing: Object, terms: Terms) -> Term:
    match thing:
        case Term():
            return thing
        case Given(term):
            return term
        case Constant(bool(value)):
            return Term("Bool", str(value).lower())
        case Constant(value) if type(value) is int:
            return integer(value)
        case Constant(value) if type(value) in MAKERS or value is None or value is UNDEFINED:
            return terms.literal(value)
    raise Unmodelled("a value of an unexpected kind")


def as_value(thing: Object, terms: Terms) -> Term:
    return terms.as_value(as_term(thing, terms))


def as_truth(thing: Object, terms: Terms) -> Term:
    """Python's `bool`."""
    if isinstance(thing, Updates | Stamps):
        return thing.nonempty
    if isinstance(thing, Maybe):
        return thing.present
    if isinstance(thing, Row):
        return TRUE if thing.items else FALSE
    term = as_term(thing, terms)
    if term.sort == "Int":
        return terms.no(terms.same(term, integer(0)))
    return term if term.sort == "Bool" else terms.test("truthy", term)


def items_of(thing: Object, length: int | None = None) -> tuple[Object, ...]:
    if isinstance(thing, Constant) and type(thing.value) is tuple:
        thing = Row(tuple(map(Constant, thing.value)))
    if not isinstance(thing, Row) or thing.has_more or length not in (None, len(thing.items)):
        raise Unmodelled("something other than a tuple of the expected length")
    return thing.items


def terms_of(thing: Object, length: int, terms: Terms) -> list[Term]:
    return [as_term(item, terms) for item in items_of(thing, length)]


def either(condition: Term, one: Object, other: Object, terms: Terms) -> Object:
    if one is other:
        return one
    if like := next((side for side in (one, other) if isinstance(side, Maybe)), None):
        first, second = as_maybe(one, like), as_maybe(other, like)
        row = either(condition, first.row, second.row, terms)
        present = terms.choose(condition, first.present, second.present)
        return Maybe(present, Row(items_of(row)), like.otherwise)
    if isinstance(one, Row):
        pairs = zip(items_of(one), items_of(other, len(one.items)), strict=True)
        return Row(tuple(either(condition, a, b, terms) for a, b in pairs))
    chosen = terms.choose(condition, as_term(one, terms), as_term(other, terms))
    # The sort `Int` is for counts. A choice between a file's literals is a value.
    is_literal = isinstance(one, Constant) and isinstance(other, Constant)
    return terms.as_value(chosen) if is_literal and chosen.sort == "Int" else chosen


def as_maybe(thing: Object, like: Maybe) -> Maybe:
    if isinstance(thing, Maybe) and thing.otherwise is like.otherwise:
        return Maybe(thing.present, Row(items_of(thing.row, len(like.row.items))), like.otherwise)
    if isinstance(thing, Constant) and thing.value is like.otherwise:
        return Maybe(FALSE, like.row, like.otherwise)
    return Maybe(TRUE, Row(items_of(thing, len(like.row.items))), like.otherwise)


_TYPE_TESTS: dict[object, str] = {
    cls: f"is_{maker}" for cls, maker in {**MAKERS, int: "whole", dict: "object"}.items()
}


class Operators:
    def __init__(self, terms: Terms, require: Callable[[Term], None]) -> None:
        self._terms = terms
        self._require = require

    def compare(self, operator: str, left: Object, right: Object) -> Term:
        terms = self._terms
        if isinstance(left.of if isinstance(left, TypeOf) else left, Given) or (
            isinstance(right, Given)
        ):
            return terms.fresh("Bool")
        if operator in ("is not", "!="):
            return terms.no(self.compare("is" if operator == "is not" else "==", left, right))
        if operator == "is":
            return self._identical(left, right)
        if operator in ("in", "not in"):
            return self._membership(operator, left, right)
        one, other = as_term(left, terms), as_term(right, terms)
        if one.sort == other.sort == "Int" and Term in (type(left), type(right)):
            return terms.test("=" if operator == "==" else operator, one, other)
        one, other = terms.as_value(one), terms.as_value(other)
        texts = [terms.test("is_text", one), terms.test("is_text", other)]
        numbers = [
            terms.all([terms.test(left_test, one), terms.test(right_test, other)])
            for left_test, right_test in (("is_binary", "is_binary"), ("is_decimal", "is_whole"))
        ]
        self._require(terms.any([*numbers, (terms.any if operator == "==" else terms.all)(texts)]))
        return terms.compare(operator, one, other)

    def calculate(self, operator: str, left: Object, right: Object) -> Object:
        terms = self._terms
        match left, right:
            case Row(), Constant(int(times)) if operator == "*":
                return Row(items_of(left) * times)
        one, other = as_term(left, terms), as_term(right, terms)
        if one.sort == other.sort == "Int" and Term in (type(left), type(right)):
            return terms.apply("Int", operator, one, other)
        one, other = terms.as_value(one), terms.as_value(other)
        self._require(terms.all([terms.test("is_whole", one), terms.test("is_whole", other)]))
        return terms.calculate(operator, one, other)

    def index(self, whole: Object, key: Object) -> Object:
        match whole, key:
            case Updates(), Constant(str(name)):
                has, given = whole.entry(name, self._terms)
                self._require(has)
                return given
            case Row(items), Constant(int(place)) if 0 <= place < len(items):
                return items[place]
            case Maybe(present, row), _:
                self._require(present)
                return self.index(row, key)
        raise Unmodelled("an index that is not a constant within a tuple")

    def _identical(self, left: Object, right: Object) -> Term:
        terms = self._terms
        match left, right:
            case TypeOf(thing), Constant(type() as cls) if cls in _TYPE_TESTS:
                return terms.test(_TYPE_TESTS[cls], as_value(thing, terms))
            case Maybe(present, _, otherwise), Constant(None):
                return terms.no(present) if otherwise is None else FALSE
            case Row(items), Row():  # equal tuples may be one object, or two
                pairs = zip(items_of(left), items_of(right, len(items)), strict=True)
                same = [terms.same(as_term(a, terms), as_term(b, terms)) for a, b in pairs]
                return terms.all([terms.fresh("Bool"), *same])
        one, other = as_term(left, terms), as_term(right, terms)
        unique = isinstance(right, Constant) and (right.value is None or right.value is UNDEFINED)
        if unique or "Bool" in (one.sort, other.sort):
            return terms.same(one, other)
        no_copy = terms.any([terms.test("is_unique", terms.as_value(one)), terms.fresh("Bool")])
        return terms.all([terms.same(one, other), no_copy])

    def _membership(self, operator: str, left: Object, right: Object) -> Term:
        terms = self._terms
        match left, right:
            case Constant(str(name)), Updates() if operator == "in":
                self._require(right.nonempty)  # or else it may be None
                return right.entry(name, terms)[0]
            case _, Constant(frozenset() as members) if all(type(m) is str for m in members):
                item = as_value(left, terms)
                self._require(terms.test("is_text", item))
                return terms.compare(operator, item, terms.literal(sorted(members)))
            case Constant(value), Row() if value is UNDEFINED:  # which equals nothing else
                found = terms.any(self._identical(item, left) for item in items_of(right))
            case _:
                self._require(terms.test("is_table", table := as_value(right, terms)))
                found = operations.has(terms, table, as_value(left, terms))
        return found if operator == "in" else terms.no(found)
