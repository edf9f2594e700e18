"""Runs whose guards keep values and tell time (W38, W39)."""

import asyncio
import itertools
import os
import random
import signal
import sqlite3
import subprocess
import sys
import time
from collections import Counter
from contextlib import closing

import pytest

from hitherto import Guards, RunFailed, Violation, WorkflowError, ask, irreversible, reads
from hitherto.values.encoding import as_value
from hitherto_checker import answer, audit, check
from hitherto_spec.workflows.oracle import Run
from tests.support import ROOT
from tests.workflows.generating import RESULTS, generate
from tests.workflows.language.test_agreement import COUNT, MOST_EVENTS, World, decisions
from tests.workflows.sources import by_lifeline, flow_of

APPROVAL = """
    keep approved at A = now() when event == "approve"
    guard fresh at B: now() - @A.approved <= 10m
    invariant in_time at B: event == "pay" -> fresh
"""
BODY = """
    with A:
        approve()
    A.send(to=B)
    with B:
        prepare()
    if B.decides("fresh"):
        with B:
            draft()
            pay()
"""


class Payment:
    """The actions that are `down` fail, and `now` is what the clock says."""

    def __init__(self, guards=APPROVAL):
        self.now, self.down, self.calls, self.lines = 1000.5, set(), [], []
        actions = {name: self._action(name) for name in ("approve", "prepare", "draft", "pay")}
        actions["pay"] = irreversible("bank")(actions["pay"])
        self.flow = flow_of(BODY, guards, tools=[actions["pay"]], **actions)

    def _action(self, name):
        def action() -> None:
            if name in self.down:
                raise ConnectionError
            self.calls.append(name)

        action.__name__ = action.__qualname__ = name
        return action

    def clock(self):
        return self.now

    def run(self, **options):
        self.lines.clear()
        asyncio.run(self.flow.using(clock=self.clock, record=self.lines.append, **options)())
        return list(self.lines)

    def stop_at(self, action, **options):
        self.down = {action}
        with pytest.raises(RunFailed, match="ConnectionError"):
            self.run(**options)
        self.down = set()
        return list(self.lines)


@pytest.fixture
def durable(tmp_path):
    return {"ledger": tmp_path / "runs.db", "id": "r"}


def test_a_finished_run_gives_the_same_trace_a_day_later(durable):
    payment = Payment()
    first = payment.run(**durable)
    payment.now += 86_400
    assert by_lifeline(payment.run(**durable)) == by_lifeline(first)
    assert payment.calls == ["approve", "prepare", "draft", "pay"]
    assert {line["time"] for line in first} == {1000.5}
    assert audit(durable["ledger"]).result == "holds"


@pytest.mark.parametrize(("seconds", "is_fresh"), [(600, True), (601, False)])
def test_an_approval_ages_while_the_run_is_down(durable, seconds, is_fresh):
    payment = Payment()
    before = payment.stop_at("prepare", **durable)
    payment.now += seconds
    lines = payment.run(**durable)
    assert (decisions(lines), "pay" in payment.calls) == ([is_fresh], is_fresh)
    assert all(line in lines for line in before)
    assert len(check(Guards.parse(APPROVAL), lines).blocked) == (not is_fresh)


def test_a_decision_stands_and_the_action_after_it_is_weighed_at_its_own_time(durable):
    payment = Payment()
    payment.stop_at("draft", **durable)
    payment.now += 601
    with pytest.raises(Violation, match="in_time"):
        payment.run(**durable)
    assert (decisions(payment.lines), "pay" in payment.calls) == ([True], False)
    assert [one.name for one in check(Guards.parse(APPROVAL), payment.lines).violations] == [
        "in_time"
    ]


@pytest.mark.parametrize(
    ("statement", "is_dated"),
    [('ask[bool]("Pay?")', True), ("approve()", True), ("approve_and_pay()", False)],
)
def test_an_answer_that_came_while_the_run_was_down_has_its_own_time(durable, statement, is_dated):
    @irreversible("bank")
    def pay() -> None:
        pass

    @reads("bank")
    def balance() -> None:
        pass

    async def approve() -> bool:
        balance()
        return await ask[bool]("Pay?")

    async def approve_and_pay() -> bool:
        approved = await approve()
        pay()
        return approved

    def crash(_):
        raise ConnectionError

    body = f'with A:\n    ok = await {statement}\nif A.decides("fresh"):\n    pass'
    guards = 'guard fresh: once within 1d (ok and event != "")'
    actions = {"approve": approve, "approve_and_pay": approve_and_pay}
    flow, lines = flow_of(body, guards, tools=[pay], **actions).using(**durable), []
    with pytest.raises(RunFailed, match="ConnectionError"):
        asyncio.run(flow.using(answer=crash)())
    answer(durable["ledger"], "r", True)
    asyncio.run(flow.using(clock=lambda: time.time() + 2 * 86_400, record=lines.append)())
    assert decisions(lines) == [not is_dated]


def test_no_time_is_read_ahead_of_a_wait():
    now, lines = [0], []

    async def slow() -> None:
        for _ in range(20):
            await asyncio.sleep(0)
        now[0] = 50

    body = "A.send(to=B)\nwith A:\n    await slow()\nA.send(to=B)"
    flow = flow_of(body, "invariant i: now() >= 0", slow=slow)
    asyncio.run(flow.using(clock=lambda: now[0], record=lines.append)())
    times = {name: [line["time"] for line in own] for name, own in by_lifeline(lines).items()}
    assert times == {"A": [0, 0, 50, 50], "B": [0, 50]}


def test_only_the_lifelines_that_need_a_time_store_one(tmp_path):
    def stored(name, guard):
        payment = Payment(f"guard fresh at B: {guard}")
        lines = payment.run(ledger=tmp_path / name, id="r")
        with closing(sqlite3.connect(tmp_path / name)) as db:
            keys = "\n".join(db.iterdump())
        timed = {line["lifeline"] for line in lines if "time" in line}
        return timed, '"time"' in keys

    assert stored("kept.db", "len([@A.event]) == 1") == (set(), False)
    assert stored("timed.db", "@A(once within 1h true)") == ({"A"}, True)


def test_a_loop_that_waits_for_the_time_lets_the_others_run():
    now = [0]

    def wind() -> None:
        now[0] = 9

    body = 'A.send(to=B)\nwith B:\n    wind()\nwhile A.decides("early"):\n    pass'
    flow = flow_of(body, "guard early at A: now() < 9", wind=wind)
    asyncio.run(asyncio.wait_for(flow.using(clock=lambda: now[0])(), 120))


@pytest.mark.parametrize("given", [None, "noon", True, float("nan")])
def test_a_clock_that_gives_no_time_fails_the_run_and_stores_nothing(durable, given):
    payment = Payment()
    payment.now = given
    with pytest.raises(RunFailed, match="the `clock` gave"):
        payment.run(**durable)
    payment.now = 0
    assert {line["time"] for line in payment.run(**durable)} == {0}


def test_a_clock_is_a_function():
    with pytest.raises(WorkflowError, match="must be a function"):
        Payment().flow.using(clock=5)


def test_the_default_clock_is_the_system_s():
    lines = []
    asyncio.run(Payment().flow.using(record=lines.append)())
    assert all(line["time"] > 1.7e9 for line in lines)


CHILD = """
import asyncio, os, signal, sys
from tests.workflows.runtime.test_time import Payment
payment, lines = Payment(), []
def record(line):
    if len(lines) == int(sys.argv[2]):
        os.kill(os.getpid(), signal.SIGKILL)
    lines.append(line)
asyncio.run(payment.flow.using(ledger=sys.argv[1], id="r", clock=payment.clock, record=record)())
"""


@pytest.mark.slow
@pytest.mark.parametrize("events", [2, 5])
def test_a_kill_loses_no_time_of_an_event_that_was_made(durable, events):
    command = [sys.executable, "-c", CHILD, str(durable["ledger"]), str(events - 1)]
    path = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
    child = subprocess.run(command, env=os.environ | {"PYTHONPATH": path}, check=False)
    assert child.returncode == -signal.SIGKILL
    payment = Payment()
    payment.now = 5000
    lines = payment.run(**durable)
    assert [line["time"] for line in lines] == [1000.5] * events + [5000] * (6 - events)
    assert decisions(lines) == [False]


# Generated workflows and guards


class TooLong(Exception):
    pass


def wandering_clock(seed):
    """It stands still, jumps ahead, and now and then goes back."""
    chance = random.Random(seed)
    steps = (chance.choice([0, 0, 0.5, 1, 1, 2, 5, -1]) for _ in itertools.count())
    return itertools.accumulate(steps).__next__


def recorder(lines):
    def record(line):
        lines.append(line)
        if len(lines) >= MOST_EVENTS:
            raise TooLong

    return record


def assert_agrees(generated, seed, lines, result):
    """With the oracle, given the same times, and with `check`. False if that takes too long."""
    chart, world = by_lifeline(lines), World(seed)

    def clock(lifeline, number):
        return chart[lifeline][number - 1]["time"] if len(chart.get(lifeline, ())) >= number else 0

    program = generated.define()._definition.program
    run = Run(
        program,
        {"x": seed % 3},
        lambda act, _: world.result(act.label, act.lifeline),
        as_value,
        clock,
    )
    if len(list(itertools.islice(run, MOST_EVENTS))) == MOST_EVENTS:
        return False
    whole, is_broken = by_lifeline(run.chart), isinstance(result, Violation)
    assert bool(run.violations()) == is_broken, generated
    if is_broken:
        assert chart == {name: whole[name][: len(own)] for name, own in chart.items()}, generated
    else:
        assert (chart, result) == (whole, run.result()), generated
    if decisions(lines) or "invariant" in generated.guards:
        report = check(Guards.parse(generated.guards), lines)
        assert bool(report.violations) == is_broken, generated
        assert len(report.blocked) == decisions(lines).count(False), generated
    return True


@pytest.mark.slow
def test_generated_runs_agree_with_the_oracle_however_often_they_are_resumed(tmp_path):
    seen = Counter()
    for seed in range(COUNT):
        generated = generate(seed, invariants=seed % 2, blocking=False, policies=True)
        options = {"ledger": tmp_path / "runs.db", "id": str(seed)} if seed % 5 == 0 else {}
        result, lines, failures = run_to_the_end(generated, seed, options)
        if not isinstance(getattr(result, "__cause__", None), TooLong):
            seen.update(runs=assert_agrees(generated, seed, lines, result), resumed=failures)
            seen.update(decisions(lines), timed=any("time" in line for line in lines))
            seen.update(broken=isinstance(result, Violation))
    assert min(seen["runs"], seen["timed"]) > COUNT / 2, seen
    assert min(seen[True], seen[False], seen["broken"], seen["resumed"]) > COUNT / 20, seen


def run_to_the_end(generated, seed, options):
    world, chance, lines, finished = World(seed, seed), random.Random(seed), [], Counter()

    def perform(label, lifeline, blocking):
        if options and chance.random() < 0.3:
            raise ConnectionError
        return world.perform(label, lifeline, blocking)

    flow = generated.define(perform)
    flow = flow.using(record=recorder(lines), clock=wandering_clock(seed), **options)
    for failures in itertools.count():
        try:
            return asyncio.run(flow(seed % 3)), lines, failures
        except RunFailed as failure:
            if not isinstance(failure.__cause__, ConnectionError):
                return failure, lines, failures
        finished |= Counter(line["lifeline"] for line in lines if line.get("event") in RESULTS)
        world.calls = finished.copy()
        lines.clear()
    raise AssertionError
