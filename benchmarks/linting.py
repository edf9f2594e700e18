"""How long `lint` takes from the command line, and how much it leaves open."""

import json
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.measure import Result, race
from benchmarks.release import HERE, children_time, hitherto, last_release
from hitherto_checker.solver.answers import DEFAULT_TIMEOUT

THIRTY = Path(__file__).with_name("release_train.cpl")


def still_open(tree: Path, file: Path, *options: str) -> list[str]:
    results = json.loads(hitherto(tree, "lint", file, "--json", *options).stdout)["results"]
    return [answer["name"] for answer in results if answer["result"] == "unknown"]


def completely(tree: Path) -> None:
    assert not still_open(tree, THIRTY, "--timeout", "600")


def results() -> Iterator[Result]:
    with last_release() as release:
        jobs = (partial(completely, tree) for tree in (HERE, release))
        ours, theirs = race(*jobs, rounds=3, clock=children_time)
    detail = f"{ours:.1f} and {theirs:.1f} CPU seconds, start-up and Z3 included"
    yield Result("lint of 30 guards / the last release", ours / theirs, detail, at_most=0.2)
    for name in ("airline", "retail"):
        start = time.perf_counter()
        undecided = still_open(HERE, HERE / "examples" / name / "policy.cpl")
        seconds, detail = time.perf_counter() - start, f"open: {', '.join(undecided) or 'none'}"
        yield Result(f"seconds to lint the {name} policy", seconds, detail, at_most=DEFAULT_TIMEOUT)
