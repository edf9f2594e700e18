"""A worker: it hosts some of a workflow's lifelines, for any number of runs."""

import asyncio
import contextlib
import threading
from collections.abc import Callable, Coroutine, Iterable
from concurrent.futures import Future
from datetime import timedelta
from typing import Any

from temporalio import worker, workflow
from temporalio.client import Client

from hitherto.settlement.embedding import (
    EngineHandle,
)
from hitherto.workflows.errors import WorkflowError
from hitherto.workflows.language.definition import Definition
from hitherto.workflows.runtime.settings import Settings
from hitherto.workflows.runtime.storage import engine_for, is_durable
from hitherto.workflows.temporal import connection, records
from hitherto.workflows.temporal.activities import Activities
from hitherto.workflows.temporal.workflows import LifelineWorkflow, RunWorkflow
from hitherto_spec.text import clip, did_you_mean

WORKFLOWS = [RunWorkflow, LifelineWorkflow]
GRACE = timedelta(seconds=5)  # for the actions under way, when a worker is told to stop
_MOST_ACTIONS = 1000  # at once, for each lifeline. One that waits for a person counts
_POLL_SECONDS = 0.1


class DefinitionInterceptor(worker.Interceptor):
    """Gives each Temporal workflow the definition."""

    def __init__(self, definition: Definition) -> None:
        class Inbound(worker.WorkflowInboundInterceptor):
            async def execute_workflow(self, input: worker.ExecuteWorkflowInput) -> Any:
                workflow.instance().definition = definition
                return await super().execute_workflow(input)

        self._inbound = Inbound

    def workflow_interceptor_class(
        self, input: worker.WorkflowInterceptorClassInput
    ) -> type[worker.WorkflowInboundInterceptor]:
        return self._inbound


def chosen(definition: Definition, lifelines: Iterable[str]) -> list[str]:
    """With none named, it is all."""
    known = list(definition.instructions)
    for name in (named := list(dict.fromkeys(lifelines))):
        if name not in known:
            hint = did_you_mean(name, known, f"it has {', '.join(known)}")
            message = f"`{definition.program.name}` has no lifeline `{clip(name)}`"
            raise WorkflowError(message, hint=hint)
    return named or known


async def serve(
    definition: Definition,
    settings: Settings,
    lifelines: Iterable[str],
    ready: Callable[[], object] = lambda: None,
) -> None:
    """Until it is cancelled, or its ledger fails."""
    names, ledger = chosen(definition, lifelines), settings.ledger
    if settings.temporal is None:
        hint = 'write `.using(temporal="HOST:PORT", ledger=...).serve()`'
        raise WorkflowError("a worker needs Temporal's address", hint=hint)
    if settings.context is not None:
        message = "on Temporal, the `context` belongs to a run, and not to the workers"
        raise WorkflowError(message, hint="give it where the run is started")
    if not is_durable(ledger):
        raise WorkflowError(
            "a worker needs a ledger that outlives it, or a retried action could repeat an effect",
            hint="give it the path of a file, or a postgresql:// URL",
        )
    client = await connection.connect(settings.temporal)
    await connection.check_namespace(client)
    async with engine_for(ledger, definition.tools) as engine:
        activities, stop = Activities(definition, settings, engine), list[bool]()

        async def poll() -> None:
            workers = [_worker(client, definition, None, [])]
            workers += [_worker(client, definition, name, activities.all()) for name in names]
            tasks = [asyncio.create_task(one.run()) for one in workers]
            while not (stop or any(task.done() for task in tasks)):
                await asyncio.sleep(_POLL_SECONDS)
            await asyncio.gather(*(one.shutdown() for one in workers))
            for outcome in await asyncio.gather(*tasks, return_exceptions=True):
                if isinstance(outcome, Exception):
                    raise connection.refusal(client, outcome) from None

        polling = _on_a_loop_of_its_own(poll)
        try:
            ready()
            while not polling.done() and not EngineHandle.of(engine).has_stopped:
                await asyncio.sleep(_POLL_SECONDS)
        finally:
            stop.append(True)
            while not polling.done():  # its actions need this loop to end
                with contextlib.suppress(asyncio.CancelledError):
                    await asyncio.sleep(_POLL_SECONDS)
        polling.result()
        EngineHandle.of(engine).check()


def _on_a_loop_of_its_own(work: Callable[[], Coroutine[Any, Any, None]]) -> Future[None]:
    ended = Future[None]()

    def run() -> None:
        try:
            ended.set_result(asyncio.run(work()))
        except BaseException as error:
            ended.set_exception(error)

    threading.Thread(target=run, name="hitherto-temporal", daemon=True).start()
    return ended


def _worker(
    client: Client,
    definition: Definition,
    lifeline: str | None,
    activities: list[Callable[..., Any]],
) -> worker.Worker:
    """For a lifeline's task queue, or for the one that all of the workflow's workers share."""
    return worker.Worker(
        client,
        task_queue=records.task_queue(definition, lifeline),
        workflows=[RunWorkflow if lifeline is None else LifelineWorkflow],
        activities=activities,
        interceptors=[DefinitionInterceptor(definition)],
        workflow_runner=worker.UnsandboxedWorkflowRunner(),
        build_id=definition.fingerprint,
        max_concurrent_activities=_MOST_ACTIONS,
        # Each poll that a frozen worker has open takes a task, which then has to time out.
        activity_task_poller_behavior=worker.PollerBehaviorSimpleMaximum(2),
        workflow_task_poller_behavior=worker.PollerBehaviorSimpleMaximum(4),
        sticky_queue_schedule_to_start_timeout=timedelta(seconds=3),
        # A request to cancel reaches an action in the answer to a heartbeat.
        max_heartbeat_throttle_interval=timedelta(seconds=1),
        graceful_shutdown_timeout=GRACE,
    )
