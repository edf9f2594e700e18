"""A run's ledger: the engine that it shares with other runs, and what it keeps there.

A durable run keeps a keyed result for each action, and one for its start: the header, which has
the workflow's fingerprint and the arguments. If its guards use time, it also keeps the times of its
events. Nothing else is needed to resume it, since its events follow from those.

All runs that name one ledger use one reference-counted engine, so that their transactions are
isolated from each other. `_lock` guards the counts, and is never held across an `await`.
"""

import asyncio
import contextlib
import json
import os
import threading
from collections.abc import AsyncIterator, Callable, Mapping
from concurrent.futures import Future
from typing import Any

from hitherto.settlement.embedding import (
    Engine,
    EngineHandle,
    LoopDriver,
    Tool,
    ToolDefinition,
    unwrap,
)
from hitherto.settlement.errors import Misuse
from hitherto.values import marks
from hitherto.values.packing import Packed
from hitherto.workflows.errors import WorkflowError
from hitherto.workflows.language.definition import Definition
from hitherto.workflows.language.fingerprint import KEYS_MARK, MARK
from hitherto_spec.errors import BadValue
from hitherto_spec.exact_json import loads
from hitherto_spec.values import equal

VERSION = 1
_WITH_DEFAULTS = 2  # the version of a header that has their marks
_WITH_CONTEXT = 3
_NEW_ID = "give this run another id"


def run_key(run: str) -> str:
    return json.dumps(["workflow", run])


def action_key(run: str, lifeline: str, index: int) -> str:
    return json.dumps(["workflow", run, lifeline, index])


def time_key(run: str, lifeline: str, index: int) -> str:
    return json.dumps(["workflow", run, lifeline, index, "time"])


def header(
    definition: Definition, arguments: dict[str, Packed], context: str | None
) -> dict[str, Any]:
    whole = {
        "version": VERSION,
        "workflow": definition.program.name,
        "fingerprint": definition.fingerprint,
        "arguments": arguments,
    }
    return whole if context is None else whole | {"version": _WITH_CONTEXT, "context": context}


async def begin(
    engine: Engine,
    definition: Definition,
    run: str,
    arguments: dict[str, Packed] | None,
    context: str | None,
) -> tuple[dict[str, Packed], str | None]:
    """The run's arguments and context. For None, it has those that it began with."""

    def first_time() -> dict[str, Any]:
        given = definition.pack_arguments((), {}) if arguments is None else arguments
        return _without_defaults(header(definition, given, context), definition)

    stored = await keyed(engine, run_key(run), first_time)
    problem = mismatch(stored, definition, arguments, context)
    kept: dict[str, Packed] = dict(stored["arguments"])
    for name, mark in stored.get("defaults", {}).items() if problem is None else ():
        kept[name] = (definition.packed_defaults if arguments is None else arguments).get(name)
        if not marks.matches(mark, definition.codec.canonical(kept[name])):
            hint = f"give the value that was its default then, or {_NEW_ID}"
            problem = f"was begun with another `{name}`", hint
    if problem is not None:
        raise WorkflowError(
            f"run `{run}` {problem[0]}", hint=problem[1], file=EngineHandle.of(engine).ledger_name
        )
    return kept, stored.get("context")


async def keyed(engine: Engine, key: str, function: Callable[[], object]) -> Any:
    """As `Engine.arun`. It calls no tool, so it is no part of any run of the engine's guards."""
    return unwrap(await EngineHandle.of(engine).run(function, LoopDriver(), key=key))


def _without_defaults(whole: dict[str, Any], definition: Definition) -> dict[str, Any]:
    """A default may be a credential, so a ledger has only its mark."""
    given, defaults = whole["arguments"], definition.packed_defaults
    canonical = definition.codec.canonical
    left = [name for name in defaults if canonical(given[name]) == canonical(defaults[name])]
    if not left:
        return whole
    return whole | {
        "version": max(whole["version"], _WITH_DEFAULTS),
        "arguments": {name: value for name, value in given.items() if name not in left},
        "defaults": {name: marks.mark(canonical(given[name])) for name in left},
    }


def _is_same(definition: Definition, stored: Packed, given: Packed) -> bool:
    try:
        return definition.codec.canonical(stored) == definition.codec.canonical(given)
    except BadValue:  # its class does not take what was stored
        return False


def mismatch(
    stored: dict[str, Any],
    definition: Definition,
    arguments: dict[str, Packed] | None,
    context: str | None,
) -> tuple[str, str] | None:
    """Why a run with this header cannot be resumed, and the mend."""
    if (version := stored["version"]) > _WITH_CONTEXT:
        return f"has format {version}, and this knows up to {_WITH_CONTEXT}", "upgrade Hitherto"
    if stored["workflow"] != definition.program.name:
        return f"belongs to the workflow `{stored['workflow']}`", _NEW_ID
    if KEYS_MARK + stored["fingerprint"] == definition.fingerprint:
        return (
            "was begun when `in` found no key in an object, so it might now take another branch",
            "finish it with the Hitherto that began it, or annotate what its guards search as a "
            f"list or a string if it is one, or {_NEW_ID}",
        )
    if MARK + stored["fingerprint"] == definition.fingerprint.removeprefix(KEYS_MARK):
        return (
            "was begun when its guards did not see a model's Decimal as a number, or its set as "
            "sorted, so it might now take another branch",
            f"finish it with the Hitherto and the models that began it, or {_NEW_ID}",
        )
    if stored["fingerprint"] != definition.fingerprint:
        mend = f"finish it with the old workflow and guards, or {_NEW_ID}"
        return f"was begun before `{stored['workflow']}` or its guards were changed", mend
    for name, value in stored["arguments"].items():
        if arguments is not None and not _is_same(definition, value, arguments[name]):
            return f"was begun with another `{name}`", f"give the same arguments, or {_NEW_ID}"
    if context is not None and not equal(loads(context), loads(stored.get("context", "null"))):
        return "was begun with another `context`", f"leave it out, or {_NEW_ID}"
    return None


class _Shared:
    def __init__(self) -> None:
        self.engine: Engine | None = None
        self.users = 1
        self.opening = _signal()
        self.closed = _signal()


def _signal() -> Future[None]:
    signal: Future[None] = Future()
    signal.set_running_or_notify_cancel()  # so that one waiter's cancellation does not reach it
    return signal


_lock = threading.Lock()
_open: dict[str, _Shared] = {}


@contextlib.asynccontextmanager
async def engine_for(ledger: str | Engine, tools: list[Tool]) -> AsyncIterator[Engine]:
    """The first run opens it, with recovery, and the last closes it, unless it is the caller's."""
    if isinstance(ledger, Engine):
        yield ledger
        return
    name = ledger if ledger == ":memory:" or "://" in ledger else os.path.realpath(ledger)
    shared, first = await _join(name)
    try:
        if first:
            try:
                shared.engine = await Engine.aopen(ledger, tools=tools)
            finally:
                shared.opening.set_result(None)
        assert shared.engine is not None
        _add(shared.engine, tools)
        yield shared.engine
    finally:
        with _lock:
            shared.users -= 1
            last = not shared.users
        if last:
            try:
                if shared.engine is not None:
                    await shared.engine.aclose()
            finally:
                with _lock:
                    del _open[name]
                shared.closed.set_result(None)


def is_durable(ledger: str | Engine) -> bool:
    return EngineHandle.of(ledger).durable if isinstance(ledger, Engine) else ledger != ":memory:"


def has_guards(ledger: object) -> bool:
    return isinstance(ledger, Engine) and EngineHandle.of(ledger).policy is not None


def first_writer(tools: Mapping[str, ToolDefinition]) -> str | None:
    return next((name for name, tool in tools.items() if tool.contract.kind != "read"), None)


async def _join(name: str) -> tuple[_Shared, bool]:
    while True:
        with _lock:
            if (shared := _open.get(name)) is None:
                return _open.setdefault(name, _Shared()), True
            if shared.engine is not None and shared.users:
                shared.users += 1
                return shared, False
            change = shared.closed if shared.opening.done() else shared.opening
        await asyncio.wrap_future(change)


def _add(engine: Engine, tools: list[Tool]) -> None:
    try:
        EngineHandle.of(engine).add_tools(tools)
    except Misuse as error:  # of two tools with one name, or of one that this ledger makes unsafe
        raise WorkflowError._from(error) from None


def _forget_all() -> None:
    global _lock
    _lock = threading.Lock()
    _open.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_all)
