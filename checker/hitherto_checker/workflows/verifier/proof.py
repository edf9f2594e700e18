"""A workflow as Horn clauses, with a predicate for the states at each loop's head.

A fixed point first finds the terms that are constant at a head, or equal to another. The predicate
leaves them out, so that Spacer need not discover that.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeAlias

from hitherto_checker.smt import smtlib
from hitherto_checker.smt.horn import Clause, needs_no_invariant, solve
from hitherto_checker.smt.smtlib import Circuit, is_constant
from hitherto_checker.smt.z3_process import Z3, Outcome
from hitherto_checker.workflows.verifier import monitors
from hitherto_checker.workflows.verifier.blocks import Goal, Head, LoopFreeBlock, continuations
from hitherto_checker.workflows.verifier.model import Model
from hitherto_checker.workflows.verifier.symbols import Symbols

# For each term of a state: the constant that it always is, or the first term that it always equals.
Layout: TypeAlias = list[str | int]


class Horn:
    def __init__(self, model: Model, poll: Callable[[], None]) -> None:
        blank, after = monitors.initial(model), continuations(model.program.body)
        self._sorts = [sort for _, sort in monitors.terms_of(blank)]
        self._layouts: dict[Head, Layout] = {None: [term for term, _ in monitors.terms_of(blank)]}
        self._blocks: dict[Head, tuple[Circuit, list[str], LoopFreeBlock]] = {}
        # Assume the most, and give up only what some block contradicts, until none does.
        pending: dict[Head, None] = {None: None}
        while pending:
            poll()
            del pending[head := next(iter(pending))]
            circuit, terms = Circuit(), list[str]()
            for place, known in enumerate(self._layouts[head]):
                own = circuit.fresh(self._sorts[place]) if known == place else None
                terms.append(known if isinstance(known, str) else own or terms[known])
            symbols = Symbols(model.value_classes, circuit, model.program.guards.variables)
            block = LoopFreeBlock(model, symbols).run(
                head, monitors.refilled(blank, iter(terms)), after
            )
            self._blocks[head] = circuit, terms, block
            for target, _, _, state in block.exits:
                layout = _refined(self._layouts.get(target), monitors.terms_of(state))
                if layout != self._layouts.get(target):
                    self._layouts[target], pending[target] = layout, None
        self._names = {head: f"head{number}" for number, head in enumerate(self._layouts)}

    def avoids(self, goal: Goal, z3: Z3) -> Outcome:
        """`sat` proves that no run reaches `goal`."""
        clauses = list(self._clauses(goal))
        predicates = {
            name: self._arguments(head, self._sorts)
            for head, name in self._names.items()
            if head is not None
        }
        # Where any states at the heads will do, Spacer gives quantifiers, which are slow to check.
        if needs_no_invariant(predicates, clauses, z3):
            return "sat"
        return solve(predicates, clauses, z3)

    def _clauses(self, goal: Goal) -> Iterator[Clause]:
        for head, (circuit, terms, block) in self._blocks.items():
            here = self._reached(head, terms)
            for target, when, _, state in block.exits:
                there = self._reached(target, [term for term, _ in monitors.terms_of(state)])
                yield Clause(circuit.slice([here, when], [there]), there)
            if goal in block.goals:
                reached = smtlib.some(when for when, _ in block.goals[goal])
                yield Clause(circuit.slice([here, reached]), smtlib.FALSE)

    def _arguments(self, head: Head, terms: list[str]) -> list[str]:
        return [terms[place] for place, known in enumerate(self._layouts[head]) if known == place]

    def _reached(self, head: Head, terms: list[str]) -> str:
        if head is None:
            return smtlib.TRUE
        arguments = self._arguments(head, terms)
        return smtlib.apply(self._names[head], arguments) if arguments else self._names[head]


def _refined(old: Layout | None, terms: Iterable[tuple[str, str]]) -> Layout:
    layout: Layout = []
    first: dict[object, int] = {}
    for place, (term, sort) in enumerate(terms):
        known = term if old is None else old[place]
        stays = known == term and is_constant(term)
        layout.append(term if stays else first.setdefault((known, term, sort), place))
    return layout
