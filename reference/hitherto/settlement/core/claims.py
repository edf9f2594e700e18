"""Who holds, relies on and optimistically reads each scope, and who must look again."""

from collections.abc import Iterable
from heapq import heappush

from hitherto.settlement.core.index import Holders, Marks
from hitherto.settlement.core.state import NEVER_RUN, Claim, Txn
from hitherto_spec.settlement.messages import Scope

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
        self.wake_watchers(tx)

    def wake_watchers(self, tx: Txn) -> None:
        for epoch in tx.watchers:
            heappush(self.woken, epoch)
        tx.watchers.clear()

    def clear(self, tx: Txn, claims: Iterable[Claim], before: int) -> bool:
        """If not, `tx` is woken when the latest transaction in its way lets go of something.

        Watching the latest makes a queue on one scope a chain, in which each wakes only the next.
        """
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

    def _latest_before(self, claim: Claim, before: int) -> int:
        """The latest holder of a conflicting claim, or 0."""
        (scope, write), (reads, writes) = claim, self._held
        latest = writes.latest_before(scope, before)
        return max(latest, reads.latest_before(scope, before)) if write and reads.at else latest

    def stop_watching(self, tx: Txn) -> None:
        for blocker in tx.blockers:
            blocker.watchers.discard(tx.epoch)
        tx.blockers.clear()

    def earliest(self, scope: Scope, otherwise: int) -> int:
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

    def late(self, tx: Txn, scopes: tuple[Scope, ...], write: bool) -> bool:
        reads, writes = self._relied
        for scope in scopes:
            if writes.exceed(scope, tx.epoch) or (write and reads.exceed(scope, tx.epoch)):
                return True
        return False

    def add_reader(self, tx: Txn, scope: Scope) -> None:
        if scope not in tx.optimistic:
            tx.optimistic.add(scope)
            self._readers.add(scope, tx.epoch)

    def remove_reader(self, tx: Txn) -> None:
        for scope in tx.optimistic:
            self._readers.remove(scope, tx.epoch)
        tx.optimistic.clear()

    def spoilt_by(self, writer: Txn) -> list[Txn]:
        if not self._readers.at:
            return []
        epochs = set().union(*(self._readers.after(s, writer.epoch) for s in written(writer)))
        return [self.unsettled[epoch] for epoch in epochs]


def _watch(tx: Txn, blocker: Txn) -> None:
    if tx.epoch not in blocker.watchers:
        blocker.watchers.add(tx.epoch)
        tx.blockers.append(blocker)


def written(tx: Txn) -> set[Scope]:
    ran = (entry for entry in tx.calls if entry.write and entry.state not in NEVER_RUN)
    return {scope for entry in ran for scope in entry.call.scopes}
