"""Holes on event loops, at once, and as actions of a workflow."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from hitherto import Engine, Lifeline, RunFailed, irreversible, reversible, workflow
from hitherto.holes import (
    Budget,
    HoleError,
    Scripted,
    agent,
    agent_async,
    evaluate,
    pure,
    try_agent,
)
from hitherto.values import shapes
from hitherto.workflows.language.inference import Inference
from tests.holes.shop import Shop


def test_async_tools_undos_releases_and_models_run_on_the_callers_loop():
    seen = []

    def note(what):
        seen.append((what, asyncio.get_running_loop()))

    async def undo(call):
        note("undo")

    @reversible("a", undo=undo)
    async def hold() -> int:
        note("hold")
        return 1

    @irreversible("b")
    async def send() -> None:
        note("send")

    async def model(messages):
        note("model")
        return "send()\nreturn hold()" + " // 0" * (len(seen) == 1)

    async def main():
        async with Engine(":memory:", tools=[hold, send]) as engine:
            scope = {"hold": hold, "send": send}
            assert await agent_async[int]("a", scope=scope, model=model, engine=engine) == 1
        return asyncio.get_running_loop()

    loop = asyncio.run(main())
    steps = ["model", "hold", "undo", "model", "hold", "send"]
    assert seen == [(step, loop) for step in steps]
    seen.clear()
    assert agent[int]("a", scope={"hold": hold, "send": send}, model=model) == 1
    assert seen == [(step, seen[0][1]) for step in steps]


@pytest.mark.parametrize("where", ["code", "function", "model", "blocking model", "parts"])
def test_a_cancellation_stops_it_and_rolls_back(shop, where):
    reached, released = threading.Event(), threading.Event()

    @pure
    def reach() -> None:
        reached.set()

    async def wait(*_: object) -> str:
        reached.set()
        await asyncio.Event().wait()

    def block(_):
        reached.set()
        released.wait(600)

    endless = "reach()\nwhile True:\n  pass"
    nested = "agent[str]('b')"
    then = {"code": endless, "function": "wait()", "parts": "parallel[int](['a', 'b'])"}
    worker = {"model": wait, "blocking model": block, "parts": lambda _: endless}.get(where)

    async def main():
        task = asyncio.create_task(
            agent_async[None](
                "a",
                scope={**shop.scope, "reach": reach, "wait": wait},
                model=Scripted(f"book(1)\nmail('x')\n{then.get(where, nested)}"),
                worker=worker,
                engine=shop.engine,
                budget=Budget(code_seconds=600),
            )
        )
        assert await asyncio.to_thread(reached.wait, 120)
        task.cancel()
        await asyncio.wait([task], timeout=120)
        assert task.cancelled()
        assert (shop.runs, shop.effects) == ([1], ([], []))

    try:
        asyncio.run(main())
    finally:
        released.set()
    assert shop.fill("return 1") == 1


@pytest.mark.parametrize("code", ["mail('x')\nreach()", "mail('x')\nreach()\nbook(5)"])
def test_a_cancellation_ends_a_wait_for_another_transaction(shop, code):
    reached = threading.Event()

    @pure
    def reach() -> None:
        reached.set()

    async def main():
        options = {"scope": {**shop.scope, "reach": reach}, "engine": shop.engine}
        go = asyncio.Event()

        async def later():
            await go.wait()
            await agent_async[None]("a", model=Scripted(code), **options)

        task = asyncio.create_task(later())  # here, so that it is not a savepoint
        async with shop.engine.transaction(writes=["mail", "room"]):
            go.set()
            assert await asyncio.to_thread(reached.wait, 120)
            await asyncio.sleep(0.1)
            task.cancel()
            await asyncio.wait([task], timeout=120)
            assert task.cancelled()

    asyncio.run(main())
    assert shop.effects == ([], [])


def test_an_async_model_is_held_to_the_clock():
    async def never(_):
        await asyncio.Event().wait()

    assert try_agent[int]("a", model=never, budget=Budget(seconds=0.2)).reason == "spent"


def test_a_blocking_hole_works_on_a_running_loop():
    async def two() -> int:
        return evaluate[int]("return 2")

    async def main():
        return evaluate[int]("return two()", scope={"two": two})

    assert asyncio.run(main()) == 2


@pytest.mark.parametrize("how", ["tasks", "threads"])
def test_fifty_holes_are_in_their_code_at_once(shop, how):
    met = threading.Event()
    everyone = threading.Barrier(50, met.set)

    @pure
    def meet() -> None:
        if not met.is_set():  # code whose transaction was late comes by again, alone
            everyone.wait(300)

    def options(n):
        model = Scripted("return ''", "meet()\nmail(str(n))\nreturn book(n)")
        return {
            "scope": {**shop.scope, "meet": meet, "n": n},
            "model": model,
            "engine": shop.engine,
        }

    async def main():
        return await asyncio.gather(*(agent_async[int]("a", **options(n)) for n in rooms))

    rooms = list(range(20, 70))
    if how == "tasks":
        assert asyncio.run(main()) == rooms
    else:
        with ThreadPoolExecutor(50) as pool:
            assert list(pool.map(lambda n: agent[int]("a", **options(n)), rooms)) == rooms
    assert (sorted(shop.booked), sorted(map(int, shop.sent))) == (rooms, rooms)


Desk = Lifeline("Desk")
hotel = Shop()
book, mail = hotel.book, hotel.mail
replies = []


def model(_):
    return replies.pop(0)


@workflow(start=Desk, tools=[book, mail])
async def booking(wanted: int) -> list[int]:
    with Desk:
        room = await agent_async[int](
            "Book it", scope={"book": book, "mail": mail, "wanted": wanted}, model=model
        )
        more = agent[int]("Book the next", scope={"book": book, "room": room}, model=model)
        rooms = evaluate[list[int]]("return [room, more]", scope={"room": room, "more": more})
        return rooms  # noqa: RET504 (an action is a statement of its own)


def test_a_hole_is_an_action_of_a_workflow(tmp_path):
    failing = "book(1)\nmail('first')\nreturn 1 // 0"
    replies[:] = [failing, "mail('booked')\nreturn book(wanted)", "return book(room + 1)"]
    events = []
    run = booking.using(ledger=tmp_path / "ledger.db", id="one", record=events.append)
    assert asyncio.run(run(4)) == [4, 5]
    assert hotel.effects == ([4, 5], ["booked"])
    labels = [event["event"] for event in events if "event" in event]
    assert labels[-3:] == ["agent_async", "agent", "evaluate"]
    assert asyncio.run(run(4)) == [4, 5]  # from the ledger: the script has run out

    replies[:] = [failing] * 3
    with pytest.raises(RunFailed) as failed:
        asyncio.run(booking(8))
    assert isinstance(failed.value.__cause__, HoleError)
    assert hotel.effects == ([4, 5], ["booked"])
    types = Inference(booking._definition.program).variables
    assert types["Desk", "room"] == types["Desk", "more"] == shapes.INT
