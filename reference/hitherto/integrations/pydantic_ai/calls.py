"""A call of pydantic-ai's: its arguments and its answer, and the call as the executor sees it."""

import dataclasses
from collections.abc import Awaitable, Callable, Mapping
from typing import Any, NoReturn

from pydantic import BaseModel
from pydantic_ai import ModelRetry, ToolDenied, ToolFailed, ToolReturn
from pydantic_ai.exceptions import ToolFailedError, ToolRetryError
from pydantic_ai.messages import (
    ModelMessagesTypeAdapter,
    ModelRequest,
    ToolCallPart,
    ToolReturnPart,
    UserPromptPart,
)

from hitherto.guards.conversation.messages import Call
from hitherto.integrations._agents import schemas
from hitherto.integrations._agents.gatekeeper import Gatekeeper
from hitherto.settlement.embedding import Queued
from hitherto.values.encoding import as_seen
from hitherto_spec.errors import BadValue

_EARLY = "early "  # begins the stored form of an answer that `after_tool_execute` has not seen


class Unreleased(Exception):
    """Takes a queued call past the `after_tool_execute` hooks, which must get its real result."""

    def __init__(self, answer: object) -> None:
        self.answer = answer


class Changed(Exception):
    """A `before_tool_execute` hook has changed the arguments, so the call is judged again."""

    def __init__(self, arguments: dict[str, Any]) -> None:
        self.arguments = arguments


class AgentCall:
    queued: Queued[Any] | None = None
    began = False  # every hook let it reach the tool
    raised = False  # even if a hook has then given a result in the error's place
    skipped_hooks = False
    replayed_json = ""  # what the stored form of its result has lost, such as a Decimal
    seen: Call  # by the guards

    def __init__(
        self,
        gate: Gatekeeper,
        execute: Callable[[], Awaitable[Any]],
        judged: dict[str, Any],
        *,
        final: bool,
    ) -> None:
        """If `final`, the hooks have already made the arguments what was `judged`."""
        self._gate, self._execute = gate, execute
        self._wrapper: ToolReturn[Any] | None = None
        self.judged, self.final = judged, final

    def run(self) -> NoReturn:
        raise AssertionError("pydantic-ai always runs on a loop")

    async def arun(self) -> Any:
        self.raised = False
        try:
            answer = await self._execute()
        except Unreleased as early:
            answer, self.skipped_hooks = early.answer, True
        self._wrapper = answer if isinstance(answer, ToolReturn) else None
        self.queued = queued_in(answer)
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
        early = _EARLY * self.skipped_hooks
        if type(answer) is str:
            return f"{early}text", answer
        full = answer if isinstance(answer, ToolReturn) else ToolReturn(answer)
        parts: list[Any] = [ToolReturnPart("", full.return_value, "", metadata=full.metadata)]
        parts += [UserPromptPart(full.content)] if full.content else []
        message = ModelRequest(
            parts, metadata={"tools": full.tools, "json": exact_json(self._gate, answer)}
        )
        form = "message" if full is answer else "value"
        return early + form, ModelMessagesTypeAdapter.dump_json([message]).decode()

    def load(self, form: str, text: str) -> Any:
        self.skipped_hooks, form = form.startswith(_EARLY), form.removeprefix(_EARLY)
        if form == "text":
            return text
        (message,) = ModelMessagesTypeAdapter.validate_json(text)
        parts: Any = message.parts
        self.replayed_json = (message.metadata or {}).get("json", "")
        if form == "value":
            return parts[0].content
        return ToolReturn(
            parts[0].content,
            content=parts[1].content if len(parts) > 1 else None,
            metadata=parts[0].metadata,
            tools=(message.metadata or {}).get("tools"),
        )


def queued_in(answer: object) -> Queued[Any] | None:
    value = answer.return_value if isinstance(answer, ToolReturn) else answer
    return value if isinstance(value, Queued) else None


def part_for(call: ToolCallPart, answer: Any) -> ToolReturnPart:
    """What pydantic-ai will make of a tool's result or error."""
    if isinstance(answer, ToolFailedError):
        return answer.tool_failed
    if isinstance(answer, ToolRetryError) and isinstance(answer.tool_retry, ToolReturnPart):
        return answer.tool_retry
    outcome: Any = "success"
    if isinstance(answer, ToolDenied | ToolFailed | ModelRetry):
        outcome, answer = "denied" if isinstance(answer, ToolDenied) else "failed", answer.message
    elif isinstance(answer, BaseException):
        outcome, answer = "failed", str(answer)
    elif isinstance(answer, ToolReturn):
        answer = answer.return_value
    return ToolReturnPart(call.tool_name, answer, call.tool_call_id, outcome=outcome)


def exact_json(gate: Gatekeeper, answer: object) -> str:
    """As `Gatekeeper.exact`."""
    if not gate.reads("result_json"):
        return ""
    part = part_for(ToolCallPart("", tool_call_id=""), answer)
    return gate.exact(part.content, part.model_response_str())


def converted(
    given: Any, validated: Mapping[str, Any], schema: Mapping[str, Any]
) -> dict[str, Any]:
    """The values that the tool gets, by the names that the model uses.

    One that a guard cannot read, such as bytes, stays as it was `given`.
    """
    found = dict(given) if isinstance(given, Mapping) else {}
    for name, value in validated.items():
        try:
            seen = as_seen(value)
        except BadValue:
            continue
        whole = len(validated) == 1 and _is_whole(name, value, schema.get("properties") or {})
        found |= seen if whole and isinstance(seen, dict) else {name: seen}
    return dict(schemas.with_defaults(found, schema))


def output_arguments(output: object, schema: Mapping[str, Any]) -> Mapping[str, Any]:
    """An output function's hooks get its arguments, or the bare value if it takes only one."""
    properties = list(schema.get("properties") or ())
    if isinstance(output, Mapping) and list(output) == properties:
        return output
    is_model = isinstance(output, BaseModel) or dataclasses.is_dataclass(output)
    return {properties[0] if len(properties) == 1 and not is_model else "": output}


def _is_whole(name: str, value: object, properties: Mapping[str, Any]) -> bool:
    """A tool's only parameter, if it is a model, has its fields as the call's arguments."""
    if isinstance(value, BaseModel) or dataclasses.is_dataclass(value):
        return list(properties) != [name] or hasattr(value, name)
    return bool(properties) and name not in properties
