"""Symbolic execution of a workflow, from its start or from a loop's head to the next heads.

All paths of such a loop-free block become one formula, merged after each `if` (large-block
encoding). The search chains blocks, and the proof makes a Horn clause of each exit.
"""

from collections import defaultdict
from fractions import Fraction
from operator import add, floordiv, ge, gt, le, lt, mod, mul, sub
from typing import Any, NamedTuple, TypeAlias, assert_never

from hitherto_checker.smt import smtlib
from hitherto_checker.smt.replies import constant, parse
from hitherto_checker.smt.smtlib import FALSE, TRUE, is_constant
from hitherto_checker.workflows.verifier.expressions import Term
from hitherto_checker.workflows.verifier.model import COARSE, Model
from hitherto_checker.workflows.verifier.monitors import Event, State, merged
from hitherto_checker.workflows.verifier.symbols import Datum, Symbols, alike, numeral, sort_of
from hitherto_spec.workflows.tree import Act, Block, If, Send, While

Head: TypeAlias = While | None  # None is the start


class Way(NamedTuple):
    """A test, taken or not."""

    statement: If | While
    taken: bool


Goal: TypeAlias = str | Way  # an invariant, to be broken; or a way, to be gone

_OPERATIONS: dict[str, Any] = {"+": add, "-": sub, "*": mul, "div": floordiv, "mod": mod}
_OPERATIONS |= {"<": lt, "<=": le, ">": gt, ">=": ge}


class Result(NamedTuple):
    """What an action gives, if `when` holds. `act` is None for the arguments."""

    when: str
    act: Act | None
    values: dict[str, Datum]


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

    A failure does not stop lifelines that never hear of it, so it cannot be assumed away.
    """

    def __init__(self, model: Model, symbols: Symbols, when: str = TRUE, clean: str = TRUE) -> None:
        self.exits: list[Exit] = []
        self.goals: dict[Goal, list[tuple[str, str]]] = defaultdict(list)  # when, and clean
        self.results: list[Result] = []
        self.events = 0  # on all its paths together
        self.decisions: list[tuple[str, str]] = []  # when, and the guard's value
        self._model, self._symbols, self._name = model, symbols, symbols.circuit.name
        self._when, self._clean = when, clean
        self._state: State = {}

    def run(
        self, head: Head, state: State, after: dict[While, tuple[Block, Head]]
    ) -> "LoopFreeBlock":
        program, self._state = self._model.program, dict(state)
        if head is None:
            names = self._model.value_classes.names
            values = {
                name: self._symbols.any(names[name], shape, name)
                for name, shape in self._model.inference.parameters.items()
                if name in names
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
            self._message(statement.test.owner, other, {})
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
        test = statement.test
        if isinstance(test.asks, str):
            truths = self._event(test.owner, {}).truths
            if test.asks in self._model.left_out:
                answer = self._symbols.circuit.fresh()
            else:
                answer = truths[self._model.plan.names[test.asks]]
            self.decisions.append((self._when, answer))
        else:
            value = self._value(test.owner, self._model.conditions[test], self._when)
            self._need(self._when, value.top.is_a("boolean"))
            answer = self._symbols.truth(value)
            self._event(test.owner, {})
        taken = self._name(smtlib.negate(answer) if test.negated else answer)
        self._reach(Way(statement, True), taken)
        self._reach(Way(statement, False), smtlib.negate(taken))
        return taken

    def _act(self, act: Act) -> None:
        values = {}
        for name, term in self._model.values[act].items():
            if term.operator == "any" and act.is_action:
                values[name] = self._symbols.any(self._model.class_of(term), term.detail, name)
            else:
                values[name] = self._value(act.lifeline, term, self._when)
                self._need(self._when, self._symbols.fits(values[name], name))
        if act.is_action:
            self.results.append(Result(self._when, act, values))
        self._event(act.lifeline, values, act.label)

    def _message(self, sender: str, receiver: str, terms: dict[str, Term]) -> None:
        self._event(sender, {})
        values = {name: self._value(sender, term, self._when) for name, term in terms.items()}
        self._event(receiver, values, "", sender)

    def _event(
        self, lifeline: str, values: dict[str, Datum], label: str = "", sender: str | None = None
    ) -> Event:
        plan = self._model.plan
        self.events += 1
        for name, value in values.items():
            self._state["variable", lifeline, name] = value
        event = Event(self._model, self._symbols, self._state, lifeline, label, sender)
        for name, definition in plan.asked.items():
            if definition.keyword == "invariant" and definition.is_asked_on(lifeline):
                self._reach(name, smtlib.negate(event.truths[plan.names[name]]))
        return event

    def _reach(self, goal: Goal, condition: str) -> None:
        if (when := smtlib.both(self._when, condition)) != FALSE:
            self.goals[goal].append((when, self._clean))

    def _need(self, when: str, condition: str) -> None:
        self._clean = self._name(smtlib.both(self._clean, smtlib.implies(when, condition)))

    def _variable(self, lifeline: str, name: str) -> Datum:
        held = self._state["variable", lifeline, name]
        assert isinstance(held, Datum)
        return held

    def _value(self, lifeline: str, term: Term, when: str) -> Datum:
        """`when` is where Python evaluates it at all."""
        symbols, word = self._symbols, term.operator
        if word == "any" or word in COARSE:
            return symbols.any(self._model.class_of(term), COARSE.get(word, term.detail))
        if word == "variable":
            return self._variable(lifeline, term.detail)
        if word in ("and", "or"):
            truths = []
            for operand in term.operands:
                truths.append(symbols.truth(self._value(lifeline, operand, when)))
                when = smtlib.both(when, truths[-1] if word == "and" else smtlib.negate(truths[-1]))
            return symbols.boolean(
                self._model.class_of(term), (smtlib.every if word == "and" else smtlib.some)(truths)
            )
        one = self._value(lifeline, term.operands[0], when)
        if word == "ite":
            test = self._name(symbols.truth(one))
            then = self._value(lifeline, term.operands[1], smtlib.both(when, test))
            otherwise = self._value(
                lifeline, term.operands[2], smtlib.both(when, smtlib.negate(test))
            )
            return symbols.choose(test, then, otherwise)
        if word == "rounded":
            return symbols.rounded(one)
        if word == "copy":
            return symbols.copied(one, term.detail)
        if word == "field":
            self._need(when, one.top.is_a("object"))
            return one.fields[term.detail]
        if word in ("not", "null"):
            truth = one.top.is_a("null") if word == "null" else smtlib.negate(symbols.truth(one))
            return symbols.boolean(self._model.class_of(term), truth)
        other = self._value(lifeline, term.operands[1], when)
        if word == "=":
            return symbols.boolean(self._model.class_of(term), alike(one, other))
        self._need(when, smtlib.both(one.top.is_a("number"), other.top.is_a("number")))
        match word:
            case "min" | "max":
                numbers = (one.top.number, other.top.number)
                first = smtlib.apply("<=" if word == "min" else ">=", numbers)
                return symbols.choose(self._name(first), one, other)
            case "+" | "-" | "*" | "div" | "mod" | "<" | "<=" | ">" | ">=":
                return self._numeric(term, one, other)
            case _:
                assert_never(word)

    def _numeric(self, term: Term, one: Datum, other: Datum) -> Datum:
        word, domain, numbers = (
            term.operator,
            one.value_class.domain,
            (one.top.number, other.top.number),
        )
        compares, text = word[0] in "<>", smtlib.apply(word, numbers)
        if all(map(is_constant, numbers)):
            answer = _OPERATIONS[word](*(constant(parse(one)[0]) for one in numbers))
            text = smtlib.truth(answer) if compares else numeral(domain, Fraction(answer))
        elif word in ("div", "mod") and not domain.whole:
            text = f"(to_real ({word} (to_int {numbers[0]}) {term.detail}))"
        if compares:
            return self._symbols.boolean(self._model.class_of(term), text)
        return self._symbols.scalar(self._model.class_of(term), "number", self._name(text, sort_of(domain)))
