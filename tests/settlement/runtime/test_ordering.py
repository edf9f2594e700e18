"""Claims, waits, and the classic anomalies."""

import asyncio
import contextlib
import random
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from hitherto import Aborted, Engine, Transaction, buffered, reads, reversible
from hitherto_checker import audit
from tests.settlement.world import Actor, Background, eventually, waiting


def reason_of(function, *args):
    with pytest.raises(Aborted) as raised:
        function(*args)
    return raised.value.reason


def test_no_lost_update(world, engine):
    first, second = Actor(engine), Actor(engine)
    for actor in (first, second):
        actor(world.stage, "n", (actor(world.get, "n") or 0) + 1)
    first.commit()
    assert reason_of(second.commit) == "stale"


def test_no_write_skew(world, engine):
    first, second = Actor(engine), Actor(engine)
    first(world.get, "a"), second(world.get, "b"), second(world.stage, "a", 1)
    first(world.stage, "b", 1)
    later = Background(second.commit)
    eventually(lambda: waiting(engine) == [2])
    first.commit()
    assert (reason_of(later.result), world.store) == ("stale", {"b": 1})


def test_a_dirty_read_never_commits(world, engine):
    first, second = Actor(engine), Actor(engine)
    first(world.put, "a", 1)
    assert second(world.get, "a") == 1
    first.abort()
    assert reason_of(second, world.send, "ann") == reason_of(second.commit) == "stale"


def test_no_phantom_under_a_parent_scope(world, engine):
    first, second = Actor(engine), Actor(engine)
    second(world.everything), first(world.stage, "new", 1)
    first.commit()
    assert reason_of(second.commit) == "stale"


def test_touching_what_a_later_transaction_relied_on_is_late(world, engine):
    first = Actor(engine)
    engine.run(lambda: world.get("a"))
    assert first(world.get, "a") is None
    assert reason_of(first, world.stage, "a", 1) == reason_of(first.commit) == "late"


def test_a_declared_read_waits_and_is_never_stale(world, engine):
    first, second = Actor(engine, writes="store/a"), Actor(engine, reads=["store"])
    read = Background(second, world.get, "a")
    eventually(lambda: waiting(engine) == [2])
    first(world.stage, "a", 1)
    first.commit()
    assert read.result() == 1
    second.commit()


def test_a_reversible_call_waits_for_an_earlier_reader(world, engine):
    first, second = Actor(engine), Actor(engine)
    first(world.get, "a")
    write = Background(second, world.put, "a", 1)
    eventually(lambda: waiting(engine) == [2])
    assert world.log == []
    first.commit()
    write.result()
    second.commit()


def test_giving_up_a_claim_moves_the_frontier_but_keeps_what_was_touched(world, engine):
    first = Actor(engine, writes=["store"])
    first(world.stage, "a", 1)
    assert [engine.frontier(s) for s in ("store/a", "store/b", "mail")] == [1, 1, 2]
    first.tx.give_up("store")
    assert [engine.frontier(s) for s in ("store/a", "store/b", "store")] == [1, 2, 1]
    first.commit()


def test_an_exception_that_rests_on_a_stale_read_is_reported_as_stale(world, engine):
    first = Actor(engine)
    first(world.put, "divisor", 0)
    seen = []

    def work():
        seen.append(world.get("divisor"))
        return 1 / (1 if seen[-1] is None else seen[-1])

    def once():
        with engine.transaction():
            work()

    alone, retried = Background(once), Background(engine.run, work)
    eventually(lambda: len(waiting(engine)) == 2)
    first.abort()
    assert reason_of(alone.result) == "stale"
    assert isinstance(alone.error.__cause__, ZeroDivisionError)
    assert (retried.result(), seen) == (1, [0, 0, None])


def test_retries_end_and_have_new_keys(world, open_engine):
    engine, rounds = open_engine(world.tools, attempts=3), []

    def work():
        rounds.append(name := f"n{len(rounds)}")
        world.put("mine", 1)
        if len(rounds) < 3:
            Background(engine.run, lambda: world.stage(name, 1)).result()
        else:
            assert engine.frontier("anything") == Transaction.current().epoch
        world.get(name), world.send("ann")

    engine.run(work)
    assert [entry[0] for entry in world.log if entry[1] in ("mine", "ann")] == [
        *["put", "undo"] * 2,
        *["put", "send"],
    ]


@pytest.mark.parametrize("declared", [False, True])
def test_claims_that_do_not_conflict_never_wait(world, engine, declared):
    """All on one thread, so any wait would be for ever. The latest commits first."""
    actors = []
    for n in range(20):
        claims = {"reads": ["store/shared"], "writes": [f"store/{n}", f"mail/{n}"]}
        actors.append(actor := Actor(engine, **(claims if declared else {})))
        actor(world.get, "shared"), actor(world.put, str(n), 1), actor(world.send, n)
    for actor in reversed(actors):
        actor.commit()
    assert [entry[1] for entry in world.log[20:]] == list(range(19, -1, -1))


def test_a_slow_release_holds_up_nobody_else(world, open_engine):
    entered, go = threading.Event(), threading.Event()
    slow = buffered("slow", name="slow")(lambda: (entered.set(), go.wait(60)))
    engine = open_engine([*world.tools, slow])
    first = Background(engine.run, slow)
    assert entered.wait(60)
    engine.run(lambda: world.send("ann"))
    go.set()
    first.result()
    assert world.log == [("send", "ann")]


def bank(asynchronous, eager):
    accounts = dict.fromkeys(range(5), 1000)

    def wrap(function):
        async def later(name, *amount):
            await asyncio.sleep(0)
            return function(name, *amount)

        def sooner(name, *amount):
            threading.Event().wait(0.0001)
            return function(name, *amount)

        return later if asynchronous else sooner

    undoing = {
        "before": lambda call: accounts[call.args["name"]],
        "undo": lambda call: accounts.update({call.args["name"]: call.before}),
    }
    writing = reversible if eager else buffered
    get = reads("account/{name}", name="get")(wrap(accounts.get))
    put = writing("account/{name}", **(undoing if eager else {}))(wrap(accounts.__setitem__))
    return accounts, get, put


def transfers(count):
    rng = random.Random(4)
    planned = [(*rng.sample(range(5), 2), rng.randint(1, 9)) for _ in range(count)]
    final = dict.fromkeys(range(5), 1000)
    for source, target, amount in planned:
        final[source] -= amount
        final[target] += amount
    return planned, final


@pytest.mark.slow
@pytest.mark.parametrize("eager", [False, True])
def test_16_threads_of_conflicting_transfers_all_land(open_engine, eager):
    (accounts, get, put), (planned, final) = bank(False, eager), transfers(320)
    engine = open_engine([get, put], timeout=600)

    def transfer(source, target, amount):
        have, theirs = get(source), get(target)
        put(source, have - amount), put(target, theirs + amount)

    with ThreadPoolExecutor(16) as pool:
        list(pool.map(lambda plan: engine.run(lambda: transfer(*plan)), planned))
    assert accounts == final
    check_ledger(engine)


@pytest.mark.slow
@pytest.mark.parametrize("eager", [False, True])
def test_1000_tasks_of_conflicting_transfers_all_land(open_engine, eager):
    (accounts, get, put), (planned, final) = bank(True, eager), transfers(1000)
    engine = open_engine([get, put], timeout=600)

    async def transfer(source, target, amount):
        await put(source, await get(source) - amount)
        await put(target, await get(target) + amount)

    async def main():
        await asyncio.gather(*(engine.arun(lambda p=plan: transfer(*p)) for plan in planned))

    asyncio.run(main())
    assert accounts == final
    check_ledger(engine)


def check_ledger(engine):
    if engine._manager.ledger.durable:
        assert not audit(engine.opened_on).findings


def test_nothing_is_kept_of_settled_transactions(world):
    with Engine(":memory:", tools=world.tools) as engine:
        for n in range(3000):
            with contextlib.suppress(ValueError), engine.transaction(writes=[f"unused/{n}"]):
                world.get(str(n)), world.send(n)
                if n % 3 == 0:
                    raise ValueError
        claims = engine._manager.scheduler.claims
    tables = [t for index in (*claims._held, claims._readers) for t in (index.at, index.below)]
    assert not any(tables)
    assert sum(len(marks.at) for marks in claims._relied) < 1100
