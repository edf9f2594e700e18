"""What Python's objects, operators and a few functions mean to the executor. This is trusted.

An `Object` is what an expression can stand for while the generated code is executed symbolically.

On two strings, or on two numbers that are `int` or `float`, a Python comparison is taken to be the
specification's, and so is `==` with a string on either side, and arithmetic on two `int`s. Each
use must be proved to be on such operands. The primitive functions are known by what they are, and
are not executed.
"""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

from hitherto.guards import admission, lineage
from hitherto_proofs.compiled.terms import NULL, Term, Terms, integer
from hitherto_spec import values
from hitherto_spec.regexes.matching import Regex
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


Object: TypeAlias = Term | Constant | Row | Given | TypeOf | Updates | Stamps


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
        case Constant(value) if type(value) in values.KINDS:
            return terms.literal(value)
    raise Unmodelled("a value of an unexpected kind")


def as_value(thing: Object, terms: Terms) -> Term:
    return terms.as_value(as_term(thing, terms))


def as_truth(thing: Object, terms: Terms) -> Term:
    """Python's `bool`."""
    if isinstance(thing, Updates | Stamps):
        return thing.nonempty
    term = as_term(thing, terms)
    if term.sort == "Int":
        return terms.no(terms.same(term, integer(0)))
    return term if term.sort == "Bool" else terms.test("truthy", term)


def items_of(thing: Object, length: int | None = None) -> tuple[Object, ...]:
    if isinstance(thing, Constant) and type(thing.value) is tuple:
        thing = Row(tuple(map(Constant, thing.value)))
    if not isinstance(thing, Row) or length not in (None, len(thing.items)):
        raise Unmodelled("something other than a tuple of the expected length")
    return thing.items


def terms_of(thing: Object, length: int, terms: Terms) -> list[Term]:
    return [as_term(item, terms) for item in items_of(thing, length)]


def either(condition: Term, one: Object, other: Object, terms: Terms) -> Object:
    if one is other:
        return one
    if isinstance(one, Row):
        pairs = zip(one.items, items_of(other, len(one.items)), strict=True)
        return Row(tuple(either(condition, a, b, terms) for a, b in pairs))
    return terms.choose(condition, as_term(one, terms), as_term(other, terms))


_TYPE_TESTS: dict[object, str] = {str: "is_text", int: "is_whole", float: "is_real"}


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
        numbers = terms.all([terms.test("is_number", one), terms.test("is_number", other)])
        self._require(terms.any([numbers, (terms.any if operator == "==" else terms.all)(texts)]))
        return terms.compare(operator, one, other)

    def calculate(self, operator: str, left: Object, right: Object) -> Term:
        terms = self._terms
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
        raise Unmodelled("an index that is not a constant within a tuple")

    def _identical(self, left: Object, right: Object) -> Term:
        terms = self._terms
        match left, right:
            case TypeOf(thing), Constant(type() as cls) if cls in _TYPE_TESTS:
                return terms.test(_TYPE_TESTS[cls], as_value(thing, terms))
            case Row(items), Row():  # equal tuples may be one object, or two
                pairs = zip(items, items_of(right, len(items)), strict=True)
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
                return terms.compare(operator, item, terms.collection(members))
        raise Unmodelled("`in` on something other than `values` or a set of strings")


_RULES = {rule: operator for operator, rule in {**values.COMPARISONS, **values.ARITHMETIC}.items()}
_MATCH = Term("Value", "(other (- 1))")


def finds(pattern: Regex, text: Term, terms: Terms) -> Term:
    return terms.test("finds", terms.number_for(pattern.plain), text)


def call(
    function: object, arguments: Sequence[Object], terms: Terms, require: Callable[[Term], None]
) -> Object | None:
    """The result, or None if this is no call of a primitive."""
    pattern = getattr(function, "__self__", None)
    operator = _RULES.get(function) if callable(function) else None
    match arguments:
        case [thing] if function is type:
            return TypeOf(thing)
        case [thing] if isinstance(pattern, Regex) and function == pattern.search:
            text = as_value(thing, terms)
            require(terms.test("is_text", text))
            return terms.choose(finds(pattern, text, terms), _MATCH, NULL)
        case [_, _] if function is lineage.are_strangers:
            return terms.test("strangers", *(as_value(one, terms) for one in arguments))
        case [_, _, _, _] if function is lineage.are_forked:
            given = [as_term(one, terms) for one in arguments]
            if [one.sort for one in given] == ["Int", "Value", "Int", "Value"]:
                return terms.test("forked", *given)
        case [thing, Constant(list(keys))] if function is values.descend:
            return terms.descend(as_value(thing, terms), keys)
        case [thing, Constant(list(whole))] if operator in ("in", "not in"):
            return terms.compare(operator, as_value(thing, terms), terms.collection(whole))
        case [left, right] if operator is not None:
            rule = terms.compare if operator in values.COMPARISONS else terms.calculate
            return rule(operator, as_value(left, terms), as_value(right, terms))
        case [name, given] if isinstance(function, functools.partial):
            if function.func is admission.admit:
                return terms.apply("Value", "admit", as_value(name, terms), as_value(given, terms))
    return None
