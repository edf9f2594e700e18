"""A transaction that begins only when its block first needs it. Many blocks call no tool."""

import asyncio
import threading
from collections.abc import Awaitable, Callable
from typing import Any

from hitherto.settlement import ending, frames, interrupts, running
from hitherto.settlement.errors import Misuse
from hitherto.settlement.hub import Hub
from hitherto.settlement.live import Live
from hitherto.settlement.offloading import Offloading
from hitherto.settlement.paces import running_loop
from hitherto_spec.settlement import messages as m

_NO_TIMER = 1e9  # seconds: a hub sets none for so long


@interrupts.shielded
async def run(
    hub: Hub,
    function: Callable[[], Awaitable[Any]],
    timeout: float,
    attempts: int,
    loop: asyncio.AbstractEventLoop,
) -> Any:
    """As `Engine.arun` outside any transaction, with no key and no declared scopes."""
    cancellations = await interrupts.heed_cancellation()
    frame, outer = Deferred(hub, timeout, loop), frames.current.get()
    frames.current.set(frame)
    error: BaseException | None
    try:
        value, error = await interrupts.await_user(function()), None
    except GeneratorExit:
        raise
    except BaseException as raised:
        value, error = None, raised
    frames.current.set(outer)
    if not frame.close_if_unused():
        pace, shielded = Offloading(hub), interrupts.shield()
        frame.live.cancellations = cancellations
        try:
            ending.seal(frame, error)
            error = await ending.settle(frame, pace, error)
        finally:
            if shielded:
                interrupts.unshield()
        if (again := running.next_attempt(m.Begin(), frame, error, attempts - 1, pace)) is not None:
            value, error = await running.run(hub, function, again, timeout, attempts - 1, pace)
    if error is not None:
        raise error
    return value


class Deferred(frames.Frame):
    """The root frame of a transaction on a loop that declares nothing and has no key.

    Reading `live` begins it, so the first to read that must not hold the hub's lock.
    """

    parent = None
    begun = False

    def __init__(self, hub: Hub, timeout: float, loop: asyncio.AbstractEventLoop) -> None:
        self.hub, self.gates = hub, []
        self._timeout, self._loop, self._thread = timeout, loop, threading.get_ident()

    def __getattr__(self, name: str) -> Any:
        if name != "live":
            raise AttributeError(name)
        with self.hub.lock:
            if self.over and not self.begun:
                raise Misuse("the action that this code belongs to has ended")
            if not self.begun:
                self.live, self.begun = self._begin(), True
        return self.live

    def close_if_unused(self) -> bool:
        """If not, it has begun, and must be ended as any other."""
        with self.hub.lock:
            if not self.begun and not self.gates:
                self.over = True
                return True
        _ = self.live
        return False

    def _begin(self) -> Live:
        # This may be on any thread, and a timer can be set only on the loop's.
        (live,) = self.hub.begin(m.Begin(), _NO_TIMER, self._loop)
        live.timeout, live.deadline = self._timeout, live.clock() + self._timeout
        live.thread = self._thread
        if running_loop() is self._loop:
            self._set_timer(live)
        else:
            self._loop.call_soon_threadsafe(self._set_timer, live)
        return live

    def _set_timer(self, live: Live) -> None:
        if live.end is None and self._timeout < _NO_TIMER:
            live.timer = self._loop.call_at(live.deadline, self.hub.expire_later, live)
