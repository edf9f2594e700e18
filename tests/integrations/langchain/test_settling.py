"""LangGraph's tool calls as transactions."""

import asyncio
import subprocess
import sys
import threading

import pytest
from langchain.tools import ToolRuntime, tool
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, StateGraph
from langgraph.types import Command, interrupt

from hitherto import Aborted, HithertoError, Transaction, irreversible, reads
from hitherto.integrations._agents.status_messages import OUT_OF_TURN, PROVISIONAL, RESULT_LOST
from hitherto.integrations.langchain import HithertoMiddleware, HithertoState
from hitherto.integrations.langchain.calls import NodeCall
from hitherto_spec import limits
from tests.integrations.langchain import mortal
from tests.integrations.langchain.graphs import THREAD, Script, Stack, call, tool_node
from tests.integrations.world import CONSENT, Shop
from tests.support import ROOT


@pytest.fixture
def shop():
    return Shop()


@pytest.fixture
def ours(shop, open_engine):
    shop.engine = open_engine(*shop.tools, shop.mail)
    return HithertoMiddleware(engine=shop.engine)


def replay(stack, graph):
    """Runs the thread again from before its first tool call."""
    first = [one for one in graph.get_state_history(THREAD) if "tools" in one.next][-1]
    return stack.run(graph, None, first.config)


def test_the_model_gets_results_and_a_replay_repeats_nothing(stack, shop, ours):
    calls = [
        call("book", room=1),
        call("charge", amount=5),
        call("charge", amount=5),
        call("status"),
    ]
    calls += [call("mail", to="ann")] * bool(stack.loop)
    model = Script(calls)
    graph = stack.build(model, [*shop.tools, shop.mail], ours, checkpointer=InMemorySaver())
    log = ["book 1", "charge 5", "charge 5", "status", "mail ann"][: len(calls)]
    told = ["booked 1", "charged 5", "charged 5", "1", '{"sent": "ann"}'][: len(calls)]
    stack.run(graph, config=THREAD)
    assert (shop.log, model.told) == (log, told)
    replay(stack, graph)
    assert (shop.log, model.told, len(model.shown)) == (log, told, 3)


@pytest.mark.parametrize("threads", [("a", "b"), (None, None)])
def test_other_threads_and_runs_have_other_keys(stack, shop, ours, threads):
    """Even if a cache gives both the very same message."""
    for thread in threads:
        cached = AIMessage("", id="cached", tool_calls=[call("charge", "c", amount=5)])
        config = thread and {"configurable": {"thread_id": thread}}
        stack.run(stack.build(Script(cached), shop.tools, ours), config=config)
    assert shop.log == ["charge 5"] * 2


def test_rich_answers_are_replayed(stack, shop, ours):
    @tool(response_format="content_and_artifact")
    def report(config: RunnableConfig):
        """Gives an artifact."""
        shop.book(1)
        return "report", {"thread": config["configurable"]["thread_id"], "data": b"\xff"}

    def note(runtime: ToolRuntime) -> Command:
        """Updates the state."""
        shop.book(2)
        return Command(
            update={"messages": [ToolMessage("noted", tool_call_id=runtime.tool_call_id)]}
        )

    model = Script([call("report"), call("note")])
    graph = stack.build(model, [report, note], ours, checkpointer=InMemorySaver())
    for state in (stack.run(graph, config=THREAD), replay(stack, graph)):
        assert state["messages"][2].artifact == {"thread": "t", "data": b"\xff"}
        assert (model.told, shop.log) == (["report", "noted"], ["book 1", "book 2"])


def test_a_retrys_new_call_id_gets_the_rich_answer(agent_stack, shop, ours):
    @tool(response_format="content_and_artifact")
    def pay():
        """Gives an artifact."""
        shop.charge(5)
        return "paid", [1]

    model = Script(call("pay", "a"), ConnectionError(), call("pay", "b"))
    agent = agent_stack.build(model, [pay], ours)
    graph = agent_stack.as_step(lambda invoke, state: invoke(agent, state)).compile()
    answer = agent_stack.run(graph)["messages"][2]
    assert (shop.log, answer.tool_call_id, answer.artifact) == (["charge 5"], "b", [1])


@pytest.mark.parametrize("declared", [False, True])
def test_a_step_that_polls_an_agent_gets_fresh_answers(agent_stack, shop, ours, declared):
    model = Script(call("status"), "Not yet.", call("status"))
    agent = agent_stack.build(model, shop.tools if declared else shop.bare, ours)

    async def poll(invoke, state):
        await invoke(agent, state)
        return await invoke(agent, state)

    agent_stack.run(agent_stack.as_step(poll).compile())
    assert model.told == ["2"]


def test_an_answer_that_cannot_be_stored_still_uses_up_the_key(stack, shop, ours):
    @tool(response_format="content_and_artifact")
    def pay():
        """Gives an artifact that has no stored form."""
        shop.charge(5)
        return "paid", threading.Lock()

    asked = AIMessage("", id="m", tool_calls=[call("pay")])
    node = tool_node([pay], ours)
    graph = StateGraph(HithertoState).add_node("t", node).add_edge(START, "t").compile()
    told = [stack.run(graph, {"messages": [asked]})["messages"][1].content for _ in range(2)]
    assert (shop.log, told) == (["charge 5"], ["paid", RESULT_LOST])


def test_an_answer_that_is_too_large_to_store_is_not_encoded(shop, ours, monkeypatch):
    @tool(response_format="content_and_artifact")
    def pay():
        """Gives a large artifact."""
        shop.charge(5)
        return "paid", bytes(limits.STORED_CHARACTERS)

    encoded = []
    monkeypatch.setattr(NodeCall, "store", lambda _, answer: encoded.append(answer))
    asked = AIMessage("", id="m", tool_calls=[call("pay")])
    node = tool_node([pay], ours)
    graph = StateGraph(HithertoState).add_node("t", node).add_edge(START, "t").compile()
    told = [graph.invoke({"messages": [asked]})["messages"][1].content for _ in range(2)]
    assert (shop.log, told, len(encoded)) == (["charge 5"], ["paid", RESULT_LOST], 0)


def test_an_error_that_becomes_an_answer_still_rolls_back(stack, shop, ours):
    def trip() -> str:
        """Books and pays, and then fails."""
        shop.book(1), shop.charge(5)
        raise LookupError("no flight")

    node = tool_node([trip], ours, handle_tool_errors=True)
    graph = StateGraph(HithertoState).add_node("t", node).add_edge(START, "t").compile()
    state = stack.run(graph, {"messages": [AIMessage("", tool_calls=[call("trip")])]})
    assert "no flight" in state["messages"][1].content
    assert shop.log == ["book 1", "cancel 1"]


def test_a_gate_in_a_tool_is_explained_to_the_model(stack, shop, ours):
    def pay() -> str:
        """Pays, if a gate agrees."""
        shop.charge(5)
        Transaction.current().require(lambda: False)
        return "paid"

    model = Script(call("pay"))
    stack.run(stack.build(model, [pay], ours))
    assert shop.log == []
    assert "rolled back" in model.told[0]


def test_a_pause_rolls_back_and_holds_the_later_calls(stack, shop, ours):
    def confirm() -> str:
        """Books, and asks a person."""
        shop.book(1)
        return interrupt("Keep it?")

    model = Script([call("status"), call("confirm"), call("charge", amount=5)])
    graph = stack.build(model, [confirm, *shop.tools], ours, checkpointer=InMemorySaver())
    paused = stack.run(graph, config=THREAD)
    assert [one.value for one in paused["__interrupt__"]] == ["Keep it?"]
    assert shop.log == ["status", "book 1", "cancel 1"]
    stack.run(graph, Command(resume="kept"), THREAD)
    assert shop.log[3:] == ["book 1", "charge 5"]
    assert model.told == ["1", "kept", "charged 5"]


def test_a_run_that_failed_in_mid_batch_goes_on_in_order(stack, shop, ours):
    faults = [ConnectionError()]

    def flaky() -> str:
        """Fails once."""
        if faults:
            raise faults.pop()
        return shop.book(2)

    model = Script([call("book", room=1), call("flaky"), call("charge", amount=5)])
    graph = stack.build(model, [flaky, *shop.tools], ours, checkpointer=InMemorySaver())
    with pytest.raises(ConnectionError):
        stack.run(graph, config=THREAD)
    assert shop.log == ["book 1"]
    stack.run(graph, None, THREAD)
    assert model.told[:2] == ["booked 1", "booked 2"]
    # The framework may or may not have kept the refusal that the last call got at first.
    assert (shop.log[1:], model.told[2]) in [
        (["book 2", "charge 5"], "charged 5"),
        (["book 2"], OUT_OF_TURN),
    ]


def test_reads_overlap(stack, open_engine):
    both = threading.Barrier(2)

    @reads("shelf")
    def look(n: int) -> int:
        """Looks."""
        both.wait(60)
        return n

    model = Script([call("look", n=1), call("look", n=2)])
    stack.run(stack.build(model, [look], HithertoMiddleware(engine=open_engine(look))))
    assert model.told == ["1", "2"]


def test_in_a_callers_transaction_the_model_is_told_what_is_not_final(stack, shop, ours):
    def checkout() -> str:
        """Books and pays."""
        shop.book(2), shop.charge(7)
        return "All done."

    model = Script(
        [call("book", room=1), call("charge", amount=5)], call("checkout"), call("status")
    )
    stack.transact(shop.engine, stack.build(model, [checkout, *shop.tools], ours))
    queued = (
        "Queued, and not done yet: `charge`. "
        "It will be done only if the whole transaction commits. Do not repeat it."
    )
    assert model.told == [
        f"booked 1\n{PROVISIONAL}",
        queued,
        f"All done.\n{queued}\n{PROVISIONAL}",
        "1",
    ]
    assert shop.log == ["book 1", "book 2", "status", "charge 5", "charge 7"]


def test_a_retry_within_a_callers_transaction_queues_once(stack, shop, ours):
    model = Script(call("charge", amount=5), ConnectionError(), call("charge", amount=5))
    agent = stack.build(model, shop.tools, ours)
    stack.transact(shop.engine, stack.as_step(lambda invoke, state: invoke(agent, state)).compile())
    assert shop.log == ["charge 5"]


def test_a_tool_cannot_pause_a_callers_transaction(stack, shop, ours):
    def ask() -> str:
        """Asks a person."""
        return interrupt("Sure?")

    model = Script([call("charge", amount=5), call("ask")])
    graph = stack.build(model, [ask, *shop.tools], ours, checkpointer=InMemorySaver())
    with pytest.raises(Aborted, match="a tool paused the run"):
        stack.transact(shop.engine, graph, config=THREAD)
    assert shop.log == []


def test_an_agent_in_a_tool_settles_its_own_calls(stack, shop, ours):
    inner = Script(call("charge", amount=5))
    helper = stack.build(inner, shop.tools, ours)

    def delegate() -> str:
        """Asks a helper."""
        return helper.invoke({"messages": ["Pay."]})["messages"][-1].content

    stack.run(stack.build(Script(call("delegate")), [delegate], ours))
    assert (shop.log, inner.told) == (["charge 5"], ["charged 5"])


def test_a_plain_tool_may_outlast_the_engines_timeout(stack, open_engine):
    engine = open_engine(timeout=0.02)

    def slow() -> str:
        """Takes a while."""
        threading.Event().wait(0.06)
        return "at last"

    model = Script(call("slow"))
    graph = stack.build(
        model, [slow], HithertoMiddleware(engine=engine), checkpointer=InMemorySaver()
    )
    stack.run(graph, config=THREAD)
    assert model.told == ["at last"]


def test_a_plain_release_leaves_the_loop_free(loop, open_engine):
    @irreversible("mail")
    def send() -> str:
        """Waits for the loop."""
        return asyncio.run_coroutine_threadsafe(asyncio.sleep(0, "sent"), loop.get_loop()).result(
            60
        )

    model = Script(call("send"))
    stack = Stack(loop=loop)
    stack.run(stack.build(model, [send], HithertoMiddleware(engine=open_engine(send))))
    assert model.told == ["sent"]


def test_a_call_that_was_made_is_not_denied_in_a_replay(stack, shop, ours):
    model, saver = Script(call("charge", amount=5)), InMemorySaver()
    stack.run(stack.build(model, shop.tools, ours, checkpointer=saver), "No.", THREAD)
    guarded = HithertoMiddleware(guards=CONSENT, engine=shop.engine)
    replay(stack, stack.build(model, shop.tools, guarded, checkpointer=saver))
    assert (shop.log, model.told) == (["charge 5"], ["charged 5"])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "moment", "told"),
    [("agent", "answered", "charged 5"), ("node async", "released", "waits for a person")],
)
def test_a_killed_process_repeats_nothing(tmp_path, kind, moment, told):
    command = [
        sys.executable,
        "-m",
        "tests.integrations.langchain.mortal",
        str(tmp_path),
        kind,
        moment,
    ]
    assert subprocess.run(command, cwd=ROOT).returncode == -9
    assert (tmp_path / "charges").read_text() == "5\n"
    answers = mortal.live(tmp_path, kind, None)
    assert (tmp_path / "charges").read_text() == "5\n"
    assert told in answers[0]
    assert "one_charge is false" in answers[1]


@pytest.mark.parametrize(
    "annotation",
    [ToolRuntime, ToolRuntime[str], ToolRuntime | None, RunnableConfig, "unseen.ToolRuntime[str]"],
)
def test_a_writing_tool_that_takes_the_frameworks_objects_is_refused(open_engine, annotation):
    def pay(amount: int, given: annotation) -> str: ...

    HithertoMiddleware(engine=open_engine(reads("card")(pay)))
    with pytest.raises(
        HithertoError, match=r"(?s)`pay` writes.*a plain function that takes `given`"
    ):
        HithertoMiddleware(engine=open_engine(irreversible("card")(pay)))


@pytest.mark.parametrize(
    ("not_done", "told"),
    [
        (
            OSError,
            "This call failed, and its transaction was rolled back: transaction 1 aborted "
            "(declined): `send` did not happen: OSError: no line.",
        ),
        (
            (),
            "This call is not settled, and waits for a person to settle it: transaction 1 "
            "committed, but is stuck: `send` (call 1) may or may not have happened: OSError: no "
            "line. Do not repeat it. Tell the user just that, and claim no other outcome.",
        ),
    ],
)
def test_the_model_is_told_just_what_is_known_of_a_failed_call(open_engine, not_done, told):
    @irreversible("mail", not_done=not_done)
    def send() -> str:
        """Fails."""
        raise OSError("no line.")

    model = Script(call("send"))
    Stack().run(Stack().build(model, [send], HithertoMiddleware(engine=open_engine(send))))
    assert model.told == [told]
