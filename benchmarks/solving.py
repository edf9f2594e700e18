"""How quickly and how often the solver decides, and whether anything contradicts it."""

import math
import os
import random
import statistics
import sys
import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from benchmarks import kept_claims
from benchmarks.formulas import SHORT, Refuter, random_run, selection
from benchmarks.known_answers import known_answers
from benchmarks.measure import Result
from hitherto_checker import Answer, sat
from hitherto_checker.smt.z3_process import Z3
from hitherto_spec import verdicts

GENERATED, SEED, TIMEOUT = 1000, 1, 10
POLICIES = 5000


def timed(formula: str, at: str | None = None) -> tuple[Answer, float]:
    start = time.perf_counter()
    (answer,) = sat(formula=formula, at=at, timeout=TIMEOUT)
    return answer, time.perf_counter() - start


def known(corpus: Path) -> Iterator[Result]:
    cases = [(expected, *timed(formula, at)) for formula, at, expected in known_answers(corpus)]
    wrong = sum(answer.result != expected for expected, answer, _ in cases)
    seconds = [taken for _, _, taken in cases]
    yield Result("known answers missed", wrong, f"of {len(cases)}", at_most=0)
    yield Result("seconds for a known answer, median", statistics.median(seconds), "", at_most=0.2)
    yield Result("seconds for a known answer, longest", max(seconds), "", at_most=5)


def generated() -> Iterator[Result]:
    formulas = selection(GENERATED, SEED)
    answers = [(formula, timed(formula)[0]) for formula in formulas]
    by_result = {r: [f for f, a in answers if a.result == r] for r in ("sat", "unsat", "unknown")}
    for formula in by_result["unknown"]:
        print("unknown:", formula, file=sys.stderr)
    detail = ", ".join(f"{len(found)} {result}" for result, found in by_result.items())
    decided = 100 - 100 * len(by_result["unknown"]) / len(formulas)
    detail += f"; a third have no witness of {SHORT} events"
    yield Result("percent of generated formulas decided", decided, detail, at_least=98)
    failed = sum(not verdicts(f, a.witness)[-1] for f, a in answers if a.result == "sat")
    yield Result("witnesses that the oracle rejects", failed, "", at_most=0)
    refuter, rng = Refuter(by_result["unsat"]), random.Random(SEED)
    for _ in range(10_000):
        refuter.play(random_run(rng, 20))
    refuter.play_all(3)
    detail = f"at {refuter.events:,} events: 10,000 random runs of 20, and all runs of 3"
    yield Result("unsat answers that a run contradicts", len(refuter.held), detail, at_most=0)


def policies() -> Iterator[Result]:
    with closing(Z3(math.inf, kept_claims.EFFORT)) as z3:
        trials = [kept_claims.trial(seed, z3) for seed in range(POLICIES)]
    proved = [trial for trial in trials if trial.proved]
    detail = f"of {POLICIES:,}; {sum(trial.has_held for trial in proved):,} assume an invariant"
    yield Result(
        "claims about generated policies that are proved", len(proved), detail, at_least=1500
    )
    wrong = sum(trial.contradicted for trial in trials)
    detail = f"also of {POLICIES:,} attempts to prove impossible what a run has shown"
    yield Result("proofs about policies that a run contradicts", wrong, detail, at_most=0)


def results() -> Iterator[Result]:
    if corpus := os.environ.get("HITHERTO_CORPUS"):
        yield from known(Path(corpus))
    else:
        print("known answers are skipped: HITHERTO_CORPUS is not set", file=sys.stderr)
    yield from generated()
    yield from policies()
