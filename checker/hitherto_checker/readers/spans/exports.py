"""Telling a span export from its first object, and reading its spans."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeAlias

import msgspec

from hitherto_checker.readers import json_text
from hitherto_checker.readers.source import Source
from hitherto_checker.readers.spans.records import Shapes, Span
from hitherto_spec import limits

Parse: TypeAlias = Callable[[Shapes, Any], Iterator[Span]]  # one format's reader of a document


def read_spans(source: Source, parse: Parse, loaded: Iterable[Any] | None) -> Iterator[Span]:
    """`loaded` has the documents, or the lines of text, if they are already in memory."""
    values = _values(source) if loaded is None else _in_memory(source, loaded)
    for value, line in values:
        pending = [value]
        while pending:  # documents come in lists, and Zipkin's spans in lists of lists
            if isinstance(item := pending.pop(), list):
                pending += reversed(item)
                continue
            shapes = Shapes(source, line)
            try:
                yield from parse(shapes, item)
            except RecursionError:
                raise shapes.error("the JSON is nested too deeply") from None


def _in_memory(source: Source, loaded: Iterable[Any]) -> Iterator[tuple[Any, int]]:
    for number, item in enumerate([loaded] if isinstance(loaded, dict) else loaded, 1):
        for value in json_text.line_value(source, item, number) if type(item) is str else [item]:
            yield value, number


def _values(source: Source) -> Iterator[tuple[Any, int]]:
    if _is_whole_value(source.first_line()):
        yield from _in_memory(source, source.lines())
        return
    text = source.whole()
    if "\n" in text.strip():
        yield from ((value, 1) for value in json_text.values_in(source, text))
    else:  # too long for a line, but it needs no slow counting of lines
        number = text.count("\n", 0, len(text) - len(text.lstrip())) + 1
        yield from ((value, number) for value in json_text.line_value(source, text.strip(), number))


def _is_whole_value(line: str) -> bool:
    if len(line.encode("utf-8", "replace")) > limits.TRACE_LINE_BYTES:
        return False
    try:
        msgspec.json.decode(line.encode("utf-8", "replace"), type=msgspec.Raw)
    except (msgspec.DecodeError, RecursionError):
        return False
    return True
