"""From messages to events: the one statement of the table in docs/traces.md.

Each message is a send on one lifeline and a receive on another, as in a message sequence chart:

    Prompt    User      -> agent    `user`      text
    text      agent     -> User     `reply`     text
    Call      agent     -> Tool     the tool    tool, args
    Answer    Tool      -> agent    the tool    tool, args, result, result_json

A receive is an unlabelled event, except that a call is received by its answer's own event. So a
tool knows nothing of a call that it never answers. What becomes of an event is a subclass's affair.
"""

from abc import ABC, abstractmethod
from typing import Any, Generic, NamedTuple, TypeVar

from hitherto.guards.conversation.messages import Answer, Message, Prompt, Response
from hitherto_spec import chat

S = TypeVar("S")  # what stands for an event that sends: a message's id, or a stamp


class OpenCall(NamedTuple, Generic[S]):
    """A call that is an event, and waits for its answer."""

    caller: str
    tool: str
    args: Any
    sent: S


class Denial(NamedTuple):
    """Why a call may not be made. It has left no event."""

    reason: str
    names: tuple[str, ...] = ()  # the guards that are false; none if it could not be judged


class UnmatchedAnswer(LookupError):
    """An answer whose id, which is the argument, belongs to no open call."""


class EventMapper(ABC, Generic[S]):
    """One conversation. `speaker` is the agent whose turn it is.

    A front end that sees each call happen uses `call` and `answer`. One that has messages uses
    `read`, which finds each answer's call by its id.
    """

    def __init__(self, speaker: str, tool_lifeline: str, *, parses_results: bool = True) -> None:
        self.speaker = speaker
        self._tool_lifeline = tool_lifeline
        self._parses_results = parses_results
        # By id, each open call and its round. A denied one keeps its place, to absorb its answer.
        self._open: dict[str | None, list[tuple[int, OpenCall[S] | Denial]]] = {}
        self._round = 0

    @abstractmethod
    def _send(
        self, lifeline: str, to: str, label: str, values: dict[str, Any], received: S | None = None
    ) -> S:
        """An event that sends."""

    @abstractmethod
    def _receive(self, lifeline: str, received: S) -> None:
        """An unlabelled event that receives."""

    def _send_call(self, tool: str, values: dict[str, Any], happened: bool) -> S | Denial:
        """The one event that can be refused, unless it has `happened`."""
        return self._send(self.speaker, self._tool_lifeline, tool, values)

    def hand_to(self, agent: str) -> None:
        self.speaker = agent

    def user(self, text: str) -> None:
        sent = self._send(chat.USER, self.speaker, chat.USER_LABEL, chat.text_values(text))
        self._receive(self.speaker, sent)

    def reply(self, text: str) -> None:
        sent = self._send(self.speaker, chat.USER, chat.REPLY_LABEL, chat.text_values(text))
        self._receive(chat.USER, sent)

    def call(self, tool: str, args: Any, *, happened: bool = False) -> OpenCall[S] | Denial:
        """Counts the speaker's call if it is allowed, or if it has `happened` all the same."""
        sent = self._send_call(tool, chat.call_values(tool, args), happened)
        return sent if isinstance(sent, Denial) else OpenCall(self.speaker, tool, args, sent)

    def answer(self, call: OpenCall[S], result: Any) -> None:
        values = chat.answer_values(call.tool, call.args, result, parse=self._parses_results)
        sent = self._send(self._tool_lifeline, call.caller, call.tool, values, call.sent)
        self._receive(call.caller, sent)

    def read(self, message: Message, *, continues: bool = False) -> None:
        """Counts a message's events. Raises UnmatchedAnswer.

        A response `continues` the last one if a log has cut one into several items.
        """
        if isinstance(message, Answer):
            if not isinstance(call := self._take_open(message.id), Denial):
                self.answer(call, message.result)
            return
        if message.agent is not None:
            self.hand_to(message.agent)
        if isinstance(message, Prompt):
            self.user(message.text)
        else:
            self._round += not continues
            self._read_response(message)

    def _read_response(self, response: Response) -> None:
        place = 0
        for part in response.parts:
            if isinstance(part, str):
                self.reply(part)
            else:
                call = self.call(part.tool, part.args, happened=place not in response.unconfirmed)
                self._open.setdefault(part.id, []).append((self._round, call))
                place += 1

    def _take_open(self, id_: str | None) -> OpenCall[S] | Denial:
        """Models reuse ids. The latest response that has one wins, and its calls go in order."""
        if not (calls := self._open.get(id_)):
            raise UnmatchedAnswer(id_)
        first = len(calls) - 1
        while first and calls[first - 1][0] == calls[-1][0]:
            first -= 1
        return calls.pop(first)[1]
