"""Whether a tool is the one that a recorded call was made to. Its name alone does not show that."""

from collections.abc import Iterable
from typing import Any

from hitherto.settlement import scopes
from hitherto.settlement.arguments import Stored
from hitherto.settlement.definitions import Definition
from hitherto.values import data, marks
from hitherto_spec.settlement.messages import Scope
from hitherto_spec.text import clip

_BIND_IT = "if the call may go on with the new value, bind that with `functools.partial`"


class Unfit(Exception):
    """Its text is a clause about the tool."""


def check(
    tool: Definition,
    stored: Stored,
    typed: list[str],
    recorded: tuple[Scope, ...],
    *,
    version_1: bool,
) -> tuple[Scope, ...]:
    """Raises Unfit, or gives the scopes that the call is to hold."""
    _check_parameters(tool, stored, version_1)
    try:
        args = tool.copy_arguments(tool.thaw_arguments(stored, typed), stored, typed)
    except Exception as error:
        name = type(error).__name__  # its text may quote an argument
        raise Unfit(f"its annotations cannot make the call's arguments again ({name})") from None
    templates = [make for make in tool.makers if isinstance(make, scopes.Template)]
    functions = [make for make in tool.makers if isinstance(make, scopes.Computed)]
    filled, computed = _given(templates, args), _given(functions, args)
    now = (filled or set()) | (computed or set())
    if filled is not None and computed is not None and now == set(recorded):
        return recorded
    if version_1:
        found = [_given_in_version_1(template, recorded, args) for template in templates]
        fits, rest = all(found), set(recorded).difference(*found)
    else:
        fits, rest = (
            filled is not None and filled <= set(recorded),
            set(recorded) - (filled or set()),
        )
    if functions:
        # A function may look at the clock or the disk, so the same code can give another answer.
        # It is still about the same kind of thing. Version 1 kept no mark of the code.
        same = version_1 or marks.matches(stored.scope_mark, tool.scope_code)
        alike = not computed or _heads(rest) <= _heads(computed) <= _heads(recorded)
        fits = fits and same and alike
    if not fits or (rest and not functions):
        raise Unfit(f"it gives {_shown(now)}, and the call had {_shown(recorded)}")
    # Later calls spell a number as this version does, and must still find it held.
    return (*recorded, *sorted(now - set(recorded))) if version_1 else recorded


def _check_parameters(tool: Definition, stored: Stored, version_1: bool) -> None:
    parameters = tool.signature.parameters
    for name in (*stored, *stored.marks):
        if name not in parameters:
            raise Unfit(f"it has no parameter `{clip(name)}`")
    for name, parameter in parameters.items():
        if name in stored:
            shape: dict[object, type] = {
                parameter.VAR_POSITIONAL: list,
                parameter.VAR_KEYWORD: dict,
            }
            if not isinstance(stored[name], shape.get(parameter.kind, object)):
                raise Unfit(f"its parameter `{name}` is of another kind")
        elif name not in tool.defaults:
            raise Unfit(f"it needs `{name}`, which the call was not given")
        elif name in tool.preset:
            continue
        elif name in stored.marks:
            if not marks.matches(stored.marks[name], parameter.default):
                raise Unfit(f"its default for `{name}` has changed ({_BIND_IT})")
        # Version 1 stored each default that it could, and kept no word of the others.
        elif not version_1 or data.is_small_scalar(parameter.default):
            raise Unfit(f"its parameter `{name}` is new ({_BIND_IT})")


def _given(
    makers: Iterable[scopes.Template | scopes.Computed], args: dict[str, Any]
) -> set[Scope] | None:
    try:
        return {scope for make in makers for scope in make(args)}
    except Exception:
        return None


def _given_in_version_1(
    template: scopes.Template, recorded: tuple[Scope, ...], args: dict[str, Any]
) -> set[Scope]:
    try:
        return {scope for scope in recorded if template.gave_in_version_1(scope, args)}
    except Exception:
        return set()


def _heads(given: Iterable[Scope]) -> set[Scope]:
    return {scope[:1] for scope in given}


def _shown(given: Iterable[Scope]) -> str:
    shown = [f"`{scopes.show(scope)}`" for scope in sorted(given)[:3]]
    return f"the scope{'s' * (len(shown) > 1)} {', '.join(shown)}" if shown else "no scope"
