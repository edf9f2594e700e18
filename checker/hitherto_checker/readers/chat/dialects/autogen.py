"""AutoGen's messages: AgentChat's, those of a model's context, and those of version 0.2."""

from typing import Any

from hitherto_checker.readers.chat.dialects.common import Dialect, answer, assistant, call, user
from hitherto_checker.readers.chat.keys import Fields, fields_of, listed
from hitherto_spec.values import spell

_SPOKEN = ("TextMessage", "MultiModalMessage", "StopMessage", "HandoffMessage", "UserMessage")
_SILENT = (
    *("ToolCallSummaryMessage", "ThoughtEvent", "MemoryQueryEvent", "SelectSpeakerEvent"),
    *("SelectorEvent", "ModelClientStreamingChunkEvent"),
)


class AutoGen(Dialect):
    _asked: Any = None  # the agent that has just asked a person for its next message

    def messages(self, record: Any, fields: Fields) -> list[Fields] | None:
        if responses := listed(fields.get("tool_responses")):
            return [fields_of(one) | {"role": "tool"} for one in responses]
        kind, source, content = fields.get("type"), fields.get("source"), fields.get("content")
        if "role" in fields or not isinstance(kind, str):
            return None
        if kind in ("ToolCallExecutionEvent", "FunctionExecutionResultMessage"):
            results = map(fields_of, listed(content))
            return [one | {"role": "tool", "tool_call_id": one.get("call_id")} for one in results]
        if kind == "ToolCallRequestEvent" or (kind == "AssistantMessage" and type(content) is list):
            return [assistant(None, name=source, tool_calls=content)]
        if kind == "CodeGenerationEvent":
            blocks = listed(fields.get("code_blocks"))
            made = [call(kind, "execute_code", {"code_blocks": blocks})] * bool(blocks)
            return [assistant([*listed(content), *made], name=source)]
        if kind == "CodeExecutionEvent":
            result = fields_of(fields.get("result"))
            failed = bool(result.get("exit_code"))
            return [user([answer("CodeGenerationEvent", result.get("output"), failed=failed)])]
        if kind == "UserInputRequestedEvent":
            self._asked = source
            return []
        if kind in (*_SPOKEN, "AssistantMessage") or kind.startswith("StructuredMessage"):
            is_typed = source is not None and source in ("user", self._asked)
            self._asked = None
            texts = [spell(content)] if isinstance(content, dict) else listed(content)
            texts = [text for text in texts if isinstance(text, str)]
            return [user(texts, name="user") if is_typed else assistant(texts, name=source)]
        return [] if kind in _SILENT else None
