"""Values as they cross into the sandbox and out. `prelude.monty` has the other half.

A tuple on the wire is tagged, and anything else is plain throughout. An object stays here, and
crosses as its number and its public fields. A record comes back as a copy, so that nothing that
is given one can change the application's own.
"""

import collections
import contextlib
import copy
import dataclasses
import enum
import itertools
from collections import abc
from collections.abc import Mapping
from typing import Any

import pydantic

from hitherto.holes import marks
from hitherto.holes.marks import Capability, Classified
from hitherto.holes.scopes import types
from hitherto.holes.scopes.scope import Scope
from hitherto.values import annotations
from hitherto.values import shapes as s

OPAQUE, CLASSIFIED = "object", "classified"  # classes that every sandbox has

_MOST_YIELDED = 1_000_000
_COLLECTIONS: dict[str, type] = {
    cls.__name__: cls for cls in (list, tuple, set, frozenset, collections.deque)
}
_BASES = {str: str.__str__, int: int.__int__, float: float.__float__, bytes: bytes.__bytes__}
TOO_DEEP = f"holds itself, or is nested more than {types.DEEPEST} deep"


def listed(value: object) -> object:
    """An iterator's items, since it can be read only once."""
    if not isinstance(value, abc.Iterator):
        return value
    items = list(itertools.islice(value, _MOST_YIELDED + 1))
    if len(items) > _MOST_YIELDED:
        raise s.Mismatch(f"has more than {_MOST_YIELDED:,} items")
    return items


def numbers(wire: Any) -> abc.Iterator[int]:
    """Those of all the objects in a value on the wire, or in a list or dict of such values."""
    for part in wire.values() if type(wire) is dict else wire if type(wire) is list else [wire]:
        if type(part) is tuple and part[0] == "object":
            yield part[2]
        if type(part) in (tuple, list, dict):
            yield from numbers(list(part) if type(part) is tuple else part)


class Wire:
    """The objects of one run. Its methods raise Mismatch."""

    def __init__(self, scope: Scope) -> None:
        self._scope = scope
        self._sent: list[tuple[Any, Any]] = []  # by number: the object, and its form on the wire
        self._latest: dict[int, int] = {}  # by id: its latest number

    def fork(self) -> "Wire":
        """For a copy of the sandbox, whose numbers must tell the original nothing."""
        copy = Wire(self._scope)
        copy._sent, copy._latest = list(self._sent), dict(self._latest)
        return copy

    def object(self, number: int) -> Any:
        return self._sent[number][0]

    def send(self, value: Any, depth: int = 0) -> Any:
        cls = type(value)
        if cls in annotations.SCALARS:
            return _checked_text(value) if cls is str and not value.isascii() else value
        if depth > types.DEEPEST:
            raise s.Mismatch(TOO_DEEP)
        if cls in (list, dict):
            return self._send_container(value, depth)
        if isinstance(value, Classified):
            return self._numbered(value, CLASSIFIED, [])
        if isinstance(value, Capability) and value in self._scope.methods:
            return self._numbered(value, self._scope.name(value), [])
        if found := self._scope.declared(cls):
            return self._send_declared(value, found, depth)
        if self._scope.is_handle(value):
            return self._numbered(value, OPAQUE, [])
        if isinstance(value, annotations.SCALARS):
            base = next((base for base in _BASES if isinstance(value, base)), None)
            return value if base is None else self.send(_BASES[base](value))  # type: ignore[operator]
        return self._send_container(value, depth)

    def _send_container(self, value: Any, depth: int) -> Any:
        if isinstance(value, abc.Mapping):
            keys, items = self._each(value, depth), self._each(value.values(), depth)
            if isinstance(value, collections.Counter):
                return ("Counter", keys, items)
            is_plain = tuple not in map(type, keys + items)
            return dict(zip(keys, items, strict=True)) if is_plain else ("dict", keys, items)
        tags = (tag for tag, kind in _COLLECTIONS.items() if isinstance(value, kind))
        tag = next(tags, "set" if isinstance(value, abc.Set) else "list")
        items = self._each(value, depth)
        return items if tag == "list" and tuple not in map(type, items) else (tag, items)

    def _each(self, items: abc.Iterable[Any], depth: int) -> list[Any]:
        return [self.send(item, depth + 1) for item in items]

    def _send_declared(self, value: Any, found: annotations.Class, depth: int) -> Any:
        name = self._scope.name(found.thing)
        if found.kind == "enum":
            if value.name not in found.thing.__members__:
                raise s.Mismatch("is a combination of flags, which the sandbox cannot hold")
            return ("member", name, value.name)
        if found.kind == "tuple":
            return ("named", name, self._each(value, depth))
        if found.kind == "text":
            return self._numbered(value, name, self._each([str(value), repr(value)], depth))
        fields = [getattr(value, field.name, None) for field in found.fields]
        name = OPAQUE if found.kind == "error" else name
        return self._numbered(value, name, self._each(fields, depth))

    def _numbered(self, value: Any, name: str, fields: list[Any]) -> Any:
        """An object keeps its number for as long as it looks the same."""
        number = self._latest.get(id(value))
        if number is None or self._sent[number][1][3] != fields:
            self._latest[id(value)] = number = len(self._sent)
            self._sent.append((value, ("object", name, number, fields)))
        return self._sent[number][1]

    def receive(self, wire: Any, *, bare: bool = False) -> Any:
        """If `bare`, a capability is the object itself, as a function of the host expects."""
        if type(wire) is not tuple:
            return wire
        tag = wire[0]
        if tag == "other":
            raise s.Mismatch(f"holds a {wire[1]}, which cannot leave the sandbox")
        if tag == "object":
            return self._receive_object(wire, bare)
        if tag == "member":
            members: type[enum.Enum] = self._named(wire[1])
            return members[wire[2]]
        items = [self.receive(item, bare=bare) for item in wire[-1]]
        if tag == "named":
            return self._named(wire[1])(*items)
        try:
            if tag in _COLLECTIONS:
                return _COLLECTIONS[tag](items)
            table = dict(zip([self.receive(key, bare=bare) for key in wire[1]], items, strict=True))
        except TypeError:
            raise s.Mismatch("has a key that cannot be hashed") from None
        return table if tag == "dict" else collections.Counter(table)

    def _named(self, name: str) -> Any:
        return next(thing for thing in self._scope.classes if self._scope.name(thing) == name)

    def _receive_object(self, wire: Any, bare: bool) -> Any:
        value, sent = self._sent[wire[2]]
        if isinstance(value, Classified):
            return marks.crossed(value._value)  # a copy, which validation may turn into a failure
        if isinstance(value, Capability):
            return value._target if bare else value
        if wire[3] == sent[3]:
            return copied(value, self._scope)
        found = self._scope.declared(type(value))
        assert found is not None
        fields = zip(found.fields, wire[3], sent[3], strict=True)
        changes = {f.name: self.receive(new, bare=bare) for f, new, old in fields if new != old}
        try:
            return changed(value, changes, self._scope)
        except Exception as error:  # its text may show a private field
            why = f"making it again raised {type(error).__name__}"
            raise s.Mismatch(f"holds a changed {wire[1]} that is not valid: {why}") from None


def _checked_text(text: str) -> str:
    try:
        text.encode()
    except UnicodeError:
        raise s.Mismatch("holds a lone surrogate, which the sandbox's text cannot") from None
    return text


def copied(value: Any, scope: Scope) -> Any:
    """Of all the data in it, private fields too. A handle stays itself."""
    return _Copier(scope).copy(value)


def changed(record: Any, fields: Mapping[str, object], scope: Scope) -> Any:
    """A copy with other values. Raises whatever the record's own validation does."""

    def made() -> Any:
        copier = _Copier(scope)
        new = copier.record(record)
        for name, value in fields.items():
            object.__setattr__(new, name, copier.copy(value))
        return new

    # On a copy that is thrown away, since validation may convert what it has converted before.
    if isinstance(record, pydantic.BaseModel):
        types.make(type(record), **dict(made()))
    elif hasattr(record, "__post_init__") or hasattr(record, "__pydantic_validator__"):
        dataclasses.replace(made())
    return made()


class _Copier:
    def __init__(self, scope: Scope) -> None:
        self._scope = scope
        self._made: dict[int, Any] = {}  # by the original's id, so that what is shared stays so

    def copy(self, value: Any) -> Any:
        cls: Any = type(value)
        if cls in annotations.SCALARS:
            return value
        if id(value) in self._made:
            return self._made[id(value)]
        if isinstance(value, self._scope.sealed):
            return value
        if cls in (tuple, frozenset):
            return cls(map(self.copy, value))
        if isinstance(value, tuple) and hasattr(cls, "_make"):
            return cls._make(map(self.copy, value))
        if isinstance(value, dict | list | set | collections.deque | bytearray):
            return self._container(value)
        is_record = isinstance(value, pydantic.BaseModel) or dataclasses.is_dataclass(cls)
        # One that is equal only to itself would not be found again, as in a dict of the host's.
        return self.record(value) if is_record and cls.__eq__ is not object.__eq__ else value

    def _container(self, value: Any) -> Any:
        new = self._made[id(value)] = copy.copy(value)
        if isinstance(value, set | bytearray):
            return new
        for place, item in list(value.items() if isinstance(value, dict) else enumerate(value)):
            if (own := self.copy(item)) is not item:
                new[place] = own
        return new

    def record(self, value: Any) -> Any:
        new = self._made[id(value)] = copy.copy(value)
        names = [*getattr(value, "__dict__", ())]
        if isinstance(value, pydantic.BaseModel):
            names += ["__pydantic_private__", "__pydantic_extra__"]
        else:
            names += [field.name for field in dataclasses.fields(value)]
        for name in dict.fromkeys(names):
            with contextlib.suppress(AttributeError):  # it is unset, or cannot be set
                object.__setattr__(new, name, self.copy(getattr(value, name)))
        return new
