"""Marks, by which recovery tells that a value has changed, though the ledger never holds it.

The value may be a credential, so a mark is salted, and slow to test guesses against.
"""

import functools
import hashlib
import numbers
import os
import pathlib
from collections.abc import Iterator
from types import CodeType
from typing import Any

import msgspec

from hitherto.values import data
from hitherto.values.encoding import fields_of
from hitherto_spec.errors import BadValue

_SALT = os.urandom(8).hex()  # one for the process, so that each value is stretched once
_ROUNDS = 10_000


def mark(value: object, salt: str = _SALT) -> str:
    """All that has no plain form, such as a client, has the same one."""
    try:
        data.refuse_oversized(value)
        text = _spelling(value)
    except (BadValue, TypeError, ValueError, RecursionError):
        return ""
    return _stretched(hashlib.sha256(text.encode()).digest(), salt)


def matches(recorded: str, value: object) -> bool:
    return mark(value, recorded.partition(":")[0]) == recorded


def outline(function: Any) -> list[str]:
    """A function's code, with the strings that it takes from around it, such as a prefix."""
    if isinstance(function, functools.partial):
        given = (*function.args, *function.keywords.values())
        return outline(function.func) + [each for each in given if type(each) is str]
    if (code := getattr(function, "__code__", None)) is None:
        return [type(function).__qualname__]
    around = [function.__globals__.get(name) for name in code.co_names]
    around += function.__defaults__ or ()
    for cell in function.__closure__ or ():
        try:
            around.append(cell.cell_contents)
        except ValueError:  # not yet assigned
            continue
    return [*_instructions(code), *(each for each in around if type(each) is str)]


def _instructions(code: CodeType) -> Iterator[str]:
    yield code.co_code.hex()
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _instructions(constant)
        else:
            yield repr(sorted(map(repr, constant)) if type(constant) is frozenset else constant)


@functools.lru_cache(maxsize=4096)
def _stretched(digest: bytes, salt: str) -> str:
    return f"{salt}:{hashlib.pbkdf2_hmac('sha256', digest, salt.encode(), _ROUNDS, 8).hex()}"


def _spelling(value: object) -> str:
    return ascii(msgspec.to_builtins(_ordered(value), order="deterministic", enc_hook=_plain))


def _ordered(value: Any) -> object:
    """With sets as sorted lists. Their items may have no order of their own, as sets have not."""
    if isinstance(value, set | frozenset):
        return sorted(map(_ordered, value), key=_spelling)
    if isinstance(value, list | tuple):
        return [_ordered(item) for item in value]
    fields = value if isinstance(value, dict) else fields_of(value)
    return value if fields is None else {key: _ordered(item) for key, item in fields.items()}


def _plain(value: object) -> str:
    if isinstance(value, numbers.Number | pathlib.PurePath | str):
        return str(value)
    raise TypeError
