"""The thread that makes an engine's round trips to its server."""

import queue
import threading
import weakref
from collections.abc import Callable


class Courier:
    def __init__(self, work: Callable[[], None], hang_up: Callable[[], None]) -> None:
        """`work` is a method, held weakly, so that a forgotten engine's lease runs out."""
        self._calls: queue.SimpleQueue[bool] = queue.SimpleQueue()
        self._work = weakref.WeakMethod(work, lambda _: self.dismiss())
        self._hang_up = hang_up
        # A daemon, or a frozen server would keep the process from ending.
        threading.Thread(target=self._serve, name="hitherto-courier", daemon=True).start()

    def wake(self) -> None:
        if self._calls.empty():
            self._calls.put(True)

    def dismiss(self) -> None:
        """After the work that it has been woken for."""
        self._calls.put(False)

    def _serve(self) -> None:
        while self._calls.get() and (work := self._work()) is not None:
            work()
            del work
        self._hang_up()
