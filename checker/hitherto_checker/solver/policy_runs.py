"""The values of an unrolling with collections, kept values or time (spec/solver.md, Q24 on)."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import pairwise

from hitherto_checker.smt.policies.events import Event
from hitherto_checker.smt.policies.realizing import Realized, realizations
from hitherto_checker.smt.policies.tables import Memory
from hitherto_checker.smt.policies.values import Values
from hitherto_checker.smt.policies.vocabulary import Vocabulary
from hitherto_checker.smt.smtlib import TRUE, both, every, implies, some
from hitherto_checker.smt.symbolic import Symbol
from hitherto_checker.smt.z3_process import Z3
from hitherto_checker.solver.problem import Problem
from hitherto_checker.solver.unrolling import Slot, Unrolling
from hitherto_checker.solver.witness import Lines
from hitherto_spec.guards import syntax
from hitherto_spec.guards.syntax import Local, Type
from hitherto_spec.values import UNDEFINED, Value, prefixes


class PolicyRuns(Unrolling["PolicySlot"]):
    def __init__(self, problem: Problem, size: int, poll: Callable[[], None], width: int) -> None:
        super().__init__(problem)
        self.values = Values(problem.vocabulary, self.script, width, poll=poll)
        self.names = _variables(problem.vocabulary)
        self._fill(size, PolicySlot, poll)

    @property
    def limited(self) -> bool:
        return self.values.limited

    def preferences(self) -> Sequence[str]:
        return [every([*self._wishes(), *self.values.preferences()]), *self._wishes()[:1], TRUE]

    def _wishes(self) -> list[str]:
        dotted = (v for s in self.slots for name, v in s.variables.items() if "." in name)
        wishes = [every(symbol.is_a("undefined") for symbol in dotted)]
        if self.problem.plan.uses_time:  # one clock for all
            times = ["0.0", *(slot.after.time for slot in self.slots)]
            wishes.append(every(f"(<= {one} {later})" for one, later in pairwise(times)))
        return [wish for wish in wishes if wish != TRUE]

    def attempts(self, z3: Z3, z3_for_strings: Z3, length: Sequence[str] = ()) -> Iterator[Lines]:
        wanted = self._wanted()
        for found in realizations(self.values, z3, z3_for_strings, *wanted, length, self._wishes()):
            yield self._run_of(found)

    def present(self, z3: Z3, z3_for_strings: Z3) -> Iterator[Lines]:
        yield self._run_of(Realized(self.values, z3, z3_for_strings, *self._wanted()))

    def _wanted(self) -> tuple[list[str], list[Symbol]]:
        terms = [*self._order(), *(slot.after.time for slot in self.slots)]
        return terms, [one for s in self.slots for one in (s.label, *s.variables.values())]

    def _run_of(self, found: Realized) -> Lines:
        lines = self._lines(found.model, partial(_contents, found))
        used = (slot for slot in self.slots if found.model[slot.used])
        for line, slot in zip(lines, used, strict=True):
            if self.problem.plan.is_timed(line["lifeline"]):
                line["time"] = found.number(slot.after.time)
        return lines


def _contents(found: Realized, slot: "PolicySlot") -> tuple[object, dict[str, Value]]:
    made = {name: found.value(symbol) for name, symbol in slot.variables.items()}
    return found.value(slot.label), {name: v for name, v in made.items() if v is not UNDEFINED}


def _variables(vocabulary: Vocabulary) -> list[str]:
    """The names that a witness may set.

    A dotted path is a field of its first segment. That loses nothing unless a prefix of it is read
    or has a type, and then a longer prefix may be a variable of its own too (G27).
    """
    read = [term.path for term in vocabulary.terms if isinstance(term, syntax.Variable)]
    typed = (path for path, types in vocabulary.declared.items() if Type("any") not in types)
    bound, names = {*read, *typed}, dict[str, None]()
    for path in read:
        outward = [name for name, _ in reversed(prefixes(path))]
        first = next(n for n, name in enumerate(outward) if name in bound)
        names |= dict.fromkeys([outward[0], *outward[first + 1 :]])
    return list(names)


class PolicySlot(Slot):
    def __init__(self, run: PolicyRuns) -> None:
        super().__init__(run)
        self._values = values = run.values
        is_read = syntax.Label() in values.vocabulary.terms
        self.label = values.variable(syntax.Label()) if is_read else values.literal("")
        self.variables: dict[str, Symbol] = {name: self._variable(name) for name in run.names}
        self._read: dict[Local | syntax.Remote, Symbol] = {syntax.Label(): self.label}
        self._views: dict[str, Memory] = {}
        self.after: Memory = Event(values, self, range(len(run.problem.plan.parts))).after

    def _variable(self, name: str) -> Symbol:
        values = self._values
        symbol = values.unknown()
        was_set = some(both(is_it, s.variables[name].defined) for s, is_it in self.previous.items())
        self._script.require(implies(was_set, symbol.defined))
        for path in values.vocabulary.declared:
            if (keys := dict(prefixes(path)).get(name)) is not None:
                part = values.path(symbol, keys)
                self._script.require(values.is_declared(part, syntax.Variable(path)))
        return symbol

    def read(self, term: Local | syntax.Remote) -> Symbol:
        if term not in self._read:
            values, found = self._values, Values.UNDEFINED
            if isinstance(term, syntax.Remote):
                for slot, is_it in self._latest_on(term.lifeline).items():
                    found = values.choose(is_it, slot.read(term.term), found)
            elif isinstance(term, syntax.Variable):
                parent, _, key = term.path.rpartition(".")
                if "." in term.path:
                    found = values.field(self.read(syntax.Variable(parent)), key)
                if (own := self.variables.get(term.path)) is not None:
                    found = values.choose(own.defined, own, found) if "." in term.path else own
            self._read[term] = found
        return self._read[term]

    def memory(self) -> Memory:
        return self._one_of(self.previous.items())

    def view(self, lifeline: str) -> Memory:
        if lifeline not in self._views:
            latest = self._latest_on(lifeline).items()
            self._views[lifeline] = self._one_of(one for one in latest if one[0] is not self)
        return self._views[lifeline]

    def _one_of(self, choice: Iterable[tuple["PolicySlot", str]]) -> Memory:
        memory = Memory.start(self._values)
        for slot, is_it in choice:
            memory = Memory.choose(self._values, is_it, slot.after, memory)
        return memory

    def time(self) -> str:
        return self._script.fresh("Real")
