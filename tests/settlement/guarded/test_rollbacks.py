"""Calls that are under way when their savepoint fails."""

import asyncio
import contextlib
import inspect

import pytest

from hitherto import Aborted, Denied, Guards, reads
from tests.settlement.guarded.shop import ONCE, SECRET


@pytest.fixture
def peeking(shop):
    @reads("cell/{cell}")
    async def peek(cell, wait=None):
        if wait is not None:
            await wait()
        return shop.cells.get(cell)

    return peek


def test_an_answer_during_a_rollback_does_not_keep_its_writes(shop, open_engine, peeking):
    guards = 'invariant a at Assistant: event == "ship" -> once event == "put"'
    engine = open_engine(shop.tools, guards=Guards.parse(guards))

    async def main():
        has_begun, let_go = asyncio.Event(), asyncio.Event()
        async with engine.transaction(run="r"):
            with contextlib.suppress(LookupError):
                async with engine.transaction():
                    shop.put("a", 1)
                    read = asyncio.create_task(
                        peeking("b", lambda: has_begun.set() or let_go.wait())
                    )
                    await has_begun.wait()
                    let_go.set()
                    raise LookupError
            await read
            with pytest.raises(Denied):
                shop.ship()

    asyncio.run(main())


def test_a_read_that_was_just_made_loses_its_answer_with_the_write(shop, open_engine, peeking):
    engine = shop.open(open_engine, SECRET)

    async def main():
        async with engine.transaction(run="r"):
            with contextlib.suppress(LookupError):
                async with engine.transaction():
                    shop.put("a", "secret")
                    read = asyncio.create_task(peeking("a"))
                    await asyncio.sleep(0)
                    raise LookupError
            assert await read == "secret"
            shop.mail()

    asyncio.run(main())
    assert shop.allows(shop.mail)


def test_a_call_that_was_refused_does_not_take_the_next_one_with_it(shop, open_engine, peeking):
    engine = shop.open(open_engine, ONCE)
    blind = reads("parcel", name="blind")(inspect.unwrap(peeking))

    async def main():
        async with engine.transaction(run="r"):
            with contextlib.suppress(LookupError):
                async with engine.transaction():
                    shop.ship()
                    read = asyncio.create_task(blind("a"))
                    await asyncio.sleep(0)
                    raise LookupError
            with pytest.raises(Aborted, match="would miss a write"):
                await read
            shop.refund(1)

    asyncio.run(main())
    engine._manager.enforcer._cache.clear()
    assert not shop.allows(shop.refund, 2)


@pytest.mark.parametrize("nested", [False, True])
def test_a_refusal_after_its_savepoint_has_ended_dooms_the_block_round_it(
    shop, open_engine, peeking, nested
):
    """The read leaves no event, so the shipment that it has allowed must not be sent."""
    looked = 'invariant a at Assistant: event == "ship" -> once event == "peek"\n'
    engine = open_engine([*shop.tools, peeking], guards=Guards.parse(looked + SECRET))
    shop.cells["a"] = object()

    async def block():
        has_begun, let_go = asyncio.Event(), asyncio.Event()
        async with engine.transaction(run="r"):
            async with engine.transaction():
                read = asyncio.create_task(peeking("a", lambda: has_begun.set() or let_go.wait()))
                await has_begun.wait()
            shop.ship()
            let_go.set()
            await asyncio.gather(read, return_exceptions=True)

    async def main():
        async with engine.transaction(run="r") if nested else contextlib.nullcontext():
            with pytest.raises(Aborted, match="cannot be one"):
                await block()
            if nested:
                shop.mail()

    asyncio.run(main())
    assert shop.log == [("mail",)] * nested
