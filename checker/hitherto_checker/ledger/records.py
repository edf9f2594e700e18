"""A ledger at one instant, as checked and described transactions."""

import contextlib
import json
import sqlite3
import typing

from hitherto.settlement.errors import LedgerError
from hitherto.settlement.ledgers import file
from hitherto.settlement.ledgers.rows import CallRow, TransactionRow
from hitherto.settlement.ledgers.tables import Database, Tables
from hitherto_checker.ledger import questions
from hitherto_checker.ledger.report import Question, RecordedCall, RecordedTransaction, Resolution
from hitherto_checker.readers.ledger_file import pruned_count
from hitherto_spec.settlement import messages as m


class Records:
    def __init__(self, db: Database, path: str) -> None:
        self.db = db
        self.path = path
        self.in_a_file = isinstance(db, sqlite3.Connection)
        self._tables = Tables(db, path)
        self.id = self._tables.id
        self.pruned = pruned_count(db, path)

    def transactions(self, where: str, *parameters: object) -> list[RecordedTransaction]:
        return [self._described(row) for row in self._tables.transactions(where, *parameters)]

    def transaction(self, epoch: int) -> RecordedTransaction:
        if not 0 < epoch < self._tables.next_epoch:
            why = "no such epoch has been handed out"
        elif found := self.transactions("epoch = ?", epoch):
            return found[0]
        elif self.pruned:
            why = "it has settled and been pruned, or was never recorded"
        else:
            why = "it has not begun, or has done nothing that is recorded"
        hint = "`hitherto ledger list --all` shows what the ledger holds"
        raise LedgerError(f"there is no transaction {epoch}: {why}", hint=hint, file=self.path)

    def leave_answer(self, epoch: int, asked: Question, answer: m.Resolution, note: str) -> None:
        values: tuple[object, ...] = (epoch, answer, json.dumps(note))
        if not self.in_a_file:  # there, an answer may outlast its question
            values += (asked.number,)
        elif answer == "abandon" and self.db.execute("PRAGMA user_version").fetchone() == (1,):
            raise LedgerError(  # an engine of that version would take it for damage, and stop
                "the ledger has schema version 1, in which no call can be abandoned",
                hint="open it with an engine of this Hitherto first, which upgrades it",
                file=self.path,
            )
        self.db.execute(f"INSERT INTO resolutions VALUES ({', '.join('?' * len(values))})", values)

    def _described(self, row: TransactionRow) -> RecordedTransaction:
        asked = self._question(row) if row.phase == "stuck" else None
        return RecordedTransaction(
            epoch=row.epoch,
            phase=row.phase,
            committed=row.committed,
            reason=row.reason,
            run_key=row.key,
            began_at=row.began_at,
            question=asked,
            calls=[self._call(row.epoch, call, asked) for call in row.calls],
        )

    def _call(self, epoch: int, row: CallRow, asked: Question | None) -> RecordedCall:
        detail = row.detail
        halted = row.state == "abandoned" or (asked is not None and asked.call == row.number)
        return RecordedCall(
            number=row.number,
            tool=row.tool,
            kind=row.kind,
            state=row.state,
            scopes=row.scopes,
            key=None if row.kind == "read" else questions.key_of(self.id, epoch, row),
            args=detail.get("args"),
            result=detail.get("result", {}).get("value"),
            before=detail.get("before", {}).get("value"),
            error=detail.get("error", ""),
            doubt=detail.get("doubt", False) if halted else row.state in ("started", "undoing"),
            resolutions=[
                Resolution(answer=past["answer"], note=past["note"])
                for past in detail.get("resolutions", ())
            ],
        )

    def _question(self, row: TransactionRow) -> Question:
        if (call := questions.halted_call(row)) is None:
            raise file.damaged(self.path, f"transaction {row.epoch} is stuck, but at no call")
        return questions.question(self.id, row, call, self._pending(row.epoch))

    def _pending(self, epoch: int) -> tuple[str, str] | None:
        query = "SELECT answer, note FROM resolutions WHERE epoch = ?"
        if (row := self.db.execute(query, (epoch,)).fetchone()) is None:
            return None
        with contextlib.suppress(TypeError, ValueError):
            answer, note = row[0], json.loads(row[1])
            if answer in typing.get_args(m.Resolution) and isinstance(note, str):
                return answer, note
        raise file.damaged(self.path, f"the pending answer for transaction {epoch} cannot be read")
