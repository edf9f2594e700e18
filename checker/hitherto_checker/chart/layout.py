"""Which row each event is drawn in."""

from hitherto_checker.chart import limits
from hitherto_checker.checking.evaluation import Evaluation
from hitherto_checker.checking.trace import NONE, senders_of


def rows_by_run(evaluation: Evaluation) -> dict[str, list[int]]:
    """Each run's events, every one after its causes. A file that has them so keeps its order."""
    trace = evaluation.trace
    limits.refuse_over(limits.RUNS, trace.runs, "runs")
    runs: dict[str, list[int]] = {}
    shuffled = set()
    for event, lane in enumerate(trace.lanes):
        runs.setdefault(lane.run, []).append(event)
        if any(sender > event for sender in senders_of(trace.senders[event])):
            shuffled.add(lane.run)
    limits.refuse_over(limits.EVENTS_IN_A_RUN, max(map(len, runs.values())), "events in one run")
    if shuffled:
        depths = _depths(evaluation)
        for run in shuffled:
            runs[run].sort(key=depths.__getitem__)
    return runs


def _depths(evaluation: Evaluation) -> list[int]:
    """Lamport clocks. Sorting by them interleaves the lifelines, which keeps messages short."""
    trace = evaluation.trace
    depths = [0] * len(trace)
    for event in evaluation.order.events:
        causes = (trace.previous[event], *senders_of(trace.senders[event]))
        depths[event] = 1 + max((depths[cause] for cause in causes if cause != NONE), default=0)
    # An event that receives nothing can wait until just before its first effect.
    deadlines: dict[int, int] = {}
    for event in reversed(evaluation.order.events):
        senders = senders_of(trace.senders[event])
        if not senders:
            depths[event] = deadlines.get(event, depths[event])
        for cause in (trace.previous[event], *senders):
            deadlines[cause] = min(deadlines.get(cause, len(trace)), depths[event] - 1)
    return depths
