"""From the records of a trace to its spans, each once, and the span that an id means."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from hitherto_checker.readers.spans.records import CALLEES, Span
from hitherto_spec.text import clip


class _SameId:
    """The spans with one id. In Zipkin, those that serve a call may share their client's."""

    __slots__ = ("_callees", "caller", "spans")

    def __init__(self, records: list[Span]) -> None:
        self.spans = records if len(records) == 1 else _distinct(records)
        self.caller: Span | None = None
        self._callees: dict[str, list[Span]] = {}  # by clock, earliest first
        if len(self.spans) == 1:
            return
        callers = [span for span in self.spans if not _is_callee(span)]
        if any(span.kind != "internal" or span.start is not None for span in callers):
            # A piece with no time, from another process, is all that is left of a server.
            callers = [span for span in callers if not _is_piece(span)]
        unshared = callers or [span for span in self.spans if not span.shared]
        if len(unshared) > 1 and not callers and all(span.may_share for span in unshared):
            unshared = []
        if len(unshared) > 1:
            raise _clash(unshared[0], unshared[1], "start or process")
        self.caller = unshared[0] if unshared else None
        for span in sorted(self.spans, key=_start):
            if span is not self.caller:
                self._callees.setdefault(span.process.clock, []).append(span)

    def meant_by(self, child: Span) -> Span:
        """A child belongs to the server that had last begun in its own process."""
        if not self._callees:
            return self.spans[0]
        if local := self._callees.get(child.process.clock):
            return local[max(bisect_right(local, _start(child), key=_start) - 1, 0)]
        first = self._callees[min(self._callees)][0]
        if self.caller is None:
            return first
        is_only_child = len(self.spans) == 2 and child.process.clock != self.caller.process.clock
        return first if is_only_child else self.caller


class SpanTree:
    """The spans of one run."""

    def __init__(self, records: Iterable[Span]) -> None:
        grouped = defaultdict(list)
        for record in records:
            grouped[record.trace, record.id].append(record)
        self._by_id = {key: _SameId(group) for key, group in grouped.items()}
        self.spans = [span for group in self._by_id.values() for span in group.spans]

    def find(self, trace: str, id_: str, asker: Span) -> Span | None:
        group = self._by_id.get((trace, id_))
        return None if group is None else group.meant_by(asker)

    def parent(self, span: Span) -> Span | None:
        caller = self._by_id[span.trace, span.id].caller
        if caller is not None and caller is not span:
            return caller
        return self.find(span.trace, span.parent, span)


def _start(span: Span) -> int:
    return span.start or 0


def _is_callee(span: Span) -> bool:
    return span.shared or span.kind in CALLEES


def _is_piece(span: Span) -> bool:
    return span.may_share and span.start is None and span.kind == "internal"


def _distinct(records: list[Span]) -> list[Span]:
    """Exporters repeat spans, and Zipkin's tracers may report one in pieces, some with no time."""
    copies: dict[tuple[bool, str, int | None], list[Span]] = {}
    homes: dict[tuple[bool, str], list[Span]] = {}
    for record in sorted(records, key=lambda r: (r.start is None, not r.process.clock, _start(r))):
        clock, home = record.process.clock, None
        if record.start is None:
            # A tracer that adds to a span after sending it forgets that the id was shared.
            home = homes.get((record.shared, clock)) or homes.get((True, clock))
        if home is None or record.kind not in ("internal", home[0].kind):
            home = copies.setdefault((_is_callee(record), clock, record.start), [])
            homes.setdefault((record.shared, clock), home)
            homes.setdefault((record.shared, ""), home)
        home.append(record)
    return [_merged(group) for group in copies.values()]


def _merged(copies: list[Span]) -> Span:
    """Where copies differ, a finished one is believed. Between equals, a difference is an error."""
    whole = replace(copies[0], attributes={}, marks=[])
    stated: dict[tuple[str, str], tuple[Any, Span]] = {}
    marks, links = {}, {}
    for copy in sorted(copies, key=_incompleteness):
        facts: dict[tuple[str, str], Any] = {
            ("field", name): value
            for name in ("name", "parent", "duration", "status")
            if (value := getattr(copy, name)) not in ("", None, "unset")
        }
        facts |= {("attribute", name): value for name, value in copy.attributes.items()}
        for fact, value in facts.items():
            first, stated_by = stated.setdefault(fact, (value, copy))
            is_renamed = fact == ("field", "name") and _is_piece(copy)
            if (
                first != value
                and _incompleteness(stated_by) == _incompleteness(copy)
                and not is_renamed
            ):
                raise _clash(stated_by, copy, f"`{clip(fact[1])}`")
        repeats: dict[str, int] = {}
        for mark in copy.marks:
            same = repr((mark.time, mark.name, sorted(mark.attributes.items())))
            repeats[same] = repeats.get(same, 0) + 1
            marks[same, repeats[same]] = mark
        links.update(dict.fromkeys(copy.links))
        whole.follows |= copy.follows
        whole.truncated |= copy.truncated
    for (sort, name), (value, _) in stated.items():
        if sort == "field":
            setattr(whole, name, value)
        else:
            whole.attributes[name] = value
    whole.marks, whole.links = list(marks.values()), list(links)
    return whole


def _incompleteness(span: Span) -> tuple[bool, bool]:
    return span.duration is None, span.start is None


def _clash(first: Span, second: Span, what: str) -> Exception:
    complaint = f"the span at {first.file}:{first.line} has the same id, but another {what}"
    return second.error(complaint, "an id is repeated only by a copy, or by a server of its client")
