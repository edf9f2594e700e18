"""How large a stamp is, and whether monitors grow."""

import gc
import tracemalloc
from collections.abc import Iterator

from benchmarks.measure import Result
from benchmarks.workload import lifelines, review_run, review_text
from hitherto import Guards, Stamp


def play(guards: Guards, count: int, events: int) -> Iterator[Stamp]:
    """The stamp of each event of the review run."""
    monitors = {name: guards.monitor(name, run="pr-17") for name in lifelines(count)}
    stamps = {}
    for lifeline, kind, values, message in review_run(count, events):
        monitor = monitors[lifeline]
        if kind == "send":
            stamps[message] = monitor.send()
        elif kind == "recv":
            monitor.receive(stamps.pop(message))
        elif kind == "act":
            monitor.act(values)
        else:
            monitor.decide("may_merge")
        yield monitor.stamp


def largest_stamp(count: int) -> Result:
    guards = Guards.parse(review_text(count))
    size = max(len(guards.encode(stamp)) for stamp in play(guards, count, 20_000))
    return Result(f"bytes in a stamp, {count:,} lifelines", size, "the largest", at_most=200)


def growth() -> Result:
    guards, held = Guards.parse(review_text(4)), []
    tracemalloc.start()
    for done, _ in enumerate(play(guards, 4, 1_000_000), 1):
        if done in (100_000, 1_000_000):
            gc.collect()
            held.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    detail = f"{held[1]:,} against {held[0]:,} bytes"
    return Result("memory after 1,000,000 events / 100,000", held[1] / held[0], detail, at_most=1.2)


def results() -> Iterator[Result]:
    yield largest_stamp(4)
    yield largest_stamp(1000)
    yield growth()
