"""Judging what reached the world. Each check yields (rule, evidence)."""

from collections import defaultdict
from itertools import pairwise

from tests.settlement.simulation import claims
from tests.settlement.simulation.fates import release_order
from tests.settlement.simulation.promises import PROMISES


def only_what_may_commit_leaves_a_trace(fates):
    for visit, attempt in fates.history.attempts():
        if attempt in fates.decided and (why := _objection(fates, visit, attempt)):
            writes = [act for act in attempt.acts if act.verb == "write"]
            sent = any(fates.requests(act) for act in release_order(writes))
            rule = "leak" if sent else "residue" if any(map(fates.stands, writes)) else "commit"
            yield rule, f"{attempt.name} took effect, though {why}"


def _objection(fates, visit, attempt):
    if attempt.ended_at is None:
        return "its block did not end well"
    if attempt.ended_at >= attempt.began_at + visit.job.timeout:
        return "its deadline had passed"
    refused = visit.told in ("aborted", "raised", "denied") and visit.detail != "declined"
    if refused or attempt.epoch in fates.said_aborted:
        return "it was said to have aborted"
    if visit.job.form == "speculate" and not attempt.chosen:
        return "it was not chosen"
    if visit.job.form == "run" and attempt is not visit.attempts[-1]:
        return "it was retried"
    if visit.told == "result" and visit.detail != attempt.name:
        return "its client was given another's result"
    if any(act.outcome != "done" for act in attempt.kept("gate")):
        return "a gate had not said yes"
    if any(act.outcome == "doomed" for act in attempt.kept("read") + attempt.kept("write")):
        return "one of its calls was refused, or unknown"
    return None


def a_commit_is_whole(fates):
    for attempt in fates.committed:
        owed = fates.owed(attempt)
        for act in attempt.acts:
            if act in owed and not fates.stands(act):
                yield "lost", f"{attempt.name} committed without {act.token}"
            elif act.verb == "write" and act not in owed and fates.stands(act):
                rule = "residue" if act.kind == "reversible" else "leak"
                yield rule, f"{act.token} stands, though it failed or was rolled back"
        for first, second in pairwise(release_order(owed)):
            landed, sent = fates.landings(first), fates.requests(second)
            if landed and sent and sent[0].sent < landed[-1]:
                yield "order", f"{second.token} was sent before {first.token} had landed"


def nothing_happens_twice(fates):
    for _, attempt in fates.history.attempts():
        for act in attempt.acts:
            if act.verb != "write":
                continue
            promise, landings = PROMISES[act.tool], fates.landings(act)
            if len(landings) > 1 and (not promise.harmless or _written_between(fates, act)):
                yield "duplicate", f"{act.token} landed more than once"
            if not promise.voids and len(fates.landings(act, "undo")) > len(landings):
                yield "duplicate", f"{act.token} was undone more often than it was done"


def _written_between(fates, act):
    first, *_, last = fates.landings(act)
    others = (r for r in fates.history.requests if r.applied and r.token != act.token)
    return any(other.cell == act.path and first < other.landed < last for other in others)


def a_gate_is_asked_after_the_wait(fates):
    for attempt in fates.decided:
        asked = min((act.asked for act in attempt.kept("gate") if act.asked), default=None)
        if asked is None:
            continue
        mine = claims.certain(fates, attempt)
        earlier = [other for _, other in fates.history.attempts() if other.epoch < attempt.epoch]
        for act in (act for other in earlier for act in other.acts if act.verb == "write"):
            if claims.conflict(mine, claims.of([act])) and any(
                request.sent > asked for request in fates.requests(act)
            ):
                yield "gate", f"{attempt.name} asked its gate before {act.token} was settled"


def names_never_repeat(fates):
    history, owners = fates.history, defaultdict(set)
    for _, attempt in history.attempts():
        owners[f"epoch {attempt.epoch}"].add(attempt.name)
    for request in history.requests:
        if request.key:
            owners[f"key {request.key}"].add(request.token)
            owners[f"call {request.token}"].add(request.key)
        if request.own_key:
            owners[f"key {request.own_key}"].add(f"the undo of {request.token}")
    for name, found in owners.items():
        if len(found) > 1:
            yield "names", f"{name} goes with all of {sorted(found)}"


def a_key_commits_once(fates):
    results = defaultdict(set)
    for visit in fates.history.visits:
        if key := visit.job.key:
            own = {attempt.name for attempt in visit.attempts} & fates.names
            results[key] |= own | ({visit.detail} if visit.told == "result" else set())
    made_by = {attempt.name: visit.job.key for visit, attempt in fates.history.attempts()}
    for key, names in results.items():
        if len(names) > 1 or any(made_by.get(name) != key for name in names):
            yield "key", f"the key {key} committed as {sorted(names)}"


CHECKS = (
    only_what_may_commit_leaves_a_trace,
    a_commit_is_whole,
    nothing_happens_twice,
    a_gate_is_asked_after_the_wait,
    names_never_repeat,
    a_key_commits_once,
)
