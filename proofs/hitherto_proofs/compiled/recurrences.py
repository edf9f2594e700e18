"""The truth of a subformula and the value of a term at an event, from the table in M5 and the
rules for terms."""

import copy
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Self, TypeAlias, assert_never

from hitherto_proofs.compiled import operations
from hitherto_proofs.compiled.event import Event, Quoted, Readings
from hitherto_proofs.compiled.layout import Cell, Misplaced, Subformula, Subformulas
from hitherto_proofs.compiled.obligations import words
from hitherto_proofs.compiled.terms import FALSE, NULL, TRUE, UNDEFINED, ZERO, Term
from hitherto_spec.guards import syntax

Scope: TypeAlias = Mapping[str, Term]  # the variables of the loops around


class Recurrences(Readings):
    """Operands, variables and cells are taken from the state that the code returns. They have
    obligations of their own, so all is right by induction on the formula."""

    def __init__(
        self,
        event: Event,
        subformulas: Subformulas,
        looped: Callable[["Recurrences", syntax.Looping], Term],
    ) -> None:
        layout, variables = event.layout, event.new.variables
        super().__init__(layout, event.lifeline, event.terms, event.merged, event.label, variables)
        self._event, self._subformulas, self._looped = event, subformulas, looped
        self._slots = {one: slot for slot, one in enumerate(layout.truths)}
        self._bits = dict(zip(layout.bits, event.merged.bits, strict=True))
        self._expansions: dict[Hashable, Term] = {}
        self.scope: Scope = {}

    def within(self, scope: Scope) -> Self:
        inner = copy.copy(self)
        inner.scope = scope
        return inner

    def now(self, one: Subformula) -> Term:
        truth = self._event.new.truths[self._slot(one)]
        # Only faulty code gives anything but a boolean, and that has its own obligation.
        return self._use(
            Quoted(one), truth if truth.sort == "Bool" else self._terms.same(truth, TRUE)
        )

    def truth(self, one: Subformula) -> Term:
        terms, formula, operands = self._terms, one.formula, one.operands
        match formula:
            case syntax.On(lifeline):
                return TRUE if lifeline == self._event.lifeline else FALSE
            case syntax.Prev():
                return self._old(operands[0])
            case syntax.Since():
                kept, cause = map(self.now, operands)
                return terms.any([cause, terms.all([kept, self._old(one)])])
            case syntax.Once():
                return terms.any([self.now(operands[0]), self._old(one)])
            case syntax.Historically():
                so_far = terms.any([self._old(one), self._first()])
                return terms.all([self.now(operands[0]), so_far])
            case syntax.Seen():
                if one not in self._bits:
                    raise Misplaced(f"no bit is kept for {one}")
                return terms.any([self.now(operands[0]), self._use("its bit", self._bits[one])])
            case syntax.At(lifeline) if lifeline == self._event.lifeline:
                return self.now(operands[0])
            case syntax.At(lifeline):
                return self._field(lifeline, operands[0])
            case syntax.OnceWithin() | syntax.SinceWithin():
                return terms.test("defined", self._cell(one))
            case syntax.HistoricallyWithin():
                return terms.no(terms.test("defined", self._cell(one)))
        return self._present(formula, list(map(self.now, operands)))

    def holds(self, formula: syntax.Formula) -> Term:
        """A formula inside a term, a loop or a line (M13)."""
        if isinstance(formula, syntax.Constant):
            return self._present(formula, [])
        if not syntax.free_names(formula):
            return self.now(self._subformulas.of(formula))
        if isinstance(formula, syntax.FormulaCall):
            return self._expansion(formula, lambda: self.holds(formula.body))
        return self._present(formula, list(map(self.holds, syntax.operands(formula))))

    def _present(self, formula: syntax.Formula, operands: Sequence[Term]) -> Term:
        """A formula that looks at this event only."""
        terms = self._terms
        match formula:
            case syntax.Constant(value):
                return TRUE if value else FALSE
            case syntax.Defined(term):
                return terms.test("defined", self.value(term))
            case syntax.Matches():
                return self.matches(formula)
            case syntax.Compare("in" | "not in" as operator, left, right) if self.table(right):
                key, table = self.value(left), self.value(right)
                found = operations.has(terms, table, operations.hashed(terms, key))
                wanted = found if operator == "in" else terms.no(found)
                return terms.all([terms.test("both", key, table), wanted])
            case syntax.Compare(operator, left, right):
                return terms.compare(operator, self.value(left), self.value(right))
            case syntax.All() | syntax.Any_():
                return self._looped(self, formula)
            case syntax.Not():
                return terms.no(operands[0])
            case syntax.And():
                return terms.all(operands)
            case syntax.Or():
                return terms.any(operands)
            case syntax.Implies():
                return terms.implies(*operands)
            case syntax.Iff():
                return terms.same(*operands)
        raise AssertionError(f"G46 lets no {type(formula).__name__} use a loop's variable")

    def value(self, term: syntax.Term) -> Term:
        terms = self._terms
        match term:
            case syntax.Bound(name):
                if name not in self.scope:
                    raise Misplaced(f"{Quoted(term)} is read outside its loop")
                return self.scope[name]
            case syntax.TermCall(body=body):
                return self._expansion(term, lambda: self.value(body))
            case syntax.Conditional(condition, then, otherwise):
                return terms.choose(self.holds(condition), self.value(then), self.value(otherwise))
            case syntax.Index(whole, key):
                if keep := self.table(whole):
                    return self._look_up(keep, self.value(whole), self.value(key))
                return terms.index(self.value(whole), self.value(key))
            case syntax.ListOf():
                items = list(map(self.value, term.items))
                are_defined = terms.all(terms.test("defined", item) for item in items)
                return terms.choose(are_defined, operations.listed(terms, items), UNDEFINED)
            case syntax.Length(whole) if self.table(whole):
                size = operations.size(terms, table := self.value(whole))
                return terms.choose(terms.test("defined", table), size, UNDEFINED)
            case syntax.Length(whole):
                return operations.length(terms, self.value(whole))
            case syntax.Instant(text):
                return operations.instant(terms, self.value(text))
            case syntax.Sum():
                return self._looped(self, term)
            case syntax.Now():
                return self._cell(term)
            case syntax.RemoteKept(lifeline, name) if lifeline == self._event.lifeline:
                return self.value(syntax.Kept(name))
            case syntax.RemoteKept(lifeline, name):
                return self._field(lifeline, syntax.Kept(name))
            case syntax.Kept(name) | syntax.Old(name):
                keep = self._event.layout.kept[name]
                if not keep.is_kept_on(self._event.lifeline):
                    return UNDEFINED
                entries = self.entries(term)
                return entries if keep.is_table else self._look_up(keep, entries, NULL)
            case syntax.Literal() | syntax.Variable() | syntax.Label() | syntax.Remote():
                return super().value(term)
            case syntax.Arithmetic():
                return super().value(term)
        assert_never(term)

    def table(self, term: syntax.Term) -> syntax.Keep | None:
        """The table that a term stands for, if any (G51)."""
        if isinstance(term, syntax.TermCall):
            return self.table(term.body)
        keep = self._event.layout.kept[term.name] if isinstance(term, syntax.KeptTerm) else None
        return keep if keep and keep.is_table else None

    def entries(self, term: syntax.Kept | syntax.Old) -> Term:
        """A single value is the entry of the key null."""
        held = self._cell(syntax.Kept(term.name), before=isinstance(term, syntax.Old))
        is_window = self._event.layout.kept[term.name].within is not None
        return operations.entries(self._terms, held) if is_window else held

    def _look_up(self, keep: syntax.Keep, table: Term, key: Term) -> Term:
        """G42 and G50."""
        terms = self._terms
        place = terms, table, operations.hashed(terms, key)
        absent = terms.literal(0) if keep.adds else UNDEFINED
        found = terms.choose(operations.has(*place), operations.entry(*place)[1], absent)
        return terms.choose(terms.test("both", table, key), found, UNDEFINED)

    def _expansion(self, call: syntax.Call, work_out: Callable[[], Term]) -> Term:
        key = call, *map(self.scope.get, sorted(syntax.free_names(call)))
        if key not in self._expansions:
            self._expansions[key] = work_out()
        return self._expansions[key]

    def _cell(self, cell: Cell, *, before: bool = False) -> Term:
        cells = (self._event.old if before else self._event.new).cells
        if cell not in cells:
            raise Misplaced(f"no cell is kept for {Quoted(cell)}")
        return cells[cell]

    def _old(self, one: Subformula) -> Term:
        old = self._event.old.truths[self._slot(one)]
        self._use(words(Quoted(one), " at the event before"), old)
        return self._terms.all([self._terms.no(self._first()), old])

    def _first(self) -> Term:
        return self._terms.same(self._use("the count of events", self._event.old.count), ZERO)

    def _slot(self, one: Subformula) -> int:
        if one not in self._slots:
            raise Misplaced(f"no truth is kept for {one}")
        return self._slots[one]
