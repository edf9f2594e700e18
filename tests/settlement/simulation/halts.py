"""Judging what was stuck: only what is out of tries, or cannot be known."""

from tests.settlement.simulation.network import CHORE_SECONDS
from tests.settlement.simulation.person import BY_HAND
from tests.settlement.simulation.promises import PROMISES, TRIES


def stuck_only_with_cause(fates):
    history = fates.history
    for halt in history.halts:
        if cause(history, halt) is None:
            yield "stuck", f"the engine could have settled {halt}"
        sent = [r for r in _requests(history, halt) if r.verb == halt.verb]
        if not halt.doubt and any(request.applied for request in sent):
            yield "stuck", f"it did happen, despite {halt}"
    for visit in history.visits:
        if visit.told == "stuck" and not visit.detail.key and not overdue(fates, visit):
            yield "stuck", f"no call was {CHORE_SECONDS:g} seconds overdue for {visit.detail}"


def what_is_stuck_is_logged(fates):
    paged = {page.epoch for page in fates.history.pages}
    for visit in fates.history.visits:
        if visit.told == "stuck" and visit.detail.key and visit.detail.epoch not in paged:
            yield "unheard", f"no warning was logged of {visit.detail}"


def what_is_abandoned_is_left_alone(fates):
    for halt in fates.abandonments:
        sent = [r for r in fates.history.requests if r.key == halt.key and r.fault != BY_HAND]
        asked = [other for other in fates.history.halts if other.key == halt.key]
        if any(request.sent > halt.stamp for request in sent) or asked[-1] is not halt:
            yield "abandoned", f"the engine went on with the call of {halt}"


def _requests(history, halt):
    return [r for r in history.requests if r.key == halt.key and r.sent < halt.stamp]


def cause(history, halt):
    promise, requests = PROMISES[halt.tool], _requests(history, halt)
    answers = [
        earlier
        for earlier in history.halts
        if earlier.key == halt.key and earlier.stamp < halt.stamp and _heard(earlier)
    ]
    for request in requests:
        told = request.answer == "done" and (request.verb == "undo") == (halt.verb == "undo")
        if told and request.verb != "image" and not restarted(history, request.sent, halt):
            return None  # only a restart can make the engine forget that it happened
    since = max((earlier.stamp for earlier in answers), default=0)
    verbs = (halt.verb,) if promise.idempotent and halt.committed else (halt.verb, "lookup")
    tried = [r for r in requests if r.sent > since and r.verb in verbs]
    began = next(a.began for _, a in history.attempts() if a.epoch == halt.epoch)
    failures = sum(request.answer in ("unknown", "rejected") for request in tried)
    if history.shared:  # whoever takes over counts the job that may have been under way
        ends = (p.stamps[0] for p in history.processes if p.how in ("crash", "ledger failure"))
        failures += sum(max(since, began) < stamp < halt.stamp for stamp in ends)
    if failures >= TRIES:
        return "out of tries"
    if promise.resolves_doubt:
        return None
    since = max((earlier.stamp for earlier in answers if earlier.answer != "retry"), default=0)
    if any(r.sent > since and r.verb == halt.verb and r.answer == "unknown" for r in requests):
        return "no reply"
    return "crash" if restarted(history, max(since, began), halt) else None


def _heard(halt):
    """Whether its answer is sure to have reached the ledger."""
    return halt.process.how not in ("crash", "ledger failure")


def restarted(history, since, halt):
    return any(since < stamp < halt.stamp for p in history.processes for stamp in p.stamps)


def overdue(fates, visit):
    acts = [act for attempt in visit.attempts for act in attempt.acts]
    return any(request.seconds > CHORE_SECONDS for act in acts for request in fates.requests(act))


CHECKS = (stuck_only_with_cause, what_is_stuck_is_logged, what_is_abandoned_is_left_alone)
