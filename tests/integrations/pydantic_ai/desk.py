"""A real pydantic-ai agent, with a script for a model."""

import json

from pydantic_ai import Agent, DeferredToolRequests
from pydantic_ai.messages import (
    ModelMessagesTypeAdapter,
    ModelResponse,
    TextPart,
    ToolCallPart,
    ToolReturnPart,
)
from pydantic_ai.models.function import DeltaToolCall, FunctionModel

from hitherto.integrations.pydantic_ai import HithertoCapability
from tests.integrations.world import Shop

MAY_DEFER = [str, DeferredToolRequests]


class Desk:
    """An agent, whose model takes each step from a script: text, calls, or a whole response."""

    def __init__(self, loop):
        self.loop, self.shop, self.steps, self.shown, self.history = loop, Shop(), [], [], None

    def hire(self, tools, *others, output_type=str, toolsets=(), **options):
        ours = [HithertoCapability(**options)] if options else []
        model = FunctionModel(self._respond, stream_function=self._stream)
        self.agent = Agent(
            model,
            tools=tools,
            capabilities=[*ours, *others],
            output_type=output_type,
            toolsets=toolsets,
        )

    def turn(self, prompt, *steps, **options):
        """The history goes through JSON, as it does in a database."""
        self.steps += steps
        result = self.loop.run(self.agent.run(prompt, message_history=self.history, **options))
        self.history = ModelMessagesTypeAdapter.validate_json(result.all_messages_json())
        return result

    @property
    def told(self):
        parts = (part for message in self.shown for part in message.parts)
        return [part.content for part in parts if isinstance(part, ToolReturnPart)]

    async def _respond(self, messages, _):
        self.shown = list(messages)
        step = self.steps.pop(0) if self.steps else "Done."
        if isinstance(step, ModelResponse):
            return step
        return ModelResponse(
            [
                TextPart(one)
                if isinstance(one, str)
                else ToolCallPart(one["name"], json.dumps(one["args"]), one["id"])
                for one in (step if isinstance(step, list) else [step])
                if one
            ]
        )

    async def _stream(self, messages, info):
        for n, part in enumerate((await self._respond(messages, info)).parts):
            if isinstance(part, TextPart):
                yield part.content
            else:
                yield {n: DeltaToolCall(part.tool_name, part.args, tool_call_id=part.tool_call_id)}


def streamed(desk, *steps):
    """The output and the answers of a turn of `run_stream`."""

    async def turn():
        async with desk.agent.run_stream("Go.", message_history=desk.history) as result:
            output = await result.get_output()
        return output, result

    desk.steps += steps
    output, result = desk.loop.run(turn())
    desk.history = ModelMessagesTypeAdapter.validate_json(result.all_messages_json())
    parts = (part for message in result.new_messages() for part in message.parts)
    return output, [part.content for part in parts if isinstance(part, ToolReturnPart)]
