"""One process's use of a ledger on PostgreSQL: its lease, its appends and its checkpoints."""

import contextlib
import functools
import json
import os
import secrets
import socket
import time
import typing
import uuid
from collections.abc import Iterator
from typing import NamedTuple

import msgspec

from hitherto.settlement.errors import LedgerError
from hitherto.settlement.ledgers.addresses import Address
from hitherto.settlement.ledgers.file import damaged
from hitherto.settlement.ledgers.rows import (
    QuestionRow,
    Resolution,
    Standing,
    Tables,
    encode_key,
    run_values,
    since_state,
    write_stands,
)
from hitherto.settlement.ledgers.standing import PolicyRow, RunRow
from hitherto.settlement.postgres import entries as e
from hitherto.settlement.postgres import schema, snapshots
from hitherto.settlement.postgres.link import Link, explaining
from hitherto.settlement.postgres.log import Follower, rows_of
from hitherto.settlement.postgres.questions import Questions
from hitherto.settlement.postgres.replica import Replica
from hitherto_spec.settlement import messages as m

_MOST_BETWEEN_PRUNINGS = 1000
_JOIN = """
    INSERT INTO members
    SELECT ?, ?, lease, clock_timestamp() + lease, marker
      FROM ledger, make_interval(secs => ?) AS lease ON CONFLICT DO NOTHING
"""
_RENEW = "UPDATE members SET expires = clock_timestamp() + lease, position = ? WHERE id = ?"
# After an outage, everybody gets a whole lease in which to come back.
_SURVEY = """
    SELECT marker,
           (SELECT json_agg(json_build_array(id, now() > expires
                   AND now() > pg_postmaster_start_time() + lease
                   AND extract(epoch FROM lease) < ?)) FROM members),
           (SELECT json_agg(json_build_array(epoch, answer, note, question)) FROM resolutions)
      FROM ledger
"""
_COMPACT = """
    WITH replaced AS (DELETE FROM runs WHERE run = ? AND epoch < ?)
    INSERT INTO runs VALUES (?,?,?,?,?,?) ON CONFLICT (epoch) DO UPDATE
       SET policy = excluded.policy, steps = excluded.steps, state = excluded.state,
           checksum = excluded.checksum
"""

# Unlike the monotonic clock, this one runs while the machine sleeps.
clock = (
    functools.partial(time.clock_gettime, time.CLOCK_BOOTTIME)
    if hasattr(time, "CLOCK_BOOTTIME")
    else time.monotonic
)


class Survey(NamedTuple):
    ended: dict[int, bool]  # whether each member's lease has
    answers: dict[tuple[int, int], Resolution]  # by epoch and question


class PostgresLedger:
    log: Follower
    member: int

    def __init__(self, address: Address, keep: int | None, lease: float, patience: float) -> None:
        self.name, self.durable = address.name, True
        self.lease = lease
        self.renewed_at = self.saved_at = 0.0  # by `clock`
        self.snapshot_size = 0
        self._keep, self._prune_from = keep, 0
        self.link = Link(address, patience)
        self.channel = f"hitherto_{address.schema}"[:63]

    def open(self) -> None:
        address = self.link.address
        with explaining(address):
            self.link.connect()
            if not schema.exists(self.link.db, address):
                with self.link.db.transaction():
                    schema.create(self.link.db, address, uuid.uuid4().hex, Replica())
            self._tables = Tables(self.link, self.name)
        self.id = self._tables.id

    def join(self) -> None:
        """As a new member, with a new replica."""
        self.member = secrets.randbits(62) + 1
        self.renewed_at = self.saved_at = clock()
        self.link.execute(_JOIN, (self.member, f"{socket.gethostname()} {os.getpid()}", self.lease))
        self.log = Follower(self.link, self.name)
        self.log.catch_up()

    def renew(self) -> bool:
        """False if it has been evicted. A lease that has only run out is good again."""
        asked_at = clock()
        if renewed := self.link.execute(_RENEW, (self.log.position, self.member)).rowcount == 1:
            self.renewed_at = asked_at
        return renewed

    def append(self, entries: list[e.Entry]) -> Iterator[tuple[e.Line, e.Entry]]:
        """All that is new, with these among it unless their author has been evicted.

        Only the last may begin a keyed run, or evict.
        """
        log, text, entry = self.log, e.CODEC.encode(entries), entries[-1]
        e.CODEC.decode(text)  # what nobody can read would stop every process
        key = None
        if type(entry) is e.Step and type(command := entry.command) is m.Begin and command.key:
            key = encode_key(command.key)
        evicted = entry.member if type(entry) is e.Evict else None
        query = "SELECT * FROM append(?::bigint, ?::bigint, ?::bigint, ?, ?, ?::bigint)"
        values = (self.member, log.position, log.stamp, text, key, evicted)
        rows = self.link.execute(query, values).fetchall()
        return log.take(rows) if rows else log.read()

    def notify(self, members: set[int]) -> None:
        """0 is everybody. A notice that is lost costs only time."""
        named = [0] if len(members) > 300 else members  # a payload has 8,000 bytes
        payload = " ".join(map(str, (self.log.position, *named)))
        self.link.execute("SELECT pg_notify(?, ?)", (self.channel, payload))

    def survey(self) -> Survey:
        steady_for = min(self.link.steady_for, 1e9)
        [(marker, members, answers)] = self.link.execute(_SURVEY, (steady_for,)).fetchall()
        self._reach(marker)
        found = {}
        for epoch, answer, note, question in answers or ():
            with contextlib.suppress(ValueError):
                note = json.loads(note)
                if answer in typing.get_args(m.Resolution) and isinstance(note, str):
                    found[epoch, question] = Resolution(epoch, answer, note)
                    continue
            raise damaged(self.name, f"the pending answer for transaction {epoch} cannot be read")
        return Survey(dict(members or ()), found)

    def offer(self, given: Resolution, question: int) -> Resolution:
        """Leaves an answer as `hitherto ledger resolve` would, and gives the one that counts."""
        values = (given.epoch, given.answer, json.dumps(given.note), question)
        self.link.execute("INSERT INTO resolutions VALUES (?,?,?,?) ON CONFLICT DO NOTHING", values)
        return self.survey().answers.get((given.epoch, question), given)

    def checkpoint(self) -> None:
        """Brings the tables and the snapshot up to this process's place in the log."""
        log, keep = self.log, None
        replica, epochs = log.replica, log.replica.scheduler.next_epoch
        if self._keep is not None and epochs >= self._prune_from:
            keep = self._keep
            self._prune_from = epochs + min(keep // 10, _MOST_BETWEEN_PRUNINGS)
        places = {epoch: shared.changed for epoch, shared in replica.changes.items()}
        changes = {"at": places, **rows_of(replica.changes.values(), self._tables)}
        state = snapshots.dump(replica)
        query = "SELECT checkpoint(?::bigint, ?::bigint, ?, ?::bigint, ?::json, ?::bigint)"
        text = msgspec.json.encode(changes).decode()
        values = (log.position, log.stamp, state, epochs, text, keep)
        [(marker,)] = self.link.execute(query, values).fetchall()
        self._reach(marker)
        self.snapshot_size = len(state)

    def _reach(self, marker: int) -> None:
        log = self.log
        if marker > log.marker:
            log.marker, log.unsaved, self.saved_at = marker, 0, clock()
            log.replica.forget_changes(marker)

    def result_of(self, key: str) -> str | None:
        return self.log.replica.results.get(key) or self._tables.result_of(key)

    def write_stands(self, epoch: int, number: int) -> Standing:
        replica = self.log.replica
        if (recent := replica.transactions.get(epoch) or replica.changes.get(epoch)) is not None:
            return write_stands(recent.row(), number)
        return self._tables.write_stands(epoch, number)

    def question(self, run: str, id_: str) -> QuestionRow | None:
        return next(iter(Questions(self.link, self._tables).of(run, id_)), None)

    def put_question(self, row: QuestionRow) -> None:
        Questions(self.link, self._tables).put(row)

    def run_rows(self, run: str, after: int) -> list[RunRow]:
        """The tables' row of an epoch counts, since it may be a state."""
        recent = (row for row in self.log.replica.runs.get(run, ()) if row.epoch > after)
        rows = {row.epoch: row for row in (*recent, *self._tables.run_rows(run, after))}
        return since_state([rows[epoch] for epoch in sorted(rows)])

    def runs_since(self, epoch: int) -> list[str]:
        recent = self.log.replica.runs.items()
        names = (name for name, rows in recent if any(row.epoch >= epoch for row in rows))
        return list(dict.fromkeys((*self._tables.runs_since(epoch), *names)))

    def compact(self, row: RunRow) -> None:
        values = self._tables.sealed(run_values(row))
        self.link.execute(_COMPACT, (*values[:2], *values))

    def has_policies(self) -> bool:
        return self._tables.has_policies()

    def policy(self, digest: str) -> str | None:
        return self._tables.policy(digest)

    def put_policy(self, row: PolicyRow) -> None:
        self._tables.put_policy(row)

    def leave(self, *, sound: bool) -> None:
        """If this fails, the lease runs out. A replica that is not `sound` is not saved."""
        self.link.patience = 0
        with contextlib.closing(self.link), contextlib.suppress(LedgerError):
            if not hasattr(self, "log"):
                return
            for lines in (self.log.read, lambda: self.append([e.Evict(self.member)])):
                for line, entry in lines():
                    if sound:
                        self.log.replica.apply(line, entry)
            self.notify({0})
            if sound:
                self.checkpoint()
