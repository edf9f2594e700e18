"""A call of the SDK's, as the executor sees it."""

import json
from collections.abc import Mapping
from contextvars import ContextVar
from typing import Any, NamedTuple, NoReturn

from agents import FunctionTool
from agents.tool_context import ToolContext

from hitherto.guards.conversation.messages import Call
from hitherto.integrations._agents import schemas
from hitherto.integrations._agents.executor import Finished
from hitherto.integrations._agents.gatekeeper import Gatekeeper
from hitherto.integrations.openai_agents import internals, items
from hitherto.settlement.embedding import Queued
from hitherto.values.encoding import as_seen

PARAMETERS = "_hitherto_parameters"  # on an agent's tool, what converts its arguments
_running: ContextVar["AgentCall | None"] = ContextVar("hitherto_openai_call", default=None)


class Paused(Exception):
    """The agent that a tool runs waits for a person. The SDK will call the tool again."""

    def __init__(self, result: object) -> None:
        self.result = result


class Outcome(NamedTuple):
    """A call's answer."""

    result: Any  # for the SDK
    failed: bool = False
    exact: str = ""  # as `Gatekeeper.exact`
    is_status: bool = False  # a message of ours, and not of the tool's


class AgentCall:
    _gate: Gatekeeper  # from `seen_by`
    queued: Queued[Any] | None = None
    error: BaseException | None = None  # the tool's own

    def __init__(
        self, tool: FunctionTool, inner: internals.Invoke, ctx: ToolContext[Any], text: str
    ) -> None:
        self.tool, self.ctx, self._inner, self._text = tool, ctx, inner, text
        self.asked = Call(ctx.tool_call_id, ctx.tool_name, items.arguments(text))
        self.reported: Any = None  # what an MCP server said beside the content

    def seen_by(self, gate: Gatekeeper) -> Call:
        """With the arguments that the tool will get. Raises if the tool would refuse them."""
        self._gate, tool = gate, self.tool
        try:
            converted = internals.prepare(tool, self._inner, self.ctx, self._text)
            given = items.arguments(internals.as_sent(tool, self._text))
            if (adapter := getattr(tool, PARAMETERS, None)) is not None:
                fields: Any = as_seen(adapter.validate_python(given))
                converted = dict(fields)
        except Exception as error:
            self.error = error
            raise
        if not isinstance(given, Mapping):
            return self.asked
        return gate.seen(
            self.asked, schemas.with_defaults(given, tool.params_json_schema) | converted
        )

    def text_of(self, answer: Outcome) -> str:
        if answer.is_status:
            return str(answer.result)
        return items.text_of(internals.output_of(self.tool, self.ctx, answer.result))

    def run(self) -> NoReturn:
        raise AssertionError("the SDK always runs on a loop")

    async def arun(self) -> Outcome:
        token = _running.set(self)
        try:
            result = await self._inner(self.ctx, self._text)
        except Exception as error:
            self.error = error
            raise
        finally:
            _running.reset(token)
        if internals.is_paused(self.tool, self.ctx):
            # What the agent has done stays done, since its resumption will skip it.
            raise Finished(Paused(result)) if self._gate.executor else Paused(result)
        if isinstance(result, Queued):
            self.queued = result
            return Outcome(result)
        return self.from_result(result)

    def failed(self, answer: Outcome) -> bool:
        return answer.failed

    def pauses(self, error: BaseException) -> bool:
        return isinstance(error, Paused)

    def from_result(self, result: Any) -> Outcome:
        answer, data = Outcome(result), result
        if self.reported is not None:
            answer = answer._replace(failed=bool(self.reported.is_error))
            content = self.reported.structured_content
            data = dict(content) if isinstance(content, Mapping) else content
        if not self._gate.reads("result_json") or data is None:
            return answer
        if data is result and isinstance(internals.output_of(self.tool, self.ctx, result), list):
            return answer  # parts for the model, and no data
        return answer._replace(exact=self._gate.exact(data, self.text_of(answer)))

    def from_text(self, text: str, *, failed: bool = False) -> Outcome:
        return Outcome(text, failed, is_status=True)

    def with_note(self, answer: Outcome, note: str) -> Outcome:
        return answer._replace(result=f"{self.text_of(answer)}\n{note}", is_status=True)

    def payloads(self, answer: Outcome) -> tuple[object, ...]:
        return (answer.result,)

    def store(self, answer: Outcome) -> tuple[str, str]:
        if answer.is_status:
            return "status", json.dumps([answer.result, answer.exact])
        output = internals.output_of(self.tool, self.ctx, answer.result)
        return "output", json.dumps([output, answer.exact])

    def load(self, form: str, text: str) -> Outcome:
        output, exact = json.loads(text)
        if isinstance(output, list):
            output = [part | {"type": part["type"].removeprefix("input_")} for part in output]
        return Outcome(output, exact=exact, is_status=form == "status")


class Listener:
    """Stands as an MCP server's `custom_data_extractor`, which alone hears of `isError`."""

    def __init__(self, own: Any) -> None:
        self._own = own

    def __call__(self, reported: Any) -> Any:
        if (call := _running.get()) is not None and call.ctx is reported.run_context:
            call.reported = reported
        return None if self._own is None else self._own(reported)
