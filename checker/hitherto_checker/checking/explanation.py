"""Explanations from a whole trace, which cite its lines.

`History` finds the event that settles a temporal operator, or that set a variable. It remembers
its answers, so that many questions together cost one pass. `TraceExplainer` puts them into words.
"""

from array import array
from collections.abc import Callable, Hashable
from functools import cached_property
from typing import Any, assert_never

from hitherto.guards.clock import is_recent
from hitherto.guards.explanation import Explainer, Grounds
from hitherto.guards.facts import show_age, show_value
from hitherto.guards.state import State
from hitherto.values.encoding import json_form
from hitherto_checker.checking.evaluation import Evaluation
from hitherto_checker.checking.replay import Replay
from hitherto_checker.checking.report import Citation
from hitherto_checker.checking.trace import NONE, Lane, senders_of
from hitherto_spec.guards import syntax
from hitherto_spec.guards.printer import show_duration
from hitherto_spec.text import clip
from hitherto_spec.values import UNDEFINED, MaybeValue, copy_value, descend, prefixes

_MILESTONE = 16  # a search remembers its answer at every event whose number this divides


class History:
    def __init__(self, evaluation: Evaluation) -> None:
        self._evaluation = evaluation
        self._trace = evaluation.trace
        self._answers: dict[Hashable, dict[int, int]] = {}
        self._witnesses: dict[tuple[int, int], int] = {}
        self._views: dict[str, tuple[array[int], int]] = {}
        self._lanes: dict[Lane, array[int]] = {}

    def numbered(self, number: int, lane: Lane) -> int:
        """The event that has this number on its lifeline."""
        if lane not in self._lanes:
            latest_first = self._lanes[lane] = array("I", [lane.last])
            while (event := self._trace.previous[latest_first[-1]]) != NONE:
                latest_first.append(event)
        return self._lanes[lane][-number]

    def latest_known(self, lifeline: str, event: int) -> int:
        """The last event of `lifeline` in the causal past of `event`, or NONE."""
        trace, (events, senders) = self._trace, self._evaluation.order
        unknown = NONE - 1
        view, done = self._views.get(lifeline) or (array("i", [unknown]) * len(trace), 0)
        while view[event] == unknown:
            current = events[done]
            done += 1
            if trace.lanes[current].lifeline == lifeline:
                view[current] = current
                continue
            before = trace.previous[current]
            # A lifeline's events are read in order, so the later one has the higher number.
            best = NONE if before == NONE else view[before]
            if (received := senders[current]) is not None:
                for sender in senders_of(received):
                    best = max(best, view[sender])
            view[current] = best
        self._views[lifeline] = view, done
        return view[event]

    def last_with(self, part: int, truth: bool, event: int) -> int:
        """The last event up to `event`, on its lifeline, at which `part` has this truth."""
        program = self._evaluation.compiled.program(self._trace.lanes[event].lifeline)
        truths, slot = self._evaluation.truths, program.slots[part]
        return self._search((part, truth), event, lambda e: truths[e][slot] == truth)

    def value(self, path: str, event: int) -> tuple[MaybeValue, int]:
        """What `path` is at `event`, and the event that set it."""
        for name, keys in prefixes(path):
            if (setter := self._setter(name, event)) != NONE:
                given = (self._trace.unpack(setter)[0] or {})[name]
                return descend(copy_value(given, json_form), keys), setter
        return UNDEFINED, NONE

    def witness(self, seen: int, event: int) -> int:
        """An event in the causal past at which the body of `seen`, which holds here, holds."""
        evaluation = self._evaluation
        (body,) = evaluation.compiled.plan.parts[seen].operands

        def learnt_here(e: int) -> bool:
            before = self._trace.previous[e]
            return before == NONE or not evaluation.truth(seen, before)

        relays = []  # remembered, since news may have come by a chain of thousands of lifelines
        while (local := self.last_with(body, True, event)) == NONE:
            arrival = self._search(seen, event, learnt_here)
            if (seen, arrival) in self._witnesses:
                local = self._witnesses[seen, arrival]
                break
            relays.append((seen, arrival))
            senders = senders_of(evaluation.order.senders[arrival])
            event = next(sender for sender in senders if evaluation.truth(seen, sender))
        self._witnesses.update(dict.fromkeys(relays, local))
        return local

    def _setter(self, name: str, event: int) -> int:
        if name not in self._trace.lanes[event].words.variables:
            return NONE
        return self._search(name, event, lambda e: name in (self._trace.unpack(e)[0] or ()))

    def _search(self, question: Hashable, event: int, test: Callable[[int], bool]) -> int:
        answers, passed = self._answers.setdefault(question, {}), []
        while event != NONE and not test(event):
            if not self._trace.indexes[event] % _MILESTONE:
                if event in answers:
                    event = answers[event]
                    break
                passed.append(event)
            event = self._trace.previous[event]
        answers.update(dict.fromkeys(passed, event))
        return event


class TraceExplainer(Explainer[int]):
    def __init__(self, evaluation: Evaluation) -> None:
        super().__init__(evaluation.compiled)
        self._evaluation = evaluation
        self._trace = evaluation.trace
        self._history = History(evaluation)
        self._cited: dict[int, dict[str, Any]] = {}
        self._file = ""

    def explain(self, name: str, event: int) -> tuple[str, tuple[Citation, ...]]:
        trace = self._trace
        self._cited, self._file = {}, trace.file(event)
        reason = self.explanation_of(name, event)
        return reason, tuple(
            Citation(
                lifeline=trace.lanes[e].lifeline,
                index=trace.indexes[e],
                event=trace.labels[e],
                file=trace.file(e),
                line=trace.lines[e],
                values=values,
            )
            for e, values in self._cited.items()
        )

    def truth(self, part: int, at: int) -> bool:
        return self._evaluation.truth(part, at)

    def cite(self, at: int) -> str:
        trace = self._trace
        self._cited.setdefault(at, {})
        place = f"line {trace.lines[at]}" if trace.file(at) == self._file else trace.place(at)
        if trace.chat_messages[at]:
            place += f", message {trace.chat_messages[at]}"
        elif at in trace.span_ids:
            place += f", span {clip(trace.span_ids[at])}"
        return f"{trace.name(at)} ({place})"

    @cached_property
    def _replay(self) -> Replay:
        return Replay(self._evaluation)

    def state(self, at: int) -> tuple[str, State]:
        return self._trace.lanes[at].lifeline, self._replay.state(at)

    def latest(self, lifeline: str, at: int) -> tuple[str, int] | None:
        event = self._history.latest_known(lifeline, at)
        return None if event == NONE else (self.cite(event), event)

    def numbered(self, number: int, at: int) -> tuple[str, int]:
        event = self._history.numbered(number, self._trace.lanes[at])
        return self.cite(event), event

    def before(self, at: int) -> int | None:
        return None if (event := self._trace.previous[at]) == NONE else event

    def reading(self, term: syntax.Local | syntax.Remote, at: int) -> str:
        if isinstance(term, syntax.Remote) and self.latest(term.lifeline, at) is None:
            return f"no {term.lifeline} event is known"
        value, origin = self._read(term, at)
        return show_value(self.term_text(term), value) + origin

    def origin(self, term: syntax.Local | syntax.Remote, at: int) -> str:
        return self._read(term, at)[1]

    def _read(self, term: syntax.Local | syntax.Remote, at: int) -> tuple[MaybeValue, str]:
        point, where = at, ""
        if isinstance(term, syntax.Remote):
            point = self._history.latest_known(term.lifeline, at)
            where, term = f" at {self.cite(point)}", term.term
        if isinstance(term, syntax.Label):
            return self._trace.labels[point], where
        if not isinstance(term, syntax.Variable):
            assert_never(term)
        value, setter = self._history.value(term.path, point)
        if value is not UNDEFINED:
            self._cited.setdefault(setter, {})[term.path] = value
            where += f", set at {self.cite(setter)}" * (setter != point)
        return value, where

    def elsewhere(self, lifeline: str, body: int, at: int) -> Grounds[int]:
        latest = self._history.latest_known(lifeline, at)
        if latest == NONE:
            return f"no {lifeline} event is known", ()
        remark = f"the latest {lifeline} event known is {self.cite(latest)}" * (latest != at)
        return remark, [(body, latest)]

    def earlier(self, formula: syntax.Temporal, part: int, at: int) -> Grounds[int]:
        operands = self.plan.parts[part].operands
        body, truth = operands[-1], self.truth(part, at)
        lifeline, quoted = self._trace.lanes[at].lifeline, self.quote(body)
        match formula:
            case syntax.Prev():
                before = self._trace.previous[at]
                if before == NONE:
                    return f"this is the first event of {lifeline}", ()
                return f"the event before is {self.cite(before)}", [(body, before)]
            case syntax.Seen():
                if not truth:
                    return f"{quoted} holds at no event in the causal past", ()
                found = self._history.witness(part, at)
                return f"{quoted} held at {self.cite(found)}, in the causal past", [(body, found)]
            case syntax.Historically():
                if truth:
                    return f"{quoted} has held at every event of {lifeline}", ()
                lapse = self._history.last_with(body, False, at)
                return f"{quoted} failed at {self.cite(lapse)}", [(body, lapse)]
            case syntax.OnceWithin() | syntax.HistoricallyWithin() | syntax.SinceWithin():
                return self._window(formula, part, at)
            case syntax.Once() | syntax.Since():
                start = self._history.last_with(body, True, at)
                if start == NONE:
                    return f"{quoted} has held at no event of {lifeline}", [(body, at)]
                if isinstance(formula, syntax.Once):
                    return f"{quoted} held at {self.cite(start)}", [(body, start)]
                return self._since(part, start, at)
        assert_never(formula)

    def _since(self, part: int, start: int, at: int) -> Grounds[int]:
        """The grounds for `left since right`, where `right` last held at `start`."""
        left, right = self.plan.parts[part].operands
        held, kept = f"{self.quote(right)} last held at {self.cite(start)}", self.quote(left)
        if self.truth(part, at):
            return held + f", and {kept} has held ever after" * (start != at), [(right, start)]
        lapse = self._history.last_with(left, False, at)
        return f"{held}, and later {kept} failed at {self.cite(lapse)}", [(left, lapse)]

    def _window(self, formula: syntax.Windowed, part: int, at: int) -> Grounds[int]:
        first, last = (self.plan.parts[part].operands[n] for n in (0, -1))
        truth, body, span = self.truth(part, at), self.quote(last), show_duration(formula.seconds)
        lifeline, is_lapse = (
            self._trace.lanes[at].lifeline,
            isinstance(formula, syntax.HistoricallyWithin),
        )
        if is_lapse and truth:
            return f"{body} has held at every event of {lifeline} in the last {span}", ()
        found = self._history.last_with(last, not is_lapse, at)
        if found == NONE:
            return f"{body} has held at no event of {lifeline}", [(last, at)]
        then, now = self.now(found), self.now(at)
        remark = f"{body} {'failed' if is_lapse else 'last held'} at {self.cite(found)}"
        remark += f", {show_age(then, now)} ago" * (found != at)
        if not is_recent(then, now, formula.seconds):
            return f"{remark}, which is more than {span}", ()
        if is_lapse or isinstance(formula, syntax.OnceWithin):
            return remark, [(last, found)]
        if truth:
            ever_after = f", and {self.quote(first)} has held ever after" * (found != at)
            return remark + ever_after, [(last, found)]
        lapse = self._history.last_with(first, False, at)
        return f"{remark}, and later {self.quote(first)} failed at {self.cite(lapse)}", [
            (first, lapse)
        ]
