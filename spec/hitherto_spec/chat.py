"""The lifelines, labels and variables of a conversation with tools (docs/traces.md).

Transcripts and live agents both use these, so that one guard file serves both.
"""

from typing import Any, Final

from hitherto_spec import exact_json

USER: Final = "User"
ASSISTANT: Final = "Assistant"
TOOL: Final = "Tool"

USER_LABEL: Final = "user"
REPLY_LABEL: Final = "reply"


def text_values(text: str) -> dict[str, Any]:
    return {"text": text}


def call_values(tool: str, args: Any) -> dict[str, Any]:
    return {"tool": tool, "args": args}


def answer_values(tool: str, args: Any, result: Any, *, parse: bool = True) -> dict[str, Any]:
    """Without `parse`, which is for guards that never read `result_json`, that is null."""
    parsed = result if parse else None
    if parse and isinstance(result, str):
        try:
            parsed = exact_json.loads(result)
        except (ValueError, RecursionError):
            parsed = None
    return {"tool": tool, "args": args, "result": result, "result_json": parsed}
