"""Walks over any term or formula, and what a file needs of an implementation.

Each enters a call once, however often it is used, so it takes time linear in the text and the
expansions (spec/guards.md, G40).
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from typing import Any, assert_never

from hitherto_spec.guards import syntax
from hitherto_spec.guards.syntax import GuardFile, Node

FEATURES = frozenset(["collections", "kept", "time"])


def walk(*roots: Node, below: Callable[[Node], Sequence[Node]] = syntax.children) -> Iterator[Node]:
    """`roots` and all under them, each before its children. Names are not followed."""
    pending = list(reversed(roots))
    entered: set[syntax.Call] = set()
    while pending:
        node = pending.pop()
        if isinstance(node, syntax.Call):
            if node in entered:
                continue
            entered.add(node)
        yield node
        pending += reversed(below(node))


def with_children(node: Node, new: Sequence[Any]) -> Node:
    """`node` with `new` for its `syntax.children`. A call gives way to its new expansion."""
    if isinstance(node, syntax.SimpleTerm | syntax.Constant | syntax.On | syntax.Named):
        return node
    if isinstance(node, syntax.Call):
        expansion: Node = new[0]
        return expansion
    if isinstance(node, syntax.Chain):
        return syntax.chain(type(node), new)
    if isinstance(node, syntax.ListOf):
        return syntax.list_of(new)
    if isinstance(node, syntax.Looping):
        return type(node)(syntax.Loop(node.loop.names, new[0], new[1]), new[2])
    if isinstance(node, syntax.Index | syntax.Conditional):
        return type(node)(*new)
    if isinstance(node, syntax.Matches | syntax.Defined | syntax.Length | syntax.Instant):
        return replace(node, term=new[0])
    if isinstance(node, syntax.Compare | syntax.Arithmetic | syntax.Binary | syntax.SinceWithin):
        return replace(node, left=new[0], right=new[1])
    if isinstance(
        node, syntax.Prefixed | syntax.At | syntax.OnceWithin | syntax.HistoricallyWithin
    ):
        return replace(node, body=new[0])
    assert_never(node)


def rewriter(instead: Callable[[Node], Node | None]) -> Callable[[Node], Any]:
    """A function that rebuilds a tree with what `instead` gives for a node, or for those under it.

    Calls stay calls and chains are not flattened, so sharing lasts and operands keep their places.
    """

    @cache
    def call(node: syntax.Call) -> Node:
        return type(node)(node.name, tuple(map(new, node.arguments)), new(node.body))

    def new(node: Node) -> Any:
        if (other := instead(node)) is not None:
            return other
        if isinstance(node, syntax.Call):
            return call(node)
        if isinstance(node, syntax.Chain):
            return type(node)(tuple(map(new, node.parts)))
        return with_children(node, list(map(new, syntax.children(node))))

    return new


def roots(guards: GuardFile) -> list[Node]:
    """The bodies of a file's definitions, and the parts of its `keep` and `drop` lines."""
    writes = [write for keep in guards.kept.values() for write in keep.writes]
    bodies = [definition.body for definition in guards.definitions.values()]
    return [*bodies, *(part for write in writes for part in write.parts)]


def features(node: Node, within: GuardFile | None = None) -> frozenset[str]:
    """Which of FEATURES `node` uses, itself or by the definitions and kept names of `within`."""
    guards = GuardFile() if within is None else within
    found: set[str] = set()
    followed: set[str] = set()

    def below(part: Node) -> Sequence[Node]:
        found.update(syntax.operator_of(part).features)
        if not isinstance(part, syntax.Named | syntax.KeptTerm) or part.name in followed:
            return syntax.children(part)
        followed.add(part.name)
        if part.name in guards.kept:
            keep = guards.kept[part.name]
            found.update(_features_of(keep))
            return [one for write in keep.writes for one in write.parts]
        return [guards.definitions[part.name].body] if part.name in guards.definitions else []

    for _ in walk(node, below=below):
        pass
    return FEATURES & found


def file_features(guards: GuardFile) -> frozenset[str]:
    """Which of FEATURES a file uses."""
    found = {name for node in walk(*roots(guards)) for name in syntax.operator_of(node).features}
    return FEATURES & found.union(*map(_features_of, guards.kept.values()))


def _features_of(keep: syntax.Keep) -> Iterator[str]:
    yield "kept"
    if keep.within is not None:
        yield "time"
    if keep.is_table or any(write.loops for write in keep.writes):
        yield "collections"


def timed_lifelines(guards: GuardFile, asked: Iterable[Node] = ()) -> frozenset[str | None]:
    """The lifelines whose events need a time (G54). None stands for every lifeline.

    `asked` are more formulas, which are asked everywhere.
    """
    timed = {keep.at for keep in guards.kept.values() if keep.within is not None}
    pending: list[tuple[Node, str | None]] = [(node, None) for node in asked]
    pending += [(d.body, d.at) for d in guards.definitions.values() if d.keyword != "let"]
    for keep in guards.kept.values():
        pending += [(part, keep.at) for write in keep.writes for part in write.parts]
    found = placed(guards, pending)
    timed.update(at for node, at in found if isinstance(node, syntax.Now | syntax.Windowed))
    return frozenset(timed)


def placed(
    guards: GuardFile, starts: Iterable[tuple[Node, str | None]]
) -> Iterator[tuple[Node, str | None]]:
    """Each node under `starts`, with the lifeline that evaluates it. None stands for any."""
    pending = list(starts)
    entered: set[tuple[Node, str | None]] = set()
    while pending:
        node, lifeline = pending.pop()
        if isinstance(node, syntax.Named | syntax.Call):
            if (node, lifeline) in entered:
                continue
            entered.add((node, lifeline))
        yield node, lifeline
        if isinstance(node, syntax.At):
            lifeline = node.lifeline
        elif isinstance(node, syntax.Seen):
            lifeline = None
        elif isinstance(node, syntax.Named):
            pending.append((guards.definitions[node.name].body, lifeline))
        pending += [(child, lifeline) for child in syntax.children(node)]
