"""The content blocks of Bedrock's Converse API. Each has one key, which is its type."""

from typing import Any

from hitherto_checker.readers.chat.dialects.common import Dialect, answer, call
from hitherto_checker.readers.chat.keys import Fields, fields_of, listed
from hitherto_spec.values import spell

_SILENT = {
    *("image", "document", "video", "audio", "cache_point", "reasoning_content", "search_result"),
    *("tool_addition", "tool_removal"),
}


class Bedrock(Dialect):
    def blocks(self, part: Any, fields: Fields) -> list[Any] | None:
        if len(fields) != 1:
            return None
        ((key, value),) = fields.items()
        body = fields_of(value)
        if key == "tool_use":
            return [call(body.get("tool_use_id"), body.get("name"), body.get("input"))]
        if key == "tool_result":
            self.settle(body.get("content"))
            parts = [*map(fields_of, listed(body.get("content")))]
            data = [one["json"] for one in parts if "json" in one]
            texts = [{"type": "text", "text": text} for text in _texts(parts)]
            is_data = len(data) == len(parts) == 1
            return [
                answer(
                    body.get("tool_use_id"),
                    data[0] if is_data else texts or body.get("content"),
                    failed=body.get("status") == "error",
                    structured_content=data[0] if len(data) == 1 else None,
                )
            ]
        if key in ("guard_content", "citations_content"):
            return _texts(
                [fields_of(body["text"])] if "text" in body else listed(body.get("content"))
            )
        return [] if key in _SILENT else None


def _texts(parts: list[Any]) -> list[str]:
    texts = []
    for part in map(fields_of, parts):
        match part:
            case {"text": str(text)} | {"document": {"source": {"text": str(text)}}}:
                texts.append(text)
            case {"json": value}:
                texts.append(spell(value))
            case {"search_result": {"content": list(inner)}}:
                texts += _texts(inner)
    return texts
