"""Having a ledger's file open: the engine's lock, SQLite's locks doubled, and the log's check."""

import contextlib
import os
import shlex
import sqlite3
from collections.abc import Iterator
from typing import Literal, TypeAlias

from hitherto.settlement.errors import LedgerError
from hitherto.settlement.ledgers import descriptors, file, marks
from hitherto.settlement.ledgers.descriptors import LOCKS_RANGES, WHOLE, Descriptor, Range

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
        self._mark: marks.Mark | None = None  # of its latest write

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
        if descriptors.is_inherited(self.file.identity):  # so is SQLite's view of its old log
            raise LedgerError(
                "this ledger was open in the process that this one was forked from",
                hint="fork before the ledger is opened, or start a new process",
                file=self._path,
            )

    def gap(self) -> Gap | None:
        """Changes nothing. A running engine only adds, so the order of these reads is safe."""
        if (claimed := marks.in_header(self.file)) is None:
            return None
        has_log = os.path.exists(self.log)
        first = marks.first_in_log(self.log, claimed.lineage)
        in_file = marks.commits_in_file(self.file, claimed.lineage)
        if not has_log:
            return "missing" if in_file < claimed.commits else None
        if first is not None and first > in_file + 1:
            return "unrelated"
        seen = self._mark_through_log()
        if seen is None or seen.lineage != claimed.lineage or seen.commits < in_file:
            return "unrelated"
        return "short" if seen.commits < claimed.commits else None

    def _mark_through_log(self) -> marks.Mark | None:
        # One that could write would, as it closed, empty even a wrong log into the file.
        with contextlib.closing(file.connect(self._real, "ro")) as db:
            try:
                return file.mark_of(db)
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
        if self._mark is None and (last := file.mark_of(db)) is not None:
            self._mark = last.next()
            db.execute("UPDATE ledger SET mark = ?", (str(self._mark),))
        db.execute("COMMIT")
        if self._mark is not None:
            marks.write_header(self.file, self._mark)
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
