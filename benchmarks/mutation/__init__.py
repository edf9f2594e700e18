"""Mutation testing: how many of mutmut's changes to the core do the suites and the tests notice?

`mutants` makes them, `trials` runs tests against one, `hunting` chooses the tests, and `store`
keeps what is known between runs. `python -m benchmarks.mutation --help` works on one part.
It needs Linux.
"""

from collections.abc import Iterator

from benchmarks.measure import Result
from benchmarks.mutation import hunting
from benchmarks.mutation.store import DEFAULT, Store
from benchmarks.mutation.targets import TARGETS


def results() -> Iterator[Result]:
    for name in TARGETS:
        hunting.hunt_in_copy(name, DEFAULT)
    yield from scores(Store(DEFAULT))


def scores(store: Store) -> Iterator[Result]:
    """Equivalent mutants, and those that no test reaches, count as survivors."""
    found = {name: [store.fate(one) for one in store.mutants(name)] for name in TARGETS}
    found["all"] = [fate for fates in found.values() for fate in fates]
    for name, fates in found.items():
        killed = sum(fate.killer is not None for fate in fates)
        detail = f"{killed:,} of {len(fates):,}; {sum(fate.hung for fate in fates):,} by a hang"
        least = 95 if name == "all" else None
        yield Result(f"% of mutants killed: {name}", 100 * killed / len(fates), detail, least)
