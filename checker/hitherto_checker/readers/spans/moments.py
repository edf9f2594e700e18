"""The happens-before order of a run's spans.

A span is several moments: its start, its events, its calls and their returns, and its end. Parents,
replies and links put edges between them, and `arrange` sorts them topologically. Where edges
contradict each other, parents are believed first, then each process's own clock, then replies, then
links. Clocks of different processes only decide what all those leave open.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from heapq import heapify, heappop, heappush
from itertools import pairwise
from typing import Literal, NamedTuple, TypeAlias

from hitherto_checker.readers.spans import warnings
from hitherto_checker.readers.spans.records import CALLEES, CALLERS, Mark, Span
from hitherto_checker.readers.spans.span_tree import SpanTree
from hitherto_checker.readers.spans.tools import Call, call_of
from hitherto_checker.readers.spans.warnings import Warnings
from hitherto_spec.values import spell

Phase: TypeAlias = Literal["start", "tool", "event", "call", "return", "end"]
Edge: TypeAlias = tuple[int, int]

_HTTP_CODES = ("http.response.status_code", "http.status_code")
_RPC_CODES = ("rpc.grpc.status_code", "rpc.response.status_code")
# A server's span ends after its answer has gone, so it may outlast the client's by a little.
_TIDYING_NANOSECONDS = 10_000_000


@dataclass(slots=True, eq=False)
class Placed:
    """A span on its lifeline, with times that do not contradict its parent's clock."""

    span: Span
    agent: str  # "" if neither it nor a span around it names one
    lifeline: str
    start: int
    end: int | None
    call: Call | None
    first: int = -1  # the numbers of its moments
    last: int = -1
    inner: list[int] = field(default_factory=list)  # those that its end is known to follow


class Moment(NamedTuple):
    time: int
    phase: Phase
    owner: Placed
    mark: Mark | None = None


class Graph:
    """Moments are numbered as a walk of the tree meets them, which breaks ties between times."""

    def __init__(
        self, tree: SpanTree, naming: Sequence[str], noted: Warnings, is_conversation: bool
    ) -> None:
        self.moments: list[Moment] = []
        self.firm: list[Edge] = []  # these follow the tree, so they have no cycle
        self.replies: list[Edge] = []
        self.links: list[Edge] = []
        self._tree = tree
        self._naming = naming
        self._noted = noted
        self._placed: dict[Span, Placed] = {}
        self._children: dict[Span | None, list[Span]] = defaultdict(list)
        self._earliest = min((s.start for s in tree.spans if s.start is not None), default=0)
        for span in tree.spans:
            parent = tree.parent(span)
            self._children[parent].append(span)
            if parent is None and span.parent:
                noted.note(warnings.ORPHAN, span)
        roots = sorted(self._children[None], key=_by_clock)
        for root in roots:
            walks = [self._walk(self._place(root, None))]
            while walks:  # a trace may be deeper than Python's stack
                if (child := next(walks[-1], None)) is None:
                    walks.pop()
                else:
                    walks.append(self._walk(child))
        for span in tree.spans:
            if span not in self._placed:
                raise span.error("following its parents leads round in a circle")
            for trace, id_ in span.links:
                if (target := tree.find(trace, id_, span)) in self._placed and target is not span:
                    self._link(self._placed[target], self._placed[span])
        turns = (root for root in roots if is_conversation or root.takes_turns)
        self._take_turns([self._placed[one] for one in turns if one.start and not one.parent])

    def _take_turns(self, roots: list[Placed]) -> None:
        """Each follows those that had ended when it began."""
        running: list[tuple[int, int, set[int]]] = []  # each end: its time, number and causes
        latest: set[int] = set()
        for root in sorted(roots, key=lambda root: (root.start, _end(root))):
            while running and running[0][0] <= root.start:
                _, ended, followed = heappop(running)
                latest = latest - followed | {ended}
            self.links += [(ended, root.first) for ended in sorted(latest)]
            if root.end is not None:
                heappush(running, (root.end, root.last, latest))

    def _place(self, span: Span, parent: Placed | None) -> Placed:
        start = span.start
        if start is None:
            start = self._earliest if parent is None else parent.start
            self._noted.note(warnings.UNTIMED, span)
        end = None if span.duration is None else start + span.duration
        agent = _named(span.attributes, self._naming)
        if parent is not None and not _is_remote(parent.span, span):
            agent = agent or parent.agent
            start = max(start, parent.start)
        lifeline = agent or _named(span.process.attributes, self._naming) or span.process.service
        end = None if end is None else max(start, end)
        self._placed[span] = Placed(
            span, agent, lifeline, start, end, call_of(span.name, span.attributes)
        )
        return self._placed[span]

    def _add(self, time: int, phase: Phase, owner: Placed, mark: Mark | None = None) -> int:
        number = len(self.moments)
        if phase != "start":
            time = max(time if owner.end is None else min(time, owner.end), owner.start)
            self.firm.append((owner.first, number))
        if phase not in ("start", "end"):
            owner.inner.append(number)
        self.moments.append(Moment(time, phase, owner, mark))
        return number

    def _walk(self, parent: Placed) -> Iterator[Placed]:
        """Adds a span's moments. Yields each child at the point where its own belong."""
        span = parent.span
        parent.first = self._add(parent.start, "start", parent)
        if parent.call is not None and not self._is_named(span, parent.call.tool):
            named = Mark(span.start, parent.call.tool, {}, span.line)
            self._add(parent.start, "tool", parent, named)
        steps: list[tuple[tuple[object, ...], Mark | Placed]] = [
            ((1, parent.start if mark.time is None else mark.time, -1, number), mark)
            for number, mark in enumerate(span.marks)
        ]
        for child in (self._place(one, parent) for one in self._children.pop(span, ())):
            order = (child.start, _end(child), child.span.id, _by_clock(child.span))
            steps.append(((1, *order) if _fits(parent, child) else (0, order[-1]), child))
        steps.sort(key=lambda step: step[0])
        calls = [step for _, step in steps if isinstance(step, Placed) and step.call]
        for one, other in pairwise(calls):
            if one.start == other.start:
                self._noted.note(warnings.TIED_CALLS, other.span)
        awaited = []
        for _, step in steps:
            if isinstance(step, Mark):
                self._add(parent.start if step.time is None else step.time, "event", parent, step)
                continue
            remote = _is_remote(span, step.span)
            if remote and span.kind not in CALLERS and len(steps) > 1:
                self._noted.note(warnings.NO_CLIENT, step.span)
            timed = step.lifeline != parent.lifeline and _fits(parent, step)
            call = self._add(step.start, "call", parent) if timed else parent.first
            yield step
            self.firm.append((call, step.first))
            if step.end is None or parent.end is None or not self._replies(parent, step):
                continue
            if timed:
                self.replies.append((step.last, self._add(step.end, "return", parent)))
            elif remote:
                awaited.append(step.last)
        if parent.end is not None:
            parent.last = self._add(parent.end, "end", parent)
            self.firm += [(inner, parent.last) for inner in parent.inner]
            self.replies += [(reply, parent.last) for reply in awaited]

    def _is_named(self, span: Span, tool: str) -> bool:
        """Whether a call has an event with its tool's name already, perhaps by a second tracer."""
        parent = self._tree.parent(span)
        if parent and _is_same_call(self._placed[parent], self._placed[span]):
            return True
        near = [
            one for one in self._children.get(span, ()) if not _named(one.attributes, self._naming)
        ]
        near += [parent] if parent and self._placed[parent].call else []
        local = (one for one in near if one.process.clock == span.process.clock)
        return any(one.name == tool for one in (span, *local))

    def _replies(self, parent: Placed, child: Placed) -> bool:
        """Whether the parent is taken to have waited for the child. Both have ended."""
        asking, asked = parent.span, child.span
        if asked.follows or asked.kind == "consumer" or asking.kind == "producer":
            return False
        if not _is_remote(asking, asked):
            return _end(child) <= _end(parent)
        # Durations can be compared whatever the clocks say.
        grace = _TIDYING_NANOSECONDS if _heard(asking, asked) else 0
        shorter = (asked.duration or 0) <= (asking.duration or 0) + grace
        awaited = shorter if asked.kind == "server" else _is_within(parent, child)
        if awaited and not _gave_up(asking, asked):
            return True
        self._noted.note(warnings.LATE_REPLY, asked)
        return False

    def _link(self, cause: Placed, effect: Placed) -> None:
        source, target = cause.first, effect.first
        if cause.span.process.clock == effect.span.process.clock:
            if cause.end is not None and cause.end <= effect.start:
                source = cause.first if cause.span.kind == "producer" else cause.last
            elif cause.start > effect.start:  # the link was added on the way
                if effect.end is None or cause.start > effect.end:
                    return self._noted.note(warnings.IMPOSSIBLE_LINK, effect.span)
                target = effect.last
        return self.links.append((source, target))


def _by_clock(span: Span) -> tuple[str, int, int, str, str]:
    """An order that neither the file's order nor a shifted clock changes."""
    return span.process.clock, span.start or 0, span.duration or 0, span.trace, span.id


def _named(attributes: dict[str, object], naming: Sequence[str]) -> str:
    for key in naming:
        if (name := attributes.get(key)) is not None and name != "":
            return name if isinstance(name, str) else spell(name)
    return ""


def _is_remote(parent: Span, child: Span) -> bool:
    over_a_wire = parent.kind in CALLERS and child.kind in CALLEES
    return over_a_wire or parent.process.clock != child.process.clock


def _is_same_call(outer: Placed, inner: Placed) -> bool:
    """As when a framework and its MCP client both trace it."""
    if outer.call is None or inner.call is None or outer.lifeline != inner.lifeline:
        return False
    return (outer.call.tool, outer.call.args) == (inner.call.tool, inner.call.args)


def _fits(parent: Placed, child: Placed) -> bool:
    """Whether the child's times say where in the parent it was called."""
    if not _is_remote(parent.span, child.span):
        return True
    return parent.span.kind not in CALLERS and _is_within(parent, child)


def _is_within(parent: Placed, child: Placed) -> bool:
    latest = child.start if child.end is None else child.end
    return parent.start <= child.start and latest <= _end(parent)


def _end(placed: Placed) -> float:
    return math.inf if placed.end is None else placed.end


def _gave_up(client: Span, server: Span) -> bool:
    """A client that failed, with no sign of an answer, has timed out or been cut off."""
    failed = client.kind == "client" and client.status == "error"
    return failed and server.status != "error" and not _heard(client, server)


def _heard(client: Span, server: Span) -> bool:
    """Whether a client records an answer's status code."""
    mine, theirs = client.attributes, server.attributes
    return client.kind == "client" and (
        any(mine.get(key) not in (None, 0, "0", "") for key in _HTTP_CODES)
        or any(key in mine and mine[key] == theirs.get(key) for key in _RPC_CODES)
    )


# One order of the moments that respects every edge that it keeps


def arrange(graph: Graph, noted: Warnings) -> tuple[list[int], list[Edge]]:
    """The moments' numbers in order, and the edges that stand, apart from the clocks'."""
    moments, firm = graph.moments, graph.firm
    times = [moment.time for moment in moments]
    chains = _chains(moments, sorted(range(len(times)), key=times.__getitem__))
    edges = firm + graph.replies + graph.links
    if len(order := _sorted(times, edges + chains)) == len(times):
        return order, edges

    if cyclic := _cyclic(times, firm + chains):
        rank = {moment: place for place, moment in enumerate(_sorted(times, firm))}
        untied = _sorted(times, firm + chains) + sorted(cyclic, key=lambda m: (cyclic[m], rank[m]))
        chains = _chains(moments, untied)
        moved = (after for before, after in chains if times[before] > times[after])
        for span in dict.fromkeys(moments[m].owner.span for m in moved):
            noted.note(warnings.WRONG_CLOCK, span)
    edges = list(firm)
    tiers = (
        (graph.replies, warnings.IMPOSSIBLE_REPLY, 0),
        (graph.links, warnings.IMPOSSIBLE_LINK, 1),
    )
    for weaker, warning, blamed in tiers:
        cyclic = _cyclic(times, edges + chains + weaker) if weaker else {}
        for edge in weaker:
            if edge[0] in cyclic and cyclic[edge[0]] == cyclic.get(edge[1]):
                noted.note(warning, moments[edge[blamed]].owner.span)
            else:
                edges.append(edge)
    return _sorted(times, edges + chains), edges


def _chains(moments: Sequence[Moment], order: Iterable[int]) -> list[Edge]:
    """An edge from each moment to the next one of its lifeline in its process."""
    lanes: dict[tuple[str, str], list[int]] = {}
    for number in order:
        owner = moments[number].owner
        lanes.setdefault((owner.lifeline, owner.span.process.clock), []).append(number)
    return [edge for lane in lanes.values() for edge in pairwise(lane)]


def _sorted(times: Sequence[int], edges: Iterable[Edge]) -> list[int]:
    """Causes first, and otherwise by time. What is on a cycle, or after one, is left out."""
    waits = [0] * len(times)
    effects: list[list[int]] = [[] for _ in times]
    for cause, effect in edges:
        effects[cause].append(effect)
        waits[effect] += 1
    ready = [(time, number) for number, time in enumerate(times) if not waits[number]]
    heapify(ready)
    order = []
    while ready:
        order.append(number := heappop(ready)[1])
        for effect in effects[number]:
            waits[effect] -= 1
            if not waits[effect]:
                heappush(ready, (times[effect], effect))
    return order


def _cyclic(times: Sequence[int], edges: list[Edge]) -> dict[int, int]:
    """For each moment that `_sorted` leaves out, its strongly connected part, causes first."""
    left = set(range(len(times))).difference(_sorted(times, edges))
    if not left:
        return {}
    import networkx as nx  # slow to load, and seldom needed

    graph: nx.DiGraph[int] = nx.DiGraph()
    graph.add_nodes_from(sorted(left))
    graph.add_edges_from(edge for edge in edges if edge[0] in left)
    parts = nx.condensation(graph)
    places = {part: place for place, part in enumerate(nx.topological_sort(parts))}
    return {moment: places[part] for moment, part in parts.graph["mapping"].items()}
