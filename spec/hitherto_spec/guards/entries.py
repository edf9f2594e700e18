"""What a kept name holds (spec/guards.md, G49 to G52), for the oracle.

It is the list of the writes that still count. Its value is worked out from them at each reading.
"""

from collections.abc import Hashable
from typing import NamedTuple

from hitherto_spec import limits, values
from hitherto_spec.errors import BadValue
from hitherto_spec.guards.syntax import Keep
from hitherto_spec.values import UNDEFINED, MaybeValue, Table, Value


class Entry(NamedTuple):
    key: Value  # null for a single value
    value: MaybeValue
    event: int  # the one that wrote it


def dropped(entries: list[Entry], key: Value) -> list[Entry]:
    return [entry for entry in entries if not values.equal(entry.key, key)]


def written(keep: Keep, entries: list[Entry], key: Value, value: MaybeValue, e: int) -> list[Entry]:
    new = Entry(_admitted(key), value if value is UNDEFINED else _admitted(value), e)
    if keep.adds:
        return [*entries, new]
    return dropped(entries, key) if value is UNDEFINED else [*dropped(entries, key), new]


def _admitted(value: Value) -> Value:
    values.check_kept_size(value)
    return values.copy_value(value)  # which refuses one past the limits of any value


def check_size(keep: Keep, entries: list[Entry]) -> None:
    keys = {values.key_of(entry.key) for entry in entries}
    if len(keys if keep.within is None else entries) > limits.KEPT_ENTRIES:
        raise BadValue(
            f"`{keep.name}` would hold more than the limit of {limits.KEPT_ENTRIES:,} entries",
            hint="`drop` its keys, or give it a shorter `within`",
        )


def value_of(keep: Keep, entries: list[Entry]) -> "MaybeValue | Table":
    by_key: dict[Hashable, list[Entry]] = {}
    for entry in entries:
        by_key.setdefault(values.key_of(entry.key), []).append(entry)
    table = Table(
        {
            hashed: (own[0].key, values.total(e.value for e in own) if keep.adds else own[0].value)
            for hashed, own in by_key.items()
        },
        absent=0 if keep.adds else UNDEFINED,
    )
    return table if keep.is_table else values.index(table, None)
