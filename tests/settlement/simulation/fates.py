"""Which attempts committed, as far as the world and the clients can tell."""

from collections import defaultdict
from functools import cached_property


class Fates:
    def __init__(self, history):
        self.history = history
        self._requests = defaultdict(list)
        for request in history.requests:
            self._requests[request.token].append(request)
        self._results = {v.detail for v in history.visits if v.told == "result"}
        halts = history.halts + [v.detail for v in history.visits if v.told == "stuck"]
        self._said_committed = {halt.epoch for halt in halts if halt.committed}
        self.said_aborted = {halt.epoch for halt in halts if not halt.committed}
        self.abandonments = [halt for halt in history.halts if halt.answer == "abandon"]
        self._abandoned = {halt.key for halt in self.abandonments}
        self.decided = sorted(
            (attempt for _, attempt in history.attempts() if self._shows_decision(attempt)),
            key=lambda attempt: attempt.epoch,
        )
        self.declined = [attempt for attempt in self.decided if self._came_to_nothing(attempt)]
        self.committed = [attempt for attempt in self.decided if attempt not in self.declined]
        self.names = {attempt.name for attempt in self.committed}

    @cached_property
    def undone(self):
        """The tokens of the writes that no commit has kept."""
        kept = {act for attempt in self.committed for act in attempt.kept("write")}
        acts = (act for _, attempt in self.history.attempts() for act in attempt.acts)
        return {act.token for act in acts if act.verb == "write" and act not in kept}

    def requests(self, act, *verbs):
        return [r for r in self._requests[act.token] if not verbs or r.verb in verbs]

    def landings(self, act, verb="call"):
        return sorted(r.landed for r in self.requests(act, verb) if r.applied)

    def stands(self, act, at=float("inf")):
        """Whether it had landed by then, and not been undone since."""
        calls, undos = ([s for s in self.landings(act, v) if s < at] for v in ("call", "undo"))
        return bool(calls) and not (undos and undos[-1] > calls[-1])

    def owed(self, attempt):
        """The writes that a commit makes final. One that is abandoned stays as it was."""
        return [
            act
            for act in self.intended(attempt)
            if self.landings(act) or not self._is_abandoned(attempt, act)
        ]

    def _is_abandoned(self, attempt, act):
        if requests := self.requests(act):
            return requests[0].key in self._abandoned
        # After a crash, a call can be in doubt that was never sent.
        sent = {request.key for request in self.history.requests}
        unsent = [a for a in release_order(self.intended(attempt)) if not self.requests(a)]
        keys = {h.key for h in self.abandonments if h.epoch == attempt.epoch} - sent
        return act in unsent[: len(keys)]

    def intended(self, attempt):
        return [
            act
            for act in attempt.kept("write")
            if act.outcome == "done" or (act.outcome is None and self.landings(act))
        ]

    def _came_to_nothing(self, attempt):
        """Whether its only write was sent, and never landed. A crash may hide the `Declined`."""
        match self.intended(attempt):
            case [act] if self.requests(act) and not self.landings(act):
                return attempt.name not in self._results and not self._is_abandoned(attempt, act)
        return False

    def _shows_decision(self, attempt):
        if attempt.name in self._results or attempt.epoch in self._said_committed:
            return True
        return any(
            self.stands(act) if act.kind == "reversible" else self.requests(act)
            for act in attempt.acts
            if act.verb == "write"
        )


def release_order(writes):
    queued = [act for act in writes if act.kind != "reversible"]
    return sorted(queued, key=lambda act: act.kind == "irreversible")
