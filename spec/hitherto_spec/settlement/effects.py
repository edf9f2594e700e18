"""The oracle's rules for one transaction's calls: running, releasing and undoing them."""

from dataclasses import dataclass, field

from hitherto_spec.settlement import messages as m
from hitherto_spec.settlement.state import Entry, Transaction


@dataclass
class Output:
    """What one step has done so far."""

    actions: list[m.Action] = field(default_factory=list)
    dirty: set[int] = field(default_factory=set)  # the epochs that need a record

    def add(self, action: m.Action) -> None:
        self.actions.append(action)


def abort(tx: Transaction, reason: str) -> None:
    tx.move("abort")
    tx.reason = reason


def fail(tx: Transaction, reason: str) -> None:
    tx.move("fail")
    tx.reason = reason


def drop(tx: Transaction, entries: list[Entry], out: Output) -> None:
    for entry in entries:
        if entry.state == "waiting":
            out.add(m.Answer(tx.epoch, entry.number, "dropped"))
        if not entry.reached:
            entry.state = "dropped"


def start(tx: Transaction, entry: Entry, out: Output) -> None:
    entry.state = "started"
    if entry.call.kind != "read":
        out.dirty.add(tx.epoch)
    run(tx, entry, out)


def run(tx: Transaction, entry: Entry, out: Output) -> None:
    entry.job, entry.looked_up = "run", False
    shown = tx.queued_before(entry) if entry.call.kind == "read" else []
    out.add(m.Run(tx.epoch, entry.number, tuple(write.number for write in shown)))


def look_up(tx: Transaction, entry: Entry, out: Output) -> None:
    entry.job, entry.looked_up = "lookup", True
    out.add(m.LookUp(tx.epoch, entry.number))


def acknowledge(tx: Transaction, entry: Entry, out: Output) -> None:
    entry.state = "undone" if entry.state == "undoing" else "done"
    entry.doubt, entry.failures = False, 0
    out.dirty.add(tx.epoch)


def report(tx: Transaction, entry: Entry, outcome: m.Outcome, out: Output) -> None:
    job, entry.job = entry.job, None
    if job == "run" and not tx.committed:
        answer_caller(tx, entry, "not done" if outcome == "not tried" else outcome, out)
    elif outcome == "done":
        acknowledge(tx, entry, out)
    elif outcome == "not tried":
        entry.untried = True
    elif job != "lookup":
        entry.failures += 1
        entry.doubt = entry.doubt or outcome == "unknown"
    elif outcome == "not done" and entry.call.voids:  # S19
        entry.doubt = False
    elif not (tx.committed and entry.call.idempotent):
        entry.failures += 1


def answer_caller(tx: Transaction, entry: Entry, outcome: m.Outcome, out: Output) -> None:
    """S11. A read or a reversible call has ended."""
    reply: m.Reply
    if outcome == "done":
        reply = entry.state = "done"
        entry.doubt = False
    elif entry.call.kind == "read" or (outcome == "not done" and not entry.doubt):
        reply = entry.state = "failed"
    else:
        reply, entry.doubt = "unknown", True
        entry.failures += 1
        wanted = tx.active and not entry.unwanted
        if wanted and entry.call.idempotent and entry.failures < entry.call.tries:
            run(tx, entry, out)
            return
        if tx.active:
            fail(tx, "unknown")
    entry.failures = 0
    out.add(m.Answer(tx.epoch, entry.number, reply))


def release(tx: Transaction, entry: Entry, out: Output) -> bool:
    """S18. Takes the next step, unless there is none to take."""
    call = entry.call
    tries_left = entry.failures < call.tries
    worth_asking = not entry.looked_up or (tries_left and not call.idempotent)
    if entry.untried:
        return False
    if entry.state == "queued":
        start(tx, entry, out)
    elif entry.doubt and call.lookup and worth_asking:
        look_up(tx, entry, out)
    elif tries_left and (call.idempotent or not entry.doubt):
        run(tx, entry, out)
    else:
        return False
    return True


def undo(tx: Transaction, entry: Entry, out: Output) -> bool:
    """S21. Takes the next step, unless there is none to take."""
    if entry.untried or entry.failures >= entry.call.tries:
        return False
    if entry.doubt and not entry.call.voids:
        if entry.state == "undoing" or not entry.call.lookup:
            return False
        look_up(tx, entry, out)
        return True
    if entry.state != "undoing":
        entry.state, entry.doubt = "undoing", False
        out.dirty.add(tx.epoch)
    entry.job = "undo"
    out.add(m.Undo(tx.epoch, entry.number))
    return True


def roll_back(tx: Transaction, out: Output) -> None:
    """S24."""
    if any(entry.job for entry in tx.calls):
        return
    entry = tx.next_undo()
    if entry is None:
        tx.rolling = False
        out.add(m.RolledBack(tx.epoch))
    elif not undo(tx, entry, out):
        abort(tx, "undo failed")


def carry_out(tx: Transaction, out: Output) -> bool:
    """S17, S20. Goes on with a commit or an abort, and says whether nothing is left to do."""
    if any(entry.job for entry in tx.calls):
        return False
    entry = tx.next_release() if tx.committed else tx.next_undo()
    if entry is None:
        return True
    if (release if tx.committed else undo)(tx, entry, out):
        return False
    if tx.committed and not entry.untried and tx.declinable(entry):
        decline(tx, entry)
        return True
    tx.move("stick")
    out.dirty.add(tx.epoch)
    out.add(m.Stick(tx.epoch, entry.number, entry.doubt))
    return False


def decline(tx: Transaction, entry: Entry) -> None:
    """S18. Nothing is left to undo, so the transaction settles in this step."""
    entry.state = "failed"
    tx.move("decline")
    tx.committed, tx.declined, tx.reason = False, True, "declined"


def stuck_call(tx: Transaction) -> Entry:
    entry = tx.next_release() if tx.committed else tx.next_undo()
    assert entry is not None
    return entry


def resolve(tx: Transaction, answer: m.Resolution, out: Output) -> None:
    """S23."""
    entry = stuck_call(tx)
    tx.move("resume commit" if tx.committed else "resume abort")
    out.dirty.add(tx.epoch)
    entry.failures, entry.looked_up, entry.untried = 0, False, False
    if answer == "done":
        acknowledge(tx, entry, out)
    elif answer == "not done":
        entry.doubt = False
        if entry.state == "started" and not tx.committed:
            entry.state = "failed"
    elif answer == "abandon":
        if tx.committed and tx.declinable(entry):
            decline(tx, entry)
        else:
            entry.state = "abandoned"
