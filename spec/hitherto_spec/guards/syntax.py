"""The syntax tree of terms, formulas and guard files, and the table of operators.

To add an operator, write its class, put it in the unions, and give it a row in `OPERATORS`.
Then `mypy` and tests/spec/test_operators.py name every place that does not know it yet.

Code that needs only an operator's form reads the table: tokens, parser, printer, JSON data, and
the conformance kit's generators, shrinker and citations. Code that gives it a meaning has a case
for each class, and ends in `assert_never`. Those meanings are written apart on purpose, because
they are checked against each other.
"""

import hashlib
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, fields
from enum import Enum, IntEnum, auto
from functools import cached_property
from typing import Any, NoReturn, TypeAlias, assert_never

from hitherto_spec.values import Number, Value, kind, spell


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


@dataclass(frozen=True, slots=True)
class Bound(_Node):
    """A loop's variable; in a `Macro`'s own body, also a parameter."""

    name: str


@dataclass(frozen=True, slots=True)
class Index(_Node):
    """`t[k]`. `t.f` is `t["f"]`, and `t[a, b]` is `t[[a, b]]`."""

    term: "Term"
    key: "Term"


@dataclass(frozen=True, slots=True)
class ListOf(_Node):
    """A list of terms. `list_of` makes one, or a `Literal` if that is all it holds."""

    items: tuple["Term", ...]


@dataclass(frozen=True, slots=True)
class Conditional(_Node):
    condition: "Formula"
    then: "Term"
    otherwise: "Term"


@dataclass(frozen=True, slots=True)
class Length(_Node):
    term: "Term"


@dataclass(frozen=True, slots=True)
class Loop:
    """`for names in over if condition`. The names are bound in `condition`, and not in `over`."""

    names: tuple[str, ...]  # one or two
    over: "Term"
    condition: "Formula"  # `true` if none is written


@dataclass(frozen=True, slots=True)
class Sum(_Node):
    """Like `All` and `Any_`, it has one loop. Several loops are one such node inside another."""

    loop: Loop
    body: "Term"


@dataclass(frozen=True, slots=True)
class Kept(_Node):
    """A kept name, as this lifeline has it."""

    name: str


@dataclass(frozen=True, slots=True)
class RemoteKept(_Node):
    lifeline: str
    name: str


@dataclass(frozen=True, slots=True)
class Old(_Node):
    name: str


@dataclass(frozen=True, slots=True)
class Now(_Node):
    pass


@dataclass(frozen=True, slots=True)
class Instant(_Node):
    term: "Term"


@dataclass(frozen=True, slots=True, eq=False)
class _Call(_Node):
    """A use of a macro. It is written as its name and arguments, and means its `body`.

    Equal calls share one body, so a tree is a graph that may have exponentially many paths. Code
    that remembers its result for each call does linear work (G40). To that end a call is hashed
    and compared in constant time, by a digest that covers its body.
    """

    name: str
    arguments: tuple["Term", ...]
    body: "Formula | Term" = field(repr=False)
    _digest: bytes = field(init=False, repr=False)

    def __post_init__(self) -> None:
        digest = hashlib.sha256()
        pending: list[Any] = [type(self).__name__, self.name, self.arguments, self.body]
        while pending:
            part = pending.pop()
            if isinstance(part, _Call):
                mark: object = part._digest
            elif isinstance(part, Literal):
                mark = [spell(part.value)]
            elif isinstance(part, _Node | Loop):
                mark = type(part)
                pending += [getattr(part, one.name) for one in fields(part)]  # type: ignore[arg-type]
            elif isinstance(part, tuple):
                mark = (len(part),)
                pending += part
            else:
                mark = part
            digest.update(f"{mark!a}\n".encode())
        object.__setattr__(self, "_digest", digest.digest())

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Call) and self._digest == other._digest

    def __hash__(self) -> int:
        return hash(self._digest)


@dataclass(frozen=True, slots=True, eq=False)
class TermCall(_Call):
    body: "Term" = field(repr=False)


@dataclass(frozen=True, slots=True, eq=False)
class FormulaCall(_Call):
    body: "Formula" = field(repr=False)


Call: TypeAlias = TermCall | FormulaCall
Local: TypeAlias = Variable | Label
KeptTerm: TypeAlias = Kept | RemoteKept | Old
SimpleTerm: TypeAlias = Literal | Local | Remote | Bound | KeptTerm | Now  # it has no children
Term: TypeAlias = (
    SimpleTerm | Arithmetic | Index | ListOf | Conditional | Length | Sum | Instant | TermCall
)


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


@dataclass(frozen=True, slots=True)
class OnceWithin(_Node):
    seconds: Number
    body: "Formula"


@dataclass(frozen=True, slots=True)
class HistoricallyWithin(_Node):
    seconds: Number
    body: "Formula"


@dataclass(frozen=True, slots=True)
class SinceWithin(_Node):
    seconds: Number
    left: "Formula"
    right: "Formula"


@dataclass(frozen=True, slots=True)
class All(_Node):
    loop: Loop
    body: "Formula"


@dataclass(frozen=True, slots=True)
class Any_(_Node):
    loop: Loop
    body: "Formula"


TRUE = Constant(True)

# Formulas by meaning. A name is replaced by its body before a formula is compiled.
Atom: TypeAlias = Compare | Matches | Defined
Boolean: TypeAlias = Not | And | Or | Implies | Iff
Windowed: TypeAlias = OnceWithin | HistoricallyWithin | SinceWithin
Temporal: TypeAlias = Prev | Once | Historically | Since | Seen | Windowed
Quantifier: TypeAlias = All | Any_
Expanded: TypeAlias = Constant | On | Atom | Quantifier | Boolean | Temporal | At
Formula: TypeAlias = Expanded | Named | FormulaCall
Node: TypeAlias = Formula | Term
Looping: TypeAlias = Quantifier | Sum

# Formulas by shape: no operand, `body`, `left` and `right`, or `parts`.
Leaf: TypeAlias = Constant | On | Atom | Quantifier | Named
Prefixed: TypeAlias = Not | Prev | Once | Historically | Seen
Binary: TypeAlias = Implies | Iff | Since
Chain: TypeAlias = And | Or
Connective: TypeAlias = Prefixed | Binary | Chain


class Binding(IntEnum):
    """Precedence, loosest first (G6). Each level is one rule of grammar.lark."""

    CONDITIONAL = auto()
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
    TIME = auto()  # the time of the lifeline's latest event that started or broke it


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

    (FormulaCall, "call",        "", 1, _B.PRIMARY,     "G38", _M.NOTHING, "macros"),
    (TermCall,    "term_call",   "", 0, _B.PRIMARY,     "G38", _M.NOTHING, "macros"),
    (Index,       "index",       "", 0, _B.PRIMARY,     "G42", _M.NOTHING, "collections"),
    (ListOf,      "list",        "", 0, _B.PRIMARY,     "G43", _M.NOTHING, "collections"),
    (Length,      "len",         "", 0, _B.PRIMARY,     "G43", _M.NOTHING, "collections"),
    (Conditional, "if",          "", 0, _B.CONDITIONAL, "G41", _M.NOTHING, "collections"),
    (Bound,       "bound",       "", 0, _B.PRIMARY,     "G44", _M.NOTHING, "collections"),
    (All,         "all",         "", 0, _B.PRIMARY,     "G45", _M.NOTHING, "collections"),
    (Any_,        "any",         "", 0, _B.PRIMARY,     "G45", _M.NOTHING, "collections"),
    (Sum,         "sum",         "", 0, _B.PRIMARY,     "G45", _M.NOTHING, "collections"),
    (Kept,        "kept",        "", 0, _B.PRIMARY,     "G48", _M.NOTHING, "kept"),
    (RemoteKept,  "remote_kept", "", 0, _B.PRIMARY,     "G48", _M.RECORD,  "core kept"),
    (Old,         "old",         "", 0, _B.PRIMARY,     "G48", _M.OPERAND, "kept"),
    (Now,         "now",         "", 0, _B.PRIMARY,     "G53", _M.NOTHING, "time"),
    (Instant,     "instant",     "", 0, _B.PRIMARY,     "G55", _M.NOTHING, "time"),

    (OnceWithin,         "once_within",         "", 1, _B.PREFIX, "G56", _M.TIME, "time"),
    (HistoricallyWithin, "historically_within", "", 1, _B.PREFIX, "G56", _M.TIME, "time"),
    (SinceWithin,        "since_within",        "", 2, _B.SINCE,  "G56", _M.TIME, "time"),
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
# The operator that each of these becomes when `within` follows it.
WINDOWED: Mapping[str, Operator] = {
    word.removesuffix("_within"): one
    for word, one in OPERATORS.items()
    if issubclass(one.node, Windowed)
}
# A duration's units, in milliseconds (G4).
UNITS: Mapping[str, int] = {"d": 86_400_000, "h": 3_600_000, "m": 60_000, "s": 1000, "ms": 1}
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
class Macro:
    """A `let` with parameters, or of a term. Its uses carry their own expansions."""

    name: str
    parameters: tuple[str, ...]
    body: Node
    line: int = field(default=1, compare=False)


@dataclass(frozen=True, slots=True)
class Write:
    """One `keep` or `drop` line. Each loop's names are bound in all that follows that loop."""

    keys: tuple[Term, ...]
    value: Term | None  # None in a `drop`
    loops: tuple[Loop, ...] = ()
    when: Formula = TRUE
    line: int = field(default=1, compare=False)

    @property
    def key(self) -> Term | None:
        """The keys as the one term that indexes the table. None for a single value."""
        return list_of(self.keys) if len(self.keys) > 1 else next(iter(self.keys), None)

    @property
    def parts(self) -> tuple[Node, ...]:
        looping = [part for loop in self.loops for part in (loop.over, loop.condition)]
        return (*looping, self.when, *self.keys, *([] if self.value is None else [self.value]))


@dataclass(frozen=True, slots=True)
class Keep:
    """A kept name: what its lines agree in, and the lines."""

    name: str
    writes: tuple[Write, ...]
    at: str | None = None
    within: Number | None = None  # seconds
    adds: bool = False  # `+=`

    @property
    def is_table(self) -> bool:
        return bool(self.writes[0].keys)

    def is_kept_on(self, lifeline: str | None) -> bool:
        return self.at in (None, lifeline)


@dataclass(frozen=True, slots=True)
class GuardFile(_Node):
    """Empty `lifelines` or `variables` mean that the file leaves them open.

    Each mapping is in file order. A kept name's lines read only the kept names before it, or `old`.
    """

    lifelines: tuple[str, ...] = ()
    variables: Mapping[str, Type] = field(default_factory=dict)
    definitions: Mapping[str, Definition] = field(default_factory=dict)
    macros: Mapping[str, Macro] = field(default_factory=dict)
    kept: Mapping[str, Keep] = field(default_factory=dict)


def list_of(items: Iterable[Term]) -> Term:
    terms = tuple(items)
    literals = [term.value for term in terms if isinstance(term, Literal)]
    return Literal(literals) if len(literals) == len(terms) else ListOf(terms)


def chain(cls: type[Chain], parts: Iterable[Formula]) -> Formula:
    """`parts` joined by `cls`, so that `(a and b) and c` is the same tree as `a and b and c`."""
    first, *rest = parts
    return cls((*first.parts, *rest) if isinstance(first, cls) else (first, *rest))


def operands(formula: Formula) -> tuple[Formula, ...]:
    """The formulas of which this one is made. For those inside a leaf, see `embedded`."""
    if isinstance(formula, Leaf):
        return ()
    if isinstance(formula, Chain):
        return formula.parts
    if isinstance(formula, Binary | SinceWithin):
        return (formula.left, formula.right)
    if isinstance(formula, Prefixed | At | OnceWithin | HistoricallyWithin | FormulaCall):
        return (formula.body,)
    assert_never(formula)


def children(node: Node) -> tuple[Node, ...]:
    """The terms and formulas right under `node`. A call has its expansion, and a name nothing."""
    if isinstance(node, _Childless):
        return ()
    if isinstance(node, Compare | Arithmetic):
        return (node.left, node.right)
    if isinstance(node, Matches | Defined | Length | Instant):
        return (node.term,)
    if isinstance(node, Index):
        return (node.term, node.key)
    if isinstance(node, ListOf):
        return node.items
    if isinstance(node, Conditional):
        return (node.condition, node.then, node.otherwise)
    if isinstance(node, Looping):
        return (node.loop.over, node.loop.condition, node.body)
    if isinstance(node, TermCall):
        return (node.body,)
    return operands(node)


_Childless: TypeAlias = SimpleTerm | Constant | On | Named


def written_children(node: Node) -> tuple[Node, ...]:
    """As `children`, but as the text has them: a call has its arguments."""
    return node.arguments if isinstance(node, Call) else children(node)


def free_names(node: Node) -> frozenset[str]:
    """The loop variables that `node` uses, and that a loop outside it must bind."""
    if isinstance(node, Bound):
        return frozenset([node.name])
    inner = list(map(free_names, written_children(node)))
    if isinstance(node, Looping):
        return inner[0] | (inner[1] | inner[2]).difference(node.loop.names)
    return frozenset().union(*inner)


def embedded(node: Node) -> Iterator[Formula]:
    """The outermost formulas inside a leaf or a term that use no loop variable, left to right.

    Each has one truth at an event, as an operand has. Every temporal operator, `@A(...)` and
    name inside `node` is in one of them (G46).
    """
    return (part for part in _inside(node) if isinstance(part, Formula) and not free_names(part))


def readings(node: Node) -> Iterator[Local | Remote]:
    """The variables and labels that a leaf or a term reads, outside `embedded`, left to right."""
    return (part for part in (node, *_inside(node)) if isinstance(part, _Reading))


def kept_readings(node: Node) -> Iterator[KeptTerm]:
    """As `readings`, for kept names."""
    return (part for part in (node, *_inside(node)) if isinstance(part, KeptTerm))


_Reading: TypeAlias = Local | Remote


def _inside(node: Node) -> Iterator[Node]:
    """What is under a leaf or a term, down to the embedded formulas. A call is entered once."""
    pending = list(reversed(children(node))) if isinstance(node, Leaf | Term) else []
    entered: set[Call] = set()
    while pending:
        part = pending.pop()
        if isinstance(part, Call):
            if part in entered:
                continue
            entered.add(part)
        yield part
        if isinstance(part, Term) or free_names(part):
            pending += reversed(children(part))
