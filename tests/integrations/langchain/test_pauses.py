"""Runs that pause for a person, and are resumed by another process."""

import threading

import pytest
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command, interrupt

from hitherto import Aborted, Guards
from hitherto.integrations.langchain import HithertoMiddleware
from tests.integrations.langchain.graphs import THREAD, Script, Stack, call
from tests.integrations.world import ONE_CHARGE, Shop

SMALL = Guards.parse('invariant small at Assistant: event == "pay" -> args.amount <= context.most')


def answer_all(stack, graph, decide, **options):
    """Each question is put to a new graph, as in another process. Gives the questions."""
    asked, given = [], "Go."
    while questions := stack.run(graph(), given, THREAD, **options).get("__interrupt__"):
        asked.append(questions[0].value)
        assert len(asked) < 10
        given = Command(resume={questions[0].id: decide(asked[-1])})
        given = given if len(asked) % 2 or len(questions) > 1 else Command(resume=decide(asked[-1]))
    return asked


@pytest.mark.parametrize("parallel", [(), ["pay"]])
@pytest.mark.parametrize("settled", [False, True])
@pytest.mark.parametrize("durability", ["async", "exit"])
def test_each_answer_goes_to_the_call_that_asked(stack, open_engine, settled, parallel, durability):
    shop, saver = Shop(), InMemorySaver()
    charge = shop.charge if settled else shop.bare[0]

    def pay(amount: int) -> str:
        """Asks twice, and then pays."""
        agreed = interrupt(amount) == f"yes {amount}" and interrupt(amount) == f"yes {amount}"
        return charge(amount) if agreed else "declined"

    model = Script([call("pay", amount=n) for n in (5, 900, 6)])
    options = {"engine": open_engine(*shop.tools)} if settled else {"guards": ONE_CHARGE}

    def graph():
        ours = HithertoMiddleware(**options, parallel=parallel)
        return stack.build(model, [pay], ours, checkpointer=saver)

    asked = answer_all(
        stack, graph, lambda n: f"yes {n}" if n < 10 else "no", durability=durability
    )
    assert sorted(asked) == [5, 5, 6, 6, 900]
    assert (sorted(shop.log), model.told) == (
        ["charge 5", "charge 6"],
        ["charged 5", "declined", "charged 6"],
    )


@pytest.mark.parametrize("nested", [False, True])
def test_the_yes_for_a_call_that_is_then_denied_goes_to_no_other(stack, nested):
    shop, limits = Shop(), iter([10, 3, 3])
    inner = StateGraph(dict).add_node("ask", lambda s: {"said": interrupt(s["amount"])})
    inner = inner.add_edge(START, "ask").compile()

    def pay(amount: int) -> str:
        """Asks, and then pays."""
        said = inner.invoke({"amount": amount})["said"] if nested else interrupt(amount)
        return shop.bare[0](amount) if said == "yes" else "declined"

    model, saver = Script([call("pay", amount=5), call("pay", amount=2)]), InMemorySaver()
    asked = []
    for given in ("Go.", Command(resume="yes"), Command(resume="no")):
        context = {"most": next(limits)}
        ours = HithertoMiddleware(guards=SMALL, context=lambda _, context=context: context)
        state = stack.run(stack.build(model, [pay], ours, checkpointer=saver), given, THREAD)
        asked += [one.value for one in state.get("__interrupt__", ())]
    assert (asked, shop.log, model.told[1]) == ([5, 2], [], "declined")


def test_a_replayed_call_leaves_the_next_one_its_own_inner_graph(stack, open_engine):
    inner = StateGraph(dict).add_node("ask", lambda s: {"said": f"{s['n']}: {interrupt(s['n'])}"})
    inner = inner.add_edge(START, "ask").compile()

    def ask(n: int) -> str:
        """Asks by way of a graph."""
        return inner.invoke({"n": n})["said"]

    model, saver, engine = (
        Script([call("ask", n=1), call("ask", n=2)]),
        InMemorySaver(),
        open_engine(),
    )

    def graph():
        return stack.build(model, [ask], HithertoMiddleware(engine=engine), checkpointer=saver)

    assert answer_all(stack, graph, lambda n: n * 10) == [1, 2]
    assert model.told == ["1: 10", "2: 20"]


@pytest.mark.parametrize(("wanted", "log"), [("1", ["status", "charge 5"]), ("2", ["status"])])
def test_an_approved_call_is_judged_on_an_answer_from_before_the_pause(agent_stack, wanted, log):
    guards = Guards.parse(
        f'invariant i at Assistant: event == "charge" and @Tool(once true) ->'
        f' @Tool.result == "{wanted}"'
    )
    shop, saver = Shop(), InMemorySaver()
    model = Script([call("status"), call("charge", amount=5)])

    def graph():
        others = [HumanInTheLoopMiddleware({"charge": True}, interrupt_mode="per_call")]
        ours = HithertoMiddleware(guards=guards, patience=600)
        return agent_stack.build(model, shop.bare, ours, others=others, checkpointer=saver)

    answer_all(agent_stack, graph, lambda _: {"type": "approve"})
    assert shop.log == log


def test_a_call_that_was_made_counts_though_its_paused_step_is_dropped(stack):
    def ask() -> str:
        """Asks a person."""
        return interrupt("Sure?")

    shop, saver = Shop(), InMemorySaver()
    batch = [call("charge", amount=5), call("ask"), call("book", room=1)]
    model = Script(batch, call("charge", amount=6), call("status"))
    guards = Guards.parse(
        'invariant one at Assistant: event == "charge" -> not prev once event == "charge"\n'
        'invariant made at Assistant: event == "status" -> once event in ["ask", "book"]'
    )
    for given in ("Go.", "Never mind."):
        ours = HithertoMiddleware(guards=guards)
        stack.run(stack.build(model, [ask, *shop.bare], ours, checkpointer=saver), given, THREAD)
    assert shop.log == ["charge 5"]


def turn_with_an_approval(open_engine, pause):
    shop, model = Shop(), Script(call("charge", amount=5), call("book", room=1))
    shop.engine = open_engine(*shop.tools)
    ours, saver = HithertoMiddleware(engine=shop.engine), InMemorySaver()
    if pause == "in the graph round it":
        graph = StateGraph(MessagesState).add_node("agent", Stack().build(model, shop.tools, ours))
        graph.add_node("approve", lambda _: interrupt("Sure?") and None).add_edge(START, "agent")
        return shop, graph.add_edge("agent", "approve").compile(saver)
    if pause == "at a breakpoint":
        options = {"interrupt_after": ["tools"], "checkpointer": saver}
        return shop, Stack(node=True).build(model, shop.tools, ours, **options)
    others = [HumanInTheLoopMiddleware({"book": True}, interrupt_mode=pause)]
    return shop, Stack().build(model, shop.tools, ours, others=others, checkpointer=saver)


@pytest.mark.parametrize(
    "pause", ["batched", "per_call", "at a breakpoint", "in the graph round it"]
)
def test_a_turn_that_ends_paused_does_not_commit(agent_stack, open_engine, pause):
    shop, graph = turn_with_an_approval(open_engine, pause)
    with pytest.raises(Aborted, match="no_agent_is_left_paused"):
        agent_stack.transact(shop.engine, graph, config=THREAD)
    assert "charge 5" not in shop.log


@pytest.mark.parametrize("person", ["approve", "reject"])
def test_a_turn_that_is_resumed_in_its_transaction_commits(open_engine, person):
    shop, graph = turn_with_an_approval(open_engine, "batched")
    with shop.engine.transaction():
        graph.invoke({"messages": ["Go."]}, THREAD)
        graph.invoke(Command(resume={"decisions": [{"type": person}]}), THREAD)
    assert shop.log == [*["book 1"] * (person == "approve"), "charge 5"]


def test_a_pause_beside_a_turns_transaction_does_not_abort_it(open_engine):
    shop, paused = Shop(), threading.Event()
    engine = open_engine(*shop.tools)
    ours = HithertoMiddleware(engine=engine)
    agent = Stack().build(Script(call("charge", amount=5)), shop.tools, ours)

    class Saver(InMemorySaver):
        def put_writes(self, config, writes, *rest):
            super().put_writes(config, writes, *rest)
            if writes[0][0] == "__interrupt__":
                paused.set()

    def turn(state):
        with engine.transaction():
            agent.invoke(state)
            assert paused.wait(60)

    graph = StateGraph(MessagesState).add_node(turn).add_node("ask", lambda _: interrupt("Sure?"))
    compiled = graph.add_edge(START, "turn").add_edge(START, "ask").compile(Saver())
    assert compiled.invoke({"messages": ["Go."]}, THREAD)["__interrupt__"]
    assert shop.log == ["charge 5"]
