"""The two ways to wait and to call: by blocking a thread, or on an event loop.

The engine's flows are written once, as coroutines. With `Blocking` they never suspend, so
`complete` can run one to its end with no loop.
"""

import asyncio
import contextlib
import contextvars
import inspect
import threading
import time
from collections.abc import Awaitable, Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeAlias, TypeVar

from hitherto.settlement import interrupts
from hitherto.settlement.calls import Call, running

T = TypeVar("T")
# Errors travel as values, because a coroutine would turn a tool's StopIteration into another error.
Ending: TypeAlias = tuple[Any, BaseException | None]
Work: TypeAlias = Callable[[], Any]

_LONGEST_WAIT = 86_400.0


def complete(flow: Coroutine[Any, Any, T]) -> T:
    try:
        flow.send(None)
    except StopIteration as stop:
        return stop.value  # type: ignore[no-any-return]
    raise AssertionError("a blocking flow was suspended")


def running_loop() -> asyncio.AbstractEventLoop | None:
    return asyncio._get_running_loop()


class Pace:
    loop: asyncio.AbstractEventLoop | None = None
    # A cancellation or a Ctrl-C that came while settling, to be raised when that is over.
    interrupt: BaseException | None = None

    def waiter(self) -> tuple[Callable[[], object], Callable[[float], Awaitable[object]]]:
        """A function that any thread may call, and one that waits for that or for some seconds."""
        raise NotImplementedError

    async def sleep(self, seconds: float) -> None:
        raise NotImplementedError

    async def attempt(self, work: Work, call: Call | None, seconds: float) -> Ending:
        """Runs `work` as `call`. If it gives an awaitable, that has `seconds` to end."""
        raise NotImplementedError

    async def see_through(self, work: Work, call: Call, seconds: float) -> Ending:
        """Like `attempt`, but an interruption of the caller does not reach the work."""
        raise NotImplementedError

    def defer(self, error: BaseException) -> None:
        """Keeps an interruption for later. Raises any other error, and a second Ctrl-C."""
        if isinstance(error, GeneratorExit) or not interrupts.is_interruption(error):
            raise error
        self.interrupt = self.interrupt or interrupts.take() or error
        if isinstance(error, KeyboardInterrupt) and self.interrupt is not error:
            raise error


class Blocking(Pace):
    def waiter(self) -> tuple[Callable[[], object], Callable[[float], Awaitable[object]]]:
        gate = threading.Lock()
        gate.acquire()

        @interrupts.interruptible
        async def wait(seconds: float) -> None:
            interrupts.check()
            gate.acquire(timeout=min(seconds, _LONGEST_WAIT))

        return gate.release, wait

    @interrupts.interruptible
    async def sleep(self, seconds: float) -> None:
        interrupts.check()
        time.sleep(seconds)

    async def attempt(self, work: Work, call: Call | None, seconds: float) -> Ending:
        return self._perform(work, call, seconds, effect=False)

    async def see_through(self, work: Work, call: Call, seconds: float) -> Ending:
        return self._perform(work, call, seconds, effect=True)

    def outcome(self, awaitable: Awaitable[Any], seconds: float, effect: bool) -> Ending:
        return _on_own_loop(within(awaitable, seconds, effect))

    def _perform(self, work: Work, call: Call | None, seconds: float, effect: bool) -> Ending:
        token, enter = running.set(call), interrupts.call_effect if effect else interrupts.call_user
        try:
            value = enter(work)
            if value is not None and inspect.isawaitable(value):
                ending: Ending = enter(lambda: self.outcome(value, seconds, effect))
                return ending
            return value, None
        except BaseException as error:
            return None, error
        finally:
            _leave(call, token)


class Looping(Pace):
    loop: asyncio.AbstractEventLoop

    def __init__(self) -> None:
        self.loop = asyncio.get_running_loop()

    def waiter(self) -> tuple[Callable[[], object], Callable[[float], Awaitable[object]]]:
        loop = self.loop
        rung: asyncio.Future[None] = loop.create_future()

        def ring_here() -> None:
            if not rung.done():
                rung.set_result(None)

        def ring() -> None:
            if running_loop() is loop:
                ring_here()
            else:
                with contextlib.suppress(RuntimeError):  # the loop has closed: nobody waits
                    loop.call_soon_threadsafe(ring_here)

        async def wait(seconds: float) -> None:
            timer = loop.call_later(min(seconds, _LONGEST_WAIT), ring_here)
            try:
                await rung
            finally:
                timer.cancel()

        return ring, wait

    async def sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)

    async def attempt(self, work: Work, call: Call | None, seconds: float) -> Ending:
        token = running.set(call)
        try:
            value = interrupts.call_user(work)
            return await within(value, seconds) if inspect.isawaitable(value) else (value, None)
        except GeneratorExit:
            raise
        except BaseException as error:
            return None, error
        finally:
            _leave(call, token)

    async def see_through(self, work: Work, call: Call, seconds: float) -> Ending:
        token = running.set(call)
        try:
            value = interrupts.call_effect(work)
            if not inspect.isawaitable(value):
                return value, None
            task = self.loop.create_task(within(value, seconds, effect=True))
            while not task.done():
                try:
                    await asyncio.wait([task])
                except asyncio.CancelledError as cancellation:
                    self.defer(cancellation)
            if task.cancelled() and inspect.iscoroutine(value):
                value.close()
            return (None, TimeoutError("it was cancelled")) if task.cancelled() else task.result()
        except GeneratorExit:
            raise
        except BaseException as error:
            return None, error
        finally:
            _leave(call, token)


def _leave(call: Call | None, token: contextvars.Token[Call | None]) -> None:
    if call is not None:
        call._over = True  # tasks that the tool started have copied the variable
    try:  # noqa: SIM105 (quicker)
        running.reset(token)
    except ValueError:  # a task that is being destroyed is in another context
        pass


@interrupts.shielded
async def within(awaitable: Awaitable[Any], seconds: float, effect: bool = False) -> Ending:
    enter = interrupts.await_effect if effect else interrupts.await_user
    try:
        async with asyncio.timeout(seconds if seconds < 1e9 else None):
            return await enter(awaitable), None
    except GeneratorExit:
        raise
    except BaseException as error:
        return None, error


def _on_own_loop(flow: Coroutine[Any, Any, Ending]) -> Ending:
    def run() -> Ending:
        # With a factory, the runner leaves the thread's own event loop setting alone.
        with asyncio.Runner(loop_factory=asyncio.new_event_loop) as runner:
            return runner.run(flow)

    if running_loop() is None:
        return run()
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(contextvars.copy_context().run, run).result()
