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

from hitherto.conversation.history import CallBatch
from hitherto.guards.guards import Guards
from hitherto.guards.monitor import Handler
from hitherto.integrations._agents import words
from hitherto.integrations._agents.keeping import KEY, Keeper
from hitherto.integrations._agents.settling import Settler, names
from hitherto.integrations._agents.turns import Line, Stage, Turns
from hitherto.integrations.langchain import answers, attempts, messages, retries, state
from hitherto.integrations.langchain.calls import NodeCall
from hitherto.integrations.langchain.places import Place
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


class _Case(NamedTuple):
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
        self._keeper = Keeper.of(guards, lifeline, guarded, on_violation, reread)
        self._settler = None if engine is None else Settler(engine, _INJECTED)
        self._parallel = names("parallel", parallel)
        self._messages_key = messages_key
        self._turns: Turns[_Case | None] = Turns(seconds("patience", patience))
        self._answered: LRU[object, bool] = LRU(10_000)
        if guards is not None:
            self.state_schema = state.HithertoState

    def before_agent(self, state: Any, runtime: Any = None) -> dict[str, Any] | None:
        """Reads the new messages, before anything trims them. It can be a node of any graph."""
        if self._settler is not None and (config := var_child_runnable_config.get()):
            attempts.observe(config, begins=True)
        return None if self._keeper is None else _catch_up(self._keeper, state, self._messages_key)

    async def abefore_agent(self, state: Any, runtime: Any = None) -> dict[str, Any] | None:
        return self.before_agent(state)

    def wrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Result]
    ) -> Result:
        return complete(self._wrap(request, handler, BlockingDriver()))

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[Result]]
    ) -> Result:
        driver = LoopDriver() if self._settler is None else self._settler.looping()
        return await self._wrap(request, handler, driver)

    async def _wrap(self, request: ToolCallRequest, handler: Any, driver: IODriver) -> Result:
        if getattr(handler, "__name__", "") == "call_inner":  # as `create_agent` chains them
            raise HithertoError(
                "other middleware could change or repeat a call after Hitherto had let it through",
                hint="put HithertoMiddleware last in the list",
            )
        place = Place(request, self._messages_key)
        if len(place.calls) == 1:
            case, slot = self._case(request, place), 0
            answer = await self._answer(request, handler, driver, place, slot, case, in_turn=True)
            return self._deliver(answer, place, slot, case)
        line, slot = await self._join(request, place, driver)
        stage = Stage.FAILED
        try:
            ahead = await self._turns.wait(line, slot, driver)
            if ahead is Stage.PAUSED:
                raise GraphInterrupt(())  # with no question of its own: it runs on resumption
            in_turn = ahead is Stage.ANSWERED
            answer = await self._answer(request, handler, driver, place, slot, line.shared, in_turn)
            if in_turn:
                stage = Stage.ANSWERED
                self._answered[place.name, slot] = True
        except GraphBubbleUp as signal:
            stage = Stage.ANSWERED if isinstance(signal, ParentCommand) else Stage.PAUSED
            raise
        finally:
            self._turns.leave(place.name, line, slot, stage)
        return self._deliver(answer, place, slot, line.shared)

    async def _join(
        self, request: ToolCallRequest, place: Place, driver: IODriver
    ) -> tuple[Line[_Case | None], int]:
        if (joined := self._turns.join(place.name, place.slots, None)) is None:
            make = functools.partial(self._line, request, place)
            line = make() if self._settler is None else await self._settler.aside(driver, make)
            joined = self._turns.join(place.name, place.slots, line)
        assert joined is not None
        return joined

    def _line(self, request: ToolCallRequest, place: Place) -> Line[_Case | None]:
        settler, answered = self._settler, place.answered()
        stages, parallel = [], []
        for slot, call in enumerate(place.calls):
            done = call.id in answered or self._answered.get((place.name, slot))
            done = done or (settler is not None and settler.knows(place.key(slot, call)))
            stages.append(Stage.EXCUSED if done else Stage.AWAITED)
            reads = settler is not None and settler.only_reads(call.tool)
            parallel.append(reads or call.tool in self._parallel)
        return Line(stages, parallel, self._case(request, place))

    def _case(self, request: ToolCallRequest, place: Place) -> _Case | None:
        if (keeper := self._keeper) is None:
            return None
        keeper.check_names(tool.name for tool in request.runtime.tools)
        reading = state.read(keeper, request.state, place.messages, place.index)
        batch = CallBatch(reading.conversation, messages.response(place.message, None))
        return _Case(reading, state.save(keeper, reading), batch)

    async def _answer(
        self,
        request: ToolCallRequest,
        handler: Any,
        driver: IODriver,
        place: Place,
        slot: int,
        case: _Case | None,
        in_turn: bool,
    ) -> Any:
        refusal = None if in_turn else words.OUT_OF_TURN
        if in_turn and case is not None and (denial := case.batch.judge(slot, place.call)):
            refusal = words.denied(denial.reason)
        if (settler := self._settler) is None:
            if refusal is not None:
                return messages.withheld(place.call, refusal)
            return await handler(request) if driver.loop else handler(request)
        call = NodeCall(request, handler, self._messages_key)
        identity = await retries.identify(settler, request, place, slot, self._messages_key, driver)
        if identity is None and refusal is None:
            return call.from_text(words.MAYBE_REPEATED, failed=True)
        key, first_id = identity or (place.key(slot, place.call), place.call.id)
        # What has happened is not denied.
        if refusal is not None and not await settler.aside(driver, lambda: settler.knows(key)):
            return messages.withheld(place.call, refusal)
        answer = await settler.settle(call, key, driver)
        return answers.readdressed(answer, self._messages_key, first_id, place.call.id)

    def _deliver(self, answer: Any, place: Place, slot: int, case: _Case | None) -> Result:
        if case is not None:
            if place.call != place.calls[slot]:
                answer = answers.map_own(
                    answer,
                    self._messages_key,
                    place.call.id,
                    lambda own: (
                        own if KEY in own.response_metadata else messages.edited(own, place.call)
                    ),
                )
            answer = self._with_monitors(answer, case)
        if isinstance(answer, ParentCommand):
            raise answer
        result: Result = answer
        return result

    def _with_monitors(self, answer: Any, case: _Case) -> Any:
        key, saved = self._messages_key, case.saved
        if isinstance(answer, ToolMessage):
            return Command(update={key: [answer], KEY: saved})
        if isinstance(answer, ParentCommand):  # its own agent has seen to that
            return answer
        removes = any(isinstance(one, RemoveMessage) for one in answers.messages_of(answer, key))
        leaves = [one for one in answers.items(answer) if getattr(one, "graph", None)]
        if removes or leaves:
            answer = answers.map_messages(answer, key, _with_id)
            saved = self._read_out(answer, case)
        items = answers.items(answer)
        for place, item in enumerate(items):
            if answers.takes_update(item) and bool(item.graph) == bool(leaves):
                carrier = answers.with_update(item, {KEY: saved})
                return answers.rebuilt(answer, [*items[:place], carrier, *items[place + 1 :]])
        return [*items, Command(update={KEY: saved})]

    def _read_out(self, answer: Any, case: _Case) -> dict[str, Any]:
        """Reads this call and its answer now, since the next reader may be given neither."""
        assert self._keeper is not None
        old = case.reading.messages
        known = {getattr(message, "id", None) for message in old}
        new = [
            message
            for message in answers.messages_of(answer, self._messages_key)
            if message.id not in known and not isinstance(message, RemoveMessage)
        ]
        reading = state.advance(
            self._keeper, case.reading, [*old, *new], len(old) + len(new), own=True
        )
        return state.save(self._keeper, reading, handed=True)


def _catch_up(keeper: Keeper, values: Any, messages_key: str) -> dict[str, Any]:
    history = state.field(values, messages_key) or []
    return {KEY: state.save(keeper, state.catch_up(keeper, values, history))}


def _with_id(message: BaseMessage) -> BaseMessage:
    return message if message.id else message.model_copy(update={"id": str(uuid.uuid4())})
