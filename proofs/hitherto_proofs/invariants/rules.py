"""The rules that can be taken out of the model, one at a time."""

import enum

import z3

from hitherto_proofs.invariants.vocabulary import Formula


class Rule(enum.Enum):
    EPOCHS_RISE = "a new transaction has a higher epoch than all before it (S5)"
    KEY_WAITS = "a keyed transaction waits for earlier ones with its key (S25)"
    KEY_BINDS = "a transaction whose key is bound does not open (S25)"
    LATE = "a late call is refused (S9)"
    LATE_AFTER_READS = "a read that waited makes earlier transactions' writes late (S9, S10)"
    LATE_AFTER_WRITES = "a reversible call makes earlier transactions' calls late (S9, S10)"
    LATE_AFTER_DECISIONS = "a decision makes earlier transactions' calls late (S9, S16)"
    READS_WAIT = "a read that a declared claim covers waits until clear (S10)"
    WRITES_WAIT = "a reversible call waits until clear (S10)"
    WRITES_WAIT_FOR_READERS = "a reversible call waits for earlier readers too (S10)"
    INTENT_IS_RECORDED = "a reversible call is recorded before it runs (S28)"
    STALE = "settling aborts the readers that it spoils (S12)"
    STALE_ON_ABORT = "an abort spoils readers as a commit does (S12)"
    DECISION_WAITS = "the decision waits until the footprint is clear (S16)"
    DECISION_IS_RECORDED = "the decision is recorded as it is made (S28)"
    DECISION_IS_FINAL = "only an undecided transaction can be aborted (S16)"
    RELEASE_FOLLOWS_DECISION = "nothing is released before the decision (S17)"
    RELEASE_IS_RECORDED = "a release is recorded as it is acknowledged or abandoned (S28)"
    DECLINE_IS_OF_THE_ONLY_WRITE = "a commit with a write that stands is not declined (S18)"
    HELD_WHILE_COMMITTING = "claims are held from the decision until settling (S7, S22)"
    HELD_WHILE_ABORTING = "claims are held from an abort until settling (S7, S22)"
    SETTLING_AWAITS_JOBS = "settling waits for jobs in flight (S20, S22)"
    SETTLING_AWAITS_RELEASES = "settling waits for every release (S22)"
    SETTLING_AWAITS_UNDOS = "settling waits for every undo (S20, S22)"
    BRANCH_AWAITS_PICK = "a branch commits only if it is picked (S15)"
    PICK_ABORTS_SIBLINGS = "a pick aborts the other branches (S27)"
    RECOVERY_ABORTS = "recovery aborts the transactions that were undecided (S30)"

    @property
    def applies(self) -> Formula:
        return z3.Bool(self.name)


def in_force(without: Rule | None = None) -> list[Formula]:
    return [~rule.applies if rule is without else rule.applies for rule in Rule]
