"""`hitherto check` of many conversations as a whole process, beside `json.load` of their file."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.measure import Result, race

RULES = Path(__file__).with_name("airline.cpl")
COPIES, ROUNDS = 30, 5


def write_copies(runs: list[dict], path: Path) -> None:
    """Each copy has texts and results of its own, so that nothing can be remembered of another."""
    copies = []
    for copy in range(COPIES):
        for run in runs:
            messages = [varied(message, copy) for message in run["traj"]]
            copies.append(run | {"trial": 100 * copy + run["trial"], "traj": messages})
    path.write_text(json.dumps(copies))


def varied(message: dict, copy: int) -> dict:
    """Trailing space changes neither a verdict nor the value of JSON text."""
    space = f"{copy:05b}".replace("0", " ").replace("1", "\n")
    message = json.loads(json.dumps(message))
    if message["content"]:
        message["content"] += space
    for call in message.get("tool_calls") or ():
        call["function"]["arguments"] += space
    return message


def time_check(path: Path, cache: Path) -> float:
    """CPU seconds, start-up included, with compiled modules as an installed package has them."""
    environment = os.environ | {"PYTHONPYCACHEPREFIX": str(cache), "PYTHONDONTWRITEBYTECODE": ""}
    command = [sys.executable, "-m", "hitherto_checker", "check", RULES, path]
    process = subprocess.Popen(
        command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, env=environment
    )
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode != 1:
        raise SystemExit(f"check missed the violations in {path.name}")
    return usage.ru_utime + usage.ru_stime


def load(path: Path) -> None:
    with path.open() as stream:
        json.load(stream)


def results() -> Iterator[Result]:
    if not (corpus := os.environ.get("HITHERTO_CORPUS")):
        print("transcripts are skipped: HITHERTO_CORPUS is not set", file=sys.stderr)
        return
    runs = json.loads(Path(corpus, "data", "tau-airline", "runs.json").read_text())
    with tempfile.TemporaryDirectory() as folder:
        large, small, cache = (Path(folder, name) for name in ("large.json", "small.json", "cache"))
        write_copies(runs, large)
        small.write_text(json.dumps(runs[:4]))
        rounds = [
            (*race(lambda: load(large), rounds=1), *(time_check(p, cache) for p in (small, large)))
            for _ in range(ROUNDS)
        ]
        loading, start, seconds = map(min, zip(*rounds, strict=True))
        size = f"{len(runs) * COPIES:,} conversations, {large.stat().st_size / 1e6:.0f} MB"
    detail = f"{seconds:.2f} against {loading:.2f} s; {size}; {start:.2f} s is start-up"
    yield Result("check / json.load, airline transcripts", seconds / loading, detail, at_most=5)
    yield Result("the same, less start-up", (seconds - start) / loading, "")
