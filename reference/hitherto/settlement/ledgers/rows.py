"""What an engine asks of a ledger, the rows that pass between them, and how tables hold those.

A file and PostgreSQL have the same tables. Each stored row ends in a checksum, since SQLite keeps
none. A ledger in memory has no tables: nothing will recover from it, so it keeps only run keys
and conversations.
"""

import bisect
import json
import operator
import uuid
import zlib
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple, Protocol, TypeAlias

import msgspec

from hitherto.settlement.errors import LedgerError
from hitherto.settlement.ledgers import file
from hitherto.settlement.ledgers.standing import PolicyRow, RunRow
from hitherto_spec.settlement import messages as m

TICKS_PER_OPENING = 1 << 40
_EPOCH = operator.attrgetter("epoch")
_OVER = ("done", "failed", "undone", "abandoned")


class CallRow(NamedTuple):
    number: int
    tool: str
    kind: m.Kind
    state: m.State
    scopes: tuple[m.Scope, ...]
    began: int | None
    ended: int | None
    detail: dict[str, Any]

    @staticmethod
    def of(
        number: int,
        tool: str,
        request: m.Call,
        state: m.State,
        ticks: tuple[int | None, int | None],
        detail: dict[str, Any],
        lacks_image: bool,
    ) -> "CallRow":
        """`ticks` are those of its first job, and of its latest report."""
        began, ended = ticks[0], ticks[1] if state in _OVER else None
        if state == "started" and lacks_image:
            state, began = "waiting", None  # it cannot have run, and its undo would have no image
        return CallRow(number, tool, request.kind, state, request.scopes, began, ended, detail)


def call_key(stem: str, epoch: int, number: int) -> str:
    """What an endpoint knows a call by.

    The stem is random for each transaction, since a restored backup hands its epochs out again.
    It is in each write's detail, as "stem". A call from schema version 1 has its ledger's id there.
    """
    return f"{stem}-{epoch}-{number}"


class TransactionRow(NamedTuple):
    epoch: int
    phase: m.Phase
    committed: bool
    reason: str | None
    key: str | None
    count: int  # type: ignore[assignment]
    began_at: float
    calls: list[CallRow]  # when written, only those that changed
    result: str | None = None  # JSON to bind to the key
    resolved: bool = False  # a person's answer has been taken up
    run: RunRow | None = None  # what it adds to its run's conversation, once it has settled


Standing: TypeAlias = bool | Literal["forgotten"] | None


def write_stands(row: TransactionRow, number: int) -> bool | None:
    state = next((call.state for call in row.calls if call.number == number), "dropped")
    if state in ("dropped", "undone"):
        return False
    if row.phase not in ("committed", "aborted"):
        return None
    return row.phase == "committed" or state == "abandoned"


class Resolution(NamedTuple):
    epoch: int
    answer: m.Resolution
    note: str


class QuestionRow(NamedTuple):
    """What a workflow has asked a person."""

    run: str
    id: str
    event: str
    text: str
    form: Any  # JSON
    answer: str | None = None  # JSON text
    updated_at: float = 0.0  # the ledger sets it. Once there is an answer, it is when that came


class Ledger(Protocol):
    id: str
    name: str  # for messages, so with no password
    durable: bool  # if not, only rows that bind or free a key, or add to a run, need be written

    def result_of(self, key: str) -> str | None: ...

    def write_stands(self, epoch: int, number: int) -> Standing:
        """Whether that call, which writes, has stood. None while it is undecided.

        It is "forgotten" if its record may have been pruned, or none is kept.
        """

    def question(self, run: str, id_: str) -> QuestionRow | None: ...

    def put_question(self, row: QuestionRow) -> None:
        """Durably. One with no answer withdraws any other that its event has left open."""

    def run_rows(self, run: str, after: int) -> list[RunRow]:
        """Those of later epochs, in order. Of those, none comes before one with a state."""

    def runs_since(self, epoch: int) -> list[str]:
        """The names of those that have a row of that epoch, or of a later one."""

    def compact(self, row: RunRow) -> None:
        """Its state replaces its run's rows up to its epoch."""

    def has_policies(self) -> bool: ...

    def policy(self, digest: str) -> str | None: ...

    def put_policy(self, row: PolicyRow) -> None: ...


class LocalLedger(Ledger, Protocol):
    """One that a single engine has at a time."""

    opening: int  # higher than that of any engine before
    first_epoch: int

    def unsettled(self) -> list[TransactionRow]: ...

    def reserve(self, epoch: int) -> None:
        """See that no later engine hands out `epoch` or a lower one."""

    def write(self, rows: list[TransactionRow]) -> None:
        """All or none, and durably."""

    def resolutions(self) -> list[Resolution]: ...

    def offer(self, resolution: Resolution) -> Resolution:
        """Makes it the pending answer, unless there is one. Gives the one that counts."""

    def close(self, next_epoch: int | None) -> None:
        """`next_epoch` gives back what was reserved and not used."""


# Keys are compared as text, so theirs must never change. It is ASCII, whatever the key holds.
encode_key = json.JSONEncoder().encode
_encode_quickly = msgspec.json.Encoder().encode


def _encode(value: object) -> str:
    try:
        return _encode_quickly(value).decode()
    except UnicodeEncodeError:  # a lone surrogate, as in a file name that is not UTF-8
        return json.dumps(value)


class Database(Protocol):
    """A connection to SQLite, or what passes for one."""

    def execute(self, query: str, parameters: Sequence[Any] = ..., /) -> Any: ...


def values_of(row: TransactionRow, now: float) -> dict[str, list[tuple[Any, ...]]]:
    """A row's tuples for each table, with no checksums. A file and PostgreSQL hold the same."""
    key = None if row.key is None else encode_key(row.key)
    head = (row.epoch, row.phase, int(row.committed), row.reason, key, row.count)
    return {
        "transactions": [(*head, row.began_at, now)],
        "calls": [
            (row.epoch, *call[:4], _encode(call.scopes), *call[5:7], _encode(call.detail))
            for call in row.calls
        ],
        "run_keys": [] if row.result is None else [(key, row.epoch, row.result)],
        "runs": [] if row.run is None else [run_values(row.run)],
    }


def run_values(row: RunRow) -> tuple[Any, ...]:
    return encode_key(row.run), row.epoch, row.policy, _encode(row.steps), row.state


def since_state(rows: list[RunRow]) -> list[RunRow]:
    """A checkpoint on PostgreSQL may bring back a row that a state has replaced."""
    start = max((place for place, row in enumerate(rows) if row.state is not None), default=0)
    return rows[start:]


class Tables:
    def __init__(self, db: Database, path: str) -> None:
        self._db = db
        self._path = path
        rows = db.execute("SELECT id, openings, next_epoch FROM ledger").fetchall()
        if [tuple(map(type, row)) for row in rows] != [(str, int, int)]:
            raise file.damaged(path, "its own row is lost")
        self.id: str = rows[0][0]
        self.openings: int = rows[0][1]
        self.next_epoch: int = rows[0][2]
        # A row is good only in the ledger that it was written to.
        self._seed = zlib.crc32(self.id.encode())
        self._last_head: tuple[object, ...] = ()

    def put(self, row: TransactionRow, now: float) -> None:
        execute, sealed, values = self._db.execute, self.sealed, values_of(row, now)
        [own] = values["transactions"]
        head, key = own[:-2], own[4]
        if head != self._last_head:  # as it is between releases; leaving it saves two pages
            execute("REPLACE INTO transactions VALUES (?,?,?,?,?,?,?,?,?)", sealed(own))
            self._last_head = head
        for call in values["calls"]:
            execute("REPLACE INTO calls VALUES (?,?,?,?,?,?,?,?,?,?)", sealed(call))
        for binding in values["run_keys"]:
            execute("INSERT INTO run_keys VALUES (?,?,?,?)", sealed(binding))
        for added in values["runs"]:
            execute("INSERT INTO runs VALUES (?,?,?,?,?,?)", sealed(added))
        if row.reason == "declined" and key is not None:  # its decision had bound the key
            execute("DELETE FROM run_keys WHERE run_key = ? AND epoch = ?", (key, row.epoch))
        if row.resolved:
            self._take_answer(row)

    def _take_answer(self, row: TransactionRow) -> None:
        """A person has been told that the pending answer counts, so no other may displace it."""
        given = [c.detail["resolutions"][-1] for c in row.calls if c.detail.get("resolutions")]
        query = "SELECT answer FROM resolutions WHERE epoch = ?"
        for (pending,) in self._db.execute(query, (row.epoch,)).fetchall():
            if all(each["answer"] != pending for each in given):
                message = f'transaction {row.epoch} was given the answer "{pending}" first'
                raise LedgerError(message, file=self._path)
        self._db.execute("DELETE FROM resolutions WHERE epoch = ?", (row.epoch,))

    def transactions(self, where: str, *parameters: object) -> list[TransactionRow]:
        query = f"SELECT * FROM transactions WHERE {where} ORDER BY epoch"
        return [self._transaction(row) for row in self._db.execute(query, parameters).fetchall()]

    def write_stands(self, epoch: int, number: int) -> Standing:
        if rows := self.transactions("epoch = ?", epoch):
            return write_stands(rows[0], number)
        # Every commit has a row, so with none it did not commit, unless that row was pruned.
        # An older row does not show that it was not: that one may have settled since.
        (pruned,) = self._db.execute("SELECT pruned FROM ledger").fetchone()
        return "forgotten" if pruned else False

    def result_of(self, key: str) -> str | None:
        query = "SELECT * FROM run_keys WHERE run_key = ?"
        row = self._db.execute(query, (encode_key(key),)).fetchone()
        return None if row is None else str(self.opened(row, "a run key's result")[2])

    def run_rows(self, run: str, after: int) -> list[RunRow]:
        query = "SELECT * FROM runs WHERE run = ? AND epoch > ? ORDER BY epoch"
        found = self._db.execute(query, (encode_key(run), after)).fetchall()
        rows = (self.opened(row, "a run's conversation") for row in found)
        return since_state(
            [RunRow(run, row[1], row[2], json.loads(row[3]), row[4]) for row in rows]
        )

    def runs_since(self, epoch: int) -> list[str]:
        query = "SELECT run FROM runs WHERE epoch >= ? GROUP BY run ORDER BY min(epoch)"
        return [json.loads(name) for (name,) in self._db.execute(query, (epoch,)).fetchall()]

    def has_policies(self) -> bool:
        return bool(self._db.execute("SELECT 1 FROM policies LIMIT 1").fetchall())

    def policy(self, digest: str) -> str | None:
        row = self._db.execute("SELECT * FROM policies WHERE digest = ?", (digest,)).fetchone()
        return None if row is None else str(self.opened(row, "the guards of a run")[1])

    def put_policy(self, row: PolicyRow) -> None:
        insert = "INSERT INTO policies VALUES (?,?,?) ON CONFLICT DO NOTHING"
        self._db.execute(insert, self.sealed(row))

    def _transaction(self, stored: tuple[Any, ...]) -> TransactionRow:
        what = f"transaction {stored[0]}"
        epoch, phase, committed, reason, key, count, began_at, _ = self.opened(stored, what)
        calls = []
        for row in self._db.execute("SELECT * FROM calls WHERE epoch = ? ORDER BY 2", (epoch,)):
            _, number, tool, kind, state, scopes, began, ended, detail = self.opened(row, what)
            scopes = tuple(map(tuple, json.loads(scopes)))
            calls.append(
                CallRow(number, tool, kind, state, scopes, began, ended, json.loads(detail))
            )
        if [call.number for call in calls] != list(range(1, count + 1)):
            raise file.damaged(self._path, f"{what} has lost a call")
        key = None if key is None else json.loads(key)
        return TransactionRow(epoch, phase, bool(committed), reason, key, count, began_at, calls)

    def sealed(self, values: tuple[Any, ...]) -> tuple[Any, ...]:
        text = ("%s\x1f" * len(values)) % values
        return (*values, zlib.crc32(text.encode(), self._seed))

    def opened(self, row: tuple[Any, ...], what: str) -> tuple[Any, ...]:
        if self.sealed(row[:-1]) != row:
            raise file.damaged(self._path, f"{what} does not match its checksum")
        return row[:-1]


class MemoryLedger:
    def __init__(self) -> None:
        self.id = uuid.uuid4().hex
        self.name = ":memory:"
        self.opening = self.first_epoch = 1
        self.durable = False
        self._results: dict[str, str] = {}
        self._runs: dict[str, list[RunRow]] = {}

    def unsettled(self) -> list[TransactionRow]:
        return []

    def reserve(self, epoch: int) -> None:
        pass

    def write(self, rows: list[TransactionRow]) -> None:
        for row in rows:
            if row.key is not None and row.reason == "declined":
                self._results.pop(row.key, None)
            elif row.key is not None and row.result is not None:
                self._results[row.key] = row.result
            if row.run is not None:
                bisect.insort(self._runs.setdefault(row.run.run, []), row.run, key=_EPOCH)

    def run_rows(self, run: str, after: int) -> list[RunRow]:
        rows = self._runs.get(run, [])
        return rows[bisect.bisect(rows, after, key=_EPOCH) :]

    def runs_since(self, epoch: int) -> list[str]:
        return [name for name, rows in self._runs.items() if rows[-1].epoch >= epoch]

    def compact(self, row: RunRow) -> None:
        self._runs[row.run] = [row, *self.run_rows(row.run, row.epoch)]

    def has_policies(self) -> bool:
        return False

    def policy(self, digest: str) -> str | None:
        return None  # its one engine has only its own

    def put_policy(self, row: PolicyRow) -> None:
        pass

    def result_of(self, key: str) -> str | None:
        return self._results.get(key)

    def write_stands(self, epoch: int, number: int) -> Standing:
        return "forgotten"  # it keeps no calls

    def resolutions(self) -> list[Resolution]:
        return []

    def offer(self, resolution: Resolution) -> Resolution:
        return resolution

    def question(self, run: str, id_: str) -> QuestionRow | None:
        return None

    def put_question(self, row: QuestionRow) -> None:
        pass

    def close(self, next_epoch: int | None) -> None:
        self._results.clear()
        self._runs.clear()
