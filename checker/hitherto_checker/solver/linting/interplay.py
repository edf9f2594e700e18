"""What the invariants come to together: an action that they forbid, and one that others imply."""

from collections.abc import Collection, Iterator, Sequence
from functools import partial

from hitherto_checker.solver.actions import Action
from hitherto_checker.solver.linting.probes import Finding, Probe, Subject, about
from hitherto_checker.solver.problem import Held, Question
from hitherto_spec.chat import ASSISTANT
from hitherto_spec.guards.syntax import Named, Not

# Each message is ended by the invariants that the proof needs.


def forbidden(subject: Subject, action: Action) -> Probe:
    where = f" at {action.at}" if action.at and subject.scope.chat is None else ""
    message = f"It happens{where} in no {subject.scope.noun} that obeys"
    question = partial(subject.question, action.formula, action.at, subject.invariants)
    return Probe(Finding(action.name, action.line, "never-allowed", message), question, "unsat")


def implied(subject: Subject, excused: Collection[str]) -> Iterator[Probe]:
    """The `excused` have a finding that says more. They are neither asked about nor assumed."""
    rules = [one for one in subject.invariants if one.name not in excused]
    for rule in rules if len(rules) > 1 else ():
        finding = about(subject.asked[rule.name], "implied", "It adds nothing to")
        others = [other for other in rules if other != rule]
        yield Probe(finding, partial(_broken_alone, subject, rule, others), "unsat")


def _broken_alone(subject: Subject, rule: Held, others: Sequence[Held]) -> Question:
    """A rule that denies calls is not made needless by one that can only report a violation."""
    question = subject.question(Not(Named(rule.name)), rule.at, others)
    return subject.by_denial(question) if rule.at in (None, ASSISTANT) else question
