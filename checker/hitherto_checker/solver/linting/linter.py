"""Asks the probes in rounds, and reports.

A rule that is constant, or that forbids its action outright, would draw findings of every other
kind. So those come first, and such a rule is left out of the later rounds.
"""

import time
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from functools import partial

from hitherto_checker.checking.trace import Progress
from hitherto_checker.solver import answers, assumptions
from hitherto_checker.solver.actions import actions_of
from hitherto_checker.solver.answers import Answer, Outcome
from hitherto_checker.solver.decide import Decision, decide, decide_all
from hitherto_checker.solver.linting import absence, interplay, tense, vacuity
from hitherto_checker.solver.linting.probes import Finding, Probe, Subject
from hitherto_checker.solver.problem import names_used
from hitherto_checker.solver.sieve import Sieve
from hitherto_checker.solver.witness import finished, timed
from hitherto_spec.guards.syntax import Named
from hitherto_spec.text import counted


class Linter:
    def __init__(self, subject: Subject, deadline: float, progress: Progress) -> None:
        self._subject, self._deadline, self._progress = subject, deadline, progress
        self._decisions: dict[Probe, Decision] = {}
        self._open: dict[tuple[str, int], list[Decision]] = {}  # by name and line
        self._outcome = Outcome("hitherto lint", warnings=subject.scope.warnings)
        self._answer = partial(Answer, chat=subject.scope.chat is not None)
        self._sieve = Sieve(subject.source, deadline)

    def outcome(self) -> Outcome:
        with self._sieve:
            self._ask()
        self._outcome.has_finding = bool(self._outcome.answers)
        for (name, line), decisions in self._open.items():
            weakest, checks = (
                min(decisions, key=lambda d: d.bound),
                counted(len(decisions), "check"),
            )
            message = f"{checks} of it stayed open. {answers.undecided(weakest)}"
            self._outcome.answers.append(
                self._answer(
                    name=name, line=line, result="unknown", message=message, bound=weakest.bound
                )
            )
        self._outcome.answers.sort(key=lambda answer: answer.line or 0)
        return self._outcome

    def _ask(self) -> None:
        subject = self._subject
        constancy = list(vacuity.constancy(subject))
        parts = list(vacuity.redundancy(subject))
        self._sift([*parts, *constancy], 1 / 3)
        for probe in self._found(constancy, 1 / 3):
            self._report(probe.finding)
            subject.leave_out([probe.finding.name])
        self._ask_of_actions()
        for finding in dict.fromkeys(
            [*tense.past_comparisons(subject), *tense.stale_windows(subject)]
        ):
            self._report(finding)
        live = self._in_use()
        found = self._found(list(absence.silence(subject)), 1 / 4)
        unheard = {probe.finding.name for probe in found}  # which is a missing value too
        probes = [
            *(p for p in absence.missing_values(subject) if p.finding.name not in unheard),
            *vacuity.equivalence(subject, self._sieve.verdicts),
            *tense.double_counts(subject),
            *(p for p in parts if p.finding.name in live),
        ]
        found += self._found(probes, 1 / 2)
        repeats = {p.finding.name for p in found if p.finding.result == "equivalent"}
        implied = self._found(list(interplay.implied(subject, repeats)), 9 / 10)
        for done, probe in enumerate(found):
            self._report_with_witness(probe, 1 / (len(found) + len(implied) - done))
        for done, probe in enumerate(implied):
            self._report_with_causes(probe, (), 1 / (len(implied) - done))

    def _ask_of_actions(self) -> None:
        subject = self._subject
        actions = actions_of(subject.source, subject.scope)
        probes = {interplay.forbidden(subject, a): a for a in actions if a.banned_by is None}
        for probe in self._found(list(probes), 1 / 2):
            subject.leave_out(self._report_with_causes(probe, probes[probe].invariants, 1 / 4))

    def _in_use(self) -> set[str]:
        """The rules that are still asked about, and the `let`s on which they or a `keep` rest."""
        subject = self._subject
        idle = {n for n, d in subject.source.definitions.items() if d.keyword != "let"}
        idle -= subject.asked.keys()
        in_lines = (f for keep in subject.source.kept.values() for f in vacuity.formulas_in(keep))
        roots = [*map(Named, subject.asked), *in_lines]
        return {name for root in roots for name in names_used(root, subject.bodies)} - idle

    # Asking.

    def _until(self, share: float) -> float:
        """The end of that share of the time that is left."""
        now = time.monotonic()
        return now + (self._deadline - now) * share

    def _sift(self, probes: Iterable[Probe], share: float) -> None:
        groups: dict[str, list[Probe]] = {}
        for probe in probes:
            if probe not in self._decisions:
                groups.setdefault(probe.group, []).append(probe)
        until = self._until(share)
        for done, group in enumerate(groups.values()):
            self._progress("looking at rule", done + 1, len(groups))
            witnesses = self._sieve.witnesses([probe.question for probe in group], until)
            for n, lines in witnesses.items():
                is_shown = group[n].finding_if == "sat"
                trace = timed(finished(lines), group[n].question().world) if is_shown else None
                self._decisions[group[n]] = Decision("sat", trace)

    def _found(self, probes: Sequence[Probe], share: float) -> list[Probe]:
        """Those that make a finding, less any at a site inside that of another."""
        until = self._until(share)
        self._sift(probes, share / 2)
        rest = [probe for probe in probes if probe not in self._decisions]
        decisions = decide_all([probe.question for probe in rest], until, self._progress)
        self._decisions |= zip(rest, decisions, strict=True)
        found: dict[Finding, Probe] = {}
        sites = set()
        for probe in probes:
            (name, line, *_), site, decision = probe.finding, probe.site, self._decisions[probe]
            if any((name, site[:n]) in sites for n in range(1, len(site))):
                continue
            if decision.outcome == "unknown":
                self._open.setdefault((name, line), []).append(decision)
            elif decision.outcome == probe.finding_if:
                found.setdefault(probe.finding, probe)
                sites.add((name, site))
        return list(found.values())

    # Reporting.

    def _report(self, finding: Finding, witness: answers.Witness | None = None) -> None:
        self._outcome.answers.append(self._answer(**finding._asdict(), witness=witness))

    def _report_with_witness(self, probe: Probe, share: float) -> None:
        if probe.finding_if == "unsat":
            self._report(probe.finding)
            return
        source, question = self._subject.source, replace(probe.question(), polish=True)
        lines = decide(question, self._until(share)).witness or self._decisions[probe].witness
        definition = source.definitions.get(name := probe.finding.name)
        self._report(probe.finding, answers.as_decision(lines, definition))
        asked = self._subject.asked if definition is None else {name: definition}
        self._outcome.show(
            f"{name} ({len(self._outcome.answers)})",
            lines,
            answers.bodies_of(source),
            {name: d.at for name, d in asked.items()},
            source.kept,
        )

    def _report_with_causes(self, probe: Probe, likely: Collection[str], share: float) -> list[str]:
        """Gives the invariants that the proof needs, with which the message ends."""
        causes = assumptions.needed(probe.question(), likely, self._until(share))
        ending = assumptions.listed(causes) if causes else "the declarations"
        self._report(probe.finding._replace(message=f"{probe.finding.message} {ending}."))
        return causes
