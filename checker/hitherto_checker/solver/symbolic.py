"""Values and atoms as SMT terms (spec/solver.md, Q8), for both the search and the proof."""

from bisect import bisect_left
from collections.abc import Callable, Iterator
from fractions import Fraction
from typing import NamedTuple, Protocol, assert_never

from hitherto_checker.solver import smt
from hitherto_checker.solver.domains import Domain, Signature, Test, test_in
from hitherto_checker.solver.smt import FALSE, both, either, every, implies, negate, same, some
from hitherto_spec import values
from hitherto_spec.guards import syntax
from hitherto_spec.guards.syntax import Local, Term, Type
from hitherto_spec.values import Value

KINDS = ("undefined", "null", "boolean", "number", "string", "list", "object")


class Symbol(NamedTuple):
    """A value: its kind's place in KINDS; a number, or else a rank; the tests that it passes."""

    kind: str
    number: str
    passes: tuple[str, ...]

    def is_a(self, *kinds: str) -> str:
        return some(same(self.kind, str(KINDS.index(kind))) for kind in kinds)

    @property
    def defined(self) -> str:
        return negate(self.is_a("undefined"))

    @property
    def fields(self) -> tuple[str, ...]:
        return (self.kind, self.number, *self.passes)


class Membership(NamedTuple):
    """`item in whole`, where neither is a literal."""

    domain: Domain
    item: Symbol
    whole: Symbol
    holds: str


Reader = Callable[[Local | syntax.Remote], Symbol]


def undefined(domain: Domain) -> Symbol:
    return Symbol("0", "0" if domain.whole else "0.0", (FALSE,) * len(domain.tests))


def equal(one: Symbol, other: Symbol) -> str:
    return both(one.defined, same(one.kind, other.kind), same(one.number, other.number))


def identical(one: Symbol, other: Symbol) -> str:
    return every(map(same, one.fields, other.fields))


class DomainsOf(Protocol):
    def of(self, member: syntax.Atom | Local) -> Domain: ...

    def types(self, term: Local) -> tuple[Type, ...]: ...


class Encoder:
    def __init__(self, domains: DomainsOf, script: smt.Script, *, linear: bool = False) -> None:
        """With `linear`, the product of two unknowns is any number."""
        self.script = script
        self.memberships: dict[tuple[Symbol, Symbol], Membership] = {}
        self._domains = domains
        self._linear = linear
        self._results: dict[tuple[str, Symbol, Symbol], Symbol] = {}
        self._literals: dict[tuple[Domain, syntax.Literal], Symbol] = {}

    def unknown(self, domain: Domain) -> Symbol:
        fresh = self.script.fresh
        return Symbol(
            fresh("Int"),
            fresh("Int" if domain.whole else "Real"),
            tuple(fresh() for _ in domain.tests),
        )

    def variable(self, term: Local) -> Symbol:
        """Any value that `term` may have at an event."""
        domain = self._domains.of(term)
        symbol = self.unknown(domain)
        fits = [self._fits(symbol, type_, domain) for type_ in self._domains.types(term)]
        if isinstance(term, syntax.Variable):
            fits.append(symbol.is_a("undefined"))
        self.script.require(some(fits), *self._facts(symbol, domain))
        return symbol

    def literal(self, value: Value, domain: Domain) -> Symbol:
        key = (domain, syntax.Literal(value))
        if key not in self._literals:
            number: Fraction | int = 0
            if isinstance(value, str):
                number = bisect_left(domain.strings, value)
            elif isinstance(value, list):
                rank = domain.rank_of(value)
                assert rank is not None
                number = rank
            elif value is not None and not isinstance(value, dict):
                number = Fraction(values.exact(value))
            passes = tuple(smt.truth(test.passes(value)) for test in domain.tests)
            kind = str(KINDS.index(values.kind(value)))
            self._literals[key] = Symbol(kind, smt.real(number), passes)
        return self._literals[key]

    def excluded(self, symbol: Symbol, domain: Domain, signature: Signature) -> str:
        """That `symbol` is not an unlisted string with this signature."""
        outcomes = [
            symbol.passes[n] if passed else negate(symbol.passes[n]) for n, passed in signature
        ]
        return implies(both(symbol.is_a("string"), *outcomes), self._listed(symbol, domain))

    def atom(self, atom: syntax.Atom, read: Reader) -> str:
        domain, test = self._domains.of(atom), test_in(atom)
        match atom:
            case syntax.Defined(term):
                return self._term(term, domain, read).defined
            case syntax.Matches(term):
                assert test is not None
                return self._term(term, domain, read).passes[domain.tests[test]]
            case syntax.Compare():
                return self._comparison(atom, domain, test, read)
            case _:
                assert_never(atom)

    def _comparison(
        self, atom: syntax.Compare, domain: Domain, test: Test | None, read: Reader
    ) -> str:
        one, other = self._term(atom.left, domain, read), self._term(atom.right, domain, read)
        self.script.require(implies(equal(one, other), every(map(same, one.passes, other.passes))))
        if atom.operator == "==":
            return equal(one, other)
        if atom.operator == "!=":
            return both(one.defined, other.defined, negate(equal(one, other)))
        if atom.operator in ("<", "<=", ">", ">="):
            kinds = both(same(one.kind, other.kind), one.is_a("number", "string"))
            return both(kinds, f"({atom.operator} {one.number} {other.number})")
        if atom.operator not in ("in", "not in"):
            raise AssertionError(f"the comparison `{atom.operator}` has no encoding")
        if test:
            holds = (other if test.how == "has" else one).passes[domain.tests[test]]
        elif isinstance(atom.right, syntax.Literal):
            holds = self._among(one, atom.right.value, domain)
        else:
            holds = self._membership(one, other, domain)
        return both(_may_hold(one, other), holds if atom.operator == "in" else negate(holds))

    def _term(self, term: Term, domain: Domain, read: Reader) -> Symbol:
        match term:
            case syntax.Literal(value):
                return self.literal(value, domain)
            case syntax.Variable() | syntax.Label() | syntax.Remote():
                return read(term)
            case syntax.Arithmetic():
                return self._arithmetic(term, domain, read)
            case _:
                assert_never(term)

    def _arithmetic(self, term: syntax.Arithmetic, domain: Domain, read: Reader) -> Symbol:
        if term.operator not in ("+", "-", "*"):  # the ones that mean the same in SMT-LIB
            raise AssertionError(f"the operation `{term.operator}` has no encoding")
        one, other = self._term(term.left, domain, read), self._term(term.right, domain, read)
        key = (term.operator, one, other)
        if key not in self._results:
            number = f"({term.operator} {one.number} {other.number})"
            if self._linear and is_nonlinear(term):
                number = self.script.fresh("Real")
            elif _varies(term):  # a constant stays spelt out, so that Z3 sees products as linear
                number = self.script.name(number, "Real")
            numeric = both(one.is_a("number"), other.is_a("number"))
            kind = self.script.name(f"(ite {numeric} {KINDS.index('number')} 0)", "Int")
            self._results[key] = Symbol(kind, number, undefined(domain).passes)
        return self._results[key]

    def _fits(self, symbol: Symbol, type_: Type, domain: Domain) -> str:
        if type_.name == "choice":
            return some(equal(symbol, self.literal(c.value, domain)) for c in type_.choices)
        kinds = symbol.is_a(*filter(type_.admits_kind, KINDS[1:]))
        if type_.name == "int" and not domain.whole:
            return both(kinds, same(symbol.number, f"(to_real {self.script.fresh('Int')})"))
        return kinds

    def _facts(self, symbol: Symbol, domain: Domain) -> Iterator[str]:
        zero = same(symbol.number, "0.0")
        yield implies(symbol.is_a("undefined", "null"), zero)
        yield implies(symbol.is_a("boolean"), either(zero, same(symbol.number, "1.0")))
        if domain.ordered:  # the empty string has rank 0, and is the least
            yield implies(symbol.is_a("string"), f"(>= {symbol.number} 0.0)")
        if not domain.tests:
            return
        for test, passes in zip(domain.tests, symbol.passes, strict=True):
            kinds = ["list"] * (test.how == "has") + ["string"] * isinstance(
                test.literal.value, str
            )
            yield implies(passes, symbol.is_a(*kinds))
            if test.how == "above":
                rank = self.literal(test.literal.value, domain).number
                yield same(passes, both(symbol.is_a("string"), f"(> {symbol.number} {rank})"))
        for value in (*domain.strings, *(literal.value for literal in domain.lists)):
            known = self.literal(value, domain)
            yield implies(equal(symbol, known), every(map(same, symbol.passes, known.passes)))
        for signature in domain.impossible:
            yield self.excluded(symbol, domain, signature)

    def _listed(self, symbol: Symbol, domain: Domain) -> str:
        return self._among(symbol, list(domain.strings), domain)

    def _among(self, item: Symbol, members: Value, domain: Domain) -> str:
        listed = members if isinstance(members, list) else []
        # A constant of a workflow may hold objects. They have no ranks, so any may be `item`.
        return some(
            both(item.is_a("object"), self.script.fresh())
            if isinstance(member, dict)
            else equal(item, self.literal(member, domain))
            for member in listed
        )

    def _membership(self, item: Symbol, whole: Symbol, domain: Domain) -> str:
        """Free, but for what follows when a side equals a literal, or the sides each other."""
        if (item, whole) not in self.memberships:
            holds, require = self.script.fresh(), self.script.require
            self.memberships[item, whole] = Membership(domain, item, whole, holds)
            require(implies(holds, _may_hold(item, whole)))
            require(implies(equal(item, whole), same(holds, whole.is_a("string"))))
            for known in domain.lists:
                is_it = equal(whole, self.literal(known.value, domain))
                require(implies(is_it, same(holds, self._among(item, known.value, domain))))
            listed = self.script.name(self._listed(item, domain))
            for text in domain.strings:
                parts = self._among(item, [part for part in domain.strings if part in text], domain)
                is_it = equal(whole, self.literal(text, domain))
                require(implies(both(is_it, listed), same(holds, parts)))
            for test, passes in zip(domain.tests, whole.passes, strict=True):
                if test.how == "has":
                    is_it = equal(item, self.literal(test.literal.value, domain))
                    require(implies(is_it, same(holds, passes)))
        return self.memberships[item, whole].holds


def _may_hold(item: Symbol, whole: Symbol) -> str:
    """Where `in` and `not in` are opposites. Elsewhere both are false."""
    return either(
        both(item.defined, whole.is_a("list")), both(item.is_a("string"), whole.is_a("string"))
    )


def _varies(term: Term) -> bool:
    return next(syntax.readings(term), None) is not None


def is_nonlinear(term: syntax.Arithmetic) -> bool:
    return term.operator == "*" and _varies(term.left) and _varies(term.right)
