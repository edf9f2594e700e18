"""The monitors in a graph's state, and how far they have read its messages.

Other nodes may trim, insert or edit messages, so the cursor is a message's id, and not only an
index. If it cannot be found, or what was read has changed, the history is read again from its
start. If some of that is gone, the run stops: a guard must never go by a part of the past.
"""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, NamedTuple, NotRequired

from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langgraph.graph import MessagesState

from hitherto.guards.conversation import history
from hitherto.guards.conversation.conversation import Conversation
from hitherto.guards.conversation.messages import Response
from hitherto.integrations._agents.monitor_store import KEY, MonitorStore, StoredMonitors, checksum
from hitherto.integrations.langchain.messages import converted, is_summary, text_of
from hitherto_spec.errors import HithertoError

_BEFORE_TRIMMING = "run the middleware's `before_agent` as a node before the one that trims"


def _latest(_: dict[str, Any], new: dict[str, Any]) -> dict[str, Any]:
    return new


class HithertoState(MessagesState):
    """A graph's state, with a place for the monitors."""

    hitherto: NotRequired[Annotated[dict[str, Any], _latest]]


class _Stored(StoredMonitors):
    place: int  # how many messages were before the first unread one
    next: str | None  # that message's id, if it was there. It is the speaker's
    after: list[str]  # or else it follows the last of these
    handed: bool  # whether it was sent to a history that need not hold any of these
    first: str | None  # the id of the history's first message
    whole: bool  # whether no message had been removed
    prompts: dict[str, int]  # a checksum of each of the user's messages that were read, by its id


class Reading(NamedTuple):
    """The monitors after `messages[:place]`. `advance` makes a new one, and changes none."""

    conversation: Conversation
    messages: Sequence[Any]
    place: int
    whole: bool


def field(state: Any, name: str) -> Any:
    return state.get(name) if isinstance(state, Mapping) else getattr(state, name, None)


def read(store: MonitorStore, state: Any, messages: Sequence[Any], end: int) -> Reading:
    """Brings the state's monitors up to `messages[end]`."""
    reading, own = _open(store, state, messages, end)
    return advance(store, reading, messages, end, own=own)


def catch_up(store: MonitorStore, state: Any, messages: Sequence[Any]) -> Reading:
    """Reads all that is final. Other middleware may yet redact a new prompt."""
    end = _unanswered_from(messages)
    reading, own = _open(store, state, messages, end)
    if reading.place < len(messages) and isinstance(messages[-1], HumanMessage):
        end -= 1
    return advance(store, reading, messages, end, own=own)


def advance(
    store: MonitorStore, reading: Reading, messages: Sequence[Any], end: int, *, own: bool
) -> Reading:
    """With `own`, the first unread message is the speaker's, whatever name it bears."""
    unread = list(converted(messages[reading.place : end], store.policy))
    if own and unread and isinstance(unread[0], Response):
        unread[0] = unread[0]._replace(agent=None)
    conversation = reading.conversation.copy()
    history.read(conversation, unread, store.policy.lifeline)
    return Reading(conversation, messages, end, reading.whole)


def save(store: MonitorStore, reading: Reading, *, handed: bool = False) -> dict[str, Any]:
    conversation, messages, place, whole = reading
    following = _id(messages[place]) if place < len(messages) else None
    last = messages if handed else messages[max(place - 1, 0) : place]
    return store.save(
        conversation,
        place=place,
        next=following,
        after=[] if place < len(messages) else [name for name in map(_id, last) if name],
        handed=handed,
        first=_id(messages[0]) if messages else None,
        whole=whole,
        prompts=_prompts(messages[:place]),
    )


def _unanswered_from(messages: Sequence[Any]) -> int:
    """Where the last message is, if its calls may yet run. They are read with their answers."""
    answered = set()
    for place in reversed(range(len(messages))):
        message = messages[place]
        if not isinstance(message, ToolMessage):
            calls = message.tool_calls if isinstance(message, AIMessage) else ()
            return place if any(call["id"] not in answered for call in calls) else len(messages)
        answered.add(message.tool_call_id)
    return len(messages)


def _open(
    store: MonitorStore, state: Any, messages: Sequence[Any], end: int
) -> tuple[Reading, bool]:
    """The state's monitors, and whether the first unread message is their speaker's."""
    stored = field(state, KEY)
    if stored is None:
        raise HithertoError(
            f"the graph's state has no `{KEY}`, in which the guards' monitors are kept",
            hint="use HithertoState, or a subclass of it, as the graph's state",
        )
    if stored:
        return _resume(store, store.open(stored, _Stored), messages, end)
    whole = not any(map(is_summary, messages))
    why = "the history was summarised before it was read"
    fresh = store.start_over(whole=whole, why=why, hint=_BEFORE_TRIMMING)
    return Reading(fresh, messages, 0, whole), False


def _resume(
    store: MonitorStore, stored: _Stored, messages: Sequence[Any], end: int
) -> tuple[Reading, bool]:
    start = _first_unread(stored, messages)
    conversation = store.restore(stored)
    whole = stored.whole and start is not None and start >= stored.place
    if start is None:
        why, hint = "messages were removed before they were read", _BEFORE_TRIMMING
    elif conversation is None:
        why, hint = "the guards have changed since messages were removed", ""
    elif start > end or (start > stored.place and not stored.handed):
        why, hint = "messages were put in among those already read, and others removed", ""
    elif any(stored.prompts.get(name, now) != now for name, now in _prompts(messages).items()):
        why, hint = "a user's message was edited after it was read, and others removed", ""
    else:
        whole = whole and (not start or _id(messages[0]) == stored.first)
        return Reading(conversation, messages, start, whole), stored.next is not None
    whole = whole and (not stored.place or stored.first in map(_id, messages))
    return Reading(store.start_over(whole=whole, why=why, hint=hint), messages, 0, whole), False


def _first_unread(stored: _Stored, messages: Sequence[Any]) -> int | None:
    if stored.next is None and not stored.after:  # messages with no ids cannot be removed
        return stored.place if stored.place <= len(messages) else None
    after = set(stored.after)
    for place in reversed(range(len(messages))):
        name = _id(messages[place])
        if name in after:
            return place + 1
        if name is not None and name == stored.next:
            return place
    return 0 if stored.handed else None


def _prompts(messages: Sequence[Any]) -> dict[str, int]:
    return {
        message.id: checksum(text_of(message))
        for message in messages
        if getattr(message, "type", None) == "human" and message.id
    }


def _id(message: object) -> str | None:
    return getattr(message, "id", None)
