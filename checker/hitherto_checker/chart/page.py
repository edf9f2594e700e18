"""The chart as one self-contained page, of checked runs or of a solver's witnesses.

Markup, style, script and data go into one file. Users' text is only ever JSON data, and the
Content Security Policy allows just this style and this script, by their hashes.
"""

import base64
import hashlib
import html
import json
import os
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from importlib import resources
from string import Template
from typing import NamedTuple

from hitherto.guards.compiled import Compiled
from hitherto_checker.chart import limits
from hitherto_checker.chart.annotations import Annotations
from hitherto_checker.chart.data import (
    LISTED,
    Formulas,
    Subject,
    add_witness,
    marks_of,
    rows_by_run,
    run_data,
    shown,
)
from hitherto_checker.checking.evaluation import Evaluation, causal_order, evaluate
from hitherto_checker.checking.findings import Findings
from hitherto_checker.checking.report import Rule
from hitherto_checker.checking.trace import Progress, Trace
from hitherto_checker.readers.inputs import Options, read_inputs
from hitherto_spec.errors import HithertoError
from hitherto_spec.text import counted, printable


@dataclass(frozen=True)
class Exhibit:
    """A witness, as trace lines in causal order. The last is the event in question."""

    title: str
    compiled: Compiled
    lines: Sequence[Mapping[str, object]]
    is_witness: bool = True  # or else just a run
    lists_actions: bool = False  # it is a workflow's, and its actions' results are what it shows


class _Drawn(NamedTuple):
    name: str  # in the page's address
    title: str
    subject: Subject
    events: list[int]
    lists_actions: bool = False


def witness_page(heading: str, notes: Sequence[str], exhibits: Sequence[Exhibit]) -> str:
    """A page that lists `notes`, and has each exhibit as a run that opens on its last event."""
    formulas = {c: Formulas(c.plan) for c in dict.fromkeys(one.compiled for one in exhibits)}
    runs = [_exhibited(exhibit, formulas[exhibit.compiled]) for exhibit in exhibits]
    return _page(heading, notes, (), runs, _ignore)


def check_page(
    evaluation: Evaluation,
    findings: Findings,
    rules: Sequence[Rule],
    annotations: Annotations,
    notes: Sequence[str],
    progress: Progress,
) -> str:
    trace, compiled = evaluation.trace, evaluation.compiled
    rows = rows_by_run(evaluation)
    marks = marks_of(evaluation, findings, rows.values(), progress)
    subject = Subject(evaluation, annotations, marks, Formulas(compiled.plan))
    runs = []
    for run, events in rows.items():
        title = f"run {run}" if run else os.path.basename(trace.file(min(events)))
        runs.append(_Drawn(run, title, subject, events))
    files = [*dict.fromkeys(map(trace.file, range(len(trace))))]
    heading = os.path.basename(files[0]) if len(files) == 1 else counted(len(files), "trace")
    if compiled.file:
        heading += f" against {os.path.basename(compiled.file)}"
    return _page(heading, notes, rules, runs, progress)


def write_page(path: str | os.PathLike[str], html: str) -> None:
    file, data = os.fspath(path), html.encode()
    try:
        with open(file, "wb") as stream:
            stream.write(data)
    except (OSError, ValueError) as error:
        cause = error.strerror if isinstance(error, OSError) else error
        raise HithertoError(f"cannot write the chart: {cause}", file=file) from None


def _ignore(*_: object) -> None:
    pass


def _exhibited(exhibit: Exhibit, formulas: Formulas) -> _Drawn:
    plan, annotations = exhibit.compiled.plan, Annotations()
    trace = Trace(plan)
    for _, events in read_inputs([exhibit.lines], Options(), plan.source.variables, _ignore):
        trace.add("witness", annotations.tap(events), _ignore)
    trace.close()
    evaluation = evaluate(exhibit.compiled, trace, causal_order(trace), _ignore)
    rows = rows_by_run(evaluation)[trace.lanes[-1].run]
    marks = marks_of(evaluation, Findings(evaluation, _ignore), [rows], _ignore)
    if exhibit.is_witness:
        add_witness(marks, evaluation, len(trace) - 1)
    subject = Subject(evaluation, annotations, marks, formulas)
    return _Drawn(exhibit.title, exhibit.title, subject, rows, exhibit.lists_actions)


def _page(
    heading: str,
    notes: Sequence[str],
    rules: Sequence[Rule],
    runs: Sequence[_Drawn],
    progress: Progress,
) -> str:
    """The data is an index and then a line for each run, which is parsed only when it is shown."""
    guards: dict[Formulas, int] = {}
    entries, lines, size = [], [], 0
    for done, (name, title, subject, events, lists_actions) in enumerate(runs):
        progress("charting", done, len(runs))
        data = run_data(subject, events)
        found = Counter((m["name"], m["kind"]) for m in data["marks"] if m["kind"] in LISTED)
        entries.append(
            {
                "name": shown(name),
                "title": shown(title),
                "guards": guards.setdefault(subject.formulas, len(guards)),
                "events": len(events),
                "findings": [(*rule_and_kind, count) for rule_and_kind, count in found.items()],
                "hasCalls": {"tool", "args"}.issubset(data["texts"]),
                "listsActions": lists_actions,
            }
        )
        lines.append(data_line(data))
        size += len(lines[-1])
        limits.refuse_over(limits.PAGE_BYTES, size, "bytes of data")
    index = {
        "notes": [printable(line) for note in notes for line in note.split("\n")],
        "rules": [(shown(rule.name), rule.triggered) for rule in rules],
        "runs": entries,
        "guards": [formulas.data() for formulas in guards],
    }
    return document(printable(heading), [data_line(index), *lines])


# They are joined into one script, so each may use what those before it define.
_SCRIPTS = (
    "dom",
    "run",
    "symbols",
    "drawing",
    "parts",
    "context",
    "details",
    "findings",
    "address",
    "main",
)


def data_line(data: object) -> str:
    """JSON in ASCII, on one line. With no `<`, nothing in it can end its element."""
    return json.dumps(data, separators=(",", ":")).replace("<", "\\u003c")


def document(title: str, data_lines: Iterable[str]) -> str:
    style = _asset("style.css")
    script = "\n".join(_asset(f"{name}.js") for name in _SCRIPTS)
    policy = (
        f"default-src 'none'; script-src {_digest(script)}; style-src {_digest(style)}; "
        "base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'"
    )
    return Template(_asset("page.html")).substitute(
        title=html.escape(title),
        policy=policy,
        style=style,
        script=script,
        data="\n".join(data_lines),
    )


def _asset(name: str) -> str:
    return resources.files("hitherto_checker.chart").joinpath("assets", name).read_text("utf-8")


def _digest(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
