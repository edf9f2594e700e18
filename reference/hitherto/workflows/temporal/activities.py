"""What a worker does with its ledger: actions, and the little that a run keeps there (W27)."""

import asyncio
import contextlib
import dataclasses
import json
import logging
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from typing import Any

from temporalio import activity
from temporalio.common import RawValue
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory

from hitherto.settlement.embedding import (
    Engine,
    EngineHandle,
    LoopDriver,
)
from hitherto.settlement.errors import Aborted, LeaseLost, Stuck
from hitherto.values import forms
from hitherto.values.packing import Packed
from hitherto.workflows.errors import RunFailed, WorkflowError
from hitherto.workflows.language.definition import Definition
from hitherto.workflows.language.stepper import Stepper
from hitherto.workflows.questions import Question
from hitherto.workflows.runtime import storage, times
from hitherto.workflows.runtime.actions import ActionRunner
from hitherto.workflows.runtime.settings import Observer, Settings
from hitherto.workflows.temporal import records
from hitherto.workflows.temporal.records import Asked, Due, Job, Join, Joined, Ledger, Piece, Reply
from hitherto_spec.errors import BadValue, HithertoError
from hitherto_spec.text import clip, printable
from hitherto_spec.workflows.tree import Act

_log = logging.getLogger("hitherto")

_FIRST_BEAT = 0.25  # seconds. A quicker activity sends none
_LONGEST_QUESTION = 100_000  # in a heartbeat; the ledger has it whole


class _Attempt(Observer):
    """One try of an activity: Temporal's side of it, and the side that does the work."""

    stopping = replayed = False
    position = 0
    questions: tuple[Asked, ...] = ()  # the latest, if any
    task: "asyncio.Task[Any] | None" = None

    def stop(self) -> None:
        if not self.stopping and self.task is not None:
            self.task.cancel()
        self.stopping = True

    def ended(self, act: Act, replayed: bool) -> None:
        self.replayed = replayed

    def asked(self, act: Act, question: Question) -> None:
        text = clip(question.text, _LONGEST_QUESTION)
        form = forms.form_of(question.shape)
        self.questions = (Asked(act.lifeline, self.position, question.id, text, form),)


class _ActionStepper(Stepper):
    """A lifeline as far as one action needs it. The event is made by the lifeline's workflow."""

    results: tuple[Packed, ...] = ()

    def weigh(self, act: Act, result: Packed) -> None:
        records.size_within(result, "its result")
        super().weigh(act, result)

    def finish(self, act: Act, result: Packed) -> None:
        self.results = (result,)


class Activities:
    """They run on Temporal's loop, and their work on the application's.

    So an action that blocks the application's loop does not make the worker seem dead.
    """

    def __init__(self, definition: Definition, settings: Settings, engine: Engine) -> None:
        self._definition, self._settings, self._engine = definition, settings, engine
        self._application_loop, self._server = asyncio.get_running_loop(), asyncio.current_task()
        self._handle = EngineHandle.of(engine)
        self.ledger = Ledger(self._handle.ledger_id, self._handle.ledger_address)

    def all(self) -> list[Callable[..., Any]]:
        return [self.join, self.act, self.keep, self.fetch, self.rest, self.time]

    @activity.defn(name=records.JOIN)
    async def join(self, given: RawValue) -> RawValue:
        join = records.read(given, Join)
        self._check_ledger(join.run, join.lifeline, join.ledger or self.ledger)

        async def begin(_: _Attempt) -> Joined:
            try:
                _arguments, context = await storage.begin(
                    self._engine, self._definition, join.run, join.arguments, join.context
                )
                if context is not None and join.context is None:  # Temporal has forgotten it
                    message = f"run `{clip(join.run)}` was begun with a `context`"
                    raise WorkflowError(message, hint="give the same one")
            except WorkflowError as error:
                said = records.payload([error.message, error.hint, self.ledger.name])
                raise ApplicationError(
                    printable(error.message),
                    said,
                    type=records.REFUSED,
                    non_retryable=True,
                    category=ApplicationErrorCategory.BENIGN,
                ) from None
            return Joined(join.lifeline, self.ledger)

        return await self._on_application_loop(begin)

    @activity.defn(name=records.ACT)
    async def act(self, given: RawValue) -> RawValue:
        job = records.read(given, Job)
        self._check_ledger(job.role.run, job.role.lifeline, job.role.ledger)
        work = self._look if job.only_look else self._perform
        return await self._on_application_loop(lambda attempt: work(job, attempt))

    @activity.defn(name=records.KEEP)
    async def keep(self, given: RawValue) -> RawValue:
        piece = records.read(given, Piece)
        self._check_ledger(piece.role.run, piece.role.lifeline, piece.role.ledger)

        async def store(_: _Attempt) -> None:
            await storage.keyed(self._engine, _key_of(piece), lambda: piece.text)

        return await self._on_application_loop(store)

    @activity.defn(name=records.FETCH)
    async def fetch(self, given: RawValue) -> RawValue:
        piece = records.read(given, Piece)
        self._check_ledger(piece.role.run, piece.role.lifeline, piece.role.ledger)

        async def load(_: _Attempt) -> object:
            if (text := await self._handle.result_of(_key_of(piece), LoopDriver())) is None:
                raise _retryable("the ledger lacks what the run has kept there")
            return json.loads(text)

        return await self._on_application_loop(load)

    @activity.defn(name=records.REST)
    async def rest(self, given: RawValue) -> RawValue:
        """It only ends a long workflow task. A timer would take a second."""
        return given

    @activity.defn(name=records.TIME)
    async def time(self, given: RawValue) -> RawValue:
        due = records.read(given, Due)
        run, lifeline = due.role.run, due.role.lifeline
        self._check_ledger(run, lifeline, due.role.ledger)

        async def read(_: _Attempt) -> Reply:
            clock = self._settings.clock
            try:
                return Reply(
                    [await times.stored(self._engine, clock, run, lifeline, due.count + 1)]
                )
            except Exception as error:
                if self._is_to_blame(error):
                    raise
                stepper = Stepper(self._definition, run, lifeline, lambda *_: None, None)
                stepper.position, stepper.count = due.position, due.count
                return Reply(failure=records.as_record(stepper.failure(error)))

        return await self._on_application_loop(read)

    async def _perform(self, job: Job, attempt: _Attempt) -> Reply:
        role = job.role
        stepper = _ActionStepper(self._definition, role.run, role.lifeline, lambda *_: None, None)
        records.restore_progress(stepper, job.progress)
        act, timeout = stepper.instruction, role.timeout or self._settings.timeout
        assert isinstance(act, Act)
        attempt.position = stepper.position
        settings = dataclasses.replace(
            self._settings, timeout=timeout, observer=attempt, context=role.context
        )
        runner = ActionRunner(self._engine, settings, stepper, lambda: attempt.stopping)
        failure = None
        try:
            await runner.perform(act)
        except asyncio.CancelledError:
            if not stepper.results:
                raise
        except RunFailed as error:
            if self._is_to_blame(error.__cause__):
                raise
            failure = records.as_record(error)
        finally:
            runner.close()
        try:  # one that a run elsewhere has stored was not weighed here
            for result in stepper.results:
                records.size_within(result, "its result")
        except BadValue as error:
            return Reply(failure=records.as_record(stepper.failure(error)))
        return Reply(list(stepper.results), attempt.replayed, failure)

    async def _look(self, job: Job, _: _Attempt) -> Reply:
        key = storage.action_key(job.role.run, job.role.lifeline, job.progress.count + 1)
        # This waits until any attempt that is under way has settled, or is stuck.
        with contextlib.suppress(LookupError, Aborted, Stuck):
            await storage.keyed(self._engine, key, _lacking)
        stored = await self._handle.result_of(key, LoopDriver(), settled=False)
        return Reply([] if stored is None else [json.loads(stored)], replayed=True)

    def _is_to_blame(self, cause: BaseException | None) -> bool:
        """Whether this worker failed, and not the action, so that another try may do better."""
        if self._handle.has_stopped:
            return True
        if isinstance(cause, asyncio.CancelledError):  # a loop that ends cancels all its tasks
            return self._server is not None and self._server.cancelling() > 0
        closed = isinstance(cause, Aborted) and cause.reason == "closed"
        return closed or isinstance(cause, LeaseLost)

    def _check_ledger(self, run: str, lifeline: str, wanted: Ledger) -> None:
        """Only the ledger that has a lifeline's keys can tell what it has done already (W31)."""
        if wanted.id != self.ledger.id:
            error = _retryable(
                f"run `{clip(run)}` needs a worker for {lifeline} on the ledger that was "
                f"{wanted.name}, and {self.ledger.name} is another"
            )
            _log.warning("%s", error.message)
            raise error

    async def _on_application_loop(self, work: Callable[[_Attempt], Awaitable[object]]) -> RawValue:
        """Even when it is cancelled, this waits for the work's end, and gives any result."""
        attempt, outcome = _Attempt(), Future[object]()

        async def run() -> None:
            attempt.task = asyncio.current_task()
            try:
                if attempt.stopping:
                    raise asyncio.CancelledError
                outcome.set_result(await work(attempt))
            except asyncio.CancelledError:
                outcome.set_exception(_retryable("the worker was told to stop"))
            except HithertoError as error:
                outcome.set_exception(_retryable(error.message))
            except BaseException as error:
                outcome.set_exception(error)

        asyncio.run_coroutine_threadsafe(run(), self._application_loop)
        ended = asyncio.wrap_future(outcome)
        while not ended.done():
            try:
                if not (await asyncio.wait([ended], timeout=_FIRST_BEAT))[0]:
                    activity.heartbeat(records.payload(attempt.questions))
            except asyncio.CancelledError:
                self._application_loop.call_soon_threadsafe(attempt.stop)
        return records.payload(ended.result())


def _key_of(piece: Piece) -> str:
    return json.dumps(["workflow", piece.role.run, "kept", piece.key])


def _lacking() -> None:
    raise LookupError("the action has not committed")


def _retryable(text: str) -> ApplicationError:
    """Temporal tries again. Being benign, it is not logged with a traceback."""
    return ApplicationError(printable(text), category=ApplicationErrorCategory.BENIGN)
