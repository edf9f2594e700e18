"""OpenHands' events: the actions and observations of version 0, and those of its SDK."""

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
from hitherto_checker.readers.chat.keys import Fields, fields_of, listed

_SILENT_ACTIONS = (
    *("null", "system", "start", "recall", "change_agent_state", "loop_recovery"),
    *("condensation", "condensation_request"),
)


_NO_ANSWER = (None, "null", "agent_state_changed")


class OpenHands(Dialect):
    def __init__(self, records: list[Any], settled: list[Any]) -> None:
        super().__init__(records, settled)
        self._waiting: dict[str, str] = {}  # who made each call, by its event's id

    def messages(self, record: Any, fields: Fields) -> list[Fields] | None:
        if "role" in fields or "kind" in fields or "type" in fields:
            return None
        if fields.keys().isdisjoint(("args", "extras", "cause")):
            return None
        if not isinstance(fields.get("action", fields.get("observation")), str):
            return None
        self.settle(fields.get("tool_call_metadata"))  # the model's words for what is here
        return self._action(fields) if "action" in fields else self._observation(fields)

    def _action(self, fields: Fields) -> list[Fields]:
        action, args, id_ = fields["action"], fields_of(fields.get("args")), str(fields.get("id"))
        source = "user" if fields.get("source") == "user" else "assistant"
        if action == "message":
            if fields.get("source") not in ("user", "agent", "environment"):
                raise unknown("the source", fields.get("source"))
            is_spoken = fields["source"] != "environment"
            return [{"role": source, "content": args.get("content")}] * is_spoken
        if action in _SILENT_ACTIONS:
            return []
        # Once confirmed, it is logged again.
        if args.get("confirmation_state") == "awaiting_confirmation" and id_ not in self._causes:
            return []
        made = call(id_, action, fields.get("args"))
        if action == "call_tool_mcp":
            made = call(id_, args.get("name"), args.get("arguments"))
        self._waiting[id_] = source
        self.settle(fields.get("args"))
        return [{"role": source, "requestor": source, "tool_calls": [made]}]

    def _observation(self, fields: Fields) -> list[Fields]:
        kind, cause = fields["observation"], str(fields.get("cause"))
        self.settle(fields.get("extras"))
        if kind == "null" or (source := self._waiting.pop(cause, None)) is None:
            return []
        failed = kind == "error" or fields.get("success") is False
        given = answer(
            cause, fields.get("content"), failed=failed, withheld=kind == "user_rejected"
        )
        return [given | {"role": "tool", "tool_call_id": cause, "requestor": source}]

    @cached_property
    def _causes(self) -> set[str]:
        events = map(fields_of, self.records)
        return {str(one.get("cause")) for one in events if one.get("observation") not in _NO_ANSWER}


class OpenHandsSdk(Dialect):
    def messages(self, record: Any, fields: Fields) -> list[Fields] | None:
        if "role" in fields or "kind" not in fields or "source" not in fields:
            return None
        kind, id_ = fields["kind"], fields.get("tool_call_id")
        if kind == "MessageEvent":
            is_typed = fields["source"] == "user" and not fields.get("sender")
            return [fields_of(fields.get("llm_message")) | {"is_meta": not is_typed}]
        if kind == "ActionEvent":
            args = fields_of(fields.get("tool_call")).get("arguments")
            self.settle(fields.get("action"))
            made = call(id_, fields.get("tool_name"), args)
            return [assistant([*listed(fields.get("thought")), made])]
        if kind == "ObservationEvent":
            self.settle(fields.get("observation"))
            seen = fields_of(fields.get("observation"))
            given = answer(id_, seen.get("content", seen), failed=seen.get("is_error") is True)
        elif kind == "AgentErrorEvent":
            given = answer(id_, fields.get("error"), failed=True)
        elif kind == "UserRejectObservation":
            given = answer(id_, fields.get("rejection_reason"), withheld=True)
        elif id_:
            raise unknown("a tool call, in an event of the kind", kind)
        else:
            return [] if str(kind).endswith("Event") or "Condensation" in str(kind) else None
        return [user([given])]
