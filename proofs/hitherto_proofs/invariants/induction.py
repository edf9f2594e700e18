"""The proof: the properties and lemmas hold at first, and together survive every transition."""

from collections.abc import Iterator, Mapping, Sequence

import z3

from hitherto_proofs.claims import Progress, Status
from hitherto_proofs.invariants.transitions import Transition
from hitherto_proofs.invariants.vocabulary import (
    AXIOMS,
    INITIALLY,
    Formula,
    after,
    for_all,
    in_force,
)

EFFORT = 20_000_000  # in Z3's own units, for one question


def gaps(
    invariant: Mapping[str, Formula], transitions: Sequence[Transition], progress: Progress
) -> Iterator[tuple[Status, str]]:
    """Each step of the proof that does not go through."""
    yield from _unproved("in the first state", INITIALLY, invariant)
    for done, step in enumerate(transitions, 1):
        progress("proving settlement's invariants, transition", done, len(transitions))
        goals = {name: after(step.changes, formula) for name, formula in invariant.items()}
        yield from _unproved(f"after `{step.name}`", [*invariant.values(), *step.requires], goals)


def _unproved(
    where: str, given: Sequence[Formula], goals: Mapping[str, Formula]
) -> Iterator[tuple[Status, str]]:
    context = z3.Context()  # so that the effort does not depend on what Z3 was asked before
    solver = z3.SimpleSolver(context)
    solver.set(rlimit=EFFORT)
    solver.add(z3.And(*in_force(), *map(for_all, [*AXIOMS, *given])).translate(context))
    for name, goal in goals.items():
        solver.push()
        solver.add(z3.Not(goal).translate(context))  # its variables now name a counterexample
        answer = solver.check()
        solver.pop()
        if answer == z3.sat:
            yield "failed", f"{name} does not follow {where}"
        elif answer != z3.unsat:
            yield "unknown", f"Z3 gave no answer on {name} {where}"
