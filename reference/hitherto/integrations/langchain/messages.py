"""LangChain's messages as the conversation's, and the marks that the middleware leaves on them.

The second half works on an *answer*, which is what a tool gives a `ToolNode`: a message, a command,
a list of these, or a raised hand-off.
"""

import dataclasses
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from langchain_core.messages import (
    AIMessage,
    BaseMessage,
    ChatMessage,
    HumanMessage,
    ToolMessage,
    convert_to_messages,
)
from langgraph.errors import ParentCommand
from langgraph.types import Command

from hitherto.guards.conversation.messages import (
    Answer,
    Call,
    CallBlock,
    Message,
    Prompt,
    Response,
    parts_of,
)
from hitherto.guards.conversation.policy import Policy
from hitherto.integrations._agents.monitor_store import KEY, VERSION


def converted(messages: Iterable[Any], policy: Policy) -> Iterator[Message]:
    for given in messages:
        message = given if isinstance(given, BaseMessage) else convert_to_messages([given])[0]
        role = message.role if isinstance(message, ChatMessage) else None
        if isinstance(message, ToolMessage):
            yield _answer(message)
        elif isinstance(message, AIMessage) or role == "assistant":
            named = message.name is not None and policy.is_agent(message.name)
            yield response(message, message.name if named else None)
        elif (isinstance(message, HumanMessage) or role == "user") and not is_summary(message):
            yield Prompt(text_of(message))


def response(message: BaseMessage, agent: str | None) -> Response:
    calls = []
    if isinstance(message, AIMessage):
        calls = [Call(call["id"], call["name"], call["args"]) for call in message.tool_calls]
        calls += [Call(c["id"], c["name"] or "", c["args"]) for c in message.invalid_tool_calls]
    content = message.content
    parts = [content] if isinstance(content, str) else map(_part, content)
    return Response(parts_of(parts, calls), agent)


def _part(block: Any) -> str | CallBlock:
    """Each provider has its own types for a call's block, so it is known by the id that it has."""
    if texts := _texts([block]):
        return texts[0]
    return CallBlock(block.get("call_id") or block.get("id") or "")


def is_summary(message: object) -> bool:
    """A summary comes as a user's message, but a model wrote it."""
    return getattr(message, "additional_kwargs", {}).get("lc_source") == "summarization"


def withheld(call: Call, text: str) -> ToolMessage:
    mark = {KEY: {"version": VERSION, "withheld": True}}
    return ToolMessage(
        text, tool_call_id=call.id or "", name=call.tool, status="error", response_metadata=mark
    )


def edited(answer: ToolMessage, call: Call) -> ToolMessage:
    """The history still shows the call that the model asked for, so its answer says what ran."""
    mark = {KEY: {"version": VERSION, "tool": call.tool, "args": call.args}}
    return answer.model_copy(update={"response_metadata": answer.response_metadata | mark})


def _answer(message: ToolMessage) -> Answer:
    mark = message.response_metadata.get(KEY) or {}
    parts = message.content
    textual = isinstance(parts, str) or (parts and len(_texts(parts)) == len(parts))
    return Answer(
        message.tool_call_id,
        text_of(message) if textual else parts,
        failed=message.status == "error",
        withheld=bool(mark.get("withheld")),
        edited=Call(message.tool_call_id, mark["tool"], mark["args"]) if "tool" in mark else None,
    )


def text_of(message: BaseMessage) -> str:
    content = message.content
    return content if isinstance(content, str) else "\n".join(_texts(content))


def _texts(parts: list[Any]) -> list[str]:
    return [
        part if isinstance(part, str) else part["text"]
        for part in parts
        if isinstance(part, str)
        or (part.get("type") == "text" and isinstance(part.get("text"), str))
    ]


def items(answer: Any) -> list[Any]:
    if isinstance(answer, ParentCommand):
        return [answer.args[0]]
    return answer if isinstance(answer, list) else [answer]


def rebuilt(answer: Any, new: list[Any]) -> Any:
    """An answer of the same shape, as far as that can hold the `new` items."""
    if isinstance(answer, ParentCommand):
        return ParentCommand(new[0])
    return new if isinstance(answer, list) or len(new) > 1 else new[0]


def messages_of(answer: Any, key: str) -> Iterator[BaseMessage]:
    """Those that it adds to the history under `key`."""
    for item in items(answer):
        yield from _held(item, key) if isinstance(item, Command) else [item]


def map_messages(answer: Any, key: str, change: Callable[[BaseMessage], BaseMessage]) -> Any:
    def changed(item: Any) -> Any:
        if not isinstance(item, Command):
            return change(item)
        if not (held := _held(item, key)):
            return item
        return with_update(item, {key: list(map(change, held))})

    return rebuilt(answer, list(map(changed, items(answer))))


def map_own(
    answer: Any, key: str, call_id: str | None, change: Callable[[ToolMessage], ToolMessage]
) -> Any:
    """Changes the message that answers the call."""
    return map_messages(answer, key, lambda one: change(one) if is_own(one, call_id) else one)  # type: ignore[arg-type]


def readdressed(answer: Any, key: str, old: str | None, new: str | None) -> Any:
    """The answer to an earlier attempt's call, for this one's. A history that it holds stays."""
    if old == new or any(isinstance(one, AIMessage) for one in messages_of(answer, key)):
        return answer
    return map_own(answer, key, old, lambda own: own.model_copy(update={"tool_call_id": new}))


def is_own(message: BaseMessage, call_id: str | None) -> bool:
    return isinstance(message, ToolMessage) and message.tool_call_id == call_id


def takes_update(item: object) -> bool:
    return isinstance(item, Command) and (item.update is None or isinstance(item.update, dict))


def with_update(command: Command[Any], more: dict[str, Any]) -> Command[Any]:
    return dataclasses.replace(command, update={**(command.update or {}), **more})


def _held(command: Command[Any], key: str) -> list[BaseMessage]:
    held = command.update.get(key, []) if isinstance(command.update, dict) else []
    held = getattr(held, "value", held)  # an Overwrite
    return convert_to_messages(held if isinstance(held, list) else [held])
