import asyncio
import inspect
import threading

import pytest

from hitherto.workflows.runtime import threads


@pytest.mark.parametrize("ends_first", [True, False])
def test_a_coroutine_that_nobody_waits_for_is_closed(ends_first, monkeypatch):
    coroutine, may_end, ended = asyncio.sleep(0), threading.Event(), threading.Event()
    do = threads._do
    monkeypatch.setattr(threads, "_do", lambda *job: (do(*job), ended.set()))
    monkeypatch.setattr(threads, "_idle", [])  # an idle thread has already looked `_do` up

    async def give_up():
        task = asyncio.create_task(threads.in_thread(lambda: may_end.wait() and coroutine))
        await asyncio.sleep(0)
        if ends_first:
            may_end.set()
            ended.wait()
        task.cancel()
        await asyncio.wait([task])

    asyncio.run(give_up())
    may_end.set()
    ended.wait()
    assert inspect.getcoroutinestate(coroutine) == inspect.CORO_CLOSED
