"""Guards that keep values and tell time, on Temporal (W40)."""

import asyncio
from collections import Counter

import pytest

from hitherto import RunFailed, Violation, WorkflowError
from hitherto.workflows.temporal import records
from tests.workflows.generating import generate
from tests.workflows.language.test_agreement import World, decisions, expected
from tests.workflows.runtime.test_time import Payment, assert_agrees, wandering_clock
from tests.workflows.sources import by_lifeline, flow_of
from tests.workflows.temporal.hosting import activities, in_time, legs, remote, serving

pytestmark = pytest.mark.server


@in_time
async def test_a_later_attempt_keeps_the_old_times_and_reads_new_ones(ledger):
    payment, lines = Payment(), []
    there = remote(payment.flow, record=lines.append)
    async with serving(payment.flow, ledger, clock=payment.clock):
        payment.down = {"prepare"}
        with pytest.raises(RunFailed, match="ConnectionError"):
            await there()
        payment.down, payment.now = set(), 5000
        lines.clear()
        await there()
    chart = by_lifeline(lines)
    times = {name: [line["time"] for line in own] for name, own in chart.items()}
    assert times == {"A": [1000.5] * 3, "B": [1000.5, 5000, 5000]}
    assert (decisions(lines), payment.calls) == ([False], ["approve", "prepare"])
    lines.clear()
    await there()  # from the histories alone, with no worker
    assert by_lifeline(lines) == chart


@in_time
async def test_an_action_is_weighed_at_its_own_time(ledger):
    payment = Payment()
    there = remote(payment.flow)
    async with serving(payment.flow, ledger, clock=payment.clock):
        payment.down = {"draft"}
        with pytest.raises(RunFailed, match="ConnectionError"):
            await there()
        payment.down, payment.now = set(), 5000
        with pytest.raises(Violation, match="in_time"):
            await there()
    assert payment.calls == ["approve", "prepare", "draft"]


@in_time
async def test_a_loop_of_tests_continues_as_new_with_its_window(tune, ledger):
    tune(events=1)
    guards = "keep recent within 2s += 1  guard early at A: now() < 5  invariant i: recent <= 3"
    flow, lines = flow_of('while A.decides("early"):\n    pass', guards), []
    there = remote(flow, record=lines.append)
    async with serving(flow, ledger, clock=iter(range(99)).__next__):
        await there()
    assert [line["time"] for line in lines] == list(range(6))
    assert len(await legs(there, "A")) > 3


@in_time
async def test_a_lifeline_that_needs_no_time_asks_for_none(ledger):
    payment = Payment("guard fresh at B: @A(once within 1h true)")
    there = remote(payment.flow)
    async with serving(payment.flow, ledger):
        await there()
    asks = [records.TIME in activities((await legs(there, name))[0]) for name in "AB"]
    assert asks == [True, False]


@in_time
async def test_the_clock_is_the_worker_s(ledger):
    payment = Payment()
    with pytest.raises(WorkflowError, match="`clock` belongs to the workers"):
        await remote(payment.flow, clock=payment.clock)()
    async with serving(payment.flow, ledger, clock=lambda: "noon"):
        with pytest.raises(RunFailed, match="the `clock` gave 'noon'"):
            await remote(payment.flow)()


@in_time
async def test_generated_runs_agree_with_the_oracle(tune, tmp_path):
    tune(events=40, window=2500)
    seen = Counter()

    async def compare(seed):
        generated = generate(seed, invariants=seed % 2, blocking=False, policies=True)
        if "while" in generated.text or expected(generated, seed) is None:
            return  # whether it ends may depend on the times
        flow, lines = generated.define(World(seed, seed).perform), []
        async with serving(flow, tmp_path / f"{seed}.db", clock=wandering_clock(seed)):
            try:
                result = await remote(flow, record=lines.append)(seed % 3)
            except Violation as violation:
                result = violation
        seen.update(runs=assert_agrees(generated, seed, lines, result))
        seen.update(timed=any("time" in line for line in lines), decided=bool(decisions(lines)))

    for first in range(0, 24, 8):
        await asyncio.gather(*map(compare, range(first, first + 8)))
    assert min(seen["runs"], seen["timed"]) >= 5, seen
    assert seen["decided"] >= 2, seen
