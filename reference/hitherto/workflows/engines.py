"""One engine for all the runs that name a ledger, so that their transactions see each other."""

import asyncio
import contextlib
import os
import threading
from collections.abc import AsyncIterator, Mapping
from concurrent.futures import Future

from hitherto.settlement.embedding import (
    Engine,
    EngineHandle,
    Tool,
    ToolDefinition,
)
from hitherto.settlement.errors import Misuse
from hitherto.workflows.errors import WorkflowError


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
