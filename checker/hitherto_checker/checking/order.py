"""The order in which to evaluate events, and what each one receives.

A topological sort, by depth-first search on a stack of its own, since a causal chain may be a
million events long. An event that is met while it is still open closes a cycle.
"""

from array import array
from collections.abc import Sequence
from typing import NamedTuple

from hitherto_checker.checking.trace import NONE, Senders, Trace, senders_of
from hitherto_spec.errors import TraceError

_OPEN, _DONE = 1, 2
_LONGEST_CYCLE_SHOWN = 4


class Order(NamedTuple):
    events: Sequence[int]  # each after its causes
    senders: Sequence[Senders]


def causal_order(trace: Trace) -> Order:
    if trace.in_causal_order:
        return Order(range(len(trace)), trace.senders)
    marks = bytearray(len(trace) + 1)
    marks[NONE] = _DONE
    previous, senders = trace.previous, trace.senders
    events, path = array("I"), array("I")
    unread: dict[int, int] = {}  # how many senders of a join are still to be looked at
    for start in range(len(trace)):
        if marks[start]:
            continue
        path.append(start)
        while path:
            event = path[-1]
            cause = previous[event]
            if marks[cause] == _DONE and (received := senders[event]) is not None:
                if isinstance(received, int):
                    cause = received
                else:
                    left = unread.pop(event, len(received))
                    while left and marks[cause := received[left - 1]] == _DONE:
                        left -= 1
                    if left:
                        unread[event] = left
            if marks[cause] == _DONE:
                marks[event] = _DONE
                events.append(path.pop())
                continue
            marks[event] = _OPEN
            if marks[cause] == _OPEN:
                raise _cycle(trace, path[path.index(cause) :])
            path.append(cause)
    return Order(events, senders)


def log_order(trace: Trace) -> Order:
    """Each run as one sequential log: every event knows all that stands before it."""
    last: dict[str, int] = {}
    senders: list[Senders] = []
    for event, lane in enumerate(trace.lanes):
        senders.append(last.get(lane.run))
        last[lane.run] = event
    return Order(range(len(trace)), senders)


def _cycle(trace: Trace, path: Sequence[int]) -> TraceError:
    """Each event of `path` waits for the next, and the last for the first."""
    hops = [
        (event, cause)
        for event, cause in zip(path, [*path[1:], path[0]], strict=True)
        if cause != trace.previous[event] and cause in senders_of(trace.senders[event])
    ]
    story = "; ".join(
        f"{trace.name(event)} ({trace.place(event)}) receives from {trace.name(cause)}"
        for event, cause in hops[:_LONGEST_CYCLE_SHOWN]
    )
    more = "; and so on" * (len(hops) > _LONGEST_CYCLE_SHOWN)
    hint = "each lifeline's lines must be in order, and no message arrives before it is sent"
    return trace.error(hops[0][0], f"the messages form a causal cycle: {story}{more}", hint)
