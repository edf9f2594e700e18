"""Broken settlement machines, each the oracle with one rule changed. A suite must catch them all.

Each is a plain subclass that keeps no state of its own.
"""

from dataclasses import replace

from msgspec.structs import replace as amended

from hitherto_spec.settlement import effects
from hitherto_spec.settlement import messages as m
from hitherto_spec.settlement.oracle import Machine
from hitherto_spec.settlement.state import Claim, conflict, is_prefix

MUTANTS = []


def mutant(kind):
    MUTANTS.append(kind)
    return kind


class Holding(Machine):
    """Others wait only for what `held` gives."""

    def clear(self, epoch, claims):
        earlier = (tx for tx in self.unsettled.values() if tx.epoch < epoch)
        return not any(conflict(claims, self.held(tx)) for tx in earlier)

    def only_stuck_in_the_way(self, tx):
        earlier = (other for other in self.unsettled.values() if other.epoch < tx.epoch)
        return all(o.phase == "stuck" for o in earlier if conflict(tx.declared, self.held(o)))


class Mishearing(Machine):
    """Obeys what `heard` makes of each command."""

    def step(self, command):
        return super().step(self.heard(command))


class Misspeaking(Machine):
    """Answers with what `said` makes of each step's actions."""

    def step(self, command):
        return self.said(super().step(command))


def changed(message, kind, **fields):
    return amended(message, **fields) if isinstance(message, kind) else message


def conflict_on_one_scope(some, others):
    return any((a.write or b.write) and a.scope == b.scope for a in some for b in others)


# Stale reads


@mutant
class NoStaleCheck(Machine):
    def spoil_readers(self, writer):
        pass


@mutant
class StaleOnlyOnCommit(Machine):
    def spoil_readers(self, writer):
        if writer.committed:
            super().spoil_readers(writer)


@mutant
class FailsWithoutWaiting(Machine):
    def advance(self, tx):
        if tx.phase == "failing":
            tx.move("abort")
        super().advance(tx)


# Claims


@mutant
class ClaimsFreedAtSeal(Holding):
    def held(self, tx):
        sealed = tx.phase in ("sealed", "waiting") or tx.committed
        return [] if sealed else tx.claims


@mutant
class ClaimsFreedAtDecision(Holding):
    def held(self, tx):
        return [] if tx.committed else tx.claims


@mutant
class ClaimsFreedBeforeUndoEnds(Holding):
    def held(self, tx):
        return [] if tx.phase == "aborting" else tx.claims


@mutant
class ClaimsFreedWhenStuck(Holding):
    def held(self, tx):
        return [] if tx.phase == "stuck" else tx.claims


@mutant
class StuckBlocksEverything(Holding):
    def held(self, tx):
        return [Claim((), True)] if tx.phase == "stuck" else tx.claims


@mutant
class DeclaredClaimsAreNotHeld(Holding):
    def held(self, tx):
        return tx.footprint


@mutant
class DeclaredReadsDoNotWait(Machine):
    def start_call(self, tx, entry):
        entry.guarded = ()
        super().start_call(tx, entry)


@mutant
class WaitIsIgnored(Mishearing):
    def heard(self, command):
        return changed(command, m.Begin, wait=False)


@mutant
class WaitHangsOnTheStuck(Machine):
    def only_stuck_in_the_way(self, tx):
        return self.clear(tx.epoch, tx.declared)


@mutant
class WaitReliesOnNothing(Machine):
    def rely(self, tx, claims):
        super().rely(tx, tx.key_claims if tx.phase == "starting" else claims)


@mutant
class GivingUpFreesWhatWasTouched(Machine):
    def obey_within(self, tx, command):
        if isinstance(command, m.GiveUp) and tx.phase == "open":
            for entry in tx.calls:
                kept = tuple(s for s in entry.call.scopes if not is_prefix(command.scope, s))
                entry.call = amended(entry.call, scopes=kept)
        return super().obey_within(tx, command)


# Starting calls, and lateness


@mutant
class ReversibleCallsNotGated(Machine):
    def clear_to_start(self, tx, entry):
        return entry.call.kind == "reversible" or super().clear_to_start(tx, entry)


@mutant
class ReversibleCallsGatedOnWritersOnly(Machine):
    def clear_to_start(self, tx, entry):
        return self.clear(tx.epoch, [Claim(claim.scope, False) for claim in entry.needs])


@mutant
class CallsOvertakeEachOther(Machine):
    def follows_own_call(self, tx, entry):
        return False


@mutant
class NeverLate(Machine):
    def late(self, tx, claims):
        return False


@mutant
class LateIgnoresWaitingReads(Machine):
    def start_call(self, tx, entry):
        before = set(self.reliances)
        super().start_call(tx, entry)
        if entry.call.kind == "read":
            self.reliances = before


@mutant
class LateIgnoresSettledTransactions(Machine):
    def settle(self, tx):
        super().settle(tx)
        self.reliances = {reliance for reliance in self.reliances if reliance[0] != tx.epoch}


@mutant
class DroppedCallsGoUnanswered(Misspeaking):
    def said(self, actions):
        return [a for a in actions if not (isinstance(a, m.Answer) and a.reply == "dropped")]


# Own writes


@mutant
class ReadsMissOwnWrites(Machine):
    def refusal(self, tx, entry):
        return super().refusal(tx, replace(entry, call=amended(entry.call, overlay=True)))


@mutant
class ReversibleCallOverQueuedWrite(Machine):
    def refusal(self, tx, entry):
        as_if_queued = replace(entry, state="queued")
        return super().refusal(tx, as_if_queued if entry.call.kind == "reversible" else entry)


@mutant
class OverlayShowsCallOrder(Misspeaking):
    def said(self, actions):
        return [
            amended(a, shows=tuple(sorted(a.shows))) if isinstance(a, m.Run) else a for a in actions
        ]


# Gates and the decision


@mutant
class ReleaseBeforeDecision(Machine):
    def advance(self, tx):
        super().advance(tx)
        if tx.phase == "waiting" and (entry := tx.next_release()) and entry.state == "queued":
            effects.start(tx, entry, self.out)


@mutant
class GatesAskedBeforeTheWait(Machine):
    def approach_gates(self, tx):
        super().approach_gates(tx)
        idle = not any(entry.unfinished for entry in tx.calls)
        if tx.gated and not tx.asked and idle and tx.group is None:
            tx.asked = True
            self.out.add(m.Ask(tx.epoch))


@mutant
class AskingReliesOnNothing(Machine):
    def approach_gates(self, tx):
        before = set(self.reliances)
        super().approach_gates(tx)
        self.reliances = before


@mutant
class GateBetweenCheckAndDecision(AskingReliesOnNothing):
    def advance(self, tx):
        if tx.phase == "waiting" and tx.gated:
            self.decide(tx)
        super().advance(tx)


@mutant
class GatesAreNotAsked(Mishearing):
    def heard(self, command):
        return changed(command, m.Seal, gated=False)


@mutant
class ReleasesInCallOrder(Mishearing):
    def heard(self, command):
        irreversible = isinstance(command, m.Call) and command.kind == "irreversible"
        return amended(command, kind="buffered") if irreversible else command


# Outcomes


@mutant
class UnknownMeansNotDone(Mishearing):
    def heard(self, command):
        unknown = isinstance(command, m.Report) and command.outcome == "unknown"
        return amended(command, outcome="not done") if unknown else command


@mutant
class EveryToolIsIdempotent(Mishearing):
    def heard(self, command):
        return changed(command, m.Call, idempotent=True)


@mutant
class EveryToolVoids(Mishearing):
    def heard(self, command):
        return changed(command, m.Call, voids=True)


@mutant
class StickHidesDoubt(Misspeaking):
    def said(self, actions):
        return [changed(action, m.Stick, doubt=False) for action in actions]


@mutant
class RetriesForEver(Machine):
    def advance(self, tx):
        for entry in tx.calls:
            entry.failures = 0
        super().advance(tx)


@mutant
class UndoesEarliestFirst(Machine):
    def advance(self, tx):
        if tx.phase != "aborting":
            return super().advance(tx)
        tx.calls.reverse()
        super().advance(tx)
        return tx.calls.reverse()


# Declines, jobs that were not tried, and abandoning


class Declining(Machine):
    """Declines, and does not stick, where `void` says so."""

    def advance(self, tx):
        was_stuck = tx.phase == "stuck"
        super().advance(tx)
        if tx.phase == "stuck" and tx.committed and not was_stuck:
            entry = effects.stuck_call(tx)
            if not entry.untried and self.void(tx, entry):
                self.out.actions.pop()
                tx.move("resume commit")
                effects.decline(tx, entry)
                super().advance(tx)


@mutant
class DeclinesInDoubt(Declining):
    def void(self, tx, entry):
        others = replace(tx, calls=[e for e in tx.calls if e is not entry])
        return others.declinable(replace(entry, doubt=False))


@mutant
class DeclinesBesideOtherWrites(Declining):
    def void(self, tx, entry):
        return not entry.doubt


@mutant
class NeverDeclines(Machine):
    def advance(self, tx):
        if tx.committed and (entry := tx.next_release()) and not (entry.job or entry.doubt):
            entry.untried |= entry.failures >= entry.call.tries
        super().advance(tx)


@mutant
class DeclineKeepsTheKey(Machine):
    def settle(self, tx):
        bound = set(self.bound_keys)
        super().settle(tx)
        self.bound_keys = bound


@mutant
class NotTriedMeansNotDone(Mishearing):
    def heard(self, command):
        untried = isinstance(command, m.Report) and command.outcome == "not tried"
        return amended(command, outcome="not done") if untried else command


@mutant
class NotTriedLiftsDoubt(Machine):
    def advance(self, tx):
        for entry in tx.calls:
            entry.doubt &= not entry.untried
        super().advance(tx)


@mutant
class AbandonMeansDone(Mishearing):
    def heard(self, command):
        abandon = isinstance(command, m.Resolve) and command.answer == "abandon"
        return amended(command, answer="done") if abandon else command


@mutant
class AbandonNeverDeclines(Machine):
    def obey_within(self, tx, command):
        if tx.phase == "stuck" and command == m.Resolve(tx.epoch, "abandon"):
            effects.stuck_call(tx).doubt = True
        return super().obey_within(tx, command)


@mutant
class AbandonForgetsDoubt(Machine):
    def obey_within(self, tx, command):
        if tx.phase == "stuck" and command == m.Resolve(tx.epoch, "abandon"):
            effects.stuck_call(tx).doubt = False
        return super().obey_within(tx, command)


# Records and crashes


@mutant
class NoIntentRecord(Machine):
    def start_call(self, tx, entry):
        before = set(self.out.dirty)
        super().start_call(tx, entry)
        self.out.dirty = before


@mutant
class RecordsComeLast(Misspeaking):
    def said(self, actions):
        return sorted(actions, key=lambda action: isinstance(action, m.Record))


@mutant
class DecisionOmitsQueuedWrites(Machine):
    def record(self, tx):
        record = super().record(tx)
        return amended(record, calls=tuple(pair for pair in record.calls if pair[1] != "queued"))


@mutant
class CrashForgetsDoubt(Machine):
    def recover(self):
        for tx in self.unsettled.values():
            for entry in tx.calls:
                entry.doubt = False
        super().recover()


@mutant
class RecoverySkipsUnansweredCalls(Machine):
    def recover(self):
        for tx in self.unsettled.values():
            for entry in tx.calls:
                if entry.state == "started" and not tx.committed:
                    entry.state = "failed"
        super().recover()


@mutant
class RecoveryAbortsTheDecided(Machine):
    def recover(self):
        for tx in self.unsettled.values():
            if tx.phase == "committing":
                tx.phase, tx.committed = "waiting", False
        super().recover()


@mutant
class RecoveryConsumesRecords(Machine):
    """Only a second crash shows it."""

    def recover(self):
        super().recover()
        self.records = {}


@mutant
class RecoveryHidesTheStuck(Machine):
    def recover(self):
        super().recover()
        self.out.actions.clear()


# Parent scopes


@mutant
class ClearIgnoresParents(Machine):
    def clear(self, epoch, claims):
        earlier = (tx for tx in self.unsettled.values() if tx.epoch < epoch)
        return not any(conflict_on_one_scope(claims, tx.claims) for tx in earlier)


@mutant
class LateIgnoresParents(Machine):
    def late(self, tx, claims):
        later = [claim for epoch, claim in self.reliances if epoch > tx.epoch]
        return conflict_on_one_scope(claims, later)


@mutant
class StaleIgnoresParents(Machine):
    def spoil_readers(self, writer):
        for tx in self.unsettled.values():
            after = tx.epoch > writer.epoch and tx.undecided
            if after and conflict_on_one_scope(writer.written, tx.optimistic_reads):
                effects.abort(tx, "stale")


# Run keys


@mutant
class KeyLookedUpWithoutWaiting(Machine):
    def start(self, tx):
        if tx.key in self.bound_keys or tx.key is None:
            super().start(tx)
        else:
            tx.move("open")
            self.out.add(m.Open(tx.epoch))


@mutant
class KeyGoesPastTheStuck(Machine):
    def start(self, tx):
        stuck = (other for other in self.unsettled.values() if other.phase == "stuck")
        if any(other.committed and None is not tx.key == other.key for other in stuck):
            effects.abort(tx, "duplicate")
        else:
            super().start(tx)


@mutant
class AbortBindsTheKey(Machine):
    def settle(self, tx):
        self.bound_keys |= {tx.key} - {None}
        super().settle(tx)


@mutant
class CrashForgetsKeys(Machine):
    def crash(self):
        super().crash()
        self.bound_keys = set()


# Savepoints


@mutant
class RollbackKeepsQueuedWrites(Machine):
    def advance(self, tx):
        for entry in tx.calls:
            entry.unwanted &= entry.state != "queued"
        super().advance(tx)


@mutant
class RollbackSkipsUndos(Machine):
    def advance(self, tx):
        for entry in tx.calls:
            entry.unwanted &= not entry.reached
        super().advance(tx)


@mutant
class RollbackFreesClaims(Holding):
    def held(self, tx):
        return replace(tx, calls=[e for e in tx.calls if tx.rolling or not e.unwanted]).claims


@mutant
class RolledBackWritesSpoilNobody(Machine):
    def spoil_readers(self, writer):
        super().spoil_readers(replace(writer, calls=[e for e in writer.calls if not e.unwanted]))


@mutant
class CallsStartDuringRollback(Machine):
    def advance(self, tx):
        super().advance(tx)
        for entry in tx.calls:
            if tx.active and tx.rolling and entry.state == "waiting":
                self.start_call(tx, entry)


# Speculation


@mutant
class PickSparesSiblings(Machine):
    def pick(self, tx):
        tx.picked = True


@mutant
class BranchesCommitUnpicked(Machine):
    def approach_gates(self, tx):
        tx.picked = True
        super().approach_gates(tx)


@mutant
class CallsWaitOnRivals(Machine):
    def needs_a_rival(self, tx, entry):
        return False


@mutant
class FailingBranchWaitsOnSiblings(Machine):
    def advance(self, tx):
        if tx.phase != "failing" or self.clear(tx.epoch, tx.optimistic_reads):
            super().advance(tx)


@mutant
class SiblingsSpoilNobody(Machine):
    def spoil_readers(self, writer):
        if writer.group is None:
            super().spoil_readers(writer)
