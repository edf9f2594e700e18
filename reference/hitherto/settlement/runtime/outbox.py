"""Word of how transactions have ended, for a reader on another thread.

The manager only leaves it here, so nothing that the reader does can delay or disturb settlement.
"""

import queue
import time
from contextvars import Context
from typing import Any, NamedTuple

from hitherto.settlement.ledgers.standing import TURN
from hitherto.settlement.runtime.context import TransactionContext
from hitherto_spec.settlement import messages as m

MOST_UNREAD = 10_000


class CallReport(NamedTuple):
    tool: str
    kind: m.Kind
    state: m.State
    args: dict[str, Any]


class Outcome(NamedTuple):
    epoch: int
    end: m.Settle | m.Stick
    committed: bool
    reason: str | None
    key: str | None
    began_at: float
    ended_at: float
    calls: list[CallReport]
    context: Context | None  # of the code that began it


class Outbox:
    def __init__(self) -> None:
        self.unread: queue.SimpleQueue[object] = queue.SimpleQueue()
        self.dropped = 0

    def post(self, ctx: TransactionContext, end: m.Settle | m.Stick) -> None:
        """The caller holds the manager's lock."""
        if self.unread.qsize() >= MOST_UNREAD:
            self.dropped += 1
            return
        tx = ctx.tx
        calls = [
            CallReport(call.name, entry.call.kind, entry.state, call.args)
            for call, entry in zip(ctx.calls, tx.calls, strict=False)
            if call.name != TURN
        ]
        head = (ctx.epoch, end, tx.committed, tx.reason, ctx.key)
        self.unread.put(Outcome(*head, ctx.began_at, time.time(), calls, ctx.origin))
