"""What the scheduler keeps: each transaction, each of its calls, and who claims each scope.

`Txn` and `Entry` are plain records. `Claims` is the lock table. It answers whether an earlier
transaction is in the way, whether a call is late, and whose reads a write invalidates, in time that
depends on a scope's depth and not on the crowd. For that, `Holders` and `Marks` index a scope under
each of its prefixes.
"""

from bisect import bisect_left, bisect_right, insort
from collections.abc import Iterable, Iterator
from heapq import heappush
from typing import NamedTuple, TypeAlias

from hitherto_spec.settlement import messages as m
from hitherto_spec.settlement.lifecycle import TRANSITIONS

Claim: TypeAlias = tuple[m.Scope, bool]  # True for a write
JobKind: TypeAlias = type[m.Run | m.LookUp | m.Undo]

ACTIVE = ("open", "sealed")
UNDECIDED = ("open", "sealed", "waiting", "failing", "starting")
SETTLED = ("committed", "aborted")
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
        "stale",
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
        self.job: JobKind | None = None
        self.unwanted = False  # its savepoint has failed
        self.doubt = False  # an attempt may have landed, or may yet
        self.looked_up = False  # since the last run
        self.untried = False  # the driver could not start its last job
        self.stale = False  # an earlier transaction has written what it read
        self.failures = 0


class Txn:
    # Most transactions never change these, so each starts as the class's value.
    key: str | None = None
    wait = False  # it opens only once its declared claims are clear
    picked = False  # as the winner of its group of branches
    gated = False  # it needs an approval to commit
    asked = False  # for that approval
    rolling = False  # a savepoint is being rolled back
    committed = False
    swept = False  # its waiting and queued calls have been dropped, for an abort
    reason: str | None = None
    recorded: m.Phase | None = None
    group: "tuple[Txn, ...]" = ()
    jobs = 0
    _queue_index: "Holders | None" = None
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

    def move(self, event: str) -> None:
        """The only way in which a phase changes. Raises KeyError if S3 has no such arrow."""
        self.phase = TRANSITIONS[self.phase, event]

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

    def next_to_complete(self) -> Entry | None:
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
    """What the last record of `tx` said.

    `committed`, `reason` and the doubt at a halt are read as they are now: a step that changes
    one of them also writes a record.
    """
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
        elif call.kind in m.QUEUED:
            tx.queue.append(entry)
    tx.queue.sort(key=release_rank, reverse=True)
    if tx.phase == "stuck" and (halted := tx.next_to_complete()):
        halted.doubt = record.calls[halted.number - 1].doubt
    return tx


_SPARE_MARKS = 1024


class Claims:
    def __init__(self, unsettled: dict[int, Txn]) -> None:
        self.unsettled = unsettled
        self.woken: list[int] = []  # a heap of epochs, which may repeat
        self._held = (Holders(), Holders())  # reads, then writes
        self._relied = (Marks(), Marks())
        self._readers = Holders()
        self._most_marks = _SPARE_MARKS

    def declare(self, tx: Txn, claim: Claim) -> None:
        if claim not in tx.declared:
            tx.declared.add(claim)
            if claim not in tx.footprint:
                self.hold(tx, claim)

    def touch(self, tx: Txn, claim: Claim) -> None:
        if claim not in tx.footprint:
            tx.footprint.add(claim)
            if claim not in tx.declared:
                self.hold(tx, claim)

    def hold(self, tx: Txn, claim: Claim) -> None:
        self._held[claim[1]].add(claim[0], tx.epoch)

    def undeclare(self, tx: Txn, claims: set[Claim]) -> None:
        unused = claims - tx.footprint
        tx.declared = tx.declared - claims
        if unused:
            self.free(tx, unused)

    def free(self, tx: Txn, claims: set[Claim]) -> None:
        for scope, write in claims:
            self._held[write].remove(scope, tx.epoch)
        if tx.watchers:
            self.wake_watchers(tx)

    def wake_watchers(self, tx: Txn) -> None:
        for epoch in tx.watchers:
            heappush(self.woken, epoch)
        tx.watchers.clear()

    def is_clear(self, tx: Txn, claims: Iterable[Claim], before: int) -> bool:
        """Whether no transaction earlier than `before` holds a conflicting claim.

        If one does, `tx` is woken when the latest in its way lets go of something.
        Watching the latest makes a queue on one scope a chain, in which each wakes only the next.
        """
        if len(self.unsettled) == 1:
            return True
        for claim in claims:
            if latest := self._latest_before(claim, before):
                _watch(tx, self.unsettled[latest])
                return False
        return True

    def clear_but_for_stuck(self, tx: Txn, claims: Iterable[Claim]) -> list[Claim] | None:
        """The claims on which `tx` is clear, if only stuck transactions are in the way of the rest.

        If not, `tx` is woken when the latest other one in its way sticks or lets go of something.
        """
        clear = []
        for claim in claims:
            latest = self._latest_before(claim, tx.epoch)
            if not latest:
                clear.append(claim)
            while latest and self.unsettled[latest].phase == "stuck":
                latest = self._latest_before(claim, latest)
            if latest:
                _watch(tx, self.unsettled[latest])
                return None
        return clear

    def is_contested(self, tx: Txn, read: m.Call) -> bool:
        """Whether it may see the write of an earlier transaction that has not settled."""
        return any(self._latest_before((scope, False), tx.epoch) for scope in read.scopes)

    def _latest_before(self, claim: Claim, before: int) -> int:
        """The latest holder of a conflicting claim, or 0."""
        (scope, write), (reads, writes) = claim, self._held
        latest = writes.latest_before(scope, before)
        return max(latest, reads.latest_before(scope, before)) if write and reads.at else latest

    def stop_watching(self, tx: Txn) -> None:
        for blocker in tx.blockers:
            blocker.watchers.discard(tx.epoch)
        tx.blockers.clear()

    def earliest(self, scope: m.Scope, otherwise: int) -> int:
        lists = (epochs for holders in self._held for epochs in holders.overlapping(scope))
        return min((epochs[0] for epochs in lists), default=otherwise)

    def rely(self, tx: Txn, claims: Iterable[Claim]) -> None:
        reads, writes = self._relied
        for scope, write in claims:
            (writes if write else reads).put(scope, tx.epoch)
        if len(reads.at) + len(writes.at) > self._most_marks:
            self._forget_reliances()

    def _forget_reliances(self) -> None:
        """Only a transaction that can still call can be late, and only to later ones."""
        callers = (tx.epoch for tx in self.unsettled.values() if tx.phase in ("starting", "open"))
        earliest = next(callers, None)
        for marks in self._relied:
            marks.forget_up_to(marks.highest if earliest is None else earliest)
        kept = sum(len(marks.at) for marks in self._relied)
        self._most_marks = 2 * kept + len(self.unsettled) + _SPARE_MARKS

    def reliances(self) -> list[tuple[int, Claim]]:
        """Those that can still make a call late, each with the latest epoch that has it."""
        self._forget_reliances()
        both = zip((False, True), self._relied, strict=True)
        return [(epoch, (s, write)) for write, marks in both for s, epoch in marks.at.items()]

    def recall(self, reliances: Iterable[tuple[int, Claim]]) -> None:
        for epoch, (scope, write) in reliances:
            self._relied[write].put(scope, epoch)

    def late(self, tx: Txn, scopes: tuple[m.Scope, ...], write: bool) -> bool:
        reads, writes = self._relied
        if writes.highest <= tx.epoch >= reads.highest:
            return False
        for scope in scopes:
            if writes.exceed(scope, tx.epoch) or (write and reads.exceed(scope, tx.epoch)):
                return True
        return False

    def add_reader(self, tx: Txn, scope: m.Scope) -> None:
        if scope not in tx.optimistic:
            tx.optimistic.add(scope)
            self._readers.add(scope, tx.epoch)

    def remove_reader(self, tx: Txn) -> None:
        for scope in tx.optimistic:
            self._readers.remove(scope, tx.epoch)
        tx.optimistic.clear()

    def invalidated_by(self, writer: Txn) -> list[Txn]:
        if not self._readers.at:
            return []
        epochs = set().union(*(self._readers.after(s, writer.epoch) for s in written(writer)))
        return [self.unsettled[epoch] for epoch in epochs]


def _watch(tx: Txn, blocker: Txn) -> None:
    if tx.epoch not in blocker.watchers:
        blocker.watchers.add(tx.epoch)
        tx.blockers.append(blocker)


def written(tx: Txn) -> set[m.Scope]:
    ran = (entry for entry in tx.calls if entry.write and entry.state not in NEVER_RUN)
    return {scope for entry in ran for scope in entry.call.scopes}


class Holders:
    """The numbers that hold each scope. A number may hold a scope more than once."""

    __slots__ = ("at", "below")

    def __init__(self) -> None:
        self.at: dict[m.Scope, list[int]] = {}
        self.below: dict[m.Scope, list[int]] = {}

    def add(self, scope: m.Scope, number: int) -> None:
        insort(self.at.setdefault(scope, []), number)
        below = self.below
        for depth in range(len(scope)):
            insort(below.setdefault(scope[:depth], []), number)

    def remove(self, scope: m.Scope, number: int) -> None:
        _remove(self.at, scope, number)
        for depth in range(len(scope)):
            _remove(self.below, scope[:depth], number)

    def overlapping(self, scope: m.Scope) -> Iterator[list[int]]:
        """Sorted lists that together have every holder of an overlapping scope."""
        at = self.at
        for depth in range(len(scope) + 1):
            if numbers := at.get(scope[:depth]):
                yield numbers
        if numbers := self.below.get(scope):
            yield numbers

    def latest_before(self, scope: m.Scope, limit: int) -> int:
        """The highest overlapping holder under `limit`, or 0."""
        latest, at, depth = 0, self.at, len(scope)
        numbers = self.below.get(scope)
        while True:  # `overlapping`, unrolled: every call and every decision comes through here
            if numbers and numbers[0] < limit:
                latest = max(latest, numbers[bisect_left(numbers, limit) - 1])
            if depth < 0:
                return latest
            numbers = at.get(scope[:depth])
            depth -= 1

    def after(self, scope: m.Scope, limit: int) -> set[int]:
        found: set[int] = set()
        for numbers in self.overlapping(scope):
            found.update(numbers[bisect_right(numbers, limit) :])
        return found


def _remove(table: dict[m.Scope, list[int]], scope: m.Scope, number: int) -> None:
    numbers = table[scope]
    if len(numbers) == 1:
        del table[scope]
    else:
        del numbers[bisect_right(numbers, number) - 1]


class Marks:
    """The highest number that has been put on each scope."""

    __slots__ = ("at", "below", "highest")

    def __init__(self) -> None:
        self.at: dict[m.Scope, int] = {}
        self.below: dict[m.Scope, int] = {}
        self.highest = 0

    def put(self, scope: m.Scope, number: int) -> None:
        if self.at.get(scope, 0) >= number:
            return
        self.at[scope] = number
        if number > self.highest:
            self.highest = number
        below = self.below
        for depth in range(len(scope)):
            if below.get(prefix := scope[:depth], 0) < number:
                below[prefix] = number

    def exceed(self, scope: m.Scope, number: int) -> bool:
        """Whether an overlapping scope has a mark above `number`."""
        return self.highest > number and (
            self.below.get(scope, 0) > number
            or any(self.at.get(scope[:depth], 0) > number for depth in range(len(scope) + 1))
        )

    def forget_up_to(self, number: int) -> None:
        self.at = {scope: mark for scope, mark in self.at.items() if mark > number}
        self.below = {scope: mark for scope, mark in self.below.items() if mark > number}
