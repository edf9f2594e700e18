"""The JSON that Claude Code, Codex and others give a hook, and what it means for a conversation."""

from collections.abc import Iterator, Mapping
from typing import Any, TypeAlias

import msgspec

from hitherto.guards.conversation.contents import result_of, written_by_a_person
from hitherto_spec import exact_json
from hitherto_spec.errors import HithertoError
from hitherto_spec.events import MISSHAPEN
from hitherto_spec.text import clip

Given: TypeAlias = Mapping[str, Any] | str | bytes

BLOCK = 2  # the only exit status that blocks
_NOTICE = 1


class _Event(msgspec.Struct, kw_only=True, tag_field="hook_event_name", tag=True):
    session_id: str
    agent_id: str | None = None  # a sub-agent's


class ToolEvent(_Event, kw_only=True):
    tool_name: str
    tool_input: Any
    tool_use_id: str


class PreToolUse(ToolEvent, kw_only=True):
    pass


class PostToolUse(ToolEvent, kw_only=True):
    tool_response: Any


class PostToolUseFailure(ToolEvent, kw_only=True):
    error: Any = ""


class PermissionDenied(ToolEvent, kw_only=True):
    pass


class UserPromptSubmit(_Event, kw_only=True):
    prompt: str
    source: str | None = None


class Stop(_Event, kw_only=True):
    last_assistant_message: str | None = None


class SubagentStop(_Event, kw_only=True):
    pass


class SessionStart(_Event, kw_only=True):
    source: str = "startup"


class SessionEnd(_Event, kw_only=True):
    pass


Event: TypeAlias = (
    PreToolUse
    | PostToolUse
    | PostToolUseFailure
    | PermissionDenied
    | UserPromptSubmit
    | Stop
    | SubagentStop
    | SessionStart
    | SessionEnd
)


def _data(given: Given) -> Any:
    text = given.decode("utf-8", "surrogateescape") if isinstance(given, bytes) else given
    return exact_json.loads(text.removeprefix("\ufeff")) if isinstance(text, str) else dict(text)


def read(given: Given) -> Event:
    hint = "the agent's hook writes one JSON object to standard input"
    try:
        event: Event = msgspec.convert(_data(given), Event)
    except (*MISSHAPEN, ValueError, RecursionError) as error:
        raise HithertoError(f"cannot read the event: {clip(str(error), 200)}", hint=hint) from None
    if not event.session_id:
        raise HithertoError("the event's `session_id` is empty", hint=hint)
    return event


def failing_status(given: Given) -> int:
    """To block a `Stop` would send the agent back to work, again and again."""
    try:
        return _NOTICE if _data(given)["hook_event_name"] in ("Stop", "SubagentStop") else BLOCK
    except (ValueError, RecursionError, LookupError, TypeError):
        return BLOCK


def typed_text(event: UserPromptSubmit) -> str | None:
    """The agent also submits its sub-agents' reports, and prompts that it has scheduled."""
    if event.agent_id or event.source not in (None, "user", "sdk"):
        return None
    return written_by_a_person(event.prompt)


def scheduled_prompt(event: PreToolUse) -> str | None:
    """What this call will have submitted later, perhaps with no mark of where it came from."""
    match event.tool_name, event.tool_input:
        case "CronCreate" | "ScheduleWakeup", {"prompt": str(prompt)}:
            return prompt
    return None


def answer_of(event: PostToolUse | PostToolUseFailure) -> tuple[Any, bool, tuple[Any, ...]]:
    """Its `result`, `failed`, and `result_json` if that is apart."""
    if isinstance(event, PostToolUseFailure):
        return event.error, True, ()
    if not isinstance(response := event.tool_response, dict):
        return result_of(response), False, ()
    failed = response.get("isError") is True or response.get("interrupted") is True
    if response.keys() <= {"content", "structuredContent", "isError", "_meta"}:  # an MCP result
        text, structured = result_of(response.get("content")), response.get("structuredContent")
        if isinstance(text, str) or structured is not None:
            return text, failed, () if structured is None else (structured,)
    return "\n".join(filter(None, _strings(response))), failed, (response,)


def _strings(value: Any) -> Iterator[str]:
    pending = [value]
    while pending:
        if isinstance(one := pending.pop(), str):
            yield one
        elif isinstance(one, dict | list):
            pending += reversed(one.values() if isinstance(one, dict) else one)
