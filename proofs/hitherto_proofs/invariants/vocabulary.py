"""What the model of settlement speaks of: its sorts, its relations, and the rules that it may drop.

A formula's free variables stand for all elements. The functions at the end read one for all
elements, for given ones, or in the state after a transition (its weakest precondition).
"""

import enum
from collections.abc import Iterator, Mapping, Sequence
from itertools import product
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


def variables_in(formula: Formula) -> list[Any]:
    return [
        x for x in VARIABLES if not z3.substitute(formula, (x, z3.Var(0, x.sort()))).eq(formula)
    ]


def for_all(formula: Formula) -> Formula:
    variables = variables_in(formula)
    return z3.ForAll(variables, formula) if variables else formula


def instances(formula: Formula, elements: Sequence[Any]) -> Iterator[Formula]:
    variables = variables_in(formula)
    choices = [[e for e in elements if e.sort() == x.sort()] for x in variables]
    for chosen in product(*choices):
        yield z3.substitute(formula, *zip(variables, chosen, strict=True))


def after(changes: Mapping[Relation, Formula], formula: Formula) -> Formula:
    """What must be true now for `formula` to be true once the changes are made."""
    bodies = []
    for relation, truth in changes.items():
        places = [(x, z3.Var(n, x.sort())) for n, x in enumerate(STATE[relation].children())]
        bodies.append((relation, z3.substitute(truth, *places)))
    return z3.substitute_funs(formula, *bodies)
