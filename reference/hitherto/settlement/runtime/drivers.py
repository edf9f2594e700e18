"""The two ways to wait and to call the user's code, and how interruptions are kept to those.

The engine's flows are written once, as coroutines that take an `IODriver`. A `BlockingDriver` waits
on a lock, so its flows never suspend, and `complete` runs one with no loop. A `LoopDriver` awaits.

Python runs a handler between any two instructions of the main thread, so its exception could tear
any update. While that thread is in a transaction, each handler is wrapped in a relay. The handler
still runs at once. If it raises, the relay looks at the stack, as Trio does: in the user's code or
in a wait the exception goes on, and in the engine's it is kept pending. The engine takes it
before it next waits, runs the user's code, or returns to it.

Python looks for signals only at calls and backward jumps. So no signal can come between the test
in `if pending_interrupt is not None: ...` and a `return` that follows it.
"""

import _signal  # type: ignore[import-not-found]  # `signal` makes enums, at 20 times the cost
import asyncio
import contextlib
import contextvars
import enum
import functools
import inspect
import os
import signal
import sys
import threading
import time
from collections.abc import Awaitable, Callable, Coroutine, Mapping
from concurrent.futures import ThreadPoolExecutor
from types import CodeType, FrameType
from typing import Any, TypeAlias, TypeVar

from hitherto.settlement.runtime.definitions import Call, ToolDefinition, running_call

F = TypeVar("F", bound=Callable[..., Any])

# Those by which terminals, supervisors and task queues stop or time out a worker.
_NAMES = ("SIGINT", "SIGTERM", "SIGALRM", "SIGHUP", "SIGQUIT", "SIGABRT", "SIGUSR1", "SIGBREAK")
_SIGNALS = tuple(int(getattr(signal, name)) for name in _NAMES if hasattr(signal, name))

pending_interrupt: BaseException | None = None
ctrl_c_count = 0  # with those whose handler raised nothing, as that of `asyncio.run`
_latest: BaseException | None = None  # that a handler has raised
_raised = 0  # by handlers, since the latest transaction began
_users = 0
_handlers: tuple[object, ...] = ()  # of those signals, when the relays were made
_relays: "dict[int, _Relay]" = {}
_main_thread = threading.main_thread().ident


class _Place(enum.Enum):
    ENGINE = enum.auto()
    WAIT = enum.auto()
    USER = enum.auto()
    EFFECT = enum.auto()  # a release or an undo, which an interruption would put in doubt


_places: dict[CodeType, _Place] = {}


def _marker(place: _Place) -> Callable[[F], F]:
    def mark(function: F) -> F:
        _places[function.__code__] = place
        return function

    return mark


shielded = _marker(_Place.ENGINE)
interruptible = _marker(_Place.WAIT)


@_marker(_Place.USER)
def call_user(work: Callable[[], Any]) -> Any:
    return work()


@_marker(_Place.USER)
async def await_user(awaitable: Awaitable[Any]) -> Any:
    return await awaitable


@_marker(_Place.EFFECT)
def call_effect(work: Callable[[], Any]) -> Any:
    return work()


@_marker(_Place.EFFECT)
async def await_effect(awaitable: Awaitable[Any]) -> Any:
    return await awaitable


class _Relay:
    __slots__ = ("handler",)

    def __init__(self, handler: Callable[[int, FrameType | None], object]) -> None:
        self.handler = handler

    def __call__(self, number: int, frame: FrameType | None) -> None:
        global pending_interrupt, ctrl_c_count, _latest, _raised
        ctrl_c_count += number == signal.SIGINT
        try:
            self.handler(number, frame)
        except BaseException as error:
            _latest, _raised = error, _raised + 1
            if _may_raise(error, frame):
                raise
            pending_interrupt = pending_interrupt or error
            if (loop := asyncio._get_running_loop()) is not None:
                loop.call_soon_threadsafe(_raise_in_loop)  # the engine's task may go to sleep


def _may_raise(error: BaseException, innermost: FrameType | None) -> bool:
    frame = innermost
    while frame is not None and frame.f_code not in _places:
        frame = frame.f_back
    if frame is None or (place := _places[frame.f_code]) is _Place.WAIT:
        return True
    if place is _Place.ENGINE or frame is innermost:  # the user's code has not begun, or is over
        return False
    # An ordinary exception may be a tool's own timeout, and a second Ctrl-C does not wait.
    second = _raised > 1 or (pending_interrupt is not None and pending_interrupt is not error)
    return place is _Place.USER or isinstance(error, Exception) or second


def _raise_in_loop() -> None:
    if pending_interrupt is not None and _may_raise(pending_interrupt, sys._getframe()):
        raise_interrupt()


def shield() -> bool:
    """Puts the relays in place. If it says that it has, call `unshield` once."""
    global _users, _raised, _handlers, _relays
    if threading.get_ident() != _main_thread:
        return False
    _raised = 0
    # This runs for each transaction, and handlers seldom change, so their relays are kept.
    if (handlers := tuple(map(_signal.getsignal, _SIGNALS))) != _handlers:
        wanted = zip(_SIGNALS, handlers, strict=True)
        relays = {n: h if type(h) is _Relay else _Relay(h) for n, h in wanted if callable(h)}
        _handlers, _relays = handlers, relays
    try:
        for number, relay in _relays.items():
            _signal.signal(number, relay)
    except ValueError:  # an embedded interpreter, which gets no signals
        return False
    _users += 1
    return True


def unshield() -> None:
    global _users, _handlers, _relays
    _users -= 1
    if not _users and threading.get_ident() == _main_thread:
        for number, relay in _relays.items():
            if _signal.getsignal(number) is relay:
                handler = relay.handler
                if type(handler) is functools.partial:  # which may hold on to a task's result
                    handler, _handlers = _successor(handler), ()
                _signal.signal(number, handler)
        if not _handlers:
            _relays = {}


def _note_main_thread() -> None:
    global _main_thread
    _main_thread = threading.get_ident()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_note_main_thread)


def _successor(handler: "functools.partial[Any]") -> Any:
    """`asyncio.run` takes its handler away at its end only if it finds it, and not a relay."""
    main = handler.keywords.get("main_task")
    return signal.default_int_handler if isinstance(main, asyncio.Task) and main.done() else handler


def take_interrupt() -> BaseException | None:
    """The pending interruption, if it is this thread's."""
    global pending_interrupt
    if pending_interrupt is None or threading.get_ident() != _main_thread:
        return None
    error, pending_interrupt = pending_interrupt, None
    return error


def raise_interrupt() -> None:
    if (error := take_interrupt()) is not None:
        raise error


def is_interruption(error: BaseException | None) -> bool:
    """Whether it came from outside, and so says nothing about the code that raised it."""
    return error is not None and (error is _latest or not isinstance(error, Exception))


async def heed_cancellation() -> int:
    """Lets one that is due be raised before new work begins. Gives how many are outstanding."""
    if (task := asyncio.current_task()) is None or not task.cancelling():
        return 0
    await asyncio.sleep(0)
    return task.cancelling()


def postpone_cancellation(outstanding: int, ctrl_c_before: int) -> bool:
    """Passes on a cancellation that came too late to stop a commit.

    Raised now, it would reach the caller as the TimeoutError of `asyncio.timeout`, and be taken for
    an abort. So the commit is reported, and the task is cancelled when it next waits, unless the
    request has been withdrawn by then, as it is at the end of a timeout's block. `outstanding`
    requests were there before.

    False if it must be raised all the same: `asyncio.run` turns Ctrl-C into a cancellation, and
    forgets it if the task returns.
    """
    if ctrl_c_count != ctrl_c_before:
        return False
    task = asyncio.current_task()
    assert task is not None
    _cancel_again(task, outstanding, _awaiting(task))
    return True


def _awaiting(task: "asyncio.Task[Any]") -> "list[asyncio.Task[Any]]":
    """The tasks that have handed their own cancellation down to this one, innermost first."""
    for other in asyncio.all_tasks():
        if other.cancelling() and getattr(other, "_fut_waiter", None) is task:
            return [other, *_awaiting(other)]
    return []


def _cancel_again(
    task: "asyncio.Task[Any]", outstanding: int, awaiting: "list[asyncio.Task[Any]]"
) -> None:
    def again() -> None:
        if not task.done():
            if task.cancelling() > outstanding:
                task.uncancel()
                task.cancel()
        elif awaiting:
            _cancel_again(awaiting[0], 0, awaiting[1:])

    task.get_loop().call_soon(again)


T = TypeVar("T")
# Errors travel as values, because a coroutine would turn a tool's StopIteration into another error.
Result: TypeAlias = tuple[Any, BaseException | None]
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


class IODriver:
    loop: asyncio.AbstractEventLoop | None = None
    # A cancellation or a Ctrl-C that came while settling, to be raised when that is over.
    interrupt: BaseException | None = None

    def waiter(self) -> tuple[Callable[[], object], Callable[[float], Awaitable[object]]]:
        """A function that any thread may call, and one that waits for that or for some seconds."""
        raise NotImplementedError

    async def sleep(self, seconds: float) -> None:
        raise NotImplementedError

    async def attempt(self, work: Work, call: Call | None, seconds: float) -> Result:
        """Runs `work` as `call`. If it gives an awaitable, that has `seconds` to end."""
        raise NotImplementedError

    async def see_through(self, work: Work, call: Call, seconds: float) -> Result:
        """Like `attempt`, but an interruption of the caller does not reach the work."""
        raise NotImplementedError

    def defer(self, error: BaseException) -> None:
        """Keeps an interruption for later. Raises any other error, and a second Ctrl-C."""
        if isinstance(error, GeneratorExit) or not is_interruption(error):
            raise error
        self.interrupt = self.interrupt or take_interrupt() or error
        if isinstance(error, KeyboardInterrupt) and self.interrupt is not error:
            raise error


class BlockingDriver(IODriver):
    def waiter(self) -> tuple[Callable[[], object], Callable[[float], Awaitable[object]]]:
        gate = threading.Lock()
        gate.acquire()

        @interruptible
        async def wait(seconds: float) -> None:
            raise_interrupt()
            gate.acquire(timeout=min(seconds, _LONGEST_WAIT))

        return gate.release, wait

    @interruptible
    async def sleep(self, seconds: float) -> None:
        raise_interrupt()
        time.sleep(seconds)

    async def attempt(self, work: Work, call: Call | None, seconds: float) -> Result:
        return self._perform(work, call, seconds, effect=False)

    async def see_through(self, work: Work, call: Call, seconds: float) -> Result:
        return self._perform(work, call, seconds, effect=True)

    def outcome(self, awaitable: Awaitable[Any], seconds: float, effect: bool) -> Result:
        return _on_own_loop(within(awaitable, seconds, effect))

    def _perform(self, work: Work, call: Call | None, seconds: float, effect: bool) -> Result:
        token, enter = running_call.set(call), call_effect if effect else call_user
        try:
            value = enter(work)
            if value is not None and inspect.isawaitable(value):
                result: Result = enter(lambda: self.outcome(value, seconds, effect))
                return result
            return value, None
        except BaseException as error:
            return None, error
        finally:
            _leave(call, token)


class LoopDriver(IODriver):
    loop: asyncio.AbstractEventLoop

    def __init__(self) -> None:
        self.loop = asyncio.get_running_loop()

    def waiter(self) -> tuple[Callable[[], object], Callable[[float], Awaitable[object]]]:
        loop = self.loop
        notified: asyncio.Future[None] = loop.create_future()

        def notify_here() -> None:
            if not notified.done():
                notified.set_result(None)

        def notify() -> None:
            if running_loop() is loop:
                notify_here()
            else:
                with contextlib.suppress(RuntimeError):  # the loop has closed: nobody waits
                    loop.call_soon_threadsafe(notify_here)

        async def wait(seconds: float) -> None:
            timer = loop.call_later(min(seconds, _LONGEST_WAIT), notify_here)
            try:
                await notified
            finally:
                timer.cancel()

        return notify, wait

    async def sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)

    async def attempt(self, work: Work, call: Call | None, seconds: float) -> Result:
        token = running_call.set(call)
        try:
            value = call_user(work)
            return await within(value, seconds) if inspect.isawaitable(value) else (value, None)
        except GeneratorExit:
            raise
        except BaseException as error:
            return None, error
        finally:
            _leave(call, token)

    async def see_through(self, work: Work, call: Call, seconds: float) -> Result:
        token = running_call.set(call)
        try:
            value = call_effect(work)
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
        running_call.reset(token)
    except ValueError:  # a task that is being destroyed is in another context
        pass


@shielded
async def within(awaitable: Awaitable[Any], seconds: float, effect: bool = False) -> Result:
    enter = await_effect if effect else await_user
    try:
        async with asyncio.timeout(seconds if seconds < 1e9 else None):
            return await enter(awaitable), None
    except GeneratorExit:
        raise
    except BaseException as error:
        return None, error


def _on_own_loop(flow: Coroutine[Any, Any, Result]) -> Result:
    def run() -> Result:
        # With a factory, the runner leaves the thread's own event loop setting alone.
        with asyncio.Runner(loop_factory=asyncio.new_event_loop) as runner:
            return runner.run(flow)

    if running_loop() is None:
        return run()
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(contextvars.copy_context().run, run).result()


def _start_pool() -> None:
    """Its own, since a loop's may be full of calls that wait for these releases."""
    global _threads
    _threads = ThreadPoolExecutor(1024, "hitherto")


_threads: ThreadPoolExecutor
_start_pool()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_start_pool)


class ThreadingLoopDriver(LoopDriver):
    """Where plain tools are called in threads, their releases and undos run in one too."""

    def __init__(self, tools: Mapping[str, ToolDefinition]) -> None:
        super().__init__()
        self._tools = tools

    async def see_through(self, work: Work, call: Call, seconds: float) -> Result:
        if (tool := self._tools.get(call.tool)) is None or tool.is_async:
            return await super().see_through(work, call, seconds)
        context = contextvars.copy_context()
        context.run(running_call.set, call)
        job = self.loop.run_in_executor(_threads, context.run, _result_of, work)
        while not job.done():  # a thread cannot be stopped, and must not outlive its claims
            try:
                await asyncio.shield(job)
            except asyncio.CancelledError as cancellation:
                self.defer(cancellation)
        value, error = job.result()
        if inspect.isawaitable(value):
            return await super().see_through(lambda: value, call, seconds)
        call._over = True
        return value, error


def _result_of(work: Work) -> Result:
    try:
        return work(), None
    except BaseException as error:
        return None, error
