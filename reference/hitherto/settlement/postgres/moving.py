"""Moving a ledger from its file to PostgreSQL, with its id, so that every key stays the same."""

import contextlib
import sqlite3
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import psycopg

from hitherto.settlement.errors import LedgerError
from hitherto.settlement.ledgers import file
from hitherto.settlement.ledgers.addresses import Address
from hitherto.settlement.ledgers.rows import TICKS_PER_OPENING, Tables
from hitherto.settlement.ledgers.sqlite import Hold
from hitherto.settlement.postgres import link, questions, schema, snapshots
from hitherto.settlement.postgres.log import COLUMNS

Progress = Callable[[str, int, int | None], object]


def move(path: str, address: Address, progress: Progress) -> None:
    """The file is marked before the copy is committed, so at no time can both be used."""
    with file.explaining(path), link.explaining(address), contextlib.ExitStack() as opened:
        hold = opened.enter_context(contextlib.closing(Hold(path, writing=True)))
        hold.refuse_gap()
        source = file.connect(path, "rw")
        opened.callback(hold.disconnect, source)
        file.verify(source, path)
        hold.pin(source)
        hold.claim()
        db = opened.enter_context(contextlib.closing(link.connect(address)))
        file.make_durable(source)
        hold.begin(source)
        if (marked := file.moved_to(source)) != address.name:
            file.refuse_moved(source, path)
        with db.transaction():
            _copy(source, path, db, address, progress, again=marked is not None)
            if marked is None:
                source.execute("CREATE TABLE moved (address TEXT NOT NULL)")
                source.execute("INSERT INTO moved VALUES (?)", (address.name,))
            hold.commit(source)


def _copy(
    source: sqlite3.Connection,
    path: str,
    db: psycopg.Connection[Any],
    address: Address,
    progress: Progress,
    *,
    again: bool,
) -> None:
    file.verify_indexes(source, path)
    tables = Tables(source, path)
    position = (tables.openings + 1) * TICKS_PER_OPENING // 2  # ticks go on rising
    unsettled = [
        row._replace(result=tables.result_of(row.key)) if row.committed and row.key else row
        for row in tables.transactions(file.UNSETTLED)
    ]
    start = snapshots.of_a_file(position, tables.next_epoch, unsettled)
    if not schema.create(db, address, tables.id, start):
        if again and db.execute("SELECT id FROM ledger").fetchall() == [(tables.id,)]:
            return
        raise LedgerError(
            "there is a ledger here already, and two cannot be merged",
            hint="name an unused schema, with `?schema=NAME`",
            file=address.name,
        )
    counts = source.execute("SELECT openings, pruned FROM ledger").fetchone()
    db.execute("UPDATE ledger SET openings = %s, pruned = %s", counts)

    def checked(table: str) -> Iterator[tuple[Any, ...]]:
        for done, row in enumerate(source.execute(f"SELECT * FROM {table}")):
            if not done % 4096:
                progress(f"copying {table}:", done, None)
            tables.opened(row, f"a row of `{table}`")
            yield row

    present = {name for (name,) in source.execute("SELECT name FROM sqlite_master")}
    for table in (*COLUMNS, "policies"):
        if table in present:  # a file of version 1 has no runs
            _write(db, table, checked(table))
    # Here a key is stored only when its transaction has settled (P7).
    db.execute("DELETE FROM run_keys WHERE epoch = ANY (%s::bigint[])", (list(start.transactions),))
    if "questions" in present:
        _write(db, "questions", ((*row, questions.digest(row[0])) for row in checked("questions")))
    answers = source.execute("SELECT * FROM resolutions").fetchall()
    pending = [
        (*row, start.transactions[row[0]].question)
        for row in answers
        if row[0] in start.transactions
    ]
    _write(db, "resolutions", pending)


def _write(db: psycopg.Connection[Any], table: str, rows: Iterable[tuple[Any, ...]]) -> None:
    with db.cursor().copy(f"COPY {table} FROM STDIN") as copy:
        for row in rows:
            copy.write_row(row)
