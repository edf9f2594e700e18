"""`hitherto worker` and `hitherto cluster`."""

import asyncio
import contextlib
import dataclasses
import io
import os
import re
import signal
import sys
from collections.abc import Coroutine, Iterator
from typing import Annotated, Any

import typer

from hitherto import Engine, Guards
from hitherto.settlement.runtime.tools import definitions
from hitherto.workflows.language.definition import Definition
from hitherto.workflows.runtime.storage import first_writer
from hitherto_checker.cli import run, terminal
from hitherto_checker.ledger.opening import shown
from hitherto_checker.servers import clusters
from hitherto_checker.solver.answers import refuse_overwriting
from hitherto_checker.workflows.loader import files_of, load
from hitherto_spec.errors import HithertoError
from hitherto_spec.text import printable


def worker(
    target: run.Target,
    temporal: Annotated[
        str, typer.Option("--temporal", metavar="HOST:PORT", help="The Temporal server.")
    ],
    lifelines: Annotated[
        list[str] | None,
        typer.Option("--lifelines", metavar="A,B", help="Those to host. By default, all."),
    ] = None,
    ledger: Annotated[
        str | None,
        typer.Option("--ledger", metavar="PATH|URL", help="Needed if the workflow writes."),
    ] = None,
    call_guards: run.CallGuards = None,
    # For `hitherto cluster`: see `processes.ReadinessPipe`.
    ready_fd: Annotated[int | None, typer.Option("--ready-fd", hidden=True)] = None,
) -> None:
    """Host some of a workflow's lifelines, for its runs on Temporal, until told to stop."""
    with terminal.reporting_errors():
        from hitherto.workflows.temporal.worker import chosen, serve  # temporalio is an extra

        workflow = load(target)
        definition = workflow._definition
        names = chosen(definition, _names(definition, lifelines or []))
        if ledger is None:
            ledger = _own_file(definition, names)
        refuse_overwriting(shown(ledger), files_of(workflow))
        if isinstance(sys.stdout, io.TextIOWrapper):  # what an action prints must outlive a kill
            sys.stdout.reconfigure(line_buffering=True)
        said = (
            f"Serving {', '.join(names)} of `{definition.program.name}`, with the fingerprint "
            f"{definition.fingerprint[:8]}, on the ledger {shown(ledger)}"
        )
        guards = None if call_guards is None else Guards.load(call_guards)

        def ready() -> None:
            if ready_fd is None:
                _say(said)
            else:
                os.write(ready_fd, b"\n")

        async def work(ledger: str | Engine) -> None:
            async with contextlib.AsyncExitStack() as stack:
                if guards is not None and isinstance(ledger, str):
                    ledger = await Engine.aopen(ledger, tools=definition.tools, guards=guards)
                    await stack.enter_async_context(ledger)
                settings = workflow.using(ledger=ledger, temporal=temporal)._settings
                # The file may give its runs a context, which they bring with them.
                await serve(definition, dataclasses.replace(settings, context=None), names, ready)

        with contextlib.suppress(KeyboardInterrupt, asyncio.CancelledError):
            asyncio.run(_until_terminated(work(ledger)))


def _own_file(definition: Definition, lifelines: list[str]) -> str:
    """Workers that each took a file unasked would not be isolated from one another."""
    file = re.sub(r"[^\w+.-]", "_", f"{definition.program.name}.{'+'.join(sorted(lifelines))}.db")
    if (writer := first_writer(definitions(definition.tools))) is not None:
        raise HithertoError(
            f"`{writer}` writes, so the worker needs a --ledger",
            hint="give all workers one postgresql:// URL; or, if no other worker touches "
            f"this one's scopes, a file, as in --ledger {file}",
        )
    return file


def _names(definition: Definition, options: list[str]) -> Iterator[str]:
    for option in options:
        if option in definition.instructions:  # a name may have a comma
            yield option
        elif names := [name.strip() for name in option.split(",") if name.strip()]:
            yield from names
        else:
            raise HithertoError("--lifelines names none", hint="leave it out to host them all")


async def _until_terminated(work: Coroutine[Any, Any, None]) -> None:
    task = asyncio.create_task(work)
    with contextlib.suppress(NotImplementedError, RuntimeError):  # on Windows, or in a thread
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, task.cancel)
    await task


def _say(text: str) -> None:
    print(printable(text), file=sys.stderr, flush=True)


def cluster(
    target: run.Target,
    inputs: run.Inputs = None,
    trace: run.Trace = None,
    html: run.Html = None,
    timeout: run.Timeout = None,
    quiet: run.Quiet = False,
    as_json: run.Json = False,
) -> None:
    """Run a workflow once on PostgreSQL, Temporal and workers that are started just for that."""

    def hosting(workflow: run.Flow) -> contextlib.AbstractContextManager[run.Flow]:
        return clusters.hosting(target, workflow, (lambda _: None) if quiet else _say)

    try:
        run.conduct(target, inputs, None, None, None, trace, html, timeout, quiet, as_json, hosting)
    except KeyboardInterrupt:
        raise typer.Exit(128 + signal.SIGINT) from None
