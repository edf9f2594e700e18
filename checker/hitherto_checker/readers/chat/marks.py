"""What logs note beside a message's content: an error, a call that was withheld, and its author.

Each function takes an object's members, under keys in snake case.
"""

import re
from typing import Any

from hitherto.guards.conversation.messages import DENIED

# How the integrations and coding agents begin the answer to a call that they did not make, and what
# frameworks put before a tool's error.
_NOT_MADE = re.compile(
    r'(?:\{"error": ?"|Error: |PreToolUse:\S+ hook error: \[.{0,2000}?\]: )?'
    rf"(?={re.escape(DENIED)}|This call was not made[.,]"
    r"|The user doesn't want to proceed with this tool use\."
    r"|Claude requested permissions to .{1,2000}, but you haven't granted it yet\.$"
    r"|(?:exec command|patch) rejected by user$)"
)
_NOT_TYPED = ("is_meta", "is_synthetic", "is_compact_summary", "is_sidechain")


def is_failure(answer: dict[str, Any]) -> bool:
    content = answer.get("content")  # a tool that Anthropic runs gives its error as a block
    block = str(content.get("type")) if isinstance(content, dict) else ""
    return (
        answer.get("is_error") is True
        or answer.get("status") in ("error", "failed")
        or bool(answer.get("error"))
        or block.endswith("_tool_result_error")
    )


def can_show_failure(answer: dict[str, Any]) -> bool:
    """Anthropic's blocks leave the mark out for a success. OpenAI's messages have none."""
    is_block = str(answer.get("type")).endswith("tool_result")
    return is_block or not answer.keys().isdisjoint(("is_error", "status", "error"))


def is_withheld(answer: dict[str, Any]) -> bool:
    """The middleware's own mark, or a dialect's, which is outside what a tool's text can reach."""
    match answer:
        case {"response_metadata": {"hitherto": {"withheld": True}}}:
            return True
    return False


def said_of_a_denial(result: object) -> str | None:
    """The text from where it says that the call was not made, if it begins so."""
    found = _NOT_MADE.match(result) if isinstance(result, str) else None
    return found and found.string[found.end() :]


def is_from_a_framework(message: dict[str, Any]) -> bool:
    match message:
        case {"additional_kwargs": {"lc_source": str()}} | {"lc_source": str()}:
            return True
    return any(message.get(key) is True for key in _NOT_TYPED)
