"""Symbolic execution of a workflow, from its start or from a loop's head to the next heads.

All paths of such a loop-free block become one formula, merged after each `if` (large-block
encoding). The search chains blocks, and the proof makes a Horn clause of each exit.
"""

from collections import defaultdict
from typing import NamedTuple, TypeAlias, assert_never

from hitherto_checker.smt import smtlib
from hitherto_checker.smt.policies.events import Event
from hitherto_checker.smt.smtlib import FALSE, TRUE
from hitherto_checker.smt.symbolic import Symbol
from hitherto_checker.workflows.verifier.evaluation import Evaluation
from hitherto_checker.workflows.verifier.expressions import Term
from hitherto_checker.workflows.verifier.model import Model
from hitherto_checker.workflows.verifier.monitors import Monitor, State, merged, variables_of
from hitherto_checker.workflows.verifier.symbols import Symbols
from hitherto_checker.workflows.verifier.typed import Typed
from hitherto_spec.workflows.tree import Act, Block, If, Send, While

Head: TypeAlias = While | None  # None is the start


class Way(NamedTuple):
    """A test, taken or not."""

    statement: If | While
    taken: bool


Goal: TypeAlias = str | Way  # an invariant, to be broken; or a way, to be gone


class Result(NamedTuple):
    """What an action gives, if `when` holds. `act` is None for the arguments."""

    when: str
    act: Act | None
    values: dict[str, Symbol]


class Exit(NamedTuple):
    head: While
    when: str
    clean: str
    state: State


def continuations(
    block: Block, rest: Block = (), outer: Head = None
) -> dict[While, tuple[Block, Head]]:
    """For each loop: what follows it, up to the end or to the head of the loop around it."""
    found: dict[While, tuple[Block, Head]] = {}
    for place, statement in enumerate(block):
        if isinstance(statement, While):
            found[statement] = (block[place + 1 :] + rest, outer)
            found |= continuations(statement.body, (), statement)
        elif isinstance(statement, If):
            for branch in (statement.then, statement.otherwise):
                found |= continuations(branch, block[place + 1 :] + rest, outer)
        elif not isinstance(statement, Act | Send):
            assert_never(statement)
    return found


class LoopFreeBlock:
    """A proof may use only `when`. A witness must also be `clean`: no earlier event has failed.

    A failure does not stop lifelines that never hear of it, so it cannot be assumed away. But one
    whose expression raises has no more events, and nor has one that then waits for it.
    """

    def __init__(
        self, model: Model, symbols: Symbols, typed: Typed, when: str = TRUE, clean: str = TRUE
    ) -> None:
        self.exits: list[Exit] = []
        self.goals: dict[Goal, list[tuple[str, str]]] = defaultdict(list)  # when, and clean
        self.results: list[Result] = []
        self.events = 0  # on all its paths together
        self.decisions: list[tuple[str, str]] = []  # when, and the guard's value
        self.times: list[tuple[str, str, str]] = []  # when, a lifeline, and its clock's reading
        self._model, self._symbols, self._typed, self._name = model, symbols, typed, symbols.name
        self._when, self._clean = when, clean
        self._state: State = {}
        self._keys: list[Symbol] = []

    def run(
        self, head: Head, state: State, after: dict[While, tuple[Block, Head]]
    ) -> "LoopFreeBlock":
        program, self._state = self._model.program, dict(state)
        if head is None:
            values = {
                name: self._typed.any(shape, name)
                for name, shape in self._model.inference.parameters.items()
                if name in self._model.names
            }
            self.results.append(Result(self._when, None, values))
            self._event(program.start, values)
            self._block(program.body)
            return self
        taken, when, state = self._test(head), self._when, self._state
        rest, outer = after[head]
        self._branch(state, smtlib.both(when, taken), head, head.told, head.body, head)
        self._branch(
            state, smtlib.both(when, smtlib.negate(taken)), head, head.told_at_exit, rest, outer
        )
        return self

    def _branch(
        self,
        state: State,
        when: str,
        statement: If | While,
        told: tuple[str, ...],
        block: Block,
        then_to: Head = None,
    ) -> None:
        self._state, self._when = dict(state), self._name(when)
        for other in told if self._when != FALSE else ():
            self._message(statement.test.owner, other, {}, is_control=True)
        self._block(block)
        if then_to is not None:
            self._leave(then_to)

    def _leave(self, head: While) -> None:
        if self._when != FALSE:
            self.exits.append(Exit(head, self._when, self._clean, self._state))
        self._when = FALSE

    def _block(self, block: Block) -> None:
        for statement in block:
            if self._when == FALSE:
                return
            if isinstance(statement, Act):
                self._act(statement)
            elif isinstance(statement, Send):
                self._message(statement.sender, statement.receiver, self._model.received[statement])
            elif isinstance(statement, If):
                self._if(statement)
            elif isinstance(statement, While):
                self._leave(statement)
            else:
                assert_never(statement)

    def _if(self, statement: If) -> None:
        taken, when, state, exits = self._test(statement), self._when, self._state, len(self.exits)
        self._branch(state, smtlib.both(when, taken), statement, statement.told, statement.then)
        when_then, then = self._when, self._state
        skipped = smtlib.both(when, smtlib.negate(taken))
        self._branch(state, skipped, statement, statement.told, statement.otherwise)
        if when_then != FALSE:
            self._state = merged(
                self._symbols, TRUE if self._when == FALSE else taken, then, self._state
            )
        if len(self.exits) > exits:
            when = self._name(smtlib.either(when_then, self._when))
        self._when = when

    def _test(self, statement: If | While) -> str:
        test, followed = statement.test, TRUE
        if isinstance(test.asks, str):
            answer, followed = self._verdict(*self._event(test.owner, {}), test.asks)
            self.decisions.append((self._when, answer))
        else:
            value = self._value(test.owner, self._model.conditions[test])
            self._stop_unless(test.owner, value.is_a("boolean"))
            answer = self._symbols.truth(value)
            self._event(test.owner, {})
        taken = self._name(smtlib.negate(answer) if test.negated else answer)
        self._reach(test.owner, Way(statement, True), smtlib.both(taken, followed))
        self._reach(test.owner, Way(statement, False), smtlib.both(smtlib.negate(taken), followed))
        return taken

    def _act(self, act: Act) -> None:
        values = {}
        for name, term in self._model.values[act].items():
            if term.operator == "any" and act.is_action:
                values[name] = self._typed.any(term.detail, name)
                continue
            values[name] = self._value(act.lifeline, term, name)
            if (declared := self._model.program.guards.variables.get(name)) is not None:
                self._need(self._symbols.values.fits(values[name], declared))
        if act.is_action:
            self.results.append(Result(self._when, act, values))
        self._event(act.lifeline, values, act.label)

    def _message(
        self, sender: str, receiver: str, terms: dict[str, Term], *, is_control: bool = False
    ) -> None:
        self._event(sender, {}, reads_clock=not is_control)
        values = {name: self._value(sender, term, name) for name, term in terms.items()}
        self._stop_unless(receiver, self._is_going(sender))
        self._event(receiver, values, "", sender)

    def _event(
        self,
        lifeline: str,
        values: dict[str, Symbol],
        label: str = "",
        sender: str | None = None,
        *,
        reads_clock: bool = True,
    ) -> tuple[Monitor, Event]:
        self.events += 1
        for name, value in values.items():
            self._state["variable", lifeline, name] = value
        monitor = Monitor(self._model, self._symbols, self._state, lifeline, label, sender)
        time = monitor.memory().time
        if reads_clock and lifeline in self._model.definition.timed:
            time = self._symbols.circuit.fresh("Real")
            self.times.append((self._when, lifeline, time))
        event, self._state = monitor.step(time)
        for name, definition in self._model.plan.asked.items():
            if definition.keyword == "invariant" and definition.is_asked_on(lifeline):
                holds, followed = self._verdict(monitor, event, name)
                self._reach(lifeline, name, smtlib.both(smtlib.negate(holds), followed))
        return monitor, event

    def _verdict(self, monitor: Monitor, event: Event, name: str) -> tuple[str, str]:
        """A definition's truth, and that the keys which a proof follows are those that it reads.

        The followed keys are arbitrary, and nothing depends on them. So a run that reaches a goal
        also does so with these, although it may not with the same ones at any other event (W41).
        """
        values, part = self._symbols.values, self._model.plan.names[name]
        keys = [*event.keys_under(part), *self._keys] if values.followed else []
        if self._model.plan.asked[name].keyword == "guard":
            self._keys = keys  # what a guard has found at a key may be why a goal is not reached
        pairs = zip(values.followed, dict.fromkeys(keys), strict=False)
        same = (smtlib.implies(key.defined, values.equal(one, key)) for one, key in pairs)
        return monitor.truths[part], smtlib.every(same)

    def _is_going(self, lifeline: str) -> str:
        going = self._state["going", lifeline]
        assert isinstance(going, str)
        return going

    def _stop_unless(self, lifeline: str, condition: str) -> None:
        self._need(condition)
        self._state["going", lifeline] = self._name(
            smtlib.both(self._is_going(lifeline), condition)
        )

    def _reach(self, lifeline: str, goal: Goal, condition: str) -> None:
        if (when := smtlib.both(self._when, self._is_going(lifeline), condition)) != FALSE:
            self.goals[goal].append((when, self._clean))

    def _need(self, condition: str) -> None:
        self._clean = self._name(smtlib.both(self._clean, smtlib.implies(self._when, condition)))

    def _value(self, lifeline: str, term: Term, target: str = "") -> Symbol:
        paths = [read.path for read in self._model.demand.of(target)]
        variables = variables_of(self._state, lifeline)
        evaluation = Evaluation(self._symbols, self._typed, variables, paths)
        value = evaluation.of(term, self._when)
        self._stop_unless(lifeline, smtlib.every(evaluation.needs))
        self._need(smtlib.every(evaluation.wishes))
        return value
