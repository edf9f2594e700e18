"""Transactions, failures and concurrency in a run (W14 to W17)."""

import asyncio
import contextlib
import threading

import pytest

from hitherto import (
    Engine,
    RunFailed,
    Stuck,
    Transaction,
    Violation,
    WorkflowError,
    buffered,
    irreversible,
    reads,
    reversible,
)
from tests.workflows.sources import by_lifeline, flow_of

PATIENCE = 120  # seconds; only a deadlock takes them


class Desk:
    """A world with one tool of each kind."""

    def __init__(self):
        self.booked, self.sent, self.total = [], [], 0

        @reversible("room/{room}", undo=lambda call: self.booked.remove(call.args["room"]))
        def book(room: str) -> None:
            self.booked.append(room)

        @irreversible("mail/{text}")
        def mail(text: str) -> None:
            self.sent.append(text)

        @reads("total")
        def look() -> int:
            return self.total

        @buffered("total")
        def put(total: int) -> None:
            self.total = total

        self.book, self.mail, self.look, self.put = book, mail, look, put
        self.tools = [book, mail, put]

    def flow(self, body, guards=None, signature="()", **names):
        return flow_of(body, guards, signature, self.tools, mail=self.mail, **names)


@pytest.fixture
def desk():
    return Desk()


def run(awaitable):
    return asyncio.run(asyncio.wait_for(awaitable, PATIENCE))


def test_an_actions_calls_are_one_transaction(desk):
    def reserve(room: str) -> None:
        desk.book(room)
        desk.mail(room)
        if room == "13":
            raise KeyError(room)

    with pytest.raises(RunFailed) as caught:
        run(desk.flow("with B:\n    reserve('12')\n    reserve('13')", reserve=reserve)())
    error = caught.value
    assert (desk.booked, desk.sent) == (["12"], ["12"])
    assert (error.lifeline, error.action, error.line) == ("B", "reserve", 5)
    assert isinstance(error.__cause__, KeyError)
    assert f"{error.file}:5: B failed in `reserve`: KeyError: '13'" == str(error)


def test_a_violation_comes_before_the_commit(desk):
    def reserve() -> int:
        desk.book("12")
        desk.mail("12")
        return 500

    lines, guards = [], "invariant cheap: not (price > 100)"
    flow = desk.flow("with A:\n    price = reserve()", guards, reserve=reserve)
    with pytest.raises(Violation, match="price = 500") as caught:
        run(flow.using(record=lines.append)())
    assert isinstance(caught.value, RunFailed)
    assert (caught.value.name, caught.value.action) == ("cheap", "reserve")
    assert (desk.booked, desk.sent, lines[-1]["set"]) == ([], [], {"price": 500})


def test_a_violation_at_a_receive_stops_what_follows_it(desk):
    body = "A.send(n, to=B)\nwith B:\n    mail('go')"
    with pytest.raises(Violation) as caught:
        run(desk.flow(body, "invariant small at B: n < 5", "(n: int)")(7))
    assert (caught.value.lifeline, caught.value.line, desk.sent) == ("B", 3, [])


def test_a_stale_action_is_run_again_and_has_one_event(desk):
    attempts, both_have_read = [], asyncio.Event()

    async def add() -> int:
        attempts.append(total := desk.look())
        if len(attempts) == 2:
            both_have_read.set()
        await both_have_read.wait()
        desk.put(total + 1)
        return total + 1

    lines = []
    flow = desk.flow("with A:\n    n = await add()\nwith B:\n    n = await add()", add=add)
    run(flow.using(record=lines.append)())
    assert (desk.total, attempts) == (2, [0, 0, 1])
    assert sorted(line["set"]["n"] for line in lines if "event" in line) == [1, 2]


@pytest.mark.parametrize("blocking", [False, True])
def test_concurrent_runs_share_an_engine_and_keep_their_own_variables(desk, blocking):
    def add_now() -> None:
        desk.put(desk.look() + 1)

    async def add() -> None:
        total = desk.look()
        await asyncio.sleep(0)
        desk.put(total + 1)

    body = (
        f"A.send(n, to=B)\nwith B:\n    {'add_now()' if blocking else 'await add()'}\n    return n"
    )
    flow = desk.flow(body, None, "(n: int) -> int", add=add, add_now=add_now)

    async def many():
        return await asyncio.gather(*map(flow, range(100)))

    assert (run(many()), desk.total) == (list(range(100)), 100)


def test_blocking_actions_stall_nobody():
    """More of them than any pool has threads must all be under way at once."""
    everyone = threading.Barrier(80)

    def meet() -> None:
        everyone.wait(PATIENCE)

    flow = flow_of("with A:\n    meet()\nwith B:\n    meet()", meet=meet)

    async def many():
        return await asyncio.gather(*(flow() for _ in range(40)))

    assert run(many()) == [None] * 40


@pytest.mark.parametrize("durable", [False, True])
def test_a_blocking_release_stalls_nobody(tmp_path, durable):
    began, answered = threading.Event(), threading.Event()

    @irreversible("wire")
    def wire() -> None:
        began.set()
        assert answered.wait(PATIENCE)

    def watch() -> None:
        began.wait(PATIENCE)

    async def answer() -> None:
        answered.set()

    body = "with A:\n    wire()\nwith B:\n    watch()\n    await answer()"
    flow = flow_of(body, tools=[wire], wire=wire, watch=watch, answer=answer)
    run(flow.using(ledger=tmp_path / "runs.db" if durable else None)())
    assert answered.is_set()


HOLDING = """
    with A:
        await hold()
        mail('after')
    with B:
        await other()
    B.send(to=C)
    with C:
        mail('heard')
"""


def holding(desk, other, swallow=False):
    held = asyncio.Event()

    async def hold() -> None:
        desk.book("12")
        desk.mail("12")
        held.set()
        with contextlib.suppress(*[asyncio.CancelledError] * swallow):
            await asyncio.Event().wait()

    async def then() -> None:
        await held.wait()
        await other()

    return desk.flow(HOLDING, hold=hold, other=then)


@pytest.mark.parametrize("swallow", [False, True])
def test_a_failure_stops_every_lifeline_and_aborts_what_is_open(desk, swallow):
    async def fail():
        raise ValueError("no")

    async def attempt():
        with pytest.raises(RunFailed, match="B failed in `then`"):
            await holding(desk, fail, swallow)()
        return asyncio.all_tasks()

    assert len(asyncio.run(attempt())) == 1
    assert (desk.booked, desk.sent) == ([], [])


def test_a_cancellation_does_too_and_says_where(desk):
    async def attempt():
        async def cancel():
            task.cancel()
            await asyncio.Event().wait()

        async def watched():
            try:
                await holding(desk, cancel)()
            except asyncio.CancelledError as error:
                return error.__notes__

        task = asyncio.create_task(watched())
        return await task, len(asyncio.all_tasks())

    notes, tasks = asyncio.run(attempt())
    assert [note.partition(":")[2] for note in notes] == [
        "4: A was cancelled in `hold`",
        "7: B was cancelled in `then`",
    ]
    assert (tasks, desk.booked, desk.sent) == (1, [], [])


def test_a_blocking_action_that_outlives_its_run_can_do_nothing(desk):
    began, over, done, refused = (threading.Event() for _ in range(4))

    def slow() -> None:
        desk.book("12")
        began.set()
        over.wait(PATIENCE)
        try:
            desk.book("13")
        except Exception:
            refused.set()
        done.set()

    def fail() -> None:
        began.wait(PATIENCE)
        raise ValueError

    with pytest.raises(RunFailed):
        run(desk.flow("with A:\n    slow()\nwith B:\n    fail()", slow=slow, fail=fail)())
    over.set()
    assert done.wait(PATIENCE)
    assert (refused.is_set(), desk.booked) == (True, [])


def test_a_decided_transaction_is_finished_and_has_its_event():
    sending, sent, lines = asyncio.Event(), [], []

    @irreversible("mail")
    async def mail() -> None:
        sending.set()
        for _ in range(50):
            await asyncio.sleep(0)
        sent.append("mail")

    async def fail() -> None:
        await sending.wait()
        raise ValueError

    body = "with A:\n    await mail()\nwith B:\n    await fail()"
    with pytest.raises(RunFailed, match="B failed"):
        run(flow_of(body, tools=[mail], mail=mail, fail=fail).using(record=lines.append)())
    assert (sent, by_lifeline(lines)["A"][-1]["event"]) == (["mail"], "mail")


def test_a_stuck_effect_fails_the_run():
    @irreversible("wire")
    def wire() -> None:
        raise TimeoutError

    with pytest.raises(RunFailed, match="A failed in `wire`") as caught:
        run(flow_of("with A:\n    wire()", tools=[wire], wire=wire)())
    assert isinstance(caught.value.__cause__, Stuck)


@pytest.mark.parametrize("books", [False, True])
@pytest.mark.parametrize("swallow", [False, True])
def test_an_action_has_a_time_limit(desk, books, swallow):
    async def forever() -> None:
        if books:
            desk.book("12")
        with contextlib.suppress(*[asyncio.CancelledError] * swallow):
            await asyncio.Event().wait()

    with pytest.raises(RunFailed, match="A failed in `forever`"):
        run(desk.flow("with A:\n    await forever()", forever=forever).using(timeout=0.05)())
    assert desk.booked == []


def test_the_limit_is_for_each_action_and_not_for_all():
    class Loop(asyncio.SelectorEventLoop):
        now = 0

        def time(self):
            return self.now

    async def take(seconds: int) -> None:
        asyncio.get_running_loop().now += seconds
        for _ in range(5):
            await asyncio.sleep(0)

    body = "with A:\n    await take(6)\n    await take(6)\n    await take(6)\n    await take(11)"
    with asyncio.Runner(loop_factory=Loop) as runner, pytest.raises(RunFailed) as caught:
        runner.run(flow_of(body, take=take).using(timeout=10)())
    assert (caught.value.line, "more than 10 seconds" in caught.value.message) == (7, True)


def test_a_gate_counts_in_an_action_that_calls_no_tool():
    def careful() -> None:
        Transaction.current().require(lambda: False)

    with pytest.raises(RunFailed, match="said no"):
        run(flow_of("with A:\n    careful()", careful=careful)())


def test_a_task_that_outlives_its_action_cannot_call_a_tool(desk):
    tasks, go = [], asyncio.Event()

    async def later():
        await go.wait()
        desk.book("12")

    async def spawn() -> None:
        tasks.append(asyncio.create_task(later()))

    async def join() -> None:
        go.set()
        await tasks[0]

    with pytest.raises(RunFailed, match="has ended"):
        run(desk.flow("with A:\n    await spawn()\n    await join()", spawn=spawn, join=join)())
    assert desk.booked == []


def test_a_run_can_use_an_engine_that_other_code_uses(desk):
    async def both():
        async with await Engine.aopen(":memory:", tools=desk.tools) as engine:
            await desk.flow("with A:\n    mail('flow')").using(ledger=engine)()
            await engine.arun(lambda: desk.mail("plain"))

    run(both())
    assert desk.sent == ["flow", "plain"]


def test_an_action_cannot_run_a_workflow():
    inner = flow_of("pass")

    async def nested() -> None:
        await inner()

    with pytest.raises(RunFailed, match="inside a transaction or an action"):
        run(flow_of("with A:\n    await nested()", nested=nested)())


def test_a_recorder_that_fails_stops_the_run(desk):
    def record(line):
        if "recv" in line:
            raise OSError("disk full")

    with pytest.raises(RunFailed, match="disk full"):
        run(desk.flow("A.send(to=B)\nwith B:\n    mail('x')").using(record=record)())
    assert desk.sent == []


@pytest.mark.parametrize("options", [{"id": ""}, {"id": 7}, {"record": []}, {"answer": True}])
def test_bad_options(options):
    with pytest.raises(WorkflowError):
        flow_of("pass").using(**options)
