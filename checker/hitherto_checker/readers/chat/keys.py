"""One spelling for a key that producers write as `toolCalls`, `tool_calls` or `ToolCalls`."""

import functools
import re
from typing import Any, TypeAlias

Fields: TypeAlias = dict[str, Any]

_COMPOUNDS = (
    *("tool_calls", "tool_call_id", "function_call", "tool_use_id", "call_id", "created_at"),
    *("is_error", "is_meta", "is_synthetic", "is_compact_summary", "is_sidechain"),
    "structured_content",
)
_RESPELT = {key.replace("_", ""): key for key in _COMPOUNDS}
_USUAL = frozenset(
    (*_COMPOUNDS, "role", "content", "type", "id", "name", "function", "arguments", "text")
)
_HUMP = re.compile(r"(?<=[a-z0-9])(?=[A-Z])")


def fields_of(value: Any) -> Fields:
    """An object's members, under keys in snake case. Anything else has none."""
    if not isinstance(value, dict):
        return {}
    if _USUAL.issuperset(value):  # nearly always, and then nothing need be copied
        return value
    return {spelt(key): item for key, item in value.items()}


@functools.lru_cache(4096)
def spelt(key: object) -> str:
    text = str(key)
    return _RESPELT.get(text.lower()) or _HUMP.sub("_", text).lower()


def type_of(fields: Fields) -> str:
    return str(fields.get("type") or "").lower()


def listed(value: Any) -> list[Any]:
    """A list as it is, nothing as an empty one, and anything else as its one item."""
    return value if isinstance(value, list) else [] if value is None else [value]
