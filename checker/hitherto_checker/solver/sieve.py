"""Witnesses of many like questions at once, where any witness will do.

The questions share one unrolling in one Z3 process, and each run that a model gives is tried on
them all. That costs a fraction of deciding each. It proves nothing, so what it leaves is for
`decide`.
"""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace

from hitherto.guards.compiled import Compiled
from hitherto_checker.smt.deadlines import milliseconds_until, z3_until
from hitherto_checker.smt.models import Refine
from hitherto_checker.smt.z3_process import Refused, Stopped
from hitherto_checker.solver import witness
from hitherto_checker.solver.problem import Problem, Question
from hitherto_checker.solver.search import load, unroll
from hitherto_checker.solver.unrolling import EFFORT
from hitherto_checker.solver.witness import Lines
from hitherto_spec.errors import HithertoError
from hitherto_spec.guards import syntax
from hitherto_spec.guards.syntax import Definition, Formula, GuardFile, Named

_MOST_TOGETHER = 40  # questions, since each makes the script larger for all
_SPARE_EVENTS = (1, 4)  # beyond one for each lifeline
_MOST_SAMPLES = 200


class Sieve(ExitStack):
    """Its questions are all about the runs of `source`, in one world but for what has held."""

    def __init__(self, source: GuardFile, deadline: float) -> None:
        super().__init__()
        self._z3, self._z3_for_strings = self.enter_context(z3_until(deadline, 2))
        self._file = Compiled(source)
        self._samples = 0
        # For each guard and invariant, its verdicts on some of the runs that were tried.
        self.verdicts: dict[str, list[bool]] = {name: [] for name in self._file.plan.asked}

    def witnesses(
        self, questions: Sequence[Callable[[], Question]], until: float
    ) -> dict[int, Lines]:
        """By the question's place. Each has been replayed on the monitor, and is not `finished`."""
        found: dict[int, Lines] = {}
        for start in range(0, len(questions), _MOST_TOGETHER):
            if time.monotonic() > until:
                break
            by_lifeline: dict[str | None, dict[int, Question]] = {}
            for place, ask in enumerate(questions[start : start + _MOST_TOGETHER], start):
                question = ask()
                by_lifeline.setdefault(question.at, {})[place] = question
            for together in by_lifeline.values():
                with suppress(Stopped, Refused, RecursionError, HithertoError):
                    for place, lines in self._search(together, until):
                        found[place] = lines
        return found

    def _search(self, asked: dict[int, Question], until: float) -> Iterator[tuple[int, Lines]]:
        goals = {f"?goal {place}": _with_held(question) for place, question in asked.items()}
        pending = dict(zip(goals, asked, strict=True))
        like = asked[max(asked)]
        world = replace(like.world, held=())
        either = syntax.Or(tuple(map(Named, goals)))
        problem = Problem(Question(either, like.at, {**like.bodies, **goals}, world, polish=False))
        file = problem.question.as_file()
        guards = {name: Definition("guard", name, goal, like.at) for name, goal in goals.items()}
        monitor = Compiled(replace(file, definitions={**file.definitions, **guards}))
        for spare in _SPARE_EVENTS:
            for lines in self._candidates(problem, len(problem.named) + spare, pending, until):
                broken = self._broken(lines, like)
                if broken is None or not (events := witness.played(monitor, lines, world)):
                    continue
                for end, verdicts in enumerate(events, 1):
                    for name in [name for name in pending if verdicts.get(name)]:
                        place = pending[name]
                        if all(broken.get(one.name, end) >= end for one in asked[place].world.held):
                            del pending[name]
                            yield place, lines[:end]
            if not pending:
                return

    def _candidates(
        self, problem: Problem, size: int, pending: dict[str, int], until: float
    ) -> Iterator[Lines]:
        """For each goal that is still `pending` when its turn comes."""
        if time.monotonic() > until:
            return
        run, z3 = unroll(problem, size, self._z3.poll), self._z3
        usual = run.script.name(run.preferences()[0])
        load(run, z3)
        for name in list(pending):
            goal = run.slots[-1].truths[problem.plan.names[name]]
            for wishes in [goal, usual], [goal]:
                is_due = name in pending and time.monotonic() < until
                if is_due and z3.check(wishes, EFFORT, milliseconds_until(until)) == "sat":
                    with suppress(Refine):
                        for lines in run.present(z3, self._z3_for_strings):
                            yield lines
                            if name not in pending:
                                break

    def _broken(self, lines: Lines, like: Question) -> dict[str, int] | None:
        """The first line at which each rule is false. None if the file refuses the run."""
        if not (events := witness.played(self._file, lines, like.world)):
            return None
        self._samples += 1
        broken: dict[str, int] = {}
        for place, verdicts in enumerate(events):
            for name, verdict in verdicts.items():
                self.verdicts[name] += [verdict] * (self._samples <= _MOST_SAMPLES)
                if not verdict:
                    broken.setdefault(name, place)
        return broken


def _with_held(question: Question) -> Formula:
    """What has held on other lifelines seldom stands in the way, and is left to the replay."""
    own = (Named(one.name) for one in question.world.held if one.at in (None, question.at))
    return syntax.And((question.formula, *map(syntax.Historically, own)))
