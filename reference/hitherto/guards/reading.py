"""Looking into a state: a term's value at its latest event, and what its kept names hold."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from immutables import Map

from hitherto.guards import windows
from hitherto.guards.compiled import Compiled
from hitherto.guards.compiler import compile_reading
from hitherto.guards.state import CELLS, State
from hitherto.guards.tables import Entries
from hitherto_spec.guards import syntax
from hitherto_spec.guards.placement import table_in
from hitherto_spec.guards.syntax import Node
from hitherto_spec.values import UNDEFINED, MaybeValue, Number, Table, Value, spell


class Held(NamedTuple):
    """One entry of a kept name, as G52 counts them."""

    key: Value  # null for a single value
    value: MaybeValue  # with both `+=` and `within`, one addition
    event: int  # the number of the lifeline's latest event that changed it
    time: Number | None  # `now()` there, if the name has `within`


def value_at(
    compiled: Compiled,
    lifeline: str,
    state: State,
    node: Node,
    bound: Mapping[str, MaybeValue] | None = None,
) -> Any:
    """A value, UNDEFINED, a `Table`, or a formula's truth. It is the state's own: do not change it.

    `node` is any piece of what the lifeline evaluates, or is made of such pieces. `bound` has the
    loop variables that it uses.
    """
    plan, names = compiled.plan, tuple(bound or ())
    key = plan.role(lifeline), node, names
    if key not in compiled.readings:
        compiled.readings[key] = compile_reading(plan, *key)
    read: Callable[..., Any] = compiled.readings[key]
    value = read(state, *(bound or {}).values())
    if isinstance(value, Map) and (keep := table_in(node, plan.source.kept)):
        return Table(value, 0 if keep.adds else UNDEFINED)
    return value


def kept_at(compiled: Compiled, lifeline: str, state: State) -> dict[str, list[Held]]:
    """The entries of each name that the lifeline keeps, oldest first."""
    cells = compiled.program(lifeline).cells
    return {
        keep.name: held_in(keep, state[CELLS][cells[syntax.Kept(keep.name)]])
        for keep in compiled.plan.kept_on(compiled.plan.role(lifeline))
    }


def entries_at(
    compiled: Compiled, lifeline: str, state: State, term: syntax.Kept | syntax.Old
) -> Entries:
    """What a name of the lifeline's own holds, by `key_of` each key. It is the state's own."""
    cell = state[CELLS][compiled.program(lifeline).cells[term]]
    return cell.entries if isinstance(cell, windows.Window) else cell


def held_in(keep: syntax.Keep, cell: Any) -> list[Held]:
    if isinstance(cell, windows.Window):
        return [Held(*write) for write in windows.writes(cell, keep.adds)]
    held = [Held(entry[0], entry[1], entry[2], None) for entry in cell.values()]
    return sorted(held, key=lambda one: (one.event, spell(one.key)))
