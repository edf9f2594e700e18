"""Proving that a formula holds at no event of any run."""

from hitherto_checker.smt import horn
from hitherto_checker.smt.symbolic import is_nonlinear, subterms
from hitherto_checker.solver.abstraction import Abstraction
from hitherto_checker.solver.problem import Problem
from hitherto_checker.solver.z3_process import Z3
from hitherto_spec.guards import syntax


def prove_impossible(problem: Problem, z3: Z3) -> bool:
    """False says nothing: the abstraction may hold events that no run has."""
    for linear in (True, False) if _has_products(problem) else (True,):
        system = Abstraction(problem, z3.poll, linear=linear)
        if horn.solve(system.predicates(), list(system.clauses()), z3) == "sat":
            return True
    return False


def _has_products(problem: Problem) -> bool:
    atoms = (formula for formula, _ in problem.plan.parts if isinstance(formula, syntax.Atom))
    terms = (term for atom in atoms for term in subterms(atom))
    return any(isinstance(term, syntax.Arithmetic) and is_nonlinear(term) for term in terms)
