"""Whether a call was already made, by an earlier attempt of the step around its graph."""

import dataclasses
import functools
import inspect
import logging
import threading
from collections.abc import Mapping
from typing import Any, NamedTuple

from langgraph.prebuilt.tool_node import ToolCallRequest

from hitherto.conversation.messages import Call
from hitherto.integrations._agents.keeping import KEY
from hitherto.integrations._agents.settling import Settler, key_of
from hitherto.integrations.langchain import attempts
from hitherto.integrations.langchain.attempts import Run
from hitherto.integrations.langchain.places import Place
from hitherto.settlement.embedding import (
    IODriver,
)

_DEEPEST = 6
_SCALARS = (str, int, float, bool, type(None))
_NOT_GIVEN = ("__", "checkpoint_", "run_id", "langgraph_")  # these are the framework's own

_log = logging.getLogger("hitherto")
_lock = threading.Lock()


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
    settler: Settler,
    request: ToolCallRequest,
    place: Place,
    slot: int,
    messages_key: str,
    driver: IODriver,
) -> Identity | None:
    """The call's own identity, or an earlier attempt's. None if it cannot be told which."""
    call = place.call
    own = Identity(place.key(slot, call), call.id)
    run = attempts.observe(request.runtime.config)
    if run is None or settler.only_reads(call.tool):
        return own
    name = key_of("langchain retry", run.step, place.point(slot))
    given = key_of(_plain(_given(request, place, messages_key)))
    mine = _Record(own.key, *own, run.number, run.position, given)
    identity, alike, mine = await settler.aside(
        driver, functools.partial(_decide, settler, run, name, call, mine)
    )
    if identity is not None and alike is not None:
        number = alike.count
        while await settler.first(f"{name}-{number}", list(mine), driver) != list(mine):
            number += 1
        alike.count = number + 1
    return identity


def _decide(
    settler: Settler, run: Run, name: str, call: Call, mine: _Record
) -> tuple[Identity | None, _Alike | None, _Record]:
    """Also the calls among which to record this one, unless it was decided before, and how."""
    own_key = mine.key
    with _lock:
        if (alike := run.attempt.notes.get((settler.ledger, name))) is None:
            alike = run.attempt.notes[settler.ledger, name] = _Alike(_records(settler, name))
        if own_key in alike.decided:
            if identity := alike.decided[own_key]:
                alike.claim(identity.key)
            return identity, None, mine
        earlier, sure = _match(settler, alike.unclaimed, run, mine)
        if earlier is not None:
            alike.claim(earlier.key)
            mine = mine._replace(key=earlier.key, id=earlier.id)
        identity = alike.decided[own_key] = Identity(mine.key, mine.id) if sure else None
    if earlier is not None and settler.knows(earlier.key):
        outcome = "it gets that call's answer" if sure else "it may be another call, and is refused"
        _log.warning(
            "call %r of `%s` is not made, since an earlier attempt of the step made call %r: %s",
            *(call.id, call.tool, earlier.id, outcome),
        )
    return identity, alike, mine


def _records(settler: Settler, name: str) -> list[_Record]:
    records: list[_Record] = []
    while (stored := settler.peek(f"{name}-{len(records)}")) is not None:
        records.append(_Record(*stored))
    return records


def _match(
    settler: Settler, records: list[_Record], run: Run, mine: _Record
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
            if record.id == mine.id or not settler.wrote_nothing(record.key):
                return record, True
        elif (in_place or as_given) and suspect is None:
            wrote = settler.knows(record.key) and not settler.wrote_nothing(record.key)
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
