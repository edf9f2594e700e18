"""The compiled monitors, run over a trace.

First a topological sort, by depth-first search on a stack of its own, since a causal chain may be
a million events long. An event that is met while it is still open closes a cycle.

Then one pass in that order. A stamp is kept until its last receive, and a lifeline's state until
its last event. Events with the same truths share one row of bytes.
"""

from array import array
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from hitherto.guards.compiled import Compiled
from hitherto.guards.state import KNOWN, SOUND, TRUTHS, Known
from hitherto_checker.checking.trace import (
    NONE,
    PROGRESS_STEP,
    Progress,
    Senders,
    Trace,
    senders_of,
)
from hitherto_spec.errors import GuardError, TraceError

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


def sequential_order(trace: Trace) -> Order:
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


IDENTITY = "recorded"


@dataclass(frozen=True)
class Evaluation:
    compiled: Compiled
    trace: Trace
    order: Order
    truths: list[bytes]  # for each event, a byte for each part of its lifeline's program
    unsound: list[int]  # the events at which some invariant fails

    def truth(self, part: int, event: int) -> bool:
        program = self.compiled.program(self.trace.lanes[event].lifeline)
        return bool(self.truths[event][program.slots[part]])

    def verdicts(self, event: int) -> dict[str, bool]:
        program = self.compiled.program(self.trace.lanes[event].lifeline)
        return {name: bool(self.truths[event][slot]) for name, slot in program.verdicts.items()}


def evaluate(compiled: Compiled, trace: Trace, order: Order, progress: Progress) -> Evaluation:
    size, lanes, labels, senders = len(trace), trace.lanes, trace.labels, order.senders
    awaited = _receives_of_each(senders)  # how many are still to come
    stamps: list[Known] = [()] * size
    truths, distinct, unsound = [b""] * size, dict[bytes, bytes](), []
    held, unpack = trace.held, trace.unpack
    # The loop is a large part of a check's time, so what it needs of a lane is listed by number.
    programs = {name: compiled.program(name) for name in trace.vocabulary.lifelines}
    starts = {name: compiled.start(name, IDENTITY) for name in programs}
    steps = [programs[lane.lifeline].step for lane in trace.distinct_lanes]
    is_timed = [programs[lane.lifeline].timed for lane in trace.distinct_lanes]
    states = [starts[lane.lifeline] for lane in trace.distinct_lanes]
    incoming: Sequence[Known]
    for done in range(0, size, PROGRESS_STEP):
        progress("checking", done, size)
        for event in order.events[done : done + PROGRESS_STEP]:
            lane = lanes[event]
            number = lane.number
            if (received := senders[event]) is None:
                incoming = ()
            elif isinstance(received, int):
                incoming = (stamps[received],)
                awaited[received] = left = awaited[received] - 1
                if not left:
                    stamps[received] = ()
            else:
                incoming = [stamps[sender] for sender in received]
                for sender in received:
                    awaited[sender] -= 1
                    if not awaited[sender]:
                        stamps[sender] = ()
            try:
                if is_timed[number]:
                    values, time = trace.unpack_timed(event)
                    state = steps[number](states[number], values, labels[event], incoming, time)
                else:
                    one = held[event]
                    values = one if one is None or isinstance(one, dict) else unpack(event)[0]
                    state = steps[number](states[number], values, labels[event], incoming)
            except GuardError as error:
                raise trace.error(event, error.message, error.hint) from None
            states[number] = starts[lane.lifeline] if event == lane.last else state
            if awaited[event]:
                stamps[event] = state[KNOWN]
            if now := state[TRUTHS]:
                row = bytes(now)
                truths[event] = distinct.setdefault(row, row)
            if not state[SOUND]:
                unsound.append(event)
    return Evaluation(compiled, trace, order, truths, sorted(unsound))


def _receives_of_each(senders: Sequence[Senders]) -> list[int]:
    counts = [0] * len(senders)
    for received in senders:
        if received is None:
            continue
        if isinstance(received, int):
            counts[received] += 1
        else:
            for sender in received:
                counts[sender] += 1
    return counts
