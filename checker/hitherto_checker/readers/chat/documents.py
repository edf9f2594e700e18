"""A file's JSON values, with the lines of their parts.

A decoder that notes each object's line is many times slower than one that does not. So values are
decoded without, and the text of a part is looked for only when its line is asked for.
"""

from collections.abc import Iterator
from typing import Any

import msgspec

from hitherto_checker.readers import json_text
from hitherto_checker.readers.chat.keys import spelt
from hitherto_checker.readers.source import Source
from hitherto_spec import exact_json, limits

_KEEP = "surrogatepass"  # bytes that were not UTF-8, for the thorough decoder to place
_FAULTS = (ValueError, msgspec.DecodeError, RecursionError)
_decode = msgspec.json.Decoder(float_hook=exact_json.exact_float).decode
_split_list = msgspec.json.Decoder(list[msgspec.Raw]).decode
_split_object = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode


class Node:
    """A value and the line on which it opens. It has its `text` if that has several lines."""

    __slots__ = ("line", "text", "value")

    def __init__(self, value: Any, line: int, text: bytes | None = None) -> None:
        self.value = value
        self.line = getattr(value, "line", line)
        self.text = text

    def member(self, name: str) -> "Node":
        """Of an object that has it, in any spelling."""
        key = next(key for key in reversed(self.value) if spelt(key) == name)
        if self.text is None:
            return Node(self.value[key], self.line)
        members = _split_object(self.text)
        places = dict(zip(members, _placed(self.text, members.values(), self.line), strict=True))
        return Node(self.value[key], *places[key])

    def items(self) -> Iterator["Node"]:
        if self.text is None:
            return (Node(item, self.line) for item in self.value)
        places = _placed(self.text, _split_list(self.text), self.line)
        return (Node(item, *place) for item, place in zip(self.value, places, strict=True))

    def lines(self) -> list[int]:
        """Those of a list's items."""
        if self.text is not None:
            return [line for line, _ in _placed(self.text, _split_list(self.text), self.line)]
        if any(type(item) is json_text.Placed for item in self.value[:1]):
            return [getattr(item, "line", self.line) for item in self.value]
        return [self.line] * len(self.value)


def _placed(text: bytes | bytearray, parts: Any, line: int) -> Iterator[tuple[int, bytes | None]]:
    """The line of each of these parts of `text`, and its own text if that has several lines."""
    end = 0
    for raw in parts:
        part = bytes(raw)
        # Only space, punctuation and a key stand before it, so a short prefix finds it.
        start = max(text.find(part[:64], end), end)
        line += text.count(b"\n", end, start)
        end = start + len(part)
        if b"\n" in part:
            yield line, part
            line += part.count(b"\n")
        else:
            yield line, None


def top_values(source: Source) -> Iterator[Node | Iterator[Node]]:
    """A list that is the whole file comes as its items, so that only one is in memory at a time."""
    if json_text.is_document(source) or _is_no_whole_line(source.first_line()):
        yield from _document(source)
        return
    for number, text in enumerate(source.lines(), 1):
        for value in json_text.line_value(source, text, number):
            yield Node(value, number)


def _is_no_whole_line(first: str) -> bool:
    return len(first) > limits.TRACE_LINE_BYTES or first.rstrip().endswith((",", ":"))


def _document(source: Source) -> Iterator[Node | Iterator[Node]]:
    data = bytearray()
    for chunk in source.chunks():
        data += chunk.encode(errors=_KEEP)
    try:
        is_list = source.head.lstrip().startswith("[")
        parts = _split_list(data) if is_list else [msgspec.json.decode(data, type=msgspec.Raw)]
    except _FAULTS:  # several values, or a fault, which the thorough decoder places
        values = json_text.values_in(source, data.decode(errors=_KEEP))
        yield from (Node(value, 1) for value in values)
        return
    places = _placed(data, parts, 1)
    nodes = (_node(source, raw, *place) for raw, place in zip(parts, places, strict=True))
    yield nodes if is_list else next(nodes)


def _node(source: Source, raw: msgspec.Raw, line: int, text: bytes | None) -> Node:
    try:
        return Node(_decode(raw), line, text)
    except _FAULTS:  # such as a very long integer
        (value,) = json_text.values_in(source, "\n" * (line - 1) + bytes(raw).decode(errors=_KEEP))
        return Node(value, line)
