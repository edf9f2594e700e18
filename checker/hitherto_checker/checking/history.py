"""Questions about an evaluated trace's past. Many of them together cost one pass."""

from array import array
from collections.abc import Callable, Hashable

from hitherto.guards.admission import json_form
from hitherto_checker.checking.evaluation import Evaluation
from hitherto_checker.checking.trace import NONE, senders_of
from hitherto_spec.values import UNDEFINED, MaybeValue, copy_value, descend, prefixes

_MILESTONE = 16  # a search remembers its answer at every event whose number this divides


class History:
    def __init__(self, evaluation: Evaluation) -> None:
        self._evaluation = evaluation
        self._trace = evaluation.trace
        self._answers: dict[Hashable, dict[int, int]] = {}
        self._witnesses: dict[tuple[int, int], int] = {}
        self._views: dict[str, tuple[array[int], int]] = {}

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
