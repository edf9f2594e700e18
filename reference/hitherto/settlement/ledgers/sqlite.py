"""A ledger in one SQLite file, which one engine has at a time."""

import contextlib
import json
import os
import sqlite3
import time
import typing
import uuid
from collections.abc import Callable

from hitherto.settlement.errors import LedgerError
from hitherto.settlement.ledgers import descriptors, file
from hitherto.settlement.ledgers.holding import Hold
from hitherto.settlement.ledgers.questions import Questions
from hitherto.settlement.ledgers.rows import QuestionRow, Resolution, TransactionRow
from hitherto.settlement.ledgers.tables import Tables
from hitherto_spec.settlement import messages as m

_RESERVED_EPOCHS = 1000
_MOST_BETWEEN_PRUNINGS = 1000


class SqliteLedger:
    def __init__(self, path: str, keep: int | None) -> None:
        self.name = path
        self.durable = True
        self._keep = keep
        self._until_pruning = 0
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
        self._log = descriptors.identity(hold.log)
        hold.begin(db)
        if is_new:
            for statement in file.SCHEMA:
                db.execute(statement)
            db.execute("INSERT INTO ledger VALUES (?, 0, 1, 0)", (uuid.uuid4().hex,))
        file.verify_indexes(db, self.name)
        upgraded = file.upgrade(db)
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
        if file.mark_of(db) is None:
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

    def _check_in_place(self, path: str, identity: descriptors.Identity, what: str) -> None:
        try:
            in_place = descriptors.identity(path) == identity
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
            self._until_pruning -= row.phase in ("committed", "aborted")
        if self._keep is not None and self._until_pruning < 0:
            self._prune(self._keep)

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

    def close(self, next_epoch: int | None) -> None:
        if next_epoch is not None:
            # If this fails, the next engine only skips some epochs.
            with contextlib.suppress(LedgerError):
                self._set_next_epoch(next_epoch)
        with contextlib.closing(self._hold):
            self._hold.disconnect(self._db)
