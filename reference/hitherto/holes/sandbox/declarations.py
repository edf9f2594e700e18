"""A scope's classes and functions, as data from which the prelude makes its own."""

import dataclasses
from collections.abc import Iterator
from typing import Any

import pydantic

from hitherto.holes import library
from hitherto.holes.marks import Capability
from hitherto.holes.outcomes import HoleError
from hitherto.holes.sandbox.wire import CLASSIFIED, OPAQUE, Wire
from hitherto.holes.scopes import stubs
from hitherto.holes.scopes.scope import Scope, is_builtin_error, is_imported
from hitherto.values import annotations
from hitherto.values import shapes as s
from hitherto.values.annotations import Class

Declaration = list[Any]  # a kind, a name and details

IMITATED = {name: cls for name, cls in library.ERRORS.items() if name not in library.NATIVE_ERRORS}
# The prelude has these from the start.
LIBRARY = ("Counter", "Decimal", "date", "datetime", "deque", "time", "timedelta")
REPLACED = ("enumerate", "isinstance", "reversed", "zip")


def declare(scope: Scope, wire: Wire, used: set[str]) -> Iterator[Declaration]:
    yield ["handle", OPAQUE, None, {}, []]
    yield ["classified", CLASSIFIED, None, {}, []]
    for thing, name in scope.names.items():  # first, since the scope may take their usual names
        if is_imported(thing) and getattr(thing, "__name__", "") in LIBRARY:
            yield ["same", name, thing.__name__]
    for name in used & IMITATED.keys():
        yield _error(name, IMITATED[name], scope)
    yield _error(scope.name(HoleError), HoleError, scope)
    # A base comes before its subclasses, and a class before the values and defaults that hold it.
    for found in sorted(scope.classes.values(), key=_rank):
        if found.kind != "alias" and not is_builtin_error(found.thing):
            yield _class(found, scope, wire)
    for holder, methods in scope.methods.items():
        if isinstance(holder, Capability):
            yield ["handle", scope.name(holder), scope.name(holder._class), {}, list(methods)]
    for name, shape in scope.synonyms.items():
        meant = scope.classes.get(shape.thing) if isinstance(shape, s.Named) else None
        if meant and meant.kind != "alias" and not is_builtin_error(meant.thing):
            yield ["same", name, scope.name(meant.thing)]
    for name in scope.functions:
        yield ["function", name]


def imitation(cls: type[BaseException], scope: Scope) -> tuple[str, list[str]]:
    """The sandbox's nearest class of exception, and the names that should catch this one too."""
    builtin = [base.__name__ for base in cls.__mro__ if is_builtin_error(base)]
    names = [scope.names[base] for base in cls.__mro__ if base in scope.names]
    aliases = [name for name, base in IMITATED.items() if issubclass(cls, base)]
    return next(name for name in builtin if name in library.NATIVE_ERRORS), [*names, *aliases]


def _error(name: str, cls: type[BaseException], scope: Scope) -> Declaration:
    return ["error", name, *imitation(cls, scope)]


def _rank(found: Class) -> tuple[bool, bool, int]:
    return found.kind == "tuple", found.kind == "enum", len(getattr(found.thing, "__mro__", ()))


def _class(found: Class, scope: Scope, wire: Wire) -> Declaration:
    thing, kind, name = found.thing, found.kind, scope.name(found.thing)
    if kind in ("dict", "new type"):
        return [kind, name]
    if kind == "error":
        return _error(name, thing, scope)
    if kind == "enum":
        members = [
            [key, member.name, wire.send(member.value), str(member), repr(member)]
            for key, member in thing.__members__.items()
        ]
        return [kind, name, issubclass(thing, str | int | float), members]
    if kind == "tuple":
        defaults = [wire.send(default) for default in thing._field_defaults.values()]
        return [kind, name, thing.__name__, list(thing._fields), defaults]
    real = (base for base in stubs.bases_of(found, scope) if base in thing.__mro__)
    base = next(map(scope.name, real), None)
    attributes = _of_record(found) if kind == "record" else {}
    methods = [method for cls in thing.__mro__ for method in scope.methods.get(cls, ())]
    return [kind, name, base, attributes, methods]


def _of_record(found: annotations.Class) -> dict[str, object]:
    thing, fields = found.thing, found.fields
    by_identity = dataclasses.is_dataclass(thing) and thing.__eq__ is object.__eq__
    is_model = issubclass(thing, pydantic.BaseModel)
    return {
        "__match_args__": tuple(f.name for f in fields if f.argument and not f.keyword),
        "_fields": [field.name for field in fields],
        "_shown": [field.name for field in fields if field.shown],
        "_compared": None if by_identity else [field.name for field in fields if field.compared],
        "_hashable": thing.__hash__ is not None,
        "_is_model": is_model,
        "_title": thing.__name__ if is_model else thing.__qualname__,
    }
