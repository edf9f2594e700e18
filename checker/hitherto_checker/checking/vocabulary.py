"""The names and kinds of value that the guards expect, and those that a trace has.

`mentions` walks the guards for each lifeline, label, tool and variable, with the lifeline on which
it is read. `Vocabulary` is filled while a trace is read, and stops looking at a path once it has
met what the guards expect of it. `warnings` compares the two.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, Literal, NamedTuple, TypeAlias, assert_never

from hitherto.guards.plan import Plan
from hitherto.values.encoding import json_form
from hitherto_spec.errors import BadValue
from hitherto_spec.guards import syntax
from hitherto_spec.values import KINDS, copy_value, kind, prefixes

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


def paths_read(plan: Plan) -> set[str]:
    terms = (term for atom, _ in plan.parts for term in syntax.readings(atom))
    local = (term.term if isinstance(term, syntax.Remote) else term for term in terms)
    return {term.path for term in local if isinstance(term, syntax.Variable)}


def mentions(plan: Plan, occurs: Callable[[Name], bool] = lambda _: True) -> list[Mention]:
    """All of them, but for those in a formula that is settled by a name which never `occurs`.

    So if no refund is made, `event == "refund" -> args.amount < 100` expects nothing of `args`.
    """
    return list(dict.fromkeys(_walk(plan, _settled(plan, occurs), occurs)))


def _walk(
    plan: Plan, settled: Mapping[int, bool], occurs: Callable[[Name], bool]
) -> Iterator[Mention]:
    yield from (Name("lifeline", d.at) for d in plan.asked.values() if d.at is not None)
    pending = [(plan.names[name], d.at) for name, d in reversed(plan.asked.items())]
    met = set()
    while pending:
        part, scope = here = pending.pop()
        if here in met or (scope is not None and not occurs(Name("lifeline", scope))):
            continue
        met.add(here)
        formula, operands = plan.parts[part]
        if isinstance(formula, syntax.At | syntax.On):
            yield Name("lifeline", scope := formula.lifeline)
        elif syntax.operator_of(formula).remembers is syntax.Memory.STICKY_BIT:
            scope = None  # any lifeline may set the bit
        pending += [(n, scope) for n in reversed(operands) if n in settled or part not in settled]
        for term in syntax.readings(formula):
            if isinstance(term, syntax.Remote):
                yield Name("lifeline", term.lifeline)
            if variable := _variable(term, scope):
                yield variable
        yield from _names_compared(formula, scope)
        yield from _comparisons(formula, scope)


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
        case syntax.Prev() | syntax.At() if operands[0] is False:
            return False
        case syntax.Not() | syntax.Implies() | syntax.Iff() | syntax.Prev() | syntax.At():
            return None
        case syntax.Constant() | syntax.On():
            return None
        case syntax.Compare() | syntax.Matches() | syntax.Defined():
            return None
    assert_never(formula)


def _variable(term: syntax.Term, scope: Scope) -> Name | None:
    if isinstance(term, syntax.Remote):
        scope, term = term.lifeline, term.term
    return Name("variable", term.path, scope) if isinstance(term, syntax.Variable) else None


def _names_compared(atom: syntax.Formula, scope: Scope) -> list[Name]:
    """The labels or tools that `atom` tests for."""
    match atom:
        case syntax.Compare("in" | "not in", term, syntax.Literal(list(members))):
            texts = [member for member in members if isinstance(member, str)]
        case syntax.Compare("==" | "!=", term, syntax.Literal(str(text))) | syntax.Compare(
            "==" | "!=", syntax.Literal(str(text)), term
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


def _comparisons(atom: syntax.Formula, scope: Scope) -> Iterator[Comparison]:
    def expect(term: syntax.Term, *kinds: str, is_equality: bool = False) -> Iterator[Comparison]:
        if (variable := _variable(term, scope)) and (wanted := frozenset(kinds) - {"null"}):
            yield Comparison(variable, wanted, is_equality)

    if isinstance(atom, syntax.Matches):
        yield from expect(atom.term, "string")
    if not isinstance(atom, syntax.Compare):
        return
    left, right, is_equality = atom.left, atom.right, atom.operator in ("==", "!=")
    for term in syntax.readings(atom):
        if term not in (left, right):  # it is inside arithmetic
            yield from expect(term, "number")
    if atom.operator in ("in", "not in"):
        is_text = not isinstance(left, syntax.Literal) or isinstance(left.value, str)
        yield from expect(right, "list", *["string"] * is_text)
        if isinstance(right, syntax.Literal):
            members = right.value if isinstance(right.value, list) else [right.value]
            yield from expect(left, *map(kind, members), is_equality=True)
        elif container := _variable(right, scope):
            wanted = _variable(left, scope) or frozenset([_kind_of(left)]) - {"null"}
            if wanted:
                yield Comparison(container, wanted, not isinstance(wanted, Name), of_members=True)
    elif (one := _variable(left, scope)) and (other := _variable(right, scope)):
        yield Comparison(one, other)
    else:
        yield from expect(left, _kind_of(right), is_equality=is_equality)
        yield from expect(right, _kind_of(left), is_equality=is_equality)


def _kind_of(term: syntax.Term) -> str:
    """Of a term that is no variable."""
    match term:
        case syntax.Literal(value):
            return kind(value)
        case syntax.Arithmetic():
            return "number"
        case syntax.Label() | syntax.Remote() | syntax.Variable():
            return "string"  # a label. For a variable, nobody uses the answer
    assert_never(term)


_MOST_FIELDS = 10_000  # on one lifeline. More than that are data, not names


@dataclass(slots=True)
class Words:
    """What one lifeline has used, in any run."""

    lifeline: str
    labels: dict[str, str] = field(default_factory=dict)
    tools: set[str] = field(default_factory=set)  # only if the guards name one
    variables: set[str] = field(default_factory=set)
    fields: set[str] = field(default_factory=set)  # the paths found in place of an awaited one
    kinds: dict[str, set[str]] = field(default_factory=dict)  # by path, while it is awaited
    members: dict[str, set[str]] = field(default_factory=dict)  # likewise, what `in` could find


class Vocabulary:
    def __init__(self, plan: Plan) -> None:
        self._kept = frozenset(plan.variables)
        self.lifelines: dict[str, Words] = {}
        self.first_set: dict[str, int] = {}
        # By path, what is still hoped of it: to have a value, and one of the right kind.
        self._awaited: dict[str, list[Name | Comparison]] = {}
        self._tools: tuple[str, ...] = ()
        self._searched: set[str] = set()  # the paths on the right of an `in`
        for mention in mentions(plan):
            if isinstance(mention, Comparison):
                if mention.of_members:
                    self._searched.add(mention.variable.text)
                for side in mention[:2]:
                    if isinstance(side, Name):
                        self._awaited.setdefault(side.text, []).append(mention)
            elif mention.sort == "variable":
                self._awaited.setdefault(mention.text, []).append(mention)
            elif mention.sort == "tool":
                self._tools = TOOLS
        self._through: dict[str, dict[str, list[str]]] = {}
        for path in self._awaited:
            for variable, keys in prefixes(path):
                self._through.setdefault(variable, {})[path] = keys

    def of(self, lifeline: str) -> Words:
        if lifeline not in self.lifelines:
            self.lifelines[lifeline] = Words(lifeline)
        return self.lifelines[lifeline]

    def within(self, scope: Scope) -> list[Words]:
        if scope is None:
            return list(self.lifelines.values())
        return [self.lifelines[scope]] if scope in self.lifelines else []

    def kinds(self, variable: Name) -> set[str]:
        scope = self.within(variable.scope)
        return {one for words in scope for one in words.kinds.get(variable.text, ())}

    def found(self, comparison: Comparison) -> set[str]:
        """The kinds that its variable has had, or else the variable's members."""
        if not comparison.of_members:
            return self.kinds(comparison.variable)
        _, path, scope = comparison.variable
        return {one for words in self.within(scope) for one in words.members.get(path, ())}

    def wanted(self, comparison: Comparison) -> set[str]:
        wanted = comparison.wanted
        return self.kinds(wanted) - {"null"} if isinstance(wanted, Name) else set(wanted)

    def is_met(self, mention: Name | Comparison) -> bool:
        """Whether a variable has had a value, or a comparison one of its kind."""
        if isinstance(mention, Name):
            return bool(self.kinds(mention))
        return not self.found(mention).isdisjoint(self.wanted(mention))

    def keep(self, words: Words, values: dict[str, Any], event: int) -> dict[str, Any]:
        """Note what an event sets, and return the part that the guards need."""
        if not words.variables.issuperset(values):
            words.variables.update(values)
            for name in values:
                self.first_set.setdefault(name, event)
        for name in self._tools:
            if isinstance(tool := values.get(name), str):
                words.tools.add(tool)
        if self._through:
            for name in self._through.keys() & values.keys():
                for path, keys in list(self._through.get(name, {}).items()):
                    self._follow(words, path, name, keys, values[name])
        if self._kept.issuperset(values):
            return values
        return {name: value for name, value in values.items() if name in self._kept}

    def _follow(self, words: Words, path: str, reached: str, keys: list[str], value: Any) -> None:
        for key in keys:
            if type(value := _plain(value)) is not dict:
                return
            if key not in value:
                room = max(_MOST_FIELDS - len(words.fields), 0)
                words.fields.update([reached], [f"{reached}.{k}" for k in islice(value, room)])
                return
            reached, value = f"{reached}.{key}", value[key]
        found, kinds = kind(value := _plain(value)), words.kinds.setdefault(path, set())
        is_news = found not in kinds
        if path in self._searched:
            members, known = _kinds_within(value), words.members.setdefault(path, set())
            is_news |= not members <= known
            known |= members
        if is_news:
            kinds.add(found)
            self._awaited[path] = [one for one in self._awaited[path] if not self.is_met(one)]
            if not self._awaited[path]:
                self._stop_following(path)

    def _stop_following(self, path: str) -> None:
        for variable, _ in prefixes(path):
            if variable in self._through:
                self._through[variable].pop(path, None)
                if not self._through[variable]:
                    del self._through[variable]


def _kinds_within(value: Any) -> set[str]:
    """Those that `in` can find in it. An empty list might be a list of any."""
    if type(value) is list:
        return {kind(_plain(member)) for member in value} or set(KINDS.values())
    return {"string"} if type(value) is str else set()


def _plain(value: Any) -> Any:
    try:
        return value if type(value) in KINDS else copy_value(value, json_form)
    except BadValue:  # the step refuses it, at its place
        return None
