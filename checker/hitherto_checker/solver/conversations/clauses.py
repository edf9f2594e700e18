"""Horn clauses that are true of every conversation (Q22, Q23).

`reach` holds of each state after a step, and `made` of each call. An answer may be to any call
that was made and that is not after the agent's latest event, however often it has been answered.
"""

from collections.abc import Callable, Iterator

from hitherto_checker.smt import smtlib
from hitherto_checker.smt.horn import Clause, Predicates
from hitherto_checker.smt.policies.structures import KIND, Column
from hitherto_checker.smt.policies.tables import Memory
from hitherto_checker.smt.policies.values import Values
from hitherto_checker.smt.smtlib import FALSE, TRUE, both, every, implies, negate
from hitherto_checker.smt.symbolic import Symbol
from hitherto_checker.solver.conversations import machine
from hitherto_checker.solver.conversations.machine import (
    LABEL,
    SET_ON,
    Call,
    Happening,
    Kinds,
    Layout,
    Pair,
    Record,
    State,
    Step,
)
from hitherto_checker.solver.monotonicity import monotonicity
from hitherto_checker.solver.problem import MOST_FOLLOWED, Problem
from hitherto_spec.chat import ASSISTANT, TOOL
from hitherto_spec.guards import syntax

_OWN, _ASKED = (ASSISTANT, ASSISTANT), (TOOL, ASSISTANT)


class Clauses:
    def __init__(self, problem: Problem, poll: Callable[[], None], *, linear: bool) -> None:
        self._problem, self._layout = problem, Layout(problem)
        self._poll, self._linear, self._followed = poll, linear, 0
        rising, falling = monotonicity(problem.plan)
        self._rising = [part for part in self._layout.parts[ASSISTANT] if part in rising]
        self._falling = [part for part in self._layout.parts[ASSISTANT] if part in falling]
        self._truths = {one: self._remembered(one) for one in SET_ON}
        self._carried = {pair: self._variables_of(pair) for pair in self._layout.pairs}
        if any(keep.is_table for keep in problem.plan.source.kept.values()):
            keys = (
                events[-1].evaluation.keys_under(*problem.in_question) for _, events in self._ends()
            )
            self._followed = min(MOST_FOLLOWED, max(map(len, keys)))

    def _values(self) -> Values:
        """For a new clause."""
        vocabulary, script = self._problem.vocabulary, smtlib.Script()
        return Values(
            vocabulary, script, None, self._followed, linear=self._linear, poll=self._poll
        )

    def _remembered(self, lifeline: str) -> list[int]:
        """The parts whose truth a later step may read. More would only slow Spacer down."""
        plan, parts = self._problem.plan, self._layout.parts[lifeline]
        read: set[object] = {*self._rising, *self._falling}
        read.update(plan.watched[lifeline].fields if lifeline in plan.watched else ())
        for part in parts:
            formula, operands = plan.parts[part]
            if isinstance(formula, syntax.Temporal):
                read.update(operands if isinstance(formula, syntax.Prev) else [part])
        return [part for part in parts if part in read]

    def _variables_of(self, pair: Pair) -> list[str]:
        """Those that a later step may read of this record."""
        reader, lifeline = pair
        # An answer sets all of Tool's variables anew, and each event has a label of its own.
        lasting = self._layout.read[pair] - {LABEL} if reader == lifeline != TOOL else set()
        viewed = (
            read for (one, other), read in self._layout.read.items() if one != other == lifeline
        )
        names = lasting.union(*viewed)
        names |= self._layout.variables & {"context"} if pair == _OWN else set()
        return [name for name in (LABEL, *SET_ON[lifeline]) if name in names]

    def predicates(self) -> Predicates:
        values = self._values()
        state, call = self._of_state(values, self._any_state(values)), self._any_call(values)
        return {"reach": _sorts(state), "made": _sorts(self._of_call(values, *call))}

    def clauses(self) -> Iterator[Clause]:
        values = self._values()
        blank = dict.fromkeys(self._layout.pairs, Record(Memory.start(values)))
        yield _clause(values, _applied("reach", self._of_state(values, blank)))
        for kind in Kinds._fields:
            yield from self._onward(kind)
        yield from self.queries()

    def _onward(self, kind: str) -> Iterator[Clause]:
        values, step = self.step(kind)
        values.script.require(*(machine.held_at(self._problem, event) for event in step.events))
        heads = [_applied("reach", self._of_state(values, step.after))]
        if kind == "call":
            heads.append(_applied("made", self._of_call(values, step.call, step.after[_OWN])))
        values.settle()
        yield from (Clause(values.script, head) for head in heads)

    def queries(self) -> Iterator[Clause]:
        """That the formula holds at no event in question."""
        problem = self._problem
        for values, events in self._ends():
            values.script.require(*(machine.held_at(problem, event) for event in events))
            values.script.require(events[-1].record.truth(problem.goal))
            events[-1].evaluation.follow(*problem.in_question)
            yield _clause(values, FALSE)

    def _ends(self) -> Iterator[tuple[Values, list[Happening]]]:
        """Each kind of step, up to each of its events that is in question."""
        for kind, lifelines in machine.EVENTS.items():
            for count, lifeline in enumerate(lifelines, 1):
                if self._problem.question.at in (None, lifeline):
                    values, step = self.step(kind)
                    yield values, step.events[:count]

    def step(self, kind: str) -> tuple[Values, Step]:
        """Any step of this kind, from any state in `reach`."""
        values = self._values()
        require, before = values.script.require, self._any_state(values)
        require(_applied("reach", self._of_state(values, before)))
        call, is_news = None, FALSE
        if kind == "answer":
            call, record = self._any_call(values)
            require(_applied("made", self._of_call(values, call, record)))
            require(self._problem.arguments.fit(values, call.tool, call.args, call.args.defined))
            require(self._not_after(record, before[_OWN]))
            if _ASKED in before:
                is_news = values.script.fresh()
                require(implies(is_news, self._not_after(before[_ASKED], record)))
                require(implies(negate(is_news), self._not_after(record, before[_ASKED])))
        kinds = Kinds(**{kind: TRUE})
        return values, Step(self._problem, self._layout, values, before, kinds, call, is_news)

    def _not_after(self, older: Record, newer: Record) -> str:
        """What holds of two records of Assistant, if `older` is not the later one."""
        facts = [implies(older.truth(part), newer.truth(part)) for part in self._rising]
        facts += [implies(newer.truth(part), older.truth(part)) for part in self._falling]
        return implies(older.exists, both(newer.exists, every(facts)))

    def _any_state(self, values: Values) -> State:
        return {pair: self._any_record(values, pair) for pair in self._layout.pairs}

    def _any_record(self, values: Values, pair: Pair) -> Record:
        truths = {part: values.script.fresh() for part in self._truths[pair[1]]}
        variables = {name: self._any_value(values, name) for name in self._carried[pair]}
        return Record(Memory.unknown(values, pair[1]), truths, variables)

    def _any_value(self, values: Values, name: str) -> Symbol:
        value = values.unknown()
        values.script.require(machine.is_declared(self._problem, values, name, value))
        return value

    def _any_call(self, values: Values) -> tuple[Call, Record]:
        """With as much of its own record as tells its place among the agent's events."""
        known = {p: self._any_record(values, p) for p in self._layout.pairs if p[0] == TOOL != p[1]}
        ordered = dict.fromkeys([*self._rising, *self._falling])
        bare = Record(Memory(TRUE, values.constant(0)), {n: values.script.fresh() for n in ordered})
        record = known.get(_ASKED, bare)
        tool = self._any_value(values, "tool")
        values.script.require(tool.is_a("string"))
        is_read = "args" in self._layout.variables
        args = self._any_value(values, "args") if is_read else values.UNDEFINED
        heard = {part: record.truth(part) for part in self._problem.plan.sticky}
        return Call(tool._replace(kind=KIND["string"]), args, known, heard), record

    def _of_state(self, values: Values, state: State) -> list[Column]:
        return [*values.followed_columns(), *self._of_records(values, state)]

    def _of_call(self, values: Values, call: Call, record: Record) -> list[Column]:
        return [
            *values.followed_columns(),
            *_of_value(values, LABEL, call.tool),
            *_of_value(values, "tool", call.tool),
            *_of_value(values, "args", call.args),
            *((record.truth(part), "Bool") for part in (*self._rising, *self._falling)),
            *self._of_records(values, call.known),
        ]

    def _of_records(self, values: Values, records: State) -> Iterator[Column]:
        for pair in (pair for pair in self._layout.pairs if pair in records):
            record, lifeline = records[pair], pair[1]
            yield from record.memory.columns(values, lifeline)
            yield from ((record.truth(part), "Bool") for part in self._truths[lifeline])
            for name in self._carried[pair]:
                yield from _of_value(values, name, record.value(name))


def _of_value(values: Values, name: str, value: Symbol) -> list[Column]:
    return values.columns(value, syntax.Label() if name == LABEL else syntax.Variable(name))


def _sorts(columns: list[Column]) -> list[str]:
    return [sort for _, sort in columns]


def _applied(predicate: str, columns: list[Column]) -> str:
    return smtlib.apply(predicate, (term for term, _ in columns))


def _clause(values: Values, head: str) -> Clause:
    values.settle()
    return Clause(values.script, head)
