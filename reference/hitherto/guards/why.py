"""The argument that a monitor can give: it has its present state, and no history."""

from typing import assert_never

from hitherto.guards.argument import Arguer, Grounds, show_value
from hitherto.guards.compiled import Compiled
from hitherto.guards.compiler import follow
from hitherto.guards.state import COUNT, KNOWN, LABEL, TRUTHS, VARIABLES, State
from hitherto_spec.guards import syntax
from hitherto_spec.values import prefixes, spell


class PresentArguer(Arguer[None]):
    def __init__(self, compiled: Compiled, lifeline: str, state: State) -> None:
        super().__init__(compiled.plan)
        self._lifeline = lifeline
        self._slots = compiled.program(lifeline).slots
        self._state = state

    def truth(self, part: int, at: None = None) -> bool:
        return self._state[TRUTHS][self._slots[part]]

    def cite(self, at: None) -> str:
        return f"{self._lifeline} #{self._state[COUNT]}"

    def reading(self, term: syntax.Local | syntax.Remote, at: None) -> str:
        name = self.term_text(term)
        if isinstance(term, syntax.Label):
            return show_value(name, self._state[LABEL])
        if isinstance(term, syntax.Variable):
            choices = [(self.plan.variables[n], keys) for n, keys in prefixes(term.path)]
            return show_value(name, follow(self._state[VARIABLES], choices))
        if isinstance(term, syntax.Remote):
            watch = self.plan.watched[term.lifeline]
            record = self._state[KNOWN][watch.slot]
            if not record[0]:
                return f"no {term.lifeline} event is known"
            value = show_value(name, record[watch.fields[term.term]])
            return f"{value} at {term.lifeline} #{record[0]}"
        assert_never(term)

    def elsewhere(self, lifeline: str, body: int, at: None) -> Grounds[None]:
        if lifeline == self._lifeline:
            return "", [(body, None)]
        watch = self.plan.watched[lifeline]
        record = self._state[KNOWN][watch.slot]
        if not record[0]:
            return f"no {lifeline} event is known", ()
        terms = dict.fromkeys(
            term
            for part in self.plan.local_parts([body], lifeline)
            for term in syntax.readings(self.plan.parts[part].formula)
        )
        carried = [
            show_value(self.term_text(term), record[watch.fields[term]])
            for term in terms
            if not isinstance(term, syntax.Remote) and term in watch.fields
        ]
        # Some of the values, without the rest, would pass for the cause.
        where = ", where " + " and ".join(carried) if 0 < len(carried) == len(terms) <= 4 else ""
        return f"the latest {lifeline} event known is {lifeline} #{record[0]}{where}", ()

    def earlier(self, formula: syntax.Temporal, part: int, at: None) -> Grounds[None]:
        operands = self.plan.parts[part].operands
        truth, first, last = self.truth(part), operands[0], operands[-1]
        body, count = self.quote(last), self._state[COUNT]
        match formula:
            case syntax.Prev() if count == 1:
                return f"this is the first event of {self._lifeline}", ()
            case syntax.Prev():
                return f"{body} was {spell(truth)} at {self._lifeline} #{count - 1}", ()
            case syntax.Historically() if truth:
                return f"{body} has held at every event of {self._lifeline}", ()
            case syntax.Historically():
                if self.truth(last):
                    return f"{body} failed at an earlier event of {self._lifeline}", ()
                return f"{body} fails now", [(last, None)]
            case syntax.Once() | syntax.Seen() | syntax.Since() if truth and self.truth(last):
                return f"{body} holds now", [(last, None)]
            case syntax.Once():
                when = "held at an earlier" if truth else "has held at no"
                return f"{body} {when} event of {self._lifeline}", [(last, None)] * (not truth)
            case syntax.Seen():
                return f"{body} held at {'an' if truth else 'no'} event in the causal past", ()
            case syntax.Since():
                kept = self.quote(first)
                if truth:
                    return f"{body} held earlier, and {kept} at every event after that", ()
                if not self.truth(first):
                    return f"neither {kept} nor {body} holds now", [(first, None), (last, None)]
                return f"{body} has never held, or not since {kept} failed", [(last, None)]
        assert_never(formula)
