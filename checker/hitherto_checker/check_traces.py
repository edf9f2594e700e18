"""`check`: guards and recorded runs in, a report out."""

import os
from collections.abc import Sequence

from hitherto import Guards
from hitherto.guards.compiled import Compiled
from hitherto_checker.chart.annotations import Annotations
from hitherto_checker.checking.denials import Denials
from hitherto_checker.checking.evaluation import causal_order, evaluate, sequential_order
from hitherto_checker.checking.findings import Findings
from hitherto_checker.checking.mentions import looks_back, paths_read
from hitherto_checker.checking.report import Finding, Report, Undecided
from hitherto_checker.checking.trace import Progress, Trace
from hitherto_checker.checking.warnings import Mismatches
from hitherto_checker.outputs import refuse_overwriting
from hitherto_checker.readers.detection import Format
from hitherto_checker.readers.folders import files_in
from hitherto_checker.readers.inputs import Input, Options, read_inputs
from hitherto_checker.readers.source import Cut, Gap
from hitherto_checker.readers.spans.runs import SpanOptions
from hitherto_checker.readers.timestamps import is_no_count_of_seconds
from hitherto_spec.errors import TraceError
from hitherto_spec.text import clip, counted, printable

_DENIALS_CHARTED = 20


def check(
    guards: Guards | str | os.PathLike[str],
    *traces: Input,
    format: Format | None = None,
    regex: str | None = None,
    delimiter: str | None = None,
    verdicts: bool = False,
    log_order: bool = False,
    html: str | os.PathLike[str] | None = None,
    lifeline: str | None = None,
    late: Sequence[str] = (),
    join_traces: bool = False,
    run: str | None = None,
    lenient: bool = False,
) -> Report:
    """Check recorded runs against `guards`, or against the guard file at that path.

    Each trace is a file, a folder, "-" for standard input, or lines as mappings. The options are
    those of `hitherto check`. Bad input raises `GuardError` or `TraceError`, and a chart that
    cannot be written to `html` raises `HithertoError`. A name or a comparison that seems mistaken
    leaves a check with no violation undecided, unless it is `lenient`.
    """
    loaded = guards if isinstance(guards, Guards) else Guards.load(guards)
    results = (late,) if isinstance(late, str) else tuple(late)
    spans = SpanOptions(lifeline, results, join_traces, run)
    options = Options(format, regex, delimiter, spans)
    return run_check(
        loaded._compiled, traces, options, verdicts, log_order, lambda *_: None, html, lenient
    )


def run_check(
    compiled: Compiled,
    inputs: Sequence[Input],
    options: Options,
    verdicts: bool,
    log_order: bool,
    progress: Progress,
    html: str | os.PathLike[str] | None = None,
    lenient: bool = False,
) -> Report:
    inputs = files_in(inputs)
    if html is not None:
        refuse_overwriting(html, [compiled.file, *inputs])
    warnings: list[str] = []
    trace, annotations = Trace(compiled.plan), Annotations()
    declared, paths = compiled.plan.source.variables, paths_read(compiled.plan)
    denials = Denials(compiled, trace)
    for file, lines in read_inputs(inputs, options, declared, warnings.append, paths):
        events = denials.tap(file, lines)
        trace.add(file, events if html is None else annotations.tap(events), progress)
    trace.close()
    if not trace:
        warnings += [f"it has only {counted(len(denials), 'denied call')}"] * bool(denials)
        raise TraceError("there is no event to check", hint="; ".join(warnings[:3]))
    evaluation = evaluate(compiled, trace, causal_order(trace), progress)
    findings = Findings(evaluation, warnings.append)
    denied = denials.findings(findings, warnings.append)
    not_made = [(before, one) for before, one in denied if not one.recorded]
    warnings += _joined_files(trace)
    mismatches = Mismatches(compiled.plan, trace.vocabulary)
    wrong_unit = _wrong_unit(compiled, trace)
    warnings += wrong_unit + mismatches.warnings(trace.place)
    programs = [compiled.program(lifeline) for lifeline in trace.vocabulary.lifelines]
    asked = any(program.verdicts if verdicts else program.invariants for program in programs)
    if not asked and not findings.decisions:
        mend = 'mark a decision with "decide", write an `invariant`, or ask for --verdicts'
        mend = "every guard is `at` a lifeline that has no event" if verdicts else mend
        raise TraceError(
            "nothing was checked: the run has no decision, and no invariant applies to its events",
            hint="; ".join([*warnings[:3], mend]),
            file=trace.file(0),
        )
    undecided = []
    if not lenient and not findings.violations:
        kinds = (Gap, Cut) if looks_back(compiled.plan) else (Gap,)
        gaps = [str(warning) for warning in warnings if isinstance(warning, kinds)]
        undecided = list(map(printable, gaps + wrong_unit + mismatches.reasons()))
    sequential = evaluate(compiled, trace, sequential_order(trace), progress) if log_order else None
    rules = findings.rules([one for _, one in not_made])
    if html is not None:
        from hitherto_checker.chart import page  # slow to load, and seldom wanted

        notes = [f"undecided: {reason}" for reason in undecided]
        notes += [f"warning: {w}" for w in map(printable, warnings) if w not in undecided]
        notes += _noted([one for _, one in not_made])
        chart = page.check_page(evaluation, findings, rules, annotations, notes, progress)
        page.write_page(html, chart)
    return Report(
        result="violated" if findings.violations else "undecided" if undecided else "holds",
        undecided=undecided,
        runs=trace.runs,
        events=len(trace),
        rules=rules,
        violations=Undecided(undecided) if undecided else findings.violations,
        violating_runs=findings.violating_runs,
        decisions=findings.decisions,
        denials=[one for _, one in denied],
        blocked=findings.blocked(not_made),
        log_order=findings.differing(sequential),
        verdicts=findings.verdicts() if verdicts else [],
        warnings=[printable(str(warning)) for warning in warnings],  # JSON takes no subclass
    )


def _noted(denials: Sequence[Finding]) -> list[str]:
    """They are no events, so the chart has no row for them."""
    notes = [
        printable(f"blocked: a call of `{clip(one.event)}` at {one.file}:{one.line}")
        for one in denials[:_DENIALS_CHARTED]
    ]
    more = len(denials) - len(notes)
    return notes + [f"blocked: {counted(more, 'more call')}"] * bool(more)


def _wrong_unit(compiled: Compiled, trace: Trace) -> list[str]:
    """Milliseconds read as seconds would let every window and budget lapse at once."""
    if not compiled.plan.has_cells:
        return []
    for lane in trace.distinct_lanes:
        time = trace.unpack(lane.last)[1] if compiled.plan.is_timed(lane.lifeline) else None
        if is_no_count_of_seconds(time):
            return [
                f"{trace.place(lane.last)}: `time` is read as seconds, and {time} is thousands of "
                "years away; give seconds, or ISO 8601 text"
            ]
    return []


def _joined_files(trace: Trace) -> list[str]:
    """Separate recordings, given together, would lend each other their pasts."""
    for event in trace.continuations():
        if not trace.lanes[event].run:
            before = trace.previous[event]
            return [
                f"{trace.place(event)}: {trace.name(event)} continues from {trace.file(before)}; "
                "if these are separate recordings, give each its own `run`"
            ]
    return []
