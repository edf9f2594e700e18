"""Which parts and kept names of edited guards mean what they did before the edit.

Text cannot tell: `spent > cap` changes with the `let` of `cap`, and with the lines of `spent`. So
each node gets a number for its tree with names and macros expanded. A kept name is the same if its
lines are, and so are all the kept names that they read. A part is the same on that condition too.
"""

from collections.abc import Iterable
from typing import NamedTuple

from hitherto.guards.plan import Plan
from hitherto_spec.guards import syntax
from hitherto_spec.guards.syntax import GuardFile, Keep, Node
from hitherto_spec.values import key_of


class Likeness(NamedTuple):
    parts: dict[int, int]  # each new part that is unchanged, and its old number
    kept: frozenset[str]


class _Meaning(NamedTuple):
    tree: int
    reads: frozenset[str]  # kept names


def likeness(new: Plan, old: Plan) -> Likeness:
    trees: dict[object, int] = {}
    now, before = _Meanings(new.source, trees), _Meanings(old.source, trees)
    lines = {name: now.of_lines(keep) for name, keep in new.source.kept.items()}
    kept = {n for n, keep in old.source.kept.items() if before.of_lines(keep) == lines.get(n)}
    while changed := {name for name in kept if not lines[name].reads <= kept}:
        kept -= changed
    numbers = {before.of(part.formula): number for number, part in enumerate(old.parts)}
    meanings = enumerate(now.of(part.formula) for part in new.parts)
    parts = {n: numbers[one] for n, one in meanings if one in numbers and one.reads <= kept}
    return Likeness(parts, frozenset(kept))


class _Meanings:
    def __init__(self, file: GuardFile, trees: dict[object, int]) -> None:
        self._file, self._trees = file, trees
        self._met: dict[int, _Meaning] = {}  # by id, which the file keeps alive

    def of_lines(self, keep: Keep) -> _Meaning:
        shapes = [
            (len(write.keys), write.value is None, *(loop.names for loop in write.loops))
            for write in keep.writes
        ]
        head = keep.at, key_of(keep.within), keep.adds, *shapes
        return self._joined(head, [self.of(part) for write in keep.writes for part in write.parts])

    def of(self, node: Node) -> _Meaning:
        while isinstance(node, syntax.Named | syntax.Call):
            is_name = isinstance(node, syntax.Named)
            node = self._file.definitions[node.name].body if is_name else node.body  # type: ignore[union-attr]
        if id(node) not in self._met:
            children = list(map(self.of, syntax.children(node)))
            tree, reads = self._joined(_head(node) if children else node, children)
            reads |= {node.name} if isinstance(node, syntax.KeptTerm) else set()
            self._met[id(node)] = _Meaning(tree, reads)
        return self._met[id(node)]

    def _joined(self, head: object, children: Iterable[_Meaning]) -> _Meaning:
        children = list(children)
        key = head, *(child.tree for child in children)
        reads = frozenset[str]().union(*(child.reads for child in children))
        return _Meaning(self._trees.setdefault(key, len(self._trees)), reads)


def _head(node: Node) -> object:
    """All that a node has beside its children."""
    detail: object = None
    if isinstance(node, syntax.Matches):
        detail = node.pattern
    elif isinstance(node, syntax.At):
        detail = node.lifeline
    elif isinstance(node, syntax.Windowed):
        detail = key_of(node.seconds)
    elif isinstance(node, syntax.Looping):
        detail = node.loop.names
    return syntax.operator_of(node).word, detail
