"""What a copy may change.

An annotation turns an int into a float, which rounds a large one. And a model is made anew from
its JSON at each copy, so what the user's code writes there, such as a computed field, may change.
"""

import enum
from collections.abc import Iterator

from hitherto.values import models, shapes
from hitherto.values.encoding import as_seen
from hitherto.values.packing import Codec
from hitherto.values.shapes import ANYTHING, FLOAT, Instance, Only, Record, Scalar, Shape
from hitherto_spec.errors import BadValue
from hitherto_spec.values import FLOAT_BOUND

COMPARING = ("__eq__", "__ne__", "__lt__", "__le__", "__gt__", "__ge__", "__hash__")


class PythonClasses:
    """A variable holds only classes that its workflow names, which bounds what any shape hides."""

    def __init__(self, codec: Codec) -> None:
        self._all = codec.classes

    def _among(self, bounds: set[type]) -> Iterator[type]:
        """The classes that may be held where one of `bounds` is annotated, or inside that."""
        return (cls for cls in self._all if any(one in cls.__mro__ for one in bounds))

    def _at_the_top(self, shape: Shape) -> Iterator[type]:
        options = shapes.options(shape)
        yield from self._among({one.cls for one in options if isinstance(one, Instance)})
        yield from (one.cls for one in options if isinstance(one, Record | Only))

    def may_hide_null(self, shape: Shape) -> bool:
        """Whether one of its values is null to guards, and is not None."""
        return any(map(_may_be_null, self._at_the_top(shape)))

    def may_equal_none(self, shape: Shape) -> bool:
        return any(models.has_own(cls, "__eq__") for cls in self._at_the_top(shape))

    def compare_as_usual(self) -> bool:
        """Whether no value is equal to a string, or ordered with a number, by a rule of its own."""
        return not any(_is_odd(cls) or models.has_own(cls, *COMPARING) for cls in self._all)

    def may_be_recast(self, source: Shape) -> bool:
        """Whether it may hold an enum that an annotation admits as another value than its own."""
        held = set(shapes.classes_in(source))
        hides = object in shapes.models_held(source)
        return any(_is_odd(cls) for cls in self._all if hides or cls in held)

    def unsteady(self, shape: Shape) -> frozenset[str] | None:
        """The keys, at any depth, whose JSON may differ in a copy. None if any of it may."""
        keys: set[str] = set()
        for cls in filter(models.is_model, self._among(shapes.models_held(shape))):
            for node in models.nodes(cls):
                if node.is_custom and not node.path:
                    return None
                keys.update(node.path[-1] if node.is_custom else ())
        return frozenset(keys)


def _may_be_null(cls: type) -> bool:
    if issubclass(cls, enum.Enum):
        return any(map(_is_null, cls))
    if not hasattr(cls, "model_dump"):
        return False
    return not models.is_model(cls) or any(
        not node.path and (node.is_custom or node.schema.get("root_model"))
        for node in models.nodes(cls)
    )


def _is_odd(cls: type) -> bool:
    if not issubclass(cls, enum.Enum):
        return False
    if models.has_own(cls, "__eq__"):
        return True
    members = [one for one in cls if isinstance(one, str | int | float)]
    return any(one != one.value or isinstance(one.value, bool) for one in members)


def _is_null(value: object) -> bool:
    try:
        return as_seen(value) is None
    except BadValue:
        return False


def may_round(source: Shape, annotation: Shape) -> bool:
    """Whether `annotation` may make a float of a large int, anywhere in a value of `source`."""
    options = shapes.options(annotation)
    for one in shapes.options(source):
        if isinstance(one, Only):
            whole = one.value
            if FLOAT in options and isinstance(whole, int) and abs(whole) > FLOAT_BOUND:
                return True
        elif one == shapes.INT:
            if FLOAT in options and one not in options:
                return True
        elif not isinstance(one, Scalar) and float in shapes.classes_in(annotation):
            # What has been admitted as the only option of its sort is not changed by that again.
            others = [other for other in options if not isinstance(other, Scalar | Only)]
            if one == ANYTHING or others != [one] or isinstance(one, Instance):
                return True
    return False
