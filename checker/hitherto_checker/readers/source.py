"""An input file as text, however it was saved."""

import gzip
import io
import sys
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, TypeAlias, cast

from hitherto_spec import limits
from hitherto_spec.errors import TraceError
from hitherto_spec.events import Event
from hitherto_spec.text import UNDECODED, encoding_of

# An event, its line, and its message's number in a chat or its span's id (else 0).
Located: TypeAlias = tuple[Event, int, int | str]
Warn: TypeAlias = Callable[[str], None]


class Gap(str):
    """A warning that the input lacks something that the guards judge. So a pass shows nothing."""


class Cut(str):
    """A warning that a run lacks its start. That is a gap for guards that look at the past."""


_CHUNK = 1 << 18
_SAVE_AS = "save the file as UTF-8"
_GZIP = b"\x1f\x8b"
_PACKED = (_GZIP, b"PK\x03\x04", b"\x28\xb5\x2f\xfd", b"\xfd7zXZ")


class Source:
    """Text with "\\n" line ends and no byte-order mark, read once, by lines or whole."""

    def __init__(self, name: str, stream: io.TextIOBase, warn: Warn) -> None:
        self.name = name
        self.unterminated = 0  # the number of the last line, once it is known to lack its end
        self._stream = stream
        self._warn = warn
        self.head = self._read()

    def error(
        self, message: str, line: int | None = None, column: int | None = None, hint: str = ""
    ) -> TraceError:
        return TraceError(message, hint=hint, file=self.name, line=line, column=column)

    def warn(self, message: str, line: int, kind: type[str] = str) -> None:
        self._warn(kind(f"{self.name}:{line}: {message}"))

    def first_line(self) -> str:
        """The first line that is not blank. Extends `head` to hold it, up to the line limit."""
        while "\n" not in self.head.lstrip() and len(self.head) <= limits.TRACE_LINE_BYTES:
            if not (chunk := self._read(len(self.head))):
                break
            self.head += chunk
        return self.head.lstrip().partition("\n")[0]

    def extend_head(self) -> bool:
        """Doubles `head`, up to the line limit. Whether it grew."""
        chunk = self._read(len(self.head)) if len(self.head) < limits.TRACE_LINE_BYTES else ""
        self.head += chunk
        return bool(chunk)

    def lines(self) -> Iterator[str]:
        number, rest, chunk = 1, "", self.head
        while chunk:
            text = rest + chunk
            lines = text.split("\n")
            if len(text) > limits.TRACE_LINE_BYTES // 4:
                self._refuse_long(lines, number)
            rest = lines.pop()
            number += len(lines)
            yield from lines
            chunk = self._read(len(rest))
        if rest:
            self.unterminated = number
            yield rest

    def whole(self) -> str:
        return "".join(self.chunks())

    def chunks(self) -> Iterator[str]:
        """The whole text, in pieces."""
        yield self.head
        size = len(self.head)
        while chunk := self._read():
            yield chunk
            size += len(chunk)
            if size > limits.DOCUMENT_CHARACTERS:
                hint = "split it, or write it as JSON Lines"
                raise self.error("the document is larger than the limit of 512 MB", hint=hint)

    def refuse_undecoded(self, text: str, first_line: int) -> None:
        if not text.isascii() and (stray := UNDECODED.search(text)):
            line = first_line + text.count("\n", 0, stray.start())
            column = stray.start() - text.rfind("\n", 0, stray.start())
            raise self.error("the text is not UTF-8", line, column, _SAVE_AS)

    def _refuse_long(self, lines: list[str], first: int) -> None:
        for number, line in enumerate(lines, first):
            if len(line.encode("utf-8", "replace")) > limits.TRACE_LINE_BYTES:
                limit = f"16 MB ({limits.TRACE_LINE_BYTES:,} bytes)"
                raise self.error(f"the line is longer than the limit of {limit}", number)

    def _read(self, at_least: int = 0) -> str:
        try:
            return self._stream.read(max(_CHUNK, at_least))
        except UnicodeError:
            raise self.error("the text is damaged UTF-16 or UTF-32", hint=_SAVE_AS) from None
        except OSError as error:
            raise self.error(f"cannot read the trace: {error.strerror}") from None


class _Unpacked(io.RawIOBase):
    """What a gzip file holds, up to the limit."""

    def __init__(self, packed: io.BufferedIOBase, name: str) -> None:
        self._file = gzip.GzipFile(fileobj=packed, mode="rb")
        self._name = name

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        try:
            count = self._file.readinto(buffer)
        except (EOFError, zlib.error, gzip.BadGzipFile):
            raise TraceError("the gzip file is damaged, or cut short", file=self._name) from None
        if self._file.tell() > limits.UNPACKED_BYTES:
            message = "the gzip file expands to more than the limit of 1 GB"
            raise TraceError(message, hint="unpack it, or pipe it in unpacked", file=self._name)
        return count


@contextmanager
def open_source(path: str, warn: Warn, noun: str = "trace") -> Iterator[Source]:
    name = "<stdin>" if path == "-" else path
    with ExitStack() as stack:
        try:
            given = sys.stdin.buffer if path == "-" else stack.enter_context(open(path, "rb"))
            # Over a buffered stream, `peek` waits for a pipe's first bytes, however they are cut.
            raw = io.BufferedReader(cast(io.RawIOBase, given))
            stack.callback(raw.detach)
            magic = raw.peek(8)
            if magic.startswith(_GZIP):
                raw = io.BufferedReader(_Unpacked(raw, name))
                magic = raw.peek(8)
        except OSError as error:
            raise TraceError(f"cannot read the {noun}: {error.strerror}", file=name) from None
        if magic.startswith(_PACKED):
            hint = f"unpack it, or pipe it in and name `-` as the {noun}"
            raise TraceError("the file is compressed", hint=hint, file=name)
        stream = io.TextIOWrapper(raw, encoding_of(magic), "surrogateescape")
        stack.callback(stream.detach)
        yield Source(name, stream, warn)
