"""The core's choice of a call's next job, against S18, S19 and S21, for any number of tries."""

from hitherto.settlement.scheduler import scheduler
from hitherto.settlement.scheduler.scheduler import Scheduler
from hitherto.settlement.scheduler.state import Entry, JobKind, Txn
from hitherto_proofs.contracts.contract import UNREAD, Inputs, contract, require
from hitherto_spec.settlement import messages as m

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
    """The core issues `job`, and it is reported as anything but done."""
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
