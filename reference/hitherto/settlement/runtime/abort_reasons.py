"""Saying why a transaction did not commit, or is stuck."""

import shlex

from hitherto.settlement import scopes
from hitherto.settlement.errors import (
    Aborted,
    AbortedElsewhere,
    Declined,
    FinishedElsewhere,
    LedgerError,
    SettledElsewhere,
    Stuck,
    warn_of,
)
from hitherto.settlement.ledgers.rows import Ledger
from hitherto.settlement.runtime import drivers
from hitherto.settlement.runtime.context import TransactionContext
from hitherto_spec.errors import HithertoError
from hitherto_spec.settlement import messages as m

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


def aborted(
    ctx: TransactionContext, reason: str | None = None, detail: str = "", hint: str = ""
) -> Aborted:
    if reason is None:
        reason = ctx.reason or "refused"
        detail = "" if reason == "stale" else ctx.detail
    if reason == "declined":
        return _declined(ctx)
    why, usual_hint = _WHY.get(reason, (reason, ""))
    message = f"{_named(ctx)} aborted ({reason}): {detail or why}"
    kind = AbortedElsewhere if reason == "crashed" else Aborted
    error = kind(message, reason=reason, epoch=ctx.epoch, hint=hint or usual_hint)
    error.__cause__ = ctx.cause
    return error


def _named(ctx: TransactionContext) -> str:
    return f"transaction {ctx.epoch}" if ctx.epoch else "a transaction"


def _declined(ctx: TransactionContext) -> Declined:
    queued = (e for e in ctx.calls if e.request.kind in m.QUEUED)
    call = next(call for call in queued if call.state == "failed")
    message = f"transaction {ctx.epoch} aborted (declined): `{call.name}` did not happen"
    message += f": {call.error_text}" if call.error_text else ""
    error = Declined(message, epoch=ctx.epoch, tool=call.name)
    error.__cause__ = call.error
    return error


def obstacle(ctx: TransactionContext) -> str:
    passed = f"its {ctx.timeout:g} seconds passed"
    for blocker in ctx.tx.blockers:
        return f"{passed} while it waited for transaction {blocker.epoch}, which has not settled"
    return passed


def held_by(stuck: TransactionContext, scope: m.Scope) -> str:
    return f"transaction {stuck.epoch} is stuck, and holds `{scopes.show(scope)}`"


def silent(ledger: Ledger, seconds: float) -> LedgerError:
    message = f"the server has not answered for {seconds:.0f} s"
    return LedgerError(message, hint="see that it is running", file=ledger.name)


def unanswered(ledger: Ledger, ctx: TransactionContext, seconds: float) -> HithertoError:
    """For a transaction whose owner waits no longer for the server."""
    why = silent(ledger, seconds)
    warn_of(why)
    if ctx.tx.committed:
        message = f"transaction {ctx.epoch} committed, but {why.message}"
        hint = "it is finished when the server answers"
        return Stuck(message, epoch=ctx.epoch, committed=True, hint=hint)
    if ctx.perhaps_committed:
        message = f"transaction {ctx.epoch} may have committed: {why.message}"
        hint = "repeat it only with a run key, or when `hitherto ledger show` says that it aborted"
        return LedgerError(message, hint=hint, file=ledger.name)
    return aborted(ctx, ctx.abort_reason or ctx.reason, why.message, why.hint)


def stuck(ledger: Ledger, ctx: TransactionContext) -> Stuck:
    committed = ctx.tx.committed
    head = f"transaction {ctx.epoch} {'committed' if committed else 'aborted'}, but is stuck"
    if not isinstance(ctx.end, m.Stick):
        hint = "it goes on when the call returns, or when the ledger is next opened"
        message = f"{head}: one of its calls has not returned"
        return Stuck(message, epoch=ctx.epoch, committed=committed, hint=hint)
    call = ctx.calls[ctx.end.number - 1]
    subject = f"`{call.name}` (call {call.number})"
    if call.state == "undoing":
        subject = f"the undo of {subject}"
    what = "may or may not have happened" if ctx.end.doubt else "did not happen"
    message = f"{head}: {subject} {what}" + (f": {call.error_text}" if call.error_text else "")
    hint = f"find out what happened, and say so with `engine.resolve({ctx.epoch}, ...)`"
    if ledger.durable:
        hint = f"see `hitherto ledger show {shlex.quote(ledger.name)} {ctx.epoch}`"
    key = call.key(ledger.id)
    error = Stuck(message, epoch=ctx.epoch, committed=committed, tool=call.name, key=key, hint=hint)
    error.__cause__ = call.error
    return error


def taken_over(ledger: Ledger, ctx: TransactionContext, *, known: bool) -> HithertoError:
    """For a transaction whose process was evicted. `known`: its `tx` is as that left it."""
    if known and not ctx.tx.committed:
        return aborted(ctx, ctx.reason)
    hint = f"see `hitherto ledger show {shlex.quote(ledger.name)} {ctx.epoch}`"
    if known:
        message = f"transaction {ctx.epoch} committed, but its process lost its lease"
        hint = f"it is finished without this block: {hint}"
        return FinishedElsewhere(message, epoch=ctx.epoch, committed=True, hint=hint)
    message = f"this process lost its lease, and transaction {ctx.epoch} may have committed"
    return SettledElsewhere(message, hint=hint, file=ledger.name)


def verdict(
    ledger: Ledger, ctx: TransactionContext, error: BaseException | None
) -> BaseException | None:
    """What the end of a block raises, given what the block raised."""
    if drivers.is_interruption(error):
        return error
    if not isinstance(ctx.end, m.Settle):
        return stuck(ledger, ctx)
    reason = ctx.end.reason
    if reason is None:
        return error
    said = isinstance(error, Aborted) and (error.epoch, error.reason) == (ctx.epoch, reason)
    # These abort at once, so nobody has waited to see whether what the block read was stale.
    hasty = reason == "closed" or ctx.would_block
    unchecked = hasty and any(call.request.kind == "read" for call in ctx.calls)
    if error is not None and (said or not (unchecked or reason in _OVERRIDING)):
        return error
    outcome = aborted(ctx)
    outcome.__cause__ = error or outcome.__cause__
    return outcome
