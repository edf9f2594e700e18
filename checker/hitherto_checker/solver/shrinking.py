"""Making a witness simpler, one change at a time, for as long as it stays a witness."""

import math
from collections.abc import Callable, Iterator
from decimal import Decimal
from fractions import Fraction
from typing import Any

from hitherto_checker.solver.witness import Lines
from hitherto_spec.values import Number, canonical_number, exact, kind

_LONGEST_SHRUNK = 64
_MOST_PLACES = 4


def simplest(lines: Lines, holds: Callable[[Lines], bool]) -> Lines:
    return _rounded(_shrunk(lines, holds), holds)


def _rounded(lines: Lines, holds: Callable[[Lines], bool]) -> Lines:
    """Each fraction becomes a rounder number, everywhere at once. The largest makes room first."""
    fractions = {n for line in lines for n in _numbers(line["set"]) if not isinstance(n, int)}
    for number in sorted(fractions, key=exact, reverse=True)[:_LONGEST_SHRUNK]:
        options = (
            [line | {"set": _replaced(line["set"], number, rounder)} for line in lines]
            for rounder in _rounder(number)
        )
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
        for values in _with_a_key_less(line["set"]):
            yield changed(set=values)


def _with_a_key_less(value: object) -> Iterator[dict[str, Any]]:
    if isinstance(value, dict):
        for key, inner in value.items():
            yield {other: item for other, item in value.items() if other != key}
            yield from (value | {key: smaller} for smaller in _with_a_key_less(inner))
