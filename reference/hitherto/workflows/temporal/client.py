"""The client's side of a run: it starts, resumes or finds the run, and watches it (W32, W33).

It follows the run's history to its last event. What the run is waiting for is in no history, so
it polls for that: a person's answer, a missing worker, or another try of an action.
"""

import asyncio
import contextlib
import logging
import time
import uuid
from datetime import timedelta
from typing import Any

from temporalio.api.enums.v1 import TaskQueueType
from temporalio.api.history.v1 import HistoryEvent
from temporalio.api.taskqueue.v1 import TaskQueue
from temporalio.api.workflow.v1 import PendingActivityInfo
from temporalio.api.workflowservice.v1 import DescribeTaskQueueRequest
from temporalio.client import WorkflowExecutionStatus as Status
from temporalio.common import WorkflowIDReusePolicy
from temporalio.exceptions import WorkflowAlreadyStartedError
from temporalio.service import RPCError

from hitherto.values import forms
from hitherto.values.packing import Packed
from hitherto.workflows.errors import RunFailed, WorkflowError, refusal
from hitherto.workflows.language.definition import Definition
from hitherto.workflows.questions import Question
from hitherto.workflows.runtime import storage
from hitherto.workflows.runtime.settings import Observer, Settings
from hitherto.workflows.temporal import connection, records
from hitherto.workflows.temporal.history import Gone, Histories, TraceReplayer, kind_of
from hitherto.workflows.temporal.records import (
    Asked,
    Ending,
    Failure,
    Joined,
    Ledger,
    Start,
    Tuning,
)
from hitherto_spec.errors import BadValue
from hitherto_spec.text import clip, printable
from hitherto_spec.workflows.tree import Act

_log = logging.getLogger("hitherto")


TUNING = Tuning()
STOPPING_SECONDS = 20.0  # for which a cancelled client waits to see its run stop


async def run(
    definition: Definition, settings: Settings, arguments: dict[str, Packed] | None
) -> Any:
    """With None for `arguments`, a run that Temporal has keeps its own."""
    assert settings.temporal is not None
    for name, given in (
        ("ledger", settings.ledger != ":memory:"),
        ("answer", settings.answer),
        ("clock", settings.clock is not Settings.clock),
    ):
        if given:
            message = f"on Temporal, the `{name}` belongs to the workers, and not to a run"
            raise WorkflowError(message, hint="give it to them")
    client = await connection.connect(settings.temporal)
    await connection.check_namespace(client)
    watch = _RunClient(definition, settings, Histories(client))
    task = asyncio.create_task(watch.outcome(arguments))
    try:
        return await asyncio.shield(task)
    except asyncio.CancelledError as cancellation:
        try:
            async with asyncio.timeout(STOPPING_SECONDS):
                await watch.cancel()
                await asyncio.wait([task])
        except TimeoutError:
            cancellation.add_note(watch.why_not_stopped())
        finally:
            task.cancel()
            await asyncio.gather(task, return_exceptions=True)
        for note in watch.places():
            cancellation.add_note(note)
        raise


class _RunClient:
    def __init__(self, definition: Definition, settings: Settings, histories: Histories) -> None:
        self._definition, self._settings, self._histories = definition, settings, histories
        self._name = settings.id or uuid.uuid4().hex
        self._id = records.run_id(self._name)
        self._attempt: asyncio.Future[str | None] = asyncio.get_running_loop().create_future()
        self._endings: list[Ending] = []
        self._is_told_to_stop = False

    async def outcome(self, arguments: dict[str, Packed] | None) -> Any:
        try:
            self._attempt.set_result(attempt := await self._begin(arguments))
        except BaseException:
            self._attempt.set_result(None)
            raise
        try:
            async with asyncio.TaskGroup() as group:
                last = await self._follow(attempt, group)
        except BaseExceptionGroup as errors:
            raise errors.exceptions[0] from None
        if last.HasField("workflow_execution_completed_event_attributes"):
            result = last.workflow_execution_completed_event_attributes.result
            return self._definition.codec.unpack(await self._histories.read(result, object))
        raise await self._error(last)

    async def cancel(self) -> None:
        if (attempt := await asyncio.shield(self._attempt)) is not None:
            handle = self._histories.client.get_workflow_handle(self._id, run_id=attempt)
            with contextlib.suppress(Gone):  # it has just ended
                await self._histories.retrying(handle.cancel)
            self._is_told_to_stop = True

    def why_not_stopped(self) -> str:
        if self._is_told_to_stop:
            return "A lifeline has not stopped yet. It will once it has a worker."
        return f"Temporal did not answer, so the run `{clip(self._name)}` may go on."

    def places(self) -> list[str]:
        notes = []
        for ending in self._endings:
            step = self._definition.instructions[ending.lifeline][ending.position :][:1]
            if step and (label := getattr(step[0], "label", "")):
                file, line = step[0].place  # type: ignore[union-attr]
                notes.append(f"{file}:{line}: {ending.lifeline} was cancelled in `{label}`")
        return notes

    async def _begin(self, arguments: dict[str, Packed] | None) -> str:
        """Temporal's id for the attempt to watch."""
        histories, definition, context = self._histories, self._definition, self._settings.context
        while True:
            ledgers: dict[str, Ledger] = {}
            with contextlib.suppress(Gone):
                found = await histories.retrying(
                    histories.client.get_workflow_handle(self._id).describe
                )
                if found.workflow_type != records.RUN:
                    raise WorkflowError(f"Temporal has another kind of workflow named {self._id}")
                header, ledgers = await self._earlier(found.run_id)
                if header is not None:
                    if problem := storage.mismatch(header, definition, arguments, context):
                        raise WorkflowError(f"run `{self._name}` {problem[0]}", hint=problem[1])
                    arguments, context = header["arguments"], header.get("context")
                if found.status in (Status.RUNNING, Status.COMPLETED):
                    return found.run_id
            if arguments is None:
                arguments = definition.pack_arguments((), {})
            with contextlib.suppress(WorkflowAlreadyStartedError):  # by another client, just now
                return await self._start(arguments, context, ledgers)

    async def _earlier(self, attempt: str) -> tuple[dict[str, Any] | None, dict[str, Ledger]]:
        """An attempt's header, unless a ledger refused that, and its lifelines' ledgers."""
        read = self._histories.read
        async for event in self._histories.events(self._id, attempt, wait=False):
            if event.event_id == 1:
                start = await read(event.workflow_execution_started_event_attributes.input, Start)
                ledgers = dict(start.ledgers)
            elif event.HasField("activity_task_completed_event_attributes"):
                joined = await read(event.activity_task_completed_event_attributes.result, Joined)
                ledgers[joined.lifeline] = joined.ledger
        if start.format > records.FORMAT:
            raise WorkflowError(
                f"run `{self._name}` has format {start.format}", hint="upgrade Hitherto"
            )
        failure = event.workflow_execution_failed_event_attributes.failure
        refused = failure.application_failure_info.type == records.REFUSED
        return None if refused else start.header, ledgers

    async def _start(
        self, arguments: dict[str, Packed], context: str | None, ledgers: dict[str, Ledger]
    ) -> str:
        definition, timeout = self._definition, self._settings.timeout
        try:
            records.size_within(
                arguments if context is None else [arguments, context], "the arguments"
            )
        except BadValue as error:
            raise refusal(definition.program.place, error.message, error.hint) from None
        header = storage.header(definition, arguments, context)
        start = Start(records.format_for(context), self._name, header, timeout, TUNING, ledgers)
        handle = await self._histories.retrying(
            lambda: self._histories.client.start_workflow(
                records.RUN,
                records.payload(start),
                id=self._id,
                task_queue=records.task_queue(definition),
                task_timeout=timedelta(seconds=TUNING.patience),
                id_reuse_policy=WorkflowIDReusePolicy.ALLOW_DUPLICATE_FAILED_ONLY,
            )
        )
        return handle.result_run_id or ""

    async def _follow(self, attempt: str, group: asyncio.TaskGroup) -> HistoryEvent:
        """Gives the attempt's last event. The group ends when the lifelines' events are told."""
        definition, settings, histories = self._definition, self._settings, self._histories
        replayer = TraceReplayer(definition, settings, self._name, histories)
        poller = _StatusPoller(definition, settings.observer, histories, self._id)
        polls = [group.create_task(poller.poll())]

        names = {}
        async for event in histories.events(self._id, attempt, wait=True):
            kind, facts = kind_of(event)
            match kind:
                case "activity_task_completed":
                    joined = await histories.read(facts.result, Joined)
                    settings.observer.joined(joined.lifeline, joined.ledger.name)
                case "start_child_workflow_execution_initiated":
                    leg = await histories.read(facts.input, records.Leg)
                    names[facts.workflow_id] = leg.role.lifeline
                case "child_workflow_execution_started":
                    id_, run_id = (
                        facts.workflow_execution.workflow_id,
                        facts.workflow_execution.run_id,
                    )
                    poller.workflows.append(id_)
                    if settings.record is not None:
                        group.create_task(replayer.follow(names[id_], id_, run_id))
                case "child_workflow_execution_completed":
                    self._endings.append(ending := await histories.read(facts.result, Ending))
                    if ending.failure is not None:
                        polls.append(group.create_task(poller.mention_late(ending.failure)))
        for poll in polls:
            poll.cancel()
        if kind == "workflow_execution_terminated":  # its lifelines may outlive it for long
            replayer.give_up()
        return event

    async def _error(self, last: HistoryEvent) -> WorkflowError:
        read = self._histories.read
        failed = last.workflow_execution_failed_event_attributes.failure
        info = failed.application_failure_info
        if info.type == records.REFUSED:
            message, hint, ledger = await read(info.details, list[str])
            return WorkflowError(message, hint=hint, file=ledger)
        if info.type == records.FAILED:
            first = await read(info.details, Failure)
            error = records.as_error(self._name, first)
            for other in (ending.failure for ending in self._endings):
                if other is not None and other != first:
                    error.add_note(f"Also: {records.as_error(self._name, other)}")
            return error
        how = kind_of(last)[0].split("_")[2].replace("canceled", "cancelled")
        said = f"the run failed: {failed.message}" if how == "failed" else f"the run was {how}"
        place = self._definition.program.place._asdict()
        error = RunFailed(said, run=self._name, hint="the same id resumes it", **place)
        for note in self.places():
            error.add_note(note)
        return error


WORKER_SECONDS = 5.0  # until a missing worker is mentioned
_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.5, 5.0


class _StatusPoller:
    def __init__(
        self, definition: Definition, observer: Observer, histories: Histories, run_id: str
    ) -> None:
        self._definition, self._watcher, self._histories = definition, observer, histories
        self.workflows = [run_id]
        self._said: set[object] = set()

    async def poll(self) -> None:
        pause, due = _SHORTEST_PAUSE, time.monotonic() + WORKER_SECONDS
        while True:
            await asyncio.sleep(pause)
            news = len(self._said)
            with contextlib.suppress(RPCError):  # whoever reads the history reports it
                for id_ in list(self.workflows):
                    found = await self._histories.client.get_workflow_handle(id_).describe()
                    for pending in found.raw_description.pending_activities:
                        await self._look_at(pending)
                if time.monotonic() >= due:
                    due = time.monotonic() + _LONGEST_PAUSE * 2
                    await self._look_for_workers()
            quiet = news == len(self._said)
            pause = min(pause * 1.1, _LONGEST_PAUSE) if quiet else _SHORTEST_PAUSE

    async def mention_late(self, failure: Failure) -> None:
        """The run ends with it only once the other lifelines have stopped."""
        await asyncio.sleep(WORKER_SECONDS)
        self._warn(f"{failure.message}. Waiting for the other lifelines' workers to stop them")

    async def _look_at(self, pending: PendingActivityInfo) -> None:
        if pending.last_failure.HasField("application_failure_info"):
            self._warn(f"A worker will try again: {clip(pending.last_failure.message, 1000)}")
        if not pending.heartbeat_details.payloads:
            return
        beat = await self._histories.read(pending.heartbeat_details, list[Asked])
        for asked in beat:
            if (asked.id, asked.text) not in self._said:
                self._said.add((asked.id, asked.text))
                act = self._definition.instructions[asked.lifeline][asked.position]
                assert isinstance(act, Act)
                question = Question(asked.id, asked.text, forms.shape_of_form(asked.form))
                self._watcher.asked(act, question)

    async def _look_for_workers(self) -> None:
        """Temporal remembers a worker for some minutes after it has gone."""
        client, definition, lacking = self._histories.client, self._definition, []
        for lifeline in definition.instructions:
            request = DescribeTaskQueueRequest(
                namespace=client.namespace,
                task_queue=TaskQueue(name=records.task_queue(definition, lifeline)),
                task_queue_type=TaskQueueType.TASK_QUEUE_TYPE_ACTIVITY,
            )
            if not (await client.workflow_service.describe_task_queue(request)).pollers:
                lacking.append(lifeline)
        if lacking:
            self._warn(
                f"Waiting for a worker for {', '.join(lacking)}. It needs this very "
                f"`{definition.program.name}`, with the fingerprint {definition.fingerprint[:8]}"
            )

    def _warn(self, text: str) -> None:
        if text not in self._said:
            self._said.add(text)
            _log.warning("%s", printable(text))
