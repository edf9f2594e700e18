"""A `ToolNode`'s call, as the settler sees it."""

import base64
import functools
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

from langchain_core.messages import ToolMessage
from langchain_core.tools import BaseTool, StructuredTool, Tool
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.errors import GraphBubbleUp, ParentCommand
from langgraph.prebuilt.tool_node import ToolCallRequest, msg_content_output
from langgraph.types import Command
from lru import LRU

from hitherto.integrations._agents import words
from hitherto.integrations.langchain import answers
from hitherto.settlement.embedding import (
    Queued,
    view_of,
)

_serializer = JsonPlusSerializer()
_current: ContextVar["NodeCall"] = ContextVar("hitherto_node_call")
# By a tool's id: its fields when it was copied, and the copy.
_holders: "LRU[int, tuple[dict[str, Any], BaseTool]]" = LRU(1024)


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
        held = answers.messages_of(answer, self._key)
        return any(answers.is_own(one, self._id) and self.failed(one) for one in held)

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

        return answers.map_own(answer, self._key, self._id, noted)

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
        text = words.queued([view_of(result).tool])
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
