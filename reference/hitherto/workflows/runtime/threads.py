"""Threads for blocking actions.

An unbounded pool of daemon threads, each of which ends when it has been idle for a while. No
library has one. A bound would let some actions stall others. The threads of `concurrent.futures`,
`asyncio.to_thread` and AnyIO hold up the process's exit for an action whose run is long over. A
new thread for each action would more than double a quick action's cost.
"""

import asyncio
import contextlib
import contextvars
import inspect
import os
import queue
import threading
from collections.abc import Callable
from typing import Any

_IDLE_SECONDS = 5.0

_Outcome = asyncio.Future[tuple[Any, BaseException | None]]
_Job = tuple[Callable[[], Any], _Outcome]
_idle: list["queue.SimpleQueue[_Job]"] = []  # the latest to finish is the next to be used


async def in_thread(work: Callable[[], Any]) -> Any:
    """If the caller is cancelled, the work goes on by itself, and its result is dropped."""
    context, done = contextvars.copy_context(), asyncio.get_running_loop().create_future()
    result, unwanted = None, False

    def job() -> Any:
        nonlocal result
        result = context.run(work)
        if unwanted:
            _drop(result)
        return result

    try:
        jobs = _idle.pop()
    except IndexError:
        jobs = queue.SimpleQueue()
        threading.Thread(target=_serve, args=(jobs,), name="hitherto-action", daemon=True).start()
    jobs.put((job, done))
    try:
        value, error = await done
    except BaseException:  # each side writes before it reads, so at least one of them drops it
        unwanted = True
        _drop(result)
        raise
    if error is not None:
        raise error
    return value


def _drop(result: object) -> None:
    """Python warns of a coroutine that is neither awaited nor closed."""
    if inspect.iscoroutine(result):
        result.close()


def _serve(jobs: "queue.SimpleQueue[_Job]") -> None:
    while True:
        try:
            _do(jobs, *jobs.get(timeout=_IDLE_SECONDS))
        except queue.Empty:
            with contextlib.suppress(ValueError):  # it has just been given a job
                _idle.remove(jobs)
                return


def _do(jobs: "queue.SimpleQueue[_Job]", work: Callable[[], Any], done: _Outcome) -> None:
    try:
        outcome: tuple[Any, BaseException | None] = work(), None
    except BaseException as error:  # as a value, since a future refuses StopIteration
        outcome = None, error
    _idle.append(jobs)  # first, so that the caller's next action finds this thread
    with contextlib.suppress(RuntimeError):  # the loop has closed: nobody waits
        done.get_loop().call_soon_threadsafe(_report, done, outcome)


def _report(done: _Outcome, outcome: tuple[Any, BaseException | None]) -> None:
    if not done.done():  # its caller may have been cancelled
        done.set_result(outcome)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_idle.clear)
