"""Loops, and the comparisons that may need one (spec/solver.md, Q25).

A search unrolls a loop. A proof takes one round that settles it, if any round does (a Skolem
constant), and adds what follows for the rounds at other keys that the script happens to read.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import combinations, islice, takewhile
from operator import ge, gt, le, lt
from typing import NamedTuple, Protocol

from hitherto_checker.smt import smtlib
from hitherto_checker.smt.policies.structures import KIND, Column, Structures
from hitherto_checker.smt.policies.vocabulary import Vocabulary
from hitherto_checker.smt.smtlib import FALSE, TRUE, both, either, every, implies, negate, some
from hitherto_checker.smt.symbolic import Symbol

_ORDERS = {"<": lt, "<=": le, ">": gt, ">=": ge}
_USUAL_TEXT, _USUAL_OBJECT = 40, 12  # characters, and keys
_GENERATIONS = 3  # an instance may have loops of its own, and read new keys
_KEYS_A_LOOP = 6
_MOST_FACTS = 2000  # that instances may add to a script
_MOST_SUMS, _MOST_RELATED = 20, 6  # sums, and pairs of them
_FEW_PAIRS = 48  # of a loop and a key: so few that any loop is tried at any key


class Round(NamedTuple):
    exists: str
    key: Symbol  # of a list, the index
    value: Symbol
    single: Symbol  # what a loop with one name takes


class Collection(Protocol):
    @property
    def source(self) -> object:
        """Where `keys_read` has the keys at which it is read."""

    @property
    def is_one(self) -> str: ...

    def rounds(self, matters: str) -> Sequence[Round] | None:
        """All of them, in order. None in a proof, unless they are written out."""

    def round_at(self, key: Symbol) -> Round: ...


@dataclass
class _Universal:
    """A fact about every round of a collection."""

    collection: Collection
    fact: Callable[[Round], str]
    own: list[Symbol]  # the keys at which it holds by construction
    done: list[Symbol] = field(default_factory=list)


class _Sum(NamedTuple):
    over: Collection
    addend: Callable[[Round], Symbol]
    total: Symbol


class Enumeration(NamedTuple):
    """An object that a search loops over, and the ranks of its keys."""

    matters: str
    identity: str
    ranks: tuple[str, ...]


class Values(Structures):
    def __init__(
        self,
        vocabulary: Vocabulary,
        script: smtlib.Script,
        width: int | None,
        followed: int = 0,
        *,
        linear: bool = True,
        poll: Callable[[], None] = lambda: None,
    ) -> None:
        """With no `width` it is for a proof, where with `linear` a product is any function."""
        super().__init__(vocabulary, script, width, linear=linear)
        self.poll = poll
        self.followed = [self.unknown() for _ in range(followed)]
        self.enumerations: dict[Enumeration, None] = {}
        self.usually_lists: dict[str, None] = {}
        self._universals: list[_Universal] = []
        self._sums: list[_Sum] = []
        self._measured: set[Symbol] = set()
        self._memberships: dict[tuple[Symbol, Symbol, str], str] = {}

    def followed_columns(self) -> list[Column]:
        return [column for key in self.followed for column in self.columns(key)]

    def members(self, whole: Symbol, *, in_order: bool = False) -> Collection:
        """With `in_order`, a witness will keep the order of an object's keys."""
        return _Members(self, whole, whole.is_a("object"), in_order)

    def exists(self, over: Collection, test: Callable[[Round], str], matters: str = TRUE) -> str:
        """Whether some round passes. A search limits the size wherever it `matters`."""
        self.poll()
        if over.is_one == FALSE:
            return FALSE
        if (rounds := over.rounds(matters)) is not None:
            return self.name(some(both(one.exists, test(one)) for one in rounds))
        return self.example(over, test)[0]

    def example(self, over: Collection, test: Callable[[Round], str]) -> tuple[str, Round]:
        """In a proof: whether some round passes, and if so, any such round that one cares for."""
        chosen = self._any_round(over)
        found = self.name(both(chosen.exists, test(chosen)))
        self._universals.append(_Universal(over, lambda r: implies(test(r), found), [chosen.key]))
        return found, chosen

    def every_item(self, whole: Symbol, test: Callable[[Symbol], str], matters: str = TRUE) -> str:
        """Whether no item of it fails. That is so of whatever is no list."""
        over = _Members(self, whole, FALSE)
        return negate(self.exists(over, lambda one: negate(test(one.value)), matters))

    def every_value(self, whole: Symbol, test: Callable[[Symbol], str], matters: str = TRUE) -> str:
        """As `every_item`, and also of an object's values."""
        return negate(self.exists(self.members(whole), lambda r: negate(test(r.value)), matters))

    def total(
        self, over: Collection, addend: Callable[[Round], Symbol], matters: str = TRUE
    ) -> Symbol:
        self.poll()
        if over.is_one == FALSE:
            return self.UNDEFINED
        if (rounds := over.rounds(matters)) is None:
            return self._any_total(over, addend)
        addends = [(one.exists, addend(one)) for one in rounds]
        defined = every(implies(counts, one.is_a("number")) for counts, one in addends)
        return self.number(self.sum_of(addends), self.name(both(over.is_one, defined)))

    def sum_of(self, addends: Sequence[tuple[str, Symbol]]) -> str:
        """Of those that count."""
        terms = [self.functions.choose(on, one.number, "0.0", "Real") for on, one in addends]
        return self.name(smtlib.apply("+", ["0.0", *terms]), "Real") if terms else self.constant(0)

    def _any_total(self, over: Collection, addend: Callable[[Round], Symbol]) -> Symbol:
        """The sum of the positive addends, and that of the negative ones."""
        gains, losses = self.script.fresh("Real"), self.script.fresh("Real")
        up, down = self._any_round(over), self._any_round(over)
        high, low = addend(up), addend(down)
        # `up` is a round that adds no number, if there is one.
        defined = self.name(both(over.is_one, implies(up.exists, high.is_a("number"))))

        def bounded(one: Round) -> str:
            value = addend(one)
            within = both(value.is_a("number"), f"(<= {losses} {value.number} {gains})")
            return implies(defined, within)

        self.script.require(
            f"(<= {losses} 0.0 {gains})",
            implies(both(defined, f"(> {gains} 0.0)"), both(up.exists, f"(> {high.number} 0.0)")),
            implies(both(defined, f"(< {losses} 0.0)"), both(down.exists, f"(< {low.number} 0.0)")),
            *(implies(one.exists, bounded(one)) for one in (up, down)),
        )
        self._universals.append(_Universal(over, bounded, [up.key, down.key]))
        total = self.number(self.name(f"(+ {gains} {losses})", "Real"), defined)
        self._sums.append(_Sum(over, addend, total))
        return total

    def _relate(self, one: _Sum, other: _Sum) -> None:
        """Where one sum is the greater, or alone is undefined, that shows at some key."""
        key = self.unknown()
        for this, that in ((one, other), (other, one)):
            mine, theirs = self._share(this, key), self._share(that, key)
            is_greater = both(that.total.defined, f"(> {this.total.number} {that.total.number})")
            is_alone = both(that.over.is_one, negate(that.total.defined))
            self.script.require(
                implies(both(this.total.defined, is_greater), f"(> {mine.number} {theirs.number})"),
                implies(this.total.defined, mine.is_a("number")),
                implies(both(this.total.defined, is_alone), negate(theirs.is_a("number"))),
            )

    def _share(self, of: _Sum, key: Symbol) -> Symbol:
        """Each round counts at one key only, though a list is also read at a negative index."""
        one = of.over.round_at(key)
        counts = both(one.exists, self.equal(one.key, key))
        return self.choose(counts, of.addend(one), self.literal(0))

    def _any_round(self, over: Collection) -> Round:
        self.keys_read.setdefault(over.source, {})[key := self.unknown()] = None
        return over.round_at(key)

    def settle(self) -> None:
        """Instantiate the loops. Leaving this out is sound, and proves less."""
        pairs = list(combinations(self._sums[:_MOST_SUMS], 2))
        pairs.sort(key=lambda pair: pair[0].over.source != pair[1].over.source)
        most = len(self.script.facts) + _MOST_FACTS

        def has_room(_: object) -> bool:
            self.poll()
            return len(self.script.facts) < most

        self._sums.clear()
        for generation in range(_GENERATIONS):
            for universal, key in takewhile(has_room, list(self._instances())):
                universal.done.append(key)
                one = universal.collection.round_at(key)
                if one.exists != FALSE:
                    self.script.require(implies(one.exists, universal.fact(one)))
            for pair in takewhile(has_room, pairs[: 0 if generation else _MOST_RELATED]):
                self._relate(*pair)

    def _instances(self) -> Iterator[tuple[_Universal, Symbol]]:
        read = dict.fromkeys(key for keys in self.keys_read.values() for key in keys)
        anywhere = [key for key in read if key.kind != KIND["string"]]  # and so no field's name
        is_small = len(anywhere) * len(self._universals) <= _FEW_PAIRS
        for universal in self._universals:
            keys = [*self.keys_read.get(universal.collection.source, ()), *anywhere * is_small]
            new = (k for k in dict.fromkeys(keys) if k not in (*universal.own, *universal.done))
            for key in islice(new, _KEYS_A_LOOP - len(universal.done)):
                yield universal, key

    def length(self, whole: Symbol) -> Symbol:
        size = self.measure(whole)
        if self.width is None and whole not in self._measured:
            self._measured.add(whole)
            self.counts(self.members(whole), size.number)
        return size

    def counts(self, over: Collection, size: str) -> None:
        """In a proof: a collection of this size has a round just if that is not 0."""
        has_one = self.exists(over, lambda _: TRUE)
        self.script.require(implies(over.is_one, self.same(has_one, f"(> {size} 0.0)")))

    def compare(self, operator: str, one: Symbol, other: Symbol, matters: str = TRUE) -> str:
        if operator in ("in", "not in"):
            holds = self._within(one, other, matters)
            may_hold = either(
                both(one.defined, other.is_a("list", "object")),
                both(one.is_a("string"), other.is_a("string")),
            )
            return holds if operator == "in" else both(may_hold, negate(holds))
        if not any(side.number in self.functions.constants for side in (one, other)):
            self.compared.update(
                {s: None for s in (one, other) if not {one, other} & {*self.items}}
            )
        if operator == "==":
            return self.equal(one, other)
        if operator == "!=":
            return both(one.defined, other.defined, negate(self.equal(one, other)))
        if operator not in _ORDERS:
            raise AssertionError(f"the comparison `{operator}` has no encoding")
        if both(one.is_a("string"), other.is_a("string")) != FALSE:
            self.ordered[one, other] = None
        kinds = some(both(one.is_a(kind), other.is_a(kind)) for kind in ("number", "string"))
        left, right = map(self.functions.constants.get, (one.number, other.number))
        if left is not None and right is not None:
            return both(kinds, smtlib.truth(_ORDERS[operator](left, right)))
        return both(kinds, f"({operator} {one.number} {other.number})")

    def _within(self, item: Symbol, whole: Symbol, matters: str) -> str:
        if (key := (item, whole, matters)) not in self._memberships:
            listed = _Members(self, whole, FALSE)
            in_list = self.exists(listed, lambda one: self.compare("==", item, one.value), matters)
            is_key = both(whole.is_a("object"), item.is_a("string"))
            if is_key != FALSE:
                self.keys_read.setdefault(whole, {})[item] = None
                is_key = both(is_key, self.field_at(whole.number, item.number).defined)
            self._memberships[key] = self.name(either(in_list, is_key, self.occurs(item, whole)))
        return self._memberships[key]

    def preferences(self) -> list[str]:
        """What makes a witness plain, and its strings easy to find. Any of them may fail."""
        applied = self.functions.applications
        dates = [result for result in applied.get("instant", {}).values() if result[0] != FALSE]
        unlisted = self.constant(len(self.vocabulary.domain.strings))
        most = {"string": _USUAL_TEXT, "list": self.vocabulary.widest, "object": _USUAL_OBJECT}
        sizes = [(size, most[kind]) for kind in most for (size,) in applied.get(kind, {}).values()]
        groups = [
            every(f"(<= {size} {limit})" for size, limit in sizes if not size.isdigit()),
            every(self.usually_lists),
            every(one.is_a("undefined", "number", "string") for one in self.compared),
            every(implies(s.is_a("string"), f"(>= {s.number} {unlisted})") for s in self.compared),
            every(f"(<= 0.0 {seconds} 4000000000.0)" for on, seconds in dates if on != TRUE),
        ]
        return [group for group in groups if group != TRUE]


class _Members:
    """The rounds of a value: as a list, and where `is_object`, as an object."""

    def __init__(
        self, values: Values, whole: Symbol, is_object: str, in_order: bool = False
    ) -> None:
        self._values, self._whole, self._in_order = values, whole, in_order
        self._is_list, self._is_object = whole.is_a("list"), is_object
        self.source: object = whole
        self.is_one = either(self._is_list, is_object)

    def rounds(self, matters: str) -> Sequence[Round] | None:
        values, whole = self._values, self._whole
        if whole in values.items:
            items = enumerate(values.items[whole])
            return [Round(whole.defined, values.literal(n), item, item) for n, item in items]
        if values.width is None:
            return None
        of_list = self._of_list(matters) if self._is_list != FALSE else []
        of_object = self._of_object(matters) if self._is_object != FALSE else []
        if not of_list or not of_object:
            return of_list or of_object
        return [
            Round(
                values.name(either(one.exists, other.exists)),
                *(
                    values.choose(self._is_list, a, b)
                    for a, b in zip(one[1:], other[1:], strict=True)
                ),
            )
            for one, other in zip(of_list, of_object, strict=True)
        ]

    def _of_list(self, matters: str) -> list[Round]:
        values, identity = self._values, self._whole.number
        most = values.limit(both(matters, self._is_list), values.size("list", identity))
        items = [values.item_at(identity, values.constant(n)) for n in range(most)]
        return [
            Round(values.name(both(self._is_list, item.defined)), values.literal(n), item, item)
            for n, item in enumerate(items)
        ]

    def _of_object(self, matters: str) -> list[Round]:
        """That it has no other keys is added only when a model needs to be told."""
        values, identity = self._values, self._whole.number
        matters, size = values.name(both(matters, self._is_object)), values.size("object", identity)
        rounds: list[Round] = []
        for n in map(values.constant, range(values.limit(matters, size))):
            (rank,), is_new = values.functions.apply("key", (identity, n), ["Real"])
            key, value = Symbol(KIND["string"], rank, ()), values.field_at(identity, rank)
            is_there = f"(< {n} {size})"
            if is_new:
                follows = f"(< {rounds[-1].key.number} {rank})" if rounds else f"(<= 0.0 {rank})"
                values.script.require(implies(is_there, both(value.defined, follows)))
            if rounds and self._in_order:
                values.ordered[rounds[-1].key, key] = None
            rounds.append(Round(values.name(both(self._is_object, is_there)), key, value, key))
        values.enumerations[Enumeration(matters, identity, tuple(r.key.number for r in rounds))] = (
            None
        )
        values.usually_lists[negate(matters)] = None
        return rounds

    def round_at(self, key: Symbol) -> Round:
        values = self._values
        value = values.look_up(self._whole, key)
        if self._is_list != FALSE and key.is_a("number") != FALSE:
            place = values.from_the_start(self._whole, key.number)
            key = values.choose(both(self._is_list, key.is_a("number")), values.number(place), key)
        single = values.choose(self._is_list, value, key) if self._is_object != FALSE else value
        return Round(values.name(both(self.is_one, value.defined)), key, value, single)
