"""Reading a ledger of version 1, and bringing it to version 2.

A log means what the scheduler makes of it, so its last lines are replayed under version 1's rules.
"""

from collections.abc import Sequence
from typing import Any

import msgspec
import psycopg

from hitherto.settlement.errors import LedgerError
from hitherto.settlement.ledgers.addresses import Address
from hitherto.settlement.ledgers.rows import Tables
from hitherto.settlement.postgres import snapshots
from hitherto.settlement.postgres.log import Follower, rows_of
from hitherto.settlement.scheduler import scheduler
from hitherto.settlement.scheduler.scheduler import Scheduler
from hitherto.settlement.scheduler.state import Txn
from hitherto_spec.settlement import messages as m
from hitherto_spec.text import clip

# After an outage, everybody gets a whole lease in which to come back (P8).
_LIVE = """
    SELECT process FROM members
     WHERE clock_timestamp() <= greatest(expires, pg_postmaster_start_time() + lease)
"""
_NEXT_LINE = """
    INSERT INTO log
    VALUES (%(at)s, 0, extract(epoch FROM now()) * 1000000, %(at)s, false, '[{"is":"heed"}]')
    RETURNING stamp
"""


class Version1(Scheduler):
    """Where its rules differ. Its logs have no `not tried` and no `abandon`."""

    def _open(self, tx: Txn) -> None:
        """`wait` also waits for stuck transactions."""
        if not tx.wait or self.claims.is_clear(tx, tx.footprint | tx.declared, tx.epoch):
            super()._open(tx)

    def _proceed(self, tx: Txn) -> None:
        """The gates are asked before the wait."""
        gated, tx.gated = tx.gated, False
        super()._proceed(tx)
        tx.gated = gated
        if gated and tx.phase == "waiting":
            tx.phase, tx.asked = "sealed", True
            self._actions.append(m.Ask(tx.epoch))

    def _carry_out(self, tx: Txn) -> None:
        """Nothing is declined."""
        entry = tx.next_to_complete()
        if entry is None or not tx.committed or scheduler.to_release(entry):
            super()._carry_out(tx)
        else:
            tx.move("stick")
            self._dirty[tx.epoch] = tx
            self._actions.append(m.Stick(tx.epoch, entry.number, entry.doubt))


class _Queries:
    def __init__(self, db: psycopg.Connection[Any]) -> None:
        self._db = db

    def execute(self, query: str, parameters: Sequence[Any] = ()) -> psycopg.Cursor[Any]:
        return self._db.execute(query.replace("?", "%s"), parameters)


def _refuse_while_in_use(db: psycopg.Connection[Any], address: Address) -> None:
    if rows := db.execute(_LIVE).fetchall():
        raise LedgerError(
            "the ledger has schema version 1, and an older Hitherto still uses it "
            f"(host and process: {clip(', '.join(process for (process,) in rows), 200)})",
            hint="stop its engines, and open the ledger again once their leases have ended",
            file=address.name,
        )


def refuse_new_answers(db: psycopg.Connection[Any], address: Address) -> None:
    """An engine of version 1 would take one for damage, and stop."""
    if db.execute("SELECT FROM resolutions WHERE answer = 'abandon'").rowcount:
        raise LedgerError(
            "the ledger has schema version 1, in which no call can be abandoned",
            hint="open it with an engine of this Hitherto first, which migrates it",
            file=address.name,
        )


def to_version_2(db: psycopg.Connection[Any], address: Address, additions: str) -> None:
    """All members are evicted, which leaves only transactions on which both versions agree.

    The caller begins and commits.
    """
    _refuse_while_in_use(db, address)  # before a lock that would hold its users up
    db.execute("LOCK ledger, members, log")
    _refuse_while_in_use(db, address)
    queries = _Queries(db)
    tables, log = Tables(queries, address.name), Follower(queries, address.name, Version1)
    log.catch_up()
    replica = log.replica
    replica.evict_all()
    # Version 1 stored a key at the decision. These may yet be declined.
    for shared in replica.transactions.values():
        if shared.tx.committed and (key := shared.tx.key) is not None:
            shared.result = tables.result_of(key) or shared.result
            replica.bound.pop(key, None)
    db.execute(
        "DELETE FROM run_keys WHERE epoch = ANY (%s::bigint[])", (list(replica.transactions),)
    )

    # An old engine that was only paused finds its lines gone, and then no snapshot to rejoin by.
    db.execute("DELETE FROM members; DELETE FROM log")
    db.execute("ALTER TABLE ledger RENAME snapshot TO replica")
    db.execute(additions)
    db.execute("UPDATE hitherto_version SET version = 2")
    [(stamp,)] = db.execute(_NEXT_LINE, {"at": replica.position}).fetchall()
    places = {epoch: shared.changed for epoch, shared in replica.changes.items()}
    changes = msgspec.json.encode({"at": places, **rows_of(replica.changes.values(), tables)})
    db.execute(
        "SELECT checkpoint(%s::bigint, %s::bigint, %s, %s::bigint, %s::json, NULL)",
        (
            replica.position,
            stamp,
            snapshots.dump(replica),
            replica.scheduler.next_epoch,
            changes.decode(),
        ),
    )
