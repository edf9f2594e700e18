"""Runs the benchmarks that are named, or all. Exits 1 if a target is missed."""

import importlib
import platform
import sys

SUITES = [
    "settling",
    "checking",
    "transcripts",
    "peers",
    "policies",
    "footprint",
    "solving",
    "linting",
    "questions",
    "chart",
    "exploring",
    "simulating",
    "auditing",
    "conforming",
    "proving",
    "mutation",
    "retail",
    "workflows",
    "holes",
    "small_model",
    "telemetry",
    "middleware",
    "proxy",
    "cluster",
    "temporal_loop",
]


def main() -> int:
    chosen = sys.argv[1:] or SUITES
    if not set(chosen) <= set(SUITES):
        sys.exit(f"the benchmarks are: {', '.join(SUITES)}")
    print(f"Python {platform.python_version()} on {platform.system()} {platform.machine()}")
    met = True
    for suite in chosen:
        for result in importlib.import_module(f"benchmarks.{suite}").results():
            print(result, flush=True)
            met = met and result.met
    return 0 if met else 1


sys.exit(main())
