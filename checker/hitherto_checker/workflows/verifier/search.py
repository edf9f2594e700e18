"""Bounded model checking of a workflow: all its runs, one loop-free block further at each step.

The script only grows, so Z3 keeps what it has learned. A collection that is looped over has only
a few items here, and then `is_limited`: to find no run proves nothing.
"""

from collections import defaultdict

from hitherto_checker.smt import smtlib
from hitherto_checker.smt.z3_process import Z3, Outcome
from hitherto_checker.workflows.verifier import monitors
from hitherto_checker.workflows.verifier.blocks import Exit, Goal, LoopFreeBlock, continuations
from hitherto_checker.workflows.verifier.model import Model
from hitherto_checker.workflows.verifier.symbols import Symbols
from hitherto_checker.workflows.verifier.typed import Typed
from hitherto_spec.workflows.tree import While


class Unrolling:
    def __init__(self, model: Model, z3: Z3) -> None:
        self.blocks: list[LoopFreeBlock] = []  # in the order in which a run takes them
        self.depth = 0
        self.symbols = Symbols(model.vocabulary, model.vocabulary.widest, 0, z3.poll)
        self._typed = Typed(self.symbols, model.program.guards.variables)
        self._model, self._z3 = model, z3
        self._after = continuations(model.program.body)
        self._latest: list[LoopFreeBlock] = []

    @property
    def complete(self) -> bool:
        """Whether every run has ended."""
        return self.depth > 0 and not any(block.exits for block in self._latest)

    @property
    def is_limited(self) -> bool:
        return self.symbols.values.limited

    def deepen(self) -> None:
        model, symbols, typed = self._model, self.symbols, self._typed
        arrivals: dict[While, list[Exit]] = defaultdict(list)
        for exit_ in (exit_ for block in self._latest for exit_ in block.exits):
            arrivals[exit_.head].append(exit_)
        self._latest = []
        if not self.depth:
            start = monitors.initial(model, symbols)
            self._latest.append(LoopFreeBlock(model, symbols, typed).run(None, start, self._after))
        for head, (first, *others) in arrivals.items():
            self._z3.poll()
            _, when, clean, state = first
            for other in others:
                state = monitors.merged(symbols, other.when, other.state, state)
                clean = symbols.circuit.choose(other.when, other.clean, clean)
                when = symbols.circuit.name(smtlib.either(when, other.when))
            self._latest.append(
                LoopFreeBlock(model, symbols, typed, when, clean).run(head, state, self._after)
            )
        typed.settle()
        self.blocks += self._latest
        self.depth += 1

    def reaching(self, goal: Goal, *, cleanly: bool = False) -> list[str] | None:
        """What Z3 is to assume for a run to reach it in the latest step. None if none can."""
        ways = (way for block in self._latest for way in block.goals.get(goal, ()))
        reached = smtlib.some(smtlib.both(when, clean) if cleanly else when for when, clean in ways)
        if reached == smtlib.FALSE:
            return None
        assumption = self.symbols.circuit.name(reached)
        self._z3.send(self.symbols.circuit.unsent())
        return [assumption] * (assumption != smtlib.TRUE)

    def reaches(self, goal: Goal, milliseconds: int) -> Outcome:
        assumptions = self.reaching(goal)
        if assumptions is None:
            return "unsat"
        return self._z3.check(assumptions, milliseconds=milliseconds)
