"""The truth of each subformula at one event, as SMT terms (spec/monitor.md, M5).

The monitor's compiler has the same recurrences. They are written twice on purpose, so that a
mistake in either shows as a disagreement.
"""

from collections.abc import Iterable
from typing import Protocol

from hitherto.guards.plan import Plan
from hitherto_checker.smt.smtlib import (
    Script,
    both,
    either,
    every,
    implies,
    negate,
    same,
    some,
    truth,
)
from hitherto_checker.smt.symbolic import Reader, Symbol, not_plain
from hitherto_spec.guards import syntax


class Surroundings(Protocol):
    """All that an event's truths depend on. The search and the proof each supply their own."""

    truths: dict[int, str]

    def is_first(self) -> str: ...

    def is_on(self, lifeline: str) -> str: ...

    def before(self, part: int) -> str:
        """The part's truth at the previous event, or false."""

    def at(self, lifeline: str, part: int) -> str: ...

    def heard(self, seen: int) -> str:
        """Whether the body of this `seen` holds somewhere in the strict causal past."""

    def read(self, term: syntax.Local | syntax.Remote) -> Symbol: ...


class Atoms(Protocol):
    script: Script

    def atom(self, atom: syntax.Atom, read: Reader) -> str: ...


def evaluate(plan: Plan, parts: Iterable[int], encoder: Atoms, event: Surroundings) -> None:
    for part in parts:
        if isinstance(formula := plan.parts[part].formula, syntax.Atom):
            holds = encoder.atom(formula, event.read)
        else:
            holds = connected(plan, part, event)
        event.truths[part] = encoder.script.name(holds)


def connected(plan: Plan, part: int, event: Surroundings) -> str:
    """The truth of a part that reads no value and no time."""
    formula, operands = plan.parts[part]
    if isinstance(formula, syntax.At):
        return event.at(formula.lifeline, operands[0])
    now = [event.truths[operand] for operand in operands]
    match formula:
        case syntax.Constant(value):
            return truth(value)
        case syntax.On(lifeline):
            return event.is_on(lifeline)
        case syntax.Compare() | syntax.Matches() | syntax.Defined():
            raise AssertionError("an atom is for an encoder")
        case syntax.Not():
            return negate(now[0])
        case syntax.And():
            return every(now)
        case syntax.Or():
            return some(now)
        case syntax.Implies():
            return implies(*now)
        case syntax.Iff():
            return same(*now)
        case syntax.Prev():
            return event.before(operands[0])
        case syntax.Once():
            return either(now[0], event.before(part))
        case syntax.Historically():
            return both(now[0], either(event.is_first(), event.before(part)))
        case syntax.Since():
            return either(now[1], both(now[0], event.before(part)))
        case syntax.Seen():
            return either(now[0], event.heard(part))
        case syntax.Named():
            raise AssertionError("a plan has replaced each name by its body")
        case _:
            raise not_plain(formula)
