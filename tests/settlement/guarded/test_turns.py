"""Waiting for a run's turn: in order, and until a cancellation or Ctrl-C."""

import asyncio
import contextlib
import contextvars

import pytest

from hitherto import Aborted, Denied, Guards, irreversible
from hitherto.settlement.embedding import EngineHandle, LoopDriver, Run, Utterance, unwrap
from hitherto.settlement.runtime import transactions
from tests.settlement.guarded.shop import CAP, ONCE
from tests.settlement.world import Background, eventually, until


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
    return open_engine([send], guards=Guards.parse(CAP)), send, sent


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
