"""The value rules of spec/guards.md. No operation on values raises."""

import datetime
import decimal
import enum
import json
import operator
import re
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, Final, TypeAlias

from hitherto_spec import limits
from hitherto_spec.errors import BadValue


class Undefined(enum.Enum):
    UNDEFINED = "undefined"


UNDEFINED: Final = Undefined.UNDEFINED

Number: TypeAlias = int | float | Decimal
Value: TypeAlias = "bool | Number | str | list[Value] | dict[str, Value] | None"
MaybeValue: TypeAlias = "Value | Undefined"


@dataclass(frozen=True, slots=True)
class Table:
    """A kept name with keys, at one event. It is no value: it is only looked into (G51)."""

    entries: Mapping[Hashable, tuple[Value, MaybeValue]]  # each key and its value, by `key_of`
    absent: MaybeValue = UNDEFINED  # what any other key reads


# Below this, floats order among themselves and against integers as their spellings do.
FLOAT_BOUND: Final = 2.0**53
INTEGER_BOUND: Final[int] = 10**limits.NUMBER_DIGITS

_EXACT = decimal.Context(prec=decimal.MAX_PREC, Emax=decimal.MAX_EMAX, Emin=decimal.MIN_EMIN)
KINDS: dict[type, str] = {
    type(None): "null",
    bool: "boolean",
    int: "number",
    float: "number",
    Decimal: "number",
    str: "string",
    list: "list",
    dict: "object",
    Undefined: "undefined",
}


def kind(value: MaybeValue) -> str:
    return KINDS[type(value)]


def exact(number: Number) -> Decimal:
    return Decimal(repr(number)) if isinstance(number, float) else Decimal(number)


def _too_long() -> BadValue:
    return BadValue(
        f"a number has more than {limits.NUMBER_DIGITS:,} digits before or after its point"
    )


def canonical_number(number: Number) -> Number:
    """An int if whole, else a float if one has this spelling, else a Decimal."""
    if isinstance(number, int):
        if abs(number) >= INTEGER_BOUND:
            raise _too_long()
        return number
    if isinstance(number, float) and abs(number) < FLOAT_BOUND:
        return int(number) if number.is_integer() else number
    if not exact(number).is_finite():
        raise BadValue("NaN and infinity are not values", hint="use null, or a string")
    shortest = _EXACT.normalize(exact(number))
    exponent = int(shortest.as_tuple().exponent)
    if shortest.adjusted() >= limits.NUMBER_DIGITS or exponent < -limits.NUMBER_DIGITS:
        raise _too_long()
    if exponent >= 0:
        return int(shortest)
    nearest = float(shortest)
    return nearest if exact(nearest) == shortest else shortest


def read_number(spelling: str) -> Number:
    try:
        return canonical_number(Decimal(spelling))
    except decimal.InvalidOperation:
        raise _too_long() from None


def _refuse(value: object) -> object:
    raise BadValue(f"a {type(value).__name__} is not a JSON value")


def copy_value(value: Any, convert: Callable[[Any], object] = _refuse, depth: int = 0) -> Value:
    """A private copy of `value`. `convert` gives the JSON form of any other type, or raises."""
    cls = type(value)
    if cls is str or cls is bool or value is None:
        return value  # type: ignore[no-any-return]
    if cls is int or cls is float or cls is Decimal:
        return canonical_number(value)
    if cls is not list and cls is not dict:
        return copy_value(convert(value), convert, depth)
    if depth >= limits.NESTING:
        raise BadValue(f"a value is nested more than {limits.NESTING} deep, or contains itself")
    if cls is list:
        return [copy_value(item, convert, depth + 1) for item in value]
    copy: dict[str, Value] = {}
    for key, item in value.items():
        if type(key) is not str:
            raise BadValue("an object has a key that is not a string")
        copy[key] = item if type(item) is str else copy_value(item, convert, depth + 1)
    return copy


def check_kept_size(value: Value) -> None:
    """Refuse a key or a value that is too large to keep (G52).

    A list may hold one list many times over, so this stops at the limit, and comes before any copy.
    """
    size, pending = 1, [value]
    while pending and size <= limits.KEPT_SIZE:
        part = pending.pop()
        if isinstance(part, str):
            size += len(part)
        elif isinstance(part, list):
            size += len(part)
            pending += part
        elif isinstance(part, dict):
            size += len(part) + sum(map(len, part))
            pending += part.values()
    if size > limits.KEPT_SIZE:
        raise BadValue(
            f"a kept value is larger than the limit of {limits.KEPT_SIZE:,} values and characters",
            hint="keep only the fields that the guards read, or give the name a key",
        )


def spell(value: Any, gap: str = " ") -> str:
    """`value` as JSON text, with its numbers exact."""
    if isinstance(value, list | tuple):
        return "[" + f",{gap}".join([spell(item, gap) for item in value]) + "]"
    if isinstance(value, dict):
        pairs = [f"{spell(key)}:{gap}{spell(item, gap)}" for key, item in value.items()]
        return "{" + f",{gap}".join(pairs) + "}"
    if isinstance(value, Decimal):
        return _EXACT.to_sci_string(value)
    return _spell_scalar(value)


_spell_scalar = json.JSONEncoder(ensure_ascii=False).encode


def prefixes(path: str) -> list[tuple[str, list[str]]]:
    """Each variable that `path` may name, longest first, with the keys that then remain."""
    segments = path.split(".")
    return [(".".join(segments[:n]), segments[n:]) for n in range(len(segments), 0, -1)]


def descend(value: MaybeValue, keys: list[str]) -> MaybeValue:
    for key in keys:
        if not isinstance(value, dict) or key not in value:
            return UNDEFINED
        value = value[key]
    return value


def look_up(variables: Mapping[str, Value], path: str) -> MaybeValue:
    for name, keys in prefixes(path):
        if name in variables:
            return descend(variables[name], keys)
    return UNDEFINED


def equal(left: Any, right: Any) -> bool:
    shared = kind(left)
    if shared != kind(right) or shared == "undefined":
        return False
    if shared == "number":
        return exact(left) == exact(right)
    if shared == "list":
        return len(left) == len(right) and all(map(equal, left, right))
    if shared == "object":
        return left.keys() == right.keys() and all(map(equal, left.values(), map(right.get, left)))
    return bool(left == right)


def unequal(left: MaybeValue, right: MaybeValue) -> bool:
    return left is not UNDEFINED and right is not UNDEFINED and not equal(left, right)


def _ordering(holds: Callable[[Any, Any], bool]) -> Callable[[Any, Any], bool]:
    def compare(left: Any, right: Any) -> bool:
        if left is UNDEFINED:  # as a variable often is, so it is tested first
            return False
        if (its := kind(left)) == "number":
            return kind(right) == its and holds(exact(left), exact(right))
        return its == "string" and kind(right) == its and holds(left, right)

    return compare


def key_of(value: Any) -> Hashable:
    """What stands for a value in a hash table. Two are equal exactly when their values are."""
    cls = type(value)
    if cls is bool:  # Python takes True for 1
        return ("boolean", value)
    if cls is float:  # and a float for its binary value
        return exact(value)
    if cls is list:
        return ("list", *map(key_of, value))
    if cls is dict:
        return frozenset(zip(value, map(key_of, value.values()), strict=True))
    return value  # type: ignore[no-any-return]


def within(item: MaybeValue, whole: "MaybeValue | Table") -> bool:
    if isinstance(whole, list):
        return any(equal(item, member) for member in whole)
    if isinstance(whole, Table):
        return key_of(item) in whole.entries
    return isinstance(item, str) and isinstance(whole, str | dict) and item in whole


def outside(item: MaybeValue, whole: "MaybeValue | Table") -> bool:
    if isinstance(whole, list | dict | Table):
        return item is not UNDEFINED and not within(item, whole)
    return isinstance(item, str) and isinstance(whole, str) and item not in whole


def index(whole: "MaybeValue | Table", key: Any) -> MaybeValue:
    if isinstance(whole, dict):
        return whole.get(key, UNDEFINED) if isinstance(key, str) else UNDEFINED
    if isinstance(whole, Table) and key is not UNDEFINED:
        entry = whole.entries.get(key_of(key))
        return whole.absent if entry is None else entry[1]
    if isinstance(whole, list) and kind(key) == "number" and -len(whole) <= key < len(whole):
        return whole[int(key)] if key == int(key) else UNDEFINED
    return UNDEFINED


def length(whole: "MaybeValue | Table") -> MaybeValue:
    if isinstance(whole, Table):
        return len(whole.entries)
    return len(whole) if isinstance(whole, (list, dict, str)) else UNDEFINED


def list_of(items: list[Any]) -> MaybeValue:
    return UNDEFINED if any(item is UNDEFINED for item in items) else items


def rounds(whole: "MaybeValue | Table", names: int) -> list[tuple[MaybeValue, ...]] | None:
    """What a loop with one name or two binds, round by round. None if `whole` is no collection."""
    pairs: Iterable[tuple[MaybeValue, MaybeValue]]
    if isinstance(whole, list):
        return list(enumerate(whole)) if names == 2 else [(item,) for item in whole]
    if isinstance(whole, dict):
        pairs = [(key, whole[key]) for key in sorted(whole)]
    elif isinstance(whole, Table):
        pairs = whole.entries.values()
    else:
        return None
    return [pair[:names] for pair in pairs]


def total(items: Iterable[MaybeValue]) -> MaybeValue:
    result: MaybeValue = 0
    for item in items:
        result = ARITHMETIC["+"](result, item)
    return result


# `datetime.fromisoformat` would round to microseconds, and takes other texts in each Python.
_INSTANT = re.compile(
    rf"""(\d{{4}})-(\d\d)-(\d\d)
    (?: [Tt ] (\d\d):(\d\d) (?: :(\d\d) (?: [.,](\d{{1,{limits.NUMBER_DIGITS}}}) )? )?
        (?: [Zz] | ([+-]) ([01]\d|2[0-3]) (?: :?([0-5]\d) )? )? )?""",
    re.VERBOSE | re.ASCII,
)
_EPOCH = datetime.datetime(1970, 1, 1)


def instant(text: MaybeValue) -> "Number | Undefined":
    """The seconds from the start of 1970, in UTC, to an ISO 8601 date or date and time."""
    found = _INSTANT.fullmatch(text) if isinstance(text, str) else None
    if found is None:
        return UNDEFINED
    *fields, fraction, sign, hours, minutes = found.groups("0")
    year, month, day, hour, minute, second = map(int, fields)
    try:
        local = datetime.datetime(year, month, day, hour, minute, second)
    except ValueError:
        return UNDEFINED
    ahead = (int(hours) * 3600 + int(minutes) * 60) * (-1 if sign == "-" else 1)
    whole = (local - _EPOCH) // datetime.timedelta(seconds=1) - ahead
    return canonical_number(_EXACT.add(whole, Decimal(f"0.{fraction}")))


def read_time(time: object) -> Number:
    """An event's `time` in seconds (G53). Unlike the operations on values, this raises."""
    if isinstance(time, Number) and not isinstance(time, bool):
        return canonical_number(time)
    seconds = instant(time) if isinstance(time, str) else UNDEFINED
    if seconds is UNDEFINED:
        found = "has none" if time is None else "has one that cannot be read"
        hint = 'give `time` in seconds, or as ISO 8601 text such as "2026-01-31T09:30:00Z"'
        raise BadValue(f"the guards use the time, and this event {found}", hint=hint)
    return seconds


def _arithmetic(
    on_integers: Callable[[int, int], int], on_decimals: Callable[[Decimal, Decimal], Decimal]
) -> Callable[[Any, Any], MaybeValue]:
    def calculate(left: Any, right: Any) -> MaybeValue:
        if type(left) is int and type(right) is int:
            return on_integers(left, right)
        if kind(left) == kind(right) == "number":
            return on_decimals(exact(left), exact(right))
        return UNDEFINED

    return calculate


COMPARISONS: Final[Mapping[str, Callable[[MaybeValue, MaybeValue], bool]]] = {
    "==": equal,
    "!=": unequal,
    "<": _ordering(operator.lt),
    "<=": _ordering(operator.le),
    ">": _ordering(operator.gt),
    ">=": _ordering(operator.ge),
    "in": within,
    "not in": outside,
}

ARITHMETIC: Final[Mapping[str, Callable[[MaybeValue, MaybeValue], MaybeValue]]] = {
    "+": _arithmetic(operator.add, _EXACT.add),
    "-": _arithmetic(operator.sub, _EXACT.subtract),
    "*": _arithmetic(operator.mul, _EXACT.multiply),
}
