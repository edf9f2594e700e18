"""All the lifelines' variables and monitors, as SMT terms (spec/monitor.md, M2 to M5).

In place of event numbers, which grow without end, one bit for each pair of lifelines says whose
record of a watched lifeline is the newer. So finite data gives finitely many states.
"""

from itertools import permutations
from typing import Any, TypeAlias, assert_never

from hitherto.guards.plan import Plan
from hitherto_checker.smt import smtlib
from hitherto_checker.smt.policies.events import Event
from hitherto_checker.smt.policies.structures import UNDEFINED
from hitherto_checker.smt.policies.tables import Memory
from hitherto_checker.smt.smtlib import FALSE, TRUE
from hitherto_checker.smt.symbolic import Symbol
from hitherto_checker.workflows.verifier.model import Model
from hitherto_checker.workflows.verifier.symbols import Symbols
from hitherto_spec.guards import syntax

Held: TypeAlias = str | Symbol | Memory
State: TypeAlias = dict[tuple[Any, ...], Held]

KEPT = "kept"  # the item of a record that has all the kept names which are read of its lifeline


def initial(model: Model, symbols: Symbols) -> State:
    plan, lifelines, start = model.plan, model.program.lifelines, Memory.start(symbols.values)
    state: State = {
        ("variable", lifeline, name): UNDEFINED
        for lifeline, name in list(model.inference.variables)
        if name in model.names
    }
    for lifeline in lifelines:
        state["going", lifeline] = TRUE
        if plan.cells(plan.role(lifeline)):
            state["memory", lifeline] = start
        for part in plan.needed(plan.role(lifeline)):
            state |= dict.fromkeys(_remembered(plan, part, lifeline), FALSE)
        for watched in plan.watched:
            for item in _recorded(plan, watched):
                blank = FALSE if isinstance(item, int) else start if item == KEPT else UNDEFINED
                state["record", lifeline, watched, item] = blank
    for watched in plan.watched:
        for pair in permutations([name for name in lifelines if name != watched], 2):
            state["as new", watched, *pair] = TRUE
    return state


def _recorded(plan: Plan, watched: str) -> list[int | syntax.Local | str]:
    items = plan.watched[watched].fields
    return list(dict.fromkeys(KEPT if isinstance(item, syntax.Kept) else item for item in items))


def _remembered(plan: Plan, part: int, lifeline: str) -> list[tuple[object, ...]]:
    """The keys of the bits that this part needs from the lifeline's previous event."""
    formula, operands = plan.parts[part]
    match formula:
        case syntax.Prev():
            return [("old", lifeline, operands[0])]
        case syntax.Once() | syntax.Since() | syntax.Seen():
            return [("old", lifeline, part)]
        case syntax.Historically():
            return [("old", lifeline, part), ("begun", lifeline)]
        case syntax.Not() | syntax.And() | syntax.Or() | syntax.Implies() | syntax.Iff():
            return []
        case syntax.At() | syntax.On() | syntax.Constant():
            return []
        case syntax.Compare() | syntax.Matches() | syntax.Defined() | syntax.All() | syntax.Any_():
            return []
        case syntax.OnceWithin() | syntax.HistoricallyWithin() | syntax.SinceWithin():
            return []  # the lifeline's `Memory` has them
        case _:
            assert_never(formula)


def variables_of(state: State, lifeline: str) -> dict[str, Symbol]:
    return {
        key[2]: held
        for key, held in state.items()
        if key[:2] == ("variable", lifeline) and isinstance(held, Symbol)
    }


def merged(symbols: Symbols, condition: str, one: State, other: State) -> State:
    return {key: _either(symbols, condition, held, other[key]) for key, held in one.items()}


def _either(symbols: Symbols, condition: str, one: Held, other: Held) -> Held:
    if isinstance(one, str) and isinstance(other, str):
        return symbols.circuit.choose(condition, one, other)
    if isinstance(one, Symbol) and isinstance(other, Symbol):
        return symbols.choose(condition, one, other)
    assert isinstance(one, Memory)
    assert isinstance(other, Memory)
    return Memory.choose(symbols.values, condition, one, other)


class Monitor:
    """What the guards see at a lifeline's event. `sender` has just sent what that receives.

    It has a state of its own, since kept values and loops are worked out when they are needed.
    """

    def __init__(
        self,
        model: Model,
        symbols: Symbols,
        state: State,
        lifeline: str,
        label: str = "",
        sender: str | None = None,
    ) -> None:
        self.truths: dict[int, str] = {}
        self._model, self._symbols, self._state = model, symbols, dict(state)
        self._me, self._label, self._sender = lifeline, label, sender
        self._time = symbols.values.constant(0)

    def step(self, time: str) -> tuple[Event, State]:
        """The event, and the state after it."""
        plan, me, self._time = self._model.plan, self._me, time
        for watched in plan.watched if self._sender is not None else ():
            if watched != me:
                self._learn(watched)
        parts = plan.needed(plan.role(me))
        self.truths |= {part: self.leaf(part) for part in parts if part in self._model.plain}
        event = Event(self._symbols.values, self, [one for one in parts if one not in self.truths])
        changes: State = {("old", me, part): truth for part, truth in self.truths.items()}
        changes |= {("begun", me): TRUE, ("memory", me): event.after}
        for item in _recorded(plan, me) if me in plan.watched else ():
            if isinstance(item, int):
                changes["record", me, me, item] = self.truths[item]
            else:
                changes["record", me, me, item] = (
                    event.after if isinstance(item, str) else self.read(item)
                )
        return event, {key: changes.get(key, held) for key, held in self._state.items()}

    def leaf(self, part: int) -> str:
        """The truth of a plain one. A loop over the same values is encoded only once."""
        known, key = self._symbols.leaves, (part, *map(self.read, self._model.plain[part]))
        if key not in known:
            known[key] = Event(self._symbols.values, self, ()).formula(
                self._model.plan.parts[part].formula
            )
        return known[key]

    def _bit(self, *key: object) -> str:
        held = self._state[key]
        assert isinstance(held, str)
        return held

    def _learn(self, watched: str) -> None:
        state, me, sender, name = self._state, self._me, self._sender, self._symbols.name

        def as_new(one: object, other: object) -> str:
            if one == other or watched in (one, other):  # its own record is of the send, just now
                return smtlib.truth(one in (other, watched))
            return self._bit("as new", watched, one, other)

        takes = as_new(sender, me)
        for item in _recorded(self._model.plan, watched):
            offered, held = (
                state["record", sender, watched, item],
                state["record", me, watched, item],
            )
            state["record", me, watched, item] = _either(self._symbols, takes, offered, held)
        changes: State = {}
        for other in self._model.program.lifelines:
            if other not in (me, watched):
                ahead = smtlib.either(as_new(me, other), as_new(sender, other))
                behind = smtlib.both(as_new(other, me), as_new(other, sender))
                changes["as new", watched, me, other] = name(ahead)
                changes["as new", watched, other, me] = name(behind)
        state.update(changes)

    def read(self, term: syntax.Local | syntax.Remote) -> Symbol:
        match term:
            case syntax.Remote(lifeline, inner):
                if lifeline == self._me:
                    return self.read(inner)
                held = self._state["record", self._me, lifeline, inner]
                assert isinstance(held, Symbol)
                return held
            case syntax.Label():
                return self._symbols.literal(self._label)
            case syntax.Variable(path):
                name, *keys = path.split(".")
                held = self._state.get(("variable", self._me, name), UNDEFINED)
                assert isinstance(held, Symbol)
                return self._symbols.at(held, keys)
            case _:
                assert_never(term)

    def memory(self) -> Memory:
        return self._memory("memory", self._me)

    def view(self, lifeline: str) -> Memory:
        return self._memory("record", self._me, lifeline, KEPT)

    def _memory(self, *key: object) -> Memory:
        held = self._state.get(key, Memory.start(self._symbols.values))
        assert isinstance(held, Memory)
        return held

    def time(self) -> str:
        return self._time

    def is_first(self) -> str:
        return smtlib.negate(self._bit("begun", self._me))

    def is_on(self, lifeline: str) -> str:
        return smtlib.truth(lifeline == self._me)

    def before(self, part: int) -> str:
        return self._bit("old", self._me, part)

    def at(self, lifeline: str, part: int) -> str:
        return (
            self.truths[part]
            if lifeline == self._me
            else self._bit("record", self._me, lifeline, part)
        )

    def heard(self, seen: int) -> str:
        told = FALSE if self._sender is None else self._bit("old", self._sender, seen)
        return smtlib.either(self.before(seen), told)
