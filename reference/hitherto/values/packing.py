"""A workflow's variables as JSON that names its classes, so that it is read without annotations.

A scalar or a list is itself. All else is an object whose first key is a tag, such as `{"tuple":
[1, 2]}` or `{"class": "Order", "fields": {...}}`. Runs store this, so tags keep their meaning. What
is packed is never changed, so messages and lifelines may share it; each reader unpacks a copy.
"""

import base64
import dataclasses
import datetime
import enum
import json
import pathlib
import uuid
import zoneinfo
from collections import deque
from collections.abc import Iterable, Mapping
from decimal import Decimal
from typing import Any, TypeAlias

from hitherto.values import data, shapes
from hitherto.values.encoding import as_seen, in_order, json_form
from hitherto_spec import limits
from hitherto_spec.errors import BadValue

Packed: TypeAlias = Any

_TAGGED = {set, frozenset, deque, bytes, bytearray, datetime.timedelta}
_STANDARD: dict[str, type] = {
    "Decimal": Decimal,
    "Path": type(pathlib.Path()),
    "UUID": uuid.UUID,
    "date": datetime.date,
    "datetime": datetime.datetime,
    "time": datetime.time,
}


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
                hint = "guards and traces see it as a JSON object: use strings, or a list of pairs"
                raise BadValue("a mapping has a key that is not a string", hint=hint)
            return {
                "dict": {str.__str__(k): self.pack(v, learning, depth) for k, v in value.items()}
            }
        if cls in _TAGGED:
            return self._pack_standard(value, learning, depth)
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
            fields = shapes.stored_fields(value).items()
            return {"class": name, "fields": {n: self.pack(v, learning, depth) for n, v in fields}}
        frozen = data.freeze(value, lambda: cls)
        as_seen(value)
        zone = getattr(value.tzinfo, "key", None) if cls is datetime.datetime else None
        return {"class": name, "json": frozen.data} | ({"zone": zone} if zone else {})

    def _pack_standard(self, value: Any, learning: bool, depth: int) -> Packed:
        cls = type(value)
        if cls is set or cls is frozenset:
            return {cls.__name__: [self.pack(item, learning, depth) for item in in_order(value)]}
        if cls is deque:
            items = [self.pack(item, learning, depth) for item in value]
            return {"deque": items, "maxlen": value.maxlen}
        if cls is bytes or cls is bytearray:
            return {cls.__name__: base64.b64encode(value).decode()}
        return {"timedelta": [value.days, value.seconds, value.microseconds]}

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
        if "class" not in packed:
            return self._unpack_standard(packed)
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

    def canonical(self, packed: Packed) -> str:
        """Text that is equal for equal values, in any process. Raises BadValue as `unpack` does."""
        return json.dumps(self._canonical(packed), sort_keys=True, default=str)

    def _canonical(self, packed: Packed) -> Packed:
        if type(packed) is list:
            return [self._canonical(item) for item in packed]
        if type(packed) is not dict:
            return packed
        if "class" in packed and "json" in packed:
            # A model writes a set in its process's order, and as a list. So every list is sorted,
            # and what guards see of the value keeps the order of those that are no set.
            seen = as_seen(self.unpack(packed))
            return packed | {"json": _with_sorted_lists(packed["json"]), "seen": seen}
        return {
            tag: {key: self._canonical(item) for key, item in part.items()}
            if tag in ("dict", "fields")
            else self._canonical(part)
            for tag, part in packed.items()
        }

    def _unpack_standard(self, packed: dict[str, Any]) -> Any:
        match packed:
            case {"set": items} | {"frozenset": items}:
                return (set if "set" in packed else frozenset)(self.unpack(items))
            case {"deque": items, "maxlen": most}:
                return deque(self.unpack(items), most)
            case {"bytes": text} | {"bytearray": text}:
                return (bytes if "bytes" in packed else bytearray)(base64.b64decode(text))
        return datetime.timedelta(*packed["timedelta"])


def _with_sorted_lists(plain: Any) -> Any:
    if type(plain) is list:
        return sorted(map(_with_sorted_lists, plain), key=ascii)
    if type(plain) is dict:
        return {key: _with_sorted_lists(plain[key]) for key in sorted(plain)}
    return plain
