import asyncio
import contextvars
import threading

import pytest

from hitherto import Aborted, HithertoError, Transaction, irreversible, reversible
from tests.settlement.world import Actor, Background, eventually, until, waiting


def test_async_tools_and_gates(world, engine):
    async def gate():
        return world.store == {"a": 1}

    async def main():
        async with engine.transaction() as tx:
            await world.aput("a", 1)
            sent = await world.asend("ann")
            tx.require(gate)
        return sent.result

    assert asyncio.run(main()) == "sent to ann"


def test_run_and_speculate_refuse_awaitables(world, engine):
    async def work():
        await world.asend("ann")

    with pytest.raises(HithertoError, match="arun"):
        engine.run(work)
    with pytest.raises(HithertoError, match="aspeculate"):
        engine.speculate([work], choose=lambda results: 0)


def test_a_call_that_was_never_awaited_aborts(world, engine):
    async def work():
        await world.asend("ann")
        world.astage("a", 1).close()

    with pytest.raises(Aborted, match="never awaited"):
        asyncio.run(engine.arun(work))
    assert world.log == []


def test_conflicting_parallel_calls_run_in_call_order(world, engine):
    async def work():
        return await asyncio.gather(world.aput("a", 1), world.aget("a"), world.aput("a", 2))

    assert (asyncio.run(engine.arun(work)), world.store) == ([None, 1, None], {"a": 2})


@pytest.mark.parametrize("fails", [False, True])
def test_the_end_of_a_block_waits_for_calls_in_flight(open_engine, fails):
    log, entered, go = [], threading.Event(), threading.Event()

    @reversible("x", undo=lambda call: log.append("undone"))
    def slow():
        entered.set()
        assert go.wait(60)
        log.append("done")

    engine = open_engine([slow])
    owner = Actor(engine)
    call = Background(owner(contextvars.copy_context).run, slow)
    assert entered.wait(60)
    end = Background(owner.abort if fails else owner.commit)
    eventually(lambda: engine._manager.contexts[1].tx.phase != "open")
    assert end.is_alive()
    go.set()
    call.result(), end.result()
    assert log == ["done", "undone"][: 1 + fails]


def test_a_call_after_the_seal_aborts_what_is_undecided(world, engine):
    first, second = Actor(engine, writes="mail"), Actor(engine)
    second(world.send, "ann")
    stray = second(contextvars.copy_context)
    end = Background(second.commit)
    eventually(lambda: waiting(engine) == [2])
    for step in (lambda: stray.run(world.put, "a", 1), end.result):
        with pytest.raises(Aborted, match="refused"):
            step()
    stray = first(contextvars.copy_context)
    first.commit()
    with pytest.raises(Aborted, match="had committed"):
        stray.run(world.send, "bob")
    assert world.log == []


def test_a_cancelled_waiter_is_undone_and_later_ones_go_on(world, engine):
    async def work(n):
        await world.aput(f"own{n}", 1), await world.aput("shared", n)

    async def main():
        first = Actor(engine, writes="store/shared")
        tasks = [asyncio.create_task(engine.arun(lambda n=n: work(n))) for n in (1, 2)]
        await until(lambda: len(waiting(engine)) == 2)
        tasks[0].cancel()
        with pytest.raises(asyncio.CancelledError):
            await tasks[0]
        assert world.store == {"own2": 1}
        first.commit()
        await tasks[1]

    asyncio.run(main())
    assert world.store == {"own2": 1, "shared": 2}


def test_cancellation_does_not_reach_a_release(open_engine):
    log = []

    @irreversible("x")
    async def send(n):
        log.append(("begun", n))
        for _ in range(9):
            await asyncio.sleep(0)
        log.append(("sent", n))

    async def main():
        engine = open_engine([send])
        tx = engine.transaction()

        async def work():
            async with tx:
                await asyncio.gather(send(1), send(2))
            await asyncio.Event().wait()

        task = asyncio.create_task(work())
        await until(lambda: log)
        while not task.done():
            task.cancel()
            await asyncio.sleep(0)
        assert (task.cancelled(), tx.committed) == (True, True)

    asyncio.run(main())
    assert log == [("begun", 1), ("sent", 1), ("begun", 2), ("sent", 2)]


def test_a_plain_tool_does_not_block_the_loop_that_it_waits_for(world, engine):
    async def work(n):
        world.put("a", n)
        await asyncio.sleep(0)

    async def block(n, **options):
        async with engine.transaction(**options):
            await work(n)

    async def main():
        outcomes = await asyncio.gather(block(1), block(2), return_exceptions=True)
        assert "would block the event loop" in str(outcomes[1])
        await asyncio.gather(*(block(n, writes="store/a", wait=True) for n in (3, 4)))
        await asyncio.gather(*(engine.arun(lambda n=n: work(n)) for n in (5, 6, 7)))

    asyncio.run(main())
    assert [entry[2] for entry in world.log] == [1, 3, 4, 5, 6, 7]


def test_a_thread_wakes_a_task(world, engine):
    first = Actor(engine)
    first(world.stage, "a", 1)
    later = Background(lambda: asyncio.run(engine.arun(lambda: world.aget("a"), reads="store")))
    eventually(lambda: waiting(engine) == [2])
    first.commit()
    assert later.result() == 1


def expire(engine, epoch):
    """Brings a deadline forward, so that no test depends on how long its first steps take."""
    manager = engine._manager
    with manager.lock:
        ctx = manager.contexts[epoch]
        ctx.deadline = ctx.clock()
        manager.watchdog.call_by(ctx.deadline)


def test_an_absent_owner_is_undone_at_its_deadline(world, engine):
    absent = Actor(engine)
    absent(world.put, "a", 1), absent(world.send, "ann")
    later = Background(engine.run, lambda: world.put("a", 2))
    eventually(lambda: waiting(engine) == [2])
    expire(engine, 1)
    later.result()
    with pytest.raises(Aborted, match="timed out"):
        absent.commit()
    assert world.log == [("put", "a", 1), ("undo", "a", None), ("put", "a", 2)]


def test_a_timeout_names_what_was_waited_for(world, engine):
    first, second = Actor(engine, writes="store"), Actor(engine)
    call = Background(second, world.put, "a", 1)
    eventually(lambda: waiting(engine) == [2])
    expire(engine, 2)
    for step in (call.result, second.commit):
        with pytest.raises(Aborted, match="waited for transaction 1, which has not settled"):
            step()
    first.commit()


def test_a_hung_async_tool_or_gate_ends_at_the_deadline(world, open_engine):
    hang = reversible("x", undo=lambda call: None, name="hang")(asyncio.Event().wait)
    engine = open_engine([hang, *world.tools])

    async def gated():
        await world.asend("ann")
        Transaction.current().require(asyncio.Event().wait)

    for work in (hang, gated):
        with pytest.raises(Aborted, match="timed out"):
            asyncio.run(engine.arun(work, timeout=0.02))
    assert world.log == []
