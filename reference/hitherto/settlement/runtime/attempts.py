"""Running a function as a transaction: again if it lost a race, and at most once for a key."""

import inspect
import json
from collections.abc import Callable
from typing import Any

from hitherto.settlement.errors import Aborted, Misuse
from hitherto.settlement.runtime import abort_reasons, completion, drivers
from hitherto.settlement.runtime.context import Queued, TransactionContext
from hitherto.settlement.runtime.drivers import (
    IODriver,
    Result,
    is_interruption,
)
from hitherto.settlement.runtime.manager import TransactionManager
from hitherto.settlement.runtime.transactions import (
    BlockContext,
    Raised,
    Transaction,
    enclosing,
    refuse_inside_tool,
)
from hitherto.settlement.runtime.turns import Run
from hitherto.values import data
from hitherto_spec.errors import BadValue
from hitherto_spec.settlement import messages as m

_EVERYTHING = ((),)
_KEY_IS_TAKEN = ("duplicate", "blocked")  # the reasons that a run with the same key can cause


@drivers.shielded
async def run_attempts(
    manager: TransactionManager,
    function: Callable[[], Any],
    begin: m.Begin,
    timeout: float | None,
    attempts: int,
    driver: IODriver,
    guarded: Run | None = None,
) -> Result:
    shielded = drivers.shield()
    try:
        result = await _until_done(manager, function, begin, timeout, attempts, driver, guarded)
    finally:
        if shielded:
            drivers.unshield()
    if drivers.pending_interrupt is not None:
        drivers.raise_interrupt()
    return result


async def _until_done(
    manager: TransactionManager,
    function: Callable[[], Any],
    begin: m.Begin,
    timeout: float | None,
    attempts: int,
    driver: IODriver,
    guarded: Run | None,
) -> Result:
    key = begin.key
    if key is not None and enclosing() is None:
        refuse_inside_tool("a transaction was begun")
        if earlier := await _earlier_result(manager, key, timeout, driver):
            return earlier
    for attempt in range(1, attempts + 1):
        transaction = Transaction(manager, begin, timeout, guarded)
        value, error = None, await transaction._enter(driver)
        block = transaction._entered()
        if error is None:
            value, error = await call_body(function, driver, "engine.arun(...)")
            if error is None and key is not None:
                value, error = _bind(block.ctx, value)
            error = await transaction._exit(driver, error)
        if error is None:
            break
        if key is not None and isinstance(error, Aborted) and _reason(block) in _KEY_IS_TAKEN:
            return await _earlier_result(manager, key, timeout, driver) or (None, error)
        if (again := next_attempt(begin, block, error, attempts - attempt, driver)) is None:
            break
        begin, guarded = again, block.run_again()
    return value, error


async def call_body(function: Callable[[], Any], driver: IODriver, instead: str) -> Result:
    try:
        if drivers.pending_interrupt is not None:
            drivers.raise_interrupt()
        value = drivers.call_user(function)
        if inspect.isawaitable(value):
            if driver.loop is None:
                if inspect.iscoroutine(value):
                    value.close()
                raise Misuse("the function gave an awaitable", hint=f"use `await {instead}`")
            value = await drivers.await_user(value)
    except GeneratorExit:
        raise
    except BaseException as error:
        return None, error
    return value, None


def next_attempt(
    begin: m.Begin, block: BlockContext, error: Raised, left: int, driver: IODriver
) -> m.Begin | None:
    """How to begin again, if that may cure `error`, and any attempts are `left` (S35)."""
    if not left or error is None or is_interruption(error) or (reason := _reason(block)) is None:
        return None
    # On a loop, waiting at the start spares plain tools a wait that would block it.
    wait = driver.loop is not None
    if reason not in ("stale", "late") and not (block.ctx.would_block and wait):
        return None
    if left == 1:
        return m.Begin((), _EVERYTHING, begin.key, wait)
    reads, writes = dict.fromkeys(begin.reads), dict.fromkeys(begin.writes)
    for request in (*(call.request for call in block.ctx.calls), *block.ctx.refused):
        (reads if request.kind == "read" else writes).update(dict.fromkeys(request.scopes))
    return m.Begin(tuple(reads), tuple(writes), begin.key, wait)


def _reason(block: BlockContext) -> str | None:
    """None unless it is a root that has settled. A commit has no reason, which gives ""."""
    end = block.ctx.end
    return (end.reason or "") if block.parent is None and isinstance(end, m.Settle) else None


def _bind(ctx: TransactionContext, value: object) -> Result:
    """The first run gives its result in the form that later ones will."""
    try:
        ctx.bind(text := data.as_json(value))
    except BadValue as problem:
        hint = problem.hint
        if isinstance(value, Queued):
            hint = "a queued call has no result until after the commit: return something else"
        return None, Misuse(f"the result of a keyed run: {problem.message}", hint=hint)
    return json.loads(text), None


async def _earlier_result(
    manager: TransactionManager, key: str, timeout: float | None, driver: IODriver
) -> Result | None:
    """How the run with this key has ended, if it has committed or is stuck.

    To learn that by beginning a transaction would add a row each time, and so prune real history.
    """

    def look() -> Result | None:
        if not manager.stuck and manager.ledger.result_of(key) is None:
            return None
        manager.refresh()
        if (ctx := manager.stuck.with_key(key)) is not None:
            return None, abort_reasons.stuck(manager.ledger, ctx)
        text = manager.settled_result(key)
        return None if text is None else (json.loads(text), None)

    return await completion.query(manager, driver, look, timeout)
