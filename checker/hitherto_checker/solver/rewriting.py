"""The altered formulas that `lint` compares a guard with."""

from collections.abc import Iterator, Mapping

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
    if isinstance(formula, syntax.And | syntax.Or):
        return isinstance(formula, syntax.And)
    if isinstance(formula, syntax.Implies):
        return place == 0
    return True if isinstance(formula, syntax.Since) and place == 0 else None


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
        if isinstance(formula, syntax.Not):
            return syntax.Not(opposite[0])
        if isinstance(formula, syntax.Implies):
            return syntax.Implies(opposite[0], same[1])
        if isinstance(formula, syntax.Iff):
            return syntax.And(tuple(map(syntax.Implies, opposite, reversed(same))))
        rebuilt = with_operands(formula, same)
        if not surely and _tests(formula, lifeline):
            return syntax.Or((rebuilt, syntax.Not(heard_from(lifeline))))
        return rebuilt

    for part in range(plan.names[name] + 1):
        for surely in (True, False):
            bodies[f"{'surely' if surely else 'possibly'} {part}"] = body(part, surely)
    return bound(plan.names[name], True), bodies


def _tests(formula: Formula, lifeline: str) -> bool:
    """`@A(true)` and `defined(@A.x)` ask about silence on purpose, and do not count."""
    if isinstance(formula, syntax.At):
        return formula.lifeline == lifeline and not isinstance(formula.body, syntax.Constant)
    return not isinstance(formula, syntax.Defined) and any(
        isinstance(term, syntax.Remote) and term.lifeline == lifeline
        for term in syntax.readings(formula)
    )
