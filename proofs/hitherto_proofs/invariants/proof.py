"""The claims about the model of settlement, and their proof by induction.

The properties and lemmas hold at first, and together survive every transition. Z3 is asked about
each of them after each transition, so that a gap in the proof is named.
"""

from collections.abc import Iterator, Mapping, Sequence

import z3

from hitherto_proofs.claims import Claim, Progress, Status
from hitherto_proofs.invariants.properties import LEMMAS, SAFETY, WITNESSES
from hitherto_proofs.invariants.runs import Runs
from hitherto_proofs.invariants.transitions import TRANSITIONS, Transition
from hitherto_proofs.invariants.vocabulary import (
    AXIOMS,
    INITIALLY,
    Formula,
    after,
    for_all,
    in_force,
)


def claims(progress: Progress) -> list[Claim]:
    found = safety(progress)
    runs = Runs(TRANSITIONS)
    total = len(WITNESSES) + sum(len(one.needs) for one in SAFETY)
    for source in (reachability(runs), necessity(runs)):
        for claim in source:
            found.append(claim)
            progress("searching settlement's runs, claim", len(found) - len(SAFETY), total)
    return found


def safety(progress: Progress) -> list[Claim]:
    """The properties lean on each other, so none is proved unless all are."""
    invariant = {one.name: one.formula for one in SAFETY} | LEMMAS
    found = list(gaps(invariant, TRANSITIONS, progress))
    status: Status = "proved"
    if found:
        status = "failed" if any(how == "failed" for how, _ in found) else "unknown"
    detail = "\n".join(words for how, words in found if how == status)
    opening = "In the model of settlement, with any number of transactions, calls and crashes"
    return [Claim(one.name, f"{opening}, {one.words}.", "Z3", status, detail) for one in SAFETY]


def reachability(runs: Runs) -> Iterator[Claim]:
    for witness in WITNESSES:
        statement = f"The model of settlement has a run in which {witness.words}."
        yield Claim(witness.name, statement, "Z3", *runs.find(witness.end, through=witness.through))


def necessity(runs: Runs) -> Iterator[Claim]:
    for one in SAFETY:
        for rule in one.needs:
            yield Claim(
                f"{one.name} needs {rule.name.lower()}",
                f"Without the rule that {rule.value}, the model of settlement has a run from its "
                f"first state that breaks {one.name}.",
                "Z3",
                *runs.find(~one.formula, without=rule),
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
