"""Guards as the page needs them: each distinct part once, however often it is used."""

from typing import Any, assert_never

from hitherto.guards.plan import Plan
from hitherto_checker.chart import limits
from hitherto_spec.guards import syntax
from hitherto_spec.guards.printer import show_formula, show_term
from hitherto_spec.text import clip, printable
from hitherto_spec.values import prefixes


class Formulas:
    """The page refers to lifelines, paths and roles by their places here, never by name."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._paths: dict[str, int] = {}
        self._roles: dict[str | None, int] = {}
        self._names = {part: name for name, part in reversed(plan.names.items())}
        self._parts = [self._part(number) for number in range(len(plan.parts))]
        # For each variable, the paths that may lead into it: place, keys, and longer prefixes.
        self.through: dict[str, list[tuple[int, list[str], list[str]]]] = {}
        for path, place in self._paths.items():
            longer: list[str] = []
            for name, keys in prefixes(path):
                self.through.setdefault(name, []).append((place, keys, longer))
                longer = [*longer, name]

    def role(self, lifeline: str) -> int:
        return self._roles.setdefault(self._plan.role(lifeline), len(self._roles))

    def data(self) -> dict[str, Any]:
        """Take this after the runs, which add the roles."""
        plan = self._plan
        return {
            "parts": self._parts,
            "watched": [printable(lifeline) for lifeline in plan.watched],
            "roles": [
                {
                    "parts": plan.needed(role),
                    "asked": [
                        {"name": name, "keyword": definition.keyword, "part": plan.names[name]}
                        for name, definition in plan.asked.items()
                        if definition.is_asked_on(role)
                    ],
                }
                for role in self._roles
            ],
        }

    def _part(self, number: int) -> dict[str, Any]:
        formula, operands = self._plan.parts[number]
        text = clip(show_formula(formula, self._plan.source), limits.FORMULA_CHARACTERS)
        part: dict[str, Any] = {"text": text, "operands": operands}
        if number in self._names:
            part["name"] = self._names[number]
        if isinstance(formula, syntax.At):
            part |= {"word": "at", "watched": self._plan.watched[formula.lifeline].slot}
        elif isinstance(formula, syntax.Connective):
            part["word"] = syntax.operator_of(formula).word
        elif isinstance(formula, syntax.Leaf):
            part["reads"] = [self._term(term) for term in dict.fromkeys(syntax.readings(formula))]
        else:
            assert_never(formula)
        return part

    def _term(self, term: syntax.Local | syntax.Remote) -> dict[str, Any]:
        text = show_term(term, self._plan.source.definitions)
        reading: dict[str, Any] = {"text": clip(text, limits.FORMULA_CHARACTERS)}
        if isinstance(term, syntax.Remote):
            reading["watched"] = self._plan.watched[term.lifeline].slot
            term = term.term
        if isinstance(term, syntax.Variable):
            reading["path"] = self._paths.setdefault(term.path, len(self._paths))
        elif not isinstance(term, syntax.Label):
            assert_never(term)
        return reading
