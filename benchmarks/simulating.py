"""More seeds of the engine's simulation than the tests have time for.

A run that breaks a rule ends the benchmark, and its seed is printed.
"""

import time
from collections import Counter
from collections.abc import Iterator

from benchmarks.measure import Result
from tests.settlement.simulation import verdicts
from tests.settlement.simulation.fates import Fates
from tests.settlement.simulation.judge import clean_history
from tests.settlement.simulation.witnesses import EXPECTED, witnessed

SEEDS, SHARED_SEEDS = 10_000, 1000


def results() -> Iterator[Result]:
    witnesses: Counter[str] = Counter()
    totals: Counter[str] = Counter()
    start = time.process_time()
    for seed in range(SEEDS):
        history = clean_history(seed)
        witnesses.update(witnessed(history))
        totals["blocks"] += len(history.attempts())
        totals["requests"] += len(history.requests)
        totals["faulty"] += sum(request.fault is not None for request in history.requests)
        totals["crashes"] += sum(process.how == "crash" for process in history.processes)
        totals["answers"] += len(history.halts)
    detail = ", ".join(f"{count:,} {name}" for name, count in totals.items())
    seconds = time.process_time() - start
    yield Result(f"seconds to simulate {SEEDS:,} seeds, breaking no rule", seconds, detail)
    rarest = min(sorted(EXPECTED), key=witnesses.__getitem__)
    name = f"seeds that show the rarest of {len(EXPECTED)} faults and outcomes"
    yield Result(name, witnesses[rarest], rarest, at_least=10)
    yield from _under_guards()


def _under_guards() -> Iterator[Result]:
    witnesses: Counter[str] = Counter()
    totals: Counter[str] = Counter()
    for where, seeds in (("in a file", SEEDS), ("on PostgreSQL", SHARED_SEEDS)):
        start = time.process_time()
        totals.clear()
        for seed in range(seeds):
            fates = Fates(clean_history(seed, shared=seeds == SHARED_SEEDS, guarded=True))
            witnesses.update(set(verdicts.witnessed(fates)))
            for *_, act, _ in verdicts.judged(fates):
                totals["denials" if act.outcome == "denied" else "allowed calls"] += 1
            totals["crashes"] += sum(one.how == "crash" for one in fates.history.processes)
        detail = ", ".join(f"{count:,} {name}" for name, count in sorted(totals.items()))
        name = f"seconds to simulate {seeds:,} seeds under guards, {where}, breaking no rule"
        yield Result(name, time.process_time() - start, detail)
    rarest = min(sorted(verdicts.EXPECTED), key=witnesses.__getitem__)
    name = f"seeds that show the rarest of {len(verdicts.EXPECTED)} verdicts and their causes"
    yield Result(name, witnesses[rarest], rarest, at_least=10)
