"""The code of a kept name's `keep` and `drop` lines (spec/guards.md, G49 to G52)."""

from collections.abc import Callable

from hitherto.guards import tables, windows
from hitherto.guards.expressions import Block
from hitherto_spec import limits
from hitherto_spec.guards import syntax
from hitherto_spec.guards.syntax import Keep, Write


def write_lines(block: Block, keep: Keep, cell: str, new_memo: Callable[[], str]) -> None:
    """Takes `cell` from what it was at the event before to what it is at this one."""
    code = block.code
    if keep.within is not None:
        aged, seconds = code.helper("aged", windows.aged), code.constant(keep.within)
        block.add(
            f"if now > {cell}.due:", f"    {cell} = {aged}({cell}, now, {seconds}, {keep.adds})"
        )
    for write in keep.writes:
        is_closed = not syntax.free_names(write.when)
        with block.provided(block.name(write.when) if is_closed else "True"):
            if write.loops:
                _write_looped(block, keep, write, cell, new_memo)
            else:
                for key, value in block.written(keep, write):
                    block.add(_change(block, keep, write, cell, key, value))
    if keep.is_table or keep.within is not None:
        size = f"len({cell})" if keep.within is None else f"{cell}.living"
        error = f"{code.helper('too_large', tables.too_large)}({code.constant(keep.name)})"
        block.add(
            f"if {size} > {code.helper('limits', limits)}.KEPT_ENTRIES:", f"    raise {error}"
        )


def _write_looped(
    block: Block, keep: Keep, write: Write, cell: str, new_memo: Callable[[], str]
) -> None:
    generator, inputs = block.writes(keep, write)
    code, names = block.code, [block.name(one) for one in inputs]
    function, own = code.beside()
    gather = "list" if keep.adds else code.helper("last_writes", tables.last_writes)
    own.add(0, f"def {function}(*inputs):", f"    return {gather}({generator}(*inputs))")
    writes = block.call(function, names)
    loop = (
        f"for key, value in {writes}:",
        f"    {_change(block, keep, write, cell, 'key', 'value')}",
    )
    if keep.adds or keep.within is not None:  # each event's writes count anew
        block.add(*loop)
        return
    # The same writes change nothing in the table that they left.
    memo = new_memo()
    with block.provided(f"{memo} is None or {memo}[0] is not {writes} or {memo}[1] is not {cell}"):
        block.add(*loop, f"{memo} = {writes}, {cell}")


def _change(block: Block, keep: Keep, write: Write, cell: str, key: str, value: str) -> str:
    module, prefix = (tables, "table") if keep.within is None else (windows, "window")
    if write.value is None:
        return f"{cell} = {block.code.helper(f'{prefix}_dropped', module.dropped)}({cell}, {key})"
    verb = "added" if keep.adds else "assigned"
    function = block.code.helper(f"{prefix}_{verb}", getattr(module, verb))
    event = "count + 1" if keep.within is None else "count + 1, now"
    return f"{cell} = {function}({cell}, {key}, {value}, {event})"
