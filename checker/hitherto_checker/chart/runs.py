"""One evaluated run as data for the page. assets/run.js reads it."""

import base64
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from hitherto_checker.chart import limits
from hitherto_checker.chart.annotations import Annotations, value_text
from hitherto_checker.chart.formulas import Formulas
from hitherto_checker.chart.marks import Marks
from hitherto_checker.checking.evaluation import Evaluation
from hitherto_checker.checking.trace import NONE, senders_of
from hitherto_spec.text import clip, printable
from hitherto_spec.values import spell

_DIGITS = bytes.maketrans(b"\0\1", b"01")


@dataclass(frozen=True)
class Subject:
    """An evaluated trace, with all else that its chart shows."""

    evaluation: Evaluation
    annotations: Annotations
    marks: Marks
    formulas: Formulas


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
    # A label is quoted where an atom reads it, as any other string is.
    labels = dict.fromkeys(trace.labels[e] for e in events)
    quoted = [(texts[label], texts[spell(label)]) for label in labels]
    return columns | {
        "quoted": quoted,
        "lifelines": [_shown(lifeline) for lifeline in lanes],
        "roles": [subject.formulas.role(lifeline) for lifeline in lanes],
        "watched": [lanes.get(name, NONE) for name in subject.evaluation.compiled.plan.watched],
        "lost": [(rows[event], lanes[to]) for event, to in _lost(subject, events)],
        "marks": [
            mark._asdict() | {"row": row, "name": _shown(mark.name)}
            for row, event in enumerate(events)
            for mark in subject.marks.get(event, ())
        ],
        "tables": [_bits(table) for table in tables],
        "texts": [_shown(str(text)) for text in texts],
    }


def _shown(text: str) -> str:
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
