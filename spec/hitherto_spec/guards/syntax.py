"""The syntax tree of terms, formulas and guard files."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import NoReturn, TypeAlias

from hitherto_spec.values import Value, kind, spell


class _Node:
    __slots__ = ()

    def __bool__(self) -> NoReturn:
        raise TypeError(
            "a formula is true or false only at an event: ask monitor.decide(name) "
            "or monitor.holds(name)"
        )


@dataclass(frozen=True, slots=True, eq=False)
class Literal(_Node):
    value: Value

    # Python's own equality would take `true` for 1.
    def __eq__(self, other: object) -> bool:
        return isinstance(other, Literal) and spell(self.value) == spell(other.value)

    def __hash__(self) -> int:
        return hash(spell(self.value))


@dataclass(frozen=True, slots=True)
class Variable(_Node):
    path: str


@dataclass(frozen=True, slots=True)
class Label(_Node):
    """The term `event`."""


@dataclass(frozen=True, slots=True)
class Remote(_Node):
    lifeline: str
    term: "Local"


@dataclass(frozen=True, slots=True)
class Arithmetic(_Node):
    operator: str
    left: "Term"
    right: "Term"


Local: TypeAlias = Variable | Label
Term: TypeAlias = Literal | Variable | Label | Remote | Arithmetic


@dataclass(frozen=True, slots=True)
class Constant(_Node):
    value: bool


@dataclass(frozen=True, slots=True)
class On(_Node):
    lifeline: str


@dataclass(frozen=True, slots=True)
class Compare(_Node):
    operator: str
    left: Term
    right: Term


@dataclass(frozen=True, slots=True)
class Matches(_Node):
    term: Term
    pattern: str


@dataclass(frozen=True, slots=True)
class Defined(_Node):
    term: Term


@dataclass(frozen=True, slots=True)
class Named(_Node):
    """The name of an earlier definition, which stands for its body."""

    name: str


@dataclass(frozen=True, slots=True)
class Not(_Node):
    body: "Formula"


@dataclass(frozen=True, slots=True)
class Prev(_Node):
    body: "Formula"


@dataclass(frozen=True, slots=True)
class Once(_Node):
    body: "Formula"


@dataclass(frozen=True, slots=True)
class Historically(_Node):
    body: "Formula"


@dataclass(frozen=True, slots=True)
class Seen(_Node):
    body: "Formula"


@dataclass(frozen=True, slots=True)
class At(_Node):
    lifeline: str
    body: "Formula"


@dataclass(frozen=True, slots=True)
class And(_Node):
    """A chain that groups to the left, kept flat so that its length is not nesting."""

    parts: tuple["Formula", ...]


@dataclass(frozen=True, slots=True)
class Or(_Node):
    parts: tuple["Formula", ...]


@dataclass(frozen=True, slots=True)
class Implies(_Node):
    left: "Formula"
    right: "Formula"


@dataclass(frozen=True, slots=True)
class Iff(_Node):
    left: "Formula"
    right: "Formula"


@dataclass(frozen=True, slots=True)
class Since(_Node):
    left: "Formula"
    right: "Formula"


Atom: TypeAlias = Compare | Matches | Defined
Prefixed: TypeAlias = Not | Prev | Once | Historically | Seen
Binary: TypeAlias = Implies | Iff | Since
Formula: TypeAlias = Constant | On | Atom | Named | Prefixed | At | And | Or | Binary

PREFIXES: Mapping[str, type[Prefixed]] = {
    "not": Not,
    "prev": Prev,
    "once": Once,
    "historically": Historically,
    "seen": Seen,
}
CHAINS: Mapping[str, type[And | Or]] = {"and": And, "or": Or}
BINARIES: Mapping[str, type[Binary]] = {"implies": Implies, "iff": Iff, "since": Since}
WORDS: Mapping[type, str] = {
    cls: word for table in (PREFIXES, CHAINS, BINARIES) for word, cls in table.items()
}

TYPE_NAMES = ("bool", "int", "number", "str", "any")


@dataclass(frozen=True)
class Type:
    """One of TYPE_NAMES, or "choice" with its literals."""

    name: str
    choices: tuple[Literal, ...] = ()

    @cached_property
    def _allowed(self) -> frozenset[Literal]:
        return frozenset(self.choices)

    def admits(self, value: Value) -> bool:
        """Whether `value`, whose numbers are canonical, is of this type."""
        if self.name == "choice":
            return Literal(value) in self._allowed
        if self.name == "int":
            return type(value) is int
        return self.admits_kind(kind(value))

    def admits_kind(self, wanted: str) -> bool:
        if self.name == "choice":
            return any(kind(choice.value) == wanted for choice in self.choices)
        kinds = {"bool": "boolean", "int": "number", "number": "number", "str": "string"}
        return self.name == "any" or kinds[self.name] == wanted


@dataclass(frozen=True, slots=True)
class Definition(_Node):
    keyword: str  # "let", "guard" or "invariant"
    name: str
    body: Formula
    at: str | None = None
    line: int = field(default=1, compare=False)

    def is_asked_on(self, lifeline: str | None) -> bool:
        return self.keyword != "let" and self.at in (None, lifeline)


@dataclass(frozen=True, slots=True)
class GuardFile(_Node):
    """Empty `lifelines` or `variables` mean that the file leaves them open."""

    lifelines: tuple[str, ...] = ()
    variables: Mapping[str, Type] = field(default_factory=dict)
    definitions: Mapping[str, Definition] = field(default_factory=dict)


def chain(cls: type[And | Or], parts: Iterable[Formula]) -> Formula:
    """`parts` joined by `cls`, so that `(a and b) and c` is the same tree as `a and b and c`."""
    first, *rest = parts
    return cls((*first.parts, *rest) if isinstance(first, cls) else (first, *rest))


def operands(formula: Formula) -> tuple[Formula, ...]:
    if isinstance(formula, And | Or):
        return formula.parts
    if isinstance(formula, Binary):
        return (formula.left, formula.right)
    if isinstance(formula, Prefixed | At):
        return (formula.body,)
    return ()


def readings(node: Formula | Term) -> Iterator[Local | Remote]:
    """The variables and labels that an atom or a term reads, left to right."""
    if isinstance(node, Compare | Arithmetic):
        yield from readings(node.left)
        yield from readings(node.right)
    elif isinstance(node, Matches | Defined):
        yield from readings(node.term)
    elif isinstance(node, Variable | Label | Remote):
        yield node
