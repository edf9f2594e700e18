"""The Vercel AI SDK's messages: those for a model, and those for a UI, in versions 4 and later."""

from typing import Any

from hitherto_checker.readers.chat.dialects.common import Dialect, answer, call, user
from hitherto_checker.readers.chat.keys import Fields, fields_of, listed, type_of

_SILENT = {
    *("reasoning", "redacted-reasoning", "reasoning-file", "file", "source", "source-url"),
    *("source-document", "tool-approval-request", "tool-approval-response", "custom"),
}


class Vercel(Dialect):
    def messages(self, record: Any, fields: Fields) -> list[Fields] | None:
        role, parts = fields.get("role"), listed(fields.get("parts"))
        if role == "data":
            return []
        if role == "tool" and "tool_call_id" not in fields:
            content = listed(fields.get("content"))
            types = [type_of(fields_of(part)) for part in content]
            is_ours = types and all(type_.startswith("tool-") for type_ in types)
            return [user(content, is_meta=True)] if is_ours else None
        if role is not None and parts and all("type" in fields_of(part) for part in parts):
            is_stray = not fields.keys().isdisjoint(("tool_calls", "function_call"))
            return None if is_stray else [fields | {"content": self._in_order(parts)}]
        if role == "assistant" and (invocations := listed(fields.get("tool_invocations"))):
            parts = [{"type": "tool-invocation", "tool_invocation": one} for one in invocations]
            return [fields | {"content": self._in_order(parts) + listed(fields.get("content"))}]
        return None

    def _in_order(self, parts: list[Any]) -> list[Any]:
        """A part holds a call with its answer, but a step's calls are made before any answer."""
        blocks: list[Any] = []
        answers: list[Fields] = []
        step = None
        for part in parts:
            fields = fields_of(part)
            type_, made = type_of(fields), fields_of(fields.get("tool_invocation")) or fields
            is_call = type_ == "dynamic-tool" or (type_.startswith("tool-") and "state" in made)
            if type_ == "step-start" or (is_call and made.get("step") != step):
                blocks += answers
                answers, step = [], made.get("step")
            if is_call:
                id_, tool = made.get("tool_call_id"), made.get("tool_name") or fields["type"][5:]
                args = made.get("args", made.get("input", made.get("raw_input")))
                blocks.append(call(id_, tool, args))
                answered = self._answer(id_, made)
                (blocks if made.get("provider_executed") else answers).extend(answered)
            elif type_ != "step-start" and not type_.startswith("data-"):
                blocks.append(part)
        return blocks + answers

    def _answer(self, id_: Any, made: Fields) -> list[Fields]:
        state, approval = made.get("state"), fields_of(made.get("approval"))
        if state == "output-denied" or approval.get("approved") is False:
            return [answer(id_, approval.get("reason") or "Not approved.", withheld=True)]
        if state == "output-error":
            return [answer(id_, made.get("error_text"), failed=True)]
        if state in ("result", "output-available"):
            return [answer(id_, made.get("result", made.get("output")))]
        return []

    def blocks(self, part: Any, fields: Fields) -> list[Any] | None:
        type_, id_ = type_of(fields), fields.get("tool_call_id")
        if type_ == "tool-call":
            return [call(id_, fields.get("tool_name"), fields.get("args", fields.get("input")))]
        if type_ == "tool-error":
            return [answer(id_, fields.get("error"), failed=True)]
        if type_ != "tool-result":
            return [] if type_ in _SILENT else None
        if "output" not in fields:
            return [answer(id_, fields.get("result"), failed=fields.get("is_error") is True)]
        self.settle(fields["output"])
        kind = type_of(output := fields_of(fields["output"]))
        if kind == "execution-denied":
            return [answer(id_, output.get("reason") or "Not approved.", withheld=True)]
        value = output["value"] if kind and "value" in output else fields["output"]
        return [answer(id_, value, failed=kind in ("error-text", "error-json"))]
