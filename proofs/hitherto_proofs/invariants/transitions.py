"""The rules of spec/settlement.md as transitions, which may come in any order.

The model allows more than the machine does: any undecided transaction may abort at any time, any
read may be of the kind that waits, and releases and undos may come in any order and be repeated.
It leaves out what only makes the machine wait or refuse more: declared claims, sealing, gates,
sticking, and the refusals `own write` and `sibling`. It has no values, doubt or look-ups, so a
commit may be declined whenever no write stands, and to abandon a call is to acknowledge it.
It assumes that a record is durable at once, and that jobs in flight end with a crash.
"""

from dataclasses import dataclass
from typing import Any

from z3 import And, BoolVal, If, Implies

from hitherto_proofs.invariants import vocabulary as v
from hitherto_proofs.invariants.vocabulary import A, B, Formula, Relation, Rule, T, U, c, owner, t

_Changes = dict[Relation, Formula]
_ALWAYS, _NEVER = BoolVal(True), BoolVal(False)


@dataclass(frozen=True)
class Transition:
    name: str
    subject: Any  # c, t, or None
    requires: list[Formula]
    changes: _Changes  # the new truth of v.STATE[relation], in terms of the old state


def _by(rule: Rule, requirement: Formula) -> Formula:
    return Implies(rule.applies, requirement)


def _holds_claim(call: Any) -> Formula:
    tx = owner(call)
    return And(
        v.taken(call) & ~v.settled(tx),
        Implies(v.decided(tx), Rule.HELD_WHILE_COMMITTING.applies),
        Implies(v.aborted(tx), Rule.HELD_WHILE_ABORTING.applies),
    )


def _blocks(one: Any, other: Any) -> Formula:
    """S6."""
    return v.precedes(one, other) & _holds_claim(one)


def _recording(tx: Any, when: Formula, changes: _Changes) -> _Changes:
    """S28. `changes`, and a record of the transaction as it stands after them."""
    now = v.STATE | changes
    this, its = when & (tx == T), when & (owner(A) == tx)
    return changes | {
        v.recorded: v.recorded(T) | this,
        v.saved_decided: If(this, now[v.decided], v.saved_decided(T)),
        v.saved_taken: If(its, now[v.taken], v.saved_taken(A)),
        v.saved_started: If(its, now[v.started], v.saved_started(A)),
        v.saved_finished: If(its, now[v.finished], v.saved_finished(A)),
    }


_CAN_LAUNCH = v.taken(c) & ~v.finished(c) & ~v.busy(c) & ~v.settled(owner(c))
_LAUNCH = {
    v.started: v.started(A) | (c == A),
    v.busy: v.busy(A) | (c == A),
    v.ran: v.ran(A) | (c == A),
    v.owed: v.owed(A) | (c == A) & ~v.reads(c),
    v.overtook: v.overtook(A, B) | (c == A) & v.ran(B) | v.busy(A) & (c == B),
}
_FINISH = {v.finished: v.finished(A) | (c == A), v.owed: v.owed(A) & (c != A)}

_begin = Transition(
    "begin",
    t,
    [~v.begun(t), _by(Rule.EPOCHS_RISE, ~(v.begun(U) & v.earlier(t, U)))],
    {v.begun: v.begun(T) | (t == T)},
)
_open = Transition(
    "open",
    t,
    [
        v.undecided(t) & ~v.opened(t),
        _by(Rule.KEY_WAITS, ~(v.same_key(U, t) & v.earlier(U, t) & v.begun(U) & ~v.settled(U))),
        _by(Rule.KEY_BINDS, ~(v.same_key(U, t) & v.decided(U) & ~v.declined(U))),
    ],
    {v.opened: v.opened(T) | (t == T)},
)
_take = Transition(
    "take",
    c,
    [v.is_open(owner(c)) & ~v.taken(c), _by(Rule.LATE, ~(v.precedes(c, B) & v.relied(B)))],
    {v.taken: v.taken(A) | (c == A), v.owed: v.owed(A) | (c == A) & v.queued(c)},
)

_WAITS_FOR_A = (v.waiting_read(c) & Rule.READS_WAIT.applies) | And(
    v.reversible(c) & Rule.WRITES_WAIT.applies,
    Implies(v.reads(A), Rule.WRITES_WAIT_FOR_READERS.applies),
)
_RELIES = (v.waiting_read(c) & Rule.LATE_AFTER_READS.applies) | (
    v.reversible(c) & Rule.LATE_AFTER_WRITES.applies
)
_run = Transition(
    "run",
    c,
    [
        _CAN_LAUNCH & v.is_open(owner(c)) & ~v.queued(c),
        v.started(c) | ~(_WAITS_FOR_A & _blocks(A, c)),  # a repeat (S11) does not look again
    ],
    _recording(
        owner(c),
        v.reversible(c) & ~v.started(c) & Rule.INTENT_IS_RECORDED.applies,
        _LAUNCH | {v.relied: v.relied(A) | (c == A) & _RELIES},
    ),
)
_release = Transition(
    "release",
    c,
    [_CAN_LAUNCH & v.queued(c), _by(Rule.RELEASE_FOLLOWS_DECISION, v.decided(owner(c)))],
    _LAUNCH,
)
# An open transaction undoes and drops calls too, when a savepoint is rolled back (S24).
_undo = Transition(
    "undo", c, [_CAN_LAUNCH & v.reversible(c) & v.started(c) & ~v.decided(owner(c))], _LAUNCH
)
_drop = Transition("drop", c, [v.taken(c) & ~v.started(c) & ~v.decided(owner(c))], _FINISH)
_report = Transition("report", c, [v.busy(c)], {v.busy: v.busy(A) & (c != A)})
# A tool or a person says that a release has landed, or that a reversible call has left nothing.
_acknowledge = Transition(
    "acknowledge",
    c,
    [v.started(c) & ~v.busy(c) & ~v.reads(c) & ~v.settled(owner(c))],
    _recording(owner(c), v.queued(c) & Rule.RELEASE_IS_RECORDED.applies, _FINISH),
)

_pick = Transition(
    "pick",
    t,
    [v.is_open(t), Implies(v.siblings(t, U), v.begun(U))],  # a group begins in one step (S26)
    {
        v.picked: v.picked(T) | (t == T),
        v.aborted: v.aborted(T)
        | v.siblings(t, T) & v.undecided(T) & Rule.PICK_ABORTS_SIBLINGS.applies,
    },
)
_WAITING = v.taken(A) & ~v.queued(A) & ~v.started(A) & ~v.finished(A)
_decide = Transition(
    "decide",
    t,
    [
        v.is_open(t),
        ~((owner(A) == t) & (v.busy(A) | _WAITING)),  # S15
        _by(Rule.BRANCH_AWAITS_PICK, Implies(v.siblings(t, U), v.picked(t))),
        _by(Rule.DECISION_WAITS, ~((owner(B) == t) & v.taken(B) & _blocks(A, B))),
    ],
    _recording(
        t,
        Rule.DECISION_IS_RECORDED.applies,
        {
            v.decided: v.decided(T) | (t == T),
            v.ever_decided: v.ever_decided(T) | (t == T),
            v.relied: v.relied(A)
            | (owner(A) == t) & v.taken(A) & Rule.LATE_AFTER_DECISIONS.applies,
        },
    ),
)
_abort = Transition(
    "abort",
    t,
    [v.begun(t) & ~v.aborted(t) & ~v.settled(t), _by(Rule.DECISION_IS_FINAL, ~v.decided(t))],
    {v.aborted: v.aborted(T) | (t == T)},
)

_LEFT = (owner(A) == t) & v.taken(A) & ~v.finished(A)
_SPOILS_B = And(
    (owner(A) == t) & v.started(A) & v.precedes(A, B) & v.optimistic(B) & v.started(B),
    Implies(v.aborted(t), Rule.STALE_ON_ABORT.applies),
)
_CAN_SETTLE = [
    ~v.settled(t),
    _by(Rule.SETTLING_AWAITS_JOBS, ~((owner(A) == t) & v.busy(A))),
    # The machine aborts these readers in the step that settles. Here they abort just before.
    _by(Rule.STALE, ~(_SPOILS_B & v.undecided(owner(B)))),
]
_SETTLE = {v.settled: v.settled(T) | (t == T)}
_settle = Transition(
    "settle",
    t,
    [
        v.decided(t) | v.aborted(t),
        *_CAN_SETTLE,
        _by(Rule.SETTLING_AWAITS_RELEASES, ~(v.decided(t) & _LEFT & v.queued(A))),
        _by(Rule.SETTLING_AWAITS_UNDOS, ~(v.aborted(t) & _LEFT & v.reversible(A) & v.started(A))),
    ],
    _recording(t, _ALWAYS, _SETTLE),
)
_STANDS = v.started(A) & (v.reversible(A) & ~v.finished(A) | v.queued(A) & v.finished(A))
_decline = Transition(
    "decline",
    t,
    [
        v.decided(t),
        *_CAN_SETTLE,
        _by(Rule.DECLINE_IS_OF_THE_ONLY_WRITE, ~((owner(A) == t) & _STANDS)),
    ],
    _recording(t, _ALWAYS, _SETTLE | {v.declined: v.declined(T) | (t == T)}),
)

# The machine's other records (S28) are optional here: no property depends on them.
_record = Transition("record", t, [v.begun(t)], _recording(t, _ALWAYS, {}))
_GONE = v.begun(T) & ~v.recorded(T)
_crash = Transition(  # and recovery
    "crash",
    None,
    [],
    {
        v.decided: v.saved_decided(T),
        v.aborted: v.aborted(T)
        | _GONE
        | v.begun(T) & ~v.saved_decided(T) & Rule.RECOVERY_ABORTS.applies,
        v.settled: v.settled(T) | _GONE,
        v.taken: v.saved_taken(A),
        v.started: v.saved_started(A),
        v.finished: v.saved_finished(A),
        v.picked: _NEVER,
        v.relied: _NEVER,
        v.busy: _NEVER,
    },
)

TRANSITIONS = (
    *(_begin, _open, _take, _run, _release, _undo, _drop, _report, _acknowledge),
    *(_pick, _decide, _abort, _settle, _decline, _record, _crash),
)
