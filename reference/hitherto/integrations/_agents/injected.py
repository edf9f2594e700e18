"""Parameters that a framework fills with its own objects, which no ledger can store."""

import re
import types
import typing
from collections.abc import Collection, Iterable, Iterator
from typing import Any

from hitherto.settlement.embedding import (
    ToolDefinition,
)
from hitherto.settlement.errors import Misuse


def refuse_injected(tools: Iterable[ToolDefinition], injected: Collection[type]) -> None:
    """Such a tool would fail at its first call, since a write's arguments are stored."""
    for tool in tools:
        for name in tool.signature.parameters if tool.contract.kind != "read" else ():
            if name not in tool.preset and (found := _taken(tool, name, injected)):
                raise Misuse(
                    f"`{tool.name}` writes, so its arguments are stored, and `{name}` is a "
                    f"{found}, which cannot be",
                    hint=f"give the agent a plain function that takes `{name}`, and that calls "
                    f"`{tool.name}` with only the values that it needs",
                )


def _taken(tool: ToolDefinition, name: str, injected: Collection[type]) -> str | None:
    try:
        classes = list(_classes(tool.annotation(name)))
        return next((kind.__name__ for kind in injected if kind in classes), None)
    except Exception:  # such as a name that is imported only for the type checker
        words = re.findall(r"\w+", str(tool.signature.parameters[name].annotation))
        return next((kind.__name__ for kind in injected if kind.__name__ in words), None)


def _classes(annotation: Any) -> Iterator[type]:
    origin = typing.get_origin(annotation)
    if origin in (typing.Annotated, typing.Union, types.UnionType):
        for member in typing.get_args(annotation):
            yield from _classes(member)
    else:
        yield from getattr(origin or annotation, "__mro__", ())
