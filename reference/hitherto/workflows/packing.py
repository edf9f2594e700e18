"""Variables as JSON that names its classes. What is packed is never changed, and never shared."""

import dataclasses
import datetime
import enum
import pathlib
import uuid
import zoneinfo
from collections.abc import Iterable, Mapping
from decimal import Decimal
from typing import Any, TypeAlias

from hitherto.guards.admission import json_form
from hitherto.guards.dumps import Spelt, Unordered
from hitherto.values import data
from hitherto.workflows import shapes
from hitherto_spec import limits
from hitherto_spec.errors import BadValue
from hitherto_spec.values import Value, copy_value

Packed: TypeAlias = Any

_STANDARD: dict[str, type] = {
    "Decimal": Decimal,
    "Path": type(pathlib.Path()),
    "UUID": uuid.UUID,
    "date": datetime.date,
    "datetime": datetime.datetime,
    "time": datetime.time,
}


def as_seen(value: object) -> Value:
    """What guards and traces see."""
    return copy_value(value, json_form)


def as_value(value: object) -> Value:
    """Its JSON as an answer or a result. Each model in it is as pydantic writes it."""
    return copy_value(value, _unmarked)


def _unmarked(value: object) -> object:
    if type(value) is Spelt:
        return str.__str__(value)
    return list(value) if type(value) is Unordered else json_form(value)


class Codec:
    """Makes only the classes that it was given, so stored data cannot name any other."""

    def __init__(self, classes: Iterable[type] = ()) -> None:
        self._classes: dict[str, type] = dict(_STANDARD)
        self._names = {cls: name for name, cls in _STANDARD.items()}
        for cls in classes:
            self.learn(cls)

    def learn(self, cls: type) -> None:
        if cls not in self._names and cls.__module__ != "builtins":
            name = cls.__name__  # a module's name depends on how it was started
            while name in self._classes:
                name += "'"
            self._classes[name], self._names[cls] = cls, name

    @property
    def classes(self) -> list[type]:
        return list(self._names)

    def pack(self, value: Any, learning: bool = False, depth: int = 0) -> Packed:
        """Raises BadValue for what has no JSON form, or could not be made again."""
        cls = type(value)
        if cls is str or data.is_small_scalar(value):
            return value
        if cls is int or cls is float:
            raise BadValue("a number is not finite, or has more than 900 digits")
        # Each level is up to two in the JSON, which the ledger limits too.
        if (depth := depth + 1) >= limits.NESTING // 2 - 1:
            raise BadValue("a value is nested about 100 deep or more, or contains itself")
        if cls is list:
            return [self.pack(item, learning, depth) for item in value]
        if cls is tuple:
            return {"tuple": [self.pack(item, learning, depth) for item in value]}
        if isinstance(value, Mapping):
            if not all(isinstance(key, str) for key in value):
                raise BadValue("a mapping has a key that is not a string")
            return {
                "dict": {str.__str__(k): self.pack(v, learning, depth) for k, v in value.items()}
            }
        plain = json_form(value)
        if learning:
            self.learn(cls)
        if (name := self._names.get(cls)) is None:
            if isinstance(value, str | int | float) and not isinstance(value, enum.Enum):
                return self.pack(plain)
            raise BadValue(
                f"no annotation in the workflow names the class {cls.__name__}",
                hint="annotate the function's result, or the assignment, with exactly that class",
            )
        if isinstance(value, enum.Enum):
            return {"class": name, "value": self.pack(plain, learning, depth)}
        if dataclasses.is_dataclass(value):
            fields = shapes.fields_of(value).items()
            return {"class": name, "fields": {n: self.pack(v, learning, depth) for n, v in fields}}
        frozen = data.freeze(value, lambda: cls)
        as_seen(value)
        zone = getattr(value.tzinfo, "key", None) if cls is datetime.datetime else None
        return {"class": name, "json": frozen.data} | ({"zone": zone} if zone else {})

    def unpack(self, packed: Packed) -> Any:
        """A new copy."""
        if type(packed) is list:
            return [self.unpack(item) for item in packed]
        if type(packed) is not dict:
            return packed
        if "tuple" in packed:
            return tuple(map(self.unpack, packed["tuple"]))
        if "dict" in packed:
            return {key: self.unpack(item) for key, item in packed["dict"].items()}
        cls: Any = self._classes.get(packed["class"])
        try:
            if "value" in packed:
                return cls(self.unpack(packed["value"]))
            if "json" in packed:
                value = data.thaw(data.Frozen(packed["json"], True), lambda: cls)
                zone = packed.get("zone")
                return value.astimezone(zoneinfo.ZoneInfo(zone)) if zone else value
            if packed["fields"].keys() == {field.name for field in dataclasses.fields(cls)}:
                return shapes.assemble(cls, self.unpack({"dict": packed["fields"]}))
        except (TypeError, ValueError):
            pass
        raise BadValue(f"a stored {packed['class']} does not fit that class as it is now")
