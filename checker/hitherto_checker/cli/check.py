"""`hitherto check`."""

import enum
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Annotated

import typer

from hitherto import Guards
from hitherto.guards.compiled import Compiled
from hitherto_checker import junit
from hitherto_checker.check_traces import run_check
from hitherto_checker.checking import display
from hitherto_checker.cli import terminal
from hitherto_checker.outputs import refuse_overwriting
from hitherto_checker.readers.folders import files_in
from hitherto_checker.readers.inputs import FORMATS, Options
from hitherto_checker.readers.spans.runs import SpanOptions
from hitherto_spec.errors import HithertoError
from hitherto_spec.guards.parser import parse_formula
from hitherto_spec.guards.syntax import Definition, GuardFile

_EXITS = {"holds": 0, "violated": terminal.FINDING, "undecided": terminal.UNDECIDED}
_USAGE = "use `hitherto check GUARDS TRACE...` or `hitherto check -e FORMULA TRACE...`"


# Typer takes its choices from an enum.
FormatChoice = enum.Enum("FormatChoice", {name: name for name in FORMATS})  # type: ignore[misc]


def command(
    files: Annotated[
        list[str] | None,
        typer.Argument(metavar="GUARDS TRACE...", help="A trace is a file, a folder, or -."),
    ] = None,
    formulas: Annotated[
        list[str] | None,
        typer.Option("-e", metavar="FORMULA", help="Check one invariant, in place of GUARDS."),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
    verdicts: Annotated[
        bool, typer.Option("--verdicts", help="Print every event's verdicts, as JSON Lines.")
    ] = False,
    log_order: Annotated[
        bool,
        typer.Option("--log-order", help="List decisions that a sequential log answers otherwise."),
    ] = False,
    show_all: Annotated[
        bool, typer.Option("--all", help="Show every finding, not just examples of each rule.")
    ] = False,
    html: Annotated[
        str | None, typer.Option(metavar="FILE", help="Also write the runs' chart, as one page.")
    ] = None,
    junit_file: Annotated[
        str | None,
        typer.Option("--junit", metavar="FILE", help="Also write JUnit XML: a test for each rule."),
    ] = None,
    format_: Annotated[
        FormatChoice | None,
        typer.Option("--format", case_sensitive=False, help="Skip detecting the traces' format."),
    ] = None,
    regex: Annotated[
        str | None, typer.Option(help="ShiViz: a record, with groups host, clock and event.")
    ] = None,
    delimiter: Annotated[str | None, typer.Option(help="ShiViz: what separates runs.")] = None,
    lifeline: Annotated[
        str | None,
        typer.Option(metavar="ATTRIBUTE", help="Spans and group chats: what names the lifeline."),
    ] = None,
    late: Annotated[
        list[str] | None,
        typer.Option(metavar="ATTRIBUTE", help="Spans: a result, set only when its span ends."),
    ] = None,
    join_traces: Annotated[
        bool, typer.Option("--join-traces", help="Spans: make one run of traces that are linked.")
    ] = False,
    run: Annotated[
        str | None,
        typer.Option(metavar="ATTRIBUTE", help="Spans: the attribute that names the run."),
    ] = None,
    lenient: Annotated[
        bool,
        typer.Option("--lenient", help="Only warn of a name or a comparison that seems mistaken."),
    ] = False,
) -> None:
    """Check recorded runs against guards, and say what was violated and why."""
    with terminal.reporting_errors(), _reporting_to(junit_file, html, files or []):
        if verdicts and log_order and not as_json:
            raise HithertoError("--verdicts and --log-order go together only with --json")
        compiled, traces = _guards_and_traces(files or [], terminal.one_formula(formulas))
        spans = SpanOptions(lifeline, tuple(late or ()), join_traces, run)
        options = Options(format_.value if format_ else None, regex, delimiter, spans)
        with terminal.progress_bar() as progress:
            report = run_check(
                compiled, traces, options, verdicts, log_order, progress, html, lenient
            )
        if junit_file is not None:
            junit.write(junit_file, display.as_junit(report, compiled.file or "-e"))
        for warning in report.warnings:
            if as_json or verdicts or warning not in report.undecided:
                terminal.warn(warning)
        with terminal.writing_results(), terminal.progress_bar(not sys.stdout.isatty()) as progress:
            if as_json:
                keys = [
                    "result",
                    "undecided",
                    "runs",
                    "events",
                    "rules",
                    "violations",
                    "decisions",
                    "denials",
                    "warnings",
                ]
                keys += ["log_order"] * log_order + ["verdicts"] * verdicts
                members = {key: getattr(report, key) for key in keys}
                if report.undecided:  # here `result` says so, and none is to be listed
                    members["violations"] = []
                terminal.print_json_object(members, progress)
            elif verdicts:
                terminal.print_json_lines(report.verdicts)
                if report.undecided:
                    reason = report.undecided[0]
                    terminal.warn(f"the check is undecided: {reason} ({display.LENIENT})")
            else:
                for block in display.as_text(report, log_order, show_all, terminal.emphasis):
                    print(block)
    raise typer.Exit(_EXITS[report.result])


def _guards_and_traces(files: list[str], formula: str | None) -> tuple[Compiled, list[str]]:
    if len(files) < (2 if formula is None else 1):
        raise HithertoError("both guards and a trace are needed", hint=_USAGE)
    if formula is not None:
        invariant = Definition("invariant", "formula", parse_formula(formula, "-e"))
        return Compiled(GuardFile(definitions={"formula": invariant})), files
    try:
        return Guards.load(files[0])._compiled, files[1:]
    except HithertoError as error:
        if files[0].lower().endswith((".jsonl", ".json", ".log")):
            error.hint = f"this looks like a trace: {_USAGE}"
        raise


@contextmanager
def _reporting_to(junit_file: str | None, html: str | None, inputs: list[str]) -> Iterator[None]:
    if junit_file is None:
        yield
        return
    refuse_overwriting(junit_file, inputs)
    terminal.refuse_same_file({"--html": html, "--junit": junit_file})
    try:
        refuse_overwriting(junit_file, files_in(inputs))  # listing a folder may itself fail
        yield
    except HithertoError as error:
        with suppress(HithertoError):  # the first error is the one to tell
            junit.write_error(junit_file, str(error))
        raise
