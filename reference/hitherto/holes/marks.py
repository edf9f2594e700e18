"""What a caller may say of the things in a scope."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, NoReturn, ParamSpec, Self, TypeVar

from hitherto.settlement.embedding import (
    Tool,
)
from hitherto.values.shapes import Shape
from hitherto_spec.errors import HithertoError
from hitherto_spec.text import did_you_mean

P = ParamSpec("P")
R = TypeVar("R")
T_co = TypeVar("T_co", covariant=True)


def pure(function: Callable[P, R]) -> Callable[P, R]:
    """Declares that `function` has no effect but through tools, so an attempt may be repeated."""
    if isinstance(function, Tool):
        return function
    if not callable(function) or isinstance(function, type):
        raise HithertoError(f"`pure` takes a function, not a {type(function).__name__}")

    @functools.wraps(function, updated=())
    def call(*args: P.args, **kwargs: P.kwargs) -> R:
        return function(*args, **kwargs)

    async def awaited(*args: P.args, **kwargs: P.kwargs) -> Any:
        return await function(*args, **kwargs)  # type: ignore[misc]

    marked: Any = call
    if inspect.iscoroutinefunction(function):
        marked = functools.wraps(function, updated=())(awaited)
    marked._pure = marked  # a decorator that copies attributes does not inherit the promise
    return marked  # type: ignore[no-any-return]


def is_pure(function: object) -> bool:
    while isinstance(function, functools.partial):
        function = function.func
    function = getattr(function, "__func__", function)
    return getattr(function, "_pure", None) is function


@dataclass(frozen=True, repr=False)
class Typed:
    """A value in scope with its type, where the value does not tell: `Typed(list[str], [])`."""

    annotation: object
    value: object


class Capability:
    """An object of which the code may call only `methods`. Given a class: all of its instances."""

    def __init__(self, target: object, *methods: str) -> None:
        self._target = target
        self._methods = tuple(dict.fromkeys(methods))
        for name in self._methods:
            if not isinstance(name, str) or not name.isidentifier() or name.startswith("_"):
                raise HithertoError(
                    f"{name!r} is not the name of a public method",
                    hint='write `Capability(store, "get", "put")`',
                )
            if not callable(getattr(target, name, None)):
                raise HithertoError(
                    f"{self._class.__name__} has no method `{name}`",
                    hint=did_you_mean(name, dir(target)),
                )

    @property
    def _class(self) -> type:
        return self._target if isinstance(self._target, type) else type(self._target)

    def __repr__(self) -> str:
        return f"<Capability {self._class.__name__}: {', '.join(self._methods)}>"


_FAILED: Any = object()


class Classified(Generic[T_co]):
    """A value that a hole's code can map a function over, and never see. Its type is public."""

    __slots__ = ("_crossed", "_shape", "_value")

    def __init__(self, value: T_co) -> None:
        self._value = value
        self._crossed = False  # code may have made it, so even its type may tell of a secret
        self._shape: Shape | None = None  # the public type that it has been held to

    def map(self, function: Callable[[T_co], R]) -> "Classified[R]":
        """`function` of the value, classified. If it raises, only `reveal` tells."""
        try:
            mapped = Classified(function(self.reveal()))
        except Exception:
            mapped = Classified(_FAILED)
        mapped._crossed = self._crossed
        return mapped

    def reveal(self) -> T_co:
        """The value. A hole's code cannot call this."""
        if self._value is _FAILED:
            raise HithertoError(
                "this classified value is a failure: a function that was mapped over it raised, "
                "passed a limit or gave another type"
            )
        return self._value

    def __repr__(self) -> str:
        return "<classified>"

    def __deepcopy__(self, _: object) -> Self:
        return self

    def __reduce__(self) -> NoReturn:
        raise TypeError("a classified value cannot be pickled")


def crossed(value: object = _FAILED) -> Classified[object]:
    """A classified value that comes out of the sandbox; with no value, a failure."""
    made = Classified(value)
    made._crossed = True
    return made
