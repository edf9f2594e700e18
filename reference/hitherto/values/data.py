"""Arguments, results and before-images as JSON, taken so that later changes cannot reach them.

Plain JSON is copied. Anything else is written without its class, to be made again by its
annotation. `freeze` makes it again at once, so what would not come back equal is never stored.
"""

import dataclasses
import enum
import itertools
import json
import math
import pathlib
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from decimal import Decimal
from typing import Any, NamedTuple

import msgspec

from hitherto.values import annotations, forms
from hitherto.values.encoding import fields_of as fields_of
from hitherto.values.encoding import is_url, written_form
from hitherto_spec import limits
from hitherto_spec.errors import BadValue, HithertoError

_INTEGER_BITS = 3000
_SEQUENCES = (list, tuple, set, frozenset, deque)


class Frozen(NamedTuple):
    data: Any  # JSON
    typed: bool  # whether its annotation is needed to make the value again


class _NotPlain(Exception):
    pass


def is_small_scalar(value: object) -> bool:
    kind = type(value)
    if kind is str:
        return len(value) < 10_000  # type: ignore[arg-type]
    if kind is int:
        return value.bit_length() < _INTEGER_BITS  # type: ignore[attr-defined,no-any-return]
    return value is None or kind is bool or (kind is float and math.isfinite(value))  # type: ignore[arg-type]


def freeze(value: object, annotation: Callable[[], Any]) -> Frozen:
    """Raises BadValue unless `thaw` would give an equal value, or that with lists for tuples."""
    if is_small_scalar(value):
        return Frozen(value, False)
    try:
        return Frozen(_Copier((list,)).copy(value), False)
    except _NotPlain:
        refuse_oversized(value)
    try:
        data = _Copier((list, tuple)).copy(json.loads(msgspec.json.encode(value, enc_hook=_plain)))
        if thaw(Frozen(data, True), annotation) == value:
            return Frozen(data, True)
        hint = "what its annotation makes of its JSON is not equal to it: annotate its exact type"
    except NameError as error:
        hint = f"its annotation cannot be read: {error}; define the type at a module's top level"
    except (_NotPlain, TypeError, ValueError, KeyError, RecursionError, msgspec.MsgspecError):
        hint = "give JSON values, or annotate it, as with a dataclass, Decimal or Path"
    try:
        return Frozen(_Copier((list, tuple)).copy(value), False)
    except _NotPlain as problem:
        raise BadValue(
            f"{problem} cannot be stored as JSON and read back",
            hint=hint,
        ) from None


def thaw(frozen: Frozen, annotation: Callable[[], Any]) -> Any:
    data = frozen.data
    if not frozen.typed:
        return _Copier((list,)).copy(data) if type(data) in (list, dict) else data
    wanted = annotation()
    try:
        return msgspec.json.decode(json.dumps(data), type=wanted, dec_hook=_rich)
    except TypeError:  # of the annotation: msgspec reads no union such as `Approve | Reject`
        return _by_shape(wanted, data)


def as_json(value: object) -> str:
    """JSON text for a value that need not come back as it was."""
    try:
        refuse_oversized(value)
        text = json.dumps(value, default=_one_step, allow_nan=False)
        _Copier((list,)).copy(json.loads(text))
    except (TypeError, ValueError, RecursionError) as error:
        raise BadValue(f"it has no JSON form: {error}") from None
    return text


def refuse_oversized(value: object) -> None:
    """Before it is written out: a value that repeats its parts can be far larger as text."""
    _room_after(value, limits.STORED_CHARACTERS, 0)


def within(values: Iterable[Any]) -> Iterator[Any]:
    """These values and all their parts, each once."""
    pending, seen = list(values), {}
    while pending:
        if id(value := pending.pop()) not in seen:
            seen[id(value)] = value
            yield value
            if type(value) is dict:
                pending += [*value, *value.values()]
            elif isinstance(value, _SEQUENCES):
                pending += value
            elif not is_small_scalar(value) and (fields := fields_of(value)):
                pending += fields.values()


def _room_after(value: Any, room: int, depth: int) -> int:
    """Counts no more than `_Copier` will of its JSON."""
    parts: Iterable[Any] = ()
    room -= 2
    if isinstance(value, str | bytes | bytearray | memoryview):
        room -= len(value)
    elif isinstance(value, int):
        room -= value.bit_length() // 4
    elif value is None or isinstance(value, float):
        pass
    elif isinstance(value, _SEQUENCES):
        parts = value
    elif isinstance(value, Mapping):
        parts = itertools.chain.from_iterable(value.items())
    elif isinstance(value, enum.Enum):
        return _room_after(value.value, room + 2, depth)
    elif isinstance(value, Decimal | pathlib.PurePath):
        room -= len(str(value))
    elif fields := fields_of(value):
        declared = getattr(type(value), "model_fields", {})
        parts = (v for k, v in fields.items() if not (k in declared and declared[k].exclude))
    if room < 0:
        raise _too_large()
    for part in parts:
        if depth >= limits.NESTING:
            raise _too_deep()
        room = _room_after(part, room, depth + 1)
    return room


def _too_large() -> BadValue:
    return BadValue(f"it has more than {limits.STORED_CHARACTERS:,} characters")


def _too_deep() -> BadValue:
    return BadValue(f"it is nested more than {limits.NESTING} deep")


def _one_step(value: object) -> object:
    # A number in JSON text would come back as a float, without its last digits.
    return str(value) if isinstance(value, Decimal) else written_form(value)


def _by_shape(annotation: Any, data: Any) -> Any:
    """As an answer is read. It fails as msgspec would."""
    recorded: list[list[str]] = []

    def unwrapped(part: Any) -> Any:
        if type(part) is not dict:
            return list(map(unwrapped, part)) if type(part) is list else part
        if part.keys() != {"fields", "set"}:
            return {key: unwrapped(item) for key, item in part.items()}
        recorded.extend(part["set"])
        return part["fields"]

    try:
        value = forms.from_json(annotations.shape_of(annotation), unwrapped(data), "it")
    except HithertoError as error:
        raise msgspec.ValidationError(error.message) from None
    return _with_fields_set(value, recorded)


def _fields_set(value: object) -> list[list[str]]:
    """Which fields were set is no part of equality, and `exclude_unset` depends on it."""
    return [sorted(model.model_fields_set) for model in _models(value)]


def _with_fields_set(value: Any, recorded: list[list[str]]) -> Any:
    for model, given in zip(_models(value), recorded, strict=True):
        model.model_fields_set.intersection_update(given)
    return value


def _plain(value: Any) -> object:
    if isinstance(value, pathlib.PurePath | deque) or is_url(type(value)):
        return written_form(value)
    if hasattr(type(value), "model_dump"):
        return {"fields": value.model_dump(mode="json", by_alias=True), "set": _fields_set(value)}
    raise TypeError


def _models(value: Any) -> Iterator[Any]:
    """The pydantic models in a value, in an order that an equal value has too."""
    parts: Iterable[Any] = ()
    if hasattr(type(value), "model_dump"):
        yield value
        parts = (part for _, part in sorted(value, key=lambda field: field[0]))
    elif dataclasses.is_dataclass(value):
        parts = (getattr(value, field.name) for field in dataclasses.fields(value))
    elif isinstance(value, dict | list | tuple | deque):
        parts = value.values() if isinstance(value, dict) else value
    for part in parts:
        yield from _models(part)


def _rich(kind: Any, data: Any) -> object:
    if hasattr(kind, "model_validate_json"):
        return _with_fields_set(kind.model_validate_json(json.dumps(data["fields"])), data["set"])
    if isinstance(kind, type) and issubclass(kind, pathlib.PurePath) and isinstance(data, str):
        return kind(data)
    return _by_shape(kind, data)


class _Copier:
    def __init__(self, sequences: tuple[type, ...]) -> None:
        self.sequences = sequences
        self.room = limits.STORED_CHARACTERS

    def copy(self, value: Any, depth: int = 0) -> Any:
        kind = type(value)
        self.room -= len(value) + 2 if kind is str else 2
        if kind is int:
            self.room -= value.bit_length() // 4
        if self.room < 0:
            raise _too_large()
        if kind is str or is_small_scalar(value):
            return value
        if depth >= limits.NESTING:
            raise _too_deep()
        if kind in self.sequences:
            return [self.copy(item, depth + 1) for item in value]
        if kind is not dict:
            huge = kind in (int, float)
            raise _NotPlain("a huge or undefined number" if huge else f"a {kind.__name__}")
        if not all(type(key) is str for key in value):
            raise _NotPlain("a dict with keys other than strings")
        return {self.copy(key): self.copy(item, depth + 1) for key, item in value.items()}
