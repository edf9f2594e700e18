"""`@workflow`, and the object that it makes."""

import dataclasses
import functools
import inspect
import os
from collections.abc import Callable, Coroutine, Iterable
from typing import TYPE_CHECKING, Any, Generic, ParamSpec, Protocol, TypeVar

from hitherto.guards.guards import Guards
from hitherto.settlement.embedding import (
    Block,
    Engine,
    Tool,
    checked_context,
    definitions,
    seconds,
)
from hitherto.values.packing import Packed
from hitherto.workflows.errors import WorkflowError
from hitherto.workflows.language.definition import Defined, Definition
from hitherto.workflows.language.guard_checks import check_fit
from hitherto.workflows.language.lifelines import Lifeline
from hitherto.workflows.language.parser import Reader
from hitherto.workflows.language.source import Source
from hitherto.workflows.runtime import local
from hitherto.workflows.runtime.settings import Settings
from hitherto.workflows.runtime.storage import has_guards
from hitherto_spec.values import spell

if TYPE_CHECKING:
    from temporalio.client import Client

P = ParamSpec("P")
R = TypeVar("R")

_LONGEST_ID = 1000


class Workflow(Defined, Generic[P, R]):
    """Made by `@workflow`. Awaiting a call of it is one run."""

    def __init__(self, function: Callable[..., Any], definition: Definition, settings: Settings):
        functools.update_wrapper(self, function, updated=())
        self._function, self._definition, self._settings = function, definition, settings

    def __repr__(self) -> str:
        return f"<workflow {self._definition.program.name}>"

    async def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        arguments = self._definition.pack_arguments(args, kwargs)
        result: R = await run(self._definition, self._settings, arguments)
        return result

    def using(
        self,
        *,
        ledger: str | os.PathLike[str] | Engine | None = None,
        id: str | None = None,
        record: Callable[[dict[str, Any]], object] | None = None,
        answer: Callable[[str], object] | None = None,
        timeout: float | None = None,
        context: object = None,
        clock: Callable[[], float] | None = None,
        temporal: "str | Client | None" = None,
    ) -> "Workflow[P, R]":
        """The same workflow, run otherwise.

        With a `ledger`, a run is durable, and the same `id` resumes it. Without one, a workflow
        that writes is refused an `id`. `record` is given each event as a trace line. `answer` is
        given each question of `ask`. `timeout` is each action's. If the `ledger` is an engine
        with guards, the run's id is their `run`, and they are given `context`. `clock` gives
        the seconds for the workflow's own guards, if they use time.
        With `temporal`, which is HOST:PORT or a client, it is run by workers: see `serve`.
        """
        if id is not None and not (isinstance(id, str) and 0 < len(id) <= _LONGEST_ID):
            raise WorkflowError(f"a run's id is a string of 1 to {_LONGEST_ID:,} characters")
        if record is not None and (not callable(record) or inspect.iscoroutinefunction(record)):
            raise WorkflowError("`record` must be a function, and not an async one")
        if answer is not None and not callable(answer):
            raise WorkflowError("`answer` must be a function of the question")
        if clock is not None and not callable(clock):
            raise WorkflowError("`clock` must be a function that gives seconds")
        if ledger is not None and has_guards(self._settings.ledger) and not has_guards(ledger):
            message = "the workflow has an engine with guards, and this ledger would drop them"
            raise WorkflowError(message, hint="give it another engine with guards")
        changes: dict[str, Any] = {
            "ledger": ledger if ledger is None or isinstance(ledger, Engine) else os.fspath(ledger),
            "id": id,
            "record": record,
            "answer": None if answer is None else lambda question: answer(question.text),
            "timeout": None if timeout is None else seconds("timeout", timeout),
            "context": None if context is None else spell(checked_context(context)),
            "clock": clock,
            "temporal": temporal,
        }
        given = {name: value for name, value in changes.items() if value is not None}
        return Workflow(
            self._function, self._definition, dataclasses.replace(self._settings, **given)
        )

    async def serve(self, *lifelines: Lifeline | str) -> None:
        """Be a Temporal worker for these lifelines, or for all, until this is cancelled.

        Its `temporal` and `ledger`, and any `answer`, `timeout` or `clock`, come from `using`.
        """
        from hitherto.workflows.temporal import worker  # temporalio is an extra

        names = [one.name if isinstance(one, Lifeline) else str(one) for one in lifelines]
        await worker.serve(self._definition, self._settings, names)


async def run(
    definition: Definition, settings: Settings, arguments: dict[str, Packed] | None
) -> Any:
    """Here or on Temporal. With None for `arguments`, a durable run has those it began with."""
    if Block.enclosing() is not None:
        raise WorkflowError(
            f"`{definition.program.name}` was run inside a transaction or an action",
            hint="call it in the body of the other workflow, where it is inlined",
        )
    if settings.temporal is None:
        return await local.run(definition, settings, arguments)
    from hitherto.workflows.temporal import client  # temporalio is an extra

    return await client.run(definition, settings, arguments)


class Decorator(Protocol):
    def __call__(self, function: Callable[P, Coroutine[Any, Any, R]], /) -> Workflow[P, R]: ...


def workflow(
    *, start: Lifeline, guards: Guards | None = None, tools: Iterable[object] = ()
) -> Decorator:
    """Reads an `async def` as one global program, and raises WorkflowError if it is not one.

    The arguments start at the lifeline `start`. `tools` lists the tools that write.
    """
    if not isinstance(start, Lifeline):
        raise WorkflowError("`start` is a Lifeline", hint='make one with `Lifeline("Author")`')
    if guards is not None and not isinstance(guards, Guards):
        raise WorkflowError("`guards` comes from `Guards.load(path)` or `Guards.parse(text)`")
    listed = list(tools)
    definitions(listed)

    def decorate(function: Callable[P, Coroutine[Any, Any, R]], /) -> Workflow[P, R]:
        compiled = None if guards is None else guards._compiled
        reader = Reader(
            Source(function), compiled, [one for one in listed if isinstance(one, Tool)]
        )
        program = reader.program(start.name)
        check_fit(program, compiled)
        definitions(reader.tools)  # with those of the workflows that it calls
        signature = inspect.signature(function)
        definition = Definition(program, signature, compiled, reader.tools, reader.codec)
        return Workflow(function, definition, Settings())

    return decorate
