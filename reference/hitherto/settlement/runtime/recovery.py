"""Turning a ledger's rows back into transactions, and matching their calls to this engine's tools.

A tool's name alone does not show that it is the one that was called. If its parameters, defaults,
types or scopes differ, it counts as missing, and the transaction waits for a person.
"""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from hitherto.settlement import scopes
from hitherto.settlement.ledgers.rows import CallRow, TransactionRow
from hitherto.settlement.runtime.context import CallContext, TransactionContext
from hitherto.settlement.runtime.definitions import Stored, ToolDefinition, form_of
from hitherto.settlement.scheduler.state import Saved, SavedCall
from hitherto.values import data, marks
from hitherto.values.data import Frozen
from hitherto_spec.settlement import messages as m
from hitherto_spec.settlement.messages import Scope
from hitherto_spec.text import clip

_BIND_IT = "if the call may go on with the new value, bind that with `functools.partial`"


class Unfit(Exception):
    """Its text is a clause about the tool."""


def check(
    tool: ToolDefinition,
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
    for name, form in stored.forms.items():
        if form_of(args[name]) != form:  # the same JSON would mean another value
            raise Unfit(f"the type of `{name}` has changed")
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


def _check_parameters(tool: ToolDefinition, stored: Stored, version_1: bool) -> None:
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


def revive(
    row: TransactionRow,
    ctx: TransactionContext,
    tools: Mapping[str, ToolDefinition],
    tick: Callable[[], int],
) -> Saved:
    """Fills `ctx` from `row`, and gives what the scheduler needs."""
    calls = [_revive_call(row, stored, tools.get(stored.tool)) for stored in row.calls]
    for call in calls:
        if call.began is not None and call.ended is None:
            call.stamp_end(tick())
    ctx.load(row, calls)
    states = (stored.state for stored in row.calls)
    saved = [SavedCall(c.request, state, c.doubt) for c, state in zip(calls, states, strict=True)]
    return Saved(row.epoch, row.phase, row.committed, row.reason, row.key, saved)


def _revive_call(owner: TransactionRow, row: CallRow, tool: ToolDefinition | None) -> CallContext:
    detail, held, unfit = row.detail, row.scopes, ""
    args = Stored(detail.get("args", {}), detail.get("defaults", {}), detail.get("scoped", ""))
    args.forms, typed = detail.get("forms", {}), detail.get("typed", [])
    over = row.state in ("dropped", "failed", "undone") or (owner.committed and row.state == "done")
    if tool is None or row.kind == "read":
        tool = None
    else:
        try:
            kind = tool.contract.kind
            if kind == "read" or (kind == "reversible") != (row.kind == "reversible"):
                raise Unfit(f"it is a {kind} tool, and the call was {row.kind}")
            if not over:
                held = check(tool, args, typed, held, version_1="stem" not in detail)
                _check_kept_values(tool, detail)
        except Unfit as problem:
            tool, unfit = None, f"the engine's `{row.tool}` does not fit the call, since {problem}"
    # With no tool nothing can run, and the record keeps its promises for when there is one.
    idempotent, voids = detail.get("idempotent", False), detail.get("voids", False)
    request = m.Call(owner.epoch, row.kind, held, idempotent=idempotent, voids=voids)
    if tool is not None:
        now = tool.contract  # a promise counts only if it held at the call, and holds still
        request = m.Call(
            *(owner.epoch, row.kind, held),
            idempotent=idempotent and now.idempotent,
            lookup=now.lookup is not None,
            voids=voids and now.voids,
            tries=now.tries,
        )
    call = CallContext(row.tool, tool, request, args, typed, detail.get("stem"))
    call.load(row, owner.began_at, unfit)
    return call


def _check_kept_values(tool: ToolDefinition, detail: dict[str, Any]) -> None:
    """An undo must get the result and the image that the call had."""
    for name, annotation in (("result", tool.result_type), ("before", tool.before_type)):
        if (form := (kept := detail.get(name, {})).get("form")) is not None:
            try:
                same = form_of(data.thaw(Frozen(kept["value"], True), annotation)) == form
            except Exception:
                same = False
            if not same:
                raise Unfit(f"the type of its `call.{name}` has changed")
