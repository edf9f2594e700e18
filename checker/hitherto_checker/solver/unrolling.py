"""All runs of up to a given number of events, as one SMT script.

Events fill slots in causal order, and the last slot is the event in question. A shorter run leaves
the first slots empty. Here are the lifelines and the messages. `plain_runs` and `policy_runs` each
add the values.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import combinations, count
from string import ascii_uppercase
from typing import Generic, Self, TypeVar

from hitherto_checker.smt import smtlib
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
from hitherto_checker.smt.z3_process import Z3
from hitherto_checker.solver.problem import Problem
from hitherto_checker.solver.witness import Lines, finished, timed
from hitherto_spec.values import Value, spell

S = TypeVar("S", bound="Slot")

EFFORT = 3_000_000  # Z3's steps for one query, at first: about a second


def has_one_lane(problem: Problem) -> bool:
    return problem.unnamed is not None and len(problem.named) + problem.unnamed == 1


class Unrolling(ABC, Generic[S]):
    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.script = smtlib.Script() if problem.is_plain else smtlib.Definitions()
        self.slots: list[S] = []

    def _fill(self, size: int, slot: Callable[[Self], S], poll: Callable[[], None]) -> None:
        problem, require = self.problem, self.script.require
        for _ in range(size):
            poll()
            self.slots.append(last := slot(self))
            for part, at in problem.held:
                require(implies(last.used if at is None else last.is_on(at), last.truths[part]))
        require(last.used, last.truths[problem.goal])
        if problem.question.at is not None:
            require(last.is_on(problem.question.at))
        for earlier, reaches in last.past.items():  # no other event could matter
            require(implies(earlier.used, reaches))

    @property
    @abstractmethod
    def limited(self) -> bool:
        """Whether some real runs of this size are ruled out, so that `unsat` gives no bound."""

    @abstractmethod
    def preferences(self) -> Sequence[str]:
        """Restrictions that make a witness plain, in the order to try them."""

    @abstractmethod
    def attempts(self, z3: Z3, z3_for_strings: Z3, length: Sequence[str] = ()) -> Iterator[Lines]:
        """Runs that may be witnesses, the plainest first. May raise Refine."""

    @abstractmethod
    def present(self, z3: Z3, z3_for_strings: Z3) -> Iterator[Lines]:
        """The ways to make a run of the model that `z3` has just found."""

    def candidates(self, z3: Z3, z3_for_strings: Z3) -> list[Lines]:
        """`present`, as traces. They are neither judged nor shrunk."""
        world = self.problem.question.world
        return [timed(finished(lines), world) for lines in self.present(z3, z3_for_strings)]

    def _order(self) -> list[str]:
        """The terms that `_lines` needs of a model."""
        return [bit for s in self.slots for bit in (s.used, *s.lanes, *s.messages.values())]

    def _lines(
        self, model: Mapping[str, object], contents: Callable[[S], tuple[object, dict[str, Value]]]
    ) -> Lines:
        """`contents` gives an event's label and its variables. A line sets those that change."""
        slots = [slot for slot in self.slots if model[slot.used]]
        lanes = {
            slot: next(n for n, lane in enumerate(slot.lanes) if model[lane]) for slot in slots
        }
        names = _lifeline_names(self.problem, list(dict.fromkeys(reversed(lanes.values()))))
        held: dict[int, dict[str, Value]] = {}
        lines = []
        for slot in slots:
            label, wanted = contents(slot)
            before = held.setdefault(lanes[slot], {})
            changed = {
                n: v for n, v in wanted.items() if n not in before or spell(before[n]) != spell(v)
            }
            before |= changed
            recv = [slots.index(s) for s, sent in reversed(slot.messages.items()) if model[sent]]
            lines.append(
                {"lifeline": names[lanes[slot]], "event": label, "recv": recv, "set": changed}
            )
        return lines

    def one_message_an_event(self) -> str:
        touching: dict[S, list[str]] = {slot: [] for slot in self.slots}
        for slot in self.slots:
            for sender, message in slot.messages.items():
                touching[slot].append(message)
                touching[sender].append(message)
        return every(
            smtlib.apply("(_ at-most 1)", ends) for ends in touching.values() if len(ends) > 1
        )


class Slot:
    """One event. Its dictionaries are keyed by earlier slots."""

    def __init__(self, run: "Unrolling[Self]") -> None:
        self._run, self._script = run, run.script
        self.used = self._script.fresh()
        self.lanes: list[str] = [self.used]  # the named lifelines, and then the others
        self.previous: dict[Self, str] = {}
        self.messages: dict[Self, str] = {}
        self.past: dict[Self, str] = {}
        self.truths: dict[int, str] = {}
        self._latest: dict[str, dict[Self, str]] = {}
        self._befores: dict[int, str] = {}
        self._alone = has_one_lane(run.problem)
        if run.slots:
            self._script.require(implies(run.slots[-1].used, self.used))
        if not self._alone:
            self._choose_lane()
            self._link()
        elif run.slots:
            self.previous[run.slots[-1]] = run.slots[-1].used

    def _choose_lane(self) -> None:
        problem, earlier = self._run.problem, self._run.slots
        named, most = len(problem.named), len(earlier) + 1
        count = named + (most if problem.unnamed is None else min(problem.unnamed, most))
        self.lanes = [self._script.fresh() for _ in range(count)]
        self._script.require(same(self.used, some(self.lanes)))
        self._script.require(*(negate(both(*pair)) for pair in combinations(self.lanes, 2)))
        for lane in range(named + 1, count):  # unnamed lifelines are alike, so use them in turn
            opened = some(slot.lanes[lane - 1] for slot in earlier if lane <= len(slot.lanes))
            self._script.require(implies(self.lanes[lane], opened))

    def _link(self) -> None:
        script, earlier = self._script, self._run.slots
        causes: dict[Self, str] = {}
        nearer = FALSE
        for slot in reversed(earlier):
            shares = script.name(some(map(both, slot.lanes, self.lanes)))
            self.previous[slot] = script.name(both(shares, negate(nearer)))
            nearer = script.name(either(nearer, shares))
            indirect = script.name(
                either(shares, *(both(cause, via.past[slot]) for via, cause in causes.items()))
            )
            # A message that tells nothing new changes no verdict.
            self.messages[slot] = message = script.fresh()
            script.require(implies(message, both(slot.used, negate(indirect))))
            causes[slot] = script.name(either(message, self.previous[slot]))
            self.past[slot] = script.name(either(message, indirect))
        if earlier:  # of the orders of concurrent events, keep the one that sorts by lifeline
            last = earlier[-1]
            for lane in range(len(self._run.problem.named)):
                inverted = both(self.lanes[lane], some(last.lanes[lane + 1 :]))
                script.require(implies(inverted, self.past[last]))

    def is_first(self) -> str:
        return negate(some(self.previous.values()))

    def is_on(self, lifeline: str) -> str:
        named = self._run.problem.named
        return self.lanes[named.index(lifeline)] if lifeline in named else FALSE

    def before(self, part: int) -> str:
        if part not in self._befores:
            self._befores[part] = self._script.name(_chosen(self.previous, part))
        return self._befores[part]

    def at(self, lifeline: str, part: int) -> str:
        return _chosen(self._latest_on(lifeline), part)

    def heard(self, seen: int) -> str:
        return _chosen(self.previous if self._alone else self.past, seen)

    def _latest_on(self, lifeline: str) -> dict[Self, str]:
        if lifeline not in self._latest:
            latest, nearer = {}, FALSE
            for slot, reaches in {self: TRUE, **self.past}.items():  # from the newest back
                known = both(reaches, slot.is_on(lifeline))
                latest[slot] = self._script.name(both(known, negate(nearer)))
                nearer = self._script.name(either(nearer, known))
            self._latest[lifeline] = latest
        return self._latest[lifeline]


def _chosen(choice: Mapping[S, str], part: int) -> str:
    return some(both(is_it, slot.truths[part]) for slot, is_it in choice.items())


def _lifeline_names(problem: Problem, lanes: list[int]) -> dict[int, str]:
    mentioned = {*problem.named, *(getattr(f, "lifeline", "") for f, _ in problem.plan.parts)}
    letters = (c for c in ascii_uppercase if c not in "PSY")  # those three are keywords
    invented = (name for names in (letters, (f"L{n}" for n in count(1))) for name in names)
    others = iter(problem.spare or (name for name in invented if name not in mentioned))
    return {n: problem.named[n] if n < len(problem.named) else next(others) for n in lanes}
