"""Types as data, and the one validator that holds a value to a type.

A shape is a tree. `annotations.Reader` makes one in which each class is a `Named` leaf, as a hole's
stubs need it. `annotations.shape_of` then writes those leaves out, so that a workflow's shapes have
no `Named`, `Variable` or `Constrained`, and can be taken apart without their classes.

The validator goes down a shape and a value together. What a workflow enforces with `admit`, the
verifier assumes: to let more pass here is to change what `verify` may conclude.
"""

import collections.abc as abc
import copy
import dataclasses
import enum
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, TypeAlias, TypeVar

from hitherto.values import models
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
    """A sequence, a set or a mapping, of any length."""

    cls: type
    item: "Shape"
    key: "Shape | None" = None  # a mapping's. A dict without one is a JSON object


@dataclass(frozen=True)
class Row:
    """A tuple of a fixed length."""

    items: tuple["Shape", ...]


@dataclass(frozen=True)
class Instance:
    """Any instance of a class, such as Decimal, with no look inside it."""

    cls: type


@dataclass(frozen=True)
class Either:
    options: tuple["Shape", ...]


@dataclass(frozen=True)
class Named:
    """A class, a NewType or an alias, not yet written out. So a type can hold itself."""

    thing: Any
    arguments: tuple["Shape", ...] = ()


@dataclass(frozen=True)
class Variable:
    variable: TypeVar
    limit: "Shape"  # its bound or its constraints


@dataclass(frozen=True)
class Constrained:
    """A type with a further test, such as pydantic's `Field(gt=0)`."""

    inner: "Shape"
    complaint: Callable[[object], str | None]
    note: str  # the test, in words


Shape: TypeAlias = (
    Scalar | Only | Record | Items | Row | Instance | Either | Named | Variable | Constrained
)

BOOL, INT, FLOAT, STR = map(Scalar, (bool, int, float, str))
NONE = Only(type(None), None)
ANYTHING = Instance(object)
ANY = Instance(Any)  # the same values, but a type checker trusts it
NOTHING = Either(())

_COLLECTIONS = (list, tuple, set, frozenset, deque)


def only(value: object) -> Only:
    return Only(type(value), value)


def options(shape: Shape) -> tuple[Shape, ...]:
    return shape.options if isinstance(shape, Either) else (shape,)


def union(shapes: Iterable[Shape]) -> Shape:
    found = dict.fromkeys(option for shape in shapes for option in options(shape))
    return next(iter(found)) if len(found) == 1 else Either(tuple(found))


def either(shapes: Iterable[Shape]) -> Shape:
    """Their union, or just ANYTHING if that is among them."""
    whole = union(shapes)
    return ANYTHING if ANYTHING in options(whole) else whole


def parts(shape: Shape) -> tuple[Shape, ...]:
    match shape:
        case Record(_, fields):
            return tuple(field for _, field in fields)
        case Items(_, item, key):
            return (item,) if key is None else (key, item)
        case Row(inner) | Either(inner) | Named(_, inner):
            return inner
        case Constrained(one):
            return (one,)
    return ()


def within(shape: Shape) -> Iterator[Shape]:
    yield shape
    for part in parts(shape):
        yield from within(part)


def substituted(shape: Shape, given: abc.Mapping[TypeVar, Shape]) -> Shape:
    """A generic class's field, with the class's arguments in the places of its variables."""

    def put(part: Shape) -> Shape:
        return substituted(part, given)

    match shape:
        case Variable(variable):
            return given.get(variable, shape)
        case Items(cls, item, key):
            return Items(cls, put(item), key and put(key))
        case Row(inner) | Either(inner):
            return type(shape)(tuple(map(put, inner)))
        case Named(thing, inner):
            return Named(thing, tuple(map(put, inner)))
        case Constrained(one, complaint, note):
            return Constrained(put(one), complaint, note)
    return shape


def hides_a_type(shape: Shape) -> bool:
    """Whether it has a model with a field of which it knows nothing."""
    records = (part for part in within(shape) if isinstance(part, Record))
    return any(models.is_plain(one.cls) and ANYTHING in parts(one) for one in records)


def classes_in(shape: Shape) -> Iterator[type]:
    kinds = Scalar | Only | Record | Items | Instance
    return (part.cls for part in within(shape) if isinstance(part, kinds))


def models_held(shape: Shape) -> set[type]:
    """A base class of each model, at any depth, that a value of this shape may hold."""
    match shape:
        case Record(cls) | Instance(cls) if models.is_model(cls):
            return {cls}  # its schema has those inside it
        case Instance(cls) if cls.__module__ not in ("datetime", "decimal", "pathlib", "uuid"):
            return {object}
        case Record(cls) if cls is dict:  # a TypedDict may have more keys
            return {object}
    return set().union(*map(models_held, parts(shape)))


def show(shape: Shape) -> str:
    match shape:
        case Only(_, value):
            return (
                f"{type(value).__name__}.{value.name}"
                if isinstance(value, enum.Enum)
                else repr(value)
            )
        case Either(inner):
            return " | ".join(map(show, inner))
        case Row(inner):
            return f"tuple[{', '.join(map(show, inner))}]"
        case Items(cls, item, key):
            keys = f"{show(key or STR)}, " * (cls is dict)
            return f"{cls.__name__}[{keys}{show(item)}{', ...' * (cls is tuple)}]"
        case Record(cls, fields) if cls is dict:
            return "{" + ", ".join(f"{name}: {show(field)}" for name, field in fields) + "}"
        case Named(thing) | Variable(thing):
            return str(thing.__name__)
        case Constrained(one):
            return show(one)
    return shape.cls.__name__


class Mismatch(Exception):
    """A value is not of a type. Its path is put together as the validator unwinds."""

    def __init__(self, message: str, *, of_class: bool = False) -> None:
        super().__init__(message)
        self.message = message
        self.path = ""
        self.of_class = of_class  # the value is of another class, and not a wrong one of the right

    def at(self, step: str) -> "Mismatch":
        self.path = step + self.path
        return self

    def of(self, subject: str) -> str:
        return f"{subject}{f', at `{self.path}`,' if self.path else ''} {self.message}"


class Validator:
    """`check` raises Mismatch. A boundary overrides the public methods that follow it.

    One that `converts` returns a copy in which each number, string, collection and record is of
    exactly its annotated class. Otherwise nothing is made, and what is returned means nothing.
    """

    converts = False
    unset: object = None  # stands for a field that a record has not set

    def check(self, shape: Shape, value: Any) -> Any:
        # This runs for every part of every value, and `match` on classes is several times slower.
        if type(shape) is Scalar:
            return value if type(value) is shape.cls else self._scalar(shape, value)
        if type(shape) is Instance:
            return self.instance(shape, value)
        if type(shape) is Named:
            return self.named(shape, value)
        if type(shape) is Either:
            return self._either(shape, value)
        if type(shape) is Items:
            is_mapping = shape.key is not None or shape.cls is dict
            return self._mapping(shape, value) if is_mapping else self._collection(shape, value)
        if type(shape) is Record:
            return self.record(shape, value)
        if type(shape) is Row:
            return self._row(shape, value)
        if type(shape) is Only:
            if not self._is_only(shape, value):
                raise self.mismatch(shape, value)
            return shape.value
        if type(shape) is Variable:
            return self.check(shape.limit, value)
        assert type(shape) is Constrained
        checked = self.check(shape.inner, value)
        if complaint := shape.complaint(value):
            raise Mismatch(f"is not valid: {complaint}")
        return checked

    def mismatch(self, shape: Shape, value: object) -> Mismatch:
        message = f"is {clip(repr(value))}, which is not {clip(show(shape), 200)}"
        return Mismatch(message, of_class=True)

    def instance(self, shape: Instance, value: Any) -> Any:
        if not isinstance(value, shape.cls):
            raise self.mismatch(shape, value)
        return value

    def named(self, shape: Named, value: Any) -> Any:
        raise TypeError(f"{show(shape)} has not been written out")

    def record(self, shape: Record, value: Any) -> Any:
        """Its fields, once its class is known to be right."""
        checked, is_dict = {}, shape.cls is dict
        for name, field in shape.fields:
            if is_dict and name not in value:
                if name in shape.optional:
                    continue
                raise Mismatch(f"lacks the key {name!r}")
            part = value[name] if is_dict else getattr(value, name, self.unset)
            try:
                is_plain = type(field) is Scalar and type(part) is field.cls
                checked[name] = part if is_plain else self.check(field, part)
            except Mismatch as mismatch:
                raise mismatch.at(f"[{name!r}]" if is_dict else f".{name}") from None
        return checked

    def _scalar(self, shape: Scalar, value: Any) -> Any:
        """A subclass will do, and an int for a float, but a bool is no number."""
        cls = shape.cls
        fits_a_float = cls is float and isinstance(value, int) and abs(value) < 1e308
        if isinstance(value, bool) or not (fits_a_float or isinstance(value, cls)):
            raise self.mismatch(shape, value)
        return str.__str__(value) if cls is str else cls(value)

    def _is_only(self, shape: Only, value: Any) -> bool:
        if type(value) is not shape.cls and (
            not self.converts or isinstance(value, bool) or not isinstance(value, shape.cls)
        ):
            return False
        return bool(value == shape.value)

    def _either(self, shape: Either, value: Any) -> Any:
        candidates: Iterable[Shape] = shape.options
        if self.converts:  # those of its own class first, so that `float | int` leaves an int
            cls = type(value)
            candidates = sorted(candidates, key=lambda one: getattr(one, "cls", tuple) is not cls)
        nearest = None
        for option in candidates:
            if type(option) is Only:
                if (self.converts or type(value) is option.cls) and self._is_only(option, value):
                    return option.value
                continue
            if type(option) is Scalar and value is None:
                continue  # as in `str | None`, where to word a mismatch would be most of the work
            try:
                return self.check(option, value)
            except Mismatch as mismatch:  # an option of the right class can say what is wrong
                nearest = mismatch if mismatch.path or not mismatch.of_class else nearest
        raise nearest or self.mismatch(shape, value)

    def _row(self, shape: Row, value: Any) -> Any:
        if not isinstance(value, tuple):
            raise self.mismatch(shape, value)
        if len(value) != len(shape.items):
            raise Mismatch(f"has {len(value)} items, not {len(shape.items)}")
        checked: list[Any] = []
        try:
            for part, item in zip(shape.items, value, strict=True):
                checked.append(self.check(part, item))
        except Mismatch as mismatch:
            raise mismatch.at(f"[{len(checked)}]") from None
        return tuple(checked)

    def _collection(self, shape: Items, value: Any) -> Any:
        # A str is a Sequence to Python, but the verifier takes each of these for a JSON list.
        known = _COLLECTIONS if self.converts else abc.Collection
        if not isinstance(value, shape.cls) or not isinstance(value, known):
            raise self.mismatch(shape, value)
        checked: list[Any] = []
        part = shape.item
        plain = part.cls if type(part) is Scalar else None  # most items, which need no call
        try:
            for item in value:
                checked.append(item if type(item) is plain else self.check(part, item))
        except Mismatch as mismatch:
            raise mismatch.at(f"[{len(checked)}]") from None
        if not self.converts or isinstance(value, list):
            return checked
        if isinstance(value, deque):
            return deque(checked, value.maxlen)
        return next(cls for cls in _COLLECTIONS if isinstance(value, cls))(checked)

    def _mapping(self, shape: Items, value: Any) -> Any:
        if not isinstance(value, abc.Mapping if shape.key is None else shape.cls):
            raise self.mismatch(shape, value)
        checked = {}
        for key, item in value.items():  # type: ignore[attr-defined]
            if shape.key is not None:
                try:
                    self.check(shape.key, key)
                except Mismatch as mismatch:
                    raise Mismatch(mismatch.of("has a key that")) from None
            try:
                checked[key] = self.check(shape.item, item)
            except Mismatch as mismatch:
                raise mismatch.at(f"[{key!r:.40}]") from None
        return checked


class _Unset:
    def __repr__(self) -> str:
        return "unset"


class _Exact(Validator):
    """For what is stored and made again: a record's subclass would come back as another class."""

    converts = True
    unset = _Unset()

    def record(self, shape: Record, value: Any) -> Any:
        cls = shape.cls
        if not (isinstance(value, dict) if cls is dict else type(value) is cls):
            raise self.mismatch(shape, value)
        checked = super().record(shape, value)
        if cls is dict:
            return value | checked
        for name, one in checked.items():
            if one is self.unset:
                raise Mismatch("is not set").at(f".{name}")
        if not hasattr(cls, "model_dump"):
            try:
                stored_fields(value)
            except BadValue as error:
                raise Mismatch(f"cannot be copied: {error.message}; {error.hint}") from None
            return assemble(cls, checked)
        # A model's validators can be passed by, and are not run again here.
        value = copy.copy(value)
        vars(value).update(checked)
        held = {name: one for name, one in checked.items() if name not in shape.rewritten}
        if name := models.field_dumped_otherwise(value, held, shape.restyled):
            raise Mismatch("is not the same in the model's JSON").at(f".{name}")
        return value


_EXACT = _Exact()


def admit(shape: Shape, value: Any, path: str) -> Any:
    """`value`, with each number and string of exactly its annotated class. Raises BadValue."""
    try:
        return _EXACT.check(shape, value)
    except Mismatch as mismatch:
        raise BadValue(f"{path}{mismatch.path} {mismatch.message}") from None


def misfit(shape: Shape, value: object, path: str) -> BadValue:
    return BadValue(f"{path} {_EXACT.mismatch(shape, value).message}")


def stored_fields(instance: Any) -> dict[str, Any]:
    """Those of a dataclass. Raises BadValue if it has more state than them."""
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
