"""The record: a trace of the events that stand, and of the denials.

The ledger is the truth, and the record follows it. The engine may tell an event late, as after a
crash, and more than once. So a line is written only if its event's number is above the last that
the file has of that lifeline. Proxies that share a ledger can share the file: each takes a lock,
and reads what the others have added, before it writes.

A small file beside it says which ledger the record follows, from which byte on, and up to which
epoch it is complete. A run that the record has from another ledger is a different run, and gets a
different name.
"""

import contextlib
import json
import os
import stat
import sys
import threading
from collections.abc import Iterator

import msgspec

from hitherto.integrations.mcp.links import log
from hitherto.integrations.mcp.messages import Json
from hitherto_spec.values import spell

if sys.platform != "win32":
    import fcntl


class _Mark(msgspec.Struct):
    """A stored format."""

    ledger: str
    start: int
    epoch: int


class _Line(msgspec.Struct):
    run: str = ""
    lifeline: str = ""
    send: str = ""


_encode = msgspec.json.Encoder(decimal_format="number").encode


class Record:
    def __init__(self, path: str) -> None:
        """Raises OSError."""
        self._file = open(path, "ab+", buffering=0)  # noqa: SIM115
        self.is_file = stat.S_ISREG(os.fstat(self._file.fileno()).st_mode)  # a pipe is only written
        self._mark_path = f"{os.path.realpath(path)}.mark"
        self._mark = _Mark("", 0, 0)
        self._durable = False
        self._mutex = threading.Lock()
        self._read_to = 0
        self._last: dict[tuple[str, str], int] = {}  # by run and lifeline
        self._foreign: set[str] = set()  # the runs of other ledgers
        self._names: dict[str, str] = {}
        self._unwritten: list[Json] = []

    def follow(self, ledger_id: str, *, durable: bool) -> int:
        """Gives the first epoch that may be missing. Raises OSError."""
        self._durable = durable
        with self._locked():
            size = os.fstat(self._file.fileno()).st_size
            self._mark = _Mark(ledger_id, size, 0)
            with contextlib.suppress(FileNotFoundError, msgspec.DecodeError):
                with open(self._mark_path, "rb") as stream:
                    mark = msgspec.json.decode(stream.read(), type=_Mark)
                if mark.ledger == ledger_id:
                    self._mark = mark
            self._catch_up()
            self._mark.start = min(self._mark.start, self._read_to)  # it may have been cut
            self._save_mark()
        return self._mark.epoch

    def write(self, line: Json) -> None:
        """A line that cannot be written is tried again with the next, so that none is skipped."""
        self._unwritten.append(line)
        try:
            self._flush()
        except OSError as error:
            log.warning("the record is behind, since it cannot be written: %s", error)

    def complete_to(self, epoch: int) -> None:
        """It has been told all that came before `epoch`. Raises OSError."""
        self._flush()
        os.fsync(self._file.fileno())
        self._mark.epoch = epoch
        with self._locked():
            self._save_mark()

    def close(self) -> None:
        self._file.close()

    def _flush(self) -> None:
        with self._locked():
            if self.is_file:
                self._catch_up()
            while self._unwritten:
                self._append(self._unwritten[0])
                del self._unwritten[0]

    def _append(self, line: Json) -> None:
        run = line["run"]
        if run not in self._names:
            self._names[run] = f"{run}@{self._mark.ledger[:8]}" if run in self._foreign else run
        line = line | {"run": self._names[run]}
        key, number = (line["run"], line["lifeline"]), _number(line.get("send", ""))
        if number and number <= self._last.get(key, 0):
            return
        try:
            data = _encode(line) + b"\n"
        except UnicodeEncodeError:  # a lone surrogate
            data = spell(line, gap="").encode("utf-8", "backslashreplace") + b"\n"
        if self._file.write(data) != len(data):
            raise OSError("a line was cut short")
        self._read_to += len(data)
        if number:
            self._last[key] = number

    def _catch_up(self) -> None:
        """Reads what this process did not write, and drops a line that a crash has cut short."""
        size = os.fstat(self._file.fileno()).st_size
        if size < self._read_to:  # someone has emptied it
            self._read_to = self._mark.start = 0
        if size == self._read_to:
            return
        with open(self._file.fileno(), "rb", closefd=False) as stream:
            stream.seek(self._read_to)
            for data in stream:
                if not data.endswith(b"\n"):
                    if self._read_to >= self._mark.start:
                        self._file.truncate(self._read_to)
                        break
                    self._file.write(b"\n")  # the ledger could not give this line again
                self._note(data, ours=self._durable and self._read_to >= self._mark.start)
                self._read_to += len(data)

    def _note(self, data: bytes, *, ours: bool) -> None:
        try:
            line = msgspec.convert(json.loads(data, parse_int=str), _Line)
        except (ValueError, RecursionError, msgspec.ValidationError):
            return  # `hitherto check` will say what is wrong with it
        if not ours:
            self._foreign.add(line.run)
        elif number := _number(line.send):
            self._last[line.run, line.lifeline] = number

    def _save_mark(self) -> None:
        if self._durable:
            with open(draft := f"{self._mark_path}.new", "wb") as stream:
                stream.write(_encode(self._mark))
                stream.flush()
                os.fsync(stream.fileno())
            os.replace(draft, self._mark_path)

    @contextlib.contextmanager
    def _locked(self) -> Iterator[None]:
        with self._mutex, contextlib.ExitStack() as stack:
            if sys.platform != "win32":
                fcntl.flock(self._file, fcntl.LOCK_EX)
                stack.callback(fcntl.flock, self._file, fcntl.LOCK_UN)
            yield


def _number(message_id: str) -> int:
    """0 for a denial, which is no event."""
    digits = message_id.rpartition("#")[2]
    return int(digits) if digits.isdecimal() else 0
