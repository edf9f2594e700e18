"""What `--html` adds to a check, and how the page's speed in Chromium grows with its input."""

import json
import statistics
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.checking import trace_line
from benchmarks.measure import Result, race
from benchmarks.workload import CORE, REVIEW, review_run
from hitherto_checker import check
from tests.chart.browser import chromium

SMALL = (1, 50)  # runs, and events in each
LARGE = [(1, 5_000), (100, 50), (100, 5_000)]
ROUNDS = 5

# Milliseconds for each press, layout included.
PRESSES = """(keys) => keys.map((key) => {
  const start = performance.now();
  document.body.dispatchEvent(new KeyboardEvent("keydown", { key, bubbles: true }));
  document.body.getBoundingClientRect();
  return performance.now() - start;
})"""
PAINTED = "new Promise((done) => requestAnimationFrame(() => setTimeout(done)))"


def write_trace(folder: Path, runs: int, events: int) -> Path:
    trace = folder / f"{runs}x{events}.jsonl"
    with trace.open("w") as stream:
        for run in range(runs):
            for step in review_run(len(CORE), events, seed=run):
                stream.write(json.dumps(trace_line(*step) | {"run": run}) + "\n")
    return trace


def time_check(trace: Path, chart: Path) -> list[float]:
    return race(lambda: check(REVIEW, trace, html=chart), lambda: check(REVIEW, trace), rounds=2)


def time_page(browser, chart: Path) -> tuple[float, float]:
    """Milliseconds to open the page, and to select an event near the end of a run."""
    page = browser.new_page(viewport={"width": 1400, "height": 860})
    start = time.perf_counter()
    page.goto(chart.as_uri())
    page.evaluate(PAINTED)
    opening = 1000 * (time.perf_counter() - start)
    selecting = statistics.median(page.evaluate(PRESSES, ["End", *["ArrowUp"] * 30]))
    page.close()
    return opening, selecting


def results() -> Iterator[Result]:
    with tempfile.TemporaryDirectory() as folder, chromium() as browser:
        small, large = Path(folder, "small.html"), Path(folder, "large.html")
        check(REVIEW, write_trace(Path(folder), *SMALL), html=small)
        for runs, events in LARGE:
            size = f"{runs} x {events:,} events"
            charted, plain = time_check(write_trace(Path(folder), runs, events), large)
            detail = f"{charted:.2f} against {plain:.2f} s; {large.stat().st_size / 1e6:.1f} MB"
            yield Result(f"check --html / check, {size}", charted / plain, detail)
            rounds = [
                (*time_page(browser, large), *time_page(browser, small)) for _ in range(ROUNDS)
            ]
            opening, selecting, small_opening, small_selecting = map(min, zip(*rounds, strict=True))
            detail = f"{opening:.0f} against {small_opening:.0f} ms"
            bound = 3 if runs * events <= 5_000 else None
            name = f"opening a chart of {size} / of 50"
            yield Result(name, opening / small_opening, detail, at_most=bound)
            detail = f"{selecting:.1f} against {small_selecting:.1f} ms"
            name = f"selecting among {size} / among 50"
            yield Result(name, selecting / small_selecting, detail, at_most=3)
