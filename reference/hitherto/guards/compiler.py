"""A plan as one straight-line, pure Python function for each role (spec/monitor.md, M1 to M5).

This is the usual dynamic programming for past-time logic: a subformula's truth follows from its
operands' truths now, and from the truths of the event before. The generated `step` sets the
variables, merges the stamps, computes one truth for each subformula from the leaves up, and
publishes its lifeline's record. A role is a lifeline that the guards name, or all the others.

An atom is the specification's own rule, behind a shortcut for the types on which Python's operator
gives the same answer. `Program.source` has the code, and hitherto_proofs.compiled proves it.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, assert_never

from hitherto.guards import state
from hitherto.guards.admission import write_assignments
from hitherto.guards.plan import Plan
from hitherto.guards.source import Source, tuple_of
from hitherto.guards.state import Known, State, Variables
from hitherto_spec import values
from hitherto_spec.guards import syntax
from hitherto_spec.guards.parser import compile_pattern
from hitherto_spec.guards.syntax import Term

Step = Callable[[State, dict[str, Any] | None, str, Iterable[Known]], State]


@dataclass(frozen=True)
class Program:
    """`step(state, values, label, incoming)` is one event of a lifeline in this role."""

    step: Step
    source: str
    slots: dict[int, int]  # each part's place among the state's truths
    verdicts: dict[str, int]  # the same for each guard and invariant that is asked here
    invariants: dict[str, int]


def compile_role(plan: Plan, role: str | None) -> Program:
    slots = {part: slot for slot, part in enumerate(plan.needed(role))}
    asked = {name: d for name, d in plan.asked.items() if d.is_asked_on(role)}
    verdicts = {name: slots[plan.names[name]] for name in asked}
    invariants = {name: verdicts[name] for name, d in asked.items() if d.keyword == "invariant"}
    code = _StepWriter(plan, role, slots).write([plan.names[name] for name in invariants])
    return Program(code.function("step"), code.text(), slots, verdicts, invariants)


def compile_restatement(plan: Plan, role: str | None) -> Callable[[State], State]:
    """Works a state's latest event out again, from its variables, records and past subformulas."""
    slots = {part: slot for slot, part in enumerate(plan.needed(role))}
    invariants = [d for d in plan.asked.values() if d.keyword == "invariant"]
    parts = [plan.names[d.name] for d in invariants if d.is_asked_on(role)]
    step: Step = _RestatementWriter(plan, role, slots).write(parts).function("step")
    return lambda one: step((one[0], one[1] - 1, *one[2:]), None, one[state.LABEL], ())


class _StepWriter:
    """Names: rN a held record, qN an offered one, vN a variable, xN a term, tN a part's truth."""

    def __init__(self, plan: Plan, role: str | None, slots: dict[int, int]) -> None:
        self._plan = plan
        self._role = role
        self._slots = slots
        self._code = Source()
        self._terms: dict[Term, str] = {syntax.Label(): "label"}

    def write(self, invariants: list[int]) -> Source:
        plan, code = self._plan, self._code
        records = [f"r{layout.slot}" for layout in plan.watched.values()]
        known = tuple_of(records + [f"t{part}" for part in plan.sticky])
        code.add(0, "def step(state, values, label, incoming):")
        code.add(1, "known, count, _, variables, before, _ = state")
        if plan.variables:
            variables = tuple_of(f"v{slot}" for slot in plan.variables.values())
            code.add(1, f"{variables} = variables", "if values:")
            write_assignments(plan, code, 2)
            code.add(2, f"variables = {variables}")
        if plan.watched or plan.sticky:
            code.add(1, f"{known} = known")
            self._merge(known)
        for part in self._slots:
            code.add(1, f"t{part} = {self._truth(part)}")
        code.add(1, "count += 1")
        if self._role in plan.watched:
            layout = plan.watched[self._role]
            fields = [f"t{i}" if isinstance(i, int) else self._term(i) for i in layout.fields]
            code.add(1, f"r{layout.slot} = {tuple_of(['count', f'r{layout.slot}[1]', *fields])}")
        if self._role in plan.watched or plan.sticky:
            code.add(1, f"known = {known}")
        truths = tuple_of(f"t{part}" for part in self._slots)
        sound = " and ".join(f"t{part}" for part in invariants) or "True"
        code.add(1, f"return known, count, label, variables, {truths}, {sound}")
        return code

    def _merge(self, known: str) -> None:
        plan, code = self._plan, self._code
        offered = [f"q{layout.slot}" for layout in plan.watched.values()]
        code.add(1, "if incoming:")
        code.add(2, f"for {tuple_of(offered + [f's{part}' for part in plan.sticky])} in incoming:")
        for lifeline, layout in plan.watched.items():
            r, q, name = f"r{layout.slot}", f"q{layout.slot}", code.constant(lifeline)
            code.add(3, f"if {q} is not {r}:")
            if lifeline == self._role:
                code.add(4, f"if {q}[1] != {r}[1] or {q}[0] >= {r}[0]:")
                code.add(5, f"{code.helper('check_own', state.check_own)}({r}, {q}, {name})")
            else:
                code.add(4, f"if {q}[1] != {r}[1] or {q}[0] == {r}[0]:")
                code.add(5, f"{r} = {code.helper('reconcile', state.reconcile)}({r}, {q}, {name})")
                code.add(4, f"elif {q}[0] > {r}[0]:", f"    {r} = {q}")
        code.add(3, *(f"t{part} = t{part} or s{part}" for part in plan.sticky))
        code.add(2, f"known = {known}")

    def _truth(self, part: int) -> str:
        formula, operands = self._plan.parts[part]
        t = [f"t{operand}" for operand in operands]
        earlier = f"before[{self._slots[part]}]"  # false at the first event
        match formula:
            case syntax.Constant(value):
                return str(value)
            case syntax.On(lifeline):
                return str(lifeline == self._role)
            case syntax.Matches(term, pattern):
                return match_code(pattern, self._term(term), self._old(term), earlier, self._code)
            case syntax.Compare() | syntax.Defined():
                return atom_code(formula, self._code, self._term)
            case syntax.Not():
                return f"not {t[0]}"
            case syntax.And():
                return " and ".join(t)
            case syntax.Or():
                return " or ".join(t)
            case syntax.Implies():
                return f"not {t[0]} or {t[1]}"
            case syntax.Iff():
                return f"{t[0]} is {t[1]}"
            case syntax.Prev():
                return f"before[{self._slots[operands[0]]}]"
            case syntax.Once():
                return f"{t[0]} or {earlier}"
            case syntax.Historically():
                return f"{t[0]} and ({earlier} or count == 0)"
            case syntax.Since():
                return f"{t[1]} or {t[0]} and {earlier}"
            case syntax.Seen():
                return f"t{part} or {t[0]}"
            case syntax.At(lifeline):
                return t[0] if lifeline == self._role else self._field(lifeline, operands[0])
        assert_never(formula)

    def _field(self, lifeline: str, item: int | syntax.Local) -> str:
        layout = self._plan.watched[lifeline]
        return f"r{layout.slot}[{layout.fields[item]}]"

    def _term(self, term: Term) -> str:
        if term not in self._terms:
            expression = self._value(term)
            if not expression.isidentifier():
                name = f"x{len(self._terms)}"
                self._code.add(1, f"{name} = {expression}")
                expression = name
            self._terms[term] = expression
        return self._terms[term]

    def _value(self, term: Term) -> str:
        match term:
            case syntax.Literal(value):
                return self._code.constant(value)
            case syntax.Variable(path) if "." not in path:
                return f"v{self._plan.variables[path]}"
            case syntax.Variable(path):
                return self._path(path, "variables")
            case syntax.Remote(lifeline, local):
                return self._term(local) if lifeline == self._role else self._field(lifeline, local)
            case syntax.Arithmetic(operator, left, right):
                return arithmetic_code(operator, self._term(left), self._term(right), self._code)
            case syntax.Label():
                return "label"
        assert_never(term)

    def _old(self, term: Term) -> str:
        """The term's value at the event before, if that may be a string."""
        match term:
            case syntax.Literal():
                return self._term(term)
            case syntax.Label():
                return f"state[{state.LABEL}]"
            case syntax.Variable(path) if "." not in path:
                return f"state[{state.VARIABLES}][{self._plan.variables[path]}]"
            case syntax.Variable(path):
                return self._path(path, f"state[{state.VARIABLES}]")
            case syntax.Remote(lifeline, local) if lifeline == self._role:
                return self._old(local)
            case syntax.Remote(lifeline, local):
                layout = self._plan.watched[lifeline]
                return f"state[{state.KNOWN}][{layout.slot}][{layout.fields[local]}]"
            case syntax.Arithmetic():
                return "UNDEFINED"
        assert_never(term)

    def _path(self, path: str, variables: str) -> str:
        code = self._code
        choices = tuple((self._plan.variables[name], keys) for name, keys in values.prefixes(path))
        return f"{code.helper('follow', follow)}({variables}, {code.constant(choices)})"


class _RestatementWriter(_StepWriter):
    def _truth(self, part: int) -> str:
        if isinstance(self._plan.parts[part].formula, syntax.Temporal):
            return f"before[{self._slots[part]}]"
        return super()._truth(part)

    def _old(self, term: Term) -> str:
        return "UNDEFINED"


def follow(variables: Variables, choices: Iterable[tuple[int, list[str]]]) -> values.MaybeValue:
    """The value of a dotted path, given the slot and the remaining keys of each of its prefixes."""
    for slot, keys in choices:
        if variables[slot] is not values.UNDEFINED:
            return values.descend(variables[slot], keys)
    return values.UNDEFINED


_MIRRORED = {"==": "==", "!=": "!=", "<": ">", "<=": ">=", ">": "<", ">=": "<="}
_RULES = {
    "==": "equal",
    "!=": "unequal",
    "<": "less",
    "<=": "at_most",
    ">": "greater",
    ">=": "at_least",
    "in": "within",
    "not in": "outside",
    "+": "add",
    "-": "subtract",
    "*": "multiply",
}


def match_code(pattern: str, text: str, old_text: str, old_truth: str, code: Source) -> str:
    """A text that is as it was at the event before is not searched again."""
    search = f"{code.constant(compile_pattern(pattern).search)}({text}) is not None"
    unchanged = f"count > 0 and {text} == {old_text}"
    return f"type({text}) is str and ({old_truth} if {unchanged} else {search})"


def atom_code(
    atom: syntax.Compare | syntax.Defined, code: Source, name_of: Callable[[Term], str]
) -> str:
    """`name_of` gives the name that holds a term's value."""
    if isinstance(atom, syntax.Defined):
        return f"{name_of(atom.term)} is not UNDEFINED"
    operator, left, right = atom.operator, atom.left, atom.right
    if isinstance(left, syntax.Literal) and operator in _MIRRORED:
        operator, left, right = _MIRRORED[operator], right, left
    one, other = name_of(left), name_of(right)
    rule = f"{code.helper(_RULES[operator], values.COMPARISONS[operator])}({one}, {other})"
    literal = right.value if isinstance(right, syntax.Literal) else values.UNDEFINED
    if operator not in _MIRRORED:
        if isinstance(literal, list) and all(type(member) is str for member in literal):
            members = code.constant(frozenset(literal))
            return f"{one} {operator} {members} if type({one}) is str else {rule}"
        return rule
    plain = f"{one} {operator} {other}"
    if operator in ("==", "!=") and (literal is None or isinstance(literal, bool | str)):
        same = f"{one} {'==' if isinstance(literal, str) else 'is'} {other}"
        return same if operator == "==" else f"{one} is not UNDEFINED and not {same}"
    if type(literal) in (int, float):
        return f"{plain} if type({one}) is int or type({one}) is float else {rule}"
    defined = f"{one} is not UNDEFINED and {other} is not UNDEFINED"
    general = f"{defined} and ({plain} if type({one}) is int and type({other}) is int else {rule})"
    # A string is equal to nothing but a string, so `==` need not look at the other side.
    texts = f"type({one}) is str" + (f" and type({other}) is str" if operator != "==" else "")
    return f"{plain} if {texts} else {general}"


def arithmetic_code(operator: str, one: str, other: str, code: Source) -> str:
    rule = f"{code.helper(_RULES[operator], values.ARITHMETIC[operator])}({one}, {other})"
    return f"{one} {operator} {other} if type({one}) is int and type({other}) is int else {rule}"
