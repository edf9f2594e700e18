"""The middleware: a call waits for its turn, is judged, and then is settled."""

import functools
import uuid
from collections.abc import Awaitable, Callable, Iterable, Mapping
from typing import Any, NamedTuple

from langchain.agents.middleware import AgentMiddleware
from langchain_core.messages import BaseMessage, RemoveMessage, ToolMessage
from langchain_core.runnables.config import RunnableConfig, var_child_runnable_config
from langgraph.errors import GraphBubbleUp, GraphInterrupt, ParentCommand
from langgraph.prebuilt.tool_node import ToolCallRequest, ToolRuntime
from langgraph.store.base import BaseStore
from langgraph.types import Command
from lru import LRU

from hitherto.guards.conversation.history import CallBatch
from hitherto.guards.guards import Guards
from hitherto.guards.monitor import Handler
from hitherto.integrations._agents import status_messages
from hitherto.integrations._agents.executor import CallExecutor, names
from hitherto.integrations._agents.monitor_store import KEY, MonitorStore
from hitherto.integrations._agents.sequencer import CallQueue, Sequencer, Stage
from hitherto.integrations.langchain import messages, retries, state
from hitherto.integrations.langchain.calls import NodeCall, Place
from hitherto.settlement.embedding import (
    BlockingDriver,
    Engine,
    IODriver,
    LoopDriver,
    complete,
    seconds,
)
from hitherto_spec.errors import HithertoError

Result = ToolMessage | Command[Any]

_INJECTED = (ToolRuntime, RunnableConfig, BaseStore)


class _GuardState(NamedTuple):
    """What the calls of one message are judged on."""

    reading: state.Reading
    saved: dict[str, Any]
    batch: CallBatch


class HithertoMiddleware(AgentMiddleware[Any, Any, Any]):
    """Holds an agent's tool calls to `guards`, and settles each through `engine`.

    Put it last in `create_agent`'s middleware, or give its `wrap_tool_call` and `awrap_tool_call`
    to a `ToolNode`. docs/langchain.md explains the options.
    """

    def __init__(
        self,
        *,
        guards: Guards | None = None,
        engine: Engine | None = None,
        guarded: Mapping[str, str] | None = None,
        lifeline: str | None = None,
        parallel: Iterable[str] = (),
        on_violation: Handler | None = None,
        reread: bool = False,
        patience: float = 5.0,
        messages_key: str = "messages",
    ) -> None:
        if guards is None and engine is None:
            raise TypeError("give `guards`, an `engine`, or both")
        self._store = MonitorStore.of(guards, lifeline, guarded, on_violation, reread)
        self._executor = None if engine is None else CallExecutor(engine, _INJECTED)
        self._parallel = names("parallel", parallel)
        self._messages_key = messages_key
        self._sequencer: Sequencer[_GuardState | None] = Sequencer(seconds("patience", patience))
        self._answered: LRU[object, bool] = LRU(10_000)
        if guards is not None:
            self.state_schema = state.HithertoState

    def before_agent(self, state: Any, runtime: Any = None) -> dict[str, Any] | None:
        """Reads the new messages, before anything trims them. It can be a node of any graph."""
        if self._executor is not None and (config := var_child_runnable_config.get()):
            retries.observe(config, begins=True)
        return None if self._store is None else _catch_up(self._store, state, self._messages_key)

    async def abefore_agent(self, state: Any, runtime: Any = None) -> dict[str, Any] | None:
        return self.before_agent(state)

    def wrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Result]
    ) -> Result:
        return complete(self._wrap(request, handler, BlockingDriver()))

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[Result]]
    ) -> Result:
        driver = LoopDriver() if self._executor is None else self._executor.loop_driver()
        return await self._wrap(request, handler, driver)

    async def _wrap(self, request: ToolCallRequest, handler: Any, driver: IODriver) -> Result:
        if getattr(handler, "__name__", "") == "call_inner":  # as `create_agent` chains them
            raise HithertoError(
                "other middleware could change or repeat a call after Hitherto had let it through",
                hint="put HithertoMiddleware last in the list",
            )
        place = Place(request, self._messages_key)
        if len(place.calls) == 1:
            guard_state, slot = self._guard_state(request, place), 0
            answer = await self._answer(
                request, handler, driver, place, slot, guard_state, in_turn=True
            )
            return self._deliver(answer, place, slot, guard_state)
        queue, slot = await self._join(request, place, driver)
        stage = Stage.FAILED
        try:
            ahead = await self._sequencer.wait(queue, slot, driver)
            if ahead is Stage.PAUSED:
                raise GraphInterrupt(())  # with no question of its own: it runs on resumption
            in_turn = ahead is Stage.ANSWERED
            answer = await self._answer(
                request, handler, driver, place, slot, queue.shared, in_turn
            )
            if in_turn:
                stage = Stage.ANSWERED
                self._answered[place.name, slot] = True
        except GraphBubbleUp as signal:
            stage = Stage.ANSWERED if isinstance(signal, ParentCommand) else Stage.PAUSED
            raise
        finally:
            self._sequencer.leave(place.name, queue, slot, stage)
        return self._deliver(answer, place, slot, queue.shared)

    async def _join(
        self, request: ToolCallRequest, place: Place, driver: IODriver
    ) -> tuple[CallQueue[_GuardState | None], int]:
        if (joined := self._sequencer.join(place.name, place.slots, None)) is None:
            make = functools.partial(self._new_queue, request, place)
            queue = make() if self._executor is None else await self._executor.aside(driver, make)
            joined = self._sequencer.join(place.name, place.slots, queue)
        assert joined is not None
        return joined

    def _new_queue(self, request: ToolCallRequest, place: Place) -> CallQueue[_GuardState | None]:
        executor, answered = self._executor, place.answered()
        stages, parallel = [], []
        for slot, call in enumerate(place.calls):
            done = call.id in answered or self._answered.get((place.name, slot))
            done = done or (executor is not None and executor.knows(place.key(slot, call)))
            stages.append(Stage.EXCUSED if done else Stage.AWAITED)
            reads = executor is not None and executor.only_reads(call.tool)
            parallel.append(reads or call.tool in self._parallel)
        return CallQueue(stages, parallel, self._guard_state(request, place))

    def _guard_state(self, request: ToolCallRequest, place: Place) -> _GuardState | None:
        if (store := self._store) is None:
            return None
        store.check_names(tool.name for tool in request.runtime.tools)
        reading = state.read(store, request.state, place.messages, place.index)
        batch = CallBatch(reading.conversation, messages.response(place.message, None))
        return _GuardState(reading, state.save(store, reading), batch)

    async def _answer(
        self,
        request: ToolCallRequest,
        handler: Any,
        driver: IODriver,
        place: Place,
        slot: int,
        guard_state: _GuardState | None,
        in_turn: bool,
    ) -> Any:
        refusal = None if in_turn else status_messages.OUT_OF_TURN
        if (
            in_turn
            and guard_state is not None
            and (denial := guard_state.batch.judge(slot, place.call))
        ):
            refusal = status_messages.denied(denial.reason)
        if (executor := self._executor) is None:
            if refusal is not None:
                return messages.withheld(place.call, refusal)
            return await handler(request) if driver.loop else handler(request)
        call = NodeCall(request, handler, self._messages_key)
        identity = await retries.identify(
            executor, request, place, slot, self._messages_key, driver
        )
        if identity is None and refusal is None:
            return call.from_text(status_messages.MAYBE_REPEATED, failed=True)
        key, first_id = identity or (place.key(slot, place.call), place.call.id)
        # What has happened is not denied.
        if refusal is not None and not await executor.aside(driver, lambda: executor.knows(key)):
            return messages.withheld(place.call, refusal)
        answer = await executor.settle(call, key, driver)
        return messages.readdressed(answer, self._messages_key, first_id, place.call.id)

    def _deliver(
        self, answer: Any, place: Place, slot: int, guard_state: _GuardState | None
    ) -> Result:
        if guard_state is not None:
            if place.call != place.calls[slot]:
                answer = messages.map_own(
                    answer,
                    self._messages_key,
                    place.call.id,
                    lambda own: (
                        own if KEY in own.response_metadata else messages.edited(own, place.call)
                    ),
                )
            answer = self._with_monitors(answer, guard_state)
        if isinstance(answer, ParentCommand):
            raise answer
        result: Result = answer
        return result

    def _with_monitors(self, answer: Any, guard_state: _GuardState) -> Any:
        key, saved = self._messages_key, guard_state.saved
        if isinstance(answer, ToolMessage):
            return Command(update={key: [answer], KEY: saved})
        if isinstance(answer, ParentCommand):  # its own agent has seen to that
            return answer
        removes = any(isinstance(one, RemoveMessage) for one in messages.messages_of(answer, key))
        leaves = [one for one in messages.items(answer) if getattr(one, "graph", None)]
        if removes or leaves:
            answer = messages.map_messages(answer, key, _with_id)
            saved = self._read_out(answer, guard_state)
        items = messages.items(answer)
        for place, item in enumerate(items):
            if messages.takes_update(item) and bool(item.graph) == bool(leaves):
                carrier = messages.with_update(item, {KEY: saved})
                return messages.rebuilt(answer, [*items[:place], carrier, *items[place + 1 :]])
        return [*items, Command(update={KEY: saved})]

    def _read_out(self, answer: Any, guard_state: _GuardState) -> dict[str, Any]:
        """Reads this call and its answer now, since the next reader may be given neither."""
        assert self._store is not None
        old = guard_state.reading.messages
        known = {getattr(message, "id", None) for message in old}
        new = [
            message
            for message in messages.messages_of(answer, self._messages_key)
            if message.id not in known and not isinstance(message, RemoveMessage)
        ]
        reading = state.advance(
            self._store, guard_state.reading, [*old, *new], len(old) + len(new), own=True
        )
        return state.save(self._store, reading, handed=True)


def _catch_up(store: MonitorStore, values: Any, messages_key: str) -> dict[str, Any]:
    history = state.field(values, messages_key) or []
    return {KEY: state.save(store, state.catch_up(store, values, history))}


def _with_id(message: BaseMessage) -> BaseMessage:
    return message if message.id else message.model_copy(update={"id": str(uuid.uuid4())})
