"""Judging what clients were told, and when."""

from tests.settlement.simulation import blocking, halts
from tests.settlement.simulation.scenario import PATIENT

_RULES = {"timed out": "timeout", "declined": "declined", "blocked": "blocked"}


def every_ending_has_a_cause(fates):
    for number, visit in enumerate(fates.history.visits):
        if not _explained(fates, visit):
            rule = _RULES.get(visit.detail, "ending") if visit.told == "aborted" else "ending"
            yield rule, f"nothing explains why visit {number} was told {visit.told} {visit.detail}"


def a_cancellation_aborts_or_comes_next(fates):
    for number, visit in enumerate(fates.history.visits):
        if visit.told == "cancelled":
            if any(attempt in fates.decided for attempt in visit.attempts):
                yield "false cancellation", f"visit {number} was decided, and was told cancelled"
        elif visit.told is not None:
            if visit.cancelled and not visit.cancelled_next:
                yield "cancellation", f"the cancellation of visit {number} was lost"
            if was_interrupted(visit) and not _may_have_decided(fates, visit):
                yield "cancellation", f"visit {number} was cancelled, and was told {visit.told}"
        if visit.cancelled_next and not (visit.cancelled or visit.process.how == "crash"):
            yield "cancellation", f"nobody had cancelled visit {number}"


def was_interrupted(visit):
    limit = visit.job.limit
    overdue = limit is not None and visit.told_at > visit.began_at + limit
    return overdue or (visit.cancelled is not None and visit.cancelled < visit.stamp)


def _may_have_decided(fates, visit):
    return visit.told == "stopped" or any(attempt in fates.decided for attempt in visit.attempts)


def _explained(fates, visit):
    job = visit.job
    acts = [act for attempt in visit.attempts for act in attempt.acts]
    requests = [request for act in acts for request in fates.requests(act)]
    match visit.told, visit.detail:
        case None, _:
            return visit.process.how == "crash" or visit.cancelled
        case "cancelled", "by its limit":
            return visit.told_at >= visit.began_at + job.limit
        case "cancelled", _:
            return visit.cancelled
        case ("stopped", _) | ("aborted", "closed"):
            committed = any(attempt.name in fates.names for attempt in visit.attempts)
            owed = committed and visit.process.how == "close"  # closing finishes what is decided
            return not owed and any(stamp < visit.stamp for stamp in visit.process.stamps)
        case "aborted", "timed out":
            return job.timeout < PATIENT and visit.told_at >= visit.began_at + job.timeout
        case "aborted", "stale" | "late":
            return job.form != "run" and not job.declares_all
        case "aborted", "vetoed":
            return any(act.verb == "gate" and act.outcome == "doomed" for act in acts)
        case "aborted", "refused":
            left_waiting = job.lazy and job.uses("detach")  # for its run's turn
            return left_waiting or any(act.outcome == "doomed" for act in acts)
        case "aborted", "unknown":
            return any(r.verb == "call" and r.answer == "unknown" for r in requests)
        case "aborted", "undo failed":
            return any(r.verb == "undo" and r.answer != "done" for r in requests)
        case "aborted", "cancelled":
            return visit.cancelled or job.uses("hurry")
        case "aborted", "declined":
            return any(attempt in fates.declined for attempt in visit.attempts)
        case "aborted", "blocked":
            return blocking.has_cause(fates, visit)
        case "aborted", _:
            return False
    return True


def a_client_is_told_last(fates):
    """Unless it is stuck or the engine has stopped, all is done or undone by then."""
    halted = fates.said_aborted | {halt.epoch for halt in fates.history.halts}
    for visit, attempt in fates.history.attempts():
        if visit.told in (None, "stuck", "stopped"):
            continue
        if visit.told == "cancelled" and (visit.process.how or attempt.epoch in halted):
            continue
        if visit.told == "cancelled" and halts.overdue(fates, visit):
            continue
        for act in attempt.acts:
            if act.verb == "write" and fates.stands(act, visit.stamp) != fates.stands(act):
                yield "early", f"{act.token} was unsettled when its client was told {visit.told}"


CHECKS = (every_ending_has_a_cause, a_cancellation_aborts_or_comes_next, a_client_is_told_last)
