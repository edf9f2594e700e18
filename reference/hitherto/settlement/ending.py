"""What happens when a block ends: a root is settled, and a savepoint is kept or rolled back."""

import asyncio

from hitherto.settlement import frames, interrupts, verdicts
from hitherto.settlement.driving import drive
from hitherto.settlement.errors import Aborted, Declined, Misuse
from hitherto.settlement.frames import Frame
from hitherto.settlement.live import Live, ring
from hitherto.settlement.paces import Pace
from hitherto_spec.errors import HithertoError
from hitherto_spec.settlement import messages as m


def seal(frame: Frame, error: BaseException | None, *, hold: bool = False) -> None:
    """Tells the core how the root's block ended. With `hold`, it stops short of the gates."""
    hub, live = frame.hub, frame.live
    with hub.lock:
        live.gated = hold or bool(frame.gates)
        if live.offering and not interrupts.is_interruption(error):
            live.backlog.append(lambda: _seal(frame, error))  # after the calls that came before
        else:
            _seal(frame, error)


def _seal(frame: Frame, error: BaseException | None) -> None:
    hub, live = frame.hub, frame.live
    frame.over = True
    if hub.failure is not None:
        return
    if interrupts.is_interruption(error):
        hub.cancel(live)
    elif live.clock() >= live.deadline:
        hub.expire(live)
    elif live.tx.phase != "open" or live.abort_reason:
        pass
    elif error is not None:
        hub.step(m.Fail(live.epoch, "raised"))
    elif problem := frame.loose_end():
        frame.refuse(problem)
    else:
        live.may_commit = not live.gated
        hub.step(m.Seal(live.epoch, bool(live.gated)))
    if live.alarms:
        ring(live.alarms)


async def settle(frame: Frame, pace: Pace, error: BaseException | None) -> BaseException | None:
    """Sees a sealed, failing or aborting root to its end, and gives what should be raised."""
    hub, live = frame.hub, frame.live
    try:
        if live.gated:
            await drive(hub, live, pace, lambda: live.asked)
            if live.tx.phase == "sealed":
                error = await _ask_gates(frame, pace)
        await drive(hub, live, pace)
    except HithertoError as failure:
        return _with_interruption(live, pace, _unless_interrupted(error, failure))
    finally:
        if live.timer is not None:
            live.timer.cancel()
    if live.end is None and live.would_block and pace.loop is None:
        # The rest is done when the loop runs again.
        return _with_interruption(live, pace, verdicts.aborted(live))
    if error is None and frame.doom is not None and live.tx.reason == "refused":
        error = frame.doom
    return _with_interruption(live, pace, verdicts.verdict(hub.ledger, live, error))


def _with_interruption(
    live: Live, pace: Pace, outcome: BaseException | None
) -> BaseException | None:
    """One that came after the decision must neither look like an abort nor be lost."""
    if pace.interrupt is None and interrupts.pending is None:
        return outcome
    interrupt = pace.interrupt = pace.interrupt or interrupts.take()
    if interrupt is None or not (live.perhaps_committed or live.tx.reason == "declined"):
        return interrupt or outcome
    cancelled = isinstance(interrupt, asyncio.CancelledError) and pace.loop is not None
    if cancelled and interrupts.postpone_cancellation(live.cancellations, live.ctrl_c_count):
        pace.interrupt = None
        return outcome
    if isinstance(outcome, Declined):
        verdicts.warn_of(outcome)  # the caller will not hear of it
    said = outcome.message if isinstance(outcome, HithertoError) else ""
    interrupt.add_note(said or f"transaction {live.epoch} had committed, and was finished first")
    return interrupt


async def _ask_gates(frame: Frame, pace: Pace) -> BaseException | None:
    hub, live = frame.hub, frame.live
    error: BaseException | None = None
    vetoed = ""
    outer = frames.current.get()
    frames.current.set(frame)  # so that a tool called by a gate is a call after the seal
    for gate in frame.gates:
        if live.tx.phase != "sealed":
            break
        answer, error = await pace.attempt(gate, None, live.deadline - live.clock())
        if error is None and type(answer) is not bool:
            error = Misuse(f"a gate returned {type(answer).__name__}, not True or False")
        if error is None and not answer:
            vetoed = f"the gate `{getattr(gate, '__name__', type(gate).__name__)}` said no"
        if error is not None or vetoed:
            break
    frames.current.set(outer)
    with hub.lock:
        pace.interrupt = pace.interrupt or interrupts.take()
        if pace.interrupt or interrupts.is_interruption(error):
            hub.cancel(live)
        elif live.clock() >= live.deadline:
            hub.expire(live)
            if isinstance(error, TimeoutError):  # the deadline's, which is no error of the gate's
                live.cause, error = live.cause or error, None
        elif live.tx.phase != "sealed" or live.abort_reason:
            pass
        elif isinstance(error, Aborted) and (error.reason, error.epoch) == ("stale", 0):
            error.epoch = live.epoch  # the gate has seen a writer outside the engine
            hub.step(m.Fail(live.epoch, "stale"))
        elif error is not None or vetoed:
            live.detail = vetoed
            hub.step(m.Fail(live.epoch, "vetoed" if vetoed else "raised"))
        else:
            live.may_commit = True
            hub.step(m.Approve(live.epoch))
    return error


async def leave(frame: Frame, pace: Pace, error: BaseException | None) -> BaseException | None:
    """Ends a savepoint, and gives what should be raised."""
    hub, live, parent = frame.hub, frame.live, frame.parent
    assert parent is not None
    try:
        with hub.lock:
            frame.over = True
            error = error or _own_fault(frame)
            frame.failed = error is not None
            # If a block around it has ended, that has dealt with its calls.
            orphan = any(outer.over for outer in parent.lineage())
            if error is None:
                parent.gates += frame.gates
            elif frame.first is not None and live.tx.phase == "open" and not orphan:
                hub.step(m.RollBack(live.epoch, frame.first))
        if error is not None and frame.first is not None:
            await drive(hub, live, pace, lambda: not live.tx.rolling or live.tx.reason is not None)
    except HithertoError as failure:
        return pace.interrupt or _unless_interrupted(error, failure)
    finally:
        with hub.lock:
            if live.holder is not None and frame in live.holder.lineage():
                live.holder = parent if parent.parent is not None else None
                ring(live.alarms)
    if isinstance(live.end, m.Stick):
        return pace.interrupt or verdicts.verdict(hub.ledger, live, error)
    doomed = verdicts.aborted(live) if live.reason is not None else None
    return pace.interrupt or error or doomed


def _own_fault(frame: Frame) -> BaseException | None:
    if problem := frame.loose_end():
        frame.refuse(problem)
    if frame.deadline is not None and frame.live.clock() >= frame.deadline:
        late = verdicts.aborted(frame.live, "timed out")
        late.message = f"a savepoint of {late.message}"
        return frame.doom or late
    return frame.doom


def _unless_interrupted(error: BaseException | None, failure: HithertoError) -> BaseException:
    stands = error is not None and (
        type(error) is type(failure) or interrupts.is_interruption(error)
    )
    return error if error is not None and stands else failure
