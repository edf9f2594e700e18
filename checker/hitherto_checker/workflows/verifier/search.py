"""Bounded model checking of a workflow: all its runs, one loop-free block further at each step.

The script only grows, so Z3 keeps what it has learned. A model is a witness only if the workflow's
oracle, given the model's results for the actions, breaks the invariant too.
"""

import warnings
from collections import defaultdict, deque
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from itertools import islice
from typing import Any

from hitherto.values import shapes
from hitherto.values.encoding import as_seen
from hitherto.values.shapes import Instance, Only, Record, Scalar, Shape
from hitherto_checker.smt import smtlib
from hitherto_checker.smt.models import Concrete, Refinement
from hitherto_checker.smt.smtlib import Circuit
from hitherto_checker.smt.symbolic import KINDS
from hitherto_checker.smt.z3_process import Z3, Outcome
from hitherto_checker.workflows.verifier import monitors
from hitherto_checker.workflows.verifier.blocks import Exit, Goal, LoopFreeBlock, continuations
from hitherto_checker.workflows.verifier.enforced import DECIMAL, unlimited
from hitherto_checker.workflows.verifier.model import Model
from hitherto_checker.workflows.verifier.symbols import Datum, Symbols, declared_shapes
from hitherto_spec import values
from hitherto_spec.errors import BadValue, GuardError, TraceError
from hitherto_spec.guards import declarations
from hitherto_spec.guards.oracle import Oracle
from hitherto_spec.guards.runs import moments
from hitherto_spec.values import UNDEFINED
from hitherto_spec.workflows.oracle import Line, Run
from hitherto_spec.workflows.tree import Act, While


class Unrolling:
    def __init__(self, model: Model, z3: Z3) -> None:
        self.blocks: list[LoopFreeBlock] = []  # in the order in which a run takes them
        self.depth = 0
        self.symbols = Symbols(model.value_classes, Circuit(), model.program.guards.variables)
        self._model, self._z3 = model, z3
        self._after = continuations(model.program.body)
        self._latest: list[LoopFreeBlock] = []

    @property
    def complete(self) -> bool:
        """Whether every run has ended."""
        return self.depth > 0 and not any(block.exits for block in self._latest)

    def deepen(self) -> None:
        model, symbols = self._model, self.symbols
        arrivals: dict[While, list[Exit]] = defaultdict(list)
        for exit_ in (exit_ for block in self._latest for exit_ in block.exits):
            arrivals[exit_.head].append(exit_)
        self._latest = []
        if not self.depth:
            self._latest.append(
                LoopFreeBlock(model, symbols).run(None, monitors.initial(model), self._after)
            )
        for head, (first, *others) in arrivals.items():
            self._z3.poll()
            _, when, clean, state = first
            for other in others:
                state = monitors.merged(symbols, other.when, other.state, state)
                clean = symbols.circuit.choose(other.when, other.clean, clean)
                when = symbols.circuit.name(smtlib.either(when, other.when))
            self._latest.append(
                LoopFreeBlock(model, symbols, when, clean).run(head, state, self._after)
            )
        self.blocks += self._latest
        self.depth += 1

    def reaches(self, goal: Goal, milliseconds: int, *, cleanly: bool = False) -> Outcome:
        """In the latest step. After `sat`, Z3 has the model."""
        ways = (way for block in self._latest for way in block.goals.get(goal, ()))
        reached = smtlib.some(smtlib.both(when, clean) if cleanly else when for when, clean in ways)
        if reached == smtlib.FALSE:
            return "unsat"
        assumption = self.symbols.circuit.name(reached)
        self._z3.send(self.symbols.circuit.unsent())
        return self._z3.check([assumption] * (assumption != smtlib.TRUE), milliseconds=milliseconds)


# From Z3's model to actions' results, and with those through the oracle (W24)

_ABSENT: Any = object()  # of a value that nothing can tell


@dataclass(frozen=True)
class Witness:
    lines: list[Line]
    earlier: list[str]  # the other invariants that it has broken on the way
    loose: list[str]  # variables whose values their annotations may not allow


class _Diverged(Exception):
    pass


def witness(
    model: Model, unrolling: Unrolling, invariant: str, z3: Z3, for_strings: Z3
) -> tuple[Witness | None, Refinement]:
    results = [result for block in unrolling.blocks for result in block.results]
    decisions = [decision for block in unrolling.blocks for decision in block.decisions]
    truths = z3.values([*(one.when for one in results), *(t for pair in decisions for t in pair)])
    results = [result for result in results if truths[result.when]]
    parts = [part for one in results for datum in one.values.values() for part in datum.parts()]
    memberships = unrolling.symbols.memberships.values()
    wanted = [term for part in parts for term in part.top.fields]
    wanted += [t for m in memberships for t in (m.holds, *m.item.fields, *m.whole.fields)]
    found = z3.values(["true", *wanted])
    concrete = Concrete(
        found, [(p.value_class.domain, p.top) for p in parts], memberships, for_strings
    )

    def json_of(datum: Datum) -> Any:
        if found[datum.top.kind] != KINDS.index("object"):
            return concrete.value(datum.value_class.domain, datum.top)
        fields = {key: json_of(field) for key, field in datum.fields.items()}
        rest = {"": str(found[datum.top.number])} if found[datum.top.number] else {}
        return rest | {key: value for key, value in fields.items() if value is not UNDEFINED}

    script = deque((one.act, {n: json_of(d) for n, d in one.values.items()}) for one in results)
    answers = deque(bool(truths[answer]) for when, answer in decisions if truths[when])
    most = sum(block.events for block in unrolling.blocks)
    with warnings.catch_warnings(action="ignore"):  # pydantic's, of fields that hold placeholders
        return _Replay(model, script, answers).until_broken(invariant, most), concrete.refinement


class _Replay(Run):
    """Takes Z3's word for each decision, and has the oracle confirm them all at the end."""

    def __init__(
        self,
        model: Model,
        script: deque[tuple[Act | None, dict[str, Any]]],
        answers: deque[bool],
    ) -> None:
        self._model, self._script, self._answers = model, script, answers
        self._loose: dict[str, int] = {}
        self.chart = []
        _, given = script.popleft()
        parameters = ((n, unlimited(s)) for n, s in model.inference.parameters.items())
        arguments = {name: self._made(name, shape, given) for name, shape in parameters}
        super().__init__(model.program, arguments, self._result, as_seen)

    def until_broken(self, invariant: str, most_events: int) -> Witness | None:
        guards, lines = self._model.program.guards, []
        # The model may end first, or an expression may fail on these values.
        with suppress(Exception):
            for line in islice(self, most_events):
                self._check_declarations(line)
                lines.append(line)
        try:
            holding = Oracle(moments(lines), guards).named
        except TraceError as error:
            raise GuardError(f"a `keep` refuses the run that was found: {error.message}") from None
        earlier: dict[str, None] = {}
        for position, line in enumerate(lines):
            if "decide" in line and line["result"] != (position in holding[line["decide"]]):
                return None
            broken = [
                name
                for name, one in guards.definitions.items()
                if one.keyword == "invariant" and one.is_asked_on(line["lifeline"])
                if position not in holding[name]
            ]
            if invariant in broken:
                loose = [name for name, first in self._loose.items() if first <= position]
                return Witness(lines[: position + 1], list(earlier), loose)
            earlier |= dict.fromkeys(broken)
        return None

    def _check_declarations(self, line: Line) -> None:
        declared = self._model.program.guards.variables
        for path in declared:
            if (value := values.look_up(line.get("set", {}), path)) is not UNDEFINED:
                declarations.check_value(declared, path, value)

    def verdict(self, guard: str) -> bool:
        return self._answers.popleft()

    def value(self, act: Act) -> Any:
        value = super().value(act)
        for shape in () if act.is_action or self._loose else act.annotations:
            value = shapes.admit(shape, value, "")
        return value

    def _result(self, act: Act, _inputs: list[Any]) -> Any:
        if not self._script or self._script[0][0] is not act:
            raise _Diverged
        _, given = self._script.popleft()
        target = self._model.inference.target
        made = [self._made(name, target(act, n), given) for n, name in enumerate(act.targets)]
        return made if act.unpacks else next(iter(made), None)

    def _made(self, name: str, shape: Shape, given: dict[str, Any]) -> Any:
        declared = self._model.program.guards.variables.get(name)
        candidates = [given.get(name, _ABSENT)]
        if name not in given and declared is not None:
            samples = [
                _built(one, _ABSENT) for one in (*shapes.options(shape), *declared_shapes(declared))
            ]
            candidates = [
                one for one in map(as_seen, samples) if declared.admits(one)
            ] or candidates
        for data in candidates:
            try:
                value = _built(shape, data)
            except BadValue:
                continue
            if name in given and not self._surely_fits(shape, value):
                self._loose.setdefault(name, len(self.chart))
            return value
        return _built(shape, _ABSENT)

    def _surely_fits(self, shape: Shape, value: Any) -> bool:
        try:  # to copy a model is to validate it
            self._model.definition.codec.pack(shapes.admit(shape, value, ""))
        except Exception:
            return False
        return not shapes.hides_a_type(shape)


def _built(shape: Shape, data: Any) -> Any:
    """The Python value of this shape whose JSON is `data`. No constructor is run."""
    options = sorted(shapes.options(shape), key=lambda one: isinstance(one, Instance))
    for option in options:
        try:
            return _built_as(option, data)
        except BadValue:
            continue
    raise shapes.misfit(shape, data, "")


def _built_as(shape: Shape, data: Any) -> Any:
    absent = data is _ABSENT
    match shape:
        case Only(_, value) if absent or values.equal(as_seen(value), data):
            return value
        case Scalar() if shape == DECIMAL and not absent and values.kind(data) == "number":
            return values.exact(data)
        case Scalar(cls):
            number = float(data) if isinstance(data, Decimal) else data
            return cls() if absent else shapes.admit(shape, number, "")
        case Record(cls, fields) if absent or (cls is not dict and _has_keys(data, fields)):
            made = {name: _built(one, data if absent else data[name]) for name, one in fields}
            return made if cls is dict else shapes.assemble(cls, made)
        case shapes.Row(items) if absent:
            return tuple(_built(item, data) for item in items)
        case shapes.Items(cls) if absent:
            return {} if cls is dict else () if cls is tuple else []
        case Instance(cls) if absent:
            return None if cls is object else f"<any {cls.__name__}>"
        case Instance():
            return data
        case shapes.Row() | shapes.Items() | Record() if isinstance(data, dict | list):
            if isinstance(data, dict) == (getattr(shape, "cls", None) is dict):
                return data
    raise shapes.misfit(shape, data, "")


def _has_keys(data: Any, fields: tuple[tuple[str, Shape], ...]) -> bool:
    return isinstance(data, dict) and data.keys() == dict(fields).keys()
