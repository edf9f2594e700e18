"""The distinct subformulas of a guard file, found from its syntax tree and from nothing else."""

from dataclasses import dataclass

from hitherto_spec.guards import syntax
from hitherto_spec.guards.printer import show_formula
from hitherto_spec.guards.syntax import Formula, GuardFile
from hitherto_spec.text import clip

_NAMING = (syntax.At, syntax.On, syntax.Remote)


@dataclass(frozen=True, eq=False)
class Subformula:
    """There is one of these for all trees that are equal once names are expanded."""

    formula: syntax.Expanded
    operands: tuple["Subformula", ...]
    within: str  # the first guard or invariant that has it

    def quoted(self) -> str:
        return f"`{clip(show_formula(self.formula))}`"

    def __str__(self) -> str:
        return self.quoted() + f" in {self.within}" * bool(self.within)


class Subformulas:
    def __init__(self, file: GuardFile) -> None:
        self.file = file
        self._distinct: dict[object, Subformula] = {}
        self._met: dict[int, tuple[Formula, Subformula]] = {}  # by id, which the tree keeps alive
        self.asked = {
            name: self.of(definition.body, f"{definition.keyword} {name}")
            for name, definition in file.definitions.items()
            if definition.keyword != "let"
        }
        named = [file.definitions[name].at for name in self.asked]
        for one in self._distinct.values():
            readers = [one.formula, *syntax.readings(one.formula)]
            named += [r.lifeline for r in readers if isinstance(r, _NAMING)]
        self.lifelines = list(dict.fromkeys(name for name in named if name is not None))

    def of(self, formula: Formula, within: str = "") -> Subformula:
        while isinstance(formula, syntax.Named):
            formula = self.file.definitions[formula.name].body
        if id(formula) not in self._met:
            operands = tuple([self.of(operand, within) for operand in syntax.operands(formula)])
            place = formula.lifeline if isinstance(formula, syntax.At) else None
            key = (type(formula), place, operands) if operands else formula
            one = self._distinct.setdefault(key, Subformula(formula, operands, within))
            self._met[id(formula)] = formula, one
        return self._met[id(formula)][1]
