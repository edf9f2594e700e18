"""LangChain's messages as a history's entries, and the marks that the middleware leaves on them."""

from collections.abc import Iterable, Iterator
from typing import Any

from langchain_core.messages import (
    AIMessage,
    BaseMessage,
    ChatMessage,
    HumanMessage,
    ToolMessage,
    convert_to_messages,
)

from hitherto.conversation.messages import (
    Answer,
    Call,
    CallBlock,
    Message,
    Prompt,
    Response,
    parts_of,
)
from hitherto.conversation.monitors import Policy
from hitherto.integrations._agents.keeping import KEY, VERSION


def entries(messages: Iterable[Any], policy: Policy) -> Iterator[Message]:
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
    content = [message.content] if isinstance(message.content, str) else message.content
    return Response(parts_of(map(_part, content), calls), agent)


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
