"""The ledger's file format, and how a file is opened. docs/ledger.md describes it for users."""

import contextlib
import os
import sqlite3
from collections.abc import Iterator
from pathlib import Path

from hitherto.settlement.errors import LedgerError

APPLICATION_ID = 0x48544C47  # "HTLG"
VERSION = 2
PATIENCE = 30.0  # seconds, for another program's lock
MAGIC = b"SQLite format 3\0"
UNSETTLED = "phase NOT IN ('committed', 'aborted')"

# Version 1. `upgrade` takes it from there.
SCHEMA = (
    """CREATE TABLE ledger (
        id TEXT NOT NULL,             -- seeds the checksums
        openings INTEGER NOT NULL,    -- how many engines have had this file
        next_epoch INTEGER NOT NULL,  -- no epoch from here on has been handed out
        pruned INTEGER NOT NULL       -- how many settled transactions have been deleted
    )""",
    """CREATE TABLE transactions (
        epoch INTEGER PRIMARY KEY,
        phase TEXT NOT NULL,
        committed INTEGER NOT NULL,   -- 1 from the decision to commit on
        reason TEXT,                  -- why it aborts
        run_key TEXT,                 -- JSON
        calls INTEGER NOT NULL,       -- how many rows it has in `calls`
        began_at REAL NOT NULL,       -- Unix time, for people only
        updated_at REAL NOT NULL,
        checksum INTEGER NOT NULL
    )""",
    f"CREATE INDEX unsettled ON transactions (epoch) WHERE {UNSETTLED}",
    """CREATE TABLE calls (
        epoch INTEGER NOT NULL,
        number INTEGER NOT NULL,      -- from 1, in call order
        tool TEXT NOT NULL,
        kind TEXT NOT NULL,           -- read, reversible, buffered or irreversible
        state TEXT NOT NULL,          -- waiting, queued, dropped, started, done, failed,
                                      -- undoing, undone or abandoned
        scopes TEXT NOT NULL,         -- JSON: a list of lists of segments
        began INTEGER,                -- the tick at which it first reached the world, if it did
        ended INTEGER,                -- the tick at which it, or its undo, ended for good
        detail TEXT NOT NULL,         -- JSON: arguments, result, before-image, promises, errors
        checksum INTEGER NOT NULL,
        PRIMARY KEY (epoch, number)
    ) WITHOUT ROWID""",
    """CREATE TABLE run_keys (
        run_key TEXT PRIMARY KEY,     -- JSON
        epoch INTEGER NOT NULL,
        result TEXT NOT NULL,         -- JSON
        checksum INTEGER NOT NULL
    )""",
    """CREATE TABLE resolutions (     -- what people have said, until an engine takes it up
        epoch INTEGER PRIMARY KEY,
        answer TEXT NOT NULL,
        note TEXT NOT NULL            -- JSON
    )""",
    f"PRAGMA application_id = {APPLICATION_ID}",
    "PRAGMA user_version = 1",
)

# Version 2 adds these, and the column `ledger.mark`.
RUNS_SCHEMA = (
    """CREATE TABLE runs (            -- each run's conversation, for the guards
        run TEXT NOT NULL,            -- JSON
        epoch INTEGER NOT NULL,
        policy TEXT NOT NULL,         -- the digest of the one that it was judged by
        steps TEXT NOT NULL,          -- JSON: what this transaction added
        state TEXT,                   -- or else JSON: the whole run up to this epoch
        checksum INTEGER NOT NULL,
        PRIMARY KEY (run, epoch)
    ) WITHOUT ROWID""",
    """CREATE TABLE policies (
        digest TEXT PRIMARY KEY,
        text TEXT NOT NULL,           -- JSON: the guards, and where they are asked
        checksum INTEGER NOT NULL
    )""",
)

_RESTORE = "restore it from a backup"
LOCKED = ("another program keeps the ledger locked", "close that program")
_CAUSES = {
    sqlite3.SQLITE_FULL: ("the disk is full", "free some space, and open the ledger again"),
    sqlite3.SQLITE_IOERR: (
        "the disk failed to read or write, or is full",
        "check the disk and its quota, and open the ledger again",
    ),
    sqlite3.SQLITE_CORRUPT: ("the ledger is damaged", _RESTORE),
    sqlite3.SQLITE_NOTADB: ("this is not a ledger, or its start is damaged", ""),
    sqlite3.SQLITE_BUSY: LOCKED,
    sqlite3.SQLITE_READONLY: ("the ledger cannot be written", "check its and its folder's modes"),
    sqlite3.SQLITE_CANTOPEN: (
        "the ledger cannot be opened",
        "it must be a file, in a folder that exists and can be written",
    ),
}


def damaged(path: str, how: str) -> LedgerError:
    return LedgerError(f"the ledger is damaged: {how}", hint=_RESTORE, file=path)


def explain(path: str, error: sqlite3.Error | OSError) -> LedgerError:
    if isinstance(error, OSError):  # only an error of opening names its file
        cause, hint = _CAUSES[sqlite3.SQLITE_CANTOPEN if error.filename else sqlite3.SQLITE_IOERR]
        return LedgerError(f"{cause} ({error.strerror})", hint=hint, file=path)
    code = getattr(error, "sqlite_errorcode", 0) & 0xFF
    cause, hint = _CAUSES.get(code, ("the ledger is damaged", _RESTORE))
    return LedgerError(f"{cause} (SQLite: {error})", hint=hint, file=path)


@contextlib.contextmanager
def explaining(path: str, *, system: bool = True) -> Iterator[None]:
    """Without `system`, an OSError is taken to be about something else."""
    try:
        yield
    except sqlite3.Error as error:
        raise explain(path, error) from error
    except OSError as error:
        if not system:
            raise
        raise explain(path, error) from error
    except UnicodeDecodeError as error:
        raise damaged(path, "its schema is not text") from error


def connect(path: str, mode: str, patience: float = PATIENCE) -> sqlite3.Connection:
    """`mode` is SQLite's: `ro` or `rw`. The caller begins and commits by itself."""
    address = f"{Path(os.path.realpath(path)).as_uri()}?mode={mode}"
    return sqlite3.connect(
        address, uri=True, timeout=patience, isolation_level=None, check_same_thread=False
    )


def make_durable(connection: sqlite3.Connection) -> None:
    connection.execute("PRAGMA synchronous = FULL")
    connection.execute("PRAGMA fullfsync = ON")  # or macOS leaves data in the drive's cache


def is_blank(connection: sqlite3.Connection) -> bool:
    marks = "SELECT * FROM pragma_application_id, (SELECT count(*) FROM sqlite_master)"
    return bool(connection.execute(marks).fetchone() == (0, 0))


def verify(connection: sqlite3.Connection, path: str) -> None:
    """Raises unless this is a ledger of a known version, with all its pages in order."""
    if connection.execute("PRAGMA application_id").fetchone()[0] != APPLICATION_ID:
        what = "is empty" if is_blank(connection) else "is some other program's database"
        raise LedgerError(f"this is not a ledger: it {what}", file=path)
    version = connection.execute("PRAGMA user_version").fetchone()[0]
    if version > VERSION:
        raise LedgerError(
            f"the ledger has schema version {version}, and this Hitherto knows up to {VERSION}",
            hint="upgrade Hitherto",
            file=path,
        )
    if version < 1:
        raise damaged(path, "it has no schema version")
    if (report := connection.execute("PRAGMA quick_check(1)").fetchone()[0]) != "ok":
        raise damaged(path, report.splitlines()[-1])


def verify_indexes(connection: sqlite3.Connection, path: str) -> None:
    """Unlike the quick check, this compares indexes with tables: a lost run key would run twice."""
    if (report := connection.execute("PRAGMA integrity_check(1)").fetchone()[0]) != "ok":
        raise damaged(path, report.splitlines()[-1])


def moved_to(connection: sqlite3.Connection) -> str | None:
    if not connection.execute("SELECT 1 FROM sqlite_master WHERE name = 'moved'").fetchall():
        return None
    return str(connection.execute("SELECT max(address) FROM moved").fetchone()[0])


def refuse_moved(connection: sqlite3.Connection, path: str) -> None:
    """Beside the ledger that it has become, it would repeat its runs and its recovery."""
    if (address := moved_to(connection)) is not None:
        raise LedgerError("the ledger has been moved", hint=f"use {address}", file=path)
