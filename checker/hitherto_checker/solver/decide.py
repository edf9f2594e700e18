"""Deciding questions in the time allowed: the search and the proof race each other."""

import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace

from hitherto_checker.checking.trace import Progress
from hitherto_checker.smt.deadlines import stop_all, z3_until
from hitherto_checker.smt.models import Refine
from hitherto_checker.smt.z3_process import Outcome, Refused, Stopped
from hitherto_checker.solver.problem import Held, Problem, Question, names_used
from hitherto_checker.solver.proof import prove_impossible
from hitherto_checker.solver.search import Search
from hitherto_checker.solver.witness import Lines, broken
from hitherto_spec.errors import GuardError
from hitherto_spec.guards.syntax import Named

_HEAD_START = 2  # most formulas have a witness this short, and then no proof is begun
_COSTLY_SIZE = 6  # from here, one more search costs more than a larger script
_FEW_RELATED = 3
_LEAST_SHARE = 2.0  # seconds; less than this is not worth a question's start


@dataclass(frozen=True)
class Decision:
    outcome: Outcome = "unknown"
    witness: Lines | None = None
    bound: int = 0
    cause: str = "the time ran out"  # of an unknown
    narrow_bound: int = 0  # as `bound`, for runs whose collections have few items (Q14)

    @property
    def timed_out(self) -> bool:
        return self.outcome == "unknown" and self.cause == Decision.cause


def decide_all(
    questions: Sequence[Callable[[], Question]], deadline: float, progress: Progress
) -> list[Decision]:
    """Each question gets a share of the time. What the quick ones leave goes to the slow ones."""
    decisions, spent = [Decision()] * len(questions), [0.0] * len(questions)
    pending = list(range(len(questions)))
    while pending:
        retry = []
        for done, n in enumerate(pending):
            left = deadline - time.monotonic()
            share = min(left, max(left / (len(pending) - done), _LEAST_SHARE))
            if share > spent[n]:
                progress("solving question", done + 1, len(pending))
                decisions[n], spent[n] = decide(questions[n](), time.monotonic() + share), share
                retry += [n] * decisions[n].timed_out
        pending = retry
    return decisions


def decide(question: Question, deadline: float) -> Decision:
    """Of what has held, it assumes only as much as it turns out to need, to keep scripts small."""
    world, assumed, first = question.world, _related(question), 1
    while True:
        held = tuple(one for one in world.held if one in assumed)
        problem = Problem(replace(question, world=replace(world, held=held)))
        try:
            return _settle(problem, question, deadline, first)
        except _Broken as more:
            takes_all = more.size >= _COSTLY_SIZE or assumed.issuperset(more.held)
            assumed.update(world.held if takes_all else more.held)
            first = more.size


class _Broken(Exception):
    """A run of this size would be a witness, but for these."""

    def __init__(self, held: list[Held], size: int) -> None:
        self.held, self.size = held, size


def _related(question: Question) -> set[Held]:
    """What has held, and reads a kept name that the formula does."""
    bodies, kept = question.bodies, question.world.kept
    if not question.world.held or not (
        read := names_used(question.formula, bodies, kept) & {*kept}
    ):
        return set()
    related = {h for h in question.world.held if read & names_used(Named(h.name), bodies, kept)}
    return related if len(related) <= _FEW_RELATED else set()


def _settle(problem: Problem, whole: Question, deadline: float, first: int) -> Decision:
    while True:
        try:
            return _race(problem, whole, deadline, first)
        except Refine as needed:
            needed.refinement.apply()


def _race(problem: Problem, whole: Question, deadline: float, first: int) -> Decision:
    is_part = problem.question.world.held != whole.world.held
    with ExitStack() as stack:
        searcher, helper, prover = processes = stack.enter_context(z3_until(deadline, 3))

        def prove() -> bool:
            with suppress(Stopped, GuardError, RecursionError):
                if prove_impossible(problem, prover) or (
                    is_part and prove_impossible(Problem(whole), prover)
                ):
                    stop_all(processes)
                    return True
            return False

        pool = stack.enter_context(ThreadPoolExecutor(1))
        stack.callback(stop_all, processes)  # also at Ctrl-C, and before the pool is waited for
        search = Search(problem, searcher, helper, first)
        proof: Future[bool] | None = None
        cause = "the search reached its longest run"
        try:
            for size in search.sizes():
                if size >= _HEAD_START and proof is None:
                    proof = pool.submit(prove)
        except Stopped:
            cause = "Z3 stopped early"
        except RecursionError:
            cause = "it is nested too deep"
        except Refused as error:
            cause = f"Z3 answered {error}"
        except GuardError as error:  # a regex took too long, or a `keep` refuses a candidate
            search.refusal = error
        except Refine:
            if proof is None or not proof.done() or not proof.result():
                raise
        if (found := search.best) is not None:
            if is_part and (held := broken(whole, found)):
                raise _Broken(held, search.size)
            prover.stop()
            with suppress(Stopped, Refused, GuardError):
                search.make_plain()
            plainer = search.best or found
            is_worse = is_part and plainer is not found and broken(whole, plainer)
            return Decision("sat", found if is_worse else plainer)
        if (proof or pool.submit(prove)).result():
            return Decision("unsat")
        if search.refusal is not None:
            cause = search.refusal.message
        elif search.unrealized:
            cause = "Z3's models need values that were not found, or that do not exist"
        elif time.monotonic() >= deadline - 0.01:
            cause = Decision.cause
        return Decision(bound=search.bound, cause=cause, narrow_bound=search.narrow_bound)
