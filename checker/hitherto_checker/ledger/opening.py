"""Reading a ledger from outside an engine: for `ledger`, `audit` and a workflow's questions.

A file is opened so that nothing is left beside it.
To read a closed ledger, SQLite makes its `-wal` and `-shm` files, and only a writer removes them.
Left under another user's name, they would keep the engine from opening it.
"""

import contextlib
import os
import sqlite3
from collections.abc import Iterator
from typing import Annotated, Any, TypeAlias, TypeVar

import msgspec

from hitherto.settlement.errors import LedgerError
from hitherto.settlement.ledgers import addresses, file, sqlite
from hitherto.settlement.ledgers.rows import Database as Database

is_address, shown = addresses.is_address, addresses.shown

Count: TypeAlias = Annotated[int, msgspec.Meta(ge=0)]
_Row = TypeVar("_Row", bound=msgspec.Struct)


@contextlib.contextmanager
def open_ledger(ledger: str, *, writing: bool = False) -> Iterator[Database]:
    """At one instant. `ledger` is a path or a URL, which messages give as `shown(ledger)`."""
    if is_address(ledger):
        address = addresses.parse(ledger)
        from hitherto.settlement.postgres.reading import instant  # psycopg is an extra

        with instant(address, writing=writing) as db:
            yield db
    else:
        with open_file(ledger, writing=writing) as connection:
            yield connection


@contextlib.contextmanager
def open_file(
    path: str, *, writing: bool = False, salvage: bool = False
) -> Iterator[sqlite3.Connection]:
    """With `salvage`, one that is not whole is read as far as it goes."""
    if not os.path.isfile(path):  # opening a pipe could wait for ever
        raise no_file(path)
    real = os.path.realpath(path)
    if salvage and (gap := sqlite.gap_of(path)) is not None:
        short = gap == "short"
        access = sqlite.snapshot(path, whole=False) if short else _without_a_log(path, whole=False)
    elif _has_log(path):
        access = sqlite.snapshot(path, writing=writing)
    elif os.access(real, os.W_OK) and os.access(os.path.dirname(real), os.W_OK):
        access = _removing_the_log(path, writing)
    elif writing:
        hint = "check its and its folder's modes"
        raise LedgerError("the ledger cannot be written", hint=hint, file=path)
    else:
        access = _without_a_log(path)
    with access as db:
        yield db


def no_file(path: str) -> LedgerError:
    if os.path.exists(path):
        what = "a folder" if os.path.isdir(path) else "not a regular file"
        return LedgerError(f"this is not a ledger: it is {what}", file=path)
    if path == ":memory:":
        hint = "in its own process, use `engine.stuck()` and `engine.resolve(...)`"
        return LedgerError("a ledger in memory has no file", hint=hint)
    return LedgerError("no such file", file=path)


def _has_log(path: str) -> bool:
    return os.path.exists(f"{os.path.realpath(path)}-wal")


@contextlib.contextmanager
def _removing_the_log(path: str, writing: bool) -> Iterator[sqlite3.Connection]:
    try:
        with sqlite.snapshot(path, writing=writing) as db:
            yield db
    finally:
        if _has_log(path):  # SQLite leaves it if an engine has come meanwhile
            with (
                contextlib.suppress(sqlite3.Error),
                contextlib.closing(file.connect(path, "rw", patience=0)) as db,
            ):
                db.execute("PRAGMA user_version")


@contextlib.contextmanager
def _without_a_log(path: str, *, whole: bool = True) -> Iterator[sqlite3.Connection]:
    """This takes no lock either, so what was read counts only if the file has not changed."""
    changed_at = os.stat(path).st_mtime_ns
    try:
        if whole and (gap := sqlite.gap_of(path)) is not None:
            raise sqlite.not_whole(path, gap)
        with (
            file.explaining(path, system=False),
            contextlib.closing(file.connect(path, "ro&immutable=1")) as db,
        ):
            file.verify(db, path)
            yield db
    finally:
        if not os.path.exists(path) or os.stat(path).st_mtime_ns != changed_at:
            raise LedgerError("the ledger changed while it was read", hint="try again", file=path)


def select(db: Database, path: str, table: str, shape: type[_Row], by: str) -> Iterator[_Row]:
    """The columns that `shape` names, of every row. A value of another type is damage."""
    columns = shape.__struct_fields__
    for row in db.execute(f"SELECT {', '.join(columns)} FROM {table} ORDER BY {by}"):
        fields = dict(zip(columns, row, strict=True))
        try:
            yield msgspec.convert(fields, shape)
        except msgspec.ValidationError:
            types = msgspec.structs.fields(shape)
            column = next(one.name for one in types if not _fits(fields[one.name], one.type))
            epoch = fields.get("epoch")
            whose = f" for T{epoch}" if isinstance(epoch, int) else ""
            raise file.damaged(path, f"a row of `{table}`{whose} has a bad `{column}`") from None


def _fits(value: object, type_: Any) -> bool:
    try:
        msgspec.convert(value, type_)
    except msgspec.ValidationError:
        return False
    return True


class _Header(msgspec.Struct):
    pruned: Count


def pruned_count(db: Database, path: str) -> int:
    headers = list(select(db, path, "ledger", _Header, "pruned"))
    if len(headers) != 1:
        raise file.damaged(path, f"its table `ledger` has {len(headers)} rows, not one")
    return headers[0].pruned
