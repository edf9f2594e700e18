"""A plan as one straight-line, pure Python function for each role (spec/monitor.md, M1 to M5).

This is the usual dynamic programming for past-time logic: a subformula's truth follows from its
operands' truths now, and from the truths of the event before. The generated `step` sets the
variables, merges the stamps, computes one truth for each subformula from the leaves up, and
publishes its lifeline's record. A role is a lifeline that the guards name, or all the others.

The lines of kept names run between the subformulas (`lines`), and loops are functions beside the
step (`expressions`). `Program.source` has the code, and hitherto_proofs.compiled proves it.
"""

import functools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, assert_never

from hitherto.guards import clock, state
from hitherto.guards.admission import write_assignments
from hitherto.guards.atoms import match_code
from hitherto.guards.expressions import Block, Loops, boolean_code, entry_code, field_code
from hitherto.guards.lines import write_lines
from hitherto.guards.plan import Cell, Item, Plan
from hitherto.guards.source import Source, tuple_of
from hitherto.guards.state import Known, State, Variables
from hitherto_spec import values
from hitherto_spec.guards import syntax
from hitherto_spec.guards.syntax import Node, Term


class Step(Protocol):
    def __call__(
        self,
        state: State,
        values: dict[str, Any] | None,
        label: str,
        incoming: Iterable[Known],
        time: object = None,
        /,
    ) -> State: ...


@dataclass(frozen=True)
class Program:
    """`step(state, values, label, incoming)` is one event of a lifeline in this role.

    If it is `timed`, the event's time comes fifth, as G53 has it. Otherwise nothing may come there.
    """

    step: Step
    source: str
    slots: dict[int, int]  # each part's place among the state's truths
    verdicts: dict[str, int]  # the same for each guard and invariant that is asked here
    invariants: dict[str, int]
    cells: dict[Cell, int]  # each one's place among the state's cells
    timed: bool
    loops: Loops


def compile_role(plan: Plan, role: str | None) -> Program:
    writer = _StepWriter(plan, role)
    slots, cells = writer.slots, writer.cells
    asked = {name: d for name, d in plan.asked.items() if d.is_asked_on(role)}
    verdicts = {name: slots[plan.names[name]] for name in asked}
    invariants = {name: verdicts[name] for name, d in asked.items() if d.keyword == "invariant"}
    code = writer.write()
    step, timed = code.function("step"), plan.is_timed(role)
    return Program(step, code.text(), slots, verdicts, invariants, cells, timed, writer.loops)


def compile_restatement(plan: Plan, role: str | None) -> Callable[[State], State]:
    """Works a state's latest event out again: from its variables, records, cells and past parts."""
    step = _RestatementWriter(plan, role).write().function("step")
    return lambda one: step((one[0], one[1] - 1, *one[2:]), None, one[state.LABEL], ())


def compile_reading(
    plan: Plan, role: str | None, node: Node, names: Sequence[str]
) -> Callable[..., Any]:
    """`node` as a function of a state, and of the value of each of these loop variables."""
    return _ReadingWriter(plan, role).write_reading(node, names).function("read")


class _StepWriter(Block):
    """Names: rN a held record, qN an offered one, vN a variable, tN a part's truth, kN a cell,
    mN a memo, and those of `Block`.
    """

    def __init__(self, plan: Plan, role: str | None) -> None:
        super().__init__(plan.source, Source(), {})
        self._plan = plan
        self._role = role
        self.slots = {part: slot for slot, part in enumerate(plan.needed(role))}
        self.cells = {cell: place for place, cell in enumerate(plan.cells(role))}
        self._memos: list[str] = []
        records = [f"r{layout.slot}" for layout in plan.watched.values()]
        self._known = tuple_of(records + [f"t{part}" for part in plan.sticky])
        self._variables = tuple_of(f"v{slot}" for slot in plan.variables.values())
        self._cells = tuple_of(map(self._cell, self.cells))

    def write(self) -> Source:
        plan, code = self._plan, self.code
        time = ", time=None" * plan.is_timed(self._role)
        code.add(0, f"def step(state, values, label, incoming{time}):")
        if plan.has_cells:
            self.add(f"known, count, _, variables, before, _, {self._cells}, memos, _ = state")
            self._tick()
        else:
            self.add("known, count, _, variables, before, _ = state")
        start = len(code.lines)
        if plan.variables:
            self.add(f"{self._variables} = variables", "if values:")
            write_assignments(plan, code, 2)
            code.add(2, f"variables = {self._variables}")
        if plan.watched or plan.sticky:
            self.add(f"{self._known} = known")
            self._merge()
        self._evaluate()
        self.add("count += 1")
        self._publish()
        asked = [d for d in plan.asked.values() if d.is_asked_on(self._role)]
        invariants = [plan.names[d.name] for d in asked if d.keyword == "invariant"]
        truths = tuple_of(f"t{part}" for part in self.slots)
        sound = " and ".join(f"t{part}" for part in invariants) or "True"
        memos = tuple_of(self._memos)
        if self._memos:
            code.lines.insert(start, f"    {memos} = memos or (None,) * {len(self._memos)}")
        more = f", {self._cells}, {memos}, {'time' if time else None}" * plan.has_cells
        self.add(f"return known, count, label, variables, {truths}, {sound}{more}")
        return code

    def _tick(self) -> None:
        """What comes before all else: the time, and the values that `old` reads."""
        if self._plan.is_timed(self._role):
            tick = self.code.helper("tick", clock.tick)
            self.add("if type(time) is float and type(now) is float and now <= time < 9e15:")
            self.add("    now = time", "else:", f"    time, now = {tick}(time, now)")
        for cell in self.cells:
            if isinstance(cell, syntax.Old):
                self.add(f"{self._cell(cell)} = {self._entries(syntax.Kept(cell.name))}")

    def _merge(self) -> None:
        plan, code = self._plan, self.code
        offered = [f"q{layout.slot}" for layout in plan.watched.values()]
        code.add(1, "if incoming:")
        code.add(2, f"for {tuple_of(offered + [f's{part}' for part in plan.sticky])} in incoming:")
        for lifeline, layout in plan.watched.items():
            r, q, name = f"r{layout.slot}", f"q{layout.slot}", code.constant(lifeline)
            is_own = lifeline == self._role
            if layout.read:
                as_sent = state.check_own_as_sent if is_own else state.reconcile_as_sent
                rule = code.constant(functools.partial(as_sent, layout))
            elif is_own:
                rule = code.helper("check_own", state.check_own)
            else:
                rule = code.helper("reconcile", state.reconcile)
            code.add(3, f"if {q} is not {r}:")
            if is_own:
                code.add(4, f"if {q}[1] != {r}[1] or {q}[0] >= {r}[0]:")
                code.add(5, f"{rule}({r}, {q}, {name})")
            else:
                code.add(4, f"if {q}[1] != {r}[1] or {q}[0] == {r}[0]:")
                code.add(5, f"{r} = {rule}({r}, {q}, {name})")
                code.add(4, f"elif {q}[0] > {r}[0]:", f"    {r} = {q}")
        code.add(3, *(f"t{part} = t{part} or s{part}" for part in plan.sticky))
        code.add(2, f"known = {self._known}")

    def _evaluate(self) -> None:
        waiting = self._plan.kept_on(self._role)[::-1]
        for part in (*self.slots, None):
            while waiting and (part is None or self._plan.parts_before[waiting[-1].name] <= part):
                self._run_lines(waiting.pop())
            if part is not None:
                self.add(f"t{part} = {self._truth(part)}")

    def _run_lines(self, keep: syntax.Keep) -> None:
        write_lines(self, keep, self._cell(syntax.Kept(keep.name)), self._new_memo)

    def _publish(self) -> None:
        plan = self._plan
        if self._role in plan.watched:
            layout = plan.watched[self._role]
            fields = [f"t{i}" if isinstance(i, int) else self.name(i) for i in layout.fields]
            self.add(f"r{layout.slot} = {tuple_of(['count', f'r{layout.slot}[1]', *fields])}")
        if self._role in plan.watched or plan.sticky:
            self.add(f"known = {self._known}")

    def _truth(self, part: int) -> str:
        formula, operands = self._plan.parts[part]
        t = [f"t{operand}" for operand in operands]
        earlier = f"before[{self.slots[part]}]"  # false at the first event
        match formula:
            case syntax.On(lifeline):
                return str(lifeline == self._role)
            case syntax.Matches(term, pattern):
                text, old_text = self.name(term), self._old(term)
                if old_text is None:
                    return self.expression(formula)
                return match_code(pattern, text, old_text, earlier, self.code)
            case syntax.Constant() | syntax.Compare() | syntax.Defined():
                return self.expression(formula)
            case syntax.All() | syntax.Any_():
                return self.expression(formula)
            case syntax.Not() | syntax.And() | syntax.Or() | syntax.Implies() | syntax.Iff():
                return boolean_code(formula, t)
            case syntax.Prev():
                return f"before[{self.slots[operands[0]]}]"
            case syntax.Once():
                return f"{t[0]} or {earlier}"
            case syntax.Historically():
                return f"{t[0]} and ({earlier} or count == 0)"
            case syntax.Since():
                return f"{t[1]} or {t[0]} and {earlier}"
            case syntax.OnceWithin(seconds):
                return f"{self._latest(part, seconds, t[0], 'True')} is not UNDEFINED"
            case syntax.HistoricallyWithin(seconds):
                return f"{self._latest(part, seconds, f'not {t[0]}', 'True')} is UNDEFINED"
            case syntax.SinceWithin(seconds):
                return f"{self._latest(part, seconds, t[1], t[0])} is not UNDEFINED"
            case syntax.Seen():
                return f"t{part} or {t[0]}"
            case syntax.At(lifeline):
                return t[0] if lifeline == self._role else self._field(lifeline, operands[0])
        assert_never(formula)

    def _latest(self, part: int, seconds: values.Number, starts: str, lasts: str) -> str:
        """The cell with the time of the latest event that `starts`, while that still counts."""
        cell, code = self._cell(part), self.code
        recent = (
            f"{code.helper('is_recent', clock.is_recent)}({cell}, now, {code.constant(seconds)})"
        )
        self.add(f"if {starts}:", f"    {cell} = now")
        self.add(f"elif {cell} is not UNDEFINED and not ({lasts} and {recent}):")
        self.add(f"    {cell} = UNDEFINED")
        return cell

    def given(self, node: Node) -> str | None:
        match node:
            case syntax.Variable(path):
                return self._path(path)
            case syntax.Remote(lifeline, local):
                return self.name(local) if lifeline == self._role else self._field(lifeline, local)
            case syntax.RemoteKept(lifeline, name):
                kept = syntax.Kept(name)
                return self.name(kept) if lifeline == self._role else self._field(lifeline, kept)
            case syntax.Kept() | syntax.Old() | syntax.Now() if node not in self.cells:
                return "UNDEFINED"
            case syntax.Kept(name) | syntax.Old(name):
                keep, entries = self.file.kept[name], self._entries(node)
                return entries if keep.is_table else entry_code(keep, entries, "None")
            case syntax.Now():
                return "now"
        if isinstance(node, syntax.Formula) and not isinstance(node, syntax.Constant):
            return self._embedded(node)
        return None

    def _embedded(self, formula: syntax.Formula) -> str | None:
        return f"t{self._plan.part_of(formula)}"

    def call(self, function: str, inputs: list[str]) -> str:
        """It is not called again while its inputs are the very same objects."""
        memo = self._new_memo()
        changed = " or ".join(f"{memo}[{n}] is not {one}" for n, one in enumerate(inputs, 1))
        self.add(f"if {memo} is None or {changed}:")
        self.add(f"    {memo} = {tuple_of([super().call(function, inputs), *inputs])}")
        return f"{memo}[0]"

    def _new_memo(self) -> str:
        self._memos.append(f"m{len(self._memos)}")
        return self._memos[-1]

    def _cell(self, cell: Cell) -> str:
        return "now" if isinstance(cell, syntax.Now) else f"k{self.cells[cell]}"

    def _entries(self, cell: syntax.Kept | syntax.Old) -> str:
        is_window = isinstance(cell, syntax.Kept) and self.file.kept[cell.name].within is not None
        return self._cell(cell) + ".entries" * is_window

    def _field(self, lifeline: str, item: Item) -> str:
        layout = self._plan.watched[lifeline]
        return f"r{layout.slot}[{layout.fields[item]}]"

    def _old(self, term: Term) -> str | None:
        """The term's value at the event before, if that may be a string. None if it is not kept."""
        match term:
            case syntax.Literal():
                return self.name(term)
            case syntax.Label():
                return f"state[{state.LABEL}]"
            case syntax.Variable(path) if "." not in path:
                return f"state[{state.VARIABLES}][{self._plan.variables[path]}]"
            case syntax.Variable(path):
                return self._followed(path, f"state[{state.VARIABLES}]")
            case syntax.Remote(lifeline, local) if lifeline == self._role:
                return self._old(local)
            case syntax.Remote(lifeline, local):
                layout = self._plan.watched[lifeline]
                return f"state[{state.KNOWN}][{layout.slot}][{layout.fields[local]}]"
            case syntax.Arithmetic():
                return "UNDEFINED"
            case syntax.TermCall():
                return self._old(term.body)
        return None

    def _path(self, path: str) -> str:
        slots = self._plan.variables
        name, dot, key = path.partition(".")
        if not dot:
            return f"v{slots[path]}"
        if "." in key:
            return self._followed(path, "variables")
        whole, field = f"v{slots[path]}", field_code(f"v{slots[name]}", self.code.constant(key))
        return f"{field} if {whole} is UNDEFINED else {whole}"

    def _followed(self, path: str, variables: str) -> str:
        code = self.code
        choices = tuple((self._plan.variables[name], keys) for name, keys in values.prefixes(path))
        return f"{code.helper('follow', follow)}({variables}, {code.constant(choices)})"


class _Forgetful(_StepWriter):
    """Code other than the step has no use for a state's memos, which are laid out for the step."""

    def call(self, function: str, inputs: list[str]) -> str:
        return Block.call(self, function, inputs)


class _RestatementWriter(_Forgetful):
    def _tick(self) -> None:
        self.add(f"time = state[{state.TIME}]")

    def _run_lines(self, keep: syntax.Keep) -> None:
        """They have run."""

    def _truth(self, part: int) -> str:
        if isinstance(self._plan.parts[part].formula, syntax.Temporal):
            return f"before[{self.slots[part]}]"
        return super()._truth(part)

    def _old(self, term: Term) -> str:
        return "UNDEFINED"


class _ReadingWriter(_Forgetful):
    def write_reading(self, node: Node, names: Sequence[str]) -> Source:
        bound = {syntax.Bound(name): f"b{n}" for n, name in enumerate(names)}
        self._names.update(bound.items())
        self.code.add(0, f"def read({', '.join(['state', *bound.values()])}):")
        self.add(f"{self._known}, _, label, variables, before = state[:{state.SOUND}]")
        self.add(f"{self._variables} = variables")
        if self.cells:
            self.add(f"{self._cells} = state[{state.CELLS}]")
        self.add(f"return {self.name(node)}")
        return self.code

    def _embedded(self, formula: syntax.Formula) -> str | None:
        part = None if syntax.free_names(formula) else self._plan.part_of(formula)
        return f"before[{self.slots[part]}]" if part in self.slots else None


def follow(variables: Variables, choices: Iterable[tuple[int, list[str]]]) -> values.MaybeValue:
    """The value of a dotted path, given the slot and the remaining keys of each of its prefixes."""
    for slot, keys in choices:
        if variables[slot] is not values.UNDEFINED:
            return values.descend(variables[slot], keys)
    return values.UNDEFINED
