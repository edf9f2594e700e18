"""Codex's rollout files: Responses items, each in an envelope, among events for its display."""

import re
from functools import cached_property
from typing import Any

from hitherto_checker.readers.chat.dialects.common import (
    Dialect,
    answer,
    assistant,
    call,
    unknown,
    user,
)
from hitherto_checker.readers.chat.keys import Fields, fields_of, listed, type_of

_SILENT_ITEMS = ("ghost_snapshot", "compaction_summary", "context_compaction")
# Codex gives the model its surroundings in the user's role, as one element or under this heading.
_CONTEXT = re.compile(r"\s*(?:<(\w+)[ >].*</\1>\s*$|# AGENTS\.md instructions)", re.DOTALL)


def sessions(records: list[Any]) -> list[str] | None:
    """Each record's session, if any has one. A fork begins with its parent's record too."""
    names: list[str] = []
    name, has_items = "", False
    for fields in map(fields_of, records):
        if fields.get("type") == "session_meta" and (has_items or not name):
            name, has_items = str(fields_of(fields.get("payload")).get("id") or len(names)), False
        has_items |= fields.get("type") == "response_item"
        names.append(name)
    return names if name else None


class Codex(Dialect):
    def messages(self, record: Any, fields: Fields) -> list[Fields] | None:
        if "role" in fields or "type" not in fields or "payload" not in fields or not self._is_ours:
            return None
        payload = fields_of(fields["payload"])
        if fields["type"] == "event_msg":
            return self._event(record, payload)
        if fields["type"] != "response_item" and "role" in payload:
            raise unknown("a message in a record of the type", fields["type"])
        if fields["type"] != "response_item" or type_of(payload) in _SILENT_ITEMS:
            return []
        if payload.get("role") == "user":
            return self._typed(listed(payload.get("content")))
        match payload:
            case {"output": {"content": content, "success": success}}:
                return [payload | {"output": content, "is_error": success is False}]
        return [payload]

    def _event(self, record: Any, event: Fields) -> list[Fields]:
        """Most repeat an item. But a tool that other code has called has only its event."""
        id_ = event.get("call_id") or fields_of(event.get("item")).get("id")
        if id_ and str(id_) in self._item_ids:
            self.settle(record)
            return []
        if type_of(event) == "mcp_tool_call_end":
            asked, result = fields_of(event.get("invocation")), fields_of(event.get("result"))
            made = call(
                id_, f"mcp__{asked.get('server')}__{asked.get('tool')}", asked.get("arguments")
            )
            given = fields_of(result.get("ok"))
            failed = "err" in result or given.get("is_error") is True
            answered = answer(id_, given.get("content", result.get("err")), failed=failed)
        elif type_of(event) == "exec_command_end" and event.get("source") != "user_shell":
            made = call(id_, "exec_command", {"command": event.get("command")})
            answered = answer(id_, event.get("aggregated_output"))
        elif type_of(event) == "patch_apply_end":
            made = call(id_, "apply_patch", {"changes": event.get("changes")})
            answered = answer(id_, event.get("stdout"), failed=event.get("success") is False)
        else:
            if fields_of(event.get("item")).get("type") in ("CommandExecution", "FileChange"):
                raise unknown("a call with no item, of the type", event["item"]["type"])
            return []
        self.settle(record)
        return [assistant([made, answered])]

    def _typed(self, parts: list[Any]) -> list[Fields]:
        texts = [text for part in parts if isinstance(text := fields_of(part).get("text"), str)]
        if self._is_a_sub_agent:
            return []
        echoed = self._echoed
        typed = [text for text in texts if text in echoed or not _CONTEXT.match(text)]
        if echoed and not any(text in echoed for text in ("".join(typed), *typed)):
            return []
        others = [part for part in parts if not isinstance(fields_of(part).get("text"), str)]
        return [user(typed + others)] if typed or not texts else []

    def _payloads(self, type_: str) -> list[Fields]:
        records = map(fields_of, self.records)
        return [fields_of(one.get("payload")) for one in records if one.get("type") == type_]

    @cached_property
    def _is_ours(self) -> bool:
        return bool(self._payloads("response_item") or self._payloads("session_meta"))

    @cached_property
    def _item_ids(self) -> set[str]:
        items = self._payloads("response_item")
        return {str(item[key]) for item in items for key in ("call_id", "id") if item.get(key)}

    @cached_property
    def _echoed(self) -> set[str]:
        """What a person submits is also an event, if this log has such events."""
        events = self._payloads("event_msg")
        return {str(one.get("message")) for one in events if one.get("type") == "user_message"}

    @cached_property
    def _is_a_sub_agent(self) -> bool:
        metas = self._payloads("session_meta")[:1]
        return any("subagent" in fields_of(meta.get("source")) for meta in metas)
