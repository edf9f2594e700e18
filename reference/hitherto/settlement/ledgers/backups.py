"""Copying a ledger to a new file, from which it is safe to go on.

What is unsettled in a backup may be settled by the time that it is restored, either way. So in the
copy, each call that recovery would make or undo is in doubt, and has lost its promises.
"""

import contextlib
import os
import sqlite3
import sys
import tempfile
import time

from hitherto.settlement.errors import LedgerError
from hitherto.settlement.ledgers import file, sqlite
from hitherto.settlement.ledgers.rows import TICKS_PER_OPENING, CallRow, Tables, TransactionRow
from hitherto.settlement.ledgers.sqlite import Descriptor
from hitherto_spec.settlement.messages import QUEUED

_SIDE_FILES = ("-wal", "-shm", "-journal", "-lock")
_WHY = "this ledger comes from a backup, and the transaction may have settled after that was made"


def back_up(source: sqlite3.Connection, path: str, target: str) -> None:
    """`target` appears whole or not at all."""
    taken = LedgerError("a backup replaces no file", hint="choose a new name", file=target)
    if os.path.lexists(target) or os.path.lexists(f"{target}-wal"):
        raise taken
    if target.lower().endswith(_SIDE_FILES):
        message = "SQLite or an engine would take a file of that name for its own, and delete it"
        raise LedgerError(message, hint="choose another name", file=target)
    folder = os.path.dirname(os.path.abspath(target))
    try:
        with tempfile.TemporaryDirectory(prefix=".hitherto-", dir=folder) as drafts:
            draft = os.path.join(drafts, "backup")
            _copy(source, path, draft)
            os.link(draft, target)
        if sys.platform != "win32":
            with contextlib.closing(Descriptor(folder)) as entries:
                entries.sync()
    except FileExistsError:
        raise taken from None
    except OSError as error:
        raise LedgerError(f"the backup cannot be written: {error.strerror}", file=target) from error
    except sqlite3.Error as error:
        damaged = error.sqlite_errorcode & 0xFF in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_ERROR)
        raise file.explain(path if damaged else target, error) from error


def _copy(source: sqlite3.Connection, path: str, draft: str) -> None:
    with contextlib.closing(Descriptor(draft, writing=True, create=True)) as written:
        with contextlib.closing(file.connect(draft, "rw")) as db:
            source.backup(db)
            file.verify_indexes(db, path)
            db.execute("BEGIN")
            sqlite.upgrade(db)
            mark = sqlite.Mark.first()
            db.execute("UPDATE ledger SET mark = ?", (str(mark),))
            db.execute("DELETE FROM resolutions")  # a "not done" is untrue once it is acted on
            tables = Tables(db, path)
            last_tick = (tables.openings + 1) * TICKS_PER_OPENING - 1
            for row in tables.transactions(file.UNSETTLED):
                tables.put(_held(row, last_tick), time.time())
            db.execute("COMMIT")
            db.execute("PRAGMA wal_checkpoint(TRUNCATE)")  # unlike `close`, this reports a failure
        sqlite.write_header(written, mark)
        written.sync()


def _held(row: TransactionRow, tick: int) -> TransactionRow:
    if row.committed:
        due = [c for c in row.calls if c.kind in QUEUED]
        calls = [_in_doubt(c, tick) for c in due if c.state in ("queued", "started")]
    else:
        due = [c for c in row.calls if c.kind == "reversible"]
        calls = [_in_doubt(c, tick) for c in due if c.state in ("started", "done", "undoing")]
    if not calls:
        return row
    reason = None if row.committed else row.reason or "restored"
    return row._replace(phase="stuck", reason=reason, calls=calls)


def _in_doubt(call: CallRow, tick: int) -> CallRow:
    return call._replace(
        state="undoing" if call.kind == "reversible" else "started",
        began=tick if call.began is None else call.began,
        ended=None,
        detail=call.detail | {"doubt": True, "idempotent": False, "voids": False, "error": _WHY},
    )
