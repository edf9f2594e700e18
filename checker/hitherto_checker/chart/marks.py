"""What stands out on a chart: violations, decisions, and a witness's event in question."""

from collections.abc import Iterator
from itertools import islice
from typing import Literal, NamedTuple, TypeAlias

from hitherto_checker.chart import limits
from hitherto_checker.checking.evaluation import Evaluation
from hitherto_checker.checking.evidence import RunArguer
from hitherto_checker.checking.findings import Findings
from hitherto_checker.checking.trace import Progress

Kind: TypeAlias = Literal["violation", "blocked", "witness", "allowed", "unchecked"]

LISTED: tuple[Kind, ...] = ("violation", "blocked", "witness")

_MOST_ARGUED_AT_A_WITNESS = 4


class Mark(NamedTuple):
    kind: Kind
    name: str
    recorded: bool | None = None
    reason: str = ""


Marks: TypeAlias = dict[int, list[Mark]]  # by event


def marks_of(evaluation: Evaluation, findings: Findings, progress: Progress) -> Marks:
    arguer = RunArguer(evaluation)
    marks: Marks = {}
    argued = 0
    for count, (event, mark) in enumerate(_unargued(evaluation, findings), 1):
        limits.refuse_over(limits.MARKS, count, "violations and decisions")
        if mark.kind in LISTED and argued < limits.REASONS:
            mark = mark._replace(reason=arguer.explain(mark.name, event)[0])
            argued += 1
            progress("explaining", argued, None)
        marks.setdefault(event, []).append(mark)
    return marks


def add_witness(marks: Marks, evaluation: Evaluation, event: int) -> None:
    here, arguer = marks.setdefault(event, []), RunArguer(evaluation)
    argued = {mark.name for mark in here if mark.reason}
    names = (name for name in evaluation.verdicts(event) if name not in argued)
    reasons = [arguer.explain(name, event)[0] for name in islice(names, _MOST_ARGUED_AT_A_WITNESS)]
    here.append(Mark("witness", "", reason="\n".join(reasons)))


def _unargued(evaluation: Evaluation, findings: Findings) -> Iterator[tuple[int, Mark]]:
    """Violations come first, so that they are the last to go without a reason."""
    for event, name, _, recorded in findings.bare_violations():
        yield event, Mark("violation", name, recorded)
    trace = evaluation.trace
    for event, (name, recorded) in zip(trace.decided, trace.decisions, strict=True):
        slot = evaluation.compiled.program(trace.lanes[event].lifeline).verdicts.get(name)
        if slot is None:
            yield event, Mark("unchecked", name, recorded)
        elif recorded in (None, value := bool(evaluation.truths[event][slot])):
            yield event, Mark("allowed" if value else "blocked", name, recorded)
