"""A server that does not answer, and poolers that cannot serve a ledger."""

import asyncio
import itertools
import threading
import types

import psycopg
import pytest

from hitherto import Aborted, Engine, LedgerError, Stuck, irreversible
from hitherto.settlement.postgres import manager
from hitherto.settlement.runtime import completion
from hitherto_checker import ledger_list
from tests.settlement.world import Background, eventually, until

pytestmark = pytest.mark.server


@pytest.fixture
def server(monkeypatch):
    """While it is frozen, every statement of an engine waits, as for a stopped process."""
    running, met, real = threading.Event(), threading.Event(), psycopg.Cursor.execute
    running.set()

    def execute(cursor, *given, **options):
        if threading.current_thread().name == "hitherto-io" and not running.is_set():
            met.set()
            assert running.wait(60)
        return real(cursor, *given, **options)

    def freeze():
        monkeypatch.setattr(completion, "_GRACE", 0.05)
        running.clear()

    def thaw():
        monkeypatch.setattr(completion, "_GRACE", 60)
        running.set()

    monkeypatch.setattr(psycopg.Cursor, "execute", execute)
    yield types.SimpleNamespace(freeze=freeze, thaw=thaw, met=met)
    running.set()


def shorten(engine):
    """Its first steps have had all the time that they need."""
    with engine._manager.lock:
        for ctx in engine._manager.contexts.values():
            ctx.deadline = ctx.clock() + 0.2


def test_a_transaction_that_cannot_begin_ends_at_its_timeout(world, join, url, server, caplog):
    engine = join()
    server.freeze()
    with pytest.raises(Aborted, match=r"\(timed out\): the server has not answered"):
        engine.run(lambda: world.send("never"), timeout=0.1)
    assert "the server has not answered" in caplog.text
    server.thaw()
    engine.run(lambda: world.send("ann"))
    assert (world.log, ledger_list(url).unsettled) == ([("send", "ann")], 0)


def test_an_open_transaction_is_undone_when_the_server_is_back(world, join, server):
    engine = join()

    def work():
        world.put("a", 1)
        server.freeze(), shorten(engine)
        world.put("b", 1)

    with pytest.raises(Aborted, match="timed out"):
        engine.run(work)
    server.thaw()
    eventually(lambda: not engine._manager.contexts)
    assert world.log == [("put", "a", 1), ("undo", "a", None)]


def test_a_commit_that_is_in_flight_is_not_called_an_abort(world, join, server):
    engine = join()

    def work():
        world.send("ann")
        server.freeze(), shorten(engine)
        return "first"

    with pytest.raises(LedgerError, match="transaction 1 may have committed"):
        engine.run(work, key="k")
    server.thaw()
    assert (engine.run(work, key="k"), world.log) == ("first", [("send", "ann")])


def test_a_decided_transaction_is_finished_when_the_server_is_back(world, join, server):
    @irreversible("x")
    def last_straw():
        engine._manager.timeout = 0.1
        server.freeze()

    engine = join([last_straw, *world.tools])
    with pytest.raises(Stuck, match="committed, but the server has not answered") as raised:
        engine.run(lambda: (last_straw(), world.send("ann")))
    assert (raised.value.committed, world.log) == (True, [])
    server.thaw()
    eventually(lambda: world.log == [("send", "ann")])


def test_an_event_loop_goes_on_and_can_cancel(world, join, server):
    engine = join()

    async def main():
        server.freeze()
        tasks = [
            asyncio.create_task(engine.arun(lambda n=n: world.asend(str(n)))) for n in range(3)
        ]
        await until(lambda: server.met.is_set() and len(engine._manager._beginning) == 3)
        tasks[0].cancel()
        with pytest.raises(asyncio.CancelledError):
            await tasks[0]
        server.thaw()
        await asyncio.gather(*tasks[1:])

    asyncio.run(main())
    assert sorted(world.log) == [("send", "1"), ("send", "2")]


def test_a_plain_call_does_not_hold_the_loop_for_the_server(world, join, server):
    engine, attempts = join(), itertools.count()

    def work():
        if next(attempts) == 0:
            server.freeze()
            asyncio.get_running_loop().call_soon(server.thaw)
        world.put("a", 1)

    asyncio.run(engine.arun(work))
    assert (next(attempts), world.log) == (2, [("put", "a", 1)])


def test_a_silence_is_logged_while_callers_still_wait(world, join, server, caplog, monkeypatch):
    monkeypatch.setattr(manager, "_LONG_SILENCE", 0.05)
    engine = join()
    server.freeze()
    block = Background(engine.run, lambda: world.send("ann"))
    eventually(lambda: "the server has not answered" in caplog.text)
    server.thaw()
    block.result()
    assert world.log == [("send", "ann")]


def test_opening_asking_and_closing_end_too(join, url, server):
    engine = join()
    engine._manager.timeout = 0.1
    server.freeze()
    for step in (engine.stuck, lambda: Engine(url, tools=[], timeout=0.1)):
        with pytest.raises(LedgerError, match="has not answered"):
            step()
    engine.close()


class Pooled:
    """A client of a pool, whose `choose` gives the backend for each statement."""

    info = types.SimpleNamespace(backend_pid=0)

    def __init__(self, choose, statements):
        self._choose, self._statements = choose, statements

    def execute(self, statement, **options):
        self._statements.append(statement)
        return self._choose().execute(statement, **options)

    def close(self):
        pass

    def __enter__(self):
        return self

    def __exit__(self, *_):
        pass


@pytest.mark.parametrize("backends", [1, 2, 3])
def test_a_pooler_in_transaction_mode_is_refused_before_anything_is_set(url, monkeypatch, backends):
    pool = [psycopg.connect(url.partition("?")[0], autocommit=True) for _ in range(backends)]
    turns, statements = itertools.cycle(pool), []
    monkeypatch.setattr(psycopg, "connect", lambda **_: Pooled(turns.__next__, statements))
    for use in (lambda: Engine(url, tools=[]), lambda: ledger_list(url)):
        with pytest.raises(LedgerError, match="pooler in transaction"):
            use()
    assert set(statements) == {"SELECT pg_backend_pid()"}
    for connection in pool:
        connection.close()


def test_a_pooler_in_session_mode_serves(world, join, monkeypatch):
    monkeypatch.setattr(psycopg.ConnectionInfo, "backend_pid", 0)
    join().run(lambda: world.send("ann"))
    assert world.log == [("send", "ann")]
