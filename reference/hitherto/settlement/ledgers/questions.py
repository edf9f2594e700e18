"""What workflows have asked people, and the answers, in a ledger's file."""

import json
import time
from typing import Any

from hitherto.settlement.ledgers.rows import Database, QuestionRow, Tables

# In place of an answer, which is JSON. The row stays, to show that the question was not the first.
WITHDRAWN = ""

# Made by the first question. Text columns hold JSON.
_TABLE = """CREATE TABLE IF NOT EXISTS questions (
        run TEXT NOT NULL,
        id TEXT NOT NULL,             -- a digest of the event, the text and the type
        event TEXT NOT NULL,          -- the lifeline that asks, and its event's number
        text TEXT NOT NULL,
        form TEXT NOT NULL,           -- what an answer must look like
        answer TEXT,                  -- null until it is given; empty if the question is withdrawn
        updated_at REAL NOT NULL,
        checksum INTEGER NOT NULL,
        PRIMARY KEY (run, id)
    )"""

_COLUMNS = "run, id, event, text, form, answer, updated_at, checksum"
UNLESS_ANSWERED = f"""DO UPDATE
       SET text = excluded.text, answer = excluded.answer, updated_at = excluded.updated_at,
           checksum = excluded.checksum
     WHERE questions.answer IS NULL OR questions.answer = '{WITHDRAWN}'"""


class Questions:
    """The caller begins and commits. Each write is also safe by itself, and to repeat."""

    def __init__(self, db: Database, tables: Tables) -> None:
        self._db = db
        self._tables = tables

    def put(self, row: QuestionRow) -> None:
        """Changes no question that has an answer, so read back the one that counts.

        An open question withdraws any other that its event has left open.
        """
        if row.answer is None:
            event = json.dumps(row.event)
            for other in self._find(row.run, "AND event = ? AND answer IS NULL", event):
                if other.id != row.id:
                    self.put(other._replace(answer=WITHDRAWN))
        self._write(self._tables.sealed((*map(json.dumps, row[:5]), row.answer, time.time())))

    def of(self, run: str, id_: str | None = None) -> list[QuestionRow]:
        return (
            self._find(run, "") if id_ is None else self._find(run, "AND id = ?", json.dumps(id_))
        )

    def _write(self, values: tuple[Any, ...]) -> None:
        self._db.execute(_TABLE)
        insert = "INSERT INTO questions VALUES (?,?,?,?,?,?,?,?) ON CONFLICT (run, id)"
        self._db.execute(f"{insert} {UNLESS_ANSWERED}", values)

    def _find(self, run: str, condition: str, *values: str) -> list[QuestionRow]:
        if not self._db.execute("SELECT 1 FROM sqlite_master WHERE name = 'questions'").fetchall():
            return []
        return self._select(f"run = ? {condition} ORDER BY rowid", json.dumps(run), *values)

    def _select(self, where: str, *values: str) -> list[QuestionRow]:
        found = self._db.execute(f"SELECT {_COLUMNS} FROM questions WHERE {where}", values)
        rows = [self._tables.opened(row, "a question") for row in found.fetchall()]
        return [QuestionRow._make((*map(json.loads, row[:5]), *row[5:7])) for row in rows]
