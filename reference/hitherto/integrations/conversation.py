"""A live conversation's events, as `check` reads them from a transcript (docs/traces.md).

It needs no framework, and is not public. The monitors of all lifelines are kept, saved and copied
together, so none can restart apart from the others, and they need no identity of their own.
"""

import logging
from collections.abc import Mapping
from typing import Any, NamedTuple

from hitherto.guards import wire
from hitherto.guards.errors import Violation
from hitherto.guards.guards import Guards
from hitherto.guards.monitor import Handler
from hitherto.guards.stamps import Stamp
from hitherto.guards.state import COUNT, KNOWN, SOUND, TRUTHS, Known, State
from hitherto.guards.why import PresentArguer
from hitherto_spec import chat
from hitherto_spec.errors import GuardError
from hitherto_spec.guards import syntax
from hitherto_spec.guards.declarations import check_lifeline

__all__: list[str] = []

_IDENTITY = "chat"
_log = logging.getLogger("hitherto")


class Denial(NamedTuple):
    """Why a call may not be made. It has left no event."""

    reason: str


class Asked(NamedTuple):
    """A call that was counted, and waits for its answer."""

    caller: str
    tool: str
    args: Any
    known: Known


class Rules:
    """What one agent's calls are held to: the invariants, and for some tools a named guard."""

    def __init__(
        self,
        guards: Guards,
        lifeline: str | None = None,
        guarded: Mapping[str, str] | None = None,
        on_violation: Handler | None = None,
    ) -> None:
        if not isinstance(guards, Guards):
            raise TypeError("`guards` come from Guards.load(path) or Guards.parse(text)")
        self.compiled = compiled = guards._compiled
        self.lifeline = chat.ASSISTANT if lifeline is None else lifeline
        self.guarded = dict(guarded or {})
        self.on_violation = on_violation or _warn
        for name in (chat.USER, self.lifeline, chat.TOOL):
            check_lifeline(compiled.plan.lifelines, name)
            if meant := compiled.plan.mistaken_for(name):
                raise GuardError(f"the guards name `{meant}`, and `{name}` is another lifeline")
        if self.lifeline in (chat.USER, chat.TOOL):
            raise GuardError(f"`{self.lifeline}` cannot be an agent's lifeline")
        program = compiled.program(self.lifeline)
        for name in self.guarded.values():
            if name not in program.verdicts:
                raise compiled.cannot_ask(name, self.lifeline)
        require_checks(guards, lifeline, bool(self.guarded))

    def is_agent(self, name: str) -> bool:
        """Whether the guards know an agent by this name."""
        plan = self.compiled.plan
        named = name == self.lifeline or name in plan.lifelines or plan.role(name) is not None
        return named and name not in (chat.USER, chat.TOOL)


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


class Conversation:
    """The monitors of User, Tool and each agent. `speaker` is the agent whose turn it is.

    Only a call can be denied. Any other event has already happened, so an invariant that fails
    there is given to `on_violation`. A value outside its declared type raises GuardError.
    """

    __slots__ = ("_quiet", "_rules", "_saved", "_states", "speaker")

    def __init__(self, rules: Rules) -> None:
        self._rules = rules
        self._quiet = False
        self._states: dict[str, State] = {}
        self._saved: dict[str, str] = {}  # the text of each state that has not changed since
        self.speaker = rules.lifeline

    @classmethod
    def restore(cls, rules: Rules, speaker: str, saved: Mapping[str, str]) -> "Conversation":
        """Raises StampError if `saved` is damaged, or from other guards."""
        conversation = cls(rules)
        conversation.speaker, conversation._saved = speaker, dict(saved)
        for lifeline, text in saved.items():
            conversation._states[lifeline] = wire.restore(rules.compiled, text)[1]
        return conversation

    def save(self) -> dict[str, str]:
        """Each lifeline's saved monitor."""
        plan = self._rules.compiled.plan
        for lifeline, state in self._states.items():
            if lifeline not in self._saved:
                stamp = Stamp("", lifeline, state[COUNT], plan.digest, state[KNOWN])
                self._saved[lifeline] = wire.save(plan, stamp, state)
        return dict(self._saved)

    def copy(self, *, quiet: bool = False) -> "Conversation":
        """A `quiet` copy reports no violation: it is for trying events out."""
        twin = Conversation(self._rules)
        twin._states, twin._saved = dict(self._states), dict(self._saved)
        twin.speaker, twin._quiet = self.speaker, quiet
        return twin

    def user(self, text: str) -> None:
        said = self._event(chat.USER, chat.USER_LABEL, chat.text_values(text))
        self._event(self.speaker, "", None, said)

    def reply(self, text: str) -> None:
        said = self._event(self.speaker, chat.REPLY_LABEL, chat.text_values(text))
        self._event(chat.USER, "", None, said)

    def hand_to(self, agent: str) -> None:
        """Makes `agent` the speaker. It receives all that the last one knows."""
        last, self.speaker = self.speaker, agent
        if last != agent and last in self._states:
            self._event(agent, "", None, self._states[last][KNOWN])

    def call(self, tool: str, args: Any, *, happened: bool = False) -> Asked | Denial:
        """Counts the speaker's call if it is allowed, or if it has `happened` all the same."""
        rules, caller = self._rules, self.speaker
        try:
            state = self._step(caller, tool, chat.call_values(tool, args), None)
        except GuardError as error:
            if happened:  # to go on without it, a guard would go by an older call
                raise
            return Denial(error.message)
        guard = rules.guarded.get(tool) if caller == rules.lifeline else None
        if not happened and (not state[SOUND] or guard is not None):
            program = rules.compiled.program(caller)
            asked = [*program.invariants, *([guard] if guard is not None else [])]
            failed = [name for name in asked if not state[TRUTHS][program.verdicts[name]]]
            if failed:
                return Denial("\n".join(self._argue(caller, state, name) for name in failed))
        self._count(caller, state)
        return Asked(caller, tool, args, state[KNOWN])

    def answer(self, asked: Asked, result: Any) -> None:
        if "result_json" in self._rules.compiled.plan.variables:
            values = chat.answer_values(asked.tool, asked.args, result)
        else:  # nothing reads it, so a long result need not be parsed
            values = {**chat.answer_values(asked.tool, asked.args, None), "result": result}
        said = self._event(chat.TOOL, asked.tool, values, asked.known)
        self._event(asked.caller, "", None, said)

    def _event(
        self, lifeline: str, label: str, values: dict[str, Any] | None, heard: Known | None = None
    ) -> Known:
        state = self._step(lifeline, label, values, heard)
        self._count(lifeline, state)
        return state[KNOWN]

    def _step(
        self, lifeline: str, label: str, values: dict[str, Any] | None, heard: Known | None
    ) -> State:
        # The step takes the variables that the guards read or declare, and ignores the others.
        compiled = self._rules.compiled
        state = self._states.get(lifeline) or compiled.start(lifeline, _IDENTITY)
        return compiled.program(lifeline).step(
            state, values, label, () if heard is None else (heard,)
        )

    def _count(self, lifeline: str, state: State) -> None:
        self._states[lifeline] = state
        self._saved.pop(lifeline, None)
        if state[SOUND] or self._quiet:
            return
        for name, slot in self._rules.compiled.program(lifeline).invariants.items():
            if not state[TRUTHS][slot]:
                reason = self._argue(lifeline, state, name)
                violation = Violation(reason, name=name, lifeline=lifeline, index=state[COUNT])
                self._rules.on_violation(violation)

    def _argue(self, lifeline: str, state: State, name: str) -> str:
        return PresentArguer(self._rules.compiled, lifeline, state).argue(name, None)


def _warn(violation: Violation) -> None:
    _log.warning("%s", violation)
