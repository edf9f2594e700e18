"""What a guard file needs computed, remembered and sent.

Names are expanded, and equal subformulas share one number (hash-consing), so the guards become a
graph in which operands come before what uses them. The code calls a subformula's number a `part`.
A lifeline is `watched` if something is read of it after `@`, and a part is `sticky` if its bit
travels in stamps. A formula inside a leaf or a `keep` line is a part too, if it uses no loop's
variable. The lines of each kept name run at their place among the parts.

The order of parts, variables and record fields is part of the stamp and saved-monitor formats
(spec/monitor.md). Changing it needs a new format version.
"""

import base64
import hashlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias, assert_never

from hitherto.guards import demand
from hitherto_spec.guards import syntax, walking
from hitherto_spec.guards.data import file_as_data
from hitherto_spec.guards.syntax import Expanded, Formula, GuardFile, Local, Memory, Node
from hitherto_spec.values import prefixes, spell

Item: TypeAlias = int | Local | syntax.Kept  # of a record: a part's truth, or a term's value
# What a lifeline remembers, beyond truths and variables: its `now()`, a kept name, the same at the
# event before, or a windowed part, of which it has the time that counts.
Cell: TypeAlias = syntax.Now | syntax.Kept | syntax.Old | int


class Subformula(NamedTuple):
    """A distinct subformula. Its operands are the numbers of earlier parts."""

    formula: Expanded
    operands: tuple[int, ...]


@dataclass
class RecordLayout:
    """What is read of one lifeline after `@`: each item, and its place in the record.

    A record is a tuple: the event's number, the monitor's identity, and then these items.
    """

    slot: int
    fields: dict[Item, int] = field(default_factory=dict)
    # Of each kept name, and each other term that is not used whole, what is read (`demand`).
    read: dict[Item, demand.Paths] = field(default_factory=dict)

    def keep(self, item: Item) -> None:
        self.fields.setdefault(item, 2 + len(self.fields))


def _identity(formula: Expanded, operands: tuple[int, ...]) -> object:
    """Equal for subformulas that may share a number. It must hold every field but the operands."""
    if isinstance(formula, syntax.Leaf):
        return formula
    if isinstance(formula, syntax.Connective):
        return type(formula), operands
    if isinstance(formula, syntax.At):
        return syntax.At, formula.lifeline, operands
    if isinstance(formula, syntax.Windowed):
        return type(formula), spell(formula.seconds), operands
    assert_never(formula)


def _is_closed_formula(node: Node) -> bool:
    return isinstance(node, Formula) and not syntax.free_names(node)


def down_to_parts(nodes: Iterable[Node]) -> Iterator[Node]:
    """The nodes of a leaf or of a line, and all under them, but nothing under a part."""
    return walking.walk(*nodes, below=lambda n: () if _is_closed_formula(n) else syntax.children(n))


class Plan:
    def __init__(self, source: GuardFile) -> None:
        self.source = source
        self.lifelines = dict.fromkeys(source.lifelines)
        self.parts: list[Subformula] = []
        self.names: dict[str, int] = {}
        self.watched: dict[str, RecordLayout] = {}
        self.sticky: list[int] = []
        self.variables: dict[str, int] = {}
        self.embedded: dict[int, tuple[int, ...]] = {}  # the parts inside a leaf
        self.in_lines: dict[str, tuple[int, ...]] = {}  # the parts inside a kept name's lines
        self.parts_before: dict[str, int] = {}  # how many are evaluated before those lines run
        self.calls: dict[int, syntax.FormulaCall] = {}  # a use of a macro that each part is
        self.recalled: set[str] = set()  # the kept names that `old` reads
        # Whether a state has cells. Without collections, kept values and time, it has none.
        self.has_cells = bool(walking.file_features(source))
        self._timed = walking.timed_lifelines(source) if self.has_cells else frozenset()
        self._written: dict[Formula, int] = {}  # the parts that calls and embedded formulas are
        self._paths: set[str] = set()  # as they are read or declared
        self._keys_read: dict[str, frozenset[str] | None] = {}
        for path in source.variables:
            self._keep(path)
        self._numbers: dict[object, int] = {}
        self.asked = {n: d for n, d in source.definitions.items() if d.keyword != "let"}
        self._singled_out = {d.at for d in self.asked.values()}
        for name, keep in source.kept.items():
            self._singled_out.add(keep.at)
            self.in_lines[name] = self._look_into(p for line in keep.writes for p in line.parts)
            self.parts_before[name] = len(self.parts)
        for name in self.asked:
            self._add(syntax.Named(name))
        if self.has_cells:
            self._note_demands()
        named = sorted(filter(None, self._singled_out | self.watched.keys()))
        self._by_folded_name = {name.strip().casefold(): name for name in named}
        tree = spell(file_as_data(source), gap="").encode("utf-8", "surrogatepass")
        self.digest = base64.urlsafe_b64encode(hashlib.sha256(tree).digest()[:6]).decode()

    def role(self, lifeline: str) -> str | None:
        """The lifeline itself if the guards single it out. All others share one program."""
        return lifeline if lifeline in self.watched or lifeline in self._singled_out else None

    def mistaken_for(self, lifeline: str) -> str | None:
        """The lifeline of the guards from which this one differs only in letter case or spaces."""
        if self.lifelines or self.role(lifeline) is not None:
            return None
        return self._by_folded_name.get(lifeline.strip().casefold())

    def needed(self, role: str | None) -> list[int]:
        """The parts that are evaluated at each event of a lifeline, in order."""
        roots = [self.names[name] for name, d in self.asked.items() if d.is_asked_on(role)]
        if role in self.watched:
            roots += [item for item in self.watched[role].fields if isinstance(item, int)]
        roots += [part for keep in self.kept_on(role) for part in self.in_lines[keep.name]]
        return sorted(self.local_parts(roots + self.sticky, role))

    def kept_on(self, role: str | None) -> list[syntax.Keep]:
        return [keep for keep in self.source.kept.values() if keep.is_kept_on(role)]

    @property
    def uses_time(self) -> bool:
        return bool(self._timed)

    def is_timed(self, lifeline: str | None) -> bool:
        """Whether each of its events needs a time (G54)."""
        return None in self._timed or lifeline in self._timed

    def cells(self, role: str | None) -> list[Cell]:
        """In the order of a state."""
        names = [keep.name for keep in self.kept_on(role)]
        return [
            *[syntax.Now()] * self.is_timed(role),
            *map(syntax.Kept, names),
            *(syntax.Old(name) for name in names if name in self.recalled),
            *(p for p in self.needed(role) if isinstance(self.parts[p].formula, syntax.Windowed)),
        ]

    def part_of(self, formula: Formula) -> int | None:
        """The number of a formula that uses no loop's variable, if it has one."""
        if isinstance(formula, syntax.Named):
            return self.names.get(formula.name)
        if formula in self._written or isinstance(formula, syntax.FormulaCall):
            return self._written.get(formula)
        operands = tuple(
            -1 if n is None else n for n in map(self.part_of, syntax.operands(formula))
        )
        return self._numbers.get(_identity(formula, operands))

    def local_parts(self, roots: Iterable[int], role: str | None) -> Iterator[int]:
        """`roots` and what they rest on, short of anything under another lifeline's `@`."""
        pending, met = list(roots), set()
        while pending:
            number = pending.pop()
            if number not in met:
                met.add(number)
                yield number
                formula, operands = self.parts[number]
                if not isinstance(formula, syntax.At) or formula.lifeline == role:
                    pending += reversed(operands or self.embedded.get(number, ()))

    @property
    def looks_back(self) -> bool:
        """Whether a verdict may depend on an earlier event, and so on how events are grouped."""
        formulas = (part.formula for part in self.parts)
        remembers = any(isinstance(one, syntax.Temporal) for one in formulas)
        return remembers or bool(self.watched or self.source.kept)

    def keys_read(self, variable: str) -> frozenset[str] | None:
        """Those of an object that the guards read or declare. None if they use it whole."""
        if variable not in self._keys_read:
            paths = (path.split(".") for path in self._paths - {variable})
            keys = frozenset(path[1] for path in paths if path[0] == variable)
            self._keys_read[variable] = None if variable in self._paths else keys
        return self._keys_read[variable]

    def _add(self, formula: Formula) -> int:
        if isinstance(formula, syntax.Named):
            if formula.name not in self.names:
                self.names[formula.name] = self._add(self.source.definitions[formula.name].body)
            return self.names[formula.name]
        if isinstance(formula, syntax.FormulaCall):
            if formula not in self._written:
                self._written[formula] = self._add(formula.body)
                self.calls[self._written[formula]] = formula
            return self._written[formula]
        operands = tuple(map(self._add, syntax.operands(formula)))
        key = _identity(formula, operands)
        if key not in self._numbers:
            if not operands and (inside := self._look_into(syntax.children(formula))):
                self.embedded[len(self.parts)] = inside
            self._numbers[key] = len(self.parts)
            self._note_needs(formula, operands)
            self.parts.append(Subformula(formula, operands))
        return self._numbers[key]

    def _note_needs(self, formula: Expanded, operands: tuple[int, ...]) -> None:
        if isinstance(formula, syntax.At):
            self._layout(formula.lifeline).keep(operands[0])
        elif isinstance(formula, syntax.On):
            self._singled_out.add(formula.lifeline)
        elif isinstance(formula, syntax.Connective | syntax.Windowed | syntax.Leaf):
            self._remember(syntax.operator_of(formula).remembers)
        else:
            assert_never(formula)

    def _look_into(self, nodes: Iterable[Node]) -> tuple[int, ...]:
        """Notes what the nodes of a leaf or of a line read. Returns the parts among them."""
        inside = []
        for node in down_to_parts(nodes):
            if isinstance(node, Formula):
                if _is_closed_formula(node) and not isinstance(node, syntax.Constant):
                    inside.append(self._written.setdefault(node, self._add(node)))
            elif isinstance(node, syntax.RemoteKept):
                self._layout(node.lifeline).keep(syntax.Kept(node.name))
            elif isinstance(node, syntax.Old):
                self.recalled.add(node.name)
            elif isinstance(node, syntax.Remote):
                self._layout(node.lifeline).keep(node.term)
                node = node.term
            if isinstance(node, syntax.Variable):
                self._keep(node.path)
        return tuple(inside)

    def _note_demands(self) -> None:
        leaves = [formula for formula, operands in self.parts if not operands]
        for term, paths in demand.demands(leaves, self.source.kept).items():
            if isinstance(term, syntax.RemoteKept):
                self.watched[term.lifeline].read[syntax.Kept(term.name)] = paths
            elif isinstance(term, syntax.Remote) and paths != demand.WHOLE:
                self.watched[term.lifeline].read[term.term] = paths

    def _remember(self, memory: Memory) -> None:
        match memory:
            case Memory.NOTHING | Memory.OPERAND | Memory.ITSELF:
                pass  # a state has every truth of the last event
            case Memory.TIME:
                pass  # it is one of the `cells`
            case Memory.STICKY_BIT:
                self.sticky.append(len(self.parts))
            case Memory.RECORD:
                raise AssertionError("only `@` says whose record to keep")
            case _:
                assert_never(memory)

    def _keep(self, path: str) -> None:
        self._paths.add(path)
        for name, _ in prefixes(path):
            self.variables.setdefault(name, len(self.variables))

    def _layout(self, lifeline: str) -> RecordLayout:
        return self.watched.setdefault(lifeline, RecordLayout(len(self.watched)))
