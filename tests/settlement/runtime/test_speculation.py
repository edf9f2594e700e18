import asyncio
import threading

import pytest

from hitherto import Aborted, HithertoError, Stuck, Transaction
from tests.settlement.world import Actor, until


def plans(world, *names):
    def plan(name):
        world.put(name, 1), world.stage("choice", name), world.send(name)
        assert name != "bad"
        return name

    return [lambda name=name: plan(name) for name in names]


@pytest.mark.parametrize("index", [0, 1])
def test_the_winner_commits_after_the_others_are_undone(world, engine, index):
    def choose(results):
        assert results == ["a", "b"]
        return index

    winner = engine.speculate(plans(world, "a", "bad", "b"), choose=choose)
    assert winner == "ab"[index]
    assert world.store == {winner: 1, "choice": winner}
    assert world.log[-2:] == [("stage", "choice", winner), ("send", winner)]
    assert len(world.log) == 7


@pytest.mark.parametrize(
    ("names", "choose", "error"),
    [
        (["bad"], lambda results: 0, AssertionError),
        (["a", "b"], lambda results: 1 / 0, ZeroDivisionError),
        (["a", "b"], lambda results: 2, HithertoError),
        (["a", "b"], lambda results: -1, HithertoError),
        (["a", "b"], lambda results: True, HithertoError),
        ([], lambda results: 0, HithertoError),
    ],
)
def test_without_a_winner_nothing_is_left(world, engine, names, choose, error):
    with pytest.raises(error):
        engine.speculate(plans(world, *names), choose=choose)
    assert world.store == {}
    assert {entry[0] for entry in world.log} <= {"put", "undo"}


@pytest.mark.parametrize("call", [lambda w: w.get("a"), lambda w: w.put("a", 2)])
def test_a_plan_that_needs_a_rival_fails_and_the_rest_go_on(world, engine, call):
    written = threading.Event()

    def second():
        assert written.wait(60)
        call(world)

    first = lambda: (world.put("a", 1), written.set(), "first")[2]  # noqa: E731
    assert engine.speculate([first, second], choose=lambda results: len(results) - 1) == "first"
    assert world.log == [("put", "a", 1)]


def test_only_the_winner_is_asked_at_its_gates_and_may_still_abort(world, engine):
    asked = []

    def plan(name):
        world.put(name, 1)
        Transaction.current().require(lambda: bool(asked.append((name, dict(world.store)))))

    with pytest.raises(Aborted, match="vetoed"):
        engine.speculate([lambda: plan("a"), lambda: plan("b")], choose=lambda results: 1)
    assert (asked, world.store) == ([("b", {"b": 1})], {})


def test_a_stuck_loser_keeps_the_winner_from_committing(world, engine):
    world.faults["undo"] = ["lost"] * 3
    with pytest.raises(Stuck) as raised:
        engine.speculate(plans(world, "a", "b"), choose=lambda results: 0)
    assert (raised.value.epoch, world.store) == (2, {"b": 1})


def test_speculating_inside_a_transaction_is_refused(world, engine):
    with pytest.raises(HithertoError, match="inside a transaction"):
        engine.run(lambda: engine.speculate(plans(world, "a"), choose=lambda results: 0))


def test_a_finished_plan_that_goes_stale_makes_way_for_its_sibling(world, engine):
    earlier = Actor(engine)
    earlier(world.stage, "x", 1)

    async def first():
        await world.aget("x"), await world.aput("a", 1)

    async def second():
        await until(lambda: engine._manager.contexts[2].tx.phase == "sealed")
        earlier.commit()
        await world.aput("a", 2)
        return "second"

    result = asyncio.run(engine.aspeculate([first, second], choose=lambda results: 0))
    assert (result, world.store) == ("second", {"x": 1, "a": 2})


@pytest.mark.parametrize("ending", [asyncio.CancelledError, Aborted])
def test_a_cancelled_or_overdue_speculation_leaves_nothing(world, engine, ending):
    async def plan(name):
        await world.aput(name, 1)
        await asyncio.Event().wait()

    async def main():
        timeout = 0.05 if ending is Aborted else None
        both = [lambda: plan("a"), lambda: plan("b")]
        task = asyncio.create_task(engine.aspeculate(both, choose=len, timeout=timeout))
        if timeout is None:
            await until(lambda: len(world.store) == 2)
            task.cancel()
        with pytest.raises(ending):
            await task
        assert world.store == {}

    asyncio.run(main())
