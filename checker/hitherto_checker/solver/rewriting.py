"""The altered formulas that `lint` compares a guard with."""

from collections.abc import Iterator, Mapping
from typing import assert_never

from hitherto.guards.plan import Plan
from hitherto_checker.solver.problem import with_operands
from hitherto_spec.guards import syntax
from hitherto_spec.guards.syntax import Formula

Site = tuple[int, ...]  # the way down to an operand


def removable(formula: Formula, site: Site = ()) -> Iterator[tuple[Site, Formula, bool]]:
    """Each operand that could be deleted, outer ones first, with the constant to replace it."""
    for place, operand in enumerate(syntax.operands(formula)):
        if (neutral := _neutral(formula, place)) is not None:
            yield (*site, place), operand, neutral
        yield from removable(operand, (*site, place))


def without(formula: Formula, site: Site) -> Formula:
    place, operands = site[0], list(syntax.operands(formula))
    if len(site) > 1:
        operands[place] = without(operands[place], site[1:])
    else:
        operands[place] = syntax.Constant(bool(_neutral(formula, place)))
    return with_operands(formula, operands)


def _neutral(formula: Formula, place: int) -> bool | None:
    """The constant that has the effect of deleting this operand."""
    match formula:
        case syntax.And():
            return True
        case syntax.Or():
            return False
        case syntax.Implies():
            return place == 0
        case syntax.Since():
            return True if place == 0 else None
        case syntax.Not() | syntax.Prev() | syntax.Once() | syntax.Historically() | syntax.Seen():
            return None
        case syntax.Iff() | syntax.At() | syntax.Constant() | syntax.On() | syntax.Named():
            return None
        case syntax.Compare() | syntax.Matches() | syntax.Defined():
            return None
        case _:
            assert_never(formula)


def heard_from(lifeline: str) -> Formula:
    return syntax.At(lifeline, syntax.Constant(True))


def distrusting(plan: Plan, name: str, lifeline: str) -> tuple[Formula, Mapping[str, Formula]]:
    """`name`, if each test of an unheard `lifeline` could go either way: must it still hold?

    Each part gets two definitions: that it surely holds, and that it possibly does.
    """
    bodies: dict[str, Formula] = {}

    def bound(part: int, surely: bool) -> Formula:
        return syntax.Named(f"{'surely' if surely else 'possibly'} {part}")

    def body(part: int, surely: bool) -> Formula:
        formula, operands = plan.parts[part]
        same, opposite = ([bound(o, side) for o in operands] for side in (surely, not surely))
        match formula:
            case syntax.Not():
                return syntax.Not(opposite[0])
            case syntax.Implies():
                return syntax.Implies(opposite[0], same[1])
            case syntax.Iff():
                return syntax.And(tuple(map(syntax.Implies, opposite, reversed(same))))
            # The rest are monotone in their operands.
            case syntax.And() | syntax.Or() | syntax.Constant() | syntax.On() | syntax.Named():
                tests = False
            case syntax.Prev() | syntax.Once() | syntax.Historically() | syntax.Since():
                tests = False
            case syntax.Seen():
                tests = False
            # `defined(@A.x)` and `@A(true)` ask about silence on purpose, and do not count.
            case syntax.Defined():
                tests = False
            case syntax.At(viewed, inner):
                tests = viewed == lifeline and not isinstance(inner, syntax.Constant)
            case syntax.Compare() | syntax.Matches():
                read = syntax.readings(formula)
                tests = any(isinstance(t, syntax.Remote) and t.lifeline == lifeline for t in read)
            case _:
                assert_never(formula)
        rebuilt = with_operands(formula, same)
        if tests and not surely:
            return syntax.Or((rebuilt, syntax.Not(heard_from(lifeline))))
        return rebuilt

    for part in range(plan.names[name] + 1):
        for surely in (True, False):
            bodies[f"{'surely' if surely else 'possibly'} {part}"] = body(part, surely)
    return bound(plan.names[name], True), bodies
