"""The monitor of one lifeline: a state, and the effects around its pure step."""

import inspect
import os
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NoReturn, TypeAlias

from hitherto.guards import lineage, wire
from hitherto.guards.admission import as_dict, refuse_kept_names
from hitherto.guards.compiled import Compiled
from hitherto.guards.compiler import Program
from hitherto.guards.envelope import STAMP
from hitherto.guards.errors import StampError, Violation
from hitherto.guards.explanation import MonitorExplainer
from hitherto.guards.plan import Plan
from hitherto.guards.stamps import Stamp, checked_in_turn, trace_line
from hitherto.guards.state import (
    COUNT,
    KNOWN,
    TRUTHS,
    Known,
    State,
    with_identity,
)
from hitherto.values.encoding import json_form
from hitherto_spec.errors import GuardError
from hitherto_spec.guards.declarations import undeclared

Values: TypeAlias = Mapping[str, object] | None
Recorder: TypeAlias = Callable[[dict[str, Any]], object]
Handler: TypeAlias = Callable[[Violation], object]
Clock: TypeAlias = Callable[[], float]
_Cause: TypeAlias = Stamp | list[Stamp] | str | None  # what was received, or the guard decided

_era = object()  # another after each `os.fork`, which copies every monitor


def _begin_era() -> None:
    global _era
    _era = object()


if hasattr(os, "register_at_fork"):  # Windows has no fork
    os.register_at_fork(after_in_parent=_begin_era, after_in_child=_begin_era)


class Monitor:
    """Follows one lifeline of one run. Get one from `Guards.monitor` or `Guards.restore`.

    `act`, `send`, `receive` and `decide` are each one event. A refused event changes nothing.
    """

    __slots__ = (
        "_compiled",
        "_declared",
        "_digest",
        "_era",
        "_incarnation",
        "_lifeline",
        "_lock",
        "_on_violation",
        "_record",
        "_run",
        "_slots",
        "_state",
        "_step",
        "_uncopied",
        "_verdicts",
    )

    def __init__(
        self,
        compiled: Compiled,
        run: str,
        lifeline: str,
        state: State,
        record: Recorder | None,
        on_violation: Handler | None,
        clock: Clock | None,
    ) -> None:
        for name, hook in {"record": record, "on_violation": on_violation, "clock": clock}.items():
            if hook is not None and (not callable(hook) or inspect.iscoroutinefunction(hook)):
                raise TypeError(f"`{name}` must be a function, and not an async one")
        program = compiled.program(lifeline)
        self._compiled = compiled
        self._digest = compiled.plan.digest
        self._declared = compiled.declared
        self._slots = compiled.slots
        self._step = _live_step(compiled.plan, program, clock or time.time)
        self._verdicts = program.verdicts
        self._run = run
        self._lifeline = lifeline
        self._state = state
        self._record = record
        self._on_violation = on_violation
        self._lock = threading.RLock()
        self._incarnation = ""  # the first has no name
        self._era = _era
        # The era, while no copy of this monitor can exist. Until then its events need no dates.
        self._uncopied: object = _era

    def __repr__(self) -> str:
        return f"<Monitor of {self._lifeline!r} at #{self._state[COUNT]} in run {self._run!r}>"

    def __reduce__(self) -> NoReturn:
        raise TypeError("a copy of a monitor would fork its lifeline: use save() and restore()")

    def act(self, values: Values = None, event: str = "") -> None:
        """A local event, labelled `event`, that sets `values`."""
        self._advance(values, event, (), None)

    def send(self, values: Values = None, event: str = "") -> Stamp:
        """An event that sends. Put its stamp on the message."""
        state = self._advance(values, event, (), None)
        return Stamp(self._run, self._lifeline, state[1], self._digest, state[0])

    def receive(
        self, stamp: Stamp | Iterable[Stamp], values: Values = None, event: str = ""
    ) -> None:
        """An event that receives one message, or several at once."""
        if type(stamp) is Stamp and stamp.run == self._run and stamp._digest == self._digest:
            slot = self._slots.get(stamp.lifeline)
            # A record with no date always passes `check_sender`.
            if slot is None or "." not in stamp._known[slot][1]:
                self._advance(values, event, (stamp._known,), stamp)
                return
        stamps = self._accepted(stamp)
        self._advance(values, event, self._checked(stamps), stamps)

    def decide(self, name: str) -> bool:
        """A new event, at which the guard `name` is asked."""
        if name not in self._verdicts:
            raise self._compiled.cannot_ask(name, self._lifeline)
        return self._advance(None, "", (), name)[4][self._verdicts[name]]

    def holds(self, name: str) -> bool:
        """Whether a guard or invariant holds at the latest event."""
        state = self._state
        if name not in self._verdicts or not state[1]:
            raise self._no_answer(name)
        return state[4][self._verdicts[name]]

    def why(self, name: str) -> str:
        """The reason for `holds(name)`, from what this lifeline knows."""
        self.holds(name)
        return self._explain(name, self._state)

    @property
    def stamp(self) -> Stamp:
        """The stamp of the latest event. Before the first, it knows nothing."""
        return self._stamp(self._state)

    def save(self) -> str:
        """The whole state as ASCII text, for `Guards.restore`."""
        with self._lock:
            state, self._uncopied = self._state, None
        return wire.save(self._compiled.plan, self._stamp(state), state)

    def _advance(self, values: Any, label: str, incoming: Iterable[Known], cause: _Cause) -> State:
        # The path of every event. Here and in its callers, a state is indexed by plain numbers
        # (see state.py), and the lock is taken without `with`, because both are measurably faster.
        if values is not None:
            if type(values) is not dict:
                values = as_dict(values)
            if self._declared and not self._declared.issuperset(values):
                refuse_kept_names(self._compiled.plan, values)
                name = next(name for name in values if name not in self._declared)
                raise undeclared(self._compiled.plan.source.variables, str(name))
        if type(label) is not str:
            label = _label(label)
        step = self._step
        state = None
        self._lock.acquire()
        try:
            if self._uncopied is _era:
                self._state = state = step(self._state, values, label, incoming)
            else:
                self._state = state = self._dated(step(self._state, values, label, incoming))
            if self._record is not None:
                self._record(self._trace_line(state, values, cause))
        finally:
            self._lock.release()
            if state is not None and not state[5]:  # even if the recorder has failed
                self._report(state)
        return state

    def _reincarnate(self) -> None:
        self._incarnation, self._era, self._uncopied = lineage.new_name(), _era, None

    def _dated(self, state: State) -> State:
        """The state after an event, marked so that no copy's event can pass for it (M9)."""
        layout = self._compiled.plan.watched.get(self._lifeline)
        if layout is None:  # no record is kept of it, so none can lose to another
            return state
        if self._era is not _era:
            self._reincarnate()
        number, identity = state[KNOWN][layout.slot][:2]
        identity = lineage.continued(identity, self._incarnation, number, time.time_ns() // 1000)
        return with_identity(state, layout, identity)

    def _stamp(self, state: State) -> Stamp:
        return Stamp(self._run, self._lifeline, state[COUNT], self._digest, state[KNOWN])

    def _explain(self, name: str, state: State) -> str:
        return MonitorExplainer(self._compiled, self._lifeline, state).explanation_of(name, None)

    def _no_answer(self, name: str) -> GuardError:
        if name not in self._verdicts:
            return self._compiled.cannot_ask(name, self._lifeline)
        return GuardError(
            f"{self._lifeline} has had no event yet, so `{name}` has no value",
            hint="decide() asks at a new event",
        )

    def _accepted(self, given: Any) -> list[Stamp]:
        many = isinstance(given, Iterable) and not isinstance(given, str | bytes | Mapping)
        stamps = list(given) if many else [given]
        for stamp in stamps:
            if not isinstance(stamp, Stamp):
                raise StampError(
                    f"expected a stamp, but got a {type(stamp).__name__}",
                    hint="a stamp comes from send(), or from guards.decode(text)",
                )
            if stamp._digest != self._digest:
                raise wire.other_guards(STAMP)
            if stamp.run != self._run:
                raise StampError(f"the stamp is from run `{stamp.run}`, not from `{self._run}`")
        return stamps

    def _checked(self, stamps: list[Stamp]) -> Iterator[Known]:
        """A generator, so that the state is read during the step, under the lock."""
        yield from checked_in_turn(self._compiled.plan, self._state[KNOWN], stamps)

    def _trace_line(self, state: State, values: Values, cause: _Cause) -> dict[str, Any]:
        stamps = [cause] if isinstance(cause, Stamp) else cause if isinstance(cause, list) else []
        plan = self._compiled.plan
        line = trace_line(plan, self._run, self._lifeline, state, values or (), stamps)
        if isinstance(cause, str):
            line |= {"decide": cause, "result": state[TRUTHS][self._verdicts[cause]]}
        return line

    def _report(self, state: State) -> None:
        for name, slot in self._compiled.program(self._lifeline).invariants.items():
            if not state[TRUTHS][slot]:
                violation = Violation(
                    self._explain(name, state),
                    name=name,
                    run=self._run,
                    lifeline=self._lifeline,
                    index=state[COUNT],
                )
                if self._on_violation is None:
                    raise violation
                self._on_violation(violation)


def _live_step(
    plan: Plan, program: Program, clock: Clock
) -> Callable[[State, Any, str, Iterable[Known]], State]:
    """The program's step, with what only some guards need: the time, and a look at the names."""
    step, timed, variables = program.step, program.timed, frozenset(plan.variables)
    if not (timed or plan.source.kept):
        return step

    def live(state: State, values: Any, label: str, incoming: Iterable[Known]) -> State:
        if values and not variables.issuperset(values):
            refuse_kept_names(plan, values)
        if timed:
            return step(state, values, label, incoming, clock())
        return step(state, values, label, incoming)

    return live


def _label(given: object) -> str:
    label = json_form(given) if isinstance(given, str) else given
    if type(label) is not str:
        raise TypeError(f"an event's label is a string, not a {type(given).__name__}")
    return label
