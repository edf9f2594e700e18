"""What every process keeps of every transaction, beside what the core keeps."""

from dataclasses import dataclass, field
from typing import Any

import msgspec

from hitherto.settlement.journal import OVER
from hitherto.settlement.ledgers.rows import CallRow, TransactionRow
from hitherto.settlement.scheduler.state import Entry, Txn


class KeptCall(msgspec.Struct, omit_defaults=True):
    tool: str
    detail: dict[str, Any]
    lacks_image: bool = False
    began: int | None = None
    ended: int | None = None
    given: int = 0  # the position at which it got its latest job
    lost: bool = False  # an evicted owner may have started that job


@dataclass(slots=True)
class Kept:
    tx: Txn
    owner: int | None
    began_at: float
    calls: list[KeptCall] = field(default_factory=list)
    result: str | None = None
    size: int = 0  # of its entries
    changed: int = 0  # the position of its latest record

    @property
    def question(self) -> int:
        """The number of the one that it asks if it is stuck."""
        return 1 + sum(len(call.detail.get("resolutions", ())) for call in self.calls)

    def row(self) -> TransactionRow:
        tx = self.tx
        calls = [_call_row(entry, call) for entry, call in zip(tx.calls, self.calls, strict=True)]
        head = (tx.epoch, tx.phase, tx.committed, tx.reason, tx.key, len(calls), self.began_at)
        return TransactionRow(*head, calls, self.result if tx.phase == "committed" else None)


def _call_row(entry: Entry, call: KeptCall) -> CallRow:
    state, began = entry.state, call.began
    if state == "started" and call.lacks_image:
        state, began = "waiting", None  # it cannot have run
    head = (entry.number, call.tool, entry.call.kind, state, entry.call.scopes)
    return CallRow(*head, began, call.ended if state in OVER else None, call.detail)
