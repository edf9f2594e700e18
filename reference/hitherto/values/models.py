"""What a pydantic model's class says of its JSON. Pydantic is not imported: it is there if the
class is.
"""

import functools
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from hitherto.values.encoding import as_seen
from hitherto_spec import values
from hitherto_spec.errors import BadValue

_SETTINGS = ("use_enum_values", "serialize_by_alias", "json_encoders")
_FIELDS = ("model-field", "dataclass-field", "typed-dict-field", "computed-field")
_LIBRARIES = {"builtins", "datetime", "decimal", "enum", "pathlib", "uuid"}
_LIBRARIES |= {"msgspec", "pydantic", "pydantic_core"}
_NO_SCHEMAS = ("metadata", "default", "config", "expected", "members", "custom_error_context")


def is_model(cls: Any) -> bool:
    return hasattr(cls, "model_dump") and getattr(cls, "__pydantic_complete__", False)


def derives_from_base_model(cls: type) -> bool:
    """Unlike `is_model`, also if pydantic has yet to read its annotations."""
    bases = ((base.__module__, base.__name__) for base in cls.__mro__[1:])
    return ("pydantic.main", "BaseModel") in bases


def is_plain(cls: Any) -> bool:
    """Whether its JSON is just its fields, so that it can be known as a dataclass is."""
    if not is_model(cls):
        return False
    made, config = cls.__pydantic_decorators__, cls.model_config
    if made.field_serializers or made.model_serializers or made.computed_fields:
        return False
    if cls.__pydantic_root_model__ or config.get("extra") == "allow":
        return False
    return not any(map(config.get, _SETTINGS)) and all(map(_is_as_it_is, cls.model_fields.values()))


def _is_as_it_is(field: Any) -> bool:
    marks = (type(mark).__name__ for mark in field.metadata)
    left_out = field.exclude or getattr(field, "exclude_if", None)
    return not (left_out or field.alias or any(name.endswith("Serializer") for name in marks))


class Node(NamedTuple):
    """A part of a model's core schema. `path` has, for each field around it, its possible keys."""

    path: tuple[frozenset[str], ...]
    schema: dict[str, Any]

    @property
    def is_custom(self) -> bool:
        """Whether the user's code has a say in what is written here."""
        schema, cls = self.schema, self.schema.get("cls")
        if schema["type"] == "computed-field" or schema.get("serialization_exclude_if"):
            return True
        if schema["type"] in ("model", "dataclass") and has_own(cls, "model_dump", "__eq__"):
            return True  # `==` is what shows a copy to be whole
        function = schema.get("serialization", {}).get("function")
        return function is not None and _package_of(function) != "pydantic"

    @property
    def is_styled(self) -> bool:
        """Whether a serializer, if only pydantic's own, writes it."""
        return "serialization" in self.schema

    @property
    def may_be_null(self) -> bool:
        """Whether it is a whole field that may be written as null although it is not None."""
        members = self.schema.get("members") or self.schema.get("expected") or ()
        hollow = any(getattr(one, "value", "") is None for one in members)
        return len(self.path) == 1 and (hollow or bool(self.schema.get("root_model")))


def nodes(cls: Any) -> Iterator[Node]:
    top = cls.__pydantic_core_schema__
    named = {one["ref"]: one for one in top.get("definitions", ())}

    def walk(part: Any, path: tuple[frozenset[str], ...], key: Any, refs: Any) -> Iterator[Node]:
        if isinstance(part, list | tuple):
            for item in part:
                yield from walk(item, path, None, refs)
        elif isinstance(part, dict):
            is_schema = isinstance(kind := part.get("type"), str)
            if kind in _FIELDS:
                names = (key, *map(part.get, ("name", "property_name", "alias")))
                names += (part.get("serialization_alias"),)
                path = (*path, frozenset(name for name in names if name))
            if is_schema:
                yield Node(path, part)
            # A type that holds itself is entered twice, so that each field shows all its types.
            if kind == "definition-ref" and refs.count(ref := part["schema_ref"]) < 2:
                yield from walk(named[ref], path, None, (*refs, ref))
            for name, inner in part.items():
                if not is_schema or name not in (*_NO_SCHEMAS, "definitions"):
                    yield from walk(inner, path, None if is_schema else name, refs)

    return walk(top, (), None, ())


@functools.lru_cache(maxsize=1024)
def is_irregular(cls: Any) -> bool:
    """Whether its JSON may lack one of its fields, or have another key, plain as it looks."""
    return any(
        (node.is_custom and not node.path) or node.schema["type"] == "missing-sentinel"
        for node in nodes(cls)
    )


def has_own(cls: Any, *methods: str) -> bool:
    """Whether the user has written one of these methods for it."""
    return not all(_is_a_librarys(getattr(cls, name, None)) for name in methods)


def _is_a_librarys(function: Any) -> bool:
    code = getattr(function, "__code__", None)
    if code is not None and code.co_qualname.startswith("__create_fn__"):  # a dataclass's
        return True
    return function is None or _package_of(function) in _LIBRARIES


def _package_of(function: Any) -> str:
    owner = getattr(function, "__objclass__", function)
    return (getattr(owner, "__module__", None) or "").partition(".")[0]


def field_dumped_otherwise(model: Any, fields: dict[str, Any], restyled: frozenset[str]) -> str:
    """Guards see the dump, and expressions the attributes. The verifier takes them for one.

    Of a field that is `restyled`, it takes only None for null, and a list for a list.
    """
    dump = as_seen(model)
    assert isinstance(dump, dict)
    for name, field in fields.items():
        same = name in dump and (field is None) == (dump[name] is None)
        if name in dump and name not in restyled:
            with suppress(BadValue):  # then no variable can hold it
                same = values.equal(dump[name], as_seen(field))
        elif same and isinstance(field, list | tuple):
            same = isinstance(dump[name], list)
        if not same:
            return name
    return ""
