"""What a guard file needs computed, remembered and sent.

Names are expanded, and equal subformulas share one number (hash-consing), so the guards become a
graph in which operands come before what uses them. The code calls a subformula's number a `part`.
A lifeline is `watched` if something is read of it after `@`, and a part is `sticky` if its bit
travels in stamps.

The order of parts, variables and record fields is part of the stamp and saved-monitor formats
(spec/monitor.md). Changing it needs a new format version.
"""

import base64
import hashlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple, assert_never

from hitherto_spec.guards import syntax
from hitherto_spec.guards.data import file_as_data
from hitherto_spec.guards.syntax import Expanded, Formula, GuardFile, Local, Memory
from hitherto_spec.values import prefixes, spell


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
    fields: dict[int | Local, int] = field(default_factory=dict)

    def keep(self, item: int | Local) -> None:
        self.fields.setdefault(item, 2 + len(self.fields))


def _identity(formula: Expanded, operands: tuple[int, ...]) -> object:
    """Equal for subformulas that may share a number. It must hold every field but the operands."""
    if isinstance(formula, syntax.Leaf):
        return formula
    if isinstance(formula, syntax.Connective):
        return type(formula), operands
    if isinstance(formula, syntax.At):
        return syntax.At, formula.lifeline, operands
    assert_never(formula)


class Plan:
    def __init__(self, source: GuardFile) -> None:
        self.source = source
        self.lifelines = dict.fromkeys(source.lifelines)
        self.parts: list[Subformula] = []
        self.names: dict[str, int] = {}
        self.watched: dict[str, RecordLayout] = {}
        self.sticky: list[int] = []
        self.variables: dict[str, int] = {}
        self._paths: set[str] = set()  # as they are read or declared
        self._keys_read: dict[str, frozenset[str] | None] = {}
        for path in source.variables:
            self._keep(path)
        self._numbers: dict[object, int] = {}
        self.asked = {n: d for n, d in source.definitions.items() if d.keyword != "let"}
        self._singled_out = {d.at for d in self.asked.values()}
        for name in self.asked:
            self._add(syntax.Named(name))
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
        return sorted(self.local_parts(roots + self.sticky, role))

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
                    pending += reversed(operands)

    @property
    def looks_back(self) -> bool:
        """Whether a verdict may depend on an earlier event, and so on how events are grouped."""
        formulas = (part.formula for part in self.parts)
        return bool(self.watched) or any(isinstance(one, syntax.Temporal) for one in formulas)

    def keys_read(self, variable: str) -> frozenset[str] | None:
        """Those of an object that the guards read or declare. None if they use it whole."""
        if variable not in self._keys_read:
            paths = (path.split(".") for path in self._paths - {variable})
            keys = frozenset(path[1] for path in paths if path[0] == variable)
            self._keys_read[variable] = None if variable in self._paths else keys
        return self._keys_read[variable]

    def shared_with(self, other: "Plan") -> dict[int, int]:
        """The number in `other` of each part that it has too."""
        shared: dict[int, int] = {}
        for part, (formula, operands) in enumerate(self.parts):
            theirs = tuple(shared.get(operand, -1) for operand in operands)
            if (number := other._numbers.get(_identity(formula, theirs))) is not None:
                shared[part] = number
        return shared

    def _add(self, formula: Formula) -> int:
        if isinstance(formula, syntax.Named):
            if formula.name not in self.names:
                self.names[formula.name] = self._add(self.source.definitions[formula.name].body)
            return self.names[formula.name]
        operands = tuple(map(self._add, syntax.operands(formula)))
        key = _identity(formula, operands)
        if key not in self._numbers:
            self._numbers[key] = len(self.parts)
            self._note_needs(formula, operands)
            self.parts.append(Subformula(formula, operands))
        return self._numbers[key]

    def _note_needs(self, formula: Expanded, operands: tuple[int, ...]) -> None:
        if isinstance(formula, syntax.At):
            self._layout(formula.lifeline).keep(operands[0])
        elif isinstance(formula, syntax.On):
            self._singled_out.add(formula.lifeline)
        elif isinstance(formula, syntax.Connective | syntax.Atom | syntax.Constant):
            self._remember(syntax.operator_of(formula).remembers)
        else:
            assert_never(formula)
        for term in syntax.readings(formula):
            if isinstance(term, syntax.Remote):
                self._layout(term.lifeline).keep(term.term)
                term = term.term
            if isinstance(term, syntax.Variable):
                self._keep(term.path)

    def _remember(self, memory: Memory) -> None:
        match memory:
            case Memory.NOTHING | Memory.OPERAND | Memory.ITSELF:
                pass  # a state has every truth of the last event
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
