"""τ²-bench's messages. In some of its domains the user has tools too."""

from typing import Any

from hitherto_checker.readers.chat.dialects.common import Dialect
from hitherto_checker.readers.chat.keys import Fields, fields_of, listed


class Tau2(Dialect):
    def messages(self, record: Any, fields: Fields) -> list[Fields] | None:
        if fields.get("role") == "tool" and "tool_call_id" not in fields:
            if "requestor" in fields or "tool_messages" in fields:
                answers = map(fields_of, listed(fields.get("tool_messages", record)))
                return [one | {"role": "tool", "tool_call_id": one.get("id")} for one in answers]
        elif fields.get("role") == "user":
            callers = [fields_of(one).get("requestor") for one in listed(fields.get("tool_calls"))]
            if callers and all(caller == "user" for caller in callers):
                return [fields | {"requestor": "user"}]
        return None
