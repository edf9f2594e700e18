"""Waiting for an answer. The first that reaches the ledger counts, whoever gives it."""

import asyncio
import inspect
import logging
from collections.abc import Callable

from hitherto.settlement.embedding import (
    WITHDRAWN,
    EngineHandle,
    LoopDriver,
    QuestionRow,
)
from hitherto.workflows import forms
from hitherto.workflows.asking import Question
from hitherto.workflows.errors import WorkflowError
from hitherto.workflows.packing import as_value
from hitherto.workflows.threads import in_thread
from hitherto_spec import values
from hitherto_spec.errors import BadValue
from hitherto_spec.text import clip, printable

_log = logging.getLogger("hitherto")

_POLL_SECONDS = 0.25


class Enquiry:
    """Puts the questions of one event. `reply` is the run's `answer` function, if it has one."""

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
        return await self._engine.question(self._run, question.id, LoopDriver())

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
