"""`hitherto audit`."""

from collections.abc import Iterator
from typing import Annotated

import typer

from hitherto_checker.auditing.audit import DEFAULT_TIMEOUT, run_audit
from hitherto_checker.auditing.report import Anomaly, Audit
from hitherto_checker.cli import terminal
from hitherto_spec.text import clip, counted, printable

_FIRST_FEW = 5
_FIRST_LINES = 40
_STATUS = {"holds": 0, "violated": terminal.FINDING, "unknown": terminal.UNDECIDED}


def command(
    file: Annotated[
        str,
        typer.Argument(metavar="FILE", help="A ledger, a URL, or a history; - is standard input."),
    ],
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
    show_all: Annotated[
        bool, typer.Option("--all", help=f"Show every finding whole, not the first {_FIRST_FEW}.")
    ] = False,
    timeout: Annotated[
        float, typer.Option(metavar="SECONDS", help="The time for the search for a serial order.")
    ] = DEFAULT_TIMEOUT,
) -> None:
    """Were these transactions serializable, and did aborted ones leave no trace?"""
    with terminal.reporting_errors():
        with terminal.progress_bar() as progress:
            audit = run_audit(file, timeout, progress)
        for warning in audit.warnings:
            terminal.warn(warning)
        with terminal.writing_results():
            if as_json:
                terminal.print_json_object(vars(audit), lambda *_: None)
            else:
                for line in _lines(audit, show_all):
                    print(line)
    raise typer.Exit(_STATUS[audit.result])


def _lines(audit: Audit, show_all: bool) -> Iterator[str]:
    shown = audit.findings if show_all else audit.findings[:_FIRST_FEW]
    for finding in shown:
        yield from _finding(finding, show_all)
    if hidden := len(audit.findings) - len(shown):
        yield f"... and {counted(hidden, 'more finding')} (--all shows them)\n"
    extent = f"{counted(audit.transactions, 'transaction')}, {audit.committed:,} committed"
    yield f"Audited {extent}: {_verdict(audit)}."
    if audit.unsettled:
        yield f"Not yet settled: {audit.unsettled:,}, of which {audit.stuck:,} stuck."
    if audit.pruned:
        yield f"Pruned from the ledger, and so not audited: {counted(audit.pruned, 'transaction')}."


def _finding(finding: Anomaly, whole: bool) -> Iterator[str]:
    names = printable(clip(", ".join(finding.transactions)))
    yield f"{terminal.emphasis('VIOLATION', 'red')} {finding.kind}: {names}"
    lines = finding.reason.split("\n")
    for line in lines if whole else lines[:_FIRST_LINES]:
        yield f"  {line if whole else clip(line, 1000)}"
    if not whole and len(lines) > _FIRST_LINES:
        yield f"  ... and {counted(len(lines) - _FIRST_LINES, 'more line')} (--all shows them)"
    yield ""


def _verdict(audit: Audit) -> str:
    if audit.result == "unknown" and audit.format == "ledger":  # each warning is such a call
        first, *others = audit.warnings
        more = f" ({counted(len(others), 'more call')} like it)" * bool(others)
        return f"undecided, because {first}{more}"
    if audit.result == "unknown":
        return "undecided"
    if audit.findings:
        return counted(len(audit.findings), "finding")
    epochs = {True: " in epoch order", False: ", though not in epoch order", None: ""}
    return f"serializable{epochs[audit.in_epoch_order]}; no finding"
