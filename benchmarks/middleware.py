"""What the middleware adds to a tool call, beside the bare framework's time for one.

The model is a script that answers at once, and the tool does nothing, so the bare time is all the
framework's: a model step and a tool step. With the middleware, each call is judged by the airline
example's guard, and is a keyed transaction on an in-memory ledger. The tool is irreversible, which
is the dearest kind: it is queued, released, and has its result stored.

The rows with no target show where the time goes. In "empty hooks", the framework calls the same
hooks as ours, and they do nothing.
"""

import asyncio
import gc
import itertools
import os
import statistics
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import pydantic_ai
from langchain.agents import create_agent
from langchain.agents.middleware import AgentMiddleware
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from pydantic_ai.capabilities import AbstractCapability
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel

from benchmarks.measure import Result
from hitherto import Engine, Guards, irreversible
from hitherto.integrations.langchain import HithertoMiddleware, HithertoState
from hitherto.integrations.pydantic_ai import HithertoCapability

GUARDS = Guards.load(Path(__file__).parent.parent / "examples" / "airline" / "consent.cpl")
PROMPT = "Yes, please cancel them."
CALLS = 10
PAIRS = 60
BOTH = "guard and ledger"

Job = Callable[[], list[Any]]


def cancel_reservation(reservation: int) -> str:
    """Cancels a reservation."""
    return "cancelled"


settled = irreversible("reservation/{reservation}")(cancel_reservation)


class Script(BaseChatModel):
    @property
    def _llm_type(self) -> str:
        return "script"

    def bind_tools(self, *_: Any, **__: Any) -> "Script":
        return self

    def _generate(self, messages: list[Any], *_: Any, **__: Any) -> ChatResult:
        n = len(messages) // 2
        call = {"name": "cancel_reservation", "args": {"reservation": n}, "id": f"c{n}"}
        message = AIMessage("", tool_calls=[call]) if n < CALLS else AIMessage("Done.")
        return ChatResult(generations=[ChatGeneration(message=message)])


class EmptyMiddleware(AgentMiddleware[Any, Any, Any]):
    state_schema = HithertoState

    def before_agent(self, state: Any, runtime: Any) -> None:
        pass

    def after_agent(self, state: Any, runtime: Any) -> None:
        pass

    def wrap_tool_call(self, request: Any, handler: Any) -> Any:
        return handler(request)


class EmptyCapability(AbstractCapability[Any]):
    async def wrap_model_request(self, ctx: Any, *, request_context: Any, handler: Any) -> Any:
        return await handler(request_context)

    async def wrap_tool_execute(self, ctx: Any, *, args: Any, handler: Any, **_: Any) -> Any:
        return await handler(args)


def fit(setup: str, ours: Callable[..., Any], empty: Callable[[], Any]) -> tuple[Any, list[Any]]:
    """The tool and the middleware of a setup."""
    if setup in ("bare", "empty hooks"):
        return cancel_reservation, [] if setup == "bare" else [empty()]
    guards = None if setup == "ledger only" else GUARDS
    engine = None if setup == "guard only" else Engine(":memory:", tools=[settled])
    return cancel_reservation if engine is None else settled, [ours(guards=guards, engine=engine)]


def agent(setup: str, saver: Any = None) -> Any:
    tool, middleware = fit(setup, HithertoMiddleware, EmptyMiddleware)
    return create_agent(Script(), [tool], middleware=middleware, checkpointer=saver)


def graph(setup: str) -> Any:
    tool, middleware = fit(setup, HithertoMiddleware, EmptyMiddleware)
    hooks = {n: getattr(m, n) for m in middleware for n in ("wrap_tool_call", "awrap_tool_call")}
    model = Script()
    builder: Any = StateGraph(HithertoState if middleware else MessagesState)
    builder.add_node("model", lambda state: {"messages": [model.invoke(state["messages"])]})
    builder.add_node("tools", ToolNode([tool], **hooks))
    builder.add_edge(START, "model").add_conditional_edges("model", tools_condition)
    return builder.add_edge("tools", "model").compile()


def langchain_job(runnable: Any, loop: asyncio.Runner | None = None) -> Job:
    threads = itertools.count()

    def job() -> list[Any]:
        given = {"messages": [PROMPT]}, {"configurable": {"thread_id": next(threads)}}
        state = runnable.invoke(*given) if loop is None else loop.run(runnable.ainvoke(*given))
        return [message.content for message in state["messages"][2::2]]

    return job


def pydantic_job(setup: str, loop: asyncio.Runner) -> Job:
    async def script(messages: list[Any], _: Any) -> ModelResponse:
        n = len(messages) // 2
        call = ToolCallPart("cancel_reservation", {"reservation": n}, f"c{n}")
        return ModelResponse([call if n < CALLS else TextPart("Done.")])

    tool, ours = fit(setup, HithertoCapability, EmptyCapability)
    runnable: Any = pydantic_ai.Agent(FunctionModel(script), tools=[tool], capabilities=ours)
    return lambda: [m.parts[0].content for m in loop.run(runnable.run(PROMPT)).all_messages()[2::2]]


def compare(name: str, make: Callable[[str], Job], setup: str, bound: float | None) -> Result:
    """The median over pairs of runs, made back to back, so that a slow spell hits both alike."""
    jobs = make("bare"), make(setup)
    for job in jobs:
        assert job() == ["cancelled"] * CALLS
    gc.collect()
    gc.freeze()
    pairs = []
    for pair in range(PAIRS):
        times = [0.0, 0.0]
        for side in (0, 1) if pair % 2 else (1, 0):
            start = time.process_time()
            jobs[side]()
            times[side] = (time.process_time() - start) / CALLS
        pairs.append(times)
    gc.unfreeze()
    bare = statistics.median(pair[0] for pair in pairs)
    added = statistics.median(ours / theirs - 1 for theirs, ours in pairs)
    detail = f"{added * bare * 1e6:,.0f} µs added to {bare * 1e6:,.0f} µs a call"
    return Result(f"{name}, {setup}: % added", added * 100, detail, at_most=bound)


def results() -> Iterator[Result]:
    for prefix in ("LANGSMITH", "LANGCHAIN"):
        os.environ[f"{prefix}_TRACING"] = os.environ[f"{prefix}_TRACING_V2"] = "false"
    os.environ["PYDANTIC_AI_NO_BANNER"] = os.environ["PYDANTIC_AI_NO_VERSION_CHECK"] = "1"
    with asyncio.Runner() as loop:
        makers: dict[str, Callable[[str], Job]] = {
            "create_agent": lambda setup: langchain_job(agent(setup)),
            "create_agent, async": lambda setup: langchain_job(agent(setup), loop),
            "ToolNode": lambda setup: langchain_job(graph(setup)),
            "ToolNode, async": lambda setup: langchain_job(graph(setup), loop),
            "pydantic-ai": lambda setup: pydantic_job(setup, loop),
        }
        for name, make in makers.items():
            yield compare(name, make, BOTH, 10)
        for name in ("create_agent", "ToolNode", "pydantic-ai"):
            for setup in ("empty hooks", "guard only", "ledger only"):
                yield compare(name, makers[name], setup, None)
    name = "create_agent, checkpointed"
    yield compare(name, lambda setup: langchain_job(agent(setup, InMemorySaver())), BOTH, None)
