"""What a hole shares with the holes around it, and what one of its attempts has done so far.

A hole runs on a thread. Whatever it must await runs on the loop of its `Caller`, who may cancel it.
"""

import asyncio
import concurrent.futures
import contextlib
import contextvars
import inspect
import threading
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from hitherto.holes.budget import Meter
from hitherto.holes.chat import Model
from hitherto.holes.outcomes import Attempt, Halt
from hitherto.settlement.embedding import BlockingDriver, Result, within

_POLL_SECONDS = 0.1


class Caller:
    """With no `loop`, it starts one of its own when something must be awaited."""

    def __init__(self, loop: asyncio.AbstractEventLoop | None, outer: "Caller | None") -> None:
        self.is_async = loop is not None
        self._loop, self._outer = loop, outer
        self._lock = threading.Lock()
        self._cancelled = False
        self._tasks: set[asyncio.Task[Any]] = set()
        self.on_cancel: Callable[[], object] = lambda: None
        self.has_committed: Callable[[], bool] = lambda: False

    def check(self) -> None:
        if self._cancelled:
            raise asyncio.CancelledError
        if self._outer is not None:
            self._outer.check()

    def cancel(self) -> None:
        self._cancelled = True
        self.on_cancel()
        if self._loop is not None:
            with contextlib.suppress(RuntimeError):  # the loop has closed
                self._loop.call_soon_threadsafe(lambda: [task.cancel() for task in self._tasks])

    def close(self) -> None:
        if self._loop is not None and not self.is_async:
            self._loop.call_soon_threadsafe(self._loop.stop)

    def call(self, work: Callable[[], Any], seconds: float, *, cancellable: bool = True) -> Result:
        """If `work` gives an awaitable, that has `seconds` to end."""
        try:
            value = work()
        except BaseException as error:
            return None, error
        if not inspect.isawaitable(value):
            return value, None
        loop = self._home()
        done = asyncio.run_coroutine_threadsafe(self._await(value, seconds, cancellable), loop)
        interrupt = None
        while not done.done() and not loop.is_closed():
            try:
                concurrent.futures.wait([done], _POLL_SECONDS)
            except KeyboardInterrupt as pressed:
                if interrupt is not None:
                    raise
                interrupt = pressed
                self.cancel()
        if interrupt or not done.done() or done.cancelled():
            return None, interrupt or asyncio.CancelledError()
        return done.result()

    async def _await(self, awaitable: Awaitable[Any], seconds: float, cancellable: bool) -> Result:
        task = asyncio.current_task()
        assert task is not None
        if cancellable:
            self._tasks.add(task)
            if self._cancelled:
                task.cancel()
        try:
            return await within(awaitable, max(seconds, 0))
        finally:
            self._tasks.discard(task)

    def _home(self) -> asyncio.AbstractEventLoop:
        with self._lock:
            if self._loop is None:
                self._loop = loop = asyncio.new_event_loop()

                def serve() -> None:
                    with asyncio.Runner(loop_factory=lambda: loop):
                        loop.run_forever()

                threading.Thread(target=serve, name="hitherto-hole-loop", daemon=True).start()
            return self._loop


class CallerDriver(BlockingDriver):
    """The engine's I/O driver for a hole: async undos and releases run where their tools did."""

    def __init__(self, caller: Caller) -> None:
        self._caller = caller

    def outcome(self, awaitable: Awaitable[Any], seconds: float, effect: bool) -> Result:
        return self._caller.call(lambda: awaitable, seconds, cancellable=False)


def in_background(work: Callable[[], Any]) -> concurrent.futures.Future[Result]:
    """On a thread of its own: with a pool, holes that wait could starve those they wait for."""
    done: concurrent.futures.Future[Result] = concurrent.futures.Future()
    done.set_running_or_notify_cancel()

    def serve() -> None:
        try:
            done.set_result((work(), None))
        except BaseException as error:
            done.set_result((None, error))

    context = contextvars.copy_context()
    threading.Thread(target=context.run, args=[serve], name="hitherto-hole", daemon=True).start()
    return done


@dataclass(frozen=True)
class Context:
    caller: Caller
    meter: Meter
    memory: int  # what the holes around it have left
    depth: int
    worker: Model | None  # fills the holes in it
    attempts: int
    parent: "Trail | None"

    def check(self) -> None:
        self.caller.check()
        self.meter.check()


@dataclass
class Trail:
    context: Context
    calls: list[str] = field(default_factory=list)
    nested: list[Attempt] = field(default_factory=list)
    output: str = ""
    lasting: str | None = None  # a function that it called, whose effects cannot be rolled back
    over: bool = False
    withheld: Halt | None = None  # stands for any other ending, which might tell of a secret

    def withhold(self, halt: Halt) -> None:
        trail: Trail | None = self
        while trail is not None:
            trail.withheld = trail.withheld or halt
            trail = trail.context.parent

    def note_lasting(self, name: str) -> None:
        trail: Trail | None = self
        while trail is not None:
            trail.lasting = trail.lasting or name
            trail = trail.context.parent


# While a function of the scope runs, so that a hole in it counts as nested.
calling: ContextVar[Trail | None] = ContextVar("hitherto_hole", default=None)
