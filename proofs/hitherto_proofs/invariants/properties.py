"""What is claimed of the model.

The safety properties hold in every state that it can reach, and the lemmas make them inductive.
The witnesses are what it must be able to do, since a model that does nothing would be safe too.
"""

from dataclasses import dataclass

from z3 import And, Implies

from hitherto_proofs.invariants import vocabulary as v
from hitherto_proofs.invariants.vocabulary import A, B, Formula, Rule, T, U, owner


@dataclass(frozen=True)
class Property:
    name: str
    words: str
    formula: Formula
    needs: tuple[Rule, ...]  # without any one of these, some run breaks it


_OUT_OF_ORDER = v.precedes(A, B) & v.overtook(A, B)

SAFETY = (
    Property(
        "no_release_without_a_durable_decision",
        "a queued call is released only if its transaction's decision to commit is recorded",
        Implies(v.queued(A) & v.ran(A), v.saved_decided(owner(A))),
        (Rule.RELEASE_FOLLOWS_DECISION, Rule.DECISION_IS_RECORDED),
    ),
    Property(
        "decided_never_aborts",
        "a transaction that has decided to commit never aborts, though it may be declined",
        ~(v.ever_decided(T) & v.aborted(T)),
        (Rule.DECISION_IS_FINAL, Rule.DECISION_IS_RECORDED),
    ),
    Property(
        "declined_leaves_no_effect",
        "a declined transaction has no reversible call that may stand, and no release that was "
        "acknowledged or abandoned",
        Implies(
            v.declined(owner(A)),
            ~(v.reversible(A) & v.owed(A)) & ~(v.queued(A) & v.ran(A) & ~v.owed(A)),
        ),
        (Rule.DECLINE_IS_OF_THE_ONLY_WRITE, Rule.RELEASE_IS_RECORDED),
    ),
    Property(
        "no_reversible_call_without_a_durable_intent",
        "a reversible call runs only if it is recorded as started",
        Implies(v.reversible(A) & v.ran(A), v.saved_started(A)),
        (Rule.INTENT_IS_RECORDED,),
    ),
    Property(
        "touches_only_when_clear",
        "nothing but an optimistic read is in flight while an earlier unsettled transaction has "
        "a conflicting call",
        Implies(v.busy(B) & ~v.optimistic(B) & v.precedes(A, B) & v.taken(A), v.settled(owner(A))),
        (Rule.LATE, Rule.WRITES_WAIT, Rule.DECISION_WAITS),
    ),
    Property(
        "committed_reader_was_never_stale",
        "no earlier transaction writes or undoes what a committed transaction read, during or "
        "after the read",
        ~(_OUT_OF_ORDER & v.reads(B) & v.ever_decided(owner(B))),
        (
            *(Rule.STALE, Rule.STALE_ON_ABORT, Rule.READS_WAIT, Rule.DECISION_WAITS),
            *(Rule.LATE_AFTER_READS, Rule.LATE_AFTER_DECISIONS),
        ),
    ),
    Property(
        "write_is_never_overtaken",
        "once a write has run, no earlier transaction reads, writes or undoes what it overlaps, "
        "whether either commits or not",
        ~(_OUT_OF_ORDER & ~v.reads(B)),
        (Rule.HELD_WHILE_ABORTING, Rule.RECOVERY_ABORTS),
    ),
    Property(
        "committed_conflicts_are_in_epoch_order",
        "of two conflicting calls of different committed transactions, that of the earlier one is "
        "never in flight once the other has started",
        ~(_OUT_OF_ORDER & v.ever_decided(owner(A)) & v.ever_decided(owner(B))),
        (
            *(Rule.LATE, Rule.LATE_AFTER_WRITES, Rule.WRITES_WAIT, Rule.WRITES_WAIT_FOR_READERS),
            Rule.HELD_WHILE_COMMITTING,
        ),
    ),
    Property(
        "settled_leaves_nothing_to_do",
        "a settled transaction has no job in flight, owes no release if it committed, and owes no "
        "undo if it aborted, but for those that a person abandoned",
        Implies(
            v.settled(owner(A)),
            And(
                ~v.busy(A),
                ~(v.commits(owner(A)) & v.queued(A) & v.owed(A)),
                ~(v.aborted(owner(A)) & v.reversible(A) & v.owed(A)),
            ),
        ),
        (
            *(Rule.SETTLING_AWAITS_JOBS, Rule.SETTLING_AWAITS_RELEASES),
            *(Rule.SETTLING_AWAITS_UNDOS, Rule.INTENT_IS_RECORDED),
        ),
    ),
    Property(
        "key_commits_once",
        "no two transactions with the same run key commit",
        ~(v.same_key(T, U) & v.commits(T) & v.commits(U)),
        (Rule.KEY_WAITS, Rule.KEY_BINDS, Rule.EPOCHS_RISE),
    ),
    Property(
        "group_has_one_winner",
        "no two branches of a group commit",
        ~(v.siblings(T, U) & v.ever_decided(T) & v.ever_decided(U)),
        (Rule.BRANCH_AWAITS_PICK, Rule.PICK_ABORTS_SIBLINGS),
    ),
)

# B has acted on being clear of every earlier claim.
_CLEARED = v.ran(B) & ~v.optimistic(B) | v.decided(owner(B)) & (v.taken(B) | v.ran(B))

LEMMAS = {
    "phases_come_in_order": And(
        Implies(v.opened(T) | v.aborted(T) | v.recorded(T), v.begun(T)),
        Implies(v.decided(T), v.opened(T) & v.recorded(T)),
        Implies(v.settled(T), v.decided(T) | v.aborted(T)),
        Implies(v.declined(T), v.decided(T) & v.settled(T)),
    ),
    "decisions_are_durable": And(
        v.decided(T) == v.saved_decided(T), v.decided(T) == v.ever_decided(T)
    ),
    "calls_come_in_order": And(
        Implies(v.taken(A) | v.ran(A), v.opened(owner(A))),
        Implies(v.busy(A), v.started(A) & ~v.finished(A)),
        Implies(v.started(A), v.taken(A) & v.ran(A)),
        Implies(v.finished(A), v.taken(A) & ~v.owed(A)),
        Implies(v.owed(A) & v.reversible(A), v.ran(A)),
        Implies(v.overtook(A, B), v.ran(A) & v.ran(B)),
    ),
    "records_are_of_the_past": And(
        Implies(v.saved_taken(A), v.taken(A) & v.recorded(owner(A))),
        Implies(v.saved_started(A), v.started(A) & v.saved_taken(A)),
        Implies(v.saved_finished(A), v.finished(A) & v.saved_taken(A)),
    ),
    "releases_are_durable": Implies(
        v.queued(A) & v.ran(A) & ~v.owed(A), v.saved_started(A) & v.saved_finished(A)
    ),
    "only_the_aborted_forget": And(
        Implies(v.ran(A) | v.owed(A), v.taken(A) | v.aborted(owner(A))),
        Implies(v.ran(A) & v.undecided(owner(A)), v.started(A)),
        Implies(v.taken(A) & v.decided(owner(A)), v.saved_taken(A)),
    ),
    "clear_stays_clear": Implies(_CLEARED & v.precedes(A, B) & v.taken(A), v.settled(owner(A))),
    "reliance_outlasts_earlier_transactions": Implies(
        _CLEARED & v.earlier(T, owner(B)) & v.undecided(T), v.relied(B)
    ),
    "overtaken_read_is_doomed": Implies(
        _OUT_OF_ORDER,
        v.optimistic(B) & (v.aborted(owner(B)) | v.started(A) & ~v.settled(owner(A))),
    ),
    "key_was_free": Implies(
        v.same_key(T, U) & v.earlier(T, U) & v.begun(T) & v.opened(U), v.aborted(T) | v.declined(T)
    ),
    "losers_are_aborted": Implies(v.siblings(T, U) & (v.picked(T) | v.decided(T)), v.aborted(U)),
}


@dataclass(frozen=True)
class Witness:
    name: str
    words: str
    end: Formula  # true of some calls and transactions when the run ends
    through: tuple[str, ...] = ()  # moves that the run has, in this order; a is a call of T1


_COMMITTED = v.ran(A) & v.commits(owner(A)) & v.settled(owner(A))
_UNDONE = v.ran(A) & v.reversible(A) & v.aborted(owner(A)) & v.settled(owner(A))
_THEN_B = v.precedes(A, B) & v.ran(B) & v.decided(owner(B))

WITNESSES = (
    Witness("can_commit", "a transaction releases a call and commits", _COMMITTED & v.queued(A)),
    Witness("can_abort", "a transaction aborts and undoes a call", _UNDONE, ("abort T1", "undo a")),
    Witness(
        "can_commit_after_a_crash",
        "a transaction decides, survives a crash, and then releases a call",
        _COMMITTED & v.queued(A),
        ("decide T1", "crash", "release a"),
    ),
    Witness(
        "can_undo_after_a_crash",
        "a reversible call is undone after a crash",
        _UNDONE,
        ("run a", "crash", "undo a"),
    ),
    Witness(
        "can_commit_conflicting_writes",
        "two transactions run conflicting reversible calls, and both commit",
        _COMMITTED & _THEN_B & v.reversible(A) & v.reversible(B),
    ),
    Witness(
        "can_read_a_committed_write",
        "a transaction reads what an earlier one released, and commits",
        _COMMITTED & _THEN_B & v.queued(A) & v.reads(B),
    ),
    Witness(
        "can_go_stale",
        "an optimistic read is overtaken by the write of an earlier transaction, which commits",
        _COMMITTED & v.precedes(A, B) & v.overtook(A, B) & v.optimistic(B),
    ),
    Witness(
        "can_retry_a_key",
        "a transaction commits under the key of one that aborted",
        v.same_key(T, U) & v.earlier(T, U) & v.opened(T) & v.aborted(T) & v.decided(U),
    ),
    Witness(
        "can_retry_a_declined_key",
        "a release is declined, and another transaction decides under its key",
        v.queued(A) & v.ran(A) & v.declined(owner(A)) & v.same_key(owner(A), U) & v.commits(U),
    ),
    Witness(
        "can_pick_a_later_branch",
        "the later of two branches commits",
        v.siblings(T, U) & v.earlier(T, U) & v.opened(T) & v.decided(U),
    ),
)
