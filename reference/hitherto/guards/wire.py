"""Stamps and saved monitors as text, and back (spec/monitor.md, Formats)."""

from collections.abc import Iterable
from typing import Annotated, Any, TypeVar

import msgspec

from hitherto.guards import envelope, lineage
from hitherto.guards.compiled import Compiled
from hitherto.guards.envelope import SAVED, STAMP, Format
from hitherto.guards.errors import StampError
from hitherto.guards.plan import Plan, RecordLayout
from hitherto.guards.stamps import Stamp
from hitherto.guards.state import Known, Record, State, blank_record
from hitherto_spec import limits
from hitherto_spec.errors import BadValue
from hitherto_spec.values import UNDEFINED, MaybeValue, copy_value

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
        raise _oversized("test a long value where it lives: `@A(x == y)` sends one bit, `@A.x` all")
    return text


def decode(plan: Plan, text: str, key: bytes | None, most: int = limits.STAMP_BYTES) -> Stamp:
    if len(text) > most:
        raise _oversized("")
    try:
        return _stamp(plan, _open(plan, STAMP, text, key, _StampData))
    except _MISSHAPEN:
        raise envelope.damaged(STAMP) from None


def save(plan: Plan, stamp: Stamp, state: State) -> str:
    _, _, label, variables, truths, _ = state
    rest = [label, [_boxed(value) for value in variables], _bits(truths)]
    return envelope.seal(SAVED, _stamp_data(plan, stamp) + rest)


def restore(compiled: Compiled, text: str) -> tuple[Stamp, State]:
    plan = compiled.plan
    try:
        data = _open(plan, SAVED, text, None, _SavedData)
        stamp, program = _stamp(plan, data), compiled.program(data.lifeline)
        variables = tuple(
            _unboxed(box) for box, _ in zip(data.variables, plan.variables, strict=True)
        )
        truths = _truths(data.truths, len(program.slots))
    except _MISSHAPEN:
        raise envelope.damaged(SAVED) from None
    sound = all(truths[slot] for slot in program.invariants.values())
    return stamp, (stamp._known, data.index, data.label, variables, truths, sound)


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
    records = [_record_data(layout, known[layout.slot]) for layout in plan.watched.values()]
    sticky = _bits(known[len(records) :])
    return [plan.digest, stamp.run, stamp.lifeline, stamp.index, records, sticky]


def _stamp(plan: Plan, data: _StampData) -> Stamp:
    records = [_record(*pair) for pair in zip(plan.watched.values(), data.records, strict=True)]
    known: Known = (*records, *_truths(data.sticky, len(plan.sticky)))
    return Stamp(data.run, data.lifeline, data.index, plan.digest, known)


def _record_data(layout: RecordLayout, record: Record) -> list[object]:
    if not record[0]:
        return list(record[:2])
    fields = layout.fields.items()
    bits = _bits(record[place] for item, place in fields if isinstance(item, int))
    boxes = [_boxed(record[place]) for item, place in fields if not isinstance(item, int)]
    return [*record[:2], bits, *boxes]


def _record(layout: RecordLayout, data: list[Any]) -> Record:
    count, identity = msgspec.convert(data[:2], tuple[_Count, str])
    if "." in identity and not lineage.is_identity(identity):
        raise ValueError("wrong identity")
    if not count:
        return blank_record(layout, identity)
    bits, *boxes = data[2:]
    truths = iter(_truths(bits, sum(isinstance(item, int) for item in layout.fields)))
    if len(bits) + len(boxes) != len(layout.fields):
        raise ValueError("wrong number of values")
    values = iter([_unboxed(box) for box in boxes])
    return (
        count,
        identity,
        *[next(truths if isinstance(i, int) else values) for i in layout.fields],
    )


def _bits(truths: Iterable[bool]) -> str:
    return "".join("1" if truth else "0" for truth in truths)


def _truths(bits: object, count: int) -> tuple[bool, ...]:
    if not isinstance(bits, str) or len(bits) != count or bits.strip("01"):
        raise ValueError("wrong bits")
    return tuple(bit == "1" for bit in bits)


def _boxed(value: MaybeValue) -> list[object]:
    return [] if value is UNDEFINED else [value]


def _unboxed(box: object) -> MaybeValue:
    if not isinstance(box, list) or len(box) > 1:
        raise ValueError("wrong box")
    return copy_value(box[0]) if box else UNDEFINED
