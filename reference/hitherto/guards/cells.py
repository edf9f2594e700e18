"""Kept values and times as JSON data, and back (spec/monitor.md, Formats).

A wrong shape raises ValueError, TypeError or BadValue, for `wire` to report.
"""

import re
from decimal import Decimal
from typing import Any

from immutables import Map

from hitherto.guards import demand, windows
from hitherto.guards.plan import Cell, Plan
from hitherto_spec import values
from hitherto_spec.errors import BadValue
from hitherto_spec.guards import syntax
from hitherto_spec.guards.syntax import Keep
from hitherto_spec.values import UNDEFINED, MaybeValue, Number, copy_value, key_of, spell

_LONG_SUM = re.compile(r"-?[0-9]{1,1100}(\.[0-9]{1,1000})?")


def boxed(value: MaybeValue) -> list[object]:
    return [] if value is UNDEFINED else [value]


def unboxed(box: object) -> MaybeValue:
    if not isinstance(box, list) or len(box) > 1:
        raise ValueError("wrong box")
    return copy_value(box[0]) if box else UNDEFINED


def sent(keep: Keep, held: Any, paths: demand.Paths) -> list[object]:
    """The box of a kept name in a record."""
    if not isinstance(held, Map):
        return _kept_box(keep, held if keep.adds else demand.narrowed(held, paths))
    rows = []
    for key, value, *_ in held.values():
        if inner := demand.under_key(paths, key):
            shown = demand.narrowed(value, inner)
            rows.append([copy_value(key), *_kept_box(keep, shown)])
    return [sorted(rows, key=lambda row: spell(row[0]))]


def received(keep: Keep, box: Any) -> Any:
    if not keep.is_table or box == []:
        return _kept_value(keep, box)
    [rows] = _list(box)
    pairs = [(copy_value(key), _kept_value(keep, rest)) for key, *rest in map(_list, _list(rows))]
    return Map((key_of(pair[0]), pair) for pair in pairs)


def saved(plan: Plan, cell: Cell, held: Any) -> list[Any]:
    if not isinstance(cell, syntax.Kept | syntax.Old):
        return boxed(held if held is UNDEFINED else copy_value(held))
    keep = plan.source.kept[cell.name]
    if isinstance(held, windows.Window):
        return [
            [copy_value(key), event, _kept_box(keep, value), copy_value(time)]
            for key, value, event, time in windows.writes(held, keep.adds)
        ]
    rows = [[copy_value(e[0]), e[2], _kept_box(keep, e[1])] for e in held.values()]
    return sorted(rows, key=lambda row: spell(row[0]))


def restored(plan: Plan, cell: Cell, data: Any) -> Any:
    if not isinstance(cell, syntax.Kept | syntax.Old):
        return UNDEFINED if (time := unboxed(data)) is UNDEFINED else _number(time)
    keep, rows = plan.source.kept[cell.name], map(_list, _list(data))
    if isinstance(cell, syntax.Kept) and keep.within is not None:
        writes = (
            windows.Write(copy_value(key), _kept_value(keep, box), _event(event), _number(time))
            for key, event, box, time in rows
        )
        return windows.replayed(writes, keep.adds)
    entries = ((copy_value(key), _kept_value(keep, box), _event(event)) for key, event, box in rows)
    return Map((key_of(entry[0]), entry) for entry in entries)


def _kept_box(keep: Keep, value: Any) -> list[object]:
    if not keep.adds or value is UNDEFINED:
        return boxed(value)
    try:
        return [copy_value(value)]
    except BadValue:  # a sum may have more digits than any of its additions is allowed
        return [f"{values.exact(value):f}"]


def _kept_value(keep: Keep, box: object) -> MaybeValue:
    value = unboxed(box)
    if not keep.adds or value is UNDEFINED or value is None:  # null stands for a sum that is unread
        return value
    return (
        Decimal(value) if isinstance(value, str) and _LONG_SUM.fullmatch(value) else _number(value)
    )


def _list(data: object) -> list[Any]:
    if not isinstance(data, list):
        raise ValueError("wrong list")
    return data


def _number(data: Any) -> Number:
    if values.kind(data) != "number":
        raise ValueError("wrong number")
    return values.canonical_number(data)


def _event(data: object) -> int:
    if type(data) is not int or data < 1:
        raise ValueError("wrong event")
    return data
