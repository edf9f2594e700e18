"""LangChain's messages, as `model_dump`, `messages_to_dict` and `dumpd` write them."""

import re
from typing import Any

from hitherto.guards.conversation import dialects
from hitherto_checker.readers.chat.dialects.common import (
    Dialect,
    answer,
    call,
)
from hitherto_checker.readers.chat.keys import Fields, fields_of, listed, type_of

_ROLES = {"human": "user", "ai": "assistant", "tool": "tool", "function": "function"}
_SILENT = ("system", "remove")
_CLASS = re.compile(r"message(chunk)?$")


class LangChain(Dialect):
    def messages(self, record: Any, fields: Fields) -> list[Fields] | None:
        match fields:
            case {"lc": _, "id": [*_, str(kind)], "kwargs": dict(body)}:
                pass
            case {"type": str(kind), "data": {"content": _} as body}:
                pass
            case {"type": str(kind), "content": _} if "role" not in fields:
                body = fields
            case _:
                return None
        kind, body = _CLASS.sub("", kind.lower()), fields_of(body)
        if kind in _SILENT:
            return []
        if kind == "chat":
            return [body]
        if kind not in _ROLES:
            return None
        if kind == "ai":
            body = body | {"tool_calls": self._calls(body)}
        return [body | {"role": _ROLES[kind]}]

    def _calls(self, body: Fields) -> list[Any]:
        """Those under `additional_kwargs` are the provider's, from before anyone edited them."""
        extra = fields_of(body.get("additional_kwargs"))
        raw = listed(extra.get("tool_calls")) + listed(extra.get("function_call"))
        invalid = listed(body.get("invalid_tool_calls"))
        parsed = listed(body.get("tool_calls")) + [
            call(one.get("id"), one.get("name"), one.get("args")) for one in map(fields_of, invalid)
        ]
        ids = [fields_of(one).get("id") for one in parsed]
        self.settle(*(one for one in raw if parsed and fields_of(one).get("id") in (None, *ids)))
        return parsed or raw

    def blocks(self, part: Any, fields: Fields) -> list[Any] | None:
        type_ = type_of(fields)
        if type_ in ("tool_call", "invalid_tool_call", "server_tool_call"):
            return [call(fields.get("id"), fields.get("name"), fields.get("args"))]
        if type_ == "server_tool_result":
            failed = fields.get("status") == "error"
            return [answer(fields.get("tool_call_id"), fields.get("output"), failed=failed)]
        if type_ == "non_standard":
            return [fields.get("value")]
        if type_ in dialects.CALL_ITEMS:  # a Responses item, kept in the content
            id_ = dialects.call_id(type_, fields)
            held = [
                fields[k] for k in dialects.CALL_ITEMS[type_].answer if fields.get(k) is not None
            ]
            failed = fields.get("status") == "failed" or bool(fields.get("error"))
            made = dialects.as_call(type_, fields) | {"type": "tool_use", "id": id_}
            self.settle(part)
            return [made, *(answer(id_, one, failed=failed) for one in held[:1])]
        return [] if type_ in ("reasoning_content", "tool_call_chunk") else None
