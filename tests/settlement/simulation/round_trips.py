"""Round trips to a real PostgreSQL, made on the virtual loop, at times that the seed decides."""

import asyncio
import contextlib
import time
from random import Random
from unittest import mock

from hitherto.settlement.postgres import manager
from hitherto.settlement.runtime.drivers import BlockingDriver


class IOThread:
    def __init__(self, waiting, turns, work, hang_up):
        self._waiting, self._turns, self._work, self._hang_up = waiting, turns, work, hang_up
        self._loop = asyncio.get_running_loop()
        self._dismissed = False

    def wake(self):
        if self not in self._waiting:
            self._waiting[self] = trip = object()
            self._loop.call_soon(self._travel, trip, self._turns())

    def dismiss(self):
        self._dismissed = True
        self.wake()

    def _travel(self, trip, turns):
        if turns:
            self._loop.call_soon(self._travel, trip, turns - 1)
        elif self._waiting.get(self) is trip:
            self.arrive()

    def arrive(self):
        del self._waiting[self]
        self._work()
        if self._dismissed and self not in self._waiting:
            self._hang_up()


class Sender:
    """Sends what is held, if nothing else has by then."""

    def __init__(self, send):
        self._send = send

    def call_within(self, _):
        asyncio.get_running_loop().call_later(0.25, self._send, time.monotonic())

    def dismiss(self):
        self._send = lambda _: None


@contextlib.contextmanager
def on_the_loop(seed):
    """A command lands some turns of the loop after it is posted, or when a plain call waits."""
    random, waiting, block = Random(seed), {}, BlockingDriver.waiter
    most_turns = random.choice((1, 4, 16))

    def io_thread(work, hang_up):
        return IOThread(waiting, lambda: random.randrange(most_turns), work, hang_up)

    def waiter(driver):
        notify, wait = block(driver)

        async def wait_or_arrive(seconds):
            if waiting:
                next(iter(waiting)).arrive()
            else:
                await wait(seconds)

        return notify, wait_or_arrive

    threads = {"IOThread": io_thread, "Watchdog": Sender, "Listener": mock.Mock()}
    with (
        mock.patch.multiple(manager, **threads),
        mock.patch.object(BlockingDriver, "waiter", waiter),
    ):
        yield
