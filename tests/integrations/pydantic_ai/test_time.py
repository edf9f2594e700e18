"""A message that is read late is as old as it is."""

import contextlib
import datetime

import pytest
from pydantic_ai import DeferredToolResults, Tool, capture_run_messages
from pydantic_ai.messages import ModelRequest, ModelResponse, TextPart, UserPromptPart

from hitherto import Aborted, Denied, Guards, Stuck, irreversible
from tests.integrations.pydantic_ai.desk import MAY_DEFER, Desk
from tests.integrations.world import IN_DOUBT

YES = Guards.parse("""
keep agreed at User = now() when text matches "^Yes" and event == "user"
invariant fresh at Assistant: event == "charge" -> now() - @User.agreed <= 10m
""")
BOOKED = Guards.parse("""
keep booked at Tool = now() when event == "book"
invariant fresh at Assistant: event == "charge" -> now() - @Tool.booked <= 10m
""")
CHARGE = {"name": "charge", "args": {"amount": 5}, "id": "c"}
BOOK = {"name": "book", "args": {"room": 1}, "id": "b"}
delays = pytest.mark.parametrize("delay", [590, 610])


@pytest.fixture
def now():
    return [1000.0]


@pytest.fixture(params=["capability", "engine"])
def guard(request, desk, open_engine, now):
    def hire(tools, clock=lambda: now[0]):
        options = {"guards": YES, "clock": clock}
        own, engines = ({}, options) if request.param == "engine" else (options, {})
        engine = open_engine(*desk.shop.tools, **engines)
        desk.hire(tools, output_type=MAY_DEFER, engine=engine, **own)

    return hire


@delays
def test_a_yes_in_a_turn_with_no_call(desk, guard, now, delay):
    guard(desk.shop.tools)
    desk.turn("Yes.")
    now[0] += delay
    desk.turn("Well?", CHARGE)
    assert bool(desk.shop.log) == (delay < 600)


@delays
def test_a_yes_before_a_pause(desk, guard, now, delay):
    guard([Tool(desk.shop.charge, requires_approval=True)])
    desk.turn("Yes.", CHARGE)
    now[0] += delay
    desk.turn(None, deferred_tool_results=DeferredToolResults(approvals={"c": True}))
    assert bool(desk.shop.log) == (delay < 600)


@delays
@pytest.mark.parametrize("failures", [1, 3])
def test_a_yes_in_a_run_whose_model_failed(desk, guard, now, delay, failures):
    async def fail(prompt):
        desk.steps.append(7)  # which is no step
        with capture_run_messages() as kept, contextlib.suppress(TypeError):
            await desk.agent.run(prompt, message_history=desk.history)
        return kept

    guard(desk.shop.tools)
    for prompt in ["Yes.", "Hello?", "Hello?"][:failures]:
        desk.history = desk.loop.run(fail(prompt))
    now[0] += delay
    desk.turn("Well?", CHARGE)
    assert bool(desk.shop.log) == (delay < 600)


@delays
@pytest.mark.parametrize("own_clock", [False, True])
def test_a_yes_from_before_hitherto(desk, guard, delay, own_clock):
    guard(desk.shop.tools, **{} if own_clock else {"clock": None})
    then = datetime.datetime.now(datetime.UTC) - datetime.timedelta(seconds=(delay > 600) * delay)
    desk.history = [
        ModelRequest([UserPromptPart("Yes.", timestamp=then)]),
        ModelResponse([TextPart("Good.")], timestamp=then),
    ]
    desk.turn("Well?", CHARGE)
    assert bool(desk.shop.log) == (delay < 600)


@delays
def test_a_yes_in_another_conversation_of_the_run(desk, open_engine, now, delay):
    engine = open_engine(*desk.shop.tools, guards=YES, clock=lambda: now[0])
    desk.hire(desk.shop.tools, engine=engine, run=lambda _: "ann")
    desk.turn("Yes.")
    first, desk.history = desk.history, None
    now[0] += delay
    desk.turn("A room.", BOOK)
    desk.history = first
    desk.turn("Well?", CHARGE)
    assert ("charge 5" in desk.shop.log) == (delay < 600)


@delays
def test_an_answer_before_a_slow_call(desk, now, delay):
    def wait() -> None:
        now[0] += delay

    desk.hire([wait, *desk.shop.bare], guards=BOOKED, clock=lambda: now[0])
    desk.turn("Go.", [BOOK, {"name": "wait", "args": {}, "id": "w"}], CHARGE)
    assert ("charge 5" in desk.shop.log) == (delay < 600)


@delays
def test_an_answer_that_the_ledger_replays(desk, engine, now, delay):
    desk.hire(desk.shop.tools, guards=BOOKED, engine=engine, clock=lambda: now[0])
    desk.turn("Go.", BOOK)
    del desk.history[2:]
    now[0] += delay
    desk.turn(None, CHARGE)
    assert desk.shop.log == ["book 1", "charge 5"][: 1 + (delay < 600)]


def test_a_slow_call_is_recorded_at_the_time_of_its_verdict(desk, now):
    def charge(amount: int) -> None:
        now[0] += 700

    violations = []
    desk.hire([charge], guards=YES, clock=lambda: now[0], on_violation=violations.append)
    desk.turn("Yes.", CHARGE)
    assert (now, violations) == ([1700], [])


@pytest.mark.parametrize("lifeline", ["@User", "@Assistant"])
def test_the_engine_hears_a_turn_with_no_call(desk, open_engine, lifeline):
    source = f'invariant i at Assistant: event == "charge" -> not {lifeline}(once text == "Stop.")'
    engine = open_engine(*desk.shop.tools, guards=Guards.parse(source))
    desk.hire(desk.shop.tools, engine=engine, run=lambda _: "t")
    desk.turn(*["Stop.", "Fine."][:: 1 if lifeline == "@User" else -1])
    with pytest.raises(Denied):
        engine.run(lambda: desk.shop.charge(5), run="t")


@pytest.mark.parametrize("rule", IN_DOUBT)
@pytest.mark.parametrize("state", ["interrupted", "complete"])
def test_a_call_whose_answer_was_never_stored_may_have_run_or_not(desk, rule, state):
    guards = Guards.parse(f'invariant i at Assistant: event == "charge" -> {rule}')
    desk.hire(desk.shop.bare, guards=guards)
    desk.turn("Go.", BOOK)
    desk.history[2:] = [ModelRequest([UserPromptPart("Hello?")], state=state)]
    desk.turn("Well?", CHARGE)
    assert ("charge 5" in desk.shop.log) == IN_DOUBT[rule]


@pytest.mark.parametrize("keeps_history", [False, True])
def test_a_sub_agent_hears_each_of_the_users_prompts_once(desk, loop, now, keeps_history):
    async def delegate() -> None:
        helper.steps.append(CHARGE)
        result = await helper.agent.run("Yes.", message_history=helper.history)
        helper.history = result.all_messages() if keeps_history else None

    helper, lines = Desk(loop), []
    options = {"guards": YES, "clock": lambda: now[0]}
    helper.hire(desk.shop.bare, record=lines.append, **options)
    desk.hire([delegate], **options)
    for prompt, delay, charges in [("No.", 0, 0), ("Yes.", 590, 1), ("So?", 20, 2), ("So?", 0, 2)]:
        desk.turn(prompt, {"name": "delegate", "args": {}, "id": "d"})
        assert len(desk.shop.log) == charges
        now[0] += delay
    assert sum(one.get("event") == "user" for one in lines) == (4 if keeps_history else 10)


def test_a_prompt_that_a_stuck_run_cannot_hear_stops_the_agent(desk, open_engine):
    @irreversible("post")
    def post() -> None:
        raise TimeoutError

    engine = open_engine(post, *desk.shop.tools, guards=YES)
    with pytest.raises(Stuck):
        engine.run(post, run="t")
    desk.hire(desk.shop.tools, engine=engine, run=lambda _: "t")
    with pytest.raises(Aborted, match="stuck"):
        desk.turn("Stop.")
