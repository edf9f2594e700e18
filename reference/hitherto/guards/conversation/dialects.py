"""The types of Anthropic's content blocks, and of OpenAI's parts and Responses items."""

from typing import Any, Literal, NamedTuple

TEXTLESS_PARTS = {
    *("image", "image_url", "input_image", "input_audio", "file", "input_file", "audio", "video"),
    *("thinking", "redacted_thinking", "reasoning", "document", "search_result"),
    *("container_upload", "compaction", "fallback"),
    *("tool_addition", "tool_removal", "mcp_tool_listing"),
}
# An approval is passed over because the call that it allows has an item of its own.
SILENT_ITEMS = {
    *("reasoning", "reasoning_deadline", "compaction", "compaction_trigger"),
    *("configuration_update", "current_time_reminder"),
    *("mcp_list_tools", "mcp_approval_request", "mcp_approval_response"),
}


class CallItem(NamedTuple):
    arguments: tuple[str, ...] | None = None  # of a built-in tool. The others have a name
    answer: tuple[str, ...] = ()  # where the item holds the answer, if the provider ran the tool


CALL_ITEMS = {
    "function_call": CallItem(),
    "custom_tool_call": CallItem(),
    "mcp_call": CallItem(answer=("output", "error")),
    "computer_call": CallItem(("action", "actions")),
    "shell_call": CallItem(("action",)),
    "local_shell_call": CallItem(("action",)),
    "apply_patch_call": CallItem(("operation",)),
    "web_search_call": CallItem(("action",), ("results", "status")),
    "file_search_call": CallItem(("queries",), ("results", "status")),
    "code_interpreter_call": CallItem(("code",), ("outputs", "status")),
    "image_generation_call": CallItem(("revised_prompt",), ("result", "status")),
    "tool_search_call": CallItem(("arguments",)),
    "program": CallItem(("code",)),
    "clock_call": CallItem(()),
    "video_metadata_call": CallItem(("file_id", "video_id")),
    "video_read_call": CallItem(("file_id", "video_id", "start_seconds", "end_seconds")),
}
# For each item that is an answer, the key that holds it.
ANSWER_ITEMS = {f"{type_}_output": "output" for type_ in CALL_ITEMS} | {
    "tool_search_output": "tools",
    "program_output": "result",
}


def is_item(type_: str) -> bool:
    return type_ in SILENT_ITEMS or type_ in CALL_ITEMS or type_ in ANSWER_ITEMS


def call_id(type_: str, item: dict[str, Any]) -> Any:
    """What a call and its answer have in common. A search that the provider runs has no id."""
    if type_.startswith("tool_search_"):
        return item.get("call_id") or "tool_search"
    return item.get("call_id") or item.get("id") or item.get("name") or type_.removesuffix("_call")


def as_call(type_: str, item: dict[str, Any]) -> dict[str, Any]:
    """A call item in the shape of a member of `tool_calls`."""
    if (keys := CALL_ITEMS[type_].arguments) is not None:
        args = {key: item[key] for key in keys if key in item}
        return {"name": type_.removesuffix("_call"), "args": args}
    return {"name": item.get("name")} | {k: item[k] for k in ("arguments", "input") if k in item}


def job_of_block(type_: str) -> Literal["call", "answer", "other"]:
    if type_ in ("tool_use", "server_tool_use", "mcp_tool_use"):
        return "call"
    return "answer" if type_ == "tool_result" or type_.endswith("_tool_result") else "other"
