"""One event: the truth of its parts, and what its lifeline remembers afterwards (G49).

A kept name is worked out when it is first read, which may be at a later event. So an event's
surroundings must go on giving the same answers.
"""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple, Protocol, assert_never

from hitherto_checker.smt import recurrences
from hitherto_checker.smt.policies.cells import Addition, Cell
from hitherto_checker.smt.policies.tables import (
    Key,
    Memory,
    Reading,
    Table,
    followed_keys,
    same_key,
)
from hitherto_checker.smt.policies.values import Collection, Round, Values
from hitherto_checker.smt.policies.vocabulary import expanded
from hitherto_checker.smt.smtlib import (
    FALSE,
    TRUE,
    both,
    either,
    every,
    implies,
    negate,
    some,
    truth,
)
from hitherto_checker.smt.symbolic import Symbol, Test
from hitherto_spec.guards import syntax
from hitherto_spec.guards.syntax import Formula, Keep, Loop, Node, Term, Write


class Surroundings(recurrences.Surroundings, Protocol):
    def memory(self) -> Memory:
        """The lifeline's, before the event."""

    def view(self, lifeline: str) -> Memory:
        """Another lifeline's, after its latest event in the causal past."""

    def time(self) -> str:
        """A Real. The event's clock shows it, unless it runs backwards."""


class _Scope(NamedTuple):
    names: Mapping[str, Symbol]
    matters: str  # in a search: whether these are rounds that take place


_OUTERMOST = _Scope({}, TRUE)


class Event:
    def __init__(self, values: Values, surroundings: Surroundings, parts: Iterable[int]) -> None:
        """Puts the truth of each of `parts` in `surroundings.truths`."""
        self._values, self._plan, self._around = values, values.vocabulary.plan, surroundings
        self._before = surroundings.memory()
        self._now: str | None = None
        self._kept: dict[str, Table] = {}
        self._readings: dict[syntax.KeptTerm, Reading] = {}
        self._windows: dict[int, tuple[str, str]] = {}
        self._shared: dict[object, Any] = {}
        self._keys: dict[int | None, dict[Symbol, None]] = {}  # those that each part reads
        self._part: int | None = None
        for self._part in parts:
            surroundings.truths[self._part] = values.name(self._truth(self._part))
        self._part = None

    @cached_property
    def after(self) -> Memory:
        """Reading this runs the lines that no part has needed, and so adds to the script."""
        before = self._before
        keeps = [keep for keep in self._plan.source.kept.values() if self._is_kept(keep) != FALSE]
        kept = {**before.kept, **{keep.name: self._table(keep) for keep in keeps}}
        time = self._clock() if self._plan.uses_time else before.time
        return Memory(TRUE, time, kept, {**before.windows, **self._windows})

    def term(self, term: Term, scope: Mapping[str, Symbol] | None = None) -> Symbol:
        return self._term(term, _Scope(scope or {}, TRUE))

    def formula(self, formula: Formula, scope: Mapping[str, Symbol] | None = None) -> str:
        """Whatever in it looks at other events must be among the parts."""
        return self._formula(formula, _Scope(scope or {}, TRUE))

    def keys_under(self, *parts: int) -> list[Symbol]:
        """The values by which these parts, or what they rest on, have looked into a table."""
        met: dict[int, None] = {}
        pending = list(reversed(parts))
        while pending:
            if (one := pending.pop()) not in met:
                met[one] = None
                pending += reversed(
                    self._plan.parts[one].operands or self._plan.embedded.get(one, ())
                )
        return list({key: None for one in met for key in self._keys.get(one, ())})

    def follow(self, *parts: int) -> None:
        """Take those for the followed keys. That is sound only at a proof's last event (Q27).

        The parts are the goal, and then what has held.
        """
        values = self._values
        for followed, key in zip(values.followed, self.keys_under(*parts), strict=False):
            values.script.require(implies(key.defined, values.equal(followed, key)))

    # Parts

    def _truth(self, part: int) -> str:
        formula, operands = self._plan.parts[part]
        if isinstance(formula, syntax.Atom | syntax.Quantifier):
            return self._meaning(formula, _OUTERMOST)
        if not isinstance(formula, syntax.Windowed):
            return recurrences.connected(self._plan, part, self._around)
        *lasts, starts = (self._around.truths[operand] for operand in operands)
        is_dual = isinstance(formula, syntax.HistoricallyWithin)
        starts = negate(starts) if is_dual else starts
        values, now, (held, since) = self._values, self._clock(), self._before.window(part)
        is_recent = f"(<= (- {now} {since}) {values.literal(formula.seconds).number})"
        holds = values.name(either(starts, both(*lasts, held, is_recent)))
        self._windows[part] = holds, values.functions.choose(starts, now, since, "Real")
        return negate(holds) if is_dual else holds

    def _clock(self) -> str:
        if self._now is None:
            given, before = self._around.time(), self._before
            is_behind = both(before.started, f"(< {given} {before.time})")
            self._now = self._values.functions.choose(is_behind, before.time, given, "Real")
        return self._now

    def _formula(self, formula: Formula, scope: _Scope) -> str:
        if isinstance(formula, syntax.Constant):
            return truth(formula.value)
        if not self._values.vocabulary.free_names(formula):
            part = self._plan.part_of(formula)
            if part is not None and part in self._around.truths:
                return self._around.truths[part]
        if not isinstance(formula, syntax.Quantifier | syntax.FormulaCall):
            return self._values.name(self._meaning(formula, scope))
        if (key := self._identity(formula, scope)) not in self._shared:
            self._shared[key] = self._values.name(self._meaning(formula, scope))
        return str(self._shared[key])

    def _identity(self, node: Node, scope: _Scope) -> object:
        free = self._values.vocabulary.free_names(node)
        return node, scope.matters, *(scope.names[name] for name in free)

    def _meaning(self, formula: Formula, scope: _Scope) -> str:
        values = self._values
        match formula:
            case syntax.Compare():
                return self._comparison(formula, scope)
            case syntax.Matches(term, pattern):
                return values.passes(
                    self._term(term, scope), Test("matches", syntax.Literal(pattern))
                )
            case syntax.Defined(term):
                return self._term(term, scope).defined
            case syntax.All() | syntax.Any_():
                return self._quantified(formula, scope)
            case syntax.FormulaCall(body=body) | syntax.Not(body):
                holds = self._formula(body, scope)
                return negate(holds) if isinstance(formula, syntax.Not) else holds
            case syntax.And(parts) | syntax.Or(parts):
                join = every if isinstance(formula, syntax.And) else some
                return join([self._formula(part, scope) for part in parts])
            case syntax.Implies(left, right) | syntax.Iff(left, right):
                link = implies if isinstance(formula, syntax.Implies) else values.same
                return link(self._formula(left, scope), self._formula(right, scope))
        raise AssertionError(f"a {type(formula).__name__} is a part, which was not evaluated")

    def _comparison(self, atom: syntax.Compare, scope: _Scope) -> str:
        values, is_in, right = self._values, atom.operator == "in", expanded(atom.right)
        if (table := self._table_named(right)) is not None:
            key, defined = self._key(table, atom.left, scope)
            return table.has(key) if is_in else both(table.is_one, defined, negate(table.has(key)))
        item = self._term(atom.left, scope)
        listed = right.value if isinstance(right, syntax.Literal) else None
        if atom.operator in ("in", "not in") and isinstance(listed, list):
            holds = values.among(item, listed)
            return holds if is_in else both(item.defined, negate(holds))
        return values.compare(atom.operator, item, self._term(atom.right, scope), scope.matters)

    # Loops

    def _quantified(self, formula: syntax.Quantifier, scope: _Scope) -> str:
        over, is_all = self._collection(formula.loop, scope), isinstance(formula, syntax.All)

        def settles(one: Round) -> str:
            counts, inner = self._enter(formula.loop, one, scope)
            holds = self._formula(formula.body, inner)
            return both(counts, negate(holds) if is_all else holds)

        found = self._values.exists(over, settles, scope.matters)
        return both(over.is_one, negate(found)) if is_all else found

    def _collection(self, loop: Loop, scope: _Scope, *, in_order: bool = False) -> Collection:
        values = self._values
        if (table := self._table_named(loop.over)) is None:
            return values.members(self._term(loop.over, scope), in_order=in_order)
        self._note_followed(table)
        return table

    def _note_followed(self, table: Reading) -> None:
        """What a loop says of all keys, it should say of the followed ones."""
        for key in followed_keys(self._values, table.table.cells.keep):
            self._values.keys_read.setdefault(table.source, {})[table.joined(key)] = None

    def _enter(self, loop: Loop, one: Round, scope: _Scope) -> tuple[str, _Scope]:
        """Whether the loop's `if` lets a round through, and the round's scope."""
        bound = (one.single,) if len(loop.names) == 1 else (one.key, one.value)
        is_search = self._values.width is not None
        matters = self._values.name(both(scope.matters, one.exists)) if is_search else TRUE
        if not is_search and (table := self._table_named(loop.over)) is not None:
            self._keys.setdefault(self._part, {}).update(dict.fromkeys(table.split(one.key)))
        inner = _Scope({**scope.names, **dict(zip(loop.names, bound, strict=True))}, matters)
        return self._formula(loop.condition, inner), inner

    # Terms

    def _term(self, term: Term, scope: _Scope) -> Symbol:
        values = self._values
        match term:
            case syntax.Literal(value):
                return values.literal(value)
            case syntax.Variable() | syntax.Label() | syntax.Remote():
                return self._around.read(term)
            case syntax.Bound(name):
                return scope.names[name]
            case syntax.Arithmetic(sign, left, right):
                return values.arithmetic(sign, self._term(left, scope), self._term(right, scope))
            case syntax.Index(whole, index):
                if (table := self._table_named(whole)) is None:
                    return values.index(self._term(whole, scope), self._term(index, scope))
                key, defined = self._key(table, index, scope)
                fits = values.name(every(part.defined for part in key))
                found = table.value(key)
                if fits != defined:
                    found = values.choose(fits, found, table.absent())
                return values.only(defined, found)
            case syntax.ListOf(items):
                return values.list_of([self._term(item, scope) for item in items])
            case syntax.Conditional(condition, then, otherwise):
                options = self._term(then, scope), self._term(otherwise, scope)
                return values.choose(self._formula(condition, scope), *options)
            case syntax.Length(whole):
                if (table := self._table_named(whole)) is None:
                    return values.length(self._term(whole, scope))
                self._note_followed(table)
                return table.length()
            case syntax.Sum() | syntax.TermCall():
                return self._shared_term(term, scope)
            case syntax.Kept() | syntax.Old() | syntax.RemoteKept():
                return self._reading(term).value(())
            case syntax.Now():
                return values.number(self._clock())
            case syntax.Instant(text):
                return values.instant(self._term(text, scope))
        assert_never(term)

    def _shared_term(self, term: syntax.Sum | syntax.TermCall, scope: _Scope) -> Symbol:
        values = self._values
        scope = scope if values.vocabulary.free_names(term) else _OUTERMOST

        def addend(one: Round) -> Symbol:
            assert isinstance(term, syntax.Sum)
            counts, inner = self._enter(term.loop, one, scope)
            return values.choose(counts, self._term(term.body, inner), values.literal(0))

        if (key := self._identity(term, scope)) not in self._shared:
            self._shared[key] = (
                values.total(self._collection(term.loop, scope), addend, scope.matters)
                if isinstance(term, syntax.Sum)
                else self._term(term.body, scope)
            )
        symbol: Symbol = self._shared[key]
        return symbol

    # Reading kept names

    def _table_named(self, term: Term) -> Reading | None:
        name = expanded(term)
        if isinstance(name, syntax.KeptTerm) and self._plan.source.kept[name.name].is_table:
            return self._reading(name)
        return None

    def _key(self, table: Reading, term: Term, scope: _Scope) -> tuple[Key, str]:
        """Its parts, and whether the term is defined."""
        values, written = self._values, expanded(term)
        if (
            table.parts > 1
            and isinstance(written, syntax.ListOf)
            and len(written.items) == table.parts
        ):
            key = tuple(self._term(item, scope) for item in written.items)
            defined = every(part.defined for part in key)
        else:
            whole = self._term(term, scope)
            key, defined = table.split(whole), whole.defined
        self._keys.setdefault(self._part, {}).update(dict.fromkeys(key))
        self._note_key(table.table, key)
        return key, values.name(defined)

    def _note_key(self, table: Table, key: Key) -> None:
        values, name = self._values, table.cells.keep.name
        values.compared.update({part: None for part in key if not part.kind.isdigit()})
        if values.width is None and key and name in values.vocabulary.looped:
            values.keys_read.setdefault(name, {})[Reading(table, TRUE).joined(key)] = None

    def _is_kept(self, keep: Keep) -> str:
        return TRUE if keep.at is None else self._around.is_on(keep.at)

    def _reading(self, term: syntax.KeptTerm) -> Reading:
        if term not in self._readings:
            self._readings[term] = Reading(*self._read(term))
        return self._readings[term]

    def _read(self, term: syntax.KeptTerm) -> tuple[Table, str]:
        values, keep = self._values, self._plan.source.kept[term.name]
        nothing = Table.empty(values, keep)
        if not isinstance(term, syntax.RemoteKept):
            if (is_kept := self._is_kept(keep)) == FALSE:
                return nothing, FALSE
            is_old = isinstance(term, syntax.Old)
            return self._before.table(values, keep.name) if is_old else self._table(keep), is_kept
        if not keep.is_kept_on(term.lifeline):
            return nothing, FALSE
        if (is_own := self._around.is_on(term.lifeline)) == TRUE:
            return self._table(keep), TRUE
        view = self._around.view(term.lifeline)
        own = nothing if is_own == FALSE else self._table(keep)
        return own.or_else(is_own, view.table(values, keep.name)), either(is_own, view.started)

    # The `keep` and `drop` lines

    def _table(self, keep: Keep) -> Table:
        if keep.name not in self._kept:
            table = self._before.table(self._values, keep.name)
            if keep.within is not None:
                table = table.expired(self._clock())
            for write in keep.writes:
                is_closed = not self._values.vocabulary.free_names(write.when)
                may_run = self._formula(write.when, _OUTERMOST) if is_closed else TRUE
                runs = self._values.name(both(self._is_kept(keep), may_run))
                if runs != FALSE and write.loops and self._values.width is None:
                    table = self._swept(table, write)
                elif runs != FALSE:
                    is_search = self._values.width is not None
                    table = self._run(
                        table, write, write.loops, _Scope({}, runs if is_search else TRUE), runs
                    )
            self._kept[keep.name] = table
        return self._kept[keep.name]

    def _run(
        self, table: Table, write: Write, loops: Sequence[Loop], scope: _Scope, runs: str
    ) -> Table:
        cells = table.cells
        if loops:
            over = self._collection(loops[0], scope, in_order=not cells.keep.adds)
            for one in over.rounds(scope.matters) or ():
                counts, inner = self._enter(loops[0], one, scope)
                table = self._run(table, write, loops[1:], inner, both(runs, one.exists, counts))
            return table
        runs = both(runs, self._formula(write.when, scope))
        self._note_key(table, key := tuple(self._term(part, scope) for part in write.keys))
        if write.value is None:
            return table.changed(runs, key, lambda _: cells.empty)
        addition = self._addition(cells.keep, self._term(write.value, scope))
        return table.changed(runs, key, lambda cell: cells.written(cell, addition))

    def _addition(self, keep: Keep, value: Symbol) -> Addition:
        return Addition(object(), value, "0.0" if keep.within is None else self._clock())

    def _swept(self, table: Table, write: Write) -> Table:
        """A line with loops, in a proof. At any key it writes once: the last value, or the sum."""
        values, cells = self._values, table.cells

        def at(key: Key, loops: Sequence[Loop], scope: _Scope) -> tuple[str, Symbol]:
            """Whether these loops write to the key, and what."""
            if not loops:
                assert write.value is not None
                own = tuple(self._term(part, scope) for part in write.keys)
                hits = both(self._formula(write.when, scope), same_key(values, key, own))
                return values.name(hits), self._term(write.value, scope)
            over, known = self._collection(loops[0], scope), dict[Round, tuple[str, Symbol]]()

            def inside(one: Round) -> tuple[str, Symbol]:
                if one not in known:
                    counts, inner = self._enter(loops[0], one, scope)
                    hits, value = at(key, loops[1:], inner)
                    known[one] = both(counts, hits), value
                return known[one]

            hits, last = values.example(over, lambda one: inside(one)[0])
            if not cells.keep.adds:
                return hits, inside(last)[1]
            return hits, values.total(over, lambda r: values.choose(*inside(r), values.literal(0)))

        def make(key: Key, cell: Cell) -> Cell:
            hits, value = at(key, write.loops, _OUTERMOST)
            return cells.choose(hits, cells.written(cell, self._addition(cells.keep, value)), cell)

        return table.swept(make)
