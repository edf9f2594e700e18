"""Bounded model checking: ever longer runs, and then the plainest witness of those found.

The bound grows by half each time. Once a size has a model, bisection finds the shortest run, and
restrictions on its values are tried in order of preference. A collection that is looped over has
very few items at first, and then as many as the question's own numbers suggest.
"""

from collections.abc import Callable, Iterator
from itertools import count
from typing import Any, TypeAlias

from hitherto_checker.smt.models import Refine
from hitherto_checker.smt.smtlib import negate
from hitherto_checker.smt.z3_process import Z3
from hitherto_checker.solver import shrinking, witness
from hitherto_checker.solver.conversations import moves
from hitherto_checker.solver.conversations.unrolling import Conversations
from hitherto_checker.solver.plain_runs import PlainRuns
from hitherto_checker.solver.policy_runs import PolicyRuns
from hitherto_checker.solver.problem import Problem
from hitherto_checker.solver.unrolling import EFFORT, Unrolling, has_one_lane
from hitherto_checker.solver.witness import Judge, Lines
from hitherto_spec.errors import GuardError

Runs: TypeAlias = Unrolling[Any] | Conversations

NARROW = 2  # items

_LONGEST_RUN = 96  # across lifelines, where the script grows as the cube of this
_FIRST_WIDE_RUN = 3  # events. It comes after the proof has begun


def unroll(problem: Problem, size: int, poll: Callable[[], None], width: int = NARROW) -> Runs:
    if problem.question.world.chat:
        return Conversations(problem, size, poll, width)
    if problem.is_plain:
        return PlainRuns(problem, size, poll)
    return PolicyRuns(problem, size, poll, width)


def load(run: Runs, z3: Z3) -> None:
    """Start afresh with its script. Unless it is plain, most of it plays no part in any one run."""
    relevancy = 0 if run.problem.is_plain else 2
    z3.send(f"(reset) (set-option :smt.relevancy {relevancy})\n{run.script.text()}")


class Search:
    """Whenever it is stopped, `best` and the bounds are true to what it has done so far."""

    def __init__(self, problem: Problem, z3: Z3, z3_for_strings: Z3, first: int = 1) -> None:
        """It starts at the size `first`, which has the shorter runs in it too."""
        self._first = first
        self.size = 0  # at which the witness was found
        self.best: Lines | None = None  # replayed on the oracle
        self.bound = 0  # no run of this many events or fewer is a witness
        self.narrow_bound = 0  # nor is one of this many, if its collections are NARROW
        self.unrealized = False  # some model could not be made into a run
        self.refusal: GuardError | None = None  # of a regex, so that a model went unjudged
        self._problem, self._z3, self._z3_for_strings = problem, z3, z3_for_strings
        self._judge = Judge(problem.question, z3.poll)
        self._width = NARROW
        self._lines: Lines = []  # of the first witness

    def sizes(self) -> Iterator[int]:
        """Look at each size in turn, yielding after each that holds no witness."""
        problem = self._problem
        for effort in (EFFORT * 8**n for n in count()):
            size, gave_up = max(self.bound + 1, self.narrow_bound + 1, self._first), False
            while size <= _LONGEST_RUN or has_one_lane(problem):
                is_wide = not problem.is_plain and size >= _FIRST_WIDE_RUN
                for self._width in (NARROW, problem.vocabulary.widest) if is_wide else (NARROW,):
                    run = self._load(size)
                    is_patient = has_one_lane(problem) and problem.is_plain
                    outcome = self._z3.check(effort=0 if is_patient else effort)
                    if outcome == "sat" and (lines := self._best_at(run, self._too_few())):
                        self._lines, self.size = lines, size
                        return
                    if outcome == "unsat" and not run.limited:
                        self.bound = size
                    elif outcome == "unsat" and not problem.is_plain:
                        self.narrow_bound = max(self.narrow_bound, size)
                    self.unrealized |= outcome == "sat"
                    gave_up |= outcome == "unknown" and self._width == NARROW
                    if not run.limited:
                        break
                yield size
                if gave_up and not problem.is_plain:  # a longer run would be harder still
                    break
                size += max(1, size // 2)
            if not gave_up:
                return

    def _too_few(self) -> int:
        return max(self.bound, self.narrow_bound if self._width == NARROW else 0)

    def _load(self, size: int) -> Runs:
        run = unroll(self._problem, size, self._z3.poll, self._width)
        load(run, self._z3)
        return run

    def _best_at(self, run: Runs, too_few: int) -> Lines | None:
        """The shortest witness in `run` that takes little effort to find, given that it has one."""
        if not (self._problem.question.polish or self._problem.is_plain):  # any witness will do
            for lines in run.present(self._z3, self._z3_for_strings):
                if self._accepted(lines) is not None:
                    return lines
        size = enough = len(run.slots)
        while enough - too_few > 1 and self._problem.question.polish:
            middle = (too_few + enough) // 2
            shorter = negate(run.slots[size - middle - 1].used)
            if self._z3.check([shorter], EFFORT) == "sat":
                enough = middle
            else:
                too_few = middle
        lengths = [[negate(run.slots[size - enough - 1].used)]] if enough < size else []
        needed = None
        for length in (*lengths, []):
            try:
                for lines in run.attempts(self._z3, self._z3_for_strings, length):
                    if (accepted := self._accepted(lines)) is not None:
                        return accepted
            except Refine as refine:
                if refine.refinement.impossible:
                    raise
                needed = needed or refine
        if needed is not None:
            raise needed
        return None

    def _accepted(self, lines: Lines) -> Lines | None:
        question = self._problem.question
        if not self._holds(lines):
            return None
        if question.polish and question.world.chat:
            lines = moves.simplest(lines, question.world.chat.tools, self._holds)
        elif question.polish:
            lines = shrinking.simplest(lines, self._holds)
            if not self._problem.is_plain:
                lines = shrinking.with_small_numbers(lines, self._holds)
        if not self._judge.surely(trace := witness.timed(witness.finished(lines), question.world)):
            return None
        self.best = trace
        return lines

    def _holds(self, lines: Lines) -> bool:
        try:
            return self._judge.quickly(lines)
        except GuardError as error:  # other values may still be judged in time
            self.refusal = error
            return False

    def make_plain(self) -> None:
        """Spend a few more events, if that gives each event at most one message."""
        question, lines = self._problem.question, self._lines
        if witness.is_plain(lines) or not question.polish or question.world.chat:
            return
        enough = len(lines) + 2 * sum(len(line["recv"]) for line in lines)
        sizes = sorted({len(lines) + 1, (len(lines) + enough) // 2, enough})
        for size in sizes if self._problem.is_plain else sizes[:1]:  # the others' scripts are large
            run = self._load(min(size, _LONGEST_RUN))
            assert isinstance(run, Unrolling)
            self._z3.send(f"(assert {run.one_message_an_event()})")
            if self._z3.check((), EFFORT) == "sat":
                try:
                    self._best_at(run, len(lines) - 1)
                except Refine:
                    continue
                return
