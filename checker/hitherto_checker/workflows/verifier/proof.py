"""A workflow as Horn clauses, with a predicate for the states at each loop's head.

A fixed point first finds the columns that are constant at a head, or equal to another. The
predicate leaves them out, so that Spacer need not discover that.
"""

from collections.abc import Callable, Iterable, Iterator
from fractions import Fraction
from typing import TypeAlias

from hitherto_checker.smt import smtlib
from hitherto_checker.smt.horn import Clause, needs_no_invariant, solve
from hitherto_checker.smt.replies import constant, parse
from hitherto_checker.smt.smtlib import FALSE, TRUE
from hitherto_checker.smt.z3_process import Z3, Outcome
from hitherto_checker.workflows.verifier import monitors
from hitherto_checker.workflows.verifier.blocks import Goal, Head, LoopFreeBlock, continuations
from hitherto_checker.workflows.verifier.heads import Column, Heads, Sort
from hitherto_checker.workflows.verifier.model import Model
from hitherto_checker.workflows.verifier.symbols import Symbols
from hitherto_checker.workflows.verifier.typed import Typed

# For each column: the constant that it always is, or the first column that it always equals.
Layout: TypeAlias = list[str | int]


class _Transition:
    """From any state at a head that fits its layout, to the next heads."""

    def __init__(
        self, model: Model, head: Head, layout: Layout, keys: int, poll: Callable[[], None]
    ) -> None:
        self.symbols = symbols = Symbols(model.vocabulary, None, keys, poll)
        self.columns: list[Column] = []
        self._layout, self._known = layout, dict[str, str]()
        heads, typed = Heads(model, symbols), Typed(symbols, model.program.guards.variables)
        state = monitors.initial(model, symbols) if head is None else heads.state(self)
        after = continuations(model.program.body)
        self.block = LoopFreeBlock(model, symbols, typed).run(head, state, after)
        self.exits = [
            (target, when, [(self._known.get(t, t), sort) for t, sort in heads.columns(state)])
            for target, when, _, state in self.block.exits
        ]
        symbols.values.settle()
        typed.settle()

    def take(self, sort: Sort) -> str:
        symbols, known = self.symbols, self._layout[place := len(self.columns)]
        if known != place:
            term = self._implied(known, sort)
        elif sort == "whole":
            term = symbols.real(symbols.circuit.fresh("Int"))
        else:
            term = symbols.circuit.fresh(sort)
        self.columns.append((term, sort))
        return term

    def match(self, term: str, sort: Sort) -> None:
        if self._layout[len(self.columns)] == len(self.columns) and sort != "whole":
            self.columns.append((term, sort))
            return
        self._known[term] = column = self.take(sort)
        self.symbols.circuit.require(self.symbols.values.same(term, column))

    def _implied(self, known: str | int, sort: Sort) -> str:
        if isinstance(known, int):
            return self.columns[known][0]
        if sort in ("Real", "whole"):
            number = constant(parse(known)[0])
            assert isinstance(number, Fraction)
            return self.symbols.values.constant(number)
        return known

    def is_constant(self, term: str) -> bool:
        return term in (TRUE, FALSE) or term.isdigit() or self.symbols.constant(term) is not None


class Horn:
    def __init__(self, model: Model, keys: int, poll: Callable[[], None]) -> None:
        """Tables are known at so many arbitrary `keys`."""
        self._layouts: dict[Head, Layout] = {None: []}
        self._transitions: dict[Head, _Transition] = {}
        # Assume the most, and give up only what some block contradicts, until none does.
        pending: dict[Head, None] = {None: None}
        while pending:
            poll()
            del pending[head := next(iter(pending))]
            self._transitions[head] = step = _Transition(
                model, head, self._layouts[head], keys, poll
            )
            for target, _, columns in step.exits:
                layout = _refined(self._layouts.get(target), columns, step.is_constant)
                if layout != self._layouts.get(target):
                    self._layouts[target], pending[target] = layout, None
        self._names = {head: f"head{number}" for number, head in enumerate(self._layouts)}

    def avoids(self, goal: Goal, z3: Z3) -> Outcome:
        """`sat` proves that no run reaches `goal`."""
        clauses = list(self._clauses(goal))
        predicates = {
            self._names[head]: [
                "Int" if sort == "whole" else sort for _, sort in self._own(head, step.columns)
            ]
            for head, step in self._transitions.items()
            if head is not None
        }
        # Where any states at the heads will do, Spacer gives quantifiers, which are slow to check.
        if needs_no_invariant(predicates, clauses, z3):
            return "sat"
        return solve(predicates, clauses, z3) if predicates else "unsat"

    def _clauses(self, goal: Goal) -> Iterator[Clause]:
        for head, step in self._transitions.items():
            circuit, here = step.symbols.circuit, self._reached(head, step.columns, step.symbols)
            for target, when, columns in step.exits:
                there = self._reached(target, columns, step.symbols)
                yield Clause(circuit.slice([here, when], [there]), there)
            if goal in step.block.goals:
                reached = smtlib.some(when for when, _ in step.block.goals[goal])
                yield Clause(circuit.slice([here, reached]), FALSE)

    def _own(self, head: Head, columns: list[Column]) -> list[Column]:
        return [columns[place] for place, known in enumerate(self._layouts[head]) if known == place]

    def _reached(self, head: Head, columns: list[Column], symbols: Symbols) -> str:
        if head is None:
            return TRUE
        own = self._own(head, columns)
        arguments = [symbols.integer(term) if sort == "whole" else term for term, sort in own]
        return smtlib.apply(self._names[head], arguments) if arguments else self._names[head]


def _refined(
    old: Layout | None, columns: Iterable[Column], is_constant: Callable[[str], bool]
) -> Layout:
    layout: Layout = []
    first: dict[object, int] = {}
    for place, (term, sort) in enumerate(columns):
        known = term if old is None else old[place]
        stays = known == term and is_constant(term)
        layout.append(term if stays else first.setdefault((known, term, sort), place))
    return layout
