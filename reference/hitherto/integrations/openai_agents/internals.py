"""What the SDK does not offer in public. The extra pins the releases that this was tested on."""

import copy
import functools
import inspect
from collections.abc import Awaitable, Callable
from typing import Any, TypeAlias

from agents import FunctionTool, ItemHelpers
from agents import tool as sdk_tool
from agents.agent_tool_state import get_agent_tool_state_scope, peek_agent_tool_run_result
from agents.mcp.util import _MCPPolicyInvoker
from agents.tool import _FailureHandlingFunctionToolInvoker
from agents.tool_context import ToolContext

Invoke: TypeAlias = Callable[[ToolContext[Any], str], Awaitable[Any]]
Around: TypeAlias = Callable[[FunctionTool, Invoke, ToolContext[Any], str], Awaitable[Any]]


def intercepted(tool: FunctionTool, around: Around) -> FunctionTool:
    """A copy whose calls go through `around`, inside the layer that makes text of an error."""
    twin = copy.copy(tool)  # which gives it invokers of its own
    holder: Any = twin
    name = "on_invoke_tool"
    if isinstance(holder.on_invoke_tool, _MCPPolicyInvoker):
        holder, name = holder.on_invoke_tool, "_invoke"
    if isinstance(getattr(holder, name), _FailureHandlingFunctionToolInvoker):
        holder, name = getattr(holder, name), "_invoke_tool_impl"
    inner = getattr(holder, name)

    async def invoke(ctx: ToolContext[Any], text: str) -> Any:
        return await around(tool, inner, ctx, text)

    # The SDK keeps the tool's function, and what a policy for approval needs, as attributes.
    vars(invoke).update(vars(inner) if inspect.isfunction(inner) else {})
    setattr(holder, name, invoke)
    return twin


def prepare(tool: FunctionTool, inner: Invoke, ctx: ToolContext[Any], text: str) -> dict[str, Any]:
    """The very arguments that a `function_tool` will get, by name. Raises if they are invalid."""
    if (probe := getattr(inner, "__agents_prepare_arguments__", None)) is None:
        return {}
    prepared = ctx._function_tool_arguments or probe(text, tool.name).owner(text, tool.name)
    ctx._function_tool_arguments = prepared
    parameters = inspect.signature(tool.__wrapped__).parameters.values()
    names = [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    if any(p.kind is p.VAR_POSITIONAL for p in parameters):
        names = [name for name in names if name in tool.params_json_schema["properties"]]
    else:
        names = names[len(names) - len(prepared.args) :]  # without the context
    return dict(zip(names, prepared.args, strict=False)) | prepared.kwargs


def as_sent(tool: FunctionTool, text: str) -> str:
    """Under a strict schema, a null stands for an argument that an MCP server is not sent."""
    source: Any = tool._mcp_server_ref
    return text if source is None else str(source.normalize_arguments(text))


def server_of(tool: FunctionTool) -> Any:
    return tool._mcp_server_ref and tool._mcp_server_ref()


def agent_of(tool: FunctionTool) -> Any:
    return tool._agent_instance


def is_paused(tool: FunctionTool, ctx: ToolContext[Any]) -> bool:
    """Whether the agent that this tool has just run waits for a person."""
    if not tool._is_agent_tool or ctx.tool_call is None:
        return False
    result = peek_agent_tool_run_result(ctx.tool_call, scope_id=get_agent_tool_state_scope(ctx))
    return bool(result and result.interruptions)


def output_of(tool: FunctionTool, ctx: ToolContext[Any], result: object) -> Any:
    """What the model gets: text, or a list of parts."""
    assert ctx.tool_call is not None
    make = functools.partial(ItemHelpers.tool_call_output_item, ctx.tool_call, result)
    schema, adapter = tool.output_json_schema, tool._output_type_adapter
    return make(output_json_schema=schema, output_type_adapter=adapter)["output"]


def excuse_from_schema(ctx: ToolContext[Any]) -> None:
    """The answer is a message about the call, and need not fit the tool's output schema."""
    setattr(ctx, sdk_tool._DEFAULT_FAILURE_HANDLED_ATTR, True)
