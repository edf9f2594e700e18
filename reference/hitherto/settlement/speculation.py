"""Trying several plans at once, and committing one."""

import asyncio
import contextvars
import threading
from collections.abc import Callable, Sequence
from typing import Any

from hitherto.settlement import ending, frames, interrupts, verdicts, waiting
from hitherto.settlement.errors import Misuse, Stuck
from hitherto.settlement.frames import Frame
from hitherto.settlement.hub import Hub
from hitherto.settlement.live import Live
from hitherto.settlement.paces import Blocking, Ending, Looping, Pace, complete
from hitherto.settlement.running import call_body
from hitherto_spec.settlement import messages as m


class Branch:
    value: Any = None
    error: BaseException | None = None
    returned = False  # its plan has ended, and if that failed, has been undone

    def __init__(self, frame: Frame, plan: Callable[[], Any]) -> None:
        self.frame = frame
        self.plan = plan

    @interrupts.shielded
    async def explore(self, pace: Pace) -> None:
        frames.current.set(self.frame)
        self.frame.live.thread = threading.get_ident()
        self.value, self.error = await call_body(self.plan, pace, "engine.aspeculate(...)")
        try:
            ending.seal(self.frame, self.error, hold=True)
            try:
                await waiting.landed(self.frame.hub, self.frame.live, pace)
            except asyncio.CancelledError:  # by the group, which will settle this branch
                return
            if self.error is not None or not self.survives:
                outcome = await ending.settle(self.frame, pace, self.error)
                if not isinstance(outcome, asyncio.CancelledError | Stuck):  # these may pass
                    self.error = outcome
            else:
                self.leave_alone(True)  # if it goes stale, a sibling may wait for its undos
        except Exception as failure:  # of the ledger, which settling the group will raise
            self.error = failure
        self.returned = True

    def leave_alone(self, alone: bool) -> None:
        hub, live = self.frame.hub, self.frame.live
        with hub.lock:
            live.abandoned = alone
            hub.see_attended(live)
            if not alone and live.loop is None:
                hub.watchdog.call_by(live.deadline)

    @property
    def survives(self) -> bool:
        return self.frame.live.tx.phase == "sealed" and not self.frame.live.abort_reason


async def speculate(
    hub: Hub,
    plans: Sequence[Callable[[], Any]],
    choose: Callable[[list[Any]], Any],
    timeout: float,
    pace: Pace,
) -> Ending:
    frames.refuse_inside_tool("speculation was begun")
    if (outer := frames.enclosing()) is not None:
        frames.refuse_suspended(outer, "speculation was begun", from_anywhere=True)
        raise Misuse("speculating inside a transaction is refused", hint="use savepoints there")
    if not plans or not all(map(callable, plans)):
        raise Misuse("speculation takes a list of one or more functions")
    cancellations = 0 if pace.loop is None else await interrupts.heed_cancellation()
    with hub.lock:
        lives = hub.begin(m.Speculate(len(plans)), timeout, pace.loop)
    branches = [Branch(Frame(hub, live, None), p) for live, p in zip(lives, plans, strict=True)]
    winner, error = None, None
    try:
        for live in lives:
            live.cancellations = cancellations
            await waiting.landed(hub, live, pace)
        await (_in_tasks if pace.loop else _in_threads)(branches)
        winner = await _pick(hub, branches, choose, pace)
    except BaseException as interruption:
        error = interruption
    return await _conclude(hub, branches, winner, error, pace)


async def _in_threads(branches: list[Branch]) -> None:
    def explore(branch: Branch) -> None:
        complete(branch.explore(Blocking()))

    threads = [
        threading.Thread(target=contextvars.copy_context().run, args=(explore, b), daemon=True)
        for b in branches
    ]
    for thread in threads:
        thread.start()
    for thread in threads:
        _join(thread, branches[0].frame.live)


@interrupts.interruptible
def _join(thread: threading.Thread, live: Live) -> None:
    interrupts.check()
    thread.join(min(max(live.deadline - live.clock(), 0), threading.TIMEOUT_MAX))


async def _in_tasks(branches: list[Branch]) -> None:
    hub, live = branches[0].frame.hub, branches[0].frame.live
    tasks = [asyncio.create_task(branch.explore(Looping())) for branch in branches]
    hub.tasks.update(tasks)
    try:
        await asyncio.wait(tasks, timeout=live.deadline - live.clock())
    finally:
        if live.clock() >= live.deadline:
            for branch in branches:
                hub.expire_later(branch.frame.live)
        for task in tasks:
            task.cancel()
            task.add_done_callback(hub.tasks.discard)


async def _pick(
    hub: Hub, branches: list[Branch], choose: Callable[[list[Any]], Any], pace: Pace
) -> Branch | None:
    if not all(branch.returned for branch in branches):
        with hub.lock:
            for branch in branches:
                hub.expire(branch.frame.live)
    survivors = [branch for branch in branches if branch.survives]
    if not survivors:
        return None
    for branch in survivors:
        branch.leave_alone(False)
    results = [branch.value for branch in survivors]
    index, error = await call_body(lambda: choose(results), pace, "engine.aspeculate(...)")
    if error is not None:
        raise error
    if type(index) is not int or not 0 <= index < len(survivors):
        raise Misuse(f"`choose` must return an index into the {len(survivors)} results it is given")
    winner = survivors[index]
    with hub.lock:
        if winner.survives:
            hub.step(m.Pick(winner.frame.live.epoch))
    return winner


async def _conclude(
    hub: Hub,
    branches: list[Branch],
    winner: Branch | None,
    error: BaseException | None,
    pace: Pace,
) -> Ending:
    """The winner may commit only when every other branch is gone without a trace."""
    losers = [branch for branch in branches if branch is not winner]
    with hub.lock:
        for loser in losers:
            if error is None:
                hub.abort(loser.frame.live, "lost")
            else:
                hub.cancel(loser.frame.live)
    # Latest first, as the calls of one transaction are undone.
    outcomes = [await ending.settle(b.frame, pace, _ordinary(b.error)) for b in reversed(losers)]
    stuck = next((outcome for outcome in outcomes if isinstance(outcome, Stuck)), None)
    if hub.failure is not None and any(loser.frame.live.end is None for loser in losers):
        # No branch's own ending is the whole story while another is not undone.
        if interrupt := pace.interrupt or (None if isinstance(error, Exception) else error):
            return None, interrupt
        hub.check()
    if winner is not None:
        if stuck is not None:
            with hub.lock:
                hub.abort(winner.frame.live, "refused", "a losing branch is stuck")
        outcome = await ending.settle(winner.frame, pace, None)
        return winner.value, pace.interrupt or stuck or outcome
    if error is not None and not isinstance(error, Exception):
        return None, error
    fallback = outcomes[-1] or verdicts.aborted(losers[0].frame.live)
    return None, pace.interrupt or stuck or error or fallback


def _ordinary(error: BaseException | None) -> BaseException | None:
    """A branch that was cancelled at the deadline has timed out; its caller was not cancelled."""
    return None if isinstance(error, asyncio.CancelledError) else error
