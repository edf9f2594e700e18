"""What each lifeline of a conversation reads that an earlier event has left: `migration`'s needs.

A reading is a lifeline and a field of it: a variable, or what stands after another's `@`.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import NamedTuple, TypeAlias

from hitherto.guards.compiled import Compiled
from hitherto.guards.plan import Plan
from hitherto_spec import chat, values
from hitherto_spec.guards import syntax

Field: TypeAlias = int | syntax.Local
Reading: TypeAlias = tuple[str, Field]


class EventKind(NamedTuple):
    label: str | None  # None for a tool's name
    sets: Collection[str]


# A resumed conversation gives `context` to each lifeline's next event.
OF_USER = (EventKind(chat.USER_LABEL, {"text"}), EventKind("", ()))
OF_TOOL = (EventKind(None, {*chat.answer_values("", {}, None), "context"}),)
OF_AGENT = (
    EventKind(None, {*chat.call_values("", {}), "context"}),
    EventKind(chat.REPLY_LABEL, {"text", "context"}),
    EventKind("", {"context"}),
)


class Readings:
    def __init__(self, compiled: Compiled, lifeline: str, kinds: Iterable[EventKind]) -> None:
        self._plan, self._lifeline = compiled.plan, lifeline
        plan, program = compiled.plan, compiled.program(lifeline)
        layout = plan.watched.get(lifeline)
        fields = list(layout.fields if layout else ())
        temporal = [p for p in program.slots if isinstance(plan.parts[p].formula, syntax.Temporal)]
        # What its own record and its past subformulas are made from.
        self.published: set[Reading] = {
            (lifeline, field) for field in fields if not isinstance(field, int)
        }
        self.published.update(self._of([*temporal, *(f for f in fields if isinstance(f, int))]))
        # Those, and what a verdict at a coming event may rest on without that event's setting it.
        self.carried = set(self.published)
        self.all = set(self.published)
        self.settable: set[str] = set()
        for kind in kinds:
            is_call = kind in OF_AGENT and kind.label is None
            roots = [plan.names[n] for n in (program.verdicts if is_call else program.invariants)]
            found = set(self._of(roots, _settled(plan, program.slots, lifeline, kind.label)))
            self.all |= found
            self.carried.update(
                (name, field)
                for name, field in found
                if name != lifeline or variable_of(field) not in kind.sets
            )
            self.settable.update(kind.sets)

    def _of(self, roots: Iterable[int], settled: Collection[int] = ()) -> Iterator[Reading]:
        pending, met = list(roots), set(settled)
        while pending:
            if (part := pending.pop()) in met:
                continue
            met.add(part)
            formula, operands = self._plan.parts[part]
            if isinstance(formula, syntax.At) and formula.lifeline != self._lifeline:
                yield formula.lifeline, operands[0]
                continue
            pending += operands
            for term in syntax.readings(formula):
                if isinstance(term, syntax.Remote):
                    yield term.lifeline, term.term
                else:
                    yield self._lifeline, term


def variable_of(field: Field) -> str | None:
    """The one that a message sets, of which this is a path."""
    return field.path.partition(".")[0] if isinstance(field, syntax.Variable) else None


def _settled(
    plan: Plan, parts: Iterable[int], lifeline: str, label: str | None
) -> Mapping[int, bool]:
    """The parts whose truth follows from the label alone, as `event == "pay" -> f` at a reply."""
    settled: dict[int, bool] = {}
    for part in parts:
        formula, operands = plan.parts[part]
        truths = [settled.get(operand) for operand in operands]
        match formula:
            case syntax.Compare(operator, syntax.Label(), syntax.Literal(value)) if (
                label is not None
            ):
                settled[part] = values.COMPARISONS[operator](label, value)
            case syntax.On(name):
                settled[part] = name == lifeline
            case syntax.Not() if truths[0] is not None:
                settled[part] = not truths[0]
            case syntax.And() if False in truths or all(truths):
                settled[part] = all(truths)
            case syntax.Or() if True in truths or None not in truths:
                settled[part] = any(truths)
            case syntax.Implies() if truths[0] is False or truths[1]:
                settled[part] = True
    return settled
