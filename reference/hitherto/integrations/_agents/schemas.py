"""The defaults of a JSON Schema, which a tool's server fills in where a guard cannot see it."""

import functools
from collections.abc import Iterator, Mapping
from typing import Any, TypeAlias
from urllib.parse import unquote

Schema: TypeAlias = Mapping[str, Any]


def with_defaults(value: Any, schema: Schema) -> Any:
    """`value`, with each object given the properties that it left to their defaults."""
    return _filled(value, [schema], schema, frozenset())


def referred(root: Schema, schema: Schema) -> Schema:
    """What its `$ref` points to within `root`, or an empty schema."""
    start, *steps = str(schema.get("$ref")).split("/")
    names = (unquote(step).replace("~1", "/").replace("~0", "~") for step in steps)
    return functools.reduce(_under, names, root) if start == "#" else {}


def _filled(value: Any, schemas: list[Schema], root: Schema, within: frozenset[int]) -> Any:
    """`within` has the schemas whose defaults `value` is part of, since one may refer to itself."""
    if not isinstance(value, dict | list):
        return value
    met: set[int] = set()
    if not (parts := [part for one in schemas for part in _parts(one, value, root, met)]):
        return value
    if isinstance(value, list):
        return [
            _filled(item, [_of_item(part, place) for part in parts], root, within)
            for place, item in enumerate(value)
        ]
    found = {
        name: _filled(given, [_of_key(part, name) for part in parts], root, within)
        for name, given in value.items()
    }
    for properties in (_under(part, "properties") for part in parts):
        for name in properties:
            own = _under(properties, name)
            having = (one for one in _parts(own, None, root, set()) if "default" in one)
            if name not in found and id(own) not in within and (one := next(having, None)):
                found[name] = _filled(one["default"], [own], root, within | {id(own)})
    return found


def _parts(schema: Schema, value: Any, root: Schema, met: set[int]) -> Iterator[Schema]:
    """The schemas that surely apply. Of alternatives, that is the only one that may."""
    if not schema or id(schema) in met:
        return
    met.add(id(schema))
    yield schema
    more = [referred(root, schema), *_listed(schema, "allOf")]
    for keyword in ("anyOf", "oneOf"):
        possible = [one for one in _listed(schema, keyword) if _may_apply(one, value, root)]
        more += possible * (len(possible) == 1)
    for one in more:
        yield from _parts(one, value, root, met)


def _may_apply(schema: Schema, value: Any, root: Schema) -> bool:
    """By what tells a union's members apart: their types, required names and constants."""
    schema = {**referred(root, schema), **schema}
    if value is None:  # it is not given
        return schema.get("type") != "null"
    kind = "object" if isinstance(value, dict) else "array"
    types = schema.get("type", kind)
    if kind not in (types if isinstance(types, list) else [types]):
        return False
    if isinstance(value, list):
        return True
    required = schema.get("required")
    if isinstance(required, list) and any(str(name) not in value for name in required):
        return False
    for name, given in value.items():
        own = _under(_under(schema, "properties"), name)
        allowed = [own["const"]] if "const" in own else own.get("enum")
        if isinstance(allowed, list) and given not in allowed:
            return False
    return True


def _of_key(schema: Schema, name: str) -> Schema:
    properties = _under(schema, "properties")
    return (
        _under(properties, name) if name in properties else _under(schema, "additionalProperties")
    )


def _of_item(schema: Schema, place: int) -> Schema:
    first = schema.get("prefixItems", schema.get("items"))
    if isinstance(first, list) and place < len(first):
        return first[place] if isinstance(first[place], Mapping) else {}
    return _under(schema, "items")


def _under(schema: Schema, key: str) -> Schema:
    return inner if isinstance(inner := schema.get(key), Mapping) else {}


def _listed(schema: Schema, key: str) -> list[Schema]:
    given = schema.get(key)
    return [one for one in given if isinstance(one, Mapping)] if isinstance(given, list) else []
