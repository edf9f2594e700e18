"""The capability: a call is judged, and then is settled.

`wrap_model_request` reads the new messages, and puts the monitors on the response.
`wrap_tool_execute` judges each call from those monitors, and gives it to the executor. The other
hooks close the ways round that one: changed arguments, external tools, deferred calls, and output
functions.
"""

import contextlib
import copy
import dataclasses
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Self

from pydantic_ai import (
    AgentRunResult,
    ApprovalRequired,
    CallDeferred,
    CallToolsNode,
    DeferredToolRequests,
    DeferredToolResults,
    ModelRequestNode,
    ModelRetry,
    RunContext,
    ToolDefinition,
    ToolDenied,
    ToolFailed,
    ToolReturn,
)
from pydantic_ai.capabilities import (
    AbstractCapability,
    CapabilityOrdering,
    WrapModelRequestHandler,
    WrapRunHandler,
    WrapToolExecuteHandler,
    WrapToolValidateHandler,
)
from pydantic_ai.messages import ModelRequest, ModelResponse, ToolCallPart, UserPromptPart
from pydantic_ai.models import Model, ModelRequestContext
from pydantic_ai.output import OutputContext

from hitherto.guards.conversation.hooks import DenialHandler, Mode
from hitherto.guards.conversation.messages import Call, Response
from hitherto.guards.errors import Denied, StampError
from hitherto.guards.guards import Guards
from hitherto.guards.monitor import Clock, Handler, Recorder
from hitherto.integrations._agents import status_messages, turns
from hitherto.integrations._agents.exchange import Exchange
from hitherto.integrations._agents.executor import callers_block, names
from hitherto.integrations._agents.gatekeeper import Attempt, Gatekeeper
from hitherto.integrations._agents.monitor_store import KEY, News, mark_of
from hitherto.integrations.pydantic_ai import authors, calls, messages, monitors
from hitherto.integrations.pydantic_ai.calls import AgentCall
from hitherto.integrations.pydantic_ai.run import AgentRun, Step
from hitherto.integrations.pydantic_ai.streams import StreamRecorder
from hitherto.settlement.embedding import Engine, LoopDriver
from hitherto_spec.errors import GuardError

_EXTERNAL = "external"
_UNCOUNTED = "It is not in a message of the model's, so the guards cannot count it."


class HithertoCapability(AbstractCapability[Any]):
    """Holds an agent's tool calls to `guards`, and settles each through `engine`.

    docs/pydantic-ai.md explains the options.
    """

    _run: AgentRun  # each run has its own copy of the capability
    _running: dict[int, AgentCall]
    _save: Callable[[], dict[str, Any] | None]  # during a request to the model
    _streaming = False
    _asked = False  # whether the latest request has come as far as this capability

    def __init__(
        self,
        *,
        guards: Guards | None = None,
        engine: Engine | None = None,
        guarded: Mapping[str, str] | None = None,
        lifeline: str | None = None,
        parallel: Iterable[str] = (),
        reread: bool = False,
        mode: Mode = "enforce",
        on_denial: DenialHandler | None = None,
        on_violation: Handler | None = None,
        record: Recorder | None = None,
        clock: Clock | None = None,
        run: Callable[[RunContext[Any]], str] | None = None,
        context: Callable[[RunContext[Any]], object] | None = None,
    ) -> None:
        self._gate = Gatekeeper(
            guards=guards,
            engine=engine,
            injected=[RunContext],
            guarded=guarded,
            lifeline=lifeline,
            reread=reread,
            mode=mode,
            on_denial=on_denial,
            on_violation=on_violation,
            record=record,
            clock=clock,
            run=run,
            context=context,
        )
        self._parallel = names("parallel", parallel)

    @classmethod
    def get_serialization_name(cls) -> None:
        return None  # an engine cannot be written in an agent's spec

    def get_ordering(self) -> CapabilityOrdering:
        """So that no other capability's wrapper repeats a call within its transaction."""
        return CapabilityOrdering(position="innermost")

    # A run.

    async def for_run(self, ctx: RunContext[Any]) -> Self:
        own = copy.copy(self)
        own._run, own._running = AgentRun(self._gate), {}
        return own

    async def wrap_run(
        self, ctx: RunContext[Any], *, handler: WrapRunHandler
    ) -> AgentRunResult[Any]:
        self._run.begin(ctx)
        block = callers_block()
        try:
            with authors.watching_the_queue(ctx, self._run.dates.see):
                result = await handler()
        finally:
            self._end()
        if (latest := self._run.latest) is not None:
            self._run.hear(latest.messages)
            await self._run.tell_engine(latest, ends=True)
        if block is not None:
            paused = isinstance(result.output, DeferredToolRequests)
            turns.abort_if_paused(block, ctx.conversation_id, lambda: paused)
        return result

    async def after_node_run(self, ctx: RunContext[Any], *, node: Any, result: Any) -> Any:
        """No hook of a tool's sees the results that a run is resumed with."""
        if isinstance(result, CallToolsNode) and result.tool_call_results:
            self._run.results = result.tool_call_results
        if isinstance(node, ModelRequestNode) and isinstance(result, CallToolsNode):
            if not self._asked:  # a response from a cache has the monitors of another history
                messages.mark(result.model_response, KEY, None)
                messages.mark(result.model_response, messages.NOTES, None)
            self._asked = False
        return result

    def _end(self) -> None:
        """Tells of the last events, which no further request will."""
        if (ctx := self._run.latest) is None:
            return
        self._run.file(ctx)
        history, store = ctx.messages, self._gate.store
        if store is None or not monitors.is_complete(history):
            return
        if history[place := messages.last_response(history)] is not self._run.told_up_to:
            news = News(store.hooks)
            with contextlib.suppress(GuardError, StampError):  # the next run stops on it
                self._run.reader(ctx).read(history, len(history), news)
            self._run.tell(news)
            if self._run.told and (stored := messages.carried(history, place, KEY)):
                messages.mark(history[place], KEY, {**stored, "told": self._run.told})

    # A request to the model.

    def get_wrapper_model(self, model: Model) -> Model | None:
        return StreamRecorder(model, self._run.watch) if self._streaming else None

    async def prepare_tools(
        self, ctx: RunContext[Any], tool_defs: list[ToolDefinition]
    ) -> list[ToolDefinition]:
        """A sequential tool waits for the message's earlier calls, and holds back later ones."""
        if self._gate.store is not None or self._gate.engine_has_guards:
            self._run.file(ctx)  # here too, since another capability may answer for the model
        if self._gate.store is not None:
            self._gate.store.check_names(tool.name for tool in tool_defs)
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
        self._run.stream = self._run.streamed = None
        self._save, self._asked = self._read(ctx), True
        await self._run.tell_engine(ctx)
        response = await handler(request_context)
        if (saved := self._save()) is not None:
            messages.mark(response, KEY, saved)
        self._run.dates.mark([*ctx.messages, response])
        return response

    async def before_model_request(
        self, ctx: RunContext[Any], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        """`run_stream` records a last response that no hook has seen, so its request is marked."""
        self._streaming = request_context.streaming
        last = ctx.messages[-1] if self._streaming and ctx.messages else None
        if isinstance(last, ModelRequest) and (saved := self._save()) is not None:
            messages.mark(last, KEY, saved)
        return request_context

    def _read(self, ctx: RunContext[Any]) -> Callable[[], dict[str, Any] | None]:
        """Gives a function for the monitors, once hooks have had their way with the history."""
        run, store = self._run, self._gate.store
        if store is None and not self._gate.engine_has_guards:
            return lambda: None
        run.file(ctx)
        run.hear(ctx.messages)
        known = {part.timestamp for part in authors.prompts_in(ctx.messages)}
        sent, heard = ctx.messages[-1:], set[int]()
        if store is not None:
            reader, news = run.reader(ctx), News(store.hooks)
            reading = reader.read(ctx.messages, len(ctx.messages), news)
            place = messages.last_response(ctx.messages)
            run.told_up_to = ctx.messages[place] if place >= 0 else None
            run.tell(news)

        def save() -> dict[str, Any] | None:
            nonlocal reading
            added = [p for p in messages.queued_behind(sent, ctx.messages) if id(p) not in heard]
            heard.update(map(id, added))
            known.update(part.timestamp for part in added if isinstance(part, UserPromptPart))
            authors.disown(p for p in authors.prompts_in(ctx.messages) if p.timestamp not in known)
            if store is None:
                return None
            if added:
                reading = reader.more(
                    reading, list(messages.from_request(added, {}, reader.date)), news
                )
                run.tell(news)
            return reader.save(reading, ctx.messages) | ({"told": run.told} if run.told else {})

        return save

    def _may_overlap(self, tool: str) -> bool:
        executor = self._gate.executor
        return tool in self._parallel or (executor is not None and executor.only_reads(tool))

    # A call that runs here.

    async def wrap_tool_execute(
        self,
        ctx: RunContext[Any],
        *,
        call: ToolCallPart,
        tool_def: ToolDefinition,
        args: dict[str, Any],
        handler: WrapToolExecuteHandler,
    ) -> Any:
        step = self._run.step(ctx)
        if _is_external(tool_def):
            if denial := self._hand_over(step, call, args, tool_def):
                return ToolDenied(denial)
            raise CallDeferred
        if step.slot(call) is None and (denial := self._uncounted(step, call)):
            return ToolDenied(denial)
        try:
            running = AgentCall(self._gate, lambda: handler(dict(args)), args, final=False)
            answer = await self._make(ctx, step, call, tool_def, running)
        except calls.Changed as changed:
            running = AgentCall(
                self._gate, lambda: handler(dict(args)), changed.arguments, final=True
            )
            answer = await self._make(ctx, step, call, tool_def, running)
        if isinstance(answer, ToolFailed):
            raise answer
        if running.skipped_hooks and ctx.root_capability is not None:
            hooks = ctx.root_capability.after_tool_execute
            answer = await hooks(ctx, call=call, tool_def=tool_def, args=args, result=answer)
        if step.ends_stream and isinstance(answer, ToolReturn) and answer.content:
            # The application may take the messages before any further hook can mark them.
            return dataclasses.replace(answer, content=authors.marked(answer.content))
        return answer

    async def before_tool_execute(
        self,
        ctx: RunContext[Any],
        *,
        call: ToolCallPart,
        tool_def: ToolDefinition,
        args: dict[str, Any],
    ) -> dict[str, Any]:
        """This is the last such hook, so it sees what the tool will get."""
        if (running := self._running.get(id(call))) is None:
            return args
        if running.final:
            args = running.judged
        elif self._gate.reads("args") and repr(self._seen(call, args, tool_def)) != repr(
            running.seen
        ):
            raise calls.Changed(args)  # by their text, since to Python 1 equals True
        running.began = True
        return args

    async def after_tool_execute(
        self,
        ctx: RunContext[Any],
        *,
        call: ToolCallPart,
        tool_def: ToolDefinition,
        args: dict[str, Any],
        result: Any,
    ) -> Any:
        if (
            self._gate.executor
            and id(call) in self._running
            and calls.queued_in(result) is not None
        ):
            raise calls.Unreleased(result)
        return result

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

    async def _make(
        self,
        ctx: RunContext[Any],
        step: Step,
        call: ToolCallPart,
        tool_def: ToolDefinition,
        running: AgentCall,
    ) -> Any:
        gate, slot = self._gate, step.slot(call)
        run = gate.run(ctx, ctx.conversation_id, call.tool_name, lambda: self._run.said(step, call))
        running.seen = self._seen(call, running.judged, tool_def)
        if step.exchange is None or slot is None:
            attempt = gate.attempt(None, 0, running.seen)
        else:
            attempt = step.exchange.attempt(slot, running.seen)
        driver = LoopDriver() if gate.executor is None else gate.executor.loop_driver()
        self._running[id(call)] = running
        self._run.reached.add(call.tool_call_id)
        try:
            with self._run.calling():
                answer = await attempt.make(running, step.key(call), driver, run)
        except BaseException as error:
            if (
                isinstance(error, CallDeferred)
                and running.began
                and step.exchange
                and slot is not None
            ):
                step.note(call.tool_call_id, mark_of(attempt.handed_over()))
            elif isinstance(error, ApprovalRequired) or not running.began:
                step.never_ran(call)
                self._run.reached.discard(call.tool_call_id)
            else:
                self._note(step, call, attempt, running, error)
            raise
        finally:
            self._running.pop(id(call), None)
        if attempt.denied is not None:
            answer = ToolDenied(answer.message)
        self._note(step, call, attempt, running, answer)
        return answer

    def _seen(self, call: ToolCallPart, args: Mapping[str, Any], tool: ToolDefinition) -> Call:
        given = messages.call_of(call)
        if not self._gate.reads("args"):
            return given
        return self._gate.seen(
            given, calls.converted(given.args, args, tool.parameters_json_schema)
        )

    def _note(
        self, step: Step, call: ToolCallPart, attempt: Attempt, running: AgentCall, answer: Any
    ) -> None:
        if step.exchange is None or (slot := step.slot(call)) is None:
            return
        part = calls.part_for(call, answer)
        account = attempt.account()._replace(
            json=running.replayed_json or calls.exact_json(self._gate, answer)
        )
        note = mark_of(account) | dict(self._run.more(answer)) | self._run.dates.of_call(attempt)
        note |= {"failed": True} if running.raised and part.outcome == "success" else {}
        step.note(call.tool_call_id, note)
        if len(step.parts) > 1:
            step.exchange.answered(slot, messages.answer(part, note))

    def _uncounted(self, step: Step, call: ToolCallPart) -> str | None:
        if self._gate.store is None:
            return None
        made = messages.call_of(call)
        return self._refusal(Denied(_UNCOUNTED, tool=made.tool, arguments=made.args), step, call)

    def _refusal(self, denied: Denied, step: Step, call: ToolCallPart) -> str | None:
        """What the model is told, unless the guards only observe."""
        assert self._gate.store is not None
        self._gate.report(denied, step.key(call))
        return None if self._gate.store.hooks.observes else status_messages.denied(denied.for_model)

    # A call that the application runs, or that ends the run.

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
            if isinstance(getattr(error, "deferral", error), CallDeferred):
                validated = getattr(error, "validated_args", {})
                if denial := self._hand_over(self._run.step(ctx), call, validated, tool_def):
                    raise ToolFailed(denial) from None
            raise

    async def handle_deferred_tool_calls(
        self, ctx: RunContext[Any], *, requests: DeferredToolRequests
    ) -> DeferredToolResults | None:
        """So can another capability's wrapper, around this one."""
        step, results = self._run.step(ctx), DeferredToolResults()
        for call in requests.calls:
            tool = ctx.tool_manager and ctx.tool_manager.get_tool_def(call.tool_name)
            args = requests.validated_args.get(call.tool_call_id, {})
            if call.tool_call_id not in self._run.reached:
                tool = tool or ToolDefinition(name=call.tool_name)
                if denial := self._hand_over(step, call, args, tool):
                    results.calls[call.tool_call_id] = ToolFailed(denial)
        return results if results.calls else None

    async def before_output_process(
        self, ctx: RunContext[Any], *, output_context: OutputContext, output: Any
    ) -> Any:
        """An output function may act, as any tool does."""
        call, tool = output_context.tool_call, output_context.tool_def
        if self._gate.store is None or not (output_context.has_function and call and tool):
            return output
        args = calls.output_arguments(output, tool.parameters_json_schema)
        step = self._run.step(ctx)
        if step.slot(call) is not None and not isinstance(step.history[-1], ModelRequest):
            denial = self._hand_over(step, call, args, tool)
        else:  # `run_stream` calls it while the response is still arriving
            seen = self._seen(call, args, tool)
            before = self._run.reader(ctx).read(ctx.messages, len(ctx.messages)).memory.conversation
            denied = Exchange(self._gate, before, Response([seen])).judge(0, seen).denied
            denial = None if denied is None else self._refusal(denied, step, call)
        if denial:
            raise ModelRetry(denial)
        return output

    async def after_output_process(
        self, ctx: RunContext[Any], *, output_context: OutputContext, output: Any
    ) -> Any:
        """`run_stream` gives a response's external calls in place of its text.

        It takes ours for functions, and so would skip them. It adds each to these requests.
        """
        stream, manager = self._run.stream, ctx.tool_manager
        if stream is None or manager is None or not isinstance(ctx.messages[-1], ModelRequest):
            return output
        step = Step(ctx, stream.get())
        external = [
            call for call in step.parts if _is_external(manager.get_tool_def(call.tool_name))
        ]
        if ctx.partial_output or not external or not output_context.allows_deferred_tools:
            return output
        before = self._run.reader(ctx).read(step.history, step.index).memory.conversation
        exchange, allowed = Exchange(self._gate, before, step.response), before.hooks.observes
        for slot, call in enumerate(step.parts):
            if (tool := manager.get_tool_def(call.tool_name)) is not None:
                denied = exchange.judge(slot, self._seen(call, {}, tool)).denied
                allowed |= denied is None and call in external
        return DeferredToolRequests() if allowed else output

    def _hand_over(
        self, step: Step, call: ToolCallPart, args: Mapping[str, Any], tool: ToolDefinition
    ) -> str | None:
        """Judges a call that is made outside any transaction. Gives its denial."""
        if step.exchange is None or (slot := step.slot(call)) is None:
            return self._uncounted(step, call)
        self._run.reached.add(call.tool_call_id)
        seen = self._seen(call, args, tool)
        verdict = step.exchange.judge(slot, seen)
        if verdict.denied and (denial := self._refusal(verdict.denied, step, call)):
            step.never_ran(call)
            return denial
        step.note(
            call.tool_call_id, mark_of(step.exchange.attempt(slot, seen, verdict).handed_over())
        )
        return None


def _is_external(tool: ToolDefinition | None) -> bool:
    return tool is not None and (tool.metadata or {}).get(KEY) == _EXTERNAL


def _through_hooks(tool: ToolDefinition) -> ToolDefinition:
    """An external tool's calls pass no hook. As a function, it can defer each that is allowed."""
    if tool.kind != "external":
        return tool
    metadata = {**(tool.metadata or {}), KEY: _EXTERNAL}
    return dataclasses.replace(tool, kind="function", metadata=metadata)
