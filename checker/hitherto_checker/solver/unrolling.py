"""All runs of up to a given number of events, as one SMT script.

Events fill slots in causal order, and the last slot is the event in question. A shorter run leaves
the first slots empty.
"""

from collections.abc import Callable
from itertools import combinations

from hitherto_checker.smt import smtlib
from hitherto_checker.smt.recurrences import evaluate
from hitherto_checker.smt.smtlib import (
    FALSE,
    TRUE,
    both,
    either,
    every,
    implies,
    negate,
    same,
    some,
)
from hitherto_checker.smt.symbolic import Encoder, Symbol, identical, undefined
from hitherto_checker.solver.problem import Problem
from hitherto_spec.guards import syntax
from hitherto_spec.guards.syntax import Local


def has_one_lane(problem: Problem) -> bool:
    return problem.unnamed is not None and len(problem.named) + problem.unnamed == 1


class Unrolling:
    def __init__(self, problem: Problem, size: int, poll: Callable[[], None]) -> None:
        self.problem = problem
        self.script = smtlib.Script()
        self.encoder = Encoder(problem.domains, self.script)
        self.slots: list[Slot] = []
        for _ in range(size):
            poll()
            self.slots.append(Slot(self))
        last, at = self.slots[-1], problem.question.at
        self.script.require(last.used, last.truths[problem.goal])
        if at is not None:
            self.script.require(last.is_on(at))
        for slot, reaches in last.past.items():  # no other event could matter
            self.script.require(implies(slot.used, reaches))
        for domain, item, whole, holds in self.encoder.memberships.values():
            self.script.require(same(holds, self.function_of(f"in{domain.number}", item, whole)))

    def function_of(self, name: str, *symbols: Symbol) -> str:
        """A truth that depends on these values alone, so that equal values get equal answers."""
        self.script.functions[name] = f"({' '.join(['Int Real'] * len(symbols))}) Bool"
        return smtlib.apply(name, [f"{symbol.kind} {symbol.number}" for symbol in symbols])

    def one_message_an_event(self) -> str:
        touching: dict[Slot, list[str]] = {slot: [] for slot in self.slots}
        for slot in self.slots:
            for sender, message in slot.messages.items():
                touching[slot].append(message)
                touching[sender].append(message)
        return every(
            smtlib.apply("(_ at-most 1)", ends) for ends in touching.values() if len(ends) > 1
        )


class Slot:
    """One event. Its dictionaries are keyed by earlier slots."""

    def __init__(self, run: Unrolling) -> None:
        self._run, self._script = run, run.script
        self.used = self._script.fresh()
        self.lanes: list[str] = [self.used]  # the named lifelines, and then the others
        self.previous: dict[Slot, str] = {}
        self.messages: dict[Slot, str] = {}
        self.past: dict[Slot, str] = {}
        self.truths: dict[int, str] = {}
        self._latest: dict[str, dict[Slot, str]] = {}
        self._remote: dict[syntax.Remote, Symbol] = {}
        self._befores: dict[int, str] = {}
        self._alone = has_one_lane(run.problem)
        if run.slots:
            self._script.require(implies(run.slots[-1].used, self.used))
        if not self._alone:
            self._choose_lane()
            self._link()
        elif run.slots:
            self.previous[run.slots[-1]] = run.slots[-1].used
        self.values = {term: self._value(term) for term in run.problem.domains.terms}
        evaluate(run.problem.plan, range(len(run.problem.plan.parts)), run.encoder, self)
        for part, at in run.problem.held:
            asked = self.used if at is None else self.is_on(at)
            self._script.require(implies(asked, self.truths[part]))

    def _choose_lane(self) -> None:
        problem, earlier = self._run.problem, self._run.slots
        named, most = len(problem.named), len(earlier) + 1
        count = named + (most if problem.unnamed is None else min(problem.unnamed, most))
        self.lanes = [self._script.fresh() for _ in range(count)]
        self._script.require(same(self.used, some(self.lanes)))
        self._script.require(*(negate(both(*pair)) for pair in combinations(self.lanes, 2)))
        for lane in range(named + 1, count):  # unnamed lifelines are alike, so use them in turn
            opened = some(slot.lanes[lane - 1] for slot in earlier if lane <= len(slot.lanes))
            self._script.require(implies(self.lanes[lane], opened))

    def _link(self) -> None:
        script, earlier = self._script, self._run.slots
        causes: dict[Slot, str] = {}
        nearer = FALSE
        for slot in reversed(earlier):
            shares = script.name(some(map(both, slot.lanes, self.lanes)))
            self.previous[slot] = script.name(both(shares, negate(nearer)))
            nearer = script.name(either(nearer, shares))
            indirect = script.name(
                either(shares, *(both(cause, via.past[slot]) for via, cause in causes.items()))
            )
            # A message that tells nothing new changes no verdict.
            self.messages[slot] = message = script.fresh()
            script.require(implies(message, both(slot.used, negate(indirect))))
            causes[slot] = script.name(either(message, self.previous[slot]))
            self.past[slot] = script.name(either(message, indirect))
        if earlier:  # of the orders of concurrent events, keep the one that sorts by lifeline
            last = earlier[-1]
            for lane in range(len(self._run.problem.named)):
                inverted = both(self.lanes[lane], some(last.lanes[lane + 1 :]))
                script.require(implies(inverted, self.past[last]))

    def _value(self, term: Local) -> Symbol:
        run = self._run
        symbol, domain = run.encoder.variable(term), run.problem.domains.of(term)
        for number, passes in enumerate(symbol.passes):
            self._script.require(
                same(passes, run.function_of(f"t{domain.number}_{number}", symbol))
            )
        self._script.require(*(run.encoder.excluded(symbol, domain, s) for s in domain.avoided))
        if isinstance(term, syntax.Variable) and "." not in term.path:
            self._script.require(self.stays_set(term, symbol))
        return symbol

    def stays_set(self, term: Local, symbol: Symbol) -> str:
        was_set = some(both(is_it, s.values[term].defined) for s, is_it in self.previous.items())
        return implies(was_set, symbol.defined)

    def is_first(self) -> str:
        return negate(some(self.previous.values()))

    def is_on(self, lifeline: str) -> str:
        named = self._run.problem.named
        return self.lanes[named.index(lifeline)] if lifeline in named else FALSE

    def before(self, part: int) -> str:
        if part not in self._befores:
            self._befores[part] = self._script.name(_chosen(self.previous, part))
        return self._befores[part]

    def at(self, lifeline: str, part: int) -> str:
        return _chosen(self._latest_on(lifeline), part)

    def heard(self, seen: int) -> str:
        return _chosen(self.previous if self._alone else self.past, seen)

    def read(self, term: Local | syntax.Remote) -> Symbol:
        if not isinstance(term, syntax.Remote):
            return self.values[term]
        if term not in self._remote:
            domain = self._run.problem.domains.of(term.term)
            latest = self._latest_on(term.lifeline)
            self._remote[term] = symbol = self._run.encoder.unknown(domain)
            for slot, is_it in latest.items():
                self._script.require(implies(is_it, identical(symbol, slot.values[term.term])))
            self._script.require(either(*latest.values(), identical(symbol, undefined(domain))))
        return self._remote[term]

    def _latest_on(self, lifeline: str) -> "dict[Slot, str]":
        if lifeline not in self._latest:
            latest, nearer = {}, FALSE
            for slot, reaches in {self: TRUE, **self.past}.items():  # from the newest back
                known = both(reaches, slot.is_on(lifeline))
                latest[slot] = self._script.name(both(known, negate(nearer)))
                nearer = self._script.name(either(nearer, known))
            self._latest[lifeline] = latest
        return self._latest[lifeline]


def _chosen(choice: dict[Slot, str], part: int) -> str:
    return some(both(is_it, slot.truths[part]) for slot, is_it in choice.items())
