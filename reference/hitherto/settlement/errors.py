"""How a transaction ends, when it does not simply commit."""

import logging

from hitherto_spec.errors import HithertoError
from hitherto_spec.text import clip

_log = logging.getLogger("hitherto")


class Aborted(HithertoError):
    """The transaction did not commit. `reason` says why, in a word or two."""

    def __init__(self, message: str, *, reason: str = "", epoch: int = 0, hint: str = "") -> None:
        super().__init__(message, hint=hint)
        self.reason = reason
        self.epoch = epoch


class Declined(Aborted):
    """The transaction's only write is known not to have happened. Its error is the cause."""

    def __init__(
        self,
        message: str,
        *,
        reason: str = "declined",
        epoch: int = 0,
        tool: str = "",
        hint: str = "",
    ) -> None:
        super().__init__(message, reason=reason, epoch=epoch, hint=hint)
        self.tool = tool


class Stuck(HithertoError):
    """An effect or an undo could not be settled, and waits for a person.

    If `committed`, the transaction will not be undone: do not run it again.
    """

    def __init__(
        self,
        message: str,
        *,
        epoch: int = 0,
        committed: bool = False,
        tool: str = "",
        key: str = "",
        hint: str = "",
    ) -> None:
        super().__init__(message, hint=hint)
        self.epoch = epoch
        self.committed = committed
        self.tool = tool
        self.key = key


class LedgerError(HithertoError):
    """A ledger cannot be opened, read or written."""


class LeaseLost(HithertoError):
    """Other processes have taken the transaction over. With a run key, run it again."""


class AbortedElsewhere(LeaseLost, Aborted):
    """It was undecided."""


class FinishedElsewhere(LeaseLost, Stuck):
    """It was decided."""


class SettledElsewhere(LeaseLost, LedgerError):
    """This process cannot tell whether it was decided."""


class Misuse(HithertoError):
    """A tool, a transaction or an engine was used where it cannot be."""


def describe(error: BaseException) -> str:
    """A tool's error, as a ledger keeps it."""
    try:
        text = error.message if isinstance(error, HithertoError) else str(error)
    except Exception:
        text = ""
    return clip(f"{type(error).__name__}: {text}" if text else type(error).__name__, 500)


def warn_of(error: HithertoError) -> None:
    """For what may have no caller to be raised to."""
    _log.warning("%s", error)
