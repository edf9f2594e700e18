"""The search for a serial order, and for a few transactions that have none.

Each independent group's polygraph is pruned, and then scheduled greedily. The choices on which the
schedule deadlocks go to Z3, and the schedule is tried again with its answers, until it completes or
Z3 finds none. A set that has no order is then shrunk by delta debugging.
"""

import heapq
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass

from hitherto_checker.auditing.dependencies import Footprints, independent_groups, restricted
from hitherto_checker.auditing.polygraph import Chain, Choice, Edge, Poll, Polygraph, prune
from hitherto_checker.checking.trace import Progress
from hitherto_checker.smt.deadlines import milliseconds_until
from hitherto_checker.smt.z3_process import Z3, Refused, Stopped

_MOST_PARTS = 256  # into which a refuted set is cut, to find what it can do without


@dataclass(frozen=True)
class Refuted:
    """These transactions have no serial order, even without their reads from others."""

    transactions: list[int]
    minimal: bool = False  # without any one of them, the rest have one


class Search:
    def __init__(self, deadline: float, progress: Progress) -> None:
        self._deadline = deadline
        self._progress = progress
        self._rounds = 0

    def poll(self) -> None:
        if time.monotonic() > self._deadline:
            raise Stopped

    def serial_order(self, footprints: Footprints) -> list[int] | Refuted:
        """Raises `Stopped` if time runs out before the answer is known."""
        groups = independent_groups(footprints)
        graphs = {
            place: Polygraph(restricted(footprints, group))
            for place, group in enumerate(groups)
            if len(group) > 1
        }
        # Cheap work first, so that one hard group does not hide a plain fault in another.
        by_size = sorted(graphs, key=lambda place: len(groups[place]))
        for step in (self._pruned, self._solved):
            for place in by_size:
                if isinstance(outcome := step(graphs[place]), Refuted):
                    return self._shrunk(footprints, outcome.transactions)
                groups[place] = outcome or groups[place]
        return [number for group in groups for number in group]

    def _pruned(self, graph: Polygraph) -> Refuted | None:
        if not (cycle := prune(graph, self.poll)):
            return None
        with suppress(Stopped):
            return Refuted(sorted(graph.grounds(cycle, (), self.poll)))
        return Refuted(graph.transactions)

    def _solved(self, graph: Polygraph) -> list[int] | Refuted:
        """Z3 is given only the choices that a greedy schedule gets wrong. Each round adds some."""
        with closing(Chooser(graph, self._deadline)) as chooser:
            schedule = Schedule(graph, [], _by_depth(graph), self.poll)
            while schedule.deadlocked:
                self._rounds += 1
                self._progress("searching for a serial order: round", self._rounds, None)
                if (chosen := chooser.choose(schedule.deadlocked)) is None:
                    with suppress(Stopped):
                        return self._refuted_by(graph, chooser.to_blame())
                    return Refuted(graph.transactions)
                schedule = Schedule(graph, chosen, schedule.order, self.poll)
        count = len(graph.transactions)
        return [graph.transactions[node] for node in schedule.order if node < count]

    def _refuted_by(self, graph: Polygraph, choices: list[Choice]) -> Refuted:
        chains = {chain for choice in choices for chain in choice}
        lasts = {chain.last for chain in chains}
        edges = [edge for chain in chains for edge in graph.paths(chain.first, lasts)]
        nodes = [node for chain in chains for node in (*chain.writers, chain.last)]
        return Refuted(sorted(graph.grounds(edges, nodes, self.poll)))

    def _shrunk(self, footprints: Footprints, suspects: list[int]) -> Refuted:
        """Leaves out ever smaller parts, wherever the rest still have no serial order."""
        size = len(suspects)
        with suppress(Stopped):
            while size > 1 and len(suspects) <= _MOST_PARTS * (size // 2):
                size //= 2
                for part in [set(suspects[n : n + size]) for n in range(0, len(suspects), size)]:
                    self._progress("narrowing down a fault: suspects", len(suspects), None)
                    rest = [number for number in suspects if number not in part]
                    if len(rest) < len(suspects):
                        suspects = self._refuted_among(restricted(footprints, rest)) or suspects
            return Refuted(suspects, minimal=size == 1)
        return Refuted(suspects)

    def _refuted_among(self, footprints: Footprints) -> list[int]:
        graph = Polygraph(footprints)
        outcome = self._pruned(graph) or self._solved(graph)
        return outcome.transactions if isinstance(outcome, Refuted) else []


def _by_depth(graph: Polygraph) -> list[int]:
    """A guess at the order: by how far along its longest path each node lies."""
    order = graph.topological_order()
    behind, ahead = [0] * len(order), [0] * len(order)
    for node in order:
        for later in graph.after[node]:
            behind[later] = max(behind[later], behind[node] + 1)
    for node in reversed(order):
        ahead[node] = max((ahead[later] + 1 for later in graph.after[node]), default=0)
    return sorted(order, key=lambda n: (behind[n] + 0.5) / (behind[n] + ahead[n] + 1))


# A greedy schedule, in which each chain locks its key from its first node to its last


class Schedule:
    """`order` is a serial order, unless some choices that `chosen` leaves open are `deadlocked`.

    Deadlocks are kept rare by taking a lock only on the way to freeing one, or when none is held.
    Beyond that, nodes go in the order of `preferred`.
    """

    def __init__(
        self, graph: Polygraph, chosen: Iterable[Edge], preferred: Sequence[int], poll: Poll
    ) -> None:
        self.order: list[int] = []
        self.deadlocked: list[Choice] = []
        nodes = range(len(graph.after))
        self._after = [list(successors) for successors in graph.after]
        for earlier, later in chosen:
            self._after[earlier].append(later)
        self._before: list[list[int]] = [[] for _ in nodes]
        for node in nodes:
            for later in self._after[node]:
                self._before[later].append(node)
        self._opens: list[list[Chain]] = [[] for _ in nodes]
        self._closes: list[list[Chain]] = [[] for _ in nodes]
        for chains in graph.chains:
            for chain in chains:
                self._opens[chain.first].append(chain)
                self._closes[chain.last].append(chain)
        locks = [any(chain.last != node for chain in self._opens[node]) for node in nodes]
        self._entry = {node: (locks[node], rank, node) for rank, node in enumerate(preferred)}
        self._missing = [len(earlier) for earlier in self._before]
        self._may_run = [not takes_lock for takes_lock in locks]
        self._wanted = [False for _ in nodes]
        self._done = [False for _ in nodes]
        self._holder: dict[str, Chain] = {}
        self._ready: list[tuple[bool, int, int]] = []
        self._queues: dict[str, list[tuple[bool, int, int]]] = defaultdict(list)
        self._run_all(preferred, poll)

    def _run_all(self, preferred: Sequence[int], poll: Poll) -> None:
        for node in preferred:
            self._offer(node)
        goals = iter(preferred)
        while len(self.order) < len(preferred):
            poll()
            if self._ready:
                self._try(heapq.heappop(self._ready)[-1])
            elif self._holder:
                self._break_deadlock()
            else:
                self._want(next(goals))

    def _offer(self, node: int) -> None:
        if self._may_run[node] and not self._missing[node]:
            heapq.heappush(self._ready, self._entry[node])

    def _want(self, goal: int) -> None:
        """Lets `goal` and all that it follows take locks."""
        pending = [goal]
        while pending:
            node = pending.pop()
            if not self._wanted[node]:
                self._wanted[node] = True
                pending += self._before[node]
                if not self._may_run[node]:
                    self._may_run[node] = True
                    self._offer(node)

    def _blocked(self, node: int) -> Chain | None:
        return next((chain for chain in self._opens[node] if chain.key in self._holder), None)

    def _try(self, node: int) -> None:
        if blocked := self._blocked(node):
            heapq.heappush(self._queues[blocked.key], self._entry[node])
        else:
            self._run(node)
        for chain in self._opens[node]:
            self._wake(chain.key)

    def _run(self, node: int) -> None:
        self.order.append(node)
        self._done[node] = True
        for later in self._after[node]:
            self._missing[later] -= 1
            self._offer(later)
        for chain in self._opens[node]:
            self._holder[chain.key] = chain
            self._want(chain.last)
        for chain in self._closes[node]:
            if self._holder.get(chain.key) is chain:
                self._release(chain.key)

    def _release(self, key: str) -> None:
        del self._holder[key]
        self._wake(key)

    def _wake(self, key: str) -> None:
        """One waiter at a time, or a hot key would take quadratic time."""
        if key not in self._holder and self._queues[key]:
            heapq.heappush(self._ready, heapq.heappop(self._queues[key]))

    def _break_deadlock(self) -> None:
        """Notes a ring of waits and frees one of its locks, so that one pass finds many."""
        node = next(iter(self._holder.values())).last
        waits: list[Choice] = []
        seen: dict[int, int] = {}
        while node not in seen:
            seen[node] = len(waits)
            if not self._missing[node] and (blocked := self._blocked(node)):
                waits.append((self._holder[blocked.key], blocked))
                node = self._holder[blocked.key].last
            else:
                while self._done[self._before[node][-1]]:
                    self._before[node].pop()
                node = self._before[node][-1]
        ring = waits[seen[node] :]
        self.deadlocked += ring
        self._release(ring[0][0].key)


# The choices that it gets wrong

# Measured on these problems, Z3's sparse difference logic is far ahead of its other solvers.
_OPTIONS = """(set-option :auto_config false) (set-option :smt.arith.solver 1)
(set-option :smt.relevancy 0) (set-option :smt.phase_selection 2) (set-logic QF_IDL)"""


class Chooser:
    """Z3 makes the choices: each node gets an integer time, and each edge is an inequality.

    Raises `Stopped` when Z3 gives up. Close it.
    """

    def __init__(self, graph: Polygraph, deadline: float) -> None:
        self._graph = graph
        self._deadline = deadline
        self._z3 = Z3(deadline)
        self._choices: list[Choice] = []

    def close(self) -> None:
        self._z3.close()

    def choose(self, further: Sequence[Choice]) -> list[Edge] | None:
        """An edge for each choice given so far, with no cycle among all edges; None if none is."""
        if not self._choices:
            self._send(self._problem())
        self._choices += further
        self._send("".join(f"(assert {_either(choice)})" for choice in further))
        if not self._satisfiable():
            return None
        with _giving_up():
            model = self._z3.values(f"t{node}" for node in range(len(self._graph.after)))
        times = [moment or 0 for moment in model.values()]
        return [
            (one.last, other.first)
            if times[one.last] < times[other.first]
            else (other.last, one.first)
            for one, other in self._choices
        ]

    def to_blame(self) -> list[Choice]:
        """After `choose` has failed: some choices that are enough to make it fail."""
        named = {f"c{number}": choice for number, choice in enumerate(self._choices)}
        self._send(f"(reset) (set-option :produce-unsat-cores true) {self._problem()}")
        self._send(
            "".join(f"(assert (! {_either(one)} :named {name}))" for name, one in named.items())
        )
        if self._satisfiable():
            raise Stopped
        return [named[name] for name in self._send("(get-unsat-core)").strip("()").split()]

    def _send(self, commands: str) -> str:
        with _giving_up():
            return self._z3.send(commands)

    def _problem(self) -> str:
        after = self._graph.after
        declared = [f"(declare-const t{node} Int)" for node in range(len(after))]
        edges = [f"(assert (< t{node} t{to}))" for node in range(len(after)) for to in after[node]]
        return "\n".join([_OPTIONS, *declared, *edges])

    def _satisfiable(self) -> bool:
        outcome = self._z3.check(milliseconds=milliseconds_until(self._deadline))
        if outcome == "unknown":
            raise Stopped
        return outcome == "sat"


@contextmanager
def _giving_up() -> Iterator[None]:
    try:
        yield
    except Refused as refusal:  # as when it is out of memory
        raise Stopped from refusal


def _either(choice: Choice) -> str:
    one, other = choice
    return f"(or (< t{other.last} t{one.first}) (< t{one.last} t{other.first}))"
