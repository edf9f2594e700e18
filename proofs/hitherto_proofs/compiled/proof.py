"""The claims about the code that is generated for a guard file, proved for one role at a time."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import count

from hitherto import Guards
from hitherto.guards.compiled import Compiled
from hitherto_proofs.claims import Claim, Progress, Status
from hitherto_proofs.compiled.conditions import StepConditions, merge_obligations
from hitherto_proofs.compiled.event import Event
from hitherto_proofs.compiled.layout import (
    Layout,
    Misplaced,
    Subformula,
    Subformulas,
    claimed_layout,
)
from hitherto_proofs.compiled.obligations import Finding, Prover, Topic
from hitherto_proofs.compiled.python_model import Unmodelled
from hitherto_proofs.compiled.samples import SAMPLES
from hitherto_spec.guards.fragment import first_beyond
from hitherto_spec.guards.printer import show_lifeline
from hitherto_spec.values import UNDEFINED

_MOST_FINDINGS = 8  # for one claim
_ONLY_TESTED = "Collections, kept values and time are tested, and not proved."


def claims(guards: Guards, progress: Progress) -> list[Claim]:
    # One function evaluates all of a lifeline's guards, so nothing is claimed of a part of it.
    if (reason := first_beyond(guards._compiled.plan.source)) is not None:
        words = f"{reason}. {_ONLY_TESTED}"
        return [_claim("these guards", one, [Finding(one, "unknown", words)]) for one in Topic]
    return _claims("these guards", {"": guards}, progress)


def claims_on_samples(progress: Progress) -> list[Claim]:
    files = {f"in the sample `{name}`, ": Guards.parse(text) for name, text in SAMPLES.items()}
    found = _claims(f"{len(files)} sample guard files", files, progress)
    return [replace(one, statement=f"{one.statement} {_ONLY_TESTED}") for one in found]


def _claims(subject: str, files: Mapping[str, Guards], progress: Progress) -> list[Claim]:
    work = []
    for prefix, guards in files.items():
        compiled = guards._compiled
        subformulas = Subformulas(compiled.plan.source)
        for lifeline, name in lifelines(compiled, subformulas).items():
            work.append((f"{prefix}on {name}", compiled, subformulas, lifeline))
    found: list[Finding] = []
    for done, (where, compiled, subformulas, lifeline) in enumerate(work, 1):
        progress("proving the generated code, role", done, len(work))
        for finding in findings(compiled, subformulas, lifeline):
            found.append(replace(finding, words=f"{where}: {finding.words}"))
    return [_claim(subject, topic, [f for f in found if f.topic is topic]) for topic in Topic]


def _claim(subject: str, topic: Topic, found: list[Finding]) -> Claim:
    failures = [finding for finding in found if finding.status == "failed"]
    status: Status = "failed" if failures else "unknown" if found else "proved"
    lines = [finding.words for finding in failures or found]
    if len(lines) > _MOST_FINDINGS:
        lines[_MOST_FINDINGS:] = [f"and {len(lines) - _MOST_FINDINGS:,} more"]
    statement = f"In the code generated for {subject}, {topic.value}."
    return Claim(f"code_{topic.name.lower()}", statement, "Z3", status, "\n".join(lines))


_IDENTITY = "identity"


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
    except Unmodelled as error:
        others = (topic for topic in Topic if topic is not Topic.STARTS_BLANK)
        yield from (Finding(topic, "unknown", str(error)) for topic in others)
        return
    steps = StepConditions(event, program, subformulas)
    obligations = [*merge_obligations(event), *steps.obligations()]
    yield from Prover(event.terms).findings(obligations)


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
    start = compiled.start(lifeline, _IDENTITY)
    for (name, wanted), actual in zip(expected.items(), start, strict=True):
        if repr(actual) != repr(wanted):  # `==` would take 0 for False
            yield Finding(Topic.STARTS_BLANK, "failed", f"the first state is wrong in {name}")
