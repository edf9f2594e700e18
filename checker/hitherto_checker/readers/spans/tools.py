"""The tool call that a span stands for, by the attributes of each convention."""

from typing import Any, NamedTuple

from hitherto_checker.readers.embedded import NO_VALUE, value_in

_EXECUTE = "execute_tool"
_NAMES = ("gen_ai.tool.name", "tool.name", "ai.toolCall.name", "traceloop.entity.name")
# The GenAI conventions, Langfuse, OpenInference, pydantic-ai, ADK, Vercel and OpenLLMetry.
ARGUMENTS = (
    *("gen_ai.tool.call.arguments", "langfuse.observation.input", "input.value"),
    *("tool_arguments", "gcp.vertex.agent.tool_call_args", "ai.toolCall.args"),
    "traceloop.entity.input",
)
RESULTS = (
    *("gen_ai.tool.call.result", "langfuse.observation.output", "output.value"),
    *("tool_response", "gcp.vertex.agent.tool_response", "ai.toolCall.result"),
    "traceloop.entity.output",
)
ASKED = "llm.output_messages.0.message.tool_calls.0.tool_call.function.name"  # by a model


class Call(NamedTuple):
    """What was not recorded is None, so that an earlier call's value does not stand for it."""

    tool: str
    args: Any
    result: Any
    result_json: Any
    is_by_name: bool  # whether `args` is an object with every argument


def call_of(name: str, attributes: dict[str, Any]) -> Call | None:
    if not _is_of_a_tool(name, attributes):
        return None
    tool = _first(attributes, _NAMES) or name.removeprefix(f"{_EXECUTE} ")
    args, result = _first(attributes, ARGUMENTS), _first(attributes, RESULTS)
    if isinstance(args, str) and (parsed := value_in(args)) is not NO_VALUE:
        args = parsed
    match args:
        case {"type": "tool_call", "name": _, "args": inner} | {"input_str": _, "inputs": inner}:
            args = inner  # LangChain's whole call, or all that its callback was given
        case {"kwargs": dict(inner), **others} if not others:
            args = inner
    is_by_name = isinstance(args, dict)
    if is_by_name and "args" in args and isinstance(args.get("kwargs"), dict):
        # So a decorator records a Python call, whose positional arguments have no names.
        is_by_name = not args["args"]
        args = args["kwargs"] if is_by_name else args["kwargs"] | {"args": args["args"]}
    structured = value_in(result) if isinstance(result, str) else result
    if structured is NO_VALUE:
        return Call(str(tool), args, result, None, is_by_name)
    return Call(str(tool), args, structured, structured, is_by_name)


def _is_of_a_tool(name: str, attributes: dict[str, Any]) -> bool:
    operation = attributes.get("gen_ai.operation.name")
    return (
        operation == _EXECUTE
        or (operation is None and "gen_ai.tool.name" in attributes)
        or name.startswith(f"{_EXECUTE} ")
        or attributes.get("openinference.span.kind") in ("TOOL", "tool")
        or attributes.get("langfuse.observation.type") == "tool"
        or attributes.get("traceloop.span.kind") == "tool"
        or "ai.toolCall.name" in attributes
    )


def _first(attributes: dict[str, Any], names: tuple[str, ...]) -> Any:
    return next((attributes[name] for name in names if attributes.get(name) is not None), None)
