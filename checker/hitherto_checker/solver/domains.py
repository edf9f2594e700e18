"""What a formula can tell about values (spec/solver.md, Q8).

Variables that meet in some atom share a domain. Its strings and lists are known to Z3 only by a
rank among the domain's literals, and by the tests that they pass.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, assert_never

from hitherto.guards.plan import Plan
from hitherto_spec import values
from hitherto_spec.guards import syntax
from hitherto_spec.guards.parser import compile_pattern
from hitherto_spec.guards.syntax import Local, Term, Type
from hitherto_spec.values import Value

Signature = tuple[tuple[int, bool], ...]  # the outcomes of some tests, by their numbers

_TYPE_KINDS = {"bool": "boolean", "int": "number", "number": "number", "str": "string"}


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
                assert_never(term)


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
        from networkx.utils import UnionFind  # slow to load, and `check` has no use for it

        atoms = [formula for formula, _ in plan.parts if isinstance(formula, syntax.Atom)]
        groups: UnionFind[object] = UnionFind()
        for atom in atoms:
            groups.union(atom, *map(local, syntax.readings(atom)))
        self.terms = list(dict.fromkeys(local(t) for atom in atoms for t in syntax.readings(atom)))
        self._types = types
        self._of: dict[object, Domain] = {}
        self.all: list[Domain] = []
        by_root: dict[object, Domain] = {}
        for member in (*atoms, *self.terms):
            if groups[member] not in by_root:
                self.all.append(by_root.setdefault(groups[member], Domain(len(self.all))))
            self._of[member] = by_root[groups[member]]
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
                assert_never(term)
