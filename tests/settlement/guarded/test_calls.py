"""Which calls an engine's guards allow, and which of them stay as events (spec/enforcement.md)."""

import asyncio
import contextlib
import functools
import threading
from decimal import Decimal

import pytest

from hitherto import (
    Aborted,
    Declined,
    Denied,
    Engine,
    GuardError,
    Guards,
    HithertoError,
    Stuck,
    irreversible,
    reads,
)
from tests.settlement.guarded.shop import CAP, ONCE, PAID, QUIET, SECRET, NotDone


class Oops(Exception):
    pass


@contextlib.contextmanager
def ending_in(error, engine, match=None, **options):
    with pytest.raises(error, match=match), engine.transaction(**options) as tx:
        yield tx


@contextlib.contextmanager
def failing(engine, **options):
    with ending_in(Oops, engine, **options) as tx:
        yield tx
        raise Oops


def elsewhere(function):
    thread = threading.Thread(target=function)
    thread.start()
    thread.join()


def test_a_helper_is_denied_and_the_block_goes_on(shop, open_engine, caplog):
    heard = []
    with shop.open(open_engine, CAP, on_denial=heard.append).transaction(run="r"):
        with pytest.raises(Denied, match=r"args\.amount = 500") as denial:
            [shop.refund(amount) for amount in (20, 500)]
        shop.refund(30)
    assert shop.log == [("refund", 20), ("refund", 30)]
    assert heard == [denial.value]
    assert denial.value.arguments == {"amount": 500}
    assert (denial.value.name, denial.value.tool, denial.value.run) == ("cap", "refund", "r")
    assert "denied `refund` in run `r`" in caplog.text


def test_a_run_is_required_and_only_with_guards(shop, open_engine):
    engine = shop.open(open_engine, CAP)
    for begin in (engine.transaction, lambda: engine.speculate([int], choose=len)):
        with pytest.raises(HithertoError, match="needs `run`"):
            begin()
    with engine.transaction(run="a"), pytest.raises(HithertoError, match="another run"):
        engine.run(int, run="b")
    with pytest.raises(HithertoError, match="give the engine `guards=`"):
        open_engine([]).transaction(run="r")
    with pytest.raises(TypeError, match="need `guards`"):
        open_engine([], mode="observe")


def test_each_run_has_its_own_past(shop, open_engine):
    shop.open(open_engine, ONCE)
    assert [shop.allows(shop.refund, 5, run=run) for run in "abab"] == [True, True, False, False]


def test_a_call_is_judged_with_its_defaults_and_exact_numbers(shop, open_engine):
    shop.open(
        open_engine, "invariant a: args.order == 1 and args.amount <= 0.3 or not defined(args)"
    )
    assert shop.allows(shop.refund, Decimal("0.3"))
    assert not shop.allows(shop.refund, Decimal("0.30000000000000000001"))
    assert not shop.allows(shop.refund, 0, 2)


def test_keywords_are_arguments_and_settings_are_not(open_engine):
    send = irreversible("out", name="send")(functools.partial(lambda key, **more: 0, key="hush"))
    guards = Guards.parse("invariant a at Assistant: args != null -> not defined(args.force)")
    lines = []
    with open_engine([send], guards=guards, record=lines.append).transaction(run="r"):
        send(to="ann")
        with pytest.raises(Denied):
            send(force=True)
    assert lines[1]["set"] == {"args": {"to": "ann"}}


def test_the_context_is_each_transactions_own(shop, open_engine):
    engine = shop.open(open_engine, 'invariant a at Assistant: event == "refund" -> context.gold')
    assert shop.allows(shop.refund, 5, context={"gold": True})
    assert not shop.allows(shop.refund, 5)
    with engine.transaction(run="r", context={"gold": False}):
        assert shop.allows(shop.refund, 6, context={"gold": True})
        assert not shop.allows(shop.refund, 7, run=None)


def test_what_the_user_said_outlasts_an_abort(shop, open_engine):
    engine = shop.open(
        open_engine, 'invariant a at Assistant: event == "mail" -> @User.text == "y"'
    )
    assert not shop.allows(shop.mail)
    with failing(engine, run="r") as tx:
        tx.user("y")
    assert shop.allows(shop.mail)


def test_an_undone_charge_allows_no_shipment(shop, open_engine):
    engine = shop.open(open_engine, PAID)
    with failing(engine, run="r"):
        shop.charge(1)
        shop.ship()
    with engine.transaction(run="r"):
        with failing(engine):
            shop.charge(2)
            shop.ship()
        with pytest.raises(Denied):
            shop.ship()
    assert not shop.allows(shop.ship)
    assert shop.log == []
    assert shop.allows(shop.charge, 3)
    assert shop.allows(shop.ship)


def test_a_failed_call_is_answered_as_failed(shop, open_engine):
    engine = shop.open(
        open_engine, PAID + 'invariant f at Assistant: event == "mail" -> @Tool.failed'
    )
    shop.failing["charge"] = NotDone()
    with engine.transaction(run="r"), failing(engine), pytest.raises(NotDone):
        shop.charge(1)
    assert not shop.allows(shop.mail)
    with engine.transaction(run="r"), pytest.raises(NotDone):
        shop.charge(1)
    assert not shop.allows(shop.ship)
    assert shop.allows(shop.mail)


def test_a_dropped_or_declined_refund_is_not_the_one(shop, open_engine):
    engine = shop.open(open_engine, ONCE)
    with failing(engine, run="r"):
        shop.refund(1)
    with ending_in(Aborted, engine, "vetoed", run="r") as tx:
        tx.require(bool)
        shop.refund(2)
    shop.failing["refund"] = NotDone()
    with pytest.raises(Declined):
        shop.allows(shop.refund, 3)
    shop.failing.clear()
    assert [shop.allows(shop.refund, n) for n in (4, 5)] == [True, False]


def test_a_call_that_the_scheduler_refuses_leaves_no_event(shop, open_engine):
    peek = reads("mail", name="look")(lambda: None)
    engine = shop.open(open_engine, QUIET)
    with engine.transaction(run="r"):
        shop.mail()
        with pytest.raises(Aborted, match="would miss"):
            engine.run(peek)
        shop.mail()
    assert shop.allows(shop.mail)


def test_a_queued_call_is_answered_at_its_release(shop, open_engine):
    engine = shop.open(open_engine, 'invariant a: event == "mail" -> @Tool(once result.paid == 5)')
    with engine.transaction(run="r"):
        shop.refund(5)
        with pytest.raises(Denied):
            shop.mail()
    assert shop.allows(shop.mail)


def test_a_read_outlasts_a_savepoint_and_an_abort(shop, open_engine):
    engine = shop.open(open_engine, SECRET)
    shop.cells["a"] = "secret"
    with failing(engine, run="r"):
        with failing(engine):
            shop.put("b", 1)
            shop.look("a")
        with pytest.raises(Denied):
            shop.mail()
    assert not shop.allows(shop.mail)


@pytest.mark.parametrize(("guards", "allowed"), [(SECRET, True), (QUIET, False)])
def test_a_read_of_an_undone_write_keeps_only_its_call(shop, open_engine, guards, allowed):
    engine = shop.open(open_engine, guards)
    with failing(engine, run="r"):
        shop.put("a", "secret")
        shop.look("a")
    with engine.transaction(run="s"):
        with failing(engine):
            shop.put("a", "secret")
            shop.look("a")
        assert shop.allows(shop.mail, run=None) is allowed
    assert [shop.allows(shop.mail, run=run) for run in "rs"] == [allowed] * 2


def test_a_read_after_an_undo_keeps_its_answer(shop, open_engine):
    engine = shop.open(open_engine, SECRET)
    shop.cells["a"] = "secret"
    with failing(engine, run="r"):
        with failing(engine):
            shop.put("a", "harmless")
        shop.look("a")
    assert not shop.allows(shop.mail)


@pytest.mark.parametrize(("cell", "allowed"), [("a", True), ("b", False)])
def test_only_the_stale_read_loses_its_answer(shop, open_engine, cell, allowed):
    engine = shop.open(open_engine, SECRET)
    shop.cells[cell] = "secret"

    def read_both():
        with ending_in(Aborted, engine, "stale", run="r"):
            shop.look("a")
            shop.look("b")
            has_read.set()

    has_read, reader = threading.Event(), threading.Thread(target=read_both)
    with engine.transaction(run="writer", writes=["cell/a"]):
        reader.start()
        has_read.wait()
        shop.put("a", "changed")
    reader.join()
    assert shop.allows(shop.mail) is allowed


def test_a_dirty_read_that_was_never_validated_loses_its_answer(shop, open_engine):
    engine = shop.open(open_engine, SECRET)

    def read_and_leave():
        with contextlib.suppress(SystemExit), engine.transaction(run="r"):
            assert shop.look("a") == "secret"
            raise SystemExit

    with failing(engine, run="writer"):
        shop.put("a", "secret")
        elsewhere(read_and_leave)
    assert shop.allows(shop.mail)


def test_an_answer_that_the_guards_cannot_take_is_withheld(shop, open_engine):
    engine = shop.open(open_engine, SECRET)
    shop.cells["a"] = object()
    with pytest.raises(Aborted, match="that of `look` cannot be one"), engine.transaction(run="r"):
        shop.look("a")
    assert shop.allows(shop.mail)


def test_a_release_outside_its_declared_type_stops_the_run(shop, open_engine):
    shop.open(open_engine, "var result.paid: str\ninvariant a: not defined(result.paid) or true")
    assert shop.allows(shop.refund, 5)
    with pytest.raises(GuardError, match=r"result\.paid"):
        shop.allows(shop.mail)
    assert shop.log == [("refund", 5)]


@pytest.mark.parametrize("answer", ["done", "abandon"])
def test_a_stuck_refund_blocks_its_run_and_then_counts(shop, open_engine, answer):
    engine = shop.open(open_engine, ONCE)
    shop.failing["refund"] = TimeoutError()
    with pytest.raises(Stuck) as stuck:
        shop.allows(shop.refund, 5)
    shop.failing.clear()
    with pytest.raises(Aborted, match="blocked"):
        shop.allows(shop.refund, 5, 2)
    assert shop.allows(shop.refund, 5, 3, run="other")
    engine.resolve(stuck.value.epoch, answer)
    assert not shop.allows(shop.refund, 5, 2)


def test_a_charge_whose_undo_was_abandoned_stays_with_no_answer(shop, open_engine):
    once = 'invariant c at Assistant: event == "charge" -> not prev once event == "charge"'
    engine = shop.open(open_engine, PAID + once)
    shop.failing["undo"] = TimeoutError()
    with ending_in(Stuck, engine, run="r") as tx:
        shop.charge(1)
        raise Oops
    engine.resolve(tx.epoch, "abandon")
    assert not shop.allows(shop.charge, 2)
    assert not shop.allows(shop.ship)


def test_a_losing_plans_writes_go_and_its_reads_stay(shop, open_engine):
    engine = shop.open(open_engine, ONCE + PAID + QUIET)

    def loser():
        shop.charge(1)
        shop.refund(1)
        shop.look("a")

    engine.speculate([loser, lambda: shop.refund(2, 2)], choose=lambda _: 1, run="r")
    assert shop.log == [("refund", 2)]
    assert not any([shop.allows(shop.ship), shop.allows(shop.mail), shop.allows(shop.refund, 3)])


@pytest.mark.parametrize("winner", [0, 1])
def test_the_winner_is_held_to_what_another_plan_read_later(shop, open_engine, winner):
    engine, mailed = shop.open(open_engine, QUIET), threading.Event()
    plans = [lambda: mailed.wait() and shop.look("a"), lambda: (shop.mail(), mailed.set())]
    with pytest.raises(Denied):
        engine.speculate(plans if winner else plans[::-1], choose=lambda _: winner, run="r")
    assert shop.log == []


def test_plans_share_a_limit_on_reads(shop, open_engine):
    once = 'invariant a at Assistant: event == "look" -> not prev once event == "look"'
    plans = [lambda: shop.look("a")] * 3
    found = []
    shop.open(open_engine, once).speculate(plans, choose=lambda r: found.extend(r) or 0, run="r")
    assert len(found) == 1


def test_gathered_calls_are_judged_one_by_one(open_engine):
    @irreversible("card/{n}")
    async def refund(n):
        paid.append(n)

    async def main():
        async with engine.transaction(run="r"):
            return await asyncio.gather(*map(refund, range(5)), return_exceptions=True)

    paid, engine = [], open_engine([refund], guards=Guards.parse(ONCE))
    assert sum(isinstance(one, Denied) for one in asyncio.run(main())) == 4
    assert paid == [0]


def test_tasks_of_one_run_take_turns_with_plain_tools(shop, open_engine):
    async def attempt(n):
        with contextlib.suppress(Denied):
            async with engine.transaction(run="r"):
                await asyncio.sleep(0)
                shop.refund(5, n)

    async def main():
        await asyncio.gather(*map(attempt, range(8)))

    engine = shop.open(open_engine, ONCE)
    asyncio.run(main())
    assert shop.log == [("refund", 5)]


def test_another_run_does_not_wait(shop, open_engine):
    with shop.open(open_engine, ONCE).transaction(run="a"):
        shop.refund(1)
        elsewhere(lambda: shop.allows(shop.refund, 2, 2, run="b"))
        assert shop.log == [("refund", 2)]


def test_when_observing_the_call_goes_ahead_and_counts(shop, open_engine):
    heard, lines = [], []
    shop.open(open_engine, ONCE, mode="observe", on_denial=heard.append, record=lines.append)
    assert all(shop.allows(shop.refund, n) for n in (1, 2))
    assert [denied.name for denied in heard] == ["one"]
    assert [(one["denied"], one["observed"]) for one in lines if "denied" in one] == [
        (["one"], True)
    ]
    assert len(lines) == 7


def test_the_record_has_only_what_stands(shop, open_engine):
    lines = []
    engine = shop.open(open_engine, ONCE, record=lines.append)
    with failing(engine, run="r"):
        shop.charge(1)
        shop.look("a")
    shop.allows(shop.refund, 5)
    sends = [(one["send"], one["event"]) for one in lines if "event" in one]
    assert sends == [
        ("Assistant#1", "look"),
        ("Tool#1", "look"),
        ("Assistant#3", "refund"),
        ("Tool#2", "refund"),
    ]


def test_a_failing_recorder_does_not_pass_for_an_abort(shop, open_engine, caplog):
    shop.open(open_engine, ONCE, record=lambda line: "denied" in line or 1 / 0)
    assert [shop.allows(shop.refund, n) for n in (1, 2)] == [True, False]
    assert "the `record` hook has failed" in caplog.text


def test_guards_that_would_check_nothing_are_refused():
    with pytest.raises(GuardError, match="no call would be checked"):
        Engine(":memory:", tools=[], guards=Guards.parse("guard g: true"))


@pytest.mark.parametrize(
    ("rule", "complaint"),
    [
        ('event == "refnud" -> false', "did you mean `refund`"),
        ('tool in ["mail", "refnud"] -> false', "did you mean `refund`"),
        ('event == "refund"\nkeep n += 1 when event == "refnd"', "did you mean `refund`"),
        ('evnt == "refund" -> false', "did you mean `event`"),
        ("not (amount > 50)", "did you mean `args.amount`"),
        ("not (args.amuont > 50)", "did you mean `args.amount`"),
        ("true\nkeep n[args.ammount] += 1", "did you mean `args.amount`"),
        ("true\ninvariant b at Agent: false", "the lifeline `Agent`"),
        ("not @Tools(failed)", "the lifeline `Tools`"),
    ],
)
def test_a_name_that_would_switch_a_rule_off_is_refused(shop, rule, complaint):
    with pytest.raises(GuardError, match=complaint):
        Engine(":memory:", tools=shop.tools, guards=Guards.parse(f"invariant a: {rule}"))


def test_a_file_that_declares_other_lifelines_may_serve_them_too(shop):
    text = f"lifelines User, Assistant, Tool, Clerk\n{CAP}invariant b at Clerk: cents < 5"
    with shop.open(lambda tools, **more: Engine(":memory:", tools=tools, **more), text):
        assert not shop.allows(shop.refund, 500)


def test_a_misspelt_name_in_guarded_is_refused(shop):
    with pytest.raises(GuardError, match="`guarded` names `refnud`"):
        Engine(":memory:", tools=shop.tools, guards=Guards.parse(CAP), guarded={"refnud": "cap"})


@pytest.mark.parametrize("declared", ["", "var args.amount: int\nvar context.code: int\n"])
def test_a_model_is_not_told_the_context(shop, open_engine, declared):
    rule = 'invariant a at Assistant: event == "refund" -> args.amount == context.code'
    engine = shop.open(open_engine, declared + rule)
    with pytest.raises(Denied) as denial:
        engine.run(lambda: shop.refund(1), run="r", context={"code": "hush"})
    assert "hush" in denial.value.reason
    assert "hush" not in denial.value.for_model


def test_an_abandoned_call_that_surely_did_not_happen_leaves_no_event(shop, open_engine):
    engine = shop.open(open_engine, ONCE)
    shop.failing["refund"] = NotDone()
    with ending_in(Stuck, engine, run="r") as tx:
        shop.ship()
        shop.refund(1)
    engine.resolve(tx.epoch, "abandon")
    shop.failing.clear()
    assert shop.allows(shop.refund, 2)
