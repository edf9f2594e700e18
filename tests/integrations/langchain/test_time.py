"""Guards that read the time. Each turn has new middleware and a new engine, as in a new process."""

import time

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.messages import AIMessage, HumanMessage, RemoveMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import tools_condition
from langgraph.types import Command

from hitherto import Engine, Guards, StampError
from hitherto.integrations.langchain import HithertoMiddleware, HithertoState
from tests.integrations.langchain.graphs import THREAD, Script, Stack, call, tool_node
from tests.integrations.world import Shop

BUDGET = """
keep spent at Assistant within 1h += args.amount when event == "charge"
invariant budget at Assistant: event == "charge" -> spent <= 10
"""
RATE = """
keep charges at Assistant within 1m += 1 when event == "charge"
invariant rate at Assistant: event == "charge" -> charges <= 2
"""
YES = """
keep agreed at User = now() when text matches "(?i)yes" and event == "user"
invariant fresh at Assistant: event == "charge" -> now() - @User.agreed <= 5m
"""
UNTIMED = 'invariant other at Assistant: event != "mail"'


class Thread:
    def __init__(self, stack, where, folder, guards):
        self.stack, self.where, self.folder, self.guards = stack, where, folder, guards
        self.shop, self.saver, self.now = Shop(), InMemorySaver(), 1000.0
        self.clock = lambda: self.now
        self.reads_first, self.options, self.others, self.nested = True, {}, [], False

    def build(self, model, ours, **options):
        if not self.stack.node:
            return create_agent(model, self.shop.tools, middleware=[*self.others, ours], **options)
        graph = StateGraph(HithertoState).add_node("tools", tool_node(self.shop.tools, ours))
        graph.add_node("model", lambda state: {"messages": [model.invoke(state["messages"])]})
        if self.reads_first:
            graph.add_node("read", ours.before_agent).add_edge("read", "model")
        graph.add_edge(START, "read" if self.reads_first else "model").add_edge("tools", "model")
        return graph.add_conditional_edges("model", tools_condition).compile(**options)

    def turn(self, given, *amounts, after=0, **options):
        self.now += after
        timed = {"guards": Guards.parse(self.guards), "clock": self.clock}
        on_engine = timed if self.where != "middleware" else {}
        with Engine(self.folder / "ledger", tools=self.shop.tools, **on_engine) as engine:
            own = timed | self.options if self.where != "engine" else {}
            ours = HithertoMiddleware(engine=engine, **own)
            model = Script(*(call("charge", amount=amount) for amount in amounts))
            if self.nested:
                outer = StateGraph(self.nested).add_node("a", self.build(model, ours, **options))
                self.graph = outer.add_edge(START, "a").compile(self.saver)
            else:
                self.graph = self.build(model, ours, checkpointer=self.saver, **options)
            return self.stack.run(self.graph, given, THREAD)

    @property
    def charged(self):
        return [int(line.split()[1]) for line in self.shop.log]


@pytest.fixture(params=["middleware", "engine", "both"])
def where(request):
    return request.param


def test_a_budget_is_freed_as_each_charge_grows_old(stack, where, tmp_path):
    thread = Thread(stack, where, tmp_path, BUDGET)
    thread.turn("Go.", 6)
    thread.turn("Go.", 5, 4, after=3000)
    thread.turn("Go.", 7, 3, after=601)
    assert thread.charged == [6, 4, 3]


def test_a_rate_limit_counts_a_paused_call_when_it_runs(stack, where, tmp_path):
    thread = Thread(stack, where, tmp_path, RATE)
    thread.turn("Go.", 1, interrupt_before=["tools"])
    thread.turn(None, after=600)
    thread.turn("Go.", 2, 3, after=59)
    thread.turn("Go.", 4, 5, after=2)
    assert thread.charged == [1, 2, 4]


@pytest.mark.parametrize(("wait", "charged"), [(300, [1]), (301, [])])
@pytest.mark.parametrize("how", ["turn", "pause"])
def test_a_yes_is_as_old_as_its_arrival(stack, where, tmp_path, how, wait, charged):
    thread = Thread(stack, where, tmp_path, YES)
    if how == "turn":
        thread.turn("Yes.")
        thread.turn("Go on.", 1, after=wait)
    else:
        thread.turn("Yes.", 1, interrupt_before=["tools"])
        thread.turn(None, after=wait)
    assert thread.charged == charged


@pytest.mark.parametrize(("wait", "charged"), [(300, [1]), (301, [])])
def test_a_yes_expires_while_a_person_reviews_the_call(where, tmp_path, wait, charged):
    thread = Thread(Stack(), where, tmp_path, YES)
    thread.others = [HumanInTheLoopMiddleware({"charge": True})]
    thread.turn("Yes.", 1)
    thread.turn(Command(resume={"decisions": [{"type": "approve"}]}), after=wait)
    assert thread.charged == charged


@pytest.mark.parametrize(("wait", "charged"), [(300, [1]), (301, [])])
@pytest.mark.parametrize("state", [MessagesState, HithertoState])
def test_a_yes_keeps_its_age_in_an_abandoned_subgraph(where, tmp_path, state, wait, charged):
    thread = Thread(Stack(), where, tmp_path, YES)
    thread.nested = state
    thread.turn("Hello.")
    thread.turn("Yes.", 9, interrupt_before=["tools"])
    thread.turn("Go on.", 1, after=wait)
    assert thread.charged == charged


@pytest.mark.parametrize(("wait", "charged"), [(300, [1]), (301, [])])
def test_the_messages_alone_carry_the_times(where, tmp_path, wait, charged):
    thread = Thread(Stack(), where, tmp_path, YES)
    thread.saver = None
    said = thread.turn("Yes.")["messages"]
    thread.turn({"messages": [*said, "Go on."]}, 1, after=wait)
    assert thread.charged == charged


@pytest.mark.parametrize("trims", [False, True])
def test_a_history_that_is_read_again_keeps_its_times(stack, tmp_path, trims):
    thread = Thread(stack, "middleware", tmp_path, RATE)
    first = thread.turn("Hello.")["messages"][0]
    thread.turn("Yes.", 6)
    thread.turn("Go.", 4, after=3000)
    if trims:
        thread.graph.update_state(THREAD, {"messages": [RemoveMessage(first.id)]})
    thread.guards, thread.options = YES + BUDGET, {"reread": trims}
    thread.turn("Go.", 1, after=601)
    thread.turn("Yes.", 7, 5)
    assert thread.charged == [6, 4, 5]


def test_a_history_with_no_times_stops_the_run(stack, where, tmp_path):
    thread = Thread(stack, where, tmp_path, YES)
    thread.clock, thread.options = time.time, {"reread": True}
    with pytest.raises(StampError, match="not known when"):
        thread.turn({"messages": [HumanMessage("Yes."), AIMessage("Later."), "Go on."]}, 1)
    assert thread.charged == []


def test_guards_that_begin_to_read_an_injected_clock_stop_the_run(stack, tmp_path):
    thread = Thread(stack, "middleware", tmp_path, UNTIMED)
    thread.turn("Yes.")
    thread.guards = YES
    with pytest.raises(StampError, match="not known when"):
        thread.turn("Go on.", 1, after=9000)
    assert thread.charged == []


def test_a_prompt_that_no_hook_saw_arrive_is_not_dated_by_an_injected_clock(where, tmp_path):
    thread = Thread(Stack(node=True), where, tmp_path, YES)
    thread.reads_first = False
    thread.turn("Yes.", 1, interrupt_before=["tools"])
    with pytest.raises(StampError, match="not known when"):
        thread.turn(None, after=9000)
    assert thread.charged == []


class Backdating(InMemorySaver):
    is_past = False

    def put(self, config, checkpoint, *rest):
        old = {"ts": "2020-01-01T00:00:00+00:00"} if self.is_past else {}
        return super().put(config, checkpoint | old, *rest)


@pytest.mark.parametrize("is_old", [False, True])
def test_checkpoints_date_messages_by_the_systems_clock(stack, where, tmp_path, is_old):
    thread = Thread(stack, where, tmp_path, UNTIMED)
    thread.clock, thread.saver, thread.reads_first = time.time, Backdating(), False
    thread.saver.is_past = is_old
    thread.turn("Yes.")
    thread.guards, thread.saver.is_past = YES.replace("5m", "100d"), False
    thread.turn("Go on.", 1)
    thread.turn("Yes.", 2)
    assert thread.charged == [1, 2][is_old:]


def test_the_engine_hears_a_turn_with_no_call_at_its_end(agent_stack, open_engine):
    shop, now = Shop(), [0.0]
    engine = open_engine(*shop.tools, guards=Guards.parse(YES), clock=lambda: now[0])
    ours, charges = HithertoMiddleware(engine=engine, run=lambda _: "ann"), []
    for now[0], prompt in [(0, "Yes."), (300, "Go on."), (301, "Go on.")]:
        graph = agent_stack.build(Script(*charges), shop.tools, ours)
        agent_stack.run(graph, prompt)
        charges = [call("charge", amount=len(shop.log) + 1)]
    assert shop.log == ["charge 1"]
