"""The oracle's moves between phases, against S3, S16, S18 and S23."""

from typing import get_args

from hitherto_proofs.contracts.contract import UNREAD, Inputs, contract, require
from hitherto_spec.settlement import effects
from hitherto_spec.settlement import messages as m
from hitherto_spec.settlement.state import Entry, Transaction

_UNDECIDED = ("starting", "open", "sealed", "waiting", "failing")
_ONWARD = {
    "committing": ("committed", "stuck", "aborting"),
    "aborting": ("aborted", "stuck"),
    "stuck": ("committing", "aborting"),
    "committed": (),
    "aborted": (),
}


def _move(inputs: Inputs) -> tuple[m.Phase, str, m.Phase | None]:
    """Any phase, any event, and where that leads, if anywhere."""
    phase, event = inputs.choice("phase", get_args(m.Phase)), inputs.any_text("event")
    tx = Transaction(*[UNREAD] * len(Transaction.__dataclass_fields__))
    tx.phase = phase
    require(tx.undecided == (phase in _UNDECIDED), "`undecided` is wrong")
    try:
        tx.move(event)
    except KeyError:
        require(tx.phase == phase, "a refused event changes the phase")
        return phase, event, None
    return phase, event, tx.phase


@contract(
    "In the oracle, no event moves a settled transaction, a committing or aborting one can only "
    "settle that way or stick, unless a commit is declined, and a stuck one can only go back to "
    "committing or aborting (S3).",
    cases=tuple(_ONWARD),
    bound=None,
)
def a_decision_only_goes_forward(inputs: Inputs) -> str:
    phase, event, reached = _move(inputs)
    if phase in _UNDECIDED or (reached is None and _ONWARD[phase]):
        return "beside the point"
    require(reached is None or reached in _ONWARD[phase], f"it leads to {reached}")
    if phase == "committing" and reached == "aborting":
        require(event == "decline", "a commit aborts, and is not declined")
    return phase


@contract(
    "In the oracle, an undecided transaction stops being so only by starting to abort, or by "
    "deciding to commit while it is waiting (S3, S16).",
    cases=("committing", "aborting"),
    bound=None,
)
def only_the_decision_commits(inputs: Inputs) -> str:
    phase, event, reached = _move(inputs)
    if phase not in _UNDECIDED or reached is None or reached in _UNDECIDED:
        return "beside the point"
    decided = phase == "waiting" and event == "decide"
    require(reached == ("committing" if decided else "aborting"), f"it leads to {reached}")
    return reached


# The table alone would let a stuck commit resume as an abort. It is `resolve` that forbids it.
@contract(
    "In the oracle, whatever a person answers, a stuck transaction resumes its commit if it had "
    "decided to commit, and its abort if not, except that a release that is abandoned in no doubt "
    "is declined (S16, S23).",
    cases=("committing", "aborting", "declined"),
    bound="a transaction with one call",
)
def a_stuck_commit_aborts_only_if_declined(inputs: Inputs) -> str:
    committed = inputs.choice("committed", (False, True))
    kinds: tuple[m.Kind, ...] = ("buffered", "irreversible") if committed else ("reversible",)
    states: tuple[m.State, ...] = ("started",) if committed else ("started", "done", "undoing")
    call = m.Call(1, inputs.choice("kind", kinds), *[UNREAD] * 6)
    entry = Entry(1, call, inputs.choice("state", states), doubt=inputs.flag("doubt"))
    entry.looked_up, entry.failures = inputs.flag("looked_up"), inputs.integer("failures", 0)
    tx = Transaction(1, "stuck", committed=committed, calls=[entry])
    answer, doubt = inputs.choice("answer", get_args(m.Resolution)), entry.doubt
    effects.resolve(tx, answer, effects.Output())
    if committed and answer == "abandon" and not doubt:
        ended = (tx.phase, tx.committed, tx.reason, entry.state)
        require(ended == ("aborting", False, "declined", "failed"), "it is not declined")
        return "declined"
    require(tx.phase == ("committing" if committed else "aborting"), f"it leads to {tx.phase}")
    require(tx.committed == committed, "the decision changes")
    return tx.phase
