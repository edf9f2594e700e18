"""Contracts on the tables, windows and clock, which the proof of generated code trusts."""

from typing import Any, NamedTuple

from hitherto.guards import clock, tables, windows
from hitherto.guards.tables import Entries
from hitherto_proofs.contracts.contract import Inputs, contract, require
from hitherto_spec.values import UNDEFINED, key_of

_KEYS = (1, True)  # Python takes them for one
_WRITES = "each a `drop`, or a write of any integer or of undefined, at the key 1 or true"
_LATEST = 10**9


class _Write(NamedTuple):
    key: Any
    value: Any
    time: int = 0


def _line(inputs: Inputs, number: int) -> tuple[str, Any, Any]:
    """The first one writes an integer at the first key, since there is nothing to drop yet."""
    kind, key = "integer", _KEYS[0]
    if number > 1:
        kind = inputs.choice(f"line {number}", ("integer", "undefined", "drop"))
        key = inputs.choice(f"key {number}", _KEYS)
    return kind, key, inputs.integer(f"value {number}") if kind == "integer" else UNDEFINED


def _after(log: list[_Write], kind: str, write: _Write, adds: bool) -> list[_Write]:
    """The writes that still count (G50)."""
    others = [one for one in log if one.key is not write.key]
    if kind == "drop" or (kind == "undefined" and not adds):
        return others
    return [*(log if adds else others), write]


def _require_holds(held: Entries, log: list[_Write]) -> None:
    for key in _KEYS:
        own, entry = [one.value for one in log if one.key is key], held.get(key_of(key))
        require((entry is not None) == bool(own), "a key is missing, or is left behind")
        if entry is not None and any(value is UNDEFINED for value in own):
            require(entry[1] is UNDEFINED, "a sum of what is no number is defined")
        elif entry is not None:
            require(entry[1] is not UNDEFINED and entry[1] == sum(own), "a value is wrong")
    require(len(held) == len({id(one.key) for one in log}), "it has another key")


@contract(
    "A table holds each key's last write, or the sum of its additions, and `drop` removes a key. "
    "With `=`, the last writes alone give the same table, however often they are made (G50).",
    cases=("=", "+="),
    bound=f"3 lines, {_WRITES}; the first writes an integer",
)
def tables_hold_their_writes(inputs: Inputs) -> str:
    adds = (sign := inputs.choice("sign", ("=", "+="))) == "+="
    table, log, writes = tables.EMPTY, list[_Write](), []
    for number in (1, 2, 3):
        kind, key, value = _line(inputs, number)
        if kind == "drop":
            table = tables.dropped(table, key)
        else:
            table = (tables.added if adds else tables.assigned)(table, key, value, number)
        log = _after(log, kind, _Write(key, value), adds)
        writes.append((key, value))
    _require_holds(table, log)
    table = tables.EMPTY
    for number in () if adds else (1, 2):
        for key, value in tables.last_writes(iter(writes)):
            table = tables.assigned(table, key, value, number)
        _require_holds(table, log)
    return sign


@contract(
    "A window holds what a table would of the writes that are at most its length old, and counts "
    "them, although it is aged only after the time `due` (G52, G57).",
    cases=("expired", "none expired"),
    bound=f"2 events with a line, {_WRITES}; the first writes an integer; then 2 events with "
    f"none; whole times and lengths from 0 to {_LATEST:,}",
)
def windows_forget_old_writes(inputs: Inputs) -> str:
    adds = inputs.choice("sign", ("=", "+=")) == "+="
    seconds, now, case = inputs.integer("within", 0, _LATEST), 0, "none expired"
    window, log = windows.EMPTY, list[_Write]()
    for number in (1, 2, 3, 4):
        now += inputs.integer(f"wait {number}", 0, _LATEST // 4)
        if now > window.due:
            window = windows.aged(window, now, seconds, adds)
        if len(recent := [one for one in log if now - one.time <= seconds]) < len(log):
            log, case = recent, "expired"
        if number <= 2:
            kind, key, value = _line(inputs, number)
            if kind == "drop":
                window = windows.dropped(window, key)
            else:
                write = windows.added if adds else windows.assigned
                window = write(window, key, value, number, now)
            log = _after(log, kind, _Write(key, value, now), adds)
        _require_holds(window.entries, log)
        require(window.living == len(log), "it counts its entries wrongly")
    return case


@contract(
    "`now()` is the later of an event's time and the `now()` before, and an event is recent "
    "exactly when the difference of the two is at most the window's length (G53, G56).",
    cases=("recent", "old"),
    bound=f"whole times and lengths of at most {_LATEST**2:,} seconds",
)
def clocks_never_run_backwards(inputs: Inputs) -> str:
    first, second = (
        inputs.integer(name, -(_LATEST**2), _LATEST**2) for name in ("first", "second")
    )
    seconds = inputs.integer("within", 0, _LATEST**2)
    require(clock.tick(first, UNDEFINED) == (first, first), "the first time is wrong")
    latest = second if second > first else first
    require(clock.tick(second, first) == (second, latest), "the second time is wrong")
    is_recent = latest - first <= seconds
    require(clock.is_recent(first, latest, seconds) == is_recent, "an age is wrong")
    return "recent" if is_recent else "old"
