"""The host's side of a call out: validating it, making it, and deciding what the code may learn."""

import contextlib
import functools
import reprlib
from typing import Any

from hitherto.guards.errors import Denied
from hitherto.holes.marks import Capability, Classified
from hitherto.holes.outcomes import Diagnostic, Halt, HoleError
from hitherto.holes.sandbox import declarations, wire
from hitherto.holes.sandbox.context import Trail, calling
from hitherto.holes.sandbox.wire import Wire
from hitherto.holes.scopes import functions
from hitherto.holes.scopes.functions import Function
from hitherto.holes.scopes.scope import Scope
from hitherto.settlement.embedding import (
    Block,
    Queued,
)
from hitherto.settlement.errors import Aborted, LedgerError, Stuck
from hitherto.values import annotations
from hitherto.values import shapes as s
from hitherto_spec.errors import HithertoError
from hitherto_spec.text import clip

Reply = list[Any]  # "return" and a value; or "raise" and an exception, as the prelude makes it

_LONGEST_RULES = 2000

_brief = reprlib.Repr()
_brief.maxstring = _brief.maxother = 120


class Host:
    def __init__(self, scope: Scope, trail: Trail, wire: Wire) -> None:
        self.scope, self.trail, self.wire = scope, trail, wire
        self.line: int | None = None  # of the call that is being answered
        self.raised: Exception | None = None  # the latest that the code was given

    def halt(self, outcome: Any, rule: str, message: str, *, final: bool = False) -> Halt:
        return Halt(outcome, Diagnostic(rule, message, self.line), final=final)

    def call(self, name: str, args: list[Any], kwargs: dict[str, Any]) -> Reply:
        function = self.scope.functions[name]
        return self._call(name, function, function.call, args, kwargs)

    def method(self, target: list[Any], args: list[Any], kwargs: dict[str, Any]) -> Reply:
        owner, name = self.wire.object(target[0]), target[1]
        bare = owner._target if isinstance(owner, Capability) else owner
        for holder in (*[owner] * (bare is not owner), *type(bare).__mro__):
            if function := self.scope.methods.get(holder, {}).get(name):
                method = getattr(bare, name)
                # A subclass's method keeps none of the promises of the one that it overrides.
                function = functions.with_effect_of(function, method)
                return self._call(f"{type(bare).__name__}.{name}", function, method, args, kwargs)
        raise self.halt("denied", "L20", f"`{name}` is not a listed method")

    def make(self, name: str, args: list[Any], kwargs: dict[str, Any]) -> Reply:
        classes = self.scope.classes.values()
        found = next(each for each in classes if self.scope.name(each.thing) == name)
        function = functions.constructor(found)
        args, kwargs, secret = self._arguments(name, function, args, kwargs)
        try:
            return ["return", self.wire.send(function.call(*args, **kwargs))]
        except s.Mismatch as mismatch:
            raise self.halt("failed", "L13", mismatch.of(f"the new `{name}`")) from None
        except Exception as error:
            return self.failure(name, error, secret)

    def _call(
        self, name: str, function: Function, call: Any, args: list[Any], kwargs: dict[str, Any]
    ) -> Reply:
        context = self.trail.context
        args, kwargs, secret = self._arguments(name, function, args, kwargs)
        context.caller.check()
        context.meter.spend("tool_calls")
        shown = [*map(_brief.repr, args), *(f"{k}={_brief.repr(v)}" for k, v in kwargs.items())]
        self.trail.calls.append(f"{name}({', '.join(shown)})")
        if function.effect == "plain":
            self.trail.note_lasting(name)
        token = calling.set(self.trail)
        try:
            work = functools.partial(call, *args, **kwargs)
            value, error = context.caller.call(work, context.meter.seconds_left())
            if error is None:
                value, error = context.caller.call(functools.partial(wire.listed, value), 0)
        finally:
            calling.reset(token)
        if error is not None and not isinstance(error, Exception):
            raise error
        try:
            self.check_going_on(error)
        except Aborted as doom:  # its message may name a scope, or a value that a guard refused
            if secret and doom.reason == "refused":
                self.trail.withhold(self._about_a_secret(name, error or doom))
            raise
        if error is not None:
            return self.failure(name, error, secret)
        try:
            value = None if function.queued or isinstance(value, Queued) else value
            self.scope.check_given(function.result, value)
            return ["return", self.wire.send(value)]
        except (s.Mismatch, RecursionError) as problem:
            mismatch = problem if isinstance(problem, s.Mismatch) else s.Mismatch(wire.TOO_DEEP)
            message = mismatch.of(f"the result of `{name}`")
            raise self.halt("failed", "L13", message, final=True) from None

    def check_going_on(self, error: BaseException | None) -> None:
        """Raises if the code must not be resumed, whatever a function in between has caught."""
        if isinstance(error, Stuck | LedgerError):
            raise error
        self.trail.context.check()
        if (block := Block.enclosing()) is not None:
            block.check()

    def _arguments(
        self, name: str, function: Function, args: list[Any], kwargs: dict[str, Any]
    ) -> tuple[list[Any], dict[str, Any], bool]:
        """As the function gets them, and whether any is classified."""

        def received(bare: bool) -> tuple[list[Any], dict[str, Any]]:
            named = {key: self.wire.receive(value, bare=bare) for key, value in kwargs.items()}
            return [self.wire.receive(value, bare=bare) for value in args], named

        try:
            given = received(bare=False)
            problem = functions.check_arguments(name, function, *given, self.scope.check)
            objects = [self.wire.object(number) for number in wire.numbers([args, kwargs])]
            if problem is None and any(isinstance(each, Capability) for each in objects):
                given = received(bare=True)
                functions.check_arguments(
                    name, function, *given, self.scope.check
                )  # seals its secrets
        except s.Mismatch as mismatch:
            problem = mismatch.of(f"an argument of `{name}`")
        if problem is not None:
            raise self.halt("denied", "L13", problem)
        return *given, any(isinstance(each, Classified) for each in objects)

    def failure(self, name: str, error: Exception, secret: bool = False) -> Reply:
        """An exception for the code to catch, if it may. Otherwise raises Halt."""
        if secret:
            raise self._about_a_secret(name, error)
        if (denied := _denial_in(error)) is not None:
            raise self.halt("denied", "L16", _told(name, denied)) from error
        text = error.message if isinstance(error, HithertoError) else _text(error)
        if isinstance(error, HoleError):
            if error._final or error.reason == "denied":
                rule = error.attempts[-1].diagnostics[0].rule if error.attempts else "L21"
                halt = self.halt(error.reason, rule, text, final=error._final)
                halt.hint = error.hint
                raise halt from error
        elif isinstance(error, HithertoError | PermissionError):
            hint = f" ({error.hint})" if isinstance(error, HithertoError) and error.hint else ""
            raise self.halt("denied", "L16", f"`{name}` was denied: {text}{hint}") from error
        self.raised = error
        imitation = declarations.imitation(type(error), self.scope)
        return ["raise", *imitation, [text] * bool(text), self._args(error)]

    def _about_a_secret(self, name: str, error: BaseException) -> Halt:
        """Even that it raised may tell of the secret, so no model hears of it."""
        message = f"`{name}` was given a classified value, and raised an exception"
        halt = self.halt("failed", "L22", message, final=True)
        halt.__cause__ = error
        return halt

    def _args(self, error: Exception) -> Any:
        """They are given only if they are all that its text shows, which may hide some."""
        owner = next(cls for cls in type(error).__mro__ if "__str__" in vars(cls))
        if owner.__module__ == "builtins" and all(
            type(each) in annotations.SCALARS for each in error.args
        ):
            with contextlib.suppress(s.Mismatch):
                return self.wire.send(error.args)
        return None


def _denial_in(error: BaseException | None) -> Denied | None:
    """A function may pass it on in a group, or as the cause of an error that quotes it."""
    pending, met = [error], set()
    while pending:
        if isinstance(error := pending.pop(), Denied):
            return error
        if error is not None and id(error) not in met and not isinstance(error, HoleError):
            met.add(id(error))
            pending += [error.__cause__, error.__context__]
            pending += error.exceptions if isinstance(error, BaseExceptionGroup) else ()
    return None


def _told(name: str, denied: Denied) -> str:
    """Not its reason, which shows the context, and what other calls were given and gave."""
    call = f"`{name}`" if name == denied.tool else f"`{clip(denied.tool)}`, called by `{name}`,"
    if denied.names:
        why = "it would break " + ", ".join(f"`{one}`" for one in denied.names)
    else:
        why = "its arguments, or the context, are not what the guards can take"
    rules = clip("; ".join(denied.rules), _LONGEST_RULES)
    return f"{call} was denied: {why}" + f" ({rules})" * bool(rules)


def _text(error: Exception) -> str:
    is_key = isinstance(error, KeyError) and len(error.args) == 1  # its `str` is a `repr`
    text = str(error.args[0] if is_key else error)
    return clip(text, 10_000).encode(errors="replace").decode()
