"""Which answer counts, and what a run's id promises, on a file and on PostgreSQL (W18, W21)."""

import asyncio
import shlex
import threading
from dataclasses import dataclass

import pytest

from hitherto import (
    Declined,
    Engine,
    HithertoError,
    RunFailed,
    WorkflowError,
    ask,
    irreversible,
    reads,
)
from hitherto.settlement.ledgers.questions import WITHDRAWN
from hitherto.settlement.ledgers.rows import QuestionRow
from hitherto.workflows.runtime import actions
from hitherto_checker import answer, ledger_list, questions
from tests import servers
from tests.settlement.postgres.conftest import ask as with_the_ledger
from tests.workflows.sources import flow_of

PATIENCE = 120  # seconds; only a deadlock takes them
ONE = "with A:\n    n = await ask[int]('First?')\n    return n"
TWO = "with A:\n    m = await ask[int]('First?')\n    n = await ask[int]('Second?')\n    return n"


@pytest.fixture(params=["file", pytest.param("postgres", marks=pytest.mark.server)])
def ledger(request, tmp_path):
    return str(tmp_path / "runs.db") if request.param == "file" else servers.new_ledger()


@pytest.fixture(autouse=True)
def eager(monkeypatch):
    monkeypatch.setattr(actions, "_POLL_SECONDS", 0.01)


def run(coroutine):
    return asyncio.run(asyncio.wait_for(coroutine, PATIENCE))


def on(ledger, body, reply=None, **names):
    return flow_of(body, None, "()", **names).using(ledger=ledger, id="r", answer=reply)


async def until_it_asks(running, ledger, text):
    while not running.done():
        await asyncio.sleep(0.01)
        try:
            for asked in questions(ledger, "r"):
                if text in asked.question:
                    return asked
        except HithertoError:  # the run has not begun
            pass
    raise AssertionError(f"it gave {running.result()}, and never asked")


async def stopped_at(flow, ledger, text):
    running = asyncio.create_task(flow())
    asked = await until_it_asks(running, ledger, text)
    running.cancel()
    await asyncio.wait([running])
    return asked


def test_no_write_changes_an_answer(ledger):
    asked = QuestionRow("r" * 9000, "q", "A#1", "Why?", {})

    def after(*rows):
        def write():
            for row in rows:
                table.put_question(row)
            return [table.question(asked.run, id_).answer for id_ in ("old", "q", "new")]

        return with_the_ledger(engine, write)

    old, new = asked._replace(id="old"), asked._replace(id="new")
    with Engine(ledger, tools=[]) as engine:
        table = engine._manager.ledger
        assert after(old, asked, asked._replace(answer="1"), new) == [WITHDRAWN, "1", None]
        assert after(asked._replace(answer="2")) == [WITHDRAWN, "1", None]
        assert after(asked, old) == [None, "1", WITHDRAWN]


@pytest.mark.parametrize("then", ["answers", "raises", "is wrong", "blocks", "waits"])
def test_an_answer_on_the_ledger_comes_before_the_functions(ledger, then, caplog):
    over = threading.Event()

    def reply(_):
        answer(ledger, "r", 1)
        if then == "raises":
            raise ConnectionError
        if then == "blocks":
            over.wait()
        return {"waits": asyncio.Event().wait, "is wrong": str}.get(then, lambda: 2)()

    try:
        assert run(on(ledger, ONE, reply)()) == 1
    finally:
        over.set()
    assert "answered on the ledger first" in caplog.text


def test_an_answer_after_the_functions_is_refused(ledger, caplog):
    seen = []
    assert run(on(ledger, ONE, lambda _: seen.extend(questions(ledger, "r")) or 2)()) == 2
    with pytest.raises(HithertoError, match="cannot be changed"):
        answer(ledger, "r", 1, question=seen[0].id)
    assert caplog.text == ""


@pytest.mark.parametrize("error", [ConnectionError, SystemExit])
def test_a_function_that_fails_leaves_its_question_open(ledger, error):
    def reply(_):
        raise error

    with pytest.raises(RunFailed, match=error.__name__):
        run(on(ledger, ONE, reply)())
    answer(ledger, "r", 3)
    assert run(on(ledger, ONE, reply)()) == 3


def test_two_copies_of_a_run_take_the_same_answer(ledger):
    both_asked, used = threading.Barrier(2), []

    async def enquire() -> int:
        used.append(await ask[int]("Which?"))
        raise LookupError  # so each copy has an attempt of its own

    def copy(n):
        def reply(_):
            both_asked.wait(PATIENCE)
            return n

        return on(ledger, "with A:\n    await enquire()", reply, enquire=enquire)()

    async def main():
        await asyncio.gather(copy(1), copy(2), return_exceptions=True)

    run(main())
    assert used in ([1, 1], [2, 2])


def test_only_a_first_question_is_answered_without_its_id(ledger, cli):
    flow = on(ledger, TWO)
    first = run(stopped_at(flow, ledger, "First"))
    answer(ledger, "r", 1)
    second = run(stopped_at(flow, ledger, "Second"))
    assert cli("answer", ledger, "r", "1", "--question", first.id).exit_code == 2
    refused, listed = cli("answer", ledger, "r", "1"), cli("answer", ledger, "r")
    assert (refused.exit_code, questions(ledger, "r")) == (2, [second])
    for said in (refused.stderr, listed.stdout):
        words = shlex.split(said.rpartition("hitherto answer ")[2])
        assert words[1:] == ["r", "--question", second.id, "VALUE"]
    answer(ledger, "r", 2, question=second.id)
    assert run(flow()) == 2


def test_a_question_that_replaces_the_first_is_not_the_first(ledger):
    amounts = iter([5, 5000, 5, 5, 5])

    async def enquire() -> bool:
        return await ask[bool](f"Refund {next(amounts)}?")

    flow = on(ledger, "with A:\n    yes = await enquire()\n    return yes", enquire=enquire)
    small = run(stopped_at(flow, ledger, "5?"))
    large = run(stopped_at(flow, ledger, "5000?"))
    with pytest.raises(HithertoError, match="must name its own"):
        answer(ledger, "r", True)
    with pytest.raises(HithertoError, match="no open question"):
        answer(ledger, "r", True, question=small.id)
    assert questions(ledger, "r") == [large]
    assert run(stopped_at(flow, ledger, "5?")) == small
    answer(ledger, "r", True, question=small.id)
    assert run(flow()) is True


def test_a_correction_counts_though_the_class_has_relented(ledger):
    least = [0]

    @dataclass
    class Offer:
        cents: int

        def __post_init__(self):
            if self.cents < least[0]:
                raise ValueError("too low")

    flow = on(ledger, "with A:\n    o = await ask[Offer]('Offer?')\n    return o", Offer=Offer)
    run(stopped_at(flow, ledger, "Offer"))
    answer(ledger, "r", {"cents": -1})
    answer(ledger, "r", {"cents": 7}, question=run(stopped_at(flow, ledger, "too low")).id)
    least[0] = -9
    assert run(flow()).cents == 7


@irreversible("mail")
def mail() -> None:
    pass


def test_resuming_and_waiting_leave_no_transaction(ledger, monkeypatch):
    async def wait_a_while():
        polls, real = asyncio.Semaphore(0), actions.AnswerWaiter._stored

        async def stored(self, question):
            polls.release()
            return await real(self, question)

        with monkeypatch.context() as patch:
            patch.setattr(actions.AnswerWaiter, "_stored", stored)
            running = asyncio.create_task(flow())
            for _ in range(5):
                await polls.acquire()
            running.cancel()
            await asyncio.wait([running])

    def counts():
        listing = ledger_list(ledger)
        return listing.committed, listing.aborted

    flow = on(ledger, "with A:\n    mail()\n" + ONE, tools=[mail], mail=mail)
    run(stopped_at(flow, ledger, "First"))
    run(wait_a_while())
    assert counts() == (2, 0)  # its start, and the mail
    answer(ledger, "r", 1)
    assert [run(flow()), run(flow()), counts()] == [1, 1, (3, 0)]


def test_a_declined_action_has_no_event_and_is_called_again(ledger):
    faults, paid, lines = [PermissionError], [], []

    @irreversible("account", not_done=PermissionError, tries=1)
    def pay() -> None:
        if faults:
            raise faults.pop()
        paid.append(1)

    flow = on(ledger, "with A:\n    pay()", tools=[pay], pay=pay).using(record=lines.append)
    with pytest.raises(RunFailed) as caught:
        run(flow())
    assert isinstance(caught.value.__cause__, Declined)
    assert "pay" not in [line.get("event") for line in lines]
    run(flow())
    run(flow())
    assert paid == [1]


def test_a_stuck_transaction_fails_another_run_at_once(ledger):
    faults, paid = [TimeoutError], []

    @irreversible("account")
    def pay() -> None:
        if faults:
            raise faults.pop()
        paid.append(1)

    with Engine(ledger, tools=[pay]) as engine:
        flow = on(engine, "with A:\n    pay()", tools=[pay], pay=pay)
        with pytest.raises(RunFailed, match="is stuck") as stuck:
            run(flow())
        with pytest.raises(RunFailed) as blocked:
            run(flow.using(id="other")())
        assert blocked.value.__cause__.reason == "blocked"
        engine.resolve(stuck.value.__cause__.epoch, "abandon")
        run(flow())  # its action has committed, so nothing is paid for it again
        assert paid == []
        run(flow.using(id="other")())
    assert paid == [1]


@pytest.mark.parametrize("durable", [False, True])
@pytest.mark.parametrize("whom", ["the run", "its lifeline"])
def test_a_cancellation_after_the_decision_leaves_the_event_and_stops_the_run(
    ledger, durable, whom
):
    sent, lines, tasks = [], [], {}

    @irreversible("mail")
    async def send(text: str) -> None:
        sent.append(text)
        tasks[whom].cancel()
        for _ in range(10):
            await asyncio.sleep(0)

    async def first() -> None:
        tasks["its lifeline"] = asyncio.current_task()
        await send("first")

    async def main():
        tasks["the run"] = running = asyncio.create_task(flow())
        await asyncio.wait([running])
        return running.cancelled() or isinstance(running.exception(), RunFailed)

    body = "with A:\n    await first()\n    await send('second')"
    flow = flow_of(body, tools=[send], first=first, send=send).using(record=lines.append)
    flow = flow.using(ledger=ledger) if durable else flow
    assert run(main())
    assert (sent, [line["event"] for line in lines if line.get("event")]) == (["first"], ["first"])


@pytest.mark.parametrize("memory", [None, ":memory:", "engine"])
def test_an_id_needs_a_ledger_if_the_workflow_writes(memory):
    @reads("inbox")
    def peek() -> int:
        return 1

    def attempt(flow, tools, **options):
        with Engine(":memory:", tools=tools) as engine:
            return run(flow.using(ledger=engine if memory == "engine" else memory, **options)())

    writer = flow_of("with A:\n    mail()", tools=[mail], mail=mail)
    with pytest.raises(WorkflowError, match="would repeat `mail`"):
        attempt(writer, [mail], id="r")
    attempt(writer, [mail])
    reader = flow_of("with A:\n    n = peek()\n    return n", None, "()", [peek], peek=peek)
    assert attempt(reader, [peek], id="r") == 1


def test_the_command_refuses_such_an_id_before_any_effect(cli, write):
    text = """from hitherto import Lifeline, irreversible, workflow
A = Lifeline("A")
@irreversible("account")
def pay() -> None:
    print("paid")
@workflow(start=A, tools=[pay])
async def order() -> None:
    with A:
        pay()
"""
    file = write("order.py", text)
    for options in ([], ["--ledger", ":memory:"]):
        refused = cli("run", file, "--id", "17", *options)
        assert (refused.exit_code, refused.stdout, "--ledger" in refused.stderr) == (2, "", True)
    assert cli("run", file).stdout == "paid\n"


def test_a_tool_that_joins_an_open_ledger_is_checked_against_it(tmp_path):
    @irreversible("disk")
    def save() -> None:
        pass

    def refuse(ledger):
        raise HithertoError(f"unsafe on {ledger.name}")

    save._definition.check_ledger = refuse
    path = str(tmp_path / "runs.db")

    async def main():
        waiting = asyncio.create_task(on(path, ONE)())
        await until_it_asks(waiting, path, "First")
        with pytest.raises(HithertoError, match="unsafe on"):
            await flow_of("with A:\n    save()", tools=[save], save=save).using(ledger=path)()
        answer(path, "r", 1)
        return await waiting

    assert run(main()) == 1
