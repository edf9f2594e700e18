"""Real agents of the OpenAI Agents SDK, with a script for a model."""

import itertools

from agents import FunctionTool, RunState, SQLiteSession, function_tool, set_tracing_disabled
from agents.testing import ModelStep, ScriptedModel, assistant_message, function_call
from openai.types.responses import Response, ResponseCompletedEvent

from hitherto.integrations.openai_agents import HithertoAgent, HithertoRunner
from tests.integrations.world import Shop

set_tracing_disabled(True)
_ids = itertools.count()


def call(tool, id_=None, /, **args):
    return function_call(tool, args, call_id=id_ or f"c{next(_ids)}")


class Desk:
    def __init__(self, loop, streams):
        self.loop, self.streams, self.shop = loop, streams, Shop()
        self.steps, self.store, self.session = [], {}, SQLiteSession("t")
        self.model = ScriptedModel([ModelStep.respond(self._respond)])

    def new_agent(self, tools, name="Support", kind=HithertoAgent, **options):
        tools = [function_tool(one) if callable(one) else one for one in tools]
        return kind(name=name, model=self.model, tools=tools, **options)

    def hire(self, tools, **options):
        """All but the store and the session is new, as in another process."""
        self.agent = self.new_agent(tools) if isinstance(tools, list) else tools
        self.runner = HithertoRunner(**{"store": self.store, **options})

    def turn(self, given, *steps, **options):
        return self.loop.run(self.aturn(given, *steps, **options))

    async def aturn(self, given, *steps, **options):
        self.steps[:] = steps
        options = {"session": self.session, "max_turns": 30, **options}
        if not self.streams:
            return await self.runner.run(self.agent, given, **options)
        result = self.runner.run_streamed(self.agent, given, **options)
        async for _ in result.stream_events():
            pass
        return result

    def resume(self, saved, *steps, approve=True, then=None, **options):
        state = self.loop.run(RunState.from_string(self.agent, saved))
        for asked in state.get_interruptions():
            state.approve(asked) if approve else state.reject(asked, rejection_message="Fine.")
        if then:
            state.add_input(then)
        return self.turn(state, *steps, **options)

    @property
    def told(self):
        items = self.model.last_call.input
        return [item["output"] for item in items if item.get("type") == "function_call_output"]

    def _respond(self, _):
        self.model.enqueue(ModelStep.respond(self._respond))
        step = self.steps.pop(0) if self.steps else "Done."
        parts = step if isinstance(step, list) else [step]
        output = [
            assistant_message(one, item_id=f"m{next(_ids)}") if isinstance(one, str) else one
            for one in parts
        ]
        if not self.streams or all(item.type != "web_search_call" for item in output):
            return output
        response = Response.model_construct(id="r", output=output, status="completed", usage=None)
        done = ResponseCompletedEvent.model_construct(type="response.completed", response=response)
        return ModelStep.stream([done], output=output)  # the script cannot stream it by itself


def saved(result):
    assert result.interruptions
    return result.to_state().to_string()


def asks_first(function) -> FunctionTool:
    return function_tool(function, needs_approval=True)
