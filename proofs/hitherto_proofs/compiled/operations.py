"""The library's operations on collections, tables, windows and times, as terms. This is trusted.

Both the code (`primitives`) and the rules (`recurrences`, `cells`) are put in these words. Each is
a free function, so what is proved is true whatever it computes. All that is assumed of them is
here: each `assume`, and each definition that is more than a free function.

Two tables count as one if no formula can tell them apart, and so do two forms of one number.
"""

from collections.abc import Hashable
from typing import NamedTuple

from hitherto.guards.demand import WHOLE, Paths
from hitherto_proofs.compiled.terms import NULL, ZERO, Term, Terms, integer
from hitherto_spec import limits


def made(terms: Terms, kind: str, name: Hashable, *arguments: Term) -> Term:
    """A free function, of whose result only the kind is known."""
    return terms.apply("Value", kind, terms.free(name, "Int", *arguments))


# Collections


def listed(terms: Terms, items: list[Term]) -> Term:
    return made(terms, "array", "list", *items)


def length(terms: Terms, whole: Term) -> Term:
    return terms.free("length", "Value", whole)


def instant(terms: Terms, text: Term) -> Term:
    return terms.free("instant", "Value", text)


def keys_in_order(terms: Terms, whole: Term) -> Term:
    return made(terms, "other", "keys in order", whole)


def pairs_in_order(terms: Terms, whole: Term) -> Term:
    return made(terms, "other", "pairs in order", whole)


def numbered(terms: Terms, items: Term) -> Term:
    return made(terms, "other", "numbered", items)


def alike_as_sent(terms: Terms, paths: Paths, one: Term, other: Term) -> Term:
    """Whether two fields of records agree, once they are trimmed to `paths` (M14)."""
    one, other = terms.as_value(one), terms.as_value(other)
    trimmed = terms.any([terms.same(one, other), terms.free(paths, "Bool", one, other)])
    if paths != WHOLE:
        return trimmed
    has_table = terms.any(terms.test("is_table", side) for side in (one, other))
    return terms.choose(has_table, trimmed, terms.test("alike", one, other))


# Tables, which are indexed by `hashed` keys


def hashed(terms: Terms, key: Term) -> Term:
    is_its_own = terms.any([terms.test("is_text", key), terms.same(key, NULL)])
    return terms.choose(is_its_own, key, terms.free("key_of", "Value", key))


def has(terms: Terms, table: Term, hashed: Term) -> Term:
    return terms.free("has", "Bool", table, hashed)


def entry(terms: Terms, table: Term, hashed: Term) -> tuple[Term, Term]:
    """Its key and its value."""
    return terms.free("key", "Value", table, hashed), terms.free("value", "Value", table, hashed)


def all_entries(terms: Terms, table: Term) -> Term:
    return made(terms, "other", "all entries", table)


def size(terms: Terms, whole: Term) -> Term:
    """Of a table or a string."""
    return terms.free("size", "Int", whole)


def is_too_large(terms: Terms, value: Term) -> Term:
    """By the size of G52."""
    nests = terms.any([terms.test("is_array", value), terms.test("is_object", value)])
    is_long = terms.test(">=", size(terms, value), integer(limits.KEPT_SIZE))
    is_big = terms.all([nests, terms.free("is too large", "Bool", value)])
    return terms.choose(terms.test("is_text", value), is_long, is_big)


def is_no_value(terms: Terms, value: Term) -> Term:
    """By the limits of G19 and G20, which arithmetic and lists of terms can pass."""
    is_past = terms.free("is past the limits", "Bool", value)
    return terms.all([terms.no(terms.test("is_simple", value)), is_past])


# Writes


class Writing(NamedTuple):
    """How a kept name is written at one event."""

    adds: bool
    event: Term  # its number
    now: Term | None  # None for a name with no `within`

    @property
    def kind(self) -> str:
        return "table" if self.now is None else "window"

    @property
    def marks(self) -> list[Term]:
        return [self.event] if self.now is None else [self.event, self.now]


NO_WRITES = Term("Value", "(writes 0)")


def written(terms: Terms, how: Writing, held: Term, key: Term, value: Term) -> Term:
    return made(terms, how.kind, ("written", how.adds), held, key, value, *how.marks)


def dropped(terms: Terms, kind: str, held: Term, key: Term) -> Term:
    return made(terms, kind, ("dropped", kind), held, key)


def one_write(terms: Terms, key: Term, value: Term) -> Term:
    return made(terms, "writes", "one write", key, value)


def joined(terms: Terms, first: Term, second: Term) -> Term:
    both = made(terms, "writes", "joined", first, second)
    rest = terms.choose(terms.same(second, NO_WRITES), first, both)
    return terms.choose(terms.same(first, NO_WRITES), second, rest)


def last_writes(terms: Terms, writes: Term) -> Term:
    """With `=`, a key's last write has the effect of all its writes."""
    last = made(terms, "writes", "last writes", writes)
    terms.assume(terms.same(_effect(terms, last), _effect(terms, writes)))
    terms.assume(_writes_each_key_once(terms, last))
    return last


def replayed(terms: Terms, how: Writing, held: Term, writes: Term) -> Term:
    """`written`, for each of `writes` in turn."""
    effect = writes if how.adds else _effect(terms, writes)
    result = made(terms, how.kind, ("replayed", how.adds), held, effect, *how.marks)
    if not how.adds and how.now is None:
        terms.assume(terms.implies(is_settled(terms, writes, held), terms.same(result, held)))
        once = _writes_each_key_once(terms, writes)
        terms.assume(terms.implies(once, is_settled(terms, writes, result)))
    return result


def is_settled(terms: Terms, writes: Term, table: Term) -> Term:
    """Whether these writes, with `=`, would leave the table as it is at any event."""
    return terms.free("is settled", "Bool", _effect(terms, writes), table)


def _effect(terms: Terms, writes: Term) -> Term:
    return terms.free("effect", "Value", writes)


def _writes_each_key_once(terms: Terms, writes: Term) -> Term:
    return terms.free("writes each key once", "Bool", writes)


# Windows


def entries(terms: Terms, window: Term) -> Term:
    return made(terms, "table", "entries", window)


def living(terms: Terms, window: Term) -> Term:
    """Its number of entries, as G52 counts them."""
    return terms.free("living", "Int", window)


def due(terms: Terms, window: Term) -> Term:
    return made(terms, "whole", "due", window)


def aged(terms: Terms, window: Term, now: Term, seconds: Term, adds: Term) -> Term:
    return made(terms, "window", "aged", window, now, seconds, adds)


def expired(terms: Terms, window: Term, now: Term, seconds: Term, adds: Term) -> Term:
    """`aged`, by the window's own length. Then nothing expires until after the time `due`."""
    result = aged(terms, window, now, seconds, adds)
    is_due = terms.compare(">", now, due(terms, window))
    terms.assume(terms.any([is_due, terms.same(result, window)]))
    return result


# Times


def is_no_time(terms: Terms, given: Term) -> Term:
    return terms.free("is no time", "Bool", given)


def seconds_of(terms: Terms, given: Term) -> Term:
    read = terms.free("seconds", "Value", given)
    return terms.choose(terms.test("is_number", read), read, terms.as_value(ZERO))


def assume_plain_floats(terms: Terms, given: Term, earlier: Term) -> None:
    """A float is its own time if it lies between a float that is a time and 9e15."""
    floats = [terms.test("is_real", one) for one in (given, earlier)]
    bounds = [terms.compare("<=", earlier, given), terms.compare("<", given, terms.literal(9e15))]
    is_itself = [terms.no(is_no_time(terms, given)), terms.same(seconds_of(terms, given), given)]
    terms.assume(terms.implies(terms.all(floats + bounds), terms.all(is_itself)))
