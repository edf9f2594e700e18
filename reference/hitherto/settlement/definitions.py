"""What the engine knows of a tool: its function, its scopes and its promises."""

import functools
import inspect
import typing
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from hitherto.settlement import data, scopes
from hitherto.settlement.calls import Call
from hitherto.settlement.data import Frozen
from hitherto.settlement.errors import Misuse
from hitherto.settlement.ledgers.rows import Ledger
from hitherto_spec.errors import BadValue
from hitherto_spec.settlement import messages as m

Hook = Callable[[Call], Any]


@dataclass(frozen=True)
class Promises:
    kind: m.Kind
    idempotent: bool = False
    voids: bool = True
    tries: int = 1
    not_done: tuple[type[BaseException], ...] = ()
    lookup: Hook | None = None
    undo: Hook | None = None
    before: Hook | None = None
    overlay: Callable[[Call, Call], Any] | None = None


class Definition:
    check_ledger: Callable[[Ledger], None] | None = None  # raises if the tool is unsafe on it

    def __init__(
        self,
        function: Callable[..., Any],
        name: str,
        specs: tuple[scopes.ScopeLike | Callable[..., scopes.Scopes], ...],
        promises: Promises,
    ) -> None:
        self.function = function
        self.name = name
        self.promises = promises
        self.signature = inspect.signature(function)
        parameters = self.signature.parameters.values()
        self._makers = [scopes.maker(spec, self.signature) for spec in specs]
        self._simple = all(p.kind is p.POSITIONAL_OR_KEYWORD for p in parameters)
        self._names = tuple(self.signature.parameters)
        # These are the tool's own settings, such as credentials, and are not stored.
        self._preset = function.keywords if isinstance(function, functools.partial) else {}

    def bind(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        if self._simple and not kwargs and len(args) == len(self._names):
            return dict(zip(self._names, args, strict=False))
        try:
            bound = self.signature.bind(*args, **kwargs)
        except TypeError as error:
            raise TypeError(f"{self.name}(): {error}") from None
        bound.apply_defaults()
        return bound.arguments

    def invoke(self, args: dict[str, Any]) -> Any:
        if self._simple:
            return self.function(**args)
        bound = inspect.BoundArguments(self.signature, args)
        return self.function(*bound.args, **bound.kwargs)

    def request(self, epoch: int, args: Mapping[str, Any]) -> m.Call:
        touched: tuple[m.Scope, ...] = ()
        for make in self._makers:
            touched += make(args)
        p = self.promises
        looks, shows = p.lookup is not None, p.overlay is not None
        return m.Call(epoch, p.kind, touched, p.idempotent, looks, p.voids, shows, p.tries)

    def outcome_of(self, error: BaseException | None) -> m.Outcome:
        if error is None:
            return "done"
        return "not done" if isinstance(error, self.promises.not_done) else "unknown"

    def freeze_arguments(self, args: dict[str, Any]) -> tuple[dict[str, Any], list[str] | None]:
        """JSON for each, and the names of the typed ones; None if all are scalars."""
        if not self._preset and all(map(data.is_small_scalar, args.values())):
            return dict(args), None
        stored, typed = {}, []
        for name, value in args.items():
            if name in self._preset and value is self._preset[name]:
                continue
            try:
                frozen = data.freeze(value, functools.partial(self._annotation, name))
            except BadValue as error:
                if value is self.signature.parameters[name].default:
                    continue  # such as a client: the function supplies it again
                message = f"the argument `{name}` of `{self.name}`: {error.message}"
                raise Misuse(message, hint=error.hint) from None
            stored[name] = frozen.data
            typed += [name] if frozen.typed else []
        return stored, typed

    def thaw_arguments(self, stored: dict[str, Any], typed: list[str] | None) -> dict[str, Any]:
        if typed is None:
            return dict(stored)
        thawed = {
            name: data.thaw(Frozen(value, name in typed), functools.partial(self._annotation, name))
            for name, value in stored.items()
        }
        for name, parameter in self.signature.parameters.items():
            if parameter.default is not parameter.empty:
                thawed.setdefault(name, parameter.default)
        return thawed

    def result_type(self) -> Any:
        return _annotation(self.function, "return")

    def before_type(self) -> Any:
        return _annotation(self.promises.before, "return")

    def _annotation(self, name: str) -> Any:
        each, parameter = _annotation(self.function, name), self.signature.parameters[name]
        if parameter.kind is parameter.VAR_POSITIONAL:
            return tuple[each, ...]  # type: ignore[valid-type]
        return dict[str, each] if parameter.kind is parameter.VAR_KEYWORD else each  # type: ignore[valid-type]


def _annotation(function: Any, name: str) -> Any:
    """Only this one is evaluated, since others may name types that exist only for checkers."""
    signature = inspect.signature(function)
    written = (
        signature.return_annotation if name == "return" else signature.parameters[name].annotation
    )
    if written is signature.empty:
        return Any
    holder = type("holder", (), {"__annotations__": {name: written}})
    space = getattr(inspect.unwrap(function), "__globals__", {})
    return typing.get_type_hints(holder, space, {})[name]
