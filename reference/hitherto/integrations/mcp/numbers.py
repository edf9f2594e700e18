"""Numbers that a float would round, in a server's structured content.

Guards judge by them and undos send them back, so they are kept as Decimals. Neither the SDK nor
`json` can carry one. So it passes through those as a marked string, which nobody else can spell.
"""

import json
import math
import re
import secrets
from decimal import Decimal, InvalidOperation
from typing import Any

_MARK = secrets.token_hex(16)
_MARKED = re.compile(f'"{_MARK}([^"]*)"')
_SUSPECT = re.compile(rb"[0-9][0-9.]{15}|[0-9][eE][-+]?[0-9]{3}")
_TOKEN = re.compile(
    rb'"(?:[^"\\]++|\\.)*+"?|(-?[0-9]++(\.[0-9]++)?+([eE][-+]?[0-9]++)?+)', re.DOTALL
)


def is_spelt(value: float, spelling: str) -> bool:
    """Whether the spelling is that float's, to as many digits as it has."""
    if spelling == repr(value):
        return True
    digits = re.sub(r"[-.]|[eE].*", "", spelling).strip("0")
    if not (value and digits):
        return not digits
    return Decimal(spelling) in (Decimal(repr(value)), Decimal(f"{value:.{len(digits) - 1}e}"))


def exact(spelling: str) -> float | Decimal:
    value = float(spelling)
    try:
        return value if math.isfinite(value) and is_spelt(value, spelling) else Decimal(spelling)
    except InvalidOperation:  # an exponent of 19 digits
        return value


def dumps(value: object, **options: Any) -> str:
    text = json.dumps(value, default=_as_string, **options)
    return _MARKED.sub(r"\1", text) if _MARK in text else text


def as_strings(value: object) -> Any:
    """For the SDK to carry. `dumps` makes numbers of them again."""
    text = json.dumps(value, default=_as_string)
    return json.loads(text) if _MARK in text else value


def _as_string(value: object) -> str:
    if not isinstance(value, Decimal):
        raise TypeError(f"a {type(value).__name__} is not JSON")
    return f"{_MARK}{value}"


def marked(line: bytes) -> bytes:
    """A line of JSON. No string spans two."""
    return _TOKEN.sub(_marked_token, line) if _SUSPECT.search(line) else line


def _marked_token(token: re.Match[bytes]) -> bytes:
    if (token[2] or token[3]) and isinstance(exact(token[1].decode()), Decimal):
        return b'"%s%s"' % (_MARK.encode(), token[1])
    return token[0]


def unmark(message: dict[str, Any]) -> None:
    """Changes a message that was parsed from `marked` lines."""
    pending: list[tuple[Any, bool]] = [(message, False)]
    while pending:
        holder, inside = pending.pop()
        for key, value in holder.items() if isinstance(holder, dict) else enumerate(holder):
            is_content = inside or key == "structuredContent"
            if isinstance(value, dict | list):
                pending.append((value, is_content))
            elif isinstance(value, str) and value.startswith(_MARK):
                holder[key] = (Decimal if is_content else float)(value.removeprefix(_MARK))
