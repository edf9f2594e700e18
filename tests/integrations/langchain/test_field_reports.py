"""Failures that users of agent frameworks have reported.

Each scenario runs twice on real LangGraph with the same script: bare, where it goes wrong, and with
the middleware. The tools' bodies are the same in both.
"""

import asyncio
import contextlib
import inspect
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from langchain_core.messages import AIMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command, interrupt

from hitherto import Aborted, Guards, buffered, irreversible, reads, reversible
from hitherto.integrations.langchain import HithertoMiddleware
from tests.integrations.langchain.graphs import THREAD, Script, Stack, call, tool_node
from tests.integrations.world import Shop

LONG = 60


class Side:
    def __init__(self, ours, open_engine):
        self.ours, self._open_engine = ours, open_engine

    def declare(self, *tools, guards=None, **options):
        """The tools for this side, and its middleware."""
        if not self.ours:
            return [inspect.unwrap(tool) for tool in tools], None
        self.engine = self._open_engine(*tools, **options)
        return list(tools), HithertoMiddleware(engine=self.engine, guards=guards)

    def expect(self, outcome, *, bare, ours):
        assert bare != ours
        assert outcome == (ours if self.ours else bare)

    def overlap(self, event):
        """Lets another call get in, if the stack will allow that. Ours never does."""
        event.wait(0.05 if self.ours else LONG)


@pytest.fixture(params=["bare", "ours"])
def side(request, open_engine):
    return Side(request.param == "ours", open_engine)


@pytest.mark.parametrize("second_id", ["first", "second"])
@pytest.mark.parametrize("checkpointer", [None, InMemorySaver])
def test_a_retried_step_around_an_agent_charges_once(stack, side, second_id, checkpointer):
    shop = Shop()
    model = Script(
        call("charge", "first", amount=5), ConnectionError(), call("charge", second_id, amount=5)
    )
    agent = stack.build(model, *side.declare(shop.charge))
    graph = stack.as_step(lambda invoke, state: invoke(agent, state))
    state = stack.run(graph.compile(checkpointer and checkpointer()), config=THREAD)
    side.expect(shop.log, bare=["charge 5", "charge 5"], ours=["charge 5"])
    assert (model.told, state["messages"][2].tool_call_id) == (["charged 5"], second_id)


def test_a_retried_step_of_tools_and_model_charges_once(agent_stack, side):
    shop, model = Shop(), Script(ConnectionError())
    node = tool_node(*side.declare(shop.charge))

    async def step(invoke, state):
        answers = (await invoke(node, state))["messages"]
        return {"messages": [*answers, await invoke(model, state["messages"] + answers)]}

    asked = AIMessage("", tool_calls=[call("charge", amount=5)])
    agent_stack.run(agent_stack.as_step(step).compile(), {"messages": ["Go.", asked]})
    side.expect(shop.log, bare=["charge 5", "charge 5"], ours=["charge 5"])
    assert model.told == ["charged 5"]


def test_a_resumed_batch_merges_once(agent_stack, side):
    """`create_agent` gives each call a step of its own, so it is a ToolNode that replays them."""
    merged, stack = [], Stack(True, agent_stack.loop)
    has_merged = threading.Event()

    @irreversible("main")
    def merge() -> str:
        """Merges."""
        merged.append(1)
        has_merged.set()
        return "merged"

    def ask() -> str:
        """Asks a person."""
        assert has_merged.wait(LONG)
        return interrupt("Deploy too?")

    model = Script([call("merge"), call("ask")])
    tools, ours = side.declare(merge)
    graph = stack.build(model, [*tools, ask], ours, checkpointer=InMemorySaver())
    assert stack.run(graph, config=THREAD)["__interrupt__"][0].value == "Deploy too?"
    stack.run(graph, Command(resume="no"), THREAD)
    side.expect(len(merged), bare=2, ours=1)
    assert model.told == ["merged", "no"]


def test_a_reused_call_id_is_another_call(stack, side):
    """The bare framework runs both too. What it gets wrong is a replay, which a key must stop
    without taking the second call for the first."""
    shop = Shop()
    model = Script(*(call("charge", "same", amount=n) for n in (5, 7, 7)))
    graph = stack.build(model, *side.declare(shop.charge), checkpointer=InMemorySaver())
    stack.run(graph, config=THREAD)
    thrice = ["charge 5", "charge 7", "charge 7"]
    assert (shop.log, model.told) == (thrice, ["charged 5", "charged 7", "charged 7"])
    second = [one for one in graph.get_state_history(THREAD) if one.next == ("tools",)][1]
    stack.run(graph, None, second.config)
    side.expect(shop.log, bare=[*thrice, "charge 7"], ours=thrice)
    assert model.told == ["charged 5", "charged 7"]


def file_tools(path, before_write=lambda: None, after_read=lambda: None):
    @reads("file")
    def read() -> str:
        """Reads the file."""
        text = path.read_text()
        after_read()
        return text

    @buffered("file", idempotent=True)
    def write(text: str) -> str:
        """Writes the file."""
        before_write()
        path.write_text(text)
        return "written"

    return read, write


def test_two_parallel_edits_both_land(stack, side, tmp_path):
    path, readers, both_have_read = tmp_path / "file", [], threading.Event()
    path.write_text("")
    one_writer = threading.Lock()

    def after_read():
        readers.append(1)
        if len(readers) == 2:
            both_have_read.set()
        side.overlap(both_have_read)

    (read, write), ours = side.declare(*file_tools(path, after_read=after_read))

    def edit(line: str) -> str:
        """Adds a line."""
        text = read()
        with one_writer:
            write(text + line)
        return "edited"

    model = Script([call("edit", line="a"), call("edit", line="b")])
    stack.run(stack.build(model, [edit], ours))
    side.expect(len(path.read_text()), bare=1, ours=2)
    assert model.told == ["edited", "edited"]


def test_a_read_sees_the_write_before_it_in_the_message(stack, side, tmp_path):
    path, has_read = tmp_path / "file", threading.Event()
    path.write_text("old")
    tools = file_tools(path, lambda: side.overlap(has_read), has_read.set)
    model = Script([call("write", text="new"), call("read")])
    stack.run(stack.build(model, *side.declare(*tools)))
    side.expect(model.told, bare=["written", "old"], ours=["written", "new"])


def test_a_slow_guardrail_drops_a_fast_effect(stack, side):
    shop, model = Shop(), Script(call("charge", amount=5))
    graph = stack.build(model, *side.declare(shop.charge))
    turn_is_over = threading.Event()
    with ThreadPoolExecutor(1) as pool:
        guardrail = pool.submit(lambda: not turn_is_over.wait(LONG))

        def verdict():
            turn_is_over.set()
            return guardrail.result()

        if side.ours:
            with pytest.raises(Aborted, match="vetoed"):
                stack.transact(side.engine, graph, verdict)
            assert model.told[0].startswith("Queued, and not done yet: `charge`.")
        else:
            stack.run(graph)
            assert verdict() is False
    side.expect(shop.log, bare=["charge 5"], ours=[])


def test_an_approval_is_for_the_call_that_was_approved(stack, side):
    edited = []

    def ask(path: str) -> dict:
        """Asks a person whether a file may be edited."""
        return {"approved": path if interrupt(path) else None}

    @buffered("file/{path}")
    def edit(path: str) -> str:
        """Edits a file."""
        edited.append(path)
        return "edited"

    guards = Guards.parse(
        "invariant approved at Assistant:"
        ' event == "edit" -> args.path == @Tool.result_json.approved'
    )
    model = Script(call("ask", path="a"), call("edit", path="b"), call("edit", path="a"))
    tools, ours = side.declare(edit, guards=guards)
    graph = stack.build(model, [ask, *tools], ours, checkpointer=InMemorySaver())
    stack.run(graph, config=THREAD)
    stack.run(graph, Command(resume=True), THREAD)
    side.expect(edited, bare=["b", "a"], ours=["a"])


@pytest.mark.parametrize("can_look_up", [False, True])
def test_a_send_that_lands_and_times_out_is_not_sent_again(stack, side, can_look_up):
    sent = []

    @irreversible("mail", lookup=(lambda _: bool(sent)) if can_look_up else None)
    def send() -> str:
        """Sends."""
        sent.append(1)
        if len(sent) == 1:
            raise TimeoutError("no reply")
        return "sent"

    model = Script(call("send"), *[call("send")] * (not can_look_up))
    graph = stack.build(model, *side.declare(send), checkpointer=InMemorySaver())
    try:
        stack.run(graph, config=THREAD)
    except TimeoutError:
        stack.run(graph, None, THREAD)  # as the framework's guide says to
    side.expect(len(sent), bare=2 if can_look_up else 3, ours=1)
    if side.ours and can_look_up:
        assert model.told[0].startswith("This call was carried out")
    elif side.ours:
        assert "may or may not have happened" in model.told[0]
        assert "transaction 1 is stuck, and holds `mail`" in model.told[1]
        side.engine.resolve(side.engine.stuck()[0].epoch, "done")
        assert len(sent) == 1


def test_a_retry_after_a_rollback_has_all_its_effects_once(stack, side):
    log, faults = [], [ConnectionError()]

    @reversible("main", undo=lambda _: log.remove("merge"))
    def merge():
        log.append("merge")

    @irreversible("mail")
    def mail():
        log.append("mail")

    (merge, mail), ours = side.declare(merge, mail)

    def ship() -> str:
        """Merges, and announces that."""
        merge(), mail()
        if faults:
            raise faults.pop()
        return "shipped"

    graph = stack.build(Script(call("ship")), [ship], ours, checkpointer=InMemorySaver())
    with pytest.raises(ConnectionError):
        stack.run(graph, config=THREAD)
    side.expect(log, bare=["merge", "mail"], ours=[])
    stack.run(graph, None, THREAD)
    side.expect(log, bare=["merge", "mail"] * 2, ours=["merge", "mail"])


def test_an_undo_that_fails_is_reported(stack, side):
    def cancel(_):
        raise OSError("the desk is closed")

    (book,), ours = side.declare(reversible("room", undo=cancel, name="book")(lambda: None))

    def trip() -> str:
        """Books a room, and finds no flight."""
        book()
        raise LookupError("no flight")

    model = Script(call("trip"))
    try:
        stack.run(stack.build(model, [trip], ours))
        report = model.told[0]
    except LookupError as error:
        report = str(error)
    side.expect("the undo of `book`" in report, bare=False, ours=True)
    assert not side.ours or [stuck.tool for stuck in side.engine.stuck()] == ["book"]


@pytest.mark.parametrize("node", [False, True])
def test_a_cancelled_waiter_holds_nothing_up(node, loop, open_engine):
    """Only with the middleware does a call wait for another run's, so there is no bare side."""
    log, entered, go_on = [], asyncio.Event(), asyncio.Event()

    @reversible("room", undo=lambda _: log.append("undone"))
    async def book(who: str) -> str:
        """Books the room."""
        entered.set()
        await go_on.wait()
        log.append(who)
        return "booked"

    engine = open_engine(book)
    ours = HithertoMiddleware(engine=engine)

    def start(who):
        graph = Stack(node).build(Script(call("book", who=who)), [book], ours)
        return asyncio.create_task(graph.ainvoke({"messages": ["Go."]}))

    async def scenario():
        first = start("ann")
        await entered.wait()
        waiter = start("bob")
        while engine.frontier("elsewhere") < 3:
            await asyncio.sleep(0.001)
        waiter.cancel()
        with contextlib.suppress(asyncio.CancelledError):
            await waiter
        go_on.set()
        await asyncio.gather(first, start("eve"))

    loop.run(asyncio.wait_for(scenario(), LONG))
    assert log == ["ann", "eve"]


def test_after_a_restart_the_same_call_in_a_new_turn_runs(stack, side, tmp_path):
    """The bare framework runs it too, and also repeats the old turn's when that is replayed."""
    shop, saver = Shop(), InMemorySaver()

    def restart():
        if hasattr(side, "engine"):
            side.engine.close()
        declared = side.declare(shop.charge, ledger=tmp_path / "ledger")
        return stack.build(Script(call("charge", "c", amount=5)), *declared, checkpointer=saver)

    stack.run(restart(), config=THREAD)
    stack.run(graph := restart(), config=THREAD)
    assert shop.log == ["charge 5"] * 2
    old = [one for one in graph.get_state_history(THREAD) if one.next == ("tools",)][-1]
    stack.run(graph, None, old.config)
    side.expect(len(shop.log), bare=3, ours=2)
