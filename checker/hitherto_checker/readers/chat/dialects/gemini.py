"""Gemini's contents, and the events of an ADK session, which each hold one."""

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

_SILENT = {"inline_data", "file_data", "thought_signature", "thought", "audio_transcription"}
_ABOUT_MEDIA = ("_metadata", "media_resolution", "media_processing")
_RELAYED = "For context:"  # ADK's first part, where it gives a model another agent's words


class Gemini(Dialect):
    def messages(self, record: Any, fields: Fields) -> list[Fields] | None:
        if "parts" in fields and "content" not in fields:
            return [self._content(fields, None)]
        if "author" not in fields or "role" in fields or "type" in fields:
            return None
        if fields.get("partial") is True:  # a whole event follows its pieces
            return []
        if fields.get("content") is None:
            return [] if "invocation_id" in fields or "actions" in fields else None
        if "parts" not in (content := fields_of(fields["content"])):
            return [] if content.keys() == {"role"} else None
        return [self._content(content, fields["author"])]

    def _content(self, content: Fields, author: Any) -> Fields:
        blocks = [block for part in listed(content["parts"]) for block in self._part(part)]
        role = content.get("role") or ("user" if author in (None, "user") else "model")
        if role == "model":
            return assistant(blocks, name=author)
        if role in ("user", "function", "tool"):
            is_relayed = blocks[:1] == [_RELAYED]
            is_meta = role != "user" or author not in (None, "user") or is_relayed
            return user(blocks, name=author, is_meta=is_meta)
        return {"role": role, "content": blocks}

    def _part(self, part: Any) -> list[Any]:
        if isinstance(part, str):
            return [part]
        given = {key: value for key, value in fields_of(part).items() if value is not None}
        blocks: list[Any] = [given["text"]] if "text" in given and not given.get("thought") else []
        for key, value in given.items():
            one = fields_of(value)
            id_ = one.get("id")
            if key in ("function_call", "tool_call"):
                tool = one.get("name") or one.get("tool_name") or one.get("tool_type")
                blocks.append(call(id_, tool, one.get("args")))
            elif key in ("function_response", "tool_response"):
                response = one.get("response")
                failed = bool(fields_of(response).get("error"))
                blocks.append(answer(id_, response, failed=failed, name=one.get("name")))
            elif key == "executable_code":
                args = {"code": one.get("code"), "language": one.get("language")}
                blocks.append(call(id_, "code_execution", args))
            elif key == "code_execution_result":
                failed = one.get("outcome") not in (None, "OUTCOME_OK")
                blocks.append(answer(id_, one.get("output"), failed=failed, name="code_execution"))
            elif key == "text" or key in _SILENT or key.endswith(_ABOUT_MEDIA):
                continue
            else:
                raise unknown("a part with", key)
        return blocks
