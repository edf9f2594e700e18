"""An agent's turn inside the application's own transaction: whether it may commit, and did.

The framework's messages are not rolled back with that transaction. So the answer of each call that
wrote in it bears a name, by which a later turn, in any process, can ask what became of the call.
"""

import enum
import threading
from collections.abc import Callable, Hashable

from lru import LRU

from hitherto.settlement.embedding import Block, EngineHandle


class Fate(enum.Enum):
    OPEN = enum.auto()
    STANDS = enum.auto()
    UNDONE = enum.auto()
    UNKNOWN = enum.auto()


# One table for all middleware, since the next turn may have a new one.
_lock = threading.Lock()
_open: dict[Block, str] = {}
_blocks: dict[str, Block] = {}
_ended: "LRU[str, Fate]" = LRU(100_000)
_pauses: dict[Block, dict[Hashable, Callable[[], bool]]] = {}


def name_of(outer: Block, block: Block) -> str:
    """For a call that has just ended well in `block`, within `outer`. Empty if that wrote nothing.

    All calls in `outer` stand or fall together, so they are named after the first.
    """
    if (number := block.first_write()) is None:
        return ""
    with _lock:
        if outer not in _open:
            for block in [block for block in _open if block.has_ended]:
                if (found := _fate_of(block)) is not Fate.OPEN:
                    _ended[_open[block]] = found
                _blocks.pop(_open.pop(block), None)  # a savepoint may share its name
            _open[outer] = f"{outer.engine.ledger_id}/{outer.epoch}/{number}"
            _blocks[_open[outer]] = outer
        return _open[outer]


def fate(name: str, engine: EngineHandle | None) -> Fate:
    """It is unknown without that transaction's ledger, or once its row there is pruned."""
    with _lock:
        if (block := _blocks.get(name)) is not None:
            return _fate_of(block)
        if (known := _ended.get(name)) is not None:
            return known
    ledger, _, place = name.partition("/")
    epoch, _, number = place.partition("/")
    if engine is None or engine.ledger_id != ledger or not (epoch + number).isdecimal():
        return Fate.UNKNOWN
    if (stands := engine.write_stands(int(epoch), int(number))) == "forgotten":
        return Fate.UNKNOWN
    return Fate.OPEN if stands is None else Fate.STANDS if stands else Fate.UNDONE


def _fate_of(block: Block) -> Fate:
    if block.rolled_back or block.abort_reason is not None:
        return Fate.UNDONE
    return Fate.STANDS if block.has_ended and block.committed else Fate.OPEN


def abort_if_paused(block: Block, run: Hashable, is_paused: Callable[[], bool]) -> None:
    """`block` commits only if `is_paused` is then false. A later word on `run` replaces this one.

    A paused turn is half done, and what it waits for may be a refusal.
    """
    with _lock:
        if block not in _pauses:
            for old in [old for old in _pauses if old.has_ended]:
                del _pauses[old]
            runs = _pauses[block] = {}

            def no_agent_is_left_paused() -> bool:
                return not any(paused() for paused in list(runs.values()))

            block.require(no_agent_is_left_paused)
        _pauses[block][run] = is_paused
