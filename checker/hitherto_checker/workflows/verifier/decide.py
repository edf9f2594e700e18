"""Settling each goal in the time allowed: the search and the proof take ever longer turns."""

import time
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

from hitherto_checker.checking.trace import Progress
from hitherto_checker.smt.deadlines import milliseconds_until, z3_until
from hitherto_checker.smt.models import Refine
from hitherto_checker.smt.z3_process import Z3, Refused, Stopped
from hitherto_checker.workflows.verifier.blocks import Goal, continuations
from hitherto_checker.workflows.verifier.model import Model
from hitherto_checker.workflows.verifier.proof import Horn
from hitherto_checker.workflows.verifier.replay import Witness, witness
from hitherto_checker.workflows.verifier.search import Unrolling
from hitherto_spec.errors import GuardError

_FIRST_TURN = 2.0  # seconds
_BRANCH_SHARE = 0.25  # of the time: a far branch is not worth it all
_MOST_EVENTS = 20_000
_MOST_MISSES = 6
_MOST_KEYS = 3


@dataclass
class Status:
    outcome: Literal["never", "reached", "unknown"] = "unknown"
    witness: Witness | None = None
    cleared: int = 0  # no run reaches it within this many blocks
    width: int | None = None  # if that is only with so few items in a collection
    more_keys: int = 0  # how many a proof must follow, beyond the parts of one key
    abstract: bool = False  # the model reaches it, so there can be no proof
    misses: int = 0  # how often the search has reached it, and that gave no real run
    refusal: str = ""  # why a regex or a `keep` refused a run, if that has kept it unknown


def decide(
    model: Model, goals: list[Goal], deadline: float, progress: Progress
) -> dict[Goal, Status]:
    statuses = {goal: Status() for goal in goals}
    while True:
        try:
            with z3_until(deadline, 2) as (searcher, for_strings), suppress(Stopped, Refused):
                _Turns(model, statuses, searcher, for_strings, deadline, progress).take()
            return statuses
        except Refine as needed:
            needed.refinement.apply()
        except GuardError as error:  # a regex took too long on a literal, so nothing can be encoded
            for status in statuses.values():
                status.refusal = error.message
            return statuses
        statuses = {goal: Status() if s.outcome == "unknown" else s for goal, s in statuses.items()}


class _Turns:
    def __init__(
        self,
        model: Model,
        statuses: dict[Goal, Status],
        searcher: Z3,
        for_strings: Z3,
        deadline: float,
        progress: Progress,
    ) -> None:
        self._model, self._statuses = model, statuses
        self._searcher, self._for_strings = searcher, for_strings
        self._deadline, self._progress = deadline, progress
        self._unrolling = Unrolling(model, searcher)
        self._horns: dict[int, Horn] = {}  # by the number of keys that they follow
        self._turn = 1
        self._branches_until = deadline - (1 - _BRANCH_SHARE) * (deadline - time.monotonic())

    def take(self) -> None:
        seconds = _FIRST_TURN
        # Most witnesses enter and leave each loop once or twice, and then no proof is begun.
        self._search(seconds, 3 * len(continuations(self._model.program.body)) + 1)
        while self._open():
            unproved = [goal for goal, one in self._open().items() if not one.abstract]
            for goal in unproved:
                self._prove(goal, seconds)
            if not self._search(seconds / 2) and (not unproved or self._turn > 8):
                return
            self._turn, seconds = self._turn + 1, seconds * 2

    def _open(self) -> dict[Goal, Status]:
        settled = sum(status.outcome != "unknown" for status in self._statuses.values())
        self._progress("settled", settled, len(self._statuses))
        return {
            goal: status
            for goal, status in self._statuses.items()
            if status.outcome == "unknown"
            if isinstance(goal, str) or self._turn == 1 or time.monotonic() < self._branches_until
        }

    def _prove(self, goal: Goal, seconds: float) -> None:
        status, keeps = self._statuses[goal], self._model.program.guards.kept.values()
        parts = max((len(keep.writes[0].keys) for keep in keeps), default=0)
        seconds = seconds if isinstance(goal, str) else seconds / 2
        while True:
            self._searcher.poll()
            if (keys := parts + status.more_keys) not in self._horns:
                self._horns[keys] = Horn(self._model, keys, self._searcher.poll)
            avoided = "unknown"
            with (
                z3_until(min(self._deadline, time.monotonic() + seconds)) as (z3,),
                suppress(Stopped),
            ):
                avoided = self._horns[keys].avoids(goal, z3)
            if avoided != "unsat" or not (isinstance(goal, str) and 0 < keys < _MOST_KEYS):
                break
            status.more_keys += 1
        if avoided == "sat":
            status.outcome = "never"
        elif avoided == "unsat":
            status.abstract = True
            status.outcome = "unknown" if isinstance(goal, str) else "reached"

    def _search(self, seconds: float, depth: int = _MOST_EVENTS) -> bool:
        """Whether it got any further."""
        unrolling, end, start = self._unrolling, time.monotonic() + seconds, self._unrolling.depth
        while not unrolling.complete and unrolling.depth < depth:
            goals = {goal: one for goal, one in self._open().items() if one.misses < _MOST_MISSES}
            too_long = sum(block.events for block in unrolling.blocks) > _MOST_EVENTS
            if not goals or too_long or (time.monotonic() > end and unrolling.depth > start):
                break
            unrolling.deepen()
            for goal, status in goals.items():
                self._look(goal, status)
        return unrolling.depth > start

    def _look(self, goal: Goal, status: Status) -> None:
        unrolling = self._unrolling
        patience = milliseconds_until(self._deadline, share=1 / 3)
        outcome = unrolling.reaches(goal, patience)
        if outcome == "unsat" and status.cleared == unrolling.depth - 1:
            status.cleared += 1
            status.width = unrolling.symbols.values.width if unrolling.is_limited else None
            status.outcome = "never" if unrolling.complete and status.width is None else "unknown"
        elif outcome == "sat" and not isinstance(goal, str):
            status.outcome = "reached"
        elif outcome == "sat":
            assert isinstance(goal, str)
            status.misses += 1
            try:
                status.witness, is_sure = witness(
                    self._model, unrolling, goal, self._searcher, self._for_strings
                )
                status.abstract |= is_sure
            except GuardError as error:  # a regex or a `keep` refused this run; another may do
                status.refusal, status.abstract = error.message, True
            if status.witness is not None:
                status.outcome = "reached"
