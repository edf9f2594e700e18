"""An evaluated trace as the JSON data of a page. assets/run.js reads it.

Each run's events are put in rows, causes first. The guards are listed once, each distinct
subformula by its number, and `Marks` has what stands out: violations, decisions, and a witness's
event in question. The page gets every truth from here, and evaluates no formula.
"""

import base64
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from heapq import nsmallest
from itertools import chain, islice
from typing import Any, Literal, NamedTuple, TypeAlias, assert_never

from hitherto.guards.plan import Plan
from hitherto_checker.chart import limits
from hitherto_checker.chart.annotations import Annotations, value_text
from hitherto_checker.chart.kept import KeptChanges
from hitherto_checker.checking.evaluation import Evaluation
from hitherto_checker.checking.explanation import TraceExplainer
from hitherto_checker.checking.findings import Findings
from hitherto_checker.checking.trace import NONE, Progress, senders_of
from hitherto_spec.guards import syntax
from hitherto_spec.guards.printer import show_formula, show_term
from hitherto_spec.text import clip, printable
from hitherto_spec.values import prefixes, spell


def rows_by_run(evaluation: Evaluation) -> dict[str, list[int]]:
    """Each run's events, every one after its causes. A file that has them so keeps its order."""
    trace = evaluation.trace
    limits.refuse_over(limits.RUNS, trace.runs, "runs")
    runs: dict[str, list[int]] = {}
    shuffled = set()
    for event, lane in enumerate(trace.lanes):
        runs.setdefault(lane.run, []).append(event)
        if any(sender > event for sender in senders_of(trace.senders[event])):
            shuffled.add(lane.run)
    limits.refuse_over(limits.EVENTS_IN_A_RUN, max(map(len, runs.values())), "events in one run")
    if shuffled:
        depths = _depths(evaluation)
        for run in shuffled:
            runs[run].sort(key=depths.__getitem__)
    return runs


def _depths(evaluation: Evaluation) -> list[int]:
    """Lamport clocks. Sorting by them interleaves the lifelines, which keeps messages short."""
    trace = evaluation.trace
    depths = [0] * len(trace)
    for event in evaluation.order.events:
        causes = (trace.previous[event], *senders_of(trace.senders[event]))
        depths[event] = 1 + max((depths[cause] for cause in causes if cause != NONE), default=0)
    # An event that receives nothing can wait until just before its first effect.
    deadlines: dict[int, int] = {}
    for event in reversed(evaluation.order.events):
        senders = senders_of(trace.senders[event])
        if not senders:
            depths[event] = deadlines.get(event, depths[event])
        for cause in (trace.previous[event], *senders):
            deadlines[cause] = min(deadlines.get(cause, len(trace)), depths[event] - 1)
    return depths


class Formulas:
    """The page refers to lifelines, paths and roles by their places here, never by name."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._paths: dict[str, int] = {}
        self._roles: dict[str | None, int] = {}
        self._names = {part: name for name, part in reversed(plan.names.items())}
        self._parts = [self._part(number) for number in range(len(plan.parts))]
        # For each variable, the paths that may lead into it: place, keys, and longer prefixes.
        self.through: dict[str, list[tuple[int, list[str], list[str]]]] = {}
        for path, place in self._paths.items():
            longer: list[str] = []
            for name, keys in prefixes(path):
                self.through.setdefault(name, []).append((place, keys, longer))
                longer = [*longer, name]

    def role(self, lifeline: str) -> int:
        return self._roles.setdefault(self._plan.role(lifeline), len(self._roles))

    def data(self) -> dict[str, Any]:
        """Take this after the runs, which add the roles."""
        plan = self._plan
        return {
            "parts": self._parts,
            "watched": [printable(lifeline) for lifeline in plan.watched],
            "roles": [
                {
                    "parts": plan.needed(role),
                    "asked": [
                        {"name": name, "keyword": definition.keyword, "part": plan.names[name]}
                        for name, definition in plan.asked.items()
                        if definition.is_asked_on(role)
                    ],
                }
                for role in self._roles
            ],
        }

    def _part(self, number: int) -> dict[str, Any]:
        formula, operands = self._plan.parts[number]
        text = clip(show_formula(formula, self._plan.source), limits.FORMULA_CHARACTERS)
        part: dict[str, Any] = {"text": text, "operands": operands}
        if number in self._names:
            part["name"] = self._names[number]
        elif number in self._plan.calls:
            call = show_formula(self._plan.calls[number], self._plan.source)
            part["name"] = clip(call, limits.FORMULA_CHARACTERS)
        if isinstance(formula, syntax.At):
            part |= {"word": "at", "watched": self._plan.watched[formula.lifeline].slot}
        elif isinstance(formula, syntax.Connective | syntax.Windowed):
            part["word"] = syntax.operator_of(formula).word
        elif isinstance(formula, syntax.Leaf):
            part["reads"] = [self._term(term) for term in dict.fromkeys(syntax.readings(formula))]
            part["reads"] += map(self._kept, dict.fromkeys(syntax.kept_readings(formula)))
            part["operands"] = list(dict.fromkeys(self._plan.embedded.get(number, ())))
        else:
            assert_never(formula)
        return part

    def _kept(self, term: syntax.KeptTerm) -> dict[str, Any]:
        keep = self._plan.source.kept[term.name]
        text = clip(show_term(term), limits.FORMULA_CHARACTERS)
        reading: dict[str, Any] = {
            "text": text,
            "kept": shown(keep.name),
            "isTable": keep.is_table,
        }
        if isinstance(term, syntax.RemoteKept):
            reading["watched"] = self._plan.watched[term.lifeline].slot
        return reading | {"isOld": isinstance(term, syntax.Old)}

    def _term(self, term: syntax.Local | syntax.Remote) -> dict[str, Any]:
        text = show_term(term, self._plan.source.definitions)
        reading: dict[str, Any] = {"text": clip(text, limits.FORMULA_CHARACTERS)}
        if isinstance(term, syntax.Remote):
            reading["watched"] = self._plan.watched[term.lifeline].slot
            term = term.term
        if isinstance(term, syntax.Variable):
            reading["path"] = self._paths.setdefault(term.path, len(self._paths))
        elif not isinstance(term, syntax.Label):
            assert_never(term)
        return reading


Kind: TypeAlias = Literal["violation", "blocked", "witness", "allowed", "unchecked"]

LISTED: tuple[Kind, ...] = ("violation", "blocked", "witness")

_MOST_EXPLAINED_AT_A_WITNESS = 4


class Mark(NamedTuple):
    kind: Kind
    name: str
    recorded: bool | None = None
    reason: str = ""


Marks: TypeAlias = dict[int, list[Mark]]  # by event


def marks_of(
    evaluation: Evaluation, findings: Findings, runs: Iterable[list[int]], progress: Progress
) -> Marks:
    """`runs` has the events in the order of the page."""
    marks: Marks = {}
    for count, (event, mark) in enumerate(_unexplained(evaluation, findings), 1):
        limits.refuse_over(limits.MARKS, count, "violations and decisions")
        marks.setdefault(event, []).append(mark)
    explainer, chosen = TraceExplainer(evaluation), _worth_a_reason(marks, runs)
    for done, (event, place) in enumerate(sorted(chosen)):
        progress("explaining", done, len(chosen))
        mark = marks[event][place]
        marks[event][place] = mark._replace(reason=explainer.explain(mark.name, event)[0])
    return marks


def _worth_a_reason(marks: Marks, runs: Iterable[list[int]]) -> list[tuple[int, int]]:
    """Each as its event, and its place among the marks there.

    Rules take turns, so that a noisy one crowds out no other. Each has its first, even past the
    limit, and violations have the rest before blocked decisions do.
    """
    met: Counter[tuple[Kind, str]] = Counter()
    ranked = []
    for event in chain.from_iterable(runs):
        for place, (kind, name, _, _) in enumerate(marks.get(event, ())):
            if kind in LISTED and (turn := met[kind, name]) < limits.REASONS:
                met[kind, name] += 1
                ranked.append((turn > 0, kind != "violation", turn, event, place))
    return [(event, place) for *_, event, place in nsmallest(max(limits.REASONS, len(met)), ranked)]


def add_witness(marks: Marks, evaluation: Evaluation, event: int) -> None:
    here, explainer = marks.setdefault(event, []), TraceExplainer(evaluation)
    explained = {mark.name for mark in here if mark.reason}
    names = (name for name in evaluation.verdicts(event) if name not in explained)
    reasons = [
        explainer.explain(name, event)[0] for name in islice(names, _MOST_EXPLAINED_AT_A_WITNESS)
    ]
    here.append(Mark("witness", "", reason="\n".join(reasons)))


def _unexplained(evaluation: Evaluation, findings: Findings) -> Iterator[tuple[int, Mark]]:
    for event, name, _, recorded in findings.bare_violations():
        yield event, Mark("violation", name, recorded)
    trace = evaluation.trace
    for event, (name, recorded) in zip(trace.decided, trace.decisions, strict=True):
        slot = evaluation.compiled.program(trace.lanes[event].lifeline).verdicts.get(name)
        if slot is None:
            yield event, Mark("unchecked", name, recorded)
        elif recorded in (None, value := bool(evaluation.truths[event][slot])):
            yield event, Mark("allowed" if value else "blocked", name, recorded)


_DIGITS = bytes.maketrans(b"\0\1", b"01")


@dataclass(frozen=True)
class Subject:
    """An evaluated trace, with all else that its chart shows."""

    evaluation: Evaluation
    annotations: Annotations
    marks: Marks
    formulas: Formulas

    @cached_property
    def kept(self) -> KeptChanges:
        return KeptChanges(self.evaluation)


class _Texts(dict[str | None, int]):
    """Gives each distinct text a number, and NONE to the lack of one."""

    def __missing__(self, text: str | None) -> int:
        return NONE if text is None else self.setdefault(text, len(self))


def run_data(subject: Subject, events: list[int]) -> dict[str, Any]:
    """Columns with an item for each row. A text is a number in `texts`, and an event is a row."""
    trace, truths, notes = subject.evaluation.trace, subject.evaluation.truths, subject.annotations
    rows = {event: row for row, event in enumerate(events)}
    lanes, texts = _lanes(subject, events), _Texts()
    tables = {table: n for n, table in enumerate(dict.fromkeys(truths[e] for e in events))}
    columns = {
        "lane": [lanes[trace.lanes[e].lifeline] for e in events],
        "label": [texts[trace.labels[e]] for e in events],
        "file": [texts[trace.file(e)] for e in events],
        "line": [trace.lines[e] for e in events],
        "chatMessage": [trace.chat_messages[e] for e in events],
        "time": [texts[notes.times.get(e)] for e in events],
        "senders": [
            [*dict.fromkeys(rows[s] for s in senders_of(trace.senders[e]))] for e in events
        ],
        "sets": [
            [(texts[name], texts[text]) for name, text in notes.assignments[e]] for e in events
        ],
        "reads": [[(path, texts[text]) for path, text in new] for new in _reads(subject, events)],
        "table": [tables[truths[e]] for e in events],
    }
    if subject.evaluation.compiled.plan.has_cells:
        columns |= _kept_columns(subject.kept, events, texts)
    # A label is quoted where an atom reads it, as any other string is.
    labels = dict.fromkeys(trace.labels[e] for e in events)
    quoted = [(texts[label], texts[spell(label)]) for label in labels]
    return columns | {
        "quoted": quoted,
        "lifelines": [shown(lifeline) for lifeline in lanes],
        "roles": [subject.formulas.role(lifeline) for lifeline in lanes],
        "watched": [lanes.get(name, NONE) for name in subject.evaluation.compiled.plan.watched],
        "lost": [(rows[event], lanes[to]) for event, to in _lost(subject, events)],
        "marks": [
            mark._asdict() | {"row": row, "name": shown(mark.name)}
            for row, event in enumerate(events)
            for mark in subject.marks.get(event, ())
        ],
        "tables": [_bits(table) for table in tables],
        "texts": [shown(str(text)) for text in texts],
    }


def _kept_columns(kept: KeptChanges, events: list[int], texts: _Texts) -> dict[str, Any]:
    """A key is told from others by its number, since its text may be cut short."""
    changes, nows = [], []
    for event in events:
        changes.append(
            [(texts[c.name], texts[c.key], texts[c.value], c.is_written) for c in kept.at(event)]
        )
        nows.append(NONE if (now := kept.now(event)) is None else texts[value_text(now)])
    return {"changes": changes, "now": nows}


def shown(text: str) -> str:
    return printable(clip(text, limits.VALUE_CHARACTERS))


def _bits(table: bytes) -> str:
    """A byte for each truth as a bit for each, high bit first, in base64."""
    size = len(table) // 8 + 1
    number = int(table.translate(_DIGITS).ljust(8 * size, b"0"), 2)
    return base64.b64encode(number.to_bytes(size)).decode()


def _lanes(subject: Subject, events: list[int]) -> dict[str, int]:
    """Lifelines as declared, or else as they appear. One that is only sent to is drawn too."""
    trace, addressees = subject.evaluation.trace, subject.annotations.addressees
    met = dict.fromkeys(trace.lanes[event].lifeline for event in sorted(events))
    met |= dict.fromkeys(to for event in events for to in addressees.get(event, ()))
    limits.refuse_over(limits.LIFELINES_IN_A_RUN, len(met), "lifelines in one run")
    declared = [name for name in subject.evaluation.compiled.plan.lifelines if name in met]
    return {name: lane for lane, name in enumerate(dict.fromkeys([*declared, *met]))}


def _lost(subject: Subject, events: list[int]) -> Iterator[tuple[int, str]]:
    """Each send, with each lifeline that it is addressed to and never reaches."""
    trace = subject.evaluation.trace
    arrived = {(s, trace.lanes[e].lifeline) for e in events for s in senders_of(trace.senders[e])}
    for event in events:
        for to in dict.fromkeys(subject.annotations.addressees.get(event, ())):
            if (event, to) not in arrived:
                yield event, to


def _reads(subject: Subject, events: list[int]) -> Iterator[list[tuple[int, str | None]]]:
    """For each event, the paths in the guards that it gives a new value, or leaves with none."""
    trace, through = subject.evaluation.trace, subject.formulas.through
    ever_set: dict[str, set[str]] = {}
    for event in events:
        values = trace.unpack(event)[0] or {}
        names = ever_set.setdefault(trace.lanes[event].lifeline, set())
        names.update(values)
        yield [
            (path, value_text(value, keys))
            for name, value in values.items()
            for path, keys, longer in through.get(name, ())
            if names.isdisjoint(longer)
        ]
