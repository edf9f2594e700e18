"""The values of an unrolling that has no collection, kept value or time (spec/solver.md, Q8)."""

from collections.abc import Callable, Container, Iterator, Sequence
from functools import partial
from typing import Any

from hitherto_checker.smt import smtlib
from hitherto_checker.smt.models import Concrete, Refine, Refinement
from hitherto_checker.smt.recurrences import evaluate
from hitherto_checker.smt.smtlib import both, either, every, implies, negate, same, some
from hitherto_checker.smt.symbolic import Encoder, Symbol, identical, undefined
from hitherto_checker.smt.z3_process import Z3
from hitherto_checker.solver.problem import Problem
from hitherto_checker.solver.unrolling import EFFORT, Slot, Unrolling
from hitherto_checker.solver.witness import Lines
from hitherto_spec.guards import syntax
from hitherto_spec.guards.syntax import Local
from hitherto_spec.values import UNDEFINED, Value

_PATIENCE = 1000  # milliseconds for a preference among values
_PLACES = (0, 3, 40)  # the decimal places allowed to numbers, in order of preference


class PlainRuns(Unrolling["PlainSlot"]):
    def __init__(self, problem: Problem, size: int, poll: Callable[[], None]) -> None:
        super().__init__(problem)
        self.encoder = Encoder(problem.domains, self.script)
        self._fill(size, PlainSlot, poll)
        for domain, item, whole, holds in self.encoder.memberships.values():
            self.script.require(same(holds, self.function_of(f"in{domain.number}", item, whole)))

    def function_of(self, name: str, *symbols: Symbol) -> str:
        """A truth that depends on these values alone, so that equal values get equal answers."""
        self.script.functions[name] = f"({' '.join(['Int Real'] * len(symbols))}) Bool"
        return smtlib.apply(name, [f"{symbol.kind} {symbol.number}" for symbol in symbols])

    @property
    def limited(self) -> bool:
        return any(domain.avoided for domain in self.problem.domains.all)

    def preferences(self) -> Sequence[str]:
        return list(self._restrictions())

    def _restrictions(self) -> Iterator[str]:
        domains = self.problem.domains
        held = [(slot, term, symbol) for slot in self.slots for term, symbol in slot.values.items()]
        usual = every(s.is_a("undefined", *sorted(domains.of(t).usual_kinds)) for _, t, s in held)
        scalar = every(negate(symbol.is_a("list", "object")) for _, _, symbol in held)
        lasting = every(slot.stays_set(term, symbol) for slot, term, symbol in held)

        def rounded(places: int) -> str:
            return every(
                either(
                    negate(s.is_a("number")), f"(is_int (* {smtlib.real(10**places)} {s.number}))"
                )
                for _, _, s in held
            )

        # Whole numbers are slow to find, so they come last. Rounding afterwards mostly serves.
        yield from (
            smtlib.both(usual, lasting),
            usual,
            smtlib.both(scalar, lasting),
            lasting,
            smtlib.TRUE,
        )
        for places in _PLACES:
            yield from (smtlib.both(usual, lasting, rounded(places)), rounded(places))

    def attempts(self, z3: Z3, z3_for_strings: Z3, length: Sequence[str] = ()) -> Iterator[Lines]:
        refinement = Refinement()
        for preference in self._restrictions():
            z3.send(f"(push) (assert {preference})")
            # Whole numbers can send Z3 down an endless path that costs it few steps.
            limits = (EFFORT, _PATIENCE) if preference != smtlib.TRUE else ()
            is_sat = z3.check(length, *limits) == "sat"
            options, learned = self._realize(z3, z3_for_strings) if is_sat else ([], Refinement())
            z3.send("(pop)")
            yield from options
            if learned.impossible:
                raise Refine(learned)
            refinement = refinement or learned
        if refinement:
            raise Refine(refinement)

    def present(self, z3: Z3, z3_for_strings: Z3) -> Iterator[Lines]:
        return iter(self._realize(z3, z3_for_strings)[0])

    def _realize(self, z3: Z3, z3_for_strings: Z3) -> tuple[list[Lines], Refinement]:
        domains, memberships = self.problem.domains, self.encoder.memberships.values()
        wanted = self._order()
        wanted += [f for s in self.slots for symbol in s.values.values() for f in symbol.fields]
        wanted += [f for m in memberships for f in (m.holds, *m.item.fields, *m.whole.fields)]
        model = z3.values(wanted)
        used = [slot for slot in self.slots if model[slot.used]]
        symbols = [(domains.of(term), symbol) for s in used for term, symbol in s.values.items()]
        concrete = Concrete(model, symbols, memberships, z3_for_strings)
        dotted = [path for term in domains.terms if "." in (path := getattr(term, "path", ""))]
        declared = set(self.problem.question.world.types)
        wholes = (declared, {*declared, *dotted}, set[str]())[: 3 if dotted else 1]
        options = [self._lines(model, partial(self._contents, concrete, one)) for one in wholes]
        return options, concrete.refinement

    def _contents(
        self, concrete: Concrete, whole: Container[str], slot: "PlainSlot"
    ) -> tuple[object, dict[str, Value]]:
        """A dotted path is set as a field of an object, unless it is among the `whole` names."""
        wanted: dict[str, Any] = {}
        label: object = ""
        for term in sorted(slot.values, key=lambda term: len(getattr(term, "path", ""))):
            value = concrete.value(self.problem.domains.of(term), slot.values[term])
            if isinstance(term, syntax.Label):
                label = value
            elif term.path not in whole:
                _put(wanted, term.path, value, whole)
            elif value is not UNDEFINED:
                wanted[term.path] = value
        return label, wanted


def _put(variables: dict[str, Any], path: str, value: object, whole: Container[str]) -> None:
    *parents, key = path.split(".")
    root = next((n for n in range(len(parents), 0, -1) if ".".join(parents[:n]) in whole), 1)
    for parent in [".".join(parents[:root]), *parents[root:]] if parents else []:
        if value is UNDEFINED and parent in variables:
            return
        inner = variables.get(parent)
        variables[parent] = dict(inner) if isinstance(inner, dict) else {}
        variables = variables[parent]
    if value is not UNDEFINED:
        variables[key] = value


class PlainSlot(Slot):
    def __init__(self, run: PlainRuns) -> None:
        super().__init__(run)
        self._plain = run
        self._remote: dict[syntax.Remote, Symbol] = {}
        self.values = {term: self._value(term) for term in run.problem.domains.terms}
        evaluate(run.problem.plan, range(len(run.problem.plan.parts)), run.encoder, self)

    def _value(self, term: Local) -> Symbol:
        run = self._plain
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

    def read(self, term: Local | syntax.Remote) -> Symbol:
        if not isinstance(term, syntax.Remote):
            return self.values[term]
        if term not in self._remote:
            domain = self._plain.problem.domains.of(term.term)
            latest = self._latest_on(term.lifeline)
            self._remote[term] = symbol = self._plain.encoder.unknown(domain)
            for slot, is_it in latest.items():
                self._script.require(implies(is_it, identical(symbol, slot.values[term.term])))
            self._script.require(either(*latest.values(), identical(symbol, undefined(domain))))
        return self._remote[term]
