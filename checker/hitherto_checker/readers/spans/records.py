"""A span as any export states it, and the checked reading of an export's JSON."""

import base64
import functools
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any, NamedTuple, TypeAlias

import msgspec

from hitherto_checker.readers import json_text
from hitherto_checker.readers.source import Source
from hitherto_checker.readers.spans import tools
from hitherto_checker.readers.timestamps import time_in
from hitherto_spec import limits
from hitherto_spec.errors import TraceError
from hitherto_spec.text import clip
from hitherto_spec.values import exact, instant

KINDS = ("internal", "server", "client", "producer", "consumer")
CALLERS = ("client", "producer")
CALLEES = ("server", "consumer")
CONVERSATION = "gen_ai.conversation.id"

_WHOLE = frozenset((*tools.ARGUMENTS, *tools.RESULTS))
_HEX = re.compile(r"(?:0[xX])?([0-9a-fA-F]{1,32})")
_BASE64 = re.compile(r"[\w+/-]{11}=?|[\w+/-]{22}(==)?", re.ASCII)
_INTEGER = re.compile(r"\s*-?[0-9]{1,20}\s*")


class Process(NamedTuple):
    """What made a span. Only the times of one process can be compared."""

    service: str
    attributes: dict[str, Any]
    clock: str

    @classmethod
    def of(cls, attributes: dict[str, Any]) -> "Process":
        service = attributes.get("service.name")
        clock = sys.intern(repr(sorted(attributes.items()))) if attributes else ""
        return cls(str(service) if service else "unknown_service", attributes, clock)


class Mark(NamedTuple):
    """A span event, a Jaeger log or a Zipkin annotation."""

    time: int | None
    name: str
    attributes: dict[str, Any]
    line: int


@dataclass(slots=True, eq=False, kw_only=True)
class Span:
    trace: str
    id: str
    parent: str  # "" for none
    name: str
    kind: str  # one of KINDS
    start: int | None  # in nanoseconds since 1970
    duration: int | None  # None if it has not ended
    process: Process
    attributes: dict[str, Any]
    status: str  # "ok", "error" or "unset"
    file: str
    line: int
    marks: list[Mark] = field(default_factory=list)
    links: list[tuple[str, str]] = field(default_factory=list)  # each a trace and a span
    follows: bool = False  # its parent did not wait for it
    shared: bool = False  # it has the id of the span that called it
    truncated: bool = False  # its exporter dropped attributes, events or links
    may_share: bool = False  # its format lets the servers of one call have one id, unmarked
    takes_turns: bool = False  # as a root, it follows the roots that had ended when it began

    def error(self, complaint: str, hint: str = "") -> TraceError:
        message = f"span {clip(self.id)}: {complaint}"
        return TraceError(message, hint=hint, file=self.file, line=self.line)


class Heading(NamedTuple):
    """What an export states once for a whole trace: attributes that each of its spans has."""

    trace: str
    attributes: dict[str, Any]


Record: TypeAlias = Span | Heading


def flattened(nested: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """Attributes under the dotted names that OTLP gives them. A call's values stay whole."""
    flat: dict[str, Any] = {}
    for key, value in nested.items():
        name = f"{prefix}{key}"
        if isinstance(value, dict) and name not in _WHOLE:
            flat |= flattened(value, f"{name}.")
        elif value is not None:
            flat[name] = value
    return flat


@functools.lru_cache(maxsize=512)
def plain_key(key: object) -> str:
    """`traceId`, `traceID` and `trace_id` are one key."""
    return str(key).lower().replace("_", "")


def canonical_id(text: str) -> str:
    """Lower-case hex of 16 or 32 digits, or "" for none. Any other spelling stands for itself."""
    if found := _HEX.fullmatch(text):
        number = int(found[1], 16)
    elif _BASE64.fullmatch(text):
        number = int.from_bytes(base64.urlsafe_b64decode(text + "=="))
    else:
        return text
    return f"{number:0{32 if number >> 64 else 16}x}" if number else ""


class Shapes:
    """Takes JSON apart. A wrong shape is an error at the line of the last object entered."""

    def __init__(self, source: Source, line: int) -> None:
        self.source = source
        self.line = line

    def error(self, message: str, hint: str = "") -> TraceError:
        return self.source.error(message, self.line, hint=hint)

    def fields(self, value: Any, what: str) -> dict[str, Any]:
        """Its members that are not null, under plain keys."""
        if value is None:
            return {}
        if not isinstance(value, dict):
            raise self.error(f"{what} must be an object")
        self.line = getattr(value, "line", self.line)
        return {plain_key(key): item for key, item in value.items() if item is not None}

    def items(self, value: Any, what: str) -> list[Any]:
        if value is not None and not isinstance(value, list):
            raise self.error(f"{what} must be a list")
        return value or []

    def text(self, value: Any, what: str) -> str:
        if value is not None and not isinstance(value, str):
            raise self.error(f"{what} must be a string")
        return value or ""

    def id(self, value: Any, what: str, required: bool = True) -> str:
        found = canonical_id(self.text(value, what).strip())
        if required and not found:
            raise self.error(f"{what} is missing, or is zero")
        return found

    def integer(self, value: Any, what: str) -> int:
        """64 bits, which JSON often holds as a string."""
        if isinstance(value, str) and _INTEGER.fullmatch(value):
            value = int(value)
        if type(value) not in (int, float, Decimal) or not -(1 << 64) < value < 1 << 64:
            raise self.error(f"{what} must be a 64-bit integer")
        if value != int(value):
            raise self.error(f"{what} must be a whole number")
        return int(value)

    def time(self, value: Any, what: str, unit: int = 1) -> int | None:
        """In nanoseconds. `unit` is how many of them the format counts as one."""
        if value is None:
            return None
        if isinstance(value, float | Decimal) and -(1 << 64) < value < 1 << 64:
            value = round(value)
        if not -(1 << 64) < (count := self.integer(value, what) * unit) < 1 << 64:
            raise self.error(f"{what} is too large", "this format counts microseconds")
        return max(count, 0)

    def date(self, value: Any, what: str) -> int | None:
        """In nanoseconds, from ISO 8601 text, or from a count whose size tells its unit."""
        if (given := time_in({"time": value}, ("time",))) is None:
            return None
        seconds: Any = instant(given) if isinstance(given, str) else given
        if type(seconds) not in (int, float, Decimal) or not (
            exact(seconds).is_finite() and 0 <= seconds < 10**11
        ):
            raise self.error(f"{what} must be an ISO 8601 time, or a Unix time")
        return int(exact(seconds).scaleb(9))

    def warn_of_pages(self, are_several: bool) -> None:
        if are_several:
            self.source.warn("this is one page of several, so give the others too", self.line)

    def kind(self, value: Any) -> str:
        word = self._choice(value, "span_kind", ("unspecified", *KINDS))
        return word if word in KINDS else "internal"

    def status(self, code: Any) -> str:
        return self._choice(code, "status_code", ("unset", "ok", "error"))

    def _choice(self, value: Any, enum: str, words: tuple[str, ...]) -> str:
        """A protobuf enum, by its number or by its name."""
        word = str(value or 0).strip().lower().removeprefix(f"{enum}_").removesuffix(".0")
        if len(word) == 1 and "0" <= word < str(len(words)):
            return words[int(word)]
        if word not in words:
            complaint = f"the {enum.replace('_', ' ')} `{clip(str(value))}` is unknown"
            raise self.error(complaint, f"it is one of {', '.join(words)}")
        return word


# An export's documents, however they are laid out

Parse: TypeAlias = Callable[[Shapes, Any], Iterator[Record]]  # one format's reader of a document


def read_spans(source: Source, parse: Parse, loaded: Iterable[Any] | None) -> Iterator[Record]:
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
