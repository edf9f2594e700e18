"""Proving that a formula holds at no event of any run."""

from collections.abc import Iterable

from hitherto_checker.solver import smt
from hitherto_checker.solver.abstraction import Abstraction, Clause
from hitherto_checker.solver.domains import subterms
from hitherto_checker.solver.problem import Problem
from hitherto_checker.solver.symbolic import is_nonlinear
from hitherto_checker.solver.z3_process import Z3, Outcome, Refused
from hitherto_spec.guards import syntax

# Without these rewritings, the solution is a plain formula for each predicate, fit to be checked.
_SPACER = """(reset)
(set-logic HORN)
(set-option :fp.engine spacer)
(set-option :fp.xform.slice false)
(set-option :fp.xform.inline_linear false)
(set-option :fp.xform.inline_eager false)
"""


def prove_impossible(problem: Problem, z3: Z3) -> bool:
    """False says nothing: the abstraction may hold events that no run has."""
    for linear in (True, False) if _has_products(problem) else (True,):
        system = Abstraction(problem, z3.poll, linear=linear)
        if solve(system.declarations(), list(system.clauses()), z3) == "sat":
            return True
    return False


def solve(declarations: Iterable[str], clauses: list[Clause], z3: Z3) -> Outcome:
    """Whether Horn clauses have a solution. One that is found is also checked."""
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
    rule = f"(=> {smt.every(clause.script.facts)} {clause.head})"
    if not clause.script.variables:
        return f"(assert {rule})"
    variables = " ".join(f"({name} {sort})" for name, sort in clause.script.variables)
    return f"(assert (forall ({variables}) {rule}))"


def is_solution(model: str, clauses: list[Clause], z3: Z3) -> bool:
    """Check the invariants clause by clause, so that the answer does not rest on Spacer."""
    z3.send("(reset)\n" + model.strip()[1:-1].removeprefix("model"))
    return all(
        z3.send(f"(push) {script.text()} (assert (not {head})) (check-sat) (pop)") == "unsat"
        for script, head in clauses
    )


def _has_products(problem: Problem) -> bool:
    atoms = (formula for formula, _ in problem.plan.parts if isinstance(formula, syntax.Atom))
    terms = (term for atom in atoms for term in subterms(atom))
    return any(isinstance(term, syntax.Arithmetic) and is_nonlinear(term) for term in terms)
