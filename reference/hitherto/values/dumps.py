"""A pydantic model's JSON, with marks where guards see something else than pydantic writes.

Pydantic writes a Decimal as a string, which no comparison with a number would notice, and a set
in an order that differs between copies. The dump is walked beside the model to find those places.
The marks are still a string and a list, so `json.dumps` of the result is pydantic's own JSON.
"""

import dataclasses
import enum
import functools
from collections import deque
from collections.abc import Mapping
from contextlib import suppress
from decimal import Decimal
from typing import Any

from hitherto_spec.errors import BadValue

# Core schemas that hold no Decimal, set or code of the user's, except in their parts.
_SIMPLE = {"none", "bool", "int", "float", "str", "literal", "enum", "date", "time", "datetime"}
_SIMPLE |= {"uuid", "list", "tuple", "dict", "default", "nullable", "union", "tagged-union"}
_SIMPLE |= {"model", "model-fields", "model-field", "definitions", "definition-ref"}


class Spelt(str):
    number: Decimal


class Unordered(list[Any]):
    pass


def marked_dump(model: Any) -> object:
    try:
        dump = model.model_dump(mode="json")
    except ValueError as error:
        raise BadValue(f"a {type(model).__name__} has no JSON form: {error}") from None
    if _needs_no_marks(model.__class__):
        return dump
    # Only this dump has the Decimals that a serializer moves or makes. A set of models has none.
    with suppress(TypeError, ValueError):
        dump = _marked(model.model_dump(warnings=False), dump, sure=False)
    return _marked(model, dump, sure=True)


@functools.lru_cache(maxsize=1024)
def _needs_no_marks(cls: type) -> bool:
    """Most models are such, and the walk takes five times as long as the dump."""
    pending: list[Any] = [getattr(cls, "__pydantic_core_schema__", {"type": "any"})]
    while pending:
        part = pending.pop()
        if isinstance(part, list | tuple):
            pending += part
        elif isinstance(part, dict):
            if isinstance(kind := part.get("type"), str) and kind not in _SIMPLE:
                return False
            is_open = "allow" in (part.get("extra_behavior"), part.get("extra_fields_behavior"))
            if is_open or part.get("polymorphic_serialization"):
                return False
            pending += part.values()
        elif isinstance(part, enum.Enum):
            pending.append(part.value)
        elif isinstance(part, Decimal | set | frozenset):
            return False
    return True


def _marked(value: Any, dump: Any, sure: bool) -> Any:
    """Unless it is `sure` that `dump` is of `value`, a Decimal is the one that its text spells."""
    if type(value) is str or not isinstance(dump, str | list | dict):
        return dump
    if isinstance(value, enum.Enum):
        return _marked(value.value, dump, sure)
    if getattr(type(value), "__pydantic_root_model__", False):
        return _marked(value.root, dump, sure)
    if isinstance(dump, str):
        number = _number(value, dump, sure)
        if number is None:
            return dump
        spelt = Spelt(dump)
        spelt.number = number
        return spelt
    if isinstance(dump, dict):
        members = _members(value, dump)
        return {key: _marked(members.get(key), one, sure) for key, one in dump.items()}
    if not isinstance(value, list | tuple | set | frozenset | deque) or len(value) != len(dump):
        return dump
    pairs = list(zip(value, dump, strict=True))
    sure = sure and not _is_rearranged(pairs)
    unordered = isinstance(value, set | frozenset) or type(dump) is Unordered
    return (Unordered if unordered else list)(_marked(item, one, sure) for item, one in pairs)


def _number(value: object, text: str, sure: bool) -> Decimal | None:
    if not isinstance(value, Decimal):
        return None
    with suppress(ArithmeticError):
        return value if sure else Decimal(text)
    return None


def _members(value: Any, dump: Any) -> Mapping[Any, Any]:
    """The parts of `value`, by their keys or places in `dump`."""
    if isinstance(value, list | tuple):
        return dict(enumerate(value))
    if isinstance(value, Mapping):
        renamed = len(value) == len(dump) and not all(type(key) is str for key in value)
        return dict(zip(dump, value.values(), strict=True)) if renamed else value
    cls = type(value)
    fields = dataclasses.fields(value) if dataclasses.is_dataclass(cls) else ()
    keys = {field.name: field.name for field in fields}
    config = getattr(cls, "model_config", None) or getattr(cls, "__pydantic_config__", {})
    by_alias = config.get("serialize_by_alias")
    for name, field in getattr(cls, "__pydantic_fields__", {}).items():
        keys[name] = (by_alias and field.serialization_alias) or name
    for name, field in getattr(cls, "__pydantic_computed_fields__", {}).items():
        keys[name] = (by_alias and field.alias) or name
    members = {key: getattr(value, name, None) for name, key in keys.items() if key in dump}
    return (getattr(value, "__pydantic_extra__", None) or {}) | members


def _is_rearranged(pairs: list[tuple[Any, Any]]) -> bool:
    """Whether a serializer has sorted the items, as shown by a name or number in another's row."""
    held: dict[object, list[object]] = {}
    written: dict[object, list[object]] = {}
    for item, dump in pairs:
        if isinstance(dump, dict | list):
            row = dump if isinstance(dump, dict) else dict(enumerate(dump))
            for key, member in _members(item, dump).items():
                if type(member) in (str, int) and type(row.get(key)) is type(member):
                    held.setdefault(key, []).append(member)
                    written.setdefault(key, []).append(row[key])
    return any(held[key] != written[key] and set(held[key]) == set(written[key]) for key in held)
