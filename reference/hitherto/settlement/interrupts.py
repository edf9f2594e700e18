"""Keeping Ctrl-C, and whatever else a signal handler raises, out of the engine's own code.

Python runs a handler between any two instructions of the main thread, so its exception could tear
any update. While that thread is in a transaction, each handler is wrapped in a relay. The handler
still runs at once. If it raises, the relay looks at the stack, as Trio does: in the user's code or
in a wait the exception goes on, and in the engine's it is kept as `pending`. The engine takes it
before it next waits, runs the user's code, or returns to it.

Python looks for signals only at calls and backward jumps. So no signal can come between the test
in `if interrupts.pending is not None: ...` and a `return` that follows it.
"""

import _signal  # type: ignore[import-not-found]  # `signal` makes enums, at 20 times the cost
import asyncio
import enum
import functools
import signal
import sys
import threading
from collections.abc import Awaitable, Callable
from types import CodeType, FrameType
from typing import Any, TypeVar

F = TypeVar("F", bound=Callable[..., Any])

# Those by which terminals, supervisors and task queues stop or time out a worker.
_NAMES = ("SIGINT", "SIGTERM", "SIGALRM", "SIGHUP", "SIGQUIT", "SIGABRT", "SIGUSR1", "SIGBREAK")
_SIGNALS = tuple(int(getattr(signal, name)) for name in _NAMES if hasattr(signal, name))

pending: BaseException | None = None
ctrl_c_count = 0  # with those whose handler raised nothing, as that of `asyncio.run`
_latest: BaseException | None = None  # that a handler has raised
_raised = 0  # by handlers, since the latest transaction began
_users = 0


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
        global pending, ctrl_c_count, _latest, _raised
        ctrl_c_count += number == signal.SIGINT
        try:
            self.handler(number, frame)
        except BaseException as error:
            _latest, _raised = error, _raised + 1
            if _may_raise(error, frame):
                raise
            pending = pending or error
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
    second = _raised > 1 or (pending is not None and pending is not error)
    return place is _Place.USER or isinstance(error, Exception) or second


def _raise_in_loop() -> None:
    if pending is not None and _may_raise(pending, sys._getframe()):
        check()


def shield() -> bool:
    """Puts the relays in place. If it says that it has, call `unshield` once."""
    global _users, _raised
    if threading.get_ident() != threading.main_thread().ident:
        return False
    _raised = 0
    for number in _SIGNALS:
        if callable(handler := _signal.getsignal(number)) and type(handler) is not _Relay:
            try:
                _signal.signal(number, _Relay(handler))
            except ValueError:  # an embedded interpreter, which gets no signals
                return False
    _users += 1
    return True


def unshield() -> None:
    global _users
    _users -= 1
    if not _users and threading.get_ident() == threading.main_thread().ident:
        for number in _SIGNALS:
            if type(relay := _signal.getsignal(number)) is _Relay:
                _signal.signal(number, _successor(relay.handler))


def _successor(handler: object) -> object:
    """`asyncio.run` takes its handler away at its end only if it finds it, and not a relay."""
    main = handler.keywords.get("main_task") if type(handler) is functools.partial else None
    return signal.default_int_handler if isinstance(main, asyncio.Task) and main.done() else handler


def take() -> BaseException | None:
    """The pending interruption, if it is this thread's."""
    global pending
    if pending is None or threading.get_ident() != threading.main_thread().ident:
        return None
    error, pending = pending, None
    return error


def check() -> None:
    if (error := take()) is not None:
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
