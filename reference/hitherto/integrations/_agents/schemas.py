"""The defaults of a JSON Schema, which a tool's server fills in where a guard cannot see it."""

from collections.abc import Iterator, Mapping
from typing import Any

_DEEPEST = 32  # a schema may refer to itself


def with_defaults(value: Any, schema: Mapping[str, Any]) -> Any:
    """A copy of `value`, in which each object has the properties that it left to their defaults."""
    return _filled(value, schema, schema, 0)


def _filled(value: Any, schema: Any, root: Mapping[str, Any], depth: int) -> Any:
    for part in _parts(schema, root, depth) if isinstance(value, dict | list) else ():
        if isinstance(value, list):
            value = [_filled(item, part.get("items"), root, depth + 1) for item in value]
        elif isinstance(properties := part.get("properties"), Mapping):
            value = dict(value)
            for name, own in properties.items():
                defaults = [one["default"] for one in _parts(own, root, depth) if "default" in one]
                if name in value or defaults:
                    given = value[name] if name in value else defaults[0]
                    value[name] = _filled(given, own, root, depth + 1)
    return value


def _parts(schema: Any, root: Mapping[str, Any], depth: int) -> Iterator[Mapping[str, Any]]:
    """The schemas that surely apply. Of alternatives, that is one whose only rival is null."""
    if not isinstance(schema, Mapping) or depth > _DEEPEST:
        return
    yield schema
    more = list(given) if isinstance(given := schema.get("allOf"), list) else []
    for key in ("anyOf", "oneOf"):
        if isinstance(given := schema.get(key), list):
            real = [one for one in given if one != {"type": "null"}]
            more += real if len(real) == 1 else []
    if isinstance(ref := schema.get("$ref"), str) and ref.startswith("#"):
        target: Any = root
        for name in ref.split("/")[1:]:
            key = name.replace("~1", "/").replace("~0", "~")
            target = target.get(key) if isinstance(target, Mapping) else None
        more.append(target)
    for one in more:
        yield from _parts(one, root, depth + 1)
