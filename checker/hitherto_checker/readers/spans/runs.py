"""From spans to events: a run for each conversation or trace, and an event for each moment.

An edge between moments of different lifelines becomes a message.
"""

import functools
import time
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any

from hitherto_checker.readers.embedded import value_in
from hitherto_checker.readers.source import Located, Warn
from hitherto_checker.readers.spans import warnings
from hitherto_checker.readers.spans.grouping import BY_TRACE, runs_of
from hitherto_checker.readers.spans.moments import Graph, Moment, arrange
from hitherto_checker.readers.spans.records import Heading, Record, Span
from hitherto_checker.readers.spans.span_tree import SpanTree
from hitherto_checker.readers.spans.tools import ASKED
from hitherto_checker.readers.spans.warnings import Warnings
from hitherto_spec.errors import TraceError
from hitherto_spec.events import Event, MessageId
from hitherto_spec.text import clip, did_you_mean
from hitherto_spec.values import UNDEFINED, look_up, prefixes

# What each moment sets

_OWN = "span.attributes."
_FIELDS = ("name", "id", "kind", "service", "phase", "status", "attributes")
_RESERVED = frozenset({"span", *(f"span.{name}" for name in _FIELDS)})


class Variables:
    """For one run. `paths` are those that the guards read, and `late` are set only at an end."""

    def __init__(self, paths: Collection[str], late: Collection[str], noted: Warnings) -> None:
        self._read = {name for path in paths for name, _ in prefixes(path)} - _RESERVED
        self._own = sorted(path.removeprefix(_OWN) for path in paths if path.startswith(_OWN))
        self._late = late
        self._noted = noted
        self._had: dict[tuple[str, str], set[str]] = {}  # by lifeline and label

    def at(self, moment: Moment) -> dict[str, Any]:
        span, phase, mark = moment.owner.span, moment.phase, moment.mark
        own = span.attributes
        if mark is not None:
            values = dict(mark.attributes)
            self._watch(moment, mark.name, values)
        elif phase in ("start", "end"):
            around = span.process.attributes
            values = {name: around[name] for name in self._read if name in around} | own
            if phase == "start":
                self._watch(moment, span.name, values)
                for name in self._late:
                    values.pop(name, None)
            values = self._of_call(moment) | values
        else:
            values = {}
        if not _RESERVED.isdisjoint(values):
            values = {name: value for name, value in values.items() if name not in _RESERVED}
        values["span"] = {
            "name": span.name,
            "id": span.id,
            "kind": span.kind,
            "service": span.process.service,
            "phase": phase,
        }
        if phase == "end":
            values["span"]["status"] = span.status
        if self._own:
            own = {name: own[name] for name in self._own_names(own, phase == "end")}
            values["span"]["attributes"] = self._nested(
                span, own | mark.attributes if mark else own
            )
        return values

    def _of_call(self, moment: Moment) -> dict[str, Any]:
        span, call = moment.owner.span, moment.owner.call
        if call is None:
            return {}
        values = {"tool": call.tool, "args": call.args}
        if moment.phase == "end":
            failed = span.status == "error"
            values |= {"result": call.result, "result_json": call.result_json, "failed": failed}
        elif not call.is_by_name and "args" in self._read:
            self._noted.note(warnings.NO_ARGUMENTS, span)
        return values

    def _own_names(self, attributes: dict[str, Any], ended: bool) -> list[str]:
        names = (name for path in self._own for name, _ in prefixes(path))
        return [name for name in names if name in attributes and (ended or name not in self._late)]

    def _nested(self, span: Span, attributes: dict[str, Any]) -> dict[str, Any]:
        """Only a variable's name can hold dots, so here each dot becomes a level."""
        nested: dict[str, Any] = {}
        for path in self._own:
            if (value := look_up(attributes, path)) is UNDEFINED:
                continue
            holder, (*outer, last) = nested, path.split(".")
            for key in outer:
                if not isinstance(inner := holder.get(key, {}), dict):
                    complaint = f"`{_OWN}{clip(path)}` and a start of that path cannot both be read"
                    raise span.error(complaint, f"read `{clip(path)}` as a variable")
                holder[key] = holder = dict(inner)
            holder[last] = value
        return nested

    def _watch(self, moment: Moment, label: str, values: dict[str, Any]) -> None:
        """A second test that died before it set `status` must not pass for the first in silence."""
        had = self._had.setdefault((moment.owner.lifeline, label), set())
        for name in sorted(had.difference(values) if had else ()):
            self._noted.note(warnings.stale(name), moment.owner.span)
        had.update(name for name in self._read if name in values)


# The runs

AGENT_NAMES = ("gen_ai.agent.name", "agent.name")
DECIDE, RESULT = "hitherto.decide", "hitherto.result"


@dataclass(frozen=True)
class SpanOptions:
    lifeline: str | None = None
    late: tuple[str, ...] = ()
    join_traces: bool = False
    run: str | None = None


def events_of(
    records: list[Record], options: SpanOptions, paths: Collection[str], prefix: str, warn: Warn
) -> Iterator[tuple[str, Located]]:
    """Each event with its file, after its causes. `paths` are those that the guards read."""
    if not (spans := _with_headings(records)):
        return
    _refuse_unknown_names(spans, options)
    _open_texts(spans, paths)
    naming = AGENT_NAMES if options.lifeline is None else (options.lifeline,)
    noted = Warnings()
    for span in spans:
        if span.truncated:
            noted.note(warnings.TRUNCATED, span)
    for run in runs_of(spans, options.run, options.join_traces, noted):
        graph = Graph(SpanTree(run.spans), naming, noted, run.is_conversation)
        asking = next((span for span in run.spans if ASKED in span.attributes), None)
        if asking and not any(moment.owner.call for moment in graph.moments):
            noted.note(warnings.NO_TOOL_SPAN, asking)
        yield from _events(prefix + run.name, graph, Variables(paths, options.late, noted), noted)
    noted.report(warn)


def _with_headings(records: list[Record]) -> list[Span]:
    headings: dict[str, dict[str, Any]] = defaultdict(dict)
    for record in records:
        if isinstance(record, Heading):
            headings[record.trace] |= record.attributes
    spans = [record for record in records if isinstance(record, Span)]
    for span in spans:
        if span.trace in headings:
            span.attributes = headings[span.trace] | span.attributes
    return spans


def _open_texts(spans: list[Span], paths: Collection[str]) -> None:
    """Where guards read a field of an attribute, JSON text stands for the object that it spells."""
    starts = (prefixes(path.removeprefix(_OWN)) for path in paths)
    entered = {name for of_path in starts for name, keys in of_path if keys}
    for span in spans if entered else ():
        for attributes in (span.attributes, *(mark.attributes for mark in span.marks)):
            for name in entered:
                text = attributes.get(name)
                if isinstance(text, str) and isinstance(held := value_in(text), dict):
                    attributes[name] = held


def _refuse_unknown_names(records: list[Span], options: SpanOptions) -> None:
    """A misspelt one would change verdicts in silence."""
    named = (*options.late, options.lifeline, None if options.run == BY_TRACE else options.run)
    wanted = [name for name in named if name is not None]
    if not wanted:
        return
    known = {name for span in records for name in span.attributes}
    for process in {span.process.clock: span.process for span in records}.values():
        known.update(process.attributes)
    for name in wanted:
        if name not in known:
            message = f"no span has the attribute `{clip(name)}`"
            raise TraceError(message, hint=did_you_mean(name, known), file=records[0].file)


def _events(
    run: str, graph: Graph, variables: Variables, noted: Warnings
) -> Iterator[tuple[str, Located]]:
    moments = graph.moments
    order, edges = arrange(graph, noted)
    senders, received = set(), defaultdict[int, list[MessageId]](list)
    for cause, effect in edges:
        if moments[cause].owner.lifeline != moments[effect].owner.lifeline:
            senders.add(cause)
            received[effect].append(cause)
    clocks: dict[str, set[str]] = defaultdict(set)
    for number in order:
        moment = moments[number]
        span, lifeline = moment.owner.span, moment.owner.lifeline
        if moment.phase == "return" and number not in received:
            continue
        if span.process.clock not in (met := clocks[lifeline]):
            met.add(span.process.clock)
            if len(met) == 2:
                noted.note(warnings.MANY_CLOCKS, span)
        event = Event(lifeline, _label(moment), variables.at(moment), run=run)
        event.send, event.recv = number if number in senders else None, received.get(number)
        is_guessed = (moment.mark.time if moment.mark else span.start) is None
        event.time = None if is_guessed else _shown(moment.time)
        _decide(moment, event)
        yield span.file, (event, moment.mark.line if moment.mark else span.line, span.id)


def _label(moment: Moment) -> str:
    if moment.mark is not None:
        return moment.mark.name
    name = moment.owner.span.name
    return name if moment.phase == "start" else f"end of {name}" if moment.phase == "end" else ""


def _decide(moment: Moment, event: Event) -> None:
    span = moment.owner.span
    attributes = (moment.mark or span).attributes
    if moment.phase not in ("start", "event") or DECIDE not in attributes:
        return
    guard, result = attributes[DECIDE], str(attributes.get(RESULT)).lower()
    if not isinstance(guard, str) or (RESULT in attributes and result not in ("true", "false")):
        raise span.error(f"`{DECIDE}` must be a guard's name, and `{RESULT}` true or false")
    event.decide, event.result = guard, result == "true" if RESULT in attributes else None


def _shown(nanoseconds: int) -> str:
    seconds, rest = divmod(nanoseconds, 10**9)
    return f"{_second(seconds)}.{f'{rest:09}'.removesuffix('000')}Z"


@functools.lru_cache(maxsize=64)
def _second(seconds: int) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(seconds))
