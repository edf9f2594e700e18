"""Kept values and time across pauses, replays and agents inside tools."""

import pytest
from agents import RunState

from hitherto import Aborted, Denied, Guards, Stuck, irreversible
from hitherto.guards.errors import StampError
from tests.integrations.openai_agents.desk import asks_first, call, saved
from tests.integrations.world import IN_DOUBT, ONE_CHARGE

YES = Guards.parse("""
keep agreed at User = now() when text matches "^Yes" and event == "user"
invariant fresh at Assistant: event == "charge" -> now() - @User.agreed <= 10m
""")
BOOKED = """
keep booked at {0} = now() when event == "book"
invariant fresh at Assistant: event == "charge" -> now() - @{0}.booked <= 10m
"""
delays = pytest.mark.parametrize("delay", [590, 610])


@pytest.fixture
def now():
    return [1000.0]


def nested(desk, tools, depth):
    """The top agent's tools, and the calls that reach `tools`."""
    for level in range(depth):
        tools = [desk.new_agent(tools, f"A{level}").as_tool(f"a{level}", "Helps.")]
    return tools, [call(f"a{level}", input="Go.") for level in reversed(range(depth))]


@delays
@pytest.mark.parametrize("where", ["runner", "engine", "both"])
def test_a_yes_before_a_pause(desk, open_engine, now, delay, where):
    options = {"guards": YES, "clock": lambda: now[0]}
    if where == "runner":
        options["engine"] = open_engine(*desk.shop.tools)
    else:
        others = {"guards": YES, "clock": lambda: now[0] + 5000 - delay * (now[0] > 1000)}
        engine = open_engine(*desk.shop.tools, **options)
        options = {"engine": engine, **(others if where == "both" else {})}
    desk.hire([asks_first(desk.shop.charge)], **options)
    paused = saved(desk.turn("Yes.", call("charge", amount=5)))
    now[0] += delay
    desk.resume(paused)
    assert bool(desk.shop.log) == (delay < 600)


@delays
def test_added_input_that_a_paused_state_offers_again(desk, now, delay):
    charge, book, _ = desk.shop.bare
    desk.hire([charge, asks_first(book)], guards=YES, clock=lambda: now[0])
    state = desk.loop.run(
        RunState.from_string(desk.agent, saved(desk.turn("Go.", call("book", room=1))))
    )
    state.add_input("Yes.")
    paused = saved(desk.turn(state))
    now[0] += delay
    desk.resume(paused, call("charge", amount=5))
    assert ("charge 5" in desk.shop.log) == (delay < 600)


def test_a_past_with_no_times_is_not_read_under_timed_guards(desk):
    desk.hire(desk.shop.bare, guards=YES)
    desk.turn("Yes.")
    desk.hire(desk.shop.bare, guards=YES, store={}, reread=True)
    with pytest.raises(StampError, match="no times"):
        desk.turn("Well?", call("charge", amount=5))
    assert not desk.shop.log


@delays
@pytest.mark.parametrize("lifeline", ["Assistant", "Tool"])
@pytest.mark.parametrize("depth", [0, 1, 2])
def test_an_inner_call_before_a_pause_keeps_its_time(desk, now, delay, depth, lifeline):
    charge, book, _ = desk.shop.bare
    tools, down = nested(desk, [asks_first(charge), book], depth)
    desk.hire(tools, guards=Guards.parse(BOOKED.format(lifeline)), clock=lambda: now[0])
    paused = saved(desk.turn("Go.", *down, call("book", room=1), call("charge", amount=5)))
    now[0] += delay
    desk.resume(paused)
    assert ("charge 5" in desk.shop.log) == (delay < 600)


@delays
@pytest.mark.parametrize("depth", [0, 1, 2])
def test_an_inner_call_before_a_slow_one_keeps_its_time(desk, now, delay, depth):
    def wait() -> None:
        now[0] += delay

    charge, book, _ = desk.shop.bare
    tools, down = nested(desk, [wait, book], depth)
    guards = Guards.parse(BOOKED.format("Assistant"))
    desk.hire([*tools, charge], guards=guards, clock=lambda: now[0])
    steps = call("book", room=1), call("wait"), *["Did."] * depth, call("charge", amount=5)
    desk.turn("Go.", *down, *steps)
    assert ("charge 5" in desk.shop.log) == (delay < 600)


@pytest.mark.parametrize("with_engine", [False, True])
@pytest.mark.parametrize("depth", [1, 2, 3])
def test_inner_calls_count_once_however_often_the_run_pauses(desk, engine, depth, with_engine):
    charge, book, _ = desk.shop.tools if with_engine else desk.shop.bare
    guards, lines = Guards.parse(BOOKED.format("Tool")), []
    tools, down = nested(desk, [asks_first(charge), book], depth)
    desk.hire(tools, guards=guards, engine=engine if with_engine else None, record=lines.append)
    result = desk.turn("Go.", *down, call("book", room=0), call("charge", amount=0))
    for n in (1, 2, 3):
        result = desk.resume(saved(result), call("book", room=n), call("charge", amount=n))
    desk.resume(saved(result))
    made = [one.get("event") for one in lines if one["lifeline"] == "Assistant"]
    assert desk.shop.log == [f"{tool} {n}" for n in range(4) for tool in ("book", "charge")]
    assert [one for one in made if one in ("book", "charge")] == ["book", "charge"] * 4


@pytest.mark.parametrize("with_engine", [False, True])
@pytest.mark.parametrize("depth", [1, 2])
def test_an_inner_call_that_is_resumed_twice_is_made_and_counted_once(
    desk, engine, depth, with_engine
):
    charge, book, _ = desk.shop.tools if with_engine else desk.shop.bare
    guards, lines = Guards.parse(BOOKED.format("Tool")), []
    tools, down = nested(desk, [asks_first(charge), asks_first(book)], depth)
    desk.hire(tools, guards=guards, engine=engine if with_engine else None, record=lines.append)
    options = {"session": None, "run": "r"}
    first = saved(desk.turn("Go.", *down, call("book", room=1), **options))
    saved(desk.resume(first, call("charge", amount=5), **options))
    desk.resume(first, **options)
    assert desk.shop.log == ["book 1"]
    assert [one.get("event") for one in lines if one["lifeline"] == "Tool"].count("book") == 1


@pytest.mark.parametrize("depth", [1, 2])
def test_a_process_that_dies_in_an_inner_call_forgets_none(desk, depth):
    def charge() -> None:
        desk.shop.log.append("charge")
        left.update(desk.store)

    left = {}
    tools, down = nested(desk, [charge], depth)
    desk.hire(tools, guards=ONE_CHARGE)
    desk.turn("Go.", *down, call("charge"))
    desk.hire([charge], guards=ONE_CHARGE, store=dict(left))
    desk.turn("Again.", call("charge"))
    assert desk.shop.log == ["charge"]


@delays
def test_an_answer_that_the_ledger_replays(desk, engine, now, delay):
    def reserve() -> None:
        left.update(desk.store)  # as it is if the process dies before the answer is stored
        desk.shop.book(1)

    left, options = {}, {"session": None, "run": "r"}
    guards = Guards.parse(BOOKED.format("Tool").replace("book", "reserve"))
    tools, given = [asks_first(reserve), desk.shop.charge], {"engine": engine, "guards": guards}
    desk.hire(tools, clock=lambda: now[0], **given)
    paused = saved(desk.turn("Go.", call("reserve"), **options))
    desk.resume(paused, **options)
    now[0] += delay
    desk.hire(tools, clock=lambda: now[0], store=left, **given)
    desk.resume(paused, call("charge", amount=5), **options)
    assert desk.shop.log == ["book 1", "charge 5"][: 1 + (delay < 600)]


@pytest.mark.parametrize("lifeline", ["@User", "@Assistant"])
def test_the_engine_hears_a_turn_with_no_call(desk, open_engine, lifeline):
    source = f'invariant i at Assistant: event == "charge" -> not {lifeline}(once text == "Stop.")'
    engine = open_engine(*desk.shop.tools, guards=Guards.parse(source))
    desk.hire(desk.shop.tools, engine=engine)
    desk.turn(*["Stop.", "Fine."][:: 1 if lifeline == "@User" else -1])
    with pytest.raises(Denied):
        engine.run(lambda: desk.shop.charge(5), run="t")


@pytest.mark.parametrize("rule", IN_DOUBT)
def test_a_call_whose_process_died_may_have_succeeded_or_not(desk, rule):
    def book() -> None:
        left.update(desk.store)

    left, guards = {}, Guards.parse(f'invariant i at Assistant: event == "charge" -> {rule}')
    desk.hire([book, desk.shop.bare[0]], guards=guards)
    desk.turn("Go.", call("book"))
    desk.hire([book, desk.shop.bare[0]], guards=guards, store=left)
    desk.turn("Well?", call("charge", amount=5))
    assert bool(desk.shop.log) == IN_DOUBT[rule]


@pytest.mark.parametrize("depth", [1, 2])
@pytest.mark.parametrize(
    ("rule", "allowed"),
    [
        ('once event == "book"', True),
        *(
            (f'{sign} @Tool(once (event == "{tool}" and {ending}))', False)
            for sign in ("", "not")
            for tool in ("book", "a0")
            for ending in ("failed", "not failed")
        ),
    ],
)
def test_so_may_each_call_that_was_under_way_inside_it(desk, depth, rule, allowed):
    def book() -> None:
        left.update(desk.store)

    left, guards = {}, Guards.parse(f'invariant i at Assistant: event == "charge" -> {rule}')
    tools, down = nested(desk, [book], depth)
    desk.hire([*tools, desk.shop.bare[0]], guards=guards)
    desk.turn("Go.", *down, call("book"))
    desk.hire([*tools, desk.shop.bare[0]], guards=guards, store=left)
    desk.turn("Well?", call("charge", amount=5))
    assert bool(desk.shop.log) == allowed


def test_a_prompt_that_a_stuck_run_cannot_hear_stops_the_agent(desk, open_engine):
    @irreversible("post")
    def post() -> None:
        raise TimeoutError

    engine = open_engine(post, *desk.shop.tools, guards=YES)
    with pytest.raises(Stuck):
        engine.run(post, run="t")
    desk.hire(desk.shop.tools, engine=engine)
    with pytest.raises(Aborted, match="stuck"):
        desk.turn("Stop.")
