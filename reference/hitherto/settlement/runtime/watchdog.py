"""A thread that keeps deadlines while their owners are busy, at no cost per transaction."""

import contextlib
import queue
import threading
import time
import weakref
from collections.abc import Callable

_LEAST_SLEEP = 0.01  # a patrol looks at every transaction, so near deadlines share one
_MOST_SLEEP = 3600.0


class Watchdog:
    def __init__(self, patrol: Callable[[float], None]) -> None:
        """`patrol` is a method. It is held weakly, so that a forgotten engine frees its ledger."""
        self._signals: queue.SimpleQueue[bool] = queue.SimpleQueue()
        self._patrol = weakref.WeakMethod(patrol, _sender(self._signals))
        self.due = float("inf")
        self._started = False

    def call_by(self, moment: float) -> None:
        """Callers hold the lock that a patrol takes."""
        if moment < self.due:
            self.due = moment
            self._signals.put(True)
            if not self._started:
                self._started = True
                threading.Thread(target=self._watch, name="hitherto-watchdog", daemon=True).start()

    def call_within(self, seconds: float) -> None:
        self.call_by(time.monotonic() + seconds)

    def dismiss(self) -> None:
        self._signals.put(False)

    def _watch(self) -> None:
        while True:
            sleep = min(max(self.due - time.monotonic(), _LEAST_SLEEP), _MOST_SLEEP)
            with contextlib.suppress(queue.Empty):
                if not self._signals.get(timeout=sleep):
                    return
            if time.monotonic() >= self.due:
                self.due = float("inf")
                if patrol := self._patrol():
                    patrol(time.monotonic())
                del patrol


def _sender(signals: "queue.SimpleQueue[bool]") -> Callable[[object], None]:
    return lambda _: signals.put(False)
