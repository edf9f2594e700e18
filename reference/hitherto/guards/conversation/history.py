"""A live agent's message history, and the calls of its latest response.

A history shows what the model asked for, which is not always what ran: a call may have been denied
or edited, and only its answer says so. So `read` takes one exchange at a time, which is a response
and all up to the next, rewrites it as what happened, and gives that to the conversation.
"""

import threading
from collections.abc import Collection, Iterator, Sequence

from hitherto.guards.conversation.conversation import Conversation
from hitherto.guards.conversation.messages import DENIED, Answer, Call, Message, Prompt, Response
from hitherto.guards.errors import Denied


def read(conversation: Conversation, messages: Sequence[Message], reader: str) -> None:
    """Counts the events of `messages`, and then makes it the turn of `reader`."""
    starts = [place for place, message in enumerate(messages) if type(message) is Response]
    for start, end in zip([0, *starts], [*starts, len(messages)], strict=True):
        following = messages[end] if end < len(messages) else None
        listener = following.agent if isinstance(following, Response) else reader
        for message in _as_it_ran(messages[start:end], listener):
            conversation.read(message)
        for call in conversation.waiting:
            conversation.abandon(call)
    conversation.hand_to(reader)


def _as_it_ran(exchange: Sequence[Message], listener: str | None) -> Iterator[Message]:
    """The user speaks to `listener`. An answer to no call of this exchange is left out."""
    unanswered: dict[str | None, int] = {}
    for message in exchange:
        if isinstance(message, Prompt):
            yield Prompt(message.text, listener)
        elif isinstance(message, Response):
            yield (made := _made(message, exchange))
            for call in made.calls:
                unanswered[call.id] = unanswered.get(call.id, 0) + 1
        elif not message.withheld and unanswered.get(message.id):
            unanswered[message.id] -= 1
            yield message


def _made(response: Response, exchange: Sequence[Message]) -> Response:
    """As its answers show it. A call that may not have run counts only if the guards allow it."""
    answers: dict[str | None, list[Answer]] = {}  # the first of each id is the last in its list
    for message in reversed(exchange):
        if isinstance(message, Answer):
            answers.setdefault(message.id, []).append(message)
    parts: list[str | Call] = []
    unconfirmed: set[int] = set()
    place = 0
    for part in response.parts:
        if isinstance(part, str):
            parts.append(part)
            continue
        answer = answers[part.id].pop() if answers.get(part.id) else None
        if answer is not None and answer.withheld:
            continue
        if answer is None or answer.failed or _says_denied(answer.result):
            unconfirmed.add(place)
        parts.append((answer and answer.edited) or part)
        place += 1
    return Response(parts, response.agent, unconfirmed)


def _says_denied(result: object) -> bool:
    """A history that was stored as plain text has lost every other mark of a denial."""
    return isinstance(result, str) and DENIED in result[:200]


class CallBatch:
    """Judges the calls of one response as events in its order, whichever is asked about first.

    A framework starts them at once, on threads, so this has a lock. It works on quiet copies of
    the conversation, which must not change meanwhile. The events count when the history is read.
    """

    def __init__(self, conversation: Conversation, response: Response) -> None:
        self._calls = response.calls
        self._texts: list[list[str]] = [[]]  # those just before each call
        for part in response.parts:
            if isinstance(part, str):
                self._texts[-1].append(part)
            else:
                self._texts.append([])
        self._before = [conversation]  # before each call, and its texts
        self._quiet = conversation.hooks.quiet()
        self._lock = threading.Lock()

    def judge(self, slot: int, call: Call, made: Collection[int] = ()) -> Denied | None:
        """`call` is what is about to run in that place, which a person may have edited.

        `made` are the places of calls that have already run.
        """
        with self._lock:
            self._calls[slot] = call
            del self._before[slot + 1 :]
            denial = None
            for place in range(len(self._before) - 1, slot + 1):
                after = self._before[place].copy(self._quiet)
                denial = self._try(after, place)
                self._before.append(after)
            return denial or self._judge_later(slot, made)

    def _judge_later(self, slot: int, made: Collection[int]) -> Denied | None:
        """Later calls that were made while this one waited for a person must stay allowed."""
        if not made:
            return None
        after = self._before[slot + 1].copy(self._quiet)
        for place in range(slot + 1, max(made) + 1):
            if (denial := self._try(after, place)) and place in made:
                return denial
        return None

    def _try(self, conversation: Conversation, place: int) -> Denied | None:
        for text in self._texts[place]:
            conversation.reply(text)
        verdict = conversation.try_call(self._calls[place].tool, self._calls[place].args)
        return verdict if isinstance(verdict, Denied) else None
