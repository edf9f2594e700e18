"""The compiled monitors, run over a trace.

One pass in causal order. A stamp is kept until its last receive, and a lifeline's state until its
last event. Events with the same truths share one row of bytes.
"""

from array import array
from dataclasses import dataclass

from hitherto.guards.compiled import Compiled
from hitherto.guards.compiler import Step
from hitherto.guards.state import Known, State
from hitherto_checker.checking.order import Order
from hitherto_checker.checking.trace import PROGRESS_MASK, Lane, Progress, Trace, senders_of
from hitherto_spec.errors import GuardError

_IDENTITY = "recorded"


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
    awaited = array("I", bytes(4 * size))  # how many receives of each event's stamp are to come
    for received in senders:
        if received is not None:
            for sender in senders_of(received):
                awaited[sender] += 1
    stamps: list[Known] = [()] * size
    truths, distinct, unsound = [b""] * size, dict[bytes, bytes](), []
    live: dict[Lane, tuple[Step, State]] = {}
    for done, event in enumerate(order.events):
        lane = lanes[event]
        if lane in live:
            step, state = live[lane]
        else:
            step = compiled.program(lane.lifeline).step
            state = compiled.start(lane.lifeline, _IDENTITY)
        incoming = []
        if (received := senders[event]) is not None:
            for sender in (received,) if isinstance(received, int) else received:
                incoming.append(stamps[sender])
                awaited[sender] -= 1
                if not awaited[sender]:
                    stamps[sender] = ()
        try:
            state = step(state, trace.unpack(event)[0], labels[event], incoming)
        except GuardError as error:
            raise trace.error(event, error.message, error.hint) from None
        known, _, _, _, parts, sound = state
        if event == lane.last:
            live.pop(lane, None)
        else:
            live[lane] = step, state
        if awaited[event]:
            stamps[event] = known
        row = bytes(parts)
        truths[event] = distinct.setdefault(row, row)
        if not sound:
            unsound.append(event)
        if not done & PROGRESS_MASK:
            progress("checking", done, size)
    return Evaluation(compiled, trace, order, truths, sorted(unsound))
