"""Telling a retried step's call from another run's that looks like it."""

import asyncio

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command, interrupt

from hitherto import irreversible
from hitherto.integrations._agents.status_messages import MAYBE_REPEATED
from hitherto.integrations.langchain import HithertoMiddleware, retries
from tests.integrations.langchain.graphs import RETRY, THREAD, Script, Stack, call

GO = {"messages": ["Pay the credit."]}


class Bank:
    """Each customer has an agent and middleware of their own, and every model makes one call."""

    def __init__(self, stack, open_engine):
        self.stack, self.paid, self.told, self.faults = stack, [], [], []

        @irreversible("account/{who}")
        def credit(who: str) -> str:
            self.paid.append(who)
            return f"paid {who}"

        self.credit, self.engine = credit, open_engine(credit)

    def agent(self, who, *steps, shown="nothing", **options):
        """`shown` is where the middleware could see whom the run is for."""
        hidden, name = [who], who if shown == "closure" else ""

        def pay() -> str:
            """Pays the customer."""
            return self.credit(name or hidden[0])

        ours = HithertoMiddleware(engine=self.engine)
        agent = self.stack.build(Script(*(steps or [call("pay")])), [pay], ours, **options)
        return agent.with_config(configurable={"who": who}) if shown == "config" else agent

    async def serve(self, invoke, who, *steps, shown="nothing", **options):
        agent = self.agent(who, *steps, shown=shown, **options)
        given = {"messages": [f"Pay {who}."]} if shown == "prompt" else GO
        state = await invoke(agent, given, context=who if shown == "context" else None)
        self.told.append((who, state["messages"][2].content))

    def fail(self, times=1):
        self.faults.append(1)
        if len(self.faults) <= times:
            raise ConnectionError

    def run(self, step, checkpointer=None):
        self.graph = self.stack.as_step(step).compile(checkpointer)
        return self.stack.run(self.graph, config=THREAD)


@pytest.fixture
def bank(stack, open_engine):
    return Bank(stack, open_engine)


BOTH = [("ann", "paid ann"), ("bob", "paid bob")]


@pytest.mark.parametrize("checkpointer", [None, InMemorySaver])
def test_two_runs_in_one_attempt_are_both_paid(bank, checkpointer):
    async def step(invoke, _):
        for who in ("ann", "bob"):
            await bank.serve(invoke, who, call("pay", "same"))

    bank.run(step, checkpointer and checkpointer())
    assert (bank.paid, bank.told) == (["ann", "bob"], BOTH)


def test_a_run_after_one_that_failed_is_not_its_retry(bank):
    async def step(invoke, _):
        with pytest.raises(ConnectionError):
            await bank.serve(invoke, "ann", call("pay"), ConnectionError())
        await bank.serve(invoke, "bob")

    bank.run(step)
    assert (bank.paid, bank.told) == (["ann", "bob"], BOTH[1:])


@pytest.mark.parametrize("served", [1, 2])
def test_a_retry_matches_each_run_with_its_own(bank, served, caplog):
    async def step(invoke, _):
        for count, who in enumerate(("ann", "bob"), 1):
            await bank.serve(invoke, who)
            if count == served:
                bank.fail(times=2)

    bank.run(step)
    assert (bank.paid, bank.told) == (["ann", "bob"], BOTH[:served] * 2 + BOTH)
    assert caplog.text.count("gets that call's answer") == 2 * served


def test_runs_side_by_side_are_each_paid_once(loop, open_engine):
    bank = Bank(Stack(loop=loop), open_engine)

    async def step(invoke, _):
        await asyncio.gather(*(bank.serve(invoke, who, shown="context") for who, _ in BOTH))
        bank.fail()

    bank.run(step)
    assert sorted(bank.paid) == ["ann", "bob"]
    assert sorted(bank.told) == sorted(BOTH * 2)


@pytest.mark.parametrize("shown", ["context", "prompt", "config", "closure"])
def test_a_retry_that_skips_a_run_never_gets_its_answer(bank, shown, caplog):
    waiting = ["ann", "bob"]

    async def step(invoke, _):
        await bank.serve(invoke, waiting.pop(0), shown=shown)
        bank.fail()

    bank.run(step)
    assert (bank.paid, bank.told) == (["ann"], [BOTH[0], ("bob", MAYBE_REPEATED)])
    assert "may be another call, and is refused" in caplog.text


def test_a_run_whose_model_changes_its_mind_leaves_no_answer_for_the_next(bank):
    async def step(invoke, _):
        if bank.faults:
            await invoke(bank.agent("ann", "No credit is due."), GO)
            await bank.serve(invoke, "bob", shown="context")
        else:
            await bank.serve(invoke, "ann", shown="context")
        bank.fail()

    bank.run(step)
    assert (bank.paid, bank.told) == (["ann", "bob"], BOTH)


def test_an_unknown_position_is_neither_paid_again_nor_answered(bank):
    helper = StateGraph(MessagesState).add_node("n", lambda _: {}).add_edge(START, "n").compile()

    async def step(invoke, _):
        await invoke(helper, GO)
        await bank.serve(invoke, "ann")
        bank.fail()

    bank.run(step)
    assert (bank.paid, bank.told) == (["ann"], [BOTH[0], ("ann", MAYBE_REPEATED)])


def test_where_attempts_cannot_be_told_apart_no_answer_is_handed_over(bank, monkeypatch):
    monkeypatch.setattr(retries, "_RENEWS_SCRATCHPAD", False)

    async def step(invoke, _):
        await bank.serve(invoke, "ann")
        await bank.serve(invoke, "bob")
        await bank.serve(invoke, "eve", shown="context")

    bank.run(step)
    assert bank.told == [BOTH[0], ("bob", MAYBE_REPEATED), ("eve", "paid eve")]


@pytest.mark.parametrize("remembers", [None, False])
def test_a_resumed_step_pays_each_once(agent_stack, open_engine, remembers):
    bank = Bank(agent_stack, open_engine)

    async def step(invoke, _):
        await bank.serve(invoke, "ann", shown="context", checkpointer=remembers)
        interrupt("Go on?")
        await bank.serve(invoke, "bob", shown="context", checkpointer=remembers)

    bank.run(step, InMemorySaver())
    agent_stack.run(bank.graph, Command(resume="yes"), THREAD)
    assert (bank.paid, bank.told) == (["ann", "bob"], [BOTH[0], *BOTH])


def test_a_step_that_is_retried_and_then_resumed_pays_once(agent_stack, open_engine):
    """The resumption goes on with the first attempt's run, which has not paid."""
    bank = Bank(agent_stack, open_engine)
    steps = [ConnectionError(), call("pay"), call("pay")]

    async def step(invoke, _):
        await bank.serve(invoke, "ann", steps.pop(0))
        interrupt("Go on?")

    bank.run(step, InMemorySaver())
    agent_stack.run(bank.graph, Command(resume="yes"), THREAD)
    assert (bank.paid, bank.told) == (["ann"], [BOTH[0]] * 2)


def test_a_later_turn_or_a_fork_is_no_retry(bank):
    async def step(invoke, _):
        await bank.serve(invoke, "ann")

    bank.run(step, InMemorySaver())
    before = next(one for one in bank.graph.get_state_history(THREAD) if one.next == ("step",))
    bank.stack.run(bank.graph, config=THREAD)
    bank.stack.run(bank.graph, None, bank.graph.update_state(before.config, {"messages": ["Hm."]}))
    bank.stack.run(bank.graph, None, before.config)
    assert bank.paid == ["ann"] * 4


def test_an_agent_that_is_itself_the_retried_node_pays_once(bank):
    agent = bank.agent("ann", call("pay"), ConnectionError(), call("pay"))
    graph = StateGraph(MessagesState).add_node("n", agent, retry_policy=RETRY)
    state = bank.stack.run(graph.add_edge(START, "n").compile())
    assert (bank.paid, state["messages"][2].content) == (["ann"], "paid ann")


def test_a_fork_of_the_inner_run_is_no_retry(bank):
    agent = bank.agent("ann", call("pay"), "Done.", call("pay"))
    graph = StateGraph(MessagesState).add_node("n", agent).add_edge(START, "n")
    graph = graph.compile(InMemorySaver())
    bank.stack.run(graph, config=THREAD)
    (task,) = next(one for one in graph.get_state_history(THREAD) if one.next == ("n",)).tasks
    first = [one for one in graph.get_state_history(task.state) if one.next == ("model",)][-1]
    bank.stack.run(graph, None, first.config)
    assert bank.paid == ["ann"] * 2


def test_an_agent_with_a_history_of_its_own_is_not_matched_across_turns(bank):
    """Its name is the same in every turn, and the second turn's retry starts with no history."""
    agent = bank.agent(
        "ann", call("pay"), "Done.", ConnectionError(), call("pay"), checkpointer=True
    )

    async def step(invoke, _):
        await invoke(agent, GO)

    bank.run(step, InMemorySaver())
    bank.stack.run(bank.graph, config=THREAD)
    assert bank.paid == ["ann"] * 2
