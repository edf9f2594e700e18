"""Letting the calls of one message through in its order, though a framework starts them at once.

Each run of a message has a queue, with a stage for each call. A call waits until all that must
precede it are answered. One that has not even come is waited for only so long, since other
middleware may hold it for ever. One lock covers all queues, and is never held while waiting.
"""

import enum
import threading
import time
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Generic, TypeVar

from hitherto.settlement.embedding import IODriver

T = TypeVar("T")

_MOST_IDLE = 1024
_BETWEEN_LOOKS = 0.02  # seconds


class Stage(enum.Enum):
    AWAITED = enum.auto()  # it may never come: other middleware can answer or hold a call
    EXCUSED = enum.auto()  # it was answered before, and may not come again
    PRESENT = enum.auto()
    ANSWERED = enum.auto()
    PAUSED = enum.auto()
    FAILED = enum.auto()


class CallQueue(Generic[T]):
    """One run of a message's calls. `shared` is whatever they have in common."""

    def __init__(self, stages: list[Stage], parallel: Sequence[bool], shared: T) -> None:
        self.stages = stages
        self.parallel = parallel
        self.shared = shared
        self.waiters: list[Callable[[], object]] = []
        self.moved = time.monotonic()

    def ahead_of(self, slot: int) -> list[int]:
        """The calls that it does not overlap."""
        return [n for n in range(slot) if not (self.parallel[slot] and self.parallel[n])]

    def free(self, slots: Sequence[int]) -> int | None:
        unused = (Stage.AWAITED, Stage.EXCUSED)
        return next((slot for slot in slots if self.stages[slot] in unused), None)


class Sequencer(Generic[T]):
    """`patience` is how many seconds a call waits for an earlier one that has not even come."""

    def __init__(self, patience: float) -> None:
        self._patience = patience
        self._lock = threading.Lock()
        self._queues: dict[Hashable, CallQueue[T]] = {}

    def join(
        self, name: Hashable, slots: Sequence[int], fresh: CallQueue[T] | None
    ) -> tuple[CallQueue[T], int] | None:
        """Takes one of `slots`, of which there are several only for calls that are just alike.

        None asks for a `fresh` queue, which is not made unasked as that reads the ledger.
        """
        with self._lock:
            queue = self._queues.get(name)
            if queue is None or self._is_over(queue, slots):
                queue = fresh
            if queue is None:
                return None
            self._keep(name, queue)
            free = queue.free(slots)
            slot = slots[0] if free is None else free
            queue.stages[slot] = Stage.PRESENT
            return queue, slot

    async def wait(
        self,
        queue: CallQueue[T],
        slots: Sequence[int],
        driver: IODriver,
        look: Callable[[], Mapping[int, Stage]],
    ) -> Stage:
        """Waits for the calls in `slots`. `look` tells of those that have ended without coming.

        Gives ANSWERED once they all are, or else the stage of one that holds this call up.
        """
        limit = time.monotonic() + self._patience
        while True:
            ended = look() if any(queue.stages[n] is Stage.AWAITED for n in slots) else {}
            with self._lock:
                for slot, stage in ended.items():
                    if queue.stages[slot] is Stage.AWAITED:
                        queue.stages[slot] = stage
                ahead = {queue.stages[slot] for slot in slots}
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
                queue.waiters.append(notify)
            await sleep(min(left, _BETWEEN_LOOKS) if Stage.AWAITED in ahead else left)

    def leave(self, name: Hashable, queue: CallQueue[T], slot: int, stage: Stage) -> None:
        with self._lock:
            queue.stages[slot], queue.moved = stage, time.monotonic()
            while queue.waiters:
                queue.waiters.pop()()
            done = Stage.AWAITED not in queue.stages and Stage.PRESENT not in queue.stages
            if done and self._queues.get(name) is queue:
                del self._queues[name]

    def _is_over(self, queue: CallQueue[T], slots: Sequence[int]) -> bool:
        """Whether a call that comes now belongs to a later run of the message."""
        if Stage.PRESENT in queue.stages:
            return False
        stale = Stage.PAUSED in queue.stages and time.monotonic() > queue.moved + self._patience
        return stale or queue.free(slots) is None

    def _keep(self, name: Hashable, queue: CallQueue[T]) -> None:
        if name not in self._queues and len(self._queues) >= _MOST_IDLE:
            idle = (key for key, old in self._queues.items() if Stage.PRESENT not in old.stages)
            self._queues.pop(next(idle, None), None)
        self._queues[name] = queue
