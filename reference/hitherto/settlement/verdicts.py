"""Saying why a transaction did not commit, or is stuck."""

import logging
import shlex

from hitherto.settlement import interrupts, scopes
from hitherto.settlement.errors import (
    Aborted,
    AbortedElsewhere,
    Declined,
    FinishedElsewhere,
    LedgerError,
    SettledElsewhere,
    Stuck,
)
from hitherto.settlement.ledgers.rows import Ledger
from hitherto.settlement.live import Live
from hitherto_spec.errors import HithertoError
from hitherto_spec.settlement import messages as m
from hitherto_spec.text import clip

_log = logging.getLogger("hitherto")

_RETRY = "`engine.run` retries this; declaring `reads=` and `writes=` prevents it"
_WHY = {
    "stale": ("an earlier transaction has written what it read", _RETRY),
    "late": ("a later transaction has already acted on what it went to touch", _RETRY),
    "blocked": ("a stuck transaction holds what it touches", "resolve that transaction first"),
    "vetoed": ("a gate said no", ""),
    "refused": ("a call was refused", ""),
    "timed out": ("its deadline passed", "give a longer `timeout=`"),
    "unknown": ("a reversible call may or may not have happened", ""),
    "cancelled": ("it was cancelled", ""),
    "raised": ("its block raised an exception", ""),
    "lost": ("another branch was chosen", ""),
    "closed": ("the engine was closed", ""),
    "crashed": ("its process lost its lease, and what it did is undone without it", ""),
    "undo failed": ("a savepoint could not be rolled back", ""),
}
# For these, an exception from the block is no verdict on the world, or is not the whole story.
_OVERRIDING = ("stale", "late", "timed out", "blocked")


def aborted(live: Live, reason: str | None = None, detail: str = "", hint: str = "") -> Aborted:
    if reason is None:
        reason = live.reason or "refused"
        detail = "" if reason == "stale" else live.detail
    if reason == "declined":
        return _declined(live)
    why, usual_hint = _WHY.get(reason, (reason, ""))
    message = f"{_named(live)} aborted ({reason}): {detail or why}"
    kind = AbortedElsewhere if reason == "crashed" else Aborted
    error = kind(message, reason=reason, epoch=live.epoch, hint=hint or usual_hint)
    error.__cause__ = live.cause
    return error


def _named(live: Live) -> str:
    return f"transaction {live.epoch}" if live.epoch else "a transaction"


def _declined(live: Live) -> Declined:
    queued = (e for e in live.effects if e.request.kind in ("buffered", "irreversible"))
    effect = next(effect for effect in queued if effect.state == "failed")
    message = f"transaction {live.epoch} aborted (declined): `{effect.name}` did not happen"
    message += f": {effect.error_text}" if effect.error_text else ""
    error = Declined(message, epoch=live.epoch, tool=effect.name)
    error.__cause__ = effect.error
    return error


def obstacle(live: Live) -> str:
    passed = f"its {live.timeout:g} seconds passed"
    for blocker in live.tx.blockers:
        return f"{passed} while it waited for transaction {blocker.epoch}, which has not settled"
    return passed


def held_by(stuck: Live, scope: m.Scope) -> str:
    return f"transaction {stuck.epoch} is stuck, and holds `{scopes.show(scope)}`"


def needs_telling(live: Live) -> bool:
    """Whether its end must be logged, if no caller is there to hear of it."""
    return type(live.end) is m.Stick or (live.end is not None and live.tx.reason == "declined")


def silent(ledger: Ledger, seconds: float) -> LedgerError:
    message = f"the server has not answered for {seconds:.0f} s"
    return LedgerError(message, hint="see that it is running", file=ledger.name)


def unanswered(ledger: Ledger, live: Live, seconds: float) -> HithertoError:
    """For a transaction whose owner waits no longer for the server."""
    why = silent(ledger, seconds)
    warn_of(why)
    if live.tx.committed:
        message = f"transaction {live.epoch} committed, but {why.message}"
        hint = "it is finished when the server answers"
        return Stuck(message, epoch=live.epoch, committed=True, hint=hint)
    if live.perhaps_committed:
        message = f"transaction {live.epoch} may have committed: {why.message}"
        hint = "repeat it only with a run key, or when `hitherto ledger show` says that it aborted"
        return LedgerError(message, hint=hint, file=ledger.name)
    return aborted(live, live.abort_reason or live.reason, why.message, why.hint)


def stuck(ledger: Ledger, live: Live) -> Stuck:
    committed = live.tx.committed
    head = f"transaction {live.epoch} {'committed' if committed else 'aborted'}, but is stuck"
    if not isinstance(live.end, m.Stick):
        hint = "it goes on when the call returns, or when the ledger is next opened"
        message = f"{head}: one of its calls has not returned"
        return Stuck(message, epoch=live.epoch, committed=committed, hint=hint)
    effect = live.effects[live.end.number - 1]
    subject = f"`{effect.name}` (call {effect.number})"
    if effect.state == "undoing":
        subject = f"the undo of {subject}"
    what = "may or may not have happened" if live.end.doubt else "did not happen"
    message = f"{head}: {subject} {what}" + (f": {effect.error_text}" if effect.error_text else "")
    hint = f"find out what happened, and say so with `engine.resolve({live.epoch}, ...)`"
    if ledger.durable:
        hint = f"see `hitherto ledger show {shlex.quote(ledger.name)} {live.epoch}`"
    key = effect.key(ledger.id)
    error = Stuck(
        message, epoch=live.epoch, committed=committed, tool=effect.name, key=key, hint=hint
    )
    error.__cause__ = effect.error
    return error


def taken_over(ledger: Ledger, live: Live, *, known: bool) -> HithertoError:
    """For a transaction whose process was evicted. `known`: its `tx` is as that left it."""
    if known and not live.tx.committed:
        live.detail = ""
        return aborted(live)
    hint = f"see `hitherto ledger show {shlex.quote(ledger.name)} {live.epoch}`"
    if known:
        message = f"transaction {live.epoch} committed, but its process lost its lease"
        hint = f"it is finished without this block: {hint}"
        return FinishedElsewhere(message, epoch=live.epoch, committed=True, hint=hint)
    message = f"this process lost its lease, and transaction {live.epoch} may have committed"
    return SettledElsewhere(message, hint=hint, file=ledger.name)


def verdict(ledger: Ledger, live: Live, error: BaseException | None) -> BaseException | None:
    """What the end of a block raises, given what the block raised."""
    if interrupts.is_interruption(error):
        return error
    if not isinstance(live.end, m.Settle):
        return stuck(ledger, live)
    reason = live.end.reason
    if reason is None:
        return error
    said = isinstance(error, Aborted) and (error.epoch, error.reason) == (live.epoch, reason)
    # These abort at once, so nobody has waited to see whether what the block read was stale.
    hasty = reason == "closed" or live.would_block
    unchecked = hasty and any(effect.request.kind == "read" for effect in live.effects)
    if error is not None and (said or not (unchecked or reason in _OVERRIDING)):
        return error
    outcome = aborted(live)
    outcome.__cause__ = error or outcome.__cause__
    return outcome


def describe(error: BaseException) -> str:
    try:
        text = error.message if isinstance(error, HithertoError) else str(error)
    except Exception:
        text = ""
    return clip(f"{type(error).__name__}: {text}" if text else type(error).__name__, 500)


def warn_of(error: HithertoError) -> None:
    """For what may have no caller to be raised to."""
    _log.warning("%s", error)
