"""Whoever waits for a hole. A hole runs on a thread, and awaitables run on its caller's loop."""

import asyncio
import concurrent.futures
import contextlib
import contextvars
import inspect
import threading
from collections.abc import Awaitable, Callable
from typing import Any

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


class Settling(BlockingDriver):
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
