"""Telling when a transaction's block is in a generator that is suspended at a `yield`.

A generator shares its consumer's context variables. So between two items, and for good if the
consumer stops early, the consumer's code would seem to be inside the block.
"""

import contextlib
import dis
import functools
import inspect
import itertools
from types import CodeType, FrameType

_GENERATORS = inspect.CO_GENERATOR | inspect.CO_ASYNC_GENERATOR
_AFTER_YIELD = 1  # in the low bits of RESUME's argument; `yield from` has 2, and `await` 3
_ENTERING = ("__enter__", "__aenter__")


def holding(frame: FrameType | None) -> FrameType | None:
    """The generator whose `with` this is, given the frame that called `__enter__`.

    One under `contextlib.contextmanager` yields to the block, so its user's frame counts instead.
    """
    while frame is not None:
        if frame.f_globals is not vars(contextlib) and frame.f_code.co_name not in _ENTERING:
            if not frame.f_code.co_flags & _GENERATORS:
                return None
            if frame.f_back is None or frame.f_back.f_code.co_name not in _ENTERING:
                return frame
        frame = frame.f_back
    return None


def is_at_yield(generator: FrameType) -> bool:
    return generator.f_back is None and generator.f_lasti in _yields(generator.f_code)


@functools.lru_cache(256)
def _yields(code: CodeType) -> frozenset[int]:
    """Versions of Python differ in whether a suspended frame is at the yield, or just after."""
    offsets: set[int] = set()
    delegates = bool(code.co_flags & inspect.CO_GENERATOR)
    for one, after in itertools.pairwise(dis.get_instructions(code)):
        if one.opname == "YIELD_VALUE" and (delegates or (after.arg or 0) & 3 == _AFTER_YIELD):
            offsets |= {one.offset, after.offset}
    return frozenset(offsets)
