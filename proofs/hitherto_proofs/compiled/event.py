"""One event of the generated code, from any state and with any input.

`Event` runs `step` symbolically on fresh terms, and keeps the states before and after for the
verification conditions. `Readings` gives values to the terms that one such state holds.
"""

import ast
import inspect
from contextlib import suppress
from dataclasses import dataclass

from hitherto.guards.compiler import Program
from hitherto_proofs.compiled.executor import Code, Executor, stored_in
from hitherto_proofs.compiled.layout import (
    Cell,
    Item,
    Knowledge,
    Layout,
    Misplaced,
    Subformula,
    any_cell,
    any_knowledge,
    read_knowledge,
)
from hitherto_proofs.compiled.memos import Memos
from hitherto_proofs.compiled.obligations import words
from hitherto_proofs.compiled.primitives import finds
from hitherto_proofs.compiled.python_model import (
    Object,
    Row,
    Stamps,
    Unmodelled,
    Updates,
    as_term,
    as_value,
    either,
    items_of,
    terms_of,
)
from hitherto_proofs.compiled.terms import FALSE, NULL, UNDEFINED, ZERO, Sort, Term, Terms
from hitherto_spec.guards import syntax
from hitherto_spec.guards.parser import compile_pattern
from hitherto_spec.guards.printer import show_lifeline, show_term
from hitherto_spec.text import clip
from hitherto_spec.values import prefixes


class Readings:
    def __init__(
        self,
        layout: Layout,
        lifeline: str,
        terms: Terms,
        known: Knowledge,
        label: Term,
        variables: list[Term],
    ) -> None:
        self._lifeline, self._terms, self._label = lifeline, terms, label
        self._variables = dict(zip(layout.variables, variables, strict=True))
        self._fields = {
            (watched, item): field
            for watched, items in layout.records.items()
            for item, field in zip(items, known.records[watched].fields, strict=True)
        }
        self._calls: dict[syntax.TermCall, Term] = {}
        self.used: list[tuple[object, Term]] = []  # what was read, for a counterexample

    def matches(self, formula: syntax.Matches) -> Term:
        terms, text = self._terms, self.value(formula.term)
        found = finds(compile_pattern(formula.pattern), text, terms)
        return terms.all([terms.test("is_text", text), found])

    def value(self, term: syntax.Term) -> Term:
        terms = self._terms
        match term:
            case syntax.Literal(value):
                return terms.literal(value)
            case syntax.Arithmetic(operator, left, right):
                return terms.calculate(operator, self.value(left), self.value(right))
            case syntax.Remote(lifeline, local) if lifeline == self._lifeline:
                return self.value(local)
            case syntax.Remote(lifeline, local):
                return self._field(lifeline, local)
            case syntax.Variable(path):
                return self._use(Quoted(term), self._path(path))
            case syntax.Label():
                return self._use("the label", self._label)
            case syntax.TermCall(body=body):
                if term not in self._calls:
                    self._calls[term] = self.value(body)
                return self._calls[term]
        raise Misplaced(f"no state holds {Quoted(term)}")

    def _path(self, path: str) -> Term:
        """G27."""
        terms, result = self._terms, UNDEFINED
        for name, keys in reversed(prefixes(path)):
            if name not in self._variables:
                raise Misplaced(f"no variable is kept for {Quoted(syntax.Variable(name))}")
            start = self._variables[name]
            result = terms.choose(terms.test("defined", start), terms.descend(start, keys), result)
        return result

    def _field(self, lifeline: str, item: Item) -> Term:
        record = f"the record of {show_lifeline(lifeline)}"
        if (lifeline, item) not in self._fields:
            raise Misplaced(f"{record} has no place for {Quoted(item)}")
        return self._use(words(Quoted(item), " in ", record), self._fields[lifeline, item])

    def _use(self, name: object, term: Term) -> Term:
        self.used.append((name, term))
        return term


class Quoted:
    def __init__(self, item: Subformula | syntax.Term) -> None:
        self._item = item

    def __str__(self) -> str:
        item = self._item
        return item.quoted() if isinstance(item, Subformula) else f"`{clip(show_term(item))}`"


@dataclass(frozen=True)
class State:
    known: Knowledge
    count: Term
    label: Term
    variables: list[Term]
    truths: list[Term]
    sound: Term
    cells: dict[Cell, Term]
    memos: Object
    time: Term


@dataclass(frozen=True)
class Turn:
    """Any one turn of the loop over the stamps."""

    reached: Term
    held: Row
    result: Row
    refused: Term


def _any_truth(one: Subformula, last: Readings, terms: Terms) -> Term:
    """A part's truth at the event before. A step may reuse that of a `matches`, which is right by
    induction on events: the obligations show it of the state that each step returns."""
    if isinstance(one.formula, syntax.Matches):
        with suppress(Misplaced):  # then any truth is allowed for
            return last.matches(one.formula)
    return terms.fresh("Bool")


class Event:
    """The loop is proved by induction. Each turn is shown to be M4, whatever the turns before it
    left, and `merged` then stands for whatever M4 makes of all the stamps."""

    def __init__(self, program: Program, layout: Layout, lifeline: str) -> None:
        self.layout, self.lifeline = layout, lifeline
        self.terms = terms = Terms()
        count = terms.natural()
        self._known = self._merged = any_knowledge(layout, terms, (lifeline, count))
        self.stamp = any_knowledge(layout, terms)
        self.turn = self._no_turn = Turn(FALSE, self._known, self._known, FALSE)
        self.label = terms.string()
        self.updates, self.stamps = Updates(terms.fresh("Bool")), Stamps(terms.fresh("Bool"))

        begun = terms.test(">", count, ZERO)  # before the first event, every truth is false
        variables = [terms.fresh("Value") for _ in layout.variables]
        label, known = terms.string(), read_knowledge(self._known, layout, terms)
        last = Readings(layout, lifeline, terms, known, label, variables)
        truths = Row(
            tuple(terms.all([begun, _any_truth(one, last, terms)]) for one in layout.truths)
        )
        sorts: dict[str, Sort] = {
            function.name: "Bool" if isinstance(node, syntax.Quantifier) else "Value"
            for node, function in program.loops.items()
        }
        self.code = code = Code(program.step, program.source, sorts)
        self.memos, self.time = Memos(code, terms), terms.fresh("Value")
        parts: list[Object] = [
            self._known,
            count,
            label,
            Row(tuple(variables)),
            truths,
            terms.fresh("Bool"),
        ]
        if layout.cells is not None:
            cells = Row(tuple(any_cell(cell, layout, terms) for cell in layout.cells))
            parts += [cells, self.memos.held, terms.fresh("Value")]
        state = Row(tuple(parts))
        self.executor = executor = Executor(terms, code, self._loop)
        arguments: list[Object] = [state, self.updates, self.label, self.stamps]
        arguments += [self.time] * program.timed
        if inspect.isgeneratorfunction(code.step):
            raise Unmodelled("the step is a generator")
        result = executor.run(code.step, arguments)

        self.old, self.new = self._state(state), self._state(Row(items_of(result)))
        self.merged = read_knowledge(self._merged, layout, terms)
        self.stray_refusal = terms.any(executor.refusals)  # outside the loop

    def _state(self, state: Row) -> State:
        layout, terms = self.layout, self.terms
        parts = items_of(state, 6 if layout.cells is None else 9)
        known, count, label, variables, truths, sound = parts[:6]
        cells, memos, time = parts[6:] or (Row(()), Row(()), NULL)
        places = layout.cells or []
        held = [as_value(cell, terms) for cell in items_of(cells, len(places))]
        return State(
            read_knowledge(known, layout, terms),
            as_term(count, terms),
            as_term(label, terms),
            terms_of(variables, len(layout.variables), terms),
            terms_of(truths, len(layout.truths), terms),
            as_term(sound, terms),
            dict(zip(places, held, strict=True)),
            memos,
            as_value(time, terms),
        )

    def _loop(self, executor: Executor, loop: ast.For, sequence: Object) -> None:
        if sequence is not self.stamps:
            raise Unmodelled("a loop that is not modelled")
        if self.turn is not self._no_turn:
            raise Unmodelled("a second loop over the stamps")
        self.turn = Turn(executor.path(), self._known, self._known, FALSE)
        if any(isinstance(node, ast.Return) for node in ast.walk(loop)):
            raise Unmodelled("a return from the loop over the stamps")
        names, stored = executor.frame.names, stored_in(loop)
        places = {id(slot): place for place, slot in enumerate(self._known.items)}
        carried: dict[int, str] = {}  # the names that one turn leaves to the next, by their slots
        for name in stored:
            if (value := names.get(name)) is not None:
                if id(value) not in places or places[id(value)] in carried:
                    raise Unmodelled(f"a loop that changes `{name}`, which is no record or bit")
                carried[places[id(value)]] = name

        def start_anywhere() -> Row:
            fresh = any_knowledge(self.layout, self.terms).items
            for place, name in carried.items():
                # With no stamps, nothing has changed.
                entry = self._known.items[place]
                names[name] = either(self.stamps.nonempty, fresh[place], entry, self.terms)
            return current()

        def current() -> Row:
            slots = list(self._known.items)
            for place, name in carried.items():
                slots[place] = executor.look_up(name)
            return Row(tuple(slots))

        held, before = start_anywhere(), len(executor.refusals)
        errors = len(executor.errors)
        executor.assign(loop.target, self.stamp)
        executor.block(loop.body)
        if len(executor.errors) > errors:
            raise Unmodelled("a time or a write that is checked in the loop over the stamps")
        refused, executor.refusals[before:] = self.terms.any(executor.refusals[before:]), []
        self.turn = Turn(self.turn.reached, held, current(), refused)
        names.update(dict.fromkeys(stored))  # the loop may have had no turn
        self._merged = start_anywhere()
