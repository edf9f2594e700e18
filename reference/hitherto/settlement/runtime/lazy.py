"""A transaction that begins only when its block first needs it. Many blocks call no tool."""

import asyncio
import threading
from collections.abc import Awaitable, Callable
from typing import Any

from hitherto.settlement.errors import Misuse
from hitherto.settlement.runtime import drivers, transactions
from hitherto.settlement.runtime.attempts import next_attempt, run_attempts
from hitherto.settlement.runtime.context import NO_TIMER, TransactionContext
from hitherto.settlement.runtime.drivers import ThreadingLoopDriver, running_loop
from hitherto.settlement.runtime.manager import TransactionManager
from hitherto.settlement.runtime.turns import Run
from hitherto_spec.settlement import messages as m


@drivers.shielded
async def run(
    manager: TransactionManager,
    function: Callable[[], Awaitable[Any]],
    timeout: float,
    attempts: int,
    loop: asyncio.AbstractEventLoop,
    guarded: Run | None,
) -> Any:
    """As `Engine.arun` outside any transaction, with no key and no declared scopes."""
    cancellations = await drivers.heed_cancellation()
    block, outer = LazyBlock(manager, timeout, loop, guarded), transactions.current.get()
    transactions.current.set(block)
    error: BaseException | None
    try:
        value, error = await drivers.await_user(function()), None
    except GeneratorExit:
        raise
    except BaseException as raised:
        value, error = None, raised
    transactions.current.set(outer)
    if not block.close_if_unused():
        driver, shielded = ThreadingLoopDriver(manager.tools), drivers.shield()
        block.ctx.note_cancellations(cancellations)
        try:
            transactions.seal(block, error)
            error = await transactions.settle(block, driver, error)
        finally:
            if shielded:
                drivers.unshield()
        if (again := next_attempt(m.Begin(), block, error, attempts - 1, driver)) is not None:
            value, error = await run_attempts(
                manager, function, again, timeout, attempts - 1, driver, block.run_again()
            )
    if error is not None:
        raise error
    return value


class LazyBlock(transactions.BlockContext):
    """The root block of a transaction on a loop that declares nothing and has no key.

    Reading `ctx` begins it, so the first to read that must not hold the manager's lock.
    """

    parent = None
    begun = False

    def __init__(
        self,
        manager: TransactionManager,
        timeout: float,
        loop: asyncio.AbstractEventLoop,
        run: Run | None,
    ) -> None:
        self.manager, self.gates, self.run = manager, [], run
        self._timeout, self._loop, self._thread = timeout, loop, threading.get_ident()

    def __getattr__(self, name: str) -> Any:
        if name != "ctx":
            raise AttributeError(name)
        with self.manager.lock:
            if self.over and not self.begun:
                raise Misuse("the action that this code belongs to has ended")
            if not self.begun:
                self.ctx, self.begun = self._begin(), True
        return self.ctx

    def close_if_unused(self) -> bool:
        """If not, it has begun, and must be ended as any other."""
        with self.manager.lock:
            if not self.begun and not self.gates:
                self.over = True
                return True
        _ = self.ctx
        return False

    def _begin(self) -> TransactionContext:
        # This may be on any thread, and a timer can be set only on the loop's.
        (ctx,) = self.manager.begin(m.Begin(), NO_TIMER, self._loop)
        ctx.belong_to(self._thread, self._timeout)
        if running_loop() is self._loop:
            ctx.set_timer(self.manager.expire_later)
        else:
            self._loop.call_soon_threadsafe(ctx.set_timer, self.manager.expire_later)
        return ctx
