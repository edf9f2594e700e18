"""Bounded model checking: ever longer runs, and then the plainest witness of those found.

The bound grows by half each time. Once a size has a model, bisection finds the shortest run, and
restrictions on its values are tried in order of preference.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count

from hitherto_checker.smt import smtlib
from hitherto_checker.smt.models import Concrete, Refine, Refinement
from hitherto_checker.smt.smtlib import either, every, negate
from hitherto_checker.smt.z3_process import Z3
from hitherto_checker.solver import witness
from hitherto_checker.solver.problem import Problem
from hitherto_checker.solver.unrolling import Unrolling, has_one_lane
from hitherto_checker.solver.witness import Judge, Lines
from hitherto_spec.errors import GuardError

_EFFORT = 3_000_000  # Z3's steps for one query, at first: about a second
_PATIENCE = 1000  # milliseconds for a preference among values
_LONGEST_RUN = 96  # across lifelines, where the script grows as the cube of this
_PLACES = (0, 3, 40)  # the decimal places allowed to numbers, in order of preference


class Search:
    """Whenever it is stopped, `best` and `bound` are true to what it has done so far."""

    def __init__(self, problem: Problem, z3: Z3, z3_for_strings: Z3) -> None:
        self.best: Lines | None = None  # replayed on the oracle
        self.bound = 0  # no run of this many events or fewer is a witness
        self.unrealized = False  # some model could not be made into a run
        self.refusal: GuardError | None = None  # of a regex, so that a model went unjudged
        self._problem, self._z3, self._z3_for_strings = problem, z3, z3_for_strings
        self._judge = Judge(problem.question, z3.poll)

    def sizes(self) -> Iterator[int]:
        """Look at each size in turn, yielding after each that holds no witness."""
        for effort in (_EFFORT * 8**n for n in count()):
            size, gave_up = self.bound + 1, False
            while size <= _LONGEST_RUN or has_one_lane(self._problem):
                run = self._load(size)
                outcome = self._z3.check(effort=0 if has_one_lane(self._problem) else effort)
                if outcome == "sat" and (lines := self._best_at(run, self.bound)):
                    self._make_plain(lines)
                    return
                if outcome == "unsat" and not any(d.avoided for d in self._problem.domains.all):
                    self.bound = size
                self.unrealized |= outcome == "sat"
                gave_up |= outcome == "unknown"
                yield size
                size += max(1, size // 2)
            if not gave_up:
                return

    def _load(self, size: int) -> Unrolling:
        run = Unrolling(self._problem, size, self._z3.poll)
        self._z3.send("(reset) (set-option :smt.relevancy 0)\n" + run.script.text())
        return run

    @contextmanager
    def _assuming(self, fact: str) -> Iterator[None]:
        self._z3.send(f"(push) (assert {fact})")
        yield
        self._z3.send("(pop)")

    def _best_at(self, run: Unrolling, too_few: int) -> Lines | None:
        """The shortest witness in `run` that takes little effort to find, given that it has one."""
        size = enough = len(run.slots)
        while enough - too_few > 1 and self._problem.question.polish:
            middle = (too_few + enough) // 2
            shorter = negate(run.slots[size - middle - 1].used)
            if self._z3.check([shorter], _EFFORT) == "sat":
                enough = middle
            else:
                too_few = middle
        lengths = [[negate(run.slots[size - enough - 1].used)]] if enough < size else []
        refinement = Refinement()
        for length in (*lengths, []):
            for preference in self._preferences(run):
                with self._assuming(preference):
                    # Whole numbers can send Z3 down an endless path that costs it few steps.
                    limits = (_EFFORT, _PATIENCE) if preference != smtlib.TRUE else ()
                    if self._z3.check(length, *limits) != "sat":
                        continue
                    lines, learned = self._realize(run)
                if lines:
                    return lines
                if learned.impossible:
                    raise Refine(learned)
                refinement = refinement or learned
        if refinement:
            raise Refine(refinement)
        return None

    def _preferences(self, run: Unrolling) -> Iterator[str]:
        """Restrictions on values, in the order to try them."""
        domains = self._problem.domains
        held = [(slot, term, symbol) for slot in run.slots for term, symbol in slot.values.items()]
        usual = every(s.is_a("undefined", *sorted(domains.of(t).usual_kinds)) for _, t, s in held)
        scalar = every(negate(symbol.is_a("list", "object")) for _, _, symbol in held)
        lasting = every(slot.stays_set(term, symbol) for slot, term, symbol in held)

        def rounded(places: int) -> str:
            return every(
                either(
                    negate(s.is_a("number")), f"(is_int (* {smtlib.real(10**places)} {s.number}))"
                )
                for _, _, s in held
            )

        # Whole numbers are slow to find, so they come last. Rounding afterwards mostly serves.
        yield from (
            smtlib.both(usual, lasting),
            usual,
            smtlib.both(scalar, lasting),
            lasting,
            smtlib.TRUE,
        )
        for places in _PLACES:
            yield from (smtlib.both(usual, lasting, rounded(places)), rounded(places))

    def _realize(self, run: Unrolling) -> tuple[Lines | None, Refinement]:
        domains, memberships = self._problem.domains, run.encoder.memberships.values()
        wanted = [bit for s in run.slots for bit in (s.used, *s.lanes, *s.messages.values())]
        wanted += [
            field for s in run.slots for symbol in s.values.values() for field in symbol.fields
        ]
        wanted += [f for m in memberships for f in (m.holds, *m.item.fields, *m.whole.fields)]
        model = self._z3.values(wanted)
        used = [slot for slot in run.slots if model[slot.used]]
        symbols = [(domains.of(term), symbol) for s in used for term, symbol in s.values.items()]
        concrete = Concrete(model, symbols, memberships, self._z3_for_strings)
        dotted = [path for term in domains.terms if "." in (path := getattr(term, "path", ""))]
        declared = set(self._problem.question.world.types)
        for whole in (declared, {*declared, *dotted}, set())[: 3 if dotted else 1]:
            lines = witness.lines_of(run, model, concrete, whole)
            if self._holds(lines):
                lines = witness.simplest(lines, self._holds)
                if self._judge.surely(trace := self._judge.timed(witness.finished(lines))):
                    self.best = trace
                    return lines, concrete.refinement
        return None, concrete.refinement

    def _holds(self, lines: Lines) -> bool:
        try:
            return self._judge.quickly(lines)
        except GuardError as error:  # other values may still be judged in time
            self.refusal = error
            return False

    def _make_plain(self, lines: Lines) -> None:
        """Spend a few more events, if that gives each event at most one message."""
        if witness.is_plain(lines) or not self._problem.question.polish:
            return
        enough = len(lines) + 2 * sum(len(line["recv"]) for line in lines)
        for size in sorted({len(lines) + 1, (len(lines) + enough) // 2, enough}):
            run = self._load(min(size, _LONGEST_RUN))
            self._z3.send(f"(assert {run.one_message_an_event()})")
            if self._z3.check((), _EFFORT) == "sat":
                try:
                    self._best_at(run, len(lines) - 1)
                except Refine:
                    continue
                return
