"""What really happened in a run, so that a clean verdict is known not to be an empty one."""

from tests.settlement.simulation import endings, halts
from tests.settlement.simulation.fates import Fates
from tests.settlement.simulation.network import FAULTS
from tests.settlement.simulation.promises import PROMISES, READERS

_ABORTS = ("stale", "late", "vetoed", "refused", "timed out", "unknown", "cancelled", "closed")
_ABORTS += ("declined", "blocked")
_AT_THE_LEDGER = ("before a write", "after a write", "in recovery")
_ANYWHERE = (*_AT_THE_LEDGER, "before an effect", "after an effect", "in a block")
_INTERRUPTIONS = ("a cancellation", "a limit")

EXPECTED = {
    *(f"{verb} {fault}" for verb in ("call", "undo", "lookup", "read") for fault in FAULTS),
    *(f"{blow} {where}" for blow in ("crash", "cancellation", "close") for where in _ANYWHERE),
    *(f"ledger failure {where}" for where in _AT_THE_LEDGER),
    *(f"told {told}" for told in ("result", "raised", "stuck", "cancelled", "stopped")),
    *(f"aborted as {reason}" for reason in _ABORTS),
    *(f"committed {tool}" for tool in (*PROMISES, *READERS)),
    *(f"undid {tool}" for tool, promise in PROMISES.items() if promise.kind == "reversible"),
    *(f"committed by {form}" for form in ("block", "run", "speculate")),
    *(f"stuck: {cause}" for cause in ("out of tries", "no reply", "crash")),
    *(f"stuck at {subject}" for subject in ("a release", "a reversible call", "an undo")),
    *(f"answered {answer}" for answer in ("done", "not done", "retry", "abandon")),
    *(f"abandoned {subject}" for subject in ("a release", "a reversible call", "an undo")),
    *(f"{told} despite {what}" for told in ("result", "stuck") for what in _INTERRUPTIONS),
    "undo by hand",
    "a commit went on past an abandoned call",
    "a limit aborted",
    "blocked at a call",
    "blocked while it waited",
    "declined after an answer",
    "declined after its client's engine had ended",
    "a declined key ran afresh",
    "a gate was asked after a wait",
    "an image failed",
    "a late request landed",
    "a late request was fenced off",
    "a late request was voided",
    "a repeat was ignored",
    "a harmless repeat",
    "committed after a retry",
    "committed after a rollback",
    "committed through a gate",
    "committed with nobody told",
    "a key gave its first result",
    "a key gave its first result after a restart",
    "a loser was undone",
    "a read saw another transaction's write",
    "an overlay showed a queued write",
}


def witnessed(history):
    fates = Fates(history)
    subjects = (_requests, _visits, _interruptions, _blockings, _commits, _declines)
    return {*history.blows, *_halts(history), *(f for facts in subjects for f in facts(fates))}


def _requests(fates):
    applied = set()
    for request in fates.history.requests:
        if request.fault and request.verb != "image":
            yield f"{request.verb} {request.fault}"
        if request.verb == "image" and request.answer != "done":
            yield "an image failed"
        if request.verb == "undo" and request.applied:
            yield f"undid {request.tool}"
        if request.verb == "call" and request.landed:
            yield from _landing(request, request.key in applied)
            applied |= {request.key} if request.applied else set()


def _landing(request, repeated):
    promise = PROMISES[request.tool]
    if repeated and promise.idempotent:
        yield "a harmless repeat" if request.applied else "a repeat was ignored"
    if request.landed > request.answered and request.applied:
        yield "a late request landed"
    elif request.landed > request.answered and not promise.keyed:
        yield f"a late request was {'voided' if promise.kind == 'reversible' else 'fenced off'}"


def _visits(fates):
    makers = {attempt.name: visit for visit, attempt in fates.history.attempts()}
    for visit in fates.history.visits:
        if visit.told:
            yield f"aborted as {visit.detail}" if visit.told == "aborted" else f"told {visit.told}"
        if visit.told != "result":
            continue
        if (maker := makers[visit.detail]) is not visit:
            restarted = maker.process is not visit.process
            yield "a key gave its first result" + " after a restart" * restarted
        elif visit.job.form == "speculate":
            acts = [act for attempt in visit.attempts if not attempt.chosen for act in attempt.acts]
            if any(fates.landings(act, "undo") for act in acts):
                yield "a loser was undone"


def _interruptions(fates):
    for visit in fates.history.visits:
        if visit.told in ("result", "stuck") and endings.was_interrupted(visit):
            yield f"{visit.told} despite {'a cancellation' if visit.cancelled else 'a limit'}"
        if visit.detail == "by its limit":
            yield "a limit aborted"


def _blockings(fates):
    for visit, attempt in fates.history.attempts():
        if visit.detail == "blocked" and attempt is visit.attempts[-1]:
            if attempt.ended_at is None:
                yield "blocked at a call"
            elif not any(act.outcome == "doomed" for act in attempt.acts):
                yield "blocked while it waited"


def _declines(fates):
    history = fates.history
    for visit, attempt in history.attempts():
        if attempt not in fates.declined:
            continue
        if any(halt.epoch == attempt.epoch for halt in history.halts):
            yield "declined after an answer"
        if visit.told in (None, "stopped"):
            yield "declined after its client's engine had ended"
        if visit.job.key and any(
            again.job.key == visit.job.key and later.epoch > attempt.epoch and later.acts
            for again, later in history.attempts()
            if later.name in fates.names
        ):
            yield "a declined key ran afresh"


def _commits(fates):
    for visit, attempt in fates.history.attempts():
        if attempt.name not in fates.names or not fates.owed(attempt):
            continue
        reads = [act for act in attempt.kept("read") if act.outcome == "done"]
        seen = {token for act in reads for value in act.value.values() for token in value}
        queued = {act.token for act in attempt.kept("write") if act.kind != "reversible"}
        earlier = [act for a in fates.committed if a.epoch < attempt.epoch for act in a.acts]
        sent = [request.sent for act in earlier for request in fates.requests(act)]
        facts = {
            "a gate was asked after a wait": any(
                attempt.ended < stamp < gate.asked
                for gate in attempt.kept("gate")
                for stamp in sent
            ),
            "a commit went on past an abandoned call": any(
                halt.epoch == attempt.epoch and request.sent > halt.stamp
                for halt in fates.abandonments
                for act in attempt.acts
                for request in fates.requests(act)
            ),
            f"committed by {visit.job.form}": True,
            "committed after a retry": visit.job.form == "run" and len(visit.attempts) > 1,
            "committed after a rollback": any(fates.landings(a, "undo") for a in attempt.acts),
            "committed through a gate": attempt.kept("gate"),
            "committed with nobody told": visit.told is None,
            "an overlay showed a queued write": seen & queued,
            "a read saw another transaction's write": seen - {a.token for a in attempt.acts},
        }
        yield from (fact for fact, holds in facts.items() if holds)
        yield from (f"committed {act.tool}" for act in reads + fates.owed(attempt))


def _halts(history):
    for halt in history.halts:
        aborting = "an undo" if halt.verb == "undo" else "a reversible call"
        subject = "a release" if halt.committed else aborting
        yield f"stuck at {subject}"
        if halt.answer == "abandon":
            yield f"abandoned {subject}"
        yield f"stuck: {halts.cause(history, halt)}"
        yield f"answered {halt.answer}"
