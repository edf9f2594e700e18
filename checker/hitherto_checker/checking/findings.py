"""From an evaluation to violations and decisions."""

from array import array
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from heapq import merge

from hitherto.values.encoding import json_form
from hitherto_checker.checking.evaluation import Evaluation
from hitherto_checker.checking.explanation import TraceExplainer
from hitherto_checker.checking.report import Finding, Lazy, Listing, Rule, Verdicts
from hitherto_checker.checking.triggers import times_triggered
from hitherto_checker.readers.source import Warn
from hitherto_spec.errors import BadValue
from hitherto_spec.text import clip, counted
from hitherto_spec.values import copy_value

# A finding's key is one integer, which sorts in reading order. From its high bits to its low:
# the event, the name's place in the file, whether it is a decision, and the recorded result.
_RESULTS = (None, False, True)


class Findings:
    def __init__(self, evaluation: Evaluation, warn: Warn) -> None:
        self._evaluation = evaluation
        self._trace = evaluation.trace
        self._explainer = TraceExplainer(evaluation)
        self._names = list(evaluation.compiled.plan.asked)
        self._places = {name: place for place, name in enumerate(self._names)}
        self._decided, blocked, wrong = array("Q"), array("Q"), array("Q")
        for key, value, recorded in self._decisions(warn):
            self._decided.append(key)
            if recorded not in (None, value):
                wrong.append(key)
            elif not value:
                blocked.append(key)
        violations = array("Q", merge(self._broken_invariants(), wrong))
        lanes = self._trace.lanes
        self.violating_runs = len({lanes[self._parts(key)[0]].run for key in violations})
        self._violations = violations
        self.violations = Listing(violations, self._finding, self._name)
        self.decisions = Lazy(self._decided, self._finding)
        self._blocked = blocked

    def blocked(self, denials: Sequence[tuple[int, Finding]]) -> Listing:
        """The false decisions that are no violations, and `denials`, each before its event."""

        def event_of(key: int) -> int:
            return denials[~key][0] if key < 0 else self._parts(key)[0]

        keys = array("q", merge(range(-1, ~len(denials), -1), self._blocked, key=event_of))
        return Listing(
            keys,
            lambda key: denials[~key][1] if key < 0 else self._finding(key),
            lambda key: denials[~key][1].name if key < 0 else self._name(key),
        )

    def rules(self, not_made: Sequence[Finding]) -> Sequence[Rule]:
        """`not_made` are the calls that were denied. Nothing is counted until a rule is taken."""
        counts = cache(lambda: self._rules(not_made))
        return Lazy(range(len(self._names)), lambda place: counts()[place])

    def _rules(self, not_made: Sequence[Finding]) -> list[Rule]:
        denied = Counter(denial.name for denial in not_made)
        decided = Counter(map(self._name, self._decided))
        triggered = times_triggered(self._evaluation) + decided + denied
        blocked = Counter(map(self._name, self._blocked)) + denied
        violated: dict[str, Counter[str]] = {name: Counter() for name in self._names}  # by run
        for event, name, _, _ in self.bare_violations():
            violated[name][self._trace.lanes[event].run] += 1
        return [
            Rule(
                name=name,
                kind="guard" if definition.keyword == "guard" else "invariant",
                triggered=triggered[name],
                violated=violated[name].total(),
                runs=tuple(violated[name]),
                blocked=blocked[name],
            )
            for name, definition in self._evaluation.compiled.plan.asked.items()
        ]

    def bare_violations(self) -> Iterator[tuple[int, str, bool, bool | None]]:
        """Each one's event, name, whether it is a decision, and recorded result, with no reason."""
        return map(self._parts, self._violations)

    def verdicts(self) -> Sequence[Verdicts]:
        def at(event: int) -> Verdicts:
            lane, index = self._trace.lanes[event], self._trace.indexes[event]
            verdicts = self._evaluation.verdicts(event)
            return Verdicts(run=lane.run, lifeline=lane.lifeline, index=index, verdicts=verdicts)

        return Lazy(range(len(self._trace)), at)

    def differing(self, sequential: Evaluation | None) -> Listing:
        """The decisions that `sequential` answers otherwise, each with its reason for that."""
        if sequential is None:
            return Listing((), self._finding, self._name)
        explainer = TraceExplainer(sequential)

        def differs(key: int) -> bool:
            event, name, _, _ = self._parts(key)
            return self._evaluation.verdicts(event)[name] != sequential.verdicts(event)[name]

        def finding(key: int) -> Finding:
            event, name, _, _ = self._parts(key)
            reason, evidence = explainer.explain(name, event)
            return replace(
                self._finding(key), reason=f"read as one log, {reason}", evidence=evidence
            )

        return Listing(array("Q", filter(differs, self._decided)), finding, self._name)

    def _key(self, event: int, name: str, decision: bool, recorded: bool | None) -> int:
        return event << 24 | self._places[name] << 3 | decision << 2 | _RESULTS.index(recorded)

    def _parts(self, key: int) -> tuple[int, str, bool, bool | None]:
        return key >> 24, self._name(key), bool(key & 4), _RESULTS[key & 3]

    def _name(self, key: int) -> str:
        return self._names[(key & 0xFFFFFF) >> 3]

    def _broken_invariants(self) -> "array[int]":
        keys, compiled, truths = array("Q"), self._evaluation.compiled, self._evaluation.truths
        for event in self._evaluation.unsound:
            for name, slot in compiled.program(
                self._trace.lanes[event].lifeline
            ).invariants.items():
                if not truths[event][slot]:
                    keys.append(self._key(event, name, False, None))
        return keys

    def _decisions(self, warn: Warn) -> Iterator[tuple[int, bool, bool | None]]:
        trace, compiled = self._trace, self._evaluation.compiled
        has_guards = any(d.keyword == "guard" for d in compiled.plan.asked.values())
        unchecked: Counter[str] = Counter()
        for event, (name, recorded) in zip(trace.decided, trace.decisions, strict=True):
            lifeline = trace.lanes[event].lifeline
            slot = compiled.program(lifeline).verdicts.get(name)
            if slot is not None:
                value = bool(self._evaluation.truths[event][slot])
                yield self._key(event, name, True, recorded), value, recorded
            elif has_guards or name in compiled.plan.source.definitions:
                error = compiled.cannot_ask(name, lifeline)
                raise trace.error(event, error.message, error.hint)
            else:
                unchecked[name] += 1
        for name, count in unchecked.most_common(10):
            decisions = counted(count, "decision")
            warn(f"no guard is given, so {decisions} of `{clip(name)}` went unchecked")

    def _finding(self, key: int) -> Finding:
        event, name, decision, recorded = self._parts(key)
        trace = self._trace
        value = self._evaluation.truth(self._evaluation.compiled.plan.names[name], event)
        plain = value and recorded is not False
        reason, evidence = ("", ()) if plain else self._explainer.explain(name, event)
        return Finding(
            name=name,
            kind="decision" if decision else "invariant",
            value=value,
            recorded=recorded,
            run=trace.lanes[event].run,
            lifeline=trace.lanes[event].lifeline,
            index=trace.indexes[event],
            event=trace.labels[event],
            file=trace.file(event),
            line=trace.lines[event],
            time=shown_time(trace.unpack(event)[1]),
            reason=reason,
            evidence=evidence,
        )


def shown_time(time: object) -> object:
    """A time is only shown, so one that is no value is left out, and stops nothing."""
    try:
        return copy_value(time, json_form)
    except BadValue:
        return None
