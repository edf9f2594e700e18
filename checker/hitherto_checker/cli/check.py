"""`hitherto check`."""

import enum
import sys
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Annotated

import typer

from hitherto import Guards
from hitherto.guards.compiled import Compiled
from hitherto_checker.check_traces import run_check
from hitherto_checker.checking.report import Finding, Report
from hitherto_checker.cli import terminal
from hitherto_checker.readers.inputs import FORMATS, Options
from hitherto_checker.readers.spans.runs import SpanOptions
from hitherto_spec.errors import HithertoError
from hitherto_spec.guards.parser import parse_formula
from hitherto_spec.guards.syntax import Definition, GuardFile
from hitherto_spec.text import clip, counted, printable
from hitherto_spec.values import spell

_FIRST_FEW = 5
_EXITS = {"holds": 0, "violated": terminal.FINDING, "undecided": terminal.UNDECIDED}
_LENIENT = "if the guards are right, --lenient makes this a warning"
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
        bool, typer.Option("--all", help=f"Show every finding, not the first {_FIRST_FEW}.")
    ] = False,
    html: Annotated[
        str | None, typer.Option(metavar="FILE", help="Also write the runs' chart, as one page.")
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
        typer.Option(metavar="ATTRIBUTE", help="Spans: the attribute that names the lifeline."),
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
    with terminal.reporting_errors():
        if verdicts and log_order and not as_json:
            raise HithertoError("--verdicts and --log-order go together only with --json")
        compiled, traces = _guards_and_traces(files or [], terminal.one_formula(formulas))
        spans = SpanOptions(lifeline, tuple(late or ()), join_traces, run)
        options = Options(format_.value if format_ else None, regex, delimiter, spans)
        with terminal.progress_bar() as progress:
            report = run_check(
                compiled, traces, options, verdicts, log_order, progress, html, lenient
            )
        if report.undecided:  # here `result` says so, and none is to be listed
            report = replace(report, violations=[])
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
                    "violations",
                    "decisions",
                    "denials",
                    "warnings",
                ]
                keys += ["log_order"] * log_order + ["verdicts"] * verdicts
                terminal.print_json_object({key: getattr(report, key) for key in keys}, progress)
            elif verdicts:
                terminal.print_json_lines(report.verdicts)
                if report.undecided:
                    terminal.warn(f"the check is undecided: {report.undecided[0]} ({_LENIENT})")
            else:
                for block in _blocks(report, log_order, None if show_all else _FIRST_FEW):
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


def _blocks(report: Report, log_order: bool, limit: int | None) -> Iterator[str]:
    calls = sum(not denial.recorded for denial in report.denials)
    blocked = "blocked finding" if calls else "blocked decision"
    yield from _section(report.violations, "VIOLATION", "red", "violation", limit)
    yield from _section(report.blocked, "BLOCKED", "yellow", blocked, limit)
    yield from _section(report.log_order, "LOG ORDER", "cyan", "such decision", limit)
    parts = [counted(len(report.violations), "violation") if report.violations else "no violation"]
    if report.undecided:
        for reason in report.undecided:
            yield f"{terminal.emphasis('UNDECIDED', 'yellow')} {reason}"
        yield f"  That alone may be why nothing is violated; {_LENIENT}.\n"
        parts = ["undecided"]
    if report.violations and report.runs > 1:
        parts[0] += f" in {counted(report.violating_runs, 'run')}"
    if report.decisions:
        decisions = counted(len(report.decisions), "decision")
        parts.append(f"{decisions}, {len(report.blocked) - calls:,} blocked")
    if calls:
        parts.append(f"{counted(calls, 'call')} blocked")
    if observed := len(report.denials) - calls:
        parts.append(f"{counted(observed, 'denial')} only observed")
    if log_order:
        parts.append(f"{len(report.log_order):,} answered otherwise by log order")
    extent = f"{counted(report.events, 'event')} in {counted(report.runs, 'run')}"
    yield f"Checked {extent}: {'; '.join(parts)}."


def _section(
    findings: Sequence[Finding], title: str, colour: str, noun: str, limit: int | None
) -> Iterator[str]:
    for finding in findings if limit is None else findings[:limit]:
        heading = _heading(finding, title == "LOG ORDER")
        yield f"{terminal.emphasis(title, colour)} {heading}"
        yield textwrap.indent(finding.reason, "  ") + "\n"
    if limit is not None and len(findings) > limit:
        yield f"... and {counted(len(findings) - limit, f'more {noun}')} (--all shows them)\n"


def _heading(finding: Finding, by_log_order: bool) -> str:
    subject = finding.name
    if finding.kind == "denial":
        subject = f"a call of `{clip(finding.event)}`" + f" ({clip(subject)})" * bool(subject)
    parts = [f"{subject} at {finding.file}:{finding.line}"]
    if finding.run:
        parts.append(f"run {clip(finding.run)}")
    if finding.time is not None:
        time = finding.time if isinstance(finding.time, str) else spell(finding.time)
        parts.append(f"time {clip(time)}")
    text = ", ".join(parts)
    if by_log_order:
        text += f": {spell(finding.value)} on what {clip(finding.lifeline)} knew"
    elif finding.recorded not in (None, finding.value):
        text += f": the run recorded {spell(finding.recorded)}"
    return printable(text)
