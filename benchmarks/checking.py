"""`hitherto check` as a whole process, beside `json.loads` of the same lines."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

from benchmarks.measure import Result
from benchmarks.workload import CORE, REVIEW, review_run

SMALL, LARGE = 100_000, 1_000_000
ROUNDS = 3


def write_traces(folder: Path, events: int) -> tuple[Path, Path]:
    """One run, as it happened and with the lifelines' files joined. It ends in a violation."""
    interleaved, joined = folder / f"interleaved{events}.jsonl", folder / f"joined{events}.jsonl"
    with ExitStack() as stack:
        whole = stack.enter_context(interleaved.open("w"))
        own = {name: stack.enter_context((folder / name).open("w+")) for name in CORE}
        lines = (trace_line(*step) for step in review_run(len(CORE), events - 1))
        last = {"lifeline": "Committer", "event": "merge", "set": {"candidate": "untested"}}
        for part in (lines, [last]):
            for line in part:
                for stream in (whole, own[line["lifeline"]]):
                    stream.write(json.dumps(line) + "\n")
        with joined.open("w") as stream:
            for name in reversed(CORE):
                own[name].seek(0)
                stream.writelines(own[name])
    return interleaved, joined


def trace_line(lifeline, kind, values, message) -> dict:
    if kind in ("send", "recv"):
        return {"lifeline": lifeline, kind: f"m{message}"}
    if kind == "act":
        return {"lifeline": lifeline, "event": "work", "set": values}
    return {"lifeline": lifeline, "decide": "may_merge"}


def time_loads(trace: Path) -> float:
    start = time.process_time()
    with trace.open() as lines:
        for line in lines:
            json.loads(line)
    return time.process_time() - start


def time_check(trace: Path, *flags: str) -> tuple[float, float]:
    """CPU seconds and peak megabytes, start-up included."""
    command = [sys.executable, "-m", "hitherto_checker", "check", REVIEW, trace, *flags]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode != 1:
        raise SystemExit(f"check missed the violation in {trace.name}")
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return usage.ru_utime + usage.ru_stime, peak / 1e6


def measure(layout: str, small: Path, large: Path) -> Iterator[Result]:
    rounds = [(time_loads(large), *time_check(large), time_check(small)[0]) for _ in range(ROUNDS)]
    loads, seconds, megabytes, small_seconds = map(min, zip(*rounds, strict=True))
    detail = f"{seconds:.1f} against {loads:.1f} s"
    yield Result(f"check / json.loads, {layout}", seconds / loads, detail, at_most=4)
    yield Result(f"check's peak megabytes, {layout}", megabytes, "", at_most=300)
    detail = f"{seconds:.1f} against {small_seconds:.1f} s; 10 is linear"
    name = f"check of 1,000,000 events / 100,000, {layout}"
    yield Result(name, seconds / small_seconds, detail, at_most=12)
    seconds, megabytes = time_check(large, "--json")
    detail = f"{seconds:.1f} s, {megabytes:.0f} MB; explains every blocked decision"
    yield Result(f"check --json / json.loads, {layout}", seconds / loads, detail)


def results() -> Iterator[Result]:
    with tempfile.TemporaryDirectory() as folder:
        small, large = write_traces(Path(folder), SMALL), write_traces(Path(folder), LARGE)
        yield from measure("interleaved", small[0], large[0])
        yield from measure("concatenated", small[1], large[1])
