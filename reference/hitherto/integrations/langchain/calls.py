"""A `ToolNode`'s call: its place in a run, which gives its key, and how the executor runs it."""

import base64
import functools
import uuid
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from typing import Any

from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.tools import BaseTool, StructuredTool, Tool
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.errors import GraphBubbleUp, ParentCommand
from langgraph.prebuilt.tool_node import ToolCallRequest, msg_content_output
from langgraph.types import Command
from lru import LRU

from hitherto.guards.conversation.messages import Call
from hitherto.integrations._agents import status_messages
from hitherto.integrations._agents.executor import key_of
from hitherto.integrations.langchain import messages
from hitherto.integrations.langchain.state import field
from hitherto.settlement.embedding import Queued, view_of
from hitherto_spec.errors import HithertoError

_serializer = JsonPlusSerializer()
_current: ContextVar["NodeCall"] = ContextVar("hitherto_node_call")
# By a tool's id: its fields when it was copied, and the copy.
_holders: "LRU[int, tuple[dict[str, Any], BaseTool]]" = LRU(1024)


class Place:
    """The message that holds a call."""

    def __init__(self, request: ToolCallRequest, messages_key: str) -> None:
        state, config = request.state, request.runtime.config
        messages = state if isinstance(state, list) else field(state, messages_key) or []
        self.messages: Sequence[Any] = messages
        self.call = _request(request.tool_call)
        self.index = len(messages) - 1
        while self.index >= 0 and not isinstance(messages[self.index], AIMessage):
            self.index -= 1
        given = messages[self.index].tool_calls if self.index >= 0 else []
        self.calls = list(map(_request, given))
        self.slots = self._slots(given, request.tool_call)
        if not self.slots:
            raise HithertoError(
                f"the last AI message under `{messages_key}` has no call of `{self.call.tool}`",
                hint="give the middleware the same `messages_key` as the ToolNode",
            )
        self.message: AIMessage = messages[self.index]
        configurable, metadata = config.get("configurable", {}), config.get("metadata", {})
        thread = configurable.get("thread_id")
        self._thread = None if thread is None else str(thread)
        self._task: str = metadata.get("langgraph_checkpoint_ns", "")
        self._step = metadata.get("langgraph_step")
        self.name = self._name()

    def answered(self) -> set[str]:
        later = self.messages[self.index + 1 :]
        return {message.tool_call_id for message in later if isinstance(message, ToolMessage)}

    def key(self, slot: int, call: Call) -> str:
        return key_of("langchain", self.name, call, self._twins(slot))

    def point(self, slot: int) -> object:
        """The same when a graph is run again, and the model says it all again.

        The call's id is left out, since most models make up a new one each time.
        """
        alike = sum(call[1:] == self.calls[slot][1:] for call in self.calls[:slot])
        return self._step, self.index, self.call[1:], alike

    def _name(self) -> tuple[object, ...]:
        """A message's id is its position: its index changes when the history is trimmed."""
        if self.message.id is None:
            return self._thread, self._task or uuid.uuid4().hex, self.index
        if self._thread is None and self.index:  # a cache may give other runs the same message
            return None, getattr(self.messages[self.index - 1], "id", None), self.message.id
        return self._thread, self.message.id

    def _twins(self, slot: int) -> int:
        return self.calls[:slot].count(self.calls[slot])

    def _slots(self, given: Sequence[object], call: object) -> list[int]:
        """Ids repeat, even in one message, and other middleware may have edited the call."""
        named = [slot for slot, one in enumerate(self.calls) if one.id == self.call.id]
        if len(named) < 2:
            return named
        same = [slot for slot in named if given[slot] is call]
        return same or [slot for slot in named if self.calls[slot] == self.call] or named


def _request(call: Any) -> Call:
    return Call(call["id"], call["name"], call["args"])


class NodeCall:
    queued: Queued[Any] | None = None

    def __init__(self, request: ToolCallRequest, handler: Callable[..., Any], key: str) -> None:
        self._request = request
        self._handler = handler
        self._key = key  # of the messages in the state
        self._id = request.tool_call["id"]

    def run(self) -> Any:
        token = _current.set(self)
        try:
            return self._handler(_holding(self._request))
        except ParentCommand as hand_off:  # how an agent inside a tool ends well
            return hand_off
        finally:
            _current.reset(token)

    async def arun(self) -> Any:
        token = _current.set(self)
        try:
            return await self._handler(_holding(self._request))
        except ParentCommand as hand_off:
            return hand_off
        finally:
            _current.reset(token)

    def failed(self, answer: Any) -> bool:
        if isinstance(answer, ToolMessage):
            return answer.status == "error"
        held = messages.messages_of(answer, self._key)
        return any(messages.is_own(one, self._id) and self.failed(one) for one in held)

    def pauses(self, error: BaseException) -> bool:
        return isinstance(error, GraphBubbleUp)

    def from_result(self, result: Any) -> Any:
        if isinstance(result, ToolMessage | Command):
            return result
        artifact = None
        if self._has_artifact() and isinstance(result, tuple) and len(result) == 2:
            result, artifact = result
        return self._message(msg_content_output(result), artifact=artifact)

    def from_text(self, text: str, *, failed: bool = False) -> ToolMessage:
        return self._message(text, status="error" if failed else "success")

    def with_note(self, answer: Any, note: str) -> Any:
        def noted(message: ToolMessage) -> ToolMessage:
            old = message.content
            new = (
                f"{old}\n{note}" if isinstance(old, str) else [*old, {"type": "text", "text": note}]
            )
            return message.model_copy(update={"content": new})

        return messages.map_own(answer, self._key, self._id, noted)

    def payloads(self, answer: Any) -> tuple[object, ...]:
        return (answer.content, answer.artifact) if isinstance(answer, ToolMessage) else ()

    def store(self, answer: Any) -> tuple[str, str]:
        if type(answer) is ToolMessage and type(answer.content) is str and _is_plain(answer):
            return "text", answer.content
        raised = isinstance(answer, ParentCommand)
        kind, data = _serializer.dumps_typed(answer.args[0] if raised else answer)
        return f"{'raised ' * raised}{kind}", base64.b64encode(data).decode()

    def load(self, form: str, text: str) -> Any:
        if form == "text":
            return self.from_text(text)
        kind = form.removeprefix("raised ")
        answer = _serializer.loads_typed((kind, base64.b64decode(text)))
        return answer if kind == form else ParentCommand(answer)

    def hold(self, result: Any) -> Any:
        if not isinstance(result, Queued):
            return result
        self.queued = result
        text = status_messages.queued([view_of(result).tool])
        return (text, None) if self._has_artifact() else text

    def _has_artifact(self) -> bool:
        return getattr(self._request.tool, "response_format", "") == "content_and_artifact"

    def _message(self, content: Any, **fields: Any) -> ToolMessage:
        name = self._request.tool_call["name"]
        return ToolMessage(content=content, tool_call_id=self._id or "", name=name, **fields)


def _is_plain(message: ToolMessage) -> bool:
    """Its id does not count: LangChain makes one up for every message."""
    return message.artifact is None and not (message.additional_kwargs or message.response_metadata)


def _holding(request: ToolCallRequest) -> ToolCallRequest:
    """The request, with a tool that never returns a Queued: LangChain would make text of it."""
    tool = request.tool
    if not isinstance(tool, StructuredTool | Tool):
        return request
    known = _holders.get(id(tool))
    if known is None or type(known[1]) is not type(tool) or known[0] != vars(tool):
        known = dict(vars(tool)), _holder(tool)
        _holders[id(tool)] = known
    return request.override(tool=known[1])


def _holder(tool: StructuredTool | Tool) -> BaseTool:
    held = {}
    if plain := tool.func:
        held["func"] = _posing_as(plain)(lambda *a, **k: _current.get().hold(plain(*a, **k)))
    if coroutine := tool.coroutine:

        async def holding(*args: Any, **kwargs: Any) -> Any:
            return _current.get().hold(await coroutine(*args, **kwargs))

        held["coroutine"] = _posing_as(coroutine)(holding)
    return tool.model_copy(update=held)


def _posing_as(function: Callable[..., Any]) -> Callable[[Any], Any]:
    """LangChain reads a function's parameters, to see whether it takes the config."""
    inspected = function.func if isinstance(function, functools.partial) else function
    return functools.wraps(inspected, updated=())
