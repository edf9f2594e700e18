"""Whoever has to mend a ledger is told which file it is, what is wrong, and what to do."""

import errno
import os
import re
import shutil
import sqlite3
from contextlib import closing

import pytest

from hitherto import Engine, LedgerError
from hitherto.settlement.ledgers import file, sqlite
from hitherto.settlement.ledgers.rows import Resolution
from hitherto.settlement.ledgers.standing import PolicyRow, RunRow
from hitherto_checker import ledger_list
from tests.settlement.ledgers.test_ledger import STORED, sql
from tests.settlement.ledgers.test_rows import row

RESTORE = "restore it from a backup"
FAILED = (
    f"the disk failed to read or write, or is full ({os.strerror(errno.EIO)})",
    "check the disk and its quota, and open the ledger again",
)


def told(path, attempt, *arguments):
    with pytest.raises(LedgerError) as raised:
        attempt(*arguments)
    assert raised.value.file == str(path)
    return raised.value.message, raised.value.hint


def damaged(how):
    return f"the ledger is damaged: {how}", RESTORE


def start(path):
    Engine(path, tools=[]).close()


def look(path, then=lambda db: None, *, writing=False):
    with sqlite.snapshot(str(path), writing=writing) as db:
        then(db)


def change(path):
    look(path, writing=True)


def fail(*_):
    raise OSError(errno.EIO, os.strerror(errno.EIO))


def edit(path, script):
    with closing(sqlite3.connect(path)) as db:
        db.executescript(script)


def reschemed(old, new):
    update = f"UPDATE sqlite_master SET sql = replace(sql, '{old}', {new})"
    return f"PRAGMA writable_schema = ON; {update}"


@pytest.mark.parametrize("use", [start, change])
@pytest.mark.parametrize(
    ("harm", "expected"),
    [
        (
            "PRAGMA application_id = 7",
            ("this is not a ledger: it is some other program's database", ""),
        ),
        (
            "PRAGMA user_version = 3",
            (
                "the ledger has schema version 3, and this Hitherto knows up to 2",
                "upgrade Hitherto",
            ),
        ),
        ("PRAGMA user_version = 0", damaged("it has no schema version")),
        (reschemed("TABLE calls", "CAST(x'ff' AS TEXT)"), damaged("its schema is not text")),
        (
            reschemed("reason TEXT,", "'reason TEXT NOT NULL,'"),
            damaged("NULL value in transactions.reason"),
        ),
        (
            "CREATE TABLE moved AS SELECT 'postgresql://db/shop' AS address",
            ("the ledger has been moved", "use postgresql://db/shop"),
        ),
    ],
)
def test_a_file_that_neither_an_engine_nor_a_command_may_write(path, use, harm, expected):
    shutil.copy(STORED, path)
    edit(path, harm)
    assert told(path, use, path) == expected


@pytest.mark.parametrize(
    ("harm", "expected"),
    [
        ("DELETE FROM ledger", damaged("its own row is lost")),
        (
            "UPDATE ledger SET next_epoch = 2",
            damaged("its count of epochs is behind its transactions"),
        ),
        (
            "INSERT INTO resolutions VALUES (2, 'done', 'bare')",
            damaged("a resolution's note is not JSON"),
        ),
        (
            "INSERT INTO resolutions VALUES (2, 'yes', '\"\"')",
            damaged("a resolution has no known answer"),
        ),
        ("DROP TABLE calls", ("the ledger is damaged (SQLite: no such table: calls)", RESTORE)),
    ],
)
def test_damage_that_an_engine_finds_as_it_starts(path, harm, expected):
    shutil.copy(STORED, path)
    edit(path, harm)
    assert told(path, start, path) == expected


def test_an_index_that_disagrees_with_its_table(path):
    shutil.copy(STORED, path)
    edit(path, reschemed("ON transactions (epoch)", "'ON transactions (calls)'"))
    assert re.fullmatch("the ledger is damaged: .* index unsettled", told(path, start, path)[0])


def test_a_count_of_commits_that_is_lost_from_both_its_places(path):
    start(path)
    edit(path, "UPDATE ledger SET mark = NULL")
    whole = path.read_bytes()
    path.write_bytes(whole[:72] + bytes(20) + whole[92:])
    assert told(path, start, path) == damaged("its count of commits is lost")


@pytest.fixture
def filled(reopen):
    ledger = reopen()
    ledger.put_policy(PolicyRow("p", "text"))
    ledger.write([row(4, "committing", "done", key="k", result="1", run=RunRow("r", 4, "p", []))])
    return ledger


@pytest.mark.parametrize(
    ("table", "read", "what"),
    [
        ("transactions", lambda ledger: ledger.unsettled(), "transaction 4"),
        ("calls", lambda ledger: ledger.write_stands(4, 1), "transaction 4"),
        ("run_keys", lambda ledger: ledger.result_of("k"), "a run key's result"),
        ("runs", lambda ledger: ledger.run_rows("r", 0), "a run's conversation"),
        ("policies", lambda ledger: ledger.policy("p"), "the guards of a run"),
    ],
)
def test_a_row_that_was_changed_is_named(path, filled, table, read, what):
    sql(path, f"UPDATE {table} SET checksum = checksum + 1")
    assert told(path, read, filled) == damaged(f"{what} does not match its checksum")


@pytest.mark.parametrize(
    "use",
    [
        lambda ledger: ledger.unsettled(),
        lambda ledger: ledger.write([row(5)]),
        lambda ledger: ledger.result_of("k"),
        lambda ledger: ledger.write_stands(4, 1),
        lambda ledger: ledger.resolutions(),
        lambda ledger: ledger.question("r", "q"),
        lambda ledger: ledger.run_rows("r", 0),
        lambda ledger: ledger.runs_since(0),
        lambda ledger: ledger.has_policies(),
        lambda ledger: ledger.policy("p"),
    ],
)
def test_no_error_of_sqlite_comes_out_bare(path, filled, use):
    filled._db.close()
    message, _ = told(path, use, filled)
    assert "(SQLite: Cannot operate on a closed database" in message


def test_an_answer_that_another_came_before(path, filled):
    filled.offer(Resolution(4, "done", ""))
    message, _ = told(path, filled.write, [row(4, resolved=True)])
    assert message == 'transaction 4 was given the answer "done" first'


@pytest.mark.parametrize(
    ("harm", "message"),
    [
        (os.unlink, "the ledger was moved or deleted while in use"),
        (
            lambda path: os.unlink(f"{path}-wal"),
            "the ledger's log was moved or deleted while in use",
        ),
        (
            lambda path: sql(path, f"UPDATE ledger SET openings = 9, mark = '{'0' * 16}:{9:018}'"),
            "another engine has taken this ledger over",
        ),
    ],
)
def test_the_next_write_to_a_file_that_was_taken_away_fails_and_closing_does_not(
    path, filled, harm, message
):
    harm(path)
    assert told(path, filled.write, [row(5)]) == (message, "")
    filled.close(6)


def test_a_file_that_cannot_be_opened_is_named_and_not_made(path):
    hint = "it must be a file, in a folder that exists and can be written"
    for use in (look, change, sqlite.gap_of):
        message = f"the ledger cannot be opened ({os.strerror(errno.ENOENT)})"
        assert told(path, use, str(path)) == (message, hint)
    assert not path.exists()
    os.mkdir(f"{path}-lock")
    assert told(f"{path}-lock", start, path)[1] == hint


def test_a_disk_that_fails(path, monkeypatch):
    start(path)
    monkeypatch.setattr(sqlite.Descriptor, "write", fail)
    assert told(path, start, path) == told(path, change, path) == FAILED


def test_a_reader_cannot_write_and_its_own_errors_are_not_the_ledgers(path):
    start(path)
    message, hint = told(path, look, path, lambda db: db.execute("DELETE FROM ledger"))
    assert message.startswith("the ledger cannot be written")
    assert hint == "check its and its folder's modes"
    with pytest.raises(OSError, match=os.strerror(errno.EIO)):
        look(path, fail)


@pytest.mark.skipif(os.name != "posix", reason="needs SQLite's file system with no shared memory")
def test_a_file_system_that_has_no_shared_memory(path, monkeypatch):
    connect = file.connect
    monkeypatch.setattr(file, "connect", lambda path, mode: connect(path, f"{mode}&vfs=unix-none"))
    assert told(path, start, path) == ("this file system cannot hold a write-ahead log", "")


def test_a_second_engine_even_if_the_first_has_only_the_lock_file(path):
    with closing(sqlite.Descriptor(f"{path}-lock", writing=True, create=True)) as first:
        assert first.lock(sqlite.WHOLE, patience=0)
        assert told(path, start, path) == (
            "another engine has this ledger open",
            "close that one first; threads and tasks can share one engine",
        )


@pytest.mark.skipif(not sqlite.LOCKS_RANGES, reason="needs Linux's locks")
def test_a_writer_keeps_others_out_even_when_sqlites_own_lock_is_lost(path, monkeypatch):
    start(path)
    monkeypatch.setattr(file, "PATIENCE", 0)
    with sqlite.snapshot(str(path), writing=True) as db:
        db.rollback()
        assert told(path, change, path) == file.LOCKED
        db.execute("BEGIN")


@pytest.mark.parametrize(("name", "quoted"), [("l.db", "l.db"), ("-my l.db", "'./-my l.db'")])
def test_the_command_that_salvages_can_be_pasted(path, filled, monkeypatch, name, quoted):
    (folder := path.resolve().with_name("copy")).mkdir()
    monkeypatch.chdir(folder)
    shutil.copy(path, name)
    assert told(name, start, name) == (
        "the ledger is not whole: its latest records are in its log, which is missing",
        f"put its own log at {folder / name}-wal (a backup needs none there). If that is lost, "
        f"`hitherto ledger backup {quoted} NEW --salvage` saves the rest, and what was lost may "
        "then run again",
    )


@pytest.mark.parametrize("harm", ["DELETE FROM ledger", "DROP TABLE ledger"])
def test_a_log_that_leaves_no_count_of_commits_is_not_the_files_own(path, filled, harm):
    sql(path, harm)
    assert told(path, ledger_list, path)[0].startswith("the ledger is not whole: its log is older")
