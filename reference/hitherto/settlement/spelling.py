"""A value as one segment of a scope. Equal values have one text, or their conflicts go unseen."""

import dataclasses
import datetime
import decimal
import enum
import inspect
import math
import numbers
import operator
import re
from collections import UserString
from collections.abc import Collection, Iterable, Iterator, Mapping, Set
from decimal import Decimal
from fractions import Fraction
from typing import Any

from hitherto.settlement.errors import Misuse
from hitherto.values import data
from hitherto_spec.settlement.messages import Scope

_BITS = 4096  # of a numerator or a denominator, so no exact decimal has more digits than this
_ORDINARY = 1 << 64
_BYTES = (bytes, bytearray, memoryview)
_MAY_VARY = re.compile(r"True|False|\d[.:]\d|\d[eE][+-]\d|-0|bytearray")
_FRACTIONAL_FORMAT = re.compile(r"\.\d|[eEfFgG%]$")


class Several(Misuse):
    """A collection was given where one resource is named."""


def segment(value: Any) -> str:
    kind: Any = type(value)
    if kind is str:
        return value  # type: ignore[no-any-return]
    if kind is int and -_ORDINARY < value < _ORDINARY:
        return str(value)
    if isinstance(value, enum.Enum):
        return _within(value.value) if is_several(value.value) else segment(value.value)
    if isinstance(value, str):
        return str.__str__(value)
    if is_several(value):
        raise Several(
            f"a {kind.__name__} cannot be one segment of a scope",
            hint='give a scope for each item, as in `lambda ids: [("item", id) for id in ids]`',
        )
    if (text := _common_text(value)) is not None:
        return text
    if kind.__str__ is object.__str__ and kind.__repr__ is object.__repr__:
        # Its text is its address, so two calls on one resource would never be seen to conflict.
        raise Misuse(
            f"a {kind.__name__} cannot be part of a scope", hint="use a field that names it"
        )
    return _respelt(str(value), _spellings([value]))


def formatted(value: Any, form: str, conversion: str | None, *, in_utc: bool) -> str:
    """As a template's `{value!conversion:form}`."""
    if not (form or conversion) or is_several(value):
        return segment(value)
    if conversion is not None:
        text = segment(value)
        if _common_text(value) is None:
            text = {"s": str, "r": repr, "a": ascii}[conversion](value)
        return format(text, form)
    if (number := _number(value)) is not None:
        if isinstance(number, Fraction):
            whole = number.denominator == 1 and not _FRACTIONAL_FORMAT.search(form)
            return format(number.numerator if whole else _float(number) or _decimal(number), form)
        return format(number, form)
    return format(_in_utc(value) if in_utc else value, form)


def with_common_spellings(scopes: tuple[Scope, ...], args: Iterable[Any]) -> tuple[Scope, ...]:
    """A function that gave `f"item/{7.0}"` claims `item/7` too, as a template would."""
    if not any(_MAY_VARY.search(part) for scope in scopes for part in scope):
        return scopes
    spellings = _spellings(args)
    others = (tuple(_respelt(part, spellings) for part in scope) for scope in scopes)
    return tuple(dict.fromkeys((*scopes, *others)))


def is_several(value: object) -> bool:
    return holds_several(type(value))


def holds_several(kind: type) -> bool:
    texts = (str, UserString, enum.Enum, *_BYTES)
    return issubclass(kind, Collection | Iterator) and not issubclass(kind, texts)


def _common_text(value: Any) -> str | None:
    """For the kinds of value whose own text differs between equal ones."""
    if (number := _number(value)) is not None:
        return _number_text(number)
    if isinstance(value, _BYTES):
        return repr(bytes(value))
    if isinstance(value, datetime.datetime | datetime.time):
        return str(_in_utc(value))
    if (fields := _shown_fields(value)) is not None:
        inside = ", ".join(f"{name}={_within(part)}" for name, part in fields)
        return f"{type(value).__qualname__}({inside})"
    return None


def _number(value: Any) -> Fraction | float | complex | None:
    """Exact. A float is infinite or undefined, and a complex is not real."""
    if isinstance(value, Decimal):
        if not value.is_finite():
            return math.nan if value.is_nan() else float(value)
        try:  # its ratio could take any time and room, so its digits and exponent go first
            value = _exactly().normalize(value)
        except decimal.DecimalException:
            raise _too_long() from None
        exact = Fraction(value)
    elif isinstance(value, numbers.Rational):
        exact = Fraction(int(value.numerator), int(value.denominator))
    elif isinstance(value, numbers.Real):
        if not math.isfinite(value):
            return float(value)
        exact = Fraction(*getattr(value, "as_integer_ratio", float(value).as_integer_ratio)())
    elif isinstance(value, numbers.Complex):
        return complex(value) + 0j if value.imag else _number(value.real)  # the sum has no -0.0
    elif hasattr(type(value), "__index__"):
        exact = Fraction(operator.index(value))
    elif getattr(getattr(value, "dtype", None), "kind", None) == "b":  # NumPy's bool
        exact = Fraction(bool(value))
    else:
        return None
    if max(exact.numerator.bit_length(), exact.denominator.bit_length()) > _BITS:
        raise _too_long()
    return exact


def _number_text(number: Fraction | float | complex) -> str:
    if not isinstance(number, Fraction) or number.denominator == 1:
        return str(number)
    if (near := _float(number)) is not None:
        return format(Decimal(repr(near)), "f")
    written = _decimal(number)
    return format(written, "f") if written == number else str(number)


def _float(number: Fraction) -> float | None:
    return near if abs(number) < 1e308 and (near := float(number)) == number else None


def _decimal(number: Fraction) -> Decimal:
    """Exact if it can be."""
    return decimal.Context(prec=_BITS, traps=[]).divide(number.numerator, number.denominator)


def _exactly() -> decimal.Context:
    return decimal.Context(prec=_BITS, Emin=-_BITS, Emax=_BITS, traps=[decimal.Inexact])


def _too_long() -> Misuse:
    return Misuse("a number of over 1,200 digits cannot be part of a scope")


def _in_utc(value: Any) -> Any:
    if not isinstance(value, datetime.datetime | datetime.time) or value.utcoffset() is None:
        return value
    if isinstance(value, datetime.time):
        return _in_utc(datetime.datetime.combine(datetime.date(2000, 1, 2), value)).timetz()
    try:
        return value.astimezone(datetime.UTC)
    except OverflowError:
        raise Misuse(f"{value} has no date in UTC, so it cannot be part of a scope") from None


def _shown_fields(value: Any) -> list[tuple[str, Any]] | None:
    """Those of a record, unless its class has chosen its own text."""
    kind = type(value)
    if (fields := data.fields_of(value)) is None:
        return None
    if _is_written_by_hand(kind.__str__) or _is_written_by_hand(kind.__repr__):
        return None
    if dataclasses.is_dataclass(value):
        hidden = {f.name for f in dataclasses.fields(value) if not (f.repr and f.compare)}
    else:
        hidden = {n for n, f in getattr(kind, "model_fields", {}).items() if not f.repr}
    return [(name, part) for name, part in fields.items() if name not in hidden]


def _is_written_by_hand(method: Any) -> bool:
    """One that `dataclass` generates is compiled outside any class."""
    if (code := getattr(inspect.unwrap(method), "__code__", None)) is None:
        return False
    generated = code.co_qualname in ("__repr__", "__create_fn__.<locals>.__repr__")
    return not generated and not method.__module__.startswith("pydantic.")


def _within(value: Any) -> str:
    """Inside a record, a collection is part of one name."""
    if isinstance(value, Mapping):
        parts = sorted(f"{_within(key)}: {_within(item)}" for key, item in value.items())
    elif isinstance(value, Set):
        parts = sorted(map(_within, value))
    elif isinstance(value, Collection) and is_several(value):
        parts = list(map(_within, value))
    else:
        return repr(segment(value)) if isinstance(value, str) else segment(value)
    return f"[{', '.join(parts)}]"


def _spellings(values: Iterable[Any]) -> dict[str, str]:
    """What Python prints for the numbers, times and bytes in these, where a segment differs."""
    found: dict[str, str] = {}
    for part in data.within(values):
        if isinstance(part, numbers.Number | datetime.datetime | datetime.time | bytearray):
            try:
                common = segment(part)
            except Misuse:  # it may be no part of the scope
                continue
            found |= {text: common for text in (str(part), repr(part)) if text != common}
    return found


def _respelt(text: str, spellings: dict[str, str]) -> str:
    if text in spellings:
        return spellings[text]
    present = sorted((own for own in spellings if own in text), key=len, reverse=True)
    if not present:
        return text
    whole = rf"(?<![\d.])(?:{'|'.join(map(re.escape, present))})(?!\d)"
    return re.sub(whole, lambda match: spellings[match[0]], text)
