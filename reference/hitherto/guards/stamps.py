"""What a message carries, and how a trace names it."""

from collections.abc import Container, Iterable, Iterator
from typing import Any

import msgspec

from hitherto.guards.lineage import are_strangers
from hitherto.guards.plan import Plan
from hitherto.guards.state import (
    COUNT,
    LABEL,
    TIME,
    VARIABLES,
    Known,
    State,
    blank_record,
    check_sender,
)
from hitherto_spec.values import copy_value


class Stamp(msgspec.Struct, frozen=True, gc=False):
    """What one event knows, as far as the guards can ask. Only monitors and `decode` make one."""

    run: str
    lifeline: str
    index: int
    _digest: str
    _known: Known

    def __repr__(self) -> str:
        return f"<Stamp of {self.lifeline!r} #{self.index} in run {self.run!r}>"

    def __hash__(self) -> int:
        return hash((self.run, self.lifeline, self.index))


def message_id(lifeline: str, index: int) -> str:
    return f"{lifeline}#{index}"


def checked_in_turn(plan: Plan, known: Known, stamps: Iterable[Stamp]) -> Iterator[Known]:
    """What the stamps know, for a step from `known`, which cannot tell who sent each."""
    latest = {name: known[layout.slot] for name, layout in plan.watched.items()}
    for stamp in stamps:
        yield stamp._known  # first, since the step's own refusals say more
        for name, layout in plan.watched.items():
            offered = stamp._known[layout.slot]
            if offered[0] > latest[name][0]:
                latest[name] = offered
            elif name == stamp.lifeline:
                check_sender(latest[name], offered, name)


def without_records(plan: Plan, stamp: Stamp, lifelines: Container[str], identity: str) -> Stamp:
    """`stamp`, less what it says of the monitors with these names and this identity."""
    known = list(stamp._known)
    for name, layout in plan.watched.items():
        if name in lifelines and not are_strangers(known[layout.slot][1], identity):
            known[layout.slot] = blank_record(layout)
    index = 0 if stamp.lifeline in lifelines else stamp.index
    return Stamp(stamp.run, stamp.lifeline, index, stamp._digest, tuple(known))


def seen_by_both(plan: Plan, stamp: Stamp, other: Stamp) -> Stamp:
    """`stamp`, with only those sticky bits that `other` has too."""
    known, first = list(stamp._known), len(plan.watched)
    for place in range(first, first + len(plan.sticky)):
        known[place] = known[place] and other._known[place]
    return Stamp(stamp.run, stamp.lifeline, stamp.index, stamp._digest, tuple(known))


def trace_line(
    plan: Plan,
    run: str,
    lifeline: str,
    state: State,
    names: Iterable[str],
    stamps: Iterable[Stamp],
) -> dict[str, Any]:
    """Of the event that set `names`, received `stamps`, and led to `state`."""
    slots = plan.variables
    received = [message_id(one.lifeline, one.index) for one in stamps if one.index]
    line = {
        "run": run,
        "lifeline": lifeline,
        "event": state[LABEL],
        "recv": received[0] if len(received) == 1 else received,
        "set": {n: copy_value(state[VARIABLES][slots[n]]) for n in names if n in slots},
        "send": message_id(lifeline, state[COUNT]),  # any event's stamp may go out
    }
    line = {key: value for key, value in line.items() if value}
    if plan.has_cells and state[TIME] is not None:
        line["time"] = state[TIME]
    return line
