"""The errors that only a live monitor raises."""

from typing import Any

from hitherto_spec.errors import HithertoError
from hitherto_spec.text import printable


class StampError(HithertoError):
    """A stamp or a saved monitor was refused. The monitor is as it was."""


class Denied(HithertoError):
    """A call may not be made, and has left no event.

    `names` are the guards that are false, and `name` is the first. There is none if the call could
    not be judged, as when an argument is outside its declared type. `for_model` is the reason
    without the values of `context`, which a model may not be meant to know. `rules` has only
    lines of the guards' text, for a reader who may not see other calls' values either.
    """

    def __init__(
        self,
        reason: str,
        *,
        names: tuple[str, ...] = (),
        tool: str = "",
        arguments: Any = None,
        run: str = "",
        lifeline: str = "",
        for_model: str = "",
        rules: tuple[str, ...] = (),
    ) -> None:
        super().__init__(reason)
        self.reason = reason
        self.for_model = for_model or reason
        self.rules = rules
        self.names = names
        self.name = names[0] if names else ""
        self.tool = tool
        self.arguments = arguments
        self.run = run
        self.lifeline = lifeline

    def __str__(self) -> str:
        return "\n".join(map(printable, self.reason.split("\n")))


class Violation(HithertoError):
    """An invariant failed at an event, which the monitor has counted.

    `for_model` is the reason without the values of a conversation's `context`.
    """

    def __init__(
        self, reason: str, *, name: str = "", run: str = "", lifeline: str = "", index: int = 0
    ) -> None:
        super().__init__(reason)
        self.reason = reason
        self.for_model = reason
        self.name = name
        self.run = run
        self.lifeline = lifeline
        self.index = index

    def __str__(self) -> str:
        return self.reason
