"""Scopes and arguments that are filled in from a call, as in "room/{args.room}"."""

import math
import re
from collections.abc import Iterator, Mapping
from typing import Any, TypeAlias

from hitherto.integrations.mcp import numbers
from hitherto_spec import limits
from hitherto_spec.errors import HithertoError
from hitherto_spec.settlement.messages import Scope
from hitherto_spec.text import clip

Field: TypeAlias = tuple[str, ...]
Pieces: TypeAlias = tuple[str | Field, ...]

_PIECE = re.compile(r"\{\{|\}\}|\{[^{}]+\}|[^{}]+|(.)", re.DOTALL)
_MOST_SCOPES = 1000


class Missing(Exception):
    """The call does not have what a field names."""


def parse(text: str) -> Pieces:
    pieces: list[str | Field] = []
    for found in _PIECE.finditer(text):
        piece = found[0]
        if found[1]:
            raise HithertoError(
                f"`{clip(text)}` has a stray `{piece}`", hint="for a real brace, write two"
            )
        if piece in ("{{", "}}"):
            pieces.append(piece[0])
        else:
            pieces.append(tuple(piece[1:-1].strip().split(".")) if piece[0] == "{" else piece)
    return tuple(pieces)


def show(field: Field) -> str:
    return clip("{" + ".".join(field) + "}")


def fields_in(template: Any) -> Iterator[Field]:
    """Those of every string in a TOML value."""
    if isinstance(template, str):
        yield from (piece for piece in parse(template) if not isinstance(piece, str))
    elif isinstance(template, dict | list):
        for part in template.values() if isinstance(template, dict) else template:
            yield from fields_in(part)
    elif not isinstance(template, int | float) or not -math.inf < template < math.inf:
        raise HithertoError(f"{template} is not a JSON value", hint="put it in quotes")


def look_up(field: Field, roots: Mapping[str, Any]) -> Any:
    value: Any = roots
    for step in field:
        if isinstance(value, list) and step.isdecimal() and int(step) < len(value):
            value = value[int(step)]
        elif isinstance(value, Mapping) and step in value:
            value = value[step]
        else:
            raise Missing(show(field))
    return value


def fill(template: Any, roots: Mapping[str, Any]) -> Any:
    """A string that is one field and nothing else gives that value, whatever its type."""
    if isinstance(template, dict):
        return {key: fill(part, roots) for key, part in template.items()}
    if isinstance(template, list):
        return [fill(part, roots) for part in template]
    if not isinstance(template, str):
        return template
    values = [p if isinstance(p, str) else look_up(p, roots) for p in parse(template)]
    return values[0] if len(values) == 1 else "".join(map(_spelt, values))


def _spelt(value: object) -> str:
    if isinstance(value, float) and value.is_integer():  # a server takes 12.0 for 12
        value = int(value)
    return value if isinstance(value, str) else numbers.dumps(value)


def segments(text: str) -> tuple[Pieces, ...]:
    """Only the template's own slashes part a scope."""
    parts: list[list[str | Field]] = [[]]
    for piece in parse(text):
        first, *rest = piece.split("/") if isinstance(piece, str) else [piece]
        parts[-1] += [first] if first else []
        parts += [[name] if name else [] for name in rest]
    if ["*"] in parts or ["**"] in parts:
        raise HithertoError(
            f"the scope `{clip(text)}` has a wildcard", hint="a scope already covers all below it"
        )
    if len(parts) > limits.SCOPE_SEGMENTS:
        raise HithertoError(f"a scope has more than {limits.SCOPE_SEGMENTS} segments")
    return tuple(tuple(part) for part in parts if part)


def scopes(template: tuple[Pieces, ...], args: Mapping[str, Any]) -> list[Scope]:
    """A list gives a scope for each item. Where an argument names nothing, the scope stops short,
    and so covers whatever the server may take it to mean."""
    found: list[Scope] = [()]
    for pieces in template:
        names = _names(pieces, args)
        if not names or len(found) * len(names) > _MOST_SCOPES:
            break
        found = [(*scope, name) for scope in found for name in names]
    return found


def _names(pieces: Pieces, args: Mapping[str, Any]) -> list[str]:
    try:
        values = [p if isinstance(p, str) else look_up(p, {"args": args}) for p in pieces]
    except Missing:
        return []
    several = len(values) == 1 and isinstance(values[0], list)
    values = list(values[0]) if several else values
    if not all(isinstance(value, str | int | float) for value in values):
        return []
    return list(map(_spelt, values)) if several else ["".join(map(_spelt, values))]
