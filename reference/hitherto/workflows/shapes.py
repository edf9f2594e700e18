"""What an annotation allows. The runtime enforces a shape, and so the verifier may assume it."""

import collections.abc as abc
import copy
import dataclasses
import datetime
import enum
import types
import typing
import uuid
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, TypeAlias

from hitherto.workflows import models
from hitherto_spec.errors import BadValue
from hitherto_spec.text import clip


@dataclass(frozen=True)
class Scalar:
    cls: type  # bool, int, float or str


@dataclass(frozen=True)
class Only:
    """One value: None, a Literal's, or an enum's member."""

    cls: type  # which keeps True apart from 1
    value: Any


@dataclass(frozen=True)
class Record:
    """A dataclass or a plain pydantic model, or a TypedDict if `cls` is dict."""

    cls: type
    fields: tuple[tuple[str, "Shape"], ...]
    optional: frozenset[str] = frozenset()  # what its JSON may leave out
    # A model's fields whose copy may have other JSON than it has in the model, as a datetime's
    # does. For those that are only restyled, null still means None.
    restyled: frozenset[str] = frozenset()
    rewritten: frozenset[str] = frozenset()


@dataclass(frozen=True)
class Items:
    """A sequence or a mapping, of any length."""

    cls: type
    item: "Shape"


@dataclass(frozen=True)
class Row:
    items: tuple["Shape", ...]


@dataclass(frozen=True)
class Instance:
    cls: type


@dataclass(frozen=True)
class Either:
    options: tuple["Shape", ...]


Shape: TypeAlias = Scalar | Only | Record | Items | Row | Instance | Either

BOOL, INT, FLOAT, STR = map(Scalar, (bool, int, float, str))
NONE = Only(type(None), None)
ANYTHING = Instance(object)
NOTHING = Either(())

_SEQUENCES = (abc.Sequence, abc.MutableSequence, abc.Collection, abc.Iterable)
_NO_RECORDS = (abc.Mapping, list, tuple, str, int, float)  # their JSON is not their fields
_WRAPPERS = (typing.Annotated, typing.Final, typing.Required, typing.NotRequired)


def only(value: object) -> Only:
    return Only(type(value), value)


def options(shape: Shape) -> tuple[Shape, ...]:
    return shape.options if isinstance(shape, Either) else (shape,)


def either(shapes: Iterable[Shape]) -> Shape:
    found = dict.fromkeys(option for shape in shapes for option in options(shape))
    if ANYTHING in found:
        return ANYTHING
    return next(iter(found)) if len(found) == 1 else Either(tuple(found))


def shape_of(annotation: Any, within: tuple[object, ...] = ()) -> Shape:
    """Raises NameError if an annotation inside it cannot be read."""
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    cls = origin or annotation
    if any(cls is outer for outer in within):  # a type that holds itself
        is_record = dataclasses.is_dataclass(cls) or hasattr(cls, "model_dump")
        return Instance(cls) if is_record and isinstance(cls, type) else ANYTHING
    if annotation is None or annotation is type(None):
        return NONE
    if origin is typing.Literal:
        return either(map(only, arguments))
    if origin in (typing.Union, types.UnionType):
        return either(shape_of(argument, within) for argument in arguments)
    if origin in _WRAPPERS:
        return shape_of(arguments[0], within)
    if isinstance(annotation, typing.NewType):
        return shape_of(annotation.__supertype__, within)
    if type(cls).__name__ == "TypeAliasType":
        return shape_of(cls.__value__, (*within, cls))
    if cls is Any or not isinstance(cls, type) or getattr(cls, "_is_protocol", False):
        return ANYTHING
    return _class_shape(cls, arguments, within)


def _class_shape(cls: type, arguments: tuple[Any, ...], within: tuple[object, ...]) -> Shape:
    if cls in (bool, int, float, str):
        return Scalar(cls)
    if issubclass(cls, enum.Enum) and len(cls) and not issubclass(cls, enum.Flag):
        return either(map(only, cls))
    if has_fields(cls) or hasattr(cls, "__required_keys__"):
        return _record(cls, (*within, cls))
    if models.is_plain(cls):
        return _model(cls, (*within, cls))
    inner = [shape_of(argument, within) for argument in arguments]
    if cls is tuple and arguments and ... not in arguments:
        return Row(tuple(inner))
    if cls in (list, tuple, *_SEQUENCES):
        return Items(abc.Sequence if cls in _SEQUENCES else cls, inner[0] if inner else ANYTHING)
    if issubclass(cls, abc.Mapping):
        return Items(dict, inner[1] if len(inner) == 2 else ANYTHING)
    return Instance(cls)


def has_fields(cls: type) -> bool:
    """Whether it is a dataclass whose JSON is its fields."""
    return dataclasses.is_dataclass(cls) and not issubclass(cls, (enum.Enum, *_NO_RECORDS))


def _record(cls: Any, within: tuple[object, ...]) -> Record:
    hints = typing.get_type_hints(cls, localns={cls.__name__: cls})
    if not dataclasses.is_dataclass(cls):
        fields = tuple((name, shape_of(hint, within)) for name, hint in hints.items())
        return Record(dict, fields, frozenset(cls.__optional_keys__))
    every = dataclasses.fields(cls)
    missing = dataclasses.MISSING
    needed = [f.name for f in every if f.init and f.default is f.default_factory is missing]
    fields = tuple((f.name, shape_of(hints[f.name], within)) for f in every)
    return Record(typing.cast(type, cls), fields, frozenset(dict(fields).keys() - needed))


def _model(cls: Any, within: tuple[object, ...]) -> Record:
    every = cls.model_fields
    whole = {name: shape_of(one.annotation, within) for name, one in every.items()}
    fields = {name: _in_a_model(shape) for name, shape in whole.items()}
    nodes, irregular = list(models.nodes(cls)), models.is_irregular(cls)
    is_tuned = any(setting.startswith("ser_json") for setting in cls.model_config)
    restyled, rewritten = set(), set()
    for name, shape in whole.items():
        own = [node for node in nodes if node.path and name in node.path[0]]
        if all(isinstance(one, Scalar | Only | Record) for one in options(fields[name])):
            # `admit` checks it, but a copy may be taken for another of its options.
            if any(len(one.path) == 1 and (one.is_custom or one.is_styled) for one in own):
                rewritten.add(name)
        elif irregular or any(node.is_custom or node.may_be_null for node in own):
            rewritten.add(name)
        elif is_tuned or not _is_written_alike(shape) or any(node.is_styled for node in own):
            restyled.add(name)
    optional = frozenset(name for name in every if not every[name].is_required())
    return Record(cls, tuple(fields.items()), optional, frozenset(restyled), frozenset(rewritten))


def _is_written_alike(shape: Shape) -> bool:
    """Whether pydantic gives each of its values the JSON that it has by itself."""
    match shape:
        case Only(_, value):
            plain = value.value if isinstance(value, enum.Enum) else value
            return plain is None or type(plain) in (bool, int, float, str, Decimal)
        case Instance(cls):
            return cls in (Decimal, uuid.UUID, datetime.date)
        case Record(cls):
            return models.is_plain(cls)
    return all(map(_is_written_alike, _parts(shape)))


def _in_a_model(shape: Shape) -> Shape:
    """For other types, pydantic has classes and JSON forms of its own."""
    match shape:
        case Either(parts):
            return either(map(_in_a_model, parts))
        case Items(cls) if cls in (list, tuple):
            return Items(cls, ANYTHING)
        case Record(cls) if models.is_plain(cls):
            return shape
    return shape if isinstance(shape, Scalar | Only) else ANYTHING


def hides_a_type(shape: Shape) -> bool:
    """Whether it has a model with a field of which it knows nothing."""
    is_model = isinstance(shape, Record) and models.is_plain(shape.cls)
    return any((is_model and part == ANYTHING) or hides_a_type(part) for part in _parts(shape))


def classes_in(shape: Shape) -> Iterator[type]:
    if not isinstance(shape, Row | Either):
        yield shape.cls
    for part in _parts(shape):
        yield from classes_in(part)


def models_held(shape: Shape) -> set[type]:
    """A base class of each model, at any depth, that a value of this shape may hold."""
    match shape:
        case Record(cls) | Instance(cls) if models.is_model(cls):
            return {cls}  # its schema has those inside it
        case Instance(cls) if cls.__module__ not in ("datetime", "decimal", "pathlib", "uuid"):
            return {object}
        case Record(cls) if cls is dict:  # a TypedDict may have more keys
            return {object}
    return set().union(*map(models_held, _parts(shape)))


def _parts(shape: Shape) -> Iterable[Shape]:
    match shape:
        case Record(_, fields):
            return [field for _, field in fields]
        case Items(_, item):
            return [item]
        case Row(parts) | Either(parts):
            return parts
    return ()


def show(shape: Shape) -> str:
    match shape:
        case Only(_, value):
            return (
                f"{type(value).__name__}.{value.name}"
                if isinstance(value, enum.Enum)
                else repr(value)
            )
        case Either(parts):
            return " | ".join(map(show, parts))
        case Row(parts):
            return f"tuple[{', '.join(map(show, parts))}]"
        case Items(cls, item):
            return (
                f"{cls.__name__}[{'str, ' * (cls is dict)}{show(item)}{', ...' * (cls is tuple)}]"
            )
        case Record(cls, fields) if cls is dict:
            return "{" + ", ".join(f"{name}: {show(field)}" for name, field in fields) + "}"
    return shape.cls.__name__


def misfit(shape: Shape, value: object, path: str) -> BadValue:
    return BadValue(f"{path} is {clip(repr(value))}, which is not {clip(show(shape), 200)}")


def admit(shape: Shape, value: Any, path: str) -> Any:
    """`value`, with each number and string of exactly its annotated class. Raises BadValue."""
    match shape:
        case Scalar(cls) if type(value) is cls:
            return value
        case Scalar(cls) if not isinstance(value, bool):
            if cls is str and isinstance(value, str):
                return str.__str__(value)
            fits_a_float = isinstance(value, int) and abs(value) < 1e308
            if isinstance(value, cls) or (cls is float and fits_a_float):
                return cls(value)
        case Only(cls, wanted) if isinstance(value, cls) and value == wanted:
            if isinstance(value, bool) == (cls is bool):
                return wanted
        case Instance(cls) if isinstance(value, cls):
            return value
        case Either(parts):
            # The options of its own class come first, and are those that can say what is wrong.
            alike = [part for part in parts if getattr(part, "cls", tuple) is type(value)]
            for part in alike or parts:
                try:
                    return admit(part, value, path)
                except BadValue:
                    if len(alike) == 1 and not isinstance(part, Only):
                        raise
            if rest := [part for part in parts if alike and part not in alike]:
                try:
                    return admit(Either(tuple(rest)), value, path)
                except BadValue:
                    pass
        case Row(parts) if isinstance(value, tuple) and len(value) == len(parts):
            return tuple(admit(p, value[n], f"{path}[{n}]") for n, p in enumerate(parts))
        case Items(cls, item) if cls is dict and isinstance(value, abc.Mapping):
            return {key: admit(item, one, f"{path}[{key!r}]") for key, one in value.items()}
        case Items(cls, item) if isinstance(value, list | tuple) and isinstance(value, cls):
            admitted = [admit(item, one, f"{path}[{n}]") for n, one in enumerate(value)]
            return tuple(admitted) if isinstance(value, tuple) else admitted
        case Record(cls, fields, optional) if cls is dict and isinstance(value, dict):
            if all(name in value or name in optional for name, _ in fields):
                given = [(name, field) for name, field in fields if name in value]
                return value | {n: admit(field, value[n], f"{path}[{n!r}]") for n, field in given}
        case Record(cls, fields) if type(value) is cls and hasattr(cls, "model_dump"):
            # A model's validators can be passed by, and are not run again here.
            known = [(name, field) for name, field in fields if field != ANYTHING]
            checked = {n: admit(field, getattr(value, n), f"{path}.{n}") for n, field in known}
            value = copy.copy(value)
            vars(value).update(checked)
            held = {n: getattr(value, n, None) for n, _ in fields if n not in shape.rewritten}
            models.check_dump(value, held, shape.restyled, path)
            return value
        case Record(cls, fields) if type(value) is cls:
            held = fields_of(value)
            return assemble(cls, {n: admit(field, held[n], f"{path}.{n}") for n, field in fields})
    raise misfit(shape, value, path)


def fields_of(instance: Any) -> dict[str, Any]:
    cls = type(instance)
    names = [field.name for field in dataclasses.fields(instance)]
    for name in getattr(instance, "__dict__", ()):
        if name not in names and not name.startswith("__") and not hasattr(cls, name):
            raise BadValue(
                f"a {cls.__name__} has the attribute `{name}`, which a copy would lose",
                hint="declare it as a field",
            )
    return {name: getattr(instance, name) for name in names}


def assemble(cls: Any, fields: dict[str, Any]) -> Any:
    """A record with exactly these fields. Its constructor might change them, and is not run."""
    if hasattr(cls, "model_dump"):
        return cls.model_construct(**fields)
    instance: Any = object.__new__(cls)
    for name, value in fields.items():
        object.__setattr__(instance, name, value)
    return instance
