"""Values from JSON or text, by their shapes: answers and inputs, which people give.

`from_json` is the inverse of `encoding.as_value`. A *form* is a shape as JSON, for a process that
lacks the classes. A question's stored id is a digest of its form, so a type's form never changes.
"""

import contextlib
import dataclasses
import pathlib
from collections import abc, deque
from decimal import Decimal
from typing import Any

import msgspec

from hitherto.values import shapes
from hitherto.values.encoding import as_value, is_url
from hitherto.values.shapes import Either, Instance, Items, Only, Record, Row, Scalar, Shape
from hitherto_spec import exact_json, values
from hitherto_spec.errors import BadValue
from hitherto_spec.text import clip, did_you_mean

_SCALARS = {cls.__name__: cls for cls in (bool, int, float, str)}
_COLLECTIONS: dict[type, Any] = {cls: cls for cls in (tuple, set, frozenset, deque)}
_COLLECTIONS |= {abc.Set: set, abc.MutableSet: set}
_WORDS = {
    **dict.fromkeys(["y", "yes", "true"], True),
    **dict.fromkeys(["n", "no", "false"], False),
    **dict.fromkeys(["none", "null"]),
}


def json_of_text(shape: Shape, text: str, path: str) -> Any:
    """The text itself if `shape` takes it, else the JSON that it spells, or `yes` or `no`."""
    spelt: list[Any] = []
    with contextlib.suppress(ValueError, RecursionError, BadValue):
        spelt.append(as_value(exact_json.loads(text)))
    if shape == shapes.ANYTHING:  # nothing says that "no" is a bool
        return spelt[0] if spelt else text
    word = text.strip().lower()
    readings = [text, text.strip(), *([_WORDS[word]] if word in _WORDS else []), *spelt]
    for reading in readings[:-1]:
        try:
            from_json(shape, reading, path)
        except BadValue:
            continue
        return reading
    from_json(shape, readings[-1], path)
    return readings[-1]


def from_json(shape: Shape, data: Any, path: str) -> Any:
    """The value of this shape that `data` stands for. Constructors are run, and may refuse it."""
    match shape:
        case Scalar():
            return shapes.admit(shape, float(data) if type(data) is Decimal else data, path)
        case Only(_, value) if values.equal(as_value(value), data):
            return value
        case Either(options):
            for option in options:
                try:
                    return from_json(option, data, path)
                except BadValue:
                    continue
        case Row(items) if type(data) is list and len(data) == len(items):
            return tuple(from_json(item, data[n], f"{path}[{n}]") for n, item in enumerate(items))
        case Items(cls, item, key) if cls is dict and type(data) is dict:
            return {
                _key(key, name, path): from_json(item, one, f"{path}.{name}")
                for name, one in data.items()
            }
        case Items(cls, item) if cls is not dict and type(data) is list:
            made = [from_json(item, one, f"{path}[{n}]") for n, one in enumerate(data)]
            return _made(path, lambda: _COLLECTIONS.get(cls, list)(made))
        case Record() if type(data) is dict:
            return _record(shape, data, path)
        case Instance(cls):
            return data if cls is object else _made(path, lambda: _instance(cls, data))
    raise shapes.misfit(shape, data, path)


def _key(shape: Shape | None, text: str, path: str) -> Any:
    return text if shape is None else json_of_text(shape, text, f"a key of {path}")


def _record(shape: Record, data: dict[str, Any], path: str) -> Any:
    fields = dict(shape.fields)
    for name in data.keys() - fields:
        raise BadValue(f"{path} has no field `{clip(name)}`", hint=did_you_mean(name, fields))
    for name in fields.keys() - data - shape.optional:
        raise BadValue(f"{path} lacks `{name}`")
    given = {name: from_json(fields[name], one, f"{path}.{name}") for name, one in data.items()}
    if shape.cls is dict:
        return given
    if hasattr(shape.cls, "model_dump"):
        return _made(path, lambda: _instance(shape.cls, data))
    taken = {field.name for field in dataclasses.fields(shape.cls) if field.init}
    return _made(path, lambda: shape.cls(**{n: one for n, one in given.items() if n in taken}))


def _instance(cls: Any, data: Any) -> Any:
    if hasattr(cls, "model_validate_json"):
        return cls.model_validate_json(values.spell(data))
    if issubclass(cls, pathlib.PurePath) or is_url(cls):
        return cls(data)
    if isinstance(msgspec.inspect.type_info(cls), msgspec.inspect.CustomType):
        raise TypeError(f"a {cls.__name__} has no JSON form")
    return msgspec.json.decode(values.spell(data), type=cls, dec_hook=_instance)


def _made(path: str, make: Any) -> Any:
    try:
        return make()
    except Exception as error:
        raise BadValue(f"{path} is refused: {clip(str(error), 300)}") from error


def form_of(shape: Shape) -> Any:
    """`shape` as JSON, without its classes, for a process that does not have them."""
    match shape:
        case Scalar(cls):
            return [cls.__name__]
        case Only(_, value):
            return ["only", as_value(value)]
        case Either(parts) | Row(parts):
            return ["either" if isinstance(shape, Either) else "row", *map(form_of, parts)]
        case Items(cls, item) if not issubclass(cls, abc.Set | deque):
            return ["dict" if cls is dict else "list", form_of(item)]
        case Record(_, fields, optional):
            return ["record", {name: form_of(field) for name, field in fields}, sorted(optional)]
    return ["any"]


def shape_of_form(form: Any) -> Shape:
    match form:
        case ["only", value]:
            return shapes.only(value)
        case ["either" | "row" as word, *parts]:
            return (Either if word == "either" else Row)(tuple(map(shape_of_form, parts)))
        case ["dict" | "list" as word, item]:
            return Items(dict if word == "dict" else list, shape_of_form(item))
        case ["record", fields, optional]:
            inner = tuple((name, shape_of_form(field)) for name, field in fields.items())
            return Record(dict, inner, frozenset(optional))
        case [name] if name in _SCALARS:
            return Scalar(_SCALARS[name])
    return shapes.ANYTHING
