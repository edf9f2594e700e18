"""Z3 makes the choices: each node gets an integer time, and each edge is an inequality."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from hitherto_checker.auditing.polygraph import Choice, Edge, Polygraph
from hitherto_checker.smt.deadlines import milliseconds_until
from hitherto_checker.solver.z3_process import Z3, Refused, Stopped

# Measured on these problems, Z3's sparse difference logic is far ahead of its other solvers.
_OPTIONS = """(set-option :auto_config false) (set-option :smt.arith.solver 1)
(set-option :smt.relevancy 0) (set-option :smt.phase_selection 2) (set-logic QF_IDL)"""


class Chooser:
    """Raises `Stopped` when Z3 gives up. Close it."""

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
