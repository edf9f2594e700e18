"""What holes add to `hitherto.values`: which types can cross into the sandbox, and their spelling.

A hole's shapes keep their names, since the stubs declare each class once. A capability, a handle
and `Classified[T]` are `Named` too, and `scope.Checker` gives them their meaning.
"""

import collections
import datetime
import enum
import inspect
import itertools
import keyword
import re
import typing
from collections import abc
from collections.abc import Callable, Mapping, Sequence
from typing import Annotated, Any, Literal, TypeVar, assert_never

import pydantic
from pydantic.fields import FieldInfo

from hitherto.values import annotations
from hitherto.values import shapes as s
from hitherto.values.annotations import Unsupported
from hitherto.values.shapes import Shape

CONTAINERS: tuple[type, ...] = (
    *(list, tuple, set, frozenset, collections.deque),
    *(Mapping, abc.Set, abc.Sequence, abc.ValuesView),
)
DEEPEST = 50  # how far a value may nest

# What the sandbox has in the place of each of these.
_STAND_INS: dict[Any, type] = {
    abc.MutableSequence: list,
    abc.MutableSet: set,
    abc.Iterator: abc.Iterable,
    abc.Generator: abc.Iterable,
}
# pydantic's marks for a constraint, whose values are of another class.
_MARKERS: dict[Any, type] = {
    pydantic.EmailStr: str,
    **dict.fromkeys((pydantic.PastDate, pydantic.FutureDate), datetime.date),
    **dict.fromkeys((pydantic.AwareDatetime, pydantic.NaiveDatetime), datetime.datetime),
    **dict.fromkeys((pydantic.PastDatetime, pydantic.FutureDatetime), datetime.datetime),
}


class HoleReader(annotations.Reader):
    """Raises Unsupported for what cannot cross. Keeps type variables and constraints."""

    def resolve(self, written: Any, owner: Any) -> Any:
        try:
            return super().resolve(written, owner)
        except Unsupported as error:
            raise Unsupported(error.message, hint=f"{error.hint}, or put it in the scope") from None

    def shows(self, attribute: str) -> bool:
        return is_public(attribute)

    def variable(self, variable: TypeVar) -> Shape:
        return s.Variable(variable, s.union(self.limits(variable)))

    def limits(self, variable: TypeVar) -> list[Shape]:
        written = variable.__constraints__ or [variable.__bound__ or Any]
        return [self.read(self.resolve(limit, variable)) for limit in written]

    def subscripted(self, annotation: Any, origin: Any, given: tuple[Any, ...]) -> Shape:
        if annotation in (typing.NoReturn, typing.Never):
            return s.NONE
        if annotation is typing.LiteralString:
            return s.STR
        if isinstance(annotation, type) and annotation in _MARKERS:
            return self.constrained(self.read(_MARKERS[annotation]), annotation, [pydantic.Field()])
        if generic := getattr(origin, "__pydantic_generic_metadata__", {}).get("origin"):
            origin, given = generic, origin.__pydantic_generic_metadata__["args"]
        is_code = origin in (type, abc.Callable, abc.Awaitable, abc.Coroutine)
        if is_code or not annotations.is_nameable(origin):
            raise Unsupported(
                f"the type {annotation!r:.80} cannot cross into the sandbox or out of it",
                hint="use data, or an object with `Capability`",
            )
        return super().subscripted(annotation, origin, given)

    def applied(self, origin: Any, arguments: tuple[Shape, ...]) -> Shape:
        if origin is collections.Counter:
            return s.Items(origin, s.INT, arguments[0] if arguments else s.ANY)
        shape = super().applied(_STAND_INS.get(origin, origin), arguments)
        count = len(annotations.parameters_of(origin))
        if isinstance(shape, s.Named) and len(arguments) != count:
            return s.Named(origin, (s.ANY,) * count)
        return shape

    def constrained(self, inner: Shape, annotation: Any, marks: Sequence[object]) -> Shape:
        """`inner`, and whatever of `marks` pydantic can enforce."""
        marks = [m for m in marks if type(m).__module__.startswith(("pydantic", "annotated_types"))]
        if not marks:
            return inner
        config = pydantic.ConfigDict(arbitrary_types_allowed=True, defer_build=True)
        adapters: list[pydantic.TypeAdapter[Any]] = []

        def complaint(value: object) -> str | None:
            if not adapters:
                whole: Any = list[Annotated[annotation, *marks]]  # a list takes a config, always
                adapters.append(pydantic.TypeAdapter(whole, config=config))
            try:
                adapters[0].validate_python([value])
            except pydantic.ValidationError as error:
                return error.errors()[0]["msg"]
            return None

        return s.Constrained(inner, complaint, note_on(marks))


READER = HoleReader()  # for annotations that need no local classes


def note_on(marks: Sequence[object]) -> str:
    """Constraints and descriptions, in words for the model."""
    notes = []
    for mark in marks:
        if isinstance(mark, FieldInfo):
            notes += [mark.description or "", note_on(mark.metadata)]
        elif type(mark).__module__ == "annotated_types":
            notes += re.findall(r"\w+=[^,()]+(?<!None)(?=[,)])", repr(mark))
    return " ".join(", ".join(filter(None, notes)).split())


def spell(shape: Shape, name: Callable[[Any], str]) -> str:
    """As an annotation. `name` says what a class is called in the stubs."""

    def listed(parts: Sequence[Shape]) -> str:
        return ", ".join(spell(part, name) for part in parts)

    match shape:
        case s.Only() | s.Either():
            words = []
            for are_literals, run in itertools.groupby(s.options(shape), is_literal):
                if are_literals:
                    constants = (constant(one.value, name) for one in run if type(one) is s.Only)
                    words.append(f"{name(Literal)}[{', '.join(constants)}]")
                else:
                    words += ["None" if one == s.NONE else spell(one, name) for one in run]
            return " | ".join(words)
        case s.Scalar(cls) | s.Instance(cls) | s.Record(cls):
            return name(cls)
        case s.Items(cls):  # a Counter's items are whole numbers, and are not written
            parts = s.parts(shape)[: 1 if cls is collections.Counter else 2]
            return f"{name(cls)}[{listed(parts)}{', ...' * (cls is tuple)}]"
        case s.Row(items):
            return f"{name(tuple)}[{listed(items) or '()'}]"
        case s.Named(thing, arguments):
            inside = listed(arguments)
            return name(thing) + (f"[{inside}]" if inside else "")
        case s.Variable(variable):
            return name(variable)
        case s.Constrained(inner):
            return spell(inner, name)
    assert_never(shape)


def is_literal(shape: Shape) -> bool:
    return type(shape) is s.Only and shape.value is not None


def constant(value: object, name: Callable[[Any], str]) -> str:
    if isinstance(value, enum.Enum):
        return f"{name(type(value))}.{value.name}"
    return repr(value)


def make(cls: Any, /, *args: object, **kwargs: object) -> Any:
    if issubclass(cls, pydantic.BaseModel):  # the code knows a field by its name, not its alias
        return cls.model_validate(kwargs, by_name=True, by_alias=False)
    return cls(*args, **kwargs)


def meets(thing: object, protocol: type) -> bool:
    """By the names of its members alone."""
    return all(hasattr(thing, name) for name in dir(protocol) if not name.startswith("_"))


def is_public(name: str) -> bool:
    return name.isidentifier() and not keyword.iskeyword(name) and not name.startswith("_")


def documentation(thing: Any) -> str:
    """Its own docstring, and none that Python made up or that it inherits."""
    text = vars(thing).get("__doc__") if isinstance(thing, type) else thing.__doc__
    made_up = isinstance(thing, type) and str(text).startswith(f"{thing.__name__}(")
    return inspect.cleandoc(text) if isinstance(text, str) and not made_up else ""
