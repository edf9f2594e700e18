"""Budgets, expiry and keyed rules, judged by an engine."""

import contextlib

import pytest

from hitherto import Denied, Engine, StampError
from tests import servers
from tests.guards.test_kept import Clock

BUDGET = """
keep spent[args.order] at Assistant within 100 += args.amount when event == "refund"
invariant budget at Assistant: event == "refund" -> spent[args.order] <= 100
"""
LOOKED_UP = """
keep cells[args.cell] at Tool within 100 = result when event == "look"
invariant open at Assistant: event == "put" -> @Tool.cells[args.cell] == "open"
"""
RECENT = 'invariant recent at Assistant: event == "mail" -> once within 100 event == "ship"\n'


class Oops(Exception):
    pass


@pytest.fixture
def clock():
    return Clock(1000.5)


@pytest.fixture(params=["sqlite", pytest.param("postgres", marks=pytest.mark.server)])
def opened(request, shop, tmp_path, clock):
    ledger = tmp_path / "ledger.db" if request.param == "sqlite" else servers.new_ledger()
    return lambda text: shop.open(lambda t, **o: Engine(ledger, tools=t, **o), text, clock=clock)


def test_a_budget_is_for_each_key_and_run_and_is_freed_by_time(shop, open_engine, clock):
    shop.open(open_engine, BUDGET, clock=clock)
    assert [shop.allows(shop.refund, amount) for amount in (60, 41, 40, 1)] == [1, 0, 1, 0]
    assert shop.allows(shop.refund, 100, 2)
    assert shop.allows(shop.refund, 100, run="other")
    clock.now += 100
    assert not shop.allows(shop.refund, 1)
    clock.now += 0.001
    assert shop.allows(shop.refund, 100)


def test_what_is_aborted_or_rolled_back_is_not_spent(shop, open_engine, clock):
    engine = shop.open(open_engine, BUDGET, clock=clock)
    with contextlib.suppress(Oops), engine.transaction(run="r"):
        shop.refund(100)
        raise Oops
    with engine.transaction(run="r"):
        shop.refund(30)
        with contextlib.suppress(Oops), engine.transaction():
            shop.refund(70)
            with pytest.raises(Denied):
                shop.refund(1)
            raise Oops
        shop.refund(60)
    assert [shop.allows(shop.refund, amount) for amount in (11, 10)] == [False, True]
    assert shop.log == [("refund", 30), ("refund", 60), ("refund", 10)]


def test_a_look_up_holds_for_its_key_until_it_expires(shop, open_engine, clock):
    shop.open(open_engine, LOOKED_UP, clock=clock)
    shop.cells = {"a": "open", "b": "open", "c": "shut"}
    assert all(shop.allows(shop.look, cell) for cell in "ac")
    assert [shop.allows(shop.put, cell, "open") for cell in "abc"] == [True, False, False]
    clock.now += 101
    assert shop.allows(shop.look, "b")
    assert [shop.allows(shop.put, cell, "open") for cell in "ab"] == [False, True]


@pytest.mark.parametrize("whole", ['"force" in args', "len(args) > 0", "defined(args[which])"])
def test_guards_that_use_the_arguments_whole_get_them_all(shop, open_engine, whole):
    text = f"let which = context.name\ninvariant g at Assistant: event == 'refund' -> {whole}"
    shop.open(open_engine, text)
    assert shop.allows(shop.refund, 1, context={"name": "force"})


def test_a_budget_in_memory_outlasts_compaction_and_the_cache(shop, clock):
    with shop.open(lambda t, **o: Engine(":memory:", tools=t, **o), BUDGET, clock=clock) as engine:
        assert all(shop.allows(shop.refund, 1) for _ in range(99))
        assert engine._manager.ledger.run_rows("r", 0)[0].state is not None
        engine._manager.enforcer._cache.clear()
        assert [shop.allows(shop.refund, 1) for _ in range(2)] == [True, False]


@pytest.mark.parametrize("between", [0, 70])
def test_times_outlast_restarts_compaction_and_an_edited_limit(shop, opened, clock, between):
    with opened(BUDGET + RECENT):
        assert shop.allows(shop.refund, 60)
        assert shop.allows(shop.ship)
        clock.now += 50
        assert shop.allows(shop.refund, 40)
        assert all(shop.allows(shop.look, "a") for _ in range(between))
    clock.now += 50
    with opened(BUDGET + RECENT):
        assert not shop.allows(shop.refund, 1)
    edited = RECENT + BUDGET.replace("<= 100", "<= 110")
    with opened(edited):
        assert [shop.allows(shop.refund, amount) for amount in (11, 10)] == [False, True]
        assert shop.allows(shop.mail)
    clock.now += 1
    with opened(edited):
        assert [shop.allows(shop.refund, amount) for amount in (61, 60)] == [False, True]
        assert not shop.allows(shop.mail)
    with opened(edited.replace("within 100 +=", "within 200 +=")):
        with pytest.raises(StampError, match="`spent` needs a past that run `r`"):
            shop.allows(shop.refund, 1)
        assert shop.allows(shop.refund, 1, run="new")
