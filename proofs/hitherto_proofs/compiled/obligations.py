"""Proof obligations: what is to be proved, putting it to Z3, and wording a counterexample."""

import enum
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import z3

from hitherto_proofs.claims import Status
from hitherto_proofs.compiled.terms import MAKERS, Term, Terms
from hitherto_spec.text import clip, printable
from hitherto_spec.values import spell


class Topic(enum.Enum):
    """Each is one claim about the generated code."""

    STARTS_BLANK = (
        "a monitor starts with no events, blank records, clear bits, unset variables, false "
        "parts and nothing kept (M2)"
    )
    MERGES_STAMPS = (
        "each stamp in turn is merged by M4, or else refused exactly as M9 to M11 say, whatever "
        "the comparison of two different identities computes"
    )
    APPLIES_UPDATES = (
        "a variable that the event sets takes that value, as given or as admitted, and the others "
        "keep theirs; which values are admitted is not checked"
    )
    FOLLOWS_THE_RECURRENCES = (
        "each part's truth is what M5 makes of its operands, and each comparison is of the right "
        "terms after the merge and the updates, whatever comparisons and other operations on "
        "values compute"
    )
    GIVES_THE_VERDICTS = (
        "each guard and invariant that is asked on a lifeline is read from the place of its truth, "
        "and the state is marked sound exactly if those invariants hold"
    )
    HANDS_ON_WHAT_IT_KNOWS = (
        "an event is counted once, and hands on its label, its own record, the merged records of "
        "others and the truth of each `seen` (M2, M3)"
    )
    KEEPS_SHORTCUTS_TO_THEIR_TYPES = (
        "outside admission, Python's own operators and the library's operations meet only the "
        "types on which they are trusted to agree with the specification"
    )
    KEEPS_VALUES = (
        "each kept name loses its old writes and then takes those of its lines, in order, and "
        "`old` is what it held before (G48 to G50, G57); the library's tables and windows are "
        "trusted to write, drop, look up and expire as the rules say"
    )
    KEEPS_TIME = (
        "`now()` never runs backwards, and each window holds the time that M13 says (G53, G56); "
        "the library's clock is trusted to read and compare times"
    )
    RUNS_LOOPS = (
        "each `all`, `any`, `sum` and loop of a line does what G44, G45 and G49 say in every "
        "round, for collections of any size"
    )
    SKIPS_ONLY_REPEATS = (
        "what is remembered in order to skip work is always the result for the inputs that are "
        "remembered with it; that a table is unchanged by repeating its last writes is trusted"
    )
    REFUSES_BY_THE_RULES = (
        "an event is refused for its time or its writes exactly as G52 and G54 say, whatever "
        "measuring a value computes"
    )
    SENDS_WHAT_IS_READ = (
        "no formula or line can read a field that an encoded stamp is to leave out (M14); this is "
        "checked on the syntax tree, and the encoder is trusted to leave out no more"
    )


# These are claimed only of files that have collections, kept values or time.
OF_POLICIES = frozenset(
    [
        *(Topic.KEEPS_VALUES, Topic.KEEPS_TIME, Topic.RUNS_LOOPS, Topic.SKIPS_ONLY_REPEATS),
        *(Topic.REFUSES_BY_THE_RULES, Topic.SENDS_WHAT_IS_READ),
    ]
)


@dataclass(frozen=True)
class Words:
    """Put together only if they are needed, since a formula is slow to print."""

    parts: tuple[object, ...]

    def __str__(self) -> str:
        return "".join(map(str, self.parts))


def words(*parts: object) -> Words:
    return Words(parts)


@dataclass(frozen=True)
class Obligation:
    topic: Topic
    goal: Term
    complaint: object  # what is wrong if the goal is false
    shown: Sequence[tuple[object, Term]] = ()  # what a counterexample gives the values of


EFFORT = 50_000_000  # in Z3's own units, for one question
_BATCH = 64
_MOST_SHOWN = 10
_PLAIN = {"undefined": "undefined", "null": "null", "yes": "true", "no": "false"}
_KINDS = {"text": "string", "real": "fraction", "array": "list", "other": "other value"}


@dataclass(frozen=True)
class Finding:
    topic: Topic
    status: Status  # "failed" or "unknown"
    words: str


class Prover:
    def __init__(self, terms: Terms) -> None:
        self._literals = terms.literals
        # A context of its own, so that the effort does not depend on what Z3 was asked before.
        self._parser = z3.ParserContext(z3.Context())
        self._parser.from_string("\n".join(terms.script))
        self._facts = " ".join(fact.text for fact in terms.facts)

    def is_consistent(self) -> bool:
        """Facts that contradicted each other would prove anything."""
        return not self._facts or bool(self._solver("true").check() == z3.sat)

    def _solver(self, wanted: str) -> Any:
        solver = z3.SimpleSolver(self._parser.ctx)
        solver.set(rlimit=EFFORT, relevancy=0)  # measurably faster on large records
        solver.add(self._parser.from_string(f"(assert (and {wanted} {self._facts}))"))
        return solver

    def findings(self, obligations: Sequence[Obligation]) -> Iterator[Finding]:
        """One for each obligation that is not proved."""
        for start in range(0, len(obligations), _BATCH):
            yield from self._unproved(obligations[start : start + _BATCH])

    def _unproved(self, batch: Sequence[Obligation]) -> Iterator[Finding]:
        goals = " ".join(one.goal.text for one in batch)
        solver = self._solver(f"(not (and true {goals}))")
        if (answer := solver.check()) == z3.unsat:
            return
        if half := len(batch) // 2:
            yield from self._unproved(batch[:half])
            yield from self._unproved(batch[half:])
        elif answer == z3.sat:
            yield Finding(batch[0].topic, "failed", self._told(batch[0], solver.model()))
        else:
            doubt = f"Z3 could not rule out that {batch[0].complaint}"
            yield Finding(batch[0].topic, "unknown", doubt)

    def _told(self, obligation: Obligation, model: Any) -> str:
        shown = obligation.shown[:_MOST_SHOWN]
        facts = dict.fromkeys(f"{name} is {self._spelt(term, model)}" for name, term in shown)
        return f"{obligation.complaint}{': ' * bool(facts)}{'; '.join(facts)}"

    def _spelt(self, term: Term, model: Any) -> str:
        [wrapped] = self._parser.from_string(f"(assert (show_{term.sort} {term.text}))")
        value = model.eval(wrapped.arg(0), True)
        if term.sort != "Value":
            return clip(str(value).lower())
        if (maker := value.decl().name()) in _PLAIN:
            return _PLAIN[maker]
        number = value.arg(0).as_long()
        if maker == "whole":
            return clip(str(number))
        literal = self._literals.get(number)
        if MAKERS.get(type(literal)) == maker:
            return clip(printable(spell(literal)))
        return f"some {_KINDS.get(maker, maker)} (no. {number})"
