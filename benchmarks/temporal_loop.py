"""A long loop on a local cluster: Temporal, PostgreSQL, and a worker process for each lifeline.

`python -m benchmarks.temporal_loop ROUNDS` runs another number of rounds.
"""

import asyncio
import sys
import time
from collections import Counter
from collections.abc import Iterator
from typing import Any

from benchmarks.measure import Result
from hitherto import Guards, Lifeline, Workflow, workflow
from hitherto.workflows.temporal import connection, records
from hitherto_checker import cluster
from hitherto_checker.cli import terminal

ROUNDS = 20_000
MOST_EVENTS, MOST_MEGABYTES = 51_200, 50  # in one of Temporal's histories

Writer, Judge = Lifeline("Writer"), Lifeline("Judge")
GUARDS = Guards.parse("""
guard enough at Judge: @Writer.draft >= rounds
invariant reads_the_latest at Judge: defined(draft) -> draft == @Writer.draft
""")


async def write(draft: int) -> int:
    return draft + 1


@workflow(guards=GUARDS, start=Writer)
async def loop(rounds: int) -> int:
    """A round is an action, a message, a decision and a control message, each after the last."""
    with Writer:
        draft = 0
    Writer.send(rounds, draft, to=Judge)
    while not Judge.decides("enough"):
        with Writer:
            draft = await write(draft)
        Writer.send(draft, to=Judge)
    with Judge:
        return draft


async def measure(hosted: Workflow[..., Any], rounds: int) -> list[Result]:
    events, expected = Counter[str](), Counter[str]()
    await loop.using(record=lambda line: expected.update([line["lifeline"]]))(rounds)
    start = time.perf_counter()
    result = await hosted.using(record=lambda line: events.update([line["lifeline"]]))(rounds)
    seconds = time.perf_counter() - start
    assert (result, events) == (rounds, expected)

    await asyncio.sleep(2)  # Temporal's list of workflows lags a little
    assert hosted._settings.temporal is not None
    client = await connection.connect(hosted._settings.temporal)
    legs = [leg async for leg in client.list_workflows(f"WorkflowType = '{records.LIFELINE}'")]
    longest = max(leg.history_length for leg in legs)
    largest = max(leg.raw_info.history_size_bytes for leg in legs) / 2**20
    name, rate = f"{rounds:,}-round loop on Temporal", f"{1000 * seconds / rounds:.0f} ms a round"
    return [
        Result(f"{name}: minutes", seconds / 60, f"{rate}; {events.total():,} events followed"),
        Result(f"{name}: longest history", longest, f"of {len(legs)}", at_most=MOST_EVENTS),
        Result(f"{name}: largest history, MB", largest, "", at_most=MOST_MEGABYTES),
    ]


def results(rounds: int = ROUNDS) -> Iterator[Result]:
    with terminal.tidy_on_signals(), cluster(f"{__file__}:loop") as hosted:
        yield from asyncio.run(measure(hosted, rounds))


if __name__ == "__main__":
    print(*results(*map(int, sys.argv[1:])), sep="\n")
