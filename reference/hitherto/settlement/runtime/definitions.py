"""What the engine knows of a tool: its function, its scopes, its contract, and a call's arguments.

A write's arguments are frozen to JSON when it is called. Its scopes, each of its runs and its undo
then get copies made from that record, which neither the caller nor the tool can change.
"""

import copy
import datetime
import enum
import functools
import inspect
import itertools
import numbers
import pathlib
import typing
import uuid
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from hitherto.settlement import scopes
from hitherto.settlement.errors import Misuse, describe
from hitherto.settlement.ledgers.rows import Ledger
from hitherto.values import data, marks
from hitherto.values.data import Frozen
from hitherto_spec.errors import BadValue
from hitherto_spec.settlement import messages as m

running_call: ContextVar["Call | None"] = ContextVar("hitherto_call", default=None)


class Call:
    """One call of a tool, as the tool, its undo, its look-up and its overlay see it.

    `key` names the effect: it is the same for every attempt, also after a restart, and differs
    from all others. `attempt` is a number that rises with each run, look-up and undo, so that an
    endpoint can refuse an attempt that is older than a look-up which it has answered.
    """

    __slots__ = (
        "_error",
        "_made_by",
        "_over",
        "_result",
        "args",
        "attempt",
        "before",
        "key",
        "tool",
    )

    def __init__(
        self,
        tool: str,
        args: dict[str, Any],
        key: str,
        attempt: int = 0,
        result: Any = None,
        before: Any = None,
        made_by: float | None = None,
    ) -> None:
        self.tool = tool
        self.args = args
        self.key = key
        self.attempt = attempt
        self.before = before
        self._result = result
        self._error: Exception | None = None
        self._over = False
        self._made_by = made_by  # in recovery, a Unix time before the call

    @property
    def result(self) -> Any:
        """What the tool returned, or None if that is not known. In an overlay, it may raise."""
        if self._error is not None:
            raise self._error
        return self._result

    @staticmethod
    def current() -> "Call":
        """The call that is running. Inside an undo, its `key` is the undo's own."""
        call = running_call.get()
        if call is None or call._over:
            raise Misuse("no tool is running here, so there is no current call")
        return call

    def __repr__(self) -> str:
        return f"<Call {self.tool} {self.key}>"


_JSON = (str, int, float, bool, type(None), list, dict)
_FIXED = (
    *(str, bytes, type(None), numbers.Number, enum.Enum, range, pathlib.PurePath, uuid.UUID),
    *(datetime.date, datetime.time, datetime.timedelta),
)


class Stored(dict[str, Any]):
    """The JSON of what a write was passed, with what recovery needs to know its tool again."""

    __slots__ = ("defaults", "forms", "marks", "scope_mark")

    def __init__(self, passed: dict[str, Any], marks: dict[str, str], scope_mark: str) -> None:
        super().__init__(passed)
        self.scope_mark = scope_mark  # of the tool's scope functions
        self.marks = marks  # all that the ledger has of the defaults that the call left alone
        self.forms: dict[str, str] = {}  # of those that are typed
        self.defaults: dict[str, Frozen] = {}  # those that can change, as they were at the call


class Copied(dict[str, Any]):
    """Arguments of which some can change. Each run and each scope function takes `copy()`."""

    __slots__ = ("check", "copiers")

    def __init__(self, args: dict[str, Any], copiers: dict[str, Callable[[], Any]]) -> None:
        super().__init__(args)
        self.copiers = copiers
        self.check: Callable[[], None] | None = None  # raises if what was not copied has changed
        self.update(self.copy())

    def copy(self) -> dict[str, Any]:
        return self | {name: make() for name, make in self.copiers.items()}


def form_of(value: object) -> str:
    """A digest of what a value's JSON leaves to its annotation: types, fields and enums' names."""

    def said(part: Any) -> str:
        if isinstance(part, enum.Enum):
            return f"{part.name}={part.value!r}"
        fields = data.fields_of(part)
        return type(part).__name__ if fields is None else ",".join(sorted(fields))

    forms = sorted({said(part) for part in data.within([value]) if type(part) not in _JSON})
    return f"{zlib.crc32(ascii(forms).encode()):08x}"


def _is_scalar(value: Any) -> bool:
    """Such an argument is its own copy and its own JSON. Nearly all are short or small."""
    kind = type(value)
    usual = (kind is str and len(value) < 1000) or (kind is int and abs(value) < 1 << 63)
    return usual or data.is_small_scalar(value)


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


Hook = Callable[[Call], Any]


@dataclass(frozen=True)
class ToolContract:
    kind: m.Kind
    idempotent: bool = False
    voids: bool = True
    tries: int = 1
    not_done: tuple[type[BaseException], ...] = ()
    lookup: Hook | None = None
    undo: Hook | None = None
    before: Hook | None = None
    overlay: Callable[[Call, Call], Any] | None = None


class GuardView:
    """What guards see of a tool's call. A tool that stands for another has a view of its own."""

    def label(self, tool: "ToolDefinition", args: dict[str, Any]) -> str | None:
        """The name of the call's event. None if it is only a step of another, and has none."""
        return tool.name

    def arguments(self, tool: "ToolDefinition", args: dict[str, Any]) -> dict[str, Any]:
        """With defaults, without the tool's own settings, and with `**kwargs` spread out."""
        if not (tool.preset or tool.keywords):
            return args
        seen = {k: v for k, v in args.items() if k not in tool.preset or v is not tool.preset[k]}
        more = seen.pop(tool.keywords, {})
        return {k: v for k, v in more.items() if tool.preset.get(k, seen) is not v} | seen

    def counted(self, args: dict[str, Any], number: int) -> None:
        """The engine's guards have counted the call, as that step of its turn.

        It is told under the engine's lock. A HithertoError refuses the call, which leaves no event.
        """

    def answer(
        self, args: dict[str, Any], value: Any, error: BaseException | None
    ) -> tuple[Any, bool, tuple[Any, ...]]:
        """`result`, `failed`, and `result_json` if that is apart from the result."""
        return (value, False, ()) if error is None else (describe(error), True, ())


class ToolDefinition:
    view = GuardView()
    check_ledger: Callable[[Ledger], None] | None = None  # raises if the tool is unsafe on it
    _templates_checked = False

    def __init__(
        self,
        function: Callable[..., Any],
        name: str,
        specs: tuple[scopes.ScopeLike | Callable[..., scopes.Scopes], ...],
        contract: ToolContract,
    ) -> None:
        self.function = function
        self.name = name
        self.contract = contract
        self.signature = inspect.signature(function)
        wrappers = (function, inspect.unwrap(function), type(function).__call__)
        self.is_async = any(map(inspect.iscoroutinefunction, wrappers))
        parameters = self.signature.parameters.values()
        self.makers = [scopes.maker(spec, self.signature) for spec in specs]
        self._simple = all(p.kind is p.POSITIONAL_OR_KEYWORD for p in parameters)
        self.keywords = next((p.name for p in parameters if p.kind is p.VAR_KEYWORD), "")
        self._names = tuple(self.signature.parameters)
        self._scoped = tuple({name: None for make in self.makers for name in make.names})
        # These are the tool's own settings, such as credentials, and are not stored.
        self.preset = function.keywords if isinstance(function, functools.partial) else {}
        self.defaults = {p.name: p.default for p in parameters if p.default is not p.empty}
        self._fixed_marks: dict[str, str] = {}  # of the defaults that cannot change
        self.annotation = functools.cache(self._read_annotation)

    def bind(
        self, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> tuple[dict[str, Any], Sequence[str]]:
        """Every parameter's value, and the names of those that were left to their defaults."""
        if self._simple and not kwargs and len(args) == len(self._names):
            return dict(zip(self._names, args, strict=False)), ()
        try:
            bound = self.signature.bind(*args, **kwargs)
        except TypeError as error:
            raise TypeError(f"{self.name}(): {error}") from None
        omitted = [name for name in self.defaults if name not in bound.arguments]
        bound.apply_defaults()
        return bound.arguments, omitted

    def invoke(self, args: dict[str, Any]) -> Any:
        if type(args) is Copied:
            if args.check is not None:
                args.check()
            args = args.copy()
        if self._simple:
            return self.function(**args)
        bound = inspect.BoundArguments(self.signature, args)
        return self.function(*bound.args, **bound.kwargs)

    def request(self, epoch: int, args: dict[str, Any]) -> m.Call:
        if not self._templates_checked:
            self._check_templates()
        touched: tuple[m.Scope, ...] = ()
        for make in self.makers:
            touched += make(args)
        p = self.contract
        looks, shows = p.lookup is not None, p.overlay is not None
        return m.Call(epoch, p.kind, touched, p.idempotent, looks, p.voids, shows, p.tries)

    def _check_templates(self) -> None:
        """At the first call, since an annotation may name a class that is defined later."""
        for make in self.makers:
            if isinstance(make, scopes.Template):
                make.refuse_collections(self.annotation)
        self._templates_checked = True

    def read_request(self, epoch: int, args: dict[str, Any]) -> tuple[m.Call, dict[str, Any]]:
        """A read's request, and the arguments on which it reads what that claims."""
        for name in self._scoped:
            if type(args[name]) is not str and type(args[name]) is not int:
                break
        else:
            return self.request(epoch, args), args
        own, shared = of_a_read(args, self._scoped)
        request = self.request(epoch, own)
        if shared and isinstance(own, Copied):
            own.check = functools.partial(self._refuse_other_scopes, request, own)
        return request, own

    def _refuse_other_scopes(self, request: m.Call, args: dict[str, Any]) -> None:
        if set(self.request(request.epoch, args).scopes) != set(request.scopes):
            raise Misuse(
                f"the arguments of `{self.name}` give other scopes than when it was called",
                hint="pass plain data, or leave the object alone until the read has returned",
            )

    @functools.cached_property
    def scope_code(self) -> list[list[str]]:
        """What tells its scope functions from others, whatever they give."""
        return [marks.outline(f.function) for f in self.makers if isinstance(f, scopes.Computed)]

    @functools.cached_property
    def scope_mark(self) -> str:
        return marks.mark(self.scope_code) if self.scope_code else ""

    def outcome_of(self, error: BaseException | None) -> m.Outcome:
        if error is None:
            return "done"
        return "not done" if isinstance(error, self.contract.not_done) else "unknown"

    def freeze_arguments(
        self, args: dict[str, Any], omitted: Sequence[str]
    ) -> tuple[dict[str, Any], list[str] | None]:
        """JSON for each that was passed, and the typed ones' names; None if all are scalars."""
        plain = not (omitted or self.preset or self.scope_mark)
        if plain and all(map(_is_scalar, args.values())):
            return dict(args), None
        stored, typed, scalars = Stored({}, {}, self.scope_mark), [], True
        for name, value in args.items():
            if name in self.preset and value is self.preset[name]:
                continue
            if data.is_small_scalar(value):
                if name not in omitted:
                    stored[name] = value
                elif (mark := self._fixed_marks.get(name)) is not None:
                    stored.marks[name] = mark
                else:
                    stored.marks[name] = self._fixed_marks[name] = marks.mark(value)
                continue
            try:
                frozen = data.freeze(value, functools.partial(self.annotation, name))
            except BadValue as error:
                if value is not self.signature.parameters[name].default:
                    message = f"the argument `{name}` of `{self.name}`: {error.message}"
                    raise Misuse(message, hint=error.hint) from None
                stored.marks[name] = marks.mark(value)  # such as a client, which is used as it is
                continue
            if name in omitted:
                stored.marks[name], stored.defaults[name] = marks.mark(value), frozen
            else:
                stored[name], scalars = frozen.data, False
                if frozen.typed:
                    typed.append(name)
                    stored.forms[name] = form_of(value)
        return stored, None if scalars else typed

    def copy_arguments(
        self, args: dict[str, Any], stored: dict[str, Any], typed: list[str] | None
    ) -> dict[str, Any]:
        """`args`, with what was passed made again from its record.

        A default is the function's own, as in `store=store`, unless a scope names it.
        """
        typed = typed or []
        frozen = {
            name: Frozen(value, name in typed)
            for name, value in stored.items()
            if name in typed or type(value) in (list, dict)
        }
        if isinstance(stored, Stored) and stored.defaults:
            named = {name for make in self.makers if make.by_name for name in make.names}
            frozen |= {name: stored.defaults[name] for name in named & stored.defaults.keys()}
        if not frozen:
            return args
        return Copied(args, {n: functools.partial(self._thaw, n, f) for n, f in frozen.items()})

    def thaw_arguments(self, stored: dict[str, Any], typed: list[str] | None) -> dict[str, Any]:
        if typed is None and type(stored) is dict:
            return dict(stored)
        frozen = {name: Frozen(value, name in (typed or ())) for name, value in stored.items()}
        if isinstance(stored, Stored):
            frozen |= stored.defaults
        return {
            name: self._thaw(name, frozen[name]) if name in frozen else self.defaults[name]
            for name in self._names
        }

    def _thaw(self, name: str, frozen: Frozen) -> Any:
        return data.thaw(frozen, lambda: self.annotation(name))

    def result_type(self) -> Any:
        return _annotation(self.function, "return")

    def before_type(self) -> Any:
        return _annotation(self.contract.before, "return")

    def _read_annotation(self, name: str) -> Any:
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
