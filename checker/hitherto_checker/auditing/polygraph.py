"""The orders that a history demands, and the choices that it leaves open.

A write, the updates that follow it, and the reads of their values make a *chain*, in which no other
write of the key can fall. So a serial order is a topological order in which each key's chains are
disjoint. Joining updates into one chain follows Cobra (Tan et al., OSDI 2020).
"""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from itertools import count, pairwise
from typing import NamedTuple, TypeAlias

from hitherto_checker.auditing.dependencies import (
    INITIAL,
    Footprints,
    readers_by_version,
    sessions,
    writers_by_key,
)


class Chain(NamedTuple):
    key: str
    first: int  # the node that writes without having read the key
    last: int  # a node that is after all the rest: `first` itself, if nothing reads the write
    writers: tuple[int, ...]


class Cause(NamedTuple):
    """An edge rests on these writers, and on a path that was there before its generation."""

    writers: tuple[int, ...] = ()
    path: tuple[int, int] | None = None
    generation: int = 0


Edge: TypeAlias = tuple[int, int]
Choice: TypeAlias = tuple[Chain, Chain]  # two chains of one key, either of which may be the earlier
Poll: TypeAlias = Callable[[], None]  # raises when time is up

_GIVEN = Cause()


class Polygraph:
    """The first nodes are the transactions. Each of the rest stands for "all these have read"."""

    def __init__(self, footprints: Footprints) -> None:
        self.transactions = list(footprints)
        self.after: list[dict[int, Cause]] = [{} for _ in footprints]
        self.chains: list[list[Chain]] = []  # of each key that has a choice
        self._footprints = footprints
        self._node = {number: node for node, number in enumerate(footprints)}
        self._readers = readers_by_version(footprints)
        for session in sessions(footprints):
            for earlier, later in pairwise(session):
                self._require([earlier], self._node[later])
        for (_, writer), readers in self._readers.items():
            for reader in readers if writer != INITIAL else ():
                self._require([writer], self._node[reader])
        for key, writers in writers_by_key(footprints).items():
            self._add_key(key, [w for w in writers if key not in footprints[w].reads])

    def _require(self, transactions: Iterable[int], later: int) -> None:
        for number in transactions:
            if self._node[number] != later:
                self.after[self._node[number]][later] = _GIVEN

    def _add_key(self, key: str, blind_writers: list[int]) -> None:
        chains = [self._chain(key, writer) for writer in blind_writers]
        if (key, INITIAL) in self._readers:
            initial = self._chain(key, INITIAL)
            for chain in chains:
                self.after[initial.last].setdefault(chain.first, Cause(initial.writers))
        if len(chains) > 1 and any(chain.first != chain.last for chain in chains):
            self.chains.append(chains)

    def _chain(self, key: str, start: int) -> Chain:
        writers = [start]
        while True:
            readers = self._readers.get((key, writers[-1]), [])
            updaters = [reader for reader in readers if key in self._footprints[reader].writes]
            if not updaters:
                break
            for updater in updaters[:2]:  # a second one already makes a cycle
                self._require(readers, self._node[updater])
            writers.append(updaters[0])
        if len(readers) > 1:
            last = len(self.after)
            self.after.append({})
            self._require(readers, last)
        else:
            last = self._node[(readers or writers)[-1]]
        nodes = tuple(self._node[writer] for writer in writers if writer != INITIAL)
        return Chain(key, self._node.get(start, INITIAL), last, nodes)

    def topological_order(self) -> list[int]:
        """It lacks the nodes that are on a cycle or after one."""
        waiting = [0] * len(self.after)
        for successors in self.after:
            for node in successors:
                waiting[node] += 1
        order = [node for node, count in enumerate(waiting) if not count]
        for done in order:
            for node in self.after[done]:
                waiting[node] -= 1
                if not waiting[node]:
                    order.append(node)
        return order

    def paths(self, start: int, ends: set[int], before: float = float("inf")) -> Iterator[Edge]:
        """The edges of shortest paths to the `ends` in reach, in generations `before` that one."""
        came_from: dict[int, int] = {}
        queue, missing = deque([start]), set(ends)
        while queue and missing:
            node = queue.popleft()
            for later, cause in self.after[node].items():
                if later not in came_from and cause.generation < before:
                    came_from[later] = node
                    missing.discard(later)
                    queue.append(later)
        for node in ends - missing:
            while node in came_from:
                yield came_from[node], node
                if (node := came_from.pop(node)) == start:
                    break

    def grounds(self, edges: Iterable[Edge], nodes: Iterable[int], poll: Poll) -> set[int]:
        """Transactions that are enough to force these edges again, and those among `nodes`."""
        used, seen, pending = set(nodes), set(), list(edges)
        while pending:
            poll()
            if (edge := pending.pop()) not in seen:
                seen.add(edge)
                writers, path, generation = self.after[edge[0]][edge[1]]
                used.update(edge, writers)
                if path is not None:
                    pending += self.paths(path[0], {path[1]}, generation)
        found = {self.transactions[node] for node in used if node < len(self.transactions)}
        sources = {writer for number in found for writer in self._footprints[number].reads.values()}
        return found | sources - {INITIAL}


# Pruning, or settling the choices that reachability decides, before any search
#
# The idea is from Cobra and PolySI (Huang et al., VLDB 2023). Here sets of chains are bits of an
# integer, so that the pairs of a hot key's writes are never listed.

_MOST_BITS = 1 << 31  # in each of the two tables of reachable chains


def prune(graph: Polygraph, poll: Poll) -> list[Edge]:
    """Adds forced edges to `graph` until there are no more. Returns a cycle, if they make one."""
    affordable = len(graph.after) * sum(map(len, graph.chains)) <= _MOST_BITS
    generations = count(1)
    while len(order := graph.topological_order()) == len(graph.after):
        if not affordable or not _add_forced(graph, order, next(generations), poll):
            return []
    return _cycle(graph, set(range(len(graph.after))) - set(order))


def _add_forced(graph: Polygraph, order: list[int], generation: int, poll: Poll) -> bool:
    """A chain that starts before another ends must end before that one starts."""
    place = {node: place for place, node in enumerate(order)}
    by_key = [sorted(chains, key=lambda chain: place[chain.first]) for chains in graph.chains]
    chains = [chain for of_key in by_key for chain in of_key]
    starts = _reachable(graph, order, [chain.first for chain in chains], poll)
    ends = _reachable(graph, order, [chain.last for chain in chains], poll)
    offset, grew = 0, False
    for of_key in by_key:
        same_key = ((1 << len(of_key)) - 1) << offset
        for bit, chain in enumerate(of_key, offset):
            poll()
            unordered = ends[chain.first] & same_key & ~starts[chain.last] & ~(1 << bit)
            while unordered:
                later = chains[(unordered & -unordered).bit_length() - 1]
                _order(graph, chain, later, generation)
                unordered &= ~ends[later.first]  # these will follow `later`, and need no edge
                grew = True
        offset += len(of_key)
    return grew


def _order(graph: Polygraph, earlier: Chain, later: Chain, generation: int) -> None:
    cause = Cause(earlier.writers + later.writers, (earlier.first, later.last), generation)
    graph.after[earlier.last].setdefault(later.first, cause)


def _reachable(graph: Polygraph, order: list[int], targets: list[int], poll: Poll) -> list[int]:
    """For each node, a bit for each of the `targets` that is that node or comes after it."""
    reach = [0] * len(order)
    for bit, node in enumerate(targets):
        reach[node] |= 1 << bit
    for node in reversed(order):
        poll()
        for later in graph.after[node]:
            reach[node] |= reach[later]
    return reach


def _cycle(graph: Polygraph, unsorted: set[int]) -> list[Edge]:
    """Each of the `unsorted` nodes follows another, so walking back must come round."""
    earlier = {later: node for node in unsorted for later in graph.after[node]}
    node, seen = min(unsorted), set()
    while node not in seen:
        seen.add(node)
        node = earlier[node]
    return list(graph.paths(node, {node}))
