"""One step of a conversation, as SMT terms (Q21).

Which kind of step it is, is a term too. The search leaves that open, and the proof fixes it.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

from hitherto.guards.plan import Plan
from hitherto_checker.smt.policies.events import Event
from hitherto_checker.smt.policies.structures import KIND
from hitherto_checker.smt.policies.tables import Memory
from hitherto_checker.smt.policies.values import Values
from hitherto_checker.smt.smtlib import FALSE, TRUE, both, either, implies, negate, truth
from hitherto_checker.smt.symbolic import Symbol
from hitherto_checker.solver.problem import Problem
from hitherto_spec.chat import ASSISTANT, REPLY_LABEL, TOOL, USER, USER_LABEL
from hitherto_spec.guards import syntax, walking
from hitherto_spec.guards.syntax import Local

LABEL = "."  # the key of `event` among a record's variables, where no name has a dot
SET_ON = {
    USER: ("text",),
    ASSISTANT: ("text", "tool", "args", "context"),
    TOOL: ("tool", "args", "result", "result_json", "failed", "context"),
}
# The lifelines of each kind of step's events, in order.
EVENTS = {
    "user": (USER, ASSISTANT),
    "reply": (ASSISTANT, USER),
    "call": (ASSISTANT,),
    "answer": (TOOL, ASSISTANT),
}
_KINDS = {"text": "string", "tool": "string", "failed": "boolean"}

Pair: TypeAlias = tuple[str, str]  # a lifeline, and one whose latest known event is meant


@dataclass(frozen=True)
class Record:
    """An event. Before a lifeline's first, all that is missing here is false or undefined."""

    memory: Memory
    truths: Mapping[int, str] = field(default_factory=dict)
    variables: Mapping[str, Symbol] = field(default_factory=dict)

    @property
    def exists(self) -> str:
        return self.memory.started

    def truth(self, part: int) -> str:
        return self.truths.get(part, FALSE)

    def value(self, name: str) -> Symbol:
        return self.variables.get(name, Values.UNDEFINED)


State: TypeAlias = Mapping[Pair, Record]  # a lifeline's own latest record is its view of itself


class Call(NamedTuple):
    tool: Symbol
    args: Symbol
    known: State  # what Tool learns from it, under Tool's pairs
    heard: Mapping[int, str]  # the truth of each `seen` at it


class Kinds(NamedTuple):
    """At most one is true."""

    user: str = FALSE
    reply: str = FALSE
    call: str = FALSE
    answer: str = FALSE


class Layout:
    """What a question needs of a state."""

    def __init__(self, problem: Problem) -> None:
        plan = problem.plan
        self.parts = {lifeline: plan.needed(lifeline) for lifeline in SET_ON}
        self.read: dict[Pair, set[str]] = {(one, one): set() for one in SET_ON}
        for reader, node in _placed(plan):
            term = node.term if isinstance(node, syntax.Remote) else node
            is_view = isinstance(node, syntax.At | syntax.Remote | syntax.RemoteKept)
            names = self.read.setdefault((reader, node.lifeline if is_view else reader), set())  # type: ignore[union-attr]
            names.update([_name(term)] if isinstance(term, Local) else [])
        # Tool learns of User by the calls, and tells their order by its view of Assistant.
        for pair in ((ASSISTANT, USER), (TOOL, ASSISTANT)) if (TOOL, USER) in self.read else ():
            self.read.setdefault(pair, set())
        self.pairs = [pair for pair in self.read if pair != (ASSISTANT, TOOL)]  # it is Tool's own
        declared = (path.partition(".")[0] for path in problem.question.world.types)
        self.variables = {
            "tool",
            *declared,
            *(name for names in self.read.values() for name in names),
        }


def _placed(plan: Plan) -> Iterator[tuple[str, syntax.Node]]:
    starts: list[tuple[syntax.Node, str | None]] = [(d.body, d.at) for d in plan.asked.values()]
    for keep in plan.source.kept.values():
        starts += [(part, keep.at) for write in keep.writes for part in write.parts]
    for node, at in walking.placed(plan.source, starts):
        yield from ((reader, node) for reader in SET_ON if at in (None, reader))


def _name(term: Local) -> str:
    return LABEL if isinstance(term, syntax.Label) else term.path.partition(".")[0]


def choose(values: Values, condition: str, one: Record, other: Record) -> Record:
    if one is other or condition in (TRUE, FALSE):
        return other if condition == FALSE else one
    parts, names = {**one.truths, **other.truths}, {**one.variables, **other.variables}
    return Record(
        Memory.choose(values, condition, one.memory, other.memory),
        {n: values.functions.choose(condition, one.truth(n), other.truth(n)) for n in parts},
        {name: values.choose(condition, one.value(name), other.value(name)) for name in names},
    )


class Happening(NamedTuple):
    """An event that a step may have."""

    happens: str
    lifeline: str
    record: Record
    evaluation: Event


class Step:
    """`answered` is the call that an answer is to. Tool learns from it if it `is_news`."""

    def __init__(
        self,
        problem: Problem,
        layout: Layout,
        values: Values,
        before: State,
        kinds: Kinds,
        answered: Call | None = None,
        is_news: str = FALSE,
    ) -> None:
        self._problem, self._layout, self._values = problem, layout, values
        self.kinds, self.after = kinds, dict(before)
        self.used = values.name(either(*kinds))
        self.events: list[Happening] = []  # in their order
        self.given = self._given(before[ASSISTANT, ASSISTANT])
        self.times = self._times()
        heard: dict[int, str] = dict.fromkeys(problem.plan.sticky, FALSE)
        senders = [self._users_message(), self._answer(answered, is_news)]
        for happens, _, sender, _ in filter(None, senders):
            heard = {n: either(known, both(happens, sender.truth(n))) for n, known in heard.items()}
        own = self._assistants_event(heard)
        self._receive_of_a_reply(own)
        known = {(TOOL, ASSISTANT): own, (TOOL, USER): self.after.get((ASSISTANT, USER), own)}
        self.call = Call(
            self.given.get("tool", Values.UNDEFINED),
            self.given.get("args", Values.UNDEFINED),
            {pair: record for pair, record in known.items() if pair in layout.pairs},
            {part: own.truth(part) for part in problem.plan.sticky},
        )

    def _given(self, last: Record) -> dict[str, Symbol]:
        """The values that the step may set, each within its declared types and its shape."""
        values, kinds = self._values, self.kinds
        setters = {"text": either(kinds.user, kinds.reply), "tool": kinds.call, "args": kinds.call}
        setters |= dict.fromkeys(("result", "result_json", "failed"), kinds.answer)
        given = {}
        for name, is_set in (setters | {"context": self.used}).items():
            if is_set != FALSE and name in self._layout.variables:
                given[name] = value = values.unknown()
                if name in _KINDS:
                    values.script.require(value.is_a(_KINDS[name]))
                    given[name] = value = value._replace(kind=KIND[_KINDS[name]])
                must_be_set = last.value(name).defined if name == "context" else TRUE
                fits = is_declared(self._problem, values, name, value)
                values.script.require(implies(must_be_set, value.defined), implies(is_set, fits))
        if "context" in given:
            values.script.require(negate(given["context"].is_a("null")))
        if "tool" in given:
            values.script.require(negate(values.equal(given["tool"], values.literal(""))))
        if "args" in given:
            fit = self._problem.arguments.fit(values, given["tool"], given["args"], kinds.call)
            values.script.require(fit)
        return given

    def _times(self) -> dict[str, str]:
        """Of each lifeline's event. A clock that the guards do not read agrees with the other."""
        plan, fresh = self._problem.plan, self._values.script.fresh
        if not plan.uses_time:
            return {}
        own = fresh("Real")
        apart = [one for one in (USER, TOOL) if plan.is_timed(one) and plan.is_timed(ASSISTANT)]
        return dict.fromkeys(SET_ON, own) | {lifeline: fresh("Real") for lifeline in apart}

    def _users_message(self) -> Happening | None:
        if (happens := self.kinds.user) == FALSE:
            return None
        label = self._values.literal(USER_LABEL)
        event = self._add(happens, USER, {LABEL: label, **self._taken("text")}, {})
        self._learn(happens, {(ASSISTANT, USER): event.record})
        return event

    def _answer(self, call: Call | None, is_news: str) -> Happening | None:
        if call is None:
            return None
        happens = self.kinds.answer
        self._learn(self._values.name(both(happens, is_news)), call.known)
        variables = {LABEL: call.tool, "tool": call.tool, "args": call.args}
        variables |= self._taken("result", "result_json", "failed", "context")
        return self._add(happens, TOOL, variables, call.heard)

    def _assistants_event(self, heard: Mapping[int, str]) -> Record:
        values, kinds, last = self._values, self.kinds, self.after[ASSISTANT, ASSISTANT]
        label = values.choose(kinds.reply, values.literal(REPLY_LABEL), values.literal(""))
        variables = {LABEL: values.choose(kinds.call, self.given.get("tool", label), label)}
        for name, is_set in (("text", kinds.reply), ("tool", kinds.call), ("args", kinds.call)):
            if name in self.given:
                variables[name] = values.choose(is_set, self.given[name], last.value(name))
        return self._add(self.used, ASSISTANT, variables | self._taken("context"), heard).record

    def _receive_of_a_reply(self, reply: Record) -> None:
        if (happens := self.kinds.reply) != FALSE:
            self._learn(happens, {(USER, ASSISTANT): reply, (USER, TOOL): self.after[TOOL, TOOL]})
            self._add(happens, USER, {LABEL: self._values.literal("")}, reply.truths)

    def _taken(self, *names: str) -> dict[str, Symbol]:
        return {name: self.given[name] for name in names if name in self.given}

    def _learn(self, condition: str, news: State) -> None:
        for pair in (pair for pair in news if pair in self.after):
            self.after[pair] = choose(self._values, condition, news[pair], self.after[pair])

    def _add(
        self, happens: str, lifeline: str, sets: Mapping[str, Symbol], heard: Mapping[int, str]
    ) -> Happening:
        views = {other: view for (own, other), view in self.after.items() if own == lifeline}
        views |= {TOOL: self.after[TOOL, TOOL]} if lifeline == ASSISTANT else {}
        variables = {**views[lifeline].variables, **sets}
        time = self.times.get(lifeline, "")
        around = _Surroundings(self._values, lifeline, views, variables, heard, time)
        evaluation = Event(self._values, around, self._layout.parts[lifeline])
        record = Record(evaluation.after, around.truths, variables)
        self._learn(happens, {(lifeline, lifeline): record})
        self.events.append(event := Happening(happens, lifeline, record, evaluation))
        return event


def is_declared(problem: Problem, values: Values, name: str, value: Symbol) -> str:
    """Whether a variable's value, and each of its fields, is of the declared type (G17)."""
    paths = (path.split(".") for path in problem.question.world.types)
    return both(
        *(
            values.is_declared(values.path(value, keys), syntax.Variable(".".join([root, *keys])))
            for root, *keys in paths
            if root == name
        )
    )


def held_at(problem: Problem, event: Happening) -> str:
    """Whether the assumed invariants hold at the event, if it happens."""
    asked = (part for part, at in problem.held if at in (None, event.lifeline))
    return implies(event.happens, both(*map(event.record.truth, asked)))


class _Surroundings:
    def __init__(
        self,
        values: Values,
        lifeline: str,
        views: Mapping[str, Record],
        variables: Mapping[str, Symbol],
        heard: Mapping[int, str],
        time: str,
    ) -> None:
        self.truths: dict[int, str] = {}
        self._values, self._lifeline, self._views = values, lifeline, views
        self._variables, self._heard, self._time = variables, heard, time
        self._last = views[lifeline]

    def is_first(self) -> str:
        return negate(self._last.exists)

    def is_on(self, lifeline: str) -> str:
        return truth(lifeline == self._lifeline)

    def before(self, part: int) -> str:
        return self._last.truth(part)

    def at(self, lifeline: str, part: int) -> str:
        is_own = lifeline == self._lifeline
        return self.truths[part] if is_own else self._views[lifeline].truth(part)

    def heard(self, seen: int) -> str:
        return either(self.before(seen), self._heard.get(seen, FALSE))

    def read(self, term: Local | syntax.Remote) -> Symbol:
        variables = self._variables
        if isinstance(term, syntax.Remote):
            if term.lifeline != self._lifeline:
                variables = self._views[term.lifeline].variables
            term = term.term
        keys = [] if isinstance(term, syntax.Label) else term.path.split(".")[1:]
        return self._values.path(variables.get(_name(term), Values.UNDEFINED), keys)

    def memory(self) -> Memory:
        return self._last.memory

    def view(self, lifeline: str) -> Memory:
        return self._views[lifeline].memory

    def time(self) -> str:
        return self._time
