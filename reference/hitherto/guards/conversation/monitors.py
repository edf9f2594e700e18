"""Runtime enforcement: a conversation's events, given to the guards as they happen.

There is one monitor state for each lifeline, advanced by the guards' pure step function. A call is
judged by taking the step and reading its verdicts. The new state is kept only if they hold, so a
denied call leaves no event, and cannot make `once event == "approve"` true.
"""

import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from hitherto.guards import wire
from hitherto.guards.conversation.events import Denial, EventMapper
from hitherto.guards.errors import StampError, Violation
from hitherto.guards.explanation import MonitorExplainer
from hitherto.guards.guards import Guards
from hitherto.guards.monitor import Handler, Recorder
from hitherto.guards.stamps import Stamp, checked_in_turn, trace_line
from hitherto.guards.state import COUNT, KNOWN, SOUND, TRUTHS, State
from hitherto_spec import chat
from hitherto_spec.errors import GuardError
from hitherto_spec.guards import syntax
from hitherto_spec.guards.declarations import check_lifeline

# A conversation's monitors are kept, saved and copied together, so none can restart apart from the
# others. Unless their stamps leave it, they need no identity of their own. Saved states hold this.
_SHARED_IDENTITY = "chat"
_log = logging.getLogger("hitherto")


class Policy:
    """What one agent's calls are held to: the invariants, and for some tools a named guard."""

    def __init__(
        self,
        guards: Guards,
        lifeline: str,
        guarded: Mapping[str, str],
        tool_lifeline: str = chat.TOOL,
    ) -> None:
        self.compiled = guards._compiled
        self.lifeline = lifeline
        self.guarded = dict(guarded)
        self.tool_lifeline = tool_lifeline

    @classmethod
    def checked(
        cls, guards: Guards, lifeline: str | None, guarded: Mapping[str, str] | None
    ) -> "Policy":
        """From a user's options. Raises GuardError if they do not fit the guards."""
        if not isinstance(guards, Guards):
            raise TypeError("`guards` come from Guards.load(path) or Guards.parse(text)")
        policy = cls(guards, chat.ASSISTANT if lifeline is None else lifeline, guarded or {})
        for name in (chat.USER, policy.lifeline, chat.TOOL):
            require_lifeline(guards, name)
        if policy.lifeline in (chat.USER, chat.TOOL):
            raise GuardError(f"`{policy.lifeline}` cannot be an agent's lifeline")
        for name in policy.guarded.values():
            require_guard(guards, name, policy.lifeline)
        require_checks(guards, lifeline, bool(policy.guarded))
        return policy

    def is_agent(self, name: str) -> bool:
        """Whether the guards know an agent by this name."""
        plan = self.compiled.plan
        named = name == self.lifeline or name in plan.lifelines or plan.role(name) is not None
        return named and name not in (chat.USER, self.tool_lifeline)


def require_lifeline(guards: Guards, name: str, mend: str = "") -> None:
    """`mend` is a hint, with {} for the lifeline that was probably meant."""
    plan = guards._compiled.plan
    check_lifeline(plan.lifelines, name)
    if meant := plan.mistaken_for(name):
        message = f"the guards name `{meant}`, and `{name}` is another lifeline"
        raise GuardError(message, hint=mend.format(meant))


def require_guard(guards: Guards, name: str, lifeline: str) -> None:
    if name not in guards._compiled.program(lifeline).verdicts:
        raise guards._compiled.cannot_ask(name, lifeline)


def require_checks(guards: Guards, lifeline: str | None, guarded: bool) -> None:
    """Refuses a caller whose calls nothing would check, unless it is there for others to watch."""
    plan, name = guards._compiled.plan, chat.ASSISTANT if lifeline is None else lifeline
    if guarded or guards._compiled.program(name).invariants:
        return
    tested = {part.formula.lifeline for part in plan.parts if isinstance(part.formula, syntax.On)}
    if lifeline is not None and lifeline in {*plan.watched, *tested, *plan.lifelines}:
        return
    hint = 'add one, or give `guarded={"TOOL": "GUARD"}`, or the agent\'s `lifeline=`'
    if others := sorted({one.at for one in plan.asked.values() if one.at} - {name}):
        hint += f" (the guards are asked at {', '.join(others)})"
    if lifeline is not None:
        hint += "; if it is only to be watched, declare it in the file's `lifelines`"
    raise GuardError(f"no invariant is asked at {name}, so no call would be checked", hint=hint)


def compared_labels(formulas: Iterable[syntax.Formula], *, remote: bool) -> Iterator[str]:
    """The strings that these atoms compare `event` with; with `remote`, also `@X.event`.

    One that is no tool's name may be a misspelling, which would leave the real tool unguarded.
    """
    for formula in formulas:
        if not isinstance(formula, syntax.Compare):
            continue
        for one, other in ((formula.left, formula.right), (formula.right, formula.left)):
            term = one.term if remote and isinstance(one, syntax.Remote) else one
            if isinstance(term, syntax.Label) and isinstance(other, syntax.Literal):
                values = other.value if isinstance(other.value, list) else [other.value]
                yield from (value for value in values if isinstance(value, str))


class Conversation(EventMapper[Stamp]):
    """The monitors of the user, the tools and each agent.

    Only a call can be denied. Any other event has already happened, so an invariant that fails
    there is given to `on_violation`. A value outside its declared type raises GuardError.
    """

    def __init__(
        self,
        policy: Policy,
        on_violation: Handler | None = None,
        *,
        run: str = "",
        identity: str = _SHARED_IDENTITY,
        record: Recorder | None = None,
    ) -> None:
        """One whose stamps go out needs a new `identity`. `record` gets each event's trace line."""
        # If nothing reads it, a long result need not be parsed.
        parses = "result_json" in policy.compiled.plan.variables
        super().__init__(policy.lifeline, policy.tool_lifeline, parses_results=parses)
        self.run = run
        self._policy = policy
        self._digest = policy.compiled.plan.digest
        self._identity = identity
        self._on_violation: Handler | None = on_violation or _warn
        self._record = record
        self._states: dict[str, State] = {}
        self._saved: dict[str, str] = {}  # the text of each state that has not changed since

    def restore(self, speaker: str, saved: Mapping[str, str]) -> None:
        """Raises StampError if `saved` is damaged, or from other guards."""
        compiled = self._policy.compiled
        self._states = {name: wire.restore(compiled, text)[1] for name, text in saved.items()}
        self.speaker, self._saved = speaker, dict(saved)

    def save(self) -> dict[str, str]:
        """Each lifeline's saved monitor. Calls that are open are not in it."""
        plan = self._policy.compiled.plan
        for lifeline, state in self._states.items():
            if lifeline not in self._saved:
                self._saved[lifeline] = wire.save(plan, self.stamp(lifeline), state)
        return dict(self._saved)

    def copy(self, *, quiet: bool = False) -> "Conversation":
        """As `save` and `restore` would give. A `quiet` one reports and records nothing."""
        twin = Conversation(self._policy, run=self.run, identity=self._identity)
        twin.speaker, twin._states, twin._saved = self.speaker, {**self._states}, {**self._saved}
        twin._on_violation = None if quiet else self._on_violation
        twin._record = None if quiet else self._record
        return twin

    def stamp(self, lifeline: str) -> Stamp:
        """That of the lifeline's latest event."""
        state = self._state(lifeline)
        return Stamp(self.run, lifeline, state[COUNT], self._digest, state[KNOWN])

    def hand_to(self, agent: str) -> None:
        """Makes `agent` the speaker. It receives all that the last one knows."""
        last, self.speaker = self.speaker, agent
        if last != agent and last in self._states:
            self._receive(agent, self.stamp(last))

    def receive(self, stamps: Sequence[Stamp]) -> None:
        """The speaker hears from outside, by stamps that its guards decoded. Raises StampError."""
        for stamp in stamps:
            if stamp.run != self.run:
                raise StampError(f"the stamp is from run `{stamp.run}`, not from `{self.run}`")
        self._keep(self.speaker, self._step(self.speaker, "", None, stamps), None, stamps)

    def _send(
        self,
        lifeline: str,
        to: str,
        label: str,
        values: dict[str, Any],
        received: Stamp | None = None,
    ) -> Stamp:
        stamps = () if received is None else (received,)
        return self._keep(lifeline, self._step(lifeline, label, values, stamps), values, stamps)

    def _receive(self, lifeline: str, received: Stamp) -> None:
        self._keep(lifeline, self._step(lifeline, "", None, (received,)), None, (received,))

    def _send_call(self, tool: str, values: dict[str, Any], happened: bool) -> Stamp | Denial:
        try:
            state = self._step(self.speaker, tool, values, ())
        except GuardError as error:
            if happened:  # to go on without it, a guard would go by an older call
                raise
            return Denial(error.message)
        if not happened and (denial := self._judge(tool, state)):
            return denial
        return self._keep(self.speaker, state, values, ())

    def _judge(self, tool: str, state: State) -> Denial | None:
        policy, caller = self._policy, self.speaker
        guard = policy.guarded.get(tool) if caller == policy.lifeline else None
        if state[SOUND] and guard is None:
            return None
        program = policy.compiled.program(caller)
        asked = dict.fromkeys([*program.invariants, *([] if guard is None else [guard])])
        if failed := tuple(name for name in asked if not state[TRUTHS][program.verdicts[name]]):
            return Denial("\n".join(self._explain(caller, state, name) for name in failed), failed)
        return None

    def _state(self, lifeline: str) -> State:
        return self._states.get(lifeline) or self._policy.compiled.start(lifeline, self._identity)

    def _step(
        self, lifeline: str, label: str, values: dict[str, Any] | None, stamps: Sequence[Stamp]
    ) -> State:
        # The step takes the variables that the guards read or declare, and ignores the others.
        step = self._policy.compiled.program(lifeline).step
        state = self._states.get(lifeline) or self._state(lifeline)
        plan = self._policy.compiled.plan
        incoming = checked_in_turn(plan, state[KNOWN], stamps) if stamps else ()
        return step(state, values, label, incoming)

    def _keep(
        self, lifeline: str, state: State, values: dict[str, Any] | None, stamps: Sequence[Stamp]
    ) -> Stamp:
        self._states[lifeline] = state
        self._saved.pop(lifeline, None)
        if self._record is not None:
            plan = self._policy.compiled.plan
            self._record(trace_line(plan, self.run, lifeline, state, values or (), stamps))
        if not state[SOUND] and self._on_violation is not None:
            self._report(lifeline, state, self._on_violation)
        return Stamp(self.run, lifeline, state[COUNT], self._digest, state[KNOWN])

    def _report(self, lifeline: str, state: State, on_violation: Handler) -> None:
        for name, slot in self._policy.compiled.program(lifeline).invariants.items():
            if not state[TRUTHS][slot]:
                reason, index = self._explain(lifeline, state, name), state[COUNT]
                on_violation(
                    Violation(reason, name=name, run=self.run, lifeline=lifeline, index=index)
                )

    def _explain(self, lifeline: str, state: State, name: str) -> str:
        return MonitorExplainer(self._policy.compiled, lifeline, state).explanation_of(name, None)


def _warn(violation: Violation) -> None:
    _log.warning("%s", violation)
