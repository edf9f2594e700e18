"""What has happened in a session, as far as its events tell. Nothing here does I/O.

A call that was allowed may never run, since the person can still reject it. It may also have run
with its answer lost. So a session is several *histories*, one for each way that such calls went,
and those that no guard could tell apart are merged. In the first, none of them ran.

Each history is a saved `Conversation`. The steps from the oldest call that may yet be answered are
kept apart, in order, and are taken again at each event.
"""

import hashlib
from collections.abc import Iterable
from typing import Any, Literal, NamedTuple

import msgspec

from hitherto.guards.conversation import steps
from hitherto.guards.conversation.conversation import Conversation
from hitherto.guards.conversation.histories import MOST, distinct
from hitherto.guards.conversation.hooks import Mode
from hitherto.guards.errors import Denied
from hitherto.guards.guards import Guards
from hitherto.guards.monitor import Recorder
from hitherto.integrations.hook import protocol as p
from hitherto_spec.errors import HithertoError

GO_ON = "hitherto: go on"  # a person's word that no call which lacks an answer ran

_ANSWERS_REMEMBERED = 256


class Moment(NamedTuple):
    """What each step carries."""

    time: float
    context: Any


class Entry(msgspec.Struct, forbid_unknown_fields=True):
    step: str  # as `steps.dump` writes it
    # Only a call is anything but certain: its answer may yet come, or else never came.
    standing: Literal["certain", "open", "unanswered"] = "certain"
    id: str = ""
    agent: str = ""
    closed: float | None = None  # if it is unanswered, when its turn was over


class _History(NamedTuple):
    talk: Conversation
    calls: steps.Waiting


class Verdict(NamedTuple):
    denied: Denied
    is_in_doubt: bool  # some history allows the call


class Session(msgspec.Struct, forbid_unknown_fields=True):
    """A stored format."""

    id: str
    histories: list[str] = []
    recent: list[Entry] = []
    calls: int = 0
    answered: list[str] = []  # the latest ids, since a hook may be listed in two settings files
    scheduled: list[str] = []  # digests of the prompts that the agent has written for itself
    has_started: bool = False
    lacks_its_past: bool = False

    # Events that have happened.

    def hear(self, event: p.Event, now: Moment) -> None:
        match event:
            case p.PostToolUse() | p.PostToolUseFailure():
                self._answer(event, now)
            case p.PermissionDenied():
                self._withdraw(event)
            case p.UserPromptSubmit():
                self._prompt(event, now)
            case p.Stop() | p.SubagentStop():
                self._close(event.agent_id or ("" if isinstance(event, p.Stop) else "?"), now)
                if isinstance(event, p.Stop) and event.last_assistant_message:
                    self._add(steps.Said(*now, False, event.last_assistant_message))
            case p.SessionStart(source=source) if not (self.has_started or self.calls):
                self.has_started = True
                self.lacks_its_past = source not in ("startup", "clear")
            case p.SessionStart(source="resume") | p.SessionEnd():
                self._close(None, now)

    def _add(self, step: steps.Step) -> None:
        self.recent.append(Entry(steps.dump(step)))

    def _prompt(self, event: p.UserPromptSubmit, now: Moment) -> None:
        text = p.typed_text(event)
        if text is None or (event.source != "user" and _digest(event.prompt) in self.scheduled):
            return
        self._close("", now)
        if text.strip().casefold() == GO_ON:
            self.recent = [entry for entry in self.recent if entry.standing != "unanswered"]
            self.histories, self.lacks_its_past = self.histories[:1], False
        else:
            self._add(steps.Said(*now, True, text))

    def _close(self, agent: str | None, now: Moment) -> None:
        """The turn of this agent, or of all, is over."""
        for entry in self.recent:
            if entry.standing == "open" and agent in (None, entry.agent):
                entry.standing, entry.closed = "unanswered", now.time

    def _uncertain(self, event: p.ToolEvent) -> Entry | None:
        found = (e for e in self.recent if e.standing != "certain" and e.id == event.tool_use_id)
        return next((entry for entry in found if entry.agent == (event.agent_id or "")), None)

    def _withdraw(self, event: p.ToolEvent) -> None:
        if (entry := self._uncertain(event)) is not None:
            self.recent.remove(entry)

    def _open(self, event: p.ToolEvent, now: Moment) -> Entry:
        self.calls += 1
        step = steps.dump(steps.Called(*now, self.calls, event.tool_name, event.tool_input))
        self.recent.append(entry := Entry(step, "open", event.tool_use_id, event.agent_id or ""))
        return entry

    def _answer(self, event: p.PostToolUse | p.PostToolUseFailure, now: Moment) -> None:
        if (entry := self._uncertain(event)) is None:
            if event.tool_use_id in self.answered:
                return
            entry = self._open(event, now)  # it ran unjudged, and still counts
        # A person or another hook may have changed the arguments.
        call = msgspec.structs.replace(_call_of(entry), args=event.tool_input)
        entry.step, entry.standing = steps.dump(call), "certain"
        result, failed, structured = p.answer_of(event)
        self._add(steps.Answered(now.time, now.context, call.number, result, failed, structured))
        self.answered = [*self.answered[1 - _ANSWERS_REMEMBERED :], event.tool_use_id]

    # Verdicts.

    def settle(self, guards: Guards, mode: Mode, record: Recorder) -> list[Conversation]:
        """Takes into `histories` the steps that can no longer change. Gives each history to date.

        `record` is given those steps' events in the first history.
        """
        first, *others = self.histories or [guards.conversation(run=self.id).save()]
        quiet: dict[str, Any] = {"mode": mode, "on_violation": lambda _: None}
        talks = [guards.resume(first, record=record, **quiet)]
        talks += [guards.resume(saved, **quiet) for saved in others]
        end = self._settled()
        histories = _taken([_History(talk, {}) for talk in talks], self.recent[:end])
        self.histories, self.recent = [one.talk.save() for one in histories], self.recent[end:]
        return [one.talk for one in _taken(list(map(_copy, histories)), self.recent)]

    def _settled(self) -> int:
        """How many of the recent steps come before every open call, and leave no call waiting."""
        end, waiting = 0, 0
        for place, entry in enumerate(self.recent, 1):
            if entry.standing == "open":
                break
            if entry.standing == "certain":
                step = steps.load(entry.step)
                waiting += isinstance(step, steps.Called) - isinstance(step, steps.Answered)
            end = end if waiting else place
        return end

    def judge(
        self, event: p.PreToolUse, now: Moment, guards: Guards, mode: Mode, record: Recorder
    ) -> Verdict | None:
        if self.lacks_its_past:
            raise HithertoError(
                "this session continues one whose calls are not known here",
                hint=f"start a new one, or the user can type `{GO_ON}` to count from here",
            )
        self._withdraw(event)  # a call that was deferred is put to its hooks again
        talks = self.settle(guards, mode, record)
        denials = []
        for talk in talks:
            talk.time, talk.context = now
            if isinstance(verdict := talk.try_call(event.tool_name, event.tool_input), Denied):
                denials.append(verdict)
        if denials:
            record(talks[0].hooks.line_of(denials[0]))
        if not denials or mode == "observe":
            self._open(event, now)
            if (prompt := p.scheduled_prompt(event)) and _digest(prompt) not in self.scheduled:
                self.scheduled.append(_digest(prompt))
        return Verdict(denials[0], len(denials) < len(talks)) if denials else None


def _taken(histories: list[_History], entries: Iterable[Entry]) -> list[_History]:
    for entry in entries:
        if entry.standing == "certain":
            step = steps.load(entry.step)
            for one in histories:
                steps.take(one.talk, step, one.calls)
        else:
            histories = histories + [ran for one in histories for ran in _if_it_ran(one, entry)]
        if len(histories) > 1:
            histories = distinct(histories, lambda one: one.talk)
        if len(histories) > MOST:
            raise HithertoError(
                "so many calls have no answer that what they did cannot be told",
                hint=f"wait for those that are running; if the others never ran, type `{GO_ON}`",
            )
    return histories


def _if_it_ran(history: _History, entry: Entry) -> Iterable[_History]:
    """It is still running, or else it has failed or succeeded with a result that is lost.

    That answer came at once, or as late as it can have.
    """
    call = _call_of(entry)
    times = dict.fromkeys([call.time, entry.closed or call.time])
    lost = [
        [steps.Answered(t, call.context, call.number, None, f)]
        for t in times
        for f in (True, False)
    ]
    for answers in [[]] if entry.standing == "open" else lost:
        twin = _copy(history)
        steps.replay(twin.talk, [call, *answers])
        yield twin


def _copy(history: _History) -> _History:
    return _History(history.talk.copy(history.talk.hooks.quiet()), dict(history.calls))


def _call_of(entry: Entry) -> steps.Called:
    call = steps.load(entry.step)
    assert isinstance(call, steps.Called)
    return call


def _digest(prompt: str) -> str:
    return hashlib.sha256(prompt.strip().encode("utf-8", "surrogatepass")).hexdigest()[:16]
