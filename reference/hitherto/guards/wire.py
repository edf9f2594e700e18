"""Stamps and saved monitors as text, and back (spec/monitor.md, Formats)."""

from collections.abc import Iterable
from typing import Annotated, Any, TypeVar

import msgspec

from hitherto.guards import cells, demand, envelope, lineage
from hitherto.guards.cells import boxed, unboxed
from hitherto.guards.compiled import Compiled
from hitherto.guards.envelope import SAVED, STAMP, Format
from hitherto.guards.errors import StampError
from hitherto.guards.plan import Item, Plan, RecordLayout
from hitherto.guards.stamps import Stamp
from hitherto.guards.state import CELLS, Known, Record, State, blank_record
from hitherto_spec import limits
from hitherto_spec.errors import BadValue
from hitherto_spec.guards import syntax
from hitherto_spec.guards.printer import show_term
from hitherto_spec.values import spell

_Data = TypeVar("_Data")
_Count = Annotated[int, msgspec.Meta(ge=0, lt=2**63 - 1)]

# What a wrong shape raises on its way through the readers below.
_MISSHAPEN = (ValueError, TypeError, msgspec.ValidationError, BadValue)


class _StampData(msgspec.Struct, array_like=True, forbid_unknown_fields=True):
    digest: str
    run: str
    lifeline: str
    index: _Count
    records: list[list[Any]]
    sticky: str


class _SavedData(_StampData):
    label: str
    variables: list[Any]
    truths: str


class _SavedWithCells(_SavedData):
    cells: list[Any]


def other_guards(format_: Format) -> StampError:
    return StampError(
        f"the {format_.noun} was made with other guards",
        hint="all monitors of a run need the same guards; only comments and layout may differ",
    )


def unnamed_run() -> StampError:
    return StampError(
        "a stamp of an unnamed run cannot be encoded: any other unnamed run would accept it",
        hint='give each run a name of its own: guards.monitor(lifeline, run="pr-17")',
    )


def encode(
    plan: Plan,
    stamp: Stamp,
    key: bytes | None,
    most: int = limits.STAMP_BYTES,
    *,
    encrypted: bool = False,
) -> str:
    if stamp._digest != plan.digest:
        raise other_guards(STAMP)
    text = envelope.seal(STAMP, _stamp_data(plan, stamp), key, encrypted=encrypted)
    if len(text) > most:
        raise _oversized(_how_to_shrink(plan, stamp))
    return text


def decode(plan: Plan, text: str, key: bytes | None, most: int = limits.STAMP_BYTES) -> Stamp:
    if len(text) > most:
        raise _oversized("")
    try:
        return _stamp(plan, _open(plan, STAMP, text, key, _StampData))
    except _MISSHAPEN:
        raise envelope.damaged(STAMP) from None


def save(plan: Plan, stamp: Stamp, state: State) -> str:
    label, variables, truths = state[2:5]
    rest: list[object] = [label, [boxed(value) for value in variables], _bits(truths)]
    if plan.has_cells:
        held = zip(plan.cells(plan.role(stamp.lifeline)), state[CELLS], strict=True)
        rest.append([cells.saved(plan, *pair) for pair in held])
    return envelope.seal(SAVED, _stamp_data(plan, stamp) + rest)


def restore(compiled: Compiled, text: str) -> tuple[Stamp, State]:
    plan = compiled.plan
    try:
        data = _open(plan, SAVED, text, None, _SavedWithCells if plan.has_cells else _SavedData)
        stamp, program = _stamp(plan, data), compiled.program(data.lifeline)
        variables = tuple(
            unboxed(box) for box, _ in zip(data.variables, plan.variables, strict=True)
        )
        truths = _truths(data.truths, len(program.slots))
        more: tuple[Any, ...] = ()
        if isinstance(data, _SavedWithCells):
            held = zip(program.cells, data.cells, strict=True)
            more = tuple(cells.restored(plan, *pair) for pair in held), (), None
    except _MISSHAPEN:
        raise envelope.damaged(SAVED) from None
    sound = all(truths[slot] for slot in program.invariants.values())
    return stamp, (stamp._known, data.index, data.label, variables, truths, sound, *more)


def _how_to_shrink(plan: Plan, stamp: Stamp) -> str:
    sizes = {
        (lifeline, item.name): len(
            spell(_box(plan, layout, item, stamp._known[layout.slot][place]))
        )
        for lifeline, layout in plan.watched.items()
        for item, place in layout.fields.items()
        if isinstance(item, syntax.Kept) and plan.source.kept[item.name].is_table
    }
    if sum(sizes.values()) < limits.STAMP_BYTES // 4:
        return "test a long value where it lives: `@A(x == y)` sends one bit, `@A.x` all"
    lifeline, name = max(sizes, key=sizes.__getitem__)
    return (
        f"`{show_term(syntax.RemoteKept(lifeline, name))}` sends the table in every stamp: "
        f"keep `{name}` at the lifeline that reads it, or give it a `within`"
    )


def _oversized(hint: str) -> StampError:
    message = f"the stamp is larger than the limit of 64 KB ({limits.STAMP_BYTES:,} bytes)"
    return StampError(message, hint=hint)


def _open(plan: Plan, format_: Format, text: str, key: bytes | None, shape: type[_Data]) -> _Data:
    data = envelope.unseal(format_, text, key)
    if isinstance(data, list) and data[:1] != [plan.digest]:
        raise other_guards(format_)
    return msgspec.convert(data, shape)


def _stamp_data(plan: Plan, stamp: Stamp) -> list[object]:
    known = stamp._known
    records = [_record_data(plan, layout, known[layout.slot]) for layout in plan.watched.values()]
    sticky = _bits(known[len(records) :])
    return [plan.digest, stamp.run, stamp.lifeline, stamp.index, records, sticky]


def _stamp(plan: Plan, data: _StampData) -> Stamp:
    records = [
        _record(plan, *pair) for pair in zip(plan.watched.values(), data.records, strict=True)
    ]
    known: Known = (*records, *_truths(data.sticky, len(plan.sticky)))
    return Stamp(data.run, data.lifeline, data.index, plan.digest, known)


def _record_data(plan: Plan, layout: RecordLayout, record: Record) -> list[object]:
    if not record[0]:
        return list(record[:2])
    fields = layout.fields.items()
    bits = _bits(record[place] for item, place in fields if isinstance(item, int))
    if layout.read:
        boxes = [_box(plan, layout, i, record[at]) for i, at in fields if not isinstance(i, int)]
    else:
        boxes = [boxed(record[place]) for item, place in fields if not isinstance(item, int)]
    return [*record[:2], bits, *boxes]


def _box(plan: Plan, layout: RecordLayout, item: Item, held: Any) -> list[object]:
    paths = layout.read.get(item, demand.WHOLE)
    if isinstance(item, syntax.Kept):
        return cells.sent(plan.source.kept[item.name], held, paths)
    return boxed(demand.narrowed(held, paths))


def _record(plan: Plan, layout: RecordLayout, data: list[Any]) -> Record:
    count, identity = msgspec.convert(data[:2], tuple[_Count, str])
    if "." in identity and not lineage.is_identity(identity):
        raise ValueError("wrong identity")
    if not count:
        return blank_record(layout, identity)
    bits, *boxes = data[2:]
    truths = iter(_truths(bits, sum(isinstance(item, int) for item in layout.fields)))
    if len(bits) + len(boxes) != len(layout.fields):
        raise ValueError("wrong number of values")
    values = iter(boxes)
    record: list[Any] = [count, identity]
    for item in layout.fields:
        if isinstance(item, int):
            record.append(next(truths))
        elif type(item) is syntax.Kept:
            record.append(cells.received(plan.source.kept[item.name], next(values)))
        else:
            record.append(unboxed(next(values)))
    return tuple(record)


def _bits(truths: Iterable[bool]) -> str:
    return "".join("1" if truth else "0" for truth in truths)


def _truths(bits: object, count: int) -> tuple[bool, ...]:
    if not isinstance(bits, str) or len(bits) != count or bits.strip("01"):
        raise ValueError("wrong bits")
    return tuple(bit == "1" for bit in bits)
