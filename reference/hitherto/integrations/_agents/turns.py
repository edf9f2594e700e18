"""Letting the calls of one message through in its order, though a framework starts them at once."""

import enum
import threading
import time
from collections.abc import Callable, Hashable, Sequence
from typing import Generic, TypeVar

from hitherto.settlement.embedding import IODriver

T = TypeVar("T")

_MOST_IDLE = 1024


class Stage(enum.Enum):
    AWAITED = enum.auto()  # it may never come: other middleware can answer or hold a call
    EXCUSED = enum.auto()  # it was answered before, and may not come again
    PRESENT = enum.auto()
    ANSWERED = enum.auto()
    PAUSED = enum.auto()
    FAILED = enum.auto()


class Line(Generic[T]):
    """One run of a message's calls. `shared` is whatever they have in common."""

    def __init__(self, stages: list[Stage], parallel: Sequence[bool], shared: T) -> None:
        self.stages = stages
        self.parallel = parallel
        self.shared = shared
        self.waiters: list[Callable[[], object]] = []
        self.moved = time.monotonic()

    def ahead_of(self, slot: int) -> set[Stage]:
        if not self.parallel[slot]:
            return set(self.stages[:slot])
        return {self.stages[n] for n in range(slot) if not self.parallel[n]}

    def free(self, slots: Sequence[int]) -> int | None:
        unused = (Stage.AWAITED, Stage.EXCUSED)
        return next((slot for slot in slots if self.stages[slot] in unused), None)


class Turns(Generic[T]):
    """`patience` is how many seconds a call waits for an earlier one that has not even come."""

    def __init__(self, patience: float) -> None:
        self._patience = patience
        self._lock = threading.Lock()
        self._lines: dict[Hashable, Line[T]] = {}

    def join(
        self, name: Hashable, slots: Sequence[int], fresh: Line[T] | None
    ) -> tuple[Line[T], int] | None:
        """Takes one of `slots`, of which there are several only for calls that are just alike.

        None means that a `fresh` line is needed. To make one reads the history and the ledger.
        """
        with self._lock:
            line = self._lines.get(name)
            if line is None or self._is_over(line, slots):
                line = fresh
            if line is None:
                return None
            self._keep(name, line)
            free = line.free(slots)
            slot = slots[0] if free is None else free
            line.stages[slot] = Stage.PRESENT
            return line, slot

    async def wait(self, line: Line[T], slot: int, driver: IODriver) -> Stage:
        """ANSWERED when all that must precede this call has been, or else what became of that."""
        limit = time.monotonic() + self._patience
        while True:
            with self._lock:
                ahead = line.ahead_of(slot)
                left = limit - time.monotonic()
                if Stage.PAUSED in ahead:
                    return Stage.PAUSED
                if Stage.FAILED in ahead:
                    return Stage.FAILED
                if Stage.PRESENT in ahead:
                    left = float("inf")
                elif Stage.AWAITED not in ahead:
                    return Stage.ANSWERED
                elif left <= 0:
                    return Stage.FAILED
                notify, sleep = driver.waiter()
                line.waiters.append(notify)
            await sleep(left)

    def leave(self, name: Hashable, line: Line[T], slot: int, stage: Stage) -> None:
        with self._lock:
            line.stages[slot], line.moved = stage, time.monotonic()
            while line.waiters:
                line.waiters.pop()()
            done = Stage.AWAITED not in line.stages and Stage.PRESENT not in line.stages
            if done and self._lines.get(name) is line:
                del self._lines[name]

    def _is_over(self, line: Line[T], slots: Sequence[int]) -> bool:
        """Whether a call that comes now belongs to a later run of the message."""
        if Stage.PRESENT in line.stages:
            return False
        stale = Stage.PAUSED in line.stages and time.monotonic() > line.moved + self._patience
        return stale or line.free(slots) is None

    def _keep(self, name: Hashable, line: Line[T]) -> None:
        if name not in self._lines and len(self._lines) >= _MOST_IDLE:
            idle = (key for key, old in self._lines.items() if Stage.PRESENT not in old.stages)
            self._lines.pop(next(idle, None), None)
        self._lines[name] = line
