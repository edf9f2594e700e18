"""SMT-LIB terms and scripts, as text.

The constructors fold `true` and `false` away. Every name in a script is made here, so no text of
a user's enters one.
"""

import re
from collections.abc import Iterable
from fractions import Fraction

TRUE, FALSE = "true", "false"


class Script:
    """Variables, and what is required of them."""

    def __init__(self) -> None:
        self.variables: list[tuple[str, str]] = []
        self.functions: dict[str, str] = {}
        self.facts: list[str] = []

    def fresh(self, sort: str = "Bool") -> str:
        name = f"v{len(self.variables)}"
        self.variables.append((name, sort))
        return name

    def require(self, *facts: str) -> None:
        self.facts += [fact for fact in facts if fact != TRUE]

    def name(self, expression: str, sort: str = "Bool") -> str:
        """A short name for `expression`, so that using it twice does not copy it."""
        if not expression.startswith("("):
            return expression
        name = self.fresh(sort)
        self.require(f"(= {name} {expression})")
        return name

    def text(self) -> str:
        return "\n".join([*self._declarations(), *(f"(assert {fact})" for fact in self.facts)])

    def _declarations(self) -> list[str]:
        functions = [f"(declare-fun {name} {sorts})" for name, sorts in self.functions.items()]
        return functions + [f"(declare-const {name} {sort})" for name, sort in self.variables]


class Definitions(Script):
    """A script whose names are abbreviations, so that Z3 can ignore a term that plays no part."""

    def __init__(self) -> None:
        super().__init__()
        self._definitions: list[str] = []

    def name(self, expression: str, sort: str = "Bool") -> str:
        if not expression.startswith("("):
            return expression
        name = f"v0{len(self._definitions)}"  # no variable's number starts with 0 and goes on
        self._definitions.append(f"(define-fun {name} () {sort} {expression})")
        return name

    def _declarations(self) -> list[str]:
        return [*super()._declarations(), *self._definitions]


def truth(value: bool) -> str:
    return TRUE if value else FALSE


def real(number: Fraction | int) -> str:
    top, bottom = abs(number.numerator), number.denominator
    text = f"{top}.0" if bottom == 1 else f"(/ {top}.0 {bottom}.0)"
    return f"(- {text})" if number < 0 else text


def negate(fact: str) -> str:
    return {TRUE: FALSE, FALSE: TRUE}.get(fact) or f"(not {fact})"


def _join(word: str, neutral: str, facts: Iterable[str]) -> str:
    kept = [fact for fact in facts if fact != neutral]
    if negate(neutral) in kept:
        return negate(neutral)
    return f"({word} {' '.join(kept)})" if len(kept) > 1 else kept[0] if kept else neutral


def every(facts: Iterable[str]) -> str:
    return _join("and", TRUE, facts)


def some(facts: Iterable[str]) -> str:
    return _join("or", FALSE, facts)


def both(*facts: str) -> str:
    return every(facts)


def either(*facts: str) -> str:
    return some(facts)


def implies(premise: str, conclusion: str) -> str:
    return either(negate(premise), conclusion)


def same(one: str, other: str) -> str:
    if one == other:
        return TRUE
    return FALSE if one.isdigit() and other.isdigit() else f"(= {one} {other})"


def apply(function: str, arguments: Iterable[str]) -> str:
    return f"({function} {' '.join(arguments)})"


_NAME = re.compile(r"\bv\d+")


def is_constant(term: str) -> bool:
    return _NAME.search(term) is None


class Circuit(Script):
    """A script in which equal terms have one name (hash-consing), and constants are folded."""

    def __init__(self) -> None:
        super().__init__()
        self._names: dict[str, str] = {}
        self._meanings: dict[str, str] = {}
        self._sent = (0, 0, 0)

    def name(self, expression: str, sort: str = "Bool") -> str:
        if not expression.startswith("(") or (sort != "Bool" and is_constant(expression)):
            return expression
        if expression not in self._names:
            self._names[expression] = name = self.fresh(sort)
            self._meanings[name] = expression
        return self._names[expression]

    def choose(self, condition: str, one: str, other: str, sort: str = "Bool") -> str:
        if one == other or condition in (TRUE, FALSE):
            return other if condition == FALSE else one
        if (one, other) == (TRUE, FALSE):
            return condition
        return self.name(f"(ite {condition} {one} {other})", sort)

    def unsent(self) -> str:
        """The commands for all that was added since the last call."""
        variables, facts = self.variables[self._sent[0] :], self.facts[self._sent[1] :]
        script = self._script(variables, facts)
        script.functions = dict(list(self.functions.items())[self._sent[2] :])
        self._sent = len(self.variables), len(self.facts), len(self.functions)
        return script.text()

    def slice(self, facts: Iterable[str], terms: Iterable[str] = ()) -> Script:
        """A script of `facts` and its own, with only the names that they and `terms` need."""
        facts = [*self.facts, *facts]
        pending, needed = [*facts, *terms], set()
        while pending:
            for name in _NAME.findall(pending.pop()):
                if name not in needed:
                    needed.add(name)
                    pending.append(self._meanings.get(name, ""))
        return self._script([one for one in self.variables if one[0] in needed], facts)

    def _script(self, variables: list[tuple[str, str]], facts: list[str]) -> Script:
        script = Script()
        script.variables, script.functions = variables, dict(self.functions)
        script.facts = [f"(= {n} {self._meanings[n]})" for n, _ in variables if n in self._meanings]
        script.require(*facts)
        return script
