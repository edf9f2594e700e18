"""Bounded search: all runs, one leg further at each step."""

from collections import defaultdict

from hitherto_checker.smt import smtlib
from hitherto_checker.smt.smtlib import Circuit
from hitherto_checker.solver.z3_process import Z3, Outcome
from hitherto_checker.workflows.verifier import monitors
from hitherto_checker.workflows.verifier.legs import Exit, Goal, Leg, sequels
from hitherto_checker.workflows.verifier.model import Model
from hitherto_checker.workflows.verifier.symbols import Symbols
from hitherto_spec.workflows.tree import While


class Unrolling:
    def __init__(self, model: Model, z3: Z3) -> None:
        self.legs: list[Leg] = []  # in the order in which a run takes them
        self.depth = 0
        self.symbols = Symbols(model.cells, Circuit(), model.program.guards.variables)
        self._model, self._z3 = model, z3
        self._after = sequels(model.program.body)
        self._latest: list[Leg] = []

    @property
    def complete(self) -> bool:
        """Whether every run has ended."""
        return self.depth > 0 and not any(leg.exits for leg in self._latest)

    def deepen(self) -> None:
        model, symbols = self._model, self.symbols
        arrivals: dict[While, list[Exit]] = defaultdict(list)
        for exit_ in (exit_ for leg in self._latest for exit_ in leg.exits):
            arrivals[exit_.head].append(exit_)
        self._latest = []
        if not self.depth:
            self._latest.append(Leg(model, symbols).run(None, monitors.initial(model), self._after))
        for head, (first, *others) in arrivals.items():
            self._z3.poll()
            _, when, clean, state = first
            for other in others:
                state = monitors.merged(symbols, other.when, other.state, state)
                clean = symbols.circuit.choose(other.when, other.clean, clean)
                when = symbols.circuit.name(smtlib.either(when, other.when))
            self._latest.append(Leg(model, symbols, when, clean).run(head, state, self._after))
        self.legs += self._latest
        self.depth += 1

    def reaches(self, goal: Goal, milliseconds: int, *, cleanly: bool = False) -> Outcome:
        """In the latest step. After `sat`, Z3 has the model."""
        ways = (way for leg in self._latest for way in leg.goals.get(goal, ()))
        reached = smtlib.some(smtlib.both(when, clean) if cleanly else when for when, clean in ways)
        if reached == smtlib.FALSE:
            return "unsat"
        assumption = self.symbols.circuit.name(reached)
        self._z3.send(self.symbols.circuit.unsent())
        return self._z3.check([assumption] * (assumption != smtlib.TRUE), milliseconds=milliseconds)
