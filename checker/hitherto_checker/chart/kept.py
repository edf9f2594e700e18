"""What each event changes in its lifeline's kept names, and its `now()`, for the page.

To compare whole tables at each event would take quadratic time. Only the keys that a line may have
written there are compared, and those whose writes have grown too old.
"""

from collections import deque
from collections.abc import Hashable, Iterator, Mapping
from typing import Any, NamedTuple

from hitherto.guards.clock import is_recent
from hitherto.guards.reading import entries_at, value_at
from hitherto.guards.state import State
from hitherto_checker.chart.annotations import value_text
from hitherto_checker.checking.evaluation import Evaluation
from hitherto_checker.checking.replay import Replay
from hitherto_checker.checking.trace import NONE, Lane
from hitherto_spec.guards import syntax
from hitherto_spec.values import (
    UNDEFINED,
    MaybeValue,
    Number,
    Value,
    copy_value,
    key_of,
    rounds,
    spell,
)


class Change(NamedTuple):
    name: str
    key: str | None  # as JSON text. None for a single value
    value: str | None  # None if the key is gone
    is_written: bool  # or else an addition has expired


class KeptChanges:
    """Ask about each lifeline's events in their order."""

    def __init__(self, evaluation: Evaluation) -> None:
        self._compiled, self._trace = evaluation.compiled, evaluation.trace
        self._replay = Replay(evaluation) if self._compiled.plan.has_cells else None
        self._written: dict[tuple[Lane, str], deque[tuple[Number, Value]]] = {}

    def now(self, event: int) -> Number | None:
        lifeline = self._trace.lanes[event].lifeline
        if self._replay is None or not self._compiled.plan.is_timed(lifeline):
            return None
        now: Number = value_at(self._compiled, lifeline, self._replay.state(event), syntax.Now())
        return now

    def at(self, event: int) -> Iterator[Change]:
        plan, lane = self._compiled.plan, self._trace.lanes[event]
        if self._replay is None:
            return
        previous, lifeline = self._trace.previous[event], lane.lifeline
        before = None if previous == NONE else self._replay.state(previous)
        state = self._replay.state(event)
        for keep in plan.kept_on(plan.role(lifeline)):
            new = entries_at(self._compiled, lifeline, state, syntax.Kept(keep.name))
            old: Mapping[Hashable, Any] = {}
            if before is not None:
                old = entries_at(self._compiled, lifeline, before, syntax.Kept(keep.name))
            if new is old:
                continue
            keys = [k for write in keep.writes for k in self._keys(write, 0, {}, lifeline, state)]
            now, queue = self.now(event), self._written.setdefault((lane, keep.name), deque())
            while queue and not is_recent(queue[0][0], now, keep.within):
                keys.append(queue.popleft()[1])
            for hashed, key in {key_of(key): key for key in keys}.items():
                if (entry := new.get(hashed)) is old.get(hashed):
                    continue
                is_written = entry is not None and entry[2] == self._trace.indexes[event]
                if is_written and now is not None and keep.within is not None:
                    queue.append((now, key))
                if entry is None or is_written or keep.adds:
                    text = None if entry is None else _text(entry[1])
                    shown = spell(copy_value(key)) if keep.is_table else None  # 1.0 is the key 1
                    yield Change(keep.name, shown, text, is_written)

    def _keys(
        self,
        write: syntax.Write,
        level: int,
        bound: dict[str, MaybeValue],
        lifeline: str,
        state: State,
    ) -> Iterator[Value]:
        def read(node: syntax.Node) -> Any:
            return value_at(self._compiled, lifeline, state, node, bound)

        if level == len(write.loops):
            if (key := None if write.key is None else read(write.key)) is not UNDEFINED:
                yield key
        elif level or syntax.free_names(write.when) or read(write.when):
            loop = write.loops[level]
            for items in rounds(read(loop.over), len(loop.names)) or ():
                inner = bound | dict(zip(loop.names, items, strict=True))
                yield from self._keys(write, level + 1, inner, lifeline, state)


def _text(value: MaybeValue) -> str | None:
    return "(no number)" if value is UNDEFINED else value_text(value)
