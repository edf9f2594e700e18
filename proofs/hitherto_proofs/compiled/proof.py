"""The claims about the code that is generated for a guard file, proved for one role at a time."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import count

from immutables import Map

from hitherto import Guards
from hitherto.guards import windows
from hitherto.guards.compiled import Compiled
from hitherto_proofs.claims import Claim, Progress, Status
from hitherto_proofs.compiled.conditions import StepConditions, merge_obligations
from hitherto_proofs.compiled.event import Event
from hitherto_proofs.compiled.layout import (
    Cell,
    Layout,
    Misplaced,
    Subformula,
    Subformulas,
    claimed_layout,
)
from hitherto_proofs.compiled.obligations import OF_POLICIES, Finding, Prover, Topic
from hitherto_proofs.compiled.python_model import Unmodelled
from hitherto_proofs.compiled.samples import SAMPLES
from hitherto_proofs.compiled.trimming import unsent
from hitherto_spec.guards import syntax
from hitherto_spec.guards.printer import show_lifeline
from hitherto_spec.guards.walking import file_features
from hitherto_spec.values import UNDEFINED

_MOST_FINDINGS = 8  # for one claim


def claims(guards: Guards, progress: Progress) -> list[Claim]:
    return _claims("these guards", {"": guards}, progress)


def claims_on_samples(progress: Progress) -> list[Claim]:
    files = {f"in the sample `{name}`, ": Guards.parse(text) for name, text in SAMPLES.items()}
    return _claims(f"{len(files)} sample guard files", files, progress)


def _claims(subject: str, files: Mapping[str, Guards], progress: Progress) -> list[Claim]:
    work = []
    found: list[Finding] = []
    topics = set(Topic) - OF_POLICIES
    for prefix, guards in files.items():
        compiled = guards._compiled
        subformulas = Subformulas(compiled.plan.source)
        if file_features(subformulas.file):
            topics |= OF_POLICIES
        for complaint in unsent(compiled.plan):
            found.append(Finding(Topic.SENDS_WHAT_IS_READ, "failed", f"{prefix}{complaint}"))
        for lifeline, name in lifelines(compiled, subformulas).items():
            work.append((f"{prefix}on {name}", compiled, subformulas, lifeline))
    for done, (where, compiled, subformulas, lifeline) in enumerate(work, 1):
        progress("proving the generated code, role", done, len(work))
        for finding in findings(compiled, subformulas, lifeline):
            found.append(replace(finding, words=f"{where}: {finding.words}"))
    if not any(finding.topic in topics for finding in found):
        topics.update(finding.topic for finding in found)  # or else all would seem to be proved
    claimed = [topic for topic in Topic if topic in topics]
    return [_claim(subject, topic, [f for f in found if f.topic is topic]) for topic in claimed]


def _claim(subject: str, topic: Topic, found: list[Finding]) -> Claim:
    failures = [finding for finding in found if finding.status == "failed"]
    status: Status = "failed" if failures else "unknown" if found else "proved"
    lines = [finding.words for finding in failures or found]
    if len(lines) > _MOST_FINDINGS:
        lines[_MOST_FINDINGS:] = [f"and {len(lines) - _MOST_FINDINGS:,} more"]
    statement = f"In the code generated for {subject}, {topic.value}."
    return Claim(f"code_{topic.name.lower()}", statement, "Z3", status, "\n".join(lines))


_IDENTITY = "identity"
_OF_THE_STEP = [t for t in Topic if t not in (Topic.STARTS_BLANK, Topic.SENDS_WHAT_IS_READ)]


def lifelines(compiled: Compiled, subformulas: Subformulas) -> dict[str, str]:
    """Each lifeline that the guards name, and one that stands for the rest, with words for it."""
    named = dict.fromkeys([*subformulas.lifelines, *compiled.plan.watched])
    declared = subformulas.file.lifelines
    stranger = next(x for n in count() if (x := f"other{n}") not in named and x not in declared)
    shared = compiled.program(stranger)
    named |= dict.fromkeys(name for name in declared if compiled.program(name) is not shared)
    return {name: show_lifeline(name) for name in named} | {stranger: "any other lifeline"}


def findings(compiled: Compiled, subformulas: Subformulas, lifeline: str) -> Iterator[Finding]:
    program = compiled.program(lifeline)
    try:
        layout = claimed_layout(compiled.plan, program, subformulas)
    except Misplaced as error:
        yield from (Finding(topic, "failed", str(error)) for topic in Topic)
        return
    yield from _start(compiled, layout, lifeline)
    try:
        event = Event(program, layout, lifeline)
        steps = StepConditions(event, program, subformulas)
        obligations = [*merge_obligations(event), *steps.obligations()]
    except Unmodelled as error:
        yield from (Finding(topic, "unknown", str(error)) for topic in _OF_THE_STEP)
        return
    if (prover := Prover(event.terms)).is_consistent():
        yield from prover.findings(obligations)
    else:
        doubt = "Z3 could not rule out that the assumptions contradict each other"
        yield from (Finding(topic, "unknown", doubt) for topic in _OF_THE_STEP)


def _start(compiled: Compiled, layout: Layout, lifeline: str) -> Iterator[Finding]:
    """The first state is one value, so it is simply compared."""
    records = [
        (
            *(0, _IDENTITY if name == lifeline else ""),
            *(False if isinstance(item, Subformula) else UNDEFINED for item in items),
        )
        for name, items in layout.records.items()
    ]
    expected = {
        "the records and bits": (*records, *[False] * len(layout.bits)),
        "the count of events": 0,
        "the label": "",
        "the variables": (UNDEFINED,) * len(layout.variables),
        "the parts' truths": (False,) * len(layout.truths),
        "the mark that all invariants hold": True,
    }
    if layout.cells is not None:
        cells = tuple(_blank(cell, layout) for cell in layout.cells)
        expected |= {"the cells": cells, "the memos": (), "the time": None}
    start = compiled.start(lifeline, _IDENTITY)
    for (name, wanted), actual in zip(expected.items(), start, strict=True):
        if repr(actual) != repr(wanted):  # `==` would take 0 for False
            yield Finding(Topic.STARTS_BLANK, "failed", f"the first state is wrong in {name}")


def _blank(cell: Cell, layout: Layout) -> object:
    if isinstance(cell, syntax.Kept) and layout.kept[cell.name].within is not None:
        return windows.Window(Map(), 0, 0, 0, Map(), ())
    return Map() if isinstance(cell, syntax.Kept | syntax.Old) else UNDEFINED
