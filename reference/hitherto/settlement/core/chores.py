"""The next job for a call that is being released or undone, and what its outcome teaches."""

from typing import TypeAlias

from hitherto.settlement.core.state import Entry
from hitherto_spec.settlement import messages as m

Job: TypeAlias = type[m.Run | m.LookUp | m.Undo]


def to_release(entry: Entry) -> Job | None:
    """None means that it is stuck, or declined."""
    if entry.untried:
        return None
    call = entry.call
    spent = entry.failures >= call.tries
    if entry.doubt:
        if call.lookup and not (entry.looked_up and (spent or call.idempotent)):
            return m.LookUp
        if not call.idempotent:
            return None
    return None if spent else m.Run


def to_undo(entry: Entry) -> Job | None:
    """None means that it is stuck."""
    call = entry.call
    if entry.untried or entry.failures >= call.tries:
        return None
    if call.voids or not entry.doubt:
        return m.Undo
    return m.LookUp if call.lookup and entry.state == "started" else None


def note_setback(entry: Entry, job: Job, outcome: m.Outcome, releasing: bool) -> None:
    if outcome == "not tried":
        entry.untried = True
    elif job is not m.LookUp:
        entry.failures += 1
        entry.doubt |= outcome == "unknown"
    elif entry.call.voids and outcome == "not done":
        entry.doubt = False
    elif not releasing or not entry.call.idempotent:
        entry.failures += 1
