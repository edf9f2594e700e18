"""What a formula means (spec/guards.md, from G28 on), straight from the causal order.

This is the definition that every faster implementation is held to. Keep it obvious.
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache
from typing import Any, assert_never

from hitherto_spec import values
from hitherto_spec.errors import BadValue, TraceError
from hitherto_spec.guards import entries, syntax
from hitherto_spec.guards.entries import Entry
from hitherto_spec.guards.parser import compile_pattern, parse_formula
from hitherto_spec.guards.runs import Moment, clocks, moments
from hitherto_spec.guards.syntax import Formula, GuardFile, Keep, Loop, Term
from hitherto_spec.guards.walking import timed_lifelines
from hitherto_spec.values import UNDEFINED, MaybeValue, Number


def verdicts(
    formula: Formula | str, trace: Iterable[Mapping[str, object]], within: GuardFile | None = None
) -> list[bool]:
    """Whether `formula` holds at each line of `trace`. It may use the names of `within`."""
    if isinstance(formula, str):
        formula = parse_formula(formula, within=within)
    run, guards = moments(trace), GuardFile() if within is None else within
    # A guard's or an invariant's own name needs times only where the file asks it.
    is_own = isinstance(formula, syntax.Named) and guards.definitions[formula.name].keyword != "let"
    holding = Oracle(run, guards, [] if is_own else [formula]).where(formula)
    return [event in holding for event in range(len(run))]


@dataclass
class Scope:
    """The values of the loop variables, and what has been worked out with them."""

    names: Mapping[str, MaybeValue] = field(default_factory=dict)
    truths: dict[tuple[int, int], tuple[bool, Formula]] = field(default_factory=dict)
    calls: dict[tuple[Term, int], Any] = field(default_factory=dict)


class Oracle:
    """`asked` are formulas beyond the file's, for which events must have times."""

    def __init__(self, run: list[Moment], guards: GuardFile, asked: Iterable[Formula] = ()) -> None:
        self.run, self.guards = run, guards
        self.times = clocks(run, timed_lifelines(guards, asked))
        self.finds = cache(lambda pattern, text: bool(compile_pattern(pattern).search(text)))
        self.outermost = Scope()
        self.entries: dict[tuple[str, int], list[Entry]] = {}  # of a kept name, after an event
        for e in sorted(range(len(run)), key=lambda e: len(run[e].past)):  # causes first
            for keep in guards.kept.values():
                if keep.is_kept_on(run[e].lifeline):
                    try:
                        self.entries[keep.name, e] = self.updated(keep, e)
                    except BadValue as error:
                        raise TraceError._from(error, line=e + 1) from None
        self.named = {name: self.where(one.body) for name, one in guards.definitions.items()}

    def where(self, formula: Formula) -> set[int]:
        """The events at which `formula` holds."""
        return {e for e in range(len(self.run)) if self.holds(formula, e)}

    def holds(self, formula: Formula, e: int, scope: Scope | None = None) -> bool:
        scope = scope or self.outermost
        if (id(formula), e) not in scope.truths:  # it holds the formula, so that no id is reused
            scope.truths[id(formula), e] = self.meaning(formula, e, scope), formula
        return scope.truths[id(formula), e][0]

    def meaning(self, formula: Formula, e: int, scope: Scope) -> bool:
        history, holds = self.run[e].history, self.holds
        match formula:
            case syntax.Constant(truth):
                return truth
            case syntax.Named(name):
                return holds(self.guards.definitions[name].body, e)
            case syntax.FormulaCall(body=body):
                return holds(body, e, scope)
            case syntax.On(lifeline):
                return self.run[e].lifeline == lifeline
            case syntax.Compare(operator, one, other):
                compare = values.COMPARISONS[operator]
                return compare(self.value(one, e, scope), self.value(other, e, scope))
            case syntax.Matches(term, pattern):
                text = self.value(term, e, scope)
                return isinstance(text, str) and self.finds(pattern, text)
            case syntax.Defined(term):
                return self.value(term, e, scope) is not UNDEFINED
            case syntax.All(loop, body):
                rounds = self.rounds(loop, e, scope)
                return rounds is not None and all(holds(body, e, inner) for inner in rounds)
            case syntax.Any_(loop, body):
                rounds = self.rounds(loop, e, scope)
                return rounds is not None and any(holds(body, e, inner) for inner in rounds)
            case syntax.Not(body):
                return not holds(body, e, scope)
            case syntax.And(parts):
                return all(holds(part, e, scope) for part in parts)
            case syntax.Or(parts):
                return any(holds(part, e, scope) for part in parts)
            case syntax.Implies(left, right):
                return not holds(left, e, scope) or holds(right, e, scope)
            case syntax.Iff(left, right):
                return holds(left, e, scope) == holds(right, e, scope)
            case syntax.Prev(body):
                return len(history) > 1 and holds(body, history[-2])
            case syntax.Once(body):
                return any(holds(body, d) for d in history)
            case syntax.Historically(body):
                return all(holds(body, d) for d in history)
            case syntax.Since(left, right):
                return self.since(left, right, history)
            case syntax.OnceWithin(seconds, body):
                return any(holds(body, d) for d in self.window(seconds, e))
            case syntax.HistoricallyWithin(seconds, body):
                return all(holds(body, d) for d in self.window(seconds, e))
            case syntax.SinceWithin(seconds, left, right):
                return self.since(left, right, self.window(seconds, e))
            case syntax.At(lifeline, body):
                d = self.latest(lifeline, e)
                return d is not None and holds(body, d)
            case syntax.Seen(body):
                return any(holds(body, d) for d in self.run[e].past)
        assert_never(formula)

    def since(self, left: Formula, right: Formula, events: tuple[int, ...]) -> bool:
        starts = [n for n, d in enumerate(events) if self.holds(right, d)]
        breaks = [n for n, d in enumerate(events) if not self.holds(left, d)]
        return any(all(broken <= start for broken in breaks) for start in starts)

    def value(self, term: Term, e: int, scope: Scope | None = None) -> Any:
        """A value, UNDEFINED, or a `Table`."""
        scope = scope or self.outermost
        match term:
            case syntax.Literal(literal):
                return literal
            case syntax.Variable(path):
                return values.look_up(self.run[e].variables, path)
            case syntax.Label():
                return self.run[e].label
            case syntax.Remote(lifeline, local):
                d = self.latest(lifeline, e)
                return UNDEFINED if d is None else self.value(local, d)
            case syntax.Arithmetic(operator, left, right):
                calculate = values.ARITHMETIC[operator]
                return calculate(self.value(left, e, scope), self.value(right, e, scope))
            case syntax.TermCall(body=body):
                if (term, e) not in scope.calls:
                    scope.calls[term, e] = self.value(body, e, scope)
                return scope.calls[term, e]
            case syntax.Bound(name):
                return scope.names[name]
            case syntax.Index(whole, key):
                return values.index(self.value(whole, e, scope), self.value(key, e, scope))
            case syntax.ListOf(items):
                return values.list_of([self.value(item, e, scope) for item in items])
            case syntax.Conditional(condition, then, otherwise):
                return self.value(then if self.holds(condition, e, scope) else otherwise, e, scope)
            case syntax.Length(whole):
                return values.length(self.value(whole, e, scope))
            case syntax.Sum(loop, body):
                if (rounds := self.rounds(loop, e, scope)) is None:
                    return UNDEFINED
                return values.total([self.value(body, e, inner) for inner in rounds])
            case syntax.Kept(name) | syntax.Old(name):
                keep = self.guards.kept[name]
                if not keep.is_kept_on(self.run[e].lifeline):
                    return UNDEFINED
                is_old = isinstance(term, syntax.Old)
                return entries.value_of(
                    keep, self.old(name, e) if is_old else self.entries[name, e]
                )
            case syntax.RemoteKept(lifeline, name):
                d = self.latest(lifeline, e)
                return UNDEFINED if d is None else self.value(syntax.Kept(name), d)
            case syntax.Now():
                return self.times.get(e, UNDEFINED)
            case syntax.Instant(text):
                return values.instant(self.value(text, e, scope))
        assert_never(term)

    def latest(self, lifeline: str, e: int) -> int | None:
        """The last event of `lifeline` in the causal past of `e`."""
        known = [d for d in self.run[e].past if self.run[d].lifeline == lifeline]
        return max(known, key=lambda d: len(self.run[d].history), default=None)

    def window(self, seconds: Number, e: int) -> tuple[int, ...]:
        """The events of the lifeline that are at most so old at `e`. Without a clock, none is."""
        now, age, at_most = self.times.get(e), values.ARITHMETIC["-"], values.COMPARISONS["<="]
        return tuple(
            d for d in self.run[e].history if at_most(age(now, self.times.get(d)), seconds)
        )

    def rounds(self, loop: Loop, e: int, scope: Scope) -> list[Scope] | None:
        """The scope of each round that its `if` lets through. None over what is no collection."""
        rounds = values.rounds(self.value(loop.over, e, scope), len(loop.names))
        if rounds is None:
            return None
        bound = [dict(zip(loop.names, one, strict=True)) for one in rounds]
        scopes = [Scope({**scope.names, **names}) for names in bound]
        return [inner for inner in scopes if self.holds(loop.condition, e, inner)]

    def old(self, name: str, e: int) -> list[Entry]:
        history = self.run[e].history
        return self.entries[name, history[-2]] if len(history) > 1 else []

    def updated(self, keep: Keep, e: int) -> list[Entry]:
        """What `keep` holds once its old entries have expired and its lines have run."""
        held = self.old(keep.name, e)
        if keep.within is not None:
            recent = self.window(keep.within, e)
            held = [entry for entry in held if entry.event in recent]
        for write in keep.writes:
            for scope in self.nested(write.loops, e, self.outermost):
                key = None if write.key is None else self.value(write.key, e, scope)
                if key is UNDEFINED or not self.holds(write.when, e, scope):
                    continue
                if write.value is None:
                    held = entries.dropped(held, key)
                else:
                    held = entries.written(keep, held, key, self.value(write.value, e, scope), e)
        entries.check_size(keep, held)
        return held

    def nested(self, loops: tuple[Loop, ...], e: int, scope: Scope) -> Iterator[Scope]:
        if not loops:
            yield scope
            return
        for inner in self.rounds(loops[0], e, scope) or []:
            yield from self.nested(loops[1:], e, inner)
