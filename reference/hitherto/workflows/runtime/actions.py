"""Performing actions. Each is a transaction, which commits only if it breaks no invariant.

On a durable ledger an action has an idempotency key (run, lifeline, event number), so a resumed
run gets the stored result and repeats no effect. An action that asks a person is aborted, so that
no transaction is open during the wait, and is run again from its start with the answer.
"""

import ast
import asyncio
import functools
import inspect
import logging
import math
from collections.abc import Callable
from typing import Any

from hitherto.guards.errors import Violation
from hitherto.guards.stamps import message_id
from hitherto.settlement.embedding import (
    WITHDRAWN,
    Block,
    Engine,
    EngineHandle,
    LoopDriver,
    QuestionRow,
    Run,
    screening,
    unwrap,
)
from hitherto.values import forms
from hitherto.values.encoding import as_value
from hitherto.values.packing import Packed
from hitherto.workflows.errors import WorkflowError
from hitherto.workflows.language.labels import Permit
from hitherto.workflows.language.stepper import Stepper
from hitherto.workflows.questions import AttemptQuestions, Question, Unanswered, current_questions
from hitherto.workflows.runtime import storage, times
from hitherto.workflows.runtime.settings import Settings
from hitherto.workflows.runtime.threads import in_thread
from hitherto_spec import exact_json, values
from hitherto_spec.errors import BadValue
from hitherto_spec.text import clip, printable
from hitherto_spec.workflows.tree import Act

_log = logging.getLogger("hitherto")


_INTERRUPTIONS = (asyncio.CancelledError, GeneratorExit, KeyboardInterrupt, SystemExit)


class ActionRunner:
    """Performs one lifeline's actions, on its task.

    `perform` raises RunFailed, or is cancelled. Either way, a committed action has its event.
    """

    _act: Act
    _answers: dict[str, str]
    _answered_at: float  # when the ledger got the latest of those
    _questions: AttemptQuestions | None  # of the latest attempt
    _block: Block | None
    _result: Packed
    _violation: Violation | None

    def __init__(
        self, engine: Engine, settings: Settings, stepper: Stepper, stopping: Callable[[], bool]
    ) -> None:
        self._stopping = stopping  # whether the run is, which an action might hide
        self._engine, self._settings, self._stepper = EngineHandle.of(engine), settings, stepper
        self._timeout = settings.timeout or self._engine.timeout
        self._limit = _TimeLimit(self._timeout)
        # Undeclared, so that an action takes the run's turn only if it calls a tool.
        context = None if settings.context is None else exact_json.loads(settings.context)
        self._run = Run(stepper.run, context, declared=False) if self._engine.policy else None

    def close(self) -> None:
        self._limit.close()

    async def perform(self, act: Act) -> None:
        stepper, observer = self._stepper, self._settings.observer
        self._act, self._answers, self._answered_at = act, {}, math.inf
        self._block = self._violation = None
        observer.began(act)
        try:
            result = await self._settle()
        except BaseException as error:
            failure = stepper.failure(error)  # while the stepper is still at this action
            if error is self._violation or self._has_committed():
                stepper.finish(act, self._result)  # a violating event is recorded, and raises
            cancelled = isinstance(error, asyncio.CancelledError) and self._stopping()
            if cancelled or isinstance(error, KeyboardInterrupt | GeneratorExit):
                raise
            raise failure from error
        observer.ended(act, self._questions is None)
        stepper.finish(act, result)

    def _has_committed(self) -> bool:
        return self._block is not None and self._block.committed

    async def _settle(self) -> Packed:
        stepper, engine, timeout, run = self._stepper, self._engine, self._timeout, self._run
        while True:
            self._questions = None
            try:
                if not engine.durable:
                    return await engine.run_lazily(self._attempt, timeout, self._limit.loop, run)
                key = storage.action_key(stepper.run, stepper.lifeline, stepper.count + 1)
                if not self._answers and _only_asks(self._act):
                    await self._ask_ahead(key)
                driver = engine.loop_driver()
                flow = engine.run(self._attempt, driver, key=key, timeout=timeout, run=run)
                result = unwrap(await flow)
            except Unanswered:
                await self._get_answer(self._questions)
                continue
            if self._questions is None:  # it is from the ledger, and the annotation may be newer
                definition = stepper.definition
                packed, time = stepper.parts_of(result)
                checked = definition.pack_result(self._act, definition.codec.unpack(packed))
                return stepper.outcome(checked, time)
            return result

    async def _attempt(self) -> Packed:
        stepper, act = self._stepper, self._act
        self._block = Block.enclosing()
        self._questions = questions = AttemptQuestions(
            stepper.lifeline, stepper.count + 1, self._answers
        )
        evaluate, inputs = act.expression.evaluate, stepper.inputs(act.expression)
        current_questions.set(questions)
        if (used := stepper.definition.used_labels) is not None:
            screening.set(Permit(used, act.label))
        self._limit.start()
        try:
            value = await (evaluate(*inputs) if act.awaited else _blocking(evaluate, inputs))
        except BaseException as error:
            if self._limit.stop() and not self._stopping():
                raise self._overdue() from error
            if questions.open is None or isinstance(error, _INTERRUPTIONS):
                raise
        else:
            if self._limit.stop() and not self._stopping():
                raise self._overdue()
        finally:
            current_questions.set(None)  # a gate, or a call after the commit, cannot ask
            if used is not None:
                screening.set(None)
        if self._stopping():
            raise asyncio.CancelledError
        if questions.open is not None:
            questions.check_progress()
            raise Unanswered
        stepper.check_unchanged(act, inputs)
        packed = stepper.definition.pack_result(act, value)
        self._result = stepper.outcome(packed, self._time() if stepper.is_timed else None)
        try:
            stepper.weigh(act, self._result)
        except Violation as violation:
            self._violation = violation
            raise
        return self._result

    def _time(self) -> float:
        """An approval that was given while the run was down must not seem new. A write is new."""
        now = times.read(self._settings.clock)
        if now <= self._answered_at or self._block is None:
            return now
        writes = any(call.kind != "read" for call in self._block.calls())
        return now if writes else self._answered_at

    def _overdue(self) -> WorkflowError:
        message = f"it took more than {self._timeout:g} seconds"
        return WorkflowError(message, hint="give the run a longer `timeout`")

    async def _ask_ahead(self, key: str) -> None:
        """A statement that only asks needs no attempt to learn its question.

        An attempt would leave an aborted transaction in the ledger whenever the run is resumed.
        """
        if await self._engine.result_of(key, LoopDriver(), settled=False) is not None:
            return
        stepper, expression = self._stepper, self._act.expression
        questions = AttemptQuestions(stepper.lifeline, stepper.count + 1, self._answers)
        current_questions.set(questions)
        try:
            await expression.evaluate(*stepper.inputs(expression))
        except Unanswered:
            pass
        finally:
            current_questions.set(None)
        if questions.open is not None:
            await self._get_answer(questions)

    async def _get_answer(self, questions: AttemptQuestions | None) -> None:
        assert questions is not None
        assert questions.open is not None
        stepper, settings = self._stepper, self._settings
        event = message_id(stepper.lifeline, stepper.count + 1)
        announce = functools.partial(settings.observer.asked, self._act)
        waiter = AnswerWaiter(self._engine, stepper.run, event, settings.answer, announce)
        self._answers[questions.open.id] = await waiter.answer(questions.open)
        self._answered_at = waiter.answered_at


def _only_asks(act: Act) -> bool:
    called = getattr(act.expression.tree, "func", None)
    return act.label == "ask" and act.awaited and isinstance(called, ast.Subscript)


async def _blocking(function: Callable[..., Any], inputs: list[Any]) -> Any:
    value = await in_thread(lambda: function(*inputs))
    if inspect.isawaitable(value):
        if inspect.iscoroutine(value):
            value.close()
        raise WorkflowError("it gave an awaitable", hint="put `await` before it")
    return value


class _TimeLimit:
    """Cancels the task that made it, if `seconds` pass between `start` and `stop`.

    It is `asyncio.timeout` with one timer for many actions: a timer that fires early is set again
    for the action then under way. A timer for each would add a quarter to a quick action's cost.
    """

    def __init__(self, seconds: float) -> None:
        task = asyncio.current_task()
        assert task is not None
        self._seconds = seconds
        self.loop, self._task = task.get_loop(), task
        self._due: float | None = None
        self._timer: asyncio.TimerHandle | None = None
        self._expired = False

    def start(self) -> None:
        self._due = due = self.loop.time() + self._seconds
        if self._timer is None:
            self._timer = self.loop.call_at(due, self._fire, due)

    def stop(self) -> bool:
        """Whether the time ran out."""
        expired, self._expired, self._due = self._expired, False, None
        if expired:
            self._task.uncancel()
        return expired

    def close(self) -> None:
        if self._timer is not None:
            self._timer.cancel()

    def _fire(self, due: float) -> None:
        self._timer = None
        if self._due == due:
            self._expired = True
            self._task.cancel()
        elif self._due is not None:
            self._timer = self.loop.call_at(self._due, self._fire, self._due)


_POLL_SECONDS = 0.25


class AnswerWaiter:
    """Puts the questions of one event. The first answer that reaches the ledger counts.

    `reply` is the run's `answer` function, if it has one.
    """

    def __init__(
        self,
        engine: EngineHandle,
        run: str,
        event: str,
        reply: Callable[[Question], object] | None,
        announce: Callable[[Question], None],
    ) -> None:
        self._engine, self._run, self._event = engine, run, event
        self._reply, self._announce = reply, announce
        self.answered_at = math.inf  # until a ledger has an answer

    async def answer(self, question: Question) -> str:
        """As JSON that fits the question's type."""
        if not self._engine.durable:
            if self._reply is None:
                hint = "give the run a `ledger`, for `hitherto answer`, or an `answer` function"
                raise WorkflowError("nobody can answer its question", hint=hint)
            self._announce(question)
            return await _call(self._reply, question)
        asked = question
        while True:
            answer = await self._first_answer(asked)
            try:
                asked.read(answer)
            except BadValue as error:  # its class refuses what its form allows
                asked = asked.again(f"{question.text}\n({error.message})")
                continue
            # If the class has refused it before, the correction counts.
            if (later := await self._stored(asked.again(""))) is None:
                return answer
            asked = asked.again(later.text)

    async def _first_answer(self, question: Question) -> str:
        stored = await self._stored(question)
        if stored is None or stored.answer == WITHDRAWN:
            stored = await self._put(question, None)
        if stored.answer:
            return stored.answer
        self._announce(question)
        if self._reply is None:
            return await self._poll(question)
        return await self._race(self._reply, question)

    async def _poll(self, question: Question) -> str:
        while True:
            await asyncio.sleep(_POLL_SECONDS)
            if (stored := await self._stored(question)) is not None and stored.answer:
                return stored.answer

    async def _race(self, reply: Callable[[Question], object], question: Question) -> str:
        replying = asyncio.create_task(_ending(reply, question))
        try:
            while True:
                await asyncio.wait([replying], timeout=_POLL_SECONDS)
                own = replying.result() if replying.done() else None
                if isinstance(own, str):
                    stored: QuestionRow | None = await self._put(question, own)
                else:
                    stored = await self._stored(question)
                if stored is not None and stored.answer:
                    break
                if isinstance(own, BaseException):
                    raise own
        finally:
            replying.cancel()
        if stored.answer != own:
            _log.warning(
                "run `%s`: question %s was answered on the ledger first, so that answer counts, "
                "and not the `answer` function's",
                printable(clip(self._run)),
                question.id,
            )
        return stored.answer

    async def _stored(self, question: Question) -> QuestionRow | None:
        stored = await self._engine.question(self._run, question.id, LoopDriver())
        if stored is not None and stored.answer:
            self.answered_at = stored.updated_at
        return stored

    async def _put(self, question: Question, answer: str | None) -> QuestionRow:
        """Gives what the ledger then has, which may be an earlier answer."""
        form = forms.form_of(question.shape)
        row = QuestionRow(self._run, question.id, self._event, question.text, form, answer)
        await self._engine.put_question(row, LoopDriver())
        stored = await self._stored(question)
        assert stored is not None
        return stored


async def _call(reply: Callable[[Question], object], question: Question) -> str:
    given = await in_thread(lambda: reply(question))
    answer = values.spell(as_value(await given if inspect.isawaitable(given) else given))
    question.read(answer)
    return answer


async def _ending(reply: Callable[[Question], object], question: Question) -> str | BaseException:
    """Raised in a task, SystemExit would end the loop, and an error after the race be unheard."""
    try:
        return await _call(reply, question)
    except (asyncio.CancelledError, GeneratorExit):
        raise
    except BaseException as error:
        return error
