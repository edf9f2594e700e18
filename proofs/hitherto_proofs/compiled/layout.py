"""Where a monitor's state keeps things.

`Subformulas` finds a file's distinct subformulas from its syntax tree and from nothing else.
`Layout` is where the compiler says that each is kept, and the proof checks that it is. `Knowledge`
is the records and `seen` bits of that layout, as terms.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import TypeAlias, TypeVar, assert_never

from hitherto.guards.compiler import Program
from hitherto.guards.demand import Paths
from hitherto.guards.plan import Plan
from hitherto_proofs.compiled.python_model import Object, Row, as_term, items_of, terms_of
from hitherto_proofs.compiled.terms import FALSE, UNDEFINED, ZERO, Term, Terms
from hitherto_spec.guards import syntax, walking
from hitherto_spec.guards.printer import show_formula
from hitherto_spec.guards.syntax import Formula, GuardFile, Local
from hitherto_spec.text import clip
from hitherto_spec.values import spell

_NAMING = (syntax.At, syntax.On, syntax.Remote, syntax.RemoteKept)


@dataclass(frozen=True, eq=False)
class Subformula:
    """There is one of these for all trees that are equal once names and calls are expanded."""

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
        named += [keep.at for keep in file.kept.values()]
        named += [n.lifeline for n in walking.walk(*walking.roots(file)) if isinstance(n, _NAMING)]
        self.lifelines = list(dict.fromkeys(name for name in named if name is not None))

    def of(self, formula: Formula, within: str = "") -> Subformula:
        while isinstance(formula, syntax.Named | syntax.FormulaCall):
            if isinstance(formula, syntax.Named):
                formula = self.file.definitions[formula.name].body
            else:
                formula = formula.body
        if id(formula) not in self._met:
            operands = tuple([self.of(operand, within) for operand in syntax.operands(formula)])
            key: object
            if isinstance(formula, syntax.Leaf):
                key = formula
            elif isinstance(formula, syntax.Connective):
                key = type(formula), operands
            elif isinstance(formula, syntax.At):
                key = syntax.At, formula.lifeline, operands
            elif isinstance(formula, syntax.Windowed):
                key = type(formula), spell(formula.seconds), operands
            else:
                assert_never(formula)
            one = self._distinct.setdefault(key, Subformula(formula, operands, within))
            self._met[id(formula)] = formula, one
        return self._met[id(formula)][1]


Item: TypeAlias = Subformula | Local | syntax.Kept  # what a field of a record holds
Cell: TypeAlias = Subformula | syntax.Now | syntax.Kept | syntax.Old  # M13
_T = TypeVar("_T")


class Misplaced(Exception):
    """The layout has no place for something that the definitions need, or has two in one."""


@dataclass(frozen=True)
class Layout:
    """Everything in the order of its tuple."""

    records: dict[str, list[Item]]  # a record's items follow its number and its identity
    bits: list[Subformula]  # these follow the records
    variables: list[str]
    truths: list[Subformula]
    cells: list[Cell] | None  # None if a state ends before them
    sent: dict[str, dict[Item, Paths]]  # what an encoded record has of the items that it trims
    kept: Mapping[str, syntax.Keep]


def claimed_layout(plan: Plan, program: Program, subformulas: Subformulas) -> Layout:
    def part(number: int) -> Subformula:
        return subformulas.of(plan.parts[number].formula)

    def field(item: int | Local | syntax.Kept) -> Item:
        return part(item) if isinstance(item, int) else item

    records: dict[str, list[Item]] = {}
    for lifeline in _in_order((name, watch.slot) for name, watch in plan.watched.items()):
        items = _in_order((item, n - 2) for item, n in plan.watched[lifeline].fields.items())
        records[lifeline] = list(map(field, items))
    truths = [part(number) for number in _in_order(program.slots.items())]
    cells = [part(c) if isinstance(c, int) else c for c in _in_order(program.cells.items())]
    kept = subformulas.file.kept
    names = {item.name for items in records.values() for item in items if type(item) is syntax.Kept}
    names.update(cell.name for cell in cells if isinstance(cell, syntax.Kept | syntax.Old))
    if not names <= kept.keys():
        raise Misplaced("there is a place for a name that the file does not keep")
    sent = {
        lifeline: {field(item): paths for item, paths in watch.read.items()}
        for lifeline, watch in plan.watched.items()
    }
    bits, variables = list(map(part, plan.sticky)), _in_order(plan.variables.items())
    return Layout(records, bits, variables, truths, cells if plan.has_cells else None, sent, kept)


def _in_order(places: Iterable[tuple[_T, int]]) -> list[_T]:
    ordered = sorted(places, key=lambda pair: pair[1])
    if [place for _, place in ordered] != list(range(len(ordered))):
        raise Misplaced("the places in a tuple are not one each, from the first to the last")
    return [thing for thing, _ in ordered]


@dataclass(frozen=True)
class Record:
    number: Term
    identity: Term
    fields: list[Term]

    @property
    def terms(self) -> list[Term]:
        return [self.number, self.identity, *self.fields]


@dataclass(frozen=True)
class Knowledge:
    records: dict[str, Record]
    bits: list[Term]


def any_record(layout: Layout, lifeline: str, number: Term, terms: Terms) -> Record:
    """With number 0 it is blank (M2), and a table's field is a table or undefined. The proof
    shows that no step makes any other."""
    seen, fields = terms.test(">", number, ZERO), []
    for item in layout.records[lifeline]:
        blank = FALSE if isinstance(item, Subformula) else UNDEFINED
        field = terms.fresh(blank.sort)
        if isinstance(item, syntax.Kept) and layout.kept[item.name].is_table:
            field = terms.choose(terms.test("is_table", field), field, blank)
        fields.append(terms.choose(seen, field, blank))
    return Record(number, terms.string(), fields)


def any_knowledge(layout: Layout, terms: Terms, own: tuple[str, Term] | None = None) -> Row:
    """`own` is a lifeline, and the number of its record."""
    records = [
        any_record(layout, name, own[1] if own and own[0] == name else terms.natural(), terms)
        for name in layout.records
    ]
    bits = [terms.fresh("Bool") for _ in layout.bits]
    return Row((*(Row(tuple(record.terms)) for record in records), *bits))


def any_cell(cell: Cell, layout: Layout, terms: Terms) -> Term:
    """Of the right kind, as is every cell that the rules give."""
    if isinstance(cell, syntax.Kept | syntax.Old):
        is_window = isinstance(cell, syntax.Kept) and layout.kept[cell.name].within is not None
        return terms.apply("Value", "window" if is_window else "table", terms.fresh("Int"))
    time = terms.fresh("Value")
    return terms.choose(terms.test("is_number", time), time, UNDEFINED)


def read_knowledge(known: Object, layout: Layout, terms: Terms) -> Knowledge:
    slots = items_of(known, len(layout.records) + len(layout.bits))
    records = {}
    for (lifeline, items), slot in zip(layout.records.items(), slots, strict=False):
        number, identity, *fields = terms_of(slot, 2 + len(items), terms)
        records[lifeline] = Record(number, identity, fields)
    return Knowledge(records, [as_term(slot, terms) for slot in slots[len(records) :]])
