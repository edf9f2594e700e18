"""The value of a translated Python expression, as SMT terms."""

from collections.abc import Iterable, Mapping
from fractions import Fraction
from operator import add, floordiv, ge, gt, le, lt, mod, mul, sub
from typing import Any, NamedTuple

from hitherto.values.shapes import ANYTHING
from hitherto_checker.smt import smtlib
from hitherto_checker.smt.policies.values import Round
from hitherto_checker.smt.smtlib import both, implies, negate
from hitherto_checker.smt.symbolic import Symbol
from hitherto_checker.workflows.verifier.expressions import Term
from hitherto_checker.workflows.verifier.symbols import Path, Symbols
from hitherto_checker.workflows.verifier.typed import Typed

_OPERATIONS: dict[str, Any] = {"+": add, "-": sub, "*": mul, "div": floordiv, "mod": mod}
_OPERATIONS |= {"<": lt, "<=": le, ">": gt, ">=": ge}


class _Scope(NamedTuple):
    when: str  # where Python evaluates it at all
    bound: Mapping[str, Symbol]

    def only(self, condition: str) -> "_Scope":
        return _Scope(both(self.when, condition), self.bound)


class Evaluation:
    """Of one expression. A proof comes back to its loops later, so `variables` must not change."""

    def __init__(
        self,
        symbols: Symbols,
        typed: Typed,
        variables: Mapping[str, Symbol],
        paths: Iterable[Path] = (),
    ) -> None:
        """`paths` are what is read of the value, and so is worth knowing of a copy."""
        self.needs: list[str] = []  # if one is false, Python raises
        self.wishes: list[str] = []  # likewise, unless a loop has stopped at an earlier item
        self._symbols, self._values, self._typed = symbols, symbols.values, typed
        self._variables, self._paths = variables, paths
        self._unknowns: dict[Term, Symbol] = {}

    def of(self, term: Term, when: str) -> Symbol:
        return self._value(term, _Scope(when, {}))

    def _need(self, scope: _Scope, condition: str) -> None:
        (self.wishes if scope.bound else self.needs).append(implies(scope.when, condition))

    def _matters(self, scope: _Scope) -> str:
        """Where a search must keep a collection small. A proof shares more loops without that."""
        return smtlib.TRUE if self._values.width is None else scope.when

    def _truth(self, term: Term, scope: _Scope) -> str:
        return self._symbols.truth(self._value(term, scope))

    def _value(self, term: Term, scope: _Scope) -> Symbol:
        symbols, word = self._symbols, term.operator
        match word:
            case "literal":
                return symbols.literal(term.detail)
            case "any":
                if term not in self._unknowns:
                    self._unknowns[term] = self._typed.any(term.detail)
                return self._unknowns[term]
            case "variable" | "bound":
                return (self._variables if word == "variable" else scope.bound)[term.detail]
            case "and" | "or":
                truths = []
                for operand in term.operands:
                    truths.append(self._truth(operand, scope))
                    scope = scope.only(truths[-1] if word == "and" else negate(truths[-1]))
                return symbols.boolean((smtlib.every if word == "and" else smtlib.some)(truths))
            case "ite":
                test, then, otherwise = term.operands
                taken = symbols.name(self._truth(test, scope))
                one = self._value(then, scope.only(taken))
                return symbols.choose(taken, one, self._value(otherwise, scope.only(negate(taken))))
            case "every" | "some" | "sum":
                return self._loop(term, scope)
        return self._applied(term, [self._value(one, scope) for one in term.operands], scope)

    def _applied(self, term: Term, operands: list[Symbol], scope: _Scope) -> Symbol:
        symbols, values, word = self._symbols, self._values, term.operator
        if word == "list":
            return values.list_of(operands)
        one, other = operands[0], operands[-1]
        match word:
            case "not":
                return symbols.boolean(negate(symbols.truth(one)))
            case "null":
                return symbols.boolean(one.is_a("null"))
            case "rounded":
                return symbols.rounded(one, self._paths)
            case "copy" if term.detail is None:
                return self._typed.any(ANYTHING)
            case "copy":
                return symbols.copied(one, self._paths, term.detail)
            case "=":
                return symbols.boolean(values.compare("==", one, other))
            case "in":
                self._need(scope, both(other.defined, negate(other.is_a("null"))))
                return symbols.boolean(values.compare("in", one, other, self._matters(scope)))
            case "negative":
                self._need(scope, one.is_a("number"))
                return values.arithmetic("-", values.literal(0), one)
            case "field":
                found = symbols.at(one, [term.detail])
            case "index":
                found = values.index(one, other)
            case "len":
                found = values.length(one)
            case "<" | "<=" | ">" | ">=":
                return symbols.boolean(self._ordered(word, one, other, scope))
            case "min" | "max":
                stays = self._ordered("<=" if word == "min" else ">=", one, other, scope)
                return symbols.choose(stays, one, other)
            case _:
                self._need(scope, both(one.is_a("number"), other.is_a("number")))
                return self._computed(word, one, other)
        self._need(scope, found.defined)
        return found

    def _ordered(self, sign: str, one: Symbol, other: Symbol, scope: _Scope) -> str:
        are_alike = smtlib.some(both(one.is_a(k), other.is_a(k)) for k in ("number", "string"))
        self._need(scope, are_alike)
        left, right = self._symbols.constant(one.number), self._symbols.constant(other.number)
        if left is not None and right is not None:
            return both(are_alike, smtlib.truth(_OPERATIONS[sign](left, right)))
        return self._values.compare(sign, one, other)

    def _computed(self, word: str, one: Symbol, other: Symbol) -> Symbol:
        symbols, values = self._symbols, self._values
        left, right = symbols.constant(one.number), symbols.constant(other.number)
        if left is not None and right is not None:
            return values.number(values.constant(Fraction(_OPERATIONS[word](left, right))))
        integers = symbols.integer(one.number), symbols.integer(other.number)
        return values.number(symbols.real(symbols.name(smtlib.apply(word, integers), "Int")))

    def _loop(self, term: Term, scope: _Scope) -> Symbol:
        symbols, values, (whole, condition, body) = self._symbols, self._values, term.operands
        over, matters = values.members(self._value(whole, scope)), self._matters(scope)
        self._need(scope, over.is_one)

        def entered(one: Round) -> tuple[str, Symbol]:
            inner = _Scope(both(scope.when, one.exists), {**scope.bound, term.detail: one.single})
            counts = self._truth(condition, inner)
            return counts, self._value(body, inner.only(counts))

        def settles(one: Round) -> str:
            counts, value = entered(one)
            holds = symbols.truth(value)
            return both(counts, holds if term.operator == "some" else negate(holds))

        if term.operator == "sum":
            zero = values.literal(0)
            return values.total(over, lambda one: values.choose(*entered(one), zero), matters)
        found = values.exists(over, settles, matters)
        return symbols.boolean(
            found if term.operator == "some" else both(over.is_one, negate(found))
        )
