"""A ledger on PostgreSQL at one instant, for the commands that show, answer and audit it."""

import contextlib
import json
from collections.abc import Iterator, Sequence
from typing import Any

import psycopg

from hitherto.settlement.errors import LedgerError
from hitherto.settlement.ledgers.addresses import Address
from hitherto.settlement.ledgers.rows import Tables
from hitherto.settlement.postgres import link, migration, schema
from hitherto.settlement.postgres.log import Follower, rows_of
from hitherto.settlement.scheduler.scheduler import Scheduler


class Instant:
    """Queries see a file's tables, with the rows that only the log has so far laid over them."""

    def __init__(self, db: psycopg.Connection[Any], name: str, rules: type[Scheduler]) -> None:
        self._db = db
        self._views: dict[str, tuple[str, list[Any]]] = {}
        tables, log = Tables(self, name), Follower(self, name, rules)
        log.catch_up()
        replica = log.replica
        for table, rows in rows_of(replica.changes.values(), tables).items():
            older = f"SELECT * FROM {table} WHERE epoch <> ALL (?::bigint[])"
            newer = f"SELECT * FROM json_populate_recordset(NULL::{table}, ?::json)"
            values = [list({row["epoch"] for row in rows}), json.dumps(rows)]
            if table == "runs":  # the table's row counts, since it may be a state
                older, values = "SELECT * FROM runs", values[1:]
                newer += " WHERE epoch NOT IN (SELECT epoch FROM runs)"
            self._views[table] = f"{older} UNION ALL {newer}", values
        own_row = "SELECT id, openings, ?::bigint AS next_epoch, pruned FROM ledger"
        self._views["ledger"] = own_row, [replica.scheduler.next_epoch]
        numbers = {k: shared.question for k, shared in replica.transactions.items()}
        asked = "(epoch, question) IN (SELECT * FROM unnest(?::bigint[], ?::integer[]))"
        values = [list(numbers), list(numbers.values())]
        self._views["resolutions"] = f"SELECT * FROM resolutions WHERE {asked}", values

    def execute(self, query: str, parameters: Sequence[Any] = ()) -> psycopg.Cursor[Any]:
        used = {name: view for name, view in self._views.items() if f"FROM {name}" in query}
        if used:
            views = (f"{name} AS NOT MATERIALIZED ({text})" for name, (text, _) in used.items())
            query = f"WITH {', '.join(views)} {query}"
        values = [value for _, own in used.values() for value in own]
        return self._db.execute(query.replace("?", "%s"), [*values, *parameters])


@contextlib.contextmanager
def instant(address: Address, *, writing: bool = False) -> Iterator[Instant]:
    """It makes no ledger, migrates and joins none, and holds up no engine."""
    with link.explaining(address), contextlib.closing(link.connect(address)) as db:
        db.execute(f"BEGIN ISOLATION LEVEL REPEATABLE READ{' READ ONLY' * (not writing)}")
        if (version := schema.version_of(db, address)) is None:
            raise LedgerError(
                f"there is no ledger in the schema `{address.schema}`",
                hint="an engine makes one; `?schema=NAME` names another",
                file=address.name,
            )
        yield Instant(db, address.name, migration.Version1 if version == 1 else Scheduler)
        if writing and version == 1:
            migration.refuse_new_answers(db, address)
        db.execute("COMMIT")
