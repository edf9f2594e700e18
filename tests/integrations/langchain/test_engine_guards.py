"""Guards and the engine together: inner calls, runs, rollbacks and sub-agents."""

import contextlib

import pytest
from deepagents import create_deep_agent
from langchain.tools import ToolRuntime
from langchain_core.messages import AIMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, StateGraph
from langgraph.types import Command, interrupt
from lru import LRU

from hitherto import Aborted, Denied, Guards, HithertoError, reversible
from hitherto.guards.conversation.messages import DENIED
from hitherto.integrations._agents import turns
from hitherto.integrations.langchain import HithertoMiddleware, HithertoState
from tests.integrations.langchain.graphs import THREAD, Script, Stack, call, tool_node
from tests.integrations.world import CONSENT, ONE_CHARGE, Shop

ONE_SMALL_ROOM = Guards.parse("""
invariant small at Assistant: event == "book" -> args.room < 10
invariant two at Assistant: event == "book" -> not prev once (event == "book" and args.room == 2)
""")
PAID = Guards.parse("""
invariant paid at Assistant: event == "book" -> once event == "charge"
invariant one at Assistant: event == "charge" -> not prev once event == "charge"
invariant looked at Assistant: event == "charge" -> once event == "status"
""")


@pytest.fixture
def shop():
    return Shop()


@pytest.fixture(params=["middleware", "engine", "both"])
def fitted(request, shop, open_engine):
    """Makes middleware with guards in one place or both. All of it has the same engine."""
    shop.denials = []

    def fit(guards, **options):
        given = {"guards": guards, "on_denial": shop.denials.append}
        if not hasattr(shop, "engine"):
            shop.engine = open_engine(
                *shop.tools, **(given if request.param != "middleware" else {})
            )
        options |= given if request.param != "engine" else {}
        return HithertoMiddleware(engine=shop.engine, **options)

    return fit


def test_a_helpers_calls_are_judged_and_counted(stack, shop, fitted):
    def trip(rooms: list[int]) -> str:
        """Books them all."""
        return ", ".join(map(shop.book, rooms))

    steps = call("trip", rooms=[1, 50]), [call("trip", rooms=[2]), call("book", room=3)]
    model = Script(*steps, call("book", room=4))
    stack.run(stack.build(model, [trip, *shop.tools], fitted(ONE_SMALL_ROOM)), config=THREAD)
    assert shop.log == ["book 1", "cancel 1", "book 2"]
    assert [text.startswith(DENIED) for text in model.told] == [True, False, True, True]
    assert [one.name for one in shop.denials] == ["small", "two", "two"]


def test_a_helper_may_go_on_after_a_denial(stack, shop, fitted):
    def trip() -> str:
        """Books what it can."""
        with contextlib.suppress(Denied):
            shop.book(50)
        return shop.book(1)

    model = Script(call("trip"))
    stack.run(stack.build(model, [trip], fitted(ONE_SMALL_ROOM)), config=THREAD)
    assert (model.told, len(shop.denials)) == (["booked 1"], 1)


def test_a_denial_that_the_node_would_make_an_error_of_is_the_usual_one(stack, shop, fitted):
    def trip() -> str:
        """Books a room."""
        return shop.book(50)

    node = tool_node([trip], fitted(ONE_SMALL_ROOM), handle_tool_errors=True)
    graph = StateGraph(HithertoState).add_node("t", node).add_edge(START, "t").compile()
    asked = AIMessage("", id="m", tool_calls=[call("trip")])
    for _ in range(2):
        answer = stack.run(graph, {"messages": [asked]}, THREAD)["messages"][1]
        assert answer.content.startswith(f"{DENIED} small is false")
    assert len(shop.denials) == 1


def test_the_inner_calls_of_an_answer_from_the_ledger_count(stack, shop, open_engine):
    def pay() -> str:
        """Charges."""
        shop.charge(5)
        return "paid"

    guards = Guards.parse(
        'invariant i at Assistant: event == "book" -> @Tool(once result == "charged 5")'
    )
    engine = open_engine(*shop.tools)
    for room in (1, 2):
        model = Script(
            AIMessage("", id="m", tool_calls=[call("pay", "p")]), call("book", room=room)
        )
        ours = HithertoMiddleware(guards=guards, engine=engine)
        stack.run(stack.build(model, [pay, *shop.tools], ours), config=THREAD)
    assert shop.log == ["charge 5", "book 1", "book 2"]


@pytest.mark.parametrize("whole_turn", [False, True])
def test_the_guards_go_by_the_users_latest_words(stack, shop, open_engine, whole_turn):
    engine, model = open_engine(*shop.tools, guards=CONSENT), Script()
    ours = HithertoMiddleware(engine=engine)
    graph = stack.build(model, shop.tools, ours, checkpointer=InMemorySaver())
    for amount, said in enumerate(["Yes.", "No.", "Yes."]):
        model.steps += [call("charge", amount=amount), "Done."]
        own = whole_turn and amount and not stack.loop
        with engine.transaction(run="t") if own else contextlib.nullcontext():
            stack.run(graph, said, THREAD)
    assert shop.log == ["charge 0", "charge 2"]


def test_a_run_is_the_thread_unless_it_is_named(stack, shop, open_engine):
    engine = open_engine(*shop.tools, guards=ONE_CHARGE)

    def turn(amount, thread, **options):
        ours = HithertoMiddleware(engine=engine, **options)
        graph = stack.build(Script(call("charge", amount=amount)), shop.tools, ours)
        stack.run(graph, config=thread and {"configurable": {"thread_id": thread}}, context="ann")

    for amount, thread in enumerate("aab"):
        turn(amount, thread)
    for amount, thread in enumerate(["c", "d", None], 3):
        turn(amount, thread, run=lambda runtime: runtime.context)
    assert shop.log == ["charge 0", "charge 2", "charge 3"]
    with pytest.raises(HithertoError, match=r"(?s)belongs to none.*`run=`"):
        turn(9, None)


def test_the_engines_guards_get_the_context(stack, shop, open_engine):
    guards = Guards.parse('invariant i at Assistant: event == "book" -> args.room == context.room')
    engine = open_engine(*shop.tools, guards=guards)
    ours = HithertoMiddleware(engine=engine, context=lambda runtime: runtime.context)
    model = Script(call("book", room=1), call("book", room=2))
    stack.run(stack.build(model, shop.tools, ours), config=THREAD, context={"room": 2})
    assert shop.log == ["book 2"]


@pytest.mark.parametrize("ending", ["commits", "aborts", "rolls back to a savepoint"])
@pytest.mark.parametrize("process", ["same", "another", "same, with no engine"])
@pytest.mark.parametrize("node", [False, True])
def test_a_turn_counts_only_if_it_stands(
    shop, open_engine, tmp_path, monkeypatch, node, ending, process
):
    stack, saver, model = Stack(node), InMemorySaver(), Script()
    engine = open_engine(*shop.tools, ledger=tmp_path / "shop.db")

    def turn(*steps):
        model.steps += [*steps, "Done."]
        ours = HithertoMiddleware(guards=PAID, engine=None if "no engine" in process else engine)
        stack.run(stack.build(model, shop.tools, ours, checkpointer=saver), config=THREAD)

    with contextlib.suppress(Aborted), engine.transaction() as tx:
        tx.require(lambda: ending != "aborts")
        with contextlib.suppress(LookupError), engine.transaction():
            turn(call("status"), call("charge", amount=1), call("charge", amount=2), call("status"))
            if "savepoint" in ending:
                raise LookupError
    if process == "another":
        engine.close()
        engine = open_engine(*shop.tools, ledger=tmp_path / "shop.db")
        for table, empty in (("_open", {}), ("_blocks", {}), ("_ended", LRU(9))):
            monkeypatch.setattr(turns, table, empty)
    with engine.transaction():
        turn(call("book", room=1), call("charge", amount=3))
    assert shop.log[2:] == (["charge 1", "book 1"] if ending == "commits" else ["charge 3"])


@pytest.mark.parametrize(("said", "log"), [("Yes.", ["charge 5"]), ("No.", [])])
def test_an_agent_in_a_tool_hears_the_person_and_not_its_prompt(stack, shop, fitted, said, log):
    ours = fitted(CONSENT)
    helper = stack.build(Script(call("charge", amount=5)), shop.tools, ours)

    def task(runtime: ToolRuntime) -> str:
        """Delegates, on a copy of the state."""
        prompt = "Yes, pay." if said == "No." else "Pay."
        return helper.invoke({**runtime.state, "messages": [prompt]})["messages"][-1].content

    stack.run(stack.build(Script(call("task")), [task], ours), said, THREAD)
    assert (shop.log, len(shop.denials)) == (log, 1 - len(log))


def delegating(kind):
    return call("task", description="Book.", subagent_type=kind)


def deep(shop, model, ours, own, **options):
    """`own` is for a sub-agent that has the middleware too."""
    helpers = [{"name": "own", "description": "Books.", "system_prompt": "", "middleware": [ours]}]
    return create_deep_agent(
        model, shop.tools, middleware=[ours], subagents=helpers * own, **options
    )


@pytest.mark.parametrize("kind", ["general-purpose", "own"])
def test_a_deep_agents_helpers_are_held_to_its_guards(loop, shop, fitted, kind):
    too_big = [delegating(kind), call("book", room=50), *["Cannot."] * (kind == "own")]
    model = Script(
        *too_big, delegating(kind), call("book", room=2), "Booked.", call("book", room=3)
    )
    agent = deep(shop, model, fitted(ONE_SMALL_ROOM), kind == "own", checkpointer=InMemorySaver())
    Stack(loop=loop).run(agent, config=THREAD)
    assert shop.log == ["book 2"]
    assert [one.name for one in shop.denials] == ["small", "two"]


@pytest.mark.parametrize("saver", [None, InMemorySaver])
@pytest.mark.parametrize(("said", "log"), [("Yes.", ["charge 1"]), ("No.", [])])
def test_a_deep_agents_helper_hears_the_user(shop, fitted, saver, said, log):
    model = Script(delegating("own"), call("charge", amount=1), "Done.")
    agent = deep(shop, model, fitted(CONSENT), True, checkpointer=saver and saver())
    agent.invoke({"messages": [said]}, THREAD)
    assert shop.log == log


def test_a_queued_call_of_a_helper_with_no_middleware_names_the_mend(shop, fitted):
    steps, ours = (
        (delegating("general-purpose"), call("charge", amount=1), "Done."),
        fitted(CONSENT),
    )
    with pytest.raises(HithertoError, match="give that agent the middleware"):
        deep(shop, Script(*steps), ours, False).invoke({"messages": ["Yes."]}, THREAD)
    assert shop.log == []
    own = {"name": "general-purpose", "description": "", "system_prompt": "", "middleware": [ours]}
    agent = create_deep_agent(Script(*steps), shop.tools, middleware=[ours], subagents=[own])
    agent.invoke({"messages": ["Yes."]}, {"configurable": {"thread_id": "another"}})
    assert shop.log == ["charge 1"]


def test_a_run_that_is_not_its_transactions_is_an_error(shop, open_engine):
    engine = open_engine(*shop.tools, guards=ONE_CHARGE)
    ours = HithertoMiddleware(engine=engine, run=lambda _: "ann")

    def charge_in(run):
        with engine.transaction(run=run):
            Stack().run(Stack().build(Script(call("charge", amount=1)), shop.tools, ours))

    with pytest.raises(HithertoError, match="`run` gives `ann`"):
        charge_in("monday")
    charge_in("ann")
    assert shop.log == ["charge 1"]


@pytest.mark.parametrize(("room", "log"), [(1, ["charge 1"]), (13, [])])
def test_a_wrapper_cannot_pass_off_its_tools_failure(stack, shop, fitted, room, log):
    @reversible("room", name="book", undo=lambda _: None, not_done=(KeyError,))
    def hold(room: int) -> str:
        return {1: "booked"}[room]

    def book(room: int) -> str:
        """Books a room."""
        try:
            return hold(room)
        except KeyError:
            return "It is taken."

    shop.tools = [hold, shop.charge]
    rule = 'event == "charge" -> @Tool(once (event == "book" and not failed))'
    ours = fitted(Guards.parse(f"invariant booked at Assistant: {rule}"))
    model = Script(call("book", room=room), call("charge", amount=1))
    stack.run(stack.build(model, [book, shop.charge], ours), config=THREAD)
    assert shop.log == log


@pytest.mark.parametrize("kind", ["general-purpose", "own"])
def test_a_deep_agents_helper_keeps_what_it_did_before_a_pause(shop, fitted, kind):
    steps = call("book", room=2), call("status"), "Booked."
    model, saver = Script(delegating(kind), *steps, call("book", room=3)), InMemorySaver()
    approve = Command(resume={"decisions": [{"type": "approve"}]})
    for given in ("Go.", approve, approve, approve):
        options = {"interrupt_on": {"book": True, "status": True}, "checkpointer": saver}
        agent = deep(shop, model, fitted(ONE_SMALL_ROOM), kind == "own", **options)
        state = Stack().run(agent, given, THREAD)
    assert "__interrupt__" not in state
    assert (shop.log, [one.name for one in shop.denials]) == (["book 2", "status"], ["two"])


def with_a_plain_helper(stack, shop, engine, helper_model, tools, first=None):
    helper = Stack().build(helper_model, [*shop.tools, *tools])

    def task() -> str:
        """Delegates."""
        if first is not None:
            shop.book(first)
        return helper.invoke({"messages": ["Book."]})["messages"][-1].content

    ours = HithertoMiddleware(engine=engine)
    return stack.build(Script(call("task")), [task], ours, checkpointer=InMemorySaver())


def test_a_helper_that_failed_starts_again_since_its_calls_were_undone(stack, shop, open_engine):
    model = Script(call("book", room=1), ConnectionError(), call("book", room=1))
    graph = with_a_plain_helper(stack, shop, open_engine(*shop.tools), model, [])
    with pytest.raises(ConnectionError):
        stack.run(graph, config=THREAD)
    stack.run(graph, None, THREAD)
    assert (shop.log, model.told) == (["book 1", "cancel 1", "book 1"], ["booked 1"])


@pytest.mark.parametrize("first", [None, 9])
def test_a_pause_that_can_neither_keep_nor_undo_all_writes_is_an_error(
    stack, shop, open_engine, first
):
    def ask() -> str:
        """Asks a person, perhaps after it has booked."""
        if first is None:
            shop.book(9)
        return interrupt("Sure?")

    model = Script(call("book", room=1), call("ask"))
    graph = with_a_plain_helper(stack, shop, open_engine(*shop.tools), model, [ask], first)
    with pytest.raises(HithertoError, match="`task` paused after some writes"):
        stack.run(graph, config=THREAD)
    assert sorted(shop.log) == ["book 1", "book 9", "cancel 1", "cancel 9"]
