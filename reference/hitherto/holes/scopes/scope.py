"""A scope: its variables and functions, and every class that they lead to.

A variable's type is inferred from its value, unless it is `Typed`. Each shape is then included: the
classes that it names are described and named, and so on through their fields, until none is new.
`Checker` holds each value that crosses at run time to those shapes, since mypy's word is not proof.
"""

import builtins
import collections
import enum
import inspect
import keyword
import re
import typing
import unicodedata
from collections import abc
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

from hitherto.holes.marks import Capability, Classified, Typed, crossed
from hitherto.holes.outcomes import HoleError
from hitherto.holes.scopes import functions, types
from hitherto.holes.scopes.functions import Function
from hitherto.values import annotations
from hitherto.values import shapes as s
from hitherto.values.annotations import Class
from hitherto_spec.errors import HithertoError

# Every hole can name these.
GIVEN = (Any, typing.Literal, abc.Callable, abc.Iterable, abc.Mapping, abc.Sequence, HoleError)
_NEEDED = (  # by the stubs
    "bool bytes complex dict float frozenset int list object set str tuple Enum Generic NamedTuple "
    "NewType NotRequired TypeAlias TypeVar TypedDict dataclass field hole"
)
_RESERVED = frozenset(_NEEDED.split())
_LIBRARY = ("builtins", "collections", "collections.abc", "datetime", "decimal", "typing")


@dataclass(frozen=True)
class Known:
    """A nested hole's variable, with the type that the check found for it."""

    shape: s.Shape
    value: object


class Scope:
    """It is complete when made: nothing that the code does later adds a class or a method."""

    def __init__(
        self, entries: Mapping[str, object], result: object, parent: "Scope | None" = None
    ) -> None:
        self.entries = _entries(entries)
        self.variables: dict[str, Known] = {}
        self.functions: dict[str, Function] = {}
        self.synonyms: dict[str, s.Shape] = {}  # types that the scope gives a name of its own
        self.classes: dict[Any, Class] = {}
        self.methods: dict[Capability | type, dict[str, Function]] = {}
        self.names: dict[Any, str] = {}
        self.check = Checker(self, trusts=False).check  # for what the code makes
        # The host is held to its own annotations too, since the code was checked against them.
        self.check_given = Checker(self, trusts=True).check
        values = [e.value if isinstance(e, Typed | Known) else e for e in self.entries.values()]
        # The class of a capability is never data, even if it is a dataclass.
        capabilities = [value for value in values if isinstance(value, Capability)]
        self.sealed: tuple[type, ...] = tuple(each._class for each in capabilities)
        self._grants: list[Capability] = [c for c in capabilities if isinstance(c._target, type)]
        self._local: dict[str, Any] = {
            cls.__name__: cls for cls in map(_class_of, values) if cls.__module__ != "builtins"
        }
        if parent is not None:
            self.sealed += parent.sealed
            self._grants += parent._grants
            self._local = parent._local | self._local
        self._reader = types.HoleReader(self._local)
        for name, entry in self.entries.items():
            cls = entry._target if isinstance(entry, Capability) else entry
            if isinstance(cls, type) and cls.__module__ not in _LIBRARY:
                self.names.setdefault(cls, name)
        for thing in GIVEN:
            self.name(thing)
        for name, entry in self.entries.items():
            self._add(name, entry)
        self.result = self._result(result)

    def name(self, thing: Any) -> str:
        """What `thing` is called in the stubs. To ask is to have it declared."""
        if thing not in self.names:
            self.names[thing] = self._fresh_name(thing)
        return self.names[thing]

    def spell(self, shape: s.Shape) -> str:
        return types.spell(shape, self.name)

    def include(self, shape: s.Shape) -> s.Shape:
        for part in s.within(shape):
            if isinstance(part, s.Named) and part.thing is not Classified:
                self._declare(part.thing)
            elif isinstance(part, s.Variable):
                self.include(part.limit)
            elif isinstance(part, s.Only) and isinstance(part.value, enum.Enum):
                self._declare(part.cls)
        self.spell(shape)  # which names all that it has
        return shape

    def declared(self, cls: type) -> Class | None:
        """The nearest class of `cls` that the code knows."""
        found = [self.classes[base] for base in cls.__mro__ if base in self.classes]
        if issubclass(cls, self.sealed):
            found = [each for each in found if each.kind == "handle"]
        return found[0] if found else None

    def is_handle(self, value: object) -> bool:
        cls = type(value)
        if isinstance(value, self.sealed):
            return True
        if isinstance(value, (*annotations.SCALARS, *types.CONTAINERS)):
            return False
        found = self.declared(cls)
        return found is None or found.kind in ("handle", "error")

    def holds_handle(self, value: Any) -> bool:
        if type(value) in annotations.SCALARS:
            return False
        if self.is_handle(value):
            return True
        parts: Iterable[object] = ()
        if isinstance(value, Mapping):
            parts = (*value, *value.values())
        elif isinstance(value, types.CONTAINERS):
            parts = typing.cast(Iterable[object], value)
        elif found := self.declared(type(value)):
            parts = [getattr(value, field.name, None) for field in found.fields]
        return any(map(self.holds_handle, parts))

    def _add(self, name: str, entry: Any) -> None:
        if isinstance(entry, Capability) and isinstance(entry._target, type):
            self._declare(entry._target)
        elif _is_type(entry):
            shape = self.include(types.READER.read(entry))
            thing = shape.thing if isinstance(shape, s.Named) else None
            if thing not in self.classes or self.name(thing) != name:
                self.synonyms[name] = shape
        elif inspect.ismodule(entry):
            hint = 'give its functions one by one, or `Capability(module, "name", ...)`'
            raise HithertoError(f"`{name}` is a module, which a scope cannot hold", hint=hint)
        elif callable(entry) and annotations.kind_of(type(entry)) == "handle":
            self.functions[name] = self._function(name, entry)
        else:
            self.variables[name] = self._variable(name, entry)

    def _variable(self, name: str, entry: object) -> Known:
        if isinstance(entry, Known):
            return Known(self.include(entry.shape), entry.value)
        value = entry.value if isinstance(entry, Typed) else entry
        try:
            if isinstance(entry, Typed):
                shape = types.READER.read(types.READER.resolve(entry.annotation, None))
            else:
                shape = infer(value, self.sealed, self.include)
            self.include(shape)
            if shape != s.ANY:
                self.check_given(shape, value)
        except s.Mismatch as mismatch:
            raise HithertoError(mismatch.of(f"`{name}` in the scope")) from None
        except RecursionError:
            message = f"`{name}` holds itself, or is nested more than {types.DEEPEST} deep"
            raise HithertoError(message) from None
        return Known(shape, value)

    def _result(self, result: object) -> s.Shape:
        if not isinstance(result, s.Shape):
            result = self._reader.read(self._reader.resolve(result, None))
        self.refuse_handles(self.include(result))
        return result

    def refuse_handles(self, result: s.Shape) -> None:
        pending, seen = [result], {Classified}
        while pending:
            for part in s.within(pending.pop()):
                if not isinstance(part, s.Named) or part.thing in seen:
                    continue
                seen.add(part.thing)
                found = self.classes.get(part.thing)
                if found is None or found.kind in ("handle", "error"):
                    raise annotations.Unsupported(
                        f"a result cannot hold `{self.spell(part)}`, which is not data",
                        hint="a handle dies with its hole: return a key, a dataclass or a model",
                    )
                pending += [*(field.shape for field in found.fields), *_meaning(found)]

    def _function(self, name: str, call: Any) -> Function:
        function = functions.describe(name, call, self._reader)
        for shape in function.shapes():
            self.include(shape)
        for error in function.errors:
            self._declare(error)
        return function

    def _grant(self, holder: Capability | type, capability: Capability) -> None:
        self.methods[holder] = listed = self.methods.get(holder, {})
        for name in capability._methods:
            method = getattr(capability._target, name)
            raw = inspect.getattr_static(capability._target, name, None)
            if isinstance(holder, type) and inspect.isfunction(raw):
                method = method.__get__(holder)  # only for its signature, which then has no `self`
            listed[name] = self._function(name, method)

    def _declare(self, thing: Any) -> None:
        if thing in self.classes or thing in self.methods:
            return
        self.name(thing)
        if isinstance(thing, Capability):
            self._declare(thing._class)
            self._grant(thing, thing)
            return
        sealed = isinstance(thing, type) and issubclass(thing, self.sealed)
        found = Class(thing, "handle") if sealed else self._reader.describe(thing)
        self.classes[thing] = found
        for shape in (*(field.shape for field in found.fields), *_meaning(found)):
            self.include(shape)
        for variable in annotations.parameters_of(thing):
            self.include(types.READER.read(variable))
        for capability in self._grants:
            if capability._class in getattr(thing, "__mro__", ()):
                self._declare(capability._class)
            if thing is capability._class:
                self._grant(thing, capability)
        if found.kind == "error" and not is_builtin_error(thing) and thing is not HoleError:
            self._declare(next(b for b in thing.__mro__[1:] if issubclass(b, BaseException)))

    def _fresh_name(self, thing: Any) -> str:
        if isinstance(thing, Capability):
            wanted = f"{self.name(thing._class)}Capability"
        else:
            wanted = re.sub(r"\W", "_", getattr(thing, "__name__", None) or thing._name)
        if getattr(builtins, wanted, None) is thing:
            return wanted
        wanted = wanted.lstrip("_") or "Class"
        taken = {*self.names.values(), *_RESERVED, "agent", "parallel"}
        while (
            wanted in taken
            or self.entries.get(wanted, thing) is not thing
            or hasattr(builtins, wanted)
            or keyword.iskeyword(wanted)
        ):
            wanted += "_"
        return wanted


class Checker(s.Validator):
    """Holds values to a scope's types. It converts nothing, and its messages never show a value."""

    def __init__(self, scope: Scope, *, trusts: bool) -> None:
        self._scope = scope
        self._trusts = trusts  # the host may put a handle where any data would do
        # By the shape's id, since to hash one costs as much as a check. The entry keeps it alive.
        self._definitions: dict[int, tuple[s.Named, s.Shape]] = {}

    def mismatch(self, shape: s.Shape, value: object) -> s.Mismatch:
        literals = [one for one in s.options(shape) if types.is_literal(one)]
        is_listed = type(value) in s.classes_in(s.Either(tuple(literals)))
        if is_listed or len(literals) == len(s.options(shape)):
            spelt = self._scope.spell(s.union(literals))
            return s.Mismatch(f"is not one of {spelt}", of_class=not is_listed)
        found = "None" if value is None else type(value).__name__
        return s.Mismatch(f"is {found}, not {self._scope.spell(shape)}", of_class=True)

    def instance(self, shape: s.Instance, value: Any) -> Any:
        """A handle or a classified value goes only where its type is named."""
        cls: Any = shape.cls
        if cls is Any or cls is object:
            if not self._trusts and self._scope.holds_handle(value):
                raise s.Mismatch(
                    "holds a handle or a classified value, where its type is not named"
                )
        elif not (cls is complex and isinstance(value, int | float) and type(value) is not bool):
            super().instance(shape, value)

    def named(self, shape: s.Named, value: Any) -> Any:
        thing, known = shape.thing, self._definitions.get(id(shape))
        if known is not None and type(value) is thing and type(known[1]) is s.Record:
            return self.record(known[1], value)
        if thing is Classified:
            return self._classified(shape, value)
        if isinstance(thing, Capability):
            if value is not thing:
                raise self.mismatch(shape, value)
            return None
        found = self._scope.classes[thing]
        if found.kind not in ("new type", "alias"):
            target = value._target if isinstance(value, Capability) else value
            if not _is_instance(target, dict if found.kind == "dict" else thing):
                raise self.mismatch(shape, value)
        if found.kind == "dict":
            for key in value.keys() - {field.name for field in found.fields}:
                raise s.Mismatch(
                    f"has the key {key!r:.40}, which {self._scope.spell(shape)} has not"
                )
        if known is None:
            self._definitions[id(shape)] = known = shape, _definition(found, shape.arguments)
        return self.check(known[1], value)

    def _classified(self, shape: s.Named, value: Any) -> None:
        if not isinstance(value, Classified):
            raise self.mismatch(shape, value)
        if not value._crossed:
            return
        # To raise would tell of the secret, so what is of the wrong type becomes a failure.
        (value._shape,) = shape.arguments
        try:
            self.check(value._shape, value.reveal())
        except Exception:
            value._value = crossed()._value


def _definition(found: Class, arguments: tuple[s.Shape, ...]) -> s.Shape:
    """What a name stands for, one level deep."""
    given = dict(zip(annotations.parameters_of(found.thing), arguments, strict=False))

    def applied(shape: s.Shape) -> s.Shape:
        return s.substituted(shape, given) if given else shape

    if found.kind in ("new type", "alias"):
        return applied(found.meaning)
    fields = tuple((field.name, applied(field.shape)) for field in found.fields)
    optional = frozenset(f.name for f in found.fields if f.default is not annotations.REQUIRED)
    return s.Record(dict if found.kind == "dict" else object, fields, optional)


def is_imported(thing: Any) -> bool:
    """Whether the stubs import it, and do not declare it."""
    return not isinstance(thing, Capability | TypeVar) and thing.__module__ in _LIBRARY


def is_builtin_error(thing: Any) -> bool:
    is_error = isinstance(thing, type) and issubclass(thing, BaseException)
    return is_error and thing.__module__ == "builtins"


def is_name(name: object) -> bool:
    if not isinstance(name, str) or not name.isidentifier() or keyword.iskeyword(name):
        return False
    return not name.startswith("__") and unicodedata.normalize("NFKC", name) == name


def _entries(given: Mapping[str, object]) -> dict[str, object]:
    if not isinstance(given, Mapping):
        hint = 'write `scope={"orders": orders, "refund": refund}`'
        raise HithertoError(f"a scope is a mapping, not a {type(given).__name__}", hint=hint)
    for name, entry in given.items():
        if not is_name(name):
            raise HithertoError(f"{name!r:.80} cannot be a name in a scope")
        needed = name in _RESERVED and entry is not getattr(builtins, name, None)
        if needed and (callable(entry) or _is_type(entry)):
            raise HithertoError(f"`{name}` is a name that the stubs need", hint="choose another")
    return dict(given)


def _is_type(entry: object) -> bool:
    return annotations.is_nameable(entry) or typing.get_origin(entry) is not None


def _class_of(value: object) -> type:
    if isinstance(value, Capability):
        return value._class
    return value if isinstance(value, type) else type(value)


def _is_instance(value: object, cls: type) -> bool:
    if annotations.is_protocol(cls):  # which `isinstance` may refuse to judge
        return not isinstance(value, annotations.SCALARS) and types.meets(value, cls)
    return isinstance(value, cls)


def _meaning(found: Class) -> tuple[s.Shape, ...]:
    return (found.meaning,) if found.kind in ("new type", "alias") else ()


_SCALAR_SHAPES = {cls: types.READER.read(cls) for cls in annotations.SCALARS}
_LONGEST_ROW = 8


def infer(given: object, sealed: tuple[type, ...], seen: Callable[[s.Shape], object]) -> s.Shape:
    """`seen` is told of each class, since the type may say only `Any` where one occurs."""
    named: dict[type, s.Shape] = {}
    told: set[s.Shape] = set()
    flat: dict[tuple[type, ...], s.Shape] = {}  # by the classes of a collection's scalars

    def joined(items: Any, depth: int) -> s.Shape:
        kinds = tuple(dict.fromkeys(map(type, items)))
        if not all(kind in _SCALAR_SHAPES for kind in kinds):
            return _merged([of(item, depth + 1) for item in items])
        if kinds not in flat:
            flat[kinds] = _merged([_SCALAR_SHAPES[kind] for kind in kinds])
        return flat[kinds]

    def of(value: Any, depth: int) -> s.Shape:
        cls = type(value)
        if shape := _SCALAR_SHAPES.get(cls) or named.get(cls):
            return shape
        if depth > types.DEEPEST:
            raise RecursionError
        if isinstance(value, Capability):
            seen(s.Named(value))
            return s.Named(value)
        if isinstance(value, Classified):
            if value._crossed:
                return s.Named(Classified, (value._shape or s.ANYTHING,))
            return s.Named(Classified, (of(value._value, depth + 1),))
        if isinstance(value, sealed) or (
            cls not in (dict, list) and annotations.kind_of(cls) != "handle"
        ):
            named[cls] = types.READER.read(cls)
            seen(named[cls])
            return named[cls]
        if isinstance(value, collections.Counter):
            return s.Items(collections.Counter, s.INT, joined(value, depth))
        if isinstance(value, Mapping):
            values = joined(value.values(), depth)
            if isinstance(values, s.Either) and len(set(values.options) - {s.NONE}) > 1:
                if values not in told:
                    told.add(values)
                    seen(values)
                values = s.ANY  # it is used as a record, and a union would fit none of its keys
            kind = dict if isinstance(value, dict) else Mapping
            return s.Items(kind, values, joined(value, depth))
        if isinstance(value, tuple) and 0 < len(value) <= _LONGEST_ROW:
            return s.Row(tuple(of(item, depth + 1) for item in value))
        for base in (*annotations.SCALARS, *types.CONTAINERS):
            if isinstance(value, base):
                return _SCALAR_SHAPES.get(base) or s.Items(base, joined(value, depth))
        return s.ANYTHING if cls is object else s.Named(cls)

    return of(given, 0)


def _merged(shapes: list[s.Shape]) -> s.Shape:
    """One type for the items of a collection: `[[1], []]` is a list of lists of int."""
    shapes = list(dict.fromkeys(shapes))
    first = shapes[0] if shapes else s.ANY
    if len(shapes) < 2:
        return first
    columns = [
        _merged([part for part in column if part != s.ANY])
        for column in zip(*(s.parts(shape) for shape in shapes), strict=False)
    ]
    if all(isinstance(shape, s.Items) and shape.cls is list for shape in shapes):
        return s.Items(list, columns[0])
    if all(isinstance(shape, s.Items) and shape.cls is dict for shape in shapes):
        filled = [shape for shape in shapes if shape != s.Items(dict, s.ANY, s.ANY)]
        loose = any(isinstance(shape, s.Items) and shape.item == s.ANY for shape in filled)
        return s.Items(dict, s.ANY if loose else columns[1], columns[0])
    numbers = {s.INT, s.FLOAT}
    return s.union(shape for shape in shapes if shape != s.INT or not numbers <= set(shapes))
