"""A run as a causal order over its events (spec/traces.md), for the oracle."""

from collections.abc import Container, Iterable, Iterator, Mapping
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter

import msgspec

from hitherto_spec.errors import BadValue, TraceError
from hitherto_spec.events import MISSHAPEN, Event
from hitherto_spec.values import Number, Value, copy_value, exact, read_time


@dataclass(frozen=True)
class Moment:
    """An event in its run. Events are named by their positions in the trace."""

    lifeline: str
    label: str
    variables: Mapping[str, Value]
    history: tuple[int, ...]  # its lifeline's events in order, up to and including itself
    past: frozenset[int]  # its causal past, including itself
    time: object = None  # as the trace gives it. `clocks` reads it


def moments(trace: Iterable[Mapping[str, object]]) -> list[Moment]:
    events = [_event(line, position) for position, line in enumerate(trace)]
    causes: dict[int, list[int]] = {position: [] for position in range(len(events))}
    for sender, receiver in _messages(events):
        causes[receiver].append(sender)
    histories: list[tuple[int, ...]] = []
    latest: dict[tuple[str, str], tuple[int, ...]] = {}
    for position, event in enumerate(events):
        earlier = latest.get((_run(event), event.lifeline), ())
        causes[position] += earlier[-1:]
        histories.append((*earlier, position))
        latest[_run(event), event.lifeline] = histories[position]
    pasts: dict[int, frozenset[int]] = {}
    try:
        for position in TopologicalSorter(causes).static_order():
            pasts[position] = frozenset([position]).union(*(pasts[e] for e in causes[position]))
    except CycleError as error:
        raise TraceError("the events form a causal cycle", line=min(error.args[1]) + 1) from None
    return [
        Moment(
            event.lifeline,
            event.event or "",
            {name: value for e in history for name, value in (events[e].set or {}).items()},
            history,
            pasts[position],
            event.time,
        )
        for position, (event, history) in enumerate(zip(events, histories, strict=True))
    ]


def clocks(run: list[Moment], timed: Container[str | None]) -> dict[int, Number]:
    """The time of each event of the `timed` lifelines, where None stands for all (G53, G54)."""
    times: dict[int, Number] = {}
    for position, moment in enumerate(run):
        if None in timed or moment.lifeline in timed:
            try:
                given = read_time(moment.time)
            except BadValue as error:
                raise TraceError._from(error, line=position + 1) from None
            times[position] = max([given, *(times[d] for d in moment.history[-2:-1])], key=exact)
    return times


def _run(event: Event) -> str:
    return "" if event.run is None else str(event.run)


def _event(line: Mapping[str, object], position: int) -> Event:
    try:
        event = msgspec.convert(line, Event)
        event.set = {name: copy_value(value) for name, value in (event.set or {}).items()}
    except (*MISSHAPEN, BadValue) as error:
        raise TraceError(str(error).partition("\n")[0], line=position + 1) from None
    return event


def _messages(events: list[Event]) -> Iterator[tuple[int, int]]:
    senders: dict[tuple[str, str], int] = {}
    for position, event in enumerate(events):
        key = (_run(event), str(event.send))
        if event.send is not None and senders.setdefault(key, position) != position:
            raise TraceError(f"message `{event.send}` is sent twice", line=position + 1)
    for position, event in enumerate(events):
        for message in event.received():
            if (_run(event), message) not in senders:
                raise TraceError(f"message `{message}` is never sent", line=position + 1)
            yield senders[_run(event), message], position
