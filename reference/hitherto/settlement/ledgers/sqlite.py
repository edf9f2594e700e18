"""A ledger in one SQLite file, which one engine has at a time, and which survives being copied.

`SqliteLedger` writes each step's rows in one commit, with a write-ahead log and a full sync. A
`Hold` on the file guards it against two things that SQLite does not.

*Lost locks.* SQLite's are POSIX locks, and a process loses all that it has on a file when it closes
any descriptor of that file, as a copy does. So they are doubled by locks that belong to their
descriptor (open file description locks, or `flock`), and a `Descriptor` is closed only when this
process has no other of that file. Until then it is kept as a spare.

*A lost log.* Every commit advances a `Mark` in the table `ledger`. Once that is durable, the same
mark goes straight into the file's header, in bytes that SQLite reserves and ignores. So the header
never claims a commit that was not made, whenever a crash comes and whoever empties the log into the
file. If the tables are behind the header, commits have been lost.
"""

from __future__ import annotations

import contextlib
import errno
import json
import os
import re
import shlex
import sqlite3
import struct
import sys
import threading
import time
import typing
import uuid
import weakref
import zlib
from collections.abc import Callable, Iterator
from typing import Literal, NamedTuple, TypeAlias

from hitherto.settlement.errors import LedgerError
from hitherto.settlement.ledgers import file
from hitherto.settlement.ledgers.questions import Questions
from hitherto.settlement.ledgers.rows import (
    QuestionRow,
    Resolution,
    Standing,
    Tables,
    TransactionRow,
    run_values,
)
from hitherto.settlement.ledgers.standing import PolicyRow, RunRow
from hitherto_spec.settlement import messages as m

Identity: TypeAlias = tuple[int, int]  # a device and an inode

# Whether a lock here can cover part of a file, and so stand beside SQLite's own.
LOCKS_RANGES = sys.platform == "linux"


class Range(NamedTuple):
    start: int
    length: int  # 0 is to the end


WHOLE = Range(0, 0)

_RESERVED_EPOCHS = 1000
_MOST_BETWEEN_PRUNINGS = 1000
_MOST_RUNS_NOTED = 10_000


class SqliteLedger:
    def __init__(self, path: str, keep: int | None) -> None:
        self.name = path
        self.durable = True
        self._keep = keep
        self._until_pruning = 0
        self._latest: dict[str, int] = {}  # of some runs, the epoch of the last row
        self._real_path = os.path.realpath(path)
        with contextlib.ExitStack() as opened, file.explaining(path):
            self._hold = Hold(path, writing=True, create=True)
            opened.callback(self._hold.close)
            self._hold.refuse_gap()
            self._db = file.connect(path, "rw")
            opened.callback(self._hold.disconnect, self._db)
            if not file.is_blank(self._db):
                file.verify(self._db, path)
            self._hold.claim()
            file.refuse_moved(self._db, path)
            self._take_over()
            opened.pop_all()

    def _take_over(self) -> None:
        db, hold = self._db, self._hold
        if db.execute("PRAGMA journal_mode = WAL").fetchone()[0] != "wal":
            raise LedgerError("this file system cannot hold a write-ahead log", file=self.name)
        file.make_durable(db)
        is_new = file.is_blank(db)
        hold.pin(db)
        self._log = identity(hold.log)
        hold.begin(db)
        if is_new:
            for statement in file.SCHEMA:
                db.execute(statement)
            db.execute("INSERT INTO ledger VALUES (?, 0, 1, 0)", (uuid.uuid4().hex,))
        file.verify_indexes(db, self.name)
        upgraded = upgrade(db)
        self._count_opening()
        hold.commit(db)
        if upgraded:  # so that the file says what it is even without its log
            db.execute("PRAGMA wal_checkpoint")
            hold.begin(db)
            hold.commit(db)  # the checkpoint has written over the header
        hold.file.sync()
        db.execute("PRAGMA shrink_memory")  # or a checkpoint would put back a header with no mark

    def _count_opening(self) -> None:
        db = self._db
        self._tables = tables = Tables(db, self.name)
        tables.transactions("epoch = (SELECT max(epoch) FROM transactions)")  # vouches for the id
        if db.execute(
            "SELECT 1 FROM transactions WHERE epoch >= ?", (tables.next_epoch,)
        ).fetchall():
            raise file.damaged(self.name, "its count of epochs is behind its transactions")
        if mark_of(db) is None:
            raise file.damaged(self.name, "its count of commits is lost")
        self.id, self.opening, self.first_epoch = tables.id, tables.openings + 1, tables.next_epoch
        self._reserved = self.first_epoch + _RESERVED_EPOCHS
        db.execute("UPDATE ledger SET openings = ?, next_epoch = ?", (self.opening, self._reserved))

    def _commit(self, change: Callable[..., object], *arguments: object) -> None:
        db, hold = self._db, self._hold
        try:
            undisturbed = hold.begin(db)
            self._check_in_place(self._real_path, hold.file.identity, "the ledger")
            if not undisturbed:
                self._check_still_ours()
            change(*arguments)
            hold.commit(db)
        except BaseException as error:
            hold.roll_back(db)
            if isinstance(error, sqlite3.Error | OSError):
                raise file.explain(self.name, error) from error
            raise
        self._check_in_place(hold.log, self._log, "the ledger's log")

    def _set_next_epoch(self, epoch: int) -> None:
        self._commit(self._db.execute, "UPDATE ledger SET next_epoch = ?", (epoch,))

    def _check_still_ours(self) -> None:
        """On some systems, deleting the lock's file lets a second engine in."""
        if self._db.execute("SELECT openings FROM ledger").fetchall() != [(self.opening,)]:
            raise LedgerError("another engine has taken this ledger over", file=self.name)

    def _check_in_place(self, path: str, expected: Identity, what: str) -> None:
        try:
            in_place = identity(path) == expected
        except OSError:
            in_place = False
        if not in_place:
            raise LedgerError(f"{what} was moved or deleted while in use", file=self.name)

    def unsettled(self) -> list[TransactionRow]:
        with file.explaining(self.name):
            return self._tables.transactions(file.UNSETTLED)

    def reserve(self, epoch: int) -> None:
        if epoch >= self._reserved:
            self._set_next_epoch(epoch + _RESERVED_EPOCHS)
            self._reserved = epoch + _RESERVED_EPOCHS

    def write(self, rows: list[TransactionRow]) -> None:
        self._commit(self._put, rows)

    def _put(self, rows: list[TransactionRow]) -> None:
        now = time.time()
        for row in rows:
            self._tables.put(row, now)
            if row.run is not None:
                self._note_latest(row.run)
            self._until_pruning -= row.phase in ("committed", "aborted")
        if self._keep is not None and self._until_pruning < 0:
            self._prune(self._keep)

    def _note_latest(self, row: RunRow) -> None:
        if len(self._latest) >= _MOST_RUNS_NOTED:
            self._latest.clear()
        self._latest[row.run] = max(row.epoch, self._latest.get(row.run, 0))

    def _prune(self, keep: int) -> None:
        db = self._db
        self._until_pruning = min(keep // 10, _MOST_BETWEEN_PRUNINGS)
        settled = f"FROM transactions WHERE NOT {file.UNSETTLED}"
        newest = db.execute(f"SELECT epoch {settled} ORDER BY 1 DESC LIMIT 1 OFFSET ?", (keep,))
        if last := newest.fetchone():
            db.execute(
                f"DELETE FROM calls WHERE epoch IN (SELECT epoch {settled} AND epoch <= ?)", last
            )
            count = db.execute(f"DELETE {settled} AND epoch <= ?", last).rowcount
            db.execute("UPDATE ledger SET pruned = pruned + ?", (count,))

    def result_of(self, key: str) -> str | None:
        with file.explaining(self.name):
            return self._tables.result_of(key)

    def write_stands(self, epoch: int, number: int) -> Standing:
        with file.explaining(self.name):
            return self._tables.write_stands(epoch, number)

    def resolutions(self) -> list[Resolution]:
        with file.explaining(self.name):
            rows = self._db.execute("SELECT epoch, answer, note FROM resolutions").fetchall()
        try:
            found = [Resolution(epoch, answer, json.loads(note)) for epoch, answer, note in rows]
        except (TypeError, ValueError):
            raise file.damaged(self.name, "a resolution's note is not JSON") from None
        if any(resolution.answer not in typing.get_args(m.Resolution) for resolution in found):
            raise file.damaged(self.name, "a resolution has no known answer")
        return found

    def offer(self, resolution: Resolution) -> Resolution:
        epoch, answer, note = resolution
        insert = "INSERT OR IGNORE INTO resolutions VALUES (?,?,?)"
        self._commit(self._db.execute, insert, (epoch, answer, json.dumps(note)))
        return next(first for first in self.resolutions() if first.epoch == epoch)

    def question(self, run: str, id_: str) -> QuestionRow | None:
        with file.explaining(self.name):
            return next(iter(Questions(self._db, self._tables).of(run, id_)), None)

    def put_question(self, row: QuestionRow) -> None:
        self._commit(Questions(self._db, self._tables).put, row)

    def run_rows(self, run: str, after: int) -> list[RunRow]:
        if self._latest.get(run) == after:
            return []
        with file.explaining(self.name):
            return self._tables.run_rows(run, after)

    def runs_since(self, epoch: int) -> list[str]:
        with file.explaining(self.name):
            return self._tables.runs_since(epoch)

    def compact(self, row: RunRow) -> None:
        self._commit(self._replace_run, self._tables.sealed(run_values(row)))

    def _replace_run(self, values: tuple[object, ...]) -> None:
        self._db.execute("DELETE FROM runs WHERE run = ? AND epoch <= ?", values[:2])
        self._db.execute("INSERT INTO runs VALUES (?,?,?,?,?,?)", values)

    def has_policies(self) -> bool:
        with file.explaining(self.name):
            return self._tables.has_policies()

    def policy(self, digest: str) -> str | None:
        with file.explaining(self.name):
            return self._tables.policy(digest)

    def put_policy(self, row: PolicyRow) -> None:
        if self.policy(row.digest) is None:
            self._commit(self._tables.put_policy, row)

    def close(self, next_epoch: int | None) -> None:
        if next_epoch is not None:
            # If this fails, the next engine only skips some epochs.
            with contextlib.suppress(LedgerError):
                self._set_next_epoch(next_epoch)
        with contextlib.closing(self._hold):
            self._hold.disconnect(self._db)


# With these two locks, SQLite's file formats say that a connection is open. Without them, the next
# program to come rebuilds the log's index, and deletes the log as it leaves.
_SHARED = Range(0x40000002, 510)
_INDEX_IN_USE = Range(128, 1)
_WRITING = Range(0x40000200, 1)  # just past those that SQLite locks
_ENGINE = Range(0x40000201, 1)

Gap: TypeAlias = Literal["missing", "short", "unrelated"]
_GAPS: dict[Gap, str] = {
    "missing": "its latest records are in its log, which is missing",
    "short": "its log has lost its latest records",
    "unrelated": "its log is older or newer than it, or is another ledger's",
}


class Hold:
    """Make it before connecting, and close it afterwards."""

    def __init__(self, path: str, *, writing: bool = False, create: bool = False) -> None:
        self._path, self._real = path, os.path.realpath(path)
        self.log = f"{self._real}-wal"
        self.file = Descriptor(self._real, writing=writing, create=create)
        self._index: Descriptor | None = None
        self._lock_file: Descriptor | None = None
        self._mark: Mark | None = None  # of its latest write

    def claim(self) -> None:
        """For the one engine, until this is closed or its process ends."""
        with file.explaining(f"{self._path}-lock"):
            self._lock_file = Descriptor(f"{self._real}-lock", writing=True, create=True)
            locked = self._lock_file.lock(WHOLE, patience=0.2)
        # The second lock outlasts the lock file's deletion, and holds under any other name.
        if not locked or (LOCKS_RANGES and not self.file.lock(_ENGINE, patience=0.2)):
            raise LedgerError(
                "another engine has this ledger open",
                hint="close that one first; threads and tasks can share one engine",
                file=self._path,
            )
        if is_inherited(self.file.identity):  # so is SQLite's view of its old log
            raise LedgerError(
                "this ledger was open in the process that this one was forked from",
                hint="fork before the ledger is opened, or start a new process",
                file=self._path,
            )

    def gap(self) -> Gap | None:
        """Changes nothing. A running engine only adds, so the order of these reads is safe."""
        if (claimed := in_header(self.file)) is None:
            return None
        has_log = os.path.exists(self.log)
        first = first_in_log(self.log, claimed.lineage)
        in_file = commits_in_file(self.file, claimed.lineage)
        if not has_log:
            return "missing" if in_file < claimed.commits else None
        if first is not None and first > in_file + 1:
            return "unrelated"
        seen = self._mark_through_log()
        if seen is None or seen.lineage != claimed.lineage or seen.commits < in_file:
            return "unrelated"
        return "short" if seen.commits < claimed.commits else None

    def _mark_through_log(self) -> Mark | None:
        # One that could write would, as it closed, empty even a wrong log into the file.
        with contextlib.closing(file.connect(self._real, "ro")) as db:
            try:
                return mark_of(db)
            except sqlite3.Error as error:
                if error.sqlite_errorcode & 0xFF in (sqlite3.SQLITE_ERROR, sqlite3.SQLITE_CORRUPT):
                    return None
                raise

    def refuse_gap(self) -> None:
        if (gap := self.gap()) is not None:
            raise not_whole(self._path, gap)

    def pin(self, db: sqlite3.Connection) -> None:
        """Doubles the locks of `db`, which has been read from."""
        if LOCKS_RANGES and db.execute("PRAGMA journal_mode").fetchone()[0] == "wal":
            self._lock(self.file, _SHARED, shared=True)
            self._index = Descriptor(f"{self._real}-shm")
            self._lock(self._index, _INDEX_IN_USE, shared=True)

    def disconnect(self, db: sqlite3.Connection) -> None:
        """The last connection to close removes the log, if no lock is in its way."""
        try:
            if self._index is not None:
                self.file.unlock(_SHARED)
        finally:
            db.close()

    def begin(self, db: sqlite3.Connection) -> bool:
        """Begins a write, which `commit` or `roll_back` ends. False if another has come between.

        Other writers are kept out even if a copy frees SQLite's lock meanwhile.
        """
        if LOCKS_RANGES:
            self._lock(self.file, _WRITING)
        db.execute("BEGIN IMMEDIATE")
        if (last := self._mark) is not None:
            self._mark = last.next()
            advance = "UPDATE ledger SET mark = ? WHERE mark = ?"
            if db.execute(advance, (str(self._mark), str(last))).rowcount:
                return True
        self._mark = None
        return False

    def commit(self, db: sqlite3.Connection) -> None:
        if self._mark is None and (last := mark_of(db)) is not None:
            self._mark = last.next()
            db.execute("UPDATE ledger SET mark = ?", (str(self._mark),))
        db.execute("COMMIT")
        if self._mark is not None:
            write_header(self.file, self._mark)
        self._end_turn()

    def roll_back(self, db: sqlite3.Connection) -> None:
        self._mark = None
        with contextlib.suppress(sqlite3.Error):
            db.rollback()
        self._end_turn()

    def _end_turn(self) -> None:
        if LOCKS_RANGES:
            self.file.unlock(_WRITING)

    def _lock(self, descriptor: Descriptor, part: Range, *, shared: bool = False) -> None:
        if not descriptor.lock(part, shared=shared, patience=file.PATIENCE):
            cause, hint = file.LOCKED
            raise LedgerError(cause, hint=hint, file=self._path)

    def close(self) -> None:
        for descriptor in (self._index, self.file, self._lock_file):
            if descriptor is not None:
                descriptor.close()


def gap_of(path: str) -> Gap | None:
    with file.explaining(path), contextlib.closing(Hold(path)) as hold:
        return hold.gap()


def not_whole(path: str, gap: Gap) -> LedgerError:
    name = shlex.quote(f"./{path}" if path.startswith("-") else path)
    return LedgerError(
        f"the ledger is not whole: {_GAPS[gap]}",
        hint=f"put its own log at {os.path.realpath(path)}-wal (a backup needs none there). If "
        f"that is lost, `hitherto ledger backup {name} NEW --salvage` saves the rest, and what "
        "was lost may then run again",
        file=path,
    )


@contextlib.contextmanager
def snapshot(
    path: str, *, writing: bool = False, whole: bool = True
) -> Iterator[sqlite3.Connection]:
    """An existing ledger at one instant. An engine may be running on it."""
    with file.explaining(path, system=False), contextlib.ExitStack() as opened:
        with file.explaining(path):
            hold = opened.enter_context(contextlib.closing(Hold(path, writing=writing)))
            if whole:
                hold.refuse_gap()
            db = file.connect(path, "rw" if writing else "ro")
            opened.callback(hold.disconnect, db)
            file.verify(db, path)
            hold.pin(db)
            if writing:
                file.make_durable(db)
                hold.begin(db)
                file.refuse_moved(db, path)
            else:
                db.execute("BEGIN")
        yield db
        if writing:
            with file.explaining(path):
                hold.commit(db)


_RESERVED, _FIELDS, _CHECK = 72, struct.Struct(">8sQ"), struct.Struct(">I")
_FIRST_PAGES = 3 << 16  # `ledger` is the first table, so it is on the second or the third


class Mark(NamedTuple):
    lineage: str  # random; a backup has its own, so that it takes no log of its original's
    commits: int

    @staticmethod
    def first() -> Mark:
        return Mark(os.urandom(8).hex(), 0)

    @staticmethod
    def parse(text: object) -> Mark | None:
        found = re.fullmatch(r"([0-9a-f]{16}):([0-9]{18})", text) if type(text) is str else None
        return None if found is None else Mark(found[1], int(found[2]))

    def __str__(self) -> str:
        return f"{self.lineage}:{self.commits:018}"

    def next(self) -> Mark:
        return Mark(self.lineage, self.commits + 1)


def write_header(source: Descriptor, mark: Mark) -> None:
    fields = _FIELDS.pack(bytes.fromhex(mark.lineage), mark.commits)
    source.write(_RESERVED, fields + _CHECK.pack(zlib.crc32(fields)))


def in_header(source: Descriptor) -> Mark | None:
    """None for schema version 1, and for a file that SQLite has written anew."""
    found = source.read(_RESERVED, _FIELDS.size + _CHECK.size)
    fields, check = found[: _FIELDS.size], found[_FIELDS.size :]
    if len(fields) < _FIELDS.size or check != _CHECK.pack(zlib.crc32(fields)):
        return None
    lineage, commits = _FIELDS.unpack(fields)
    return Mark(lineage.hex(), commits)


def commits_in_file(source: Descriptor, lineage: str) -> int:
    """Without its log. SQLite cannot say: halfway through a checkpoint, that is no database."""
    return _earliest(source.read(0, _FIRST_PAGES), lineage) or 0


def first_in_log(path: str, lineage: str) -> int | None:
    """SQLite takes no lock on a log, so this file can be opened and closed."""
    with contextlib.suppress(FileNotFoundError), open(path, "rb") as log:
        tail = b""
        while chunk := log.read(1 << 18):
            if (found := _earliest(tail + chunk, lineage)) is not None:
                return found
            tail = chunk[-64:]
    return None


def _earliest(data: bytes, lineage: str) -> int | None:
    found = re.search(lineage.encode() + rb":([0-9]{18})", data)
    return None if found is None else int(found[1])


def upgrade(connection: sqlite3.Connection) -> bool:
    """Whether it had version 1, whose readers would give a call the wrong key. No row changes."""
    if connection.execute("PRAGMA user_version").fetchone()[0] == file.VERSION:
        return False
    connection.execute("ALTER TABLE ledger ADD COLUMN mark TEXT")
    connection.execute("UPDATE ledger SET mark = ?", (str(Mark.first()),))
    for statement in file.RUNS_SCHEMA:
        connection.execute(statement)
    connection.execute(f"PRAGMA user_version = {file.VERSION}")
    return True


def mark_of(connection: sqlite3.Connection) -> Mark | None:
    """None for version 1, which has no such column."""
    row = connection.execute("SELECT * FROM ledger").fetchone()
    return None if row is None else Mark.parse(row[-1])


if sys.platform == "win32":
    import msvcrt
else:
    import fcntl

_mutex = threading.RLock()  # the collector may let go of a descriptor at any point
_in_use: weakref.WeakSet[Descriptor] = weakref.WeakSet()
_spares: list[tuple[int, Identity, bool]] = []  # True if it can write


def identity(which: str | int) -> Identity:
    found = os.stat(which)
    return found.st_dev, found.st_ino


class Descriptor:
    def __init__(self, path: str, *, writing: bool = False, create: bool = False) -> None:
        with _mutex:
            self._number = _spare(path, writing) or _open(path, writing, create)
            self.identity = identity(self._number)
            self.inherited = False
            self._end = weakref.finalize(self, _let_go, self._number, self.identity, writing)
            self._end.atexit = False  # other exit handlers may still use their engine
            _in_use.add(self)

    def read(self, offset: int, size: int) -> bytes:
        os.lseek(self._number, offset, os.SEEK_SET)
        return os.read(self._number, size)

    def write(self, offset: int, data: bytes) -> None:
        os.lseek(self._number, offset, os.SEEK_SET)
        os.write(self._number, data)

    def sync(self) -> None:
        os.fsync(self._number)

    def lock(self, part: Range, *, shared: bool = False, patience: float) -> bool:
        """False if another descriptor keeps it for `patience` seconds."""
        deadline = time.monotonic() + patience
        while True:
            try:
                _lock(self._number, part, shared)
            except OSError as error:
                if error.errno not in (errno.EAGAIN, errno.EACCES):
                    raise
                if time.monotonic() >= deadline:
                    return False
                time.sleep(0.001)
            else:
                return True

    def unlock(self, part: Range) -> None:
        if self._number >= 0:  # else it has no lock
            _unlock(self._number, part)

    def close(self) -> None:
        with _mutex:
            _in_use.discard(self)
            self._end()
            self._number = -1


def is_inherited(which: Identity) -> bool:
    """Whether this process was forked from one that had the file open."""
    with _mutex:
        return any(each.inherited and each.identity == which for each in _in_use)


def _open(path: str, writing: bool, create: bool) -> int:
    while (low := os.open(os.devnull, os.O_RDWR)) <= 2:
        pass  # left open: if a ledger took a closed stream's number, output would go into it
    os.close(low)
    flags = (os.O_RDWR if writing else os.O_RDONLY) | os.O_CREAT * create
    return os.open(path, flags | getattr(os, "O_BINARY", 0), 0o600)


def _spare(path: str, writing: bool) -> int | None:
    with contextlib.suppress(FileNotFoundError):
        wanted = identity(path), writing
        for spare in list(_spares):
            if spare[1:] == wanted and _take(spare):
                return spare[0]
    return None


def _take(spare: tuple[int, Identity, bool]) -> bool:
    try:
        _spares.remove(spare)
    except ValueError:
        return False
    return True


def _let_go(number: int, which: Identity, writing: bool) -> None:
    with _mutex:
        # Closing would not do it while a child that is yet to `exec` has a copy.
        with contextlib.suppress(OSError):
            _unlock(number, WHOLE)
        _spares.append((number, which, writing))
        spares = list(_spares)
        needed = _open_files(but={spare[0] for spare in spares})
        for spare in spares:
            if spare[1] not in needed and _take(spare):
                os.close(spare[0])


def _open_files(but: set[int]) -> set[Identity]:
    found = set()
    with contextlib.suppress(OSError):  # Windows has no such folder, and no such locks
        for number in set(map(int, os.listdir("/dev/fd"))) - but:
            with contextlib.suppress(OSError):  # closed meanwhile
                found.add(identity(number))
    return found


if sys.platform == "linux":
    _FLOCK = struct.Struct("hhqqi0q")

    def _lock(number: int, part: Range, shared: bool) -> None:
        kind = fcntl.F_RDLCK if shared else fcntl.F_WRLCK
        fcntl.fcntl(number, fcntl.F_OFD_SETLK, _FLOCK.pack(kind, os.SEEK_SET, *part, 0))

    def _unlock(number: int, part: Range) -> None:
        fcntl.fcntl(number, fcntl.F_OFD_SETLK, _FLOCK.pack(fcntl.F_UNLCK, os.SEEK_SET, *part, 0))

elif sys.platform == "win32":

    def _lock(number: int, part: Range, shared: bool) -> None:
        msvcrt.locking(number, msvcrt.LK_NBLCK, 1)

    def _unlock(number: int, part: Range) -> None:
        msvcrt.locking(number, msvcrt.LK_UNLCK, 1)

else:

    def _lock(number: int, part: Range, shared: bool) -> None:
        fcntl.flock(number, fcntl.LOCK_EX | fcntl.LOCK_NB)

    def _unlock(number: int, part: Range) -> None:
        fcntl.flock(number, fcntl.LOCK_UN)


def _disown() -> None:
    """A forked child shares its parent's locks, and would keep them after the parent's death."""
    for each in _in_use:
        if each._end.detach():
            os.close(each._number)
        each._number, each.inherited = -1, True
    while _spares:
        os.close(_spares.pop()[0])
    _mutex.release()


if sys.platform != "win32":
    os.register_at_fork(
        before=_mutex.acquire, after_in_parent=_mutex.release, after_in_child=_disown
    )
