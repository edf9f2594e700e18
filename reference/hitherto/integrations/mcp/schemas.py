"""Checking a call's arguments against its tool's JSON Schema."""

import contextlib
import functools
import re
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import regress

from hitherto.integrations.mcp.messages import Json, folded

Keyword = Callable[[Any, Any, Any, Json], Iterator[Any]]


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
