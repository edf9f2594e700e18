"""An event as a trace line states it (spec/traces.md)."""

from typing import Any

import msgspec

MessageId = str | int

# What `msgspec.convert` raises of a wrong line. The second is for a misplaced lone surrogate.
MISSHAPEN = (msgspec.ValidationError, UnicodeEncodeError)


class Event(msgspec.Struct, gc=False, forbid_unknown_fields=True):
    """One trace line. A key that is null counts as absent."""

    lifeline: str
    event: str | None = None
    set: dict[str, Any] | None = None
    send: MessageId | None = None
    recv: MessageId | list[MessageId] | None = None
    to: str | list[str] | None = None
    decide: str | None = None
    result: bool | None = None
    run: str | int | None = None
    time: Any = None

    def received(self) -> list[str]:
        if self.recv is None:
            return []
        return [str(one) for one in self.recv] if isinstance(self.recv, list) else [str(self.recv)]


class Denial(Event, gc=False):
    """A line that tells of a call which the guards denied. It is no event (T12)."""

    denied: list[str] = []
    reason: str = ""
    observed: bool = False  # the call went ahead all the same, and has an event of its own
