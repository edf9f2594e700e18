"""The two Temporal workflows. Their code is replayed, so it does no I/O and reads no clock.

`RunWorkflow` is a whole run. It has each lifeline join its worker's ledger, starts a child workflow
for each, and cancels all if one cannot go on. No message passes through it, so its history stays
short.

`LifelineWorkflow` drives one stepper. Its messages are signals, and its actions activities. When
its history grows long it continues as new, and the input of each such history is a `Leg`.
"""

import asyncio
import contextlib
import hashlib
import json
from collections.abc import AsyncIterator, Coroutine
from datetime import timedelta
from typing import Any, TypeVar

import msgspec
from temporalio import workflow
from temporalio.common import RawValue, RetryPolicy
from temporalio.exceptions import (
    ActivityError,
    ApplicationError,
    FailureError,
    TemporalError,
    is_cancelled_exception,
)

from hitherto.guards.errors import StampError
from hitherto.workflows.errors import RunFailed
from hitherto.workflows.language.definition import Definition
from hitherto.workflows.language.stepper import Need
from hitherto.workflows.temporal import records
from hitherto.workflows.temporal.channels import Channels
from hitherto.workflows.temporal.records import (
    Due,
    Ending,
    Failure,
    Job,
    Join,
    Joined,
    Leg,
    Piece,
    Post,
    Reply,
    Role,
    Saved,
    Start,
    Tuning,
)
from hitherto_spec.errors import BadValue
from hitherto_spec.workflows.tree import Act

T = TypeVar("T")


# An action's own timeout is kept by its worker, and does not count the wait for a person.
_FOR_EVER = timedelta(days=36_500)
# An activity fails only for its worker or its ledger. What an action raises is in its reply.
_UNTIL_DONE = RetryPolicy(timedelta(seconds=1), maximum_interval=timedelta(seconds=5))


class _HostedWorkflow:
    definition: Definition  # the worker sets it, before the workflow runs


def is_stopping() -> bool:
    return workflow.cancellation_reason() is not None


async def _shielded(work: Coroutine[Any, Any, T]) -> T:
    """Runs `work` where a request to cancel does not interrupt it. It asks `is_stopping`."""
    task = asyncio.create_task(work)
    while not task.done():
        try:
            await asyncio.shield(task)
        except asyncio.CancelledError:
            if not is_stopping():  # the worker is dropping it from its cache
                raise
    return task.result()


def start_activity(
    name: str, given: RawValue, tuning: Tuning, *, queue: str | None = None, summary: str = ""
) -> workflow.ActivityHandle[RawValue]:
    return workflow.start_activity(
        name,
        given,
        result_type=RawValue,
        task_queue=queue,
        start_to_close_timeout=_FOR_EVER,
        heartbeat_timeout=timedelta(seconds=tuning.patience),
        retry_policy=_UNTIL_DONE,
        cancellation_type=workflow.ActivityCancellationType.WAIT_CANCELLATION_COMPLETED,
        summary=summary[:80] or None,
    )


@workflow.defn(name=records.RUN, sandboxed=False)
class RunWorkflow(_HostedWorkflow):
    def __init__(self) -> None:
        self._endings: list[Ending] = []  # in the order in which they came

    @workflow.run
    async def run(self, given: RawValue) -> RawValue:
        records.check_format(given)
        await _shielded(self._run_lifelines(records.read(given, Start)))
        for ending in self._endings:
            if (failure := ending.failure) is not None:
                details = records.payload(failure)
                said = failure.message.encode(errors="backslashreplace").decode()
                raise ApplicationError(said, details, type=records.FAILED, non_retryable=True)
        if len(self._endings) < len(self.definition.instructions) or self._has_broken():
            raise asyncio.CancelledError
        results = {ending.lifeline: ending.result for ending in self._endings}
        return records.payload(results.get(self.definition.program.returner or ""))

    async def _run_lifelines(self, start: Start) -> None:
        info, program = workflow.info(), self.definition.program
        # A signal of an earlier attempt, which may still be stopping, must not reach this one.
        attempt = f"{info.workflow_id}/{info.run_id[-12:]}"
        arguments, context, legs = start.header["arguments"], start.header.get("context"), []
        for lifeline in self.definition.instructions:  # in turn, since the arguments may be large
            join = Join(start.run, lifeline, arguments, start.ledgers.get(lifeline), context)
            queue = records.task_queue(self.definition, lifeline)
            handle = start_activity(
                records.JOIN, records.payload(join), start.tuning, queue=queue, summary=lifeline
            )
            await workflow.wait_condition(lambda: handle.done() or is_stopping())  # noqa: B023
            if is_stopping():
                return
            try:
                ledger = records.read(handle.result(), Joined).ledger
            except TemporalError as error:  # the ledger has another run of this id
                raise error.cause or error from None
            role = Role(start.run, lifeline, attempt, ledger, start.timeout, start.tuning, context)
            legs.append(Leg(start.format, role, arguments if lifeline == program.start else None))
        await asyncio.gather(*map(self._run_child, legs))

    async def _run_child(self, leg: Leg) -> None:
        role = leg.role
        try:
            child = await workflow.start_child_workflow(
                records.LIFELINE,
                records.payload(leg),
                id=records.lifeline_id(role.attempt, role.lifeline),
                task_queue=records.task_queue(self.definition, role.lifeline),
                result_type=RawValue,
                task_timeout=timedelta(seconds=role.tuning.patience),
                parent_close_policy=workflow.ParentClosePolicy.REQUEST_CANCEL,
            )
            await workflow.wait_condition(
                lambda: child.done() or self._has_broken() or is_stopping()
            )
            child.cancel()
            ending = records.read(await child, Ending)
            if not (ending.finished or ending.failure or self._has_broken() or is_stopping()):
                ending = self._lost(role, "its Temporal workflow was cancelled", ending)
        except TemporalError as error:
            ending = self._lost(role, f"its Temporal workflow ended: {error.cause or error}", None)
        self._endings.append(ending)

    def _has_broken(self) -> bool:
        return not all(ending.finished for ending in self._endings)

    def _lost(self, role: Role, why: str, ending: Ending | None) -> Ending:
        code = self.definition.instructions[role.lifeline]
        step = code[ending.position] if ending and ending.position < len(code) else None
        action = getattr(step, "label", "")
        file, line = getattr(step, "place", self.definition.program.place)
        message = f"{role.lifeline} failed" + f" in `{action}`" * bool(action) + f": {why}"
        failure = Failure(role.lifeline, action, file, line, message, "the same id resumes the run")
        return Ending(role.lifeline, 0, 0, False, None, failure)


# A workflow task must be short, and a clock cannot be replayed. So work is counted: a step costs
# this much, and one more for each item in the lifeline's variables.
_STEP, _WORK_A_TASK, _STEPS_BETWEEN_COUNTS = 50, 100_000, 8
_ROOM = 2 * records.PAYLOAD + 10_000  # bytes in the commands that are under way
_FIRST_PAUSE, _LONGEST_PAUSE = 0.25, 600.0


@workflow.defn(name=records.LIFELINE, sandboxed=False)
class LifelineWorkflow(_HostedWorkflow):
    def __init__(self) -> None:
        self._arrived: list[bytes] = []
        self._undelivered = self._bytes_under_way = 0

    @workflow.signal(name=records.POST)
    def post(self, post: RawValue) -> None:
        self._arrived.append(post.payload.data)

    @workflow.run
    async def run(self, given: RawValue) -> RawValue:
        records.check_format(given)
        leg = records.read(given, Leg)
        self._role = leg.role
        self._channels = Channels(self.definition, leg.role)
        self._stepper = self._channels.stepper
        after = await _shielded(self._live(leg))
        if isinstance(after, Leg):
            workflow.continue_as_new(records.payload(after))
        return records.payload(after)

    async def _live(self, leg: Leg) -> Leg | Ending:
        await self._restore(leg)
        info, stepper = workflow.info(), self._stepper
        events = info.get_current_history_length() + self._role.tuning.events
        size = info.get_current_history_size() + records.GROWTH

        def is_long() -> bool:
            # A server with lower limits suggests it sooner. It might do so in every leg.
            suggested = info.is_continue_as_new_suggested() and not leg.kept
            return (
                info.get_current_history_length() >= events
                or info.get_current_history_size() >= size
                or (suggested and stepper.count > leg.count)
            )

        try:
            if leg.arguments is not None:
                if stepper.is_timed and (failure := await self._read_time()) is not None:
                    return self._ending(failure)
                stepper.start(leg.arguments)
            while not is_stopping():
                need = self._work()
                for to, post in self._channels.outgoing():
                    self._undelivered += 1
                    asyncio.create_task(self._deliver(to, post))  # noqa: RUF006 (the loop keeps it)
                if need == "nothing":
                    await self._await_delivery()
                    return self._finish()
                if isinstance(need, Act):
                    if (failure := await self._perform(need)) is not None:
                        return self._ending(failure)
                elif need == "time":
                    if stepper.count == leg.count or not is_long():
                        if (failure := await self._read_time()) is not None:
                            return self._ending(failure)
                        continue  # to its event, since a new leg would forget the time
                elif need == "turn":
                    await self._call(records.REST, None)
                else:
                    await workflow.wait_condition(lambda: bool(self._arrived) or is_stopping())
                if is_long() and (following := await self._next_leg()) is not None:
                    return following
        except RunFailed as error:
            return self._ending(records.as_record(error))
        return self._ending(None)

    def _work(self) -> Need:
        """A full channel also needs a message: the one that says what has been taken."""
        for text in self._take_arrived():
            try:
                self._channels.accept(records.parse(text, Post))
            except (ValueError, RecursionError, msgspec.ValidationError, KeyError, StampError):
                workflow.logger.warning("A signal that no lifeline of this run sent was dropped")
        stepper, work = self._stepper, 0
        while work < _WORK_A_TASK:
            for _ in range(_STEPS_BETWEEN_COUNTS):
                if self._channels.is_blocked:
                    return "message"
                if (need := stepper.advance(1)) != "turn":
                    return need
            containers = [one for one in stepper.variables.values() if type(one) in (list, dict)]
            work += _STEPS_BETWEEN_COUNTS * (_STEP + json.dumps(containers).count(","))
        return "turn"

    async def _perform(self, act: Act) -> Failure | None:
        stepper = self._stepper
        job = Job(self._role, records.progress_of(stepper, act.expression.names))
        try:
            size = records.size_within(job, "its arguments, with what the guards keep,")
        except BadValue as error:
            raise stepper.failure(error) from error
        async with self._room(size):
            if is_stopping():
                return None
            given, tuning = records.payload(job), self._role.tuning
            handle = start_activity(records.ACT, given, tuning, summary=act.label)
            await workflow.wait_condition(lambda: handle.done() or is_stopping())
            handle.cancel()
            try:
                answer = await handle
            except ActivityError as error:
                if not (is_stopping() or is_cancelled_exception(error)):
                    raise
                answer = None
        if answer is None:  # a worker may have died between the commit and its reply
            answer = await self._call(records.ACT, Job(self._role, job.progress, only_look=True))
        reply = records.read(answer, Reply)
        for result in reply.result:
            stepper.finish(act, result)
        return reply.failure

    async def _read_time(self) -> Failure | None:
        """From the ledger, since a later attempt at the run has another history."""
        stepper = self._stepper
        due = Due(self._role, stepper.position, stepper.count)
        reply = records.read(await self._call(records.TIME, due), Reply)
        for time in reply.result:
            stepper.time = time
        return reply.failure

    async def _deliver(self, to: str, post: Post) -> None:
        peer = workflow.get_external_workflow_handle(records.lifeline_id(self._role.attempt, to))
        given, pause = records.payload(post), _FIRST_PAUSE
        while not is_stopping():
            try:
                async with self._room(len(given.payload.data)):
                    await peer.signal(records.POST, given)
                break
            except FailureError as error:
                is_gone = getattr(error, "type", "") == "ExternalWorkflowExecutionNotFound"
                if is_gone and not post.letters and pause > _FIRST_PAUSE:  # so it sends no more
                    break
            # It has not started yet. Or it has failed, and this lifeline will soon be stopped.
            await workflow.sleep(pause)
            pause = min(2 * pause, _LONGEST_PAUSE)
        self._undelivered -= 1

    async def _await_delivery(self) -> None:
        await workflow.wait_condition(lambda: not self._undelivered or is_stopping())

    @contextlib.asynccontextmanager
    async def _room(self, size: int) -> AsyncIterator[None]:
        while self._bytes_under_way + size > _ROOM:
            await workflow.wait_condition(lambda: self._bytes_under_way + size <= _ROOM)
        self._bytes_under_way += size
        try:
            yield
        finally:
            self._bytes_under_way -= size

    async def _call(self, name: str, record: object) -> RawValue:
        given = records.payload(record)
        async with self._room(len(given.payload.data)):
            return await start_activity(name, given, self._role.tuning)

    def _take_arrived(self) -> list[bytes]:
        arrived, self._arrived = self._arrived, []
        return arrived

    async def _next_leg(self) -> Leg | None:
        """None if it is stopped meanwhile. What no payload can hold goes through the ledger."""
        await self._await_delivery()
        text, kept = records.text_of(self._channels.save()), list[str]()
        if len(text) > records.SAVED:
            what = "its variables and waiting messages"
            raise self._stepper.failure(records.too_large(what, len(text), records.SAVED))
        most = records.PAYLOAD // 2  # as a JSON string, it may be twice as long
        while not is_stopping():
            for late in self._take_arrived():
                text += "\n" + late.decode(errors="replace").replace("\n", " ")
            if len(text) <= most:
                format_ = records.format_for(self._role.context)
                return Leg(format_, self._role, None, self._stepper.count, kept, text)
            piece, text = text[:most], text[most:]
            kept.append(hashlib.sha256(piece.encode()).hexdigest())
            await self._call(records.KEEP, Piece(self._role, kept[-1], piece))
        return None

    async def _restore(self, leg: Leg) -> None:
        pieces = [await self._call(records.FETCH, Piece(leg.role, key)) for key in leg.kept]
        if text := "".join(records.read(piece, str) for piece in pieces) + leg.text:
            saved, *late = text.split("\n")
            self._channels.restore(records.parse(saved, Saved))
            self._arrived[:0] = [line.encode() for line in late]

    def _finish(self) -> Ending:
        stepper, result, failure = self._stepper, None, None
        if is_stopping():  # its last messages may not have gone
            return self._ending(None)
        if (last := self.definition.program.result) and last.lifeline == stepper.lifeline:
            try:
                packed = self.definition.codec.pack(stepper.result())
                records.size_within(packed, "the workflow's result")
                result = packed
            except BadValue as error:
                failure = records.as_record(stepper.failure(error))
            except RunFailed as error:
                failure = records.as_record(error)
        return Ending(stepper.lifeline, stepper.count, stepper.position, True, result, failure)

    def _ending(self, failure: Failure | None) -> Ending:
        stepper = self._stepper
        return Ending(stepper.lifeline, stepper.count, stepper.position, False, None, failure)
