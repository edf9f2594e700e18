"""All conversations of up to a given number of steps, as one SMT script (Q21).

The event in question is in the last step. A shorter conversation leaves the first steps unused.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import combinations, pairwise
from typing import Any, NamedTuple

from hitherto_checker.smt import smtlib
from hitherto_checker.smt.policies.realizing import Realized, realizations
from hitherto_checker.smt.policies.tables import Memory
from hitherto_checker.smt.policies.values import Values
from hitherto_checker.smt.smtlib import (
    FALSE,
    TRUE,
    both,
    either,
    every,
    implies,
    negate,
    same,
    some,
)
from hitherto_checker.smt.symbolic import Symbol
from hitherto_checker.smt.z3_process import Z3
from hitherto_checker.solver.conversations import machine, moves
from hitherto_checker.solver.conversations.machine import (
    EVENTS,
    Call,
    Kinds,
    Layout,
    Record,
    State,
    Step,
)
from hitherto_checker.solver.problem import Problem
from hitherto_checker.solver.witness import Lines, finished, timed
from hitherto_spec.chat import ASSISTANT, REPLY_LABEL, TOOL, USER, USER_LABEL
from hitherto_spec.values import UNDEFINED

_SETS = {
    "user": ("text",),
    "reply": ("text",),
    "call": ("args",),
    "answer": ("result", "result_json", "failed"),
}


class Slot(NamedTuple):
    used: str
    truths: dict[int, str]  # in the last: at the event in question


class Conversations:
    def __init__(self, problem: Problem, size: int, poll: Callable[[], None], width: int) -> None:
        self.problem, self.script = problem, smtlib.Definitions()
        self.values = values = Values(problem.vocabulary, self.script, width, poll=poll)
        layout = Layout(problem)
        state: State = dict.fromkeys(layout.pairs, Record(Memory.start(values)))
        self.steps: list[Step] = []
        self._picks: list[list[str]] = []  # of each step, whether it answers each earlier one
        for place in range(size):
            poll()
            kinds = self._kinds(may_answer=place > 0)
            step = Step(problem, layout, values, state, kinds, *self._answered(kinds.answer))
            self.script.require(*(implies(last.used, step.used) for last in self.steps[-1:]))
            self.steps.append(step)
            state = step.after
        for step in self.steps[:-1]:
            self.script.require(*(machine.held_at(problem, event) for event in step.events))
        self.slots = [*(Slot(step.used, {}) for step in self.steps[:-1]), self._last()]
        self.script.require(self.slots[-1].truths[problem.goal])
        self._wishes = self._plainness()  # they add names to the script

    @property
    def limited(self) -> bool:
        return self.values.limited

    def _kinds(self, may_answer: bool) -> Kinds:
        kinds = Kinds(*(self.script.fresh() for _ in range(3 + may_answer)))
        self._at_most_one(kinds)
        return kinds

    def _at_most_one(self, bits: Sequence[str]) -> None:
        self.script.require(*(negate(both(*pair)) for pair in combinations(bits, 2)))

    def _answered(self, is_an_answer: str) -> tuple[Call | None, str]:
        """One of the calls that wait, and whether no later one has been answered."""
        values, taken = self.values, self._picks[:]
        self._picks.append(picks := [self.script.fresh() for _ in self.steps])
        self._at_most_one(picks)
        self.script.require(same(is_an_answer, some(picks)))
        call, is_stale = None, FALSE
        for place, (step, pick) in enumerate(zip(self.steps, picks, strict=True)):
            is_answered = some(one[place] for one in taken[place + 1 :])
            self.script.require(implies(pick, both(step.kinds.call, negate(is_answered))))
            is_overtaken = some(bit for one in taken for bit in one[place + 1 :])
            is_stale = either(is_stale, both(pick, is_overtaken))
            call = step.call if call is None else self._chosen(pick, step.call, call)
        return call, values.name(negate(is_stale))

    def _chosen(self, condition: str, one: Call, other: Call) -> Call:
        values = self.values
        return Call(
            values.choose(condition, one.tool, other.tool),
            values.choose(condition, one.args, other.args),
            {p: machine.choose(values, condition, one.known[p], other.known[p]) for p in one.known},
            {
                n: values.functions.choose(condition, one.heard[n], other.heard[n])
                for n in one.heard
            },
        )

    def _last(self) -> Slot:
        """Picks the event in question. Nothing is assumed of one that follows it."""
        problem, events = self.problem, self.steps[-1].events
        asked = [problem.question.at in (None, event.lifeline) for event in events]
        self._ends = [self.script.fresh() if is_asked else FALSE for is_asked in asked]
        self._at_most_one(self._ends)
        self.script.require(some(self._ends))
        truths: dict[int, str] = {}
        for place, (event, ends) in enumerate(zip(events, self._ends, strict=True)):
            is_reached = some(self._ends[place:])
            self.script.require(
                implies(ends, event.happens), implies(is_reached, machine.held_at(problem, event))
            )
            for part, holds in event.record.truths.items():
                truths[part] = either(truths.get(part, FALSE), both(ends, holds))
        truths.setdefault(problem.goal, FALSE)
        return Slot(TRUE, {part: self.values.name(holds) for part, holds in truths.items()})

    def preferences(self) -> Sequence[str]:
        return [every([*self._wishes, *self.values.preferences()]), *self._wishes[:1], TRUE]

    def _plainness(self) -> list[str]:
        """What makes a conversation look like a real one, and lets a transcript hold it."""
        values, steps = self.values, self.steps

        def each(name: str, wish: Callable[[Symbol], str]) -> str:
            return every(wish(step.given[name]) for step in steps if name in step.given)

        contexts = [step.given["context"] for step in steps if "context" in step.given]
        clock = [
            [step.times[one] for one in (USER, TOOL, ASSISTANT)] for step in steps if step.times
        ]
        tools = self.problem.arguments.tools
        wishes = [
            each("tool", lambda tool: negate(values.among(tool, [USER_LABEL, REPLY_LABEL]))),
            each("args", lambda args: args.is_a("object")),
            each("tool", lambda tool: values.among(tool, tools)) if tools else TRUE,
            each("text", lambda text: negate(values.equal(text, values.literal("")))),
            every(either(negate(b.defined), values.equal(a, b)) for a, b in pairwise(contexts)),
            each("context", lambda context: context.is_a("undefined", "object")),
            every(same(time, times[-1]) for times in clock for time in times),
            every(f"(<= {a} {b})" for a, b in pairwise(["0.0", *(times[-1] for times in clock)])),
            each("result", lambda result: result.is_a("string")),
        ]
        return [wish for wish in wishes if wish != TRUE]

    def attempts(self, z3: Z3, z3_for_strings: Z3, length: Sequence[str] = ()) -> Iterator[Lines]:
        """Conversations that may be witnesses, the plainest first. May raise Refine."""
        wanted = self._wanted()
        for found in realizations(self.values, z3, z3_for_strings, *wanted, length, self._wishes):
            yield from self._lines(found)

    def present(self, z3: Z3, z3_for_strings: Z3) -> Iterator[Lines]:
        """That of the model which `z3` has just found."""
        return self._lines(Realized(self.values, z3, z3_for_strings, *self._wanted()))

    def candidates(self, z3: Z3, z3_for_strings: Z3) -> list[Lines]:
        """`present`, as traces. They are neither judged nor shrunk."""
        world = self.problem.question.world
        return [timed(finished(lines), world) for lines in self.present(z3, z3_for_strings)]

    def _wanted(self) -> tuple[list[str], list[Symbol]]:
        terms = [*self._ends, *(bit for picks in self._picks for bit in picks)]
        terms += [term for step in self.steps for term in (*step.kinds, *step.times.values())]
        return terms, [symbol for step in self.steps for symbol in step.given.values()]

    def _lines(self, found: Realized) -> Iterator[Lines]:
        problem = self.problem
        made = moves.lines_of(
            self._moves_in(found), problem.arguments.tools, problem.plan.uses_time
        )
        return iter([made] if made else [])

    def _moves_in(self, found: Realized) -> Lines:
        made: Lines = []
        for place, step in enumerate(self.steps):
            for kind in (kind for kind, bit in step.kinds._asdict().items() if found.model[bit]):
                names = [name for name in (*_SETS[kind], "context") if name in step.given]
                given: dict[str, Any] = {name: found.value(step.given[name]) for name in names}
                for key, lifeline in zip(("time", "received"), EVENTS[kind], strict=False):
                    given |= {key: found.number(step.times[lifeline])} if step.times else {}
                given = {name: value for name, value in given.items() if value is not UNDEFINED}
                move: dict[str, Any] = {"do": kind, "set": given}
                if kind == "call":
                    move |= {"id": str(place), "tool": found.value(step.given["tool"])}
                elif kind == "answer":
                    move["id"] = str([bool(found.model[p]) for p in self._picks[place]].index(True))
                made.append(move)
        last = self.steps[-1]
        (event,) = (e for e, ends in zip(last.events, self._ends, strict=True) if found.model[ends])
        made[-1]["unreceived"] = event.lifeline != EVENTS[made[-1]["do"]][-1]
        return made
