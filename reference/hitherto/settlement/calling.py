"""What happens when a tool is called."""

import functools
from collections.abc import Coroutine
from typing import Any

from hitherto.settlement import driving, frames, interrupts, scopes, verdicts, waiting
from hitherto.settlement.calls import Call, Queued
from hitherto.settlement.definitions import Definition
from hitherto.settlement.errors import Aborted, LedgerError, Misuse
from hitherto.settlement.frames import Frame
from hitherto.settlement.live import Effect
from hitherto.settlement.paces import Blocking, Ending, Looping, Pace, complete
from hitherto.values import data
from hitherto_spec.errors import BadValue, HithertoError
from hitherto_spec.settlement import messages as m

_OWN_WRITE = "give the read an `overlay=`, or make the call before the write"


@interrupts.shielded
def call_plain(tool: Definition, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    frame, effect, bound = _prepare(tool, args, kwargs)
    value, error = complete(_make(frame, tool, effect, bound, Blocking()))
    if interrupts.pending is not None:
        error = interrupts.take() or error
    if error is not None:
        raise error
    return value


def call_async(
    tool: Definition, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Coroutine[Any, Any, Any]:
    frame, effect, bound = _prepare(tool, args, kwargs)
    with frame.hub.lock:
        frame.unawaited += 1

    @interrupts.shielded
    async def call() -> Any:
        with frame.hub.lock:
            frame.unawaited -= 1
            frame.live.awaiting += 1
        try:
            value, error = await _make(frame, tool, effect, bound, Looping())
        finally:
            with frame.hub.lock:
                frame.live.awaiting -= 1
        if error is not None:
            raise error
        return value

    coroutine = call()
    coroutine.__qualname__ = tool.name  # type: ignore[attr-defined]
    return coroutine


def _frame_for(tool: Definition) -> Frame:
    """A framework or a thread pool may swallow the error, and the effect be lost in silence."""
    try:
        frames.refuse_inside_tool(f"`{tool.name}` was called")
        if (frame := frames.current.get()) is None:
            raise Misuse(
                f"`{tool.name}` was called outside a transaction",
                hint="call it within `with engine.transaction():`; "
                "a new thread needs `contextvars.copy_context().run` to be within one",
            )
        if frame.generator is not None or frame.parent is not None:
            frames.refuse_suspended(frame, f"`{tool.name}` was called", from_anywhere=False)
    except Misuse as error:
        verdicts.warn_of(error)
        raise
    return frame


def _prepare(
    tool: Definition, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[Frame, Effect, dict[str, Any]]:
    frame = _frame_for(tool)
    bound, omitted = tool.bind(args, kwargs)
    if tool.contract.kind == "read":
        request, bound = tool.read_request(frame.live.epoch, bound)
        return frame, Effect(tool.name, tool, request, {}, None), bound
    if frame.hub.tools.get(tool.name) is not tool:
        raise Misuse(
            f"`{tool.name}` is not among the engine's tools, so recovery could not settle it",
            hint="add it to `tools=`",
        )
    stored, typed = tool.freeze_arguments(bound, omitted)
    if typed is not None or omitted:
        bound = tool.copy_arguments(bound, stored, typed)
    effect = Effect(tool.name, tool, tool.request(frame.live.epoch, bound), stored, typed)
    effect.lacks_image = tool.contract.before is not None
    return frame, effect, bound


async def _make(
    frame: Frame, tool: Definition, effect: Effect, bound: dict[str, Any], pace: Pace
) -> Ending:
    hub, live = frame.hub, frame.live
    ending: Ending = (None, None)
    try:
        with hub.lock:
            _offer(frame, effect)
        if effect.reply is None and effect.job is None:
            await _await_number(frame, effect, pace)
        if not effect.number:
            hub.check(live)
            raise effect.refusal or _cut_off(frame, effect)
        if effect.reply == "queued":
            return Queued(effect), None
        shows: tuple[int, ...] = ()
        while effect.reply is None:
            if effect.job is None:
                await waiting.pause_undecided(
                    hub, live, pace, effect.alarms, lambda: effect.job or effect.reply
                )
            if effect.job is None:
                break
            shows = effect.job.shows
            if effect.setbacks:
                await driving.back_off(hub, effect, pace)
            ending = await _run(frame, tool, effect, bound, pace)
    except BaseException as error:
        if effect.offered and effect.reply is None:
            _withdraw(frame, effect)
        if isinstance(error, GeneratorExit):
            raise
        return None, pace.interrupt or error
    effect.setbacks = 0
    if effect.reply == "unknown" and live.tx.reason == "unknown" and live.cause is None:
        live.cause, live.detail = ending[1], f"{_named(effect)} may or may not have happened"
    if effect.reply == "refused":
        with hub.lock:
            return None, frame.refuse(f"{_named(effect)} would wait for a rival branch")
    if effect.reply == "dropped":
        return None, _cut_off(frame, effect)
    return _overlaid(frame, tool, bound, shows, ending) if shows else ending


async def _await_number(frame: Frame, effect: Effect, pace: Pace) -> None:
    """Returns when the call has been numbered or refused, or its transaction has aborted."""
    hub, live = frame.hub, frame.live
    await waiting.landed(hub, live, pace)
    while not (effect.offered or effect.refusal or live.reason):
        live.wants_turn += 1
        try:
            await waiting.pause_undecided(
                hub, live, pace, live.alarms, lambda: _offer(frame, effect)
            )
        finally:
            live.wants_turn -= 1
        await waiting.landed(hub, live, pace)


def _offer_in_turn(frame: Frame, effect: Effect) -> None:
    effect.offered = False
    try:
        _offer(frame, effect)
    except HithertoError as error:
        effect.refusal = error


def _offer(frame: Frame, effect: Effect) -> bool:
    """Gives the call to the core, or raises. False if it is another savepoint's turn."""
    hub, live, request = frame.hub, frame.live, effect.request
    if live.offering:
        effect.offered = True
        live.backlog.append(functools.partial(_offer_in_turn, frame, effect))
        return True
    if live.clock() >= live.deadline:
        hub.expire(live)
    if frame.parent is not None:
        _check_savepoints(frame, effect)
    if hub.stuck and not frame.over:
        hub.abort_if_blocked(live, [(scope, request.kind != "read") for scope in request.scopes])
    if live.tx.phase != "open" or frame.over or live.abort_reason:
        if live.tx.phase in ("open", "sealed", "waiting"):
            hub.abort(live, "refused", f"{_named(effect)} came after the block had ended")
        error = _cut_off(frame, effect)
        if live.tx.committed or (frame.over and live.end is not None):
            verdicts.warn_of(error)  # no block is left to fail
        raise error
    if live.holder is not None and not frame.has_turn():
        return False
    if frame.parent is not None:
        frame.take_turn()
    effect.stem = live.stem
    hub.submit(live, effect, functools.partial(_refuse, frame, effect))
    effect.offered = effect.refusal is None
    return True


def _refuse(frame: Frame, effect: Effect, refusal: m.Refusal) -> None:
    live, error = frame.live, None
    live.refused += (effect.request,)
    if refusal == "own write":
        error = frame.refuse(f"{_named(effect)} would miss a write that is queued", _OWN_WRITE)
    elif refusal == "sibling":
        error = frame.refuse(f"{_named(effect)} would see a rival branch's write")
    elif refusal == "late":
        live.detail = f"{_named(effect)} came after a later transaction had acted there"
        error = verdicts.aborted(live)
    effect.offered, effect.refusal = False, error or _cut_off(frame, effect)


def _check_savepoints(frame: Frame, effect: Effect) -> None:
    live = frame.live
    savepoints = [outer for outer in frame.lineage() if outer.parent is not None]
    for outer in savepoints:
        if outer.doom is not None:
            raise outer.doom
        if outer.failed:
            raise _cut_off(frame, effect)
    if any(outer.over for outer in savepoints):
        frame.hub.abort(live, "refused", f"{_named(effect)} came after its savepoint had ended")


def _cut_off(frame: Frame, effect: Effect) -> Aborted:
    """Why a call was not made."""
    live = frame.live
    if live.reason is not None:
        return verdicts.aborted(live)
    where = "the transaction had committed" if live.tx.committed else "its savepoint had failed"
    message = f"{_named(effect)} was refused: {where}"
    return Aborted(message, reason="refused", epoch=live.epoch)


def _named(effect: Effect) -> str:
    shown = ", ".join(scopes.show(scope) for scope in effect.request.scopes[:3])
    return f"`{effect.name}` on {shown}" if shown else f"`{effect.name}`"


async def _run(
    frame: Frame, tool: Definition, effect: Effect, bound: dict[str, Any], pace: Pace
) -> Ending:
    hub, live = frame.hub, frame.live
    writing = effect.request.kind != "read"
    value, error = (
        None,
        await _take_image(frame, tool, effect, pace) if effect.lacks_image else None,
    )
    outcome: m.Outcome = "not done"
    if error is None and interrupts.pending is not None:
        error = interrupts.take()
    if error is None and live.reason is not None:
        error = verdicts.aborted(live)
    if error is None:
        call = Call(tool.name, bound, effect.key(hub.ledger.id), effect.attempt)
        if effect.before is not None:
            call.before = data.thaw(effect.before, tool.before_type)
        work = functools.partial(tool.invoke, bound)
        effect.running = writing
        try:
            if hub.remote or hub.failure is not None:
                await driving.clearance(hub, live, effect, pace)
            effect.job, effect.unreported = None, True
            value, error = await pace.attempt(work, call, live.deadline - live.clock())
        finally:
            effect.running = False
        outcome = tool.outcome_of(error)
    if error is not None and not isinstance(error, Exception):
        pace.interrupt = error  # it is raised even if the ledger now fails
    if writing:
        driving.note_ending(effect, outcome, error)
        if error is None:
            _keep_result(tool, effect, value)
    with hub.lock:
        if live.clock() >= live.deadline:
            hub.expire(live)
            if isinstance(error, TimeoutError):
                live.cause, error = error, verdicts.aborted(live)
        elif writing and pace.interrupt is not None:
            hub.abort(live, "cancelled", f"{_named(effect)} was cancelled")
        effect.job, effect.unreported = None, False
        hub.report(live, effect, outcome)
    return value, error


async def _take_image(
    frame: Frame, tool: Definition, effect: Effect, pace: Pace
) -> BaseException | None:
    hub, live = frame.hub, frame.live
    assert tool.contract.before is not None
    call = effect.as_call(tool, hub.ledger.id)
    work = functools.partial(tool.contract.before, call)
    image, error = await pace.attempt(work, call, live.deadline - live.clock())
    if error is not None:
        return error
    try:
        frozen = data.freeze(image, tool.before_type)
    except BadValue as problem:
        return Misuse(f"the before-image of `{tool.name}`: {problem.message}", hint=problem.hint)
    with hub.lock:
        effect.before, effect.lacks_image = frozen, False
        hub.save_image(live, effect)
    return None


def _keep_result(tool: Definition, effect: Effect, value: object) -> None:
    try:
        effect.stored_result = data.freeze(value, tool.result_type)
    except Exception:  # the call has happened, and must be reported whatever its result is
        effect.result = value  # good for an undo in this process, and lost in a crash


def _withdraw(frame: Frame, effect: Effect) -> None:
    """The caller is leaving, so a job that was given to it must be accounted for."""
    hub, live = frame.hub, frame.live
    with hub.lock:
        hub.cancel(live)
        effect.withdrawn = True
        if (effect.job or effect.unreported) and effect.reply is None and hub.failure is None:
            outcome: m.Outcome = "unknown" if effect.unreported else "not done"
            effect.job, effect.unreported = None, False
            try:
                hub.report(live, effect, outcome)
            except LedgerError as error:  # the caller has its own reason to raise
                verdicts.warn_of(error)


def _overlaid(
    frame: Frame, tool: Definition, bound: dict[str, Any], shows: tuple[int, ...], ending: Ending
) -> Ending:
    value, error = ending
    assert tool.contract.overlay is not None
    for number in shows:
        if error is not None and (isinstance(error, Aborted) or not isinstance(error, Exception)):
            break
        write = frame.live.effects[number - 1]
        assert write.tool is not None
        read = Call(tool.name, bound, "", result=value)
        read._error = error
        try:
            value = tool.contract.overlay(read, write.as_call(write.tool, frame.hub.ledger.id))
            error = None
        except Exception as raised:
            value, error = None, raised
        if value is NotImplemented:
            with frame.hub.lock:
                return None, frame.refuse(f"`{tool.name}` cannot show the queued {_named(write)}")
    return value, error
