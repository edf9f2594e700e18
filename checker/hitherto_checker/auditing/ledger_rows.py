"""A ledger's rows, read at one instant and checked for shape (spec/histories.md, H20).

The engine's own reader is not used: it trusts a row whose checksum is right, and the audit must not
trust the engine. For the same reason the phases, kinds and states are listed again. A word that
the audit has no rule for is an error, and never passes unjudged.
"""

import json
import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from typing import Literal, TypeAlias

import msgspec

from hitherto.settlement.ledgers import file
from hitherto_checker.checking.trace import Progress
from hitherto_checker.ledger.opening import (
    Count,
    Database,
    open_ledger,
    pruned_count,
    select,
    shown,
)
from hitherto_spec import exact_json

Scope: TypeAlias = tuple[str, ...]

_UNSTARTED = ("waiting", "queued", "dropped")
_DECISIONS = {"committing": 1, "committed": 1, "aborting": 0, "aborted": 0}


class Transaction(msgspec.Struct, gc=False):
    epoch: int
    phase: Literal[
        "starting",
        "open",
        "sealed",
        "waiting",
        "failing",
        "committing",
        "aborting",
        "committed",
        "aborted",
        "stuck",
    ]
    committed: Literal[0, 1]
    calls: Count
    reason: str | None

    @property
    def name(self) -> str:
        return f"T{self.epoch}"

    @property
    def settled(self) -> bool:
        return self.phase in ("committed", "aborted")


class _CallRow(msgspec.Struct, gc=False):
    epoch: int
    number: int
    tool: str
    kind: Literal["read", "reversible", "buffered", "irreversible"]
    state: Literal[
        "waiting",
        "queued",
        "dropped",
        "started",
        "done",
        "failed",
        "undoing",
        "undone",
        "abandoned",
    ]
    scopes: str
    began: int | None
    ended: int | None


class Call(msgspec.Struct, gc=False):
    transaction: Transaction
    number: int
    tool: str
    kind: str
    state: str
    scopes: tuple[Scope, ...]
    began: int | None
    ended: int | None
    doubt: bool = False  # read only if it is abandoned


class _Detail(msgspec.Struct):
    doubt: bool = False


@dataclass(frozen=True)
class Ledger:
    transactions: list[Transaction]  # by epoch
    calls: list[Call]  # by epoch and number
    pruned: int


def is_database(path: str) -> bool:
    """SQLite is asked: to open and close the file here would drop this process's locks on it."""
    if not os.path.isfile(path) or os.path.getsize(path) < len(file.MAGIC):
        return False
    try:
        with closing(file.connect(path, "ro&immutable=1")) as db:
            db.execute("PRAGMA application_id")
    except sqlite3.Error as error:
        return error.sqlite_errorcode not in (sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_CANTOPEN)
    return True


def read_ledger(ledger: str, progress: Progress) -> Ledger:
    path = shown(ledger)
    with open_ledger(ledger) as db:
        pruned = pruned_count(db, path)
        transactions = list(select(db, path, "transactions", Transaction, "epoch"))
        rows = select(db, path, "calls", _CallRow, "epoch, number")
        calls = list(_calls(rows, transactions, path, progress))
        for call in calls:
            if call.state == "abandoned":
                call.doubt = _doubt(db, path, call)
    counts = dict.fromkeys((one.epoch for one in transactions), 0)
    for call in calls:
        counts[call.transaction.epoch] += 1
    for one in transactions:
        if _DECISIONS.get(one.phase, one.committed) != one.committed:
            raise file.damaged(path, f"{one.name} is {one.phase}, with committed = {one.committed}")
        if (count := counts[one.epoch]) != one.calls:
            raise file.damaged(path, f"{one.name} should have {one.calls} calls, and has {count}")
    return Ledger(transactions, calls, pruned)


def _doubt(db: Database, path: str, call: Call) -> bool:
    query = "SELECT detail FROM calls WHERE epoch = ? AND number = ?"
    (detail,) = db.execute(query, (call.transaction.epoch, call.number)).fetchone()
    try:
        return msgspec.convert(json.loads(detail), _Detail).doubt
    except (TypeError, ValueError, RecursionError, msgspec.ValidationError):
        fault = f"call {call.number} of {call.transaction.name} has a bad `detail`"
        raise file.damaged(path, fault) from None


def _calls(
    rows: Iterator[_CallRow], transactions: list[Transaction], path: str, progress: Progress
) -> Iterator[Call]:
    owners = {one.epoch: one for one in transactions}
    total = sum(one.calls for one in transactions)
    parsed: dict[str, tuple[Scope, ...] | None] = {}
    for done, row in enumerate(rows):
        if not done % 8192:
            progress("reading call", done, total)
        if row.scopes not in parsed:
            parsed[row.scopes] = _scopes(row.scopes)
        if row.epoch not in owners:
            fault = "belongs to no transaction"
        elif (scopes := parsed[row.scopes]) is None:
            fault = "has scopes that are not a JSON list of lists of strings"
        elif not (fault := _contradiction(row)):
            owner = owners[row.epoch]
            yield Call(
                owner, row.number, row.tool, row.kind, row.state, scopes, row.began, row.ended
            )
            continue
        raise file.damaged(path, f"call {row.number} of T{row.epoch} {fault}")


def _scopes(text: str) -> tuple[Scope, ...] | None:
    try:
        scopes = exact_json.loads(text)
    except (ValueError, RecursionError):
        return None
    if not isinstance(scopes, list) or not all(isinstance(scope, list) for scope in scopes):
        return None
    if not all(isinstance(segment, str) for scope in scopes for segment in scope):
        return None
    return tuple(map(tuple, scopes))


def _contradiction(row: _CallRow) -> str:
    if row.state in ("undoing", "undone") and row.kind != "reversible":
        return f"is {row.state}, but not reversible"
    if row.state == "abandoned" and row.kind == "read":
        return "is abandoned, but is a read"
    if row.began is None:
        took_effect = row.kind != "read" and row.state in ("started", "done")
        return f"is {row.state}, but never began" if took_effect else ""
    if row.state in _UNSTARTED:
        return f"is {row.state}, but began at tick {row.began}"
    return "ended before it began" if row.ended is not None and row.ended < row.began else ""
