"""Transactions for real agents of the SDK. Each test is run both plainly and streamed."""

import asyncio
import contextlib
import json

import pytest
from agents import RunContextWrapper, function_tool

from hitherto import Aborted, Guards, HithertoError, irreversible
from hitherto.guards.conversation.messages import DENIED
from hitherto.integrations._agents.status_messages import PROVISIONAL
from hitherto.integrations.openai_agents import HithertoRunner
from hitherto_checker import check
from tests.integrations.openai_agents.desk import asks_first, call, saved
from tests.integrations.world import CONSENT, ONE_CHARGE


@pytest.fixture(params=["runner", "engine", "both"])
def guard(request, desk, open_engine):
    """Hires with guards in that place."""

    def hire(tools, guards):
        where = request.param
        engine = open_engine(*desk.shop.tools, guards=None if where == "runner" else guards)
        desk.hire(tools, engine=engine, guards=None if where == "engine" else guards)

    return hire


def test_the_model_gets_a_queued_calls_real_result(desk, engine):
    desk.hire([*desk.shop.tools, desk.shop.mail], engine=engine)
    desk.turn("Go.", [call("charge", amount=5), call("mail", to="ann"), call("status")])
    assert desk.told == ["charged 5", "{'sent': 'ann'}", "1"]
    assert desk.shop.log == ["charge 5", "mail ann", "status"]


def test_an_error_that_becomes_an_answer_still_rolls_back(desk, engine):
    def trip() -> str:
        desk.shop.book(1), desk.shop.charge(5)
        raise LookupError("no flight")

    desk.hire([function_tool(trip, failure_error_function=lambda _, e: str(e))], engine=engine)
    desk.turn("Go.", call("trip"))
    assert (desk.shop.log, desk.told) == (["book 1", "cancel 1"], ["no flight"])


@pytest.mark.parametrize("guards", [None, ONE_CHARGE])
@pytest.mark.parametrize("nested", [False, True])
def test_a_state_that_is_resumed_twice_repeats_nothing(desk, open_engine, tmp_path, guards, nested):
    def hire(engine):
        agent = desk.new_agent([asks_first(desk.shop.charge)], "Cashier")
        agent = desk.new_agent([agent.as_tool("cashier", "Charges.")]) if nested else agent
        desk.hire(agent, engine=engine, guards=guards)

    steps, paused = [*[call("cashier", input="Go.")] * nested, call("charge", amount=5)], None
    for _ in range(3):
        with open_engine(*desk.shop.tools, ledger=tmp_path / "ledger") as engine:
            hire(engine)
            if paused is None:
                paused = saved(desk.turn("Go.", *steps, session=None, run="r"))
                continue
            desk.resume(paused, session=None, run="r")
        assert desk.shop.log == ["charge 5"]
        assert nested or desk.told == ["charged 5"]


def test_a_model_that_uses_an_id_again_makes_a_new_call(desk, engine):
    desk.hire([asks_first(desk.shop.charge)], engine=engine)
    for _ in range(2):
        paused = saved(desk.turn("Go.", call("charge", "c", amount=5), session=None, run="r"))
        desk.resume(paused, session=None, run="r")
    assert desk.shop.log == ["charge 5"] * 2


@pytest.mark.parametrize(("passes", "last"), [(True, "charge 5"), (False, "cancel 1")])
def test_in_a_callers_transaction_effects_wait_for_its_gate(desk, engine, passes, last):
    async def turn():
        try:
            async with engine.transaction() as tx:
                tx.require(lambda: passes)
                await desk.aturn("Go.", [call("charge", amount=5), call("book", room=1)])
        except Aborted as aborted:
            return aborted.reason

    desk.hire(desk.shop.tools, engine=engine)
    assert desk.loop.run(turn()) == (None if passes else "vetoed")
    assert desk.told[0].startswith("Queued, and not done yet: `charge`.")
    assert desk.told[1] == f"booked 1\n{PROVISIONAL}"
    assert desk.shop.log == ["book 1", last]


def test_a_turns_transaction_aborts_if_the_run_ends_paused(desk, engine):
    async def turn():
        async with engine.transaction():
            await desk.aturn("Go.", call("mail", to="ann"), call("charge", amount=5))

    desk.hire([asks_first(desk.shop.charge), desk.shop.mail], engine=engine)
    with pytest.raises(Aborted, match="paused"):
        desk.loop.run(turn())
    assert desk.shop.log == []


def test_the_user_is_heard(desk, guard):
    guard(desk.shop.tools, CONSENT)
    for amount, said in enumerate(["No.", "Yes.", "No."]):
        desk.turn(said, call("charge", amount=amount))
    assert desk.shop.log == ["charge 1"]


def test_a_helpers_call_is_judged_and_remembered(desk, guard):
    def checkout(amount: int) -> str:
        desk.shop.charge(amount)
        return "paid"

    guard([checkout, *desk.shop.tools], ONE_CHARGE)
    desk.turn("Go.", [call("checkout", amount=1), call("checkout", amount=2)])
    desk.turn("Again.", call("charge", amount=3), call("checkout", amount=4))
    assert desk.shop.log == ["charge 1"]
    assert [text.startswith(DENIED) for text in desk.told] == [False, True, True, True]


def test_an_agent_as_a_tool_calls_in_the_same_run(desk, guard):
    helper = desk.new_agent(desk.shop.tools, "Helper").as_tool("helper", "Helps.")
    guard([helper, *desk.shop.tools], ONE_CHARGE)
    steps = call("helper", input="Go."), call("charge", amount=1), "Did.", call("charge", amount=2)
    desk.turn("Go.", *steps)
    assert desk.shop.log == ["charge 1"]


def test_a_write_that_was_undone_allows_nothing(desk, guard):
    def reserve() -> str:
        desk.shop.book(1)
        raise LookupError

    guards = Guards.parse('invariant b at Assistant: event == "charge" -> once event == "book"')
    guard([reserve, *desk.shop.tools], guards)
    desk.turn("Go.", call("reserve"), call("charge", amount=5))
    assert desk.shop.log == ["book 1", "cancel 1"]


@pytest.mark.parametrize("nested", [False, True])
@pytest.mark.parametrize(("passes", "last"), [(True, "charge 5"), (False, "cancel 1")])
def test_a_turn_that_was_rolled_back_allows_nothing(desk, engine, passes, last, nested):
    async def turn():
        with contextlib.suppress(Aborted):
            async with engine.transaction() as tx:
                tx.require(lambda: passes)
                await desk.aturn(
                    "Go.", *[call("helper", input="Go.")] * nested, call("book", room=1)
                )

    guards = Guards.parse('invariant b at Assistant: event == "charge" -> once event == "book"')
    helper = desk.new_agent(desk.shop.tools, "Helper").as_tool("helper", "Helps.")
    desk.hire([helper, *desk.shop.tools], guards=guards, engine=engine)
    desk.loop.run(turn())
    desk.turn("Go on.", call("charge", amount=5))
    assert desk.shop.log == ["book 1", last]


def test_a_record_can_be_checked_after_a_turn_was_rolled_back(desk, engine, tmp_path):
    async def turn():
        with contextlib.suppress(Aborted):
            async with engine.transaction() as tx:
                tx.require(lambda: False)
                await desk.aturn("Go.", call("book", room=1))

    lines, path = [], tmp_path / "record.jsonl"
    desk.hire(desk.shop.tools, guards=CONSENT, engine=engine, record=lines.append)
    desk.loop.run(turn())
    desk.turn("Yes.", call("charge", amount=5))
    path.write_text("".join(f"{json.dumps(line)}\n" for line in lines))
    assert desk.shop.log[-1] == "charge 5"
    assert not check(CONSENT, path).violations


def test_a_stuck_call_is_told_as_such(desk, open_engine):
    sent = []

    @irreversible("mail")
    def send() -> str:
        sent.append(1)
        raise TimeoutError("no reply")

    desk.hire([send], engine=open_engine(send))
    desk.turn("Go.", call("send"), call("send"))
    assert sent == [1]
    assert "may or may not have happened" in desk.told[0]


def test_run_sync(desk, engine):
    desk.hire(desk.shop.tools, guards=ONE_CHARGE, engine=engine)
    desk.steps += [call("charge", amount=5), call("charge", amount=6)]
    asyncio.set_event_loop(desk.loop.get_loop())
    try:
        assert desk.runner.run_sync(desk.agent, "Go.", run="r").final_output == "Done."
    finally:
        asyncio.set_event_loop(None)
    assert desk.shop.log == ["charge 5"]


def test_a_writing_tool_that_takes_the_context_is_refused(open_engine):
    @irreversible("card")
    def pay(ctx: RunContextWrapper[str], amount: int) -> str: ...

    with pytest.raises(HithertoError, match="a plain function that takes `ctx`"):
        HithertoRunner(store={}, engine=open_engine(pay))
