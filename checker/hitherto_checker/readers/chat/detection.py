"""Telling a log of conversations from the first part of its text."""

import re

from hitherto.guards.conversation import dialects

_KEYS = (
    *("role", "messages", "traj", "call_id", "previous_response_id"),
    *("part_kind", "simulations", "trajectory", "invocation_?id"),
    *("leafUuid", "parentUuid", "llm_message", "models_usage", "user_scenario"),
)
_TYPES = (
    *("human", "ai", "constructor", "session_meta", "response_item"),
    *("file-history-snapshot", "queue-operation"),
    *dialects.SILENT_ITEMS,
    *dialects.CALL_ITEMS,
    *dialects.ANSWER_ITEMS,
)
# Inside a string a quotation mark has a backslash before it, so only real keys match.
_SIGN = re.compile(
    rf'"(?:{"|".join(_KEYS)})"\s*:|"type"\s*:\s*"(?:{"|".join(_TYPES)})"'
    r'|"source"\s*:\s*"(?:user|agent|environment)"|"output"\s*:\s*\[|"input"\s*:\s*\[',
    re.IGNORECASE,
)


def is_conversation_log(head: str) -> bool:
    """Whether JSON text that begins so has messages in it, at any depth.

    Spans and events may hold messages too, so rule those formats out first.
    """
    return _SIGN.search(head) is not None
