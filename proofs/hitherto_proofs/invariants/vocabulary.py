"""What the model of settlement speaks of.

A formula has no quantifiers: it is read for all A, B, T, U and V. The only function leads from
calls to transactions, so every question that is put to Z3 is in a decidable fragment.
"""

from typing import Any, TypeAlias

import z3

Formula: TypeAlias = Any
Relation: TypeAlias = Any

Tx = z3.DeclareSort("Tx")
Call = z3.DeclareSort("Call")  # a call with several scopes is one of these for each scope

A, B = z3.Consts("A B", Call)
T, U, V = z3.Consts("T U V", Tx)
VARIABLES = (A, B, T, U, V)
c, t = z3.Const("c", Call), z3.Const("t", Tx)  # what a transition is about


def _relation(name: str, *sorts: Any) -> Relation:
    return z3.Function(name, *sorts, z3.BoolSort())


# Fixed for a whole run.
owner = z3.Function("owner", Call, Tx)
earlier = _relation("earlier", Tx, Tx)
same_key = _relation("same_key", Tx, Tx)
siblings = _relation("siblings", Tx, Tx)
overlap = _relation("overlap", Call, Call)
reads = _relation("reads", Call)
prompt = _relation("prompt", Call)  # a read that is optimistic, or a write that is reversible

AXIOMS = (
    ~earlier(T, T),
    z3.Implies(earlier(T, U) & earlier(U, V), earlier(T, V)),
    earlier(T, U) | earlier(U, T) | (T == U),
    ~same_key(T, T) & (same_key(T, U) == same_key(U, T)),
    ~siblings(T, T) & (siblings(T, U) == siblings(U, T)),
    overlap(A, B) == overlap(B, A),
)

# What the machine knows.
begun = _relation("begun", Tx)
opened = _relation("opened", Tx)
picked = _relation("picked", Tx)
decided = _relation("decided", Tx)  # to commit
aborted = _relation("aborted", Tx)  # or aborting
settled = _relation("settled", Tx)
declined = _relation("declined", Tx)  # it stays `decided`, and is not `aborted`
taken = _relation("taken", Call)
relied = _relation("relied", Call)
started = _relation("started", Call)
busy = _relation("busy", Call)  # a run or an undo is in flight
finished = _relation("finished", Call)  # dropped, released, undone, abandoned, or a failed write

# What the ledger holds. `settled` and `declined` are durable too.
recorded = _relation("recorded", Tx)
saved_decided = _relation("saved_decided", Tx)
saved_taken = _relation("saved_taken", Call)
saved_started = _relation("saved_started", Call)
saved_finished = _relation("saved_finished", Call)

# What really happened. No transition looks at these, and no crash erases them.
ever_decided = _relation("ever_decided", Tx)
ran = _relation("ran", Call)
owed = _relation("owed", Call)  # a release is promised, or a reversible effect may stand
overtook = _relation("overtook", Call, Call)  # A was in flight at or after B's first run

# Each relation of the state, applied to the variables in which its changes are written.
STATE = {
    **{r: r(T) for r in (begun, opened, picked, decided, aborted, settled, declined)},
    **{r: r(A) for r in (taken, relied, started, busy, finished)},
    **{r: r(T) for r in (recorded, saved_decided, ever_decided)},
    **{r: r(A) for r in (saved_taken, saved_started, saved_finished, ran, owed)},
    overtook: overtook(A, B),
}
INITIALLY = tuple(~atom for atom in STATE.values())


def optimistic(call: Any) -> Formula:
    return reads(call) & prompt(call)


def waiting_read(call: Any) -> Formula:
    return reads(call) & ~prompt(call)


def reversible(call: Any) -> Formula:
    return ~reads(call) & prompt(call)


def queued(call: Any) -> Formula:
    """Buffered or irreversible."""
    return ~reads(call) & ~prompt(call)


def precedes(one: Any, other: Any) -> Formula:
    """The calls conflict, and `one` is of the earlier transaction."""
    conflict = overlap(one, other) & ~(reads(one) & reads(other))
    return conflict & earlier(owner(one), owner(other))


def commits(tx: Any) -> Formula:
    return ever_decided(tx) & ~declined(tx)


def undecided(tx: Any) -> Formula:
    return begun(tx) & ~decided(tx) & ~aborted(tx)


def is_open(tx: Any) -> Formula:
    """Open, sealed, waiting or failing: the model allows in each all that any of them allows."""
    return opened(tx) & undecided(tx)
