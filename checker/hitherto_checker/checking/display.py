"""A report in words: as text for the terminal, and as JUnit XML."""

import textwrap
from collections.abc import Callable, Iterator
from typing import TypeAlias

from hitherto_checker import junit
from hitherto_checker.checking.report import Finding, Listing, Report, Rule
from hitherto_spec.text import clip, counted, printable
from hitherto_spec.values import spell

Emphasis: TypeAlias = Callable[[str, str], str]  # from a text and a colour

FIRST_FEW = 5
LENIENT = "if the guards are right, --lenient makes this a warning"

_RUNS_NAMED = 100
_LONGEST_RUN = 400  # a run's own id may come after the path of its file


def as_text(report: Report, log_order: bool, show_all: bool, emphasis: Emphasis) -> Iterator[str]:
    def section(findings: Listing, title: str, colour: str, noun: str) -> Iterator[str]:
        shown = findings if show_all else findings.examples(FIRST_FEW)
        for finding in shown:
            yield f"{emphasis(title, colour)} {_told(finding, title == 'LOG ORDER')}\n"
        if more := len(findings) - len(shown):
            yield f"... and {counted(more, f'more {noun}')} (--all shows them)\n"

    calls = sum(not denial.recorded for denial in report.denials)
    yield from _table(report, emphasis)
    yield ""
    if not report.undecided:
        yield from section(report.violations, "VIOLATION", "red", "violation")
    noun = "blocked finding" if calls else "blocked decision"
    yield from section(report.blocked, "BLOCKED", "yellow", noun)
    yield from section(report.log_order, "LOG ORDER", "cyan", "such decision")
    for reason in report.undecided:
        yield f"{emphasis('UNDECIDED', 'yellow')} {reason}"
    if report.undecided:
        yield f"  That alone may be why nothing is violated; {LENIENT}.\n"
    yield _summary(report, calls, log_order)


def as_junit(report: Report, suite: str) -> str:
    """A test case for each rule. One that was never triggered is skipped, for it passed no test."""
    examples = {} if report.undecided else report.violations.first_of_each(FIRST_FEW)
    cases = []
    for rule in report.rules:
        status, message, text = "passed", "", _counts(rule)
        if report.undecided:
            status, message = "errored", f"the check is undecided: {report.undecided[0]}"
            text = "\n".join([*report.undecided, LENIENT])
        elif rule.violated:
            status, message = "wrong", text
            text = "\n\n".join(_failure(rule, examples[rule.name]))
        elif not rule.triggered:
            status, message, text = "skipped", "never triggered", ""
        cases.append(junit.Case(suite, rule.name, status, message, text))
    return junit.document("hitherto check", cases)


def _table(report: Report, emphasis: Emphasis) -> Iterator[str]:
    rules = list(report.rules)
    columns = {
        "triggered": [f"{rule.triggered:,}" if rule.triggered else "never" for rule in rules],
        "violated": [f"{rule.violated:,}" for rule in rules],
        "in runs": [f"{len(rule.runs):,}" for rule in rules],
    }
    if any(rule.blocked for rule in rules):
        columns["blocked"] = [f"{rule.blocked:,}" for rule in rules]
    names = ["rule", *(printable(clip(rule.name)) for rule in rules)]
    cells = [_padded(names, str.ljust)]
    cells += [_padded([title, *column], str.rjust) for title, column in columns.items()]
    heading, *lines = map("  ".join, zip(*cells, strict=True))
    yield heading
    for rule, line in zip(rules, lines, strict=True):
        colour = "red" if rule.violated else "" if rule.triggered else "yellow"
        yield emphasis(line, colour) if colour else line


def _padded(column: list[str], pad: Callable[[str, int], str]) -> list[str]:
    width = max(map(len, column))
    return [pad(cell, width) for cell in column]


def _summary(report: Report, calls: int, log_order: bool) -> str:
    parts = ["undecided" if report.undecided else "no violation"]
    if report.result == "violated":
        parts = [counted(len(report.violations), "violation")]
        parts[0] += f" in {counted(report.violating_runs, 'run')}" * (report.runs > 1)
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
    return f"Checked {extent}: {'; '.join(parts)}."


def _counts(rule: Rule) -> str:
    parts = [f"triggered {counted(rule.triggered, 'time')}"]
    if rule.violated:
        parts.append(f"{counted(rule.violated, 'violation')} in {counted(len(rule.runs), 'run')}")
    if rule.blocked:
        parts.append(f"{rule.blocked:,} blocked")
    return "; ".join(parts)


def _failure(rule: Rule, examples: list[Finding]) -> Iterator[str]:
    yield from map(_told, examples)
    if more := rule.violated - len(examples):
        yield f"... and {counted(more, 'more violation')}"
    if any(rule.runs):
        names = [clip(run, _LONGEST_RUN) or '""' for run in rule.runs[:_RUNS_NAMED]]
        names += [f"and {len(rule.runs) - len(names):,} more"] * (len(rule.runs) > len(names))
        yield printable(f"Violated in runs: {', '.join(names)}")


def _told(finding: Finding, by_log_order: bool = False) -> str:
    subject = finding.name
    if finding.kind == "denial":
        subject = f"a call of `{clip(finding.event)}`" + f" ({clip(subject)})" * bool(subject)
    parts = [f"{subject} at {finding.file}:{finding.line}"]
    if finding.run:
        parts.append(f"run {clip(finding.run, _LONGEST_RUN)}")
    if finding.time is not None:
        time = finding.time if isinstance(finding.time, str) else spell(finding.time)
        parts.append(f"time {clip(time)}")
    heading = ", ".join(parts)
    if by_log_order:
        heading += f": {spell(finding.value)} on what {clip(finding.lifeline)} knew"
    elif finding.recorded not in (None, finding.value):
        heading += f": the run recorded {spell(finding.recorded)}"
    return f"{printable(heading)}\n{textwrap.indent(finding.reason, '  ')}"
