"""Ctrl-C and cancellation, at every instant, and blocks that a generator leaves open."""

import asyncio
import contextlib
import contextvars
import gc
import itertools
import signal
import sys
import threading

import pytest

from hitherto import Aborted, Engine, HithertoError, Transaction, irreversible
from hitherto.settlement.runtime import drivers
from tests.settlement.world import World, eventually, until


@pytest.fixture(autouse=True)
def _no_relay(monkeypatch):
    """A test that feigns a crash never leaves its transaction, whose relay then stays in place."""
    monkeypatch.setattr(drivers, "_users", 0)
    signal.signal(signal.SIGINT, signal.default_int_handler)


@contextlib.contextmanager
def signal_at(instant, number=signal.SIGINT):
    """Calls the handler as Python would, at one of the places where Python looks for signals."""
    count, came = itertools.count(), []

    def profile(block, event, _):
        resumed = event == "call" and block.f_lasti > 8 and block.f_code.co_flags & 0x80
        if event in ("call", "c_return") and not resumed and next(count) == instant:
            came.append(True)
            signal.getsignal(number)(number, block)

    gc.disable()  # Python drops what is raised in a finalizer, and other tests leave garbage
    sys.setprofile(profile)
    try:
        yield came
    finally:
        sys.setprofile(None)
        gc.enable()


def by_run(engine, work):
    engine.run(work, key="k")


def by_block(engine, work):
    with engine.transaction() as tx:
        tx.require(lambda: True)
        with engine.transaction():
            work()


def by_abort(engine, work):
    with contextlib.suppress(ZeroDivisionError), engine.transaction():
        work(), 1 / 0


# An interruption of a frame that has only just been made is reported as if it had never run.
@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize("way", [by_run, by_block, by_abort])
def test_one_ctrl_c_at_any_instant_leaves_the_transaction_whole(way, monkeypatch):
    endings = set()
    monkeypatch.setattr(drivers, "_users", 0)  # tests of crashes leave blocks open
    signal.signal(signal.SIGINT, signal.default_int_handler)
    for instant in itertools.count():
        world = World()
        engine = Engine(":memory:", tools=world.tools, backoff=0, timeout=60)
        heard = None

        def interrupted(world=world, engine=engine, instant=instant):
            with signal_at(instant) as came:
                way(engine, lambda: (world.put("a", 1), world.send("ann"), None)[2])
                sys.setprofile(None)
            return came

        context = contextvars.Context()
        try:
            came = context.run(interrupted)
        except KeyboardInterrupt as interrupt:
            came, heard = True, interrupt
        if not came:
            break
        assert heard, f"it was lost at instant {instant}"
        committed = ("send", "ann") in world.log
        assert (world.store == {"a": 1}, engine._manager.contexts) == (committed, {}), instant
        assert committed or not getattr(heard, "__notes__", None), instant
        context.run(engine.run, lambda world=world: world.send("bob"))
        assert world.log[-1] == ("send", "bob"), instant
        assert signal.getsignal(signal.SIGINT) is signal.default_int_handler, instant
        endings.add(committed)
        engine.close()
    gc.collect()
    assert instant > 200
    assert endings == {False, way is not by_abort}


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_during_a_release_is_raised_after_the_releases(open_engine, number):
    sent = []

    @irreversible("mail")
    def send(n):
        if n == 1:
            signal.raise_signal(number)
        sent.append(n)

    engine, before = open_engine([send]), signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    try:
        with pytest.raises((KeyboardInterrupt, SystemExit)) as raised:
            engine.run(lambda: (send(1), send(2)))
    finally:
        signal.signal(signal.SIGTERM, before)
    assert (sent, engine.stuck()) == ([1, 2], [])
    assert raised.value.__notes__ == ["transaction 1 had committed, and was finished first"]


def test_a_second_ctrl_c_does_not_wait_for_the_release(open_engine):
    @irreversible("mail")
    def send():
        signal.raise_signal(signal.SIGINT)
        signal.raise_signal(signal.SIGINT)
        pytest.fail("the release went on")

    engine = open_engine([send])
    with pytest.raises(KeyboardInterrupt):
        engine.run(send)
    eventually(engine.stuck)
    engine.run(lambda: None)


def test_ctrl_c_ends_a_wait_for_an_earlier_transaction(world, engine):
    def press():
        eventually(lambda: any(ctx.tx.blockers for ctx in list(engine._manager.contexts.values())))
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    with engine.transaction(writes="mail"):
        threading.Thread(target=press).start()
        with pytest.raises(KeyboardInterrupt):
            contextvars.Context().run(engine.run, lambda: (world.put("a", 1), world.send("ann")))
    assert world.log == [("put", "a", 1), ("undo", "a", None)]


@pytest.fixture
def paying(open_engine):
    """An engine whose payment calls `midway`, and then takes some turns of the loop."""

    def make(midway):
        paid = []

        @irreversible("account")
        async def pay():
            midway()
            for _ in range(5):
                await asyncio.sleep(0)
            paid.append(1)

        async def order():
            await pay()
            return "ordered"

        engine = open_engine([pay])
        return (lambda: engine.arun(order)), paid

    return make


def test_a_timeout_after_the_decision_lets_the_result_through(paying):
    async def main():
        order, paid = paying(lambda: limit.reschedule(0))
        async with asyncio.timeout(None) as limit:
            result = await order()
        await asyncio.sleep(0)
        await asyncio.sleep(0)
        return result, paid, limit.expired()

    assert asyncio.run(main()) == ("ordered", [1], True)


def test_a_timeout_after_the_decision_still_stops_what_follows(paying):
    async def main():
        order, paid = paying(lambda: limit.expired() or limit.reschedule(0))
        results = []
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(None) as limit:
                for _ in range(3):
                    results.append(await order())
        return results, paid

    assert asyncio.run(main()) == (["ordered"], [1])


@pytest.mark.parametrize("through_a_task", [False, True])
def test_a_cancellation_after_the_decision_comes_at_the_next_await(paying, through_a_task):
    async def main():
        order, paid = paying(lambda: worker.cancel())
        results = []

        async def work():
            results.append(await (asyncio.create_task(order()) if through_a_task else order()))
            await asyncio.Event().wait()

        worker = asyncio.create_task(work())
        await until(worker.done)
        return worker.cancelled(), results, paid

    assert asyncio.run(main()) == (True, ["ordered"], [1])


def test_asyncio_run_still_raises_a_ctrl_c_that_came_after_the_decision(paying):
    order, paid = paying(lambda: signal.raise_signal(signal.SIGINT))
    with pytest.raises(KeyboardInterrupt):
        asyncio.run(order())
    assert paid == [1]


def test_a_generators_consumer_cannot_join_its_transaction(world, engine):
    def stream():
        with engine.transaction():
            world.put("a", 1)
            yield
            with engine.transaction():
                world.send("ann")
            yield

    items = stream()
    next(items)
    for joining in (lambda: engine.run(lambda: None), lambda: world.send("bob")):
        with pytest.raises(HithertoError, match="`stream` is suspended inside transaction 1"):
            joining()
    assert list(items) == [None]
    engine.run(lambda: world.send("eve"))
    assert world.log == [("put", "a", 1), ("send", "ann"), ("send", "eve")]


def test_an_async_generator_is_suspended_only_at_a_yield(world, engine):
    async def stream():
        async with engine.transaction():
            await asyncio.create_task(engine.arun(lambda: world.asend("ann")))
            producer = asyncio.create_task(asyncio.to_thread(world.send, "bob"))
            yield producer

    async def main():
        async for producer in stream():
            await producer
            with pytest.raises(HithertoError, match="is suspended"):
                await asyncio.create_task(engine.arun(lambda: world.asend("eve")))

    asyncio.run(main())
    assert world.log == [("send", "ann"), ("send", "bob")]


def test_a_context_manager_may_yield_to_its_block(world, engine):
    @contextlib.contextmanager
    def unit():
        with engine.transaction():
            yield

    def stream():
        with contextlib.ExitStack() as stack:
            stack.enter_context(unit())
            engine.run(lambda: world.send("ann"))
            yield

    for _ in stream():
        with pytest.raises(HithertoError, match="`stream` is suspended"):
            engine.run(lambda: None)
    assert world.log == [("send", "ann")]


@pytest.mark.parametrize("locked", [False, True])
def test_a_generator_that_is_collected_disturbs_no_other_block(world, engine, locked):
    def stream():
        with engine.transaction():
            world.put("a", 1)
            yield

    items = stream()
    contextvars.Context().run(next, items)
    with engine.transaction() as tx:
        with engine._manager.lock if locked else contextlib.nullcontext():
            items.close()
        assert Transaction.current().epoch == tx.epoch
        world.send("ann")
    eventually(lambda: not engine._manager.contexts)
    assert (world.store, ("send", "ann") in world.log) == ({}, True)


def test_a_call_outside_any_transaction_is_logged(world, engine, caplog):
    with pytest.raises(HithertoError):
        world.send("ann")
    assert "`send` was called outside a transaction" in caplog.text
    stray = engine.run(contextvars.copy_context)
    with pytest.raises(Aborted):
        stray.run(world.send, "bob")
    assert "`send` on mail/bob was refused" in caplog.text


def test_a_closed_engine_keeps_its_ledger_until_its_last_call_returns(tmp_path):
    path, log = tmp_path / "ledger.db", []

    async def main():
        go = asyncio.Event()

        @irreversible("x", idempotent=True)
        async def send():
            log.append("begun")
            await (asyncio.sleep(0) if len(log) > 1 else go.wait())

        engine = Engine(path, tools=[send])
        task = asyncio.create_task(engine.arun(send))
        await until(lambda: log)
        engine.close()
        with pytest.raises(HithertoError, match="another engine has this ledger"):
            Engine(path, tools=[send])
        go.set()
        await asyncio.gather(task, return_exceptions=True)
        await until(lambda: engine._manager._released and not engine._manager.lock.locked())
        await (await Engine.aopen(path, tools=[send])).aclose()

    asyncio.run(main())
    assert log == ["begun", "begun"]


def test_a_transaction_that_outlasts_asyncio_run_leaves_no_handler_of_its(engine):
    async def main():
        inside = asyncio.Event()
        task = asyncio.create_task(engine.arun(lambda: inside.set() or asyncio.Event().wait()))
        await inside.wait()
        return task

    assert asyncio.run(main()).cancelled()
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
