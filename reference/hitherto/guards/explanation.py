"""The short explanation of a verdict: the subformulas that decide it, down to the values read.

`Explainer` walks a guard from the top, and at each connective follows only the operands that give
it its value. What it can say of the past depends on the evidence, which a subclass supplies. A
monitor has only its present state. The checker has the whole trace, and cites its lines.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Generic, TypeAlias, TypeVar, assert_never

from hitherto.guards.compiled import Compiled
from hitherto.guards.compiler import follow
from hitherto.guards.plan import Plan
from hitherto.guards.state import COUNT, KNOWN, LABEL, TRUTHS, VARIABLES, State
from hitherto_spec.guards import syntax
from hitherto_spec.guards.printer import show_formula, show_term
from hitherto_spec.text import clip, printable
from hitherto_spec.values import UNDEFINED, MaybeValue, prefixes, spell

Point = TypeVar("Point")  # how the evidence names an event
Grounds: TypeAlias = tuple[str, Sequence[tuple[int, Point]]]  # a remark, and the parts it rests on

_MOST_LINES = 14
_MOST_OPERANDS = 4
_LONGEST_VALUE = 600


def show_value(name: str, value: MaybeValue) -> str:
    if value is UNDEFINED:
        return f"{name} is not set"
    return f"{name} = {clip(spell(value), _LONGEST_VALUE)}"


class Explainer(ABC, Generic[Point]):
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
        """The grounds for `part`, whose `formula` looks into the past."""

    def explanation_of(self, name: str, at: Point) -> str:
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


class MonitorExplainer(Explainer[None]):
    def __init__(self, compiled: Compiled, lifeline: str, state: State, hidden: str = "") -> None:
        """The values of the variable `hidden` are not shown."""
        super().__init__(compiled.plan)
        self._hidden = hidden
        self._lifeline = lifeline
        self._slots = compiled.program(lifeline).slots
        self._state = state

    def truth(self, part: int, at: None = None) -> bool:
        return self._state[TRUTHS][self._slots[part]]

    def cite(self, at: None) -> str:
        return f"{self._lifeline} #{self._state[COUNT]}"

    def reading(self, term: syntax.Local | syntax.Remote, at: None) -> str:
        name = self.term_text(term)
        if isinstance(term, syntax.Label):
            return show_value(name, self._state[LABEL])
        if isinstance(term, syntax.Variable):
            choices = [(self.plan.variables[n], keys) for n, keys in prefixes(term.path)]
            return self._show(term, follow(self._state[VARIABLES], choices))
        if isinstance(term, syntax.Remote):
            layout = self.plan.watched[term.lifeline]
            record = self._state[KNOWN][layout.slot]
            if not record[0]:
                return f"no {term.lifeline} event is known"
            value = self._show(term, record[layout.fields[term.term]])
            return f"{value} at {term.lifeline} #{record[0]}"
        assert_never(term)

    def _show(self, term: syntax.Local | syntax.Remote, value: MaybeValue) -> str:
        name, local = self.term_text(term), term.term if isinstance(term, syntax.Remote) else term
        if isinstance(local, syntax.Variable) and local.path.partition(".")[0] == self._hidden:
            return f"{name} is not shown"
        return show_value(name, value)

    def elsewhere(self, lifeline: str, body: int, at: None) -> Grounds[None]:
        if lifeline == self._lifeline:
            return "", [(body, None)]
        layout = self.plan.watched[lifeline]
        record = self._state[KNOWN][layout.slot]
        if not record[0]:
            return f"no {lifeline} event is known", ()
        terms = dict.fromkeys(
            term
            for part in self.plan.local_parts([body], lifeline)
            for term in syntax.readings(self.plan.parts[part].formula)
        )
        carried = [
            self._show(term, record[layout.fields[term]])
            for term in terms
            if not isinstance(term, syntax.Remote) and term in layout.fields
        ]
        # Some of the values, without the rest, would pass for the cause.
        where = ", where " + " and ".join(carried) if 0 < len(carried) == len(terms) <= 4 else ""
        return f"the latest {lifeline} event known is {lifeline} #{record[0]}{where}", ()

    def earlier(self, formula: syntax.Temporal, part: int, at: None) -> Grounds[None]:
        operands = self.plan.parts[part].operands
        truth, first, last = self.truth(part), operands[0], operands[-1]
        body, count = self.quote(last), self._state[COUNT]
        match formula:
            case syntax.Prev() if count == 1:
                return f"this is the first event of {self._lifeline}", ()
            case syntax.Prev():
                return f"{body} was {spell(truth)} at {self._lifeline} #{count - 1}", ()
            case syntax.Historically() if truth:
                return f"{body} has held at every event of {self._lifeline}", ()
            case syntax.Historically():
                if self.truth(last):
                    return f"{body} failed at an earlier event of {self._lifeline}", ()
                return f"{body} fails now", [(last, None)]
            case syntax.Once() | syntax.Seen() | syntax.Since() if truth and self.truth(last):
                return f"{body} holds now", [(last, None)]
            case syntax.Once():
                when = "held at an earlier" if truth else "has held at no"
                return f"{body} {when} event of {self._lifeline}", [(last, None)] * (not truth)
            case syntax.Seen():
                return f"{body} held at {'an' if truth else 'no'} event in the causal past", ()
            case syntax.Since():
                kept = self.quote(first)
                if truth:
                    return f"{body} held earlier, and {kept} at every event after that", ()
                if not self.truth(first):
                    return f"neither {kept} nor {body} holds now", [(first, None), (last, None)]
                return f"{body} has never held, or not since {kept} failed", [(last, None)]
        assert_never(formula)
