"""The `history` of SWE-agent's trajectories."""

from functools import cached_property
from typing import Any

from hitherto_checker.readers.chat.dialects.common import Dialect, assistant, call
from hitherto_checker.readers.chat.keys import Fields, fields_of, listed


class SweAgent(Dialect):
    """Without function calling, an action is a shell command, answered in the user's role."""

    _has_acted = False
    _is_waiting = False

    def messages(self, record: Any, fields: Fields) -> list[Fields] | None:
        if "agent" not in fields or "role" not in fields or not self._is_ours:
            return None
        if fields.get("is_demo"):  # an example in the prompt
            return []
        if fields["role"] == "assistant":
            self._has_acted = True
            self._is_waiting = bool(fields.get("action")) and not fields.get("tool_calls")
            if not self._is_waiting:
                return [fields]
            made = call("action", "bash", {"command": fields["action"]})
            return [assistant([*listed(fields.get("thought", fields.get("content"))), made])]
        if ids := listed(fields.get("tool_call_ids")):
            return [fields | {"role": "tool", "tool_call_id": id_} for id_ in ids]
        if fields["role"] == "user" and self._has_acted:
            was_waiting, self._is_waiting = self._is_waiting, False
            return [fields | {"role": "tool", "tool_call_id": "action"}] * was_waiting
        return [fields]

    @cached_property
    def _is_ours(self) -> bool:
        return any(
            "agent" in one
            and (
                not one.keys().isdisjoint(("tool_call_ids", "is_demo"))
                or one.get("message_type") in ("action", "observation")
                or ("thought" in one and "action" in one)
            )
            for one in map(fields_of, self.records)
        )
