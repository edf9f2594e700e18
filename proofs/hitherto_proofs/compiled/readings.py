"""What the terms of a formula are in one state."""

from typing import assert_never

from hitherto_proofs.compiled.knowledge import Knowledge
from hitherto_proofs.compiled.layout import Item, Layout, Misplaced
from hitherto_proofs.compiled.obligations import words
from hitherto_proofs.compiled.primitives import finds
from hitherto_proofs.compiled.subformulas import Subformula
from hitherto_proofs.compiled.terms import UNDEFINED, Term, Terms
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
        assert_never(term)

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
    def __init__(self, item: Item) -> None:
        self._item = item

    def __str__(self) -> str:
        item = self._item
        return item.quoted() if isinstance(item, Subformula) else f"`{clip(show_term(item))}`"
