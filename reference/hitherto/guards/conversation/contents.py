"""Whose text a message holds, and how much of it (spec/conversations.md, V17 and V20)."""

from collections.abc import Iterator
from typing import Any

# How coding agents begin what they put in the user's role themselves.
_INJECTED = (
    *("<task-notification>", "<teammate-message", "<cross-session-message", "<channel source="),
    *("<local-command-stdout>", "<bash-stdout>", "<subagent_notification>"),
    *("<environment_context>", "[SYSTEM NOTIFICATION", "Another Claude session sent a message"),
    *("<local-command-stderr>", "<local-command-caveat>", "<bash-stderr>"),
    *("[Request interrupted by user", "<user_shell_command>", "<turn_aborted>"),
    *("Stop hook feedback:", "This session is being continued from a previous conversation"),
    "<tool_response>",
)
# What they put beside a person's words.
_INSERTS = tuple(
    (f"<{tag}>", f"</{tag}>")
    for tag in ("system-reminder", "ide_selection", "ide_opened_file", "user-prompt-submit-hook")
)


def written_by_a_person(text: str) -> str | None:
    """What is left of a text in the user's role without what is marked as another's, if any is."""
    while "<" in text and (found := [one for one in _INSERTS if one[0] in text]):
        opens, closes = min(found, key=lambda one: text.index(one[0]))
        # To the last end mark, since an insert may quote a file that holds one.
        before, _, rest = text.partition(opens)
        after = rest.rpartition(closes)[2] if closes in rest else ""
        if not (text := (before + after).strip()):
            return None
    return None if text.lstrip().startswith(_INJECTED) else text


def result_of(content: Any) -> Any:
    """A tool's content as `result`: the text of its parts, or with no such text, as it is."""
    is_parts = isinstance(content, list) and all(
        isinstance(part, dict) and "type" in part for part in content
    )
    texts = list(_texts(content)) if is_parts else []
    return "\n".join(texts) if texts else content


def _texts(parts: list[Any]) -> Iterator[str]:
    for part in parts:
        match part:
            case (
                {"type": "text" | "input_text" | "output_text" | "text-plain", "text": str(text)}
                | {"type": "resource", "resource": {"text": str(text)}}
                | {"type": "document", "source": {"type": "text", "data": str(text)}}
                | {"type": "document", "source": {"content": str(text)}}
            ):
                yield text
            case {"type": "document", "source": {"content": list(inner)}} | {
                "type": "search_result",
                "content": list(inner),
            }:
                yield from _texts(inner)
