"""Calls that may or may not have run. A later one must be allowed both ways."""

import contextlib
import subprocess
import sys
from pathlib import Path

import pytest
from langchain.agents.middleware import HumanInTheLoopMiddleware, ToolCallLimitMiddleware
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command, interrupt
from lru import LRU

from hitherto import Engine, Guards, StampError
from hitherto.guards.conversation.histories import IN_DOUBT
from hitherto.integrations._agents import turns
from hitherto.integrations.langchain import HithertoMiddleware, HithertoState
from tests.integrations.langchain.graphs import THREAD, Script, Stack, call
from tests.integrations.world import Shop

RULES = """
invariant one at Assistant: event == "charge" -> not prev once event == "charge"
invariant paid at Assistant: event == "book" -> once event == "charge"
"""
GUARDS = Guards.parse(RULES)
# What the guards then allow, of a booking, a charge and a look at the status.
RAN, DID_NOT_RUN, UNKNOWN = ["book 1", "status"], ["charge 2", "status"], ["status"]


class Thread:
    """Each turn has new middleware."""

    def __init__(self, stack, guards=GUARDS):
        self.stack, self.guards, self.shop, self.saver = stack, guards, Shop(), InMemorySaver()
        self.engine = self.outer = None

    def build(self, *steps, **options):
        self.model, ours = (
            Script(*steps),
            HithertoMiddleware(guards=self.guards, engine=self.engine),
        )
        tools = self.shop.tools if self.engine else self.shop.bare
        if self.outer is None:
            return self.stack.build(self.model, tools, ours, checkpointer=self.saver, **options)
        graph = StateGraph(self.outer).add_edge(START, "agent")
        graph.add_node("agent", self.stack.build(self.model, tools, ours, **options))
        return graph.compile(self.saver)

    def turn(self, given, *steps, config=THREAD, **options):
        return self.stack.run(self.build(*steps, **options), given, config)

    def allowed(self, *before, config=THREAD):
        self.shop.log.clear()
        steps = call("book", room=1), call("charge", amount=2), call("status")
        self.turn({"messages": [*before, "Go on."]}, *steps, config=config)
        return self.shop.log


def test_a_call_that_is_left_at_a_static_pause_may_have_run(stack):
    thread = Thread(stack)
    thread.turn("Go.", call("charge", amount=1), interrupt_before=["tools"])
    assert thread.allowed() == UNKNOWN
    assert all(IN_DOUBT in text for text in thread.model.told[:2])
    thread.guards = Guards.parse(f'{RULES}\ninvariant new at Assistant: event != "mail"')
    assert thread.allowed() == UNKNOWN


def test_an_answer_that_says_so_ends_the_doubt(stack):
    thread = Thread(stack)
    thread.turn("Go.", call("charge", "c", amount=1), interrupt_before=["tools"])
    assert thread.allowed(ToolMessage("This call was not made.", tool_call_id="c")) == DID_NOT_RUN


def test_a_call_that_the_guards_would_have_denied_did_not_run(agent_stack):
    guards = Guards.parse(
        f'{RULES}\ninvariant s at Assistant: event == "charge" -> args.amount < 9'
    )
    thread = Thread(agent_stack, guards)
    thread.turn("Go.", call("charge", amount=9), interrupt_before=["tools"])
    assert thread.allowed() == DID_NOT_RUN


@pytest.mark.parametrize("same", [True, False])
def test_only_its_own_ledger_can_say_that_a_write_was_not_made(stack, open_engine, same):
    thread = Thread(stack)
    thread.engine = open_engine(*thread.shop.tools)
    thread.turn("Go.", call("status"))
    thread.turn("Go.", call("charge", amount=1), interrupt_before=["tools"])
    thread.engine = thread.engine if same else open_engine(*thread.shop.tools)
    assert thread.allowed() == (DID_NOT_RUN if same else UNKNOWN)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("moment", "asks", "allowed"),
    [("answered", True, RAN), ("answered", False, UNKNOWN), ("released", False, UNKNOWN)],
)
def test_a_call_whose_process_was_killed(tmp_path, open_engine, moment, asks, allowed):
    command = [sys.executable, "-m", "tests.integrations.langchain.mortal", tmp_path, "agent"]
    assert subprocess.run([*command, moment], cwd=Path(__file__).parents[3]).returncode == -9
    thread = Thread(Stack())
    if asks:
        thread.engine = open_engine(*thread.shop.tools, ledger=tmp_path / "ledger")
    with SqliteSaver.from_conn_string(str(tmp_path / "checkpoints")) as thread.saver:
        assert thread.allowed() == allowed


class Forgetful(InMemorySaver):
    """As if its process had died at some point."""

    is_dead = False

    def put(self, config, *rest):
        return config if self.is_dead else super().put(config, *rest)

    def put_writes(self, *given):
        return None if self.is_dead else super().put_writes(*given)


class Lagging(Forgetful):
    """What the loop leaves to the background is lost, as if the process had died before that."""

    lags = False

    def put_writes(self, config, writes, task, task_path=None):
        if not self.lags or task_path is None:
            super().put_writes(config, writes, task, task_path or "")

    async def aput_writes(self, config, writes, task, task_path=None):
        self.put_writes(config, writes, task, task_path)


@pytest.mark.parametrize("durability", ["sync", "async", "exit"])
def test_a_resumed_call_is_not_taken_to_be_waiting_still(stack, durability):
    def charge(amount: int) -> None:
        """Asks first."""
        interrupt("Sure?")
        thread.saver.is_dead = True

    thread = Thread(stack)
    thread.saver, ours = Lagging(), HithertoMiddleware(guards=GUARDS)
    model = Script(call("charge", amount=1))
    graph = stack.build(model, [charge], ours, checkpointer=thread.saver)
    stack.run(graph, "Go.", THREAD, durability=durability)
    thread.saver.lags = True
    stack.run(graph, Command(resume=True), THREAD, durability=durability)
    thread.saver.is_dead = thread.saver.lags = False
    assert thread.allowed() == UNKNOWN


def test_the_ledger_does_not_deny_a_call_that_ran_edited(open_engine):
    thread = Thread(Stack())
    thread.engine, thread.saver = open_engine(*thread.shop.tools), Forgetful()
    others = [HumanInTheLoopMiddleware({"charge": True})]
    thread.turn("Go.", call("charge", amount=1), others=others)
    edit = {"type": "edit", "edited_action": {"name": "charge", "args": {"amount": 3}}}
    resume = Command(resume={"decisions": [edit]})
    thread.turn(resume, others=others, interrupt_before=["tools"])
    thread.saver.is_dead = True
    thread.turn(None, others=others)
    thread.saver.is_dead = False
    assert thread.shop.log == ["charge 3"]
    assert thread.allowed() == UNKNOWN


@pytest.mark.parametrize("mode", ["batched", "per_call"])
def test_a_call_that_was_approved_by_id_may_have_run_before_a_death(mode):
    class Dying(Forgetful):
        def put_writes(self, config, writes, *rest):
            self.is_dead = self.is_dead or (thread.shop.log and writes[0][0] == "messages")
            return super().put_writes(config, writes, *rest)

    thread, others = (
        Thread(Stack()),
        [HumanInTheLoopMiddleware({"charge": True}, interrupt_mode=mode)],
    )
    thread.saver, yes = Dying(), {"type": "approve"}
    [question] = thread.turn("Go.", call("charge", amount=1), others=others)["__interrupt__"]
    resume = Command(resume={question.id: {"decisions": [yes]} if mode == "batched" else yes})
    config = {**THREAD, "max_concurrency": 1}  # so that writes are stored in their order
    thread.build(others=others).invoke(resume, config, durability="sync")
    assert thread.shop.log == ["charge 1"]
    thread.saver.__class__, thread.saver.is_dead = Forgetful, False
    assert thread.allowed() == UNKNOWN


def test_an_error_from_before_the_middleware_may_be_the_tools_own(stack):
    asked = AIMessage("", tool_calls=[call("charge", "c", amount=1)])
    failed = ToolMessage("The bank timed out.", tool_call_id="c", status="error")
    assert Thread(stack).allowed(HumanMessage("Go."), asked, failed) == UNKNOWN


def test_a_refusal_that_the_middleware_saw_is_in_no_doubt(agent_stack):
    thread = Thread(agent_stack)
    limit = ToolCallLimitMiddleware(tool_name="charge", run_limit=0)
    thread.turn("Go.", call("charge", amount=1), others=[limit])
    assert thread.allowed() == DID_NOT_RUN


@pytest.mark.parametrize("mode", ["batched", "per_call"])
def test_a_person_who_answers_for_a_tool_has_not_run_it(agent_stack, mode):
    thread = Thread(agent_stack)
    review = {"charge": {"allowed_decisions": ["respond"]}}
    others = [HumanInTheLoopMiddleware(review, interrupt_mode=mode)]
    thread.turn("Go.", call("charge", amount=1), others=others)
    decision = {"type": "respond", "message": "charged 1"}
    resume = {"decisions": [decision]} if mode == "batched" else decision
    thread.turn(Command(resume=resume), others=others)
    assert thread.model.told == ["charged 1"]
    assert thread.allowed() == DID_NOT_RUN


def test_a_call_inside_a_call_is_judged_both_ways(open_engine):
    shop, saver = Shop(), InMemorySaver()

    def stay() -> str:
        """Books the usual room."""
        return shop.book(1)

    ours = HithertoMiddleware(guards=GUARDS, engine=open_engine(*shop.tools))
    model = Script(call("stay"))
    asked = AIMessage("", tool_calls=[call("charge", amount=1)])
    graph = Stack().build(model, [*shop.tools, stay], ours, checkpointer=saver)
    graph.invoke({"messages": ["Go.", asked, "Go on."]}, THREAD)
    assert shop.log == []
    assert "paid is false" in model.told[0]


def test_a_budget_holds_whichever_calls_ran_and_too_many_stop_the_run():
    guards = Guards.parse("""
        keep spent at Assistant += args.amount when event == "charge"
        invariant budget at Assistant: event == "charge" -> spent <= 1000
    """)

    def charged(lost, *amounts):
        thread, asked = Thread(Stack(), guards), [call("charge", amount=n) for n in lost]
        given = {"messages": ["Go.", AIMessage("", tool_calls=asked), "Go on."]}
        thread.turn(given, *(call("charge", amount=n) for n in amounts))
        return thread.shop.log

    assert charged([500, 300], 201, 200, 1) == ["charge 200"]
    with pytest.raises(StampError, match="so many calls"):
        charged([2**n for n in range(8)], 1)


@pytest.mark.parametrize("aborts", [False, True])
@pytest.mark.parametrize("keep", [None, 0])
def test_a_turn_whose_row_is_pruned_may_have_aborted(stack, tmp_path, monkeypatch, keep, aborts):
    thread = Thread(stack)
    with Engine(tmp_path / "ledger", tools=thread.shop.tools, keep=keep) as thread.engine:
        graph = thread.build(call("charge", amount=1))
        with contextlib.suppress(KeyError), thread.engine.transaction():
            graph.invoke({"messages": ["Go."]}, THREAD)
            if aborts:
                raise KeyError
        for room in range(3):
            thread.engine.run(lambda room=room: thread.shop.book(room))
    for table, empty in {"_open": {}, "_blocks": {}, "_ended": LRU(9)}.items():
        monkeypatch.setattr(turns, table, empty)  # as in another process
    with Engine(tmp_path / "ledger", tools=thread.shop.tools, keep=keep) as thread.engine:
        assert thread.allowed() == (UNKNOWN if keep == 0 else DID_NOT_RUN if aborts else RAN)


@pytest.mark.slow
@pytest.mark.parametrize("outer", [MessagesState, HithertoState])
@pytest.mark.parametrize("earlier", [0, 1])
@pytest.mark.parametrize("stops", [1, 2])
def test_an_abandoned_subgraph_is_remembered(stack, outer, earlier, stops):
    twice = 'keep n at Assistant += 1 when event == "charge"\n'
    twice += 'invariant exact at Assistant: event == "book" -> n == 1'
    thread = Thread(stack, Guards.parse(f"{RULES}\n{twice}"))
    thread.outer = outer
    for _ in range(earlier):
        thread.turn("Hello.", call("status"))
    for step in [call("charge", amount=1), call("status")][:stops]:
        with pytest.raises(ConnectionError):
            thread.turn("Go.", step, ConnectionError())
    assert thread.allowed() == RAN
    assert thread.allowed() == RAN


def test_a_subgraph_that_was_left_waiting_for_a_person_made_no_call(agent_stack):
    thread = Thread(agent_stack)
    thread.outer = HithertoState
    others = [HumanInTheLoopMiddleware({"charge": True})]
    thread.turn("Go.", call("charge", amount=1), others=others)
    assert thread.allowed() == DID_NOT_RUN


def test_a_fork_before_a_finished_subgraph_does_not_have_its_calls(stack):
    thread = Thread(stack)
    thread.outer = HithertoState
    thread.turn("Go.", call("charge", amount=1))
    [before] = [one for one in thread.build().get_state_history(THREAD) if one.next == ("agent",)]
    assert thread.allowed(config=before.config) == DID_NOT_RUN
