"""The settlement machine, as plainly as it can be said: commands in, actions out.

It keeps no index and forgets no reliance. The comments cite spec/settlement.md.
"""

from dataclasses import replace

from hitherto_spec.settlement import effects, lifecycle
from hitherto_spec.settlement import messages as m
from hitherto_spec.settlement.state import Claim, Entry, Transaction, conflict, is_prefix


class Machine:
    def __init__(self) -> None:
        # These three survive a crash.
        self.next_epoch = 1
        self.records: dict[int, Transaction] = {}
        self.bound_keys: set[str] = set()

        self.crashed = False
        self.unsettled: dict[int, Transaction] = {}  # in epoch order
        self.reliances: set[tuple[int, Claim]] = set()
        self.out = effects.Output()

    def step(self, command: m.Command) -> list[m.Action]:
        """S1."""
        if self.crashed != isinstance(command, m.Recover) or not self.obey(command):
            return [m.Reject()]
        known = dict(self.unsettled)
        if not self.crashed:
            for tx in known.values():
                self.advance(tx)
        out, self.out = self.out, effects.Output()
        return [*(self.record(known[epoch]) for epoch in sorted(out.dirty)), *out.actions]

    def frontier(self, scope: m.Scope) -> int:
        """S6."""
        probe = [Claim(scope, True)]
        holders = (tx.epoch for tx in self.unsettled.values() if conflict(probe, tx.claims))
        return min(holders, default=self.next_epoch)

    # Definitions

    def clear(self, epoch: int, claims: list[Claim]) -> bool:
        """S6."""
        return not any(
            conflict(claims, other.claims)
            for other in self.unsettled.values()
            if other.epoch < epoch
        )

    def only_stuck_in_the_way(self, tx: Transaction) -> bool:
        """S5."""
        return all(
            other.phase == "stuck"
            for other in self.unsettled.values()
            if other.epoch < tx.epoch and conflict(tx.declared, other.claims)
        )

    def rely(self, tx: Transaction, claims: list[Claim]) -> None:
        self.reliances.update((tx.epoch, claim) for claim in claims)

    def late(self, tx: Transaction, claims: list[Claim]) -> bool:
        """S9."""
        return conflict(claims, [claim for epoch, claim in self.reliances if epoch > tx.epoch])

    def siblings(self, tx: Transaction) -> list[Transaction]:
        group = [other for other in self.unsettled.values() if other.group == tx.group]
        return [] if tx.group is None else [other for other in group if other is not tx]

    def rivals(self, tx: Transaction) -> list[Transaction]:
        """S26."""
        return [other for other in self.siblings(tx) if other.active]

    def needs_a_rival(self, tx: Transaction, entry: Entry) -> bool:
        """S26."""
        return any(r.epoch < tx.epoch and conflict(entry.needs, r.claims) for r in self.rivals(tx))

    def clear_to_start(self, tx: Transaction, entry: Entry) -> bool:
        """S10."""
        return self.clear(tx.epoch, entry.needs)

    def follows_own_call(self, tx: Transaction, entry: Entry) -> bool:
        """S10."""
        earlier = tx.calls[: entry.number - 1]
        return any(other.unfinished and conflict(other.claims, entry.claims) for other in earlier)

    # Commands. Each returns whether it was in place.

    def obey(self, command: m.Command) -> bool:
        match command:
            case m.Begin(reads, writes, key, wait):
                declared = [Claim(s, False) for s in reads] + [Claim(s, True) for s in writes]
                self.enter(Transaction(self.next_epoch, declared=declared, key=key, wait=wait))
                return True
            case m.Speculate(branches):
                first = self.next_epoch
                for epoch in range(first, first + branches):
                    self.enter(Transaction(epoch, group=first))
                return branches > 0
            case m.Crash():
                self.crash()
                return True
            case m.Recover():
                self.recover()
                return True
        tx = self.unsettled.get(command.epoch)
        return tx is not None and self.obey_within(tx, command)

    def obey_within(self, tx: Transaction, command: m.Command) -> bool:
        match command:
            case m.Call() if tx.phase != "starting" and command.tries > 0:
                self.take_call(tx, command)
            case m.Report(_, number, outcome) if any(
                entry.number == number and entry.job for entry in tx.calls
            ):
                effects.report(tx, tx.calls[number - 1], outcome, self.out)
            case m.GiveUp(_, scope) if tx.phase == "open":
                tx.declared = [c for c in tx.declared if not is_prefix(scope, c.scope)]
            case m.RollBack(_, number) if tx.phase == "open" and number > 0:
                tx.rolling = True
                for entry in tx.calls[number - 1 :]:
                    entry.unwanted = True
            case m.Seal(_, gated) if tx.phase == "open":
                tx.gated = gated
                tx.move("seal")
            case m.Approve() if tx.phase == "sealed" and tx.asked:
                tx.move("pass gates")
            case m.Pick() if tx.active and tx.group is not None and not tx.picked:
                self.pick(tx)
            case m.Fail(_, reason) if lifecycle.allows(tx.phase, "fail"):
                effects.fail(tx, reason)
            case m.Abort(_, reason) if tx.undecided:
                effects.abort(tx, reason)
            case m.Resolve(_, answer) if tx.phase == "stuck":
                effects.resolve(tx, answer, self.out)
            case _:
                return False
        return True

    def enter(self, tx: Transaction) -> None:
        self.unsettled[tx.epoch] = tx
        self.next_epoch = tx.epoch + 1

    def take_call(self, tx: Transaction, call: m.Call) -> None:
        """S8."""
        at_once = call.kind in ("read", "reversible")
        entry = Entry(len(tx.calls) + 1, call, "waiting" if at_once else "queued")
        if why := self.refusal(tx, entry):
            self.out.add(m.Refuse(tx.epoch, why))
            if why == "late":
                effects.abort(tx, "late")
            elif tx.phase in ("sealed", "waiting"):
                effects.abort(tx, "refused")
            return
        if call.kind == "read":
            entry.guarded = tuple(
                scope
                for scope in call.scopes
                if any(is_prefix(c.scope, scope) for c in tx.declared)
            )
        tx.calls.append(entry)
        if not at_once:
            self.out.add(m.Answer(tx.epoch, entry.number, "queued"))

    def refusal(self, tx: Transaction, entry: Entry) -> m.Refusal | None:
        reading = entry.call.kind == "read"
        if tx.phase != "open":
            return "not open"
        shown = reading and entry.call.overlay
        if entry.state == "waiting" and not shown and tx.queued_before(entry):
            return "own write"
        if reading and any(conflict(entry.claims, rival.written) for rival in self.rivals(tx)):
            return "sibling"
        return "late" if self.late(tx, entry.claims) else None

    def pick(self, tx: Transaction) -> None:
        """S27."""
        tx.picked = True
        for sibling in self.siblings(tx):
            if sibling.undecided:
                effects.abort(sibling, "lost")

    def crash(self) -> None:
        """S29."""
        self.crashed = True
        self.reliances = set()
        self.unsettled = {epoch: restored(self.records[epoch]) for epoch in sorted(self.records)}

    def recover(self) -> None:
        """S30."""
        self.crashed = False
        for tx in self.unsettled.values():
            if tx.undecided:
                effects.abort(tx, "crashed")
            elif tx.phase == "stuck":
                entry = effects.stuck_call(tx)
                self.out.add(m.Stick(tx.epoch, entry.number, entry.doubt))

    # Progress. A transaction looks only at earlier ones, so one pass in epoch order is enough.

    def advance(self, tx: Transaction) -> None:
        if tx.phase == "starting":
            self.start(tx)
        if tx.active:
            effects.drop(tx, [entry for entry in tx.calls if entry.unwanted], self.out)
            if tx.rolling:
                effects.roll_back(tx, self.out)
        if tx.active and not tx.rolling:
            for entry in tx.calls:
                if entry.state == "waiting":
                    self.start_call(tx, entry)
            if tx.phase == "sealed":
                self.approach_gates(tx)
        if tx.phase == "waiting" and self.clear(tx.epoch, tx.footprint):
            self.decide(tx)
        if tx.phase in ("failing", "aborting"):
            effects.drop(tx, tx.calls, self.out)
        if tx.phase == "failing" and self.clear(tx.group or tx.epoch, tx.optimistic_reads):
            tx.move("abort")  # S13
        if tx.phase in ("committing", "aborting") and effects.carry_out(tx, self.out):
            self.settle(tx)

    def start(self, tx: Transaction) -> None:
        """S5, S25."""
        if not self.clear(tx.epoch, tx.key_claims):
            return
        if tx.wait and not self.only_stuck_in_the_way(tx):
            return
        if tx.key in self.bound_keys:
            effects.abort(tx, "duplicate")
        else:
            awaited = tx.key_claims + (tx.declared if tx.wait else [])
            self.rely(tx, [claim for claim in awaited if self.clear(tx.epoch, [claim])])
            tx.move("open")
            self.out.add(m.Open(tx.epoch))

    def start_call(self, tx: Transaction, entry: Entry) -> None:
        """S10."""
        if self.needs_a_rival(tx, entry):
            entry.state = "dropped"
            self.out.add(m.Answer(tx.epoch, entry.number, "refused"))
        elif self.clear_to_start(tx, entry) and not self.follows_own_call(tx, entry):
            self.rely(tx, entry.needs)
            effects.start(tx, entry, self.out)

    def approach_gates(self, tx: Transaction) -> None:
        """S15."""
        in_play = tx.group is None or tx.picked
        if not in_play or tx.asked or any(entry.unfinished for entry in tx.calls):
            return
        if not tx.gated:
            tx.move("pass gates")
        elif self.clear(tx.epoch, tx.footprint):
            self.rely(tx, tx.footprint)
            tx.asked = True
            self.out.add(m.Ask(tx.epoch))

    def decide(self, tx: Transaction) -> None:
        """S16."""
        self.rely(tx, tx.footprint)
        tx.move("decide")
        tx.committed = True
        if tx.key is not None:
            self.bound_keys.add(tx.key)
        self.out.dirty.add(tx.epoch)

    def settle(self, tx: Transaction) -> None:
        """S22."""
        tx.move("settle")
        del self.unsettled[tx.epoch]
        if tx.declined and tx.key is not None:  # S25
            self.bound_keys.remove(tx.key)
        self.out.dirty.add(tx.epoch)
        self.out.add(m.Settle(tx.epoch, tx.reason))
        self.spoil_readers(tx)

    def spoil_readers(self, writer: Transaction) -> None:
        """S12."""
        for tx in self.unsettled.values():
            after = tx.epoch > writer.epoch and tx.undecided
            if after and conflict(writer.written, tx.optimistic_reads):
                effects.abort(tx, "stale")

    def record(self, tx: Transaction) -> m.Record:
        """S28."""
        last = self.records.pop(tx.epoch, Transaction(tx.epoch))
        if tx.epoch in self.unsettled:
            self.records[tx.epoch] = replace(tx, calls=[replace(entry) for entry in tx.calls])
        known = {(entry.number, entry.state) for entry in last.calls}
        states = [(entry.number, entry.state) for entry in tx.calls]
        return m.Record(tx.epoch, tx.phase, tuple(pair for pair in states if pair not in known))


def restored(record: Transaction) -> Transaction:
    """S29. All that a record says of a transaction."""
    tx = Transaction(
        record.epoch, record.phase, key=record.key, committed=record.committed, reason=record.reason
    )
    halted = effects.stuck_call(record) if record.phase == "stuck" else None
    for old in record.calls:
        known = old is halted or old.state == "abandoned"
        doubt = old.doubt if known else old.state in ("started", "undoing")
        lost_read = old.call.kind == "read" and old.state == "started"
        state = "dropped" if old.state == "waiting" else "failed" if lost_read else old.state
        tx.calls.append(Entry(old.number, old.call, state, doubt=doubt))
    return tx
