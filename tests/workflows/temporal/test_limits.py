"""Long runs and large values stay within Temporal's limits, or fail clearly (W29, W30)."""

import asyncio

import pytest

from benchmarks import temporal_loop
from hitherto import RunFailed, WorkflowError, irreversible
from hitherto.workflows.temporal import records
from tests.workflows.sources import by_lifeline, flow_of
from tests.workflows.temporal.hosting import activities, in_time, legs, remote, serving, until

pytestmark = pytest.mark.server


async def quotes(length: int) -> str:
    return '"' * (length // 2)  # JSON doubles these, and doubles them again in a save


@in_time
async def test_a_loop_crosses_many_histories(tune, ledger):
    tune(events=100)
    here, there = [], []
    await temporal_loop.loop.using(record=here.append)(30)
    flow = remote(temporal_loop.loop, record=there.append)
    async with serving(flow, ledger):
        assert await flow(30) == 30
    assert by_lifeline(there) == by_lifeline(here)
    for lifeline in ("Writer", "Judge"):
        lengths = [len(leg.events) for leg in await legs(flow, lifeline)]
        assert len(lengths) >= 3
        assert max(lengths) < 150
    there.clear()
    assert await flow(30) == 30  # with no worker, from the histories alone
    assert by_lifeline(there) == by_lifeline(here)


@in_time
async def test_a_sender_stays_within_a_window_of_its_receiver(tune, ledger):
    tune(events=60, window=200_000)
    gate, lines = asyncio.Event(), []

    async def dawdle() -> None:
        await gate.wait()

    body = """
        with B:
            await dawdle()
            total = 0
        with A:
            n = 0
        while A.chooses(n < 1500):
            with A:
                n += 1
            A.send(n, to=B)
            with B:
                total = (total * 31 + n) % 1000003
        with B:
            return total
    """
    flow = flow_of(body, signature="() -> int", dawdle=dawdle)
    there = remote(flow, record=lines.append)
    async with serving(flow, ledger):
        run = asyncio.create_task(there())
        await until(lambda: sum("send" in line for line in lines) > 150)
        await asyncio.sleep(0.5)
        assert sum("send" in line for line in lines) <= 200
        gate.set()
        assert await run == await flow()
    assert len(await legs(there, "B")) > 1


@in_time
async def test_a_loop_with_no_action_or_message_takes_turns(tune, ledger):
    tune(events=60)
    body = """
        with A:
            n, some = 0, []
        while A.chooses(n < 3000):
            with A:
                n, some = n + 1, [*some[-50:], n]
        with A:
            return sum(some)
    """
    flow = remote(flow_of(body, signature="() -> int"))
    async with serving(flow, ledger):
        assert await flow() == sum(range(2949, 3000))
    assert records.REST in activities((await legs(flow, "A"))[0])


@in_time
async def test_large_values_pass_and_a_larger_state_goes_through_the_ledger(tune, ledger):
    tune(events=10)
    body = """
        with A:
            x = await quotes(1_400_000)
        A.send(x, to=[B, C, D])
        with A:
            y = await quotes(1_300_000)
        A.send(y, to=B)
        with B:
            z = await quotes(10)
            return len(x) + len(y) + len(z)
    """
    flow = remote(flow_of(body, "guard g at B: @A.x == x", "() -> int", quotes=quotes))
    async with serving(flow, ledger):
        with pytest.raises(RunFailed, match="the message to B would take"):  # with its stamp
            await flow()
    flow = remote(flow_of(body, signature="() -> int", quotes=quotes))
    async with serving(flow, ledger):
        assert await flow() == 1_350_005
    done = [name for leg in await legs(flow, "A") for name in activities(leg)]
    assert done.count(records.KEEP) == done.count(records.FETCH) > 2


@in_time
async def test_what_is_too_large_fails_at_its_line_and_has_no_effect(ledger):
    sent = []

    @irreversible("mail")
    def mail() -> None:
        sent.append("mail")

    def report() -> str:
        mail()
        return "x" * 1_600_000

    body = """
        with A:
            big = "x" * 1_600_000
        if A.chooses(case == "result"):
            with A:
                big = report()
        if A.chooses(case == "message"):
            A.send(big, to=B)
        if A.chooses(case == "arguments"):
            with A:
                print(big)
        with A:
            return big
    """
    flow = flow_of(body, None, "(case: str) -> str", [mail], report=report)
    cases = {"result": 7, "message": 9, "arguments": 12, "workflow's result": 14}
    async with serving(flow, ledger):
        for case, line in cases.items():
            with pytest.raises(RunFailed, match=f"{case}.* the most is 1,500,000") as caught:
                await remote(flow)(case)
            assert (caught.value.line, "pass its name" in caught.value.hint) == (line, True)
    with pytest.raises(WorkflowError, match="the arguments would take 1,600,0"):
        await remote(flow)("x" * 1_600_000)
    assert not sent
