"""The monitor's state at any event of an evaluated trace, worked out again when it is asked for.

To store every state would hold every version of every table. A replay instead starts from the
nearest checkpoint, and leaves new ones at halving distances from its goal. So one question leaves
a few, and many questions together cost little more than one pass.
"""

from array import array
from bisect import bisect_right
from collections import OrderedDict

from immutables import Map

from hitherto.guards.state import KNOWN, State
from hitherto_checker.checking.evaluation import IDENTITY, Evaluation
from hitherto_checker.checking.trace import NONE, senders_of

_CLOSEST = 32  # events between two checkpoints
_RECENT = 1024  # states that are at hand


class Replay:
    def __init__(self, evaluation: Evaluation) -> None:
        self._evaluation = evaluation
        trace, (events, senders) = evaluation.trace, evaluation.order
        self._places = array("I", bytes(4 * len(trace)))  # in the causal order
        self._last_uses = array("I", self._places)  # the last place that needs an event's state
        for place, event in enumerate(events):
            self._places[event] = place
            for cause in (trace.previous[event], *senders_of(senders[event])):
                if cause != NONE:
                    self._last_uses[cause] = place
        self._starts = [0]
        self._checkpoints: dict[int, Map[int, State]] = {0: Map()}  # the states still needed
        self._recent: OrderedDict[int, State] = OrderedDict()

    def state(self, event: int) -> State:
        if event not in self._recent:
            self._replay(self._places[event])
        self._recent.move_to_end(event)
        return self._recent[event]

    def _replay(self, goal: int) -> None:
        nearest = bisect_right(self._starts, goal)
        start = self._starts[nearest - 1]
        held = self._checkpoints[start]
        for place in range(start, goal + 1):
            if place - start >= max(_CLOSEST, goal - place):
                self._starts.insert(nearest, start := place)
                self._checkpoints[place] = held
                nearest += 1
            held = self._step(place, held)

    def _step(self, place: int, held: "Map[int, State]") -> "Map[int, State]":
        compiled, trace, order = (
            self._evaluation.compiled,
            self._evaluation.trace,
            self._evaluation.order,
        )
        event = order.events[place]
        lifeline, previous = trace.lanes[event].lifeline, trace.previous[event]
        program, senders = compiled.program(lifeline), senders_of(order.senders[event])
        state = compiled.start(lifeline, IDENTITY) if previous == NONE else held[previous]
        values, time = trace.unpack_timed(event) if program.timed else trace.unpack(event)
        incoming = [held[sender][KNOWN] for sender in senders]
        state = program.step(state, values, trace.labels[event], incoming, *[time] * program.timed)
        for cause in {previous, *senders} - {NONE}:
            if self._last_uses[cause] == place:
                held = held.delete(cause)
        self._recent[event] = state
        if len(self._recent) > _RECENT:
            self._recent.popitem(last=False)
        return held.set(event, state) if self._last_uses[event] else held
