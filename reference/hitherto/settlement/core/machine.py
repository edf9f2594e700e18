"""Taking commands. A step looks only at the transaction that it names, and at those it wakes."""

from collections.abc import Callable, Iterable
from heapq import heappop, heappush
from typing import Any, ClassVar

from hitherto.settlement.core import chores
from hitherto.settlement.core.claims import Claims, written
from hitherto.settlement.core.progress import Progress
from hitherto.settlement.core.state import (
    ACTIVE,
    UNDECIDED,
    Entry,
    Saved,
    Txn,
    overlaps,
    restored,
    saved,
)
from hitherto_spec.settlement import messages as m


class Core(Progress):
    def __init__(
        self, next_epoch: int = 1, was_bound: Callable[[str], bool] = lambda key: False
    ) -> None:
        super().__init__(was_bound)
        self.next_epoch = next_epoch
        self.crashed = False

    def step(self, command: m.Command) -> list[m.Action]:
        kind = type(command)
        if self.crashed is not (kind is m.Recover):
            return [m.Reject()]
        if (obey := self._WITHIN.get(kind)) is not None:
            tx = self.unsettled.get(command.epoch)  # type: ignore[union-attr]
            if tx is None or not obey(self, tx, command):
                return [m.Reject()]
            heappush(self.claims.woken, tx.epoch)
        elif not self._WITHOUT[kind](self, command):
            return [m.Reject()]

        woken, last = self.claims.woken, 0
        while woken:
            epoch = heappop(woken)
            if epoch != last and (tx := self.unsettled.get(epoch)):
                last = epoch
                self._advance(tx)
        actions, self._actions = self._actions, []
        if dirty := self._dirty:
            actions[:0] = [dirty[epoch].record() for epoch in sorted(dirty)]
            dirty.clear()
        return actions

    def frontier(self, scope: m.Scope) -> int:
        return self.claims.earliest(scope, self.next_epoch)

    def load(self, records: Iterable[Saved]) -> None:
        """Be as after a crash that left these records, which are in epoch order."""
        self.crashed = True
        self.unsettled = {record.epoch: restored(record) for record in records}
        self.claims = Claims(self.unsettled)
        for tx in self.unsettled.values():
            for claim in tx.footprint:
                self.claims.hold(tx, claim)

    # Each of the following returns whether its command was in place.

    def _begin(self, command: m.Begin) -> bool:
        tx = self._enter()
        for scope in command.reads:
            self.claims.declare(tx, (scope, False))
        for scope in command.writes:
            self.claims.declare(tx, (scope, True))
        if command.key is not None:
            tx.key = command.key
            self.claims.touch(tx, ((m.RUN_KEYS, command.key), True))
        tx.wait = command.wait
        return True

    def _speculate(self, command: m.Speculate) -> bool:
        group = tuple(self._enter() for _ in range(command.branches))
        for tx in group:
            tx.group = group
        return bool(group)

    def _enter(self) -> Txn:
        tx = self.unsettled[self.next_epoch] = Txn(self.next_epoch)
        self.next_epoch += 1
        heappush(self.claims.woken, tx.epoch)
        return tx

    def _crash(self, _: m.Crash) -> bool:
        self.load([record for tx in self.unsettled.values() if (record := saved(tx))])
        return True

    def _recover(self, _: m.Recover) -> bool:
        self.crashed = False
        for tx in self.unsettled.values():
            heappush(self.claims.woken, tx.epoch)
            if tx.phase in UNDECIDED:
                self._abort(tx, "crashed")
            elif tx.phase == "stuck" and (entry := tx.next_chore()):
                self._actions.append(m.Stick(tx.epoch, entry.number, entry.doubt))
        return True

    def _call(self, tx: Txn, call: m.Call) -> bool:
        if tx.phase == "starting" or call.tries < 1:
            return False
        queued = call.kind in ("buffered", "irreversible")
        entry = Entry(len(tx.calls) + 1, call, "queued" if queued else "waiting")
        if why := self._refusal(tx, entry):
            self._actions.append(m.Refuse(tx.epoch, why))
            if why == "late" or tx.phase in ("sealed", "waiting"):
                self._abort(tx, "late" if why == "late" else "refused")
            return True
        if not entry.write:
            entry.needs = tuple(s for s in call.scopes if _covered(tx, s)) if tx.declared else ()
        tx.calls.append(entry)
        tx.changed.append(entry)
        for scope in call.scopes:
            self.claims.touch(tx, (scope, entry.write))
        if queued:
            tx.queue.append(entry)
            self._actions.append(m.Answer(tx.epoch, entry.number, "queued"))
        else:
            tx.unfinished[entry.number] = entry
        for sibling in tx.group:  # one of its waiting calls may now need this branch to settle
            if sibling.epoch > tx.epoch and sibling.unfinished:
                heappush(self.claims.woken, sibling.epoch)
        return True

    def _refusal(self, tx: Txn, entry: Entry) -> m.Refusal | None:
        scopes = entry.call.scopes
        if tx.phase != "open":
            return "not open"
        blind = entry.state == "waiting" and (entry.write or not entry.call.overlay)
        if blind and tx.queue and tx.queued_over(scopes, entry.number):
            return "own write"
        if tx.group and not entry.write:
            rivals = (other for other in tx.group if other is not tx and other.phase in ACTIVE)
            if any(overlaps(scope, scopes) for rival in rivals for scope in written(rival)):
                return "sibling"
        return "late" if self.claims.late(tx, scopes, entry.write) else None

    def _report(self, tx: Txn, report: m.Report) -> bool:
        if not 0 < report.number <= len(tx.calls):
            return False
        entry = tx.calls[report.number - 1]
        if (job := entry.job) is None:
            return False
        entry.job = None
        tx.jobs -= 1
        if entry.number in tx.unfinished:
            self._end_call(tx, entry, report.outcome)
        elif report.outcome == "done":
            self._acknowledge(tx, entry)
        else:
            chores.note_setback(entry, job, report.outcome, tx.committed)
        return True

    def _end_call(self, tx: Txn, entry: Entry, outcome: m.Outcome) -> None:
        if outcome == "done":
            entry.doubt, entry.failures = False, 0
            self._answer(tx, entry, "done", "done")
        elif not entry.write or not (entry.doubt or outcome == "unknown"):
            self._answer(tx, entry, "failed", "failed")
        else:
            entry.doubt = True
            entry.failures += 1
            repeatable = entry.call.idempotent and entry.failures < entry.call.tries
            if repeatable and tx.phase in ACTIVE and not entry.unwanted:
                self._issue(tx, entry, m.Run)
                return
            entry.failures = 0
            self._answer(tx, entry, "started", "unknown")
            if tx.phase in ACTIVE:
                self._fail(tx, "unknown")

    def _acknowledge(self, tx: Txn, entry: Entry) -> None:
        tx.set_state(entry, "undone" if entry.state == "undoing" else "done")
        entry.doubt, entry.failures = False, 0
        self._dirty[tx.epoch] = tx

    def _give_up(self, tx: Txn, command: m.GiveUp) -> bool:
        if tx.phase != "open":
            return False
        depth = len(command.scope)
        self.claims.undeclare(tx, {c for c in tx.declared if c[0][:depth] == command.scope})
        return True

    def _begin_rollback(self, tx: Txn, command: m.RollBack) -> bool:
        if tx.phase != "open" or command.number < 1:
            return False
        tx.rolling = True
        unwanted = tx.calls[command.number - 1 :]
        for entry in unwanted:
            entry.unwanted = True
        self._drop(tx, unwanted)
        return True

    def _seal(self, tx: Txn, command: m.Seal) -> bool:
        if tx.phase != "open":
            return False
        tx.phase, tx.gated = "sealed", command.gated
        if tx.declared:
            self.claims.undeclare(tx, tx.declared)
        return True

    def _approve(self, tx: Txn, _: m.Approve) -> bool:
        if tx.phase != "sealed" or not tx.asked:
            return False
        tx.phase = "waiting"
        return True

    def _pick(self, tx: Txn, _: m.Pick) -> bool:
        if tx.phase not in ACTIVE or not tx.group or tx.picked:
            return False
        tx.picked = True
        for sibling in tx.group:
            if sibling is not tx and sibling.phase in UNDECIDED:
                self._abort(sibling, "lost")
                heappush(self.claims.woken, sibling.epoch)
        return True

    def _take_failure(self, tx: Txn, command: m.Fail) -> bool:
        if in_place := tx.phase in ACTIVE:
            self._fail(tx, command.reason)
        return in_place

    def _take_abort(self, tx: Txn, command: m.Abort) -> bool:
        if in_place := tx.phase in UNDECIDED:
            self._abort(tx, command.reason)
        return in_place

    def _resolve(self, tx: Txn, command: m.Resolve) -> bool:
        if tx.phase != "stuck" or (entry := tx.next_chore()) is None:
            return False
        tx.phase = "committing" if tx.committed else "aborting"
        self._dirty[tx.epoch] = tx
        entry.failures, entry.looked_up, entry.untried = 0, False, False
        if command.answer == "done":
            self._acknowledge(tx, entry)
        elif command.answer == "not done":
            entry.doubt = False
            if not tx.committed and entry.state == "started":
                tx.set_state(entry, "failed")
        elif command.answer == "abandon":
            if tx.committed and tx.declinable(entry):
                self._decline(tx, entry)
            else:
                tx.set_state(entry, "abandoned")  # its doubt stays, for the driver to record
        return True

    _WITHOUT: ClassVar[dict[type, Callable[["Core", Any], bool]]] = {
        m.Begin: _begin,
        m.Speculate: _speculate,
        m.Crash: _crash,
        m.Recover: _recover,
    }
    _WITHIN: ClassVar[dict[type, Callable[["Core", Txn, Any], bool]]] = {
        m.Call: _call,
        m.Report: _report,
        m.GiveUp: _give_up,
        m.RollBack: _begin_rollback,
        m.Seal: _seal,
        m.Approve: _approve,
        m.Pick: _pick,
        m.Fail: _take_failure,
        m.Abort: _take_abort,
        m.Resolve: _resolve,
    }


def _covered(tx: Txn, scope: m.Scope) -> bool:
    prefixes = (scope[:depth] for depth in range(len(scope) + 1))
    return any((p, True) in tx.declared or (p, False) in tx.declared for p in prefixes)
