"""The names and kinds of value that the guards expect of a trace.

`mentions` walks the guards for each lifeline, label, tool and variable, with the lifeline on which
it is read. A field of a macro, of a loop's item or of a kept value is traced back to the variable
that it comes from, so that a misspelt one is found like any other.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Literal, NamedTuple, TypeAlias, assert_never

from hitherto.guards.plan import Plan
from hitherto_spec.guards import syntax
from hitherto_spec.guards.syntax import Node, Term
from hitherto_spec.values import kind

EACH = "*"  # in a path, every item of a list or value of an object
TOOLS = ("tool", "gen_ai.tool.name")  # the variables that hold a tool's name, in chats and spans

Sort: TypeAlias = Literal["lifeline", "label", "tool", "variable"]
Scope: TypeAlias = str | None  # the lifeline on which something is read, if there is just one


class Name(NamedTuple):
    sort: Sort
    text: str
    scope: Scope = None


class Comparison(NamedTuple):
    """A variable, and the kinds that it should have: these, or those of another variable."""

    variable: Name
    wanted: frozenset[str] | Name
    is_equality: bool = False
    of_members: bool = False  # it is the variable's members that should have them


Mention: TypeAlias = Name | Comparison


_Items: TypeAlias = Mapping[str, Name | None]  # for each loop variable, where its values come from

_LONGEST_PATH = 200  # characters. Macros can make exponentially many paths, of growing length


def paths_read(plan: Plan) -> set[str]:
    lines = [part for k in plan.source.kept.values() for write in k.writes for part in write.parts]
    nodes = [*(formula for formula, _ in plan.parts), *lines]
    terms = (term for node in nodes for term in syntax.readings(node))
    local = (term.term if isinstance(term, syntax.Remote) else term for term in terms)
    return {term.path for term in local if isinstance(term, syntax.Variable)}


def looks_back(plan: Plan) -> bool:
    """Whether the guards keep values, or have a temporal operator or an `@`."""
    return bool(plan.source.kept) or any(
        isinstance(formula, syntax.Temporal | syntax.At)
        or any(isinstance(term, syntax.Remote) for term in syntax.readings(formula))
        for formula, _ in plan.parts
    )


def mentions(plan: Plan, occurs: Callable[[Name], bool] = lambda _: True) -> list[Mention]:
    """All of them, but for those in a formula that is settled by a name which never `occurs`.

    So if no refund is made, `event == "refund" -> args.amount < 100` expects nothing of `args`.
    """
    return list(dict.fromkeys(_Walk(plan, occurs).mentions()))


class _Walk:
    def __init__(self, plan: Plan, occurs: Callable[[Name], bool]) -> None:
        self._plan, self._occurs = plan, occurs
        self._settled = _settled(plan, occurs)
        self._pending: list[tuple[int | str, Scope]] = []  # parts, and kept names
        self._sources: dict[tuple[str, Scope], Name | None] = {}

    def mentions(self) -> Iterator[Mention]:
        plan, pending = self._plan, self._pending
        yield from (Name("lifeline", d.at) for d in plan.asked.values() if d.at is not None)
        pending += [(plan.names[name], d.at) for name, d in reversed(plan.asked.items())]
        met = set()
        while pending:
            what, scope = here = pending.pop()
            if here not in met and (scope is None or self._occurs(Name("lifeline", scope))):
                met.add(here)
                yield from (
                    self._lines(what, scope) if isinstance(what, str) else self._part(what, scope)
                )

    def _part(self, part: int, scope: Scope) -> Iterator[Mention]:
        formula, operands = self._plan.parts[part]
        if isinstance(formula, syntax.At | syntax.On):
            yield Name("lifeline", scope := formula.lifeline)
        elif syntax.operator_of(formula).remembers is syntax.Memory.STICKY_BIT:
            scope = None  # any lifeline may set the bit
        is_open = part not in self._settled
        self._pending += [(n, scope) for n in reversed(operands) if is_open or n in self._settled]
        if not operands:
            yield from self._pieces(self._below(formula, scope, {}), scope)
            yield from self._expected(formula, scope, {})

    def _lines(self, name: str, scope: Scope) -> Iterator[Mention]:
        for write in self._plan.source.kept[name].writes:
            if self._never_runs(write):
                yield from self._under([write.when], scope, {})
                continue
            items: _Items = {}
            for loop in write.loops:
                yield from self._under([loop.over], scope, items)
                items = self._inside(loop, scope, items)
                yield from self._under([loop.condition], scope, items)
            yield from self._under(write.parts[2 * len(write.loops) :], scope, items)

    def _never_runs(self, write: syntax.Write) -> bool:
        part = None if syntax.free_names(write.when) else self._plan.part_of(write.when)
        return part is not None and self._settled.get(part) is False

    def _under(self, nodes: Sequence[Node], scope: Scope, items: _Items) -> Iterator[Mention]:
        return self._pieces([(node, items) for node in nodes], scope)

    def _below(self, node: Node, scope: Scope, items: _Items) -> list[tuple[Node, _Items]]:
        if not isinstance(node, syntax.Looping):
            return [(child, items) for child in syntax.children(node)]
        inner = self._inside(node.loop, scope, items)
        return [(node.loop.over, items), (node.loop.condition, inner), (node.body, inner)]

    def _pieces(self, pieces: list[tuple[Node, _Items]], scope: Scope) -> Iterator[Mention]:
        """Of the pieces of a leaf or of a line. The parts and kept names among them wait."""
        pending = pieces[::-1]
        entered = set()
        while pending:
            node, items = pending.pop()
            if isinstance(node, syntax.Formula) and not syntax.free_names(node):
                if (part := self._plan.part_of(node)) is not None:
                    self._pending.append((part, scope))
                continue
            if isinstance(node, syntax.Call):
                use = node, *map(items.get, sorted(syntax.free_names(node)))
                if use in entered:
                    continue
                entered.add(use)
            if isinstance(node, syntax.Remote | syntax.RemoteKept):
                yield Name("lifeline", node.lifeline)
            if isinstance(node, syntax.KeptTerm):
                if (keeper := self._keeper(node, scope)) is not None:
                    yield Name("lifeline", keeper)
                self._pending.append((node.name, keeper))
            elif isinstance(node, Term):
                source = self._source(node, scope, items, through_kept=True)
                if source and not source.text.endswith(f".{EACH}"):  # a list may well be empty
                    yield source
            yield from self._expected(node, scope, items)
            pending += reversed(self._below(node, scope, items))

    def _keeper(self, term: syntax.KeptTerm, scope: Scope) -> Scope:
        if isinstance(term, syntax.RemoteKept):
            return term.lifeline
        return self._plan.source.kept[term.name].at or scope

    def _inside(self, loop: syntax.Loop, scope: Scope, items: _Items) -> _Items:
        item = _step(self._source(loop.over, scope, items), EACH)
        return {**items, **dict.fromkeys(loop.names), loop.names[-1]: item}

    def _source(
        self, term: Term, scope: Scope, items: _Items, *, through_kept: bool = False
    ) -> Name | None:
        """The path in the trace that has this term's values, if there is just one."""
        match term := _expanded(term):
            case syntax.Variable(path):
                return Name("variable", path, scope)
            case syntax.Remote(lifeline, syntax.Variable(path)):
                return Name("variable", path, lifeline)
            case syntax.Bound(name):
                return items.get(name)
            case syntax.Kept() | syntax.RemoteKept() | syntax.Old() if through_kept:
                return None if self._is_table(term) else self._written(term, scope)
            case syntax.Index(whole, key):
                whole, key = _expanded(whole), _expanded(key)
                if isinstance(whole, syntax.KeptTerm) and self._is_table(whole):
                    return self._written(whole, scope) if through_kept else None
                source = self._source(whole, scope, items, through_kept=through_kept)
                if isinstance(key, syntax.Literal) and isinstance(key.value, str):
                    return None if "." in key.value else _step(source, key.value)
                return _step(source, EACH)
        return None

    def _is_table(self, term: syntax.KeptTerm) -> bool:
        return self._plan.source.kept[term.name].is_table

    def _written(self, term: syntax.KeptTerm, scope: Scope) -> Name | None:
        keep, scope = self._plan.source.kept[term.name], self._keeper(term, scope)
        if (keep.name, scope) not in self._sources:
            found = set()
            for write in keep.writes:
                if write.value is not None and not keep.adds and not self._never_runs(write):
                    items: _Items = {}
                    for loop in write.loops:
                        items = self._inside(loop, scope, items)
                    found.add(self._source(write.value, scope, items))
            self._sources[keep.name, scope] = found.pop() if len(found) == 1 else None
        return self._sources[keep.name, scope]

    def _expected(self, node: Node, scope: Scope, items: _Items) -> Iterator[Mention]:
        """What one node asks of its operands. A kept value has only some of a variable's values,
        so it says nothing of their kinds.
        """

        def expect(terms: Iterable[Term], *kinds: str) -> Iterator[Comparison]:
            for term in terms:
                if variable := self._source(term, scope, items):
                    yield Comparison(variable, frozenset(kinds))

        match node:
            case syntax.Compare(_, left, right):
                yield from _names_compared(node, scope)
                sides = [self._source(side, scope, items) for side in (left, right)]
                yield from _comparisons(node, *sides)
            case syntax.Matches(term) | syntax.Instant(term):
                yield from expect([term], "string")
            case syntax.Arithmetic(_, left, right):
                yield from expect([left, right], "number")
            case syntax.Length(term):
                yield from expect([term], "list", "object", "string")
            case syntax.All(loop) | syntax.Any_(loop) | syntax.Sum(loop):
                yield from expect([loop.over], "list", "object")


def _step(source: Name | None, key: str) -> Name | None:
    if source is None or len(source.text) > _LONGEST_PATH:
        return None
    return source._replace(text=f"{source.text}.{key}")


def _expanded(term: Term) -> Term:
    while isinstance(term, syntax.TermCall):
        term = term.body
    return term


def _settled(plan: Plan, occurs: Callable[[Name], bool]) -> dict[int, bool]:
    """Parts that have one truth at every event, because of names that never occur."""
    settled: dict[int, bool] = {}
    for part, (formula, operands) in enumerate(plan.parts):
        truth = _truth(formula, [settled.get(operand) for operand in operands], occurs)
        if truth is not None:
            settled[part] = truth
    return settled


def _truth(
    formula: syntax.Expanded, operands: Sequence[bool | None], occurs: Callable[[Name], bool]
) -> bool | None:
    match formula:
        case syntax.Compare(operator) if names := _names_compared(formula, None):
            return None if any(map(occurs, names)) else operator in ("!=", "not in")
        case syntax.On(lifeline) | syntax.At(lifeline) if not occurs(Name("lifeline", lifeline)):
            return False
        case syntax.Not() if operands[0] is not None:
            return not operands[0]
        case syntax.And() | syntax.Or():
            deciding = isinstance(formula, syntax.Or)
            return deciding if deciding in operands else None if None in operands else not deciding
        case syntax.Implies() if operands[0] is False or operands[1]:
            return True
        case syntax.Once() | syntax.Historically() | syntax.Seen() | syntax.Since():
            return operands[-1]
        case syntax.OnceWithin() | syntax.HistoricallyWithin() | syntax.SinceWithin():
            return operands[-1]
        case syntax.Prev() | syntax.At() if operands[0] is False:
            return False
        case syntax.Not() | syntax.Implies() | syntax.Iff() | syntax.Prev() | syntax.At():
            return None
        case syntax.Constant() | syntax.On():
            return None
        case syntax.Compare() | syntax.Matches() | syntax.Defined() | syntax.All() | syntax.Any_():
            return None
    assert_never(formula)


def _names_compared(atom: syntax.Compare, scope: Scope) -> list[Name]:
    """The labels or tools that `atom` tests for."""
    match atom.operator, _expanded(atom.left), _expanded(atom.right):
        case "in" | "not in", term, syntax.Literal(list(members)):
            texts = [member for member in members if isinstance(member, str)]
        case ("==" | "!=", term, syntax.Literal(str(text))) | (
            "==" | "!=",
            syntax.Literal(str(text)),
            term,
        ):
            texts = [text]
        case _:
            return []
    if isinstance(term, syntax.Remote):
        scope, term = term.lifeline, term.term
    if isinstance(term, syntax.Label):
        return [Name("label", text, scope) for text in texts]
    is_tool = isinstance(term, syntax.Variable) and term.path in TOOLS
    return [Name("tool", text, scope) for text in texts if is_tool]


def _comparisons(
    atom: syntax.Compare, one: Name | None, other: Name | None
) -> Iterator[Comparison]:
    """`one` and `other` are the paths that its two sides read, if they are no more than that."""

    def expect(side: Name | None, *kinds: str, is_equality: bool = False) -> Iterator[Comparison]:
        if side and (wanted := frozenset(kinds) - {"null"}):
            yield Comparison(side, wanted, is_equality)

    left, right = _expanded(atom.left), _expanded(atom.right)
    if atom.operator in ("in", "not in"):
        is_text = not isinstance(left, syntax.Literal) or isinstance(left.value, str)
        yield from expect(other, "list", *["object", "string"] * is_text)
        if isinstance(right, syntax.Literal):
            members = right.value if isinstance(right.value, list) else [right.value]
            yield from expect(one, *map(kind, members), is_equality=True)
        elif other and (wanted := one or frozenset(_kinds_of(left)) - {"null"}):
            yield Comparison(other, wanted, not isinstance(wanted, Name), of_members=True)
    elif one and other:
        yield Comparison(one, other)
    else:
        is_equality = atom.operator in ("==", "!=")
        yield from expect(one, *_kinds_of(right), is_equality=is_equality)
        yield from expect(other, *_kinds_of(left), is_equality=is_equality)


def _kinds_of(term: Term) -> list[str]:
    """The one kind that a term has by its form, if that tells."""
    match term:
        case syntax.Literal(value):
            return [kind(value)]
        case syntax.Arithmetic() | syntax.Length() | syntax.Sum() | syntax.Now() | syntax.Instant():
            return ["number"]
        case syntax.Label() | syntax.Remote(_, syntax.Label()):
            return ["string"]
        case syntax.ListOf():
            return ["list"]
    return []
