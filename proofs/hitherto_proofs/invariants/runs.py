"""Bounded model checking: the short runs of a small instance of the model, from its first state.

The instance is the smallest that has a conflict: two transactions with a call each, in plain
booleans.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import product
from typing import Any

import z3

from hitherto_proofs.claims import Status
from hitherto_proofs.invariants import vocabulary as v
from hitherto_proofs.invariants.transitions import Transition
from hitherto_proofs.invariants.vocabulary import Formula, Rule, after, in_force, instances

TXS = z3.Consts("T1 T2", v.Tx)
CALLS = z3.Consts("a b", v.Call)  # of T1, and of T2
ELEMENTS = [*TXS, *CALLS]
ATOMS = [atom for form in v.STATE.values() for atom in instances(form, ELEMENTS)]
BITS = [z3.Bool(str(atom)) for atom in ATOMS]

_FIXED = (
    *(relation(v.T, v.U) for relation in (v.earlier, v.same_key, v.siblings)),
    *(v.overlap(v.A, v.B), v.reads(v.A), v.prompt(v.A)),
)
_OWNERS = [(v.owner(call), tx) for call, tx in zip(CALLS, TXS, strict=True)]
_BOOLEANS = [
    *zip(ATOMS, BITS, strict=True),
    *((atom, z3.Bool(str(atom))) for form in _FIXED for atom in instances(form, ELEMENTS)),
    *((x == y, z3.BoolVal(x is y)) for xs in (TXS, CALLS) for x, y in product(xs, xs)),
    *((x != y, z3.BoolVal(x is not y)) for xs in (TXS, CALLS) for x, y in product(xs, xs)),
]


def subjects(variable: Any) -> list[Any]:
    return [None] if variable is None else TXS if variable.sort() == v.Tx else CALLS


def in_bits(formula: Formula) -> Formula:
    """A formula without variables, in BITS and in booleans for what is fixed."""
    return z3.substitute(z3.substitute(formula, *_OWNERS), *_BOOLEANS)


def everywhere(formulas: Iterable[Formula]) -> Formula:
    return z3.And(True, *[case for formula in formulas for case in instances(formula, ELEMENTS)])


def somewhere(formula: Formula) -> Formula:
    return z3.Or(*instances(formula, ELEMENTS))


LONGEST = 16
EFFORT = 200_000_000  # in Z3's own units, for one search

_KINDS = {
    "an optimistic read": v.optimistic,
    "a read that waits": v.waiting_read,
    "a reversible call": v.reversible,
    "a queued call": v.queued,
}
_TIES = {
    "the calls overlap": v.overlap(*CALLS),
    "T1 and T2 have one key": v.same_key(*TXS),
    "T1 and T2 are siblings": v.siblings(*TXS),
}


class Runs:
    def __init__(self, transitions: Sequence[Transition]) -> None:
        self._moves = [(step, x) for step in transitions for x in subjects(step.subject)]
        self._names = [step.name if x is None else f"{step.name} {x}" for step, x in self._moves]
        self._states = [z3.BoolVector(f"state{n}", len(BITS)) for n in range(LONGEST + 1)]
        self._chosen = [z3.BoolVector(f"move{n}", len(self._moves)) for n in range(LONGEST)]
        # A context of its own, so that the runs do not depend on what Z3 was asked before.
        self._solver = z3.SolverFor("QF_FD", ctx=z3.Context())
        self._solver.set(rlimit=EFFORT)
        self._searches = 0
        first = self._at(0, everywhere([*v.AXIOMS, v.earlier(*TXS), *v.INITIALLY]))
        self._solver.add(self._here(z3.And(first, *self._steps())))
        self._choices = [[self._here(bit) for bit in bits] for bits in self._chosen]

    def find(
        self, goal: Formula, *, without: Rule | None = None, through: Sequence[str] = ()
    ) -> tuple[Status, str]:
        """A run that has the moves `through`, in order, and ends with some case of `goal`."""
        self._searches += 1
        wanted = z3.Bool(f"search{self._searches}")
        reached = self._at(LONGEST, somewhere(goal))
        self._solver.add(self._here(z3.Implies(wanted, reached & self._passes(through))))
        assumed = [self._here(literal) for literal in (wanted, *in_force(without))]
        answer = self._solver.check(*assumed)
        if answer == z3.unsat:
            return "failed", f"two transactions with a call each have none in {LONGEST} steps"
        if answer != z3.sat:
            return "unknown", "Z3 gave no answer"
        return "proved", self._told(self._pruned(assumed))

    def _here(self, formula: Formula) -> Formula:
        return formula.translate(self._solver.ctx)

    def _at(self, n: int, formula: Formula) -> Formula:
        """A formula about the state, as one about the state after `n` steps."""
        return z3.substitute(in_bits(formula), *zip(BITS, self._states[n], strict=True))

    def _steps(self) -> Iterator[Formula]:
        """At each step one move is chosen, or none."""
        chosen, later = self._chosen[0], self._states[1]
        new, allowed = list(BITS), [z3.AtMost(*chosen, 1)]
        for bit, (step, subject) in zip(chosen, self._moves, strict=True):
            move = z3.And(everywhere(step.requires), *after(step.changes, z3.And(ATOMS)).children())
            about = [] if subject is None else [(step.subject, subject)]
            requires, *truths = map(z3.simplify, in_bits(z3.substitute(move, *about)).children())
            allowed.append(z3.Implies(bit, requires))
            for n, truth in enumerate(truths):
                new[n] = new[n] if truth.eq(BITS[n]) else z3.If(bit, truth, new[n])
        one_step = z3.And(*allowed, *[x == y for x, y in zip(later, new, strict=True)])
        for n in range(LONGEST):
            names = [*self._states[n], *self._states[n + 1], *self._chosen[n]]
            yield z3.substitute(one_step, *zip([*BITS, *later, *chosen], names, strict=True))

    def _passes(self, names: Sequence[str]) -> Formula:
        passed = [z3.BoolVal(True)] * (LONGEST + 1)  # the names so far, within n steps
        for name in names:
            before, passed = passed, [z3.BoolVal(False)]
            for n, bits in enumerate(self._chosen):
                passed.append(passed[n] | before[n] & bits[self._names.index(name)])
        return passed[-1]

    def _pruned(self, assumed: list[Formula]) -> Any:
        """The run that was found, less each step and each tie that it can do without."""
        model = self._solver.model()
        used: list[Formula] = []
        unused: list[Formula] = []
        for bit in (bit for bits in self._choices for bit in bits):
            (used if z3.is_true(model[bit]) else unused).append(bit)
        name = z3.FreshBool(ctx=self._solver.ctx)
        self._solver.add(name != z3.Or(unused))
        assumed = [*assumed, name]
        for bit in [*reversed(used), *(self._here(in_bits(tie)) for tie in _TIES.values())]:
            if self._solver.check(*assumed, ~bit) == z3.sat:
                model = self._solver.model()
                assumed.append(~bit)
        return model

    def _told(self, model: Any) -> str:
        def true(formula: Formula) -> bool:
            return bool(z3.is_true(model.eval(self._here(in_bits(formula)), True)))

        steps = [
            name
            for bits in self._choices
            for bit, name in zip(bits, self._names, strict=True)
            if z3.is_true(model[bit])
        ]
        cast = [
            f"{call} is {words} of {tx}"
            for call, tx in zip(CALLS, TXS, strict=True)
            for words, kind in _KINDS.items()
            if f"take {call}" in steps and true(kind(call))
        ]
        cast += [words for words, tie in _TIES.items() if true(tie)]
        return "\n".join(filter(None, ["; ".join(cast), ", ".join(steps)]))
