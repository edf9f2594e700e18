"""All the lifelines' variables and monitors, as SMT terms (spec/monitor.md, M2 to M5).

In place of event numbers, which grow without end, one bit for each pair of lifelines says whose
record of a watched lifeline is the newer. So finite data gives finitely many states.
"""

from collections.abc import Iterator
from itertools import permutations
from typing import TypeAlias, assert_never

from hitherto.guards.plan import Plan
from hitherto_checker.smt import smtlib
from hitherto_checker.smt.recurrences import evaluate
from hitherto_checker.smt.smtlib import FALSE, TRUE
from hitherto_checker.smt.symbolic import Reader, Symbol
from hitherto_checker.workflows.verifier.model import Model
from hitherto_checker.workflows.verifier.symbols import Datum, Symbols, alike, unset
from hitherto_checker.workflows.verifier.value_classes import key_sought
from hitherto_spec.guards import syntax
from hitherto_spec.guards.fragment import not_in_fragment

State: TypeAlias = dict[tuple[object, ...], str | Datum]


def initial(model: Model) -> State:
    plan, value_classes, lifelines = model.plan, model.value_classes, model.program.lifelines
    state: State = {
        ("variable", lifeline, name): unset(value_classes.names[name])
        for lifeline, name in model.inference.variables
        if name in value_classes.names
    }
    for lifeline in lifelines:
        for part in plan.needed(plan.role(lifeline)):
            state |= dict.fromkeys(_remembered(plan, part, lifeline), FALSE)
        for watched, watch in plan.watched.items():
            for item in watch.fields:
                blank = unset(value_classes.at(item)) if isinstance(item, syntax.Local) else FALSE
                state["record", lifeline, watched, item] = blank
    for watched in plan.watched:
        for pair in permutations([name for name in lifelines if name != watched], 2):
            state["as new", watched, *pair] = TRUE
    return state


def _remembered(plan: Plan, part: int, lifeline: str) -> list[tuple[object, ...]]:
    """The keys of the bits that this part needs from the lifeline's previous event."""
    formula, operands = plan.parts[part]
    match formula:
        case syntax.Prev():
            return [("old", lifeline, operands[0])]
        case syntax.Once() | syntax.Since() | syntax.Seen():
            return [("old", lifeline, part)]
        case syntax.Historically():
            return [("old", lifeline, part), ("begun", lifeline)]
        case syntax.Not() | syntax.And() | syntax.Or() | syntax.Implies() | syntax.Iff():
            return []
        case syntax.At() | syntax.On() | syntax.Constant() | syntax.Named():
            return []
        case syntax.Compare() | syntax.Matches() | syntax.Defined():
            return []
        case _:
            raise not_in_fragment(formula)


def terms_of(state: State) -> Iterator[tuple[str, str]]:
    """Each with its sort."""
    for held in state.values():
        yield from [(held, "Bool")] if isinstance(held, str) else held.terms()


def refilled(state: State, terms: Iterator[str]) -> State:
    return {k: next(terms) if isinstance(v, str) else v.refilled(terms) for k, v in state.items()}


def merged(symbols: Symbols, condition: str, one: State, other: State) -> State:
    return {key: _either(symbols, condition, held, other[key]) for key, held in one.items()}


def _either(symbols: Symbols, condition: str, one: str | Datum, other: str | Datum) -> str | Datum:
    if isinstance(one, str):
        assert isinstance(other, str)
        return symbols.circuit.choose(condition, one, other)
    assert isinstance(other, Datum)
    return one if one is other else symbols.choose(condition, one, other)


class Event:
    """One event of a lifeline, which changes `state`. `sender` has just sent what it receives."""

    def __init__(
        self,
        model: Model,
        symbols: Symbols,
        state: State,
        lifeline: str,
        label: str = "",
        sender: str | None = None,
    ) -> None:
        self.truths: dict[int, str] = {}
        self.script: smtlib.Script = symbols.circuit
        self._model, self._symbols, self._state = model, symbols, state
        self._me, self._label, self._sender = lifeline, label, sender
        plan = model.plan
        for watched in plan.watched if sender is not None else ():
            if watched != lifeline:
                self._learn(watched)
        evaluate(plan, plan.needed(plan.role(lifeline)), self, self)
        for part, truth in self.truths.items():
            if ("old", lifeline, part) in state:
                state["old", lifeline, part] = truth
        if ("begun", lifeline) in state:
            state["begun", lifeline] = TRUE
        for item in plan.watched[lifeline].fields if lifeline in plan.watched else ():
            if isinstance(item, syntax.Kept):
                raise not_in_fragment(item)
            now = self.truths[item] if isinstance(item, int) else self._value(item)
            state["record", lifeline, lifeline, item] = now

    def _bit(self, *key: object) -> str:
        held = self._state[key]
        assert isinstance(held, str)
        return held

    def _learn(self, watched: str) -> None:
        state, me, sender, name = self._state, self._me, self._sender, self.script.name

        def as_new(one: object, other: object) -> str:
            if one == other or watched in (one, other):  # its own record is of the send, just now
                return smtlib.truth(one in (other, watched))
            return self._bit("as new", watched, one, other)

        takes = as_new(sender, me)
        for item in self._model.plan.watched[watched].fields:
            offered, held = (
                state["record", sender, watched, item],
                state["record", me, watched, item],
            )
            state["record", me, watched, item] = _either(self._symbols, takes, offered, held)
        changes: State = {}
        for other in self._model.program.lifelines:
            if other not in (me, watched):
                ahead = smtlib.either(as_new(me, other), as_new(sender, other))
                behind = smtlib.both(as_new(other, me), as_new(other, sender))
                changes["as new", watched, me, other] = name(ahead)
                changes["as new", watched, other, me] = name(behind)
        state.update(changes)

    def _value(self, term: syntax.Local | syntax.Remote) -> Datum:
        value_classes = self._model.value_classes
        match term:
            case syntax.Remote(lifeline, inner):
                if lifeline == self._me:
                    return self._value(inner)
                held = self._state["record", self._me, lifeline, inner]
                assert isinstance(held, Datum)
                return held
            case syntax.Label():
                blank = unset(value_classes.label)
                return blank._replace(
                    top=self._symbols.literal(self._label, blank.value_class.domain)
                )
            case syntax.Variable(path):
                name, *keys = path.split(".")
                datum = self._state.get(("variable", self._me, name)) or unset(
                    value_classes.names[name]
                )
                assert isinstance(datum, Datum)
                for key in keys:
                    datum = datum.fields[key]
                return datum
            case _:
                assert_never(term)

    def atom(self, atom: syntax.Atom, read: Reader) -> str:
        match atom:
            case syntax.Compare("in" | "not in"):
                return self._membership(atom, read)
            case syntax.Compare():
                return self._comparison(atom, read)
            case syntax.Matches() | syntax.Defined():  # no field of an object bears on these
                return self._symbols.atom(atom, read)
            case _:
                assert_never(atom)

    def _membership(self, atom: syntax.Compare, read: Reader) -> str:
        """An object's keys are those of its fields, and maybe more. Its symbol shows neither."""
        otherwise, whole = self._comparison(atom, read), self._with_fields(atom.right)
        if whole is None or (is_object := self.script.name(whole.top.is_a("object"))) == FALSE:
            return otherwise
        item = self._symbols.term(atom.left, whole.value_class.domain, read)
        if (key := key_sought(atom)) is not None:
            has = whole.fields[key].top.defined
        else:
            has = smtlib.both(item.is_a("string"), self._symbols.has_key(whole, item))
        if atom.operator == "not in":
            has = smtlib.both(item.defined, smtlib.negate(has))
        return self._symbols.circuit.choose(is_object, has, otherwise)

    def _comparison(self, atom: syntax.Compare, read: Reader) -> str:
        """A symbol alone does not tell two objects apart, since their fields are beside it."""
        if self._model.value_classes.of_atom(atom).fields:
            one, other = self._with_fields(atom.left), self._with_fields(atom.right)
            if one is not None and other is not None:
                if atom.operator in ("==", "!="):
                    equal = alike(one, other)
                    wanted = equal if atom.operator == "==" else smtlib.negate(equal)
                    return smtlib.both(one.top.defined, other.top.defined, wanted)
                if atom.operator in ("in", "not in"):
                    unknown = smtlib.both(one.top.is_a("object"), other.top.is_a("list"))
                    return self._symbols.circuit.choose(
                        unknown, self.script.fresh(), self._symbols.atom(atom, read)
                    )
        return self._symbols.atom(atom, read)

    def _with_fields(self, term: syntax.Term) -> Datum | None:
        match term:
            case syntax.Variable() | syntax.Label() | syntax.Remote():
                return self._value(term)
            case syntax.Literal() | syntax.Arithmetic():
                return None
            case _:
                raise not_in_fragment(term)

    def read(self, term: syntax.Local | syntax.Remote) -> Symbol:
        return self._value(term).top

    def is_first(self) -> str:
        return smtlib.negate(self._bit("begun", self._me))

    def is_on(self, lifeline: str) -> str:
        return smtlib.truth(lifeline == self._me)

    def before(self, part: int) -> str:
        return self._bit("old", self._me, part)

    def at(self, lifeline: str, part: int) -> str:
        return (
            self.truths[part]
            if lifeline == self._me
            else self._bit("record", self._me, lifeline, part)
        )

    def heard(self, seen: int) -> str:
        told = FALSE if self._sender is None else self._bit("old", self._sender, seen)
        return smtlib.either(self.before(seen), told)
