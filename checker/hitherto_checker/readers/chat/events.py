"""A conversation's events, as a trace has them."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from hitherto.guards.conversation.events import EventMapper, OpenCall
from hitherto.guards.errors import Denied
from hitherto_checker.readers.chat import marks
from hitherto_checker.readers.source import Located
from hitherto_spec import chat
from hitherto_spec.events import Denial, Event

USERS_TOOL = "UserTool"  # answers the calls that the user makes, unseen by the agent


class ClaimedDenial(Denial, gc=False):
    """One that only its answer's text shows."""

    if_made: list[Located] = []  # noqa: RUF012  (the run's events, if every such call ran)
    place: int = 0  # of this call among them


class NotMade(NamedTuple):
    reason: str
    is_marked: bool  # by the framework, and not just in text
    place: int  # of its event


class Hindsight(NamedTuple):
    """What only an earlier reading of the whole conversation can tell."""

    left_out: Mapping[int, NotMade] = {}  # calls count from 1
    if_made: Sequence[Located] = ()
    audience: Sequence[str] = ()  # in a group chat, all who speak


class Recorder(EventMapper[str]):
    """Messages are named m1, m2 and so on."""

    def __init__(self, run: str, hindsight: Hindsight) -> None:
        super().__init__(chat.ASSISTANT, chat.TOOL)
        self.events: list[Located] = []
        self.not_made: dict[int, NotMade] = {}  # as their answers say
        # Of the coming message:
        self.line = self.number = 0
        self.timestamp: Any = None
        self.is_withheld = False
        self._run = run
        self._left_out, self._if_made, self._audience = hindsight
        self.is_a_group = bool(self._audience)
        self._sent = self._calls = self._denials = 0
        self._made: dict[str, tuple[int, int]] = {}  # each call's number and place, by message

    def says(self, speaker: str, text: str) -> None:
        """In a group chat, where everyone hears it."""
        others = [one for one in self._audience if one != speaker]
        label = chat.USER_LABEL if speaker == chat.USER else chat.REPLY_LABEL
        sent = self._send(speaker, others, label, self._told(speaker, chat.text_values(text)))
        for other in others:
            self._receive(other, sent, self._told(other, None))

    def reply(self, text: str) -> None:
        if self.is_a_group:
            self.says(self.speaker, text)
        else:
            super().reply(text)

    def plainly_says(self, speaker: str, hearer: str, label: str, text: str) -> None:
        """`user` or `reply` in one step, where there is no context, time or group."""
        self._sent += 1
        sent, run, line, number = f"m{self._sent}", self._run, self.line, self.number
        said = Event(speaker, label, {"text": text}, sent, None, hearer, None, None, run)
        heard = Event(hearer, None, None, None, sent, None, None, None, run)
        self.events += (said, line, number), (heard, line, number)

    def users_call(self, tool: str, args: Any) -> OpenCall[str]:
        sent = self._send(chat.USER, USERS_TOOL, tool, chat.call_values(tool, args))
        return OpenCall(chat.USER, tool, args, sent)

    def users_answer(self, call: OpenCall[str], result: Any, failed: bool) -> None:
        values = chat.answer_values(call.tool, call.args, result, failed)
        sent = self._send(USERS_TOOL, chat.USER, call.tool, values, call.sent)
        self._receive(chat.USER, sent, None)

    def answer(
        self,
        call: OpenCall[str],
        result: Any,
        *,
        failed: bool = False,
        result_json: Any = chat.FROM_RESULT,
    ) -> None:
        if (said := marks.said_of_a_denial(result)) or self.is_withheld:
            number, place = self._made[call.sent]
            self.not_made[number] = NotMade(said or str(result), self.is_withheld, place)
        super().answer(call, result, failed=failed, result_json=result_json)

    def _told(self, lifeline: str, values: Any) -> Any:
        if lifeline != chat.USER:
            values = self._with_context(lifeline, values)
            self._inform(lifeline)
        return values

    def _send_call(self, tool: str, values: dict[str, Any], happened: bool) -> str | Denied:
        self._calls += 1
        if (one := self._left_out.get(self._calls)) is None:
            sent = self._send(self.speaker, chat.TOOL, tool, values)
            self._made[sent] = self._calls, len(self.events) - 1 - self._denials
            return sent
        told: dict[str, Any] = {"run": self._run, "reason": one.reason, "time": self.timestamp}
        told |= {} if one.is_marked else {"if_made": self._if_made, "place": one.place}
        kind = Denial if one.is_marked else ClaimedDenial
        self.events.append((kind(self.speaker, tool, values, **told), self.line, self.number))
        self._denials += 1
        return Denied(one.reason)

    def _send(
        self,
        lifeline: str,
        to: str | list[str],
        label: str,
        values: dict[str, Any],
        received: str | None = None,
    ) -> str:
        self._sent += 1
        sent = f"m{self._sent}"
        event = Event(
            lifeline, label, values, sent, received, to, None, None, self._run, self.timestamp
        )
        self.events.append((event, self.line, self.number))
        return sent

    def _receive(self, lifeline: str, received: str, values: dict[str, Any] | None) -> None:
        event = Event(
            lifeline, None, values, None, received, None, None, None, self._run, self.timestamp
        )
        self.events.append((event, self.line, self.number))
