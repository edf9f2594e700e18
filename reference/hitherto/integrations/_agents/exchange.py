"""The calls of one response, for a framework that holds some back and runs the others meanwhile.

A call that waits for a person may be rejected, and one with bad arguments never comes. So none
counts until it has been let through. One that then comes late must leave the others allowed.
"""

from hitherto.guards.conversation.conversation import Conversation
from hitherto.guards.conversation.history import CallBatch, Verdict
from hitherto.guards.conversation.messages import Account, Answer, Call, Response
from hitherto.integrations._agents.gatekeeper import Attempt, Gatekeeper


class Exchange:
    """It belongs to one event loop."""

    def __init__(self, gate: Gatekeeper, before: Conversation, response: Response) -> None:
        self._gate = gate
        self._batch = CallBatch(before, response)
        self._answered: set[int] = set()
        for slot in range(len(response.calls)):
            self.withhold(slot)

    def withhold(self, slot: int) -> None:
        self.answered(slot, Answer(self._batch.asked[slot].id, None, withheld=True))

    def answered(self, slot: int, answer: Answer) -> None:
        self._batch.answered(slot, answer)
        self._answered.add(slot)

    def under_way(self, slot: int, answer: Answer) -> None:
        """The call that `answer` describes counts, but there is no result to hear."""
        self._batch.answered(slot, answer)
        self._answered.discard(slot)

    def judge(self, slot: int, call: Call) -> Verdict:
        """If it may go ahead, it is under way from now."""
        verdict = self._batch.judge(slot, call, self._answered)
        if verdict.denied is None or verdict.before.hooks.observes:
            self.under_way(slot, Answer(call.id, None, edited=call, account=Account()))
        else:
            self.withhold(slot)
        return verdict

    def attempt(self, slot: int, call: Call, verdict: Verdict | None = None) -> Attempt:
        """`verdict` is what `judge` has just given, if it was asked."""
        return Attempt(self._gate, self._batch, slot, call, verdict or self.judge(slot, call))
