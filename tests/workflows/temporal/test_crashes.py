"""Workers that are processes of their own, and servers, killed and paused on the way (W34)."""

import asyncio
import contextlib
import json
import os
import re
import signal
import sys
from pathlib import Path

import pytest

from hitherto import RunFailed
from hitherto.workflows.temporal import activities, records
from hitherto_checker import audit
from hitherto_checker.servers.clusters import WorkerProcess
from hitherto_checker.servers.postgres import PostgresServer
from hitherto_checker.servers.temporal import TemporalServer
from hitherto_checker.workflows.loader import load
from tests.servers import new_ledger
from tests.support import REVIEW
from tests.workflows.sources import by_lifeline
from tests.workflows.temporal.hosting import client, in_time, remote, server, until

pytestmark = pytest.mark.server

VICTIM = str(Path(__file__).with_name("victim.py"))


@pytest.fixture
def hire(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    stepper = activities._ActionStepper
    monkeypatch.setattr(stepper, "finish", stepper.finish)  # see victim.py
    with contextlib.ExitStack() as stack:
        output = stack.enter_context(open("output", "ab"))

        def start(target, lifeline, ledger, address=None):
            address = address or server().address
            worker = WorkerProcess(target, lifeline, address, ledger, print, output.fileno())
            stack.callback(worker.stop, crash=True)
            worker.start()
            return worker

        yield start


def world():
    return Path("world").read_text().split()


@in_time
async def test_the_review_is_the_same_though_every_worker_and_server_is_killed(
    hire, tune, monkeypatch, tmp_path
):
    tune(patience=3, events=60)
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.setattr(sys, "path", list(sys.path))
    file, here, there = str(REVIEW.with_suffix(".py")), [], []
    review = load(file)
    outcome = await review.using(record=here.append)("fix")

    def chart(lines):
        return json.loads(re.sub(r'"[^"]*/review-\w+"', '"REPO"', json.dumps(by_lifeline(lines))))

    async def crash(*names):
        """The first of these is a checker, and without it no merge can begin."""
        for name in names:
            workers[name].stop(crash=True)
        assert not run.done()
        temporal.stop()
        postgres.stop(crash=True)
        await asyncio.gather(*map(asyncio.to_thread, [temporal.start, postgres.start]))
        for name in names:
            workers[name].start()

    with TemporalServer() as temporal, PostgresServer() as postgres:
        names, ledger = review._definition.instructions, postgres.url
        workers = {name: hire(file, name, ledger, temporal.address) for name in names}
        flow = review.using(temporal=temporal.address, record=there.append)
        run = asyncio.create_task(flow("fix"))
        await until(lambda: any(line.get("event") == "write_patch" for line in there))
        await crash("Security", "Committer")
        await until(lambda: any("decide" in line for line in there))
        await crash("Tests", "Author")
        while not run.done():  # one that was still starting has found no server, and has exited
            for worker in workers.values():
                if not worker.is_running:
                    worker.start()
            await asyncio.wait([run], timeout=0.2)
        assert await run == outcome == "merged c736a88"
        assert audit(ledger).result == "holds"
    assert chart(there) == chart(here)
    assert Path("output").read_text() == "notice: c736a88 is on main\n"


@in_time
async def test_an_action_whose_worker_dies_has_its_effects_once(hire, tune):
    tune(patience=3)
    Path("before the commit").write_text("SIGKILL")
    Path("after the commit").write_text("SIGKILL")
    hire(VICTIM, "Shop", "shop.db")
    bank, run = hire(VICTIM, "Bank", "bank.db"), asyncio.create_task(remote(load(VICTIM))())
    for _ in range(2):
        await until(lambda: not bank.is_running)
        bank.start()
    assert await run == 7
    assert world() == ["held", "released", "held", "wired"]


@in_time
async def test_an_effect_in_doubt_fails_the_run_until_a_person_settles_it(hire, tune, cli):
    tune(patience=3)
    Path("during the wire").write_text("SIGKILL")
    worker, flow = hire(VICTIM, "Shop,Bank", "both.db"), remote(load(VICTIM))
    run = asyncio.create_task(flow())
    await until(lambda: not worker.is_running)
    worker.start()
    with pytest.raises(RunFailed, match=r"Bank failed in `pay`.* is stuck") as caught:
        await run
    epoch = re.search(r"(\d+)(?: committed|, which)", caught.value.message)[1]
    assert cli("ledger", "resolve", "both.db", epoch, "--done").exit_code == 0
    await until(lambda: "STUCK" not in cli("ledger", "show", "both.db", epoch).stdout)
    assert (await flow(), world()) == (7, ["held", "wired"])


@in_time
async def test_a_committed_action_has_its_event_though_its_worker_died_and_the_run_is_cancelled(
    hire, tune
):
    tune(patience=3)
    Path("after the commit").write_text("SIGKILL")
    worker, lines = hire(VICTIM, "Shop,Bank", "both.db"), []
    flow = remote(load(VICTIM), record=lines.append)
    run = asyncio.create_task(flow())
    await until(lambda: not worker.is_running)
    handle = (await client()).get_workflow_handle(records.run_id(flow._settings.id))
    await handle.cancel()
    worker.start()
    await asyncio.gather(run, return_exceptions=True)
    assert [line["set"] for line in lines if line.get("event") == "pay"] == [{"paid": 7}]
    assert world() == ["held", "wired"]


@in_time
async def test_on_postgresql_another_worker_takes_over_from_one_that_is_paused(hire, tune):
    tune(patience=3)
    Path("before the commit").write_text("SIGSTOP")
    ledger = new_ledger()
    workers = [hire(VICTIM, "Shop,Bank", ledger) for _ in range(2)]
    assert await remote(load(VICTIM))() == 7
    os.kill(int(Path("struck").read_text()), signal.SIGCONT)
    for worker in workers:
        await asyncio.to_thread(worker.stop)
    assert world() == ["held", "released", "held", "wired"]
    assert audit(ledger).result == "holds"
