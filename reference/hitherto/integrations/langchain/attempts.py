"""Which attempt of the step around it an inner graph runs in, and at what position.

LangGraph numbers the graphs that a step runs, and goes on counting through the step's retries. No
public field tells an inner graph of those retries. But each attempt has a scratchpad of its own,
and the scratchpads of the inner graph's tasks refer to it.
"""

import inspect
import threading
from collections.abc import Hashable
from typing import Any, NamedTuple

from langchain_core.runnables import RunnableConfig
from langgraph.pregel import _retry
from lru import LRU

# Without this, all attempts would share one scratchpad, and so pass for one attempt.
_RENEWS_SCRATCHPAD = hasattr(_retry, "_reset_interrupt_counter")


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


# One table for all middleware, since a step may make new middleware for each agent that it runs.
_steps: "LRU[object, dict[object, Attempt]]" = LRU(4096)
_lock = threading.Lock()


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
    with _lock:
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
        return (outer.subgraph_counter, outer.interrupt_counter) if _RENEWS_SCRATCHPAD else None
    except (AttributeError, KeyError, TypeError):
        return None
