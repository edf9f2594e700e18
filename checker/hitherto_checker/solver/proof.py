"""Proving that a formula holds at no event of any run, by thread-modular abstraction.

There is one predicate for each role: the states that its lifelines can reach. A state is the
lifeline's own record, and a whole record for each other lifeline that is viewed. At a step, each
view moves on to any reachable record that monotonicity allows. Every run satisfies these Horn
clauses, as spec/solver.md argues (Q9 to Q12), so a solution that excludes the formula is a proof.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

from hitherto_checker.smt import horn, smtlib
from hitherto_checker.smt.horn import Clause, Predicates
from hitherto_checker.smt.policies.structures import Column
from hitherto_checker.smt.policies.tables import Memory
from hitherto_checker.smt.smtlib import FALSE, TRUE, either, every, implies, negate, same
from hitherto_checker.smt.symbolic import Symbol, is_nonlinear, local
from hitherto_checker.smt.z3_process import Z3
from hitherto_checker.solver.conversations.clauses import Clauses
from hitherto_checker.solver.encodings import (
    Contents,
    Encoding,
    PlainEncoding,
    PolicyEncoding,
    Role,
)
from hitherto_checker.solver.monotonicity import monotonicity
from hitherto_checker.solver.problem import MOST_FOLLOWED, Problem
from hitherto_spec.guards import syntax
from hitherto_spec.guards.syntax import Local
from hitherto_spec.guards.walking import roots, walk

_FEW_HELD = 3
_GLANCE = 1_500_000  # Z3's steps for a proof by the last event alone: under a second


def prove_impossible(problem: Problem, z3: Z3) -> bool:
    """False says nothing: the abstraction may hold events that no run has."""
    for linear in (True, False) if _has_products(problem) else (True,):
        system = (Clauses if problem.question.world.chat else Abstraction)(
            problem, z3.poll, linear=linear
        )
        # Most questions about a policy are settled by its last event alone.
        if not problem.is_plain and horn.needs_no_invariant(
            system.predicates(), list(system.queries()), z3, _GLANCE
        ):
            return True
        # One that is not mostly needs only one short assumption, and many overwhelm Spacer.
        if linear and any(prove_impossible(part, z3) for part in _with_one_assumption(problem)):
            return True
        if horn.solve(system.predicates(), list(system.clauses()), z3) == "sat":
            return True
    return False


def _with_one_assumption(problem: Problem) -> Iterator[Problem]:
    """If it has several: with each of the shortest alone."""
    world = problem.question.world
    if len(world.held) > _FEW_HELD:
        parts = [replace(problem.question, world=replace(world, held=(h,))) for h in world.held]
        parts.sort(key=lambda part: len(list(walk(*roots(part.as_file())))))
        yield from map(Problem, parts[: len(parts) // 2])


def _has_products(problem: Problem) -> bool:
    return any(
        isinstance(term, syntax.Arithmetic)
        and term.operator == "*"
        and not any(isinstance(side, syntax.Literal) for side in (term.left, term.right))
        and (not problem.is_plain or is_nonlinear(term))
        for term in walk(*roots(problem.plan.source))
    )


@dataclass
class Record:
    """One event of a lifeline. Before the first, everything in it is false or undefined."""

    exists: str
    has_previous: str
    truths: dict[int, str]
    is_set: dict[Local, str]
    contents: Contents

    def columns(self) -> list[Column]:
        bits = [self.exists, self.has_previous, *self.truths.values(), *self.is_set.values()]
        return [*((bit, "Bool") for bit in bits), *self.contents.columns]

    def fields(self) -> list[str]:
        return [term for term, _ in self.columns()]


class State(NamedTuple):
    own: Record
    views: dict[str, Record]
    rigid: list[Column]  # the followed keys, which are the same in all the states of a clause

    def columns(self) -> list[Column]:
        records = (self.own, *self.views.values())
        return [*(column for record in records for column in record.columns()), *self.rigid]


class Layout(NamedTuple):
    """What a role evaluates, and so what its records hold."""

    parts: list[int]
    lasting: list[Local]  # variables that stay set once they are
    shown: list[Local]  # terms whose values others read


class Abstraction:
    def __init__(self, problem: Problem, poll: Callable[[], None], *, linear: bool) -> None:
        self.problem, self.plan, self.linear = problem, problem.plan, linear
        self._poll = poll
        self.viewed = problem.named if self.plan.sticky else list(self.plan.watched)
        self.roles: list[Role] = [*problem.named, *[None] * (problem.unnamed != 0)]
        self.layouts = {role: self._layout(role) for role in self.roles}
        self._rising, self._falling = monotonicity(self.plan)
        self.followed = 0
        if any(keep.is_table for keep in self.plan.source.kept.values()):
            self.followed = min(MOST_FOLLOWED, max(map(self._keys_in_question, self._asked())))

    def _asked(self) -> list[Role]:
        return [role for role in self.roles if self.problem.question.at in (None, role)]

    def _keys_in_question(self, role: Role) -> int:
        step = _Step(self, role)
        step.after()
        return step.encoding.keys_under(*self.problem.in_question)

    def encoding(self) -> Encoding:
        """For a new clause."""
        if self.problem.is_plain:
            return PlainEncoding(self.problem, linear=self.linear)
        return PolicyEncoding(self.problem, self.followed, self._poll, linear=self.linear)

    def predicates(self) -> Predicates:
        return {
            f"reach{number}": [sort for _, sort in self.any_state(role, self.encoding()).columns()]
            for number, role in enumerate(self.roles)
        }

    def clauses(self) -> Iterator[Clause]:
        for role in self.roles:
            self._poll()
            start = self.encoding()
            yield Clause(start.script, self.reaches(role, self._state(role, start, blank=True)))
            step = _Step(self, role)
            head = self.reaches(role, step.after())
            yield Clause(step.encoding.finished(), head)
        yield from self.queries()

    def queries(self) -> Iterator[Clause]:
        """That the formula holds at no event in question."""
        for role in self._asked():
            if self.problem.is_plain:
                state = self.reachable(role, encoding := self.encoding())
            else:  # a state does not say which keys its event has read
                step = _Step(self, role)
                state, encoding = step.after(), step.encoding
                encoding.follow(*self.problem.in_question)
            encoding.script.require(state.own.truths[self.problem.goal])
            yield Clause(encoding.finished(), FALSE)

    def reaches(self, role: Role, state: State) -> str:
        return smtlib.apply(f"reach{self.roles.index(role)}", [t for t, _ in state.columns()])

    def reachable(self, role: Role, encoding: Encoding) -> State:
        self._poll()
        state = self.any_state(role, encoding)
        encoding.script.require(self.reaches(role, state))
        return state

    def any_state(self, role: Role, encoding: Encoding) -> State:
        return self._state(role, encoding, blank=False)

    def _state(self, role: Role, encoding: Encoding, *, blank: bool) -> State:
        def bit() -> str:
            return FALSE if blank else encoding.script.fresh()

        def record(of: Role) -> Record:
            parts, lasting, shown = self.layouts[of]
            exists, has_previous = bit(), bit()
            truths, is_set = {part: bit() for part in parts}, {term: bit() for term in lasting}
            contents = encoding.blank(of, shown) if blank else encoding.unknown(of, shown, exists)
            return Record(exists, has_previous, truths, is_set, contents)

        own = record(role)
        return State(own, {n: record(n) for n in self.viewed if n != role}, encoding.rigid())

    def not_after(self, older: Record, newer: Record) -> str:
        """What holds of two records of one lifeline, if `older` is not the later one."""
        strictly = [newer.exists, newer.has_previous]
        strictly += [implies(older.is_set[term], newer.is_set[term]) for term in older.is_set]
        for part, now in newer.truths.items():
            formula, operands = self.plan.parts[part]
            # `prev f` at the newer event is f at an event that is not before the older one.
            for earlier in (part, *operands) if isinstance(formula, syntax.Prev) else (part,):
                if earlier in self._rising:
                    strictly.append(implies(older.truths[earlier], now))
                if earlier in self._falling:
                    strictly.append(implies(now, older.truths[earlier]))
        unchanged = every(map(same, older.fields(), newer.fields()))
        return either(negate(older.exists), unchanged, every(strictly))

    def _layout(self, role: Role) -> Layout:
        parts = self.plan.needed(role)
        fields = self.plan.watched[role].fields if role in self.plan.watched else {}
        shown = [item for item in fields if isinstance(item, Local)]
        read = [
            local(term)
            for part in parts
            for term in syntax.readings(self.plan.parts[part].formula)
            if not isinstance(term, syntax.Remote) or term.lifeline == role
        ]
        terms = dict.fromkeys([*read, *shown])
        lasting = [t for t in terms if isinstance(t, syntax.Variable) and "." not in t.path]
        return Layout(parts, list(lasting), shown)


class _Step:
    """Any one event of a role, from any state that it can reach."""

    def __init__(self, system: Abstraction, role: Role) -> None:
        self.encoding = encoding = system.encoding()
        self.script = encoding.script
        self.truths: dict[int, str] = {}
        self._system, self._role = system, role
        self._values: dict[Local, Symbol] = {}
        self._old = system.reachable(role, encoding)
        known = {name: system.reachable(name, encoding) for name in self._old.views}
        self._views = {name: state.own for name, state in known.items()}
        # For each `seen`, an event of an unnamed lifeline that may be where its body held.
        sticky = system.plan.sticky if None in system.roles else []
        self._unnamed = {seen: system.reachable(None, encoding) for seen in sticky}
        for name, view in self._views.items():
            self.script.require(system.not_after(self._old.views[name], view))
        for state in (*known.values(), *self._unnamed.values()):
            for name, second_hand in state.views.items():
                limit = self._old.own if name == role else self._views[name]
                self.script.require(system.not_after(second_hand, limit))

    def after(self) -> State:
        parts, lasting, shown = self._system.layouts[self._role]
        contents = self.encoding.event(self._role, parts, shown, self)
        held = self._system.problem.held
        self.script.require(*(self.truths[part] for part, at in held if at in (None, self._role)))
        is_set = {term: self.script.name(self.read(term).defined) for term in lasting}
        self.script.require(*(implies(self._old.own.is_set[t], is_set[t]) for t in lasting))
        for unnamed in self._unnamed.values():
            for seen in self._unnamed:
                self.script.require(implies(unnamed.own.truths[seen], self.truths[seen]))
        own = Record(TRUE, self._old.own.exists, self.truths, is_set, contents)
        return State(own, self._views, self._old.rigid)

    def is_first(self) -> str:
        return negate(self._old.own.exists)

    def is_on(self, lifeline: str) -> str:
        return smtlib.truth(lifeline == self._role)

    def before(self, part: int) -> str:
        return self._old.own.truths[part]

    def at(self, lifeline: str, part: int) -> str:
        return (self if lifeline == self._role else self._views[lifeline]).truths[part]

    def heard(self, seen: int) -> str:
        sources = [self.before(seen), *(view.truths[seen] for view in self._views.values())]
        if seen in self._unnamed:
            (body,) = self._system.plan.parts[seen].operands
            sources.append(self._unnamed[seen].own.truths[body])
        return either(*sources)

    def read(self, term: Local | syntax.Remote) -> Symbol:
        if isinstance(term, syntax.Remote) and term.lifeline != self._role:
            return self._views[term.lifeline].contents.values[term.term]
        if local(term) not in self._values:
            self._values[local(term)] = self.encoding.variable(local(term))
        return self._values[local(term)]

    def memory(self) -> Memory:
        return self._old.own.contents.memory

    def view(self, lifeline: str) -> Memory:
        return self._views[lifeline].contents.memory

    def time(self) -> str:
        return self.script.fresh("Real")
