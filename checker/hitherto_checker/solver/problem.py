"""A question in the one form that the solver takes: can this formula hold at some event?"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import assert_never

from hitherto.guards.plan import Plan
from hitherto_checker.smt.symbolic import Domains
from hitherto_spec.guards import syntax
from hitherto_spec.guards.fragment import not_in_fragment
from hitherto_spec.guards.syntax import Definition, Formula, GuardFile, Term, Type

GOAL = "?goal"  # no name in a file can start like this
_FEW_SPARE_LIFELINES = 2


@dataclass(frozen=True)
class World:
    """The runs in question. Empty `lifelines` leave them open, and so does a missing type."""

    lifelines: tuple[str, ...] = ()
    types: Mapping[str, tuple[Type, ...]] = field(default_factory=dict)  # a value fits one of them
    files: tuple[GuardFile, ...] = ()  # whole. A witness has their times, and none refuses it

    @classmethod
    def of(cls, source: GuardFile) -> "World":
        types = {name: (type_,) for name, type_ in source.variables.items()}
        return cls(source.lifelines, types, (source,))


@dataclass(frozen=True)
class Question:
    formula: Formula
    at: str | None
    bodies: Mapping[str, Formula]  # what the names in it stand for
    world: World
    polish: bool = True  # whether a witness will be shown, and so is worth making plain

    def as_file(self, rewrite: Callable[[Formula], Formula] = lambda body: body) -> GuardFile:
        """The formula as the guard GOAL, after the definitions that it needs."""
        order = {name: place for place, name in enumerate(self.bodies)}
        used = sorted(names_used(self.formula, self.bodies), key=order.__getitem__)
        definitions = {name: Definition("let", name, rewrite(self.bodies[name])) for name in used}
        definitions[GOAL] = Definition("guard", GOAL, rewrite(self.formula), self.at)
        return GuardFile(definitions=definitions)


class Problem:
    def __init__(self, question: Question) -> None:
        self.question = question
        self.plan = plan = Plan(question.as_file(_asked_at_source))
        self.goal = plan.names[GOAL]
        self.domains = Domains(plan, question.world.types)
        named = [question.at] if question.at is not None else []
        named += [f.lifeline for f, _ in plan.parts if isinstance(f, syntax.On)]
        self.named = list(dict.fromkeys([*named, *plan.watched]))
        declared = question.world.lifelines
        self.spare = [name for name in declared if name not in self.named]
        if plan.sticky and len(self.spare) <= _FEW_SPARE_LIFELINES:
            self.named, self.spare = self.named + self.spare, []
        # How many other lifelines can matter (spec/solver.md, Q7); None is any number.
        self.unnamed: int | None = len(self.spare) if declared else None
        if not plan.sticky:
            self.unnamed = int(question.at is None and self.unnamed != 0)
            if question.at is not None:
                self.named = list(dict.fromkeys([question.at, *plan.watched]))


def names_used(formula: Formula, bodies: Mapping[str, Formula]) -> set[str]:
    pending, used = [formula], set()
    while pending:
        node = pending.pop()
        if isinstance(node, syntax.Named) and node.name not in used:
            used.add(node.name)
            pending.append(bodies[node.name])
        pending += syntax.operands(node)
    return used


def with_operands(formula: Formula, operands: list[Formula]) -> Formula:
    match formula:
        case syntax.And() | syntax.Or():
            return type(formula)(tuple(operands))
        case syntax.Implies() | syntax.Iff() | syntax.Since():
            return type(formula)(*operands)
        case syntax.Not() | syntax.Prev() | syntax.Once() | syntax.Historically() | syntax.Seen():
            return type(formula)(*operands)
        case syntax.At(lifeline):
            return syntax.At(lifeline, *operands)
        case syntax.Constant() | syntax.On() | syntax.Named():
            return formula
        case syntax.Compare() | syntax.Matches() | syntax.Defined():
            return formula
        case _:
            raise not_in_fragment(formula)


def renamed(formula: Formula, rename: Callable[[str], str]) -> Formula:
    if isinstance(formula, syntax.Named):
        return syntax.Named(rename(formula.name))
    return with_operands(formula, [renamed(part, rename) for part in syntax.operands(formula)])


def _asked_at_source(formula: Formula) -> Formula:
    """`@A.x > 3` as `@A(x > 3)`, so that what passes between lifelines is a bit, not a value."""
    if not isinstance(formula, syntax.Atom):
        return with_operands(formula, list(map(_asked_at_source, syntax.operands(formula))))
    owners = {
        t.lifeline if isinstance(t, syntax.Remote) else None for t in syntax.readings(formula)
    }
    if len(owners) != 1 or (owner := owners.pop()) is None:
        return formula
    match formula:
        case syntax.Compare(_, left, right):
            return syntax.At(owner, replace(formula, left=_own(left), right=_own(right)))
        case syntax.Matches(term) | syntax.Defined(term):
            return syntax.At(owner, replace(formula, term=_own(term)))
        case _:
            assert_never(formula)


def _own(term: Term) -> Term:
    match term:
        case syntax.Arithmetic(operator, left, right):
            return syntax.Arithmetic(operator, _own(left), _own(right))
        case syntax.Remote():
            return term.term
        case syntax.Literal() | syntax.Variable() | syntax.Label():
            return term
        case _:
            raise not_in_fragment(term)
