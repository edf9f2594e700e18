"""An event loop whose clock jumps to the next timer."""

import asyncio
import contextlib
from unittest import mock

from hitherto.settlement.runtime.drivers import BlockingDriver

_MOST_TURNS = 100_000


class Hang(BaseException):
    """Not an Exception, so that nothing on the way takes it for a tool's failure."""


class VirtualLoop(asyncio.BaseEventLoop):
    def __init__(self):
        super().__init__()
        self.now = 0.0
        self.blocked = 0.0  # seconds for which a plain call waited for what only the loop can do
        self._selector = self
        self._turns = 0

    def time(self):
        return self.now

    def select(self, timeout):
        self._turns += 1
        if timeout is None:
            raise Hang("every task waits, and no timer is set")
        if self._turns > _MOST_TURNS:
            self._turns = 0
            raise Hang(f"the loop is still busy after {_MOST_TURNS:,} turns")
        self.now += timeout
        return []

    def _process_events(self, events):
        pass

    def _write_to_self(self):
        pass

    @contextlib.contextmanager
    def timing_plain_calls(self):
        """A plain call waits by blocking its thread, which must move this clock too."""

        async def sleep(_, seconds):
            self.now += seconds

        async def wait(seconds):
            self.now += seconds
            self.blocked += seconds

        with mock.patch.multiple(
            BlockingDriver, sleep=sleep, waiter=lambda _: (lambda: None, wait)
        ):
            yield


def run_virtually(main):
    """Runs `main()` on a loop of its own."""
    with asyncio.Runner(loop_factory=VirtualLoop) as runner, runner.get_loop().timing_plain_calls():
        return runner.run(main())
