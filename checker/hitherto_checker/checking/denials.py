"""Calls that were denied: they are no events, and are reported as blocked.

In a transcript, only an answer's text may say that its call was not made, and a tool can write that
text too. So such a conversation is also checked as if those calls ran, and the report says what
they would then violate.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from hitherto.guards.compiled import Compiled
from hitherto_checker.checking.evaluation import causal_order, evaluate
from hitherto_checker.checking.findings import Findings, shown_time
from hitherto_checker.checking.report import Finding
from hitherto_checker.checking.trace import Trace
from hitherto_checker.readers.chat import ClaimedDenial
from hitherto_checker.readers.source import Located, Warn
from hitherto_spec.errors import TraceError
from hitherto_spec.events import Denial, Event
from hitherto_spec.text import clip, counted, printable

_CLAIMED = "Only its answer's text says that this call was not made, and a tool can write that too."


class _Met(NamedTuple):
    denial: Denial
    file: str
    line: int
    before: int  # how many events were read before it


def _ignore(*_: object) -> None:
    pass


class Denials:
    def __init__(self, compiled: Compiled, trace: Trace) -> None:
        self._compiled, self._trace = compiled, trace
        self._met: list[_Met] = []

    def __len__(self) -> int:
        return len(self._met)

    def tap(self, file: str, events: Iterable[Located]) -> Iterator[Located]:
        """Passes on all but the denials."""
        vocabulary = self._trace.vocabulary
        for located in events:
            # The first test is several times quicker, and settles nearly all.
            if type(denial := located[0]) is Event or not isinstance(denial, Denial):
                yield located
                continue
            self._met.append(_Met(denial, file, located[1], len(self._trace)))
            # A tool that was only ever denied is no misspelling in the guards.
            if (words := vocabulary.lifelines.get(denial.lifeline)) and denial.event:
                words.labels.setdefault(denial.event, denial.event)
                vocabulary.keep(words, denial.set or {}, len(self._trace) - 1)

    def findings(self, violations: Findings, warn: Warn) -> list[tuple[int, Finding]]:
        """Each with the number of events that stand before it."""
        claims: dict[str, list[_Met]] = {}
        for met in self._met:
            if isinstance(met.denial, ClaimedDenial):
                claims.setdefault(str(met.denial.run), []).append(met)
        known = violations.bare_violations() if claims else ()
        reported = {_identity(self._trace, event, name) for event, name, _, _ in known}
        verdicts: dict[int, tuple[str, str]] = {}
        for mets in claims.values():
            verdicts |= self._if_made(mets, reported, warn)
        return [(met.before, _finding(met, verdicts.get(id(met.denial)))) for met in self._met]

    def _if_made(
        self, mets: list[_Met], reported: set[object], warn: Warn
    ) -> dict[int, tuple[str, str]]:
        """For each claim of one run, by its `id`: an invariant that it breaks, and a reason."""
        claims = [met.denial for met in mets if isinstance(met.denial, ClaimedDenial)]
        first, trace = mets[0], Trace(self._compiled.plan)
        calls = counted(len(claims), "call")
        caveat = f"{first.file}:{first.line}: run {clip(str(first.denial.run))} has {calls} "
        caveat += "taken as not made on the word of a text that a tool could imitate"
        try:
            trace.add(first.file, claims[0].if_made, _ignore)
            trace.close()
            evaluation = evaluate(self._compiled, trace, causal_order(trace), _ignore)
        except TraceError as error:
            warn(f"{caveat}; if made, the run cannot be checked: {error.message}")
            return {id(claim): ("", _CLAIMED) for claim in claims}
        findings = Findings(evaluation, _ignore)
        broken: dict[int, list[int]] = {}
        hidden: dict[str, None] = {}
        for place, (event, name, _, _) in enumerate(findings.bare_violations()):
            broken.setdefault(event, []).append(place)
            if _identity(trace, event, name) not in reported:
                hidden[name] = None
        if hidden:
            warn(f"{caveat}; if made, it violates {clip(', '.join(hidden), 200)}")
        verdicts = {}
        for claim in claims:
            own = [findings.violations[place] for place in broken.get(claim.place, ())]
            verdict = "If it ran, it is a violation:" if own else "These invariants allow it."
            reason = "\n".join([_CLAIMED, verdict, *(one.reason for one in own)])
            verdicts[id(claim)] = own[0].name if own else "", reason
        return verdicts


def _identity(trace: Trace, event: int, name: str) -> object:
    """Of a violation in a transcript, whichever other calls are taken as made."""
    lane = trace.lanes[event]
    return name, lane.run, lane.lifeline, trace.labels[event], trace.chat_messages[event]


def _finding(met: _Met, verdict: tuple[str, str] | None) -> Finding:
    denial = met.denial
    told = "\n".join(map(printable, clip(denial.reason, 4000).split("\n")))
    name, reason = verdict or (next(iter(denial.denied), ""), told)
    return Finding(
        name=name,
        kind="denial",
        value=False,
        recorded=denial.observed,
        run="" if denial.run is None else str(denial.run),
        lifeline=denial.lifeline,
        index=0,
        event=denial.event or "",
        file=met.file,
        line=met.line,
        time=shown_time(denial.time),
        reason=reason,
        evidence=(),
    )
