"""What a formula means (spec/guards.md, G28 to G37), straight from the causal order.

This is the definition that every faster implementation is held to. Keep it obvious.
"""

from collections.abc import Iterable, Mapping
from functools import cache
from typing import assert_never

from hitherto_spec import values
from hitherto_spec.guards import syntax
from hitherto_spec.guards.parser import compile_pattern, parse_formula
from hitherto_spec.guards.runs import Moment, moments
from hitherto_spec.guards.syntax import Formula, GuardFile, Term
from hitherto_spec.values import UNDEFINED, MaybeValue


def verdicts(
    formula: Formula | str, trace: Iterable[Mapping[str, object]], within: GuardFile | None = None
) -> list[bool]:
    """Whether `formula` holds at each line of `trace`. It may use the names of `within`."""
    if isinstance(formula, str):
        formula = parse_formula(formula, within=within)
    run = moments(trace)
    holding = Oracle(run, GuardFile() if within is None else within).where(formula)
    return [event in holding for event in range(len(run))]


class Oracle:
    def __init__(self, run: list[Moment], guards: GuardFile) -> None:
        self.run = run
        self.finds = cache(lambda pattern, text: bool(compile_pattern(pattern).search(text)))
        self.named: dict[str, set[int]] = {}
        for name, definition in guards.definitions.items():
            self.named[name] = self.where(definition.body)

    def where(self, formula: Formula) -> set[int]:
        """The events at which `formula` holds."""
        parts = [self.where(part) for part in syntax.operands(formula)]
        return {e for e in range(len(self.run)) if self.holds(formula, e, parts)}

    def holds(self, formula: Formula, e: int, parts: list[set[int]]) -> bool:
        """Whether `formula` holds at `e`, given the events at which each operand does."""
        history = self.run[e].history
        match formula:
            case syntax.Constant(truth):
                return truth
            case syntax.Named(name):
                return e in self.named[name]
            case syntax.On(lifeline):
                return self.run[e].lifeline == lifeline
            case syntax.Compare(operator, left, right):
                return values.COMPARISONS[operator](self.value(left, e), self.value(right, e))
            case syntax.Matches(term, pattern):
                text = self.value(term, e)
                return isinstance(text, str) and self.finds(pattern, text)
            case syntax.Defined(term):
                return self.value(term, e) is not UNDEFINED
            case syntax.Not():
                return e not in parts[0]
            case syntax.And():
                return all(e in part for part in parts)
            case syntax.Or():
                return any(e in part for part in parts)
            case syntax.Implies():
                return e not in parts[0] or e in parts[1]
            case syntax.Iff():
                return (e in parts[0]) == (e in parts[1])
            case syntax.Prev():
                return len(history) > 1 and history[-2] in parts[0]
            case syntax.Once():
                return any(d in parts[0] for d in history)
            case syntax.Historically():
                return all(d in parts[0] for d in history)
            case syntax.Since():
                return any(
                    d in parts[1] and all(later in parts[0] for later in history[n + 1 :])
                    for n, d in enumerate(history)
                )
            case syntax.At(lifeline):
                return self.latest(lifeline, e) in parts[0]
            case syntax.Seen():
                return any(d in parts[0] for d in self.run[e].past)
        assert_never(formula)

    def value(self, term: Term, e: int) -> MaybeValue:
        match term:
            case syntax.Literal(literal):
                return literal
            case syntax.Variable(path):
                return values.look_up(self.run[e].variables, path)
            case syntax.Label():
                return self.run[e].label
            case syntax.Remote(lifeline, local):
                d = self.latest(lifeline, e)
                return UNDEFINED if d is None else self.value(local, d)
            case syntax.Arithmetic(operator, left, right):
                return values.ARITHMETIC[operator](self.value(left, e), self.value(right, e))
        assert_never(term)

    def latest(self, lifeline: str, e: int) -> int | None:
        """The last event of `lifeline` in the causal past of `e`."""
        known = [d for d in self.run[e].past if self.run[d].lifeline == lifeline]
        return max(known, key=lambda d: len(self.run[d].history), default=None)
