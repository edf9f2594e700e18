"""A process's copy of the shared state: a function of the log, with no I/O and no clock.

This is state machine replication. Every entry becomes commands for the scheduler, which makes every
decision, so all processes that have read the same lines agree.
"""

from dataclasses import dataclass, field
from typing import Any

import msgspec

from hitherto.settlement.ledgers.rows import CallRow, TransactionRow
from hitherto.settlement.ledgers.standing import DETAIL, TURN, RunRow, run_row
from hitherto.settlement.postgres import entries as e
from hitherto.settlement.scheduler.scheduler import Scheduler
from hitherto.settlement.scheduler.state import SETTLED, UNDECIDED, Entry, Txn, duplicate
from hitherto_spec.settlement import messages as m


class ReplicatedCall(msgspec.Struct, omit_defaults=True):
    tool: str
    detail: dict[str, Any]
    lacks_image: bool = False
    began: int | None = None
    ended: int | None = None
    given: int = 0  # the position at which it got its latest job
    lost: bool = False  # an evicted owner may have started that job


@dataclass(slots=True)
class ReplicatedTransaction:
    tx: Txn
    owner: int | None
    began_at: float
    calls: list[ReplicatedCall] = field(default_factory=list)
    result: str | None = None
    size: int = 0  # of its entries
    changed: int = 0  # the position of its latest record
    run: RunRow | None = None  # once it has settled

    @property
    def question(self) -> int:
        """The number of the one that it asks if it is stuck."""
        return 1 + sum(len(call.detail.get("resolutions", ())) for call in self.calls)

    def row(self) -> TransactionRow:
        tx = self.tx
        calls = [_call_row(entry, call) for entry, call in zip(tx.calls, self.calls, strict=True)]
        head = (tx.epoch, tx.phase, tx.committed, tx.reason, tx.key, len(calls), self.began_at)
        result = self.result if tx.phase == "committed" else None
        return TransactionRow(*head, calls, result, run=self.run)


def _call_row(entry: Entry, call: ReplicatedCall) -> CallRow:
    ticks = (call.began, call.ended)
    return CallRow.of(
        entry.number, call.tool, entry.call, entry.state, ticks, call.detail, call.lacks_image
    )


REJECTED: list[m.Action] = [m.Reject()]
JOBS = (m.Run, m.LookUp, m.Undo)


def tick_of_job(position: int) -> int:
    """A report at the same position has the tick before, since it comes first in its step."""
    return 2 * position + 1


class Replica:
    """A run key is stored as bound only once its transaction has settled, so none is taken back.

    Until then the transaction may be declined, and its claim makes all others wait for the key.
    """

    def __init__(
        self, position: int = 0, next_epoch: int = 1, rules: type[Scheduler] = Scheduler
    ) -> None:
        self.position = position
        # The run keys that the tables may have lacked, with where they were bound; and those that
        # unsettled transactions have, and that the tables did not lack.
        self.bound: dict[str, int] = {}
        self.scheduler = rules(next_epoch, self.bound.__contains__)
        self.transactions: dict[int, ReplicatedTransaction] = {}  # the unsettled
        self.heard: dict[int, int] = {}  # the position of each member's latest entry
        self.size = 0  # of the entries of the unsettled
        self.changes: dict[int, ReplicatedTransaction] = {}  # what the tables may lack, by epoch
        self.results: dict[str, str] = {}  # of the keys among those
        self.runs: dict[str, list[RunRow]] = {}  # what those add to their runs
        self._marker = 0

    def apply(self, line: e.Line, entry: e.Entry) -> list[m.Action]:
        self.position = line.position
        if line.marker != self._marker:
            self._forget_keys(line.marker)
        actions: list[m.Action] = []
        if type(entry) is e.Step:
            actions = self._command(line, entry)
        elif type(entry) is e.Image:
            self._image(line, entry)
        elif type(entry) is e.Amend:
            self._amend(line, entry)
        elif type(entry) is e.Take:
            actions = self._take(line.member, entry)
        elif type(entry) is e.Recover:
            actions = self._recover(line.member, entry)
        elif type(entry) is e.Evict and line.confirmed:
            actions = self._evict(entry.member)
            if entry.member == line.member:
                return actions
        self.heard[line.member] = line.position
        return actions

    def forget_changes(self, marker: int) -> None:
        """The tables have everything up to `marker`."""
        self.changes = {k: shared for k, shared in self.changes.items() if shared.changed > marker}
        self.results = {
            k: text for k, text in self.results.items() if self.bound.get(k, 0) > marker
        }
        self.runs = {}
        for shared in self.changes.values():
            if shared.run is not None:
                self.runs.setdefault(shared.run.run, []).append(shared.run)

    def keep(self, shared: ReplicatedTransaction) -> None:
        """One that the scheduler has been loaded with."""
        tx = shared.tx
        self.transactions[tx.epoch] = shared
        self.size += shared.size
        if tx.committed and tx.key is not None:
            self.scheduler.bound.add(tx.key)

    def evict_all(self) -> None:
        """At the next position. None of their transactions is decided meanwhile."""
        self.position += 1
        for shared in reversed(list(self.transactions.values())):
            if shared.owner is not None and shared.tx.phase in UNDECIDED:
                self._note(self.scheduler.step(m.Abort(shared.tx.epoch, "crashed")))
        for member in list(self.heard):
            self._evict(member)

    def owner_of(self, epoch: int) -> int | None:
        """Also of one that has just settled."""
        return (self.transactions.get(epoch) or self.changes[epoch]).owner

    def _forget_keys(self, marker: int) -> None:
        """For this line and all later ones, the server has looked in tables that have them."""
        self._marker = marker
        wanted = {tx.key for tx in self.scheduler.unsettled.values()}
        for key in [k for k, at in self.bound.items() if at <= marker and k not in wanted]:
            del self.bound[key]
        self.forget_changes(marker)

    def _command(self, line: e.Line, step: e.Step) -> list[m.Action]:
        command = step.command
        if isinstance(command, m.Begin | m.Speculate):
            return self._begin(line, command)
        if isinstance(command, m.Crash | m.Recover | m.Resolve):
            return REJECTED
        shared = self.transactions.get(command.epoch)
        if shared is None or shared.owner != line.member:
            return REJECTED
        actions = self.scheduler.step(command)
        if actions == REJECTED:
            return actions
        if len(shared.tx.calls) > len(shared.calls):
            shared.calls.append(ReplicatedCall(step.tool, dict(step.detail), step.lacks_image))
        elif type(command) is m.Report:
            call = shared.calls[command.number - 1]
            call.detail.update(step.detail)
            call.ended = tick_of_job(line.position) - 1
        elif type(command) is m.Seal:
            shared.result = step.result
        self._weigh(shared, line)
        return self._note(actions)

    def _begin(self, line: e.Line, command: m.Begin | m.Speculate) -> list[m.Action]:
        if type(command) is m.Begin and command.key is not None and line.confirmed:
            self.bound.setdefault(command.key, 0)
        first = self.scheduler.next_epoch
        actions = self.scheduler.step(command)
        for epoch in range(first, self.scheduler.next_epoch):
            tx = self.scheduler.unsettled.get(epoch) or duplicate(
                epoch, getattr(command, "key", None)
            )
            self.transactions[epoch] = ReplicatedTransaction(tx, line.member, line.stamp / 1e6)
        return self._note(actions)

    def _image(self, line: e.Line, image: e.Image) -> None:
        if (
            shared := self.transactions.get(image.epoch)
        ) is not None and shared.owner == line.member:
            call = shared.calls[image.number - 1]
            call.detail["before"], call.lacks_image = image.before, False
            self._record(image.epoch)
            self._weigh(shared, line)

    def _amend(self, line: e.Line, amend: e.Amend) -> None:
        shared = self.transactions.get(amend.epoch)
        if shared is not None and shared.owner == line.member:
            shared.calls[amend.number - 1].detail.update(amend.detail)

    def _weigh(self, shared: ReplicatedTransaction, line: e.Line) -> None:
        shared.size += line.size
        self.size += line.size

    def _evict(self, member: int) -> list[m.Action]:
        heard, actions = self.heard.pop(member, 0), []
        owned = [shared.tx for shared in self.transactions.values() if shared.owner == member]
        for tx in owned:
            shared = self.transactions[tx.epoch]
            shared.owner = None
            for entry, call in zip(tx.calls, shared.calls, strict=True):
                call.lost = entry.job is not None and call.given <= heard and not call.lacks_image
        for tx in reversed(owned):  # so that none commits because another has aborted
            if tx.phase in UNDECIDED:
                actions += self._note(self.scheduler.step(m.Abort(tx.epoch, "crashed")))
        for tx in owned:
            for entry in list(tx.unfinished.values()):
                if not entry.write or not self.transactions[tx.epoch].calls[entry.number - 1].lost:
                    actions += self._report(tx, entry.number, "not done")
        return actions

    def _report(self, tx: Txn, number: int, outcome: m.Outcome) -> list[m.Action]:
        call = self.transactions[tx.epoch].calls[number - 1]
        call.lost, call.ended = False, tick_of_job(self.position) - 1
        if outcome == "unknown":
            call.detail["error"] = "its process died, or lost its lease"
        return self._note(self.scheduler.step(m.Report(tx.epoch, number, outcome)))

    def _take(self, member: int, take: e.Take) -> list[m.Action]:
        shared = self.transactions.get(take.epoch)
        if shared is None or shared.owner is not None or self.scheduler.crashed:
            return REJECTED
        tx = shared.tx
        if take.question != (shared.question if tx.phase == "stuck" else 0):
            return REJECTED
        jobs = [(entry, entry.job, entry.call) for entry in tx.calls if entry.job is not None]
        self._own(member, take)
        if take.answer is not None and (halted := tx.next_to_complete()):
            call = shared.calls[halted.number - 1]
            answer = {"answer": take.answer, "note": take.note}
            call.detail["resolutions"] = [*call.detail.get("resolutions", ()), answer]
            if take.answer != "abandon":  # which leaves open whether it happened
                call.detail.pop("doubt", None)
            call.ended = tick_of_job(self.position) - 1
            return self._note(self.scheduler.step(m.Resolve(tx.epoch, take.answer)))
        actions: list[m.Action] = []
        for entry, job, promised in jobs:
            # A job that was chosen under promises which the new owner does not make is not its.
            blind = entry.call != promised and (entry.doubt or job is not m.Run)
            if shared.calls[entry.number - 1].lost or blind:
                actions += self._report(tx, entry.number, "unknown")
            else:
                actions += self._note([job(tx.epoch, entry.number)])
        return actions

    def _own(self, member: int, take: e.Take) -> None:
        self.transactions[take.epoch].owner = member
        for entry, call in zip(self.scheduler.unsettled[take.epoch].calls, take.calls, strict=True):
            entry.call = call

    def _recover(self, member: int, recovery: e.Recover) -> list[m.Action]:
        if not self.scheduler.crashed:
            return REJECTED
        for take in recovery.takes:
            self._own(member, take)
        return self._note(self.scheduler.step(m.Recover()))

    def _note(self, actions: list[Any]) -> list[m.Action]:
        position = self.position
        for action in actions:
            kind = type(action)
            if kind is m.Record:
                self._record(action.epoch)
            elif kind in JOBS:
                call = self.transactions[action.epoch].calls[action.number - 1]
                call.given = position
                if call.began is None:
                    call.began = tick_of_job(position)
            elif kind is m.Stick:
                shared = self.transactions[action.epoch]
                shared.owner = None
                if action.doubt:
                    shared.calls[action.number - 1].detail["doubt"] = True
            elif kind is m.Settle:
                self.size -= self.transactions.pop(action.epoch).size
        self.scheduler.unbound.clear()
        return actions

    def _record(self, epoch: int) -> None:
        shared = self.changes[epoch] = self.transactions[epoch]
        tx, shared.changed = shared.tx, self.position
        if tx.phase in SETTLED and shared.calls and shared.calls[0].tool == TURN:
            shared.run = run_row(tx, [call.detail.get(DETAIL) for call in shared.calls])
            if shared.run is not None:
                self.runs.setdefault(shared.run.run, []).append(shared.run)
        if tx.phase == "committed" and tx.key is not None:
            self.scheduler.bound.discard(tx.key)
            self.bound[tx.key] = self.position
            if shared.result is not None:
                self.results[tx.key] = shared.result
