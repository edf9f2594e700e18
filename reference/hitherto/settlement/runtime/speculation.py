"""Trying several plans at once, and committing one.

Under guards, one more transaction is begun just before the branches. It waits for the run's turn,
and hands that on to them. Each plan's calls are judged after all that its rivals have read, and
after none of their writes.
"""

import asyncio
import contextvars
import functools
import threading
from collections.abc import Callable, Sequence
from typing import Any

from hitherto.settlement.errors import Misuse, Stuck
from hitherto.settlement.runtime import abort_reasons, completion, drivers, transactions
from hitherto.settlement.runtime.attempts import call_body
from hitherto.settlement.runtime.context import TransactionContext
from hitherto.settlement.runtime.drivers import (
    BlockingDriver,
    IODriver,
    LoopDriver,
    Result,
    complete,
)
from hitherto.settlement.runtime.manager import TransactionManager
from hitherto.settlement.runtime.transactions import BlockContext
from hitherto.settlement.runtime.turns import Run, Turn
from hitherto_spec.settlement import messages as m


class Branch:
    value: Any = None
    error: BaseException | None = None
    returned = False  # its plan has ended, and if that failed, has been undone

    def __init__(self, block: BlockContext, plan: Callable[[], Any]) -> None:
        self.block = block
        self.plan = plan

    @drivers.shielded
    async def explore(self, driver: IODriver) -> None:
        transactions.current.set(self.block)
        self.block.ctx.belong_to(threading.get_ident())
        self.value, self.error = await call_body(self.plan, driver, "engine.aspeculate(...)")
        try:
            transactions.seal(self.block, self.error, hold=True)
            try:
                await completion.applied(self.block.manager, self.block.ctx, driver)
            except asyncio.CancelledError:  # by the group, which will settle this branch
                return
            if self.error is not None or not self.survives:
                outcome = await transactions.settle(self.block, driver, self.error)
                if not isinstance(outcome, asyncio.CancelledError | Stuck):  # these may pass
                    self.error = outcome
            else:
                self.leave_alone(True)  # if it goes stale, a sibling may wait for its undos
        except Exception as failure:  # of the ledger, which settling the group will raise
            self.error = failure
        self.returned = True

    def leave_alone(self, alone: bool) -> None:
        manager, ctx = self.block.manager, self.block.ctx
        with manager.lock:
            ctx.set_orphaned(alone)
            manager.ensure_worker(ctx)
            if not alone and ctx.loop is None:
                manager.watchdog.call_by(ctx.deadline)

    @property
    def survives(self) -> bool:
        return self.block.ctx.tx.phase == "sealed" and not self.block.ctx.abort_reason


async def speculate(
    manager: TransactionManager,
    plans: Sequence[Callable[[], Any]],
    choose: Callable[[list[Any]], Any],
    timeout: float,
    driver: IODriver,
    run: Run | None,
) -> Result:
    transactions.refuse_inside_tool("speculation was begun")
    if (outer := transactions.enclosing()) is not None:
        outer.refuse_if_suspended("speculation was begun", from_anywhere=True)
        raise Misuse("speculating inside a transaction is refused", hint="use savepoints there")
    if not plans or not all(map(callable, plans)):
        raise Misuse("speculation takes a list of one or more functions")
    cancellations = 0 if driver.loop is None else await drivers.heed_cancellation()
    with manager.lock:
        # Together, so that no other transaction of the run comes between.
        [usher] = manager.begin(m.Begin((), (run.scope,)), timeout, driver.loop) if run else [None]
        contexts = manager.begin(m.Speculate(len(plans)), timeout, driver.loop)
    blocks = [BlockContext(manager, ctx, None, None, run) for ctx in contexts]
    branches = list(map(Branch, blocks, plans))
    winner, error, turn = None, None, None
    try:
        for ctx in contexts:
            ctx.note_cancellations(cancellations)
        if usher is not None:
            turn = await _share_turn(BlockContext(manager, usher, None, None, run), blocks, driver)
        for ctx in contexts:
            await completion.applied(manager, ctx, driver)
        await (_in_tasks if driver.loop else _in_threads)(branches)
        winner = await _pick(manager, branches, choose, driver)
    except BaseException as interruption:
        error = interruption
    if turn is not None and winner is not None:
        winner.block.gates.insert(0, functools.partial(_still_allowed, winner, branches))
    result = await _conclude(manager, branches, winner, error, driver)
    if turn is not None:
        turn.tell()
    return result


async def _share_turn(usher: BlockContext, blocks: list[BlockContext], driver: IODriver) -> Turn:
    manager, error, shares = usher.manager, None, list[Turn]()
    assert usher.run is not None
    try:
        await completion.applied(manager, usher.ctx, driver)
        turn = await transactions.turn_of(usher, driver)
        assert turn is not None
        shares = [Turn(manager, block.ctx, usher.run, n) for n, block in enumerate(blocks)]
        turn.share(shares)
        with manager.lock:
            for block, share in zip(blocks, shares, strict=True):
                block.turn = share
                share.ask()
    except BaseException as raised:
        error = raised
    transactions.seal(usher, error)
    try:
        if (outcome := await transactions.settle(usher, driver, error, auxiliary=True)) is not None:
            raise outcome
        for share in shares:
            await share.wait(driver)
    except BaseException:
        for share in shares:  # or a turn that nobody takes would hold the run for good
            share.withdraw()
        raise
    assert turn is not None
    return turn


def _still_allowed(winner: Branch, branches: list[Branch]) -> bool:
    """After all that the others have read by now; and as the run will have it, in epoch order."""
    turn = winner.block.turn
    assert turn is not None
    others = [b.block.turn for b in branches if b is not winner and b.block.turn]
    turn.rejudge(others, others[: branches.index(winner)])
    return True


async def _in_threads(branches: list[Branch]) -> None:
    def explore(branch: Branch) -> None:
        complete(branch.explore(BlockingDriver()))

    threads = [
        threading.Thread(target=contextvars.copy_context().run, args=(explore, b), daemon=True)
        for b in branches
    ]
    for thread in threads:
        thread.start()
    for thread in threads:
        _join(thread, branches[0].block.ctx)


@drivers.interruptible
def _join(thread: threading.Thread, ctx: TransactionContext) -> None:
    drivers.raise_interrupt()
    thread.join(min(max(ctx.deadline - ctx.clock(), 0), threading.TIMEOUT_MAX))


async def _in_tasks(branches: list[Branch]) -> None:
    manager, ctx = branches[0].block.manager, branches[0].block.ctx
    tasks = [asyncio.create_task(branch.explore(LoopDriver())) for branch in branches]
    manager.tasks.update(tasks)
    try:
        await asyncio.wait(tasks, timeout=ctx.deadline - ctx.clock())
    finally:
        if ctx.clock() >= ctx.deadline:
            for branch in branches:
                manager.expire_later(branch.block.ctx)
        for task in tasks:
            task.cancel()
            task.add_done_callback(manager.tasks.discard)


async def _pick(
    manager: TransactionManager,
    branches: list[Branch],
    choose: Callable[[list[Any]], Any],
    driver: IODriver,
) -> Branch | None:
    if not all(branch.returned for branch in branches):
        with manager.lock:
            for branch in branches:
                manager.expire(branch.block.ctx)
    survivors = [branch for branch in branches if branch.survives]
    if not survivors:
        return None
    for branch in survivors:
        branch.leave_alone(False)
    results = [branch.value for branch in survivors]
    index, error = await call_body(lambda: choose(results), driver, "engine.aspeculate(...)")
    if error is not None:
        raise error
    if type(index) is not int or not 0 <= index < len(survivors):
        raise Misuse(f"`choose` must return an index into the {len(survivors)} results it is given")
    winner = survivors[index]
    with manager.lock:
        if winner.survives:
            manager.step(m.Pick(winner.block.ctx.epoch))
    return winner


async def _conclude(
    manager: TransactionManager,
    branches: list[Branch],
    winner: Branch | None,
    error: BaseException | None,
    driver: IODriver,
) -> Result:
    """The winner may commit only when every other branch is gone without a trace."""
    losers = [branch for branch in branches if branch is not winner]
    with manager.lock:
        for loser in losers:
            if error is None:
                manager.abort(loser.block.ctx, "lost")
            else:
                manager.cancel(loser.block.ctx)
    # Latest first, as the calls of one transaction are undone.
    outcomes = [
        await transactions.settle(b.block, driver, _ordinary(b.error)) for b in reversed(losers)
    ]
    stuck = next((outcome for outcome in outcomes if isinstance(outcome, Stuck)), None)
    if manager.failure is not None and any(loser.block.ctx.end is None for loser in losers):
        # No branch's own ending is the whole story while another is not undone.
        if interrupt := driver.interrupt or (None if isinstance(error, Exception) else error):
            return None, interrupt
        manager.check()
    if winner is not None:
        if stuck is not None:
            with manager.lock:
                manager.abort(winner.block.ctx, "refused", "a losing branch is stuck")
        outcome = await transactions.settle(winner.block, driver, None)
        return winner.value, driver.interrupt or stuck or outcome
    if error is not None and not isinstance(error, Exception):
        return None, error
    fallback = outcomes[-1] or abort_reasons.aborted(losers[0].block.ctx)
    return None, driver.interrupt or stuck or error or fallback


def _ordinary(error: BaseException | None) -> BaseException | None:
    """A branch that was cancelled at the deadline has timed out; its caller was not cancelled."""
    return None if isinstance(error, asyncio.CancelledError) else error
