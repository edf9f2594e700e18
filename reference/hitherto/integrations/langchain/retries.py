"""Whether a call was already made, by an earlier attempt of the step around its graph.

A retried step runs its inner graph afresh, so the same call comes with a new key. Calls that are
alike (one step, place, tool and arguments) are therefore listed in the ledger, each with its run's
position in its attempt and a digest of that run's inputs. A new call takes over an earlier one's
key if both agree. If only one agrees, and the earlier call wrote, it is refused: nobody can tell.

LangGraph numbers the graphs that a step runs, and goes on counting through the step's retries. No
public field tells an inner graph of those retries. But each attempt has a scratchpad of its own,
and the scratchpads of the inner graph's tasks refer to it. That is why its version is bounded.
"""

import dataclasses
import functools
import inspect
import logging
import threading
from collections.abc import Hashable, Mapping
from typing import Any, NamedTuple

from langchain_core.runnables import RunnableConfig
from langgraph.prebuilt.tool_node import ToolCallRequest
from langgraph.pregel import _retry
from lru import LRU

from hitherto.guards.conversation.messages import Call
from hitherto.integrations._agents.executor import CallExecutor, key_of
from hitherto.integrations._agents.monitor_store import KEY
from hitherto.integrations.langchain.calls import Place
from hitherto.integrations.langchain.notes import Counter
from hitherto.settlement.embedding import IODriver

# Without this, all attempts would share one scratchpad, and so pass for one attempt.
_RENEWS_SCRATCHPAD = hasattr(_retry, "_reset_interrupt_counter")
# One table for all middleware, since a step may make new middleware for each agent that it runs.
_steps: "LRU[object, dict[object, Attempt]]" = LRU(4096)
_steps_lock = threading.Lock()
_DEEPEST = 6
_SCALARS = (str, int, float, bool, type(None))
_NOT_GIVEN = ("__", "checkpoint_", "run_id", "langgraph_")  # these are the framework's own
_log = logging.getLogger("hitherto")
_lock = threading.Lock()


class Attempt:
    def __init__(self) -> None:
        self.runs: set[int] = set()  # the numbers of those that were seen
        self.begun: set[int] = set()  # those that were seen to start, and so were not resumed
        self.notes: dict[Hashable, Any] = {}


class Run(NamedTuple):
    """One run of a graph inside another's step."""

    step: tuple[object, ...]  # the same in all attempts, and in any process
    number: int
    attempt: Attempt
    position: int | None  # among the attempt's runs, if that is certain


def observe(config: RunnableConfig, *, begins: bool = False) -> Run | None:
    """The run that this task belongs to, or None at the top."""
    configurable = config.get("configurable", {})
    graph = config.get("metadata", {}).get("langgraph_checkpoint_ns", "").rpartition("|")[0]
    if not graph:
        return None
    task, _, last = graph.rpartition("|")
    task, number = (task, int(last)) if task and last.isdecimal() else (graph, 0)
    # A graph with a history of its own has no task's id in its name, so the checkpoints are needed.
    around = {ns: id_ for ns, id_ in configurable.get("checkpoint_map", {}).items() if ns != graph}
    step = str(configurable.get("thread_id")), task, around
    if (marks := _marks(configurable.get("__pregel_scratchpad"))) is None:
        return Run(step, number, Attempt(), None)
    with _steps_lock:
        attempts = _steps[marks[0]] = _steps.get(marks[0]) or {}
        attempt = attempts.setdefault(marks[1], Attempt())
        attempt.runs.add(number)
        if begins:
            attempt.begun.add(number)
        first = min(attempt.runs)  # an unseen run just before it could belong to either attempt
        sure = first == 0 or any(first - 1 in other.runs for other in attempts.values())
    return Run(step, number, attempt, number - first if sure else None)


def _marks(scratchpad: Any) -> tuple[object, object] | None:
    """An object that the outer step's attempts share, and one that is this attempt's alone."""
    try:
        outer = inspect.getclosurevars(scratchpad.get_null_resume).nonlocals["parent_scratchpad"]
        counters = outer.subgraph_counter, outer.interrupt_counter
        shared, own = (one.shared if isinstance(one, Counter) else one for one in counters)
        return (shared, own) if _RENEWS_SCRATCHPAD else None
    except (AttributeError, KeyError, TypeError):
        return None


class Identity(NamedTuple):
    key: str
    id: str | None  # of the call that first had this key


class _Record(NamedTuple):
    """A stored format: one of the calls that are alike within a step."""

    own: str  # its key
    key: str  # the key under which it is settled
    id: str | None
    number: int
    position: int | None
    given: str  # a digest of what its run was given


class _Alike:
    """What an attempt knows of the step's calls that have one tool, arguments and place."""

    def __init__(self, records: list[_Record]) -> None:
        self.unclaimed = records  # all from earlier attempts. Each can stand for one call of this
        self.count = len(records)
        self.decided: dict[str, Identity | None] = {r.own: Identity(r.key, r.id) for r in records}

    def claim(self, key: str) -> None:
        self.unclaimed = [record for record in self.unclaimed if record.key != key]


async def identify(
    executor: CallExecutor,
    request: ToolCallRequest,
    place: Place,
    slot: int,
    messages_key: str,
    driver: IODriver,
) -> Identity | None:
    """The call's own identity, or an earlier attempt's. None if it cannot be told which."""
    call = place.call
    own = Identity(place.key(slot, call), call.id)
    run = observe(request.runtime.config)
    if run is None or executor.only_reads(call.tool):
        return own
    name = key_of("langchain retry", run.step, place.point(slot))
    given = key_of(_plain(_given(request, place, messages_key)))
    mine = _Record(own.key, *own, run.number, run.position, given)
    identity, alike, mine = await executor.aside(
        driver, functools.partial(_decide, executor, run, name, call, mine)
    )
    if identity is not None and alike is not None:
        number = alike.count
        while await executor.first(f"{name}-{number}", list(mine), driver) != list(mine):
            number += 1
        alike.count = number + 1
    return identity


def _decide(
    executor: CallExecutor, run: Run, name: str, call: Call, mine: _Record
) -> tuple[Identity | None, _Alike | None, _Record]:
    """Also the calls among which to record this one, unless it was decided before, and how."""
    own_key = mine.key
    with _lock:
        if (alike := run.attempt.notes.get((executor.ledger, name))) is None:
            alike = run.attempt.notes[executor.ledger, name] = _Alike(_records(executor, name))
        if own_key in alike.decided:
            if identity := alike.decided[own_key]:
                alike.claim(identity.key)
            return identity, None, mine
        earlier, sure = _match(executor, alike.unclaimed, run, mine)
        if earlier is not None:
            alike.claim(earlier.key)
            mine = mine._replace(key=earlier.key, id=earlier.id)
        identity = alike.decided[own_key] = Identity(mine.key, mine.id) if sure else None
    if earlier is not None and executor.knows(earlier.key):
        outcome = "it gets that call's answer" if sure else "it may be another call, and is refused"
        _log.warning(
            "call %r of `%s` is not made, since an earlier attempt of the step made call %r: %s",
            *(call.id, call.tool, earlier.id, outcome),
        )
    return identity, alike, mine


def _records(executor: CallExecutor, name: str) -> list[_Record]:
    records: list[_Record] = []
    while (stored := executor.peek(f"{name}-{len(records)}")) is not None:
        records.append(_Record(*stored))
    return records


def _match(
    executor: CallExecutor, records: list[_Record], run: Run, mine: _Record
) -> tuple[_Record | None, bool]:
    """The earlier call that this one may repeat, and whether the answer is certain."""
    resumed = run.attempt.runs - run.attempt.begun  # a new call in one of those is a fork's
    suspect = None
    for record in records:
        if record.number in resumed:
            continue
        in_place = mine.position is not None and record.position == mine.position
        as_given = record.given == mine.given
        if in_place and as_given:
            # A new id for a call that is not known to write may well be a request for fresh news.
            if record.id == mine.id or not executor.wrote_nothing(record.key):
                return record, True
        elif (in_place or as_given) and suspect is None:
            wrote = executor.knows(record.key) and not executor.wrote_nothing(record.key)
            suspect = record if wrote else None
    return suspect, suspect is None


def _given(request: ToolCallRequest, place: Place, messages_key: str) -> object:
    """All that can be seen of whom the run is for. What the model and the tools said may vary."""
    config, fields = request.runtime.config, _fields(request.state)
    earlier = place.messages[: place.index]
    return [
        [one.content for one in earlier if getattr(one, "type", "") in ("human", "system")],
        {name: value for name, value in fields.items() if name not in (messages_key, KEY)},
        request.runtime.context,
        {k: v for k, v in config.get("configurable", {}).items() if not k.startswith(_NOT_GIVEN)},
        config.get("metadata", {}).get("lc_agent_name"),
        [_closed_over(getattr(request.tool, kind, None)) for kind in ("func", "coroutine")],
    ]


def _fields(state: Any) -> Mapping[str, Any]:
    if dataclasses.is_dataclass(state):
        return {field.name: getattr(state, field.name, None) for field in dataclasses.fields(state)}
    return state if isinstance(state, Mapping) else getattr(state, "__dict__", {})


def _closed_over(function: Any) -> dict[str, object]:
    """The plain values of a tool that was made for one customer, as by `make_tools(name)`."""
    function = function and inspect.unwrap(function)
    try:
        values = inspect.getclosurevars(function).nonlocals
    except (TypeError, ValueError):
        return {}
    return {name: value for name, value in values.items() if isinstance(value, _SCALARS)}


def _plain(value: Any, depth: int = 0) -> object:
    """JSON that differs when the value does. An object with no text of its own is its address."""
    if isinstance(value, _SCALARS):
        return value
    if depth < _DEEPEST:
        if isinstance(value, Mapping):
            return {repr(key): _plain(item, depth + 1) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [_plain(item, depth + 1) for item in value]
        if dataclasses.is_dataclass(value):  # whose text may leave fields out
            return _plain(_fields(value), depth)
    own = getattr(value, "__dict__", {})
    return [repr(value), {str(k): v for k, v in own.items() if isinstance(v, _SCALARS)}]
