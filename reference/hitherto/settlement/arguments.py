"""A call's own copy of its arguments, which neither its caller nor its tool can change."""

import copy
import datetime
import enum
import functools
import itertools
import numbers
import pathlib
import uuid
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from hitherto.values import data
from hitherto.values.data import Frozen

_FIXED = (
    *(str, bytes, type(None), numbers.Number, enum.Enum, range, pathlib.PurePath, uuid.UUID),
    *(datetime.date, datetime.time, datetime.timedelta),
)


class Stored(dict[str, Any]):
    """The JSON of what a write was passed, with what recovery needs to know its tool again."""

    __slots__ = ("defaults", "marks", "scope_mark")

    def __init__(self, passed: dict[str, Any], marks: dict[str, str], scope_mark: str) -> None:
        super().__init__(passed)
        self.scope_mark = scope_mark  # of the tool's scope functions
        self.marks = marks  # all that the ledger has of the defaults that the call left alone
        self.defaults: dict[str, Frozen] = {}  # those that can change, as they were at the call


class Copied(dict[str, Any]):
    """Arguments of which some can change. Each run and each scope function takes `fresh()`."""

    __slots__ = ("check", "copiers")

    def __init__(self, args: dict[str, Any], copiers: dict[str, Callable[[], Any]]) -> None:
        super().__init__(args)
        self.copiers = copiers
        self.check: Callable[[], None] | None = None  # raises if what was not copied has changed
        self.update(self.fresh())

    def fresh(self) -> dict[str, Any]:
        return self | {name: make() for name, make in self.copiers.items()}


def of_a_read(args: dict[str, Any], scoped: Iterable[str]) -> tuple[dict[str, Any], bool]:
    """Copies what the scopes are made from. Also says whether some of that cannot be copied.

    A read may be given anything, such as a connection, and only plain data is safe to copy.
    """
    copiers: dict[str, Callable[[], Any]] = {}
    shared = False
    for name in scoped:
        if isinstance(value := args[name], _FIXED):
            continue
        if isinstance(value, Iterator) and type(value).__module__ in ("builtins", "itertools"):
            copiers[name] = itertools.tee(value, 1)[0].__copy__  # type: ignore[attr-defined]
        elif all(map(_is_data, data.within([value]))):
            try:
                copiers[name] = functools.partial(copy.deepcopy, copy.deepcopy(value))
            except RecursionError:
                shared = True
        else:
            shared = True
    return (Copied(args, copiers) if copiers or shared else args), shared


def _is_data(value: Any) -> bool:
    kind: Any = type(value)
    if isinstance(value, _FIXED) or kind in (list, tuple, dict, set, frozenset, bytearray):
        return True
    if (fields := data.fields_of(value)) is None or kind.__eq__ is object.__eq__:
        return False
    hidden = getattr(value, "__dict__", {}).keys() - fields.keys()
    return not hidden and not getattr(value, "__pydantic_private__", None)
