"""The short argument for a verdict: the parts that decide it, down to the values read.

A monitor argues from its state, and the checker from a whole run. Each supplies the evidence.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Generic, TypeAlias, TypeVar, assert_never

from hitherto.guards.plan import Plan
from hitherto_spec.guards import syntax
from hitherto_spec.guards.printer import show_formula, show_term
from hitherto_spec.text import clip, printable
from hitherto_spec.values import UNDEFINED, MaybeValue, spell

Point = TypeVar("Point")  # how the evidence names an event
Grounds: TypeAlias = tuple[str, Sequence[tuple[int, Point]]]  # a remark, and the parts it rests on

_MOST_LINES = 14
_MOST_OPERANDS = 4
_LONGEST_VALUE = 600


def show_value(name: str, value: MaybeValue) -> str:
    if value is UNDEFINED:
        return f"{name} is not set"
    return f"{name} = {clip(spell(value), _LONGEST_VALUE)}"


class Arguer(ABC, Generic[Point]):
    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self._lets = {part: name for name, part in plan.names.items() if name not in plan.asked}
        self._texts: dict[int, str] = {}

    @abstractmethod
    def truth(self, part: int, at: Point) -> bool: ...

    @abstractmethod
    def cite(self, at: Point) -> str: ...

    @abstractmethod
    def reading(self, term: syntax.Local | syntax.Remote, at: Point) -> str:
        """What `term` is at this event, and where that comes from."""

    @abstractmethod
    def elsewhere(self, lifeline: str, body: int, at: Point) -> Grounds[Point]:
        """The grounds for `@lifeline(body)`."""

    @abstractmethod
    def earlier(self, formula: syntax.Temporal, part: int, at: Point) -> Grounds[Point]:
        """The grounds for a part that looks into the past."""

    def argue(self, name: str, at: Point) -> str:
        root = self.plan.names[name]
        lines = [f"{name} is {spell(self.truth(root, at))} at {self.cite(at)}, because:"]
        pending, told = [(root, at, 1)], set()
        while pending:
            part, point, depth = pending.pop()
            if (part, point) in told:
                continue
            if len(lines) == _MOST_LINES:
                lines.append("  ...")
                break
            told.add((part, point))
            remark, supports = self._grounds(part, point)
            if remark or not supports or (part in self._lets and part != root):
                claim = f"{self.text(part)} is {spell(self.truth(part, point))}"
                lines.append("  " * depth + (f"{claim}: {remark}" if remark else claim))
                depth += 1
            pending += [(*support, depth) for support in reversed(supports)]
        return "\n".join(map(printable, lines))

    def text(self, part: int, *, spelt_out: bool = False) -> str:
        formula = self.plan.parts[part].formula
        if part in self._lets and not spelt_out:
            return self._lets[part]
        if part not in self._texts:
            self._texts[part] = clip(show_formula(formula, self.plan.source))
        return self._texts[part]

    def quote(self, part: int) -> str:
        return f"`{self.text(part)}`"

    def term_text(self, term: syntax.Term) -> str:
        return clip(show_term(term, self.plan.source.definitions))

    def _grounds(self, part: int, at: Point) -> Grounds[Point]:
        formula, operands = self.plan.parts[part]
        match formula:
            case syntax.Constant():
                return "", ()
            case syntax.On():
                return f"the event is {self.cite(at)}", ()
            case syntax.Compare() | syntax.Matches() | syntax.Defined():
                terms = list(dict.fromkeys(syntax.readings(formula)))
                facts = [self.reading(term, at) for term in terms[:_MOST_OPERANDS]]
                facts += ["..."] * (len(terms) > _MOST_OPERANDS)
                test = [f"it tests `{self.text(part, spelt_out=True)}`"] * (part in self._lets)
                return "; ".join(test + facts), ()
            case syntax.At(lifeline):
                return self.elsewhere(lifeline, operands[0], at)
        if isinstance(formula, syntax.Boolean):
            deciding = self._deciding(formula, part, at)
            shown = [(operand, at) for operand in deciding[:_MOST_OPERANDS]]
            more = len(deciding) > len(shown)
            return f"{len(deciding):,} of its parts decide it, first these" * more, shown
        if isinstance(formula, syntax.Temporal):
            return self.earlier(formula, part, at)
        assert_never(formula)

    def _deciding(self, formula: syntax.Boolean, part: int, at: Point) -> Sequence[int]:
        """The operands of a connective that give it its value."""
        operands, truth = self.plan.parts[part].operands, self.truth(part, at)
        match formula:
            case syntax.And() | syntax.Or():
                return [operand for operand in operands if self.truth(operand, at) == truth]
            case syntax.Implies() if truth:
                return operands[1:] if self.truth(operands[0], at) else operands[:1]
            case syntax.Implies() | syntax.Not() | syntax.Iff():
                return operands
        assert_never(formula)
