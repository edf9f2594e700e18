"""What a transaction costs: against dbos and a bare commit, in a crowd, and over a long life."""

import asyncio
import contextlib
import gc
import itertools
import sqlite3
import tempfile
import time
import tracemalloc
from collections.abc import Callable, Iterator
from pathlib import Path

from benchmarks.measure import Result, race
from hitherto import Engine, Guards, buffered, irreversible, reads, reversible

fresh = itertools.count().__next__


@reads("stock/{item}")
def stock(item: int) -> int:
    return item


@reversible("hold/{item}", undo=lambda call: None)
def hold(item: int) -> int:
    return item


@buffered("stock/{item}", idempotent=True)
def store(item: int) -> int:
    return item


@irreversible("mail/{item}")
def mail(item: int) -> int:
    return item


TOOLS = [stock, hold, store, mail]


def transactions(engine: Engine, count: int, *tools: Callable[[int], object]) -> Callable[[], None]:
    def job() -> None:
        for _ in range(count):
            item = fresh()
            with engine.transaction():
                for tool in tools:
                    tool(item)

    return job


def against_dbos(folder: Path, count: int = 200) -> Result:
    from dbos import DBOS

    address = f"sqlite:///{folder / 'dbos.sqlite'}"
    DBOS(config={"name": "bench", "system_database_url": address, "log_level": "ERROR"})

    @DBOS.step()
    def step(item: int) -> int:
        return item

    @DBOS.workflow()
    def workflow(item: int) -> None:
        for _ in range(3):
            step(item)

    DBOS.launch()
    try:
        with Engine(folder / "three.db", tools=TOOLS) as engine:
            ours, theirs = race(
                transactions(engine, count, hold, store, mail),
                lambda: [workflow(fresh()) for _ in range(count)],
            )
    finally:
        DBOS.destroy()
    detail = f"{ours / count * 1e3:.2f} against {theirs / count * 1e3:.1f} ms"
    return Result("durable, three effects / three dbos steps", ours / theirs, detail, at_most=0.1)


GUARDS = """
invariant small at Assistant: event == "store" -> args.item >= 0
invariant held at Assistant: event == "mail" -> @Tool(once (event == "hold" and not failed))
invariant fresh at Assistant: event == "mail" -> not prev event == "mail"
"""


def with_guards(folder: Path, count: int = 400) -> Iterator[Result]:
    """The time that passes counts, since a durable transaction mostly waits for its disk."""

    def guarded(engine: Engine, name_of: Callable[[int], str]) -> Callable[[], None]:
        def job() -> None:
            for _ in range(count):
                with engine.transaction(run=name_of(item := fresh())):
                    hold(item)
                    store(item)
                    mail(item)

        return job

    guards = Guards.parse(GUARDS)
    with (
        Engine(folder / "bare.ledger", tools=TOOLS) as bare,
        Engine(folder / "one.ledger", tools=TOOLS, guards=guards) as one,
        Engine(folder / "many.ledger", tools=TOOLS, guards=guards) as many,
    ):
        jobs = guarded(one, lambda _: "r"), guarded(many, str)
        without, *times = race(
            transactions(bare, count, hold, store, mail), *jobs, rounds=9, clock=time.perf_counter
        )
    for runs, taken in zip(("one long run", "a new run each"), times, strict=True):
        detail = f"{taken / count * 1e3:.2f} against {without / count * 1e3:.2f} ms"
        name = f"durable, three effects, with guards / without; {runs}"
        yield Result(name, taken / without, detail, at_most=1.3)


def among_open_runs(folder: Path, runs: int = 200) -> Result:
    """Every run is amid a transaction, and stays so until each of the others has made its call."""

    async def one(engine: Engine, barrier: asyncio.Barrier, item: int) -> int:
        async with engine.transaction(run=str(item), timeout=60):
            hold(item)
            await barrier.wait()
        return 1

    async def all_runs(engine: Engine) -> int:
        barrier = asyncio.Barrier(runs)
        return sum(await asyncio.gather(*(one(engine, barrier, fresh()) for _ in range(runs))))

    with Engine(folder / "open.ledger", tools=TOOLS, guards=Guards.parse(GUARDS)) as engine:
        done = asyncio.run(all_runs(engine))
    return Result("runs that hold their turns at once", done, f"of {runs}", at_least=runs)


def commits(folder: Path) -> Result:
    """The most, over every sequence of three writes."""
    with Engine(folder / "commits.db", tools=TOOLS) as engine:
        statements: list[str] = []
        engine._manager.ledger._db.set_trace_callback(statements.append)
        counts = []
        for tools in list(itertools.product((hold, store, mail), repeat=3)) * 50:
            statements.clear()
            transactions(engine, 1, *tools)()
            counts.append(statements.count("COMMIT"))
    detail = f"the most of {len(counts):,}; the mean is {sum(counts) / len(counts):.3f}"
    return Result("SQLite commits for three effects", max(counts), detail, at_most=5)


def against_a_commit(folder: Path, count: int = 5000) -> Iterator[Result]:
    db = sqlite3.connect(folder / "bare.db", isolation_level=None)
    db.execute("PRAGMA journal_mode = WAL")
    db.execute("PRAGMA synchronous = NORMAL")
    db.execute("CREATE TABLE rows (id INTEGER PRIMARY KEY, value TEXT)")

    def bare() -> None:
        for _ in range(count):
            db.execute("INSERT INTO rows (value) VALUES (?)", ("value",))

    with contextlib.closing(db), Engine(":memory:", tools=TOOLS) as engine:
        writes = (hold, store, mail)
        theirs, *ours = race(bare, *(transactions(engine, count, tool) for tool in writes))
    for kind, time_taken in zip(("reversible", "buffered", "irreversible"), ours, strict=True):
        detail = f"{time_taken / count * 1e6:.0f} against {theirs / count * 1e6:.0f} us"
        name = f"in memory, one {kind} effect / a bare commit"
        yield Result(name, time_taken / theirs, detail, at_most=5)


async def crowd(engine: Engine, size: int) -> Callable[[], object]:
    """Queues `size` transactions on one scope, and gives a coroutine function that drains them."""
    go = asyncio.Event()

    async def one(first: bool) -> None:
        async with engine.transaction():
            store(-1)
            if first:
                await go.wait()

    tasks = [asyncio.create_task(one(n == 0)) for n in range(size + 1)]
    await asyncio.sleep(0)
    assert engine.frontier("elsewhere") - engine.frontier("stock/-1") == size + 1

    async def drain() -> float:
        gc.collect()
        start = time.process_time()
        go.set()
        await asyncio.gather(*tasks)
        return (time.process_time() - start) / size

    return drain


async def in_a_crowd(count: int = 5000) -> list[Result]:
    with Engine(":memory:", tools=TOOLS) as idle, Engine(":memory:", tools=TOOLS) as busy:
        drain = await crowd(busy, 16_000)
        # The scope has the same parent as the crowd's, so that they share index entries.
        alone, among = race(*(transactions(e, count, stock, store) for e in (idle, busy)))
        await drain()
        small, large = float("inf"), float("inf")
        for _ in range(3):
            small = min(small, await (await crowd(busy, 2000))())
            large = min(large, await (await crowd(busy, 16_000))())
    return [
        Result(
            "an unrelated transaction, 16,000 waiting / idle",
            among / alone,
            f"{among / count * 1e6:.0f} against {alone / count * 1e6:.0f} us",
            at_most=1.5,
        ),
        Result(
            "draining, per transaction, 16,000 / 2,000",
            large / small,
            f"{large * 1e6:.0f} against {small * 1e6:.0f} us; quadratic would be 8",
            at_most=1.5,
        ),
    ]


def growth() -> Result:
    """Each transaction has scopes of its own. The peaks even out the sweeping of reliances."""
    with Engine(":memory:", tools=TOOLS) as engine:
        tracemalloc.start()
        peaks = []
        for _ in range(10):
            tracemalloc.reset_peak()
            transactions(engine, 100_000, stock, store)()
            peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    detail = f"{peaks[-1]:,} against {peaks[0]:,} bytes"
    name = "peak memory, last 100,000 of a million / first"
    return Result(name, peaks[-1] / peaks[0], detail, at_most=1.2)


def results() -> Iterator[Result]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        yield against_dbos(folder)
        yield from with_guards(folder)
        yield among_open_runs(folder)
        yield commits(folder)
        yield from against_a_commit(folder)
    yield from asyncio.run(in_a_crowd())
    yield growth()
