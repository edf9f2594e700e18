"""Time limits. A deadline is a reading of `time.monotonic()`."""

import math
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager

from hitherto_checker.smt.z3_process import Z3
from hitherto_spec.errors import HithertoError

_LONGEST_CHECK = 10**6  # seconds, to fit in Z3's 32-bit milliseconds


def deadline_after(timeout: float) -> float:
    if math.isnan(timeout) or timeout <= 0:
        raise HithertoError("the timeout must be more than 0 seconds")
    return time.monotonic() + timeout


def milliseconds_until(deadline: float, share: float = 1.0) -> int:
    """A share of the time left, as a limit for one check. Never 0, which to Z3 is no limit."""
    seconds = min((deadline - time.monotonic()) * share, _LONGEST_CHECK)
    return max(1, math.ceil(seconds * 1000))


@contextmanager
def z3_until(deadline: float, count: int = 1) -> Iterator[list[Z3]]:
    """Processes that are killed at the deadline, so that a thread waiting for one gets Stopped."""
    with ExitStack() as stack:
        processes = [stack.enter_context(closing(Z3(deadline))) for _ in range(count)]
        seconds = min(deadline - time.monotonic(), threading.TIMEOUT_MAX)
        timer = threading.Timer(seconds, stop_all, [processes])
        timer.daemon = True
        stack.callback(timer.cancel)
        timer.start()
        yield processes


def stop_all(processes: list[Z3]) -> None:
    for z3 in processes:
        z3.stop()
