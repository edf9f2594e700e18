"""Judging declines: a lone write ends so when it is known not to have happened, and only then."""

from tests.settlement.simulation.promises import PROMISES, TRIES


def declined_only_if_known_not_to_have_happened(fates):
    history = fates.history
    for epoch in sorted(set(history.declines) - {attempt.epoch for attempt in fates.declined}):
        yield "declined", f"transaction {epoch} was declined, and has left something behind"
    for attempt in fates.declined:
        (act,) = fates.intended(attempt)
        requests = fates.requests(act)
        answers = [halt for halt in history.halts if halt.epoch == attempt.epoch]
        assured = [halt.stamp for halt in answers if halt.answer == "not done"]
        if PROMISES[act.tool].voids:
            assured += [r.sent for r in requests if (r.verb, r.answer) == ("lookup", "not done")]
        calls = [r for r in fates.requests(act, "call") if r.sent > max(assured, default=0)]
        if any(request.answer != "rejected" for request in calls):
            yield "declined", f"{act.token} was dropped while it might yet land"
        elif sum(request.answer in ("unknown", "rejected") for request in requests) < TRIES:
            yield "declined", f"{act.token} was dropped with tries to spare"


def a_lone_refusal_is_not_stuck(fates):
    for attempt in fates.decided:
        for halt in fates.history.halts:
            if halt.epoch == attempt.epoch and not halt.doubt and len(fates.intended(attempt)) == 1:
                yield "not declined", f"nothing stood in the way of declining {halt}"


def a_decline_frees_its_key(fates):
    """So whoever runs the key next runs its block, unless another has committed by then."""
    said = {a.name for _, a in fates.history.attempts() if a.epoch in fates.history.declines}
    for number, visit in enumerate(fates.history.visits):
        if visit.told == "result" and visit.detail in said:
            yield "declined key", f"visit {number} was given the result of {visit.detail}"


CHECKS = (
    declined_only_if_known_not_to_have_happened,
    a_lone_refusal_is_not_stuck,
    a_decline_frees_its_key,
)
