"""The ledger's tables and functions on PostgreSQL. docs/postgres.md describes them for users."""

from typing import Any

import psycopg

from hitherto.settlement.errors import LedgerError
from hitherto.settlement.ledgers.addresses import Address
from hitherto.settlement.ledgers.file import APPLICATION_ID, UNSETTLED, damaged
from hitherto.settlement.postgres import migration, snapshots
from hitherto.settlement.postgres.replica import Replica

# It covers the entries, the snapshot and the scheduler's rules too: all processes must read alike.
VERSION = 2
SPARE_LINES = 10_000  # kept behind the slowest member, for one that was evicted to read
_MOST_BYTES_UNDER_LOCK = 16_384
_NO_IDLING = "SET LOCAL idle_in_transaction_session_timeout = '60s'"

_RUNS_TABLES = """
CREATE TABLE runs (
    run text NOT NULL,
    epoch bigint PRIMARY KEY,
    policy text NOT NULL,
    steps text NOT NULL,
    state text,
    checksum bigint NOT NULL
);
CREATE INDEX runs_by_name ON runs USING hash (run);  -- a name may be too long for a B-tree
CREATE TABLE policies (
    digest text PRIMARY KEY,
    text text NOT NULL,
    checksum bigint NOT NULL
);
"""

_TABLES = f"""
{_RUNS_TABLES}
CREATE TABLE hitherto_version (version integer PRIMARY KEY);
INSERT INTO hitherto_version VALUES ({VERSION});

CREATE TABLE ledger (
    id text PRIMARY KEY,
    openings bigint NOT NULL,     -- of the file that it was moved from
    next_epoch bigint NOT NULL,
    pruned bigint NOT NULL,
    marker bigint NOT NULL,       -- the position that the snapshot and the tables have reached
    replica text NOT NULL         -- the snapshot
);
CREATE TABLE log (
    position bigint PRIMARY KEY,
    member bigint NOT NULL,
    stamp bigint NOT NULL,
    marker bigint NOT NULL,
    confirmed boolean NOT NULL,
    entries text NOT NULL
);
CREATE TABLE members (
    id bigint PRIMARY KEY,
    process text NOT NULL,        -- its host and process id, for people only
    lease interval NOT NULL,
    expires timestamptz NOT NULL,
    position bigint NOT NULL      -- it has read this far, at least
);
CREATE TABLE transactions (
    epoch bigint PRIMARY KEY,
    phase text NOT NULL,
    committed integer NOT NULL,
    reason text,
    run_key text,
    calls integer NOT NULL,
    began_at double precision NOT NULL,
    updated_at double precision NOT NULL,
    checksum bigint NOT NULL
);
CREATE INDEX unsettled ON transactions (epoch) WHERE {UNSETTLED};
CREATE TABLE calls (
    epoch bigint NOT NULL,
    number integer NOT NULL,
    tool text NOT NULL,
    kind text NOT NULL,
    state text NOT NULL,
    scopes text NOT NULL,
    began bigint,
    ended bigint,
    detail text NOT NULL,
    checksum bigint NOT NULL,
    PRIMARY KEY (epoch, number)
);
CREATE TABLE run_keys (
    run_key text NOT NULL,
    epoch bigint PRIMARY KEY,
    result text NOT NULL,
    checksum bigint NOT NULL,
    EXCLUDE USING hash (run_key WITH =)  -- a key may be too long for a B-tree
);
CREATE TABLE resolutions (
    epoch bigint NOT NULL,
    answer text NOT NULL,
    note text NOT NULL,
    question integer NOT NULL,
    PRIMARY KEY (epoch, question)
);
CREATE TABLE questions (
    run text NOT NULL,
    id text NOT NULL,
    event text NOT NULL,
    text text NOT NULL,
    form text NOT NULL,
    answer text,
    updated_at double precision NOT NULL,
    checksum bigint NOT NULL,
    run_digest text NOT NULL,
    PRIMARY KEY (run_digest, id)
);
"""

# Each is called as one statement, so the server never holds a lock while it waits for a client.
_FUNCTIONS = f"""
CREATE OR REPLACE FUNCTION append(
    author bigint, known bigint, known_stamp bigint, new_entries text, key text, evicted bigint
) RETURNS SETOF log LANGUAGE plpgsql AS $$
DECLARE
    head bigint;
    head_stamp bigint;
    bytes bigint := 0;
    is_confirmed boolean := false;
    line log;
BEGIN
    PERFORM pg_advisory_xact_lock({APPLICATION_ID}, 'log'::regclass::oid::integer);
    SELECT position, stamp INTO head, head_stamp FROM log ORDER BY position DESC LIMIT 1;
    IF (head, head_stamp) IS DISTINCT FROM (known, known_stamp) THEN
        -- The author has read all its earlier lines, so one that it has not read is this one.
        SELECT sum(octet_length(entries) + 100) FILTER (WHERE position > known) INTO bytes
          FROM log WHERE position >= known
        HAVING bool_or(position = known AND stamp = known_stamp)
           AND NOT bool_or(position > known AND member = author);
        IF NOT FOUND THEN RETURN; END IF;
    END IF;
    -- In the same statement as the marker, which says how far the run keys have come.
    IF key IS NULL THEN
        SELECT marker INTO line.marker FROM ledger, members WHERE members.id = author;
    ELSE
        SELECT marker, EXISTS (SELECT FROM run_keys WHERE run_key = key)
          INTO line.marker, is_confirmed FROM ledger, members WHERE members.id = author;
    END IF;
    IF NOT FOUND THEN RETURN; END IF;
    IF evicted IS NOT NULL THEN
        DELETE FROM members WHERE id = evicted AND (id = author OR expires < clock_timestamp());
        is_confirmed := NOT EXISTS (SELECT FROM members WHERE id = evicted);
    END IF;
    line := ROW(head + 1, author, (date_part('epoch', clock_timestamp()) * 1000000)::bigint,
                line.marker, is_confirmed, new_entries);
    INSERT INTO log VALUES (line.*);
    -- A long reply could wait, with the lock held, for a client that has been paused.
    IF bytes + octet_length(new_entries) > {_MOST_BYTES_UNDER_LOCK} THEN RETURN; END IF;
    IF head > known THEN
        RETURN QUERY SELECT * FROM log WHERE position > known ORDER BY position;
    ELSE
        RETURN NEXT line;
    END IF;
END $$;

CREATE OR REPLACE FUNCTION checkpoint(
    known bigint, known_stamp bigint, state text, epochs bigint, changes json, keep bigint
) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    reached bigint;
    fresh bigint[];
    newest bigint;
    deleted bigint := 0;
BEGIN
    SELECT marker INTO reached FROM ledger FOR UPDATE;
    IF reached >= known
       OR NOT EXISTS (SELECT FROM log WHERE position = known AND stamp = known_stamp) THEN
        RETURN reached;
    END IF;
    fresh := ARRAY(
        SELECT key::bigint FROM json_each_text(changes -> 'at') WHERE value::bigint > reached
    );
    DELETE FROM transactions WHERE epoch = ANY (fresh);
    DELETE FROM calls WHERE epoch = ANY (fresh);
    INSERT INTO transactions
    SELECT * FROM json_populate_recordset(NULL::transactions, changes -> 'transactions')
     WHERE epoch IN (SELECT unnest(fresh));
    INSERT INTO calls
    SELECT * FROM json_populate_recordset(NULL::calls, changes -> 'calls')
     WHERE epoch IN (SELECT unnest(fresh));
    INSERT INTO run_keys
    SELECT * FROM json_populate_recordset(NULL::run_keys, changes -> 'run_keys')
        ON CONFLICT (epoch) DO NOTHING;
    INSERT INTO runs
    SELECT * FROM json_populate_recordset(NULL::runs, changes -> 'runs')
     WHERE epoch IN (SELECT unnest(fresh)) ON CONFLICT (epoch) DO NOTHING;
    DELETE FROM resolutions WHERE epoch = ANY (fresh)
       AND NOT (SELECT {UNSETTLED} FROM transactions WHERE epoch = resolutions.epoch);
    IF keep IS NOT NULL THEN
        SELECT epoch INTO newest FROM transactions WHERE NOT {UNSETTLED}
         ORDER BY epoch DESC OFFSET keep LIMIT 1;
        WITH gone AS (
            DELETE FROM transactions WHERE epoch <= newest AND NOT {UNSETTLED} RETURNING epoch
        ), their AS (
            DELETE FROM calls WHERE epoch = ANY (ARRAY(SELECT epoch FROM gone))
        )
        SELECT count(*) INTO deleted FROM gone;
    END IF;
    DELETE FROM log
     WHERE position < least(known, (SELECT min(position) FROM members)) - {SPARE_LINES};
    UPDATE ledger
       SET marker = known, replica = state, next_epoch = epochs, pruned = pruned + deleted;
    RETURN known;
END $$;
"""


def exists(db: psycopg.Connection[Any], address: Address) -> bool:
    """Whether there is a ledger for an engine to join. One of version 1 is migrated first."""
    if (found := version_of(db, address)) == 1:
        with db.transaction():
            db.execute(_NO_IDLING)
            db.execute("LOCK hitherto_version")  # whoever opens or reads a ledger asks it first
            if version_of(db, address) == 1:
                migration.to_version_2(db, address, _RUNS_TABLES + _FUNCTIONS)
    return found is not None


def version_of(db: psycopg.Connection[Any], address: Address) -> int | None:
    """None if the schema is absent or empty. Raises unless it is a ledger of a known version."""
    query = (
        "SELECT relname FROM pg_class JOIN pg_namespace AS n ON n.oid = relnamespace"
        " WHERE nspname = %s"
    )
    names = {name for (name,) in db.execute(query, (address.schema,))}
    if not names:
        return None
    if "hitherto_version" not in names:
        raise LedgerError(
            f"this is not a ledger: the schema `{address.schema}` has another program's tables",
            hint="name another, with `?schema=NAME`",
            file=address.name,
        )
    query = f'SELECT max(version) FROM "{address.schema}".hitherto_version'
    [(version,)] = db.execute(query).fetchall()
    if version is None or version < 1:
        raise damaged(address.name, "it has no schema version")
    if version > VERSION:
        raise LedgerError(
            f"the ledger has schema version {version}, and this Hitherto knows up to {VERSION}",
            hint="upgrade Hitherto",
            file=address.name,
        )
    return int(version)


def create(db: psycopg.Connection[Any], address: Address, id_: str, start: Replica) -> bool:
    """Unless there is a ledger already. The caller begins and commits."""
    db.execute(_NO_IDLING)
    db.execute(f"SELECT pg_advisory_xact_lock({APPLICATION_ID}, hashtext(%s))", (address.schema,))
    if version_of(db, address) is not None:
        return False
    if not db.execute("SELECT FROM pg_namespace WHERE nspname = %s", (address.schema,)).rowcount:
        db.execute(f'CREATE SCHEMA "{address.schema}"')
    db.execute(_TABLES + _FUNCTIONS)
    own_row = (id_, start.scheduler.next_epoch, start.position, snapshots.dump(start))
    db.execute("INSERT INTO ledger VALUES (%s, 0, %s, 0, %s, %s)", own_row)
    first_line = """INSERT INTO log VALUES (%(at)s, 0, extract(epoch FROM now()) * 1000000, %(at)s,
        false, '[{"is":"heed"}]')"""
    db.execute(first_line, {"at": start.position})
    return True
