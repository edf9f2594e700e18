"""What a kept name holds (spec/guards.md, G50), as a persistent hash trie.

A write gives a new table that shares all but one path with the old one. So an event costs the same
whatever the table's size, and one that is denied or undone is simply let go. A single value is a
table whose only key is null.
"""

from collections.abc import Hashable, Iterator
from typing import Any, Final, TypeAlias

from immutables import Map

from hitherto_spec import limits, values
from hitherto_spec.errors import BadValue, GuardError
from hitherto_spec.values import UNDEFINED, MaybeValue, Value, key_of

# The key, its value, and the number of the latest event that changed it. A window adds more, and
# a table that came in a stamp has only the first two.
Entry: TypeAlias = tuple[Any, ...]
Entries: TypeAlias = "Map[Hashable, Entry]"  # by `key_of` each key

EMPTY: Final[Entries] = Map()

_add = values.ARITHMETIC["+"]


def assigned(table: Entries, key: Value, value: MaybeValue, event: int) -> Entries:
    if value is UNDEFINED:
        return dropped(table, key)
    hashed = key if type(key) is str else key_of(key)
    if (old := table.get(hashed)) is not None:
        if old[1] is value:
            return table
        if values.equal(old[1], value):  # still replaced, so that `is` answers the next time
            event = old[2]
    return table.set(hashed, (key, value, event))


def added(table: Entries, key: Value, amount: Any, event: int) -> Entries:
    hashed = key if type(key) is str else key_of(key)
    total = 0 if (old := table.get(hashed)) is None else old[1]
    total = total + amount if type(total) is int and type(amount) is int else _add(total, amount)
    return table.set(hashed, (key, total, event))


def dropped(table: Entries, key: Value) -> Entries:
    hashed = key_of(key)
    return table.delete(hashed) if hashed in table else table


def written_at(table: Entries, event: int) -> Entries:
    return Map((hashed, (*entry[:2], event, *entry[3:])) for hashed, entry in table.items())


def last_writes(writes: Iterator[tuple[Value, MaybeValue]]) -> list[tuple[Value, MaybeValue]]:
    """Of each key. To repeat these changes nothing, not even an entry's event."""
    return list({key_of(write[0]): write for write in writes}.values())


def storable(name: str, is_admitted: bool, value: MaybeValue) -> MaybeValue:
    """A key or a value that is within the limits (G52). A variable's is held to all but one."""
    if value is UNDEFINED:
        return value
    try:
        values.check_kept_size(value)
        return value if is_admitted else values.copy_value(value)
    except BadValue as error:
        raise GuardError(f"cannot keep `{name}`: {error.message}", hint=error.hint) from None


def too_large(name: str) -> GuardError:
    return GuardError(
        f"`{name}` would hold more than the limit of {limits.KEPT_ENTRIES:,} entries",
        hint="`drop` its keys, or give it a shorter `within`",
    )
