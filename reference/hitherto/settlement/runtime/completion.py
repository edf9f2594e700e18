"""Waiting for the manager, never past a limit, and making the jobs that complete a transaction.

`drive` is a worker's loop. It takes the release, look-up or undo that the scheduler has given,
makes it outside the lock, reports how it ended, and waits for the next, until the transaction has
settled or is stuck. The end of a block runs it. So does a background worker, if the owner is away.

On PostgreSQL a command is applied some time after the manager has taken it. So every wait first
waits for the transaction's own commands.
"""

import asyncio
import contextlib
import contextvars
import functools
import threading
import time
from collections.abc import Callable
from typing import TypeVar

from hitherto.settlement.errors import LedgerError, warn_of
from hitherto.settlement.runtime import abort_reasons, drivers, sightings
from hitherto.settlement.runtime.context import CallContext, Job, TransactionContext, Waiters
from hitherto.settlement.runtime.definitions import Call, ToolDefinition
from hitherto.settlement.runtime.drivers import (
    BlockingDriver,
    IODriver,
    LoopDriver,
    Work,
    complete,
    running_loop,
)
from hitherto.settlement.runtime.manager import Query, TransactionManager
from hitherto_spec.errors import HithertoError
from hitherto_spec.settlement import messages as m

T = TypeVar("T")
Condition = Callable[[], object]

_WOULD_BLOCK = (
    "a plain call would block the event loop that the transaction it waits for needs; use async "
    "tools and `async with`, or `engine.arun`, or declare the scopes with `wait=True`"
)
_WOULD_BLOCK_FOR_SERVER = "a plain call would block the event loop for the server"
# The server always has this many seconds for a round trip, even past a transaction's deadline.
_GRACE = 1.0
_LONGEST_BACKOFF = 30.0
_FIRST_LOOK, _RAREST_LOOK = 1 / 256, 1 / 4


async def drive(
    manager: TransactionManager,
    ctx: TransactionContext,
    driver: IODriver,
    enough: Condition | None = None,
) -> None:
    """Returns when it has settled or stuck, when `enough` holds, or when a call will not return."""

    def ready() -> object:
        # A job that another worker has taken is progress too.
        moved = ctx.end or ctx.job or ctx.jobs_given != seen
        return moved or (enough is not None and enough())

    with manager.lock:
        ctx.count_workers(+1)
    try:
        while True:
            with manager.lock:
                if ctx.end or (enough is not None and ctx.applied == ctx.sent and enough()):
                    return
                if manager.failure or ctx.lost:
                    manager.check(ctx)
                job, undecided, seen = ctx.take_job(), ctx.undecided, ctx.jobs_given
            if job is not None:
                await _perform(manager, ctx, job, driver)
            try:
                if driver.interrupt is not None and undecided:
                    with manager.lock:
                        manager.abort(ctx, "cancelled")
                    await applied(manager, ctx, driver)
                elif job is not None:
                    continue
                elif undecided:
                    await wait_or_abort(manager, ctx, driver, ctx.waiters, ready)
                else:
                    limit = ctx.clock() + _time_for_one_call(manager, ctx)
                    if not await wait_until(manager, ctx, driver, ctx.waiters, ready, limit):
                        ctx.set_orphaned(True)
                        return
            except BaseException as error:
                driver.defer(error)
    except BaseException:
        ctx.set_orphaned(True)
        raise
    finally:
        _leave(manager, ctx)


def _leave(manager: TransactionManager, ctx: TransactionContext) -> None:
    news = None
    with manager.lock:
        ctx.count_workers(-1)
        if ctx.tx.phase != "committed" and ctx.needs_telling:
            ctx.set_told(True)
            if type(ctx.end) is m.Stick or ctx.orphaned:
                news = abort_reasons.verdict(manager.ledger, ctx, None)
        if ctx.orphaned:
            manager.ensure_worker(ctx)
    if news is not None and isinstance(news, HithertoError):
        warn_of(news)


def start_worker(manager: TransactionManager, ctx: TransactionContext) -> None:
    """Has a new task or thread make the jobs of a transaction whose owner is away."""

    @drivers.shielded
    async def work(driver: IODriver) -> None:
        with manager.lock:
            ctx.count_workers(-1)  # the manager counted it in advance
        try:
            await drive(manager, ctx, driver, lambda: ctx.job is None)
        except HithertoError as error:
            warn_of(error)

    def start_task() -> None:
        task = asyncio.create_task(work(LoopDriver()))
        manager.tasks.add(task)
        task.add_done_callback(manager.tasks.discard)

    if ctx.loop is not None and ctx.loop.is_running():
        with contextlib.suppress(RuntimeError):  # it has closed this very moment
            ctx.loop.call_soon_threadsafe(start_task, context=contextvars.Context())
            return
    with contextlib.suppress(RuntimeError):  # the interpreter is exiting: recovery will do it
        threading.Thread(target=lambda: complete(work(BlockingDriver())), daemon=True).start()


# One job.


async def _perform(
    manager: TransactionManager, ctx: TransactionContext, job: Job, driver: IODriver
) -> None:
    call = ctx.calls[job.number - 1]
    outcome: m.Outcome = "not tried"
    error: BaseException | None = None
    try:
        if (tool := call.tool) is None:
            missing = f"the engine has no {call.request.kind} tool `{call.name}`"
            raise LookupError(call.unfit or missing)
        work, current = _prepare(tool, call.as_call(tool, manager.ledger.id), job)
    except Exception as problem:
        error = problem
    else:
        try:
            if call.failed_attempts:
                await back_off(manager, call, driver)
            call.set_running(True)  # before the check, so that whoever closes the engine sees it
            if manager.remote or manager.failure is not None:
                await clearance(manager, ctx, call, driver)
        except BaseException as interruption:  # nothing was sent, so the job is still to be made
            call.set_running(False)
            call.start_afresh()
            ctx.put_back(job)
            driver.defer(interruption)
            return
        try:
            value, error = await driver.see_through(work, current, manager.timeout)
        finally:
            call.set_running(False)
        if type(job) is not m.LookUp:
            outcome = tool.outcome_of(error)
            if error is None and type(job) is m.Run:
                call.keep_release(value)
                if call.sighting is not None:
                    sightings.sight_release(manager, call, current.args, value)
                if call.on_release is not None:
                    call.tell_release(value)
        elif type(value) is bool:
            outcome = "done" if value else "not done"
        else:
            wrong = f"the look-up returned {type(value).__name__}, not True or False"
            outcome, error = "unknown", error or TypeError(wrong)
    call.note_outcome(outcome, error)
    with manager.lock:
        manager.report(ctx, call, outcome)
    if isinstance(error, KeyboardInterrupt | SystemExit):
        driver.defer(error)


def _prepare(tool: ToolDefinition, call: Call, job: Job) -> tuple[Work, Call]:
    """The job's work, and what `Call.current()` gives meanwhile."""
    if type(job) is m.Run:
        return functools.partial(tool.invoke, call.args), call
    hook = tool.contract.lookup if type(job) is m.LookUp else tool.contract.undo
    assert hook is not None
    if type(job) is m.LookUp:
        return functools.partial(hook, call), call
    own = Call(call.tool, call.args, f"{call.key}-undo", call.attempt, call.result, call.before)
    return functools.partial(hook, call), own


def withdraw(manager: TransactionManager, ctx: TransactionContext, call: CallContext) -> None:
    """The caller is leaving, so a job that was given to it must be accounted for."""
    with manager.lock:
        manager.cancel(ctx)
        if (outcome := call.withdraw()) is not None and manager.failure is None:
            try:
                manager.report(ctx, call, outcome)
            except LedgerError as error:  # the caller has its own reason to raise
                warn_of(error)


async def clearance(
    manager: TransactionManager, ctx: TransactionContext, call: CallContext, driver: IODriver
) -> None:
    """Returns when the job that `call` was given may start."""
    while True:
        await applied(manager, ctx, driver)
        with manager.lock:
            manager.check(ctx)
            if manager.permits(ctx, call):
                return


async def back_off(manager: TransactionManager, call: CallContext, driver: IODriver) -> None:
    if manager.backoff:
        await driver.sleep(_backoff(manager, call.failed_attempts))


def _backoff(manager: TransactionManager, failed_attempts: int) -> float:
    return min(manager.backoff * 2.0 ** min(failed_attempts - 1, 40), _LONGEST_BACKOFF)


def _time_for_one_call(manager: TransactionManager, ctx: TransactionContext) -> float:
    """Another worker must have time to end its own."""
    if ctx.workers == 1:
        return manager.timeout
    failed_attempts = max((call.failed_attempts for call in ctx.calls), default=0)
    return 2 * manager.timeout + _backoff(manager, failed_attempts)


# Waiting.


async def wait_until(
    manager: TransactionManager,
    ctx: TransactionContext,
    driver: IODriver,
    waiters: Waiters,
    ready: Condition,
    limit: float,
) -> bool:
    """Whether `ready` came to hold. It is asked under the lock, and may act there."""
    while True:
        if ctx.applied < ctx.sent:
            await applied(manager, ctx, driver)
        with manager.lock:
            if ready():
                return True
            manager.check(ctx)
            if manager.stuck and manager.abort_if_blocked(ctx, ctx.tx.footprint):
                continue
            left = limit - ctx.clock()
            if left <= 0 or (driver.loop is None and _holds_up_the_loop(manager, ctx)):
                return False
            wake, wait = driver.waiter()
            waiters.append(wake)
        await wait(left)


async def wait_or_abort(
    manager: TransactionManager,
    ctx: TransactionContext,
    driver: IODriver,
    waiters: Waiters,
    ready: Condition,
) -> None:
    """For an undecided transaction, which aborts if `ready` cannot be waited for."""
    if await wait_until(manager, ctx, driver, waiters, ready, ctx.deadline):
        return
    with manager.lock:
        if not ready():
            _give_up(manager, ctx, _WOULD_BLOCK)
    await applied(manager, ctx, driver)


def _give_up(manager: TransactionManager, ctx: TransactionContext, why_early: str) -> None:
    """Before its deadline, only an event loop that must not be blocked ends a wait."""
    if ctx.is_overdue:
        manager.expire(ctx)
    elif ctx.undecided:
        ctx.refuse_to_block()
        manager.abort(ctx, "refused", why_early)


def _holds_up_the_loop(manager: TransactionManager, ctx: TransactionContext) -> bool:
    """Whether what `ctx` waits for may need the event loop that this thread is running."""
    if running_loop() is None:
        return False
    here = threading.get_ident()
    task_works = ctx.loop is not None and ctx.workers > 1
    if ctx.thread == here and (ctx.turn_waiters or ctx.async_calls or task_works):
        return True
    for other in manager.contexts.values():
        if other.epoch >= ctx.epoch:
            break
        if other.end is None and (other.thread == here or other.loop is running_loop()):
            return ctx.undecided
    return False


async def applied(manager: TransactionManager, ctx: TransactionContext, driver: IODriver) -> None:
    """Returns when its commands have taken effect. Raises if the server stays silent."""
    while manager.remote:
        with manager.lock:  # the counts also meet midway, between one command and the next
            if ctx.applied == ctx.sent:
                return
            manager.check(ctx)
            silence = manager.silence()
            blocks_loop = driver.loop is None and ctx.loop is running_loop() is not None
            left = max(_GRACE - silence, _time_for_the_server(manager, ctx, silence, blocks_loop))
            if left <= 0:
                if blocks_loop and ctx.undecided:
                    _give_up(manager, ctx, _WOULD_BLOCK_FOR_SERVER)
                else:
                    manager.expire(ctx)  # a worker does the rest when the server answers
                raise abort_reasons.unanswered(manager.ledger, ctx, silence)
            wake, wait = driver.waiter()
            ctx.waiters.append(wake)
        await wait(left)


def _time_for_the_server(
    manager: TransactionManager, ctx: TransactionContext, silence: float, blocks_loop: bool
) -> float:
    if ctx.tx.committed:
        return manager.timeout - silence
    # One that may commit waits on, since to leave now would look like an abort.
    if (blocks_loop or ctx.abort_reason in ("cancelled", "closed")) and not ctx.may_commit:
        return 0
    return ctx.deadline - ctx.clock()


async def query(
    manager: TransactionManager,
    driver: IODriver,
    look: Callable[[], T],
    timeout: float | None = None,
    *,
    afresh: bool = False,
) -> T:
    """Runs `look` where it can use the ledger, and nothing changes meanwhile.

    With `afresh`, the manager first learns what other processes have done.
    """

    def refreshed() -> T:
        manager.refresh()
        return look()

    with manager.lock:
        manager.check()
        asked = manager.ask(refreshed if afresh else look)
    return asked.outcome() if asked.done else await answer(manager, driver, asked, timeout)


async def answer(
    manager: TransactionManager, driver: IODriver, asked: Query[T], timeout: float | None = None
) -> T:
    while True:
        with manager.lock:
            if asked.done:
                return asked.outcome()
            silence = manager.silence()
            if (left := max(timeout or manager.timeout, _GRACE) - silence) <= 0:
                asked.withdrawn = True
                raise abort_reasons.silent(manager.ledger, silence)
            wake, wait = driver.waiter()
            asked.waiters.append(wake)
        await wait(left)


# Closing. A call must not land after the next engine has repeated or undone it.


async def outwait_calls(manager: TransactionManager, driver: IODriver) -> None:
    """For a stopped engine, whose calls can no longer be reported."""
    blocked = running_loop() if driver.loop is None else None
    with manager.lock:
        others = [c for c in manager.contexts.values() if c.loop is None or c.loop != blocked]
    waited = 0.0
    while waited <= manager.timeout and any(call.running for c in others for call in c.calls):
        pause = min(waited + _FIRST_LOOK, _RAREST_LOOK)
        try:
            await driver.sleep(pause)
            waited += pause
        except BaseException as error:
            driver.defer(error)


def release_after_calls(manager: TransactionManager) -> bool:
    """If a call is still in flight, closes the engine, and keeps the ledger from the next one."""

    def in_flight() -> bool:
        with manager.lock:
            return any(call.running for ctx in manager.contexts.values() for call in ctx.calls)

    def wait() -> None:
        while in_flight():
            time.sleep(_FIRST_LOOK)
        manager.release()

    with manager.lock:
        manager.shut()  # first, so that no call starts after the look
    if waits := in_flight():
        threading.Thread(target=wait, name="hitherto-closing", daemon=True).start()
    return waits
