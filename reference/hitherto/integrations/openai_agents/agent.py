"""An agent whose tools, hand-offs and hooks report to the scope that it runs in."""

import contextlib
import copy
import dataclasses
from collections.abc import Iterator, Mapping
from typing import Any, TypeVar

from agents import (
    Agent,
    AgentHooks,
    ApplyPatchTool,
    ComputerTool,
    CustomTool,
    FunctionTool,
    Handoff,
    LocalShellTool,
    ModelResponse,
    RunContextWrapper,
    ShellTool,
    Tool,
)
from agents.lifecycle import AgentHooksBase
from agents.tool_context import ToolContext
from pydantic import TypeAdapter

from hitherto.integrations.openai_agents import calls, internals, scope
from hitherto.integrations.openai_agents.scope import Context
from hitherto.settlement.errors import Misuse

T = TypeVar("T")
_LOCAL = (ApplyPatchTool, ComputerTool, CustomTool, LocalShellTool)


@dataclasses.dataclass
class HithertoAgent(Agent[T]):
    """The SDK's Agent, for a HithertoRunner. docs/openai-agents.md explains the two options."""

    lifeline: str | None = dataclasses.field(default=None, kw_only=True)
    guarded: Mapping[str, str] | None = dataclasses.field(default=None, kw_only=True)

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "hooks" and (value is None or isinstance(value, AgentHooksBase)):
            value = value if isinstance(value, _Hooks) else _Hooks(value)
        super().__setattr__(name, value)

    def as_tool(self, *args: Any, **options: Any) -> FunctionTool:
        tool = super().as_tool(*args, **options)
        if (parameters := options.get("parameters")) is not None:
            setattr(tool, calls.PARAMETERS, TypeAdapter(parameters))
        return tool

    async def get_all_tools(self, run_context: RunContextWrapper[T]) -> list[Tool]:
        """The SDK asks before each request, and as it opens a stored state."""
        tools = await super().get_all_tools(run_context)
        if (current := scope.current()) is not None:
            with current.stopping():
                self._check(current, tools)
        return [self._judged(tool) if isinstance(tool, FunctionTool) else tool for tool in tools]

    def _check(self, current: scope.Scope, tools: list[Tool]) -> None:
        current.check_names(self, [*_names([*tools, *self.tools], set()), *_handoffs(self)])
        for tool in tools:
            if isinstance(tool, FunctionTool):
                inner = internals.agent_of(tool)
                if inner is not None and (inner.tools or inner.mcp_servers or inner.handoffs):
                    require_ours(inner)
            elif current.gate(self).store is not None and _runs_here(tool):
                raise Misuse(
                    f"`{tool.name}` is a {type(tool).__name__}, whose calls cannot be judged",
                    hint="give the agent a `function_tool` that does the same",
                )

    def _judged(self, tool: FunctionTool) -> FunctionTool:
        if (server := internals.server_of(tool)) is not None:
            own = getattr(server, "custom_data_extractor", None)
            if not isinstance(own, calls.Listener):
                server.custom_data_extractor = calls.Listener(own)
        return internals.intercepted(tool, self._call)

    async def _call(
        self, tool: FunctionTool, inner: internals.Invoke, ctx: ToolContext[Any], text: str
    ) -> Any:
        current, call = scope.required(self), calls.AgentCall(tool, inner, ctx, text)
        with current.stopping(call):
            try:
                answer = await current.call(self, call)
            except calls.Paused as paused:
                return paused.result
        if answer.is_status:
            internals.excuse_from_schema(ctx)
        return answer.result


def require_ours(agent: Agent[Any]) -> None:
    if not isinstance(agent, HithertoAgent):
        raise Misuse(
            f"`{agent.name}` is not a HithertoAgent, so its calls would not be judged or settled",
            hint="make it with `HithertoAgent`, which takes the arguments of `Agent`",
        )


def _runs_here(tool: Tool) -> bool:
    return isinstance(tool, _LOCAL) or (isinstance(tool, ShellTool) and tool.executor is not None)


def _names(tools: list[Tool], seen: set[int]) -> Iterator[str]:
    """With those of the agents that they run."""
    for tool in tools:
        yield tool.name
        inner = internals.agent_of(tool) if isinstance(tool, FunctionTool) else None
        if inner is not None and id(inner) not in seen:
            seen.add(id(inner))
            yield from _names(inner.tools, seen)


def _handoffs(agent: Agent[Any]) -> dict[str, Any]:
    """Each one's schema, by its tool's name."""
    return {
        one.tool_name if isinstance(one, Handoff) else Handoff.default_tool_name(one): (
            one.input_json_schema if isinstance(one, Handoff) else {}
        )
        for one in agent.handoffs
    }


class _HandingOff:
    """Judges a hand-off before its `on_handoff` callback acts."""

    def __init__(self, source: HithertoAgent[Any], handoff: Handoff[Any, Any]) -> None:
        own, self.source = handoff.on_invoke_handoff, source
        self.own: Any = own.own if isinstance(own, _HandingOff) else own

    async def __call__(self, ctx: Context, text: str) -> Any:
        await scope.required(self.source).hand_off(self.source, ctx, _handoffs(self.source))
        return await self.own(ctx, text)


def _judged_handoff(source: HithertoAgent[Any], handoff: Any) -> Any:
    if not isinstance(handoff, Handoff):
        return handoff  # an agent, which has no callback
    if isinstance(own := handoff.on_invoke_handoff, _HandingOff) and own.source is source:
        return handoff
    twin = copy.copy(handoff)
    twin.on_invoke_handoff = _HandingOff(source, handoff)
    return twin


class _Hooks(AgentHooks[Any]):
    """They also call the agent's own."""

    def __init__(self, own: AgentHooks[Any] | None) -> None:
        self._own = own or AgentHooks()

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_own"), name)

    async def on_start(self, context: Any, agent: Any) -> None:
        agent.handoffs = [_judged_handoff(agent, one) for one in agent.handoffs]
        await self._own.on_start(context, agent)

    async def on_llm_start(
        self, context: Context, agent: Any, system_prompt: str | None, input_items: list[Any]
    ) -> None:
        with _scope_of(agent) as current:
            await current.catch_up(agent, context)
        await self._own.on_llm_start(context, agent, system_prompt, input_items)

    async def on_llm_end(self, context: Context, agent: Any, response: ModelResponse) -> None:
        output = [item.model_dump(mode="json", exclude_none=True) for item in response.output]
        with _scope_of(agent) as current:
            await current.respond(agent, context, output)
        await self._own.on_llm_end(context, agent, response)

    async def on_handoff(self, context: Context, agent: Any, source: Any) -> None:
        with _scope_of(source) as current:
            require_ours(agent)
            await current.hand_off(source, context, _handoffs(source))
        await self._own.on_handoff(context, agent, source)

    async def on_end(self, context: Any, agent: Any, output: Any) -> None:
        with _scope_of(agent) as current:
            await current.catch_up(agent, context, ends=True)
        await self._own.on_end(context, agent, output)

    async def on_tool_start(self, context: Context, agent: Any, tool: Tool) -> None:
        await self._own.on_tool_start(context, agent, tool)

    async def on_tool_end(self, context: Context, agent: Any, tool: Tool, result: object) -> None:
        await self._own.on_tool_end(context, agent, tool, result)


@contextlib.contextmanager
def _scope_of(agent: HithertoAgent[Any]) -> Iterator[scope.Scope]:
    current = scope.required(agent)
    with current.stopping():
        yield current
