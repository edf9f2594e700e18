"""An argument that a few transactions have no serial order, which a person can follow.

It has one rule, and shares nothing with the search: where R read a key from W, any other writer
of that key comes before W or after R.
"""

from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import NamedTuple, TypeAlias

from hitherto_checker.auditing.dependencies import (
    INITIAL,
    Footprints,
    Why,
    sessions,
    writers_by_key,
)
from hitherto_checker.auditing.polygraph import Edge, Poll
from hitherto_checker.smt.z3_process import Stopped

_Known: TypeAlias = dict[Edge, Why]  # in the order in which it became known
_Paths: TypeAlias = dict[Edge, tuple[int, ...]]

_MOST_TRANSACTIONS = 256
_MOST_SPLITS = 64
_SPLITS_WEIGHED = 32


class CaseSplit(NamedTuple):
    key: str
    writer: int
    reader: int
    other: int

    @property
    def edges(self) -> tuple[Edge, Edge]:
        return (self.other, self.writer), (self.reader, self.other)


class Argument(NamedTuple):
    """Steps that end in a `cycle`, or else in a `split` with a case for each of its edges."""

    steps: list[tuple[Edge, Why]]
    cycle: tuple[int, ...] = ()
    split: CaseSplit | None = None
    cases: tuple["Argument", ...] = ()


class HasSerialOrder(Exception):
    """There is nothing to refute."""


def refutation(footprints: Footprints, poll: Poll) -> Argument | None:
    """None if it would take too long to find, or to read."""
    if len(footprints) > _MOST_TRANSACTIONS:
        return None
    given = {edge: Why("session") for one in sessions(footprints) for edge in pairwise(one)}
    writers, splits = writers_by_key(footprints), []
    for reader, footprint in footprints.items():
        for key, writer in footprint.reads.items():
            others = [other for other in writers.get(key, ()) if other not in (reader, writer)]
            if writer == INITIAL:
                given.update({(reader, other): Why("initial", key) for other in others})
            else:
                given[writer, reader] = Why("read", key)
                splits += [CaseSplit(key, writer, reader, other) for other in others]
    try:
        return _Refuter(splits, poll).refute({}, given)[0]
    except Stopped:
        return None


class _Refuter:
    def __init__(self, splits: list[CaseSplit], poll: Poll) -> None:
        self._candidates = splits
        self._poll = poll
        self._splits = 0

    def refute(self, outer: _Known, added: _Known) -> tuple[Argument, set[Edge]]:
        """The argument, with no step to spare, and what it needs of `outer`."""
        known = outer | added
        cycle, unsettled = self._saturate(known)
        if cycle:
            ending, needs = Argument([], cycle), set(pairwise(cycle))
        else:
            ending, needs = self._by_cases(known, unsettled)
        steps = []
        for edge in reversed(list(known)[len(outer) :]):
            if edge in needs:
                steps.append((edge, known[edge]))
                needs = needs - {edge} | set(pairwise(known[edge].path))
        return ending._replace(steps=steps[::-1] + ending.steps), needs

    def _by_cases(self, known: _Known, unsettled: list[CaseSplit]) -> tuple[Argument, set[Edge]]:
        if not unsettled:
            raise HasSerialOrder
        self._splits += 1
        if self._splits > _MOST_SPLITS:
            raise Stopped
        split = max(unsettled[:_SPLITS_WEIGHED], key=lambda one: self._dead_ends(known, one))
        cases, needs = [], set[Edge]()
        for edge in split.edges:
            case, needed = self.refute(known, {edge: Why("supposed")})
            if edge not in dict(case.steps):  # so it holds in either case
                return case, needed
            cases.append(case)
            needs |= needed
        return Argument([], split=split, cases=tuple(cases)), needs

    def _dead_ends(self, known: _Known, split: CaseSplit) -> int:
        return sum(bool(self._saturate(known | {h: Why("supposed")})[0]) for h in split.edges)

    def _saturate(self, known: _Known) -> tuple[tuple[int, ...], list[CaseSplit]]:
        """Adds all that follows to `known`. Returns a cycle, or else the splits left open."""
        unsettled = self._candidates
        while True:
            self._poll()
            paths = _shortest_paths(known)
            if cycles := [path for (start, end), path in paths.items() if start == end]:
                return min(cycles, key=lambda cycle: (len(cycle), cycle)), []
            unsettled = [d for d in unsettled if not any(edge in paths for edge in d.edges)]
            if not (forced := dict(_forced(unsettled, paths))):
                return (), unsettled
            known.update(forced)


def _forced(splits: list[CaseSplit], paths: _Paths) -> Iterator[tuple[Edge, Why]]:
    for key, writer, reader, other in splits:
        if path := paths.get((writer, other)):
            yield (reader, other), Why("later-write", key, writer, path)
        elif path := paths.get((other, reader)):
            yield (other, writer), Why("earlier-write", key, reader, path)


def _shortest_paths(edges: Iterable[Edge]) -> _Paths:
    after: dict[int, list[int]] = {}
    for earlier, later in edges:
        after.setdefault(earlier, []).append(later)
    paths: _Paths = {}
    for start in after:
        queue: list[tuple[int, ...]] = [(start,)]
        for path in queue:
            for later in after.get(path[-1], ()):
                if (start, later) not in paths:
                    paths[start, later] = (*path, later)
                    queue.append(paths[start, later])
    return paths
