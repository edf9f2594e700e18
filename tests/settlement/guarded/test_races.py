"""Many race for a refund that a guard allows once. The bank's own file says how many stand."""

import contextlib
import signal
import subprocess
import sys
import threading
from collections import Counter
from pathlib import Path

import pytest

from hitherto import Engine
from hitherto.settlement.runtime.turns import Run
from hitherto_checker import audit
from tests import servers
from tests.settlement.guarded.racer import GUARDS, Bank
from tests.settlement.postgres.conftest import sql
from tests.settlement.world import Actor, Background, eventually

THREADS, PROCESSES = 16, 4


@pytest.fixture(params=["reversible", "irreversible"])
def kind(request):
    return request.param


@pytest.fixture
def bank(tmp_path, kind):
    return Bank(tmp_path / "bank", kind)


@pytest.mark.parametrize("quitters", [0, 8, 15])
def test_of_sixteen_threads_one_refund_stands(bank, open_engine, quitters):
    engine, start = open_engine([bank.refund], guards=GUARDS), threading.Barrier(THREADS)

    def race(run, payee):
        start.wait(60)
        return bank.race(engine, run, payee, gives_up=payee < quitters)

    for run in "ab":
        racers = [Background(race, run, payee) for payee in range(THREADS)]
        endings = Counter(racer.result() for racer in racers)
        assert (endings["paid"], bank.most_at_once(run)) == (1, (1, 1)), endings


def test_with_no_turns_several_would(bank, monkeypatch):
    scopes = iter(range(1000))
    monkeypatch.setattr(Run, "scope", property(lambda run: ("elsewhere", str(next(scopes)))))
    with Engine(":memory:", tools=[bank.refund], guards=GUARDS) as engine:
        racers = [Actor(engine, run="r") for _ in range(2)]
        for payee, racer in enumerate(racers):
            racer(bank.refund, "r", payee)
        for racer in racers:
            racer.commit()
    assert bank.most_at_once("r") == (2, 2)


class Racer:
    def __init__(self, stack, *arguments):
        command = [sys.executable, "-m", "tests.settlement.guarded.racer", *arguments]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        self.process = stack.enter_context(
            subprocess.Popen(command, cwd=Path(__file__).parents[3], **pipes)
        )
        stack.callback(self.process.kill)

    def begin(self, run, fault=""):
        print(run, fault, file=self.process.stdin, flush=True)

    def said(self):
        return self.process.stdout.readline().strip()


KILLS = ("kill before the commit", "kill before the effect", "kill after the effect")


@pytest.mark.server
@pytest.mark.slow
def test_of_four_processes_one_refund_stands(bank, kind):
    url = servers.new_ledger()
    with contextlib.ExitStack() as stack:
        engine = stack.enter_context(Engine(url, tools=[bank.refund], guards=GUARDS, lease=3600))
        pool = [Racer(stack, url, bank.path, kind) for _ in range(PROCESSES + len(KILLS))]
        members = {racer: int(racer.said()) for racer in pool}

        def queue_up(run, faults):
            """In this order, behind one that holds the turn until they all wait for it."""
            holder, racers = Actor(engine, run=run), pool[:PROCESSES]
            for count, (racer, fault) in enumerate(zip(racers, faults, strict=True), 2):
                racer.begin(run, fault)
                eventually(lambda count=count: unsettled() == count)
            holder.commit()
            return racers

        def unsettled():
            engine.stuck()  # which reads the log to its end
            return len(engine._manager.scheduler.unsettled)

        for n in range(20):
            for place, racer in enumerate(pool[:PROCESSES]):
                racer.begin(f"free{n}", "abort" * (place < n % PROCESSES))
            endings = [racer.said() for racer in pool[:PROCESSES]]
            assert (endings.count("paid"), bank.most_at_once(f"free{n}")) == (1, (1, 1)), endings

        for n, kill in enumerate(KILLS):
            quitter, victim, *others = queue_up(f"killed{n}", ["abort", kill, "", ""])
            assert victim.process.wait(60) == -signal.SIGKILL
            pool.remove(victim)
            sql(
                url,
                "UPDATE members SET lease = '0', expires = now() WHERE id = %s",
                members[victim],
            )
            # A release that was decided is finished by another, and is then the one.
            first = "denied" if kind == "irreversible" and "effect" in kill else "paid"
            assert [racer.said() for racer in (quitter, *others)] == ["aborted", first, "denied"]
            assert bank.most_at_once(f"killed{n}") == (1, 1)
    assert audit(url).result == "holds"
