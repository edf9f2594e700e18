"""The capability: a call is judged, and then is settled.

`wrap_model_request` reads the new messages, and puts the monitors on the response.
`wrap_tool_execute` judges each call from those monitors, and gives it to the executor. The other
hooks close the ways round that one: external tools, deferred calls, and the last response of
`run_stream`, whose calls are made before it is in the run's messages.
"""

import dataclasses
import logging
from collections.abc import AsyncIterator, Callable, Iterable, Mapping
from contextlib import asynccontextmanager
from contextvars import ContextVar
from typing import Any, Self, TypeAlias

from lru import LRU
from pydantic_ai import (
    CallDeferred,
    DeferredToolRequests,
    DeferredToolResults,
    RunContext,
    ToolDefinition,
    ToolDenied,
    ToolFailed,
)
from pydantic_ai.capabilities import (
    AbstractCapability,
    CapabilityOrdering,
    WrapModelRequestHandler,
    WrapToolExecuteHandler,
    WrapToolValidateHandler,
)
from pydantic_ai.messages import ModelMessage, ModelRequest, ModelResponse, ToolCallPart
from pydantic_ai.models import Model, ModelRequestContext, ModelRequestParameters, StreamedResponse
from pydantic_ai.models.wrapper import WrapperModel
from pydantic_ai.settings import ModelSettings

from hitherto.guards.conversation.history import CallBatch
from hitherto.guards.conversation.messages import Response
from hitherto.guards.errors import Denied
from hitherto.guards.guards import Guards
from hitherto.guards.monitor import Handler
from hitherto.integrations._agents import status_messages
from hitherto.integrations._agents.executor import CallExecutor, key_of, names
from hitherto.integrations._agents.monitor_store import KEY, MonitorStore
from hitherto.integrations.pydantic_ai import calls, messages
from hitherto.integrations.pydantic_ai.calls import AgentCall
from hitherto.settlement.embedding import Engine

_EXTERNAL = "external"
_UNCOUNTED = Denied("It is not in a message of the model's, so the guards cannot count it.")
_saving: ContextVar[Callable[[], dict[str, Any]]] = ContextVar("hitherto_saving")
_streaming = ContextVar("hitherto_streaming", default=False)
_log = logging.getLogger("hitherto")
Streams: TypeAlias = (
    "LRU[str | None, ModelResponse]"  # each run's latest with calls, by the run's id
)


class HithertoCapability(AbstractCapability[Any]):
    """Holds an agent's tool calls to `guards`, and settles each through `engine`.

    docs/pydantic-ai.md explains the options.
    """

    def __init__(
        self,
        *,
        guards: Guards | None = None,
        engine: Engine | None = None,
        guarded: Mapping[str, str] | None = None,
        lifeline: str | None = None,
        parallel: Iterable[str] = (),
        on_violation: Handler | None = None,
        reread: bool = False,
    ) -> None:
        if guards is None and engine is None:
            raise TypeError("give `guards`, an `engine`, or both")
        self._store = MonitorStore.of(guards, lifeline, guarded, on_violation, reread)
        self._executor = None if engine is None else CallExecutor(engine, [RunContext])
        self._parallel = names("parallel", parallel)
        self._batches: LRU[object, CallBatch] = LRU(1024)
        self._running: dict[int, AgentCall] = {}
        self._streams: Streams = LRU(1024)

    @classmethod
    def get_serialization_name(cls) -> None:
        return None  # an engine cannot be written in an agent's spec

    def get_ordering(self) -> CapabilityOrdering:
        """So that no other capability's wrapper repeats a call within its transaction."""
        return CapabilityOrdering(position="innermost")

    def get_wrapper_model(self, model: Model) -> Model | None:
        return _StreamRecorder(model, self._streams) if _streaming.get() else None

    async def prepare_tools(
        self, ctx: RunContext[Any], tool_defs: list[ToolDefinition]
    ) -> list[ToolDefinition]:
        """A sequential tool waits for the message's earlier calls, and holds back later ones."""
        if self._store is not None:
            self._store.check_names(tool.name for tool in tool_defs)
            tool_defs = list(map(_through_hooks, tool_defs))
        return [
            tool if self._may_overlap(tool.name) else dataclasses.replace(tool, sequential=True)
            for tool in tool_defs
        ]

    async def wrap_model_request(
        self,
        ctx: RunContext[Any],
        *,
        request_context: ModelRequestContext,
        handler: WrapModelRequestHandler,
    ) -> ModelResponse:
        """Reads the new messages before anything trims them, and puts the monitors on the reply."""
        if (store := self._store) is None:
            return await handler(request_context)
        sent = request_context.messages[-1:]
        reading = messages.read(store, ctx.messages, len(ctx.messages), ctx.run_id)
        token = _saving.set(lambda: messages.save(store, reading, sent, ctx.messages))
        try:
            response = await handler(request_context)
            messages.mark(response, _saving.get()())
        finally:
            _saving.reset(token)
        return response

    async def before_model_request(
        self, ctx: RunContext[Any], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        """`run_stream` records a last response that no hook has seen, so its request is marked."""
        _streaming.set(request_context.streaming)
        last = ctx.messages[-1] if request_context.streaming and ctx.messages else None
        if self._store is not None and isinstance(last, ModelRequest):
            messages.mark(last, _saving.get()())
        return request_context

    async def wrap_tool_validate(
        self,
        ctx: RunContext[Any],
        *,
        call: ToolCallPart,
        tool_def: ToolDefinition,
        args: Any,
        handler: WrapToolValidateHandler,
    ) -> dict[str, Any]:
        """A validator can hand a call to the application, and then it is never executed here."""
        try:
            return await handler(args)
        except Exception as error:
            leaves = isinstance(getattr(error, "deferral", error), CallDeferred)
            if leaves and (denial := self._judge(ctx, _Place(ctx, self._streams), call)):
                raise ToolFailed(status_messages.denied(denial.reason)) from None
            raise

    async def handle_deferred_tool_calls(
        self, ctx: RunContext[Any], *, requests: DeferredToolRequests
    ) -> DeferredToolResults | None:
        """So can another capability's wrapper, around this one."""
        place, results = _Place(ctx, self._streams), DeferredToolResults()
        for call in requests.calls:
            if denial := self._judge(ctx, place, call):
                results.calls[call.tool_call_id] = ToolFailed(status_messages.denied(denial.reason))
        return results if results.calls else None

    async def wrap_tool_execute(
        self,
        ctx: RunContext[Any],
        *,
        call: ToolCallPart,
        tool_def: ToolDefinition,
        args: dict[str, Any],
        handler: WrapToolExecuteHandler,
    ) -> Any:
        place, made = _Place(ctx, self._streams), messages.call_of(call)
        slot, denial = place.slot(call), self._judge(ctx, place, call)
        executor, key = self._executor, key_of("pydantic-ai", place.name, made, place.twins(slot))
        if denial is not None and (
            executor is None
            or not await executor.aside(executor.loop_driver(), lambda: executor.knows(key))
        ):
            return ToolDenied(status_messages.denied(denial.reason))
        if (tool_def.metadata or {}).get(KEY) == _EXTERNAL:
            if place.ends_stream:
                _log.warning("`run_stream` has its output, and skips external `%s`", made.tool)
            raise CallDeferred
        if executor is None:
            answer = await handler(args)
        else:
            self._running[id(call)] = running = AgentCall(lambda: handler(dict(args)))
            try:
                answer = await executor.settle(running, key, executor.loop_driver())
            finally:
                self._running.pop(id(call), None)
            if isinstance(answer, ToolFailed):
                raise answer
        if self._store is None or slot is None:
            return answer
        answer = calls.unlike_a_user(answer)
        return answer if made == place.response.calls[slot] else calls.edited(answer, made)

    async def on_tool_execute_error(
        self,
        ctx: RunContext[Any],
        *,
        call: ToolCallPart,
        tool_def: ToolDefinition,
        args: dict[str, Any],
        error: Exception,
    ) -> Any:
        """Another capability may make a result of the error, which must not commit half a call."""
        if running := self._running.get(id(call)):
            running.raised = True
        raise error

    def _may_overlap(self, tool: str) -> bool:
        executor = self._executor
        return tool in self._parallel or (executor is not None and executor.only_reads(tool))

    def _judge(self, ctx: RunContext[Any], place: "_Place", call: ToolCallPart) -> Denied | None:
        if self._store is None:
            return None
        if (slot := place.slot(call)) is None:
            return _UNCOUNTED
        name = ctx.run_id, place.name
        if (batch := self._batches.get(name)) is None:
            conversation, _ = messages.read(self._store, ctx.messages, place.index, ctx.run_id)
            batch = CallBatch(conversation, place.response)
            if len(place.response.calls) > 1:
                self._batches[name] = batch
        return batch.judge(slot, messages.call_of(call), place.made())


def _through_hooks(tool: ToolDefinition) -> ToolDefinition:
    """An external tool's calls pass no hook. As a function, it can defer each that is allowed."""
    if tool.kind != "external":
        return tool
    metadata = {**(tool.metadata or {}), KEY: _EXTERNAL}
    return dataclasses.replace(tool, kind="function", metadata=metadata)


class _Place:
    """The response whose calls are being made."""

    def __init__(self, ctx: RunContext[Any], streams: Streams) -> None:
        history, streamed = ctx.messages, streams.get(ctx.run_id)
        self.ends_stream = bool(streamed and history and isinstance(history[-1], ModelRequest))
        if streamed is not None and self.ends_stream:
            history = [*history, dataclasses.replace(streamed, run_id=ctx.run_id)]
        self.index = len(history) - 1
        while self.index >= 0 and not isinstance(history[self.index], ModelResponse):
            self.index -= 1
        message = history[self.index] if self.index >= 0 else None
        self.name: tuple[object, ...] = (ctx.conversation_id, ctx.run_id, ctx.run_step)
        self.response = Response([])
        self._parts: list[ToolCallPart] = []
        self._later = history[self.index + 1 :]
        if isinstance(message, ModelResponse):
            self.response, self._parts = messages.response(message, None), message.tool_calls
            # A response has no id, and its index changes when the history is trimmed.
            when = message.timestamp
            earlier = (one for one in history[: self.index] if one.kind == "response")
            ties = sum(one.timestamp == when for one in earlier)
            self.name = ctx.conversation_id, message.run_id, when.timestamp(), ties

    def slot(self, call: ToolCallPart) -> int | None:
        named = [n for n, part in enumerate(self._parts) if part.tool_call_id == call.tool_call_id]
        return next((n for n in named if self._parts[n] is call), named[0] if named else None)

    def made(self) -> list[int]:
        parts = (part for message in self._later for part in message.parts)
        ran = {
            p.tool_call_id for p in parts if p.part_kind == "tool-return" and p.outcome == "success"
        }
        return [slot for slot, part in enumerate(self._parts) if part.tool_call_id in ran]

    def twins(self, slot: int | None) -> int:
        made = self.response.calls
        return 0 if slot is None else made[:slot].count(made[slot])


class _StreamRecorder(WrapperModel):
    def __init__(self, wrapped: Model, streams: Streams) -> None:
        super().__init__(wrapped)
        self._streams = streams

    async def __aenter__(self) -> Self:
        return self  # to enter and leave the model with each request could close its client

    async def __aexit__(self, *_: object) -> None:
        return None

    @asynccontextmanager
    async def request_stream(
        self,
        messages: list[ModelMessage],
        model_settings: ModelSettings | None,
        model_request_parameters: ModelRequestParameters,
        run_context: RunContext[Any] | None = None,
    ) -> AsyncIterator[StreamedResponse]:
        asked = messages, model_settings, model_request_parameters, run_context
        async with self.wrapped.request_stream(*asked) as stream:
            try:
                yield stream
            finally:
                if run_context is not None and (response := stream.get()).tool_calls:
                    self._streams[run_context.run_id] = response
