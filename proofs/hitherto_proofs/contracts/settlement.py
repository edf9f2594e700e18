"""Contracts on settlement: overlap of scopes, moves between phases, and a call's next job."""

import inspect
from typing import get_args

from hitherto.settlement import scopes
from hitherto.settlement.scheduler import scheduler
from hitherto.settlement.scheduler.scheduler import Scheduler
from hitherto.settlement.scheduler.state import Entry, Holders, JobKind, Marks, Txn, overlaps
from hitherto_proofs.contracts.contract import UNREAD, Inputs, contract, require
from hitherto_spec.settlement import effects
from hitherto_spec.settlement import messages as m
from hitherto_spec.settlement import state as oracle
from hitherto_spec.settlement.messages import Scope

# Overlap, as the oracle, the scheduler and the scheduler's indexes compute it, against S4; and S31.

# An index hashes its scopes, and CrossHair can do that only by trying each one.
_HELD: tuple[Scope, ...] = ((), ("a",), ("a", "b"), ("a", "c"))
_ASKED = (*_HELD, ("a", "b", "c"), ("b",))
_INDEXED = "2 entries with any positive numbers, on 4 scopes up to 2 deep, asked about 6 scopes"


def _overlap(one: Scope, other: Scope) -> bool:
    """One is a prefix of the other exactly when they agree for as long as both last."""
    return all(a == b for a, b in zip(one, other, strict=False))


def _scope(inputs: Inputs, name: str, deepest: int, last: tuple[int, ...] = (1,)) -> Scope:
    depth = inputs.choice(f"len({name})", range(deepest + 1))
    lengths = [last if place == depth - 1 else (1,) for place in range(depth)]
    return tuple(inputs.text(f"{name}[{place}]", each) for place, each in enumerate(lengths))


@contract(
    "The oracle's `overlap` and the scheduler's `overlaps` hold exactly when one scope is a "
    "prefix of the other, by whole segments (S4).",
    cases=("overlapping", "apart"),
    bound="up to 3 segments of any one code point, or any two in the last segment",
)
def overlap_is_by_prefix(inputs: Inputs) -> str:
    one, other = _scope(inputs, "one", 3, (1, 2)), _scope(inputs, "other", 3, (1, 2))
    expected = _overlap(one, other)
    require(oracle.overlap(one, other) == expected, "the oracle is wrong")
    require(overlaps(one, (other,)) == expected, "the scheduler is wrong")
    return "overlapping" if expected else "apart"


@contract(
    "A claim conflicts with others exactly when it overlaps one and either is a write, and the "
    "scheduler's `overlaps` looks at all of their scopes (S4).",
    cases=("conflict", "shared reading", "apart"),
    bound="one claim against up to 2, each on everything or on a segment of any one code point",
)
def conflict_needs_a_write(inputs: Inputs) -> str:
    names = ["one", "first", "second"][: 1 + inputs.choice("others", (0, 1, 2))]
    one, *others = [oracle.Claim(_scope(inputs, n, 1), inputs.flag(f"{n}.write")) for n in names]
    met = [claim for claim in others if _overlap(one.scope, claim.scope)]
    expected = any(one.write | claim.write for claim in met)
    require(oracle.conflict([one], others) == expected, "the oracle is wrong")
    require(oracle.conflict(others, [one]) == expected, "the oracle is wrong the other way round")
    require(
        overlaps(one.scope, tuple(c.scope for c in others)) == bool(met), "the scheduler is wrong"
    )
    return "conflict" if expected else "shared reading" if met else "apart"


def _entries(inputs: Inputs) -> list[tuple[Scope, int]]:
    names = ("first", "second")
    return [(inputs.choice(f"{n}.scope", _HELD), inputs.integer(f"{n}.number", 1)) for n in names]


def _numbers_over(asked: Scope, entries: list[tuple[Scope, int]]) -> list[int]:
    return [number for scope, number in entries if _overlap(scope, asked)]


@contract(
    "`Holders` finds exactly the holders of overlapping scopes that are after a limit, and the "
    "latest before it, both after additions and after a removal.",
    cases=("all before", "some after"),
    bound=_INDEXED,
)
def holders_finds_the_overlapping(inputs: Inputs) -> str:
    entries, limit, holders = _entries(inputs), inputs.integer("limit", 0), Holders()
    for entry in entries:
        holders.add(*entry)
    _check_holders(holders, entries, limit)
    holders.remove(*entries[0])
    _check_holders(holders, entries[1:], limit)
    return "some after" if holders.after((), limit) else "all before"


def _check_holders(holders: Holders, entries: list[tuple[Scope, int]], limit: int) -> None:
    before = [entry for entry in entries if entry[1] < limit]
    after = [entry for entry in entries if entry[1] > limit]
    for asked in _ASKED:
        latest = max(_numbers_over(asked, before), default=0)
        require(holders.latest_before(asked, limit) == latest, f"`latest_before` {asked} is wrong")
        found, expected = list(holders.after(asked, limit)), _numbers_over(asked, after)
        same = all(n in expected for n in found) and all(n in found for n in expected)
        require(same, f"`after` {asked} is wrong")


@contract(
    "`Marks` says that a scope exceeds a number exactly when an overlapping scope has a higher "
    "mark, also once the marks up to that number are forgotten.",
    cases=("exceeded", "not exceeded"),
    bound=_INDEXED,
)
def marks_finds_the_overlapping(inputs: Inputs) -> str:
    entries, limit, marks = _entries(inputs), inputs.integer("limit", 0), Marks()
    for entry in entries:
        marks.put(*entry)
    higher = [entry for entry in entries if entry[1] > limit]
    for moment in ("before", "after"):
        for asked in _ASKED:
            expected = bool(_numbers_over(asked, higher))
            require(marks.exceed(asked, limit) == expected, f"{asked} is wrong {moment} forgetting")
        marks.forget_up_to(limit)
    return "exceeded" if higher else "not exceeded"


_SIGNATURE = inspect.signature(lambda id: None)
_TEMPLATES = [
    (scopes.maker("orders/{id}/lines", _SIGNATURE), ""),
    (scopes.maker(("orders", "{id}", "lines"), _SIGNATURE), ""),
    (scopes.maker("orders/no-{id}/lines", _SIGNATURE), "no-"),
]


@contract(
    "A string that is put into a scope's template stays whole, in one segment, whatever it "
    "contains (S31).",
    cases=("empty", "with a slash", "plain"),
    bound="3 templates, and any string of up to 4 code points",
)
def an_argument_is_one_segment(inputs: Inputs) -> str:
    argument = inputs.text("argument", range(5))
    for make, prefix in _TEMPLATES:
        expected = ("orders", prefix + argument, "lines")
        require(make({"id": argument}) == (expected,), "the scope has other segments")
    return "with a slash" if "/" in argument else "plain" if argument else "empty"


# The oracle's moves between phases, against S3, S16, S18 and S23.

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
    tx = oracle.Transaction(*[UNREAD] * len(oracle.Transaction.__dataclass_fields__))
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
    entry = oracle.Entry(1, call, inputs.choice("state", states), doubt=inputs.flag("doubt"))
    entry.looked_up, entry.failures = inputs.flag("looked_up"), inputs.integer("failures", 0)
    tx = oracle.Transaction(1, "stuck", committed=committed, calls=[entry])
    answer, doubt = inputs.choice("answer", get_args(m.Resolution)), entry.doubt
    effects.resolve(tx, answer, effects.Output())
    if committed and answer == "abandon" and not doubt:
        ended = (tx.phase, tx.committed, tx.reason, entry.state)
        require(ended == ("aborting", False, "declined", "failed"), "it is not declined")
        return "declined"
    require(tx.phase == ("committing" if committed else "aborting"), f"it leads to {tx.phase}")
    require(tx.committed == committed, "the decision changes")
    return tx.phase


# The scheduler's choice of a call's next job, against S18, S19 and S21, for any number of tries.

_SETBACKS: tuple[m.Outcome, ...] = ("not done", "unknown", "not tried")
_SOUND = "a queued call has had no job yet, and a done call is in no doubt"
_NAMES = {m.Run: "run", m.LookUp: "lookup", m.Undo: "undo", None: "stick"}


def _entry(inputs: Inputs, releasing: bool) -> Entry:
    """Any call that is being released, or any that is being undone."""
    kinds: tuple[m.Kind, ...] = ("buffered", "irreversible") if releasing else ("reversible",)
    states: tuple[m.State, ...] = (
        ("queued", "started") if releasing else ("started", "done", "undoing")
    )
    call = m.Call(
        epoch=UNREAD,
        kind=inputs.choice("kind", kinds),
        scopes=UNREAD,
        idempotent=inputs.flag("idempotent"),
        lookup=inputs.flag("lookup"),
        voids=inputs.flag("voids"),
        overlay=UNREAD,
        tries=inputs.integer("tries", 1),
    )
    entry = Entry(UNREAD, call, inputs.choice("state", states))
    entry.job = entry.recorded = entry.unwanted = UNREAD
    if entry.state != "queued":
        entry.doubt = entry.state != "done" and inputs.flag("doubt")
        entry.looked_up, entry.failures = inputs.flag("looked_up"), inputs.integer("failures", 0)
        entry.untried = inputs.flag("untried")
    return entry


def _suffer(inputs: Inputs, entry: Entry, job: JobKind, releasing: bool) -> m.Outcome:
    """The scheduler issues `job`, and it is reported as anything but done."""
    outcome = inputs.choice("outcome", _SETBACKS)
    Scheduler(UNREAD, UNREAD)._issue(Txn(1), entry, job)
    scheduler.note_failed_attempt(entry, job, outcome, releasing)
    return outcome


@contract(
    "The step that `to_release` chooses is the first that applies in the table of S18, where a "
    "decline counts as sticking.",
    cases=("lookup", "run", "stick"),
    bound=None,
    given=_SOUND,
)
def releasing_follows_its_table(inputs: Inputs) -> str:
    entry = _entry(inputs, releasing=True)
    call, step = entry.call, _NAMES[scheduler.to_release(entry)]
    tries_left = entry.failures < call.tries
    if entry.untried:
        expected = "stick"
    elif (
        entry.doubt
        and call.lookup
        and (not entry.looked_up or (not call.idempotent and tries_left))
    ):
        expected = "lookup"
    elif tries_left and (call.idempotent or not entry.doubt):
        expected = "run"
    else:
        expected = "stick"
    require(step == expected, f"it chooses {step}, and not {expected}")
    return step


@contract(
    "The step that `to_undo` chooses is the first that applies in the table of S21.",
    cases=("lookup", "undo", "stick"),
    bound=None,
    given=_SOUND,
)
def undoing_follows_its_table(inputs: Inputs) -> str:
    entry = _entry(inputs, releasing=False)
    call, step = entry.call, _NAMES[scheduler.to_undo(entry)]
    if entry.untried or entry.failures >= call.tries:
        expected = "stick"
    elif entry.state != "undoing" and entry.doubt and call.lookup and not call.voids:
        expected = "lookup"
    else:
        expected = "stick" if entry.doubt and not call.voids else "undo"
    require(step == expected, f"it chooses {step}, and not {expected}")
    return step


@contract(
    "`note_failed_attempt` changes a call's failures and doubt exactly as S18, S19 and S21 say.",
    cases=("failure", "doubt lifted", "no change", "not tried"),
    bound=None,
    given=_SOUND,
)
def setbacks_count_by_the_rules(inputs: Inputs) -> str:
    releasing = inputs.choice("releasing", (False, True))
    entry, outcome = _entry(inputs, releasing), inputs.choice("outcome", _SETBACKS)
    jobs: tuple[JobKind, ...] = (m.LookUp, m.Run if releasing else m.Undo)
    job, failures, doubt = inputs.choice("job", jobs), entry.failures, entry.doubt
    untried = entry.untried
    scheduler.note_failed_attempt(entry, job, outcome, releasing)
    if outcome == "not tried":
        case, untried = "not tried", True
    elif job is not m.LookUp:
        case, doubt = "failure", doubt | (outcome == "unknown")
    elif outcome == "not done" and entry.call.voids:
        case, doubt = "doubt lifted", False
    else:
        case = "no change" if releasing and entry.call.idempotent else "failure"
    require(entry.failures == failures + (case == "failure"), "the count of failures is wrong")
    require(entry.doubt == doubt, "the doubt is wrong")
    require(entry.untried == untried, "whether it was tried is wrong")
    return case


@contract(
    "If a call is not idempotent, `to_release` never runs it while it is in doubt, an `unknown` "
    "run puts it in doubt, and the only setback that lifts the doubt is `not done` from a look-up "
    "that voids (S18, S19).",
    cases=("stuck in doubt", "put in doubt", "left in doubt", "voided"),
    bound=None,
    given=_SOUND,
)
def no_blind_repeat(inputs: Inputs) -> str:
    entry = _entry(inputs, releasing=True)
    if entry.call.idempotent:
        return "beside the point"
    doubted, job = entry.doubt, scheduler.to_release(entry)
    require(not (doubted and job is m.Run), "it runs a call that may have landed")
    if job is None:
        return "stuck in doubt" if doubted else "beside the point"
    outcome = _suffer(inputs, entry, job, releasing=True)
    if job is m.LookUp and outcome == "not done" and entry.call.voids:
        return "voided"
    if not doubted and outcome != "unknown":
        return "beside the point"
    require(entry.doubt, "the doubt is lost")
    return "left in doubt" if doubted else "put in doubt"


def _patience(entry: Entry) -> int:
    """At most 3 * tries + 2, and never negative. A try may take a run and two look-ups."""
    if entry.untried:
        return 0
    tries_left = entry.call.tries - entry.failures
    look_ups = 0 if not entry.doubt else 1 if entry.looked_up else 2
    return (3 * tries_left if tries_left > 0 else 0) + look_ups


@contract(
    "Each job that `to_release` or `to_undo` chooses, and that is not reported `done`, lowers a "
    "count between 0 and 3 * tries + 2, so no more setbacks than that come before the call sticks "
    "or is declined.",
    cases=("run", "lookup", "undo", "stick"),
    bound=None,
    given=_SOUND,
)
def retries_end(inputs: Inputs) -> str:
    releasing = inputs.choice("releasing", (False, True))
    entry = _entry(inputs, releasing)
    job = (scheduler.to_release if releasing else scheduler.to_undo)(entry)
    if job is not None:
        before = _patience(entry)
        _suffer(inputs, entry, job, releasing)
        require(_patience(entry) < before, "a setback brings the end no nearer")
    return _NAMES[job]
