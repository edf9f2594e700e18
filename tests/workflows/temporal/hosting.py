"""A real Temporal server for each test process, and workers and clients within the process."""

import asyncio
import atexit
import contextlib
import functools
import uuid

from hitherto.workflows.temporal import connection, records
from hitherto_checker.servers.temporal import TemporalServer

PATIENCE = 300  # seconds; only a fault takes them


@functools.cache
def server():
    """A test that stops a server starts its own."""
    one = TemporalServer()
    one.settings["history.workflowIdReuseMinimalInterval"] = '"0s"'  # so legs can be very short
    one.settings["history.transferProcessorEnsureCloseBeforeDelete"] = "false"  # or it takes long
    atexit.register(one.close)
    one.start()
    return one


def remote(flow, **options):
    """The workflow on this process's server, with an id of its own."""
    return flow.using(temporal=server().address, id=uuid.uuid4().hex).using(**options)


def in_time(test):
    """Runs an async test."""

    @functools.wraps(test)
    def run(*args, **kwargs):
        server()
        asyncio.run(asyncio.wait_for(test(*args, **kwargs), PATIENCE))

    return run


@contextlib.asynccontextmanager
async def serving(flow, ledger, *lifelines, **options):
    task = asyncio.create_task(remote(flow, ledger=ledger, **options).serve(*lifelines))
    try:
        yield task
    finally:
        task.cancel()
        with contextlib.suppress(asyncio.CancelledError):
            await task


async def until(condition):
    while not condition():
        await asyncio.sleep(0.02)


async def client():
    return await connection.connect(server().address)


async def legs(flow, lifeline):
    """The histories of a lifeline in the run's latest attempt, in order."""
    temporal, found = await client(), []
    whole = await temporal.get_workflow_handle(records.run_id(flow._settings.id)).fetch_history()
    for event in whole.events:
        child = event.child_workflow_execution_started_event_attributes.workflow_execution
        run_id = child.run_id if child.workflow_id.endswith(f"/{lifeline}") else ""
        while run_id:
            handle = temporal.get_workflow_handle(child.workflow_id, run_id=run_id)
            found.append(await handle.fetch_history())
            last = found[-1].events[-1].workflow_execution_continued_as_new_event_attributes
            run_id = last.new_execution_run_id
    return found


async def handle_of(flow, lifeline):
    while not (found := await legs(flow, lifeline)):
        await asyncio.sleep(0.05)
    return (await client()).get_workflow_handle(found[0].workflow_id)


def activities(history):
    scheduled = (event.activity_task_scheduled_event_attributes for event in history.events)
    return [one.activity_type.name for one in scheduled if one.activity_type.name]
