"""Performing actions. Each is a transaction, which commits only if it breaks no invariant."""

import ast
import asyncio
import functools
import inspect
from collections.abc import Callable
from typing import Any

from hitherto.guards.errors import Violation
from hitherto.guards.stamps import message_id
from hitherto.settlement.embedding import (
    Block,
    Engine,
    EngineHandle,
    LoopDriver,
    unwrap,
)
from hitherto.workflows import asking, storing
from hitherto.workflows.alarms import Alarm
from hitherto.workflows.answering import Enquiry
from hitherto.workflows.asking import Interview, Unanswered
from hitherto.workflows.errors import WorkflowError
from hitherto.workflows.packing import Packed
from hitherto.workflows.settings import Settings
from hitherto.workflows.stepper import Stepper
from hitherto.workflows.threads import in_thread
from hitherto_spec.workflows.tree import Act

_INTERRUPTIONS = (asyncio.CancelledError, GeneratorExit, KeyboardInterrupt, SystemExit)


class Actor:
    """Performs one lifeline's actions, on its task.

    `perform` raises RunFailed, or is cancelled. Either way, a committed action has its event.
    """

    _act: Act
    _answers: dict[str, str]
    _interview: Interview | None  # of the latest attempt
    _block: Block | None
    _result: Packed
    _violation: Violation | None

    def __init__(
        self, engine: Engine, settings: Settings, stepper: Stepper, stopping: Callable[[], bool]
    ) -> None:
        self._stopping = stopping  # whether the run is, which an action might hide
        self._engine, self._settings, self._stepper = EngineHandle.of(engine), settings, stepper
        self._timeout = settings.timeout or self._engine.timeout
        self._alarm = Alarm(self._timeout)

    def close(self) -> None:
        self._alarm.close()

    async def perform(self, act: Act) -> None:
        stepper, watcher = self._stepper, self._settings.watcher
        self._act, self._answers = act, {}
        self._block = self._violation = None
        watcher.began(act)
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
        watcher.ended(act, self._interview is None)
        stepper.finish(act, result)

    def _has_committed(self) -> bool:
        return self._block is not None and self._block.committed

    async def _settle(self) -> Packed:
        stepper, engine, timeout = self._stepper, self._engine, self._timeout
        while True:
            self._interview = None
            try:
                if not engine.durable:
                    return await engine.run_lazily(self._attempt, timeout, self._alarm.loop)
                key = storing.action_key(stepper.run, stepper.lifeline, stepper.count + 1)
                if not self._answers and _only_asks(self._act):
                    await self._ask_ahead(key)
                driver = engine.loop_driver()
                result = unwrap(await engine.run(self._attempt, driver, key=key, timeout=timeout))
            except Unanswered:
                await self._get_answer(self._interview)
                continue
            if self._interview is None:  # it is from the ledger, and the annotation may be newer
                definition = stepper.definition
                return definition.pack_result(self._act, definition.codec.unpack(result))
            return result

    async def _attempt(self) -> Packed:
        stepper, act = self._stepper, self._act
        self._block = Block.enclosing()
        self._interview = interview = Interview(stepper.lifeline, stepper.count + 1, self._answers)
        evaluate, inputs = act.expression.evaluate, stepper.inputs(act.expression)
        asking.interview.set(interview)
        self._alarm.wind()
        try:
            value = await (evaluate(*inputs) if act.awaited else _blocking(evaluate, inputs))
        except BaseException as error:
            if self._alarm.stop() and not self._stopping():
                raise self._overdue() from error
            if interview.open is None or isinstance(error, _INTERRUPTIONS):
                raise
        else:
            if self._alarm.stop() and not self._stopping():
                raise self._overdue()
        finally:
            asking.interview.set(None)  # a gate, or a call after the commit, cannot ask
        if self._stopping():
            raise asyncio.CancelledError
        if interview.open is not None:
            interview.check_progress()
            raise Unanswered
        stepper.check_unchanged(act, inputs)
        self._result = stepper.definition.pack_result(act, value)
        try:
            stepper.weigh(act, self._result)
        except Violation as violation:
            self._violation = violation
            raise
        return self._result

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
        interview = Interview(stepper.lifeline, stepper.count + 1, self._answers)
        asking.interview.set(interview)
        try:
            await expression.evaluate(*stepper.inputs(expression))
        except Unanswered:
            pass
        finally:
            asking.interview.set(None)
        if interview.open is not None:
            await self._get_answer(interview)

    async def _get_answer(self, interview: Interview | None) -> None:
        assert interview is not None
        assert interview.open is not None
        stepper, settings = self._stepper, self._settings
        event = message_id(stepper.lifeline, stepper.count + 1)
        announce = functools.partial(settings.watcher.asked, self._act)
        enquiry = Enquiry(self._engine, stepper.run, event, settings.answer, announce)
        self._answers[interview.open.id] = await enquiry.answer(interview.open)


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
