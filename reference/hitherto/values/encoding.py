"""The JSON form of each Python type. A type that has one here has one at every boundary.

`json_form` is the table, a step at a time, and `as_seen` applies it throughout: this is what guards
and traces see, so it favours comparison. `as_value` is what people and other processes are given,
and what `forms.from_json` reads back. It differs only for bytes, durations and models.
"""

import dataclasses
import datetime
import enum
import pathlib
import uuid
from collections import deque
from collections.abc import Iterable, Mapping
from decimal import Decimal
from typing import Any

import msgspec

from hitherto.values.dumps import Spelt, Unordered, marked_dump
from hitherto_spec import values
from hitherto_spec.errors import BadValue
from hitherto_spec.values import Value

_SETS = (set, frozenset, Unordered)
_MICROSECOND = datetime.timedelta(microseconds=1)


def as_seen(value: object) -> Value:
    """What guards and traces see."""
    return values.copy_value(value, json_form)


def as_value(value: object) -> Value:
    """Its JSON as an answer or a result. Each model in it is as pydantic writes it."""
    return values.copy_value(value, written_form)


def json_form(value: Any) -> object:
    """One step from a Python object towards the JSON value that it stands for."""
    if isinstance(value, enum.Enum):
        return value.value
    if isinstance(value, str):
        return value.number if type(value) is Spelt else str.__str__(value)
    for base in (int, float, Decimal):
        if isinstance(value, base):
            return base(value)
    if isinstance(value, _SETS):
        return [seen for seen, _ in _sorted(value)]
    if isinstance(value, (list, tuple)):
        return list(value)
    if isinstance(value, Mapping):
        return dict(value)
    if dataclasses.is_dataclass(type(value)):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if hasattr(type(value), "model_dump"):
        return marked_dump(value)
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    if isinstance(value, uuid.UUID | pathlib.PurePath) or is_url(type(value)):
        return str(value)
    if (fields := fields_of(value)) is not None:
        return fields
    if isinstance(value, deque):
        return list(value)
    if isinstance(value, datetime.timedelta):  # as text, no comparison with a number would hold
        return Decimal(f"{value // _MICROSECOND}e-6")
    if isinstance(value, bytes | bytearray):  # b"failed" is "failed", and no two become one
        return value.decode(errors="surrogateescape")
    raise BadValue(
        f"a {type(value).__name__} is not a JSON value",
        hint="give None, a bool, a number, a string, or a list, dict or dataclass of these",
    )


def written_form(value: Any) -> object:
    """One step of `as_value`."""
    if type(value) is Spelt:
        return str.__str__(value)
    if type(value) is Unordered:
        return list(value)
    if isinstance(value, enum.Enum):
        return value.value
    if isinstance(value, set | frozenset):
        return in_order(value)
    if isinstance(value, bytes | bytearray | datetime.timedelta):
        return msgspec.to_builtins(value)  # base64, and ISO 8601
    return json_form(value)


def in_order(items: Iterable[Any]) -> list[Any]:
    """A set's items, sorted by their JSON, so that equal sets give equal lists in any process."""
    return [item for _, item in _sorted(items)]


def _sorted(items: Iterable[Any]) -> list[tuple[Value, Any]]:
    try:
        return sorted(((as_seen(item), item) for item in items), key=_place_in_a_set)
    except RecursionError:  # `as_seen` counts the depth of each item afresh
        raise BadValue("a set is nested too deep, or contains itself") from None


def _place_in_a_set(pair: tuple[Any, object]) -> tuple[str, Any, str]:
    seen, item = pair
    kind, title = values.kind(seen), type(item).__name__
    if kind == "number":
        return kind, values.exact(seen), title
    return kind, seen if kind == "string" else values.spell(seen), title


def is_url(cls: type) -> bool:
    return any((c.__module__, c.__name__) == ("pydantic.networks", "AnyUrl") for c in cls.__mro__)


def fields_of(value: Any) -> dict[str, Any] | None:
    """Those of a dataclass, a pydantic model, or the like."""
    kind = type(value)
    if dataclasses.is_dataclass(kind):
        names = [field.name for field in dataclasses.fields(kind)]
    elif hasattr(kind, "model_dump") and hasattr(kind, "model_fields"):
        return dict(value.__dict__) | (value.model_extra or {})
    elif isinstance(value, msgspec.Struct):
        names = list(value.__struct_fields__)
    elif hasattr(kind, "__attrs_attrs__"):
        names = [field.name for field in kind.__attrs_attrs__]
    else:
        return None
    return {name: getattr(value, name, None) for name in names}
