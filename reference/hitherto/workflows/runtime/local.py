"""A run on asyncio: a task for each lifeline, and FIFO channels between them.

A send never waits. The first failure or cancellation cancels the other tasks, and the run ends
only when they all have, so each action has been committed or undone by then.
"""

import asyncio
import dataclasses
import uuid
from typing import Any

from hitherto.settlement.embedding import (
    Engine,
    EngineHandle,
    definitions,
)
from hitherto.values.packing import Packed
from hitherto.workflows.errors import WorkflowError
from hitherto.workflows.language.definition import Definition
from hitherto.workflows.language.stepper import Message, Stepper
from hitherto.workflows.runtime import storage, times
from hitherto.workflows.runtime.actions import ActionRunner
from hitherto.workflows.runtime.settings import Settings
from hitherto.workflows.runtime.storage import engine_for, first_writer, is_durable
from hitherto_spec.text import clip
from hitherto_spec.workflows.tree import Act


async def run(
    definition: Definition, settings: Settings, arguments: dict[str, Packed] | None
) -> Any:
    """With None for `arguments`, a durable run has those that it began with."""
    _refuse_an_id_in_memory(definition, settings)
    _refuse_an_unread_context(settings)
    name = settings.id or uuid.uuid4().hex
    async with engine_for(settings.ledger, definition.tools) as engine:
        if is_durable(engine):
            arguments, context = await storage.begin(
                engine, definition, name, arguments, settings.context
            )
            settings = dataclasses.replace(settings, context=context)
            _refuse_an_unread_context(settings)
            await asyncio.sleep(0)  # a cancellation that came after that commit is raised here
        elif arguments is None:
            arguments = definition.pack_arguments((), {})
        return await _Run(definition, settings, engine, name).finish(arguments)


def _refuse_an_unread_context(settings: Settings) -> None:
    if settings.context is not None and not storage.has_guards(settings.ledger):
        raise WorkflowError(
            "the run has a `context`, which is for an engine's guards, and its engine has none",
            hint="give it `ledger=Engine(..., guards=...)`",
        )


def _refuse_an_id_in_memory(definition: Definition, settings: Settings) -> None:
    ledger = settings.ledger
    if settings.id is None or settings.id_is_new or is_durable(ledger):
        return
    tools = (
        EngineHandle.of(ledger).tools
        if isinstance(ledger, Engine)
        else definitions(definition.tools)
    )
    if (name := first_writer(tools)) is not None:
        raise WorkflowError(
            f"run `{clip(settings.id)}` has an id but no ledger that outlives it, "
            f"so running it again would repeat `{name}`",
            hint="give it a `ledger` (--ledger PATH), or leave the id out",
        )


class _Run:
    def __init__(
        self, definition: Definition, settings: Settings, engine: Engine, name: str
    ) -> None:
        self._program, self._settings, self._engine = definition.program, settings, engine
        self._steppers = {
            lifeline: Stepper(definition, name, lifeline, self._post, settings.record)
            for lifeline in definition.instructions
        }
        self._listening: dict[str, asyncio.Future[None]] = {}
        self._tasks: list[asyncio.Task[None]] = []
        self._ending: BaseException | None = None  # the first failure, or the cancellation

    async def finish(self, arguments: dict[str, Packed]) -> Any:
        if (first := self._steppers[self._program.start]).is_timed:
            await self._read_time(first)
        first.start(arguments)
        self._tasks = [
            asyncio.create_task(self._live(stepper), name=f"{self._program.name}: {lifeline}")
            for lifeline, stepper in self._steppers.items()
        ]
        cancellation = None
        while not all(task.done() for task in self._tasks):
            try:
                await asyncio.wait(self._tasks)
            except asyncio.CancelledError as error:
                cancellation = error
                self._note_places(error)
                self._stop(error)
        if (ending := cancellation or self._ending) is not None:
            raise ending
        returner = self._program.returner
        return None if returner is None else self._steppers[returner].result()

    async def _live(self, stepper: Stepper) -> None:
        runner = ActionRunner(self._engine, self._settings, stepper, self._is_ending)
        create_future = asyncio.get_running_loop().create_future
        try:
            while self._ending is None and (need := stepper.advance()) != "nothing":
                if isinstance(need, Act):
                    await runner.perform(need)
                elif need == "time":
                    await self._read_time(stepper)
                elif need == "turn":
                    await asyncio.sleep(0)
                else:
                    self._listening[stepper.lifeline] = arrival = create_future()
                    await arrival
        except (Exception, asyncio.CancelledError) as error:
            if self._ending is not None and isinstance(error, Exception):
                self._ending.add_note(f"Also: {error}")  # it may be stuck, which must not be lost
            self._stop(error)
        finally:
            runner.close()

    async def _read_time(self, stepper: Stepper) -> None:
        engine, clock = self._engine, self._settings.clock
        await asyncio.sleep(0)  # the others' turn, since such a stepper never asks for one
        try:
            if is_durable(engine):
                event = stepper.run, stepper.lifeline, stepper.count + 1
                stepper.time = await times.stored(engine, clock, *event)
            else:
                stepper.time = times.read(clock)
        except Exception as error:
            raise stepper.failure(error) from error

    def _post(self, to: str, message: Message) -> None:
        self._steppers[to].inbox[message.sender].append(message)
        arrival = self._listening.pop(to, None)
        if arrival is not None and not arrival.done():
            arrival.set_result(None)

    def _is_ending(self) -> bool:
        return self._ending is not None

    def _stop(self, cause: BaseException) -> None:
        if self._ending is None:
            self._ending = cause
            for task in self._tasks:
                if task is not asyncio.current_task():
                    task.cancel()

    def _note_places(self, cancellation: BaseException) -> None:
        for stepper in self._steppers.values():
            if label := getattr(stepper.instruction, "label", ""):
                file, line = stepper.place
                cancellation.add_note(
                    f"{file}:{line}: {stepper.lifeline} was cancelled in `{label}`"
                )
