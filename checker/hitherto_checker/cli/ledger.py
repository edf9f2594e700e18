"""`hitherto ledger list`, `show`, `runs`, `run`, `resolve`, `backup` and `move`."""

from collections.abc import Iterable
from dataclasses import asdict
from typing import Annotated

import typer

from hitherto_checker.cli import terminal
from hitherto_checker.ledger import display
from hitherto_checker.ledger.commands import (
    ledger_backup,
    ledger_list,
    ledger_resolve,
    ledger_show,
    move,
)
from hitherto_checker.ledger.opening import shown
from hitherto_checker.ledger.records import Answer, Listing, RecordedTransaction
from hitherto_checker.ledger.runs import RecordedRun, RunListing, ledger_run, ledger_runs
from hitherto_spec.errors import HithertoError
from hitherto_spec.text import counted, printable

_LATEST = 50

_Ledger = Annotated[str, typer.Argument(metavar="LEDGER", help="Its file, or postgresql:// URL.")]
_Epoch = Annotated[int, typer.Argument(metavar="EPOCH", help="The transaction's number.")]
_Json = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]

app = typer.Typer(
    no_args_is_help=True,
    rich_markup_mode=None,
    help="See what a ledger holds, and settle what is stuck.",
)


@app.command("list")
def list_(
    ledger: _Ledger,
    show_all: Annotated[
        bool, typer.Option("--all", help=f"Add the latest {_LATEST} settled transactions.")
    ] = False,
    limit: Annotated[
        int | None, typer.Option(min=0, metavar="N", help="Like --all, with the latest N.")
    ] = None,
    as_json: _Json = False,
) -> None:
    """List what is unsettled. Exit 1 if something is stuck."""
    settled = _LATEST * show_all if limit is None else limit
    with terminal.reporting_errors():
        with terminal.progress_bar():
            found = ledger_list(ledger, settled=settled)
        lines = list(display.listing(found, shown(ledger)))
        if settled and (hidden := found.committed + found.aborted - settled) > 0:
            lines.insert(0, f"... {counted(hidden, 'earlier transaction')} (--limit shows more)")
        _print(found, lines, as_json)
    raise typer.Exit(terminal.FINDING if found.stuck else 0)


@app.command()
def show(ledger: _Ledger, epoch: _Epoch, as_json: _Json = False) -> None:
    """Show a transaction's calls and, if it is stuck, the answers to choose from."""
    with terminal.reporting_errors():
        with terminal.progress_bar():
            found = ledger_show(ledger, epoch)
        _print(found, display.transaction(found, shown(ledger)), as_json)


@app.command()
def runs(ledger: _Ledger, as_json: _Json = False) -> None:
    """List the runs whose calls guards have judged."""
    with terminal.reporting_errors():
        with terminal.progress_bar():
            found = ledger_runs(ledger)
        _print(found, display.runs(found), as_json)


@app.command()
def run(
    ledger: _Ledger,
    name: Annotated[str, typer.Argument(metavar="NAME", help="As it was given in `run=`.")],
    as_json: _Json = False,
) -> None:
    """Show what the guards know of a run, and which of its calls they have denied."""
    with terminal.reporting_errors():
        with terminal.progress_bar():
            found = ledger_run(ledger, name)
        _print(found, display.run(found), as_json)


@app.command()
def resolve(
    ledger: _Ledger,
    epoch: _Epoch,
    done: Annotated[bool, typer.Option("--done", help="The call has happened.")] = False,
    not_done: Annotated[
        bool, typer.Option("--not-done", help="The call has not happened, and never will.")
    ] = False,
    undone: Annotated[bool, typer.Option("--undone", help="The undo has happened.")] = False,
    not_undone: Annotated[
        bool, typer.Option("--not-undone", help="The undo has not happened, and never will.")
    ] = False,
    retry: Annotated[bool, typer.Option("--retry", help="Try again what is safe.")] = False,
    abandon: Annotated[bool, typer.Option("--abandon", help="Give the call or undo up.")] = False,
    note: Annotated[str, typer.Option(metavar="TEXT", help="How you know, for the record.")] = "",
    question: Annotated[
        int | None,
        typer.Option(metavar="N", help="The question's number in `show`. Needed after the first."),
    ] = None,
    as_json: _Json = False,
) -> None:
    """Answer for a stuck transaction. This runs no tool: an engine takes the answer up."""
    flags: dict[Answer, bool] = {
        "done": done,
        "not done": not_done,
        "undone": undone,
        "not undone": not_undone,
        "retry": retry,
        "abandon": abandon,
    }
    answers = [answer for answer, given in flags.items() if given]
    with terminal.reporting_errors():
        if len(answers) != 1:
            raise HithertoError(
                "give exactly one of --done, --not-done, --undone, --not-undone, --retry "
                "and --abandon",
                hint="`hitherto ledger show` says which of them fit",
            )
        with terminal.progress_bar():
            found = ledger_resolve(ledger, epoch, answers[0], note=note, question=question)
        _print(found, display.receipt(found), as_json)


@app.command()
def backup(
    ledger: Annotated[str, typer.Argument(metavar="LEDGER", help="Its file. It may be in use.")],
    file: Annotated[str, typer.Argument(metavar="FILE", help="A name that no file has.")],
    salvage: Annotated[
        bool, typer.Option("--salvage", help="Save what is left of one that has lost its log.")
    ] = False,
    as_json: _Json = False,
) -> None:
    """Copy a ledger at one instant. In the copy, whatever was under way is stuck."""
    with terminal.reporting_errors():
        with terminal.progress_bar():
            found = ledger_backup(ledger, file, salvage=salvage)
        _print(found, [f"Copied {ledger} to {file}.", *display.listing(found, file)], as_json)


@app.command("move")
def move_(
    file: Annotated[str, typer.Argument(metavar="FILE", help="A ledger that is not in use.")],
    url: Annotated[
        str, typer.Argument(metavar="URL", help="postgresql://..., with no ledger yet.")
    ],
    as_json: _Json = False,
) -> None:
    """Move a ledger to PostgreSQL. Its file can then only be read."""
    with terminal.reporting_errors():
        with terminal.progress_bar() as progress:
            found = move(file, url, progress)
        lines = [f"Moved {file} to {shown(url)}.", *display.listing(found, shown(url))]
        _print(found, lines, as_json)


def _print(
    found: Listing | RecordedTransaction | RunListing | RecordedRun,
    lines: Iterable[str],
    as_json: bool,
) -> None:
    with terminal.writing_results():
        if as_json:
            terminal.print_json_object(asdict(found), lambda *_: None)
        else:
            for line in lines:
                print(printable(line))
