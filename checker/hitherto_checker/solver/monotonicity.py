"""Which truths move only one way along a lifeline, and so order its records."""

from typing import assert_never

from hitherto.guards.plan import Plan
from hitherto_spec.guards import syntax


def monotonicity(plan: Plan) -> tuple[set[int], set[int]]:
    """The parts that stay true once true, and those that stay false once false (Q10)."""
    rising: set[int] = set()
    falling: set[int] = set()
    for part, (formula, operands) in enumerate(plan.parts):
        up, down = [o in rising for o in operands], [o in falling for o in operands]
        match formula:
            case syntax.Constant() | syntax.On():
                rises, falls = True, True
            case syntax.Defined(term):  # a variable stays set, but a field of one need not
                rises, falls = isinstance(term, syntax.Variable) and "." not in term.path, False
            case syntax.Once():
                rises, falls = True, down[0]
            case syntax.Historically():
                rises, falls = up[0], True
            case syntax.Seen():
                rises, falls = True, False
            case syntax.Prev() | syntax.At():
                rises, falls = up[0], False
            case syntax.Since():
                rises, falls = up[1], False
            case syntax.Not():
                rises, falls = down[0], up[0]
            case syntax.And() | syntax.Or():
                rises, falls = all(up), all(down)
            case syntax.Implies():
                rises, falls = down[0] and up[1], up[0] and down[1]
            case syntax.Iff() | syntax.Compare() | syntax.Matches():
                rises, falls = False, False
            case syntax.All() | syntax.Any_():
                rises, falls = False, False
            case syntax.OnceWithin() | syntax.HistoricallyWithin() | syntax.SinceWithin():
                rises, falls = False, False
            case _:
                assert_never(formula)
        rising.update([part] * rises)
        falling.update([part] * falls)
    return rising, falling
