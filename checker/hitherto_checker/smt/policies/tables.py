"""A kept name at all its keys, and all that a lifeline remembers (spec/solver.md, Q26).

A `Table` is a recipe: how its cell at any key comes from the cells of earlier tables at that key.
A cell is worked out only when it is read. A single value is a table whose one key is empty.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain, combinations, islice, product
from typing import TypeAlias

from hitherto_checker.smt.policies.cells import Cell, Cells
from hitherto_checker.smt.policies.structures import Column
from hitherto_checker.smt.policies.values import Round, Values
from hitherto_checker.smt.smtlib import FALSE, TRUE, both, every, implies, negate, some
from hitherto_checker.smt.symbolic import Symbol
from hitherto_spec.guards import syntax
from hitherto_spec.guards.syntax import Keep

Key: TypeAlias = tuple[Symbol, ...]

_MOST_FOLLOWED = 9  # cells of one table


def same_key(values: Values, one: Key, other: Key) -> str:
    return values.name(every(map(values.equal, one, other)))


class Table:
    def __init__(
        self,
        cells: Cells,
        sources: Sequence["Table"],
        make: Callable[..., Cell],
        size: Callable[[], str],
        *,
        guesses: bool = False,
    ) -> None:
        """`make` takes a key and the sources' cells there. If it `guesses`, it is no function."""
        self.cells, self._values = cells, cells.values
        self.keys: dict[Key, None] = {key: None for source in sources for key in source.keys}
        self._sources, self._make, self._count, self._guesses = sources, make, size, guesses
        self._known: dict[Key, Cell] = {}
        self._size: str | None = None

    @staticmethod
    def empty(values: Values, keep: Keep) -> "Table":
        cells = Cells.of(values, keep)
        return Table(cells, [], lambda _: cells.empty, lambda: "0.0")

    @staticmethod
    def unknown(values: Values, keep: Keep, now: str) -> "Table":
        cells = Cells.of(values, keep)
        return Table(cells, [], lambda _: cells.unknown(now), lambda: _count(values), guesses=True)

    def at(self, key: Key) -> Cell:
        pending = [self]
        while pending:  # a long run would go too deep for recursion
            table = pending[-1]
            if missing := [one for one in table._sources if key not in one._known]:
                pending += missing
            elif key not in pending.pop()._known:
                table._work_out(key)
        return self._known[key]

    def _work_out(self, key: Key) -> None:
        self._values.poll()
        cell = self._make(key, *(source._known[key] for source in self._sources))
        for other, known in self._known.items() if self._guesses else ():
            alike = same_key(self._values, key, other)
            self._values.script.require(implies(alike, self.cells.same(cell, known)))
        self._known[key] = cell

    def size(self) -> str:
        """In a proof, the number of its keys."""
        self._size = self._size or self._count()
        return self._size

    def or_else(self, condition: str, other: "Table") -> "Table":
        if self is other or condition in (TRUE, FALSE):
            return other if condition == FALSE else self
        return Table(
            self.cells,
            [self, other],
            lambda _, one, rest: self.cells.choose(condition, one, rest),
            lambda: self._values.functions.choose(condition, self.size(), other.size(), "Real"),
        )

    def changed(self, condition: str, key: Key, change: Callable[[Cell], Cell]) -> "Table":
        """With one write or one `drop`, if the condition holds and the key is defined."""
        values, cells = self._values, self.cells
        condition = values.name(both(condition, *(part.defined for part in key)))
        if condition == FALSE:
            return self

        def make(at: Key, cell: Cell) -> Cell:
            hits = both(condition, same_key(values, at, key))
            return cell if hits == FALSE else cells.choose(hits, change(cell), cell)

        def size() -> str:
            now, before = (f"(ite {cells.is_present(t.at(key))} 1.0 0.0)" for t in (table, self))
            return values.name(f"(+ {self.size()} (- {now} {before}))", "Real")

        table = Table(cells, [self], make, size)
        table.keys[key] = None
        return table

    def swept(self, make: Callable[[Key, Cell], Cell]) -> "Table":
        """In a proof, with the writes of a loop."""
        return Table(self.cells, [self], make, lambda: _count(self._values), guesses=True)

    def expired(self, now: str) -> "Table":
        def size() -> str:
            self._values.script.require(f"(<= {(left := _count(self._values))} {self.size()})")
            return left

        cells = self.cells
        return Table(cells, [self], lambda _, c: cells.expired(c, now), size, guesses=cells.guesses)

    def columns(self) -> list[Column]:
        keep, values = self.cells.keep, self._values
        columns = [
            one for key in followed_keys(values, keep) for one in self.cells.columns(self.at(key))
        ]
        if keep.is_table and keep.name in values.vocabulary.counted:
            columns.append((self.size(), "Real"))
        return columns


def _count(values: Values) -> str:
    values.script.require(f"(>= {(count := values.script.fresh('Int'))} 0)")
    return f"(to_real {count})"


def followed_keys(values: Values, keep: Keep) -> Iterator[Key]:
    parts, followed = len(keep.writes[0].keys), values.followed
    keys = chain(combinations(followed, parts), islice(product(followed, repeat=parts), 100))
    return islice(dict.fromkeys(keys), _MOST_FOLLOWED)


class Reading:
    """A table as a formula sees it. Unless it `is_one`, the name is undefined."""

    def __init__(self, table: Table, is_one: str) -> None:
        self.table, self.is_one = table, is_one
        self._cells, self._values = table.cells, table.cells.values
        self.source: object = table.cells.keep.name
        self.parts = len(table.cells.keep.writes[0].keys)

    def split(self, key: Symbol) -> Key:
        """The parts of a key. One is undefined if it is no list of so many."""
        values = self._values
        if self.parts == 1:
            return (key,)
        if len(values.items.get(key, ())) == self.parts:
            return values.items[key]
        size = values.same(values.size("list", key.number), values.constant(self.parts))
        items = (values.item_at(key.number, values.constant(n)) for n in range(self.parts))
        return tuple(values.only(both(key.is_a("list"), size), item) for item in items)

    def joined(self, key: Key) -> Symbol:
        return key[0] if self.parts == 1 else self._values.list_of(key)

    def has(self, key: Key) -> str:
        is_present = self._cells.is_present(self.table.at(key))
        return self._values.name(both(self.is_one, *(part.defined for part in key), is_present))

    def value(self, key: Key) -> Symbol:
        """At a key that is defined."""
        return self._values.only(self.is_one, self._cells.read(self.table.at(key)))

    def absent(self) -> Symbol:
        return self._values.only(self.is_one, self._cells.read(self._cells.empty))

    def length(self) -> Symbol:
        values = self._values
        if values.width is not None:
            return values.total(self, lambda _: values.literal(1))
        values.counts(self, self.table.size())
        return values.number(self.table.size(), self.is_one)

    def rounds(self, matters: str) -> Sequence[Round] | None:
        if self._values.width is None:
            return None
        keys, rounds = list(self.table.keys), []
        for n, key in enumerate(keys):
            is_repeated = some(same_key(self._values, key, earlier) for earlier in keys[:n])
            exists = self._values.name(both(self.has(key), negate(is_repeated)))
            rounds.append(Round(exists, self.joined(key), self.value(key), self.joined(key)))
        return rounds

    def round_at(self, key: Symbol) -> Round:
        parts = self.split(key)
        return Round(self.has(parts), key, self.value(parts), key)


@dataclass(frozen=True)
class Memory:
    """What a lifeline remembers after an event, beyond its truths and its variables."""

    started: str
    time: str
    kept: Mapping[str, Table] = field(default_factory=dict)  # one that is missing is empty
    # For each window: whether an event counts for it, and if so the time of the latest.
    windows: Mapping[int, tuple[str, str]] = field(default_factory=dict)

    @staticmethod
    def start(values: Values) -> "Memory":
        return Memory(FALSE, values.constant(0))

    @staticmethod
    def unknown(values: Values, role: str | None) -> "Memory":
        """For a proof: whatever a lifeline in this role may remember."""
        fresh, plan = values.script.fresh, values.vocabulary.plan
        started, time = fresh(), fresh("Real")
        kept = {keep.name: Table.unknown(values, keep, time) for keep in plan.kept_on(role)}
        windows = {part: (fresh(), fresh("Real")) for part in _windows(values, role)}
        values.script.require(*(implies(on, f"(<= {t} {time})") for on, t in windows.values()))
        return Memory(started, time, kept, windows)

    @staticmethod
    def choose(values: Values, condition: str, one: "Memory", other: "Memory") -> "Memory":
        if one is other or condition in (TRUE, FALSE):
            return other if condition == FALSE else one
        choose, condition = values.functions.choose, values.name(condition)
        kept = {
            name: one.table(values, name).or_else(condition, other.table(values, name))
            for name in {**one.kept, **other.kept}
        }
        windows = {}
        for part in {**one.windows, **other.windows}:
            (on, time), (else_on, else_time) = one.window(part), other.window(part)
            windows[part] = (
                choose(condition, on, else_on),
                choose(condition, time, else_time, "Real"),
            )
        time = choose(condition, one.time, other.time, "Real")
        return Memory(choose(condition, one.started, other.started), time, kept, windows)

    def table(self, values: Values, name: str) -> Table:
        return self.kept.get(name) or Table.empty(values, values.vocabulary.plan.source.kept[name])

    def window(self, part: int) -> tuple[str, str]:
        return self.windows.get(part, (FALSE, "0.0"))

    def columns(self, values: Values, role: str | None) -> list[Column]:
        """For a proof. Their number and sorts depend only on the role."""
        plan = values.vocabulary.plan
        columns = [(self.started, "Bool"), *[(self.time, "Real")] * plan.is_timed(role)]
        for part in _windows(values, role):
            columns += zip(self.window(part), ("Bool", "Real"), strict=True)
        for keep in plan.kept_on(role):
            columns += self.table(values, keep.name).columns()
        return columns


def _windows(values: Values, role: str | None) -> list[int]:
    plan = values.vocabulary.plan
    return [p for p in plan.needed(role) if isinstance(plan.parts[p].formula, syntax.Windowed)]
