"""Judging who a stuck transaction turns away: those who touch what it holds, and at once."""

from tests.settlement.simulation import claims, halts


def has_cause(fates, visit):
    """Whether an earlier transaction with a conflicting claim may have been stuck meanwhile."""
    history, mine = fates.history, claims.possible(visit, visit.attempts)
    for owner, holder in history.attempts():
        theirs = claims.possible(owner, [holder])
        if holder.epoch >= visit.epoch or not claims.conflict(mine, theirs):
            continue
        sent = [request.sent for act in holder.acts for request in fates.requests(act)]
        for halt in history.halts:
            # It stuck after the last request that it sent, and stayed so until this answer.
            since = max((stamp for stamp in sent if stamp < halt.stamp), default=holder.began)
            if halt.epoch == holder.epoch and since < visit.stamp and visit.began < halt.stamp:
                return True
    return False


def nobody_waits_for_a_person(fates):
    history = fates.history
    attempts = {attempt.epoch: attempt for _, attempt in history.attempts()}
    for page in history.pages:
        answers = (h for h in history.halts if h.epoch == page.epoch and h.stamp > page.stamp)
        if (answer := next(answers, None)) is None:
            continue
        holder = attempts[page.epoch]
        held = claims.certain(fates, holder)
        if halts.restarted(history, holder.began, page):  # a crash forgets what has no record
            held = claims.of(a for a in holder.acts if a.verb == "write" and fates.requests(a))
        for visit, attempt in history.attempts():
            if attempt.epoch > page.epoch and visit.told:
                for why in _waits(fates, visit, attempt, held, page, answer):
                    yield "waited", f"{why}, while transaction {page.epoch} was stuck"


def _waits(fates, visit, attempt, held, page, answer):
    def meanwhile(start, end):
        return max(start, page.at) < min(end, answer.at)

    for act in attempt.acts:
        if not claims.conflict(claims.of([act]), held):
            continue
        if page.stamp < act.asked and act.answered < answer.stamp and act.outcome == "done":
            yield f"{act.token} was taken"
        takes_turns = visit.job.uses("rivals") or visit.job.lazy
        idle = not fates.requests(act) and not takes_turns
        if idle and meanwhile(act.asked_at, act.answered_at):
            yield f"{act.token} waited"
    # A branch waits for the pick, and a block for its own calls, before either waits for others.
    sealed = attempt.ended_at is not None and visit.job.form != "speculate"
    if sealed and claims.conflict(claims.certain(fates, attempt), held):
        lasted = attempt in fates.decided or visit.detail == "timed out"
        if lasted and meanwhile(attempt.ended_at, visit.began_at + visit.job.timeout):
            yield f"{attempt.name} waited to commit"


CHECKS = (nobody_waits_for_a_person,)
