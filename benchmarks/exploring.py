"""Searches of the settlement oracle that are too large for the tests, with the scheduler beside it.

A counterexample, or a step at which the scheduler differs, ends the run and is printed.
"""

import time
from collections.abc import Iterator
from random import Random

from benchmarks.measure import Result
from tests.settlement.scheduler.configurations import LARGE, MIXED
from tests.settlement.scheduler.sampling import sample
from tests.settlement.scheduler.search import explore

RUNS = 3000


def results() -> Iterator[Result]:
    for name, configuration in LARGE.items():
        start = time.process_time()
        states = explore(configuration, with_scheduler=True).states
        detail = f"{states:,} states, no counterexample"
        yield Result(f"seconds to search: {name}", time.process_time() - start, detail)
    start = time.process_time()
    for seed in range(RUNS):
        sample(MIXED, Random(seed), note=lambda event: None)
    detail = f"{RUNS:,} runs, no counterexample"
    yield Result("seconds to sample: every feature at once", time.process_time() - start, detail)
