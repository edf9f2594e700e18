"""A kept name with `within` (spec/guards.md, G57): a table, and a queue of its writes by age.

Both are persistent. The queue is a trie of full chunks and a short tail, so that no step ever
copies or reverses it. A sum is a running total, from which an addition is taken when it expires.

A write that was overwritten or dropped stays in the queue, dead, until it expires or until the dead
outnumber the living. So each write costs a constant amount, over its whole life.
"""

from collections.abc import Hashable, Iterable, Iterator
from typing import Any, Final, NamedTuple

import msgspec
from immutables import Map

from hitherto.guards import tables
from hitherto.guards.clock import is_in_order, is_recent
from hitherto.guards.tables import Entries
from hitherto_spec import values
from hitherto_spec.values import UNDEFINED, MaybeValue, Number, Value, key_of

_BITS: Final = 4
_CHUNK: Final = 1 << _BITS
_MASK: Final = _CHUNK - 1
_FEW: Final = 32  # writes that are no work to go over again
_AT_ONCE: Final = -values.INTEGER_BOUND

_add, _subtract = values.ARITHMETIC["+"], values.ARITHMETIC["-"]

_Queued = tuple[Number, Hashable, Any, int]  # time, `key_of` the key, value or amount, event


class Window(msgspec.Struct):
    """Writes are numbered as they come, and those from `start` up to `end` are in the queue.

    An entry is (key, value, event, first, count, total, spoilt). The key has `count` living writes,
    which are all of its own from number `first` on. With `+=`, `spoilt` of them are no numbers, and
    the others come to `total`.
    """

    entries: Entries
    living: int
    start: int
    end: int
    chunks: "Map[int, tuple[_Queued, ...]]"
    tail: tuple[_Queued, ...]
    # The only fields that change are caches of `aged`. Up to the time `due` it would do nothing.
    due: int = _AT_ONCE
    # Its result, and the time that this was made for.
    later: "tuple[Number, Window] | None" = None


class Write(NamedTuple):
    key: Value
    value: MaybeValue  # with `+=` the amount, which is undefined if it was no number
    event: int
    time: Number


EMPTY: Final = Window(tables.EMPTY, 0, 0, 0, Map(), ())


def assigned(window: Window, key: Value, value: MaybeValue, event: int, now: Number) -> Window:
    if value is UNDEFINED:
        return dropped(window, key)
    hashed = key if type(key) is str else key_of(key)
    entries = window.entries.set(hashed, (key, value, event, window.end, 1, 0, 0))
    return _queued(window, entries, len(entries), (now, hashed, None, event), _AT_ONCE)


def added(window: Window, key: Value, amount: Any, event: int, now: Number) -> Window:
    hashed = key if type(key) is str else key_of(key)
    if (old := window.entries.get(hashed)) is None:
        first, count, total, spoilt = window.end, 0, 0, 0
    else:
        _, _, _, first, count, total, spoilt = old
    if type(amount) is int and type(total) is int:
        total += amount
    elif values.kind(amount) == "number":
        total = _add(total, amount)  # type: ignore[assignment]
    else:
        amount, spoilt = UNDEFINED, spoilt + 1
    entry = (key, UNDEFINED if spoilt else total, event, first, count + 1, total, spoilt)
    entries = window.entries.set(hashed, entry)
    return _queued(window, entries, window.living + 1, (now, hashed, amount, event), window.due)


def dropped(window: Window, key: Value) -> Window:
    if (old := window.entries.get(hashed := key_of(key))) is None:
        return window
    entries, living = window.entries.delete(hashed), window.living - old[4]
    return Window(entries, living, window.start, window.end, window.chunks, window.tail)


def _queued(window: Window, entries: Entries, living: int, write: _Queued, due: int) -> Window:
    end, chunks, tail = window.end, window.chunks, window.tail + (write,)  # noqa: RUF005 (faster)
    if end & _MASK == _MASK:
        chunks, tail = chunks.set(end >> _BITS, tail), ()
    return Window(entries, living, window.start, end + 1, chunks, tail, due)


def aged(window: Window, now: Number, seconds: Number, adds: bool) -> Window:
    """Without the writes that are more than `seconds` old.

    After a silence there may be many. Denied calls would each let them go again, from the same
    window, so a long piece of work is cached there.
    """
    if not window.living:
        return EMPTY
    base = window
    if (later := window.later) is not None and is_in_order(later[0], now):
        window = later[1]
    entries, living, chunks = window.entries, window.living, window.chunks
    start, end = window.start, window.end
    while start < end:
        chunk = chunks.get(start >> _BITS, window.tail)
        then, hashed, amount, _ = chunk[start & _MASK]
        if is_recent(then, now, seconds):
            break
        entry = entries.get(hashed)
        if entry is not None and entry[3] <= start:
            key, _, event, first, count, total, spoilt = entry
            living -= 1
            if count == 1:
                entries = entries.delete(hashed)
            else:
                if type(amount) is int and type(total) is int:
                    total -= amount
                elif amount is UNDEFINED:
                    spoilt -= 1
                else:
                    total = _subtract(total, amount)
                value = UNDEFINED if spoilt else total
                entries = entries.set(hashed, (key, value, event, first, count - 1, total, spoilt))
        if start & _MASK == _MASK:
            chunks = chunks.delete(start >> _BITS)
        start += 1
    gone = start - window.start
    if gone:
        window = Window(entries, living, start, end, chunks, window.tail)
    if end - start > 2 * living + _FEW:
        window = replayed(writes(window, adds), adds)
    elif not gone and living:
        window.due = int(then) + int(seconds) - 1  # a whole number compares exactly with any
        return window
    elif gone < _FEW:
        return window
    base.later = now, window
    return window


def writes(window: Window, adds: bool) -> Iterator[Write]:
    """The living ones, oldest first."""
    for number in range(window.start, window.end):
        then, hashed, amount, event = window.chunks.get(number >> _BITS, window.tail)[
            number & _MASK
        ]
        entry = window.entries.get(hashed)
        if entry is not None and entry[3] <= number:
            yield Write(entry[0], amount if adds else entry[1], event, then)


def written_at(window: Window, event: int) -> Window:
    def moved(chunk: tuple[_Queued, ...]) -> tuple[_Queued, ...]:
        return tuple((*write[:3], event) for write in chunk)

    entries = tables.written_at(window.entries, event)
    chunks = Map((number, moved(chunk)) for number, chunk in window.chunks.items())
    return Window(entries, window.living, window.start, window.end, chunks, moved(window.tail))


def replayed(given: Iterable[Write], adds: bool) -> Window:
    window, write = EMPTY, added if adds else assigned
    for one in given:
        window = write(window, *one)
    return window
