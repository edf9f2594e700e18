"""pydantic-ai's messages, as `all_messages_json` writes them."""

from collections import Counter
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

_SILENT = {
    *("system-prompt", "instruction", "instruction-delta", "instruction-digest"),
    *("instruction-baseline", "tool-availability-delta", "capability-load-delta"),
    *("model-settings-delta", "capability", "retry-feedback", "thinking", "compaction", "file"),
}
_NEVER_CAME = ("unknown_tool", "unavailable_tool")


class PydanticAi(Dialect):
    _run: Any = None  # of the latest response

    def messages(self, record: Any, fields: Fields) -> list[Fields] | None:
        if fields.get("kind") not in ("request", "response") or "parts" not in fields:
            return None
        parts = [*map(fields_of, listed(fields["parts"]))]
        if fields["kind"] == "response":
            self._run = fields.get("run_id")
            self.settle(fields.get("failed_attempts"))  # responses that were thrown away
            return [assistant([block for part in parts for block in self._of_a_response(part)])]
        messages, is_answered = [], False
        for part in parts:
            kind, when = str(part.get("part_kind")), part.get("timestamp")
            if kind == "tool-return" or (kind == "retry-prompt" and part.get("tool_name")):
                messages.append(user([self._answer(part)], timestamp=when))
                is_answered = True
            elif kind == "user-prompt":
                # What a tool returns as `content` comes as a prompt, behind the answers.
                if not (is_answered and fields.get("run_id") == self._run):
                    messages += self._prompt(part)
            elif kind == "speech":
                messages.append(user(part.get("transcript"), timestamp=when))
            elif kind not in _SILENT and kind != "retry-prompt":
                raise unknown("a part of the kind", kind)
        return messages

    def _of_a_response(self, part: Fields) -> list[Any]:
        kind, id_ = str(part.get("part_kind")), part.get("tool_call_id")
        if kind in ("tool-call", "builtin-tool-call"):
            args = self._notes.get(str(id_), {}).get("args", part.get("args"))
            self.settle(part.get("args"))
            return [call(id_, part.get("tool_name"), args)]
        if kind == "builtin-tool-return":
            return [self._answer(part)]
        if kind in ("text", "speech"):
            return listed(part.get("content", part.get("transcript")))
        if kind not in _SILENT:
            raise unknown("a part of the kind", kind)
        return []

    def _answer(self, part: Fields) -> Fields:
        id_, outcome = part.get("tool_call_id"), part.get("outcome", "success")
        note = _note(part) or self._notes.get(str(id_), {})
        self.settle(part.get("metadata"))
        return answer(
            id_,
            part.get("content"),
            name=part.get("tool_name"),
            failed=outcome != "success"
            or part["part_kind"] == "retry-prompt"
            or bool(note.get("failed")),
            withheld=outcome in ("denied", "skipped")
            or fields_of(part.get("retry")).get("cause") in _NEVER_CAME
            or note.get("stands") is False,
        )

    def _prompt(self, part: Fields) -> list[Fields]:
        items = listed(part.get("content"))
        if any(_note(fields_of(item)).get("from") == "tool" for item in items):
            return []
        texts = [
            item if isinstance(item, str) else fields_of(item).get("content") for item in items
        ]
        return [user([t for t in texts if isinstance(t, str)], timestamp=part.get("timestamp"))]

    @cached_property
    def _notes(self) -> dict[str, Fields]:
        """What Hitherto's capability has said of each call whose id is its own."""
        notes: dict[str, Fields] = {}
        uses: list[str] = []
        for message in map(fields_of, self.records):
            carried = fields_of(message.get("metadata")).get("hitherto_calls")
            self.settle(carried)
            for id_, note in carried.items() if isinstance(carried, dict) else ():
                notes[id_] = fields_of(note)
            for part in map(fields_of, listed(message.get("parts"))):
                if part.get("part_kind") == "tool-call":
                    uses.append(str(part.get("tool_call_id")))
                elif note := _note(part):
                    notes[str(part.get("tool_call_id"))] = note
        return {id_: notes[id_] for id_, n in Counter(uses).items() if n == 1 and id_ in notes}


def _note(part: Fields) -> Fields:
    return fields_of(fields_of(part.get("metadata")).get("hitherto"))
