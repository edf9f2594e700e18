"""Where conversations are kept. Each write is a compare-and-swap, so no run undoes another's."""

import contextlib
import os
import sqlite3
import threading
from typing import Protocol, runtime_checkable

from hitherto_spec.errors import HithertoError

_swapping = threading.Lock()
_TABLE = "CREATE TABLE IF NOT EXISTS hitherto_conversations (name BLOB PRIMARY KEY, text BLOB)"


@runtime_checkable
class Store(Protocol):
    def get(self, name: str, /) -> str | None: ...

    def swap(self, name: str, old: str | None, new: str, /) -> bool:
        """In one atomic step, stores `new` if `get` would give `old`. Says whether it did."""


class SQLiteStore:
    """A file, which the processes of one machine can share."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._path = os.path.abspath(path)
        try:  # it holds what the guards read, so only its owner may
            os.close(os.open(self._path, os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o600))
        except FileExistsError:
            pass
        except OSError as error:
            raise self._failure(error.strerror) from None
        self._execute(_TABLE)

    def get(self, name: str, /) -> str | None:
        _, row = self._execute("SELECT text FROM hitherto_conversations WHERE name = ?", name)
        try:
            return None if row is None else str(row[0], "utf-8", "surrogatepass")
        except (TypeError, UnicodeDecodeError):
            raise self._failure("a conversation in it is damaged") from None

    def swap(self, name: str, old: str | None, new: str, /) -> bool:
        if old is None:
            insert = "INSERT OR IGNORE INTO hitherto_conversations VALUES (?, ?)"
            return self._execute(insert, name, new)[0] == 1
        update = "UPDATE hitherto_conversations SET text = ? WHERE name = ? AND text = ?"
        return self._execute(update, new, name, old)[0] == 1

    def delete(self, name: str, /) -> None:
        self._execute("DELETE FROM hitherto_conversations WHERE name = ?", name)

    def _execute(self, statement: str, *texts: str) -> tuple[int, tuple[bytes] | None]:
        """A connection for each, so that threads and forks share none."""
        values = [text.encode("utf-8", "surrogatepass") for text in texts]
        try:
            with contextlib.closing(sqlite3.connect(self._path, 30, isolation_level=None)) as db:
                cursor = db.execute(statement, values)
                return cursor.rowcount, cursor.fetchone()
        except sqlite3.Error as error:
            raise self._failure(error) from None

    def _failure(self, cause: object) -> HithertoError:
        return HithertoError(f"cannot use the store: {cause}", file=self._path)


class _InMemory:
    def __init__(self, texts: dict[str, str]) -> None:
        self._texts = texts

    def get(self, name: str, /) -> str | None:
        return self._texts.get(name)

    def swap(self, name: str, old: str | None, new: str, /) -> bool:
        with _swapping:
            if is_current := self._texts.get(name) == old:
                self._texts[name] = new
            return is_current


def checked(given: object) -> Store:
    """Any other mapping may be shared by processes, and has no atomic step."""
    if type(given) is dict:
        return _InMemory(given)
    if not isinstance(given, Store):
        raise TypeError(
            "`store` is a dict, a SQLiteStore, or an object with `get` and `swap`, not a "
            + type(given).__name__
        )
    return given
