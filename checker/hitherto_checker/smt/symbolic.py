"""A plain file's values and atoms as SMT terms (spec/solver.md, Q8), for both a search and a proof.

Variables that meet in some atom share a `Domain`. A value is a `Symbol`: a kind, a number, and a
bit for each test that the domain's atoms make. Z3 never sees a string or a list, only its rank
among the domain's literals and those bits (predicate abstraction).

Encoding a literal runs the regexes on it, which raises GuardError if one takes too long.
"""

from bisect import bisect_left
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Literal, NamedTuple, Protocol, TypeAlias, assert_never

from hitherto.guards.plan import Plan
from hitherto_checker.smt import smtlib
from hitherto_checker.smt.smtlib import FALSE, both, either, every, implies, negate, same, some
from hitherto_spec import values
from hitherto_spec.guards import syntax
from hitherto_spec.guards.parser import compile_pattern
from hitherto_spec.guards.syntax import Local, Term, Type
from hitherto_spec.values import Value

Signature = tuple[tuple[int, bool], ...]  # the outcomes of some tests, by their numbers

_OfCollections: TypeAlias = (
    syntax.Index
    | syntax.ListOf
    | syntax.Conditional
    | syntax.Length
    | syntax.Looping
    | syntax.Bound
)
# What a plain file does not have. `smt.policies` encodes it.
Beyond: TypeAlias = _OfCollections | syntax.KeptTerm | syntax.Now | syntax.Instant | syntax.Windowed

_TYPE_KINDS = {"bool": "boolean", "int": "number", "number": "number", "str": "string"}


def not_plain(node: Beyond | syntax.Call) -> AssertionError:
    """Ends a match on what a plain file holds, as `assert_never` ends one on the whole language."""
    return AssertionError(f"a plain file has no {type(node).__name__}")


class Test(NamedTuple):
    """`v matches LITERAL`, `LITERAL in v` ("has"), `v in STRING` ("inside"), `v > STRING`."""

    how: Literal["matches", "has", "inside", "above"]
    literal: syntax.Literal

    def passes(self, value: Value) -> bool:
        operand = self.literal.value
        if self.how == "matches":
            return isinstance(value, str) and bool(compile_pattern(str(operand)).search(value))
        if self.how == "above":
            return values.COMPARISONS[">"](value, operand)
        return values.within(*((operand, value) if self.how == "has" else (value, operand)))


@dataclass(eq=False)
class Domain:
    number: int
    strings: list[str] = field(default_factory=lambda: [""])  # sorted; a rank is a place here
    lists: list[syntax.Literal] = field(default_factory=list)
    tests: dict[Test, int] = field(default_factory=dict)
    ordered: bool = False
    whole: bool = True  # whether its variables are all declared as int
    usual_kinds: set[str] = field(default_factory=set)  # a plain witness keeps to these
    impossible: list[Signature] = field(default_factory=list)  # proved of all strings not listed
    avoided: list[Signature] = field(default_factory=list)  # no string was found: for search only

    def add_literal(self, value: Value) -> None:
        if isinstance(value, str):
            self.strings.append(value)
        elif isinstance(value, list):
            if self.rank_of(value) is None:
                self.lists.append(syntax.Literal(value))
            for member in value:
                self.add_literal(member)

    def rank_of(self, items: list[Value]) -> int | None:
        """Equal lists have one rank, in whatever order their objects have their keys."""
        ranks = (n for n, known in enumerate(self.lists) if values.equal(known.value, items))
        return next(ranks, None)

    def sort(self) -> None:
        self.strings = sorted(set(self.strings))

    def complete(self) -> None:
        """Once it has all its literals and tests."""
        self.usual_kinds = self.usual_kinds or {"number"}
        self.sort()
        # A regex may confine a string to a range, so order must be among the tests too.
        for text in self.strings if self.ordered and self.tests else ():
            self.tests[Test("above", syntax.Literal(text))] = len(self.tests)


def local(reading: Local | syntax.Remote) -> Local:
    match reading:
        case syntax.Remote():
            return reading.term
        case syntax.Variable() | syntax.Label():
            return reading
        case _:
            assert_never(reading)


def subterms(atom: syntax.Atom) -> Iterator[Term]:
    """Every term in the atom, at any depth."""
    match atom:
        case syntax.Compare(_, left, right):
            pending = [left, right]
        case syntax.Matches(term) | syntax.Defined(term):
            pending = [term]
        case _:
            assert_never(atom)
    while pending:
        yield (term := pending.pop())
        match term:
            case syntax.Arithmetic(_, left, right):
                pending += [left, right]
            case syntax.Literal() | syntax.Variable() | syntax.Label() | syntax.Remote():
                pass
            case _:
                raise not_plain(term)


def test_in(atom: syntax.Atom) -> Test | None:
    """The test that this atom puts to a single value, if it is of that shape."""
    match atom:
        case syntax.Matches(_, pattern):
            return Test("matches", syntax.Literal(pattern))
        case syntax.Compare("in" | "not in", _, syntax.Literal(value) as whole):
            return Test("inside", whole) if isinstance(value, str) else None
        case syntax.Compare("in" | "not in", syntax.Literal() as item, _):
            return Test("has", item)
        case syntax.Compare() | syntax.Defined():
            return None
        case _:
            assert_never(atom)


class Domains:
    def __init__(self, plan: Plan, types: Mapping[str, tuple[Type, ...]]) -> None:
        atoms = [formula for formula, _ in plan.parts if isinstance(formula, syntax.Atom)]
        read = {atom: list(map(local, syntax.readings(atom))) for atom in atoms}
        readers: dict[Local, list[syntax.Atom]] = {}
        for atom, terms in read.items():
            for term in terms:
                readers.setdefault(term, []).append(atom)
        self.terms = list(readers)
        self._types = types
        self._of: dict[object, Domain] = {}
        self.all: list[Domain] = []
        for first in (atom for atom in atoms if atom not in self._of):
            self.all.append(domain := Domain(len(self.all)))
            connected = [first]
            for atom in connected:
                self._of[atom] = domain
                for term in (term for term in read[atom] if term not in self._of):
                    self._of[term] = domain
                    connected += readers[term]
        for atom in atoms:
            describe(self._of[atom], atom)
        for term in self.terms:
            for type_ in self.types(term):
                self._of[term].whole &= type_.name == "int"
                self._of[term].usual_kinds.update(_kinds(type_))
                for choice in type_.choices:
                    self._of[term].add_literal(choice.value)
        for domain in self.all:
            domain.complete()

    def of(self, member: syntax.Atom | Local) -> Domain:
        return self._of[member]

    def types(self, term: Local) -> tuple[Type, ...]:
        match term:
            case syntax.Label():
                return (Type("str"),)
            case syntax.Variable(path):
                return self._types.get(path, (Type("any"),))
            case _:
                assert_never(term)


def _kinds(type_: Type) -> Iterator[str]:
    if type_.name in _TYPE_KINDS:
        yield _TYPE_KINDS[type_.name]
    yield from (values.kind(choice.value) for choice in type_.choices)


def describe(domain: Domain, atom: syntax.Atom) -> None:
    if test := test_in(atom):
        domain.tests.setdefault(test, len(domain.tests))
        domain.usual_kinds.add("string" if isinstance(test.literal.value, str) else "list")
    membership = False
    if isinstance(atom, syntax.Compare):
        membership = atom.operator in ("in", "not in")
        domain.ordered |= atom.operator in ("<", "<=", ">", ">=")
        if membership and not any(isinstance(s, syntax.Literal) for s in (atom.left, atom.right)):
            domain.usual_kinds |= {"list", "string"}
    for term in subterms(atom):
        match term:
            case syntax.Arithmetic():
                domain.usual_kinds.add("number")
            case syntax.Literal(value):
                domain.add_literal(value)
                members = value if membership and isinstance(value, list) else [value]
                domain.usual_kinds.update(map(values.kind, members))
            case syntax.Variable() | syntax.Label() | syntax.Remote():
                pass
            case _:
                raise not_plain(term)


# Symbols, and the atoms about them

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
    def __init__(self, domains: DomainsOf, script: smtlib.Script, *, linear: bool = False) -> None:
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
            passes = tuple(smtlib.truth(test.passes(value)) for test in domain.tests)
            kind = str(KINDS.index(values.kind(value)))
            self._literals[key] = Symbol(kind, smtlib.real(number), passes)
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
                return self.term(term, domain, read).defined
            case syntax.Matches(term):
                assert test is not None
                return self.term(term, domain, read).passes[domain.tests[test]]
            case syntax.Compare():
                return self._comparison(atom, domain, test, read)
            case _:
                assert_never(atom)

    def _comparison(
        self, atom: syntax.Compare, domain: Domain, test: Test | None, read: Reader
    ) -> str:
        one, other = self.term(atom.left, domain, read), self.term(atom.right, domain, read)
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

    def term(self, term: Term, domain: Domain, read: Reader) -> Symbol:
        match term:
            case syntax.Literal(value):
                return self.literal(value, domain)
            case syntax.Variable() | syntax.Label() | syntax.Remote():
                return read(term)
            case syntax.Arithmetic():
                return self._arithmetic(term, domain, read)
            case _:
                raise not_plain(term)

    def _arithmetic(self, term: syntax.Arithmetic, domain: Domain, read: Reader) -> Symbol:
        if term.operator not in ("+", "-", "*"):  # the ones that mean the same in SMT-LIB
            raise AssertionError(f"the operation `{term.operator}` has no encoding")
        one, other = self.term(term.left, domain, read), self.term(term.right, domain, read)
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
            kinds = ["list"] * (test.how == "has")
            if isinstance(test.literal.value, str):
                kinds += ["string", "object"] if test.how == "has" else ["string"]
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
            require(implies(both(holds, whole.is_a("object")), item.is_a("string")))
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
        both(item.defined, whole.is_a("list", "object")),
        both(item.is_a("string"), whole.is_a("string")),
    )


def _varies(term: Term) -> bool:
    return next(syntax.readings(term), None) is not None


def is_nonlinear(term: syntax.Arithmetic) -> bool:
    return term.operator == "*" and _varies(term.left) and _varies(term.right)
