"""pydantic-ai's messages as the conversation's, and the monitors that each response carries."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from pydantic_ai.messages import (
    ModelMessage,
    ModelRequest,
    ModelResponse,
    TextContent,
    TextPart,
    ToolCallPart,
    ToolReturnPart,
    UserPromptPart,
)

from hitherto.guards.conversation import history
from hitherto.guards.conversation.conversation import Conversation
from hitherto.guards.conversation.messages import (
    DENIED,
    Answer,
    Call,
    Message,
    Prompt,
    Response,
    parse_arguments,
    parts_of,
)
from hitherto.integrations._agents.monitor_store import (
    KEY,
    VERSION,
    MonitorStore,
    StoredMonitors,
    checksum,
)

FROM_TOOL = {KEY: {"version": VERSION, "from": "tool"}}


class _Stored(StoredMonitors):
    """The monitors just before the response that carries them."""

    entries: int  # how many they have read
    prompts: int  # a checksum of the user's texts in the history before that response


class Reading(NamedTuple):
    conversation: Conversation
    entries: int


def read(
    store: MonitorStore, messages: Sequence[ModelMessage], end: int, run: str | None
) -> Reading:
    """The monitors after `messages[:end]`, in the run whose id is `run`."""
    start, (conversation, count) = _resume(store, messages, end, run)
    unread = list(_converted(store, messages, start, end))
    history.read(conversation := conversation.copy(), unread, store.policy.lifeline)
    return Reading(conversation, count + len(unread))


def save(
    store: MonitorStore, reading: Reading, sent: Sequence[ModelMessage], now: Sequence[ModelMessage]
) -> dict[str, Any]:
    """`reading` ends with the request in `sent`, and `now` is the history as hooks have left it."""
    conversation, added = reading.conversation, _added_prompts(sent, now)
    if added:
        history.read(conversation := conversation.copy(), added, store.policy.lifeline)
    return store.save(conversation, entries=reading.entries + len(added), prompts=_checksum(now))


def mark(message: ModelMessage, saved: dict[str, Any]) -> None:
    message.metadata = {**(message.metadata or {}), KEY: saved}


def _resume(
    store: MonitorStore, messages: Sequence[ModelMessage], end: int, run: str | None
) -> tuple[int, Reading]:
    """The latest monitors that can be used, and the place of their first unread message."""
    for place in reversed(range(min(end + 1, len(messages)))):
        if (stored := _stored(store, messages, place)) is None:
            continue
        conversation = store.restore(stored)
        intact = messages[place].run_id == run or stored.prompts == _checksum(messages[:place])
        if conversation is None or not intact:
            whole = stored.entries == sum(1 for _ in _converted(store, messages, 0, place))
            if conversation is None or whole:
                why = "the guards have changed since messages were removed"
                return 0, Reading(store.start_over(whole=whole, why=why), 0)
        return place, Reading(conversation, stored.entries)
    return 0, Reading(store.start(), 0)


def _converted(
    store: MonitorStore, messages: Sequence[ModelMessage], start: int, end: int
) -> Iterator[Message]:
    for place, message in enumerate(messages[start:end], start):
        if isinstance(message, ModelResponse):
            stored = _stored(store, messages, place)
            yield response(message, None if stored is None else stored.speaker)
        else:
            yield from _from_request(message.parts)


def _added_prompts(before: Sequence[ModelMessage], after: Sequence[ModelMessage]) -> list[Message]:
    """Those that were queued behind a request as it was sent. A summary does not come behind it."""
    stamps = [getattr(part, "timestamp", None) for part in before[-1].parts] if before else []
    added: list[Any] = []
    for message in reversed(after):
        if not isinstance(message, ModelRequest):
            break
        for part in reversed(message.parts):
            if (stamp := getattr(part, "timestamp", None)) is not None and stamp in stamps:
                return list(_from_request(added[::-1]))
            added.append(part)
    return []


def response(message: ModelResponse, agent: str | None) -> Response:
    content = (
        part.content if isinstance(part, TextPart) else call_of(part)
        for part in message.parts
        if isinstance(part, TextPart | ToolCallPart)
    )
    return Response(parts_of(content), agent)


def call_of(part: ToolCallPart) -> Call:
    args: Any = part.args or {}
    if isinstance(args, str):
        with suppress(ValueError, RecursionError):  # arguments that are not JSON stay text
            args = parse_arguments(args)
    return Call(part.tool_call_id, part.tool_name, args)


def _stored(store: MonitorStore, messages: Sequence[ModelMessage], place: int) -> _Stored | None:
    """A response's monitors. Those of a streamed one may be on its request."""
    if isinstance(messages[place], ModelResponse):
        asked = place and isinstance(messages[place - 1], ModelRequest)
        for carrier in (messages[place], messages[place - 1]) if asked else (messages[place],):
            if carrier.metadata and KEY in carrier.metadata:
                return store.open(carrier.metadata[KEY], _Stored)
    return None


def _checksum(messages: Sequence[ModelMessage]) -> int:
    parts = [part for one in messages for part in one.parts if part.part_kind == "user-prompt"]
    texts = (entry.text for entry in _from_request(parts) if isinstance(entry, Prompt))
    return checksum("\0".join(filter(None, texts)))


def _from_request(parts: Sequence[object]) -> Iterator[Message]:
    answered = False
    for part in parts:
        if isinstance(part, ToolReturnPart):
            answered = True
            yield _answer(part)
        elif isinstance(part, UserPromptPart):
            items = [part.content] if isinstance(part.content, str) else part.content
            if any(isinstance(item, TextContent) and item.metadata == FROM_TOOL for item in items):
                continue
            texts = [getattr(i, "content", i) for i in items if isinstance(i, str | TextContent)]
            if texts or not answered:  # a file with no text, after an answer, is the tool's
                yield Prompt("\n".join(map(str, texts)))


def _answer(part: ToolReturnPart) -> Answer:
    text = part.model_response_str(wrap_if_error=False)
    mark = part.metadata.get(KEY, {}) if isinstance(part.metadata, dict) else {}
    return Answer(
        part.tool_call_id,
        text,
        failed=part.outcome != "success",
        withheld=part.outcome == "denied" and text.startswith(DENIED),
        edited=Call(part.tool_call_id, part.tool_name, mark["args"]) if "args" in mark else None,
    )
