"""Python values for a witness, from the JSON in a model. No constructor is run.

The model says something only of the parts that are read. The others become placeholders.
"""

from collections import deque
from collections.abc import Set
from contextlib import suppress
from decimal import Decimal
from fractions import Fraction
from typing import Any

from hitherto.values import shapes
from hitherto.values.encoding import as_seen
from hitherto.values.shapes import Instance, Items, Only, Record, Row, Scalar, Shape
from hitherto_checker.smt.models import decimal_near
from hitherto_checker.workflows.verifier.enforced import limits_of
from hitherto_checker.workflows.verifier.typed import kind_of
from hitherto_spec import values
from hitherto_spec.errors import BadValue


def built(shape: Shape, data: Any) -> Any:
    """The value of this shape whose JSON is `data`, or else is most like it."""
    options = sorted(shapes.options(shape), key=lambda one: isinstance(one, Instance))
    made = []
    for option in options if data is not values.UNDEFINED else ():
        with suppress(BadValue):
            made.append(_built_as(option, data))
    for value in made if len(made) > 1 else ():
        with suppress(BadValue):
            if values.equal(as_seen(value), data):
                return value
    return made[0] if made else placeholder(shape)


def _built_as(option: Shape, data: Any) -> Any:
    if kind_of(option) not in (None, values.kind(data)):
        raise shapes.misfit(option, data, "")
    inner, limits = limits_of(option)
    if limits is not None and (complaint := limits(data)):
        raise BadValue(complaint)
    match inner:
        case Only(_, value) if values.equal(as_seen(value), data):
            return value
        case Scalar(cls) if cls in (float, Decimal):
            return values.exact(data) if cls is Decimal else float(values.exact(data))
        case Scalar():
            return shapes.admit(inner, data, "")
        case Record(cls, fields):
            wanted = (
                f for f in fields if cls is not dict or f[0] in data or f[0] not in inner.optional
            )
            made = {name: built(one, data.get(name, values.UNDEFINED)) for name, one in wanted}
            return data | made if cls is dict else shapes.assemble(cls, made)
        case Row(items) if len(items) == len(data):
            return tuple(map(built, items, data))
        case Items(cls, item) if cls is dict:
            return {key: built(item, one) for key, one in data.items()}
        case Items(_, item):
            return _collection(inner, [built(item, one) for one in data])
        case Instance():
            return data
    raise shapes.misfit(option, data, "")


def _collection(shape: Items, items: list[Any]) -> Any:
    """With as many items, although a set's are all different."""
    if not issubclass(shape.cls, Set):
        return shape.cls(items) if shape.cls in (tuple, deque) else items
    try:
        distinct = set(items)
        spare = (placeholder(shape.item, n) for n in range(2 * len(items)))
        distinct.update(one for one in spare if len(distinct) < len(items))
    except TypeError:
        raise BadValue("a set cannot hold these") from None
    return frozenset(distinct) if shape.cls is frozenset else distinct


def placeholder(shape: Shape, number: int = 0) -> Any:
    """A plain value. Another `number` gives another string or number."""
    options = sorted(shapes.options(shape), key=lambda one: isinstance(one, Instance))
    inner, limits = limits_of(options[number % len(options)] if options else shapes.NONE)
    size = Fraction(number) if limits is None else limits.least() or Fraction(0)
    match inner:
        case Only(_, value):
            return value
        case Scalar(cls) if cls is str:
            return "a" * int(size)
        case Scalar(cls):
            return cls(values.exact(decimal_near(size)))  # type: ignore[arg-type]
        case Record(cls, fields):
            made = {name: placeholder(one) for name, one in fields}
            return made if cls is dict else shapes.assemble(cls, made)
        case Row(items):
            return tuple(map(placeholder, items))
        case Items(cls, item):
            parts = {f"key {n}": placeholder(item) for n in range(int(size))}
            return parts if cls is dict else _collection(inner, list(parts.values()))
    return None if inner == shapes.ANYTHING else f"<any {shapes.show(inner)}>"
