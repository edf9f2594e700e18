"""`hitherto mcp`."""

import logging
import signal
import sys
import threading
from collections.abc import Coroutine, Iterator
from contextlib import contextmanager
from typing import Annotated, Any, TypeVar

import typer

from hitherto_checker.cli import terminal
from hitherto_spec.errors import HithertoError

T = TypeVar("T")

_USAGE = (
    "write `hitherto mcp CONFIG`, `hitherto mcp --init -- COMMAND...` or `hitherto mcp --init URL`"
)


def command(
    words: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="CONFIG",
            help="A TOML file. With --init: the server's address, or `--` and its command.",
        ),
    ] = None,
    listen: Annotated[
        str | None,
        typer.Option(metavar="[HOST:]PORT", help="Serve HTTP, on 127.0.0.1 by default."),
    ] = None,
    init: Annotated[
        bool, typer.Option("--init", help="Print a draft of CONFIG, from the server's tools.")
    ] = False,
    header: Annotated[
        list[str] | None,
        typer.Option(metavar="'NAME: VALUE'", help="With --init. VALUE may hold ${VARIABLE}."),
    ] = None,
) -> None:
    """Put guards and transactions in front of MCP servers. Exit 1 if something is left stuck."""
    with terminal.reporting_errors(), _showing_warnings():
        if not words or (listen is not None if init else header or len(words) > 1):
            raise HithertoError(
                "these arguments do not go together"
                if words
                else "what is to be served is missing",
                hint=_USAGE,
            )
        from hitherto.integrations import mcp

        if not init:
            stuck = _run(mcp.serve(words[0], listen=listen, ready=_announce))
            raise typer.Exit(terminal.FINDING if stuck else 0)
        if not all(":" in given for given in header or ()):
            raise HithertoError("a header is written 'NAME: VALUE'")
        pairs = (given.partition(":") for given in header or ())
        headers = {name.strip(): value.strip() for name, _, value in pairs}
        server = words[0] if len(words) == 1 and "://" in words[0] else words
        with terminal.progress_bar():
            text = _run(mcp.draft(server, headers=headers))
        with terminal.writing_results():
            sys.stdout.buffer.write(text.encode())  # TOML is UTF-8 in any locale


def _announce(url: str) -> None:
    print(f"Listening on {url}", file=sys.stderr, flush=True)


def _run(work: Coroutine[Any, Any, T]) -> T:
    """A first signal cancels `work`, which then settles what it can. A second ends the process."""
    import asyncio

    on_main = threading.current_thread() is threading.main_thread()
    names = ("SIGINT", "SIGTERM", "SIGHUP") if on_main else ()
    known = [getattr(signal, name) for name in names if hasattr(signal, name)]
    before = {n: signal.getsignal(n) for n in known if signal.getsignal(n) != signal.SIG_IGN}
    caught: list[int] = []

    async def main() -> T:
        task = asyncio.create_task(work)

        def stop(number: int, _: object) -> None:
            caught.append(number)
            for other in before:
                signal.signal(other, signal.SIG_DFL)
            task.get_loop().call_soon_threadsafe(task.cancel)

        for number in before:
            signal.signal(number, stop)
        return await task

    try:
        return asyncio.run(main())
    except asyncio.CancelledError:
        raise typer.Exit(128 + caught[0]) from None
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


class _Warner(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        try:
            terminal.warn(self.format(record))
        except OSError:  # the client has taken standard error with it
            self.handleError(record)


@contextmanager
def _showing_warnings() -> Iterator[None]:
    logger, handler = logging.getLogger("hitherto"), _Warner(logging.WARNING)
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)
