"""pydantic-ai's messages as the conversation's, and the notes that say what became of each call.

A note is an `Account`, with `failed` if a hook hid the tool's error, `more` for the text that the
tool added to its result, and the times of the call (`began`) and its answer (`time`). It is in its
answer's metadata. If there is no answer yet, or that metadata is no dict, it is under NOTES on the
response. These are stored formats.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from typing import Any, TypeAlias

from pydantic_ai.messages import (
    BaseToolCallPart,
    BaseToolReturnPart,
    ModelMessage,
    ModelRequest,
    ModelResponse,
    NativeToolCallPart,
    NativeToolReturnPart,
    TextPart,
    ToolCallPart,
    ToolReturnPart,
    UserPromptPart,
)

from hitherto.guards.conversation.messages import (
    DENIED,
    Answer,
    Call,
    Doubt,
    Message,
    Prompt,
    Response,
    Served,
    parse_arguments,
    parts_of,
)
from hitherto.integrations._agents.monitor_store import KEY, account_in
from hitherto.integrations.pydantic_ai import authors
from hitherto_spec import chat

NOTES = f"{KEY}_calls"
Note: TypeAlias = Mapping[str, Any]
Date: TypeAlias = Callable[[datetime], float | None]  # from a timestamp to the guards' time


def undated(timestamp: datetime) -> None:
    return None


def last_response(messages: Sequence[ModelMessage]) -> int:
    """Its place, or -1."""
    places = reversed(range(len(messages)))
    return next((place for place in places if isinstance(messages[place], ModelResponse)), -1)


def carried(messages: Sequence[ModelMessage], place: int, key: str) -> Any:
    """What a response has in its metadata. That of a streamed one may be on its request."""
    if place >= 0 and isinstance(messages[place], ModelResponse):
        asked = place and isinstance(messages[place - 1], ModelRequest)
        for carrier in (messages[place], messages[place - 1]) if asked else (messages[place],):
            if carrier.metadata and key in carrier.metadata:
                return carrier.metadata[key]
    return None


def mark(message: ModelMessage, key: str, value: object) -> None:
    """The metadata is replaced, since a copy of the message may share it."""
    others = {name: old for name, old in (message.metadata or {}).items() if name != key}
    message.metadata = {**others, key: value} if value else others or None


def queued_behind(sent: Sequence[ModelMessage], now: Sequence[ModelMessage]) -> list[object]:
    """The parts that were added behind a request as it was sent. A summary comes before it."""
    stamps = [getattr(part, "timestamp", None) for part in sent[-1].parts] if sent else []
    added: list[object] = []
    for message in reversed(now):
        if not isinstance(message, ModelRequest):
            break
        for part in reversed(message.parts):
            if (stamp := getattr(part, "timestamp", None)) is not None and stamp in stamps:
                return added[::-1]
            added.append(part)
    return []


def response(message: ModelResponse, agent: str | None, date: Date = undated) -> Response:
    def content() -> Iterator[str | Call | Served]:
        for part in message.parts:
            if isinstance(part, TextPart):
                yield part.content
            elif isinstance(part, ToolCallPart):
                yield call_of(part)
            elif isinstance(part, NativeToolCallPart):
                yield Served(call_of(part))
            elif isinstance(part, NativeToolReturnPart):
                yield Served(answer(part, {}, date))

    return Response(parts_of(content()), agent, time=date(message.timestamp))


def call_of(part: BaseToolCallPart[Any]) -> Call:
    args: Any = part.args or {}
    if isinstance(args, str):
        with suppress(ValueError, RecursionError):  # arguments that are not JSON stay text
            args = parse_arguments(args)
    return Call(part.tool_call_id, part.tool_name, args)


def from_request(
    parts: Sequence[object], notes: Mapping[str, Note], date: Date = undated
) -> Iterator[Message]:
    answered = False
    for part in parts:
        if isinstance(part, ToolReturnPart):
            answered = True
            own = part.metadata.get(KEY) if isinstance(part.metadata, dict) else None
            yield answer(part, own or notes.get(part.tool_call_id, {}), date)
        elif isinstance(part, UserPromptPart) and authors.is_the_users(part):
            texts = authors.texts_of(part.content)
            if texts or not answered:  # a file with no text, after an answer, is the tool's
                yield Prompt("\n".join(texts), time=date(part.timestamp))


def answer(part: BaseToolReturnPart[Any, Any], note: Note, date: Date = undated) -> Answer:
    text, structured = part.model_response_str(wrap_if_error=False), chat.FROM_RESULT
    if part.outcome == "denied" and not text.startswith(DENIED):  # by a person
        return Answer(part.tool_call_id, text, withheld=True)
    if part.outcome == "interrupted" and not note:  # which has its response's timestamp
        return Answer(part.tool_call_id, None, began=date(part.timestamp), doubt=Doubt.IF_ALLOWED)
    if "more" in note:
        structured = chat.answer_values("", None, text)["result_json"]
        text = f"{text}\n{note['more']}"
    retry = getattr(part, "retry", None)
    never_came = retry is not None and retry.cause in ("unknown_tool", "unavailable_tool")
    return Answer(
        part.tool_call_id,
        text,
        failed=part.outcome != "success" or bool(note.get("failed")),
        withheld=part.outcome in ("denied", "skipped") or never_came,
        edited=Call(part.tool_call_id, part.tool_name, note["args"]) if "args" in note else None,
        json=structured,
        account=account_in(note),
        time=note["time"] if "time" in note else date(part.timestamp),
        began=note.get("began"),
    )
