"""Real LangGraph agents, with a script for a model."""

import itertools
from dataclasses import dataclass
from typing import Any

from langchain.agents import create_agent
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from langgraph.types import RetryPolicy

from hitherto.integrations.langchain import HithertoState

RETRY = RetryPolicy(initial_interval=0, jitter=False, retry_on=ConnectionError)
THREAD = {"configurable": {"thread_id": "t"}}

_ids = itertools.count()


def call(tool, /, id=None, **args):
    return {"name": tool, "args": args, "id": id or f"c{next(_ids)}"}


class Script(BaseChatModel):
    """Each step is text, a call, a list of calls, or an error. After the last it says "Done."."""

    steps: Any
    shown: Any

    def __init__(self, *steps):
        super().__init__(steps=list(steps), shown=[])

    @property
    def _llm_type(self):
        return "script"

    def bind_tools(self, *_, **__):
        return self

    def _generate(self, messages, *_, **__):
        self.shown.append(list(messages))
        step = self.steps.pop(0) if self.steps else "Done."
        if isinstance(step, Exception):
            raise step
        if isinstance(step, str):
            step = AIMessage(step)
        elif not isinstance(step, AIMessage):
            step = AIMessage("", tool_calls=step if isinstance(step, list) else [step])
        return ChatResult(generations=[ChatGeneration(message=step)])

    @property
    def told(self):
        """The tools' answers in the last history that the model was shown."""
        return [one.content for one in self.shown[-1] if isinstance(one, ToolMessage)]


def tool_node(tools, ours, **options):
    if ours is not None:
        options |= {"wrap_tool_call": ours.wrap_tool_call, "awrap_tool_call": ours.awrap_tool_call}
    return ToolNode(tools, **options)


@dataclass
class Stack:
    """`create_agent` or a graph around a ToolNode; invoked plainly, or on a loop."""

    node: bool = False
    loop: Any = None

    def build(self, model, tools, ours=None, *, others=(), **options):
        if not self.node:
            middleware = [*others, *([ours] if ours else [])]
            return create_agent(model, tools, middleware=middleware, **options)
        graph = StateGraph(HithertoState if ours else MessagesState)
        graph.add_node("model", lambda state: {"messages": [model.invoke(state["messages"])]})
        graph.add_node("tools", tool_node(tools, ours))
        graph.add_edge(START, "model").add_conditional_edges("model", tools_condition)
        return graph.add_edge("tools", "model").compile(**options)

    def run(self, graph, given="Go.", config=None, **options):
        given = {"messages": [given]} if isinstance(given, str) else given
        if self.loop is None:
            return graph.invoke(given, config, **options)
        return self.loop.run(graph.ainvoke(given, config, **options))

    def transact(self, engine, graph, *gates, config=None):
        """Runs the whole turn in one transaction."""

        async def on_loop():
            async with engine.transaction() as tx:
                for gate in gates:
                    tx.require(gate)
                return await graph.ainvoke({"messages": ["Go."]}, config)

        if self.loop is not None:
            return self.loop.run(on_loop())
        with engine.transaction() as tx:
            for gate in gates:
                tx.require(gate)
            return self.run(graph, config=config)

    def as_step(self, function):
        """A graph of one step, which is retried. `function(invoke, state)` is a coroutine."""

        async def plainly(runnable, given, **options):
            return runnable.invoke(given, **options)

        def step(state):
            try:
                function(plainly, state).send(None)
            except StopIteration as stop:
                return stop.value
            raise AssertionError

        async def astep(state):
            return await function(lambda graph, given, **more: graph.ainvoke(given, **more), state)

        graph = StateGraph(HithertoState)
        graph.add_node("step", step if self.loop is None else astep, retry_policy=RETRY)
        return graph.add_edge(START, "step")
