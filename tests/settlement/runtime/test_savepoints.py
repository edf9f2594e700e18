import asyncio
import contextlib

import pytest

from hitherto import Aborted, HithertoError, Stuck
from tests.settlement.world import Actor


def test_a_failed_savepoint_takes_only_its_own_calls_and_gates(world, engine):
    with engine.transaction():
        world.put("a", 1), world.send("before")
        with contextlib.suppress(ValueError), engine.transaction() as inner:
            inner.require(lambda: False)
            with engine.transaction():
                world.put("a", 2), world.send("inner")
            world.stage("b", 1)
            raise ValueError
        assert (world.get("a"), world.get("b")) == (1, None)
        engine.run(lambda: world.send("after"))
    assert world.log[2:] == [("undo", "a", 1), ("send", "before"), ("send", "after")]


def test_a_kept_savepoint_falls_with_its_root_by_its_own_gate(world, engine):
    def work():
        with engine.transaction() as inner:
            world.put("a", 1)
            inner.require(lambda: False)
        assert world.store == {"a": 1}

    with pytest.raises(Aborted, match="vetoed"):
        engine.run(work)
    assert world.store == {}


def test_what_a_failed_savepoint_read_still_counts(world, engine):
    first, second = Actor(engine), Actor(engine)
    with pytest.raises(ZeroDivisionError):
        second(engine.run, lambda: (world.get("a"), 1 / 0))
    first(world.stage, "a", 1)
    first.commit()
    with pytest.raises(Aborted, match="stale"):
        second.commit()


def test_a_refusal_dooms_the_savepoint_and_not_the_root(world, engine):
    def sly():
        world.stage("a", 1)
        with contextlib.suppress(Aborted):
            world.get("a")

    with engine.transaction():
        with pytest.raises(Aborted, match="savepoint"):
            engine.run(sly)
        world.send("ann")
    assert world.log == [("send", "ann")]


@pytest.mark.parametrize(
    ("faults", "error"), [({"put": ["late"]}, Aborted), ({"undo": ["lost"] * 3}, Stuck)]
)
def test_an_unknown_call_or_a_failed_undo_takes_the_root(world, engine, faults, error):
    world.faults.update({name: list(kinds) for name, kinds in faults.items()})

    def work():
        world.send("ann")
        with contextlib.suppress(Exception), engine.transaction():
            world.put("a", 1)
            raise ValueError

    with pytest.raises(error):
        engine.run(work)
    assert ("send", "ann") not in world.log


def test_parallel_savepoints_take_turns(world, engine):
    async def part(name, fails):
        async with engine.transaction():
            for n in range(3):
                await world.aput(f"{name}{n}", 1)
            assert not fails

    async def main():
        async with engine.transaction():
            parts = [part("a", False), part("b", True), world.aput("root", 1), part("c", False)]
            await asyncio.gather(*parts, return_exceptions=True)

    asyncio.run(main())
    assert sorted(world.store) == ["a0", "a1", "a2", "c0", "c1", "c2", "root"]


def test_a_root_cannot_commit_half_a_savepoint(world, engine):
    async def main():
        halfway, go = asyncio.Event(), asyncio.Event()

        async def part():
            async with engine.transaction():
                await world.asend("ann")
                halfway.set()
                await go.wait()

        try:
            async with engine.transaction():
                task = asyncio.create_task(part())
                await halfway.wait()
        finally:
            go.set()
            await asyncio.gather(task, return_exceptions=True)

    with pytest.raises(Aborted, match="still running"):
        asyncio.run(main())
    assert world.log == []


def test_a_stray_call_of_a_failed_savepoint_is_refused(world, engine):
    async def main():
        go = asyncio.Event()

        async def stray():
            await go.wait()
            await world.asend("stray")

        async with engine.transaction():
            with contextlib.suppress(ValueError):
                async with engine.transaction():
                    task = asyncio.create_task(stray())
                    raise ValueError
            go.set()
            with pytest.raises(Aborted, match="savepoint had failed"):
                await task
            await world.asend("root")

    asyncio.run(main())
    assert world.log == [("send", "root")]


def test_a_savepoint_that_ends_after_its_timeout_is_rolled_back(world, engine):
    with engine.transaction():
        with pytest.raises(Aborted, match="timed out"):
            engine.run(lambda: world.put("a", 1), timeout=1e-9)
        world.put("b", 1)
    assert world.store == {"b": 1}


def test_engines_do_not_nest(engine, open_engine):
    with pytest.raises(HithertoError, match="another engine"):
        engine.run(lambda: open_engine([]).run(lambda: None))
