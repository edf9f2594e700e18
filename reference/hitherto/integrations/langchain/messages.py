"""LangChain's messages as the conversation's, and the marks that the middleware leaves on them.

The second half works on an *answer*, which is what a tool gives a `ToolNode`: a message, a command,
a list of these, or a raised hand-off.
"""

import contextlib
import copy
import dataclasses
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from langchain_core.messages import (
    AIMessage,
    BaseMessage,
    ChatMessage,
    HumanMessage,
    RemoveMessage,
    ToolMessage,
    convert_to_messages,
)
from langgraph.errors import ParentCommand
from langgraph.types import Command, Overwrite, Send

from hitherto.guards.conversation.contents import result_of, written_by_a_person
from hitherto.guards.conversation.messages import (
    DENIED,
    Answer,
    Call,
    CallBlock,
    Doubt,
    Message,
    Prompt,
    Response,
    Served,
    parse_arguments,
    parts_of,
)
from hitherto.guards.conversation.policy import Policy
from hitherto.integrations._agents.monitor_store import KEY, VERSION, account_in
from hitherto_spec import chat

# How answers begin whose calls were not made, for a history that has lost all but its text.
_NOT_MADE = (DENIED, "This call was not made", "User rejected the tool call for `")
_A_PERSONS = "hitl_interrupt_decision"  # who rejected the call, or answered in the tool's place
_CALL_BLOCKS = ("server_tool_call", "server_tool_use", "mcp_tool_use")


def as_message(given: Any) -> BaseMessage:
    return given if isinstance(given, BaseMessage) else convert_to_messages([given])[0]


def id_of(message: object) -> str | None:
    return getattr(message, "id", None)


def in_users_role(message: BaseMessage) -> bool:
    return isinstance(message, HumanMessage) or _role(message) == "user"


def _role(message: BaseMessage) -> str | None:
    return message.role if isinstance(message, ChatMessage) else None


def converted(
    messages: Iterable[Any],
    policy: Policy,
    by_a_person: Callable[[BaseMessage], bool],
    dates: Iterable[float | None],
) -> Iterator[tuple[int, list[Message]]]:
    """Each exchange, with the place of the model's message that begins it, or else -1."""
    start, exchange, ours = -1, list[Message](), True
    for place, (message, time) in enumerate(zip(map(as_message, messages), dates, strict=False)):
        if isinstance(message, ToolMessage):
            answer = answer_in(message, ours=ours)
            exchange.append(answer if time is None else answer._replace(time=time))
        elif isinstance(message, AIMessage) or _role(message) == "assistant":
            if exchange:
                yield start, exchange
            agent = message.name if message.name and policy.is_agent(message.name) else None
            start, exchange = place, [response(message, agent, time)]
            ours = agent in (None, policy.lifeline)
        elif in_users_role(message) and by_a_person(message):
            exchange.append(Prompt(words_of(message) or "", time=time))
    if exchange:
        yield start, exchange


def sibling_answer(message: ToolMessage) -> Answer:
    """To a call of the message that is being run, which the middleware has seen from its start."""
    return answer_in(message)._replace(doubt=None)


def response(message: BaseMessage, agent: str | None, time: float | None) -> Response:
    calls = []
    if isinstance(message, AIMessage):
        calls = [Call(call["id"], call["name"], call["args"]) for call in message.tool_calls]
        calls += [Call(c["id"], c["name"] or "", c["args"]) for c in message.invalid_tool_calls]
    if isinstance(content := message.content, str):
        return Response(parts_of([content], calls), agent, time=time)
    return Response(
        parts_of((p for b in content for p in _parts(b, message)), calls), agent, time=time
    )


def _parts(block: Any, message: BaseMessage) -> Iterator[str | CallBlock | Served]:
    """Each provider has its own types for a call's block, so it is known by the id that it has."""
    kind = "text" if isinstance(block, str) else str(block.get("type"))
    if texts := _texts([block]):
        yield texts[0]
    elif kind in _CALL_BLOCKS:
        # LangChain gives one name to every tool of a remote server, and keeps its own beside that.
        name = block.get("extras", {}).get("tool_name") or block.get("name") or ""
        args = block.get("args") or block.get("input") or _streamed(block)
        yield Served(Call(block.get("id"), name, args))
    elif kind.endswith("_tool_result"):
        failed = bool(block.get("is_error")) or block.get("status") == "error"
        result = _result(block.get("output", block.get("content", "")))
        yield Served(Answer(block.get("tool_call_id") or block.get("tool_use_id"), result, failed))
    elif served := _translated(block, message):
        yield from (part for one in served for part in _parts(one, message))
    else:
        yield CallBlock(block.get("call_id") or block.get("id") or "")


def _streamed(block: dict[str, Any]) -> Any:
    with contextlib.suppress(ValueError, RecursionError):
        return parse_arguments(block.get("partial_json") or "")
    return {}


def _translated(block: dict[str, Any], message: BaseMessage) -> list[Any]:
    """The provider's own calls in a block, as LangChain's translator for that provider has them."""
    provider = message.response_metadata.get("model_provider")
    if not provider or block.get("type") in ("tool_use", "tool_call", "function_call"):
        return []
    blocks = AIMessage([block], response_metadata={"model_provider": provider}).content_blocks
    return [one for one in blocks if one["type"] in ("server_tool_call", "server_tool_result")]


def is_summary(message: object) -> bool:
    return getattr(message, "additional_kwargs", {}).get("lc_source") == "summarization"


def stands_in(message: ToolMessage) -> bool:
    """Whether it is what deepagents puts in the place of an answer that never came."""
    text = message.content
    return message.status == "error" and "did not complete - no result was recorded" in text


def marked(message: BaseMessage, mark: dict[str, Any]) -> Any:
    metadata = {**message.response_metadata, KEY: mark}
    return message.model_copy(update={"response_metadata": metadata})


def answer_in(message: ToolMessage, *, ours: bool = True) -> Answer:
    """Every error that passes the middleware is marked. If it was there, no other's call was made.

    So such an answer is both `withheld` and in `doubt`, and whoever reads a history keeps one.
    """
    mark, result = message.response_metadata.get(KEY) or {}, _result(message.content)
    failed, artifact = message.status == "error", message.artifact
    doubt = None
    if mark:
        withheld = bool(mark.get("withheld"))
    else:
        withheld = isinstance(result, str) and result.startswith(_NOT_MADE)
        withheld = withheld or message.additional_kwargs.get("lc_source") == _A_PERSONS
        if stands_in(message):
            result, doubt = None, Doubt.WHETHER
        elif failed and not withheld:
            withheld, doubt = ours, Doubt.WHETHER
    # As LangChain's MCP adapters give it.
    structured = artifact.get("structured_content") if isinstance(artifact, dict) else None
    return Answer(
        message.tool_call_id,
        result,
        failed,
        withheld,
        edited=Call(message.tool_call_id, mark["tool"], mark["args"]) if "tool" in mark else None,
        json=chat.FROM_RESULT if structured is None else structured,
        account=account_in(mark),
        doubt=doubt,
    )


def _result(content: Any) -> Any:
    """LangChain lets a bare string stand for a part."""
    if not isinstance(content, list):
        return content
    return result_of([{"type": "text", "text": p} if isinstance(p, str) else p for p in content])


def words_of(message: BaseMessage) -> str | None:
    """Its text, less what that itself marks as no person's. None if it is all so marked."""
    return written_by_a_person(text_of(message))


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
        new: Any = list(map(change, held))
        return with_update(item, {key: Overwrite(new) if _overwrites(item, key) else new})

    return rebuilt(answer, list(map(changed, items(answer))))


def map_own(
    answer: Any, key: str, call_id: str | None, change: Callable[[ToolMessage], ToolMessage]
) -> Any:
    """Changes the message that answers the call."""
    return map_messages(answer, key, lambda one: change(one) if is_own(one, call_id) else one)  # type: ignore[arg-type]


def unlike_a_user(answer: Any, key: str, history: Iterable[Any]) -> Any:
    """Marks what a tool puts in the user's role, unless it only passes on what is in `history`."""

    def changed(message: BaseMessage) -> BaseMessage:
        if not in_users_role(message):
            return message
        for old in map(as_message, history):
            if old.id and old.id == message.id and old.content == message.content:
                return message
        mark: BaseMessage = marked(message, {"version": VERSION, "from": "tool"})
        return mark

    def sent(target: Any) -> Any:
        if not (isinstance(target, Send) and isinstance(target.arg, dict) and key in target.arg):
            return target
        target = copy.copy(target)
        target.arg = {**target.arg, key: list(map(changed, listed(target.arg[key])))}
        return target

    def routed(item: Any) -> Any:
        if not isinstance(item, Command):
            return item
        goto = item.goto
        goto = list(map(sent, goto)) if isinstance(goto, list | tuple) and goto else sent(goto)
        return dataclasses.replace(item, goto=goto)

    return map_messages(rebuilt(answer, list(map(routed, items(answer)))), key, changed)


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


def drops_history(answer: Any, key: str) -> bool:
    if any(isinstance(item, Command) and _overwrites(item, key) for item in items(answer)):
        return True
    return any(isinstance(one, RemoveMessage) for one in messages_of(answer, key))


def listed(written: Any) -> list[BaseMessage]:
    """The messages in what is written to a history."""
    held = written.value if isinstance(written, Overwrite) else written
    return list(map(as_message, held if isinstance(held, list) else [held]))


def _overwrites(command: Command[Any], key: str) -> bool:
    return isinstance(command.update, dict) and isinstance(command.update.get(key), Overwrite)


def _held(command: Command[Any], key: str) -> list[BaseMessage]:
    return listed(command.update.get(key, []) if isinstance(command.update, dict) else [])
