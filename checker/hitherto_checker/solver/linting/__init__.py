"""`lint`: guards that are probably not what their author meant.

Most checks are probes: one satisfiability question, and the outcome that makes it a finding.

    linter     the order of the checks, and what is reported
    probes     what the checks share
    vacuity    constant and equivalent rules, and idle parts
    absence    rules that pass for lack of news, or of a value
    interplay  what the invariants come to together
    tense      reading the wrong moment
"""

from hitherto import Guards
from hitherto_checker.checking.trace import Progress
from hitherto_checker.smt.deadlines import deadline_after
from hitherto_checker.solver import answers
from hitherto_checker.solver.answers import DEFAULT_TIMEOUT, Answer, Outcome, Path
from hitherto_checker.solver.linting.linter import Linter
from hitherto_checker.solver.linting.probes import Subject
from hitherto_checker.solver.scope import scope_of


def lint(
    guards: Guards | Path,
    *,
    chat: bool | None = None,
    tools: Path | None = None,
    timeout: float = DEFAULT_TIMEOUT,
    html: Path | None = None,
) -> list[Answer]:
    """The findings, in the order of their lines, and `unknown` for what stayed open."""
    answers.refuse_overwriting(html, [guards, tools])
    return run_lint(guards, timeout, lambda *_: None, chat, tools).finish(html)


def run_lint(
    guards: Guards | Path, timeout: float, progress: Progress, chat: bool | None, tools: Path | None
) -> Outcome:
    deadline = deadline_after(timeout)
    source = answers.source_of(guards)
    asked = answers.asked_in(source, guards)
    scope = scope_of([source], chat=chat, tools=tools, files=[answers.file_of(guards)])
    return Linter(Subject(source, asked, scope), deadline, progress).outcome()
