"""What the code is told of a function, and how its arguments are validated."""

import dataclasses
import functools
import inspect
import typing
from collections import abc
from collections.abc import Callable
from dataclasses import dataclass
from inspect import Parameter
from typing import Any, Literal

from hitherto.holes.marks import Classified, is_pure
from hitherto.holes.scopes import types
from hitherto.settlement.embedding import (
    FileTools,
    Tool,
    definition_of,
)
from hitherto.values import annotations
from hitherto.values import shapes as s
from hitherto.values.annotations import Unsupported
from hitherto_spec.settlement.messages import QUEUED


@dataclass(frozen=True)
class Function:
    call: Callable[..., Any]
    effect: Literal["tool", "pure", "plain"]
    signature: inspect.Signature  # only what the code may pass, with shapes for annotations
    result: s.Shape
    documentation: str
    tool: Tool | None = None

    @property
    def queued(self) -> bool:
        return self.tool is not None and definition_of(self.tool).contract.kind in QUEUED

    @property
    def errors(self) -> tuple[type[BaseException], ...]:
        """What it is declared to raise at the call."""
        return definition_of(self.tool).contract.not_done if self.tool and not self.queued else ()

    def shapes(self) -> list[s.Shape]:
        return [*(p.annotation for p in self.signature.parameters.values()), self.result]


def describe(name: str, call: Callable[..., Any], reader: types.HoleReader) -> Function:
    inner, preset, tool = _unwrapped(call)
    try:
        signature = inspect.signature(call)
    except (TypeError, ValueError):
        hint = "wrap it in a function with annotations"
        raise Unsupported(f"`{name}` has no signature", hint=hint) from None
    owner = inner if inspect.isroutine(inner) else type(inner).__call__
    parameters, by_keyword = [], False
    for parameter in signature.parameters.values():
        if parameter.name in preset:  # such as a credential
            continue
        try:
            shape = reader.read(reader.resolve(parameter.annotation, owner))
        except Unsupported as error:
            if parameter.default is parameter.empty:
                message = f"the parameter `{parameter.name}` of `{name}`: {error.message}"
                raise Unsupported(message, hint=error.hint) from None
            by_keyword = True  # it is left out, so the places of the others are no longer known
            continue
        if by_keyword and parameter.kind in (Parameter.POSITIONAL_ONLY, Parameter.VAR_POSITIONAL):
            continue
        kind = max(parameter.kind, Parameter.KEYWORD_ONLY) if by_keyword else parameter.kind
        if kind is not Parameter.VAR_KEYWORD or not (preset or by_keyword):
            parameters.append(parameter.replace(annotation=shape, kind=kind))
    queued = tool is not None and definition_of(tool).contract.kind in QUEUED
    result = s.NONE if queued else _result(name, signature, owner, reader)
    effect = _effect(call)
    described = Function(
        call, effect, inspect.Signature(parameters), result, types.documentation(inner), tool
    )
    _refuse_stored_secrets(name, described)
    return described


def with_effect_of(function: Function, call: Callable[..., Any]) -> Function:
    return dataclasses.replace(function, effect=_effect(call))


def _effect(call: Callable[..., Any]) -> Literal["tool", "pure", "plain"]:
    return "tool" if tools_behind(call) else "pure" if is_pure(call) else "plain"


def tools_behind(call: Any) -> list[Tool]:
    """Those through which it has all its effects, if that is known."""
    owner = getattr(call, "__self__", None)
    if isinstance(owner, FileTools) and getattr(call, "__func__", 0) in vars(FileTools).values():
        return [tool for tool in owner if isinstance(tool, Tool)]
    return [tool] if (tool := _unwrapped(call)[2]) else []


def constructor(found: annotations.Class) -> Function:
    """Of a record, or of a class such as UUID that is made from text."""
    parameters = [Parameter("text", Parameter.POSITIONAL_ONLY, annotation=s.STR)]
    if found.kind == "record":
        parameters = [
            Parameter(
                field.name,
                Parameter.KEYWORD_ONLY if field.keyword else Parameter.POSITIONAL_OR_KEYWORD,
                default=field.default,
                annotation=field.shape,
            )
            for field in sorted(found.fields, key=lambda field: field.keyword)
            if field.argument
        ]
    make = functools.partial(types.make, found.thing)
    return Function(make, "pure", inspect.Signature(parameters), s.ANY, "")


def _unwrapped(call: Any) -> tuple[Any, set[str], Tool | None]:
    """The function inside, the keywords that are bound already, and the tool, if that is all."""
    preset: set[str] = set()
    tool, only_bound = None, True
    while True:
        if isinstance(call, functools.partial):
            preset |= set(call.keywords)
            call = call.func
        elif hasattr(call, "__wrapped__"):
            if only_bound and isinstance(call, Tool):
                tool = call
            only_bound, call = False, call.__wrapped__  # a wrapper may have effects of its own
        else:
            return call, preset, tool


def _result(
    name: str, signature: inspect.Signature, owner: Any, reader: types.HoleReader
) -> s.Shape:
    try:
        annotation = reader.resolve(signature.return_annotation, owner)
        if typing.get_origin(annotation) in (abc.Awaitable, abc.Coroutine):
            annotation = typing.get_args(annotation)[-1]
        if getattr(typing.get_origin(annotation), "__name__", "") == "Queued":
            return s.NONE
        return reader.read(annotation)
    except Unsupported as error:
        raise Unsupported(f"the result of `{name}`: {error.message}", hint=error.hint) from None


def _refuse_stored_secrets(name: str, function: Function) -> None:
    writes = function.tool is not None and definition_of(function.tool).contract.kind != "read"
    parts = (part for shape in function.shapes()[:-1] for part in s.within(shape))
    if writes and any(isinstance(part, s.Named) and part.thing is Classified for part in parts):
        raise Unsupported(
            f"`{name}` takes a classified value, but a write's arguments are stored in the ledger",
            hint="return the value from the hole, or give it to a function that reveals it",
        )


def check_arguments(
    name: str,
    function: Function,
    args: list[Any],
    kwargs: dict[str, Any],
    check: Callable[[s.Shape, Any], object],
) -> str | None:
    """What is wrong with them, if anything."""
    try:
        given = function.signature.bind(*args, **kwargs).arguments
    except TypeError as error:
        return f"`{name}` was called wrongly: {error}"
    for key, value in given.items():
        parameter = function.signature.parameters[key]
        shape = parameter.annotation
        if parameter.kind is Parameter.VAR_POSITIONAL:
            shape = s.Items(tuple, shape)
        elif parameter.kind is Parameter.VAR_KEYWORD:
            shape = s.Items(dict, shape, s.STR)
        try:
            check(shape, value)
        except s.Mismatch as mismatch:
            return mismatch.of(f"the argument `{key}` of `{name}`")
    return None
