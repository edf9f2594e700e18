"""The values in one Horn clause, in each of the two encodings."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple, Protocol, TypeAlias

from hitherto_checker.smt import recurrences, smtlib
from hitherto_checker.smt.policies.events import Event, Surroundings
from hitherto_checker.smt.policies.structures import Column
from hitherto_checker.smt.policies.tables import Memory
from hitherto_checker.smt.policies.values import Values
from hitherto_checker.smt.symbolic import Encoder, Symbol, undefined
from hitherto_checker.solver.problem import Problem
from hitherto_spec.guards.syntax import Local

Role: TypeAlias = str | None  # a named lifeline, or None for any other


class Contents(NamedTuple):
    """What a record holds besides truths."""

    values: Mapping[Local, Symbol]  # those that others read
    memory: Memory
    columns: list[Column]  # as much of both as a predicate carries


class Encoding(Protocol):
    script: smtlib.Script

    def variable(self, term: Local) -> Symbol: ...

    def blank(self, role: Role, shown: Sequence[Local]) -> Contents: ...

    def unknown(self, role: Role, shown: Sequence[Local], exists: str) -> Contents: ...

    def event(
        self, role: Role, parts: Sequence[int], shown: Sequence[Local], around: Surroundings
    ) -> Contents:
        """Evaluates the clause's one event."""

    def rigid(self) -> list[Column]: ...

    def keys_under(self, *parts: int) -> int: ...

    def follow(self, *parts: int) -> None: ...

    def finished(self) -> smtlib.Script: ...


class PlainEncoding:
    def __init__(self, problem: Problem, *, linear: bool) -> None:
        self.script = smtlib.Script()
        self._problem, self._encoder = problem, Encoder(problem.domains, self.script, linear=linear)

    def variable(self, term: Local) -> Symbol:
        return self._encoder.variable(term)

    def blank(self, role: Role, shown: Sequence[Local]) -> Contents:
        return self._contents({term: undefined(self._problem.domains.of(term)) for term in shown})

    def unknown(self, role: Role, shown: Sequence[Local], exists: str) -> Contents:
        return self._contents(
            {t: self._encoder.unknown(self._problem.domains.of(t)) for t in shown}
        )

    def event(
        self, role: Role, parts: Sequence[int], shown: Sequence[Local], around: Surroundings
    ) -> Contents:
        recurrences.evaluate(self._problem.plan, parts, self._encoder, around)
        return self._contents({term: around.read(term) for term in shown})

    def _contents(self, values: Mapping[Local, Symbol]) -> Contents:
        columns = []
        for term, (kind, number, passes) in values.items():
            sort = "Int" if self._problem.domains.of(term).whole else "Real"
            columns += [(kind, "Int"), (number, sort), *((bit, "Bool") for bit in passes)]
        return Contents(values, Memory(smtlib.FALSE, "0.0"), columns)

    def rigid(self) -> list[Column]:
        return []

    def keys_under(self, *parts: int) -> int:
        return 0

    def follow(self, *parts: int) -> None:
        """There is no table."""

    def finished(self) -> smtlib.Script:
        return self.script


class PolicyEncoding:
    _event: Event

    def __init__(
        self, problem: Problem, followed: int, poll: Callable[[], None], *, linear: bool
    ) -> None:
        self.script = smtlib.Script()
        self._values = Values(
            problem.vocabulary, self.script, None, followed, linear=linear, poll=poll
        )

    def variable(self, term: Local) -> Symbol:
        return self._values.variable(term)

    def blank(self, role: Role, shown: Sequence[Local]) -> Contents:
        return self._contents(
            role, dict.fromkeys(shown, Values.UNDEFINED), Memory.start(self._values)
        )

    def unknown(self, role: Role, shown: Sequence[Local], exists: str) -> Contents:
        values = self._values
        memory = replace(Memory.unknown(values, role), started=exists)
        return self._contents(
            role, {t: values.only(exists, values.variable(t)) for t in shown}, memory
        )

    def event(
        self, role: Role, parts: Sequence[int], shown: Sequence[Local], around: Surroundings
    ) -> Contents:
        self._event = Event(self._values, around, parts)
        return self._contents(role, {term: around.read(term) for term in shown}, self._event.after)

    def _contents(self, role: Role, shown: Mapping[Local, Symbol], memory: Memory) -> Contents:
        columns = [one for term, s in shown.items() for one in self._values.columns(s, term)]
        return Contents(shown, memory, [*columns, *memory.columns(self._values, role)])

    def rigid(self) -> list[Column]:
        return self._values.followed_columns()

    def keys_under(self, *parts: int) -> int:
        return len(self._event.keys_under(*parts))

    def follow(self, *parts: int) -> None:
        self._event.follow(*parts)

    def finished(self) -> smtlib.Script:
        self._values.settle()
        return self.script
