"""Constrained Horn clauses, which Z3's Spacer solves.

A solution gives each predicate an inductive invariant, and so proves that no clause with the head
`false` can fire. It counts only after plain SMT queries have checked it, clause by clause.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, TypeAlias

from hitherto_checker.smt import smtlib
from hitherto_checker.smt.z3_process import Z3, Outcome, Refused

Predicates: TypeAlias = Mapping[str, Sequence[str]]  # each with the sorts of its arguments

# Without these rewritings, the solution is a plain formula for each predicate, fit to be checked.
_SPACER = """(reset)
(set-logic HORN)
(set-option :fp.engine spacer)
(set-option :fp.xform.slice false)
(set-option :fp.xform.inline_linear false)
(set-option :fp.xform.inline_eager false)
"""


class Clause(NamedTuple):
    """For all values of the script's variables, its facts imply `head`."""

    script: smtlib.Script
    head: str


def solve(predicates: Predicates, clauses: list[Clause], z3: Z3) -> Outcome:
    """Whether Horn clauses have a solution. One that is found is also checked."""
    declarations = [
        f"(declare-fun {p} ({' '.join(sorts)}) Bool)" for p, sorts in predicates.items()
    ]
    try:
        reply = z3.send(
            "\n".join([_SPACER, *declarations, *map(_assertion, clauses), "(check-sat)"])
        )
        if reply == "sat" and is_solution(z3.send("(get-model)"), clauses, z3):
            return "sat"
    except Refused:
        return "unknown"
    return "unsat" if reply == "unsat" else "unknown"


def _assertion(clause: Clause) -> str:
    rule = f"(=> {smtlib.every(clause.script.facts)} {clause.head})"
    if not clause.script.variables:
        return f"(assert {rule})"
    variables = " ".join(f"({name} {sort})" for name, sort in clause.script.variables)
    return f"(assert (forall ({variables}) {rule}))"


def is_solution(model: str, clauses: list[Clause], z3: Z3, effort: int = 0) -> bool:
    """Check the invariants clause by clause, so that the answer does not rest on Spacer."""
    z3.send("(reset)\n" + model.strip()[1:-1].removeprefix("model"))

    def is_met(script: smtlib.Script, head: str) -> bool:
        z3.send(f"(push) {script.text()} (assert (not {head}))")
        outcome = z3.check((), effort)
        z3.send("(pop)")
        return outcome == "unsat"

    return all(is_met(*clause) for clause in clauses)


def needs_no_invariant(
    predicates: Predicates, clauses: list[Clause], z3: Z3, effort: int = 0
) -> bool:
    """Whether `true` for every predicate is a solution. Past the `effort`, the answer is no."""
    definitions = []
    for name, sorts in predicates.items():
        parameters = " ".join(f"(x{n} {sort})" for n, sort in enumerate(sorts))
        definitions.append(f"(define-fun {name} ({parameters}) Bool true)")
    return is_solution(f"({' '.join(definitions)})", clauses, z3, effort)
