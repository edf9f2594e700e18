"""The truth of a subformula at an event, from the table in M5 and the rules for terms."""

from hitherto_proofs.compiled.event import Event, Quoted, Readings
from hitherto_proofs.compiled.layout import Misplaced, Subformula
from hitherto_proofs.compiled.obligations import words
from hitherto_proofs.compiled.terms import FALSE, TRUE, ZERO, Term
from hitherto_spec.guards import syntax
from hitherto_spec.guards.fragment import not_in_fragment


class Recurrences(Readings):
    """Operands and variables are taken from the state that the code returns. They have
    obligations of their own, so all is right by induction on the formula."""

    def __init__(self, event: Event) -> None:
        layout, variables = event.layout, event.new.variables
        super().__init__(layout, event.lifeline, event.terms, event.merged, event.label, variables)
        self._event = event
        self._slots = {one: slot for slot, one in enumerate(layout.truths)}
        self._bits = dict(zip(layout.bits, event.merged.bits, strict=True))

    def now(self, one: Subformula) -> Term:
        truth = self._event.new.truths[self._slot(one)]
        # Only faulty code gives anything but a boolean, and that has its own obligation.
        return self._use(
            Quoted(one), truth if truth.sort == "Bool" else self._terms.same(truth, TRUE)
        )

    def truth(self, one: Subformula) -> Term:
        terms, formula, operands = self._terms, one.formula, one.operands
        match formula:
            case syntax.Constant(value):
                return TRUE if value else FALSE
            case syntax.On(lifeline):
                return TRUE if lifeline == self._event.lifeline else FALSE
            case syntax.Defined(term):
                return terms.test("defined", self.value(term))
            case syntax.Matches():
                return self.matches(formula)
            case syntax.Compare(operator, left, right):
                while isinstance(right, syntax.TermCall):
                    right = right.body
                if operator in ("in", "not in") and isinstance(right, syntax.Literal):
                    return terms.compare(operator, self.value(left), terms.collection(right.value))
                return terms.compare(operator, self.value(left), self.value(right))
            case syntax.Not():
                return terms.no(self.now(operands[0]))
            case syntax.And():
                return terms.all(map(self.now, operands))
            case syntax.Or():
                return terms.any(map(self.now, operands))
            case syntax.Implies():
                return terms.implies(*map(self.now, operands))
            case syntax.Iff():
                return terms.same(*map(self.now, operands))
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
        raise not_in_fragment(formula)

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
