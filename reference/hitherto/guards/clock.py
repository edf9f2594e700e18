"""A lifeline's time (spec/guards.md, G53). Floats decide only where rounding cannot matter."""

from datetime import datetime
from decimal import Decimal
from typing import Any

from hitherto_spec import values
from hitherto_spec.errors import BadValue, GuardError
from hitherto_spec.values import UNDEFINED, MaybeValue, Number

_subtract, _at_most = values.ARITHMETIC["-"], values.COMPARISONS["<="]

# Below this many seconds, which is the year 2242, all the rounding together is under the margin.
_ORDINARY = 2.0**33
_MARGIN = 1e-5


def tick(given: object, now: MaybeValue) -> tuple[Number, MaybeValue]:
    """An event's time in seconds, and `now()` at that event, after one at which it was `now`."""
    try:
        time = values.read_time(given)
    except BadValue as error:
        if isinstance(given, datetime):
            error.hint = "a `clock` gives seconds, as `time.time` does: use `.timestamp()`"
        raise GuardError._from(error) from None
    return time, time if now is UNDEFINED or is_in_order(now, time) else now


def is_in_order(first: Any, second: Any) -> bool:
    if type(first) is Decimal or type(second) is Decimal:
        return _at_most(first, second)
    in_order: bool = first <= second
    return in_order


def is_recent(then: Any, now: Any, seconds: Any) -> bool:
    """Whether `then`, which is not after `now`, is at most `seconds` before it."""
    if (
        type(then) is not Decimal
        and type(now) is not Decimal
        and type(seconds) is not Decimal
        and then > -_ORDINARY
        and now < _ORDINARY
        and seconds < _ORDINARY
    ):
        spare = seconds - (now - then)
        if spare > _MARGIN:
            return True
        if spare < -_MARGIN:
            return False
    return _at_most(_subtract(now, then), seconds)
