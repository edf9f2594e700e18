"""The rules for running (W14 to W21), as they hold on Temporal (W26 to W35)."""

import asyncio
import contextlib
import dataclasses
import itertools
import json
import logging
import time
import zlib
from decimal import Decimal

import pytest
from temporalio.api.common.v1 import Payload, WorkflowExecution
from temporalio.api.workflowservice.v1 import DeleteWorkflowExecutionRequest
from temporalio.client import Client, WorkflowHistoryEventAsyncIterator
from temporalio.converter import DataConverter, PayloadCodec
from temporalio.service import RPCError, RPCStatusCode

from benchmarks.temporal_loop import loop
from hitherto import (
    Engine,
    LedgerError,
    RunFailed,
    Violation,
    WorkflowError,
    ask,
    irreversible,
    reversible,
)
from hitherto.settlement.errors import SettledElsewhere
from hitherto.workflows.runtime.settings import Observer
from hitherto.workflows.temporal import client as temporal_client
from hitherto.workflows.temporal import records
from hitherto.workflows.temporal.records import Letter, Post
from hitherto_checker import answer, questions
from tests.workflows.sources import by_lifeline, flow_of
from tests.workflows.temporal.hosting import (
    client,
    handle_of,
    in_time,
    legs,
    remote,
    server,
    serving,
    until,
)

pytestmark = pytest.mark.server


class Office:
    """Tools that log what they do, and an action that waits with its transaction open."""

    def __init__(self):
        self.log, self.gate = [], asyncio.Event()

        @irreversible("mail")
        def mail(text: str) -> None:
            self.log.append(text)

        @reversible("room", undo=lambda call: self.log.append("unbooked"))
        def book() -> None:
            self.log.append("booked")

        async def stay() -> None:
            book()
            await self.gate.wait()

        self.mail, self.names = mail, {"tools": [mail, book], "mail": mail, "stay": stay}

    def flow(self, body, guards=None, signature="() -> None", **names):
        return flow_of(body, guards, signature, **self.names, **names)


STAYING = """
    with A:
        mail("before")
    A.send(to=B)
    with B:
        await stay()
        mail("after")
"""


@in_time
async def test_a_failure_stops_all_and_the_same_id_resumes(ledger):
    office, lines, faults = Office(), [], [ZeroDivisionError("no luck")]

    async def stumble() -> None:
        await until(lambda: "booked" in office.log)
        if faults:
            raise faults.pop()

    body = STAYING + "    with C:\n        await stumble()"
    flow = remote(office.flow(body, stumble=stumble), record=lines.append)
    async with serving(flow, ledger):
        with pytest.raises(RunFailed, match=r"C failed in `stumble`: Zero.*: no luck") as caught:
            await flow()
        error = caught.value
        assert (error.run, error.lifeline, error.action) == (flow._settings.id, "C", "stumble")
        assert (error.line, "in stumble" in error.__notes__[0]) == (10, True)
        assert office.log == ["before", "booked", "unbooked"]
        assert [line.get("event") for line in lines if "event" in line] == ["mail"]
        office.gate.set()
        await flow()
    assert office.log == ["before", "booked", "unbooked", "booked", "after"]


@in_time
async def test_an_action_that_would_break_an_invariant_has_no_effect(ledger):
    office, lines = Office(), []
    body = "with A:\n    ok = False\nA.send(to=B)\nwith B:\n    mail('no')"
    flow = office.flow(body, 'invariant asked at B: event == "mail" -> @A.ok')
    with pytest.raises(Violation) as here:
        await flow()
    async with serving(flow, ledger):
        with pytest.raises(Violation) as there:
            await remote(flow, record=lines.append)()
    assert (str(there.value), there.value.name, there.value.index) == (str(here.value), "asked", 2)
    assert (office.log, lines[-1]["event"]) == ([], "mail")


@in_time
async def test_cancelling_aborts_what_is_open_and_says_where(ledger):
    office = Office()
    flow = remote(office.flow(STAYING))
    async with serving(flow, ledger):
        run = asyncio.create_task(flow())
        await until(lambda: "booked" in office.log)
        other = asyncio.create_task(flow())  # it attaches
        await asyncio.sleep(0.5)
        run.cancel()
        with pytest.raises(asyncio.CancelledError) as caught:
            await run
        assert caught.value.__notes__[0].endswith(":7: B was cancelled in `stay`")
        assert office.log == ["before", "booked", "unbooked"]
        with pytest.raises(RunFailed, match="the run was cancelled"):
            await other


@pytest.mark.parametrize("verb", ["cancel", "terminate"])
@pytest.mark.parametrize("whom", ["B", "the run"])
@in_time
async def test_an_operator_can_stop_any_part(whom, verb, ledger):
    office = Office()
    flow = remote(office.flow(STAYING + "    B.send(to=C)"), record=lambda line: None)
    async with serving(flow, ledger):
        run = asyncio.create_task(flow())
        await until(lambda: "booked" in office.log)
        whole = (await client()).get_workflow_handle(records.run_id(flow._settings.id))
        await getattr(await handle_of(flow, "B") if whom == "B" else whole, verb)()
        with pytest.raises(RunFailed, match=f"(?i){whom}.* {verb}"):
            await run
        await (await handle_of(flow, "C")).result()
        await until(lambda: "unbooked" in office.log)
    assert office.log == ["before", "booked", "unbooked"]


@in_time
async def test_a_worker_that_stops_leaves_its_action_to_the_next(ledger):
    office = Office()
    flow = remote(office.flow(STAYING))
    async with serving(flow, ledger):
        run = asyncio.create_task(flow())
        await until(lambda: "booked" in office.log)
    office.gate.set()
    async with serving(flow, ledger):
        await run
    assert office.log == ["before", "booked", "unbooked", "booked", "after"]


@in_time
async def test_an_action_that_blocks_its_loop_is_not_taken_for_a_dead_worker(tune, ledger):
    tune(patience=3)
    calls = []

    async def hog() -> None:
        calls.append(time.sleep(4))
        await asyncio.sleep(1.5)

    flow = remote(flow_of("with A:\n    await hog()", hog=hog))
    async with serving(flow, ledger):
        await flow()
    assert len(calls) == 1


@in_time
async def test_an_action_has_the_runs_timeout(ledger):
    office = Office()
    flow = remote(office.flow(STAYING), timeout=1)
    async with serving(office.flow(STAYING), ledger):
        with pytest.raises(RunFailed, match=r"failed in `(stay|mail)`"):
            await flow()


@in_time
async def test_early_repeated_and_stray_signals_change_nothing(ledger):
    office, lines = Office(), []
    body = """
        with A:
            await stay()
            word = "one"
        A.send(word, to=B)
        with A:
            word = "two"
        A.send(word, to=B)
    """
    body = body.replace("to=B)\n", "to=B)\n        with B:\n            mail(word)\n")
    flow = remote(office.flow(body + "    A.send(to=B)"), record=lines.append)
    one, two = Letter(1, 4, {"word": "one"}, None), Letter(2, 6, {"word": "two"}, None)
    async with serving(flow, ledger):
        run = asyncio.create_task(flow())
        await until(lambda: office.log)
        receiver = await handle_of(flow, "B")
        for post in [
            Post("A", [two]),
            Post("A", [two]),
            "junk",
            Post("Z", [one]),
            Post("A", [one]),
        ]:
            await receiver.signal(records.POST, records.payload(post))
        await until(lambda: len(office.log) == 3)
        office.gate.set()  # now A's own come, as repeats
        await run
    assert office.log == ["booked", "one", "two"]
    assert sum("recv" in line for line in lines) == 3


@in_time
async def test_an_old_id_refuses_a_changed_workflow_and_other_arguments(ledger):
    def define(number):
        return flow_of(f"with A:\n    return n + {number}", signature="(n: int) -> int")

    old = remote(define(1))
    new = remote(define(2), id=old._settings.id)
    async with serving(old, ledger):
        assert await old(1) == 2
        with pytest.raises(WorkflowError, match="was begun before `flow` or its guards were"):
            await new(1)
        with pytest.raises(WorkflowError, match="was begun with another `n`"):
            await old(5)


@in_time
async def test_a_worker_with_another_workflow_or_ledger_never_acts(tmp_path, caplog, monkeypatch):
    monkeypatch.setattr(temporal_client, "WORKER_SECONDS", 0)
    office, stranger = Office(), Office()
    flow = remote(office.flow(STAYING.replace("after", "later")))
    stranger.gate.set()
    async with serving(flow, tmp_path / "a.db", "A"):
        async with serving(stranger.flow(STAYING.replace("after", "else")), tmp_path / "b.db"):
            run = asyncio.create_task(flow())
            await until(lambda: "Waiting for a worker for" in caplog.text)
        async with serving(flow, tmp_path / "b.db", "B"):
            await until(lambda: "booked" in office.log)
        same = stranger.flow(STAYING.replace("after", "later"))
        async with serving(same, tmp_path / "c.db", "B"):
            await until(lambda: "try again: run" in caplog.text)
        office.gate.set()
        async with serving(flow, tmp_path / "b.db", "B"):
            await run
    assert f"needs a worker for B on the ledger that was {tmp_path / 'b.db'}" in caplog.text
    assert (office.log[-1], stranger.log) == ("later", [])


@in_time
async def test_a_run_that_began_in_one_process_goes_on_on_temporal(ledger):
    office = Office()
    flow = office.flow(STAYING, signature="(n: int) -> None")
    here = asyncio.create_task(flow.using(ledger=ledger, id=(name := str(ledger)))(1))
    await until(lambda: "booked" in office.log)
    here.cancel()
    await asyncio.wait([here])
    office.gate.set()
    async with serving(flow, ledger):
        with pytest.raises(WorkflowError, match=r"worker\.db: run .* begun with another `n`"):
            await remote(flow, id=name)(2)
        await remote(flow, id=name)(1)
    assert (office.log.count("before"), office.log[-1]) == (1, "after")


@in_time
async def test_a_question_outlives_its_worker(ledger):
    heard = []

    class Listener(Observer):
        def asked(self, act, question):
            heard.append((act.lifeline, question.text))

    body = "with B:\n    n = await ask[int]('How many?')\n    return n"
    flow = remote(flow_of(body, signature="() -> int"))
    flow._settings = dataclasses.replace(flow._settings, observer=Listener())
    async with serving(flow, ledger):
        run = asyncio.create_task(flow())
        await until(lambda: heard)
    assert [one.question for one in questions(ledger, flow._settings.id)] == ["How many?"]
    answer(ledger, flow._settings.id, 7)
    async with serving(flow, ledger):
        assert await run == 7
    assert heard == [("B", "How many?")]


@in_time
async def test_a_worker_can_answer_for_itself(ledger):
    async def enquire() -> bool:
        return await ask[bool]("Well?")

    body = "with A:\n    yes = await enquire()\n    return yes"
    flow = flow_of(body, signature="() -> bool", enquire=enquire)
    async with serving(flow, ledger, answer=lambda text: text == "Well?"):
        assert await remote(flow)() is True


@in_time
async def test_an_answer_on_the_ledger_comes_before_the_workers_own(ledger):
    asked = asyncio.Event()

    async def never(_):
        asked.set()
        await asyncio.Event().wait()

    body = "with A:\n    yes = await ask[bool]('Well?')\n    return yes"
    flow = remote(flow_of(body, signature="() -> bool"))
    async with serving(flow, ledger, answer=never):
        run = asyncio.create_task(flow())
        await asked.wait()
        answer(ledger, flow._settings.id, False)
        assert await run is False


@in_time
async def test_an_error_is_the_workers_by_its_type_and_not_by_its_words(ledger):
    errors = [SettledElsewhere("no telling words"), LedgerError("its process lost its lease")]

    def work() -> None:
        raise errors.pop(0)

    flow = flow_of("with A:\n    work()", work=work)
    async with serving(flow, ledger):
        with pytest.raises(RunFailed, match="lost its lease"):
            await remote(flow)()


@in_time
async def test_a_declined_or_blocked_action_fails_the_run_and_is_called_again(ledger):
    faults, paid = [PermissionError, TimeoutError], []

    @irreversible("account", not_done=PermissionError, tries=1)
    def pay(n: int) -> None:
        if faults:
            raise faults.pop(0)
        paid.append(n)

    flow = flow_of("with A:\n    pay(n)", None, "(n: int) -> None", [pay], pay=pay)
    first, second = remote(flow), remote(flow)
    with Engine(ledger, tools=[pay]) as engine:
        async with serving(flow, engine):
            for run, n, why in (
                (first, 1, "declined"),
                (first, 1, "stuck"),
                (second, 2, "blocked"),
            ):
                with pytest.raises(RunFailed, match=why):
                    await run(n)
            await asyncio.to_thread(engine.resolve, engine.stuck()[0].epoch, "not done")
            await first(1)
            await second(2)
    assert paid == [1, 2]


class Squeezing(PayloadCodec):
    async def encode(self, payloads):
        return [Payload(data=zlib.compress(one.SerializeToString())) for one in payloads]

    async def decode(self, payloads):
        return [Payload.FromString(zlib.decompress(one.data)) for one in payloads]


@in_time
async def test_odd_values_and_ids_pass_through_a_client_with_a_codec(tune, ledger):
    tune(events=5)
    converter = DataConverter(payload_codec=Squeezing())
    own = await Client.connect(server().address, data_converter=converter)
    value = ["a secret \ud800\n\0é", 10**200, 0.1, 1e300, Decimal("0.10"), (None, {"tuple": True})]
    body = "with A:\n    y = await echo(x)\nA.send(y, to=B)\nwith B:\n    return y"

    async def echo(x: object) -> object:
        return x

    flow = flow_of(body, "invariant same at B: y == @A.x", "(x: object) -> object", echo=echo)
    here, there = [], []
    await flow.using(record=here.append)(value)
    flow = flow.using(temporal=own, id="é/" * 400 + str(time.time()))
    async with serving(flow, ledger, temporal=own):
        assert repr(await flow.using(record=there.append)(value)) == repr(value)
    assert by_lifeline(there) == by_lifeline(here)
    for leg in await legs(flow, "A"):
        assert not any(b'"format"' in event.SerializeToString() for event in leg.events)


@pytest.mark.parametrize("fault", ["refused", "withheld", "skips"])
@in_time
async def test_the_client_reads_on_when_a_page_token_fails(ledger, monkeypatch, fault):
    fetch, turns = WorkflowHistoryEventAsyncIterator.fetch_next_page, itertools.count(1)

    async def fickle(pages):
        is_faulty = pages.next_page_token and next(turns) in (3, 6)
        if is_faulty and fault == "refused":
            raise RPCError("branch tokens don't match", RPCStatusCode.INVALID_ARGUMENT, b"")
        await fetch(pages, page_size=2)  # so that there are enough pages, however fast the run
        while is_faulty and fault == "skips" and pages.next_page_token:
            await fetch(pages, page_size=2)
        if is_faulty:
            pages._next_page_token = None

    monkeypatch.setattr(WorkflowHistoryEventAsyncIterator, "fetch_next_page", fickle)
    here, there = [], []
    await loop.using(record=here.append)(4)
    async with serving(loop, ledger):
        assert await remote(loop, record=there.append)(4) == 4
    assert (by_lifeline(there), next(turns) > 6) == (by_lifeline(here), True)


@in_time
async def test_a_run_outlasts_what_temporal_forgets(tune, ledger, caplog):
    tune(events=5)
    office, temporal = Office(), await client()
    body = "with A:\n    mail('one')\n    mail('two')\nA.send(to=B)\nwith B:\n    return 7"
    flow = remote(office.flow(body, signature="() -> int"), record=lambda line: None)

    async def forget(id_, run_id):
        execution = WorkflowExecution(workflow_id=id_, run_id=run_id)
        request = DeleteWorkflowExecutionRequest(namespace="default", workflow_execution=execution)
        await temporal.workflow_service.delete_workflow_execution(request)
        with contextlib.suppress(RPCError):
            while await temporal.get_workflow_handle(id_, run_id=run_id).describe():
                await asyncio.sleep(0.05)

    async with serving(flow, ledger):
        assert await flow() == 7
        first = (await legs(flow, "A"))[0]
        await forget(first.workflow_id, first.run_id)
        assert (await flow(), "its trace ends here" in caplog.text) == (7, True)
        await forget(records.run_id(flow._settings.id), "")
        assert await flow() == 7
    assert office.log == ["one", "two"]


@in_time
async def test_a_client_with_other_classes_gives_up_the_trace_and_not_the_run(ledger, caplog):
    def define(*fields):
        Note = dataclasses.make_dataclass("Note", [(name, int) for name in fields])

        def write() -> Note:
            return Note(*range(len(fields)))

        body = "with A:\n    note = write()\nA.send(to=B)\nwith B:\n    return 7"
        return flow_of(body, signature="() -> int", write=write)

    async with serving(define("old"), ledger):
        assert await remote(define("old", "new"), record=lambda line: None)() == 7
    assert "the worker for A has other annotations or classes" in caplog.text


@in_time
async def test_a_failure_is_told_while_another_lifeline_has_no_worker(
    tmp_path, caplog, monkeypatch
):
    monkeypatch.setattr(temporal_client, "WORKER_SECONDS", 0)
    office = Office()
    flow = remote(office.flow("with A:\n    await stay()\n    n = 1 // 0\nA.send(to=B)"))
    async with serving(flow, tmp_path / "a.db", "A"):
        async with serving(flow, tmp_path / "b.db", "B"):
            run = asyncio.create_task(flow())
            await until(lambda: office.log)
        office.gate.set()
        await until(lambda: "A failed: ZeroDivisionError" in caplog.text)
        assert not run.done()
        async with serving(flow, tmp_path / "b.db", "B"):
            with pytest.raises(RunFailed, match="A failed: ZeroDivisionError"):
                await run


@in_time
async def test_a_worker_whose_ledger_fails_ends_and_the_run_does_not(ledger):
    office = Office()
    flow = remote(office.flow(STAYING))
    async with await Engine.aopen(ledger, tools=office.names["tools"]) as engine:
        worker = asyncio.create_task(flow.using(ledger=engine).serve())
        run = asyncio.create_task(flow())
        await until(lambda: "booked" in office.log)
        with engine._manager.lock:
            engine._manager.stop(LedgerError("the disk is full"))
        office.gate.set()
        with pytest.raises(LedgerError, match="the disk is full"):
            await worker
    async with serving(flow, ledger):
        await run
    assert office.log == ["before", "booked", "unbooked", "booked", "after"]


@in_time
async def test_a_newer_format_waits_for_a_newer_worker(ledger, caplog):
    flow = remote(flow_of("with A:\n    return 'format'", signature="() -> str"))
    start = json.loads(records.text_of(records.Start(3, "", {}, None, records.Tuning(), {})))
    handle = await (await client()).start_workflow(
        records.RUN,
        start,
        id=records.run_id(flow._settings.id),
        task_queue=records.task_queue(flow._definition),
    )
    with caplog.at_level(logging.WARNING):
        async with serving(flow, ledger):
            await until(lambda: "has format 3" in caplog.text)
    assert (await handle.describe()).status.name == "RUNNING"
    with pytest.raises(WorkflowError, match="upgrade Hitherto"):
        await flow()
    await handle.terminate()
