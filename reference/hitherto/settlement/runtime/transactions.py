"""A block of code in a transaction, from `with` to its end: a root, or a savepoint within one.

Entering a root begins a transaction, and makes its block `current`, which is how a tool call finds
it. Leaving it seals the transaction, asks the gates when the scheduler says so, drives the releases
or the undos, and raises whatever says how that ended. Leaving a savepoint that has failed rolls its
calls back.
"""

import asyncio
import contextlib
import dis
import functools
import inspect
import itertools
import math
import sys
import threading
from collections.abc import Awaitable, Callable, Iterator
from contextvars import ContextVar
from dataclasses import replace
from types import CodeType, FrameType, TracebackType
from typing import Self, TypeAlias

from hitherto.settlement import scopes
from hitherto.settlement.errors import Aborted, Declined, Misuse, warn_of
from hitherto.settlement.runtime import abort_reasons, completion, drivers, turns
from hitherto.settlement.runtime.context import TransactionContext, notify
from hitherto.settlement.runtime.definitions import running_call
from hitherto.settlement.runtime.drivers import (
    BlockingDriver,
    IODriver,
    LoopDriver,
    complete,
    is_interruption,
)
from hitherto.settlement.runtime.manager import TransactionManager
from hitherto.settlement.runtime.turns import Run, Turn, Utterance
from hitherto_spec.errors import HithertoError
from hitherto_spec.settlement import messages as m
from hitherto_spec.text import clip

Gate: TypeAlias = Callable[[], bool | Awaitable[bool]]
Raised: TypeAlias = BaseException | None


class BlockContext:
    """Callers hold the manager's lock to change it."""

    begun = True  # unless it begins lazily
    over = False
    failed = False
    doom: Aborted | None = None  # a refusal, which catching cannot take back
    first: int | None = None  # the number of a savepoint's first call
    holder: "BlockContext | None" = None  # of a root: the savepoint whose turn it is
    unawaited = 0  # async calls
    deadline: float | None = None  # a savepoint's own
    generator: FrameType | None = None  # whose `with` it is
    consumer: object = None  # the task or thread that ran that generator
    run: Run | None = None  # if the engine has guards
    turn: Turn | None = None  # of a root, once it has asked for one

    def __init__(
        self,
        manager: TransactionManager,
        ctx: TransactionContext,
        parent: "BlockContext | None",
        timeout: float | None = None,
        run: Run | None = None,
    ) -> None:
        self.manager, self.ctx, self.parent = manager, ctx, parent
        if manager.enforcer is not None:
            self.run = run or (parent.run if parent else None)
        self.gates: list[Gate] = []
        if timeout is not None:
            self.deadline = ctx.clock() + timeout

    @property
    def root(self) -> "BlockContext":
        block = self
        while block.parent is not None:
            block = block.parent
        return block

    def lineage(self) -> Iterator["BlockContext"]:
        block: BlockContext | None = self
        while block is not None:
            yield block
            block = block.parent

    def take_turn(self) -> bool:
        """A rollback undoes all calls from some number on, so savepoints cannot interleave."""
        root = self.root
        if root.holder is not None and root.holder not in self.lineage():
            return False
        if self is not root:
            for block in self.lineage():
                if block.first is None:
                    block.first = len(self.ctx.calls) + 1
            root.holder = self
        return True

    def pass_turn(self) -> None:
        root = self.root
        if root.holder is not None and self in root.holder.lineage():
            root.holder = None if self.parent is root else self.parent
            notify(self.ctx.waiters)

    def run_again(self) -> Run | None:
        """For a retry. If this attempt needed the turn, that one waits for it before it starts."""
        return self.run and (replace(self.run, declared=True) if self.turn else self.run)

    def count_unawaited(self, change: int) -> None:
        self.unawaited += change

    def close(self, *, failed: bool = False) -> None:
        self.over, self.failed = True, failed

    def refuse(self, detail: str, hint: str = "") -> Aborted:
        """Dooms this block, and gives the error to raise."""
        if self.over and not self.failed and self.parent is not None:
            return self.parent.refuse(detail, hint)  # which has taken over its calls
        error = abort_reasons.aborted(self.ctx, "refused", detail, hint)
        if self.parent is not None:
            error.message = f"a savepoint of {error.message}"
        self.doom = self.doom or error
        if self.parent is None and self.ctx.tx.phase in ("open", "sealed"):
            self.ctx.explain(detail)
            self.manager.step(m.Fail(self.ctx.epoch, "refused"))
        return error

    def loose_end(self) -> str | None:
        """Work that the block began and that would be lost if it ended well now."""
        if self.unawaited:
            return "an async tool was called, and never awaited"
        if self.turn is not None and self.turn.queue:
            return "the block ended while a call waited for its run's turn"
        holder = self.root.holder
        if holder is not None and holder is not self and self in holder.lineage():
            return "the block ended while a savepoint in it was still running"
        return None

    def follow(self, generator: FrameType | None) -> None:
        self.generator, self.consumer = generator, generator and _task_or_thread()

    def refuse_if_suspended(self, what: str, *, from_anywhere: bool) -> None:
        """What joined a block that its generator never resumes would be lost without a word.

        Another task may be the block's or the consumer's. A tool call shows that it counts on being
        in a transaction, and so is the block's. A new transaction shows nothing.
        """
        for block in self.lineage():
            if (generator := block.generator) is None or not _is_at_yield(generator):
                continue
            if from_anywhere or block.consumer == _task_or_thread():
                raise Misuse(
                    f"{what} while the generator `{generator.f_code.co_name}` is suspended inside "
                    f"transaction {block.ctx.epoch}",
                    hint="open the transaction round the loop that reads the generator, or close "
                    "the generator first, as `contextlib.closing` and `aclosing` do",
                )


current: ContextVar[BlockContext | None] = ContextVar("hitherto_block", default=None)


def enclosing() -> BlockContext | None:
    """The block that a new transaction here would be a savepoint of."""
    block = current.get()
    return None if block is None or block.root.over else block


async def turn_of(block: BlockContext, driver: IODriver) -> Turn | None:
    """Its transaction's turn at its run, once that has come. None if the engine has no guards."""
    manager, ctx, root = block.manager, block.ctx, block.root
    if manager.enforcer is None:
        return None
    if (turn := root.turn) is not None and turn.journal is not None and not turn.queue:
        return turn
    if root.run is None:
        raise turns.unnamed()
    with manager.lock:
        if is_first := root.turn is None:
            if root.over:
                manager.abort(ctx, "refused", "a call came after the block had ended")
                raise abort_reasons.aborted(ctx)
            turn = Turn(manager, ctx, root.run)
            turn.ask()
            root.turn = turn
        turn = root.turn
        assert turn is not None
        turn.queue.append(place := object())
    try:
        if is_first:
            await turn.take(driver)
        else:
            await completion.wait_or_abort(
                manager, ctx, driver, ctx.waiters, lambda: turn.is_next(place) or ctx.reason
            )
    finally:
        with manager.lock:
            turn.queue.remove(place)
            notify(ctx.waiters)
    if turn.journal is None:
        raise abort_reasons.aborted(ctx)
    return turn


def refuse_inside_tool(what: str) -> None:
    if (call := running_call.get()) is not None and not call._over:
        raise Misuse(
            f"{what} inside the tool `{call.tool}`, or its undo or look-up",
            hint="call plain functions there; a tool's own is `inspect.unwrap(tool)`",
        )


def seconds(name: str, given: float) -> float:
    if isinstance(given, bool) or not isinstance(given, int | float) or not 0 < given < math.inf:
        raise Misuse(f"`{name}` is a number of seconds, above 0 and finite")
    return given


class Transaction:
    """Made by `Engine.transaction`, for one `with` or `async with`."""

    _block: BlockContext | None = None
    _outer: BlockContext | None = None
    _shielded = False

    def __init__(
        self,
        manager: TransactionManager,
        begin: m.Begin,
        timeout: float | None,
        run: Run | None = None,
    ) -> None:
        self._manager = manager
        self._run = run
        self._begin = begin
        self._timeout = timeout if timeout is None else seconds("timeout", timeout)

    @staticmethod
    def current() -> "Transaction":
        """The innermost transaction or savepoint that this code runs in."""
        if (block := enclosing()) is None:
            raise Misuse("this code is not in a transaction")
        transaction = Transaction(block.manager, m.Begin(), None)
        transaction._block = block
        return transaction

    @property
    def epoch(self) -> int:
        """Its place in the serial order, and its number in the ledger; a savepoint's root's."""
        return self._entered().ctx.epoch

    @property
    def committed(self) -> bool:
        """True from the root's decision to commit on, unless it is then declined."""
        return self._entered().ctx.tx.committed

    def require(self, gate: Callable[[], bool | Awaitable[bool]]) -> None:
        """Commit only if `gate` returns True. It is asked just before the root's decision."""
        if not callable(gate):
            raise Misuse(
                f"a gate is a function, not a {type(gate).__name__}",
                hint="write `tx.require(lambda: ...)`, so that it is asked at the end",
            )
        block = self._entered()
        ctx = block.ctx  # outside the lock, since this may begin a lazy one
        with self._manager.lock:
            if ctx.gated is not None or any(outer.over for outer in block.lineage()):
                raise Misuse("the block has ended, so it is too late to add a gate")
            block.gates.append(gate)

    def user(self, text: str) -> None:
        """Tell the engine's guards that a person has written `text`. No abort takes that back."""
        block = self._entered()
        if not isinstance(text, str):
            raise TypeError(f"a message's text is a string, not a {type(text).__name__}")
        if (turn := complete(turn_of(block, BlockingDriver()))) is None:
            raise Misuse("the engine has no guards to tell")
        turn.say(Utterance("", True, str.__str__(text)), block.run and block.run.context)

    def give_up(self, scope: scopes.ScopeLike) -> None:
        """Let go of the declared claims at and below `scope`. What was touched stays claimed."""
        ctx, parsed = self._entered().ctx, scopes.parse(scope)
        with self._manager.lock:
            if ctx.tx.phase == "open":
                self._manager.step(m.GiveUp(ctx.epoch, parsed))

    @drivers.shielded
    def __enter__(self) -> Self:
        driver = BlockingDriver()
        complete(self._open(driver, sys._getframe(1)))
        if drivers.pending_interrupt is not None and (interrupt := drivers.take_interrupt()):
            complete(self._close(driver, interrupt))  # `with` will not call `__exit__`
            raise interrupt
        return self

    @drivers.shielded
    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None
    ) -> None:
        flow = self._close(BlockingDriver(), error)
        if kind is GeneratorExit and self._manager.lock.locked():
            # The garbage collector closes generators anywhere, so this thread may hold the lock.
            self._step_out().close()
            threading.Thread(target=complete, args=[flow], daemon=True).start()
        else:
            complete(flow)
        if drivers.pending_interrupt is not None:
            drivers.raise_interrupt()

    @drivers.shielded
    async def __aenter__(self) -> Self:
        driver = LoopDriver()
        await self._open(driver, sys._getframe(1))
        if drivers.pending_interrupt is not None and (interrupt := drivers.take_interrupt()):
            await self._close(driver, interrupt)
            raise interrupt
        return self

    @drivers.shielded
    async def __aexit__(
        self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None
    ) -> None:
        await self._close(LoopDriver(), error)

    async def _open(self, driver: IODriver, caller: FrameType) -> None:
        shielded = drivers.shield()
        try:
            if (error := await self._enter(driver)) is not None:
                raise error
        except BaseException:
            if shielded:
                drivers.unshield()
            raise
        self._shielded = shielded
        if (generator := _generator_of(caller)) is not None:
            self._entered().follow(generator)

    async def _close(self, driver: IODriver, error: Raised) -> None:
        try:
            outcome = await self._exit(driver, error)
        finally:
            if self._shielded:
                self._shielded = False
                drivers.unshield()
        if outcome is not None and outcome is not error:
            raise outcome

    def _entered(self) -> BlockContext:
        if self._block is None:
            raise Misuse("the transaction has not begun", hint="enter it with `with`")
        return self._block

    async def _enter(self, driver: IODriver) -> Raised:
        if self._block is not None:
            raise Misuse("a transaction is entered only once", hint="ask the engine for another")
        refuse_inside_tool("a transaction was begun")
        manager, self._outer = self._manager, current.get()
        if self._outer is not None and (parent := enclosing()) is not None:
            self._block = self._savepoint(parent)
        else:
            begin, run = self._begin, self._run
            if manager.enforcer is not None and run is not None and run.declared:
                begin = m.Begin(begin.reads, (*begin.writes, run.scope), begin.key, begin.wait)
            cancellations = driver.loop and await drivers.heed_cancellation()
            with manager.lock:
                (ctx,) = manager.begin(begin, self._timeout or manager.timeout, driver.loop)
                opened = ctx.tx.phase == "open"
            self._block = BlockContext(manager, ctx, None, None, run)
            if cancellations:
                ctx.note_cancellations(cancellations)
            if not opened and (error := await _await_opening(self._block, driver)):
                return error
            if begin is not self._begin and (error := await _await_turn(self._block, driver)):
                return error
        current.set(self._block)
        return None

    def _savepoint(self, parent: BlockContext) -> BlockContext:
        parent.refuse_if_suspended("a transaction was begun", from_anywhere=True)
        if parent.manager is not self._manager:
            raise Misuse("a transaction cannot be begun inside one of another engine")
        if self._begin.key is not None:
            raise Misuse(
                "a run inside a transaction is a savepoint, and cannot have a key",
                hint="put the key on the outermost run",
            )
        run = self._run
        if run is not None and parent.run is not None:
            if run.name != parent.run.name and run.declared:
                raise Misuse(
                    f"a savepoint cannot have another run than its transaction's, "
                    f"`{clip(parent.run.name)}`"
                )
            run = parent.run if run.context is None else replace(parent.run, context=run.context)
        return BlockContext(self._manager, parent.ctx, parent, self._timeout, run)

    async def _exit(self, driver: IODriver, error: Raised) -> Raised:
        block = self._step_out()
        if drivers.pending_interrupt is not None:
            error = drivers.take_interrupt() or error
        if isinstance(error, KeyboardInterrupt):
            driver.interrupt = error  # so that the next is a second
        if block.parent is not None:
            return await leave_savepoint(block, driver, error)
        seal(block, error)
        return await settle(block, driver, error)

    def _step_out(self) -> BlockContext:
        """A generator may be closed in the midst of some other block, which must go on."""
        block, innermost = self._entered(), current.get()
        if block.generator is not None:
            block.follow(None)
        if innermost is block or (innermost is not None and block in innermost.lineage()):
            current.set(self._outer)
        return block


async def _await_opening(block: BlockContext, driver: IODriver) -> Raised:
    ctx, error = block.ctx, None
    try:
        await completion.wait_or_abort(
            block.manager, ctx, driver, ctx.waiters, lambda: ctx.tx.phase != "starting"
        )
    except BaseException as interruption:
        error = interruption
    if error is None and ctx.tx.phase == "open":
        return None
    seal(block, error)
    return await settle(block, driver, error)


async def _await_turn(block: BlockContext, driver: IODriver) -> Raised:
    try:
        await turn_of(block, driver)
    except GeneratorExit:
        raise
    except BaseException as error:
        seal(block, error)
        return await settle(block, driver, error)
    return None


# The end of a root.


def seal(block: BlockContext, error: Raised, *, hold: bool = False) -> None:
    """Tells the scheduler how the block ended. With `hold`, it stops short of the gates."""
    with block.manager.lock:
        block.ctx.end_block(gated=hold or bool(block.gates))
        if block.ctx.offering and not is_interruption(error):
            block.ctx.after_the_call(lambda: _seal(block, error))
        else:
            _seal(block, error)


def _seal(block: BlockContext, error: Raised) -> None:
    manager, ctx = block.manager, block.ctx
    block.close()
    if manager.failure is not None:
        return
    if error is not None and is_interruption(error):
        manager.cancel(ctx)
    elif ctx.is_overdue:
        manager.expire(ctx)
    elif ctx.tx.phase != "open" or ctx.abort_reason:
        pass
    elif error is not None:
        manager.step(m.Fail(ctx.epoch, "raised"))
    elif (block.unawaited or block.holder or block.turn) and (problem := block.loose_end()):
        block.refuse(problem)
    else:
        if not ctx.gated:
            ctx.ask_to_commit()
        manager.step(m.Seal(ctx.epoch, bool(ctx.gated)))
    if ctx.waiters:
        notify(ctx.waiters)


async def settle(
    block: BlockContext, driver: IODriver, error: Raised, *, auxiliary: bool = False
) -> Raised:
    """Sees a sealed, failing or aborting root to its end, and gives what should be raised.

    The commit of an `auxiliary` one is not its caller's, and holds back no interruption.
    """
    manager, ctx = block.manager, block.ctx
    try:
        if ctx.gated:
            await completion.drive(manager, ctx, driver, lambda: ctx.asked)
            if ctx.tx.phase == "sealed":
                error = await _ask_gates(block, driver)
        await completion.drive(manager, ctx, driver)
    except HithertoError as failure:
        return _with_interruption(ctx, driver, _unless_interrupted(error, failure))
    finally:
        if ctx.timer is not None:
            ctx.timer.cancel()
    if block.turn is not None:
        block.turn.tell()
    if ctx.tx.phase == "committed":
        outcome = error
    elif ctx.end is None and ctx.would_block and driver.loop is None:
        outcome = abort_reasons.aborted(ctx)  # the rest is done when the loop runs again
    else:
        doom = block.doom if ctx.tx.reason == "refused" else None
        outcome = abort_reasons.verdict(manager.ledger, ctx, error or doom)
    if auxiliary:
        driver.interrupt = driver.interrupt or drivers.take_interrupt()
        return driver.interrupt or outcome
    return _with_interruption(ctx, driver, outcome)


async def _ask_gates(block: BlockContext, driver: IODriver) -> Raised:
    manager, ctx = block.manager, block.ctx
    error: Raised = None
    vetoed, outer = "", current.get()
    current.set(block)  # so that a tool called by a gate is a call after the seal
    for gate in block.gates:
        if ctx.tx.phase != "sealed":
            break
        answer, error = await driver.attempt(gate, None, ctx.deadline - ctx.clock())
        if error is None and type(answer) is not bool:
            error = Misuse(f"a gate returned {type(answer).__name__}, not True or False")
        if error is None and not answer:
            vetoed = f"the gate `{getattr(gate, '__name__', type(gate).__name__)}` said no"
        if error is not None or vetoed:
            break
    current.set(outer)
    with manager.lock:
        driver.interrupt = driver.interrupt or drivers.take_interrupt()
        if driver.interrupt or is_interruption(error):
            manager.cancel(ctx)
        elif ctx.is_overdue:
            manager.expire(ctx)
            if isinstance(error, TimeoutError):  # the deadline's, which is no error of the gate's
                ctx.explain(cause=error)
                error = None
        elif ctx.tx.phase != "sealed" or ctx.abort_reason:
            pass
        elif isinstance(error, Aborted) and (error.reason, error.epoch) == ("stale", 0):
            error.epoch = ctx.epoch  # the gate has seen a writer outside the engine
            manager.step(m.Fail(ctx.epoch, "stale"))
        elif error is not None or vetoed:
            ctx.explain(vetoed)
            manager.step(m.Fail(ctx.epoch, "vetoed" if vetoed else "raised"))
        else:
            ctx.ask_to_commit()
            manager.step(m.Approve(ctx.epoch))
    return error


def _with_interruption(ctx: TransactionContext, driver: IODriver, outcome: Raised) -> Raised:
    """One that came after the decision must neither look like an abort nor be lost."""
    if driver.interrupt is None and drivers.pending_interrupt is None:
        return outcome
    interrupt = driver.interrupt = driver.interrupt or drivers.take_interrupt()
    if interrupt is None or not (ctx.perhaps_committed or ctx.tx.reason == "declined"):
        return interrupt or outcome
    said = outcome.message if isinstance(outcome, HithertoError) else ""
    said = said or f"transaction {ctx.epoch} had committed, and was finished first"
    # Whatever is raised here, a task group or `gather` may drop it for a cancellation of its own.
    if not isinstance(outcome, HithertoError) or isinstance(outcome, Declined):
        warn_of(HithertoError(f"interrupted after the decision: {said}"))
    cancelled = isinstance(interrupt, asyncio.CancelledError) and driver.loop is not None
    if cancelled and drivers.postpone_cancellation(ctx.cancellations, ctx.ctrl_c_count):
        driver.interrupt = None
        return outcome
    interrupt.add_note(said)
    return interrupt


def _unless_interrupted(error: Raised, failure: HithertoError) -> BaseException:
    stands = type(error) is type(failure) or is_interruption(error)
    return error if error is not None and stands else failure


# The end of a savepoint.


async def leave_savepoint(block: BlockContext, driver: IODriver, error: Raised) -> Raised:
    """Keeps it or rolls it back, and gives what should be raised."""
    manager, ctx, parent = block.manager, block.ctx, block.parent
    assert parent is not None
    try:
        with manager.lock:
            error = error or _own_fault(block)
            block.close(failed=error is not None)
            # If a block round it has ended, that has dealt with its calls.
            orphan = any(outer.over for outer in parent.lineage())
            if error is None:
                parent.gates.extend(block.gates)
            elif block.first is not None and ctx.tx.phase == "open" and not orphan:
                ctx.note_rollback(block.first)
                if (turn := block.root.turn) is not None:
                    turn.note_rollbacks()
                manager.step(m.RollBack(ctx.epoch, block.first))
        if error is not None and block.first is not None:
            await completion.drive(
                manager, ctx, driver, lambda: not ctx.tx.rolling or ctx.tx.reason is not None
            )
    except HithertoError as failure:
        return driver.interrupt or _unless_interrupted(error, failure)
    finally:
        with manager.lock:
            if error is not None and block.first is not None:
                ctx.end_rollback()
            block.pass_turn()
    if isinstance(ctx.end, m.Stick):
        return driver.interrupt or abort_reasons.verdict(manager.ledger, ctx, error)
    doomed = abort_reasons.aborted(ctx) if ctx.reason is not None else None
    return driver.interrupt or error or doomed


def _own_fault(block: BlockContext) -> Raised:
    if problem := block.loose_end():
        block.refuse(problem)
    if block.doom is None and block.deadline is not None and block.ctx.clock() >= block.deadline:
        late = abort_reasons.aborted(block.ctx, "timed out")
        late.message = f"a savepoint of {late.message}"
        return late
    return block.doom


# A generator shares its consumer's context variables. So between two items, and for good if the
# consumer stops early, the consumer's code would seem to be inside the generator's block.

_GENERATORS = inspect.CO_GENERATOR | inspect.CO_ASYNC_GENERATOR
_AFTER_YIELD = 1  # in the low bits of RESUME's argument; `yield from` has 2, and `await` 3
_CONTEXTLIB = vars(contextlib)
_ENTERING = ("__enter__", "__aenter__")


def _generator_of(frame: FrameType | None) -> FrameType | None:
    """The generator whose `with` this is, given the frame that called `__enter__`.

    One under `contextlib.contextmanager` yields to the block, so its user's frame counts instead.
    """
    while frame is not None:
        if frame.f_globals is not _CONTEXTLIB and frame.f_code.co_name not in _ENTERING:
            if not frame.f_code.co_flags & _GENERATORS:
                return None
            if frame.f_back is None or frame.f_back.f_code.co_name not in _ENTERING:
                return frame
        frame = frame.f_back
    return None


def _is_at_yield(generator: FrameType) -> bool:
    return generator.f_back is None and generator.f_lasti in _yields(generator.f_code)


@functools.lru_cache(256)
def _yields(code: CodeType) -> frozenset[int]:
    """Versions of Python differ in whether a suspended frame is at the yield, or just after."""
    offsets: set[int] = set()
    delegates = bool(code.co_flags & inspect.CO_GENERATOR)
    for one, after in itertools.pairwise(dis.get_instructions(code)):
        if one.opname == "YIELD_VALUE" and (delegates or (after.arg or 0) & 3 == _AFTER_YIELD):
            offsets |= {one.offset, after.offset}
    return frozenset(offsets)


def _task_or_thread() -> object:
    return (drivers.running_loop() and asyncio.current_task()) or threading.get_ident()
