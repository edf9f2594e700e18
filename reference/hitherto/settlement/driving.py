"""Doing a transaction's releases, look-ups and undos, for as long as the core gives them."""

import asyncio
import contextlib
import contextvars
import functools
import threading
import time
from collections.abc import Callable

from hitherto.settlement import interrupts, verdicts, waiting
from hitherto.settlement.calls import Call
from hitherto.settlement.definitions import Definition
from hitherto.settlement.hub import Hub
from hitherto.settlement.live import Effect, Job, Live
from hitherto.settlement.paces import Blocking, Looping, Pace, Work, complete, running_loop
from hitherto_spec.errors import HithertoError
from hitherto_spec.settlement import messages as m

_LONGEST_BACKOFF = 30.0
_FIRST_LOOK, _RAREST_LOOK = 1 / 256, 1 / 4


async def drive(
    hub: Hub, live: Live, pace: Pace, enough: Callable[[], object] | None = None
) -> None:
    """Returns when it has settled or stuck, when `enough` holds, or when a call will not return."""

    def ready() -> object:
        # A chore that another attendant has taken is progress too.
        moved = live.end or live.chore or live.chores_given != seen
        return moved or (enough is not None and enough())

    with hub.lock:
        live.attended += 1
    try:
        while True:
            with hub.lock:
                if live.end or (enough is not None and live.landed >= live.sent and enough()):
                    return
                hub.check(live)
                chore, live.chore = live.chore, None
                undecided, seen = live.undecided, live.chores_given
            if chore is not None:
                await _perform(hub, live, chore, pace)
            try:
                if pace.interrupt is not None and undecided:
                    with hub.lock:
                        hub.abort(live, "cancelled")
                    await waiting.landed(hub, live, pace)
                elif chore is not None:
                    continue
                elif undecided:
                    await waiting.pause_undecided(hub, live, pace, live.alarms, ready)
                else:
                    limit = live.clock() + _patience(hub, live)
                    if not await waiting.pause(hub, live, pace, live.alarms, ready, limit):
                        live.abandoned = True
                        return
            except BaseException as error:
                pace.defer(error)
    except BaseException:
        live.abandoned = True
        raise
    finally:
        with hub.lock:
            live.attended -= 1
            news = None
            if verdicts.needs_telling(live) and not live.warned:
                live.warned = True
                if type(live.end) is m.Stick or live.abandoned:
                    news = verdicts.verdict(hub.ledger, live, None)
            hub.see_attended(live)
        if isinstance(news, HithertoError):
            verdicts.warn_of(news)


async def clearance(hub: Hub, live: Live, effect: Effect, pace: Pace) -> None:
    """Returns when the job that `effect` was given may start."""
    while hub.remote or hub.failure is not None:
        await waiting.landed(hub, live, pace)
        with hub.lock:
            hub.check(live)
            if hub.permits(live, effect):
                return


def _patience(hub: Hub, live: Live) -> float:
    """How long to wait for one call. Another attendant must have time to end its own."""
    if live.attended == 1:
        return hub.timeout
    return 2 * hub.timeout + _backoff(hub, max((e.setbacks for e in live.effects), default=0))


def _backoff(hub: Hub, setbacks: int) -> float:
    return min(hub.backoff * 2.0 ** min(setbacks - 1, 40), _LONGEST_BACKOFF)


async def back_off(hub: Hub, effect: Effect, pace: Pace) -> None:
    if hub.backoff:
        await pace.sleep(_backoff(hub, effect.setbacks))


async def outwait_calls(hub: Hub, pace: Pace) -> None:
    """A stopped engine's call must not land after the next engine has repeated or undone it."""
    blocked = running_loop() if pace.loop is None else None
    with hub.lock:
        lives = [live for live in hub.lives.values() if live.loop is None or live.loop != blocked]
    waited = 0.0
    while waited <= hub.timeout and any(e.running for live in lives for e in live.effects):
        pause = min(waited + _FIRST_LOOK, _RAREST_LOOK)
        try:
            await pace.sleep(pause)
            waited += pause
        except BaseException as error:
            pace.defer(error)


def release_after_calls(hub: Hub) -> bool:
    """If a call is still in flight, closes the engine, and keeps the ledger from the next one."""

    def in_flight() -> bool:
        with hub.lock:
            return any(effect.running for live in hub.lives.values() for effect in live.effects)

    def wait() -> None:
        while in_flight():
            time.sleep(_FIRST_LOOK)
        hub.release()

    with hub.lock:
        hub.shut()  # first, so that no call starts after the look
    if waits := in_flight():
        threading.Thread(target=wait, name="hitherto-closing", daemon=True).start()
    return waits


async def _perform(hub: Hub, live: Live, job: Job, pace: Pace) -> None:
    effect = live.effects[job.number - 1]
    outcome: m.Outcome = "not tried"
    error: BaseException | None = None
    try:
        if (tool := effect.tool) is None:
            raise LookupError(
                f"the engine's `{effect.name}` is not the tool that was called: {effect.unfit}"
                if effect.unfit
                else f"the engine has no {effect.request.kind} tool `{effect.name}`"
            )
        work, call = _prepare(hub, tool, effect, job)
    except Exception as problem:
        error = problem
    else:
        try:
            if effect.setbacks:
                await back_off(hub, effect, pace)
            effect.running = True  # before the check, so that whoever closes the engine sees it
            await clearance(hub, live, effect, pace)
        except BaseException as interruption:
            effect.running, effect.setbacks = False, 0
            live.chore = None if live.lost else job
            pace.defer(interruption)
            return
        try:
            value, error = await pace.see_through(work, call, hub.timeout)
        finally:
            effect.running = False
        outcome = "unknown"
        if type(job) is not m.LookUp:
            outcome = tool.outcome_of(error)
            if error is None and type(job) is m.Run:
                effect.returned, effect.result = True, value
        elif type(value) is bool:
            outcome = "done" if value else "not done"
        elif error is None:
            error = TypeError(f"the look-up returned {type(value).__name__}, not True or False")
    note_ending(effect, outcome, error)
    with hub.lock:
        hub.report(live, effect, outcome)
    if isinstance(error, KeyboardInterrupt | SystemExit):
        pace.defer(error)


def note_ending(effect: Effect, outcome: m.Outcome, error: BaseException | None) -> None:
    effect.setbacks = 0 if outcome == "done" else effect.setbacks + 1
    if error is not None:
        effect.error, effect.error_text = error, verdicts.describe(error)


def _prepare(hub: Hub, tool: Definition, effect: Effect, job: Job) -> tuple[Work, Call]:
    call = effect.as_call(tool, hub.ledger.id)
    if type(job) is m.Run:
        return functools.partial(tool.invoke, call.args), call
    hook = tool.contract.lookup if type(job) is m.LookUp else tool.contract.undo
    assert hook is not None
    if type(job) is m.LookUp:
        return functools.partial(hook, call), call
    own = Call(call.tool, call.args, f"{call.key}-undo", call.attempt, call.result, call.before)
    return functools.partial(hook, call), own


def adopt(hub: Hub, live: Live) -> None:
    """Has a new task or thread do the chores of a transaction whose owner is away."""

    @interrupts.shielded
    async def attend(pace: Pace) -> None:
        with hub.lock:
            live.attended -= 1  # the hub counted it in advance
        try:
            await drive(hub, live, pace, lambda: live.chore is None)
        except HithertoError as error:
            verdicts.warn_of(error)

    def start_task() -> None:
        task = asyncio.create_task(attend(Looping()))
        hub.tasks.add(task)
        task.add_done_callback(hub.tasks.discard)

    if live.loop is not None and live.loop.is_running():
        with contextlib.suppress(RuntimeError):  # it has closed this very moment
            live.loop.call_soon_threadsafe(start_task, context=contextvars.Context())
            return
    with contextlib.suppress(RuntimeError):  # the interpreter is exiting: recovery will do it
        threading.Thread(target=lambda: complete(attend(Blocking())), daemon=True).start()
