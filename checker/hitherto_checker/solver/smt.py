"""SMT-LIB text. Every name in it is made here, so no text of a user's enters a script."""

import re
from collections.abc import Iterable
from fractions import Fraction
from typing import Any

TRUE, FALSE = "true", "false"

_TOKEN = re.compile(r'[()]|"(?:[^"]|"")*+"|[^\s()]+')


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
        return "\n".join(
            [f"(declare-fun {name} {signature})" for name, signature in self.functions.items()]
            + [f"(declare-const {name} {sort})" for name, sort in self.variables]
            + [f"(assert {fact})" for fact in self.facts]
        )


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


def parse(text: str) -> list[Any]:
    """S-expressions as nested lists of strings."""
    stack: list[list[Any]] = [[]]
    for token in _TOKEN.findall(text):
        if token == "(":
            stack.append([])
        elif token == ")":
            done = stack.pop()
            stack[-1].append(done)
        else:
            stack[-1].append(token)
    return stack[0]


def constant(node: Any) -> bool | Fraction | None:
    """A model's value. An irrational number gives None, and so does one of thousands of digits."""
    if len(str(node)) > 4000:
        return None
    match node:
        case "true" | "false":
            return bool(node == TRUE)
        case str():
            return Fraction(node)
        case ["-", inner] if (number := constant(inner)) is not None:
            return -Fraction(number)
        case ["/", str(top), str(bottom)]:
            return Fraction(top) / Fraction(bottom)
    return None
