"""`hitherto ledger backup`, and going on from what it makes."""

import os
import shutil
import threading

import pytest

from hitherto import Engine, HithertoError, LedgerError, Stuck
from hitherto.settlement.ledgers import backups
from hitherto_checker import audit, ledger_backup, ledger_list, ledger_resolve, ledger_show
from tests.settlement.ledgers.test_ledger import STORED, sql
from tests.settlement.world import Background, World

PROMISES = {"idempotent": True, "voids": True, "lookup": True}


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_a_backup_is_one_file_that_goes_on_with_new_keys(cli):
    world = World()
    with Engine("l.db", tools=world.tools) as engine:
        engine.run(lambda: (world.send("ann"), 1)[1], key="ann")
        result = cli("ledger", "backup", "l.db", "copy.db")
        engine.run(lambda: world.send("bob"))
    assert result.stdout.startswith("Copied l.db to copy.db.\nNothing stuck, 0 under way, 1 comm")
    assert sorted(os.listdir()) == ["copy.db", "l.db", "l.db-lock"]
    with Engine("copy.db", tools=world.tools) as engine:
        assert engine.run(lambda: 2, key="ann") == 1
        engine.run(lambda: world.send("eve"))
    assert world.log == [("send", "ann"), ("send", "bob"), ("send", "eve")]


def test_what_committed_after_the_backup_is_not_undone_without_a_person(cli):
    world = World(put=PROMISES)
    with Engine("l.db", tools=world.tools) as engine, engine.transaction():
        world.put("a", 1), world.put("b", 2)
        assert ledger_backup("l.db", "copy.db").stuck == 1
    assert "STUCK with no decision" in cli("ledger", "show", "copy.db", 1).stdout
    with Engine("copy.db", tools=world.tools, backoff=0) as engine:
        assert "comes from a backup" in str(engine.stuck()[0])
        for answer in ("retry", "abandon"):
            with pytest.raises(Stuck):
                engine.resolve(1, answer)
            assert world.store == {"a": 1, "b": 2}
        engine.resolve(1, "not done")
    assert world.store == {"b": 2}


def test_each_release_that_was_still_due_waits_for_its_own_answer():
    world = World(send={"idempotent": True, "voids": True, "tries": 1})
    world.faults["send"] = [None, "lost"]
    with Engine("l.db", tools=world.tools) as engine, pytest.raises(Stuck):
        engine.run(lambda: [world.send(to) for to in ("ann", "bob", "eve")])
    ledger_resolve("l.db", 1, "not done")
    ledger_backup("l.db", "copy.db")
    Engine("l.db", tools=world.tools).close()
    sent = list(world.keys)
    for question in (1, 2):
        Engine("copy.db", tools=world.tools).close()
        asked = ledger_show("copy.db", 1).question
        assert (asked.call, asked.doubt, asked.key) == (question + 1, True, sent[question + 1])
        assert audit("copy.db").result == "holds"
        ledger_resolve("copy.db", 1, "done", question=question)
    Engine("copy.db", tools=world.tools).close()
    assert (world.keys, ledger_show("copy.db", 1).phase) == (sent, "committed")
    assert audit("copy.db").result == "holds"


def test_backups_beside_a_busy_engine_are_whole_and_run_no_tool():
    world, stop = World(), threading.Event()

    def work(engine):
        while not stop.is_set():
            engine.run(lambda: (world.put("a", 1), world.send("ann")))

    with Engine("l.db", tools=world.tools) as engine:
        engine.run(lambda: world.send("ann"))
        worker = Background(work, engine)
        try:
            counts = [ledger_backup("l.db", f"{n}.db").committed for n in range(10)]
        finally:
            stop.set()
            worker.result()
    assert counts == sorted(counts)
    for n in range(10):
        Engine(f"{n}.db", tools=(later := World()).tools).close()
        assert (later.keys, audit(f"{n}.db").result) == ([], "holds")


def test_a_backup_of_version_1_keeps_its_keys_and_leaves_it_as_it_is():
    shutil.copy(STORED, "l.db")
    copied = ledger_backup("l.db", "copy.db")
    stem = ledger_list("l.db").id
    assert [t.question.key for t in copied.transactions] == [f"{stem}-2-1", f"{stem}-3-1-undo"]
    assert sql("l.db", "PRAGMA user_version") == [(1,)]


@pytest.mark.parametrize(
    ("target", "says"),
    [
        ("l.db", "replaces no file"),
        ("dangling", "replaces no file"),
        ("crashed", "replaces no file"),
        ("no/folder", "cannot be written"),
        ("", "path of a new file"),
        ("postgresql://host/db", "path of a new file"),
    ],
)
def test_a_bad_target_is_refused(target, says):
    shutil.copy(STORED, "l.db"), shutil.copy(STORED, "crashed-wal")
    os.symlink("nowhere", "dangling")
    with pytest.raises(HithertoError, match=says):
        ledger_backup("l.db", target)
    assert sorted(os.listdir()) == ["crashed-wal", "dangling", "l.db"]


def test_a_file_that_appears_meanwhile_is_not_replaced(monkeypatch):
    shutil.copy(STORED, "l.db")
    copy = backups._copy
    monkeypatch.setattr(backups, "_copy", lambda *given: (copy(*given), os.mkdir("copy.db")))
    with pytest.raises(LedgerError, match="replaces no file"):
        ledger_backup("l.db", "copy.db")


def test_a_backup_that_fails_leaves_nothing():
    shutil.copy(STORED, "l.db")
    sql("l.db", "UPDATE calls SET tool = 'other'")
    with pytest.raises(LedgerError, match="checksum"):
        ledger_backup("l.db", "copy.db")
    assert os.listdir() == ["l.db"]


def test_a_url_is_pointed_to_pg_dump():
    pytest.importorskip("psycopg")
    with pytest.raises(HithertoError, match="pg_dump --schema=shop"):
        ledger_backup("postgresql://user:secret@host/db?schema=shop", "copy.db")


@pytest.mark.parametrize("ending", ["-journal", "-wal", "-shm", "-lock"])
def test_a_backup_takes_no_name_of_a_ledgers_side_file(tmp_path, ending):
    Engine(tmp_path / "l", tools=[]).close()
    with pytest.raises(LedgerError):
        ledger_backup(tmp_path / "l", tmp_path / f"other{ending}")
    assert not (tmp_path / f"other{ending}").exists()
