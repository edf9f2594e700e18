"""What the model must be able to do. One that does nothing would be safe too."""

from dataclasses import dataclass

from hitherto_proofs.invariants import vocabulary as v
from hitherto_proofs.invariants.vocabulary import A, B, Formula, T, U, owner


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
