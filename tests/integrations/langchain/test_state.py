"""Monitors in a graph's state: checkpoints, trimming, forks and hand-offs."""

import json
from pathlib import Path

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import PIIDetectionError, PIIMiddleware, SummarizationMiddleware
from langchain.tools import ToolRuntime
from langchain_core.messages import (
    AIMessage,
    HumanMessage,
    RemoveMessage,
    ToolMessage,
    messages_from_dict,
    messages_to_dict,
)
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import tools_condition
from langgraph.types import Command

from hitherto import Guards, StampError
from hitherto.guards import wire
from hitherto.guards.conversation.messages import DENIED
from hitherto.integrations.langchain import HithertoMiddleware, HithertoState
from tests.integrations.langchain.graphs import THREAD, Script, Stack, call, tool_node
from tests.integrations.world import CONSENT, ONE_CHARGE, Shop

STORED = json.loads((Path(__file__).parents[1] / "stored_v1.json").read_text())
NO_BOOKING_AFTER = Guards.parse(
    'invariant i at Assistant: event == "book" -> not once event == "charge"'
)


class Thread:
    """Each turn has new middleware, which knows only what the checkpoint holds."""

    def __init__(self, stack, guards, **options):
        self.stack, self.guards, self.options = stack, guards, options
        self.shop, self.model, self.saver = Shop(), Script(), InMemorySaver()

    def turn(self, given, *steps, config=THREAD, **options):
        self.model.steps += steps
        ours = HithertoMiddleware(guards=self.guards, **options)
        self.graph = self.stack.build(
            self.model, self.shop.bare, ours, checkpointer=self.saver, **self.options
        )
        return self.stack.run(self.graph, given, config)

    def trim(self, keep):
        messages = self.graph.get_state(THREAD).values["messages"]
        gone = [RemoveMessage(one.id) for one in messages[: len(messages) - keep]]
        self.graph.update_state(THREAD, {"messages": gone}, "tools" if keep == 0 else None)

    def before(self, node):
        """The checkpoints before each run of a node, earliest first."""
        return [one for one in self.graph.get_state_history(THREAD) if one.next == (node,)][::-1]


def test_monitors_remember_what_was_trimmed(stack):
    thread = Thread(stack, ONE_CHARGE)
    thread.turn("Go.", call("charge", amount=5), call("status"))
    thread.trim(keep=3)
    thread.turn("Again.", call("charge", amount=6))
    assert thread.shop.log == ["charge 5", "status"]
    assert "charged 5" not in thread.model.told


@pytest.mark.parametrize("keep", [0, 1, 2])
@pytest.mark.parametrize("durability", ["async", "sync"])
def test_a_whole_turn_may_be_removed(stack, keep, durability):
    thread = Thread(stack, ONE_CHARGE)
    thread.turn("Go.", call("charge", amount=5))
    thread.trim(keep)
    thread.model.steps += [call("charge", amount=6), call("status")]
    stack.run(thread.graph, "Again.", THREAD, durability=durability)
    assert thread.shop.log == ["charge 5", "status"]


def trimming(shop, model, gone, guards):
    """A graph that removes the `gone` messages as soon as the tools have answered."""
    graph = StateGraph(HithertoState)
    graph.add_node("model", lambda state: {"messages": [model.invoke(state["messages"])]})
    graph.add_node("tools", tool_node(shop.bare, HithertoMiddleware(guards=guards)))
    graph.add_node(
        "trim", lambda s: {"messages": [RemoveMessage(m.id) for m in s["messages"][gone:]]}
    )
    graph.add_edge(START, "model").add_conditional_edges("model", tools_condition)
    return graph.add_edge("tools", "trim").add_edge("trim", "model")


@pytest.mark.parametrize("gone", [-1, -2])
def test_an_answer_that_is_removed_unread_is_fetched_or_stops_the_run(agent_stack, gone):
    guards = Guards.parse('invariant i at Assistant: event == "charge" -> @Tool.result == "1"')

    def run(saver):
        charges = [call("charge", amount=n) for n in (5, 6)]
        shop, model = Shop(), Script(call("status"), charges[0], call("status"), charges[1])
        graph = trimming(shop, model, gone, guards).compile(saver)
        agent_stack.run(graph, config=THREAD)
        return shop.log

    assert run(InMemorySaver()) == ["status", "charge 5", "status"]
    with pytest.raises(StampError, match="removed before they were read"):
        run(None)


def test_a_prompt_that_is_withdrawn_was_never_said(agent_stack):
    guards = Guards.parse(
        'invariant i at Assistant: event == "charge" -> not @User(once text matches "@")'
    )
    thread = Thread(agent_stack, guards, others=[PIIMiddleware("email", strategy="block")])
    thread.turn("Hello.")
    with pytest.raises(PIIDetectionError):
        thread.turn({"messages": [HumanMessage("ann@example.org", id="bad")]})
    thread.graph.update_state(THREAD, {"messages": [RemoveMessage("bad")]})
    thread.turn("Go.", call("charge", amount=5))
    assert thread.shop.log == ["charge 5"]


@pytest.mark.parametrize("keep", [1, 2])
def test_a_graph_round_it_that_keeps_only_messages_may_trim_them(stack, keep):
    shop, steps = Shop(), [[call("charge", amount=n), "Paid."] for n in range(3)]
    model = Script(*(step for turn in steps for step in turn))
    graph = StateGraph(MessagesState)
    graph.add_node(
        "trim", lambda s: {"messages": [RemoveMessage(m.id) for m in s["messages"][:-keep]]}
    )
    graph.add_node("agent", stack.build(model, shop.bare, HithertoMiddleware(guards=ONE_CHARGE)))
    compiled = graph.add_edge(START, "trim").add_edge("trim", "agent").compile(InMemorySaver())
    for _ in steps:
        stack.run(compiled, config=THREAD)
    assert shop.log == ["charge 0"]


def test_an_application_that_keeps_only_messages_may_trim_them(agent_stack):
    shop, model, kept = Shop(), Script(), []
    graph = agent_stack.build(model, shop.bare, HithertoMiddleware(guards=ONE_CHARGE))
    for amount in range(4):
        model.steps += [call("charge", amount=amount), "Paid."]
        said = agent_stack.run(graph, {"messages": [*kept, "Go."]})["messages"]
        kept = messages_from_dict(json.loads(json.dumps(messages_to_dict(said[-1:]))))
    assert shop.log == ["charge 0"]


def test_an_edited_limit_loses_nothing(stack):
    def guards(limit):
        return Guards.parse(
            f'invariant small at Assistant: event == "book" -> args.room <= {limit}\n'
            'invariant one at Assistant: event == "charge" -> not prev once event == "charge"'
        )

    thread = Thread(stack, guards(1))
    thread.turn("Go.", call("charge", amount=5), call("status"), call("status"))
    thread.trim(keep=3)
    thread.guards = guards(9)
    thread.turn("Again.", call("charge", amount=6), call("book", room=7))
    assert thread.shop.log == ["charge 5", "status", "status", "book 7"]


def test_a_graph_that_trims_reads_first(agent_stack):
    shop, ours = Shop(), HithertoMiddleware(guards=ONE_CHARGE)
    model = Script(call("charge", amount=5), "Paid.", call("charge", amount=6))
    graph = StateGraph(HithertoState).add_node("read", ours.before_agent)
    graph.add_node(
        "trim", lambda s: {"messages": [RemoveMessage(m.id) for m in s["messages"][:-1]]}
    )
    graph.add_node("agent", Stack(node=True).build(model, shop.bare, ours))
    graph.add_edge(START, "read").add_edge("read", "trim").add_edge("trim", "agent")
    compiled = graph.compile(InMemorySaver())
    for prompt in ("Go.", "Again."):
        agent_stack.run(compiled, prompt, THREAD)
    assert shop.log == ["charge 5"]
    assert [text[: len(DENIED)] for text in model.told] == [DENIED]


def summariser():
    summaries = Script(*["The user said yes."] * 20)
    return SummarizationMiddleware(summaries, trigger=("messages", 3), keep=("messages", 1))


def test_monitors_outlive_summaries(agent_stack):
    thread = Thread(agent_stack, ONE_CHARGE, others=[summariser()])
    thread.turn("Go.", call("charge", amount=5), call("status"), call("status"))
    thread.turn("Hello.")
    thread.turn("Hello again.")
    state = thread.turn("Again.", call("charge", amount=6))
    assert thread.shop.log == ["charge 5", "status", "status"]
    assert len(state["messages"]) == 4


def test_a_summary_is_not_the_user_speaking(agent_stack):
    thread = Thread(agent_stack, CONSENT, others=[summariser()])
    thread.turn("No.", call("status"), call("status"), call("charge", amount=5))
    assert "said yes" in thread.model.shown[-1][0].content
    assert thread.shop.log == ["status", "status"]


def test_a_prompt_that_is_redacted_is_no_edit(agent_stack):
    thread = Thread(agent_stack, CONSENT, others=[PIIMiddleware("email"), summariser()])
    thread.turn("Hello.", call("status"), call("status"))
    thread.turn("Yes, I am ann@example.com.", call("status"), call("charge", amount=5))
    assert thread.shop.log[-1] == "charge 5"


def test_changed_guards_read_the_history_again(stack):
    thread = Thread(stack, CONSENT)
    thread.turn("Yes.", call("charge", amount=5), call("status"))
    thread.guards = NO_BOOKING_AFTER
    thread.turn("More.", call("book", room=1))
    assert thread.shop.log == ["charge 5", "status"]
    thread.trim(keep=3)
    thread.guards = ONE_CHARGE
    with pytest.raises(StampError, match="the guards have changed"):
        thread.turn("Again.", call("charge", amount=6))
    thread.turn(None, reread=True)
    assert thread.shop.log[-1] == "charge 6"


def test_a_fork_is_a_new_run(stack, open_engine):
    """It has its own events and effects from there on, even if the model says just the same."""
    shop, same = Shop(), call("charge", "c", amount=5)
    model = Script(call("status"), same, "Done.", same, "Done.", same)
    ours = HithertoMiddleware(guards=ONE_CHARGE, engine=open_engine(*shop.tools))
    graph = stack.build(model, shop.tools, ours, checkpointer=InMemorySaver())
    stack.run(graph, config=THREAD)
    latest, *earlier = graph.get_state_history(THREAD)
    stack.run(graph, None, [one for one in earlier if one.next == ("model",)][1].config)
    assert shop.log == ["status", "charge 5", "charge 5"]
    stack.run(graph, "Again.", latest.config)
    assert len(shop.log) == 3
    assert model.told[-1].startswith(DENIED)


@pytest.mark.parametrize("calls_before", [0, 1])
def test_a_fork_that_edits_the_users_message_is_judged_on_the_new_text(stack, calls_before):
    thread = Thread(stack, CONSENT)
    thread.turn("Yes.", call("status"), call("charge", amount=5))
    point = thread.before("model")[calls_before]
    edit = HumanMessage("No.", id=point.values["messages"][0].id)
    fork = thread.graph.update_state(
        point.config, {"messages": [edit]}, "tools" if calls_before else None
    )
    thread.turn(None, call("charge", amount=6), config=fork)
    assert thread.shop.log == ["status", "charge 5"]
    assert '@User.text = "No."' in thread.model.told[-1]


TEAM = Guards.parse("""
invariant checked at Cashier: event == "charge" -> @Clerk(once event == "status")
invariant not_the_clerk at Clerk: event != "charge"
""")


def team(stack, clerk_steps, passing):
    def hand_off(runtime: ToolRuntime) -> Command:
        """Hands the customer to the cashier."""
        history = runtime.state["messages"]
        passed = {"all": history, "call": history[-1:], "nothing": []}[passing]
        answer = [ToolMessage("over", tool_call_id=runtime.tool_call_id)] if passed else []
        return Command(goto="Cashier", graph=Command.PARENT, update={"messages": passed + answer})

    shop, cashier = Shop(), Script(call("charge", amount=5))
    graph = StateGraph(HithertoState)
    for name, model in (("Clerk", Script(*clerk_steps)), ("Cashier", cashier)):
        ours = HithertoMiddleware(guards=TEAM, lifeline=name)
        graph.add_node(name, stack.build(model, [*shop.bare, hand_off], ours, name=name))
    graph.add_edge(START, "Clerk")
    return shop, cashier, graph


@pytest.mark.parametrize("passing", ["all", "call", "nothing"])
@pytest.mark.parametrize("checks", [False, True])
def test_what_an_agent_knows_survives_a_hand_off(stack, passing, checks):
    steps = [call("charge", amount=1), *[call("status")] * checks, call("hand_off")]
    shop, cashier, graph = team(stack, steps, passing)
    stack.run(graph.compile(InMemorySaver()), config=THREAD)
    assert shop.log == ["status", "charge 5"] * checks
    assert ("checked is false at Cashier" in cashier.told[-1]) is not checks


@pytest.mark.parametrize("checks", [False, True])
def test_what_an_agent_knows_follows_an_edge(stack, checks):
    shop, _, graph = team(stack, [call("status")] * checks, "all")
    graph.add_edge("Clerk", "Cashier")
    stack.run(graph.compile())
    assert shop.log == ["status", "charge 5"] * checks


def test_agents_that_ran_side_by_side_are_all_heard(agent_stack):
    guards = Guards.parse(
        'invariant both at C: event == "charge" ->'
        ' @A(once event == "status") and @B(once event == "book")'
    )
    shop, graph = Shop(), StateGraph(HithertoState)
    for name, step in (
        ("A", call("status")),
        ("B", call("book", room=1)),
        ("C", call("charge", amount=5)),
    ):
        ours = HithertoMiddleware(guards=guards, lifeline=name)
        graph.add_node(name, create_agent(Script(step), shop.bare, middleware=[ours], name=name))
    graph.add_edge(START, "A").add_edge(START, "B").add_edge(["A", "B"], "C")
    agent_stack.run(graph.compile())
    assert shop.log[-1] == "charge 5"


def after_a_charge():
    """The end of the history that the stored monitors were saved with. It shows no charge."""
    asked = AIMessage("", id="m4", tool_calls=[call("status", "c2")])
    return [asked, ToolMessage("1", tool_call_id="c2", id="m5"), HumanMessage("Again.")]


def test_the_first_format_is_still_read(stack):
    shop, model = Shop(), Script(call("charge", amount=6))
    graph = stack.build(model, shop.bare, HithertoMiddleware(guards=ONE_CHARGE))
    state = stack.run(graph, {"messages": after_a_charge(), "hitherto": STORED["langchain"]})
    assert "one_charge is false at Assistant #7" in model.told[-1]
    assert json.loads(json.dumps(state["hitherto"])) == state["hitherto"]
    assert state["hitherto"]["version"] == 2


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ({"version": 3}, "format version 3, and this release reads 2"),
        ({"place": "three"}, "damaged"),
        ({"monitors": {"Assistant": "hm1.junk"}}, "damaged"),
    ],
)
def test_monitors_that_cannot_be_read_stop_the_run(stack, change, complaint):
    shop = Shop()
    ours = HithertoMiddleware(guards=ONE_CHARGE)
    graph = stack.build(Script(call("charge", amount=6)), shop.bare, ours)
    with pytest.raises(StampError, match=complaint):
        stack.run(graph, {"messages": after_a_charge(), "hitherto": STORED["langchain"] | change})
    assert shop.log == []


def test_the_first_keys_and_answers_are_still_read(stack, open_engine):
    shop, model = Shop(), Script(after_a_charge()[0])
    engine, (key, answer) = open_engine(*shop.tools), STORED["langchain call"]
    engine.run(lambda: answer, key=key)
    stack.run(stack.build(model, shop.tools, HithertoMiddleware(engine=engine)), config=THREAD)
    assert (shop.log, model.told) == ([], ["1"])


TABLE = """
let listed = @Tool(event == "rooms") and event == ""
keep known[n] at Assistant = true for n in @Tool.result_json when listed
keep booked[args.room] at Assistant within 1h += 1 when event == "book"
invariant free at Assistant: event == "book" -> args.room in known and booked[args.room] == 1
"""


@pytest.mark.parametrize("edit", ["", 'invariant more at Assistant: event != "mail"'])
def test_a_large_table_is_written_out_once_a_turn(agent_stack, monkeypatch, edit):
    def rooms() -> list[int]:
        """Lists the rooms."""
        return list(range(900))

    thread, written, save = Thread(agent_stack, Guards.parse(TABLE)), [], wire.save
    thread.shop.bare.append(rooms)
    thread.turn("Go.", call("rooms"), call("status"))
    monkeypatch.setattr(wire, "save", lambda *all_: written.append(all_[1].lifeline) or save(*all_))
    with pytest.raises(ConnectionError):
        thread.turn("Go.", *(call("book", room=n) for n in (1, 2, 3, 1, 4)), ConnectionError())
    assert written.count("Assistant") == 1
    thread.guards = Guards.parse(TABLE + edit)
    thread.turn(None, *(call("book", room=n) for n in (2, 4, 900, 5)))
    assert thread.shop.log == ["status", *(f"book {n}" for n in range(1, 6))]
    assert "steps" not in thread.graph.get_state(THREAD).values["hitherto"]
