"""Transactions on PostgreSQL: against dbos, from several processes, and under faults.

Times are by the clock, since the server does part of the work.
"""

import multiprocessing
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from threading import Barrier

from benchmarks import cluster_faults
from benchmarks.measure import Result
from benchmarks.settling import TOOLS, fresh, hold, mail, store, transactions
from hitherto import Engine
from hitherto.settlement.runtime import completion
from hitherto.settlement.runtime.drivers import BlockingDriver, complete
from hitherto_checker import audit
from hitherto_checker.servers.postgres import PostgresServer

SECONDS = 4.0
SLOW_TOOL = 0.02


def against_dbos(url: str, count: int = 200) -> Result:
    from dbos import DBOS

    DBOS(config={"name": "bench", "system_database_url": url, "log_level": "ERROR"})

    @DBOS.step()
    def shared_step(item: int) -> int:
        return item

    @DBOS.workflow()
    def shared_workflow(item: int) -> None:
        for _ in range(3):
            shared_step(item)

    DBOS.launch()
    try:
        with Engine(f"{url}?schema=three", tools=TOOLS) as engine:
            three_effects = transactions(engine, count, hold, store, mail)

            def saved() -> None:
                three_effects()
                # Or some of its work would fall into dbos's turn.
                complete(
                    completion.query(
                        engine._manager, BlockingDriver(), engine._manager.ledger.checkpoint
                    )
                )

            ours, theirs = race(saved, lambda: [shared_workflow(fresh()) for _ in range(count)])
    finally:
        DBOS.destroy()
    detail = f"{theirs / count * 1e3:.1f} against {ours / count * 1e3:.2f} ms"
    return Result("PostgreSQL: three dbos steps / three effects", theirs / ours, detail, at_least=2)


def race(*jobs: Callable[[], object], rounds: int = 5) -> list[float]:
    best = [float("inf")] * len(jobs)
    for _ in range(rounds):
        for n, job in enumerate(jobs):
            start = time.perf_counter()
            job()
            best[n] = min(best[n], time.perf_counter() - start)
    return best


def work(url: str, item: int, pause: float, start: Barrier) -> tuple[int, float, int]:
    """Three-effect transactions on one item, in turn: how many, how long, and their round trips."""
    with Engine(url, tools=TOOLS, keep=None) as engine:
        link = engine._manager.ledger.link
        start.wait()
        count, began, trips = 0, time.perf_counter(), link.round_trips
        while time.perf_counter() < began + SECONDS:
            with engine.transaction(writes=[f"hold/{item}", f"stock/{item}", f"mail/{item}"]):
                hold(item)
                if pause:
                    time.sleep(pause)
                store(item), mail(item)
            count += 1
        return count, time.perf_counter() - began, link.round_trips - trips


def throughput(url: str) -> Iterator[Result]:
    spawning = multiprocessing.get_context("spawn")
    loads = [("disjoint", 1, 0), ("contended", 0, 0), ("disjoint, 20 ms each", 1, SLOW_TOOL)]
    with spawning.Manager() as manager, ProcessPoolExecutor(4, spawning) as pool:
        for load, apart, pause in loads:
            for size in (1, 2, 4):
                ledger, start = f"{url}?schema=run_{fresh()}", manager.Barrier(size)
                runs = [pool.submit(work, ledger, n * apart, pause, start) for n in range(size)]
                counts, seconds, trips = zip(*(run.result() for run in runs), strict=True)
                report = audit(ledger)
                assert (report.result, report.committed) == ("holds", sum(counts))
                name = f"transactions a second, {size} process{'es' * (size > 1)}, {load}"
                detail = f"{sum(trips) / sum(counts):.1f} round trips each"
                yield Result(name, sum(counts) / max(seconds), detail)


def under_faults(transfers: int = 10_000) -> Result:
    began = time.perf_counter()
    outcome = cluster_faults.run(transfers, seed=1, rounds=10)
    counts = ", ".join(f"{count:,} {what}" for what, count in outcome.counts.items())
    detail = "; ".join([*outcome.violations[:3], counts, f"{time.perf_counter() - began:.0f} s"])
    name = f"violations, {transfers:,} transfers under faults"
    return Result(name, len(outcome.violations), detail, at_most=0)


def results() -> Iterator[Result]:
    with PostgresServer() as server:
        yield against_dbos(server.url)
        yield from throughput(server.url)
    yield under_faults()
