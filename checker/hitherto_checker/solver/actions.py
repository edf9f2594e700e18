"""The actions that a file's invariants constrain (Q20), found by partial evaluation.

An invariant constrains an action if it tests the present event for that name, and the name alone
does not make it true.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache

from hitherto.guards.conversation.names import NO_TOOL
from hitherto_checker.solver.scope import Scope
from hitherto_spec import chat, values
from hitherto_spec.guards import syntax, walking
from hitherto_spec.guards.syntax import Definition, Formula, GuardFile, Local, Node, Term

_EVENT, _TOOL = syntax.Label(), syntax.Variable("tool")


@dataclass(frozen=True)
class Action:
    name: str
    formula: Formula  # that an event is this action
    at: str | None
    invariants: tuple[str, ...]  # those that constrain it
    line: int  # of the first of them
    banned_by: str | None = None  # one that only lists names, as `event != "wipe"` does, bars it


def actions_of(source: GuardFile, scope: Scope) -> list[Action]:
    actions: dict[tuple[Formula, str | None], Action] = {}
    for rule in (d for d in source.definitions.values() if d.keyword == "invariant"):
        for subject, name in dict.fromkeys(_names_tested(rule, source)):
            known, at = {subject}, rule.at
            if scope.chat is not None:  # a call has its tool's name as its label too
                known, subject = {_EVENT} if name in NO_TOOL else {_EVENT, _TOOL}, _EVENT
                at = at or (chat.USER if name == chat.USER_LABEL else chat.ASSISTANT)
            truth = _settled(rule, source, known, name)
            if truth or not name:
                continue
            formula = syntax.Compare("==", subject, syntax.Literal(name))
            action = actions.get((formula, at)) or Action(name, formula, at, (), rule.line)
            is_ban = truth is False and _only_lists_names(rule, source)
            actions[formula, at] = replace(
                action,
                invariants=tuple(dict.fromkeys([*action.invariants, rule.name])),
                banned_by=action.banned_by or (rule.name if is_ban else None),
            )
    return list(actions.values())


def binds_only_calls(rule: Definition, source: GuardFile) -> bool:
    """Whether its form shows that, in a conversation, it can be false only at a call."""
    labels = ("", chat.REPLY_LABEL)
    return rule.at == chat.ASSISTANT and all(_settled(rule, source, {_EVENT}, n) for n in labels)


def _names_tested(rule: Definition, source: GuardFile) -> Iterator[tuple[Local, str]]:
    """Also by the lines of a name that is kept at this event, as a budget is."""
    followed: set[str] = set()

    def below(node: Node) -> Sequence[Node]:
        if isinstance(node, syntax.Named | syntax.Kept) and node.name not in followed:
            followed.add(node.name)
            if isinstance(node, syntax.Named):
                return [source.definitions[node.name].body]
            return [write.when for write in source.kept[node.name].writes]
        is_elsewhere = isinstance(node, syntax.At) and node.lifeline != rule.at
        return () if is_elsewhere or isinstance(node, syntax.Temporal) else syntax.children(node)

    for node in walking.walk(rule.body, below=below):
        if isinstance(node, syntax.Compare) and node.operator in ("==", "!=", "in", "not in"):
            sides = [_bare(side, rule.at) for side in (node.left, node.right)]
            is_among = node.operator.endswith("in")
            for subject, other in [sides] if is_among else [sides, sides[::-1]]:
                if subject in (_EVENT, _TOOL) and isinstance(other, syntax.Literal):
                    assert isinstance(subject, Local)
                    names = other.value if is_among else [other.value]
                    listed = names if isinstance(names, list) else []
                    yield from ((subject, name) for name in listed if isinstance(name, str))


def _bare(term: Term, at: str | None) -> Term:
    while isinstance(term, syntax.TermCall):
        term = term.body
    if isinstance(term, syntax.ListOf):
        return syntax.list_of(_bare(item, at) for item in term.items)
    return term.term if isinstance(term, syntax.Remote) and term.lifeline == at else term


def _settled(
    rule: Definition, source: GuardFile, known: Collection[Local], name: str
) -> bool | None:
    """The rule's truth wherever the `known` terms are `name`, if that alone decides it."""

    @cache
    def shared(formula: syntax.Named | syntax.FormulaCall) -> bool | None:
        is_named = isinstance(formula, syntax.Named)
        return truth(source.definitions[formula.name].body if is_named else formula.body)  # type: ignore[union-attr]

    def truth(formula: Formula) -> bool | None:
        match formula:
            case syntax.Constant(value):
                return value
            case syntax.Named() | syntax.FormulaCall():
                return shared(formula)
            case syntax.At(lifeline, body) if lifeline == rule.at:
                return truth(body)
            case syntax.Compare(operator, left, right):
                sides = [_bare(side, rule.at) for side in (left, right)]
                sides = [syntax.Literal(name) if side in known else side for side in sides]
                given = [side.value for side in sides if isinstance(side, syntax.Literal)]
                return values.COMPARISONS[operator](*given) if len(given) == 2 else None
            case syntax.Not(body):
                return None if (inner := truth(body)) is None else not inner
            case syntax.Implies(left, right):
                return truth(syntax.Or((syntax.Not(left), right)))
            case syntax.Iff(left, right):
                one, other = truth(left), truth(right)
                return None if None in (one, other) else one == other
            case syntax.And(parts) | syntax.Or(parts):
                deciding, found = isinstance(formula, syntax.Or), set(map(truth, parts))
                return deciding if deciding in found else None if None in found else not deciding
        return None

    return truth(rule.body)


def _only_lists_names(rule: Definition, source: GuardFile) -> bool:
    """With no `->`, since `event == "pay" -> event == "check"` has only lost its `once`."""

    def below(node: Node) -> Sequence[Node]:
        if isinstance(node, syntax.Named) and node.name not in followed:
            followed.add(node.name)
            return [source.definitions[node.name].body]
        return syntax.children(node)

    followed: set[str] = set()
    nodes = walking.walk(rule.body, below=below)
    plain = syntax.Named | syntax.Call | syntax.Not | syntax.Chain | syntax.Compare | syntax.Literal
    return all(isinstance(node, plain | syntax.ListOf) or node in (_EVENT, _TOOL) for node in nodes)
