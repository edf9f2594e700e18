"""The errors that only a live monitor raises."""

from hitherto_spec.errors import HithertoError


class StampError(HithertoError):
    """A stamp or a saved monitor was refused. The monitor is as it was."""


class Violation(HithertoError):
    """An invariant failed at an event, which the monitor has counted."""

    def __init__(
        self, reason: str, *, name: str = "", run: str = "", lifeline: str = "", index: int = 0
    ) -> None:
        super().__init__(reason)
        self.reason = reason
        self.name = name
        self.run = run
        self.lifeline = lifeline
        self.index = index

    def __str__(self) -> str:
        return self.reason
