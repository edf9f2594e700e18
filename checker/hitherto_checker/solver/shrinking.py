"""Making a witness plain: one change at a time, for as long as it stays a witness."""

import math
from collections.abc import Callable, Iterator
from decimal import Decimal
from fractions import Fraction
from itertools import count
from typing import Any

from hitherto_checker.solver.witness import Lines
from hitherto_spec.values import Number, canonical_number, exact, kind

_LONGEST_SHRUNK = 64
_MOST_PLACES = 4


def simplest(lines: Lines, holds: Callable[[Lines], bool]) -> Lines:
    return rounded(_shrunk(lines, holds), holds)


def with_small_numbers(lines: Lines, holds: Callable[[Lines], bool]) -> Lines:
    """Time starts at 0, and a number that only has to differ from others is a small one."""
    if times := [exact(line["time"]) for line in lines if "time" in line]:
        start = math.floor(min(times))
        shifted = [
            line | {"time": canonical_number(exact(line["time"]) - start)}
            if "time" in line
            else line
            for line in lines
        ]
        lines = next(filter(holds, [_at_once(lines), shifted]), lines)
    for number in sorted(_all_numbers(lines), key=exact)[:_LONGEST_SHRUNK]:
        taken = _all_numbers(lines)
        spare = next(n for n in count(1) if n not in taken)
        smaller = (n for n in dict.fromkeys((spare, 1, 0, -1)) if abs(n) + 1 < abs(exact(number)))
        lines = next(filter(holds, (_everywhere(lines, number, n) for n in smaller)), lines)
    return lines


def _at_once(lines: Lines) -> Lines:
    return [line | {"time": 0} if "time" in line else line for line in lines]


def _all_numbers(lines: Lines) -> set[Number]:
    return {n for line in lines for n in _numbers([line["set"], line.get("time")])}


def _everywhere(lines: Lines, old: Number, new: Number) -> Lines:
    keys = ("set", "time")
    return [line | {k: _replaced(line[k], old, new) for k in keys if k in line} for line in lines]


def rounded(lines: Lines, holds: Callable[[Lines], bool]) -> Lines:
    """Each fraction becomes a rounder number, everywhere at once. The largest makes room first."""
    fractions = {number for number in _all_numbers(lines) if not isinstance(number, int)}
    for number in sorted(fractions, key=exact, reverse=True)[:_LONGEST_SHRUNK]:
        options = (_everywhere(lines, number, rounder) for rounder in _rounder(number))
        lines = next(filter(holds, options), lines)
    return lines


def _rounder(number: Number) -> Iterator[Number]:
    for places in range(_MOST_PLACES):
        for way in (math.ceil, math.floor):
            digits = way(Fraction(exact(number)) * 10**places)
            yield canonical_number(Decimal(f"{digits}e-{places}"))


def _numbers(value: Any) -> Iterator[Number]:
    if kind(value) == "number":
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _numbers(item)


def _replaced(value: Any, old: Number, new: Number) -> Any:
    if isinstance(value, dict):
        return {key: _replaced(item, old, new) for key, item in value.items()}
    if isinstance(value, list):
        return [_replaced(item, old, new) for item in value]
    return new if kind(value) == "number" and exact(value) == exact(old) else value


def _shrunk(lines: Lines, holds: Callable[[Lines], bool]) -> Lines:
    """`lines`, without any event, message, label or value that can go."""
    improved = len(lines) <= _LONGEST_SHRUNK
    while improved:
        improved = False
        for position in reversed(range(len(lines))):
            while smaller := next(filter(holds, _smaller(lines, position)), None):
                improved, dropped, lines = True, len(smaller) < len(lines), smaller
                if dropped:
                    break
    return lines


def _smaller(lines: Lines, position: int) -> Iterator[Lines]:
    line = lines[position]

    def changed(**fields: object) -> Lines:
        return [*lines[:position], line | fields, *lines[position + 1 :]]

    if position < len(lines) - 1:
        yield [
            other | {"recv": [n - (n > position) for n in other["recv"] if n != position]}
            for other in lines
            if other is not line
        ]
    if line["set"]:
        yield changed(set={})
    if line["event"]:
        yield changed(event="")
    for sender in line["recv"]:
        yield changed(recv=[other for other in line["recv"] if other != sender])
    if len(line["set"]) <= _LONGEST_SHRUNK:
        for values in with_a_part_less(line["set"]):
            yield changed(set=values)


def with_a_part_less(value: object) -> Iterator[Any]:
    if isinstance(value, dict):
        for key, inner in value.items():
            yield {other: item for other, item in value.items() if other != key}
            yield from (value | {key: smaller} for smaller in with_a_part_less(inner))
    elif isinstance(value, str) and value.endswith("aa"):  # it was padded to some length
        yield from (value.rstrip("a"), value.rstrip("a") + "a")
    elif isinstance(value, list) and len(value) <= _LONGEST_SHRUNK:
        for n, inner in reversed(list(enumerate(value))):
            yield [*value[:n], *value[n + 1 :]]
            yield from ([*value[:n], less, *value[n + 1 :]] for less in with_a_part_less(inner))
