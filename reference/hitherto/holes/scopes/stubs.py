"""A scope as the text of a stub file, which the model and mypy both read."""

import builtins
import enum
import textwrap
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from inspect import Parameter
from typing import Any, TypeVar

from hitherto.holes.marks import Capability, Classified
from hitherto.holes.outcomes import HoleError
from hitherto.holes.scopes import types
from hitherto.holes.scopes.functions import Function
from hitherto.holes.scopes.scope import GIVEN, Scope, is_builtin_error, is_imported
from hitherto.values import annotations
from hitherto.values import shapes as s
from hitherto.values.annotations import REQUIRED, Class, Field

# The model needs none of this. A subclass of the host's need not be a sound one.
_MACHINERY = """\
# mypy: disable-error-code="assignment,misc,override"
import builtins as __builtin__, _scope as __own__
from dataclasses import dataclass, field
from enum import Enum
from typing import Generic, NamedTuple, NewType, NotRequired, TypeAlias, TypedDict, TypeVar
from builtins import list as __list__
from typing import cast as __cast__
def __agent__(task: str, /, *, scope: dict[str, object] = ...) -> object: ...
def __parallel__(tasks: list[str], /, *, scope: dict[str, object] = ...) -> object: ...
"""
_CLASSIFIED = '''\
_T = TypeVar("_T", covariant=True)
_U = TypeVar("_U")
class {0}(Generic[_T]):
    """A secret. `map` is the only way to use it, and its function can call nothing in scope."""
    def map(self, function: {1}[[_T], _U], /) -> {0}[_U]: ...'''
_FOR_NESTING = ("__list__", "__cast__", "__agent__", "__parallel__")


class _InClass:
    """A scope as a class's body names it, where a member such as `date` or `list` hides a type."""

    def __init__(self, scope: Scope, members: Iterable[str]) -> None:
        self._scope, self._members = scope, set(members)

    def __getattr__(self, attribute: str) -> Any:
        return getattr(self._scope, attribute)

    def spell(self, shape: s.Shape) -> str:
        return types.spell(shape, self.name)

    def name(self, thing: Any) -> str:
        if (name := self._scope.name(thing)) not in self._members:
            return name
        return f"{'__builtin__' if getattr(builtins, name, None) is thing else '__own__'}.{name}"


def for_model(scope: Scope) -> str:
    declarations = list(
        _declarations(scope, exact=False)
    )  # first, since they may name more imports
    return "\n".join([*_imports(scope, given=False), *declarations])


def for_checker(scope: Scope) -> str:
    declarations = list(_declarations(scope, exact=True))
    named = [name for thing, name in scope.names.items() if getattr(builtins, name, 0) is not thing]
    lines = [
        f"__all__ = {[*_FOR_NESTING, *named, *scope.synonyms, *scope.functions]!r}",
        *_imports(scope, given=True),
        f"class {scope.name(HoleError)}(Exception): ...",
        *declarations,
    ]
    return _MACHINERY + "\n".join(lines) + "\n"


def signature(scope: Scope) -> str:
    """The line that the code is the body of."""
    given = (f"{name}: {scope.spell(known.shape)}" for name, known in scope.variables.items())
    return f"def hole({', '.join(given)}) -> {scope.spell(scope.result)}:"


def _imports(scope: Scope, *, given: bool) -> Iterator[str]:
    modules = defaultdict(list)
    for thing, name in scope.names.items():
        if thing in scope.classes or not is_imported(thing) or thing.__module__ == "builtins":
            continue
        own = getattr(thing, "__name__", None) or thing._name
        if given or (thing not in GIVEN and thing.__module__ != "typing"):
            modules[thing.__module__].append(own if own == name else f"{own} as {name}")
    for module, names in sorted(modules.items()):
        yield f"from {module} import {', '.join(sorted(names))}"


def _declarations(scope: Scope, *, exact: bool) -> Iterator[str]:
    def inside(members: Iterable[str]) -> Any:
        return _InClass(scope, members) if exact else scope

    for thing, name in list(scope.names.items()):
        if isinstance(thing, TypeVar):
            yield _variable(thing, name, scope)
    if Classified in scope.names:
        yield _CLASSIFIED.format(scope.name(Classified), scope.name(Callable))
    for found in scope.classes.values():
        if found.thing is not HoleError and not is_builtin_error(found.thing):
            members = [*(f.name for f in found.fields), *scope.methods.get(found.thing, ())]
            yield _class(found, scope, inside(members))
    for holder, methods in scope.methods.items():
        if isinstance(holder, Capability):
            head = f"class {scope.name(holder)}({scope.name(holder._class)}):"
            yield _block(
                head, [_function(n, f, inside(methods), "self") for n, f in methods.items()]
            )
    for name, shape in scope.synonyms.items():
        if scope.spell(shape) != name:
            yield f"{name}: TypeAlias = {scope.spell(shape)}"
    for name, function in scope.functions.items():
        yield _function(name, function, scope)


def _variable(variable: TypeVar, name: str, scope: Scope) -> str:
    options = [repr(name)]
    if variable.__constraints__ or variable.__bound__:
        limits = [scope.spell(limit) for limit in types.READER.limits(variable)]
        options += limits if variable.__constraints__ else [f"bound={limits[0]}"]
    return f"{name} = TypeVar({', '.join(options)})"


def _class(found: Class, scope: Scope, inside: Scope) -> str:
    thing, name = found.thing, scope.name(found.thing)
    if found.kind == "new type":
        return f"{name} = NewType({name!r}, {scope.spell(found.meaning)})"
    if found.kind == "alias":
        return f"{name}: TypeAlias = {scope.spell(found.meaning)}"
    if found.kind == "dict" and not all(types.is_public(f.name) for f in found.fields):
        keys = ", ".join(f"{field.name!r}: {_type(field, found, scope)}" for field in found.fields)
        return f"{name} = TypedDict({name!r}, {{{keys}}})"
    bases = {"tuple": ["NamedTuple"], "dict": ["TypedDict"], "enum": ["Enum"]}.get(found.kind, [])
    if found.kind == "error" or not bases:
        bases = [scope.name(b) for b in bases_of(found, scope)]
    if variables := annotations.parameters_of(thing):
        bases = [*bases, f"Generic[{', '.join(map(scope.name, variables))}]"]
    head = f"class {name}({', '.join(bases)}):" if bases else f"class {name}:"
    if found.kind == "record":
        by_keyword = found.fields and all(field.keyword for field in found.fields)
        head = f"@dataclass{'(kw_only=True)' if by_keyword else ''}\n{head}"
    told = found.kind not in ("text", "handle") or thing in scope.methods
    text = types.documentation(thing) if told else ""
    return _block(head, [*([docstring(text)] if text else []), *_members(found, inside)])


def bases_of(found: Class, scope: Scope) -> list[type]:
    """Its nearest bases that the code knows too, and then the protocols that it meets."""
    alike = [base for base, other in scope.classes.items() if other.kind == found.kind]
    known = [base for base in found.thing.__mro__[1:] if base in alike]
    if found.kind == "handle" and not annotations.is_protocol(found.thing):
        met = (p for p in alike if annotations.is_protocol(p) and types.meets(found.thing, p))
        known += [protocol for protocol in met if protocol not in known]
    return [base for base in known if not any(base in other.__mro__[1:] for other in known)]


def _members(found: Class, scope: Scope) -> Iterator[str]:
    if found.kind == "enum":
        for name, member in found.thing.__members__.items():
            if types.is_public(name):
                yield f"{name} = {member.value!r}" if is_plain(member.value) else f"{name} = ..."
    elif found.kind == "text":
        yield "def __init__(self, text: str, /) -> None: ..."
    for name, method in scope.methods.get(found.thing, {}).items():
        yield _function(name, method, scope, "self")
    by_keyword = all(field.keyword for field in found.fields)
    for field in found.fields:
        default = "" if found.kind == "dict" else _default(field.default, field.shape, scope)
        options = ["init=False"] * (not field.argument)
        options += ["kw_only=True"] * (field.keyword and not by_keyword)
        if options:
            default = f"field({', '.join([f'default={default}'] * bool(default) + options)})"
        note = types.note_on(field.marks) or _note(field.shape)
        line = f"{field.name}: {_type(field, found, scope)}{f' = {default}' if default else ''}"
        yield f"{line}  # {_comment(note)}" if note else line


def is_plain(value: object) -> bool:
    return value is None or type(value) in (bool, int, str, bytes) or _is_finite(value)


def _is_finite(value: object) -> bool:
    return type(value) is float and value - value == 0


def _type(field: Field, found: Class, scope: Scope) -> str:
    spelt = scope.spell(field.shape)
    optional = found.kind == "dict" and field.default is not REQUIRED
    return f"NotRequired[{spelt}]" if optional else spelt


def _default(value: Any, shape: s.Shape, scope: Scope) -> str:
    """Free text is left out, since it may be a credential."""
    if value is REQUIRED:
        return ""
    listed = any(types.is_literal(part) for part in s.within(shape))
    shown = is_plain(value) and (listed or not value or not isinstance(value, str | bytes))
    if not shown and not (isinstance(value, enum.Enum) and type(value) in scope.classes):
        return "..."
    try:
        scope.check(shape, value)
    except s.Mismatch:
        return "..."
    return types.constant(value, scope.name)


def _function(name: str, function: Function, scope: Scope, first: str = "") -> str:
    parts, notes, previous = [first] * bool(first), [], None
    for parameter in function.signature.parameters.values():
        kind, shape = parameter.kind, parameter.annotation
        if previous is Parameter.POSITIONAL_ONLY and kind is not previous:
            parts.append("/")
        if kind is Parameter.KEYWORD_ONLY and previous not in (kind, Parameter.VAR_POSITIONAL):
            parts.append("*")
        stars = "*" * (kind is Parameter.VAR_POSITIONAL) + "**" * (kind is Parameter.VAR_KEYWORD)
        default = _default(parameter.default, shape, scope)
        parts.append(f"{stars}{parameter.name}: {scope.spell(shape)}{default and f' = {default}'}")
        notes += [f"{parameter.name}: {note}"] if (note := _note(shape)) else []
        previous = kind
    parts += ["/"] * (previous is Parameter.POSITIONAL_ONLY)
    if function.errors:
        notes.append(f"May raise {', '.join(map(scope.name, function.errors))}.")
    if function.queued:
        notes.append("It happens only after the code has returned.")
    text = "\n".join(filter(None, [function.documentation, *notes]))
    head = f"def {name}({', '.join(parts)}) -> {scope.spell(function.result)}:"
    return _block(head, [docstring(text)] if text else [])


def _note(shape: s.Shape) -> str:
    return ", ".join(p.note for p in s.within(shape) if isinstance(p, s.Constrained) and p.note)


def _block(head: str, lines: list[str]) -> str:
    return f"{head}\n{textwrap.indent(chr(10).join(lines), '    ')}" if lines else f"{head} ..."


def _comment(text: str) -> str:
    return f"({_tame(text)})"  # so that it cannot begin with `type:`


def docstring(text: str) -> str:
    escaped = _tame(text).replace("\\", "\\\\").replace('"""', '\\"\\"\\"')
    return f'"""{escaped}{" " * escaped.endswith(chr(34))}"""'


def _tame(text: str) -> str:
    """mypy obeys a line that begins with `# mypy:`, even in a string."""
    kept = "".join(char if char == "\n" or char.isprintable() else " " for char in text)
    return kept.replace("# mypy:", "#  mypy:")
