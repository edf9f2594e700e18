"""What the core keeps for a transaction and for each of its calls."""

from typing import NamedTuple, TypeAlias

from hitherto.settlement.core.index import Holders
from hitherto_spec.settlement import messages as m

Claim: TypeAlias = tuple[m.Scope, bool]  # True for a write

ACTIVE = ("open", "sealed")
UNDECIDED = ("open", "sealed", "waiting", "failing", "starting")
NEVER_RUN = ("waiting", "queued", "dropped")
_VOID = ("dropped", "failed", "undone")


class SavedCall(NamedTuple):
    call: m.Call
    state: m.State
    doubt: bool  # read only for an abandoned call, and the one at which the transaction is stuck


class Saved(NamedTuple):
    """An unsettled transaction, as a ledger holds it."""

    epoch: int
    phase: m.Phase
    committed: bool
    reason: str | None
    key: str | None
    calls: list[SavedCall]


class Entry:
    __slots__ = (
        "call",
        "doubt",
        "failures",
        "job",
        "looked_up",
        "needs",
        "number",
        "recorded",
        "state",
        "untried",
        "unwanted",
        "write",
    )

    def __init__(self, number: int, call: m.Call, state: m.State) -> None:
        self.number = number
        self.call = call
        self.state = state
        self.write = call.kind != "read"
        self.needs = call.scopes  # those that must be clear before it starts
        self.recorded: m.State | None = None
        self.job: type[m.Run | m.LookUp | m.Undo] | None = None
        self.unwanted = self.doubt = self.looked_up = self.untried = False
        self.failures = 0


class Txn:
    # Most transactions never change these, so each starts as the class's value.
    key: str | None = None
    wait = picked = gated = asked = rolling = committed = swept = False
    reason: str | None = None
    recorded: m.Phase | None = None
    group: "tuple[Txn, ...]" = ()
    jobs = 0
    _queue_index: Holders | None = None
    _indexed = 0

    def __init__(self, epoch: int) -> None:
        self.epoch = epoch
        self.phase: m.Phase = "starting"
        self.declared: set[Claim] = set()
        self.footprint: set[Claim] = set()
        self.optimistic: set[m.Scope] = set()  # as far as they are in the index of readers
        self.calls: list[Entry] = []
        self.changed: list[Entry] = []  # since the last record
        self.unfinished: dict[int, Entry] = {}  # reads and reversible calls, until answered
        self.queue: list[Entry] = []  # in call order; from the decision on, next release last
        self.standing: list[Entry] = []  # reversible calls that were run, in call order
        self.watchers: set[int] = set()  # to wake when its claims shrink, or it sticks
        self.blockers: list[Txn] = []  # whose watchers it is among

    def set_state(self, entry: Entry, state: m.State) -> None:
        entry.state = state
        self.changed.append(entry)

    def queued_over(self, scopes: tuple[m.Scope, ...], before: int) -> list[Entry]:
        """The writes that are queued on these scopes, in release order."""
        if self._queue_index is None:
            self._queue_index = Holders()
        for entry in self.queue[self._indexed :]:
            for scope in entry.call.scopes:
                self._queue_index.add(scope, entry.number)
        self._indexed = len(self.queue)
        numbers = set().union(*(self._queue_index.after(scope, 0) for scope in scopes))
        entries = (self.calls[number - 1] for number in numbers if number < before)
        return sorted((entry for entry in entries if entry.state == "queued"), key=release_rank)

    def next_release(self) -> Entry | None:
        queue = self.queue
        while queue and queue[-1].state in ("done", "dropped", "abandoned"):
            queue.pop()
        return queue[-1] if queue else None

    def next_undo(self) -> Entry | None:
        standing = self.standing
        while standing and standing[-1].state in ("failed", "undone", "abandoned"):
            standing.pop()
        return standing[-1] if standing else None

    def next_chore(self) -> Entry | None:
        return self.next_release() if self.committed else self.next_undo()

    def declinable(self, release: Entry) -> bool:
        """Whether no write has left an effect, and none but `release` is still to come."""
        others = (entry for entry in self.calls if entry.write and entry is not release)
        return not release.doubt and all(entry.state in _VOID for entry in others)

    def record(self) -> m.Record:
        news = []
        for entry in self.changed:
            if entry.recorded != entry.state:
                entry.recorded = entry.state
                news.append((entry.number, entry.state))
        self.changed.clear()
        self.recorded = self.phase
        news.sort()
        return m.Record(self.epoch, self.phase, tuple(news))


def duplicate(epoch: int, key: str | None) -> Txn:
    """Stands for a transaction that settled in the step that began it."""
    tx = Txn(epoch)
    tx.phase, tx.reason, tx.key = "aborted", "duplicate", key
    return tx


def release_rank(entry: Entry) -> tuple[bool, int]:
    return entry.call.kind == "irreversible", entry.number


def overlaps(scope: m.Scope, others: tuple[m.Scope, ...]) -> bool:
    return any(scope[: len(other)] == other[: len(scope)] for other in others)


def saved(tx: Txn) -> Saved | None:
    """What the last record of `tx` said. A decision, a reason and a halt never change unsaid."""
    if tx.recorded is None:
        return None
    calls = [SavedCall(e.call, e.recorded, e.doubt) for e in tx.calls if e.recorded]
    return Saved(tx.epoch, tx.recorded, tx.committed, tx.reason, tx.key, calls)


def restored(record: Saved) -> Txn:
    tx = Txn(record.epoch)
    tx.phase = tx.recorded = record.phase
    tx.committed, tx.reason, tx.key = record.committed, record.reason, record.key
    if tx.key is not None:
        tx.footprint.add(((m.RUN_KEYS, tx.key), True))
    for number, (call, state, doubt) in enumerate(record.calls, 1):
        entry = Entry(number, call, state)
        entry.recorded = state
        entry.doubt = doubt if state == "abandoned" else state in ("started", "undoing")
        tx.calls.append(entry)
        tx.footprint.update((scope, entry.write) for scope in call.scopes)
        if state == "waiting":
            tx.set_state(entry, "dropped")
        elif call.kind == "read" and state == "started":
            tx.set_state(entry, "failed")
        elif call.kind == "reversible" and state != "dropped":
            tx.standing.append(entry)
        elif call.kind in ("buffered", "irreversible"):
            tx.queue.append(entry)
    tx.queue.sort(key=release_rank, reverse=True)
    if tx.phase == "stuck" and (halted := tx.next_chore()):
        halted.doubt = record.calls[halted.number - 1].doubt
    return tx
