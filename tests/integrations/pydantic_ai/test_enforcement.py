"""Denials, context, inner calls, and guards on the engine."""

import contextlib
import json
from decimal import Decimal

import pytest
from pydantic_ai import DeferredToolResults, RunContext, Tool, ToolReturn
from pydantic_ai.capabilities import AbstractCapability

from hitherto import Aborted, Guards, irreversible
from hitherto.guards.conversation.messages import DENIED
from hitherto_checker import check
from tests.integrations.langchain.graphs import call
from tests.integrations.pydantic_ai.desk import MAY_DEFER, Desk, streamed
from tests.integrations.world import CONSENT, ONE_CHARGE

SMALL = Guards.parse('invariant small at Assistant: event == "charge" -> args.amount <= 50')


@pytest.fixture(params=["capability", "engine", "both"])
def guard(request, desk, open_engine):
    """Hires with guards in that place."""

    def hire(tools, guards, *others, **options):
        where = request.param
        engine = open_engine(*desk.shop.tools, guards=None if where == "capability" else guards)
        desk.hire(
            tools, *others, engine=engine, guards=None if where == "engine" else guards, **options
        )

    return hire


@pytest.mark.parametrize(("mode", "log"), [("enforce", []), ("observe", ["charge 500"])])
def test_a_denial_is_told_once(desk, caplog, mode, log):
    denials, lines = [], []
    hooks = {"on_denial": denials.append, "record": lines.append, "clock": lambda: 7.0}
    desk.hire(desk.shop.bare, guards=SMALL, mode=mode, **hooks)
    desk.turn("Go.", call("charge", amount=500), conversation_id="ann")
    desk.turn("Thanks.")
    assert desk.shop.log == log
    assert [(one.name, one.run) for one in denials] == [("small", "ann")]
    assert [(line["denied"], line["time"]) for line in lines if "denied" in line] == [
        (["small"], 7.0)
    ]
    assert caplog.text.count("small is false") == 1


@pytest.mark.parametrize("streams", [False, True])
def test_each_event_is_recorded_once(desk, streams):
    lines = []
    desk.hire(desk.shop.bare, guards=SMALL, record=lines.append)
    for steps in ([[call("charge", amount=5), call("status")]], []):
        streamed(desk, *steps) if streams else desk.turn("Go.", *steps)
    labels = [line["event"] for line in lines if line.get("event")]
    assert labels == ["user", "charge", "status", "charge", "status", "reply", "user", "reply"]


def test_a_record_can_be_checked_after_a_fork_and_a_hand_off(desk, tmp_path):
    lines, path = [], tmp_path / "record.jsonl"
    guards = Guards.parse(
        'invariant checked at Cashier: event == "charge" -> @Clerk(once event == "status")'
    )
    desk.hire(desk.shop.bare, guards=guards, lifeline="Clerk", record=lines.append)
    desk.turn("Go.", call("status"))
    desk.hire(desk.shop.bare, guards=guards, lifeline="Cashier", record=lines.append)
    start = desk.history
    for _ in range(2):
        desk.history = start
        desk.turn("Go on.", call("charge", amount=5))
    path.write_text("".join(f"{json.dumps(line)}\n" for line in lines))
    assert desk.shop.log == ["status", "charge 5", "charge 5"]
    assert not check(guards, path).violations


def test_the_context_is_the_applications(desk, guard):
    guards = Guards.parse(
        'invariant cap at Assistant: event == "charge" -> args.amount <= context.cap'
    )
    guard(desk.shop.tools, guards, context=lambda ctx: {"cap": ctx.deps})
    for cap in (4, 5):
        desk.turn("Go.", call("charge", amount=5), deps=cap)
    assert desk.shop.log == ["charge 5"]
    assert desk.told[0].startswith(DENIED)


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


def test_a_sub_agents_call_is_judged(desk, guard, loop):
    helper = Desk(loop)
    helper.hire(desk.shop.tools)

    async def delegate(amount: int) -> str:
        helper.steps[:] = [call("book", room=amount), call("charge", amount=amount)]
        await helper.agent.run("Charge.")
        return "done"

    guard([delegate], SMALL)
    desk.turn("Go.", call("delegate", amount=500))
    assert desk.shop.log == ["book 500", "cancel 500"]
    assert desk.told[0].startswith(DENIED)


def test_a_write_that_was_undone_allows_nothing(desk, guard):
    def reserve(ctx: RunContext) -> str:
        desk.shop.book(1)
        raise LookupError

    class Excuser(AbstractCapability):
        async def on_tool_execute_error(self, ctx, **_):
            return "Sorry."

    guards = Guards.parse('invariant b at Assistant: event == "charge" -> once event == "book"')
    guard([reserve, *desk.shop.tools], guards, Excuser())
    desk.turn("Go.", call("reserve"), call("charge", amount=5))
    assert desk.shop.log == ["book 1", "cancel 1"]


def test_a_replay_remembers_a_helpers_call(desk, guard):
    def checkout() -> str:
        desk.shop.charge(1)
        return "paid"

    guard([checkout, *desk.shop.tools], ONE_CHARGE)
    desk.turn("Go.", call("checkout"))
    desk.history = desk.history[:2]
    desk.turn(None, call("charge", amount=2))
    assert desk.shop.log == ["charge 1"]


def test_an_engines_run_outlasts_any_history(desk, open_engine):
    engine = open_engine(*desk.shop.tools, guards=ONE_CHARGE)
    desk.hire(desk.shop.tools, engine=engine, run=lambda ctx: ctx.deps)
    for amount, customer in enumerate(["ann", "ann", "bob"]):
        desk.history = None
        desk.turn("Go.", call("charge", amount=amount), deps=customer)
    assert desk.shop.log == ["charge 0", "charge 2"]


def test_an_approved_call_runs_in_another_process(desk, guard):
    tools = [Tool(desk.shop.charge, requires_approval=True), desk.shop.status]
    guard(tools, ONE_CHARGE, output_type=MAY_DEFER)
    desk.turn("Go.", [call("status"), call("charge", "a", amount=5)])
    guard(tools, ONE_CHARGE, output_type=MAY_DEFER)
    desk.turn(None, deferred_tool_results=DeferredToolResults(approvals={"a": True}))
    assert desk.shop.log == ["status", "charge 5"]


@pytest.mark.parametrize("streams", [False, True])
def test_a_turns_transaction_aborts_if_the_run_ends_paused(desk, engine, streams):
    async def turn():
        async with engine.transaction():
            if streams:
                async with desk.agent.run_stream("Go.") as result:
                    await result.get_output()
            else:
                await desk.agent.run("Go.")

    tools = [Tool(desk.shop.charge, requires_approval=True), desk.shop.mail]
    desk.hire(tools, engine=engine, output_type=MAY_DEFER)
    desk.steps += [call("mail", to="ann"), call("charge", amount=5)]
    with pytest.raises(Aborted, match="paused"):
        desk.loop.run(turn())
    assert desk.shop.log == []


@pytest.mark.parametrize("hook", ["after_tool_execute", "wrap_tool_execute"])
def test_other_capabilities_get_what_they_would_without_it(desk, open_engine, hook):
    got = []

    def card(last: int = 4) -> str:
        return "4111"

    def page() -> ToolReturn:
        return ToolReturn("a page", content="text", metadata=[1])

    def redact(result):
        got.append(result)
        return "hidden" if result == "4111" else result

    class After(AbstractCapability):
        async def after_tool_execute(self, ctx, *, result, **_):
            return redact(result)

    class Around(AbstractCapability):
        async def wrap_tool_execute(self, ctx, *, args, handler, **_):
            return redact(await handler(args))

    queued = irreversible("card")(card)
    redactor = After() if hook == "after_tool_execute" else Around()
    desk.hire([queued, page], redactor, guards=SMALL, engine=open_engine(queued))
    for prompt, steps in (("Go.", [[call("card"), call("page")]]), (None, [])):
        desk.turn(prompt, *steps)
        assert desk.told == ["hidden", "a page"]
        assert desk.history[2].parts[1].metadata == [1]
        desk.history = desk.history[:2]
    assert got[:3] == ["4111", page(), "4111"]


@pytest.mark.parametrize(("passes", "last"), [(True, "charge 5"), (False, "cancel 1")])
def test_a_turn_that_was_rolled_back_allows_nothing(desk, engine, passes, last):
    async def turn():
        with contextlib.suppress(Aborted):
            async with engine.transaction() as tx:
                tx.require(lambda: passes)
                desk.history = (await desk.agent.run("Go.")).all_messages()

    guards = Guards.parse('invariant b at Assistant: event == "charge" -> once event == "book"')
    desk.hire(desk.shop.tools, guards=guards, engine=engine)
    desk.steps.append(call("book", room=1))
    desk.loop.run(turn())
    desk.turn("Go on.", call("charge", amount=5))
    assert desk.shop.log == ["book 1", last]


def test_a_replayed_decimal_is_still_a_number(desk, engine):
    def quote() -> dict:
        return {"total": Decimal("100.01")}

    guards = Guards.parse('invariant b: event == "charge" -> not @Tool.result_json.total > 100')
    desk.hire([quote, *desk.shop.tools], guards=guards, engine=engine)
    desk.turn("Go.", call("quote"))
    desk.history = desk.history[:2]
    desk.turn(None, call("charge", amount=5))
    assert desk.shop.log == []
