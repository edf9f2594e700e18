"""The argument that the checker can give: it has the whole run, and cites its lines."""

from typing import Any, assert_never

from hitherto.guards.argument import Arguer, Grounds, show_value
from hitherto_checker.checking.evaluation import Evaluation
from hitherto_checker.checking.history import History
from hitherto_checker.checking.report import Citation
from hitherto_checker.checking.trace import NONE
from hitherto_spec.guards import syntax
from hitherto_spec.text import clip
from hitherto_spec.values import UNDEFINED


class RunArguer(Arguer[int]):
    def __init__(self, evaluation: Evaluation) -> None:
        super().__init__(evaluation.compiled.plan)
        self._evaluation = evaluation
        self._trace = evaluation.trace
        self._history = History(evaluation)
        self._cited: dict[int, dict[str, Any]] = {}
        self._file = ""

    def explain(self, name: str, event: int) -> tuple[str, tuple[Citation, ...]]:
        trace = self._trace
        self._cited, self._file = {}, trace.file(event)
        reason = self.argue(name, event)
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

    def reading(self, term: syntax.Local | syntax.Remote, at: int) -> str:
        name, point, where = self.term_text(term), at, ""
        if isinstance(term, syntax.Remote):
            point = self._history.latest_known(term.lifeline, at)
            if point == NONE:
                return f"no {term.lifeline} event is known"
            where, term = f" at {self.cite(point)}", term.term
        if isinstance(term, syntax.Label):
            return show_value(name, self._trace.labels[point]) + where
        if not isinstance(term, syntax.Variable):
            assert_never(term)
        value, setter = self._history.value(term.path, point)
        if value is not UNDEFINED:
            self._cited.setdefault(setter, {})[term.path] = value
            where += f", set at {self.cite(setter)}" * (setter != point)
        return show_value(name, value) + where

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
