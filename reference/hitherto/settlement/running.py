"""Running a function as a transaction, again if need be, and at most once for a key."""

import functools
import inspect
import json
from collections.abc import Callable
from typing import Any

from hitherto.settlement import frames, interrupts, verdicts, waiting
from hitherto.settlement.calls import Queued
from hitherto.settlement.errors import Aborted, Misuse
from hitherto.settlement.frames import Frame
from hitherto.settlement.hub import Hub
from hitherto.settlement.paces import Ending, Pace
from hitherto.settlement.transactions import Transaction
from hitherto.values import data
from hitherto_spec.errors import BadValue
from hitherto_spec.settlement import messages as m

_EVERYTHING = ((),)
_TAKEN = ("duplicate", "blocked")  # the reasons that a run with the same key can cause


async def call_body(function: Callable[[], Any], pace: Pace, instead: str) -> Ending:
    try:
        if interrupts.pending is not None:
            interrupts.check()
        value = interrupts.call_user(function)
        if inspect.isawaitable(value):
            if pace.loop is None:
                if inspect.iscoroutine(value):
                    value.close()
                raise Misuse("the function gave an awaitable", hint=f"use `await {instead}`")
            value = await interrupts.await_user(value)
    except GeneratorExit:
        raise
    except BaseException as error:
        return None, error
    return value, None


@interrupts.shielded
async def run(
    hub: Hub,
    function: Callable[[], Any],
    begin: m.Begin,
    timeout: float | None,
    attempts: int,
    pace: Pace,
) -> Ending:
    shielded = interrupts.shield()
    try:
        ending = await _attempts(hub, function, begin, timeout, attempts, pace)
    finally:
        if shielded:
            interrupts.unshield()
    if interrupts.pending is not None:
        interrupts.check()
    return ending


async def _attempts(
    hub: Hub,
    function: Callable[[], Any],
    begin: m.Begin,
    timeout: float | None,
    attempts: int,
    pace: Pace,
) -> Ending:
    key = begin.key
    earlier = functools.partial(_earlier_ending, hub, key or "")
    if key is not None and frames.enclosing() is None:
        frames.refuse_inside_tool("a transaction was begun")
        if ending := await waiting.query(hub, pace, earlier, timeout):
            return ending
    for attempt in range(1, attempts + 1):
        transaction = Transaction(hub, begin, timeout)
        value, error = None, await transaction._enter(pace)
        frame = transaction._entered()
        if error is None:
            value, error = await call_body(function, pace, "engine.arun(...)")
            if error is None and key is not None:
                value, error = _bind(frame, value)
            error = await transaction._exit(pace, error)
        if key is not None and isinstance(error, Aborted) and _reason(frame) in _TAKEN:
            return await waiting.query(hub, pace, earlier, timeout) or (None, error)
        if (again := next_attempt(begin, frame, error, attempts - attempt, pace)) is None:
            break
        begin = again
    return value, error


def next_attempt(
    begin: m.Begin, frame: Frame, error: BaseException | None, left: int, pace: Pace
) -> m.Begin | None:
    """How to begin again, if that may cure `error`, and any attempts are `left`."""
    if not left or error is None or interrupts.is_interruption(error):
        return None
    if (reason := _reason(frame)) is None:
        return None
    on_a_loop = pace.loop is not None
    if reason not in ("stale", "late") and not (frame.live.would_block and on_a_loop):
        return None
    # On a loop, waiting at the start spares plain tools a wait that would block it.
    return _widened(begin, frame, last=left == 1, wait=on_a_loop)


def _reason(frame: Frame) -> str | None:
    """None unless it is a root that has settled. A commit has no reason, which gives ""."""
    end = frame.live.end
    return (end.reason or "") if frame.parent is None and isinstance(end, m.Settle) else None


def _bind(frame: Frame, value: object) -> Ending:
    try:
        frame.live.result = data.as_json(value)
    except BadValue as problem:
        hint = problem.hint
        if isinstance(value, Queued):
            hint = "a queued call has no result until after the commit: return something else"
        return None, Misuse(f"the result of a keyed run: {problem.message}", hint=hint)
    return json.loads(frame.live.result), None


def _earlier_ending(hub: Hub, key: str) -> Ending | None:
    """How the run with this key has ended, if it has committed or is stuck.

    To learn that by beginning a transaction would add a row each time, and so prune real history.
    """
    if not hub.stuck and hub.ledger.result_of(key) is None:
        return None
    hub.refresh()
    if (live := hub.stuck_with(key)) is not None:
        return None, verdicts.stuck(hub.ledger, live)
    text = hub.settled_result(key)
    return None if text is None else (json.loads(text), None)


def _widened(begin: m.Begin, frame: Frame, *, last: bool, wait: bool) -> m.Begin:
    if last:
        return m.Begin((), _EVERYTHING, begin.key, wait)
    reads, writes = dict.fromkeys(begin.reads), dict.fromkeys(begin.writes)
    requests = [effect.request for effect in frame.live.effects] + list(frame.live.refused)
    for request in requests:
        (reads if request.kind == "read" else writes).update(dict.fromkeys(request.scopes))
    return m.Begin(tuple(reads), tuple(writes), begin.key, wait)
