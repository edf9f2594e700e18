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

FROM_RESULT: Final[Any] = object()  # an answer has no structured content apart from its result

_STARTS_OF_JSON = frozenset('{["-0123456789tfn \t\n\r')


def text_values(text: str) -> dict[str, Any]:
    return {"text": text}


def call_values(tool: str, args: Any) -> dict[str, Any]:
    return {"tool": tool, "args": args}


def answer_values(
    tool: str, args: Any, result: Any, failed: bool = False, structured: Any = FROM_RESULT
) -> dict[str, Any]:
    if structured is FROM_RESULT:
        structured = _json_in(result) if isinstance(result, str) else result
    return {
        "tool": tool,
        "args": args,
        "result": result,
        "result_json": structured,
        "failed": failed,
    }


def _json_in(text: str) -> Any:
    if text[:1] not in _STARTS_OF_JSON:  # many results are prose, and a failed parse is slow
        return None
    try:
        return exact_json.loads(text)
    except (ValueError, RecursionError):
        return None
