"""Which fields of another lifeline's value or table the guards read, so that no more is sent.

A *path* leads from a value to a piece of it that is used whole. A step is an object's key, ANY for
each item of a collection, or NONE, which leads nowhere: only the piece's presence counts.
"""

import enum
import functools
from collections.abc import Iterable, Mapping
from typing import Any, Final, TypeAlias

from hitherto_spec.guards import syntax
from hitherto_spec.guards.placement import table_in
from hitherto_spec.guards.syntax import Keep, Loop, Node, Write
from hitherto_spec.values import UNDEFINED, MaybeValue


class _Step(enum.Enum):
    ANY = enum.auto()
    NONE = enum.auto()


Path: TypeAlias = tuple[str | _Step, ...]
Paths: TypeAlias = frozenset[Path]
Origin: TypeAlias = syntax.Remote | syntax.RemoteKept | syntax.Bound
_Reads: TypeAlias = frozenset[tuple[Origin, Path]]

WHOLE: Final[Paths] = frozenset([()])
_KEYS: Final[Path] = (_Step.ANY, _Step.NONE)
_MOST_PATHS = 256  # through one loop. Macros can make exponentially many


def demands(leaves: Iterable[Node], kept: Mapping[str, Keep]) -> dict[Origin, Paths]:
    """What these formulas and the lines of `kept` read of each term after an `@`."""
    reader, found = _Reader(kept), dict[Origin, set[Path]]()
    lines = [reader.of_line(write) for keep in kept.values() for write in keep.writes]
    for origin, path in frozenset().union(*lines, *map(reader.of, leaves)):
        found.setdefault(origin, set()).add(path)
    return {origin: WHOLE if () in paths else frozenset(paths) for origin, paths in found.items()}


def narrowed(value: MaybeValue, paths: Paths) -> Any:
    """The least of `value` that reads the same along `paths`."""
    if () in paths or value is UNDEFINED:
        return value
    named, others = _below(paths)
    if isinstance(value, dict):
        wanted = ((key, item, named.get(key, others)) for key, item in value.items())
        return {key: narrowed(item, inner) for key, item, inner in wanted if inner}
    if isinstance(value, list) and others:
        return [narrowed(item, others) for item in value]
    return None


def under_key(paths: Paths, key: object) -> Paths:
    """What is read of a table's entry. Nothing, if no formula can reach it."""
    if () in paths:
        return WHOLE
    named, others = _below(paths)
    return named.get(key, others) if isinstance(key, str) else others


def covers(paths: Paths, wanted: Paths) -> bool:
    """Whether a value that was narrowed to `paths` still has all that is `wanted`."""
    return all(any(_leads_to(path, one) for path in paths) for one in wanted)


def _leads_to(path: Path, wanted: Path) -> bool:
    for place, step in enumerate(path):
        if wanted[place:] == (_Step.NONE,):
            return True
        if place == len(wanted) or step not in (_Step.ANY, wanted[place]):
            return False
    return True


@functools.lru_cache(maxsize=4096)
def _below(paths: Paths) -> tuple[dict[str, Paths], Paths]:
    """What is read under each key that `paths` name, and under any other."""
    others = frozenset(path[1:] for path in paths if path[0] is _Step.ANY)
    named: dict[str, Paths] = {}
    for step, *rest in paths:
        if isinstance(step, str):
            named[step] = named.get(step, others) | {tuple(rest)}
    return named, others


class _Reader:
    def __init__(self, kept: Mapping[str, Keep]) -> None:
        self._kept = kept
        self._calls: dict[tuple[Node, Path], _Reads] = {}

    def of_line(self, write: Write) -> _Reads:
        reads = frozenset().union(*map(self.of, write.parts[2 * len(write.loops) :]))
        for loop in reversed(write.loops):
            reads = self._looped(loop, reads | self.of(loop.condition))
        return reads

    def of(self, node: Node, path: Path = ()) -> _Reads:
        """What is read, if `path` is read of `node`."""
        match node:
            case syntax.Remote() | syntax.RemoteKept() | syntax.Bound():
                return frozenset([(node, path)])
            case syntax.TermCall() | syntax.FormulaCall():
                if (node, path) not in self._calls:
                    self._calls[node, path] = self.of(node.body, path)
                return self._calls[node, path]
            case syntax.Index(whole, syntax.Literal(str(key))):
                return self.of(whole, (key, *path))
            case syntax.Index(whole, key):
                return self.of(whole, (_Step.ANY, *path)) | self.of(key)
            case syntax.Length(whole) if table_in(whole, self._kept):
                return self.of(whole, _KEYS)
            case syntax.Compare("in" | "not in", key, whole) if table_in(whole, self._kept):
                return self.of(whole, _KEYS) | self.of(key)
            case syntax.All(loop, body) | syntax.Any_(loop, body) | syntax.Sum(loop, body):
                return self._looped(loop, self.of(body) | self.of(loop.condition))
        reads: _Reads = frozenset()
        for child in syntax.children(node):
            reads |= self.of(child)
        return reads

    def _looped(self, loop: Loop, inner: _Reads) -> _Reads:
        """`inner`, with what it reads of the loop's item put down to the collection."""
        bound = list(map(syntax.Bound, loop.names))
        paths = {_KEYS}
        if len(bound) == 2 or not table_in(loop.over, self._kept):
            paths |= {(_Step.ANY, *path) for origin, path in inner if origin == bound[-1]}
        reads = frozenset(read for read in inner if read[0] not in bound)
        for path in paths if len(paths) <= _MOST_PATHS else WHOLE:
            reads |= self.of(loop.over, path)
        return reads
