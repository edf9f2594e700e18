"""Differential testing: the same generated questions, put to two implementations.

A question depends only on the seed and its number. One on which the answers differ is shrunk while
they still differ, and is reported with the rules that it turns on, as far as its shape tells.
"""

import hashlib
import os
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from hitherto_checker.checking.trace import Progress
from hitherto_checker.conformance import (
    answers,
    display,
    features,
    questions,
    shrinker,
    suites,
)
from hitherto_checker.conformance.builtin import defined_answer
from hitherto_checker.conformance.generators.mixture import generate
from hitherto_checker.conformance.implementations import (
    DEFAULT_TIMEOUT,
    Implementation,
    Reply,
    Session,
)
from hitherto_checker.conformance.questions import Message, all_nodes
from hitherto_checker.conformance.scripts import SCRIPTS
from hitherto_checker.conformance.suites import Case
from hitherto_spec.errors import HithertoError
from hitherto_spec.guards.data import operator_in
from hitherto_spec.text import counted, printable

DEFAULT_CASES = 1000
SAVED_MARK = "parted here; shrunk from"  # in the description of a saved case
_MOST_SHRUNK = 20
_HARMLESS = ("agreed", "declined")
# What shrinking one question may cost. A crash costs a restart, and a hang a whole timeout.
_TRIES, _ERRORS, _HANGS = 5000, 60, 3


@dataclass(frozen=True)
class Disagreement:
    """A shrunk question. `case` expects what the definitions say; `supported` has who agrees."""

    case: Case
    number: int  # of the generated case that it was shrunk from
    names: tuple[str, str]
    answers: tuple[Any, Any] = field(repr=False)
    errors: tuple[str | None, str | None]
    supported: list[str]
    caveat: str  # if it is not as small as it could be, or will not show when rerun

    def __str__(self) -> str:
        sides = list(zip(self.names, self.answers, self.errors, strict=True))
        given = [(name, answer) for name, answer, error in sides if error is None]
        if not self.supported:
            given.insert(0, ("the definitions", self.case.expected))
        lines = display.lines(self.case.question, given)
        for name, _, error in sides:
            lines += f"{name}: {error}".split("\n") if error else []
        lines.append(f"The definitions support {' and '.join(self.supported) or 'neither'}.")
        lines += [f"See {', '.join(self.case.rules)}."] * bool(self.case.rules)
        lines += [self.caveat] * bool(self.caveat)
        kind = "ERRORED" if any(self.errors) else "DISAGREED"
        heading = f"{kind} on case {self.number:,}, shrunk to:"
        return "\n".join([heading, *(f"  {printable(line)}".rstrip() for line in lines)])


@dataclass(frozen=True)
class Crosscheck:
    names: tuple[str, str]
    features: list[str]  # those that were tested
    seed: int
    agreed: int
    disagreed: int
    errored: int
    disagreements: list[Disagreement]
    warnings: list[str]
    declined: int
    exercised: dict[str, int]  # for each feature, how many of the agreed cases need it

    @property
    def ok(self) -> bool:
        """Whether something was compared, and all of that agreed."""
        return self.agreed > 0 and not self.disagreed and not self.errored

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the disagreements as a suite, for `conform` to rerun."""
        if not self.disagreements:
            raise HithertoError("there is no disagreement to save")
        try:
            with open(path, "w", encoding="ascii") as file:
                file.write(suites.as_suite(found.case for found in self.disagreements))
        except OSError as error:
            message = f"cannot save the case: {error.strerror}"
            raise HithertoError(message, file=os.fspath(path)) from None

    def __bool__(self) -> bool:
        return self.ok

    def __str__(self) -> str:
        total = counted(self.agreed + self.disagreed + self.errored + self.declined, "case")
        counts = f"{self.agreed:,} agreed, {self.disagreed:,} disagreed, {self.errored:,} errored"
        counts += f", {self.declined:,} declined" * bool(self.declined)
        return f"{printable(' and '.join(self.names))}, {total} from seed {self.seed}: {counts}."


def crosscheck(
    first: Implementation,
    second: Implementation,
    *,
    cases: int = DEFAULT_CASES,
    seed: int = 0,
    features: Iterable[str] | None = None,
    keep_going: bool = False,
    timeout: float = DEFAULT_TIMEOUT,
) -> Crosscheck:
    """Stops at the first disagreement or error, unless `keep_going`, and shrinks it.

    The questions use the features that both have, and that are in `features` if that is given.
    """
    return run_crosscheck(
        first, second, cases, seed, features, keep_going, timeout, lambda *_: None
    )


def run_crosscheck(
    first: Implementation,
    second: Implementation,
    cases: int,
    seed: int,
    wanted: Iterable[str] | None,
    keep_going: bool,
    timeout: float,
    progress: Progress,
) -> Crosscheck:
    if cases < 1:
        raise HithertoError("with no cases, nothing would be checked")
    allowed = features.chosen(wanted)
    counts: Counter[str] = Counter()
    exercised: Counter[str] = Counter()
    found: dict[str, Disagreement] = {}
    with Session(first, timeout) as one, Session(second, timeout) as other:
        pair = _Pair(one, other, allowed & one.features & other.features)
        for number in range(1, cases + 1):
            progress("case", number, cases)
            question = generate(seed, number, pair.features)
            replies = pair.ask(question)
            counts[status := _status(replies)] += 1
            if status == "agreed":
                exercised.update(features.needed(question))
            if status in _HARMLESS:
                continue
            if counts["disagreed"] + counts["errored"] <= _MOST_SHRUNK:
                progress("shrinking case", number, None)
                disagreement = pair.explain(question, replies, seed, number)
                found.setdefault(disagreement.case.name, disagreement)
            if not keep_going or one.given_up or other.given_up:
                break
    smallest = sorted(found.values(), key=lambda d: display.size(d.case.question))
    totals = counts["agreed"], counts["disagreed"], counts["errored"]
    warnings = one.warnings + other.warnings
    if wanted is not None and (untested := allowed - pair.features):
        warnings.append(f"not tested, since one side lacks it: {', '.join(sorted(untested))}")
    if counts["declined"] == cases:
        warnings.append("every case was declined, so nothing was checked")
    tested = sorted(pair.features)
    used = {feature: exercised[feature] for feature in tested}
    return Crosscheck(
        pair.names, tested, seed, *totals, smallest, warnings, counts["declined"], used
    )


def _status(replies: tuple[Reply, Reply]) -> str:
    if any(reply.error is not None for reply in replies):
        return "errored"
    if any(reply.declined is not None for reply in replies):
        return "declined"
    return "agreed" if answers.same(replies[0].answer, replies[1].answer) else "disagreed"


class _Pair:
    def __init__(self, one: Session, other: Session, shared: frozenset[str]) -> None:
        self.sessions = one, other
        self.features = shared
        alike = one.name == other.name
        self.names = (one.name + " (first)" * alike, other.name + " (second)" * alike)

    def ask(self, question: Message) -> tuple[Reply, Reply]:
        return self.sessions[0].ask(question), self.sessions[1].ask(question)

    def explain(
        self, question: Message, replies: tuple[Reply, Reply], seed: int, number: int
    ) -> Disagreement:
        question, replies, cut_short = self._shrink(question, replies)
        caveat = "Shrinking was cut short, since each try was costly." * cut_short
        for session in self.sessions:
            session.discard()
        if not cut_short and _status(self.ask(question)) == "agreed":
            caveat = "Asked afresh, they agree: an answer rests on earlier questions (C3), or luck."
        expected = defined_answer(question)
        right = [r.error is None and answers.same(r.answer, expected) for r in replies]
        digest = hashlib.sha256(questions.encode(question).encode()).hexdigest()[:8]
        about = f"{' and '.join(self.names)} {SAVED_MARK} case {number} of seed {seed}."
        rules = cited_rules(question, expected, (reply.answer for reply in replies))
        return Disagreement(
            Case(f"crosscheck/{digest}", about, rules, question, expected),
            number,
            self.names,
            (replies[0].answer, replies[1].answer),
            (replies[0].error, replies[1].error),
            [name for name, is_right in zip(self.names, right, strict=True) if is_right],
            caveat,
        )

    def _shrink(
        self, question: Message, replies: tuple[Reply, Reply]
    ) -> tuple[Message, tuple[Reply, Reply], bool]:
        def erring(given: tuple[Reply, Reply]) -> list[bool]:
            return [reply.error is not None for reply in given]

        def hangs() -> int:
            return sum(session.hangs for session in self.sessions)

        tries, errors, most_hangs = 0, 0, hangs() + _HANGS

        def spent() -> bool:
            return tries >= _TRIES or errors >= _ERRORS or hangs() >= most_hangs

        def shows(candidate: Message) -> bool:
            nonlocal tries, errors, replies
            if spent() or not features.needed(candidate) <= self.features:
                return False
            given = self.ask(candidate)
            tries, errors = tries + 1, errors + any(erring(given))
            if _status(given) in _HARMLESS or erring(given) != erring(replies):
                return False
            replies = given
            return True

        return shrinker.shrink(question, shows), replies, spent()


_EVERYWHERE = ("const", "lit", "var")  # so citing them would say nothing
_BY_ACTION = {
    "reject": "S2",
    "open": "S5",
    "refuse": "S8",
    "late": "S9",
    "run": "S10",
    "answer": "S11",
    "stale": "S12",
    "ask": "S15",
    "lookup": "S19",
    "undo": "S21",
    "settle": "S22",
    "stick": "S23",
    "rolledback": "S24",
    "duplicate": "S25",
    "record": "S28",
    "crashed": "S30",
}


def cited_rules(question: Message, expected: Any, given: Iterable[Any]) -> list[str]:
    """Those of a formula's operators, or of the actions on which the answers first differ."""
    cited: set[str] = set()
    if question["op"] == "verdicts":
        operators = map(operator_in, all_nodes(question))
        cited = {operator.rule for operator in operators if operator.word not in _EVERYWHERE}
        for _, _, seconds, _, _ in question.get("kept", ()):
            cited |= {"G49", "G50"} if seconds is None else {"G49", "G50", "G57"}
        if any(answer is None for answer in (expected, *given)):
            needs = features.needed(question)
            cited |= {rule for need, rule in (("kept", "G52"), ("time", "G54")) if need in needs}
    if question["op"] in SCRIPTS:
        cited = SCRIPTS[question["op"]].rules_of(question)
    words: set[object] = set()
    for answer in given if question["op"] == "settle" else ():
        if (place := answers.first_difference(question, expected, answer)) is not None:
            right, found = expected[place], answer[place]
            odd = [a for a in right + found if a not in right or a not in found]
            words.update(action.get(key) for action in odd for key in ("do", "reason", "why"))
    cited |= {rule for word, rule in _BY_ACTION.items() if word in words}
    return sorted(cited, key=lambda rule: int(rule[1:]))
