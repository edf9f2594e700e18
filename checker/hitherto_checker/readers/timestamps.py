"""The timestamps of other producers, as an event's `time` (docs/traces.md, Time)."""

import re
from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import Any

from hitherto_spec.values import exact

OF_A_MESSAGE = ("timestamp", "time", "created_at", "created", "create_time")
OF_A_RECORD = ("time", "timestamp", "date")  # the groups of a ShiViz regex

_NUMBER = re.compile(r"[0-9]{1,30}(\.[0-9]{1,30})?")
# As seconds this is the year 5138, and as milliseconds 1973. So the size of a count tells its unit.
_TOO_LATE = 10**11


def time_in(fields: Mapping[str, Any], keys: Sequence[str]) -> Any:
    """What cannot be read is passed on as it is, since only guards that use the time mind."""
    if fields.keys().isdisjoint(keys):
        return None
    given: Any = next((fields[key] for key in keys if fields.get(key) not in (None, "")), None)
    if isinstance(given, str):
        given = given.strip()
        if not _NUMBER.fullmatch(given):
            return given
        given = Decimal(given)
    if type(given) not in (int, float, Decimal) or not exact(given).is_finite():
        return given
    sign, digits, exponent = exact(given).as_tuple()
    shift = next((n for n in (0, 3, 6) if given < _TOO_LATE * 10**n), 9)
    return Decimal((sign, digits, int(exponent) - shift)) if shift else given


def is_no_count_of_seconds(time: object) -> bool:
    """Whether it is a date of this century in milliseconds, microseconds or nanoseconds."""
    if not isinstance(time, int | float | Decimal):
        return False
    return any(10 ** (9 + shift) <= time < 4 * 10 ** (9 + shift) for shift in (3, 6, 9))
