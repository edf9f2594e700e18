"""Several engines on one ledger, while all are well."""

import gc
import os
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor

import pytest

from hitherto import Aborted, Engine, HithertoError, Stuck, buffered
from hitherto.settlement.postgres import manager, schema
from hitherto_checker import audit, ledger_list, ledger_resolve, ledger_show
from hitherto_spec import limits
from tests.settlement.postgres.conftest import ask, deafen, save, sql
from tests.settlement.runtime.test_ordering import bank, reason_of, transfers
from tests.settlement.world import Actor, Background, eventually, waiting

pytestmark = pytest.mark.server


def test_epochs_and_claims_are_shared(world, join):
    one, two = join(), join()
    first, second = Actor(one), Actor(two)
    assert (first.tx.epoch, second.tx.epoch) == (1, 2)
    for actor in (first, second):
        actor(world.stage, "n", (actor(world.get, "n") or 0) + 1)
    assert two.frontier("store/n") == 1
    first.commit()
    assert (reason_of(second.commit), world.store) == ("stale", {"n": 1})


def test_a_waiter_is_woken_by_a_notice_and_not_by_polling(world, join, url):
    one, two = join(), join()
    listening = "SELECT 1 FROM pg_stat_activity WHERE query = %s"
    eventually(lambda: len(sql(url, listening, f'LISTEN "{one._manager.ledger.channel}"')) == 2)
    two._manager._maintain = lambda *_, **__: None
    first = Actor(one, writes="store/a")
    later = Background(two.run, lambda: world.put("a", 2))
    eventually(lambda: waiting(two) == [2])
    first(world.put, "a", 1)
    first.commit()
    later.result()
    assert world.log == [("put", "a", 1), ("put", "a", 2)]


def test_a_slow_tool_holds_up_no_other_scope(world, join):
    entered, go = threading.Event(), threading.Event()
    slow = buffered("slow", name="slow")(lambda: (entered.set(), go.wait(60)))
    first = Background(join([slow]).run, slow)
    assert entered.wait(60)
    join().run(lambda: world.send("ann"))
    go.set()
    first.result()
    assert world.log == [("send", "ann")]


def test_a_held_call_reaches_the_others_while_its_block_is_idle(world, join):
    one, two = join(), join()
    deafen(one)
    Actor(one)(world.stage, "a", 1)
    eventually(lambda: two.frontier("store/a") == 1)


def test_a_held_call_that_turns_out_late_aborts_and_is_retried(world, join, monkeypatch):
    monkeypatch.setattr(manager, "_HOLD_SECONDS", 3600)
    one, two, queued = join(), join(), []
    deafen(one)

    def work():
        if not queued:
            Background(two.run, lambda: world.put("a", 1)).result()
        queued.append(world.stage("a", 2))
        world.send("ann")

    one.run(work)
    assert world.log == [("put", "a", 1), ("stage", "a", 2), ("send", "ann")]
    with pytest.raises(HithertoError, match="dropped"):
        _ = queued[0].result


def test_three_effects_take_five_appends(world, join, url, monkeypatch):
    monkeypatch.setattr(manager, "_HOLD_SECONDS", 3600)
    deafen(engine := join())
    engine.run(lambda: (world.stage("a", 1), world.stage("b", 1), world.send("ann")))
    assert sql(url, "SELECT max(position) FROM log") == [(5,)]


@pytest.mark.parametrize("saved", [False, True])
def test_a_key_takes_effect_once_among_processes(world, join, saved):
    one, two, go = join(), join(), threading.Event()
    key = "k\0\udc80" + os.urandom(20_000).hex()

    def work(name):
        world.send(name)
        assert go.wait(60)
        return name

    first = Background(lambda: one.run(lambda: work("first"), key=key))
    eventually(lambda: two.frontier("elsewhere") == 2)
    second = Background(lambda: two.run(lambda: work("second"), key=key))
    eventually(lambda: waiting(two) == [2])
    go.set()
    assert (first.result(), second.result()) == ("first", "first")
    for engine in (one, two) * saved:
        engine.run(lambda: None)
        save(engine)
    assert [e.run(lambda: work("third"), key=key) for e in (one, two, join())] == ["first"] * 3
    assert world.log == [("send", "first")]


def test_transfers_and_keys_race_while_engines_come_and_go(join, url):
    (accounts, get, put), (planned, final) = bank(False, True), transfers(60)

    def transfer(source, target, amount):
        put(source, get(source) - amount), put(target, get(target) + amount)

    def client(_):
        for start in range(0, 60, 20):
            with join([get, put]) as engine:
                for n in range(start, start + 20):
                    engine.run(lambda n=n: transfer(*planned[n]), key=str(n))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(client, range(4)))
    report = audit(url)
    assert (accounts, report.committed, report.in_epoch_order) == (final, 60, True)


def stick(world, engine, **options):
    world.faults["send"] = ["lost"]
    with pytest.raises(Stuck) as raised:
        engine.run(lambda: (world.send("ann"), world.send("bob"), 1)[2], **options)
    return raised.value


def test_what_is_stuck_is_everybodys_to_answer(world, join):
    one, two = join(), join()
    deafen(two)
    stuck = stick(world, one, key="k")
    for engine in (two, join()):
        assert [each.message for each in engine.stuck()] == [stuck.message]
        with pytest.raises(Stuck):
            engine.run(lambda: None, key="k")
    with pytest.raises(Aborted, match="blocked"):
        two.run(lambda: world.send("ann"))
    two.resolve(1, "not done")
    assert (world.log, world.keys[1]) == ([("send", "ann"), ("send", "bob")], stuck.key)
    assert (one.run(lambda: 2, key="k"), one.stuck()) == (1, [])


def test_an_answer_to_an_old_question_counts_for_nothing(world, join, url):
    one, two = join(), join()
    deafen(one), deafen(two)
    stick(world, one)
    two.stuck()
    ledger_resolve(url, 1, "not done")
    world.faults["send"] = ["lost"]
    with pytest.raises(HithertoError, match='had been answered "not done"'):
        one.resolve(1, "done")
    with pytest.raises(HithertoError, match="answered elsewhere"):
        ask(two, lambda: two._manager.resolve(two._manager.stuck[1], "not done", ""))
    assert (len(join().stuck()), world.log) == (1, [])
    assert ledger_show(url, 1).question.pending is None


def test_one_engine_takes_up_an_answer_that_a_person_has_left(world, join, url):
    stick(world, join())
    join(), join([])
    assert ledger_resolve(url, 1, "not done", note="asked").question.pending.note == "asked"
    eventually(lambda: ledger_list(url).committed)
    assert (len(world.keys), ledger_show(url, 1).calls[0].resolutions[0].note) == (3, "asked")


def test_commands_see_what_only_the_log_has(world, join, url):
    deafen(engine := join())
    engine.run(lambda: world.put("a", 1))
    save(engine)
    engine.run(lambda: (world.get("a"), world.send("ann"))[0], key="k")
    Actor(engine)(world.put, "b", 1)
    assert sql(url, "SELECT epoch FROM transactions") == [(1,)]
    engine.frontier("/")
    before, report = ledger_list(url, settled=9), audit(url)
    assert [one.phase for one in before.transactions] == ["committed", "committed", "open"]
    save(engine)
    assert (ledger_list(url, settled=9), audit(url)) == (before, report)


def test_old_transactions_and_lines_go_and_keys_stay(world, join, url, monkeypatch):
    spare = schema._FUNCTIONS.replace(f"- {schema.SPARE_LINES}", "- 5")
    monkeypatch.setattr(schema, "_FUNCTIONS", spare)
    with join(keep=3) as engine:
        stick(world, engine)
        for n in range(20):
            engine.run(lambda n=n: (world.put("a", n), n)[1], key=str(n))
    listing = ledger_list(url)
    assert (listing.stuck, listing.committed, listing.pruned) == (1, 3, 17)
    assert sql(url, "SELECT count(*) FROM log") == [(6,)]
    assert sql(url, "SELECT count(DISTINCT epoch) FROM calls") == [(4,)]
    engine = join()
    assert (engine.run(lambda: None, key="0"), len(engine.stuck())) == (0, 1)


def test_large_values_go_through_up_to_a_limit(world, join, url, monkeypatch):
    monkeypatch.setattr(limits, "SHARED_CHARACTERS", 3_000_000)
    engine, large = join(), "é" * 2_000_000
    engine.run(lambda: world.stage("a", large))
    with pytest.raises(HithertoError, match="would hold over 3,000,000"):
        engine.run(lambda: (world.stage("b", large), world.stage("c", large)))
    save(engine)
    assert (list(world.store), ledger_show(url, 1).calls[0].args["value"]) == (["a"], large)


def test_engines_that_start_together_make_one_ledger(join):
    with ThreadPoolExecutor(4) as pool:
        assert len(set(pool.map(lambda _: join()._manager.ledger.id, range(4)))) == 1


def test_a_forgotten_engine_lets_go(url):
    listener = Engine(url, tools=[])._manager._listener
    eventually(lambda: (gc.collect(), not listener.is_alive())[1])


def test_a_forked_child_leaves_its_parents_engine_alone(world, join):
    engine = join()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)
        child = os.fork()
    if not child:
        try:
            with pytest.raises(HithertoError, match="forked"):
                engine.run(lambda: world.send("child"))
            engine.close()
            os._exit(0)
        finally:
            os._exit(1)
    assert os.waitpid(child, 0)[1] == 0
    engine.run(lambda: world.send("ann"))
    assert engine._manager.ledger.link.steady_for > 1e9
