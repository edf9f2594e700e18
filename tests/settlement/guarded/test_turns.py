"""Waiting for a run's turn: in order, and until a cancellation or Ctrl-C."""

import asyncio
import contextlib
import contextvars
import functools
import gc
import itertools
import signal
import sys
import threading
import time

import pytest

from hitherto import Aborted, Denied, Engine, Guards, irreversible
from hitherto.settlement.embedding import EngineHandle, LoopDriver, Run, Utterance, unwrap
from hitherto.settlement.runtime import drivers, transactions
from hitherto.settlement.runtime.runs import Enforcer
from hitherto.settlement.runtime.turns import Turn
from tests.settlement.guarded.shop import ONCE, QUIET, Shop
from tests.settlement.runtime.test_interruptions import signal_at
from tests.settlement.world import Actor, Background, eventually, until, waiting


async def lazily(engine, function, **more):
    """As a workflow's action, which takes its turn at its first call."""
    run = Run("r", declared=False, **more)
    return unwrap(await EngineHandle.of(engine).run(function, LoopDriver(), run=run))


@contextlib.asynccontextmanager
async def turn_held(engine):
    """By another task, which commits when the event that this gives is set."""
    has_it, let_go = asyncio.Event(), asyncio.Event()

    async def hold():
        async with engine.transaction(run="r"):
            has_it.set()
            await let_go.wait()

    holder = asyncio.create_task(hold())
    await has_it.wait()
    try:
        yield let_go
    finally:
        let_go.set()
        await holder


@pytest.fixture
def sending(open_engine):
    @irreversible("mail")
    async def send(n):
        sent.append(n)

    sent = []
    return open_engine([send], guards=Guards.parse("invariant a: true")), send, sent


def test_calls_that_wait_for_the_turn_keep_their_order(sending):
    engine, send, sent = sending

    async def block(let_go):
        calls = []
        for n in range(24):  # some before the turn has come, and some just after
            calls.append(asyncio.create_task(send(n)))
            await asyncio.sleep(0)
            if n == 8:
                let_go.set()
        await asyncio.gather(*calls)

    async def main():
        async with turn_held(engine) as let_go:
            await lazily(engine, lambda: block(let_go))

    asyncio.run(main())
    assert sent == list(range(24))


def test_no_call_is_judged_before_the_run_has_heard_the_user(shop, open_engine):
    engine = shop.open(open_engine, 'invariant a at Assistant: not @User(text == "stop")')
    others = []

    def said():
        others.append(Background(contextvars.copy_context().run, shop.mail))
        eventually(lambda: not others[0].is_alive() or len(turn().queue) == 2)
        yield Utterance("1", True, "stop")

    def turn():
        return transactions.current.get().turn

    def block():
        for call in (shop.mail, lambda: others[0].result()):
            with pytest.raises(Denied):
                call()

    asyncio.run(lazily(engine, block, said=said))
    assert shop.log == []


def test_a_block_does_not_commit_without_a_call_that_waits_for_the_turn(sending):
    engine, send, sent = sending
    calls = []

    async def block(let_go):
        calls.append(asyncio.create_task(send(1)))
        await asyncio.sleep(0)
        let_go.set()

    async def main():
        async with turn_held(engine) as let_go:
            with pytest.raises(Aborted, match="while a call waited for its run's turn"):
                await lazily(engine, lambda: block(let_go))
        await asyncio.gather(*calls, return_exceptions=True)

    asyncio.run(main())
    assert sent == []


def test_a_retry_takes_the_turn_first_so_that_a_plain_tool_need_not_wait(shop, open_engine):
    @irreversible("post")
    async def send():
        pass

    async def plain():
        shop.refund(1)

    async def block(let_go):
        let_go.set()
        await asyncio.gather(send(), plain())

    async def main():
        async with turn_held(engine) as let_go:
            await lazily(engine, lambda: block(let_go))

    engine = open_engine([*shop.tools, send], guards=Guards.parse(ONCE))
    asyncio.run(main())
    assert shop.log == [("refund", 1)]


async def by_block(engine, work):
    async with engine.transaction(run="r"):
        await work()


async def by_speculation(engine, work):
    await engine.aspeculate([work, int, int], choose=lambda _: 0, run="r")


@pytest.mark.parametrize("way", [by_block, lazily, by_speculation])
def test_a_cancellation_at_any_point_of_the_wait_leaves_the_run_free(sending, way):
    engine, send, sent = sending
    unsettled = engine._manager.contexts.values

    async def cancelled_after(turns):
        async with turn_held(engine) as let_go:
            task = asyncio.create_task(way(engine, lambda: send(turns)))
            await until(lambda: waiting(engine))
            let_go.set()
            for _ in range(turns):
                await asyncio.sleep(0)
                while any(ctx.applied != ctx.sent for ctx in list(unsettled())):
                    time.sleep(0.001)  # so that a turn of the loop is a whole step on a server too
            task.cancel()
            [ending] = await asyncio.gather(task, return_exceptions=True)
        assert (turns in sent) != isinstance(ending, asyncio.CancelledError), ending
        assert not engine._manager.contexts
        return turns not in sent

    async def main():
        turns = 0
        while await cancelled_after(turns):
            turns += 1
        return turns

    assert asyncio.run(main()) > 0


@pytest.mark.parametrize("speculating", [False, True])
def test_ctrl_c_ends_the_wait_for_a_turn(shop, open_engine, speculating, monkeypatch):
    monkeypatch.setattr(drivers, "_users", 0)  # tests of crashes leave blocks open
    signal.signal(signal.SIGINT, signal.default_int_handler)
    engine = shop.open(open_engine, ONCE)

    def hold():
        with engine.transaction(run="r"):
            has_it.set()
            eventually(lambda: waiting(engine))
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
            assert let_go.wait(60)

    has_it, let_go = threading.Event(), threading.Event()
    holder, plan = Background(hold), lambda: shop.refund(1)
    assert has_it.wait(60)
    speculate = functools.partial(engine.speculate, [plan, plan], choose=lambda _: 0)
    with pytest.raises(KeyboardInterrupt):
        (speculate if speculating else functools.partial(engine.run, plan))(run="r")
    let_go.set(), holder.result()
    assert [shop.allows(shop.refund, n) for n in (2, 3)] == [True, False]


def test_ctrl_c_as_a_turn_is_handed_to_plans_leaves_the_run_free(shop, open_engine, monkeypatch):
    monkeypatch.setattr(drivers, "_users", 0)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    engine, share = shop.open(open_engine, ONCE, timeout=5), Turn.share
    monkeypatch.setattr(Turn, "share", lambda *a: (share(*a), signal.raise_signal(signal.SIGINT)))
    with pytest.raises(KeyboardInterrupt) as interrupt:
        engine.speculate([lambda: shop.refund(1)] * 3, choose=lambda _: 0, run="r")
    assert not engine._manager.contexts
    assert not hasattr(interrupt.value, "__notes__")  # such as that it had committed
    assert [shop.allows(shop.refund, n) for n in (2, 3)] == [True, False]


def test_a_wait_for_a_turn_ends_at_the_deadline(shop, open_engine):
    engine = shop.open(open_engine, ONCE)
    holder = Actor(engine, run="r")
    for way in (engine.run, lambda plan, **more: engine.speculate([plan], choose=len, **more)):
        with pytest.raises(Aborted, match="timed out"):
            way(lambda: shop.refund(1), run="r", timeout=0.05)
    holder.commit()
    assert [shop.allows(shop.refund, n) for n in (2, 3)] == [True, False]


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
def test_one_ctrl_c_at_any_instant_leaves_the_run_as_the_world_is(monkeypatch):
    monkeypatch.setattr(drivers, "_users", 0)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    shop, endings = Shop(), set()
    engine = shop.open(lambda tools, **more: Engine(":memory:", tools=tools, **more), ONCE + QUIET)

    def interrupted(instant, seen):
        with signal_at(instant) as came:
            engine.run(lambda: (seen.append(shop.look("a")), shop.refund(1)), run=str(instant))
            sys.setprofile(None)
        return came

    for instant in itertools.count():
        shop.log.clear()
        with contextlib.suppress(KeyboardInterrupt):
            assert not contextvars.Context().run(interrupted, instant, seen := []), instant
            break
        assert not engine._manager.contexts, instant
        endings.add(paid := bool(shop.log))
        assert shop.allows(shop.refund, 2, run=str(instant)) is not paid, instant
        assert not (seen and shop.allows(shop.mail, run=str(instant))), instant
    gc.collect()
    assert endings == {False, True}


def test_one_that_has_lost_its_turn_keeps_nothing_of_what_it_then_reads(shop, monkeypatch):
    """It might see a losing plan's row without the winner's, which is earlier and comes later."""
    engine = shop.open(lambda tools, **more: Engine(":memory:", tools=tools, **more), ONCE)
    manager, cached = engine._manager, Enforcer.cached
    is_gated, let_go, rivals = threading.Event(), threading.Event(), []

    def winner():
        shop.refund(1)
        transactions.Transaction.current().require(lambda: is_gated.set() or let_go.wait(60))
        manager.enforcer.untold.clear()  # as if it were another process's

    def speculate():
        engine.speculate([winner, lambda: shop.look("a")], choose=lambda _: 0, run="r")

    def stalling(enforcer, run):
        monkeypatch.undo()
        monkeypatch.setattr(Turn, "tell", lambda _: None)
        manager.expire_later(manager.contexts[1])
        rivals.append(Background(speculate))
        assert is_gated.wait(60)
        return cached(enforcer, run)

    monkeypatch.setattr(Enforcer, "cached", stalling)
    with pytest.raises(Aborted, match="timed out"):
        engine.run(lambda: shop.look("a"), run="r")
    let_go.set(), rivals[0].result()
    assert not shop.allows(shop.refund, 2)
