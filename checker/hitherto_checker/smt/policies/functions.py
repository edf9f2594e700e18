"""Terms that are named once, and uninterpreted functions.

Spacer takes no functions. For a proof, each application is a fresh variable, and equal arguments
imply equal results (Ackermann's reduction).
"""

from collections.abc import Sequence
from fractions import Fraction
from typing import TypeAlias

from hitherto_checker.smt import smtlib
from hitherto_checker.smt.smtlib import FALSE, TRUE, every, implies, negate

Terms: TypeAlias = tuple[str, ...]


class Functions:
    def __init__(self, script: smtlib.Script, *, declared: bool) -> None:
        self.script = script
        self.applications: dict[str, dict[Terms, Terms]] = {}  # of each function, by arguments
        self.constants: dict[str, Fraction] = {}
        self._declared = declared
        self._names: dict[str, str] = {}

    def name(self, expression: str, sort: str = "Bool") -> str:
        if expression in self.constants:
            return expression
        if expression not in self._names:
            self._names[expression] = self.script.name(expression, sort)
        return self._names[expression]

    def constant(self, number: Fraction | int) -> str:
        self.constants[text := smtlib.real(number)] = Fraction(number)
        return text

    def same(self, one: str, other: str) -> str:
        if one != other and one in self.constants and other in self.constants:
            return FALSE
        for bit, fixed in ((one, other), (other, one)):
            if fixed in (TRUE, FALSE):
                return bit if fixed == TRUE else negate(bit)
        return smtlib.same(one, other)

    def choose(self, condition: str, one: str, other: str, sort: str = "Bool") -> str:
        if one == other or condition in (TRUE, FALSE):
            return other if condition == FALSE else one
        if (one, other) == (TRUE, FALSE):
            return self.name(condition)
        return self.name(f"(ite {self.name(condition)} {one} {other})", sort)

    def apply(self, function: str, arguments: Terms, sorts: Sequence[str]) -> tuple[Terms, bool]:
        """Results of these sorts for Real arguments, and whether the application is a new one."""
        known = self.applications.setdefault(function, {})
        if arguments in known:
            return known[arguments], False
        if self._declared:
            applied = self._applied(function, arguments, sorts)
            results = tuple(map(self.name, applied, sorts))
        else:
            results = tuple(map(self.script.fresh, sorts))
            for earlier, outcome in known.items():
                if (alike := every(map(self.same, arguments, earlier))) != FALSE:
                    self.script.require(implies(alike, every(map(self.same, results, outcome))))
        known[arguments] = results
        return results, True

    def define(self, function: str, arguments: Terms, results: Terms, sorts: Sequence[str]) -> None:
        """Fix a function at constant arguments, before it is applied to any others."""
        self.applications.setdefault(function, {})[arguments] = results
        if self._declared:
            self.script.require(*map(self.same, self._applied(function, arguments, sorts), results))

    def _applied(self, function: str, arguments: Terms, sorts: Sequence[str]) -> list[str]:
        names = [f"{function}_{place}" for place in range(len(sorts))]
        for name, sort in zip(names, sorts, strict=True):
            self.script.functions[name] = f"({' '.join(['Real'] * len(arguments))}) {sort}"
        return [smtlib.apply(name, arguments) for name in names]
