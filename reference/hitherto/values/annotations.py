"""From annotations to shapes.

`Reader` is the one place that knows `typing`'s forms, and how each kind of class lists its fields.
It reads one level at a time: a class is a `Named` leaf, and `describe` gives its fields on demand.
`shape_of` repeats that until no name is left, and stops where a type holds itself.
"""

import collections
import dataclasses
import datetime
import enum
import inspect
import pathlib
import sys
import types
import typing
import uuid
from collections import abc
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Annotated, Any, Literal, TypeAlias, TypeVar

from hitherto.values import encoding, models, shapes
from hitherto.values.shapes import (
    ANY,
    ANYTHING,
    Either,
    Instance,
    Items,
    Named,
    Only,
    Record,
    Row,
    Scalar,
    Shape,
)
from hitherto_spec.errors import HithertoError

Kind: TypeAlias = Literal[
    "record", "tuple", "dict", "enum", "text", "error", "new type", "alias", "handle"
]
REQUIRED: Any = inspect.Parameter.empty

# The standard classes whose values have no parts.
SCALARS: tuple[type, ...] = (
    *(type(None), bool, int, float, complex, str, bytes, Decimal),
    *(datetime.datetime, datetime.date, datetime.time, datetime.timedelta),
)
_COLLECTIONS = (
    *(list, set, frozenset, collections.deque, abc.Set, abc.MutableSet),
    *(abc.Sequence, abc.MutableSequence, abc.Collection, abc.Iterable),
)
_MAPPINGS = (dict, Mapping, abc.MutableMapping, collections.defaultdict, collections.OrderedDict)
_QUALIFIERS = ("Final", "Required", "NotRequired", "ReadOnly")  # by name: there are backports
_NO_RECORDS = (Mapping, list, tuple, str, int, float)  # their JSON is not their fields


class Unsupported(HithertoError):
    """An annotation that cannot be read, or that a boundary can hold no value to."""


@dataclass(frozen=True)
class Field:
    name: str
    shape: Shape
    default: object = REQUIRED  # `...` if it is made anew each time
    marks: tuple[object, ...] = ()  # a model's `Field(...)`
    argument: bool = True  # whether the constructor takes it
    keyword: bool = False
    shown: bool = True
    compared: bool = True


@dataclass(frozen=True)
class Class:
    thing: Any
    kind: Kind
    fields: tuple[Field, ...] = ()
    meaning: Shape = ANY  # of a new type or an alias


def kind_of(thing: Any) -> Kind:
    """A "text" is made from its `str`. A "handle" is any class whose inside is its own affair."""
    if isinstance(thing, typing.NewType):
        return "new type"
    if is_alias(thing):
        return "alias"
    if issubclass(thing, BaseException):
        return "error"
    if issubclass(thing, enum.Enum):
        return "enum"
    if issubclass(thing, uuid.UUID | pathlib.PurePath) or encoding.is_url(thing):
        return "text"
    if issubclass(thing, dict) and hasattr(thing, "__required_keys__"):
        return "dict"
    if issubclass(thing, tuple) and hasattr(thing, "_fields"):
        return "tuple"
    return (
        "record"
        if models.derives_from_base_model(thing) or dataclasses.is_dataclass(thing)
        else "handle"
    )


def is_alias(thing: object) -> bool:
    return type(thing).__name__ == "TypeAliasType"


def has_fields(cls: type) -> bool:
    """Whether it is a dataclass whose JSON is its fields."""
    return dataclasses.is_dataclass(cls) and not issubclass(cls, (enum.Enum, *_NO_RECORDS))


def parameters_of(thing: Any) -> tuple[TypeVar, ...]:
    if metadata := getattr(thing, "__pydantic_generic_metadata__", None):
        return tuple(metadata["parameters"])
    found = getattr(thing, "__parameters__", ())
    return found if type(found) is tuple and all(type(p) is TypeVar for p in found) else ()


def resolve(
    written: Any, owner: Any, known: Mapping[str, Any], enclosing: Mapping[str, Any] | None = None
) -> Any:
    """An annotation of `owner`, with its strings evaluated.

    Names are looked up in `enclosing`, then in the owner's module, and last in `known`.
    """
    if isinstance(written, type) and not isinstance(written, types.GenericAlias):
        return written
    module = sys.modules.get(getattr(owner, "__module__", ""))
    space = getattr(owner, "__globals__", None) or getattr(module, "__dict__", {})
    local = {name: cls for name, cls in known.items() if name not in space}
    local |= enclosing or {}
    local |= {p.__name__: p for p in getattr(owner, "__type_params__", ())}
    if isinstance(owner, type):
        local |= {name: part for name, part in vars(owner).items() if isinstance(part, type)}
    if isinstance(owner, type) or is_alias(owner):
        local[owner.__name__] = owner
    holder = type("holder", (), {"__annotations__": {"it": written}})
    try:
        return typing.get_type_hints(holder, space, local, include_extras=True)["it"]
    except Exception as error:
        hint = "define the type at its module's top level"
        raise Unsupported(f"its annotation cannot be read: {error}", hint=hint) from error


class Reader:
    """A boundary overrides the methods that `read` and `fields` call, to say more or refuse."""

    def __init__(self, known: Mapping[str, Any] | None = None) -> None:
        self.known = {} if known is None else known  # classes that no module has, by name

    def resolve(self, written: Any, owner: Any) -> Any:
        return resolve(written, owner, self.known)

    def read(self, annotation: Any) -> Shape:
        if annotation is Any or annotation is inspect.Parameter.empty:
            return ANY
        if annotation is None:
            return shapes.NONE
        if isinstance(annotation, TypeVar):
            return self.variable(annotation)
        origin, given = typing.get_origin(annotation) or annotation, typing.get_args(annotation)
        if origin is Annotated:
            return self.constrained(self.read(given[0]), given[0], given[1:])
        if given and not isinstance(origin, type) and getattr(origin, "_name", "") in _QUALIFIERS:
            return self.read(given[0])
        if origin is Literal:
            return shapes.union(map(shapes.only, given))
        if origin in (typing.Union, types.UnionType):
            return shapes.union(map(self.read, given))
        if origin is tuple:
            if annotation in (tuple, typing.Tuple) or given[-1:] == (...,):  # noqa: UP006
                return Items(tuple, self.read(given[0]) if given else ANY)
            return Row(tuple(map(self.read, given)))
        return self.subscripted(annotation, origin, given)

    def variable(self, variable: TypeVar) -> Shape:
        return ANY

    def subscripted(self, annotation: Any, origin: Any, given: tuple[Any, ...]) -> Shape:
        if not is_nameable(origin):
            return ANY
        return self.applied(origin, tuple(map(self.read, given)))

    def applied(self, origin: Any, arguments: tuple[Shape, ...]) -> Shape:
        """The shape of `origin[*arguments]`."""
        if origin in (bool, int, float, str):
            return Scalar(origin)
        if origin in SCALARS or origin is object:
            return shapes.NONE if origin is type(None) else Instance(origin)
        first, second, *_ = *arguments, ANY, ANY
        if origin in _COLLECTIONS:
            return Items(origin, first)
        if origin in _MAPPINGS:
            return Items(Mapping if origin is Mapping else dict, second, first)
        return Named(origin, arguments)

    def constrained(self, inner: Shape, annotation: Any, marks: Sequence[object]) -> Shape:
        """The shape of `Annotated[annotation, *marks]`."""
        return inner

    def describe(self, thing: Any) -> Class:
        kind = kind_of(thing)
        try:
            if kind in ("new type", "alias"):
                written = thing.__supertype__ if kind == "new type" else thing.__value__
                return Class(thing, kind, meaning=self.read(self.resolve(written, thing)))
            if kind not in ("record", "tuple", "dict"):
                return Class(thing, kind)
            return Class(thing, kind, tuple(self.fields(thing, kind)))
        except Unsupported as error:
            message = f"in `{thing.__name__}`, {error.message}"
            raise Unsupported(message, hint=error.hint) from error.__cause__

    def shows(self, attribute: str) -> bool:
        """Whether this field of a record is part of its description."""
        return True

    def fields(self, cls: Any, kind: Kind) -> Iterator[Field]:
        def annotation(name: str) -> Any:
            for owner in cls.__mro__:
                if name in (written := inspect.get_annotations(owner)):
                    return self.resolve(written[name], owner)
            return Any

        if kind == "dict":
            for name in cls.__annotations__:
                hint = annotation(name)
                # Under `from __future__ import annotations`, only the annotation says which it is.
                said = typing.get_origin(hint)
                optional = said is typing.NotRequired or (
                    said is not typing.Required and name not in cls.__required_keys__
                )
                yield Field(name, self.read(hint), ... if optional else REQUIRED)
        elif kind == "tuple":
            for name in cls._fields:
                default = cls._field_defaults.get(name, REQUIRED)
                yield Field(name, self.read(annotation(name)), default)
        elif models.derives_from_base_model(cls):
            for name, info in cls.model_fields.items():
                if self.shows(name):
                    default = ... if info.default_factory else info.default
                    default = REQUIRED if info.is_required() else default
                    shape = self.read(self.resolve(info.annotation, cls))
                    yield Field(name, shape, default, (info,), keyword=True, shown=info.repr)
        else:
            for field in dataclasses.fields(cls):
                if self.shows(field.name):
                    yield _of_dataclass(field, self.read(annotation(field.name)))


def _of_dataclass(field: dataclasses.Field[Any], shape: Shape) -> Field:
    default: object = ... if field.default_factory is not dataclasses.MISSING else field.default
    default = REQUIRED if default is dataclasses.MISSING else default
    keyword = field.kw_only is True
    return Field(field.name, shape, default, (), field.init, keyword, field.repr, field.compare)


def is_nameable(thing: object) -> bool:
    return isinstance(thing, type | typing.NewType) or is_alias(thing)


def is_protocol(cls: type) -> bool:
    return bool(getattr(cls, "_is_protocol", False))


_READER = Reader()


def shape_of(annotation: Any) -> Shape:
    """With every name written out, and each mapping a dict. Raises Unsupported."""
    return _written_out(_READER.read(annotation), ())


def _written_out(shape: Shape, around: tuple[object, ...]) -> Shape:
    match shape:
        case Either(options):
            return shapes.either(_written_out(option, around) for option in options)
        case Row(items):
            return Row(tuple(_written_out(item, around) for item in items))
        case Items(cls, item, key):
            cls = Sequence if cls is abc.MutableSequence else cls if key is None else dict
            # Other keys count as their text, as they must in JSON.
            return Items(cls, _written_out(item, around), key if key == shapes.INT else None)
        case Named(thing) if any(thing is outer for outer in around):  # a type that holds itself
            return Instance(thing) if kind_of(thing) == "record" else ANYTHING
        case Named(thing, arguments):
            return _definition(thing, arguments, around)
    return ANYTHING if shape == ANY else shape


def _definition(thing: Any, arguments: tuple[Shape, ...], around: tuple[object, ...]) -> Shape:
    kind, inside = kind_of(thing), (*around, thing)
    if kind in ("new type", "alias"):
        return _written_out(_READER.describe(thing).meaning, inside)
    if is_protocol(thing):
        return ANYTHING
    if kind == "enum" and len(thing) and not issubclass(thing, enum.Flag):
        return shapes.either(map(shapes.only, thing))
    if kind == "dict" or has_fields(thing) or models.is_plain(thing):
        every = list(_READER.fields(thing, kind))
        fields = {one.name: _written_out(one.shape, inside) for one in every}
        optional = frozenset(f.name for f in every if f.default is not REQUIRED or not f.argument)
        if models.is_plain(thing):
            return _model(thing, fields, optional)
        return Record(dict if kind == "dict" else thing, tuple(fields.items()), optional)
    if issubclass(thing, Mapping):
        return Items(dict, _written_out(arguments[1], around) if len(arguments) == 2 else ANYTHING)
    return Instance(thing)


def _model(cls: Any, whole: dict[str, Shape], optional: frozenset[str]) -> Record:
    """Pydantic writes a model's JSON, so this finds the fields where that is not their own."""
    fields = {name: _in_a_model(shape) for name, shape in whole.items()}
    nodes, irregular = list(models.nodes(cls)), models.is_irregular(cls)
    is_tuned = any(setting.startswith("ser_json") for setting in cls.model_config)
    restyled, rewritten = set(), set()
    for name, shape in whole.items():
        own = [node for node in nodes if node.path and name in node.path[0]]
        if all(isinstance(one, Scalar | Only | Record) for one in shapes.options(fields[name])):
            # `admit` checks it, but a copy may be taken for another of its options.
            if any(len(one.path) == 1 and (one.is_custom or one.is_styled) for one in own):
                rewritten.add(name)
        elif irregular or any(node.is_custom or node.may_be_null for node in own):
            rewritten.add(name)
        elif is_tuned or not _is_written_alike(shape) or any(node.is_styled for node in own):
            restyled.add(name)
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
        case Items(cls) if issubclass(cls, abc.Set | collections.deque):
            return False
    return all(map(_is_written_alike, shapes.parts(shape)))


def _in_a_model(shape: Shape) -> Shape:
    """For other types, pydantic has classes and JSON forms of its own."""
    match shape:
        case Either(parts):
            return shapes.either(map(_in_a_model, parts))
        case Items(cls) if cls in (list, tuple):
            return Items(cls, ANYTHING)
        case Record(cls) if models.is_plain(cls):
            return shape
    return shape if isinstance(shape, Scalar | Only) else ANYTHING
