"""Workflows: the verifier on the examples, a loop beside ZipperGen's, and many runs at once."""

# Only the guard reads `checked`.
# ruff: noqa: F841

import asyncio
import gc
import subprocess
import sys
import time
import tracemalloc
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from benchmarks import zippergen_loop
from benchmarks.measure import Result, race
from hitherto import Guards, Lifeline, workflow
from tests.workflows.verifier import cases

EXAMPLES = Path(__file__).parent.parent / "examples"
ROUNDS = 1000

Author, Tests, Security, Committer = map(Lifeline, ["Author", "Tests", "Security", "Committer"])
GUARDS = Guards.parse("""
let clean = (status != "failed") since (status == "passed")
guard may_merge at Committer:
    @Tests(clean) and @Tests.checked == candidate
    and @Security(clean) and @Security.checked == candidate
""")


async def write(candidate: int) -> int:
    return candidate + 1


async def judge(candidate: int, rounds: int) -> str:
    return "passed" if candidate >= rounds else "failed"


def write_blocking(candidate: int) -> int:
    return candidate + 1


def judge_blocking(candidate: int, rounds: int) -> str:
    return "passed" if candidate >= rounds else "failed"


@workflow(guards=GUARDS, start=Author)
async def loop(rounds: int) -> int:
    with Author:
        candidate = 0
    Author.send(rounds, candidate, to=[Tests, Security, Committer])
    while not Committer.decides("may_merge"):
        with Author:
            candidate = await write(candidate)
        Author.send(candidate, to=[Tests, Security, Committer])
        with Tests:
            status = await judge(candidate, rounds)
            checked = candidate
        with Security:
            status = await judge(candidate, rounds)
            checked = candidate
        Tests.send(status, to=Committer)
        Security.send(status, to=Committer)
    with Committer:
        return candidate


@workflow(guards=GUARDS, start=Author)
async def blocking_loop(rounds: int) -> int:
    with Author:
        candidate = 0
    Author.send(rounds, candidate, to=[Tests, Security, Committer])
    while not Committer.decides("may_merge"):
        with Author:
            candidate = write_blocking(candidate)
        Author.send(candidate, to=[Tests, Security, Committer])
        with Tests:
            status = judge_blocking(candidate, rounds)
            checked = candidate
        with Security:
            status = judge_blocking(candidate, rounds)
            checked = candidate
        Tests.send(status, to=Committer)
        Security.send(status, to=Committer)
    with Committer:
        return candidate


def verifying() -> Iterator[Result]:
    wanted = {"code_review/review.py": 0, "code_review/hasty_review.py": 1, "approval/refund.py": 0}
    for example, status in wanted.items():
        command = [Path(sys.executable).with_name("hitherto"), "verify", EXAMPLES / example]
        start = time.perf_counter()
        assert subprocess.run(command, capture_output=True).returncode == status
        seconds = time.perf_counter() - start
        yield Result(f"verify {example}: seconds", seconds, "the whole command", at_most=5)


def contradicting(count: int = 5000) -> Iterator[Result]:
    """Against real runs of generated workflows, with collections, kept values and time."""
    seen, wrong = Counter[Any](), list[str]()
    for seed in range(count):
        tally, contradictions = cases.judged(seed, timeout=6)
        seen, wrong = seen + tally, wrong + contradictions
    proved, violated, unknown = (
        sum(seen[family.__name__, result] for family in set(cases.FAMILIES))
        for result in ("proved", "violated", "unknown")
    )
    detail = (
        f"{proved} proved, {violated} violated, {unknown} unknown, {seen['dead']} dead branches"
    )
    name = f"verify {count:,} generated workflows: contradicted"
    yield Result(name, len(wrong), "\n".join([detail, *wrong]), at_most=0)


def looping() -> Iterator[Result]:
    jobs = [
        lambda: zippergen_loop.run(ROUNDS),
        lambda: asyncio.run(loop(ROUNDS)),
        lambda: asyncio.run(blocking_loop(ROUNDS)),
    ]
    assert [job() for job in jobs] == [ROUNDS] * 3
    theirs, *ours = race(*jobs, rounds=3, clock=time.perf_counter)
    for kind, seconds, target in zip(("async", "blocking"), ours, (10, None), strict=True):
        name = f"{ROUNDS:,}-round loop, {kind} actions: times ZipperGen's speed"
        yield Result(name, theirs / seconds, f"{seconds:.2f} s and {theirs:.2f} s", at_least=target)


def at_once(count: int) -> None:
    async def runs() -> list[int]:
        return await asyncio.gather(*(loop(5) for _ in range(count)))

    assert asyncio.run(runs()) == [5] * count


def peak_memory(count: int) -> int:
    tracemalloc.start()
    try:
        at_once(count)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def crowding() -> Iterator[Result]:
    few, many = race(lambda: at_once(100), lambda: at_once(1000), rounds=3)
    name = "1,000 runs at once against 100"
    yield Result(f"{name}: time", many / few, f"{many:.2f} s and {few:.2f} s", at_most=13)
    gc.disable()
    try:
        few, many = race(lambda: at_once(100), lambda: at_once(1000), rounds=3)
    finally:
        gc.enable()
    yield Result(f"{name}: time, collector paused", many / few, f"{many:.2f} s and {few:.2f} s")
    small, large = peak_memory(100), peak_memory(1000)
    detail = f"{large / 2**20:.1f} MB and {small / 2**20:.1f} MB"
    yield Result(f"{name}: memory", large / small, detail, at_most=13)


def results() -> Iterator[Result]:
    yield from verifying()
    yield from contradicting()
    yield from looping()
    yield from crowding()
