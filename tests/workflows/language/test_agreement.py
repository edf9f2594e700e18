"""The concurrent runtime against the sequential oracle (W11), on generated workflows."""

import asyncio
import itertools
import os
import random
import time
from collections import Counter

import pytest

from hitherto import Guards, RunFailed, Violation
from hitherto.values.encoding import as_value
from hitherto_checker import check
from hitherto_spec.workflows.oracle import Run
from tests.workflows.generating import RESULTS, generate
from tests.workflows.sources import by_lifeline

COUNT = max(int(os.environ.get("HITHERTO_EXAMPLES", "200")), 200)  # fewer miss its quotas
MOST_EVENTS = 90  # the oracle is slow, and a generated loop may never end
PATIENCE = 120  # seconds; only a deadlock takes them


class World:
    """A result depends on the lifeline and how often it has acted, and a delay on the schedule."""

    def __init__(self, seed, schedule=0):
        self.seed, self.schedule, self.calls = seed, schedule, Counter()

    def result(self, label, lifeline):
        self.calls[lifeline] += 1
        chance = random.Random(f"{self.seed} {lifeline} {self.calls[lifeline]}")
        return chance.choice(RESULTS[label.removesuffix("_slowly")])

    def perform(self, label, lifeline, blocking):
        chance = random.Random(f"{self.schedule} {lifeline} {self.calls[lifeline]}")
        value, delay = self.result(label, lifeline), chance.choice([0, 0, 1, 5, 40])
        if blocking:
            time.sleep(delay / 20_000)
            return value

        async def later():
            for _ in range(delay):
                await asyncio.sleep(0)
            return value

        return later()


def expected(generated, seed):
    """The oracle's run, or None if it is too long."""
    world, program = World(seed), generated.define()._definition.program
    run = Run(
        program, {"x": seed % 3}, lambda act, _: world.result(act.label, act.lifeline), as_value
    )
    return run if len(list(itertools.islice(run, MOST_EVENTS))) < MOST_EVENTS else None


def actual(generated, seed, schedule):
    lines = []
    flow = generated.define(World(seed, schedule).perform).using(record=lines.append)
    try:
        return asyncio.run(asyncio.wait_for(flow(seed % 3), PATIENCE)), lines
    except RunFailed as failure:
        return failure, lines


def decisions(lines):
    return [line["result"] for line in lines if "decide" in line]


@pytest.mark.slow
def test_every_schedule_gives_the_oracles_chart_and_result():
    seen = Counter()
    for seed in range(COUNT):
        generated = generate(seed)
        for results in (seed, seed + COUNT):
            if (run := expected(generated, results)) is None:
                continue
            orders = set()
            for schedule in range(3):
                result, lines = actual(generated, results, schedule)
                assert by_lifeline(lines) == by_lifeline(run.chart), generated
                assert result == run.result(), generated
                orders.add("".join(line["lifeline"] for line in lines))
            seen.update(runs=1, reordered=len(orders) > 1)
            if decisions(lines):
                report = check(Guards.parse(generated.guards), lines)
                assert not report.violations, generated
                assert len(report.blocked) == decisions(lines).count(False), generated
                seen.update(decisions(lines))
    assert seen["runs"] > COUNT
    assert min(seen["reordered"], seen[True], seen[False]) > COUNT / 5


@pytest.mark.slow
def test_a_run_fails_if_and_only_if_the_oracles_chart_breaks_an_invariant():
    seen = Counter()
    for seed in range(COUNT):
        generated = generate(seed, invariants=1)
        if (run := expected(generated, seed)) is None:
            continue
        result, lines = actual(generated, seed, seed)
        whole, broken = by_lifeline(run.chart), run.violations()
        seen[bool(broken)] += 1
        assert isinstance(result, Violation) == bool(broken), generated
        for lifeline, events in by_lifeline(lines).items():
            assert events == whole[lifeline][: len(events)], generated
        report = check(Guards.parse(generated.guards), lines)
        assert bool(report.violations) == bool(broken), generated
        if broken:
            places = {(run.chart[n]["lifeline"], _index(run.chart, n)) for n, _ in broken}
            assert (result.lifeline, result.index) in places, generated
    assert min(seen.values()) > COUNT / 8


def _index(chart, position):
    return sum(line["lifeline"] == chart[position]["lifeline"] for line in chart[: position + 1])


def test_a_resumed_run_gives_the_same_chart_and_repeats_no_finished_action(tmp_path):
    resumed = 0
    for seed in range(COUNT // 5):
        generated = generate(seed, blocking=False)
        if (run := expected(generated, seed)) is not None:
            result, lines, failures = run_through_failures(generated, seed, tmp_path / "runs.db")
            assert by_lifeline(lines) == by_lifeline(run.chart), generated
            assert result == run.result(), generated
            resumed += failures
    assert resumed > COUNT / 10


def run_through_failures(generated, seed, ledger):
    """If a finished action were called again, the world would give later ones other results."""
    world, chance, lines, finished = World(seed, seed), random.Random(seed), [], Counter()

    def perform(label, lifeline, blocking):
        if chance.random() < 0.3:
            raise ConnectionError
        return world.perform(label, lifeline, blocking)

    flow = generated.define(perform).using(ledger=ledger, id=str(seed), record=lines.append)
    for failures in itertools.count():
        try:
            return asyncio.run(flow(seed % 3)), lines, failures
        except RunFailed as failure:
            if not isinstance(failure.__cause__, ConnectionError):
                raise
        finished |= Counter(line["lifeline"] for line in lines if line.get("event") in RESULTS)
        world.calls = finished.copy()
        lines.clear()
    raise AssertionError
