"""Faults that the simulation found, each at its smallest, in virtual time."""

import asyncio
import contextlib

import pytest

from hitherto import Aborted, Declined, Engine, LedgerError, Stuck, buffered, reads, reversible
from tests.settlement.simulation.loop import run_virtually

TIMEOUT = 8


class Shop:
    def __init__(self, path):
        self.path = path
        self.cells = {}
        self.delays = []  # of the next releases and undos

        @buffered("{cell}", idempotent=True)
        async def put(cell, value):
            await self._delay()
            self.cells[cell] = value

        async def cancel(call):
            await self._delay()
            self.cells.pop(call.args["cell"], None)

        @reversible("{cell}", undo=cancel)
        async def book(cell, seconds=0):
            await asyncio.sleep(seconds)
            self.cells[cell] = "booked"

        @reversible("{cell}", undo=cancel)
        def book_plainly(cell):
            self.cells[cell] = "booked"

        @reversible("{cell}", undo=cancel, voids=False)
        async def gamble(cell):
            await asyncio.Event().wait()

        @buffered("card", not_done=PermissionError, lookup=lambda call: False, tries=1)
        async def charge():
            await self._delay()
            raise PermissionError

        self.tools = put, book, book_plainly, gamble, charge
        self.put, self.book, self.book_plainly, self.gamble, self.charge = self.tools

    async def _delay(self):
        await asyncio.sleep(self.delays.pop(0) if self.delays else 0)

    async def open(self):
        self.engine = await Engine.aopen(self.path, tools=self.tools, timeout=TIMEOUT)
        return self.engine

    def break_ledger(self):
        def fail(rows):
            raise LedgerError("the disk failed")

        self.engine._manager.ledger.write = fail

    async def start(self, flow):
        task = asyncio.create_task(flow)
        await asyncio.sleep(0.25)
        return task


@pytest.fixture
def scene(tmp_path):
    """Runs the function that it decorates, with a shop whose engine is open."""

    async def play(script):
        shop = Shop(tmp_path / "ledger.db")
        await shop.open()
        try:
            await script(shop)
        finally:
            await shop.engine.aclose()

    return lambda script: run_virtually(lambda: play(script))


def test_a_stopped_engine_keeps_its_ledger_until_its_calls_have_ended(scene):
    @scene
    async def _(shop):
        shop.delays = [4]
        old = await shop.start(shop.engine.arun(lambda: shop.put("x", "old")))
        shop.break_ledger()
        with pytest.raises(LedgerError):
            await shop.engine.arun(lambda: shop.put("y", "any"))
        await shop.engine.aclose()
        await (await shop.open()).arun(lambda: shop.put("x", "new"))
        with pytest.raises(LedgerError):
            await old
        assert shop.cells == {"x": "new"}


@pytest.mark.parametrize("place", ["block", "call", "wait", "gate", "plan", "resolve"])
def test_a_ledger_failure_does_not_swallow_a_cancellation(scene, place):
    @scene
    async def _(shop):
        async def gated():
            async with shop.engine.transaction() as tx:
                tx.require(lambda: asyncio.sleep(4, True))

        async def resolve():
            shop.delays = [4]
            await shop.engine.aresolve(1, "done")

        if place == "resolve":
            with pytest.raises(Stuck):
                await shop.engine.arun(lambda: shop.gamble("z"))
        holder = await shop.start(shop.engine.arun(lambda: asyncio.sleep(2), writes=["held"]))
        flows = {
            "block": lambda: shop.engine.arun(lambda: asyncio.sleep(4)),
            "call": lambda: shop.engine.arun(lambda: shop.book("x", 4)),
            "wait": lambda: shop.engine.arun(lambda: shop.book("held")),
            "gate": gated,
            "plan": lambda: shop.engine.aspeculate([lambda: asyncio.sleep(4)], choose=len),
            "resolve": resolve,
        }
        task = await shop.start(flows[place]())
        shop.break_ledger()
        task.cancel()
        await asyncio.gather(task, holder, return_exceptions=True)
        assert task.cancelled()


def test_a_refusal_to_block_the_loop_does_not_hide_that_an_undo_is_still_owed(scene):
    @scene
    async def _(shop):
        async def work():
            await shop.book("x")
            await shop.start(shop.book("y", 4 * TIMEOUT))
            shop.book_plainly("y")

        with pytest.raises(Stuck, match="has not returned"):
            await shop.engine.arun(work, timeout=8 * TIMEOUT)
        await asyncio.sleep(4 * TIMEOUT)
        assert shop.cells == {}


def test_a_time_limit_does_not_hide_a_decline(scene):
    @scene
    async def _(shop):
        shop.delays = [4]
        with pytest.raises(Declined):
            async with asyncio.timeout(1):
                await shop.engine.arun(shop.charge)


def test_a_decline_in_recovery_is_logged(scene, caplog):
    @scene
    async def _(shop):
        shop.delays = [4]
        task = await shop.start(shop.engine.arun(shop.charge))
        shop.break_ledger()
        with pytest.raises(LedgerError):
            await task
        await shop.engine.aclose()
        await shop.open()
        assert caplog.text.count("transaction 1 aborted (declined)") == 1


def test_a_branchs_error_does_not_hide_that_another_was_not_undone(scene):
    @scene
    async def _(shop):
        async def failing():
            raise KeyError

        async def booking():
            await shop.book("x")
            shop.break_ledger()
            raise KeyError

        with pytest.raises(LedgerError):
            await shop.engine.aspeculate([failing, booking], choose=len)


def test_a_deadline_does_not_replace_the_error_of_a_branch_that_is_being_undone(scene):
    @scene
    async def _(shop):
        async def plan(cell):
            await shop.book(cell)
            raise KeyError(cell)

        shop.delays, plans = [2, 4], [lambda: plan("x"), lambda: plan("y")]
        with pytest.raises(KeyError, match="x"):
            await shop.engine.aspeculate(plans, choose=len, timeout=1)
        assert shop.cells == {}


def test_what_sticks_while_its_block_is_busy_is_reported(scene, caplog):
    @scene
    async def _(shop):
        async def busy():
            with contextlib.suppress(Aborted):
                await shop.gamble("x")
            await asyncio.sleep(100)

        task = await shop.start(shop.engine.arun(busy, timeout=1))
        await asyncio.sleep(2)
        assert caplog.text.count("aborted, but is stuck") == 1
        with pytest.raises(Stuck):
            await task
        assert caplog.text.count("aborted, but is stuck") == 1


def test_closing_waits_for_releases_that_are_slow_only_in_sum(scene):
    @scene
    async def _(shop):
        async def fill():
            for cell in "vwxyz":
                await shop.put(cell, 1)

        shop.delays = [TIMEOUT - 1] * 5
        task = await shop.start(shop.engine.arun(fill))
        await shop.engine.aclose()
        assert list(shop.cells) == list("vwxyz")
        await task


def test_undos_that_are_slow_only_in_sum_are_not_called_stuck(scene):
    @scene
    async def _(shop):
        async def overstay():
            for cell in "vwxyz":
                await shop.book(cell)
            await asyncio.sleep(2)

        shop.delays = [TIMEOUT - 1] * 5
        with pytest.raises(Aborted, match="timed out"):
            await shop.engine.arun(overstay, timeout=1)
        assert shop.cells == {}


@pytest.mark.parametrize("answered", [False, True])
def test_a_plain_call_does_not_block_the_loop_that_a_stuck_transaction_needs(scene, answered):
    @scene
    async def _(shop):
        with pytest.raises(Stuck):
            await shop.engine.arun(lambda: shop.gamble("x"))
        await shop.engine.aclose()
        engine, shop.delays = await shop.open(), [1]
        if answered:
            await shop.start(engine.aresolve(1, "done"))
        task = await shop.start(engine.arun(lambda: shop.book_plainly("x")))
        if not answered:
            with pytest.raises(Aborted, match="blocked"):
                await task
            await engine.aresolve(1, "done")
            task = engine.arun(lambda: shop.book_plainly("x"))
        await task
        assert shop.cells == {"x": "booked"}


def test_a_deadline_does_not_escape_from_a_gate_as_a_bare_timeout(scene):
    @scene
    async def _(shop):
        async def gated():
            async with shop.engine.transaction(timeout=1) as tx:
                tx.require(lambda: asyncio.sleep(4, True))

        task = await shop.start(gated())
        await shop.engine.aclose()
        with pytest.raises(Aborted, match="closed"):
            await task


@pytest.mark.parametrize("reason", ["closed", "refused"])
def test_an_error_is_no_verdict_if_an_abort_cut_short_the_check_of_its_reads(scene, reason):
    @scene
    async def _(shop):
        look = reads("x", name="look")(lambda: shop.cells.get("x"))

        async def hold():
            await shop.book("x")
            await asyncio.sleep(4)
            raise KeyError

        async def conclude():
            async with shop.engine.transaction():
                seen = look()
                if reason == "refused":
                    with contextlib.suppress(Aborted):
                        shop.book_plainly("x")
                raise ValueError(f"it is {seen}")

        tasks = await shop.start(shop.engine.arun(hold)), await shop.start(conclude())
        await shop.engine.aclose()
        _, error = await asyncio.gather(*tasks, return_exceptions=True)
        assert (type(error), str(error.__cause__)) == (Aborted, "it is booked")
        assert error.reason == reason
