"""The monitors that each response carries, and the reading of the messages that came after them."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from pydantic_ai.messages import ModelMessage, ModelResponse, ToolReturnPart, UserPromptPart

from hitherto.guards.conversation.messages import Message, Prompt, Response
from hitherto.integrations._agents.monitor_store import (
    KEY,
    Memory,
    MonitorStore,
    News,
    StoredMonitors,
    checksum,
)
from hitherto.integrations.pydantic_ai import authors, messages
from hitherto.integrations.pydantic_ai.messages import NOTES

# On a request, the time of the response before it. It shows when that one has been removed.
FOLLOWS = f"{KEY}_follows"
History = Sequence[ModelMessage]


class _Stored(StoredMonitors):
    """The monitors just before the response that carries them."""

    entries: int  # how many they have read
    prompts: int  # a checksum of the user's texts in the history before that response
    last: tuple[float, int] | None = None  # the time and checksum of the latest of those
    heard: float = 0  # as in Reading
    told: dict[str, str] | None = None  # as `News.rename` gives, if there is a record


class Reading(NamedTuple):
    memory: Memory
    entries: int
    heard: float = 0  # the timestamp of the latest of a calling agent's prompts that it has read


class Reader(NamedTuple):
    store: MonitorStore
    name: str  # of the conversation, in a record
    run_id: str | None
    context: Any
    date: messages.Date
    inherited: Sequence[tuple[float, Prompt]]  # what the user told the calling agent, by timestamp

    def read(self, history: History, end: int, news: News | None = None) -> Reading:
        """The monitors after `history[:end]`. `news` gets the events that nobody has been told."""
        start, marked, reading = self._resume(history, end)
        told = start if news is None else self._told(history, marked, end)
        if told > start:
            reading = self._through(reading, history, start, told, None)
        if new := [one for one in self.inherited if one[0] > reading.heard]:
            memory = self.more(reading, [prompt for _, prompt in new], news).memory
            reading = Reading(memory, reading.entries, max(stamp for stamp, _ in new))
        return self._through(reading, history, told, end, news)

    def _through(
        self, reading: Reading, history: History, start: int, end: int, news: News | None
    ) -> Reading:
        """A call with no answer is read as interrupted. That is no entry of the history."""
        unread: list[Message] = []
        lacking = 0
        places = (place for place in range(start, end) if history[place].kind == "response")
        for message in self._converted(history, start, end):
            unread.append(message)
            if isinstance(message, Response):
                notes = messages.carried(history, place := next(places), NOTES) or {}
                lacking += len(parts := _unanswered(history, place))
                unread += messages.from_request(parts, notes, self.date)
        reading = self.more(reading, unread, news)
        return reading._replace(entries=reading.entries - lacking)

    def more(self, reading: Reading, unread: Sequence[Message], news: News | None) -> Reading:
        memory = self.store.read(reading.memory, unread, self.context, news)
        return Reading(memory, reading.entries + len(unread), reading.heard)

    def save(self, reading: Reading, history: History) -> dict[str, Any]:
        prompts = _prompts(history)
        cursor = {"entries": reading.entries, "prompts": _checksum(prompts)}
        last = {"last": list(_signature(prompts[-1]))} if prompts else {}
        heard = {"heard": reading.heard} if reading.heard else {}
        more: dict[str, Any] = {**cursor, **last, **heard}
        return self.store.save(reading.memory, **more)

    def told(self, history: History) -> dict[str, str]:
        stored = self._stored(history, messages.last_response(history))
        return {} if stored is None else stored.told or {}

    def refuse_if_cut(self, history: History) -> None:
        """Without the latest response, the monitors would be older than the messages after it."""
        place = messages.last_response(history)
        time = time_of(history[place]) if place >= 0 else None
        if any((one.metadata or {}).get(FOLLOWS, time) != time for one in history[place + 1 :]):
            why = "the latest response has been removed from the history, and its monitors with it"
            self.store.start_over(whole=False, why=why, hint="keep that response")

    def _resume(self, history: History, end: int) -> tuple[int, int, Reading]:
        """The first unread place, that of the latest monitors, and those that can be used."""
        store = self.store
        for place in reversed(range(min(end + 1, len(history)))):
            if (stored := self._stored(history, place)) is None:
                continue
            memory = store.restore(stored, self.name)
            prompts = None if history[place].run_id == self.run_id else _prompts(history[:place])
            if memory is None or (prompts is not None and stored.prompts != _checksum(prompts)):
                whole = stored.entries == sum(1 for _ in self._converted(history, 0, place))
                if memory is None or whole or _was_edited(stored, prompts):
                    why = "the guards have changed" if memory is None else "a prompt was edited"
                    why += " since messages were removed"
                    return 0, place, Reading(store.start_over(self.name, whole=whole, why=why), 0)
            return place, place, Reading(memory, stored.entries, stored.heard)
        return 0, -1, Reading(store.start(self.name), 0)

    def _told(self, history: History, marked: int, end: int) -> int:
        """A run tells of its last messages as it ends, unless a call is left unanswered."""
        if marked < 0:
            return 0
        place = marked
        while place < end and history[place].run_id not in (None, self.run_id):
            place += 1
        return place if is_complete(history[marked:place]) else marked

    def _converted(self, history: History, start: int, end: int) -> Iterator[Message]:
        notes: Any = {}
        date = self.date
        for place, message in enumerate(history[start:end], start):
            if isinstance(message, ModelResponse):
                stored = self._stored(history, place)
                notes = messages.carried(history, place, NOTES) or {}
                yield messages.response(message, None if stored is None else stored.speaker, date)
            else:
                yield from messages.from_request(message.parts, notes, date)

    def _stored(self, history: History, place: int) -> _Stored | None:
        found = messages.carried(history, place, KEY)
        return None if found is None else self.store.open(found, _Stored)


def time_of(message: ModelMessage) -> float | None:
    return None if message.timestamp is None else message.timestamp.timestamp()


def is_complete(history: History) -> bool:
    """Whether each call of the last response has its answer."""
    if (place := messages.last_response(history)) < 0:
        return False
    last, parts = history[place], (part for one in history[place + 1 :] for part in one.parts)
    assert isinstance(last, ModelResponse)
    answered = {part.tool_call_id for part in parts if isinstance(part, ToolReturnPart)}
    return all(call.tool_call_id in answered for call in last.tool_calls)


def _unanswered(history: History, place: int) -> list[ToolReturnPart]:
    """What pydantic-ai will send the model for the calls of that response which have no answer."""
    response = history[place]
    assert isinstance(response, ModelResponse)
    later = (history[n] for n in range(place + 1, len(history)))
    requests = itertools.takewhile(lambda one: one.kind == "request", later)
    answered = {getattr(part, "tool_call_id", None) for one in requests for part in one.parts}
    return [
        ToolReturnPart(
            c.tool_name, "", c.tool_call_id, timestamp=response.timestamp, outcome="interrupted"
        )
        for c in response.tool_calls
        if c.tool_call_id not in answered
    ]


def _prompts(history: History) -> list[UserPromptPart]:
    return list(filter(authors.is_the_users, authors.prompts_in(history)))


def _checksum(prompts: Sequence[UserPromptPart]) -> int:
    texts = (one.text for one in messages.from_request(prompts, {}) if isinstance(one, Prompt))
    return checksum("\0".join(filter(None, texts)))


def _signature(prompt: UserPromptPart) -> tuple[float, int]:
    return prompt.timestamp.timestamp(), _checksum([prompt])


def _was_edited(stored: _Stored, prompts: Sequence[UserPromptPart] | None) -> bool:
    """An edit keeps the prompt's time. A summary in its place has another."""
    if not (stored.last and prompts):
        return False
    time, text = _signature(prompts[-1])
    return time == stored.last[0] and text != stored.last[1]
