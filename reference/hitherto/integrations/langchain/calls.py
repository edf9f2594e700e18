"""A `ToolNode`'s call: its place in a run, which gives its key, and how the executor runs it."""

import base64
import contextlib
import functools
import inspect
import uuid
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from contextvars import ContextVar
from typing import Any

from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.tools import BaseTool, StructuredTool, Tool
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.errors import GraphBubbleUp, ParentCommand
from langgraph.prebuilt.tool_node import ToolCallRequest, ToolNode, msg_content_output
from langgraph.types import Command
from lru import LRU

from hitherto.guards.conversation.history import paired
from hitherto.guards.conversation.messages import Account, Call
from hitherto.guards.errors import Denied
from hitherto.integrations._agents import status_messages
from hitherto.integrations._agents.executor import key_of
from hitherto.integrations._agents.monitor_store import mark_of
from hitherto.integrations._agents.schemas import with_defaults
from hitherto.integrations.langchain import messages
from hitherto.integrations.langchain.state import field
from hitherto.settlement.embedding import Queued, unwrap, view_of
from hitherto_spec.errors import HithertoError

_serializer = JsonPlusSerializer()
_current: ContextVar["NodeCall"] = ContextVar("hitherto_node_call")
_holders: "LRU[int, _Holder]" = LRU(1024)  # by a tool's id


class Place:
    """The message that holds a call."""

    def __init__(self, request: ToolCallRequest, messages_key: str) -> None:
        state, config = request.state, request.runtime.config
        messages = state if isinstance(state, list) else field(state, messages_key) or []
        self.messages: Sequence[Any] = messages
        self.call = call_of(request.tool_call)
        self.index = len(messages) - 1
        while self.index >= 0 and not isinstance(messages[self.index], AIMessage):
            self.index -= 1
        given = messages[self.index].tool_calls if self.index >= 0 else []
        self.calls = list(map(call_of, given))
        self.slots = self._slots(given, request.tool_call)
        if not self.slots:
            raise HithertoError(
                f"the last AI message under `{messages_key}` has no call of `{self.call.tool}`",
                hint="give the middleware the same `messages_key` as the ToolNode",
            )
        self.message: AIMessage = messages[self.index]
        metadata = config.get("metadata", {})
        self.thread = thread_of(config)
        self._task: str = metadata.get("langgraph_checkpoint_ns", "")
        self._step = metadata.get("langgraph_step")
        self.name = self._name()

    def answered(self) -> dict[int, ToolMessage]:
        """The answers that the history already has, by their calls' places."""
        later = [one for one in self.messages[self.index + 1 :] if isinstance(one, ToolMessage)]
        pairs = paired(self.calls, list(map(messages.answer_in, later))) if later else {}
        return {slot: later[place] for place, slot in pairs.items()}

    def note_name(self, slot: int) -> str:
        return f"{self.message.id or key_of(self.name)}/{slot}"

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
            return self.thread, self._task or uuid.uuid4().hex, self.index
        if self.thread is None and self.index:  # a cache may give other runs the same message
            return None, getattr(self.messages[self.index - 1], "id", None), self.message.id
        return self.thread, self.message.id

    def _twins(self, slot: int) -> int:
        return self.calls[:slot].count(self.calls[slot])

    def _slots(self, given: Sequence[object], call: object) -> list[int]:
        """Ids repeat, even in one message, and other middleware may have edited the call."""
        named = [slot for slot, one in enumerate(self.calls) if one.id == self.call.id]
        if len(named) < 2:
            return named
        same = [slot for slot in named if given[slot] is call]
        return same or [slot for slot in named if self.calls[slot] == self.call] or named


def call_of(call: Any) -> Call:
    return Call(call["id"], call["name"], call["args"])


def thread_of(config: Mapping[str, Any]) -> str | None:
    thread = config.get("configurable", {}).get("thread_id")
    return None if thread is None else str(thread)


class NodeCall:
    queued: Queued[Any] | None = None
    parsed: Callable[[], Any] | None = None  # gives the tool the arguments that were judged
    denied: Denied | None = None  # raised by the tool, though the node may make an answer of that
    _result: object = ""

    def __init__(
        self,
        request: ToolCallRequest,
        handler: Callable[..., Any],
        key: str,
        exact: Callable[[object, object], str],
    ) -> None:
        self.scopes: list[Callable[[], AbstractContextManager[None]]] = []  # round each run
        self._request = request
        self._handler = handler
        self._key = key  # of the messages in the state
        self._exact = exact
        self._id = request.tool_call["id"]

    def arguments(self) -> Mapping[str, Any]:
        """As the tool will get them. If it will refuse them, as they are."""
        request = self._request
        given, tool = request.tool_call["args"], request.tool
        if tool is None or not isinstance(given, dict):
            return given
        if isinstance(tool.args_schema, dict):
            filled: Mapping[str, Any] = with_defaults(given, tool.args_schema)
            return filled
        node = _holder_of(tool).node(tool, self._key)
        whole = node._inject_tool_args(request.tool_call, request.runtime, tool)["args"]
        try:
            parsed = tool._to_args_and_kwargs(dict(whole), self._id)
        except Exception as error:
            self.parsed = functools.partial(unwrap, (None, error))
            return given
        self.parsed = lambda: parsed
        injected = node._injected_args[tool.name].all_injected_keys
        return given if parsed[0] else {k: v for k, v in parsed[1].items() if k not in injected}

    def run(self) -> Any:
        with self._running():
            try:
                return self._ended(self._handler(_holding(self._request)))
            except ParentCommand as hand_off:  # how an agent inside a tool ends well
                return hand_off

    async def arun(self) -> Any:
        with self._running():
            try:
                return self._ended(await self._handler(_holding(self._request)))
            except ParentCommand as hand_off:
                return hand_off

    def _running(self) -> contextlib.ExitStack:
        self.denied, self._result, stack = None, "", contextlib.ExitStack()
        stack.callback(_current.reset, _current.set(self))
        for scope in self.scopes:
            stack.enter_context(scope())
        return stack

    def _ended(self, answer: Any) -> Any:
        if self.denied is not None:
            raise self.denied
        return self._with_exact(answer, self._result)

    def _with_exact(self, answer: Any, result: object) -> Any:
        """It is put on the answer, so that the ledger keeps it too."""
        if isinstance(answer, ToolMessage) and (exact := self._exact(result, answer.content)):
            return messages.marked(answer, mark_of(Account(json=exact)))
        return answer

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
        answer = self._message(msg_content_output(result), artifact=artifact)
        return self._with_exact(answer, "" if _is_content(result) else result)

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
            paired_up = self._has_artifact() and isinstance(result, tuple) and result
            own = result[0] if paired_up else result
            self._result = "" if _is_content(own) else own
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


def _is_content(result: object) -> bool:
    """Whether it is already a message or its content, and so no value of the tool's own."""
    if isinstance(result, list):
        return bool(result) and msg_content_output(result) is result
    return isinstance(result, str | ToolMessage | Command)


class _Holder:
    """A tool's stand-in, which tells the running call what the tool gets, gives and raises.

    It never returns a Queued, since LangChain would make text of that.
    """

    def __init__(self, tool: BaseTool) -> None:
        self.kind, self.fields = type(tool), dict(vars(tool))
        self.tool = _stand_in(tool) if isinstance(tool, StructuredTool | Tool) else None
        self._nodes: dict[str, ToolNode] = {}

    def node(self, tool: BaseTool, key: str) -> ToolNode:
        """One that knows which of the tool's arguments the graph gives."""
        if key not in self._nodes:
            self._nodes[key] = ToolNode([tool], messages_key=key)
        return self._nodes[key]


def _holder_of(tool: BaseTool) -> _Holder:
    known = _holders.get(id(tool))
    if known is None or known.kind is not type(tool) or known.fields != vars(tool):
        known = _holders[id(tool)] = _Holder(tool)
    return known


def _holding(request: ToolCallRequest) -> ToolCallRequest:
    stand_in = None if request.tool is None else _holder_of(request.tool).tool
    return request if stand_in is None else request.override(tool=stand_in)


def _stand_in(tool: StructuredTool | Tool) -> BaseTool:
    held = {}
    if plain := tool.func:

        def holding(*args: Any, **kwargs: Any) -> Any:
            call = _current.get()
            try:
                return call.hold(plain(*args, **kwargs))
            except Denied as denied:
                call.denied = denied
                raise

        held["func"] = _posing_as(plain, holding)
    if coroutine := tool.coroutine:

        async def aholding(*args: Any, **kwargs: Any) -> Any:
            call = _current.get()
            try:
                return call.hold(await coroutine(*args, **kwargs))
            except Denied as denied:
                call.denied = denied
                raise

        held["coroutine"] = _posing_as(coroutine, aholding)
    parse = tool._to_args_and_kwargs

    def parse_once(given: Any, call_id: str | None) -> Any:
        """A validator or a default may give another value the second time."""
        call = _current.get()
        if call.parsed is None:
            return parse(given, call_id)
        args, kwargs = call.parsed()
        return args, dict(kwargs)

    return tool.model_copy(update={**held, "_to_args_and_kwargs": parse_once})


def _posing_as(function: Callable[..., Any], wrapper: Any) -> Any:
    """At each call LangChain reads a function's parameters, to see whether it takes the config."""
    inspected = function.func if isinstance(function, functools.partial) else function
    functools.update_wrapper(wrapper, inspected, updated=())
    with contextlib.suppress(TypeError, ValueError):
        wrapper.__signature__ = inspect.signature(inspected)
    return wrapper
