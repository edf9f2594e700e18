"""A ledger's rows as what the ledger commands return. docs/ledger.md describes each attribute."""

import contextlib
import json
import sqlite3
import typing
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

from hitherto.settlement.errors import LedgerError
from hitherto.settlement.ledgers import file
from hitherto.settlement.ledgers.rows import CallRow, Database, Tables, TransactionRow, call_key
from hitherto.settlement.ledgers.standing import DETAIL, TURN, Sighting
from hitherto.settlement.scheduler.state import Saved, SavedCall, restored
from hitherto_checker.ledger.opening import pruned_count
from hitherto_spec.settlement import messages as m

Answer: TypeAlias = Literal["done", "not done", "undone", "not undone", "retry", "abandon"]


@dataclass(frozen=True, kw_only=True)
class Resolution:
    answer: Answer
    note: str


@dataclass(frozen=True, kw_only=True)
class RecordedCall:
    number: int
    tool: str
    kind: str
    state: str
    scopes: Sequence[Sequence[str]]
    key: str | None  # a read has none
    args: Mapping[str, Any] | None  # a read's are not recorded
    result: Any
    before: Any
    error: str
    doubt: bool  # it, or its undo, may or may not have happened
    resolutions: Sequence[Resolution]


@dataclass(frozen=True, kw_only=True)
class Question:
    """What a stuck transaction needs to be told."""

    number: int  # one more than the answers that the transaction has had, so it never repeats
    call: int
    about: Literal["call", "undo"]
    key: str
    doubt: bool
    answers: Sequence[Answer]
    pending: Resolution | None


@dataclass(frozen=True, kw_only=True)
class RecordedDenial:
    epoch: int
    time: float
    tool: str
    names: Sequence[str]
    reason: str
    observed: bool  # the call went ahead


def denials_of(epoch: int, turn: Sighting) -> list[RecordedDenial]:
    return [RecordedDenial(epoch=epoch, **denial) for denial in turn.get("denials", ())]


@dataclass(frozen=True, kw_only=True)
class RecordedTransaction:
    epoch: int
    phase: str
    committed: bool
    reason: str | None
    run_key: str | None
    began_at: float
    question: Question | None
    calls: Sequence[RecordedCall]
    run: str | None  # under guards. Its first call is then its turn at this run
    denials: Sequence[RecordedDenial]


@dataclass(frozen=True, kw_only=True)
class Listing:
    id: str
    stuck: int
    unsettled: int
    committed: int
    aborted: int
    pruned: int
    transactions: Sequence[RecordedTransaction]


# Which call a stuck transaction asks about, and which answers fit it

# The engine hears the same words for a call and for its undo. People must say which they mean.
AS_STORED: dict[Literal["call", "undo"], dict[Answer, m.Resolution]] = {
    "call": {"done": "done", "not done": "not done", "retry": "retry", "abandon": "abandon"},
    "undo": {"undone": "done", "not undone": "not done", "retry": "retry", "abandon": "abandon"},
}


def key_of(ledger_id: str, epoch: int, call: CallRow) -> str:
    return call_key(call.detail.get("stem", ledger_id), epoch, call.number)


def halted_call(row: TransactionRow) -> CallRow | None:
    """The scheduler is asked, so that this is the very call to which it will apply an answer."""
    calls = [SavedCall(m.Call(row.epoch, c.kind, c.scopes), c.state, False) for c in row.calls]
    saved = Saved(row.epoch, row.phase, row.committed, row.reason, row.key, calls)
    entry = restored(saved).next_to_complete()
    return None if entry is None else row.calls[entry.number - 1]


def question(
    ledger_id: str, row: TransactionRow, call: CallRow, pending: tuple[str, str] | None
) -> Question:
    about: Literal["call", "undo"] = "undo" if call.state == "undoing" else "call"
    as_given = {str(stored): answer for answer, stored in AS_STORED[about].items()}
    return Question(
        number=1 + sum(len(each.detail.get("resolutions", ())) for each in row.calls),
        call=call.number,
        about=about,
        key=key_of(ledger_id, row.epoch, call) + "-undo" * (about == "undo"),
        doubt=call.detail.get("doubt", False),
        answers=list(AS_STORED[about]),
        pending=pending and Resolution(answer=as_given[pending[0]], note=pending[1]),
    )


def subject(asked: Question, tool: str) -> str:
    return "the undo of " * (asked.about == "undo") + f"`{tool}` (call {asked.call})"


def flag(answer: str) -> str:
    return "--" + answer.replace(" ", "-")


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
        turn = row.calls[0].detail[DETAIL] if row.calls and row.calls[0].tool == TURN else {}
        return RecordedTransaction(
            epoch=row.epoch,
            phase=row.phase,
            committed=row.committed,
            reason=row.reason,
            run_key=row.key,
            began_at=row.began_at,
            question=asked,
            calls=[self._call(row.epoch, call, asked) for call in row.calls],
            run=turn.get("run"),
            denials=denials_of(row.epoch, turn),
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
            key=None if row.kind == "read" else key_of(self.id, epoch, row),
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
        if (call := halted_call(row)) is None:
            raise file.damaged(self.path, f"transaction {row.epoch} is stuck, but at no call")
        return question(self.id, row, call, self._pending(row.epoch))

    def _pending(self, epoch: int) -> tuple[str, str] | None:
        query = "SELECT answer, note FROM resolutions WHERE epoch = ?"
        if (row := self.db.execute(query, (epoch,)).fetchone()) is None:
            return None
        with contextlib.suppress(TypeError, ValueError):
            answer, note = row[0], json.loads(row[1])
            if answer in typing.get_args(m.Resolution) and isinstance(note, str):
                return answer, note
        raise file.damaged(self.path, f"the pending answer for transaction {epoch} cannot be read")
