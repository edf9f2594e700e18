"""From messages to events: the one statement of spec/conversations.md, V1 to V7.

Each message is a send on one lifeline and a receive on another, as in a message sequence chart:

    Prompt    User      -> agent    `user`      text
    text      agent     -> User     `reply`     text
    Call      agent     -> Tool     the tool    tool, args
    Answer    Tool      -> agent    the tool    tool, args, result, result_json, failed

A receive is an unlabelled event, except that a call is received by its answer's own event. So a
tool knows nothing of a call that it never answers. The first event of an agent or the tools after
`context` is set also sets that. What becomes of an event is a subclass's affair.
"""

from abc import ABC, abstractmethod
from typing import Any, Generic, NamedTuple, TypeVar

from hitherto.guards.conversation.messages import Answer, Call, Message, Prompt, Response
from hitherto.guards.errors import Denied
from hitherto.values.encoding import as_seen
from hitherto_spec import chat
from hitherto_spec.errors import BadValue, GuardError
from hitherto_spec.values import equal

S = TypeVar("S")  # what stands for an event that sends: a message's id, or a stamp


class OpenCall(NamedTuple, Generic[S]):
    """A call that is an event, and waits for its answer."""

    caller: str
    tool: str
    args: Any
    sent: S
    id: str | None = None


class UnmatchedAnswer(LookupError):
    """An answer whose id, which is the argument, belongs to no open call."""


class EventMapper(ABC, Generic[S]):
    """One conversation. `speaker` is the agent whose turn it is.

    A front end that sees each call happen uses `try_call` and `answer`. One that has messages uses
    `read`, which finds each answer's call by its id.
    """

    time: float | None = None  # of the messages that come next, if they are not from this moment

    def __init__(self, speaker: str, tool_lifeline: str, *, parses_results: bool = True) -> None:
        self.speaker = speaker
        self._tool_lifeline = tool_lifeline
        self._parses_results = parses_results
        # By id, each open call and its round. A denied one keeps its place, to absorb its answer.
        self._open: dict[str | None, list[tuple[int, OpenCall[S] | Denied]]] = {}
        self._round = 0
        self._context: Any = None
        self._informed: frozenset[str] = frozenset()  # the lifelines that have that context

    @abstractmethod
    def _send(
        self, lifeline: str, to: str, label: str, values: dict[str, Any], received: S | None = None
    ) -> S:
        """An event that sends."""

    @abstractmethod
    def _receive(self, lifeline: str, received: S, values: dict[str, Any] | None) -> None:
        """An unlabelled event that receives."""

    @abstractmethod
    def _send_call(self, tool: str, values: dict[str, Any], happened: bool) -> S | Denied:
        """The one event that can be refused, unless it has `happened`."""

    @property
    def context(self) -> Any:
        """What the application knows, and no model or tool can set. None is for nothing."""
        return as_seen(self._context)

    @context.setter
    def context(self, given: object) -> None:
        self._set_context(given)

    def _set_context(self, given: object) -> None:
        if given is None and self._context is None:
            return
        try:
            value = {} if given is None else as_seen(given)  # a variable cannot be unset
        except BadValue as error:
            raise GuardError(f"cannot set `context`: {error.message}", hint=error.hint) from None
        if not equal(value, self._context):
            self._context, self._informed = value, frozenset()

    def _with_context(self, lifeline: str, values: Any) -> Any:
        if self._context is None or lifeline in self._informed:
            return values
        return {**(values or {}), "context": self._context}

    def _inform(self, lifeline: str) -> None:
        if self._context is not None and lifeline not in self._informed:
            self._informed |= {lifeline}

    def _hear(self, agent: str, sent: S) -> None:
        self._receive(agent, sent, self._with_context(agent, None))
        self._inform(agent)

    def hand_to(self, agent: str) -> None:
        self.speaker = agent

    def user(self, text: str) -> None:
        sent = self._send(chat.USER, self.speaker, chat.USER_LABEL, chat.text_values(text))
        self._hear(self.speaker, sent)

    def reply(self, text: str) -> None:
        values = self._with_context(self.speaker, chat.text_values(text))
        sent = self._send(self.speaker, chat.USER, chat.REPLY_LABEL, values)
        self._inform(self.speaker)
        self._receive(chat.USER, sent, None)

    def try_call(
        self, tool: str, args: Any, id_: str | None = None, *, happened: bool = False
    ) -> OpenCall[S] | Denied:
        """Counts the speaker's call if it is allowed, or if it has `happened` all the same."""
        values = self._with_context(self.speaker, chat.call_values(tool, args))
        if isinstance(sent := self._send_call(tool, values, happened), Denied):
            return sent
        self._inform(self.speaker)
        return OpenCall(self.speaker, tool, args, sent, id_)

    def count_call(self, tool: str, args: Any, id_: str | None = None) -> OpenCall[S]:
        """One that has happened."""
        call = self.try_call(tool, args, id_, happened=True)
        assert not isinstance(call, Denied)
        return call

    def answer(
        self,
        call: OpenCall[S],
        result: Any,
        *,
        failed: bool = False,
        result_json: Any = chat.FROM_RESULT,
    ) -> None:
        structured = result_json if self._parses_results else None
        values = chat.answer_values(call.tool, call.args, result, failed, structured)
        values = self._with_context(self._tool_lifeline, values)
        sent = self._send(self._tool_lifeline, call.caller, call.tool, values, call.sent)
        self._inform(self._tool_lifeline)
        self._hear(call.caller, sent)

    def read(self, message: Message, *, continues: bool = False) -> None:
        """Counts a message's events. Raises UnmatchedAnswer.

        A response `continues` the last one if a log has cut one into several items.
        """
        if isinstance(message, Answer):
            if not isinstance(call := self._take_open(message.id), Denied):
                self.answer(call, message.result, failed=message.failed, result_json=message.json)
            return
        if message.agent is not None:
            self.hand_to(message.agent)
        if isinstance(message, Prompt):
            self.user(message.text)
        else:
            self._round += not continues
            self._read_response(message)

    def _read_response(self, response: Response) -> None:
        for part in response.parts:
            if isinstance(part, str):
                self.reply(part)
            elif isinstance(part, Call):
                call = self.try_call(part.tool, part.args, part.id, happened=True)
                self._open.setdefault(part.id, []).append((self._round, call))

    def _take_open(self, id_: str | None) -> OpenCall[S] | Denied:
        """Models reuse ids. The latest response that has one wins, and its calls go in order."""
        if not (calls := self._open.get(id_)):
            raise UnmatchedAnswer(id_)
        first = len(calls) - 1
        while first and calls[first - 1][0] == calls[-1][0]:
            first -= 1
        return calls.pop(first)[1]
