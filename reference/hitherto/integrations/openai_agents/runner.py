"""The SDK's Runner, with a name and a store for each conversation."""

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Iterator
from typing import Any, TypeAlias, TypeVar

from agents import (
    Agent,
    RunConfig,
    RunContextWrapper,
    Runner,
    RunResult,
    RunResultStreaming,
    RunState,
    ToolExecutionConfig,
    TResponseInputItem,
)

from hitherto.guards.conversation.hooks import DenialHandler, Hooks, Mode
from hitherto.guards.guards import Guards
from hitherto.guards.monitor import Clock, Handler, Recorder
from hitherto.integrations._agents import turns
from hitherto.integrations._agents.executor import CallExecutor, callers_block
from hitherto.integrations._agents.gatekeeper import Gatekeeper, inside_a_call
from hitherto.integrations.openai_agents import items, stores
from hitherto.integrations.openai_agents.agent import require_ours
from hitherto.integrations.openai_agents.scope import Speaker
from hitherto.integrations.openai_agents.thread import Thread
from hitherto.settlement.embedding import Engine, Run
from hitherto.settlement.errors import Misuse

Input: TypeAlias = str | list[TResponseInputItem] | RunState[Any]
R = TypeVar("R", RunResult, RunResultStreaming)


class HithertoRunner:
    """Holds its agents' tool calls to `guards`, and settles each through `engine`.

    Each method takes the arguments of the SDK's, and `run`, which names the conversation.
    docs/openai-agents.md explains the options.
    """

    def __init__(
        self,
        *,
        store: dict[str, str] | stores.Store,
        guards: Guards | None = None,
        engine: Engine | None = None,
        reread: bool = False,
        mode: Mode = "enforce",
        on_denial: DenialHandler | None = None,
        on_violation: Handler | None = None,
        record: Recorder | None = None,
        clock: Clock | None = None,
        context: Callable[[RunContextWrapper[Any]], object] | None = None,
    ) -> None:
        self._store = stores.checked(store)
        self._forgets = isinstance(store, dict)
        self._new_gate = functools.partial(
            Gatekeeper,
            guards=guards,
            engine=engine,
            injected=[RunContextWrapper],
            reread=reread,
            mode=mode,
            on_denial=on_denial,
            on_violation=on_violation,
            record=record,
            clock=clock,
            context=context,
        )
        self._gates: dict[object, Gatekeeper] = {}
        if guards is None:
            self._new_gate()
        else:  # whether the guards fit is known only with each agent
            Hooks.checked(mode, record, on_denial, on_violation, clock)
            if engine is not None:
                CallExecutor(engine, [RunContextWrapper])

    async def run(
        self, starting_agent: Agent[Any], input: Input, *, run: str | None = None, **options: Any
    ) -> RunResult:
        with self._running(starting_agent, input, run, options) as name:
            return _watched(await Runner.run(starting_agent, input, **options), name)

    def run_sync(
        self, starting_agent: Agent[Any], input: Input, *, run: str | None = None, **options: Any
    ) -> RunResult:
        with self._running(starting_agent, input, run, options) as name:
            return _watched(Runner.run_sync(starting_agent, input, **options), name)

    def run_streamed(
        self, starting_agent: Agent[Any], input: Input, *, run: str | None = None, **options: Any
    ) -> RunResultStreaming:
        with self._running(starting_agent, input, run, options) as name:
            return _watched(Runner.run_streamed(starting_agent, input, **options), name)

    def _gate(self, agent: Speaker) -> Gatekeeper:
        key = agent.lifeline, *sorted((agent.guarded or {}).items())
        if key not in self._gates:
            self._gates[key] = self._new_gate(lifeline=agent.lifeline, guarded=agent.guarded)
        return self._gates[key]

    @contextlib.contextmanager
    def _running(
        self, agent: Any, given: Input, run: str | None, options: dict[str, Any]
    ) -> Iterator[str]:
        """It changes `options`."""
        require_ours(agent)
        gate, session = self._gate(agent), options.get("session")
        if run is None:
            run = options.get("conversation_id") if session is None else session.session_id
        if run is None:
            raise Misuse(
                "Hitherto remembers by conversation, and this run names none",
                hint="give it a `session`, or a name with `run=`",
            )
        name = Run.checked(run, None).name
        options["run_config"] = config = _one_call_at_a_time(options.get("run_config"))
        if config.input_queue is not None and (gate.store or gate.engine_has_guards):
            raise Misuse(
                "the guards would not hear what the user says through `input_queue`",
                hint="give it as the next run's input, or to `RunState.add_input`",
            )
        resumes = isinstance(given, RunState)
        earlier, prompts = items.split(
            given.pending_input if isinstance(given, RunState) else given
        )

        async def past() -> tuple[list[items.Item], bool]:
            stored = [] if session is None else items.split(await session.get_items())[0]
            # A conversation on the server may have outlasted a store that ends with the process.
            may_be_old = self._forgets and options.get("conversation_id") is not None
            return [*stored, *earlier], may_be_old or options.get(
                "previous_response_id"
            ) is not None

        thread = Thread(name, self._store, self._gate, past)
        thread.begin(agent, () if inside_a_call() else prompts, resumes=resumes)
        with thread.entered():
            yield name


def _one_call_at_a_time(given: RunConfig | dict[str, Any] | None) -> RunConfig:
    """So that each call follows the answers of those before it in its response."""
    config = given if isinstance(given, RunConfig) else RunConfig(**given or {})
    own = config.tool_execution or ToolExecutionConfig()
    in_order = dataclasses.replace(own, max_function_tool_concurrency=1)
    return dataclasses.replace(config, tool_execution=in_order)


def _watched(result: R, name: str) -> R:
    if (block := callers_block()) is not None:
        turns.abort_if_paused(block, name, lambda: bool(result.interruptions))
    return result
