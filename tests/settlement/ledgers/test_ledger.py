"""The SQLite ledger: what survives, and what is refused."""

import contextlib
import gc
import itertools
import os
import random
import shutil
import sqlite3
import subprocess
import sys
from pathlib import Path

import pytest

from hitherto import Engine, HithertoError, LedgerError, Stuck
from hitherto.settlement.ledgers.rows import MemoryLedger, Resolution, TransactionRow
from hitherto.settlement.ledgers.sqlite import SqliteLedger
from hitherto_checker import audit
from tests.settlement.world import Actor, World

STORED = Path(__file__).with_name("stored_v1.db")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a ledger?#%.db"


def sql(path, statement):
    with contextlib.closing(sqlite3.connect(path, isolation_level=None)) as db:
        return db.execute(statement).fetchall()


def crash(engine):
    engine._manager.stop(RuntimeError())
    engine.close()


def leave_unsettled(path, world):
    """Leaves a settled keyed run, a stuck one, and an undecided transaction."""
    engine = Engine(path, tools=world.tools, backoff=0)
    engine.run(lambda: (world.send("first"), {"n": 1})[1], key="done")
    world.faults["send"] = ["lost"]
    with pytest.raises(Stuck):
        engine.run(lambda: (world.send("ann"), world.send("bob"), 2)[2], key="stuck")
    world.store["a"] = "old"
    Actor(engine)(lambda: (world.put("a", "new"), world.send("never")))
    crash(engine)


def check_recovery(path):
    world = World()
    with Engine(path, tools=world.tools) as engine:
        assert world.log == [("undo", "a", "old")]
        assert engine.run(lambda: None, key="done") == {"n": 1}
        assert [(s.epoch, s.committed, s.tool) for s in engine.stuck()] == [(2, True, "send")]
        engine.resolve(2, "not done")
        assert world.log[1:] == [("send", "ann"), ("send", "bob")]
        assert engine.run(lambda: None, key="stuck") == 2
    return world


def test_recovery_goes_on_under_the_same_keys(path, world):
    leave_unsettled(path, world)
    assert check_recovery(path).keys[:2] == [f"{world.keys[2]}-undo", world.keys[1]]


def test_a_version_1_ledger_opens_whole(path):
    """Never make this file again: it stands for what users have on their disks."""
    shutil.copy(STORED, path)
    check_recovery(path)


@pytest.mark.parametrize("stop", [crash, Engine.close])
def test_keys_never_repeat(path, world, stop):
    for count in (2, 1005, 1):
        engine = Engine(path, tools=world.tools)
        engine._manager.ledger._db.execute("PRAGMA synchronous = OFF")
        for _ in range(count):
            engine.run(lambda: world.send("ann"))
        unrecorded = Actor(engine).tx.epoch
        stop(engine)
        with Engine(path, tools=[]) as after:
            assert after.frontier("/") > unrecorded
    assert len(world.log) == 1008


def test_a_tool_that_recovery_lacks_leaves_its_transaction_stuck(path, world):
    leave_unsettled(path, world)
    with Engine(path, tools=[]) as engine:
        assert "has no reversible tool `put`" in str(engine.stuck()[1])
    with Engine(path, tools=world.tools) as engine:
        engine.resolve(3, "retry")
    assert world.store == {"a": "old"}


@pytest.mark.parametrize(("then", "now"), list(itertools.product([False, True], repeat=2)))
def test_a_promise_counts_only_if_it_held_then_and_holds_now(path, then, now):
    before, after = World(send={"idempotent": then, "tries": 1}), World(send={"idempotent": now})
    before.faults["send"] = ["lost"]
    with Engine(path, tools=before.tools) as engine, pytest.raises(Stuck):
        engine.run(lambda: before.send("ann"))
    with Engine(path, tools=after.tools) as engine, contextlib.suppress(Stuck):
        engine.resolve(1, "retry")
    assert len(after.log) == (then and now)


def test_commits_are_durable_and_few(path, world):
    with Engine(path, tools=world.tools) as engine:
        db, statements = engine._manager.ledger._db, []
        assert db.execute("SELECT * FROM pragma_journal_mode, pragma_synchronous").fetchall() == [
            ("wal", 2)
        ]
        db.set_trace_callback(statements.append)
        calls = [lambda n: world.put(n, 1), lambda n: world.stage(n, 1), world.send, world.get]
        for chosen in itertools.product(calls, repeat=3):
            statements.clear()
            with engine.transaction():
                for n, call in enumerate(chosen):
                    call(str(n))
            assert statements.count("COMMIT") == 3 - chosen.count(world.get) + 1


def test_pruning_keeps_keys_and_the_unsettled(path, world):
    leave_unsettled(path, world)
    with Engine(path, tools=world.tools, keep=10) as engine:
        for _ in range(50):
            engine.run(lambda: world.send("eve"))
        assert engine.run(lambda: None, key="done") == {"n": 1}
    [(kept, pruned)] = sql(path, "SELECT count(*), pruned FROM transactions, ledger")
    assert (kept in (11, 12), kept + pruned) == (True, 53)
    assert (
        sql(path, "SELECT * FROM calls WHERE epoch NOT IN (SELECT epoch FROM transactions)") == []
    )
    with Engine(path, tools=world.tools) as engine:
        engine.resolve(2, "not done")
    assert world.log[-1] == ("send", "bob")


def test_a_second_engine_is_refused(path, tmp_path):
    (link := tmp_path / "link").symlink_to(path)
    other = "import sys, hitherto; hitherto.Engine(sys.argv[1], tools=[])"
    with Engine(path, tools=[]) as first:
        with pytest.raises(LedgerError, match="another engine has this ledger open"):
            Engine(link, tools=[])
        done = subprocess.run([sys.executable, "-c", other, path], capture_output=True, check=False)
        assert b"another engine has this ledger open" in done.stderr
        first.run(lambda: None)
    Engine(path, tools=[]).close()


@pytest.mark.filterwarnings("ignore::ResourceWarning")
def test_a_forgotten_engine_frees_its_ledger(path):
    Engine(path, tools=[]).run(lambda: None)
    gc.collect()
    with Engine(path, tools=[]) as engine:
        assert engine.frontier("/") > 1


@pytest.mark.parametrize(
    ("harm", "says"),
    [
        (lambda p: sql(p, f"UPDATE ledger SET openings = 9, mark = '{'0' * 16}:{9:018}'"), "over"),
        (Path.unlink, "moved or deleted"),
    ],
)
def test_an_engine_whose_file_is_taken_over_or_deleted_stops(path, world, harm, says):
    with Engine(path, tools=world.tools) as engine:
        harm(path)
        with pytest.raises(LedgerError, match=says):
            engine.run(lambda: world.send("ann"))
    assert world.log == []


@pytest.mark.parametrize("open_", [lambda p: MemoryLedger(), lambda p: SqliteLedger(str(p), None)])
def test_a_decline_frees_its_run_key(path, open_):
    ledger = open_(path)
    decided = TransactionRow(1, "committing", True, None, "k", 0, 0.0, [], "1")
    ledger.write([decided])
    assert ledger.result_of("k") == "1"
    ledger.write([TransactionRow(1, "aborted", False, "declined", "k", 0, 0.0, [])])
    assert ledger.result_of("k") is None
    ledger.write([decided._replace(epoch=2, result="2")])
    assert ledger.result_of("k") == "2"
    ledger.close(None)


def test_a_pending_answer_is_displaced_by_no_other(path):
    shutil.copy(STORED, path)
    ledger, first = SqliteLedger(str(path), None), Resolution(2, "done", "first")
    assert [ledger.offer(one) for one in (first, Resolution(2, "not done", ""))] == [first] * 2
    row = ledger.unsettled()[0]

    def answered(answer):
        detail = row.calls[0].detail | {"resolutions": [{"answer": answer, "note": ""}]}
        return [row._replace(calls=[row.calls[0]._replace(detail=detail)], resolved=True)]

    with pytest.raises(LedgerError, match='the answer "done" first'):
        ledger.write(answered("not done"))
    assert (ledger.resolutions(), ledger.unsettled()[0]) == ([first], row)
    ledger.write(answered("done"))
    assert ledger.resolutions() == []
    ledger.close(None)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="no fork here")
def test_a_forked_child_cannot_use_the_engine(path):
    code = """
import os, sys, hitherto
engine = hitherto.Engine(sys.argv[1], tools=[])
if os.fork() == 0:
    with engine:
        engine.run(lambda: print("child"))
os.wait()
engine.run(lambda: print("parent"), key="k")
os._exit(sys.stdout.flush() or 0)
"""
    done = subprocess.run([sys.executable, "-c", code, path], capture_output=True, check=True)
    assert (done.stdout, b"forked from" in done.stderr) == (b"parent\n", True)
    with Engine(path, tools=[]) as engine:
        assert engine.run(lambda: 1, key="k") is None


@pytest.mark.parametrize(
    ("harm", "says"),
    [
        (lambda p: p.write_text("some notes\n" * 20), "not a ledger"),
        (lambda p: sql(p, "PRAGMA application_id = 7"), "other program's database"),
        (lambda p: sql(p, "PRAGMA user_version = 3"), "schema version 3"),
        (lambda p: p.write_bytes(p.read_bytes()[:9000]), "damaged"),
        (lambda p: sql(p, "DROP TABLE calls"), "damaged"),
        (lambda p: sql(p, "DELETE FROM calls WHERE epoch = 2 AND number = 2"), "lost a call"),
        (lambda p: sql(p, "UPDATE calls SET detail = replace(detail, 'bob', 'eve')"), "checksum"),
        (lambda p: sql(p, "UPDATE transactions SET committed = 1"), "checksum"),
        (lambda p: sql(p, "UPDATE ledger SET id = 'other'"), "checksum"),
        (lambda p: sql(p, "UPDATE ledger SET next_epoch = 2"), "behind"),
        (lambda p: sql(p, "INSERT INTO resolutions VALUES (2, 'yes', '\"\"')"), "no known answer"),
    ],
)
def test_a_bad_file_is_refused_before_any_tool_runs(path, harm, says):
    shutil.copy(STORED, path)
    harm(path)
    world = World()
    for _ in range(2):  # the second time shows that the lock was let go
        with pytest.raises(LedgerError, match=says) as raised:
            Engine(path, tools=world.tools)
    assert (raised.value.file, world.log) == (str(path), [])


def test_a_flipped_bit_is_found_or_is_harmless(tmp_path):
    clean, rng, found = STORED.read_bytes(), random.Random(1), 0
    for n, place in enumerate(rng.sample([i for i, byte in enumerate(clean) if byte], 150)):
        flipped = bytearray(clean)
        flipped[place] ^= 1 << rng.randrange(8)
        (path := tmp_path / str(n)).write_bytes(flipped)
        try:
            check_recovery(path)
        except LedgerError:
            found += 1
    assert found > 25


@pytest.mark.parametrize("name", ["missing/folder.db", "."])
def test_a_path_that_cannot_be_a_ledger(tmp_path, name):
    with pytest.raises(LedgerError, match="in a folder that exists"):
        Engine(tmp_path / name, tools=[])


@pytest.mark.parametrize("tool", ["put", "stage"])
def test_on_a_full_disk_nothing_goes_out_unrecorded(path, world, tool):
    with Engine(path, tools=world.tools) as engine:
        bystander = Actor(engine)
        bystander(world.put, "b", 1)
        engine._manager.ledger._db.execute("PRAGMA max_page_count = 1")  # no more than it has
        with pytest.raises(LedgerError, match="the disk is full"):
            engine.run(lambda: (world.send("ann"), getattr(world, tool)("a", "x" * 50_000)))
        for step in (bystander.commit, lambda: engine.run(lambda: None)):
            with pytest.raises(HithertoError, match="has stopped: the disk is full"):
                step()
    assert world.log == [("put", "b", 1)]
    Engine(path, tools=world.tools).close()
    assert world.log[1:] == [("undo", "b", None)]


def test_an_intent_without_its_before_image_is_not_undone(path, world):
    """Another transaction's commit can write the intent while the image is being taken."""
    engine = Engine(path, tools=world.tools)

    class Interrupting(dict):
        def get(self, name):
            with engine._manager.lock:
                engine._manager._flush()
                engine._manager.stop(RuntimeError())

    world.store = Interrupting(a="precious")
    with pytest.raises(LedgerError):
        engine.run(lambda: world.put("a", 1))
    engine.close()
    assert sql(path, "SELECT tool FROM calls") == [("put",)]
    Engine(path, tools=world.tools).close()
    assert (world.log, sql(path, "SELECT phase FROM transactions")) == ([], [("aborted",)])


def test_an_audit_leaves_no_file_beside_a_closed_ledger(path):
    shutil.copy(STORED, path)
    assert audit(path).stuck == 1
    assert list(path.parent.iterdir()) == [path]
