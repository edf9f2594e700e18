"""A ledger's files: their locks, their modes, and a log that is lost or wrong."""

import contextlib
import os
import shutil
import sqlite3
import subprocess
import sys
from pathlib import Path

import pytest

from hitherto import Engine, LedgerError
from hitherto.settlement.ledgers import file, sqlite
from hitherto_checker import audit, ledger_backup, ledger_list, ledger_resolve, ledger_show
from tests.settlement.ledgers.test_ledger import STORED, check_recovery, sql
from tests.settlement.ledgers.test_rows import row

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's locks")

VISIT = "import sqlite3, sys; db = sqlite3.connect(sys.argv[1]); "
VISIT += "db.execute(sys.argv[2]).fetchall(); db.close()"
OPEN = "import sys, hitherto; hitherto.Engine(sys.argv[1], tools=[]).close()"


@pytest.fixture
def path(tmp_path):
    (tmp_path / "data").mkdir()
    return tmp_path / "data" / "l.db"


def log(path):
    return Path(f"{path}-wal")


def python(code, *arguments):
    command = [sys.executable, "-c", code, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=120, check=False)


def visit(path, statement="SELECT * FROM ledger"):
    """As SQLite's shell does."""
    assert python(VISIT, path, statement).stderr == ""


def order(engine, *keys):
    for key in keys:
        engine.run(lambda: "first", key=key)


def knows(path, *keys):
    with Engine(path, tools=[]) as engine:
        return [engine.run(lambda: "again", key=key) for key in keys] == ["first"] * len(keys)


def as_if_killed(path, name):
    """What a kill at this instant would leave."""
    return shutil.copytree(path.parent, path.parent.with_name(name)) / path.name


def empty_the_log(engine):
    engine._manager.ledger._db.execute("PRAGMA wal_checkpoint(TRUNCATE)")


@on_linux
def test_a_copy_in_this_process_frees_no_lock(path):
    with Engine(path, tools=[]) as engine:
        order(engine, "before")
        as_if_killed(path, "copy")
        index = os.stat(f"{path}-shm").st_ino
        visit(path)
        assert (log(path).exists(), os.stat(f"{path}-shm").st_ino) == (True, index)
        assert "another engine has this ledger open" in python(OPEN, path).stderr
        order(engine, "after")
        assert knows(as_if_killed(path, "killed"), "before", "after")
    assert sorted(os.listdir(path.parent)) == ["l.db", "l.db-lock"]


@on_linux
def test_a_copy_in_the_midst_of_a_commit_lets_no_command_write(path):
    write = """
import sys
from hitherto.settlement.ledgers import file
from hitherto.settlement.ledgers import sqlite
file.PATIENCE = 0
with sqlite.snapshot(sys.argv[1], writing=True): pass
"""
    with Engine(path, tools=[]) as engine:
        errors = []
        engine._manager.ledger._commit(
            lambda: (as_if_killed(path, "copy"), errors.append(python(write, path).stderr))
        )
        assert "keeps the ledger locked" in errors[0]
        assert python(write, path).stderr == ""


@on_linux
def test_neither_another_name_nor_a_deleted_lock_lets_a_second_engine_in(path):
    with Engine(path, tools=[]) as engine:
        os.unlink(f"{path}-lock")
        with pytest.raises(LedgerError, match="another engine"):
            Engine(path, tools=[])
        os.link(path, alias := path.with_name("alias.db"))
        with pytest.raises(LedgerError, match=r"not whole|another engine"):
            Engine(alias, tools=[])
        order(engine, "a")


@on_linux
def test_an_engine_of_schema_version_1_is_not_opened_over(path):
    shutil.copy(STORED, path)
    with contextlib.closing(sqlite3.connect(f"{path}-lock", isolation_level=None)) as lock:
        lock.execute("BEGIN EXCLUSIVE")
        assert "another engine" in python(OPEN, path).stderr


@on_linux
def test_another_connection_of_this_process_keeps_its_locks_and_no_descriptor_leaks(path):
    Engine(path, tools=[]).close()
    with contextlib.closing(sqlite3.connect(path)) as own:
        own.execute("SELECT * FROM ledger").fetchall()
        counts = set()
        for number in range(3):
            Engine(path, tools=[]).close()
            ledger_list(path), ledger_backup(path, path.with_name(str(number)))
            counts.add(len(descriptors_in(path.parent)))
        visit(path)
        assert (log(path).exists(), len(counts)) == (True, 1)
    ledger_list(path)
    assert descriptors_in(path.parent) == []


def descriptors_in(folder):
    targets = (os.path.realpath(each) for each in Path("/proc/self/fd").iterdir())
    return [target for target in targets if target.startswith(str(folder))]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="no fork here")
def test_a_forked_child_keeps_no_lock_of_its_dead_parent(path):
    code = """
import os, sys, hitherto
engine = hitherto.Engine(sys.argv[1], tools=[])
engine.run(lambda: "first", key="a")
gone, alive = os.pipe()
if os.fork():
    os._exit(0)
os.close(alive), os.read(gone, 1)
try:
    hitherto.Engine(sys.argv[1], tools=[])
except hitherto.LedgerError as error:
    print(error.message, flush=True)
sys.stdin.read()
os._exit(0)
"""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", code, path], **pipes) as parent:
        assert "forked from" in parent.stdout.readline()
        os.waitid(os.P_PID, parent.pid, os.WEXITED | os.WNOWAIT)
        assert knows(path, "a")
        assert not log(path).exists()


def test_an_engine_whose_log_is_deleted_stops(path, world):
    with Engine(path, tools=world.tools) as engine:
        log(path).unlink()
        with pytest.raises(LedgerError, match="log was moved or deleted"):
            engine.run(lambda: world.send("ann"))
    assert world.log == []


def test_output_to_a_closed_stream_does_not_land_in_the_ledger(path):
    code = """
import contextlib, os, sys, hitherto
os.close(2)
with hitherto.Engine(sys.argv[1], tools=[]) as engine:
    engine.run(lambda: "first", key="a")
    with contextlib.suppress(OSError):
        os.write(2, b"noise" * 2000)
"""
    assert python(code, path).returncode == 0
    assert knows(path, "a")


def test_every_file_is_private(path):
    before = os.umask(0)
    try:
        with Engine(path, tools=[]):
            ledger_backup(path, path.with_name("backup"))
            modes = {each.name: each.stat().st_mode & 0o777 for each in path.parent.iterdir()}
    finally:
        os.umask(before)
    assert modes == dict.fromkeys(["l.db", "l.db-wal", "l.db-shm", "l.db-lock", "backup"], 0o600)


@pytest.fixture
def stages(path, tmp_path):
    """One ledger at several instants, with its log begun anew between them, and another ledger."""
    with Engine(path, tools=[]) as engine:
        found = {}
        for name in ("a", "b", "c"):
            empty_the_log(engine)
            order(engine, f"{name}1")
            found[f"{name}1"] = as_if_killed(path, f"{name}1")
            order(engine, f"{name}2")
            found[name] = as_if_killed(path, name)
    with Engine(path.with_name("other.db"), tools=[]) as engine:
        order(engine, *"abcdefghijklmnop")
        found["other"] = as_if_killed(path.with_name("other.db"), "other")
    return found


HARMS = {
    "missing": lambda at: log(at["b"]).unlink(),
    "emptied": lambda at: os.truncate(log(at["b"]), 0),
    "cut": lambda at: os.truncate(log(at["b"]), log(at["b"]).stat().st_size - 1),
    "copied earlier": lambda at: shutil.copy(log(at["b1"]), log(at["b"])),
    "stale": lambda at: shutil.copy(log(at["a"]), log(at["b"])),
    "copied after a checkpoint": lambda at: shutil.copy(log(at["c"]), log(at["b"])),
    "another's": lambda at: shutil.copy(log(at["other"]), log(at["b"])),
}


@pytest.mark.parametrize("harm", HARMS)
def test_a_ledger_without_its_own_whole_log_is_refused_and_left_as_it_is(stages, harm, tmp_path):
    path = stages["b"]
    right = log(path).read_bytes()
    HARMS[harm](stages)
    before = path.read_bytes()
    for use in (
        lambda: Engine(path, tools=[]),
        lambda: ledger_list(path),
        lambda: ledger_show(path, 1),
        lambda: ledger_resolve(path, 1, "done"),
        lambda: ledger_backup(path, tmp_path / "new"),
        lambda: audit(path),
    ):
        with pytest.raises(LedgerError, match=r"(?s)not whole.*--salvage"):
            use()
    ledger_backup(path, tmp_path / "new", salvage=True)
    assert knows(tmp_path / "new", "a1", "a2", *["b1"] * (harm in ("cut", "copied earlier")))
    assert path.read_bytes() == before
    log(path).write_bytes(right)
    assert knows(path, "a1", "a2", "b1", "b2")


def test_a_visit_does_not_make_a_ledger_without_its_log_look_whole(stages):
    log(stages["b"]).unlink()
    visit(stages["b"], "PRAGMA wal_checkpoint(TRUNCATE)")
    with pytest.raises(LedgerError, match="not whole"):
        Engine(stages["b"], tools=[])


def test_one_who_may_only_read_is_told_of_a_missing_log(stages, monkeypatch):
    log(stages["b"]).unlink()
    monkeypatch.setattr(os, "access", lambda *_: False)
    with pytest.raises(LedgerError, match="not whole"):
        ledger_list(stages["b"])


@pytest.mark.parametrize("start", [lambda path: None, lambda path: shutil.copy(STORED, path)])
def test_at_no_instant_is_a_crash_refused_or_a_lost_log_missed(path, monkeypatch, start):
    """Each instant is just before or after the header is written, with many checkpoints."""
    start(path)
    instants, done, write_header = [], [], sqlite.write_header

    def watched(*arguments):
        instants.append((as_if_killed(path, f"before{len(instants)}"), list(done)))
        write_header(*arguments)
        instants.append((as_if_killed(path, f"after{len(instants)}"), list(done)))

    with monkeypatch.context() as patch:
        patch.setattr(sqlite, "write_header", watched)
        with Engine(path, tools=[]) as engine:
            engine._manager.ledger._db.execute("PRAGMA wal_autocheckpoint = 10")
            for key in "abcdefgh":
                engine.run(lambda: "first", key=key * 900)
                done.append(key * 900)
    refused = 0
    for left, keys in instants:
        visited, bare = as_if_killed(left, f"v{left.parent.name}"), left.with_name("bare.db")
        shutil.copy(left, bare)
        sql(visited, "SELECT * FROM ledger")
        assert not log(visited).exists()
        assert knows(left, *keys)
        assert knows(visited, *keys)
        try:
            assert knows(bare, *keys)
        except LedgerError:
            refused += 1
    assert 0 < refused < len(instants)


@pytest.mark.parametrize("statement", ["PRAGMA wal_checkpoint(TRUNCATE)", "VACUUM"])
def test_the_shell_may_work_beside_an_engine(path, statement):
    with Engine(path, tools=[]) as engine:
        order(engine, "a")
        visit(path, statement)
        assert knows(as_if_killed(path, "early"), "a")
        order(engine, "b")
        late = as_if_killed(path, "late")
        shutil.copy(path, bare := late.with_name("bare.db"))
    assert knows(late, "a", "b")
    with pytest.raises(LedgerError, match="not whole"):
        Engine(bare, tools=[])


def test_a_backup_takes_no_log_of_its_original(path, tmp_path):
    with Engine(path, tools=[]) as engine:
        order(engine, "a")
        ledger_backup(path, tmp_path / "backup")
        order(engine, "b")
        left = as_if_killed(path, "killed")
    shutil.copy(tmp_path / "backup", left)
    with pytest.raises(LedgerError, match="a backup needs none"):
        Engine(left, tools=[])
    log(left).unlink()
    assert knows(left, "a")


def test_commands_read_version_1_as_it_is_and_an_engine_upgrades_it_under_the_same_keys(path):
    shutil.copy(STORED, path)
    listed = ledger_list(path, settled=9)
    audit(path)
    assert path.read_bytes() == STORED.read_bytes()
    stem = listed.id
    assert [call.key for call in listed.transactions[1].calls] == [f"{stem}-2-1", f"{stem}-2-2"]
    assert check_recovery(path).keys == [f"{stem}-3-1-undo", f"{stem}-2-1", f"{stem}-2-2"]
    assert sql(path, "PRAGMA user_version") == [(file.VERSION,)] == [(2,)]
    assert ledger_show(path, 2).calls[0].key == f"{stem}-2-1"


def test_an_upgraded_file_says_so_even_without_its_log(path):
    shutil.copy(STORED, path)
    with Engine(path, tools=[]):
        assert int.from_bytes(path.read_bytes()[60:64]) == file.VERSION


def test_the_loss_of_a_single_commit_is_found(path, reopen, tmp_path):
    ledger, copies = reopen(), []
    for epoch in (1, 2):
        ledger._db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        ledger.write([row(epoch)])
        copies.append(as_if_killed(path, str(epoch)))
    shutil.copy(log(copies[1]), log(copies[0]))
    assert [sqlite.gap_of(str(copy)) for copy in copies] == ["unrelated", None]
    ledger_backup(path, backup := tmp_path / "backup")
    with contextlib.closing(sqlite3.connect(backup)) as keeps_the_log:
        with sqlite.snapshot(str(backup), writing=True):
            keeps_the_log.execute("SELECT * FROM ledger").fetchall()
        assert sqlite.gap_of(shutil.copy(backup, tmp_path / "bare")) == "missing"


def test_a_connection_is_as_patient_as_asked_and_begins_nothing_by_itself(path):
    shutil.copy(STORED, path)
    with contextlib.closing(file.connect(str(path), "rw", patience=7)) as db:
        db.execute("DELETE FROM resolutions")
        assert (db.execute("PRAGMA busy_timeout").fetchone(), db.in_transaction) == ((7000,), False)
