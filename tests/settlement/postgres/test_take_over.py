"""Owners that die or are paused, and a server that goes away."""

import asyncio
import shutil
import threading

import psycopg
import pytest

from benchmarks import cluster_faults
from hitherto import Aborted, Call, Engine, LedgerError, Stuck, irreversible
from hitherto.settlement.postgres import manager, schema
from hitherto.settlement.runtime import completion
from hitherto_checker import audit, ledger_list, ledger_show
from hitherto_checker.servers.postgres import PostgresServer
from tests.settlement.postgres.conftest import deafen, die, end_lease, evict, save, sql
from tests.settlement.world import Actor, Background, World, eventually, waiting

pytestmark = pytest.mark.server


def settled(url):
    eventually(lambda: not ledger_list(url).unsettled)


def halt_in(world, what):
    """The next such call waits, before it lands, until it is let go."""
    entered, go, land = threading.Event(), threading.Event(), world.land

    def halting(kind, *rest):
        if kind == what and not entered.is_set():
            entered.set()
            assert go.wait(60)
        land(kind, *rest)

    world.land = halting
    return entered, go


def test_a_lease_that_runs_out_has_the_undecided_undone(world, join, url):
    owner = join(lease=0.5)
    Actor(owner)(lambda: (world.put("a", 1), world.send("never")))
    die(owner)
    join().run(lambda: world.put("a", 2))
    assert world.log == [("put", "a", 1), ("undo", "a", None), ("put", "a", 2)]
    assert (ledger_show(url, 1).reason, audit(url).result) == ("crashed", "holds")


def test_a_busy_owner_keeps_its_lease(world, join, url):
    Actor(join(lease=2))
    [(first,)] = sql(url, "SELECT expires FROM members")
    eventually(lambda: sql(url, "SELECT 1 FROM members WHERE expires > %s + lease", first))


def test_opening_finishes_what_the_dead_have_left_on_the_running_loop(world, join, url):
    owner = join()
    asyncio.run(asyncio.wait_for(owner.arun(lambda: world.aput("a", 1)), 60))
    Actor(owner)(world.put, "a", 2)
    die(owner), end_lease(url, owner)

    async def main():
        async with await Engine.aopen(url, tools=world.tools):
            assert world.store == {"a": 1}

    asyncio.run(main())


def test_an_engine_that_has_stopped_hands_over_when_it_is_closed(world, join):
    owner, heir = join(), join()
    Actor(owner)(world.put, "a", 1)
    die(owner), owner.close()
    assert heir.run(lambda: world.get("a"), reads="store") is None


@pytest.mark.parametrize("promise", ["idempotent", "lookup"])
def test_a_paused_owner_is_fenced_and_its_call_in_flight_lands_once(join, url, promise):
    world = World(send={promise: True})
    owner, _ = join(world.tools), join(world.tools)
    entered, go = halt_in(world, "send")
    deafen(owner)
    block = Background(owner.run, lambda: (world.send("ann"), world.send("bob")))
    assert entered.wait(60)
    evict(url, owner), settled(url)
    go.set()
    with pytest.raises(Stuck, match="lost its lease") as raised:
        block.result()
    assert raised.value.committed
    assert world.log == [("send", "ann"), ("send", "bob")]
    assert world.keys == [*world.keys[:2], world.keys[0]]
    owner.run(lambda: world.send("eve"))
    assert audit(url).order == ["T1", "T2"]


def test_a_call_in_flight_with_no_promise_is_stuck_and_never_repeated(world, join, url):
    owner, heir = join(), join()
    entered, go = halt_in(world, "send")
    block = Background(owner.run, lambda: world.send("ann"))
    assert entered.wait(60)
    evict(url, owner)
    eventually(heir.stuck)
    go.set()
    block.join()
    assert "may or may not have happened" in owner.stuck()[0].message
    assert len(world.keys) == 1


def test_a_release_that_its_dead_owner_never_heard_of_is_simply_made(world, join, url):
    other, owner = join(), join()
    first = Actor(other, writes="mail")
    block = Background(owner.run, lambda: world.send("ann"))
    eventually(lambda: waiting(owner) == [2])
    die(owner), block.join()
    first.commit()
    evict(url, owner), settled(url)
    assert (world.log, len(world.keys)) == ([("send", "ann")], 1)


def test_a_release_that_another_process_has_let_go_is_in_doubt_once_started(world, join, url):
    other, owner = join(), join()
    deafen(owner)
    entered, go = halt_in(world, "send")
    first = Actor(other, writes="mail")
    block = Background(owner.run, lambda: world.send("ann"))
    eventually(lambda: waiting(owner) == [2])
    first.commit()
    owner.frontier("/")  # it reads of its job, and appends nothing
    assert entered.wait(60)
    evict(url, owner)
    eventually(other.stuck)
    go.set(), block.join()
    assert len(world.keys) == 1


@pytest.mark.parametrize("then", ["commit", "call"])
def test_a_fenced_owner_decides_and_starts_nothing(world, join, url, then):
    owner, _ = join(), join()
    deafen(owner)
    block = Actor(owner)
    block(world.put, "a", 1), block(world.send, "ann")
    evict(url, owner)
    with pytest.raises(Aborted, match="lost its lease") as raised:
        block.commit() if then == "commit" else block(world.put, "b", 1)
    settled(url)
    assert (raised.value.reason, block.tx.committed) == ("crashed", False)
    assert world.log == [("put", "a", 1), ("undo", "a", None)]


def test_a_job_is_not_started_once_the_lease_has_run_out(join, url, monkeypatch):
    world = World(send={"idempotent": True})
    owner, _ = join(world.tools), join(world.tools)
    deafen(owner)

    async def pause(manager, *_):
        if manager is owner._manager:
            evict(url, owner), settled(url)
            manager.ledger.renewed_at -= 3600

    monkeypatch.setattr(completion, "back_off", pause)
    world.faults["send"] = ["not done"]
    with pytest.raises(Stuck, match="lost its lease"):
        owner.run(lambda: world.send("ann"))
    assert (len(world.keys), len(world.log)) == (2, 1)


def test_attempts_rise_across_processes(join, url):
    attempts, entered, go = [], threading.Event(), threading.Event()

    @irreversible("x", idempotent=True)
    def send():
        attempts.append(Call.current().attempt)
        if not entered.is_set():
            entered.set(), go.wait(60)

    owner, _ = join([send]), join([send])
    block = Background(owner.run, send)
    assert entered.wait(60)
    evict(url, owner), settled(url), go.set(), block.join()
    assert len(attempts) == 2
    assert attempts[0] < attempts[1]


def test_a_promise_must_hold_for_the_heir_too(join, url):
    bold, careful = World(send={"idempotent": True}), World()
    owner, heir = join(bold.tools), join(careful.tools)
    deafen(owner)
    entered, go = halt_in(bold, "send")
    block = Background(owner.run, lambda: bold.send("ann"))
    assert entered.wait(60)
    evict(url, owner)
    eventually(heir.stuck)
    go.set(), block.join()
    assert careful.keys == []


def test_only_a_process_with_the_tools_takes_over_until_time_is_up(world, join, url, caplog):
    owner, stranger = join(), join([])
    Actor(owner)(world.put, "a", 1)
    die(owner), evict(url, owner)
    eventually(lambda: "waits for a process with the tool `put`" in caplog.text)
    assert stranger.stuck() == []
    stranger._manager.timeout = 0.01
    eventually(stranger.stuck)
    assert "has no reversible tool `put`" in stranger.stuck()[0].message
    join().resolve(1, "retry")
    assert world.store == {}


def test_an_owner_whose_row_was_deleted_is_evicted(world, join, url):
    block = Actor(join())
    block(world.put, "a", 1)
    sql(url, "DELETE FROM members")
    with pytest.raises((LedgerError, Aborted), match="lost its lease"):
        block.commit()
    settled(url)
    assert world.store == {}


def test_an_owner_that_the_log_has_left_behind_does_not_guess(world, join, url, monkeypatch):
    spare = schema._FUNCTIONS.replace(f"- {schema.SPARE_LINES}", "- 0")
    monkeypatch.setattr(schema, "_FUNCTIONS", spare)
    owner, heir = join(), join()
    deafen(owner)
    block = Actor(owner)
    block(world.put, "a", 1)
    evict(url, owner), settled(url), heir.close()
    with pytest.raises(LedgerError, match="transaction 1 may have committed"):
        block.commit()
    owner.run(lambda: world.put("a", 2))
    assert world.store == {"a": 2}


@pytest.mark.parametrize("lands", [False, True])
def test_every_statement_may_lose_its_connection_once(world, join, url, monkeypatch, lands):
    engine, real, turns = join(), psycopg.Cursor.execute, []

    def cut(cursor, query, values=None, **options):
        if cursor.connection is engine._manager.ledger.link.db and options.get("prepare"):
            turns.append(query)
            if len(turns) % 2:
                if lands:
                    real(cursor, query, values, **options)
                cursor.connection.close()
                raise psycopg.OperationalError("cut")
        return real(cursor, query, values, **options)

    with monkeypatch.context() as patch:
        patch.setattr(psycopg.Cursor, "execute", cut)
        for _ in range(2):
            engine.run(lambda: (world.put("a", 1), world.send("ann"), 5)[2], key="k")
        save(engine)
    assert (len(world.keys), engine.frontier("/"), audit(url).committed) == (2, 2, 1)


@pytest.fixture(scope="module")
def own_server():
    with PostgresServer() as server:
        yield server


@pytest.mark.parametrize("crash", [False, True])
def test_transactions_go_on_through_a_restart(world, join, own_server, crash):
    url = f"{own_server.url}?schema=restart_{int(crash)}"
    one, two = join(ledger=url), join(ledger=url)
    first = Actor(one)
    first(world.put, "a", 1)
    later = Background(two.run, lambda: world.put("a", 2))
    eventually(lambda: waiting(two) == [2])
    own_server.stop(crash=crash)
    ending = Background(first.commit)
    own_server.start()
    ending.result(), later.result()
    assert world.log == [("put", "a", 1), ("put", "a", 2)]


def test_an_engine_stops_if_the_server_stays_away(world, join, own_server, monkeypatch):
    monkeypatch.setattr(manager, "_LEAST_PATIENCE", 0)
    engine = join(ledger=own_server.url, timeout=0.3)
    own_server.stop()
    try:
        with pytest.raises(LedgerError, match="PostgreSQL"):
            engine.run(lambda: world.put("a", 1))
    finally:
        own_server.start()
    with pytest.raises(LedgerError, match="has stopped"):
        engine.run(lambda: None)
    assert world.log == []


def test_a_running_engine_stops_if_the_server_goes_back_in_time(world, join, own_server):
    url, data = f"{own_server.url}?schema=restored", own_server.folder / "data"
    deafen(engine := join(ledger=url))
    own_server.stop()
    shutil.copytree(data, backup := data.with_name("backup"))
    for path in (backup, *backup.rglob("*")):
        shutil.chown(path, data.stat().st_uid, data.stat().st_gid)
    own_server.start()
    engine.run(lambda: world.send("ann"))
    own_server.stop()
    shutil.rmtree(data), backup.rename(data)
    own_server.start()
    other = join(ledger=url)
    for _ in range(5):  # so that the log is longer than it was
        other.run(lambda: None)
    with pytest.raises(LedgerError, match="restored from a backup"):
        engine.run(lambda: world.send("bob"))
    assert len(world.keys) == 1


def test_four_processes_transfer_through_kills_pauses_and_restarts():
    outcome = cluster_faults.run(200, seed=7, rounds=1)
    assert outcome.violations == []
    assert outcome.counts["committed"] == 200
    assert outcome.counts["aborted as vetoed"] >= 10
    assert outcome.counts["calls that came late"] == 2
    assert min(outcome.counts["calls dropped by key"], outcome.counts["calls in doubt"]) >= 2
