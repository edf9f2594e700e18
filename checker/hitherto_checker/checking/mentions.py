"""What the guards expect of a trace: the names in it, and the kinds of its values."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Literal, NamedTuple, TypeAlias, assert_never

from hitherto.guards.plan import Plan
from hitherto_spec.guards import syntax
from hitherto_spec.values import kind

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
