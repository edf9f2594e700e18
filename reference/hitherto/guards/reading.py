"""Looking into a state: a term's value at its latest event, and what its kept names hold."""

from collections.abc import Callable, Mapping
from typing import Any

from immutables import Map

from hitherto.guards import windows
from hitherto.guards.compiled import Compiled
from hitherto.guards.compiler import compile_reading
from hitherto.guards.state import CELLS, State
from hitherto.guards.tables import Entries
from hitherto_spec.guards import syntax
from hitherto_spec.guards.placement import table_in
from hitherto_spec.guards.syntax import Node
from hitherto_spec.values import UNDEFINED, MaybeValue, Table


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


def entries_at(
    compiled: Compiled, lifeline: str, state: State, term: syntax.Kept | syntax.Old
) -> Entries:
    """What a name of the lifeline's own holds, by `key_of` each key. It is the state's own."""
    cell = state[CELLS][compiled.program(lifeline).cells[term]]
    return cell.entries if isinstance(cell, windows.Window) else cell
