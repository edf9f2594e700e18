"""A call of pydantic-ai's, as the executor sees it."""

import dataclasses
import json
from collections.abc import Awaitable, Callable
from typing import Any, NoReturn

from pydantic_ai import ToolDenied, ToolFailed, ToolReturn
from pydantic_ai.messages import (
    ModelMessagesTypeAdapter,
    ModelRequest,
    TextContent,
    ToolReturnPart,
    UserPromptPart,
)

from hitherto.guards.conversation.messages import Call
from hitherto.integrations._agents.monitor_store import KEY, VERSION
from hitherto.integrations.pydantic_ai.messages import FROM_TOOL
from hitherto.settlement.embedding import Queued


class AgentCall:
    queued: Queued[Any] | None = None
    raised = False  # even if a hook has then given a result in the error's place

    def __init__(self, execute: Callable[[], Awaitable[Any]]) -> None:
        self._execute = execute
        self._wrapper: ToolReturn[Any] | None = None

    def run(self) -> NoReturn:
        raise AssertionError("pydantic-ai always runs on a loop")

    async def arun(self) -> Any:
        self.raised = False
        answer = await self._execute()
        self._wrapper = answer if isinstance(answer, ToolReturn) else None
        value = answer if self._wrapper is None else self._wrapper.return_value
        if isinstance(value, Queued):
            self.queued = value
        return answer

    def failed(self, answer: Any) -> bool:
        return self.raised or isinstance(answer, ToolDenied)

    def pauses(self, error: BaseException) -> bool:
        return False  # a run that resumes after an approval skips the calls that were answered

    def from_result(self, result: Any) -> Any:
        if self._wrapper is None:
            return result
        return dataclasses.replace(self._wrapper, return_value=result)

    def from_text(self, text: str, *, failed: bool = False) -> Any:
        return ToolFailed(text) if failed else text

    def with_note(self, answer: Any, note: str) -> Any:
        if isinstance(answer, ToolReturn):
            return dataclasses.replace(
                answer, return_value=self.with_note(answer.return_value, note)
            )
        return f"{answer}\n{note}" if isinstance(answer, str) else [answer, note]

    def payloads(self, answer: Any) -> tuple[object, ...]:
        if isinstance(answer, ToolReturn):
            return answer.return_value, answer.content, answer.metadata
        return (answer,)

    def store(self, answer: Any) -> tuple[str, str]:
        if type(answer) is str:
            return "text", answer
        full = answer if isinstance(answer, ToolReturn) else ToolReturn(answer)
        parts: list[Any] = [ToolReturnPart("", full.return_value, "", metadata=full.metadata)]
        parts += [UserPromptPart(full.content)] if full.content else []
        message = ModelRequest(parts, metadata={"tools": full.tools})
        return "message", ModelMessagesTypeAdapter.dump_json([message]).decode()

    def load(self, form: str, text: str) -> Any:
        if form == "text":
            return text
        (message,) = ModelMessagesTypeAdapter.validate_json(text)
        parts: Any = message.parts
        return ToolReturn(
            parts[0].content,
            content=parts[1].content if len(parts) > 1 else None,
            metadata=parts[0].metadata,
            tools=(message.metadata or {}).get("tools"),
        )


def unlike_a_user(answer: Any) -> Any:
    """A tool's extra content reaches the history as a user's prompt, and must not pass for one."""
    if not isinstance(answer, ToolReturn) or not answer.content:
        return answer
    items = [answer.content] if isinstance(answer.content, str) else answer.content
    marked = [
        TextContent(item if isinstance(item, str) else item.content, metadata=FROM_TOOL)
        if isinstance(item, str | TextContent)
        else item
        for item in items
    ]
    return dataclasses.replace(answer, content=marked)


def edited(answer: Any, call: Call) -> Any:
    """The history still shows the call that the model asked for, so its answer says what ran."""
    if isinstance(answer, ToolDenied):
        return answer
    full = answer if isinstance(answer, ToolReturn) else ToolReturn(answer)
    own = full.metadata
    if not isinstance(own, dict):
        own = {} if own is None else {"metadata": own}
    mark = {"version": VERSION, "args": json.loads(json.dumps(call.args, default=float))}
    return dataclasses.replace(full, metadata={**own, KEY: mark})
