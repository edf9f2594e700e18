"""Writes that are turned down or given up, what a stuck scope does to others, and late gates."""

import asyncio
import contextvars
import itertools

import pytest

from hitherto import Aborted, Declined, HithertoError, Stuck
from tests.settlement.world import Actor, Background, NotDone, eventually, waiting


def stick(world, engine, *others):
    world.faults["send"] = ["lost"]
    with pytest.raises(Stuck):
        engine.run(lambda: [world.send(to) for to in ("ann", *others)] and None, key="k")


def test_a_lone_write_that_is_turned_down_blocks_nothing_and_keeps_no_key(world, engine):
    world.faults["send"], queued = ["not done"] * 3, []

    def work():
        world.get("a")
        queued.append(world.send("ann"))
        return len(queued)

    with pytest.raises(Declined, match="`send` did not happen: NotDone") as raised:
        engine.run(work, key="k")
    declined = raised.value
    assert (declined.reason, declined.tool, type(declined.__cause__)) == (
        "declined",
        "send",
        NotDone,
    )
    with pytest.raises(HithertoError, match="declined"):
        _ = queued[0].result
    assert (engine.stuck(), engine.run(work, key="k"), engine.run(work, key="k")) == ([], 2, 2)
    assert world.log == [("send", "ann")]


def test_a_run_that_waits_for_a_declined_key_is_made(world, engine):
    world.faults["send"] = ["not done"] * 3
    earlier = Actor(engine, writes="mail")
    runs = []
    for n in (2, 3):
        runs.append(Background(lambda n=n: engine.run(lambda: (world.send("ann"), n)[1], key="k")))
        eventually(lambda n=n: n in waiting(engine))
    earlier.commit()
    with pytest.raises(Declined):
        runs[0].result()
    assert (runs[1].result(), world.log) == (3, [("send", "ann")])


@pytest.mark.parametrize(
    ("faults", "more"), [(["not done"] * 3, True), (["lost", "not done", "not done"], False)]
)
def test_it_is_no_decline_if_anything_may_stand(make, faults, more):
    world, engine = make(send={"idempotent": True})
    world.faults["send"] = list(faults)
    with pytest.raises(Stuck) as raised:
        engine.run(lambda: (more and world.put("a", 1), world.send("ann")))
    assert raised.value.committed


def test_an_abandoned_call_is_not_made_again_and_its_key_stays_used(world, engine):
    stick(world, engine, "bob")
    engine.resolve(1, "abandon", note="nobody knows")
    engine.run(lambda: world.send("never"), key="k")
    engine.run(lambda: world.send("ann"))
    assert (engine.stuck(), world.log) == ([], [("send", "bob"), ("send", "ann")])


def test_an_answer_may_lead_to_a_decline(world, engine):
    stick(world, engine)
    world.faults["send"] = ["not done"] * 3
    with pytest.raises(Declined):
        engine.resolve(1, "not done")
    assert engine.run(lambda: "afresh", key="k") == "afresh"


@pytest.mark.parametrize("tool", ["get", "put", "stage"])
def test_a_stuck_scope_refuses_a_call_of_any_class_at_once(world, engine, tool):
    world.faults["stage"], after = ["lost"], []
    with pytest.raises(Stuck):
        engine.run(lambda: world.stage("a", 1))
    arguments = ("a",) if tool == "get" else ("a", 2)
    with pytest.raises(Aborted, match="transaction 1 is stuck, and holds `store/a`") as raised:
        engine.run(lambda: (world.put("b", 1), getattr(world, tool)(*arguments), after.append(1)))
    assert (raised.value.reason, type(raised.value.__cause__)) == ("blocked", Stuck)
    assert (world.store, after) == ({}, [])


def test_those_who_wait_are_refused_when_it_sticks(world, engine):
    world.faults["send"] = ["lost"]
    first = Actor(engine)
    first(world.send, "ann")
    later = [Background(engine.run, lambda: world.send("ann")) for _ in range(2)]
    eventually(lambda: len(waiting(engine)) == 2)
    with pytest.raises(Stuck):
        first.commit()
    for each in later:
        with pytest.raises(Aborted, match="blocked"):
            each.result()


def test_a_last_retry_does_not_wait_for_what_is_stuck_elsewhere(world, open_engine):
    engine, attempts = open_engine(world.tools, attempts=2), itertools.count()
    stick(world, engine)

    async def work():
        if next(attempts) == 0:
            rival = engine.arun(lambda: world.aput("a", 1))
            await asyncio.create_task(rival, context=contextvars.Context())
        world.put("a", 2)

    asyncio.run(engine.arun(work))
    assert (next(attempts), world.store) == (2, {"a": 2})


def test_a_gate_is_asked_after_the_wait_for_earlier_transactions(world, engine):
    allowed, earlier, later = [True], Actor(engine, writes="mail"), Actor(engine)
    later(world.send, "ann")
    later.tx.require(lambda: allowed[0])
    end = Background(later.commit)
    eventually(lambda: waiting(engine) == [2])
    allowed[0] = False
    earlier.commit()
    with pytest.raises(Aborted, match="vetoed"):
        end.result()
    assert world.log == []


def test_a_key_that_has_committed_begins_no_transaction(world, engine):
    assert [engine.run(lambda n=n: n, key="k") for n in (1, 2, 3)] == [1, 1, 1]
    assert engine.frontier("/") == 2
