"""Claude Code's session logs, and the stream that it and its SDK print."""

from functools import cached_property
from typing import Any

from hitherto.guards.conversation import dialects
from hitherto_checker.readers.chat import marks
from hitherto_checker.readers.chat.dialects.common import Dialect, user
from hitherto_checker.readers.chat.keys import Fields, fields_of, listed, type_of

_WITHOUT_A_SESSION = ("summary", "file-history-snapshot")
_IDLE = (*_WITHOUT_A_SESSION, "queue-operation")


def sessions(records: list[Any]) -> list[str] | None:
    """Each record's session, if any has one. A resumed session goes on under a new id."""
    by_uuid: dict[str, str] = {}
    names: list[str] = []
    for fields in map(fields_of, records):
        name = names[-1] if names else ""
        if _is_ours(fields) and fields.get("session_id"):
            links = (fields.get(key) for key in ("uuid", "parent_uuid", "logical_parent_uuid"))
            known = (by_uuid[str(link)] for link in links if link and str(link) in by_uuid)
            own = str(fields["session_id"])
            name = next(known, None) or by_uuid.get(own, own)
            by_uuid[own] = by_uuid[str(fields.get("uuid"))] = name
        names.append(name)
    first = next(filter(None, names), None)
    return [name or first for name in names] if first else None


def _is_ours(fields: Fields) -> bool:
    if "role" in fields or "kind" in fields or dialects.is_item(type_ := type_of(fields)):
        return False
    has_session = type_ != "" and ("session_id" in fields or "parent_uuid" in fields)
    return has_session or _is_a_message(fields) or type_ in _WITHOUT_A_SESSION


def _is_a_message(fields: Fields) -> bool:
    if not isinstance(message := fields.get("message"), dict):
        return False
    return type_of(fields) in ("user", "assistant") or "role" in fields_of(message)


class ClaudeCode(Dialect):
    def __init__(self, records: list[Any], settled: list[Any]) -> None:
        super().__init__(records, settled)
        self._seen: set[str] = set()

    def messages(self, record: Any, fields: Fields) -> list[Fields] | None:
        if not _is_ours(fields) or not self._has_messages:
            return None
        is_aside = fields.get("is_sidechain") is True or bool(fields.get("parent_tool_use_id"))
        match fields:
            case {"type": "progress", "data": {"message": {"message": dict()} as inner}}:
                fields, is_aside = fields_of(inner), True  # a sub-agent's record
            case {"type": "attachment", "attachment": {"type": "queued_command"} as queued}:
                queued = fields_of(queued)  # what was typed while the agent worked
                is_typed = queued.get("command_mode", "prompt") == "prompt" and _is_typed(queued)
                return [user(queued.get("prompt"), is_meta=is_aside or not is_typed)]
        if type_of(fields) in ("user", "assistant") and not _is_a_message(fields):
            return None
        self.settle(fields.get("tool_use_result"))
        if not _is_a_message(fields) or self._is_a_repeat(fields):
            return []
        message = {"role": type_of(fields)} | fields_of(fields.get("message"))
        if str(message["role"]).strip().lower() == "user":
            return [message | {"is_meta": is_aside or not _is_typed(fields)}]
        if is_aside or message.get("model") == "<synthetic>":  # no model said this to the user
            parts = listed(message.get("content"))
            calls = [p for p in parts if not isinstance(p, str) and type_of(fields_of(p)) != "text"]
            return [message | {"content": calls}]
        return [message]

    @cached_property
    def _has_messages(self) -> bool:
        """Or only what a session that was opened and left has in its file."""
        records = [*map(fields_of, self.records)]
        is_idle = all(type_of(fields) in _IDLE for fields in records)
        return is_idle or any(map(_is_a_message, records))

    def _is_a_repeat(self, fields: Fields) -> bool:
        if not fields.get("uuid"):
            return False
        # Should one with that id say something else, a call in it is a stray.
        is_repeat = (uuid := str(fields["uuid"])) in self._seen
        self._seen.add(uuid)
        return is_repeat


def _is_typed(fields: Fields) -> bool:
    is_human = fields_of(fields.get("origin")).get("kind", "human") == "human"
    return is_human and not marks.is_from_a_framework(fields)
