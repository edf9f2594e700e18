"""What the middleware needs of LangGraph's loop, and no public interface gives.

A tool's hook may return only the tool's answer, sees none of the calls beside it, and can store
nothing if the step pauses. The loop that runs the step can do all three. So this module reaches
for it, which is why LangGraph's version is bounded.
"""

import asyncio
import concurrent.futures
import threading
from collections.abc import Callable, Hashable, Iterator, Mapping
from datetime import datetime
from typing import Any, NamedTuple, TypeAlias

from langchain_core.runnables import RunnableConfig
from langgraph._internal._constants import (
    CONFIG_KEY_CALL,
    CONFIG_KEY_TASK_ID,
    ERROR,
    INTERRUPT,
    NULL_TASK_ID,
    RESUME,
    TASKS,
)
from langgraph.checkpoint.base import CheckpointTuple
from langgraph.errors import GraphInterrupt
from langgraph.pregel._checkpoint import achannels_from_checkpoint, channels_from_checkpoint
from langgraph.pregel._task_status import CONTROL_WRITES

from hitherto.settlement.embedding import IODriver

Loop: TypeAlias = Any

# Notes are stored as the answers of a task that does not exist. So they last exactly as long as
# people's answers do: through a pause or an error, but not into a replay of the checkpoint.
_NOTES = "00000000-0000-0000-0000-686974686572"
RUNNING = "running"  # among the notes, from when a step is taken up again until it stops again
_lock = threading.Lock()


def loops(config: Mapping[str, Any]) -> list[Loop]:
    """The one that runs this task, and then those of the graphs round it."""
    found = []
    while (call := config.get("configurable", {}).get(CONFIG_KEY_CALL)) is not None:
        found.append(loop := call.keywords["schedule_task"].__self__)
        config = loop.config
    return found


def task_of(config: Mapping[str, Any]) -> str:
    return str(config.get("configurable", {}).get(CONFIG_KEY_TASK_ID, ""))


def value_of(loop: Loop, channel: str) -> Any:
    held = loop.channels.get(channel)
    return held.get() if held is not None and held.is_available() else None


def is_in_tool(loop: Loop) -> bool:
    return "lc_tool_call_id" in loop.config.get("metadata", {})


def is_paused(config: Mapping[str, Any]) -> Callable[[], bool]:
    """Later tells whether this task's graph, or one round it that it has returned to, is paused."""
    around = loops(config)
    tasks = [task_of(one) for one in (config, *(loop.config for loop in around))]

    def paused() -> bool:
        for loop, task in zip(around, tasks, strict=False):
            if loop.status in ("interrupt_before", "interrupt_after", "draining"):
                return True
            if task in loop.tasks and task not in loop._written_task_ids:
                return False  # it is that task which asks
            if loop.status != "done" and any(_wrote(loop, one, INTERRUPT) for one in loop.tasks):
                return True
        return False

    return paused


def _wrote(loop: Loop, task: str, channel: str) -> bool:
    """In this run of the loop."""
    writes = list(loop.checkpoint_pending_writes)
    return task in loop._written_task_ids and any(w[:2] == (task, channel) for w in writes)


class Sibling(NamedTuple):
    """A task that was sent one call."""

    task: str
    call: Mapping[str, Any]
    output: list[tuple[str, Any]]  # empty until it has finished
    paused: bool
    failed: bool


class Step:
    """One superstep of a loop, which all its tasks share. It has no loop outside a graph."""

    def __init__(self, loop: Loop | None) -> None:
        self.loop = loop
        self.name = object()
        self.stored = {} if loop is None else dict(_notes_in(loop.checkpoint_pending_writes))
        self.stored.pop(RUNNING, None)
        self.notes: dict[str, Any] = {}  # each has a `dump`
        self.reads_out = False  # a call has removed messages, perhaps its own
        self._endings: dict[Hashable, Callable[[], None]] = {}
        self._unsaved: list[tuple[str, Any]] = []

    @staticmethod
    def of(loop: Loop) -> "Step":
        with _lock:
            own: dict[str, Any] = loop.__dict__
            if "hitherto" not in own:
                loop.stack.push(lambda _, error, __: _leave(loop, error))
            if own.get("hitherto") is None:
                own["hitherto"] = Step(loop)
                own["after_tick"] = own["hitherto"]._end
                own["hitherto"]._begin()
            step: Step = own["hitherto"]
            return step

    def at_end(self, name: Hashable, action: Callable[[], None]) -> None:
        """Once every task has finished, and before their writes are applied."""
        self._endings[name] = action

    def write(self, task: str, channel: str, value: object) -> None:
        """At the end. It replaces what the step's calls have written there."""
        assert self.loop is not None
        if channel not in self.loop.channels:
            return
        others = () if self.has_one_task() else [sibling.task for sibling in self.siblings()]
        for one in (task, *others):
            writes = self.loop.tasks[one].writes
            for old in [write for write in writes if write[0] == channel]:
                writes.remove(old)
        self.loop.tasks[task].writes.append((channel, value))

    def written(self, channel: str) -> Iterator[Any]:
        for task in self.loop.tasks.values() if self.loop else ():
            yield from (value for name, value in task.writes if name == channel)

    def has_one_task(self) -> bool:
        return self.loop is not None and len(self.loop.tasks) == 1

    def siblings(self) -> Iterator[Sibling]:
        for task in list(self.loop.tasks.values()) if self.loop else ():
            given = task.input
            if isinstance(given, dict) and given.get("__type") == "tool_call_with_context":
                given = [given["tool_call"]]
            call = given[0] if isinstance(given, list) and len(given) == 1 else None
            if isinstance(call, dict) and call.get("type") == "tool_call":
                output = [write for write in list(task.writes) if write[0] not in CONTROL_WRITES]
                ended = (_wrote(self.loop, task.id, channel) for channel in (INTERRUPT, ERROR))
                yield Sibling(task.id, call, output, *ended)

    def _begin(self) -> None:
        """If its process dies, its checkpoint must not still say that its calls are waiting."""
        loop = self.loop
        assert loop is not None
        if self.stored or any(w[1] == INTERRUPT for w in list(loop.checkpoint_pending_writes)):
            self._unsaved = [(RESUME, [{**self.stored, RUNNING: True}])]
            loop.put_writes(_NOTES, self._unsaved)

    async def save_beginning(self, driver: IODriver) -> None:
        """Before a call is made. The loop saves it in the background, or only at its exit.

        To wait for that would deadlock under `max_concurrency`, so it is written a second time.
        """
        loop, writes = self.loop, self._unsaved
        if loop is None or not writes or loop.checkpointer is None:
            return
        if loop.__dict__.get("hitherto") is self:  # or else later notes have replaced it
            saver, config = loop.checkpointer, _address(loop, loop.checkpoint["id"])
            if driver.loop is not None:
                await saver.aput_writes(config, writes, _NOTES)
            else:
                saver.put_writes(config, writes, _NOTES)
        self._unsaved = []

    def _end(self) -> None:
        loop = self.loop
        assert loop is not None
        for action in self._endings.values():
            action()
        self._endings.clear()  # they refer back to this, and would leave work for the collector
        loop.hitherto = None
        del loop.after_tick
        loop.after_tick()


def _leave(loop: Loop, error: BaseException | None) -> None:
    """If it stops in mid-step, the notes are kept for whoever goes on."""
    if (step := loop.__dict__.pop("hitherto")) is not None:
        del loop.after_tick
        if loop.checkpointer is not None:
            notes = {name: note.dump() for name, note in list(step.notes.items())}
            loop.put_writes(_NOTES, [(RESUME, [step.stored | notes])])
            # LangGraph keeps an answer that names no question, and would give it out again.
            if isinstance(error, GraphInterrupt) and NULL_TASK_ID in loop._written_task_ids:
                loop.put_writes(NULL_TASK_ID, [(RESUME, None)])


def _notes_in(writes: Any) -> dict[str, Any]:
    return next((value[0] for task, _, value in list(writes or ()) if task == _NOTES), {})


class Past(NamedTuple):
    """An earlier checkpoint, and how the step after it stopped, if it did."""

    value: Any
    notes: dict[str, Any]
    waited: bool  # it paused, and was given no answer
    saved: CheckpointTuple

    @property
    def time(self) -> float:
        """By the system's clock."""
        return datetime.fromisoformat(self.saved.checkpoint["ts"]).timestamp()


class Ancestors:
    """A loop's checkpoints, newest first."""

    def __init__(self, loop: Loop, channel: str, driver: IODriver) -> None:
        self._loop, self._channel, self._waits = loop, channel, driver.loop is not None
        self._driver = driver
        self._next: RunnableConfig | None = None
        self._begun = loop.checkpointer is None or channel not in loop.channels

    async def next(self) -> Past | None:
        loop, saver = self._loop, self._loop.checkpointer
        if not self._begun:
            self._begun, self._next = True, await self._newest()
        if (config := self._next) is None:
            return None
        if (
            saved := await saver.aget_tuple(config) if self._waits else saver.get_tuple(config)
        ) is None:
            return None
        self._next = saved.parent_config
        return await past_of(loop, self._channel, saved, self._driver)

    async def _newest(self) -> RunnableConfig:
        """Checkpoints are written in the background."""
        loop = self._loop
        saving = getattr(loop, "_put_checkpoint_fut", None)
        if isinstance(saving, concurrent.futures.Future):
            concurrent.futures.wait([saving])
        elif saving is not None and self._waits:
            await asyncio.wait([saving])
        elif saving is not None and asyncio._get_running_loop() is None:
            asyncio.run_coroutine_threadsafe(asyncio.wait([saving]), saving.get_loop()).result()
        is_saved = loop.durability != "exit" and (saving is None or saving.done())
        return _address(loop, loop.checkpoint["id"] if is_saved else loop.checkpoint_id_saved)


def _address(loop: Loop, checkpoint: str) -> RunnableConfig:
    configurable = loop.checkpoint_config["configurable"]
    where = {key: configurable.get(key, "") for key in ("thread_id", "checkpoint_ns")}
    return {"configurable": {**where, "checkpoint_id": checkpoint}}


async def past_of(loop: Loop, channel: str, saved: CheckpointTuple, driver: IODriver) -> Past:
    given: Any = {channel: loop.specs[channel]}, saved.checkpoint
    where: dict[str, Any] = {"saver": loop.checkpointer, "config": saved.config}
    if driver.loop is not None:
        channels, _ = await achannels_from_checkpoint(*given, **where)
    else:
        channels, _ = channels_from_checkpoint(*given, **where)
    held, writes = channels[channel], saved.pending_writes or ()
    kinds = {kind for _, kind, _ in writes}
    resumed = any(w[:2] == (NULL_TASK_ID, RESUME) and w[2] is not None for w in writes)
    asked = {task for task, kind, _ in writes if kind == INTERRUPT}
    asked -= {task for task, kind, _ in writes if kind not in CONTROL_WRITES}
    waited = bool(asked) and not (resumed or ERROR in kinds or RUNNING in _notes_in(writes))
    return Past(held.get() if held.is_available() else None, _notes_in(writes), waited, saved)


def has_subgraphs(loop: Loop) -> bool:
    return any(node.subgraphs for node in loop.nodes.values())


def may_have_stopped(loop: Loop, past: Past, later: Past) -> bool:
    """Whether it had tasks to run, and what came next was an input or an update."""
    updated = past.saved.checkpoint.get("updated_channels")
    had_tasks = updated is None or any(c == TASKS or c in loop.trigger_to_nodes for c in updated)
    return had_tasks and later.saved.metadata.get("source") in ("input", "update")


async def all_checkpoints(loop: Loop, driver: IODriver) -> list[CheckpointTuple]:
    """Of its thread and every subgraph, oldest first."""
    saver = loop.checkpointer
    config = {"configurable": {"thread_id": loop.checkpoint_config["configurable"]["thread_id"]}}
    found = [one async for one in saver.alist(config)] if driver.loop else saver.list(config)
    return sorted(found, key=lambda saved: saved.checkpoint["id"])


def runs_left_by(past: Past, everything: list[CheckpointTuple]) -> list[list[CheckpointTuple]]:
    """Those of its step's subgraphs, unless that step was finished, and has since been forked."""
    name, space = past.saved.checkpoint["id"], past.saved.config["configurable"]["checkpoint_ns"]
    runs: dict[str, list[CheckpointTuple]] = {}
    for saved in everything:
        metadata, parent = saved.metadata, saved.parent_config
        if parent and parent["configurable"]["checkpoint_id"] == name:
            if metadata.get("source") == "loop":
                return []
        elif metadata.get("parents", {}).get(space) == name and "lc_tool_call_id" not in metadata:
            runs.setdefault(saved.config["configurable"]["checkpoint_ns"], []).append(saved)
    return list(runs.values())
