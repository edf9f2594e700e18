"""The four decorators that make a function a tool."""

import functools
import inspect
from collections.abc import Awaitable, Callable, Coroutine, Iterable
from typing import Any, ParamSpec, Protocol, TypeAlias, TypeVar, overload

from hitherto.settlement import calling
from hitherto.settlement.calls import Call, Queued
from hitherto.settlement.definitions import Definition, ToolContract
from hitherto.settlement.errors import Misuse
from hitherto.settlement.scopes import ScopeLike, Scopes

P = ParamSpec("P")
R = TypeVar("R")
ScopeSpec: TypeAlias = ScopeLike | Callable[..., Scopes]
Errors: TypeAlias = type[BaseException] | Iterable[type[BaseException]]
LookUp: TypeAlias = Callable[[Call], bool | Awaitable[bool]]

_EXAMPLE = 'name what it touches, as in `@reads("account/{name}")`'
_UNAPPLIED = "<a tool's decorator>"


class Running(Protocol):
    def __call__(self, function: Callable[P, R], /) -> Callable[P, R]: ...


class Queuing(Protocol):
    @overload
    def __call__(  # type: ignore[overload-overlap]
        self, function: Callable[P, Coroutine[Any, Any, R]], /
    ) -> Callable[P, Coroutine[Any, Any, Queued[R]]]: ...
    @overload
    def __call__(self, function: Callable[P, R], /) -> Callable[P, Queued[R]]: ...


class Tool:
    """Passes for its function with `inspect`, so that frameworks can read and await it."""

    def __init__(self, definition: Definition) -> None:
        function = definition.function
        functools.update_wrapper(self, function, updated=())
        self.__name__ = definition.name
        for attribute in ("__code__", "__defaults__", "__kwdefaults__", "__globals__"):
            if hasattr(function, attribute):
                setattr(self, attribute, getattr(function, attribute))
        self._definition = definition
        self._call = calling.call_async if _is_async(function) else calling.call_plain

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._call(self._definition, args, kwargs)

    def __repr__(self) -> str:
        return f"<{self._definition.contract.kind} tool {self.__name__}>"


def reads(
    *scopes: ScopeSpec, overlay: Callable[[Call, Call], Any] | None = None, name: str | None = None
) -> Running:
    """A tool that changes nothing. It runs when called.

    `overlay(read, write)` gives the read's result as it would be after one queued write, or
    NotImplemented. Without it, a read of what the transaction has queued is refused.
    """
    return _decorator(scopes, name, ToolContract("read", overlay=overlay))


def reversible(
    *scopes: ScopeSpec,
    undo: Callable[[Call], object],
    before: Callable[[Call], object] | None = None,
    not_done: Errors = (),
    idempotent: bool = False,
    lookup: LookUp | None = None,
    voids: bool = True,
    tries: int = 3,
    name: str | None = None,
) -> Running:
    """A tool that runs when called, and is undone if the transaction aborts.

    `undo` must be right whether the call happened, never did, or lands later, and safe to repeat.
    If it cannot be, say `voids=False`. `before` returns an image for the undo, saved first.
    """
    if undo is None:
        raise Misuse("a reversible tool needs an `undo`")
    errors = _errors(not_done)
    contract = ToolContract("reversible", idempotent, voids, tries, errors, lookup, undo, before)
    return _decorator(scopes, name, contract)


def buffered(
    *scopes: ScopeSpec,
    not_done: Errors = (),
    idempotent: bool = False,
    lookup: LookUp | None = None,
    voids: bool = True,
    tries: int = 3,
    name: str | None = None,
) -> Queuing:
    """A write that is queued when called, and applied when the transaction commits."""
    contract = ToolContract("buffered", idempotent, voids, tries, _errors(not_done), lookup)
    return _decorator(scopes, name, contract)


def irreversible(
    *scopes: ScopeSpec,
    not_done: Errors = (),
    idempotent: bool = False,
    lookup: LookUp | None = None,
    voids: bool = True,
    tries: int = 3,
    name: str | None = None,
) -> Queuing:
    """An effect that is queued when called, and released after the commit, last of all.

    An exception means that nobody knows if it happened, unless it is one of `not_done`. It is then
    repeated only if it is `idempotent`, or if `lookup` says that it did not happen.
    """
    contract = ToolContract("irreversible", idempotent, voids, tries, _errors(not_done), lookup)
    return _decorator(scopes, name, contract)


def _decorator(
    scopes: tuple[ScopeSpec, ...], name: str | None, contract: ToolContract
) -> Callable[..., Any]:
    _check(contract)
    if not scopes:
        raise Misuse("a tool needs a scope", hint=_EXAMPLE)

    def decorate(*given: Any, **named: Any) -> Tool:
        if named or len(given) != 1 or not callable(function := given[0]):
            raise Misuse("this tool's decorator was given no scope", hint=_EXAMPLE)
        title = getattr(function, "__name__", None) if name is None else name
        if not (isinstance(title, str) and title.isprintable() and title):
            raise Misuse("this tool needs a `name=` of printable text")
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise Misuse(f"`{title}` is a generator, whose work would escape the transaction")
        if next(iter(inspect.signature(function).parameters), None) == "self":
            raise Misuse(
                f"`{title}` is a method, and recovery could not find its object",
                hint="decorate the bound method, as in `reads(scope)(shop.stock)`",
            )
        _check_hooks_take_calls(contract, inspect.signature(function))
        return Tool(Definition(function, title, scopes, contract))

    decorate.__name__ = _UNAPPLIED
    return decorate


def _check_hooks_take_calls(contract: ToolContract, tool: inspect.Signature) -> None:
    """An undo that takes its Call for one of the tool's arguments would quietly undo nothing."""
    for hook in ("undo", "before", "lookup"):
        try:
            first, *_ = inspect.signature(getattr(contract, hook)).parameters.values()
        except (TypeError, ValueError):
            continue
        named_alike = first.name in tool.parameters and first.kind is not first.POSITIONAL_ONLY
        if named_alike and "call" not in f"{first}".lower():
            raise Misuse(
                f"`{hook}` is given a Call, not the tool's `{first.name}`",
                hint=f'name its parameter `call`, and read `call.args["{first.name}"]`',
            )


def _check(contract: ToolContract) -> None:
    if type(contract.tries) is not int or contract.tries < 1:
        raise Misuse("`tries` is a whole number, 1 or more")
    for flag in ("idempotent", "voids"):
        if type(getattr(contract, flag)) is not bool:
            raise Misuse(f"`{flag}` is True or False")
    # A hook that cannot be called would otherwise come to light only when something has failed.
    for hook, count in (("undo", 1), ("before", 1), ("lookup", 1), ("overlay", 2)):
        if (function := getattr(contract, hook)) is None:
            continue
        if isinstance(function, Tool):
            raise Misuse(f"`{hook}` is a plain function of a Call, not a tool")
        try:
            inspect.signature(function).bind(*[None] * count)
        except TypeError:
            takes = "one Call" if count == 1 else "two Calls: the read and a write"
            raise Misuse(f"`{hook}` must be a function of {takes}") from None
        except ValueError:
            continue  # a built-in, with no signature to check


def _errors(given: Errors) -> tuple[type[BaseException], ...]:
    errors = tuple(given) if isinstance(given, Iterable) else (given,)
    if not all(isinstance(error, type) and issubclass(error, BaseException) for error in errors):
        raise Misuse("`not_done` lists exception classes")
    return errors


def _is_async(function: Callable[..., Any]) -> bool:
    candidates = (function, inspect.unwrap(function), type(function).__call__)
    return any(map(inspect.iscoroutinefunction, candidates))


def definitions(tools: Iterable[object]) -> dict[str, Definition]:
    found: dict[str, Definition] = {}
    for tool in tools:
        if not isinstance(tool, Tool):
            raise _no_tool(tool)
        if found.setdefault(tool.__name__, tool._definition) is not tool._definition:
            raise Misuse(f"two tools are named `{tool.__name__}`", hint="give one a `name=`")
    return found


def _no_tool(given: object) -> Misuse:
    name = getattr(given, "__name__", type(given).__name__)
    if name == _UNAPPLIED:
        return Misuse("a tool's decorator was given no scope", hint=_EXAMPLE)
    hint = "decorate it with @reads, @reversible, @buffered or @irreversible"
    if isinstance(given, Iterable) and not isinstance(given, str):
        hint = "if it holds tools, unpack it, as in `tools=[*files, mail]`"
    return Misuse(f"`{name}` is not a tool", hint=hint)
