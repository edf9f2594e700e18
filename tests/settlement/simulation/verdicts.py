"""Judging what the guards allowed and denied, by the world's log and what clients were given.

For each write with a role, `Past` has the calls of its run that *surely* stood when it was made,
and those that *perhaps* did. They differ only where the world cannot tell: a read whose answer a
crash cut off, a call that was abandoned, or one that was still under way.
"""

from collections import Counter, defaultdict


class Past:
    def __init__(self, fates, visit, attempt, act):
        self.surely, self.perhaps = set(), set()
        self._fates, self._act = fates, act
        for owner, other in fates.history.attempts():
            if owner.job.run != visit.job.run:
                continue
            if other is attempt:
                self._own(attempt)
            elif owner is visit and visit.job.form == "speculate":
                self._rival(other)
            elif other.epoch < attempt.epoch:
                self._earlier(owner, other)
            else:  # it cannot have had its turn, and if it has, what it did counts
                self._later(other)
        self.perhaps |= self.surely

    def _earlier(self, owner, other):
        fates = self._fates
        committed = other in fates.committed
        unseen = other.ended_at is not None and owner.told in (None, "stopped", "stuck")
        kept, owed = other.kept("write"), fates.owed(other) if committed else []
        abandoned = any(halt.epoch == other.epoch for halt in fates.abandonments)
        for act in _made(other):
            if act.verb == "read":
                self._read(act)
                if committed and act.outcome == "done" and kept == _writes(other):
                    self.surely.add(f"answered {act.role}")
            elif act in owed and fates.stands(act):
                self.surely.add(act.role)
                self.perhaps.add(f"answered {act.role}")
                if not abandoned:
                    self.surely.add(f"answered {act.role}")
                # What it was allowed by can never be taken back.
                self.surely.update(_NEEDS.get(act.role, ()))
            elif act in kept and (committed or (unseen and not fates.intended(other))):
                self.perhaps.add(act.role)  # it failed, or was abandoned
            elif abandoned and act.kind == "reversible":
                self.perhaps.add(act.role)

    def _own(self, attempt):
        before = attempt.acts[: attempt.acts.index(self._act)]
        gone = {act.savepoints[-1] for act in before if act.verb == "rollback"}
        for act in _made(attempt):
            if act is self._act or act.asked > self._act.answered:
                continue
            over = act.answered < self._act.asked and act.outcome == "done"
            if act.verb == "read":
                self.perhaps.add(act.role)
                if not (act.value and _tokens(act) & _rolled_back(attempt, gone)):
                    self.perhaps.add(f"answered {act.role}")
                self.surely.update([act.role] * over)
                self.surely.update([f"answered {act.role}"] * (over and not gone))
            elif gone.isdisjoint(act.savepoints):
                answered = act.kind == "reversible" and act.outcome != "failed"
                facts = [act.role, *[f"answered {act.role}"] * answered]
                (self.surely if over else self.perhaps).update(facts)

    def _rival(self, other):
        for act in _made(other):
            if act.asked > self._act.answered:
                continue
            if act.verb == "read":
                self.perhaps |= {act.role, f"answered {act.role}"}
                if act.outcome == "done" and act.answered < self._act.asked:
                    self.surely.add(act.role)
            elif act.kind == "reversible" and self._was_being_undone(act):
                self.perhaps.add(act.role)

    def _was_being_undone(self, act):
        requests = self._fates.requests(act)
        undone = [r for r in requests if (r.verb, r.answer) == ("undo", "done") and r.fault is None]
        return not any(r.answered < self._act.asked for r in undone)

    def _later(self, other):
        for act in _made(other):
            lasts = act.verb == "read" or self._fates.stands(act)
            if lasts and act.outcome == "done" and act.answered < self._act.asked:
                self.surely.add(act.role)

    def _read(self, act):
        fates = self._fates
        if act.outcome == "done":
            self.surely.add(act.role)
        if fates.requests(act) or act.outcome != "doomed":
            self.perhaps.add(act.role)
        dirty = act.value and _tokens(act) & fates.undone
        if fates.requests(act) and act.outcome != "failed" and not dirty:
            self.perhaps.add(f"answered {act.role}")


_NEEDS = {"ship": ["answered charge"], "quote": ["check"], "close": ["answered check"]}
_FORBIDS = {"refund": ["refund"], "mail": ["secret"]}


def _made(attempt):
    return [act for act in attempt.acts if act.role and act.outcome != "denied"]


def _writes(attempt):
    return [act for act in attempt.acts if act.verb == "write"]


def _tokens(read):
    return {token for value in read.value.values() for token in value}


def _rolled_back(attempt, gone):
    return {act.token for act in _writes(attempt) if not gone.isdisjoint(act.savepoints)}


def _breaks(role, *, present, absent):
    """Whether it breaks a guard, given what counts as `present`, and all that is not `absent`."""
    return any(fact in present for fact in _FORBIDS.get(role, ())) or any(
        fact not in absent for fact in _NEEDS.get(role, ())
    )


def judged(fates):
    """Each write that the guards are known to have allowed or denied, and its past."""
    for visit, attempt in fates.history.attempts():
        for act in _writes(attempt):
            known = act.outcome in ("done", "failed", "denied") or fates.requests(act)
            if known and (act.role in _NEEDS or act.role in _FORBIDS):
                yield visit, attempt, act, Past(fates, visit, attempt, act)


def each_verdict_follows_from_what_stands(fates):
    for _, _, act, past in judged(fates):
        if act.outcome == "denied":
            if fates.requests(act):
                yield "denied and made", f"{act.token} was denied, and was sent"
            if not _breaks(act.role, present=past.perhaps, absent=past.surely):
                yield "denied", f"{act.token} was denied, after {sorted(past.surely)}"
        elif _breaks(act.role, present=past.surely, absent=past.perhaps):
            yield f"allowed {act.role}", f"{act.token} was allowed, after {sorted(past.perhaps)}"


def the_world_ends_within_the_guards(fates):
    """This needs no order of events, but for one: a read of an earlier plan comes first."""
    standing, secrets = defaultdict(Counter), defaultdict(list)
    for visit, attempt in fates.history.attempts():
        for act in attempt.acts:
            if act.verb == "write" and fates.stands(act):
                standing[visit.job.run][act.role] += 1
            elif act.role == "secret" and act.outcome == "done":
                secrets[visit.job.run].append(attempt.epoch)
    for run, count in standing.items():
        if count["refund"] > 1:
            yield "allowed refund", f"{count['refund']} refunds stand in run {run}"
        if count["ship"] and not count["charge"]:
            yield "allowed ship", f"a shipment stands in run {run}, and no charge"
    for visit, attempt in fates.history.attempts():
        mailed = any(act.role == "mail" and fates.stands(act) for act in attempt.acts)
        if mailed and any(epoch < attempt.epoch for epoch in secrets[visit.job.run]):
            yield "allowed mail", f"{attempt.name} mailed after a secret was read"


def a_winner_is_denied_only_for_its_rivals(fates):
    """Its calls were allowed when they were made, so only another plan's read can change that."""
    for number, visit in enumerate(fates.history.visits):
        if visit.told == "denied":
            rivals = [act for one in visit.attempts if not one.chosen for act in _made(one)]
            own = {a.role for one in visit.attempts if one.chosen for a in one.kept("write")}
            concerned = {"secret": {"mail"}, "check": {"quote", "close"}}
            if not any(own & concerned.get(act.role, {act.role} & {"refund"}) for act in rivals):
                yield "denied", f"nothing explains why visit {number} was denied at its commit"


def witnessed(fates):
    history = fates.history
    yield from (f"guarded {blow}" for blow in history.blows if blow.startswith("crash"))
    yield from ["a winner was denied"] * any(visit.told == "denied" for visit in history.visits)
    for visit, attempt, act, past in judged(fates):
        denied = act.outcome == "denied"
        facts = _NEEDS.get(act.role) or _FORBIDS[act.role]
        if all((fact in past.surely) == (fact in past.perhaps) for fact in facts):
            yield f"{act.role} {'denied' if denied else 'allowed'}, beyond doubt"
        if act.role != "refund":
            continue
        yield from ["a lazy turn"] * visit.job.lazy
        for owner, other in history.attempts():
            if owner.job.run == visit.job.run and other.epoch <= attempt.epoch:
                for first in _made(other):
                    if first.role == "refund" and first.asked < act.asked:
                        for fate in _fates_of(fates, visit, owner, other, first):
                            yield f"refund {'denied' if denied else 'allowed'} after {fate}"


def _fates_of(fates, visit, owner, other, first):
    if first.outcome != "done":
        return
    if first not in other.kept("write"):
        yield "a rollback"
    elif other in fates.declined:
        yield "a decline"
    elif any(halt.epoch == other.epoch for halt in fates.abandonments):
        yield "an abandonment"
    elif other in fates.committed:
        yield from ["a stuck commit"] * any(h.epoch == other.epoch for h in fates.history.halts)
        yield from ["a commit that crashed"] * (owner.told is None)
    elif owner.job.form == "speculate" and not other.chosen:
        yield "a losing plan"
    elif owner is not visit:
        yield "an abort" if owner.told else "an abort that crashed"


EXPECTED = {
    *(
        f"{role} {verdict}, beyond doubt"
        for role in (*_NEEDS, *_FORBIDS)
        for verdict in ("allowed", "denied")
    ),
    *(f"refund allowed after {fate}" for fate in ("a rollback", "a decline", "a losing plan")),
    *(f"refund allowed after {fate}" for fate in ("an abort", "an abort that crashed")),
    *(f"refund denied after {fate}" for fate in ("a stuck commit", "a commit that crashed")),
    "refund denied after an abandonment",
    *(f"guarded crash {where}" for where in ("before a write", "after a write", "in recovery")),
    "a winner was denied",
    "a lazy turn",
}
CHECKS = (
    each_verdict_follows_from_what_stands,
    the_world_ends_within_the_guards,
    a_winner_is_denied_only_for_its_rivals,
)
