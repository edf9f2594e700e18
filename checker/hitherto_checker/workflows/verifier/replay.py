"""From Z3's model to actions' results and times, and with those through the oracle (W24).

A model is a witness only if the workflow's oracle, running the workflow's own expressions, breaks
the invariant too.
"""

import warnings
from collections import defaultdict, deque
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice, pairwise
from typing import Any

from hitherto.values import shapes
from hitherto.values.encoding import as_seen
from hitherto.values.shapes import Shape
from hitherto_checker.smt import smtlib
from hitherto_checker.smt.policies.realizing import Realized, realizations
from hitherto_checker.smt.z3_process import Z3
from hitherto_checker.workflows.verifier.building import built, placeholder
from hitherto_checker.workflows.verifier.model import Model
from hitherto_checker.workflows.verifier.search import Unrolling
from hitherto_spec import values
from hitherto_spec.errors import GuardError, TraceError
from hitherto_spec.guards import declarations
from hitherto_spec.guards.oracle import Oracle
from hitherto_spec.guards.runs import moments
from hitherto_spec.values import UNDEFINED
from hitherto_spec.workflows.oracle import Line, Run
from hitherto_spec.workflows.tree import Act


@dataclass(frozen=True)
class Witness:
    lines: list[Line]
    earlier: list[str]  # the other invariants that it has broken on the way
    loose: list[str]  # variables whose values their annotations may not allow


class _Diverged(Exception):
    pass


def witness(
    model: Model, unrolling: Unrolling, invariant: str, z3: Z3, for_strings: Z3
) -> tuple[Witness | None, bool]:
    """One that ends in the latest step. Raises Refine, and GuardError if a run is refused.

    Also whether real values break the invariant in the model, so that no proof is worth trying.
    The search leaves out some facts about collections, and may have found none.
    """
    blocks, assumptions = unrolling.blocks, unrolling.reaching(invariant, cleanly=True)
    if assumptions is None:
        return None, False
    results = [result for block in blocks for result in block.results]
    times = [time for block in blocks for time in block.times]
    terms = [one.when for one in results] + [t for when, _, time in times for t in (when, time)]
    terms += [term for block in blocks for decision in block.decisions for term in decision]
    symbols = [symbol for one in results for symbol in one.values.values()]
    # Clocks may disagree, but a witness is easier to believe if it does not need that.
    readings = ["0.0", *(time for *_, time in times)]
    in_step = smtlib.every(f"(<= {one} {later})" for one, later in pairwise(readings))
    most = sum(block.events for block in blocks)
    wishes, is_sure = [in_step] * bool(times), False
    for found in realizations(
        unrolling.symbols.values, z3, for_strings, terms, symbols, assumptions, wishes
    ):
        with warnings.catch_warnings(action="ignore"):  # pydantic's, of placeholders in fields
            replayed = _Replay(model, unrolling, found).until_broken(invariant, most)
        if replayed is not None:
            return replayed, True
        is_sure |= not found.doubts
    return None, is_sure


class _Replay(Run):
    """Takes Z3's word for each decision, and has the oracle confirm them all at the end."""

    def __init__(self, model: Model, unrolling: Unrolling, found: Realized) -> None:
        self._model, holds = model, found.model
        self._script: deque[tuple[Act | None, dict[str, Any]]] = deque()
        self._answers: deque[bool] = deque()
        self._times: dict[str, deque[Any]] = defaultdict(deque)
        for block in unrolling.blocks:
            for when, act, symbols in block.results:
                if holds[when]:
                    self._script.append((act, {n: found.value(one) for n, one in symbols.items()}))
            self._answers += (
                bool(holds[answer]) for when, answer in block.decisions if holds[when]
            )
            for when, lifeline, time in block.times:
                self._times[lifeline] += [found.number(time)] if holds[when] else []
        self._loose: dict[str, int] = {}
        self.chart = []
        _, given = self._script.popleft()
        parameters = model.inference.parameters.items()
        arguments = {name: self._made(name, shape, given) for name, shape in parameters}
        super().__init__(
            model.program,
            arguments,
            self._result,
            as_seen,
            lambda who, _: self._times[who].popleft(),
        )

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
        target = self._model.inference.result
        made = [self._made(name, target(act, n), given) for n, name in enumerate(act.targets)]
        return made if act.unpacks else next(iter(made), None)

    def _made(self, name: str, shape: Shape, given: dict[str, Any]) -> Any:
        if name not in given:
            return placeholder(shape)
        if not self._surely_fits(shape, value := built(shape, given[name])):
            self._loose.setdefault(name, len(self.chart))
        return value

    def _surely_fits(self, shape: Shape, value: Any) -> bool:
        try:  # to copy a model is to validate it
            self._model.definition.codec.pack(shapes.admit(shape, value, ""))
        except Exception:
            return False
        return not shapes.hides_a_type(shape)
