"""Waiting for the hub to hand something out, never past a limit.

On PostgreSQL a command takes effect some time after the hub has taken it. So every wait first
waits for the transaction's commands to land.
"""

import threading
from collections.abc import Callable
from typing import TypeVar

from hitherto.settlement import verdicts
from hitherto.settlement.hub import Hub, Query
from hitherto.settlement.live import Alarms, Live
from hitherto.settlement.paces import Pace, running_loop

T = TypeVar("T")

WOULD_BLOCK = (
    "a plain call would block the event loop that the transaction it waits for needs; use async "
    "tools and `async with`, or `engine.arun`, or declare the scopes with `wait=True`"
)
# The server always has this many seconds for a round trip, even past a transaction's deadline.
_GRACE = 1.0


async def pause(
    hub: Hub, live: Live, pace: Pace, alarms: Alarms, ready: Callable[[], object], limit: float
) -> bool:
    """Whether `ready` came to hold. It is asked under the lock, and may act there."""
    while True:
        if live.landed < live.sent:
            await landed(hub, live, pace)
        with hub.lock:
            if ready():
                return True
            hub.check(live)
            if hub.stuck and hub.abort_if_blocked(live, live.tx.footprint):
                continue
            left = limit - live.clock()
            if left <= 0 or (pace.loop is None and _holds_up_the_loop(hub, live)):
                return False
            ring, wait = pace.waiter()
            alarms.append(ring)
        await wait(left)


async def pause_undecided(
    hub: Hub, live: Live, pace: Pace, alarms: Alarms, ready: Callable[[], object]
) -> None:
    """Aborts the transaction if `ready` cannot be waited for."""
    if not await pause(hub, live, pace, alarms, ready, live.deadline):
        with hub.lock:
            if not ready():
                give_up(hub, live)
        await landed(hub, live, pace)


def give_up(hub: Hub, live: Live) -> None:
    if live.clock() >= live.deadline:
        hub.expire(live)
    elif live.undecided:
        live.would_block = True
        hub.abort(live, "refused", WOULD_BLOCK)


async def landed(hub: Hub, live: Live, pace: Pace) -> None:
    """Returns when its commands have taken effect. Raises if the server stays silent."""
    while hub.remote:
        with hub.lock:  # the counts also meet midway, when one lands and the next is not yet sent
            if live.landed == live.sent:
                return
            hub.check(live)
            silence = hub.silence()
            left = max(_GRACE - silence, _patience(hub, live, pace, silence))
            if left <= 0:
                live.would_block = live.clock() < live.deadline and _blocks_own_loop(live, pace)
                hub.forsake(live)
                raise verdicts.unanswered(hub.ledger, live, silence)
            ring, wait = pace.waiter()
            live.alarms.append(ring)
        await wait(left)


def _patience(hub: Hub, live: Live, pace: Pace, silence: float) -> float:
    """How much longer the server is worth waiting for."""
    if live.tx.committed:
        return hub.timeout - silence
    leaving = live.abort_reason in ("cancelled", "closed") or _blocks_own_loop(live, pace)
    if leaving and not live.may_commit:
        return 0
    return live.deadline - live.clock()


def _blocks_own_loop(live: Live, pace: Pace) -> bool:
    return pace.loop is None and live.loop is not None and live.loop is running_loop()


async def query(
    hub: Hub,
    pace: Pace,
    look: Callable[[], T],
    timeout: float | None = None,
    *,
    afresh: bool = False,
) -> T:
    """Runs `look` where it can use the ledger, and nothing changes meanwhile.

    With `afresh`, the hub first learns what other processes have done.
    """

    def refreshed() -> T:
        hub.refresh()
        return look()

    with hub.lock:
        hub.check()
        asked = hub.ask(refreshed if afresh else look)
    return asked.outcome() if asked.done else await answer(hub, pace, asked, timeout)


async def answer(hub: Hub, pace: Pace, asked: Query[T], timeout: float | None = None) -> T:
    while True:
        with hub.lock:
            if asked.done:
                return asked.outcome()
            silence = hub.silence()
            if (left := max(timeout or hub.timeout, _GRACE) - silence) <= 0:
                asked.withdrawn = True
                raise verdicts.silent(hub.ledger, silence)
            ring, wait = pace.waiter()
            asked.alarms.append(ring)
        await wait(left)


def _holds_up_the_loop(hub: Hub, live: Live) -> bool:
    """Whether what `live` waits for may need the event loop that this thread is running."""
    if running_loop() is None:
        return False
    here = threading.get_ident()
    task_attends = live.loop is not None and live.attended > 1
    if live.thread == here and (live.wants_turn or live.awaiting or task_attends):
        return True
    for other in hub.lives.values():
        if other.epoch >= live.epoch:
            break
        if other.end is None and (other.thread == here or other.loop is running_loop()):
            return live.undecided
    return False
