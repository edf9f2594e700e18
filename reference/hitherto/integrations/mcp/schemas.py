"""A tool's JSON Schema: checking arguments against it, and filling in its defaults."""

import contextlib
import functools
import re
import warnings
from collections.abc import Callable, Iterator
from typing import Any
from urllib.parse import unquote

import regress

from hitherto.integrations.mcp import messages
from hitherto.integrations.mcp.messages import Json, folded, member

Keyword = Callable[[Any, Any, Any, Json], Iterator[Any]]


def referred(root: Json, schema: Json) -> Json:
    """What its `$ref` points to within `root`, or an empty object."""
    start, *steps = str(schema.get("$ref")).split("/")
    names = (unquote(step).replace("~1", "/").replace("~0", "~") for step in steps)
    return functools.reduce(member, names, root) if start == "#" else {}


def with_defaults(root: Json, arguments: Json) -> Any:
    """As the tool will get them. A default is taken as it stands, so a recursive schema ends."""

    def filled(schemas: list[Json], value: Any) -> Any:
        if not isinstance(value, dict | list):
            return value
        parts = [part for schema in schemas for part in _applying(root, schema, value, set())]
        if not parts:
            return value
        if isinstance(value, list):
            return [filled([_of_item(p, n) for p in parts], item) for n, item in enumerate(value)]
        found = {key: filled([_of_key(p, key) for p in parts], one) for key, one in value.items()}
        for described in (member(part, "properties") for part in parts):
            for key in described:
                own = member(described, key)
                if key not in found and "default" in (own := referred(root, own) | own):
                    found[key] = own["default"]
        return found

    return filled([root], arguments)


def _of_key(schema: Json, key: str) -> Json:
    described = member(schema, "properties")
    return member(described, key) if key in described else member(schema, "additionalProperties")


def _of_item(schema: Json, place: int) -> Json:
    first = schema.get("prefixItems", schema.get("items"))
    if isinstance(first, list) and place < len(first):
        return first[place] if isinstance(first[place], dict) else {}
    return member(schema, "items")


def _applying(root: Json, schema: Json, value: Any, met: set[int]) -> Iterator[Json]:
    """`schema`, and those within it that are sure to describe `value` too."""
    if not schema or id(schema) in met:
        return
    met.add(id(schema))
    yield schema
    inner = [referred(root, schema), *messages.objects(schema, "allOf")]
    for keyword in ("anyOf", "oneOf"):
        fitting = [one for one in messages.objects(schema, keyword) if _fits(root, one, value)]
        inner += fitting * (len(fitting) == 1)
    for one in inner:
        yield from _applying(root, one, value, met)


def _fits(root: Json, schema: Json, value: Any) -> bool:
    try:
        return bool(validator(root).evolve(schema=schema).is_valid(value))
    except Exception:  # the schema is the server's, and may be anything
        return False


def validator(schema: Json) -> Any:
    import referencing
    from jsonschema import Draft202012Validator, validators

    kind = _extended(validators.validator_for(schema, default=Draft202012Validator))
    # At a `$ref` to a root with `$schema`, the library would go back to its own validator.
    bare = {key: value for key, value in schema.items() if key != "$schema"}
    # With a registry of its own, a `$ref` is never fetched.
    return kind(bare, registry=referencing.Registry())


@functools.cache
def _extended(kind: Any) -> Any:
    """Reads patterns as `_matches` does, and refuses `Amount` where the schema says `amount`,
    which some servers take for it."""
    from jsonschema import ValidationError, validators

    def properties(validator: Any, known: Json, value: Any, schema: Json) -> Iterator[Any]:
        yield from kind.VALIDATORS["properties"](validator, known, value, schema)
        if isinstance(value, dict) and (others := value.keys() - known.keys()):
            meant = {folded(name): name for name in known}
            for name in sorted(others):
                if folded(name) in meant:
                    yield ValidationError(f"`{name}` must be spelt `{meant[folded(name)]}`")

    def pattern(validator: Any, wanted: str, value: Any, schema: Json) -> Iterator[Any]:
        if isinstance(value, str) and not _matches(wanted, value):
            yield ValidationError(f"{value!r} does not match {wanted!r}")

    def on_keys(keyword: str) -> Keyword:
        def check(validator: Any, _: Any, value: Any, schema: Json) -> Iterator[Any]:
            if isinstance(value, dict) and "patternProperties" in schema:
                schema = schema | {"patternProperties": _by_key(schema["patternProperties"], value)}
            yield from kind.VALIDATORS[keyword](validator, schema[keyword], value, schema)

        return check

    keyed = ("patternProperties", "additionalProperties", "unevaluatedProperties")
    keywords = {keyword: on_keys(keyword) for keyword in keyed if keyword in kind.VALIDATORS}
    own = {"properties": properties, "pattern": pattern, **keywords}
    return validators.extend(kind, own)  # type: ignore[no-untyped-call]


def _by_key(patterns: Json, value: Json) -> Json:
    """The same `patternProperties`, for this object, in patterns that the library can read."""
    return {
        rf"\A{re.escape(key)}\Z(?#{number})": schema
        for number, (pattern, schema) in enumerate(patterns.items())
        for key in value
        if _matches(pattern, key)
    }


def _matches(pattern: str, text: str) -> bool:
    return any(search(text) is not None for search in _readings(pattern))


@functools.lru_cache(maxsize=1024)
def _readings(pattern: str) -> list[Callable[[str], object]]:
    """The standard's dialect is ECMA-262's, but a server in Python publishes its own, in which
    `\\w` is any letter. Nothing says which is meant, so a text may fit either."""
    found: list[Callable[[str], object]] = []
    for flags in ("u", ""):  # the first refuses an escape such as `\-`
        with contextlib.suppress(regress.RegressError):
            found.append(regress.Regex(pattern, flags).find)
            break
    with contextlib.suppress(re.error), warnings.catch_warnings(action="ignore"):
        found.append(re.compile(pattern).search)
    if not found:
        raise ValueError(f"{pattern!r} is no regular expression")
    return found
