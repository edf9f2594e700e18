"""Following the log from a snapshot, and turning what it has changed into the tables' rows."""

import time
from collections.abc import Iterable, Iterator
from typing import Any

import msgspec

from hitherto.settlement.errors import LedgerError
from hitherto.settlement.ledgers.file import damaged
from hitherto.settlement.ledgers.rows import Database, Tables, values_of
from hitherto.settlement.postgres import snapshots
from hitherto.settlement.postgres.entries import CODEC, Entry, Line
from hitherto.settlement.postgres.replica import ReplicatedTransaction
from hitherto.settlement.scheduler.scheduler import Scheduler

_PAGE = 2000
# The snapshot is the last column, whose name depends on the version.
_START = "SELECT ledger.*, stamp FROM ledger JOIN log ON position = ledger.marker"
_READ = f"""
    SELECT position, member, stamp, marker, confirmed, CASE WHEN position > ? THEN entries END
      FROM log WHERE position >= ? ORDER BY position LIMIT {_PAGE}
"""
COLUMNS = {
    "transactions": "epoch phase committed reason run_key calls began_at updated_at checksum",
    "calls": "epoch number tool kind state scopes began ended detail checksum",
    "run_keys": "run_key epoch result checksum",
    "runs": "run epoch policy steps state checksum",
}


class LeftBehind(LedgerError):
    """The lines that come next have been deleted."""


class Follower:
    """A place in the log, with the replica that the caller brings up to it."""

    def __init__(self, db: Database, name: str, rules: type[Scheduler] = Scheduler) -> None:
        self._db, self._name = db, name
        rows = db.execute(_START).fetchall()
        try:
            [(*_, text, self.stamp)] = rows
            self.replica = snapshots.load(text, rules)
        except (ValueError, LookupError, msgspec.MsgspecError):
            raise damaged(name, "its snapshot is lost, or cannot be read") from None
        self.position = self.marker = self.replica.position
        self.unsaved = 0  # characters that have been read since the marker last moved

    def read(self) -> Iterator[tuple[Line, Entry]]:
        """To the log's end."""
        while True:
            rows = self._db.execute(_READ, (self.position, self.position)).fetchall()
            if rows and rows[0][0] > self.position:
                raise LeftBehind("this process has fallen too far behind", file=self._name)
            if not rows or rows[0][2] != self.stamp:
                raise LedgerError(
                    "the server has lost lines that it had committed: it was restored from a "
                    "backup, or replaced by a standby that was behind",
                    file=self._name,
                )
            yield from self.take(rows[1:])
            if len(rows) < _PAGE:
                return

    def take(self, rows: Iterable[tuple[Any, ...]]) -> Iterator[tuple[Line, Entry]]:
        for position, member, stamp, marker, confirmed, text in rows:
            try:
                entries = CODEC.decode(text) if position == self.position + 1 else []
            except (ValueError, msgspec.MsgspecError):
                entries = []
            if not entries:
                how = f"line {self.position + 1} of its log is lost, or cannot be read"
                raise damaged(self._name, how)
            self.position, self.stamp = position, stamp
            if marker > self.marker:
                self.marker, self.unsaved = marker, 0
            self.unsaved += len(text)
            line = Line(position, member, stamp, marker, confirmed, len(text) // len(entries))
            for entry in entries:
                yield line, entry

    def catch_up(self) -> None:
        for line, entry in self.read():
            try:
                self.replica.apply(line, entry)
            except (LookupError, ValueError):
                raise damaged(self._name, f"line {line.position} of its log does not fit") from None


def rows_of(
    changes: Iterable[ReplicatedTransaction], tables: Tables
) -> dict[str, list[dict[str, Any]]]:
    """By table, and as a file would hold them."""
    now = time.time()
    values: dict[str, list[tuple[Any, ...]]] = {table: [] for table in COLUMNS}
    for shared in changes:
        for table, tuples in values_of(shared.row(), now).items():
            values[table] += tuples
    return {
        table: [dict(zip(names, tables.sealed(one), strict=True)) for one in values[table]]
        for table, names in zip(COLUMNS, map(str.split, COLUMNS.values()), strict=True)
    }
