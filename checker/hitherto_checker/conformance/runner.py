"""Running the suites against an implementation."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Literal

from hitherto_checker.checking.trace import Progress
from hitherto_checker.conformance import answers, display, suites
from hitherto_checker.conformance.implementations import (
    DEFAULT_TIMEOUT,
    NOT_ASKED,
    Implementation,
    Session,
)
from hitherto_checker.conformance.suites import Case
from hitherto_spec.errors import HithertoError
from hitherto_spec.text import clip, counted, printable

_DECLINED = "it declined"


@dataclass(frozen=True)
class Outcome:
    """`str` of it shows the rule, the case and both answers."""

    case: Case
    status: Literal["passed", "wrong", "errored", "skipped"]
    answer: Any = field(default=None, repr=False)
    reason: str = ""  # why it errored or was skipped

    @property
    def failed(self) -> bool:
        return self.status in ("wrong", "errored")

    @property
    def asked(self) -> bool:
        return self.status != "skipped" and not self.reason.startswith(NOT_ASKED)

    def __str__(self) -> str:
        case = self.case
        rules = f" ({', '.join(case.rules)})" * bool(case.rules)
        heading = printable(f"{self.status.upper()} {case.name}{rules}")
        lines = [clip(case.description, 300)]
        lines += [line for rule in case.rules for line in display.rule_lines(rule)]
        if self.failed and self.asked:
            given = [("got", self.answer)] * (self.status == "wrong")
            lines += ["", *display.lines(case.question, [("expected", case.expected), *given])]
        lines += self.reason.split("\n") if self.reason else []
        return "\n".join([heading, *(f"  {printable(line)}".rstrip() for line in lines)])


@dataclass(frozen=True)
class Conformance:
    name: str
    features: list[str]
    outcomes: list[Outcome] = field(repr=False)
    passed: int
    wrong: int
    errored: int
    skipped: int
    warnings: list[str]

    @property
    def ok(self) -> bool:
        """Whether something was checked, and all of that passed."""
        return self.passed > 0 and not self.wrong and not self.errored

    @property
    def failures(self) -> list[Outcome]:
        """The smallest question first, and last those that were not asked."""
        failed = [outcome for outcome in self.outcomes if outcome.failed]
        return sorted(failed, key=lambda o: (not o.asked, display.size(o.case.question)))

    def __bool__(self) -> bool:
        return self.ok

    def __str__(self) -> str:
        counts = f"{self.passed:,} passed, {self.wrong:,} wrong, {self.errored:,} errored"
        return f"{printable(self.name)}: {counts}, {self.skipped:,} skipped."


def conform(
    implementation: Implementation,
    cases: Iterable[Case] | None = None,
    *,
    timeout: float = DEFAULT_TIMEOUT,
) -> Conformance:
    """Asks the `cases`, or all the built-in ones, and gives `timeout` seconds for each.

    `implementation` is a built-in name, a command line, a list of arguments, or a function from
    a request to its reply. A function runs in this process, and has no timeout.
    """
    return run_suites(implementation, cases, timeout, lambda *_: None)


def run_suites(
    implementation: Implementation, cases: Iterable[Case] | None, timeout: float, progress: Progress
) -> Conformance:
    chosen = suites.cases() if cases is None else list(cases)
    if not chosen:
        raise HithertoError("there are no cases, so nothing would be checked")
    outcomes = []
    with Session(implementation, timeout) as session:
        for done, case in enumerate(chosen):
            progress("case", done, len(chosen))
            outcomes.append(_try(session, case))
    statuses: list[str] = [outcome.status for outcome in outcomes]
    passed, wrong, errored = map(statuses.count, ("passed", "wrong", "errored"))
    skipped, offered = statuses.count("skipped"), sorted(session.features)
    warnings = list(session.warnings)
    if declined := sum(outcome.reason.startswith(_DECLINED) for outcome in outcomes):
        warnings.append(f"{session.name} declined {counted(declined, 'case')} within its features")
    return Conformance(session.name, offered, outcomes, passed, wrong, errored, skipped, warnings)


def _try(session: Session, case: Case) -> Outcome:
    if lacking := case.features - session.features:
        return Outcome(case, "skipped", reason=f"it needs {', '.join(sorted(lacking))}")
    reply = session.ask(case.question)
    if reply.error is not None:
        return Outcome(case, "errored", reason=reply.error)
    if reply.declined is not None:
        return Outcome(case, "skipped", reason=f"{_DECLINED}: {reply.declined}")
    return Outcome(
        case, "passed" if answers.same(reply.answer, case.expected) else "wrong", reply.answer
    )
