"""Histories of format 1, which every later release must replay (W35).

`python -m tests.workflows.temporal.test_stored` records them. Do that only for a new format, in a
new file.
"""

import asyncio
import gzip
import json
import re
import tempfile
from pathlib import Path

import pytest
from temporalio.client import WorkflowHistory
from temporalio.worker import Replayer, UnsandboxedWorkflowRunner
from temporalio.workflow import NondeterminismError

from hitherto import RunFailed
from hitherto.workflows.temporal import client as temporal_client
from hitherto.workflows.temporal import records, workflows
from hitherto.workflows.temporal.channels import Channels
from hitherto.workflows.temporal.records import Leg, Saved, Tuning
from hitherto.workflows.temporal.worker import WORKFLOWS, DefinitionInterceptor
from tests.workflows.sources import flow_of
from tests.workflows.temporal.hosting import activities, client, legs, remote, serving

STORED = Path(__file__).with_name("stored_v1.json.gz")
BODY = """
    with A:
        n, filler = 0, "x" * size
    A.send(rounds, to=B)
    while not B.decides("enough"):
        with A:
            n = await step(n)
        A.send(n, to=B)
    with B:
        k = 0
    while B.chooses(k < 1000):
        with B:
            k += 1
    with B:
        return k + rounds
"""
GUARDS = "guard enough at B: @A.n >= rounds\ninvariant small at B: not n > 3"


async def step(n: int) -> int:
    return n + 1


def define():
    return flow_of(BODY, GUARDS, "(rounds: int, size: int) -> int", step=step)


def stored():
    histories = json.loads(gzip.decompress(STORED.read_bytes()))
    return [WorkflowHistory.from_json(id_, history) for id_, history in histories]


def replay(histories):
    replayer = Replayer(
        workflows=WORKFLOWS,
        interceptors=[DefinitionInterceptor(define()._definition)],
        workflow_runner=UnsandboxedWorkflowRunner(),
    )

    async def each():
        for history in histories:
            await replayer.replay_workflow(history)

    asyncio.run(each())


def test_they_replay():
    histories = stored()
    kinds = {name for history in histories for name in activities(history)}
    assert kinds == {records.JOIN, records.ACT, records.KEEP, records.FETCH, records.REST}
    replay(histories)


def test_a_change_of_behaviour_would_be_caught(monkeypatch):
    monkeypatch.setattr(workflows, "_WORK_A_TASK", 10**9)
    with pytest.raises(NondeterminismError):
        replay(stored())


def test_a_save_is_restored_and_made_again_as_it_was():
    definition, count = define()._definition, 0
    assert records.task_queue(definition, "A") in gzip.decompress(STORED.read_bytes()).decode()
    for history in stored():
        started = history.events[0].workflow_execution_started_event_attributes
        if started.workflow_type.name == records.LIFELINE:
            leg = records.parse(started.input.payloads[0].data, Leg)
            if leg.text and not leg.kept:
                mail, text = Channels(definition, leg.role), leg.text.split("\n")[0]
                mail.restore(records.parse(text, Saved))
                assert (records.text_of(mail.save()), mail.stepper.count) == (text, leg.count)
                count += 1
    assert count >= 3


async def record():
    temporal_client.TUNING, histories = Tuning(events=30, window=2500), []
    with tempfile.TemporaryDirectory() as folder:
        async with serving(define(), Path(folder) / "ledger.db"):
            for name, arguments in {"returns": (3, 800_000), "fails": (9, 0)}.items():
                flow = remote(define(), id=name)
                try:
                    await flow(*arguments)
                except RunFailed as failure:
                    print(failure)
                whole = (await client()).get_workflow_handle(records.run_id(name))
                histories += [await whole.fetch_history(), *await legs(flow, "A")]
                histories += await legs(flow, "B")
    text = json.dumps([[history.workflow_id, history.to_json_dict()] for history in histories])
    text = re.sub(r"\d+@[\w.-]+", "1@host", text)
    STORED.write_bytes(gzip.compress(text.encode(), mtime=0))


if __name__ == "__main__":
    asyncio.run(record())
