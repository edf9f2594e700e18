"""Runtime enforcement: a conversation's events, given to the guards as they happen.

There is one monitor state for each lifeline, advanced by the guards' pure step function. A call is
judged by taking the step and reading its verdicts. The new state is kept only if they hold, so a
denied call leaves no event, and cannot make `once event == "approve"` true.
"""

import contextlib
import threading
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, NoReturn, ParamSpec, Self, TypeVar

from hitherto.guards import wire
from hitherto.guards.conversation import saving
from hitherto.guards.conversation.events import EventMapper, OpenCall
from hitherto.guards.conversation.hooks import Hooks
from hitherto.guards.conversation.migration import Place
from hitherto.guards.conversation.policy import Policy
from hitherto.guards.errors import Denied, StampError, Violation
from hitherto.guards.explanation import MonitorExplainer
from hitherto.guards.monitor import Handler
from hitherto.guards.stamps import Stamp, checked_in_turn, trace_line, without_records
from hitherto.guards.state import (
    CELLS,
    COUNT,
    KNOWN,
    SOUND,
    TRUTHS,
    Known,
    State,
    first_numbered,
    outlook_of,
    with_count,
)
from hitherto.values.encoding import as_seen
from hitherto_spec import chat
from hitherto_spec.errors import BadValue, GuardError, HithertoError

# A conversation's monitors are kept, saved and copied together, so none can restart apart from the
# others. Unless their stamps leave it, they need no identity of their own. Saved states hold this.
SHARED_IDENTITY = "chat"

_FEW = 16  # earlier states that may lie about before those that nobody knows are dropped

_P = ParamSpec("_P")
_T = TypeVar("_T")


class _Untold(NamedTuple):
    """An event that the hooks have yet to hear of."""

    lifeline: str
    state: State
    values: dict[str, Any] | None
    stamps: Sequence[Stamp]
    violates: bool


class Conversation(EventMapper[Stamp]):
    """The monitors of the user, the tools and each agent. Get one from `Guards.conversation`.

    Only a call can be denied. Any other event has already happened, so an invariant that fails
    there is given to `on_violation`. A value outside its declared type raises GuardError.
    """

    floor = 0  # each lifeline's next event gets a higher number than this

    def __init__(
        self, policy: Policy, hooks: Hooks, *, run: str = "", identity: str = SHARED_IDENTITY
    ) -> None:
        """One whose stamps go out needs a new `identity`."""
        # If nothing reads it, a long result need not be parsed.
        parses = "result_json" in policy.compiled.plan.variables
        super().__init__(policy.lifeline, policy.tool_lifeline, parses_results=parses)
        self.run = run
        self.policy = policy
        self.hooks = hooks
        self._plan = policy.compiled.plan
        self._identity = identity
        self._lock = threading.RLock()
        self._states: dict[str, State] = {}
        self._saved: dict[str, str] = {}  # the text of each state that has not changed since
        self._waiting: dict[tuple[str, int], OpenCall[Stamp]] = {}  # by their events
        # From these, an edited `@A(f)` is worked out for a lifeline that knows only an older event.
        self._earlier: dict[Place, State] = {}
        self._untold: list[_Untold] = []

    def __repr__(self) -> str:
        return f"<Conversation of run {self.run!r}>"

    def __reduce__(self) -> NoReturn:
        raise TypeError("to store a conversation, use save() and guards.resume()")

    # What users call. Each is atomic, so threads can share a conversation.

    def user(self, text: str) -> None:
        """A person has written `text`."""
        self._whole(super().user, _text(text))

    def reply(self, text: str) -> None:
        """The agent has written `text` to the person."""
        self._whole(super().reply, _text(text))

    def call(self, tool: str, args: Any = None, *, id: str | None = None) -> OpenCall[Stamp]:
        """Counts a call that is about to be made. Raises Denied, and then counts nothing.

        `id` is yours, to find the call among `waiting`.
        """
        if not isinstance(tool, str) or not isinstance(id, str | None):
            raise TypeError("a tool's name and a call's id are strings")
        with self._lock:
            call, denied = self.admit(str.__str__(tool), {} if args is None else args, id)
        if denied is not None:
            self.hooks.report(denied)
            if call is None:
                raise denied
        assert call is not None
        return call

    def answer(
        self,
        call: OpenCall[Stamp],
        result: Any,
        *,
        failed: bool = False,
        result_json: Any = chat.FROM_RESULT,
    ) -> None:
        """The tool has answered. `result_json` is its structured content, if that is apart."""
        self._whole(self._answer, call, result, bool(failed), result_json)

    @property
    def waiting(self) -> list[OpenCall[Stamp]]:
        """The calls that have no answer yet, oldest first."""
        with self._lock:
            return list(self._waiting.values())

    def abandon(self, call: OpenCall[Stamp]) -> None:
        """It will get no answer. Its own event stays."""
        with self._lock:
            if (own := self._own(call)) is not None:
                del self._waiting[own.caller, own.sent.index]

    def save(self) -> str:
        """The whole state as ASCII text, for `Guards.resume`."""
        with self._lock:
            head = (self.run, self._identity, self.speaker, self.context)
            self._drop_unknown()
            kept = self._earlier.items()
            earlier = [wire.save(self._plan, self._stamp(at, one), one) for (at, _), one in kept]
            return saving.dump(self.policy, *head, self.saved_monitors(), self.waiting, earlier)

    # What front ends build on.

    @classmethod
    def resume(cls, saved: saving.Saved, policy: Policy, hooks: Hooks) -> "Conversation":
        """Raises StampError if it is damaged, or if these guards need a past that it lacks."""
        conversation = cls(policy, hooks, run=saved.run, identity=saved.identity)
        conversation._states, conversation._earlier, waiting = saving.past(saved, policy)
        conversation._waiting = {(call.caller, call.sent.index): call for call in waiting}
        conversation.speaker, conversation.context = saved.speaker, saved.context
        return conversation

    def saved_monitors(self) -> dict[str, str]:
        plan = self.policy.compiled.plan
        for lifeline, state in self._states.items():
            if lifeline not in self._saved:
                self._saved[lifeline] = wire.save(plan, self.stamp(lifeline), state)
        return dict(self._saved)

    def copy(self, hooks: Hooks | None = None) -> Self:
        """As `save` and `resume` would give. States are immutable, so it is cheap."""
        twin = type(self)(self.policy, hooks or self.hooks, run=self.run, identity=self._identity)
        twin.speaker, twin._states, twin._saved = self.speaker, {**self._states}, {**self._saved}
        twin._context, twin._informed = self._context, self._informed
        twin._waiting, twin._earlier = {**self._waiting}, {**self._earlier}
        twin.floor = self.floor
        return twin

    def outlook(self) -> str:
        """Two conversations of one policy that are equal in this give the same verdicts hereafter.

        It is the state, with the order of each lifeline's event numbers in place of the numbers.
        """
        knowledge, watched = self._knowledge(), len(self._plan.watched)
        counts = [sorted({0, *(known[slot][0] for known in knowledge)}) for slot in range(watched)]
        ranked = [
            [
                (counts[slot].index(one[0]), *map(outlook_of, one[1:]))
                for slot, one in enumerate(known[:watched])
            ]
            + list(known[watched:])
            for known in knowledge
        ]
        states = [
            (
                name,
                state[COUNT + 1 : CELLS],
                [*map(outlook_of, state[CELLS] if state[CELLS:] else ())],
            )
            for name, state in sorted(self._states.items())
        ]
        calls = [(call.caller, call.tool, call.args, call.id) for call in self._waiting.values()]
        return repr((self.speaker, self._context, states, calls, ranked))

    def admit(
        self, tool: str, args: Any, id_: str | None = None, *, copied: bool = False
    ) -> tuple[OpenCall[Stamp] | None, Denied | None]:
        """The call if it may go ahead, and its denial, which nobody has been told of yet.

        `copied` arguments are a value that nobody will change.
        """
        verdict = (
            self._whole(self._call, tool, args, id_, False)
            if copied
            else self.try_call(tool, args, id_)
        )
        if not isinstance(verdict, Denied):
            return verdict, None
        if not self.hooks.observes:
            return None, verdict
        with contextlib.suppress(GuardError):
            return self.count_call(tool, args, id_), verdict
        nothing = Stamp(self.run, self.speaker, 0, "", ())
        return OpenCall(self.speaker, tool, args, nothing, id_), verdict

    @property
    def lifelines(self) -> list[str]:
        """Those that have had an event."""
        return list(self._states)

    def stamp(self, lifeline: str) -> Stamp:
        """That of the lifeline's latest event."""
        return self._stamp(lifeline, self.state(lifeline))

    def state(self, lifeline: str) -> State:
        return self._states.get(lifeline) or self.policy.compiled.start(lifeline, self._identity)

    def hand_to(self, agent: str) -> None:
        """Makes `agent` the speaker. It receives all that the last one knows."""
        if (last := self.speaker) != agent and last in self._states:
            self._whole(self._hear, agent, self.stamp(last))
        self.speaker = agent

    def receive(self, stamps: Sequence[Stamp]) -> None:
        """The speaker hears from outside, by stamps that its guards decoded. Raises StampError."""
        for stamp in stamps:
            if stamp.run != self.run:
                raise StampError(f"the stamp is from run `{stamp.run}`, not from `{self.run}`")
        self._whole(self._receive_all, stamps)

    def _receive_all(self, stamps: Sequence[Stamp]) -> None:
        values = self._with_context(self.speaker, None)
        incoming = checked_in_turn(self._plan, self.state(self.speaker)[KNOWN], stamps)
        self._keep(self.speaker, self._step(self.speaker, "", values, incoming), values, stamps)
        self._inform(self.speaker)

    def news_in(self, stamp: Stamp) -> Stamp:
        """`stamp`, less its word on this speaker and its tools, whose events may have been undone.

        Others know of those only from here, so nothing else is lost.
        """
        own = (self.speaker, self.policy.tool_lifeline)
        return without_records(self._plan, stamp, own, self._identity)

    def try_call(
        self, tool: str, args: Any, id_: str | None = None, *, happened: bool = False
    ) -> OpenCall[Stamp] | Denied:
        # The answer's event reads them again, by when the caller or the tool may have changed them.
        try:
            own = as_seen(args) if "args" in self.policy.compiled.plan.variables else {}
        except BadValue as error:
            unfit = GuardError(f"cannot set `args`: {error.message}", hint=error.hint)
            if happened:
                raise unfit from None
            return self.denial(tool, args, unfit.message)
        call = self._whole(self._call, tool, own, id_, happened)
        if isinstance(call, Denied):
            call.arguments = args
        return call

    # Steps.

    def _whole(self, step: Callable[_P, _T], *args: _P.args, **options: _P.kwargs) -> _T:
        """All of a step's events, or none (V10). The hooks come last, since one may raise."""
        with self._lock:
            before = self._states.copy(), self._informed
            try:
                result = step(*args, **options)
            except BaseException:
                self._states, self._informed = before
                self._saved.clear()
                self._untold.clear()
                raise
            if self._earlier and len(self._earlier) > _FEW * (1 + len(self._waiting)):
                self._drop_unknown()
            if self._untold:
                self._tell()
            return result

    def _call(
        self, tool: str, args: Any, id_: str | None, happened: bool
    ) -> OpenCall[Stamp] | Denied:
        call = super().try_call(tool, args, id_, happened=happened)
        if not isinstance(call, Denied):
            if self._untold and not happened:  # if a hook raises, the call will not be made
                self._tell()
            self._waiting[call.caller, call.sent.index] = call
        return call

    def _answer(self, call: OpenCall[Stamp], result: Any, failed: bool, result_json: Any) -> None:
        if (own := self._own(call)) is not None:
            super().answer(own, result, failed=failed, result_json=result_json)
            del self._waiting[own.caller, own.sent.index]
        elif call.sent.index:  # or else it was only observed, and could not be counted
            raise HithertoError(f"this call of `{call.tool}` is not waiting for an answer")

    def _own(self, call: OpenCall[Stamp]) -> OpenCall[Stamp] | None:
        """The one that waits here. `call` may be from before a save, or from a copy."""
        if not isinstance(call, OpenCall):
            raise TypeError(f"expected what `call` returned, not a {type(call).__name__}")
        own = self._waiting.get((call.caller, call.sent.index))
        is_same = own and (own.tool, own.id, self.run) == (call.tool, call.id, call.sent.run)
        return own if is_same else None

    def _set_context(self, given: object) -> None:
        with self._lock:
            super()._set_context(given)

    def _tell(self) -> None:
        untold, self._untold = self._untold, []
        if (record := self.hooks.record) is not None:
            for lifeline, state, values, stamps, _ in untold:
                record(trace_line(self._plan, self.run, lifeline, state, values or (), stamps))
        for one in untold:
            if one.violates and self.hooks.on_violation is not None:
                self._report(one.lifeline, one.state, self.hooks.on_violation)

    def _knowledge(self) -> list[Known]:
        states = [self._states[name][KNOWN] for name in sorted(self._states)]
        return states + [call.sent._known for call in self._waiting.values()]

    def _drop_unknown(self) -> None:
        if self._earlier:
            slots, knowledge = self.policy.compiled.slots.items(), self._knowledge()
            held = {(name, known[slot][0]) for known in knowledge for name, slot in slots}
            self._earlier = {place: one for place, one in self._earlier.items() if place in held}

    # Events.

    def _send(
        self,
        lifeline: str,
        to: str,
        label: str,
        values: dict[str, Any],
        received: Stamp | None = None,
    ) -> Stamp:
        stamps, known = ((), ()) if received is None else ((received,), (received._known,))
        return self._keep(lifeline, self._step(lifeline, label, values, known), values, stamps)

    def _receive(self, lifeline: str, received: Stamp, values: dict[str, Any] | None) -> None:
        state = self._step(lifeline, "", values, (received._known,))
        self._keep(lifeline, state, values, (received,))

    def _send_call(self, tool: str, values: dict[str, Any], happened: bool) -> Stamp | Denied:
        try:
            state = self._step(self.speaker, tool, values, ())
        except GuardError as error:
            if happened:  # to go on without it, a guard would go by an older call
                raise
            denied = self.denial(tool, values["args"], error.message)
            if "`context" in error.message:
                denied.for_model = "the application's `context` does not fit the guards"
            return denied
        if not happened and (names := self._failing(tool, state)):
            denied = self.denial(
                tool, values["args"], self._explain(self.speaker, state, names), names
            )
            if "context" in self._plan.variables:
                denied.for_model = self._explain(self.speaker, state, names, hidden="context")
            return denied
        # When observing, what is wrong with a call is told as its denial.
        return self._keep(self.speaker, state, values, (), quietly=self.hooks.observes)

    def _failing(self, tool: str, state: State) -> tuple[str, ...]:
        policy, caller = self.policy, self.speaker
        guard = policy.guarded.get(tool) if caller == policy.lifeline else None
        if state[SOUND] and guard is None:
            return ()
        program = policy.compiled.program(caller)
        asked = dict.fromkeys([*program.invariants, *([] if guard is None else [guard])])
        return tuple(name for name in asked if not state[TRUTHS][program.verdicts[name]])

    def denial(self, tool: str, args: Any, reason: str, names: tuple[str, ...] = ()) -> Denied:
        where: dict[str, Any] = {"run": self.run, "lifeline": self.speaker}
        rules = self.policy.rules(names)
        return Denied(reason, names=names, tool=tool, arguments=args, rules=rules, **where)

    def _step(
        self, lifeline: str, label: str, values: dict[str, Any] | None, incoming: Iterable[Known]
    ) -> State:
        # The step takes the variables that the guards read or declare, and ignores the others.
        state = self._states.get(lifeline) or self.state(lifeline)
        step = self.policy.steps[lifeline]
        if self.floor > state[COUNT] > 0:
            state = with_count(state, self._plan.watched.get(lifeline), self.floor)
        if self._plan.has_cells and self._plan.is_timed(lifeline):
            now = self.hooks.clock() if self.time is None else self.time
            state = step(state, values, label, incoming, now)
        else:
            state = step(state, values, label, incoming)
        if state[COUNT] <= self.floor:  # afterwards, since a step knows a first event by its count
            return first_numbered(state, self._plan.watched.get(lifeline), self.floor + 1)
        return state

    def _keep(
        self,
        lifeline: str,
        state: State,
        values: dict[str, Any] | None,
        stamps: Sequence[Stamp],
        *,
        quietly: bool = False,
    ) -> Stamp:
        if lifeline in self.policy.quoted and (last := self._states.get(lifeline)):
            self._earlier[lifeline, last[COUNT]] = last
        self._states[lifeline] = state
        self._saved.pop(lifeline, None)
        violates = not (state[SOUND] or quietly)
        if violates or self.hooks.record is not None:
            self._untold.append(_Untold(lifeline, state, values, stamps, violates))
        return self._stamp(lifeline, state)

    def _stamp(self, lifeline: str, state: State) -> Stamp:
        return Stamp(self.run, lifeline, state[COUNT], self._plan.digest, state[KNOWN])

    def _report(self, lifeline: str, state: State, on_violation: Handler) -> None:
        for name, slot in self.policy.compiled.program(lifeline).invariants.items():
            if not state[TRUTHS][slot]:
                reason, index = self._explain(lifeline, state, [name]), state[COUNT]
                found = Violation(reason, name=name, run=self.run, lifeline=lifeline, index=index)
                if "context" in self._plan.variables:
                    found.for_model = self._explain(lifeline, state, [name], hidden="context")
                on_violation(found)

    def _explain(self, lifeline: str, state: State, names: Sequence[str], hidden: str = "") -> str:
        explainer = MonitorExplainer(self.policy.compiled, lifeline, state, hidden)
        return "\n".join(explainer.explanation_of(name, None) for name in names)


def _text(given: object) -> str:
    if not isinstance(given, str):
        raise TypeError(f"a message's text is a string, not a {type(given).__name__}")
    return given
