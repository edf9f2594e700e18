"""Workers whose engines have guards (W37), and the tools that only a statement may call (W36)."""

import asyncio
import subprocess
import sys
from decimal import Decimal

import pytest

from hitherto import Denied, Engine, Guards, RunFailed, WorkflowError
from hitherto_checker.workflows.loader import load
from tests.settlement.guarded.shop import CAP, Shop
from tests.workflows.sources import flow_of
from tests.workflows.temporal.hosting import in_time, remote, server, serving

pytestmark = pytest.mark.server


@in_time
async def test_a_run_brings_its_context_through_every_leg_and_attempt(ledger, tune):
    tune(events=1)
    shop = Shop()
    guards = 'invariant limit at Assistant: event == "refund" -> args.amount <= context.most'
    body = "with A:\n    refund(1)\nA.send(to=B)\nwith B:\n    refund(2)\n    refund(3)"
    flow = flow_of(body, tools=shop.tools, refund=shop.refund)
    run, context = remote(flow), {"most": Decimal("2.99999999999999999999")}
    engine = await Engine.aopen(ledger, tools=shop.tools, guards=Guards.parse(guards))
    async with engine, serving(flow, engine):
        for attempt in (run.using(context=context), run):
            with pytest.raises(RunFailed, match=r"args\.amount = 3; context\.most = 2\.9") as end:
                await attempt()
            assert isinstance(end.value, Denied)
            assert (end.value.lifeline, end.value.tool, end.value.name) == ("B", "refund", "limit")
        with pytest.raises(WorkflowError, match="another `context`"):
            await run.using(context={"most": 3})()
        with pytest.raises(WorkflowError, match="belongs to a run"):
            await run.using(ledger=engine, context=context).serve()
    assert shop.log == [("refund", 1), ("refund", 2)]


@in_time
async def test_a_helper_cannot_call_a_tool_that_the_guards_speak_of(ledger):
    shop = Shop()
    flow = flow_of(
        "with A:\n    refund(1)\n    helper()",
        'guard g: once event == "refund"',
        tools=shop.tools,
        refund=shop.refund,
        helper=lambda: shop.refund(9000),
    )
    async with serving(flow, ledger):
        with pytest.raises(RunFailed, match="speak of `refund`"):
            await remote(flow)()
    assert shop.log == [("refund", 1)]


PAYING = """
from hitherto import Lifeline, irreversible, workflow
A = Lifeline("A")
@irreversible("card")
def refund(amount: int) -> None: ...
@workflow(start=A, tools=[refund])
async def paying(amount: int) -> None:
    with A:
        refund(amount)
"""


@in_time
async def test_the_worker_command_takes_guards_for_calls(tmp_path, ledger):
    (file := tmp_path / "paying_under_guards.py").write_text(PAYING)
    (guards := tmp_path / "calls.guards").write_text(CAP)
    options = ["--temporal", server().address, "--ledger", ledger, "--call-guards", guards]
    command = [sys.executable, "-m", "hitherto_checker", "worker", file, *options]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as worker:
        try:
            assert "Serving A" in await asyncio.to_thread(worker.stderr.readline)
            flow = load(str(file))
            await remote(flow)(50)
            with pytest.raises(Denied, match="denied by `cap`"):
                await remote(flow)(51)
        finally:
            worker.terminate()
    assert worker.returncode == 0
