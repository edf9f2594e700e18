"""The common form that every dialect is restated in: OpenAI's messages, with Anthropic's blocks."""

from typing import Any

from hitherto_checker.readers.chat.keys import Fields
from hitherto_spec.text import clip


class NotUnderstood(Exception):
    """What a record has that its dialect does not know."""


def unknown(what: str, kind: Any) -> NotUnderstood:
    return NotUnderstood(f"it has {what} `{clip(str(kind))}`, which is not read")


class Dialect:
    """One producer's records in one conversation. A subclass overrides either method."""

    def __init__(self, records: list[Any], settled: list[Any]) -> None:
        self.records = records
        self._settled = settled

    def messages(self, record: Any, fields: Fields) -> list[Fields] | None:
        """What a record says, or None if it is not this producer's."""
        return None

    def blocks(self, part: Any, fields: Fields) -> list[Any] | None:
        """What a part of a message's content says, or None if it is not this producer's."""
        return None

    def settle(self, *values: Any) -> None:
        """These lists and objects are not to be searched for calls: they are data, or were read."""
        self._settled += values


def user(content: Any, **more: Any) -> Fields:
    return {"role": "user", "content": content, **more}


def assistant(content: Any, **more: Any) -> Fields:
    return {"role": "assistant", "content": content, **more}


def call(id_: Any, tool: Any, args: Any) -> Fields:
    """A block. Arguments that are text are parsed as JSON."""
    return {"type": "tool_use", "id": id_, "name": tool, "arguments": args}


def answer(
    id_: Any, content: Any, *, failed: bool = False, withheld: bool = False, **more: Any
) -> Fields:
    """A block, which may stand in a message of either role."""
    block = {"type": "tool_result", "tool_use_id": id_, "content": content, "is_error": failed}
    return block | {"response_metadata": {"hitherto": {"withheld": withheld}}} | more
