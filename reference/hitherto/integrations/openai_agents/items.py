"""The SDK's items, as plain data, turned into the conversation's messages."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, TypeAlias

from agents.run_internal.items import REJECTION_MESSAGE

from hitherto.guards.conversation import dialects
from hitherto.guards.conversation.messages import (
    DENIED,
    Answer,
    Call,
    Message,
    Prompt,
    Response,
    Served,
    parse_arguments,
)

Item: TypeAlias = dict[str, Any]
_GIVEN = ("user", "system", "developer")


def text_of(content: object) -> str:
    if isinstance(content, list):
        parts = (part for part in content if isinstance(part, Mapping))
        texts = (part.get("text") or part.get("refusal") for part in parts)
        return "\n".join(text for text in texts if isinstance(text, str))
    return content if isinstance(content, str) else ""


def arguments(text: Any) -> Any:
    with suppress(ValueError, RecursionError):  # arguments that are not JSON stay text
        return parse_arguments(text) if isinstance(text, str) else text
    return text


def split(given: str | list[Any]) -> tuple[list[Item], list[str]]:
    """An input's past, and what the user has written since."""
    if isinstance(given, str):
        return [], [given]
    items: list[Item] = [one if isinstance(one, dict) else one.model_dump() for one in given]
    end = len(items)
    while end and items[end - 1].get("role") in _GIVEN:
        end -= 1
    return items[:end], [text_of(one.get("content")) for one in items[end:] if _is_prompt(one)]


def matters(item: Item) -> bool:
    return item.get("type") not in dialects.SILENT_ITEMS


def response(items: Sequence[Item], agent: str | None = None) -> Response:
    """Only a function's call is left to the application."""
    return Response([part for item in items for part in _parts(item)], agent)


def history(items: Sequence[Item]) -> Iterator[Message]:
    """As a transcript, which tells less than the store: no inner call, and no failure."""
    pending: list[Item] = []
    for item in items:
        if not (_is_prompt(item) or item.get("type") == "function_call_output"):
            pending.append(item)
            continue
        if pending:
            yield response(pending)
            pending = []
        if _is_prompt(item):
            yield Prompt(text_of(item.get("content")))
        else:
            text = text_of(item.get("output"))
            withheld = text.startswith((DENIED, REJECTION_MESSAGE))
            yield Answer(item.get("call_id"), text, withheld=withheld)
    yield response([item for item in pending if item.get("type") != "function_call"])


def _is_prompt(item: Item) -> bool:
    return item.get("role") == "user"


def _parts(item: Item) -> Iterator[str | Call | Served]:
    type_ = item.get("type", "message")
    id_ = dialects.call_id(type_, item)
    if item.get("role") == "assistant" and (text := text_of(item.get("content"))):
        yield text
    elif type_ in dialects.CALL_ITEMS:
        found = dialects.as_call(type_, item)
        args = found["args"] if "args" in found else arguments(found.get("arguments", ""))
        call = Call(id_, found["name"], args)
        yield call if type_ == "function_call" else Served(call)
        held = (item.get(key) for key in dialects.CALL_ITEMS[type_].answer)
        if (result := next((one for one in held if one is not None), None)) is not None:
            yield Served(Answer(id_, result, _has_failed(item)))
    elif type_ in dialects.ANSWER_ITEMS:
        yield Served(Answer(id_, item.get(dialects.ANSWER_ITEMS[type_]), _has_failed(item)))


def _has_failed(item: Item) -> bool:
    return item.get("status") == "failed" or item.get("error") is not None
