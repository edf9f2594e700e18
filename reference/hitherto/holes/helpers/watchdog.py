"""A watchdog: one thread that kills a helper process when the work that it is doing must stop.

The caller is blocked on the helper meanwhile, so it cannot look at a clock or a budget itself.
"""

import atexit
import contextlib
import os
import threading
import time
from collections.abc import Callable, Iterator

from hitherto import processes
from hitherto_spec.errors import HithertoError

_TICK_SECONDS = 0.05


class Watch:
    """`tick` is called now and then from another thread. If it raises, the process is killed."""

    def __init__(self, pid: int, tick: Callable[[], object]) -> None:
        self.pid, self.tick = pid, tick
        self.reason: BaseException | None = None


class _Watcher:
    def __init__(self) -> None:
        self.changed = threading.Condition()
        self.watches: set[Watch] = set()
        self.thread: threading.Thread | None = None

    def add(self, watch: Watch) -> None:
        with self.changed:
            if self.thread is None:
                self.thread = threading.Thread(target=self.run, name="hitherto-watch", daemon=True)
                self.thread.start()
            self.watches.add(watch)
            self.changed.notify()

    def remove(self, watch: Watch) -> None:
        with self.changed:
            self.watches.discard(watch)

    def run(self) -> None:
        while True:
            time.sleep(_TICK_SECONDS)
            with self.changed:
                self.changed.wait_for(lambda: self.watches)
                for watch in [each for each in self.watches if each.reason is None]:
                    try:
                        watch.tick()
                    except BaseException as reason:
                        watch.reason = reason
                        with contextlib.suppress(OSError):
                            os.kill(watch.pid, processes.KILL)


_watcher = _Watcher()
_owner: int | None = None
_at_exit: list[Callable[[], object]] = []


def claim() -> None:
    """The sandbox's client shares its event queue with a fork, whose use crashes the parent."""
    global _owner
    _owner = _owner or os.getpid()
    if _owner != os.getpid():
        raise HithertoError(
            "a hole cannot be used in a fork of a process that has used one",
            hint='start processes with `multiprocessing.get_context("spawn")`, or fork earlier',
        )


def at_exit(close: Callable[[], object]) -> None:
    _at_exit.append(close)


@contextlib.contextmanager
def watching(pid: int, tick: Callable[[], object]) -> Iterator[Watch]:
    """An idle helper needs no watch: it ends with its input."""
    watch = Watch(pid, tick)
    with contextlib.ExitStack() as stack:
        try:
            stack.enter_context(processes.adopted(pid))
        except OSError as error:
            raise HithertoError(f"cannot start a helper process: {error.strerror}") from None
        stack.callback(_watcher.remove, watch)
        _watcher.add(watch)
        yield watch


@atexit.register
def _close_all() -> None:
    if _owner == os.getpid():
        for close in _at_exit:
            close()
