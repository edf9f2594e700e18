"""Reading a run's histories as they grow, through any outage, and making its trace from them.

A run's events depend only on the actions' results and its times (W9). So Temporal stores no trace:
the client steps each lifeline again, on those in its history, and only as far as that shows it to
have gone.
"""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any, TypeVar

from temporalio.api.common.v1 import Payloads
from temporalio.api.history.v1 import HistoryEvent
from temporalio.client import Client
from temporalio.common import RawValue
from temporalio.service import RPCError, RPCStatusCode

from hitherto.values.packing import Packed
from hitherto.workflows.errors import RunFailed, WorkflowError
from hitherto.workflows.language.definition import Definition
from hitherto.workflows.language.stepper import Line, Message, Stepper
from hitherto.workflows.runtime.settings import Settings
from hitherto.workflows.temporal import connection, records
from hitherto.workflows.temporal.records import Due, Ending, Job, Leg, Post, Reply
from hitherto_spec.workflows.tree import Act

T = TypeVar("T")

_log = logging.getLogger("hitherto")


# Once it has caught up, a reader lets events gather. A call for each would slow a busy server.
_GATHERING_SECONDS, _FULL_PAGE = 0.2, 100
_CLOSING = {
    f"workflow_execution_{how}"
    for how in ("completed", "failed", "timed_out", "canceled", "terminated", "continued_as_new")
}


class Gone(WorkflowError):
    """Temporal does not have that workflow, or no longer."""


def kind_of(event: HistoryEvent) -> tuple[str, Any]:
    """And its attributes."""
    field = event.WhichOneof("attributes") or ""
    return field.removesuffix("_event_attributes"), getattr(event, field, None)


class Histories:
    def __init__(self, client: Client) -> None:
        self.client = client
        self._is_away = False

    async def retrying(self, call: Callable[[], Awaitable[T]]) -> T:
        while True:
            try:
                answer = await call()
            except RPCError as error:
                if error.status == RPCStatusCode.NOT_FOUND:
                    hint = "the same id, with the same arguments, resumes it from the ledgers"
                    raise Gone("Temporal no longer has the run", hint=hint) from None
                if not connection.is_transient(error):
                    raise connection.refusal(self.client, error) from None
                if error.status == RPCStatusCode.UNAVAILABLE and not self._is_away:
                    self._is_away = True
                    _log.warning("Temporal does not answer. The run goes on when it does")
                await asyncio.sleep(1)
            else:
                self._is_away = False
                return answer

    async def events(self, id_: str, run_id: str, *, wait: bool) -> AsyncIterator[HistoryEvent]:
        """Of one history, but for those of workflow tasks. With `wait`, up to its last."""
        handle = self.client.get_workflow_handle(id_, run_id=run_id)
        seen = highest = 0
        pages = handle.fetch_history_events(wait_new_event=wait)

        async def turn_page() -> None:
            nonlocal pages
            try:
                await pages.fetch_next_page()
            except RPCError as error:
                # Now and then, the server no longer accepts the page token that it gave.
                if error.status != RPCStatusCode.INVALID_ARGUMENT or not pages.next_page_token:
                    raise
                pages = handle.fetch_history_events(wait_new_event=wait)
                await pages.fetch_next_page()

        while True:
            await self.retrying(turn_page)
            page, goes_on = pages.current_page or (), pages.next_page_token is not None
            for event in page:
                if event.event_id > highest + 1:
                    goes_on = False
                    break
                highest, kind = max(highest, event.event_id), kind_of(event)[0]
                # A workflow task's events may be provisional, and their numbers be used again.
                if event.event_id > seen and not kind.startswith("workflow_task"):
                    seen = event.event_id
                    yield event
                    if kind in _CLOSING:
                        return
            else:
                if not goes_on and not wait:
                    return
            # After a page that was just full, a long poll may skip events, or end too soon.
            if not goes_on:
                pages = handle.fetch_history_events(wait_new_event=wait)
            if wait and len(page) < _FULL_PAGE:
                await asyncio.sleep(_GATHERING_SECONDS)

    async def read(self, payloads: Payloads, kind: type[T]) -> T:
        """Through the client's codec, if it has one."""
        (raw,) = await self.client.data_converter.decode(payloads.payloads[:1], [RawValue])
        return records.read(raw, kind)


class _Diverged(Exception):
    """A lifeline has done what its stepper here cannot."""


class TraceReplayer:
    def __init__(
        self, definition: Definition, settings: Settings, run: str, histories: Histories
    ) -> None:
        self._settings, self._histories = settings, histories
        self._lines: list[Line] = []
        self._steppers = {
            name: Stepper(definition, run, name, self._post, self._lines.append)
            for name in definition.instructions
        }
        self._mail = {name: asyncio.Event() for name in self._steppers}
        self._jobs: dict[
            str, int
        ] = {}  # the event of each lifeline's latest activity for an action
        self._readings: dict[str, int] = {}  # likewise, for a time
        self._arguments: dict[str, dict[str, Packed]] = {}  # while the first event awaits its time
        self._busy: dict[str, Act] = {}
        self._followers: list[asyncio.Task[None] | None] = []
        self._failed: set[str] = set()
        self._has_lost_track = False

    async def follow(self, lifeline: str, id_: str, run_id: str) -> None:
        """Through all the legs of its workflow. A send is recorded before its receipt."""
        self._followers.append(asyncio.current_task())
        try:
            while run_id and not self._has_lost_track:
                async for event in self._histories.events(id_, run_id, wait=True):
                    try:
                        await self._take(self._steppers[lifeline], event)
                    except RunFailed:  # the lifeline's ending should have the same
                        self._failed.add(lifeline)
                    self._record()
                ending = event.workflow_execution_continued_as_new_event_attributes
                run_id = ending.new_execution_run_id
        except Gone:
            _log.warning("Temporal no longer has all of this run's events, so its trace ends here")
            self.give_up()
        except _Diverged:
            message = "The trace ends here: the worker for %s has other annotations or classes"
            _log.warning(message, lifeline)
            self.give_up()

    def give_up(self) -> None:
        self._has_lost_track = True
        for task in filter(None, self._followers):
            task.cancel()

    async def _take(self, stepper: Stepper, event: HistoryEvent) -> None:
        read, lifeline = self._histories.read, stepper.lifeline
        kind, facts = kind_of(event)
        match kind:
            case "workflow_execution_started":
                leg = await read(facts.input, Leg)
                if leg.arguments is not None and stepper.is_timed:
                    self._arguments[lifeline] = leg.arguments
                elif leg.arguments is not None:
                    stepper.start(leg.arguments)
                await self._reach(stepper, leg.count)
            case "signal_external_workflow_execution_initiated":
                for letter in (await read(facts.input, Post)).letters[-1:]:
                    await self._reach(stepper, letter.number)
            case "activity_task_scheduled" if facts.activity_type.name == records.ACT:
                await self._reach(stepper, (await read(facts.input, Job)).progress.count)
                if lifeline in self._failed:
                    raise _Diverged
                while not isinstance(act := stepper.instruction, Act):
                    if stepper.advance(1) != "turn":  # over a jump
                        raise _Diverged
                self._jobs[lifeline], self._busy[lifeline] = event.event_id, act
                self._settings.observer.began(act)
            case "activity_task_scheduled" if facts.activity_type.name == records.TIME:
                await self._reach(stepper, (await read(facts.input, Due)).count)
                self._readings[lifeline] = event.event_id
            case "activity_task_completed" if facts.scheduled_event_id == self._readings.get(
                lifeline
            ):
                del self._readings[lifeline]
                for time in (await read(facts.result, Reply)).result:
                    stepper.time = time
                    if lifeline in self._arguments:
                        stepper.start(self._arguments.pop(lifeline))
            case "activity_task_completed" if facts.scheduled_event_id == self._jobs.get(lifeline):
                reply, act = await read(facts.result, Reply), self._busy.pop(lifeline)
                del self._jobs[lifeline]
                for result in reply.result:
                    self._settings.observer.ended(act, reply.replayed)
                    stepper.finish(act, result)
            case "workflow_execution_completed":
                ending = await read(facts.result, Ending)
                try:
                    await self._reach(stepper, ending.count)
                except RunFailed:
                    self._failed.add(lifeline)
                if stepper.count != ending.count or (
                    lifeline in self._failed and not ending.failure
                ):
                    raise _Diverged

    async def _reach(self, stepper: Stepper, count: int) -> None:
        mail = self._mail[stepper.lifeline]
        while stepper.count < count:
            need = "nothing" if stepper.lifeline in self._failed else stepper.advance(1)
            self._record()
            if need == "message":
                mail.clear()
                await mail.wait()
            elif need != "turn":
                raise _Diverged

    def _post(self, to: str, message: Message) -> None:
        self._steppers[to].inbox[message.sender].append(message)
        self._mail[to].set()

    def _record(self) -> None:
        """Out here, so that an error of `record` is not taken for the lifeline's."""
        lines = self._lines.copy()
        self._lines.clear()
        for line in lines if self._settings.record is not None else ():
            self._settings.record(line)  # type: ignore[misc]
