"""The scheduler: rules S1 to S30 of spec/settlement.md, with no I/O and no clock.

A step obeys one command, which may wake some transactions. It then advances those, lowest epoch
first, as far as the rules let them, which may wake later ones. So a step looks only at the
transaction that it names and at those that it wakes, where the oracle looks at all.

Once a transaction is decided, its *completion jobs* are given one at a time: releases in the order
of `Txn.next_release`, or undos in the order of `Txn.next_undo`. `to_release` and `to_undo` choose
between running, looking up and giving up.
"""

from bisect import insort
from collections.abc import Callable, Iterable
from heapq import heappop, heappush
from operator import attrgetter
from typing import Any, ClassVar

from hitherto.settlement.scheduler.state import (
    ACTIVE,
    UNDECIDED,
    Claims,
    Entry,
    JobKind,
    Saved,
    Txn,
    overlaps,
    release_rank,
    restored,
    saved,
    written,
)
from hitherto_spec.settlement import messages as m

_NUMBER = attrgetter("number")


class Scheduler:
    """`was_bound` says whether a run key was bound before this scheduler was made."""

    def __init__(
        self, next_epoch: int = 1, was_bound: Callable[[str], bool] = lambda key: False
    ) -> None:
        self.next_epoch = next_epoch
        self.crashed = False
        self.unsettled: dict[int, Txn] = {}  # in epoch order
        self.claims = Claims(self.unsettled)
        self.bound: set[str] = set()  # a driver may empty it once `was_bound` knows these keys
        self.unbound: set[str] = set()  # likewise; till then, it overrides `was_bound`
        self._was_bound = was_bound
        self._actions: list[m.Action] = []
        self._dirty: dict[int, Txn] = {}  # those that this step must record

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
            if len(dirty) == 1:  # as in nearly every step
                actions.insert(0, dirty.popitem()[1].record())
            else:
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
            elif tx.phase == "stuck" and (entry := tx.next_to_complete()):
                self._actions.append(m.Stick(tx.epoch, entry.number, entry.doubt))
        return True

    def _call(self, tx: Txn, call: m.Call) -> bool:
        if tx.phase == "starting" or call.tries < 1:
            return False
        queued = call.kind in m.QUEUED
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
            note_failed_attempt(entry, job, report.outcome, tx.committed)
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
        tx.move("seal")
        tx.gated = command.gated
        if tx.declared:
            self.claims.undeclare(tx, tx.declared)
        return True

    def _approve(self, tx: Txn, _: m.Approve) -> bool:
        if tx.phase != "sealed" or not tx.asked:
            return False
        tx.move("pass gates")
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
        if tx.phase != "stuck" or (entry := tx.next_to_complete()) is None:
            return False
        tx.move("resume commit" if tx.committed else "resume abort")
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

    # Moving one transaction on, as far as the rules let it.

    def _advance(self, tx: Txn) -> None:
        if tx.blockers:
            self.claims.stop_watching(tx)
        if tx.phase == "starting":
            self._open(tx)
        elif tx.phase in ACTIVE:
            if tx.rolling and not tx.jobs:
                self._roll_back(tx)
            if not tx.rolling:
                self._proceed(tx)
        if tx.phase == "waiting":
            if self.claims.is_clear(tx, tx.footprint, tx.epoch):
                self._decide(tx)
        elif tx.phase in ("failing", "aborting"):
            self._wind_down(tx)
        if not tx.jobs and tx.phase in ("committing", "aborting"):
            self._carry_out(tx)

    def _open(self, tx: Txn) -> None:
        if tx.footprint or tx.wait:  # so far, the footprint is the key's claim
            if not self.claims.is_clear(tx, tx.footprint, tx.epoch):
                return
            clear = self.claims.clear_but_for_stuck(tx, tx.declared) if tx.wait else []
            if clear is None:
                return
            if tx.key is not None and self._is_bound(tx.key):
                self._abort(tx, "duplicate")
                return
            self.claims.rely(tx, [*tx.footprint, *clear])
        tx.move("open")
        self._actions.append(m.Open(tx.epoch))

    def _is_bound(self, key: str) -> bool:
        return key in self.bound or (key not in self.unbound and self._was_bound(key))

    def _proceed(self, tx: Txn) -> None:
        if len(tx.unfinished) > tx.jobs:
            for entry in [entry for entry in tx.unfinished.values() if entry.job is None]:
                self._start_call(tx, entry)
        if tx.phase == "open" or tx.unfinished or tx.asked or (tx.group and not tx.picked):
            return
        if not tx.gated:
            tx.move("pass gates")
        elif self.claims.is_clear(tx, tx.footprint, tx.epoch):
            self.claims.rely(tx, tx.footprint)
            tx.asked = True
            self._actions.append(m.Ask(tx.epoch))

    def _start_call(self, tx: Txn, entry: Entry) -> None:
        if tx.group and _needs_a_rival(tx, entry):
            self._answer(tx, entry, "dropped", "refused")
            return
        needs = [(scope, entry.write) for scope in entry.needs]
        if not self.claims.is_clear(tx, needs, tx.epoch) or _follows_own_call(tx, entry):
            return
        self.claims.rely(tx, needs)
        tx.set_state(entry, "started")
        shows: tuple[int, ...] = ()
        if entry.write:
            insort(tx.standing, entry, key=_NUMBER)
            self._dirty[tx.epoch] = tx
        else:
            for scope in entry.call.scopes:
                if scope not in entry.needs:
                    self.claims.add_reader(tx, scope)
            if tx.queue and entry.call.overlay:
                shows = tuple(map(_NUMBER, tx.queued_over(entry.call.scopes, entry.number)))
        entry.job = m.Run
        tx.jobs += 1
        self._actions.append(m.Run(tx.epoch, entry.number, shows))

    def _answer(self, tx: Txn, entry: Entry, state: m.State, reply: m.Reply) -> None:
        tx.set_state(entry, state)
        del tx.unfinished[entry.number]
        self._actions.append(m.Answer(tx.epoch, entry.number, reply))

    def _drop(self, tx: Txn, entries: Iterable[Entry]) -> None:
        for entry in entries:
            if entry.state == "waiting":
                self._answer(tx, entry, "dropped", "dropped")
            elif entry.state == "queued":
                tx.set_state(entry, "dropped")

    def _roll_back(self, tx: Txn) -> None:
        entry = tx.next_undo()
        # Undos go latest first, so the unwanted calls all come before any other.
        if entry is None or not entry.unwanted:
            tx.rolling = False
            self._actions.append(m.RolledBack(tx.epoch))
        elif job := to_undo(entry):
            self._issue(tx, entry, job)
        else:
            self._abort(tx, "undo failed")

    def _decide(self, tx: Txn) -> None:
        self.claims.rely(tx, tx.footprint)
        if tx.optimistic:
            self.claims.remove_reader(tx)
        tx.move("decide")
        tx.committed = True
        if len(tx.queue) > 1:
            tx.queue.sort(key=release_rank, reverse=True)
        if tx.key is not None:
            self.bound.add(tx.key)
            self.unbound.discard(tx.key)
        self._dirty[tx.epoch] = tx

    def _decline(self, tx: Txn, entry: Entry) -> None:
        """Nothing is left to undo, so the transaction settles in this step."""
        tx.set_state(entry, "failed")
        tx.move("decline")
        tx.committed, tx.reason = False, "declined"
        if tx.key is not None:
            self.bound.discard(tx.key)
            self.unbound.add(tx.key)

    def _fail(self, tx: Txn, reason: str) -> None:
        tx.move("fail")
        tx.reason = reason
        self.claims.undeclare(tx, tx.declared)

    def _abort(self, tx: Txn, reason: str) -> None:
        tx.move("abort")
        tx.reason = reason
        self.claims.undeclare(tx, tx.declared)
        self.claims.remove_reader(tx)

    def _wind_down(self, tx: Txn) -> None:
        if not tx.swept:
            tx.swept = True
            self._drop(tx, tx.calls)
        if tx.phase == "failing":
            reads = ((scope, False) for scope in tx.optimistic)
            if self.claims.is_clear(tx, reads, tx.group[0].epoch if tx.group else tx.epoch):
                tx.move("abort")
                self.claims.remove_reader(tx)

    def _carry_out(self, tx: Txn) -> None:
        entry = tx.next_to_complete()
        if entry is None:
            self._settle(tx)
        elif job := (to_release if tx.committed else to_undo)(entry):
            self._issue(tx, entry, job)
        elif tx.committed and not entry.untried and tx.declinable(entry):
            self._decline(tx, entry)
            self._settle(tx)
        else:
            tx.move("stick")
            self._dirty[tx.epoch] = tx
            self._actions.append(m.Stick(tx.epoch, entry.number, entry.doubt))
            self.claims.wake_watchers(tx)

    def _issue(self, tx: Txn, entry: Entry, job: JobKind) -> None:
        if entry.state == "queued" or (job is m.Undo and entry.state != "undoing"):
            tx.set_state(entry, "undoing" if job is m.Undo else "started")
            entry.doubt = False
            self._dirty[tx.epoch] = tx
        entry.job, entry.looked_up = job, job is m.LookUp
        tx.jobs += 1
        self._actions.append(job(tx.epoch, entry.number))

    def _settle(self, tx: Txn) -> None:
        tx.move("settle")
        del self.unsettled[tx.epoch]
        self._dirty[tx.epoch] = tx
        self._actions.append(m.Settle(tx.epoch, tx.reason))
        self.claims.free(tx, tx.footprint)
        for reader in self.claims.invalidated_by(tx):
            _mark_stale(reader, tuple(written(tx)))
            self._abort(reader, "stale")
            heappush(self.claims.woken, reader.epoch)

    _WITHOUT: ClassVar[dict[type, Callable[["Scheduler", Any], bool]]] = {
        m.Begin: _begin,
        m.Speculate: _speculate,
        m.Crash: _crash,
        m.Recover: _recover,
    }
    _WITHIN: ClassVar[dict[type, Callable[["Scheduler", Txn, Any], bool]]] = {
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


def _mark_stale(reader: Txn, changed: tuple[m.Scope, ...]) -> None:
    """No rule depends on which reads were stale, but guards forget the answers of those."""
    for entry in reader.calls:
        if not entry.write and any(overlaps(scope, changed) for scope in entry.call.scopes):
            entry.stale = True


def _needs_a_rival(tx: Txn, entry: Entry) -> bool:
    return any(
        (write or entry.write) and overlaps(scope, entry.needs)
        for rival in tx.group
        if rival.epoch < tx.epoch and rival.phase in ACTIVE
        for scope, write in rival.footprint
    )


def _follows_own_call(tx: Txn, entry: Entry) -> bool:
    for earlier in tx.unfinished.values():
        if earlier is entry:
            break
        if (earlier.write or entry.write) and any(
            overlaps(scope, earlier.call.scopes) for scope in entry.call.scopes
        ):
            return True
    return False


def to_release(entry: Entry) -> JobKind | None:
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


def to_undo(entry: Entry) -> JobKind | None:
    """None means that it is stuck."""
    call = entry.call
    if entry.untried or entry.failures >= call.tries:
        return None
    if call.voids or not entry.doubt:
        return m.Undo
    return m.LookUp if call.lookup and entry.state == "started" else None


def note_failed_attempt(entry: Entry, job: JobKind, outcome: m.Outcome, releasing: bool) -> None:
    if outcome == "not tried":
        entry.untried = True
    elif job is not m.LookUp:
        entry.failures += 1
        entry.doubt |= outcome == "unknown"
    elif entry.call.voids and outcome == "not done":
        entry.doubt = False
    elif not releasing or not entry.call.idempotent:
        entry.failures += 1
