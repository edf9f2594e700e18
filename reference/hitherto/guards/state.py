"""A monitor's state, as immutable tuples, and the rules for merging records.

A step returns a new state or raises, so a refused event leaves nothing behind.
"""

from typing import Any, Final, TypeAlias

from immutables import Map

from hitherto.guards import demand, tables, windows
from hitherto.guards.errors import StampError
from hitherto.guards.lineage import INCARNATIONS, are_forked, are_strangers, is_out_of_reach
from hitherto.guards.plan import Cell, Plan, RecordLayout
from hitherto_spec.guards import syntax
from hitherto_spec.values import UNDEFINED, MaybeValue, equal

Record: TypeAlias = tuple[Any, ...]  # see RecordLayout
Known: TypeAlias = tuple[Any, ...]  # a record for each watched lifeline, then the sticky bits
Variables: TypeAlias = tuple[MaybeValue, ...]
State: TypeAlias = tuple[Known, int, str, Variables, tuple[bool, ...], bool, *tuple[Any, ...]]

KNOWN: Final = 0
COUNT: Final = 1
LABEL: Final = 2
VARIABLES: Final = 3
TRUTHS: Final = 4
SOUND: Final = 5  # whether every invariant holds
# Only if `Plan.has_cells`:
CELLS: Final = 6  # what each of `Plan.cells` holds
MEMOS: Final = 7  # the last inputs and result of each loop. It may always be emptied
TIME: Final = 8  # the time that the event was given, in seconds, or None if it needed none

_FORKED = "has gone back to an older save, or two copies of its monitor have had events"
_RESUME = "resume a lifeline with guards.restore(saved), from its latest save, or start a new run"


def blank_record(layout: RecordLayout, identity: str = "") -> Record:
    """The record of an unseen lifeline: `@A(f)` reads as false, and `@A.x` as undefined."""
    return (0, identity, *(False if isinstance(item, int) else UNDEFINED for item in layout.fields))


def blank_knowledge(plan: Plan) -> Known:
    return (*map(blank_record, plan.watched.values()), *[False] * len(plan.sticky))


def blank_cell(plan: Plan, cell: Cell) -> Any:
    if not isinstance(cell, syntax.Kept | syntax.Old):
        return UNDEFINED
    is_window = isinstance(cell, syntax.Kept) and plan.source.kept[cell.name].within is not None
    return windows.EMPTY if is_window else tables.EMPTY


def with_identity(state: State, layout: RecordLayout, identity: str) -> State:
    """`state`, with another identity in the record of its own lifeline."""
    known, slot = state[KNOWN], layout.slot
    record = (known[slot][0], identity, *known[slot][2:])
    return ((*known[:slot], record, *known[slot + 1 :]), *state[1:])


def with_count(state: State, layout: RecordLayout | None, count: int) -> State:
    """`state`, with another number for its latest event. `layout` is that of its own lifeline."""
    known = state[KNOWN]
    if layout is not None:
        slot = layout.slot
        known = (*known[:slot], (count, *known[slot][1:]), *known[slot + 1 :])
    return (known, count, *state[2:])


def first_numbered(state: State, layout: RecordLayout | None, count: int) -> State:
    """`with_count`, after a lifeline's first event. What that has kept gets the number too."""

    def moved(held: Any) -> Any:
        if isinstance(held, windows.Window):
            return windows.written_at(held, count)
        return tables.written_at(held, count) if isinstance(held, Map) else held

    if len(state) > CELLS:
        state = (*state[:CELLS], tuple(map(moved, state[CELLS])), (), state[TIME])
    return with_count(state, layout, count)


def outlook_of(held: Any) -> object:
    """A cell or a record's field, less what no verdict rests on: caches and event numbers."""
    if isinstance(held, windows.Window):
        writes = [(key, value, time) for key, value, _, time in windows.writes(held, adds=True)]
        return outlook_of(held.entries), writes
    return sorted(repr(entry[:2]) for entry in held.values()) if isinstance(held, Map) else held


def reconcile(held: Record, offered: Record, lifeline: str) -> Record:
    """The record to keep of another lifeline, when the numbers alone do not settle it."""
    if not held[0]:
        return offered
    if offered[0]:
        _check_origin(held, offered, lifeline)
        _check_history(held, offered, lifeline)
    return offered if offered[0] > held[0] else held


def check_own(held: Record, offered: Record, lifeline: str) -> None:
    if not offered[0]:
        return
    _check_origin(held, offered, lifeline)
    if offered[0] > held[0]:
        raise StampError(
            f"the stamp knows {lifeline} #{offered[0]}, but {lifeline} has had only "
            f"{held[0]} of its events",
            hint=_RESUME,
        )
    _check_history(held, offered, lifeline)


def reconcile_as_sent(layout: RecordLayout, held: Record, offered: Record, lifeline: str) -> Record:
    """`reconcile`, where a record that has been encoded holds only what is read of it.

    Of two copies it takes the offered one. Lifelines that talk then share one, and need not
    compare its tables again.
    """
    reconcile(*_comparable(layout, held, offered), lifeline)
    return offered if offered[0] >= held[0] else held


def check_own_as_sent(layout: RecordLayout, held: Record, offered: Record, lifeline: str) -> None:
    check_own(*_comparable(layout, held, offered), lifeline)


def _comparable(layout: RecordLayout, held: Record, offered: Record) -> tuple[Record, Record]:
    """Each with one field, in which they differ if they tell different things of one event."""
    agree = held[0] != offered[0] or all(
        _read_alike(held[place], offered[place], layout.read.get(item, demand.WHOLE))
        for item, place in layout.fields.items()
    )
    return (*held[:2], True), (*offered[:2], agree)


def _read_alike(one: Any, other: Any, paths: demand.Paths) -> bool:
    if one is other:
        return True
    if not isinstance(one, Map) and not isinstance(other, Map):
        return _alike(demand.narrowed(one, paths), demand.narrowed(other, paths))
    if type(one) is not type(other):
        return False
    for hashed in {*one, *other}:
        mine, theirs = one.get(hashed), other.get(hashed)
        if (inner := demand.under_key(paths, hashed)) and not (
            mine and theirs and _read_alike(mine[1], theirs[1], inner)
        ):
            return False
    return True


def check_sender(held: Record, offered: Record, lifeline: str) -> None:
    """A message's record of its own sender is news, so it is never dropped on a guess (M11)."""
    if offered[0] < held[0] and is_out_of_reach(offered[0], offered[1], held[1]):
        raise StampError(
            f"the stamp of {lifeline} #{offered[0]} is {INCARNATIONS} or more restores behind the "
            f"{lifeline} #{held[0]} already known: either it is that late, or {lifeline} {_FORKED}",
            hint=f"deliver a lifeline's messages in order, and once; {_RESUME}",
        )


def _alike(one: MaybeValue, other: MaybeValue) -> bool:
    """Python's own equality would take `true` for 1."""
    return one is other or equal(one, other)


def _check_origin(held: Record, offered: Record, lifeline: str) -> None:
    if offered[1] != held[1] and are_strangers(held[1], offered[1]):
        raise StampError(
            f"the stamp knows {lifeline} under another identity: two monitors have used that "
            "name in this run, as after a restart",
            hint=_RESUME,
        )


def _check_history(held: Record, offered: Record, lifeline: str) -> None:
    if offered[0] == held[0] and not all(map(_alike, offered, held)):
        raise StampError(
            f"the stamp tells of a different {lifeline} #{held[0]} than the one already known: "
            f"{lifeline} {_FORKED}",
            hint=_RESUME,
        )
    if offered[1] != held[1] and are_forked(held[0], held[1], offered[0], offered[1]):
        raise StampError(
            f"the stamp's {lifeline} #{offered[0]} is not on one history with the {lifeline} "
            f"#{held[0]} already known: {lifeline} {_FORKED}",
            hint=_RESUME,
        )
