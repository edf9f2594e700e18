"""A transaction, as the context manager that users hold."""

import math
import sys
import threading
from collections.abc import Awaitable, Callable
from types import FrameType, TracebackType
from typing import Self

from hitherto.settlement import ending, frames, generators, interrupts, scopes, waiting
from hitherto.settlement.errors import Misuse
from hitherto.settlement.frames import Frame
from hitherto.settlement.hub import Hub
from hitherto.settlement.paces import Blocking, Looping, Pace, complete
from hitherto_spec.settlement import messages as m


def seconds(name: str, given: float) -> float:
    if isinstance(given, bool) or not isinstance(given, int | float) or not 0 < given < math.inf:
        raise Misuse(f"`{name}` is a number of seconds, above 0 and finite")
    return given


class Transaction:
    """Made by `Engine.transaction`, for one `with` or `async with`."""

    _frame: Frame | None = None
    _outer: Frame | None = None
    _shielded = False

    def __init__(self, hub: Hub, begin: m.Begin, timeout: float | None) -> None:
        self._hub = hub
        self._begin = begin
        self._timeout = timeout if timeout is None else seconds("timeout", timeout)

    @staticmethod
    def current() -> "Transaction":
        """The innermost transaction or savepoint that this code runs in."""
        if (frame := frames.enclosing()) is None:
            raise Misuse("this code is not in a transaction")
        transaction = Transaction(frame.hub, m.Begin(), None)
        transaction._frame = frame
        return transaction

    @property
    def epoch(self) -> int:
        """Its place in the serial order, and its number in the ledger; a savepoint's root's."""
        return self._entered().live.epoch

    @property
    def committed(self) -> bool:
        """True from the root's decision to commit on, unless it is then declined."""
        return self._entered().live.tx.committed

    def require(self, gate: Callable[[], bool | Awaitable[bool]]) -> None:
        """Commit only if `gate` returns True. It is asked just before the root's decision."""
        if not callable(gate):
            raise Misuse(
                f"a gate is a function, not a {type(gate).__name__}",
                hint="write `tx.require(lambda: ...)`, so that it is asked at the end",
            )
        frame = self._entered()
        live = frame.live  # a deferred transaction begins here, and that takes the lock
        with self._hub.lock:
            if live.gated is not None or any(outer.over for outer in frame.lineage()):
                raise Misuse("the block has ended, so it is too late to add a gate")
            frame.gates.append(gate)

    def give_up(self, scope: scopes.ScopeLike) -> None:
        """Let go of the declared claims at and below `scope`. What was touched stays claimed."""
        live, parsed = self._entered().live, scopes.parse(scope)
        with self._hub.lock:
            if live.tx.phase == "open":
                self._hub.step(m.GiveUp(live.epoch, parsed))

    @interrupts.shielded
    def __enter__(self) -> Self:
        pace = Blocking()
        complete(self._open(pace, sys._getframe(1)))
        if interrupts.pending is not None and (interrupt := interrupts.take()):
            complete(self._close(pace, interrupt))
            raise interrupt
        return self

    @interrupts.shielded
    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None
    ) -> None:
        flow = self._close(Blocking(), error)
        if kind is GeneratorExit and self._hub.lock.locked():
            # The garbage collector closes generators anywhere, so this thread may hold the lock.
            self._step_out()
            self._entered().over = True
            threading.Thread(target=complete, args=[flow], daemon=True).start()
        else:
            complete(flow)
        if interrupts.pending is not None:
            interrupts.check()

    @interrupts.shielded
    async def __aenter__(self) -> Self:
        pace = Looping()
        await self._open(pace, sys._getframe(1))
        if interrupts.pending is not None and (interrupt := interrupts.take()):
            await self._close(pace, interrupt)
            raise interrupt
        return self

    @interrupts.shielded
    async def __aexit__(
        self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None
    ) -> None:
        await self._close(Looping(), error)

    async def _open(self, pace: Pace, caller: FrameType) -> None:
        shielded = interrupts.shield()
        try:
            if (error := await self._enter(pace)) is not None:
                raise error
        except BaseException:
            if shielded:
                interrupts.unshield()
            raise
        self._shielded, frame = shielded, self._entered()
        if (generator := generators.holding(caller)) is not None:
            frame.generator, frame.consumer = generator, frames.here()

    async def _close(self, pace: Pace, error: BaseException | None) -> None:
        try:
            outcome = await self._exit(pace, error)
        finally:
            if self._shielded:
                self._shielded = False
                interrupts.unshield()
        if outcome is not None and outcome is not error:
            raise outcome

    def _entered(self) -> Frame:
        if self._frame is None:
            raise Misuse("the transaction has not begun", hint="enter it with `with`")
        return self._frame

    async def _enter(self, pace: Pace) -> BaseException | None:
        if self._frame is not None:
            raise Misuse("a transaction is entered only once", hint="ask the engine for another")
        frames.refuse_inside_tool("a transaction was begun")
        hub, self._outer = self._hub, frames.current.get()
        if self._outer is not None and (parent := frames.enclosing()) is not None:
            self._frame = self._savepoint(parent)
        else:
            cancellations = 0 if pace.loop is None else await interrupts.heed_cancellation()
            with hub.lock:
                (live,) = hub.begin(self._begin, self._timeout or hub.timeout, pace.loop)
                opened = live.tx.phase == "open"
            self._frame, live.cancellations = Frame(hub, live, None), cancellations
            if not opened and (error := await self._await_opening(pace)):
                return error
        frames.current.set(self._frame)
        return None

    def _savepoint(self, parent: Frame) -> Frame:
        frames.refuse_suspended(parent, "a transaction was begun", from_anywhere=True)
        if parent.hub is not self._hub:
            raise Misuse("a transaction cannot be begun inside one of another engine")
        if self._begin.key is not None:
            raise Misuse(
                "a run inside a transaction is a savepoint, and cannot have a key",
                hint="put the key on the outermost run",
            )
        frame = Frame(self._hub, parent.live, parent)
        if self._timeout is not None:
            frame.deadline = frame.live.clock() + self._timeout
        return frame

    async def _await_opening(self, pace: Pace) -> BaseException | None:
        frame, error = self._entered(), None
        live = frame.live
        try:
            await waiting.pause_undecided(
                frame.hub, live, pace, live.alarms, lambda: live.tx.phase != "starting"
            )
        except BaseException as interruption:
            error = interruption
        if error is None and live.tx.phase == "open":
            return None
        ending.seal(frame, error)
        return await ending.settle(frame, pace, error)

    async def _exit(self, pace: Pace, error: BaseException | None) -> BaseException | None:
        frame = self._entered()
        self._step_out()
        if interrupts.pending is not None:
            error = interrupts.take() or error
        if isinstance(error, KeyboardInterrupt):
            pace.interrupt = error  # so that the next is a second
        if frame.parent is not None:
            return await ending.leave(frame, pace, error)
        ending.seal(frame, error)
        return await ending.settle(frame, pace, error)

    def _step_out(self) -> None:
        """A generator may be closed in the midst of some other block, which must go on."""
        frame, current = self._entered(), frames.current.get()
        frame.generator = frame.consumer = None
        if current is frame or (current is not None and frame in current.lineage()):
            frames.current.set(self._outer)
