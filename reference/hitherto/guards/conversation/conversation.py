"""Runtime enforcement: a conversation's events, given to the guards as they happen.

There is one monitor state for each lifeline, advanced by the guards' pure step function. A call is
judged by taking the step and reading its verdicts. The new state is kept only if they hold, so a
denied call leaves no event, and cannot make `once event == "approve"` true.
"""

import contextlib
import threading
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NoReturn

from hitherto.guards import wire
from hitherto.guards.conversation import saving
from hitherto.guards.conversation.events import EventMapper, OpenCall
from hitherto.guards.conversation.hooks import Hooks
from hitherto.guards.conversation.policy import Policy
from hitherto.guards.errors import Denied, StampError, Violation
from hitherto.guards.explanation import MonitorExplainer
from hitherto.guards.monitor import Handler
from hitherto.guards.stamps import Stamp, checked_in_turn, trace_line
from hitherto.guards.state import COUNT, KNOWN, SOUND, TRUTHS, Known, State
from hitherto.values.encoding import as_seen
from hitherto_spec import chat
from hitherto_spec.errors import BadValue, GuardError, HithertoError

# A conversation's monitors are kept, saved and copied together, so none can restart apart from the
# others. Unless their stamps leave it, they need no identity of their own. Saved states hold this.
SHARED_IDENTITY = "chat"


class Conversation(EventMapper[Stamp]):
    """The monitors of the user, the tools and each agent. Get one from `Guards.conversation`.

    Only a call can be denied. Any other event has already happened, so an invariant that fails
    there is given to `on_violation`. A value outside its declared type raises GuardError.
    """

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

    def __repr__(self) -> str:
        return f"<Conversation of run {self.run!r}>"

    def __reduce__(self) -> NoReturn:
        raise TypeError("to store a conversation, use save() and guards.resume()")

    # What users call. Each is atomic, so threads can share a conversation.

    def user(self, text: str) -> None:
        """A person has written `text`."""
        with self._lock:
            super().user(_text(text))

    def reply(self, text: str) -> None:
        """The agent has written `text` to the person."""
        with self._lock:
            super().reply(_text(text))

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
        if not isinstance(call, OpenCall):
            raise TypeError(f"expected what `call` returned, not a {type(call).__name__}")
        if not call.sent.index:  # it was only observed, and could not be counted
            return
        with self._lock:
            own = self._waiting.get(key := (call.caller, call.sent.index))
            if own is None or own.tool != call.tool or call.sent.run != self.run:
                raise HithertoError(f"this call of `{call.tool}` is not waiting for an answer")
            super().answer(own, result, failed=bool(failed), result_json=result_json)
            del self._waiting[key]

    @property
    def waiting(self) -> list[OpenCall[Stamp]]:
        """The calls that have no answer yet, oldest first."""
        with self._lock:
            return list(self._waiting.values())

    def abandon(self, call: OpenCall[Stamp]) -> None:
        """It will get no answer. Its own event stays."""
        with self._lock:
            self._waiting.pop((call.caller, call.sent.index), None)

    def save(self) -> str:
        """The whole state as ASCII text, for `Guards.resume`."""
        with self._lock:
            head = (self.run, self._identity, self.speaker, self.context)
            return saving.dump(self.policy, *head, self.saved_monitors(), self.waiting)

    # What front ends build on.

    @classmethod
    def resume(cls, saved: saving.Saved, policy: Policy, hooks: Hooks) -> "Conversation":
        """Raises StampError if it is damaged, or if these guards need a past that it lacks."""
        conversation = cls(policy, hooks, run=saved.run, identity=saved.identity)
        conversation._states, waiting = saving.states(saved, policy)
        conversation._waiting = {(call.caller, call.sent.index): call for call in waiting}
        conversation.speaker, conversation.context = saved.speaker, saved.context
        return conversation

    def saved_monitors(self) -> dict[str, str]:
        plan = self.policy.compiled.plan
        for lifeline, state in self._states.items():
            if lifeline not in self._saved:
                self._saved[lifeline] = wire.save(plan, self.stamp(lifeline), state)
        return dict(self._saved)

    def restore_monitors(self, speaker: str, saved: Mapping[str, str]) -> None:
        """Raises StampError if `saved` is damaged, or from other guards."""
        compiled = self.policy.compiled
        self._states = {name: wire.restore(compiled, text)[1] for name, text in saved.items()}
        self.speaker, self._saved = speaker, dict(saved)

    def copy(self, hooks: Hooks | None = None) -> "Conversation":
        """As `save` and `resume` would give. States are immutable, so it is cheap."""
        twin = Conversation(self.policy, hooks or self.hooks, run=self.run, identity=self._identity)
        twin.speaker, twin._states, twin._saved = self.speaker, {**self._states}, {**self._saved}
        twin._context, twin._informed = self._context, self._informed
        twin._waiting = {**self._waiting}
        return twin

    def admit(
        self, tool: str, args: Any, id_: str | None = None
    ) -> tuple[OpenCall[Stamp] | None, Denied | None]:
        """The call if it may go ahead, and its denial, which nobody has been told of yet."""
        verdict = self.try_call(tool, args, id_)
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
        last, self.speaker = self.speaker, agent
        if last != agent and last in self._states:
            self._hear(agent, self.stamp(last))

    def receive(self, stamps: Sequence[Stamp]) -> None:
        """The speaker hears from outside, by stamps that its guards decoded. Raises StampError."""
        for stamp in stamps:
            if stamp.run != self.run:
                raise StampError(f"the stamp is from run `{stamp.run}`, not from `{self.run}`")
        values = self._with_context(self.speaker, None)
        incoming = checked_in_turn(self._plan, self.state(self.speaker)[KNOWN], stamps)
        self._keep(self.speaker, self._step(self.speaker, "", values, incoming), values, stamps)
        self._inform(self.speaker)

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
        call = super().try_call(tool, own, id_, happened=happened)
        if isinstance(call, Denied):
            call.arguments = args
        else:
            self._waiting[call.caller, call.sent.index] = call
        return call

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
        return Denied(
            reason, names=names, tool=tool, arguments=args, run=self.run, lifeline=self.speaker
        )

    def _step(
        self, lifeline: str, label: str, values: dict[str, Any] | None, incoming: Iterable[Known]
    ) -> State:
        # The step takes the variables that the guards read or declare, and ignores the others.
        state = self._states.get(lifeline) or self.state(lifeline)
        return self.policy.steps[lifeline](state, values, label, incoming)

    def _keep(
        self,
        lifeline: str,
        state: State,
        values: dict[str, Any] | None,
        stamps: Sequence[Stamp],
        *,
        quietly: bool = False,
    ) -> Stamp:
        self._states[lifeline] = state
        self._saved.pop(lifeline, None)
        if (record := self.hooks.record) is not None:
            plan = self.policy.compiled.plan
            record(trace_line(plan, self.run, lifeline, state, values or (), stamps))
        if not (state[SOUND] or quietly) and self.hooks.on_violation is not None:
            self._report(lifeline, state, self.hooks.on_violation)
        return self._stamp(lifeline, state)

    def _stamp(self, lifeline: str, state: State) -> Stamp:
        return Stamp(self.run, lifeline, state[COUNT], self._plan.digest, state[KNOWN])

    def _report(self, lifeline: str, state: State, on_violation: Handler) -> None:
        for name, slot in self.policy.compiled.program(lifeline).invariants.items():
            if not state[TRUTHS][slot]:
                reason, index = self._explain(lifeline, state, [name]), state[COUNT]
                on_violation(
                    Violation(reason, name=name, run=self.run, lifeline=lifeline, index=index)
                )

    def _explain(self, lifeline: str, state: State, names: Sequence[str], hidden: str = "") -> str:
        explainer = MonitorExplainer(self.policy.compiled, lifeline, state, hidden)
        return "\n".join(explainer.explanation_of(name, None) for name in names)


def _text(given: object) -> str:
    if not isinstance(given, str):
        raise TypeError(f"a message's text is a string, not a {type(given).__name__}")
    return given
