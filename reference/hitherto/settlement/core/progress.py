"""Moving one transaction on, as far as the rules let it."""

from bisect import insort
from collections.abc import Callable, Iterable
from heapq import heappush
from operator import attrgetter

from hitherto.settlement.core import chores
from hitherto.settlement.core.claims import Claims
from hitherto.settlement.core.state import ACTIVE, Entry, Txn, overlaps, release_rank
from hitherto_spec.settlement import messages as m

_NUMBER = attrgetter("number")


class Progress:
    def __init__(self, was_bound: Callable[[str], bool]) -> None:
        self.unsettled: dict[int, Txn] = {}  # in epoch order
        self.claims = Claims(self.unsettled)
        self.bound: set[str] = set()  # a driver may empty it once `was_bound` knows these keys
        self.unbound: set[str] = set()  # likewise; till then, it overrides `was_bound`
        self._was_bound = was_bound
        self._actions: list[m.Action] = []
        self._dirty: dict[int, Txn] = {}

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
            if self.claims.clear(tx, tx.footprint, tx.epoch):
                self._decide(tx)
        elif tx.phase in ("failing", "aborting"):
            self._wind_down(tx)
        if not tx.jobs and tx.phase in ("committing", "aborting"):
            self._carry_out(tx)

    def _open(self, tx: Txn) -> None:
        if tx.footprint or tx.wait:  # so far, the footprint is the key's claim
            if not self.claims.clear(tx, tx.footprint, tx.epoch):
                return
            clear = self.claims.clear_but_for_stuck(tx, tx.declared) if tx.wait else []
            if clear is None:
                return
            if tx.key is not None and self._is_bound(tx.key):
                self._abort(tx, "duplicate")
                return
            self.claims.rely(tx, [*tx.footprint, *clear])
        tx.phase = "open"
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
            tx.phase = "waiting"
        elif self.claims.clear(tx, tx.footprint, tx.epoch):
            self.claims.rely(tx, tx.footprint)
            tx.asked = True
            self._actions.append(m.Ask(tx.epoch))

    def _start_call(self, tx: Txn, entry: Entry) -> None:
        if tx.group and _needs_a_rival(tx, entry):
            self._answer(tx, entry, "dropped", "refused")
            return
        needs = [(scope, entry.write) for scope in entry.needs]
        if not self.claims.clear(tx, needs, tx.epoch) or _follows_own_call(tx, entry):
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
        if entry is None or not entry.unwanted:
            tx.rolling = False
            self._actions.append(m.RolledBack(tx.epoch))
        elif job := chores.to_undo(entry):
            self._issue(tx, entry, job)
        else:
            self._abort(tx, "undo failed")

    def _decide(self, tx: Txn) -> None:
        self.claims.rely(tx, tx.footprint)
        if tx.optimistic:
            self.claims.remove_reader(tx)
        tx.phase, tx.committed = "committing", True
        if len(tx.queue) > 1:
            tx.queue.sort(key=release_rank, reverse=True)
        if tx.key is not None:
            self.bound.add(tx.key)
            self.unbound.discard(tx.key)
        self._dirty[tx.epoch] = tx

    def _decline(self, tx: Txn, entry: Entry) -> None:
        """Nothing is left to undo, so the transaction settles in this step."""
        tx.set_state(entry, "failed")
        tx.phase, tx.committed, tx.reason = "aborting", False, "declined"
        if tx.key is not None:
            self.bound.discard(tx.key)
            self.unbound.add(tx.key)

    def _fail(self, tx: Txn, reason: str) -> None:
        tx.phase, tx.reason = "failing", reason
        self.claims.undeclare(tx, tx.declared)

    def _abort(self, tx: Txn, reason: str) -> None:
        tx.phase, tx.reason = "aborting", reason
        self.claims.undeclare(tx, tx.declared)
        self.claims.remove_reader(tx)

    def _wind_down(self, tx: Txn) -> None:
        if not tx.swept:
            tx.swept = True
            self._drop(tx, tx.calls)
        if tx.phase == "failing":
            reads = ((scope, False) for scope in tx.optimistic)
            if self.claims.clear(tx, reads, tx.group[0].epoch if tx.group else tx.epoch):
                tx.phase = "aborting"
                self.claims.remove_reader(tx)

    def _carry_out(self, tx: Txn) -> None:
        entry = tx.next_chore()
        if entry is None:
            self._settle(tx)
        elif job := (chores.to_release if tx.committed else chores.to_undo)(entry):
            self._issue(tx, entry, job)
        elif tx.committed and not entry.untried and tx.declinable(entry):
            self._decline(tx, entry)
            self._settle(tx)
        else:
            tx.phase = "stuck"
            self._dirty[tx.epoch] = tx
            self._actions.append(m.Stick(tx.epoch, entry.number, entry.doubt))
            self.claims.wake_watchers(tx)

    def _issue(self, tx: Txn, entry: Entry, job: chores.Job) -> None:
        if entry.state == "queued" or (job is m.Undo and entry.state != "undoing"):
            tx.set_state(entry, "undoing" if job is m.Undo else "started")
            entry.doubt = False
            self._dirty[tx.epoch] = tx
        entry.job, entry.looked_up = job, job is m.LookUp
        tx.jobs += 1
        self._actions.append(job(tx.epoch, entry.number))

    def _settle(self, tx: Txn) -> None:
        tx.phase = "committed" if tx.committed else "aborted"
        del self.unsettled[tx.epoch]
        self._dirty[tx.epoch] = tx
        self._actions.append(m.Settle(tx.epoch, tx.reason))
        self.claims.free(tx, tx.footprint)
        for reader in self.claims.spoilt_by(tx):
            self._abort(reader, "stale")
            heappush(self.claims.woken, reader.epoch)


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
