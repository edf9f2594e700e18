"""Connections to the server, and its errors in a ledger's words."""

import contextlib
import math
import time
from collections.abc import Iterator, Sequence
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict

from hitherto.settlement.errors import LedgerError, warn_of
from hitherto.settlement.ledgers.addresses import Address
from hitherto_spec.text import clip

# Unless the URL says otherwise. Without them, a cut network would hang a call for many minutes.
_DEFAULTS = {
    "connect_timeout": "10",
    "keepalives_idle": "5",
    "keepalives_interval": "2",
    "keepalives_count": "5",
    "tcp_user_timeout": "15000",
    "fallback_application_name": "hitherto",
}
# Whatever the server's defaults are. `append` must see what was committed while it waited.
_SETTINGS = """
    SET search_path = "{schema}";
    SET default_transaction_isolation = 'read committed';
    SET extra_float_digits = 3;
    SET jit = off;
    SELECT set_config('synchronous_commit', 'on', false)
     WHERE current_setting('synchronous_commit') = 'off'
"""
_HINTS = {
    "25006": "give the address of the primary server",
    "42501": "the role needs to create the schema, or to read and write its tables",
    "53100": "free some space on the server, and open the ledger again",
}
_SAMPLES = 3
_RACES = ("40001", "23505")
_PASSING = ("08", "25006", "40", "55P03", "57")  # the starts of SQLSTATEs
_FIRST_PAUSE, _LONGEST_PAUSE = 0.02, 0.25


def connect(address: Address) -> psycopg.Connection[Any]:
    options: dict[str, Any] = {
        **_DEFAULTS,
        **conninfo_to_dict(address.url),
        "client_encoding": "UTF8",
    }
    db = psycopg.connect(**options, autocommit=True)
    try:
        _refuse_shared_sessions(db, options, address)
        if (encoding := db.info.parameter_status("server_encoding")) != "UTF8":
            message = f"the database's encoding is {encoding}, and a ledger needs UTF8"
            raise LedgerError(message, file=address.name)
        db.execute(_SETTINGS.format(schema=address.schema))
    except BaseException:
        db.close()
        raise
    return db


def _refuse_shared_sessions(
    db: psycopg.Connection[Any], options: dict[str, Any], address: Address
) -> None:
    """In transaction mode a pooler would give this connection's settings to others, and theirs to
    it, so that it could write to another schema's ledger, or without a sync.

    Such a pooler gives two clients one backend, or one client two. So this sets nothing until then.
    """

    def backend(connection: psycopg.Connection[Any]) -> int:
        [(pid,)] = connection.execute("SELECT pg_backend_pid()", prepare=False).fetchall()
        return int(pid)

    if (first := backend(db)) == db.info.backend_pid:
        return  # no pooler: one makes up the id that it gives to its clients
    with psycopg.connect(**options, autocommit=True) as other:
        mine, others = {first}, set()
        for _ in range(_SAMPLES):
            others |= {backend(other), backend(other)}
            mine |= {backend(db), backend(db)}
    if len(mine) > 1 or len(others) > 1 or mine == others:
        raise LedgerError(
            "the server is behind a pooler in transaction or statement mode",
            hint="connect to PostgreSQL itself, or through a pool in session mode",
            file=address.name,
        )


def explain(address: Address, error: Exception) -> LedgerError:
    state = getattr(error, "sqlstate", None)
    if state in _RACES:
        message = "the ledger was changed by someone else meanwhile"
        return LedgerError(message, hint="try again", file=address.name)
    said = (str(error).strip().splitlines() or [type(error).__name__])[0]
    cause = clip(" ".join(said.split()), 400)
    return LedgerError(f"PostgreSQL: {cause}", hint=_HINTS.get(state or "", ""), file=address.name)


@contextlib.contextmanager
def explaining(address: Address) -> Iterator[None]:
    try:
        yield
    except (psycopg.Error, UnicodeError) as error:  # a host's name may be no name
        raise explain(address, error) from None


class Link:
    """A connection that outlasts a restart, for statements that are safe to repeat."""

    db: psycopg.Connection[Any]

    def __init__(self, address: Address, patience: float) -> None:
        self.address = address
        self.patience = patience
        self.round_trips = 0
        self.heard_at = 0.0  # when the server last answered
        self._connected_at = -math.inf

    @property
    def steady_for(self) -> float:
        """Seconds since the connection was last lost and made again."""
        return time.monotonic() - self._connected_at

    def execute(self, query: str, parameters: Sequence[Any] = ()) -> psycopg.Cursor[Any]:
        """The cursor is good until the next call."""
        limit, pause = None, _FIRST_PAUSE
        while True:
            try:
                if self.db.closed:
                    self.connect()
                    self._connected_at = time.monotonic()
                self.round_trips += 1
                self._cursor.execute(query.replace("?", "%s"), parameters, prepare=True)
                self.heard_at = time.monotonic()
                return self._cursor
            except psycopg.Error as error:
                failure = explain(self.address, error)
                if not (self.db.closed or (error.sqlstate or "").startswith(_PASSING)):
                    raise failure from None
            self.db.close()
            if limit is None:
                limit = time.monotonic() + self.patience
                if self.patience:
                    failure.hint = f"trying again for up to {self.patience:g} seconds"
                    warn_of(failure)
            elif time.monotonic() >= limit:
                failure.hint = ""
                raise failure
            time.sleep(pause)
            pause = min(2 * pause, _LONGEST_PAUSE)

    def close(self) -> None:
        if hasattr(self, "db"):
            self.db.close()

    def connect(self) -> None:
        self.db = connect(self.address)
        # Its plans are made once, perhaps while the tables are nearly empty.
        self.db.execute("SET enable_seqscan = off; SET plan_cache_mode = force_generic_plan")
        self._cursor = self.db.cursor()
