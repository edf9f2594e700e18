"""The syntax tree of terms, formulas and guard files, and the table of operators.

To add an operator, write its class, put it in the unions, and give it a row in `OPERATORS`.
Then `mypy` and tests/spec/test_operators.py name every place that does not know it yet.

Code that needs only an operator's form reads the table: tokens, parser, printer, JSON data, and
the conformance kit's generators, shrinker and citations. Code that gives it a meaning has a case
for each class, and ends in `assert_never`. Those meanings are written apart on purpose, because
they are checked against each other.
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from enum import Enum, IntEnum, auto
from functools import cached_property
from typing import Any, NoReturn, TypeAlias, assert_never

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


# Formulas by meaning. A name is replaced by its body before a formula is compiled.
Atom: TypeAlias = Compare | Matches | Defined
Boolean: TypeAlias = Not | And | Or | Implies | Iff
Temporal: TypeAlias = Prev | Once | Historically | Since | Seen
Expanded: TypeAlias = Constant | On | Atom | Boolean | Temporal | At
Formula: TypeAlias = Expanded | Named

# Formulas by shape: no operand, `body`, `left` and `right`, or `parts`.
Leaf: TypeAlias = Constant | On | Atom | Named
Prefixed: TypeAlias = Not | Prev | Once | Historically | Seen
Binary: TypeAlias = Implies | Iff | Since
Chain: TypeAlias = And | Or
Connective: TypeAlias = Prefixed | Binary | Chain


class Binding(IntEnum):
    """Precedence, loosest first (G6). Each level is one rule of grammar.lark."""

    IFF = auto()
    IMPLIES = auto()
    OR = auto()
    AND = auto()
    SINCE = auto()
    PREFIX = auto()
    RELATION = auto()
    SUM = auto()
    PRODUCT = auto()
    PRIMARY = auto()  # it has a form of its own, such as `on(A)`


class Memory(Enum):
    """What a monitor must keep between events to evaluate an operator (spec/monitor.md, M5)."""

    NOTHING = auto()
    OPERAND = auto()  # its operand's truth at the lifeline's previous event
    ITSELF = auto()  # its own truth there
    STICKY_BIT = auto()  # a bit that travels in stamps, and is never cleared
    RECORD = auto()  # a field in another lifeline's record, which travels in stamps


MANY = -1  # the arity of a chain, which has two operands or more


@dataclass(frozen=True, slots=True)
class Operator:
    """One way to form a formula or a term."""

    node: type[Any]
    word: str  # its name in JSON data; there, a comparison's follows "cmp", and a sum's "arith"
    spellings: tuple[str, ...]  # its tokens: the one that is printed, and then its aliases
    arity: int  # how many formulas it takes. Terms, lifelines and patterns are not counted
    binding: Binding
    rule: str  # the rule of spec/guards.md that gives its meaning
    remembers: Memory
    features: tuple[str, ...]  # the conformance features that it needs, beyond `local` (C9)

    @property
    def is_term(self) -> bool:
        return issubclass(self.node, Term)

    def apply(self, *parts: Formula) -> Formula:
        """The formula that a connective makes of `parts`."""
        return chain(self.node, parts) if self.arity == MANY else self.node(*parts)


_B, _M = Binding, Memory

# Generators draw from the rows in this order, so a change of order changes what a seed gives.
# fmt: off
_ROWS = (
    # node         word            spellings       arity binding      rule   remembers      features
    (Constant,     "const",        "",             0,    _B.PRIMARY,  "G30", _M.NOTHING,    ""),
    (Named,        "name",         "",             0,    _B.PRIMARY,  "G12", _M.NOTHING,    ""),
    (On,           "on",           "on",           0,    _B.PRIMARY,  "G31", _M.NOTHING,    "core"),
    (At,           "at",           "@",            1,    _B.PRIMARY,  "G36", _M.RECORD,     "core"),
    (Not,          "not",          "not ! ¬",      1,    _B.PREFIX,   "G30", _M.NOTHING,    ""),
    (Prev,         "prev",         "prev Y",       1,    _B.PREFIX,   "G32", _M.OPERAND,    ""),
    (Once,         "once",         "once",         1,    _B.PREFIX,   "G34", _M.ITSELF,     ""),
    (Historically, "historically", "historically", 1,    _B.PREFIX,   "G35", _M.ITSELF,     ""),
    (Seen,         "seen",         "seen P",       1,    _B.PREFIX,   "G37", _M.STICKY_BIT, "core"),
    (And,          "and",          "and && ∧",     MANY, _B.AND,      "G30", _M.NOTHING,    ""),
    (Or,           "or",           "or || ∨",      MANY, _B.OR,       "G30", _M.NOTHING,    ""),
    (Implies,      "implies",      "-> →",         2,    _B.IMPLIES,  "G30", _M.NOTHING,    ""),
    (Iff,          "iff",          "<-> ↔",        2,    _B.IFF,      "G30", _M.NOTHING,    ""),
    (Since,        "since",        "since S",      2,    _B.SINCE,    "G33", _M.ITSELF,     ""),

    (Compare,    "==",           "==",      0, _B.RELATION, "G22", _M.NOTHING, ""),
    (Compare,    "!=",           "!=",      0, _B.RELATION, "G22", _M.NOTHING, ""),
    (Compare,    "<",            "<",       0, _B.RELATION, "G23", _M.NOTHING, ""),
    (Compare,    "<=",           "<=",      0, _B.RELATION, "G23", _M.NOTHING, ""),
    (Compare,    ">",            ">",       0, _B.RELATION, "G23", _M.NOTHING, ""),
    (Compare,    ">=",           ">=",      0, _B.RELATION, "G23", _M.NOTHING, ""),
    (Compare,    "in",           "in",      0, _B.RELATION, "G24", _M.NOTHING, "text"),
    (Compare,    "not in",       "",        0, _B.RELATION, "G24", _M.NOTHING, "text"),
    (Matches,    "matches",      "matches", 0, _B.RELATION, "G25", _M.ITSELF,  "regex"),
    (Defined,    "defined",      "defined", 0, _B.PRIMARY,  "G21", _M.NOTHING, "structures"),

    (Literal,    "lit",          "",        0, _B.PRIMARY,  "G19", _M.NOTHING, ""),
    (Variable,   "var",          "",        0, _B.PRIMARY,  "G27", _M.NOTHING, ""),
    (Label,      "event",        "event",   0, _B.PRIMARY,  "G28", _M.NOTHING, "text"),
    (Remote,     "remote",       "",        0, _B.PRIMARY,  "G29", _M.RECORD,  "core"),
    (Remote,     "remote_event", "",        0, _B.PRIMARY,  "G29", _M.RECORD,  "core text"),
    (Arithmetic, "+",            "+",       0, _B.SUM,      "G26", _M.NOTHING, "arithmetic"),
    (Arithmetic, "-",            "-",       0, _B.SUM,      "G26", _M.NOTHING, "arithmetic"),
    (Arithmetic, "*",            "*",       0, _B.PRODUCT,  "G26", _M.NOTHING, "arithmetic"),
)
# fmt: on

OPERATORS: Mapping[str, Operator] = {
    word: Operator(node, word, (*texts.split(),), arity, binding, rule, memory, (*needs.split(),))
    for node, word, texts, arity, binding, rule, memory, needs in _ROWS
}
# The operators that are written before or between formulas, and take nothing else.
CONNECTIVES: Mapping[str, Operator] = {
    word: one for word, one in OPERATORS.items() if issubclass(one.node, Connective)
}
SPELT: Mapping[str, Operator] = {text: one for one in OPERATORS.values() for text in one.spellings}
_BY_NODE = {one.node: one for one in OPERATORS.values()}


def operator_of(node: Formula | Term) -> Operator:
    if isinstance(node, Compare | Arithmetic):
        return OPERATORS[node.operator]
    if isinstance(node, Remote):
        return OPERATORS["remote_event" if isinstance(node.term, Label) else "remote"]
    return _BY_NODE[type(node)]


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


def chain(cls: type[Chain], parts: Iterable[Formula]) -> Formula:
    """`parts` joined by `cls`, so that `(a and b) and c` is the same tree as `a and b and c`."""
    first, *rest = parts
    return cls((*first.parts, *rest) if isinstance(first, cls) else (first, *rest))


def operands(formula: Formula) -> tuple[Formula, ...]:
    if isinstance(formula, Leaf):
        return ()
    if isinstance(formula, Chain):
        return formula.parts
    if isinstance(formula, Binary):
        return (formula.left, formula.right)
    if isinstance(formula, Prefixed | At):
        return (formula.body,)
    assert_never(formula)


def readings(node: Formula | Term) -> Iterator[Local | Remote]:
    """The variables and labels that an atom or a term reads, left to right."""
    if isinstance(node, Compare | Arithmetic):
        yield from readings(node.left)
        yield from readings(node.right)
    elif isinstance(node, Variable | Label | Remote):
        yield node
    elif isinstance(node, Matches | Defined):
        yield from readings(node.term)
    elif not isinstance(node, _ReadsNothing):
        assert_never(node)


_ReadsNothing: TypeAlias = Literal | Constant | On | Named | At | Connective
