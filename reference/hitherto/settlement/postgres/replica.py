"""A process's copy of the shared state: a function of the log, with no I/O and no clock.

Every entry becomes commands for the core, which makes every decision.
"""

from typing import Any

from hitherto.settlement.postgres import entries as e
from hitherto.settlement.postgres.kept import Kept, KeptCall
from hitherto.settlement.scheduler.scheduler import Scheduler
from hitherto.settlement.scheduler.state import UNDECIDED, Txn, duplicate
from hitherto_spec.settlement import messages as m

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
        self.core = rules(next_epoch, self.bound.__contains__)
        self.kept: dict[int, Kept] = {}  # the unsettled
        self.heard: dict[int, int] = {}  # the position of each member's latest entry
        self.size = 0  # of the entries of the unsettled
        self.changes: dict[int, Kept] = {}  # what the tables may lack, by epoch
        self.results: dict[str, str] = {}  # of the keys among those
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
        self.changes = {k: kept for k, kept in self.changes.items() if kept.changed > marker}
        self.results = {
            k: text for k, text in self.results.items() if self.bound.get(k, 0) > marker
        }

    def keep(self, kept: Kept) -> None:
        """One that the core has been loaded with."""
        tx = kept.tx
        self.kept[tx.epoch] = kept
        self.size += kept.size
        if tx.committed and tx.key is not None:
            self.core.bound.add(tx.key)

    def evict_all(self) -> None:
        """At the next position. None of their transactions is decided meanwhile."""
        self.position += 1
        for kept in reversed(list(self.kept.values())):
            if kept.owner is not None and kept.tx.phase in UNDECIDED:
                self._note(self.core.step(m.Abort(kept.tx.epoch, "crashed")))
        for member in list(self.heard):
            self._evict(member)

    def owner_of(self, epoch: int) -> int | None:
        """Also of one that has just settled."""
        return (self.kept.get(epoch) or self.changes[epoch]).owner

    def _forget_keys(self, marker: int) -> None:
        """For this line and all later ones, the server has looked in tables that have them."""
        self._marker = marker
        wanted = {tx.key for tx in self.core.unsettled.values()}
        for key in [k for k, at in self.bound.items() if at <= marker and k not in wanted]:
            del self.bound[key]
        self.forget_changes(marker)

    def _command(self, line: e.Line, step: e.Step) -> list[m.Action]:
        command = step.command
        if isinstance(command, m.Begin | m.Speculate):
            return self._begin(line, command)
        if isinstance(command, m.Crash | m.Recover | m.Resolve):
            return REJECTED
        kept = self.kept.get(command.epoch)
        if kept is None or kept.owner != line.member:
            return REJECTED
        actions = self.core.step(command)
        if actions == REJECTED:
            return actions
        if len(kept.tx.calls) > len(kept.calls):
            kept.calls.append(KeptCall(step.tool, dict(step.detail), step.lacks_image))
        elif type(command) is m.Report:
            call = kept.calls[command.number - 1]
            call.detail.update(step.detail)
            call.ended = tick_of_job(line.position) - 1
        elif type(command) is m.Seal:
            kept.result = step.result
        self._weigh(kept, line)
        return self._note(actions)

    def _begin(self, line: e.Line, command: m.Begin | m.Speculate) -> list[m.Action]:
        if type(command) is m.Begin and command.key is not None and line.confirmed:
            self.bound.setdefault(command.key, 0)
        first = self.core.next_epoch
        actions = self.core.step(command)
        for epoch in range(first, self.core.next_epoch):
            tx = self.core.unsettled.get(epoch) or duplicate(epoch, getattr(command, "key", None))
            self.kept[epoch] = Kept(tx, line.member, line.stamp / 1e6)
        return self._note(actions)

    def _image(self, line: e.Line, image: e.Image) -> None:
        if (kept := self.kept.get(image.epoch)) is not None and kept.owner == line.member:
            call = kept.calls[image.number - 1]
            call.detail["before"], call.lacks_image = image.before, False
            self._record(image.epoch)
            self._weigh(kept, line)

    def _weigh(self, kept: Kept, line: e.Line) -> None:
        kept.size += line.size
        self.size += line.size

    def _evict(self, member: int) -> list[m.Action]:
        heard, actions = self.heard.pop(member, 0), []
        owned = [kept.tx for kept in self.kept.values() if kept.owner == member]
        for tx in owned:
            kept = self.kept[tx.epoch]
            kept.owner = None
            for entry, call in zip(tx.calls, kept.calls, strict=True):
                call.lost = entry.job is not None and call.given <= heard and not call.lacks_image
        for tx in reversed(owned):  # so that none commits because another has aborted
            if tx.phase in UNDECIDED:
                actions += self._note(self.core.step(m.Abort(tx.epoch, "crashed")))
        for tx in owned:
            for entry in list(tx.unfinished.values()):
                if not entry.write or not self.kept[tx.epoch].calls[entry.number - 1].lost:
                    actions += self._report(tx, entry.number, "not done")
        return actions

    def _report(self, tx: Txn, number: int, outcome: m.Outcome) -> list[m.Action]:
        call = self.kept[tx.epoch].calls[number - 1]
        call.lost, call.ended = False, tick_of_job(self.position) - 1
        if outcome == "unknown":
            call.detail["error"] = "its process died, or lost its lease"
        return self._note(self.core.step(m.Report(tx.epoch, number, outcome)))

    def _take(self, member: int, take: e.Take) -> list[m.Action]:
        kept = self.kept.get(take.epoch)
        if kept is None or kept.owner is not None or self.core.crashed:
            return REJECTED
        tx = kept.tx
        if take.question != (kept.question if tx.phase == "stuck" else 0):
            return REJECTED
        jobs = [(entry, entry.job, entry.call) for entry in tx.calls if entry.job is not None]
        self._own(member, take)
        if take.answer is not None and (halted := tx.next_to_complete()):
            call = kept.calls[halted.number - 1]
            answer = {"answer": take.answer, "note": take.note}
            call.detail["resolutions"] = [*call.detail.get("resolutions", ()), answer]
            if take.answer != "abandon":  # which leaves open whether it happened
                call.detail.pop("doubt", None)
            call.ended = tick_of_job(self.position) - 1
            return self._note(self.core.step(m.Resolve(tx.epoch, take.answer)))
        actions: list[m.Action] = []
        for entry, job, promised in jobs:
            # A job that was chosen under promises which the new owner does not make is not its.
            blind = entry.call != promised and (entry.doubt or job is not m.Run)
            if kept.calls[entry.number - 1].lost or blind:
                actions += self._report(tx, entry.number, "unknown")
            else:
                actions += self._note([job(tx.epoch, entry.number)])
        return actions

    def _own(self, member: int, take: e.Take) -> None:
        self.kept[take.epoch].owner = member
        for entry, call in zip(self.core.unsettled[take.epoch].calls, take.calls, strict=True):
            entry.call = call

    def _recover(self, member: int, recovery: e.Recover) -> list[m.Action]:
        if not self.core.crashed:
            return REJECTED
        for take in recovery.takes:
            self._own(member, take)
        return self._note(self.core.step(m.Recover()))

    def _note(self, actions: list[Any]) -> list[m.Action]:
        position = self.position
        for action in actions:
            kind = type(action)
            if kind is m.Record:
                self._record(action.epoch)
            elif kind in JOBS:
                call = self.kept[action.epoch].calls[action.number - 1]
                call.given = position
                if call.began is None:
                    call.began = tick_of_job(position)
            elif kind is m.Stick:
                kept = self.kept[action.epoch]
                kept.owner = None
                if action.doubt:
                    kept.calls[action.number - 1].detail["doubt"] = True
            elif kind is m.Settle:
                self.size -= self.kept.pop(action.epoch).size
        self.core.unbound.clear()
        return actions

    def _record(self, epoch: int) -> None:
        kept = self.changes[epoch] = self.kept[epoch]
        tx, kept.changed = kept.tx, self.position
        if tx.phase == "committed" and tx.key is not None:
            self.core.bound.discard(tx.key)
            self.bound[tx.key] = self.position
            if kept.result is not None:
                self.results[tx.key] = kept.result
