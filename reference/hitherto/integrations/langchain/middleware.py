"""The middleware's hooks: round a turn, and round each tool call."""

import functools
from collections.abc import Awaitable, Callable, Iterable, Mapping
from typing import Any

from langchain.agents.middleware import AgentMiddleware
from langchain_core.messages import ToolMessage
from langchain_core.runnables.config import RunnableConfig, var_child_runnable_config
from langgraph.errors import ParentCommand
from langgraph.prebuilt.tool_node import ToolCallRequest, ToolRuntime
from langgraph.runtime import Runtime
from langgraph.store.base import BaseStore
from langgraph.types import Command

from hitherto.guards.conversation.hooks import DenialHandler, Mode
from hitherto.guards.guards import Guards
from hitherto.guards.monitor import Clock, Handler, Recorder
from hitherto.integrations._agents import turns
from hitherto.integrations._agents.executor import callers_block, names
from hitherto.integrations._agents.gatekeeper import Gatekeeper
from hitherto.integrations._agents.monitor_store import KEY
from hitherto.integrations._agents.sequencer import Sequencer
from hitherto.integrations.langchain import pregel, retries
from hitherto.integrations.langchain.calls import thread_of
from hitherto.integrations.langchain.passage import Options, Passage, runtime_of, said_dates
from hitherto.integrations.langchain.people import People
from hitherto.integrations.langchain.state import (
    SAID,
    HithertoState,
    Reader,
    field,
    lasts,
    stamp,
    with_said,
)
from hitherto.settlement.embedding import (
    BlockingDriver,
    Engine,
    IODriver,
    LoopDriver,
    complete,
    seconds,
)

Result = ToolMessage | Command[Any]

_INJECTED = (ToolRuntime, RunnableConfig, BaseStore)


class HithertoMiddleware(AgentMiddleware[Any, Any, Any]):
    """Holds an agent's tool calls to `guards`, and settles each through `engine`.

    Put it in `create_agent`'s middleware, or give its `wrap_tool_call` and `awrap_tool_call` to a
    `ToolNode`. docs/langchain.md explains the options.
    """

    def __init__(
        self,
        *,
        guards: Guards | None = None,
        engine: Engine | None = None,
        guarded: Mapping[str, str] | None = None,
        lifeline: str | None = None,
        parallel: Iterable[str] = (),
        mode: Mode = "enforce",
        on_denial: DenialHandler | None = None,
        on_violation: Handler | None = None,
        record: Recorder | None = None,
        clock: Clock | None = None,
        run: Callable[[Runtime[Any]], str] | None = None,
        context: Callable[[Runtime[Any]], object] | None = None,
        reread: bool = False,
        patience: float = 5.0,
        messages_key: str = "messages",
    ) -> None:
        self._gate = gate = Gatekeeper(
            guards=guards,
            engine=engine,
            injected=_INJECTED,
            guarded=guarded,
            lifeline=lifeline,
            reread=reread,
            mode=mode,
            on_denial=on_denial,
            on_violation=on_violation,
            record=record,
            clock=clock,
            run=run,
            context=context,
        )
        overlapping, waits = names("parallel", parallel), seconds("patience", patience)
        self._options = Options(gate, Sequencer(waits), overlapping, messages_key)
        if guards is not None or gate.engine_is_timed:
            self.state_schema = HithertoState

    def before_agent(self, state: Any, runtime: Any = None) -> dict[str, Any] | None:
        """Reads the new messages, before anything trims them. It can be a node of any graph."""
        return complete(self._catch_up(state, BlockingDriver(), begins=True))

    async def abefore_agent(self, state: Any, runtime: Any = None) -> dict[str, Any] | None:
        return await self._catch_up(state, LoopDriver(), begins=True)

    def after_agent(self, state: Any, runtime: Any = None) -> dict[str, Any] | None:
        """Reads the rest of the turn. It can be a node of any graph."""
        return complete(self._catch_up(state, BlockingDriver(), begins=False))

    async def aafter_agent(self, state: Any, runtime: Any = None) -> dict[str, Any] | None:
        return await self._catch_up(state, self._loop_driver(), begins=False)

    def wrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Result]
    ) -> Result:
        if (rest := _rest_of_chain(handler)) is not None:
            result: Result = rest[0](request, functools.partial(self._wrap, handler=rest[1]))
            return result
        return self._wrap(request, handler)

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[Result]]
    ) -> Result:
        if (rest := _rest_of_chain(handler)) is not None:
            result: Result = await rest[0](request, functools.partial(self._awrap, handler=rest[1]))
            return result
        return await self._awrap(request, handler)

    def _wrap(self, request: ToolCallRequest, handler: Any) -> Result:
        return complete(self._answer(request, handler, BlockingDriver()))

    async def _awrap(self, request: ToolCallRequest, handler: Any) -> Result:
        return await self._answer(request, handler, self._loop_driver())

    def _loop_driver(self) -> IODriver:
        executor = self._gate.executor
        return LoopDriver() if executor is None else executor.loop_driver()

    async def _answer(self, request: ToolCallRequest, handler: Any, driver: IODriver) -> Result:
        _abort_if_paused(request.runtime.config)
        answer = await Passage(self._options, request, handler, driver).answer()
        if isinstance(answer, ParentCommand):
            raise answer
        result: Result = answer
        return result

    async def _catch_up(
        self, state: Any, driver: IODriver, *, begins: bool
    ) -> dict[str, Any] | None:
        gate, key = self._gate, self._options.messages_key
        config: RunnableConfig = var_child_runnable_config.get() or {}
        _abort_if_paused(config)
        if begins and gate.executor is not None:
            retries.observe(config, begins=True)
        tells = gate.engine_listens and not begins  # by then, no prompt is still to be redacted
        if gate.store is None and not (gate.engine_is_timed or tells):
            return None
        loops, messages = pregel.loops(config), field(state, key) or []
        said = await said_dates(self._options, state, messages, loops, driver, begins=begins)
        if tells:
            people = People(loops, key, None if gate.store is None else gate.store.policy)
            utterances = functools.partial(people.said, messages, said)
            await gate.tell(runtime_of(config), thread_of(config), utterances, driver)
        if gate.store is None:
            if said is None:
                return None
            saved = with_said(state, said)
        else:
            reader = Reader(gate, key, loops, thread_of(config), gate.context(runtime_of(config)))
            saved = reader.save(await reader.catch_up(state, driver, begins=begins))
            saved |= {} if said is None else {SAID: said}
        if not (begins or lasts(loops) or People(loops, key, None).in_tool):
            stamp(messages, saved)
        return {KEY: saved}


def _rest_of_chain(handler: Any) -> tuple[Any, Any] | None:
    """The middleware that `create_agent` has put after this one, and what runs the tool.

    That could edit, repeat or hold a call after its verdict. So it is given the call first.
    """
    if getattr(handler, "__name__", "") != "call_inner":
        return None
    chain = dict(zip(handler.__code__.co_freevars, handler.__closure__, strict=True))
    return chain["inner"].cell_contents, chain["execute"].cell_contents


def _abort_if_paused(config: RunnableConfig) -> None:
    if (block := callers_block()) is not None:
        turns.abort_if_paused(block, thread_of(config) or object(), pregel.is_paused(config))
