"""Deciding questions in the time allowed: the search and the proof race each other."""

import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import dataclass

from hitherto_checker.checking.trace import Progress
from hitherto_checker.smt.deadlines import stop_all, z3_until
from hitherto_checker.smt.models import Refine
from hitherto_checker.smt.z3_process import Outcome, Refused, Stopped
from hitherto_checker.solver.problem import Problem, Question
from hitherto_checker.solver.proof import prove_impossible
from hitherto_checker.solver.search import Search
from hitherto_checker.solver.witness import Lines
from hitherto_spec.errors import GuardError

_HEAD_START = 2  # most formulas have a witness this short, and then no proof is begun
_LEAST_SHARE = 2.0  # seconds; less than this is not worth a question's start


@dataclass(frozen=True)
class Decision:
    outcome: Outcome = "unknown"
    witness: Lines | None = None
    bound: int = 0
    cause: str = "the time ran out"  # of an unknown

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
    problem = Problem(question)
    while True:
        try:
            return _race(problem, deadline)
        except Refine as needed:
            needed.refinement.apply()


def _race(problem: Problem, deadline: float) -> Decision:
    with ExitStack() as stack:
        searcher, helper, prover = processes = stack.enter_context(z3_until(deadline, 3))

        def prove() -> bool:
            with suppress(Stopped, GuardError):
                if prove_impossible(problem, prover):
                    stop_all(processes)
                    return True
            return False

        pool = stack.enter_context(ThreadPoolExecutor(1))
        stack.callback(stop_all, processes)  # also at Ctrl-C, and before the pool is waited for
        search = Search(problem, searcher, helper)
        proof: Future[bool] | None = None
        cause = "the search reached its longest run"
        try:
            for size in search.sizes():
                if size >= _HEAD_START and proof is None:
                    proof = pool.submit(prove)
        except Stopped:
            cause = "Z3 stopped early"
        except Refused as error:
            cause = f"Z3 answered {error}"
        except GuardError as error:  # a regex took too long, or a `keep` refuses a candidate
            search.refusal = error
        except Refine:
            if proof is None or not proof.done() or not proof.result():
                raise
        if search.best is not None:
            return Decision("sat", search.best)
        if (proof or pool.submit(prove)).result():
            return Decision("unsat")
        if search.refusal is not None:
            cause = search.refusal.message
        elif search.unrealized:
            cause = "Z3's models need values that were not found, or that do not exist"
        elif time.monotonic() >= deadline - 0.01:
            cause = Decision.cause
        return Decision(bound=search.bound, cause=cause)
