"""The times of a run's events (W38, W39).

A time is stored before its event is made, so nothing can come of a time that a crash forgets. The
first to be stored for an event counts, even if two processes resume the run at once.
"""

import math
from collections.abc import Callable

from hitherto.settlement.embedding import Engine
from hitherto.workflows.errors import WorkflowError
from hitherto.workflows.runtime import storage
from hitherto_spec.text import clip


def read(clock: Callable[[], float]) -> float:
    time = clock()
    if isinstance(time, bool) or not isinstance(time, int | float) or not math.isfinite(time):
        message = f"the `clock` gave {clip(repr(time))}"
        raise WorkflowError(message, hint="have it give a number of seconds, as `time.time` does")
    return float(time) if isinstance(time, float) else int(time)


async def stored(
    engine: Engine, clock: Callable[[], float], run: str, lifeline: str, index: int
) -> float:
    """The time of an event that is no action. The clock is read only if the ledger has none."""
    key = storage.time_key(run, lifeline, index)
    time: float = await storage.keyed(engine, key, lambda: read(clock))
    return time
