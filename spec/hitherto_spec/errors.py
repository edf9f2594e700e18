"""The errors that bad input raises."""

from typing import Self

from hitherto_spec.text import printable


class HithertoError(Exception):
    """The base of every error here: a cause, where it lies, and how to mend it."""

    def __init__(
        self,
        message: str,
        *,
        hint: str = "",
        file: str | None = None,
        line: int | None = None,
        column: int | None = None,
    ) -> None:
        super().__init__(message)
        self.message = message
        self.hint = hint
        self.file = file
        self.line = line
        self.column = column

    def __str__(self) -> str:
        place = ":".join(str(p) for p in (self.file, self.line, self.column) if p is not None)
        text = printable(f"{place}: {self.message}" if place else self.message)
        return f"{text}\n  hint: {printable(self.hint)}" if self.hint else text

    @classmethod
    def _from(
        cls,
        cause: "HithertoError",
        file: str | None = None,
        line: int | None = None,
        column: int | None = None,
    ) -> Self:
        """`cause` as an error of this kind, at the place that a pure rule could not know."""
        return cls(
            cause.message,
            hint=cause.hint,
            file=cause.file or file,
            line=cause.line or line,
            column=cause.column or column,
        )


class GuardError(HithertoError):
    """Guard text is wrong, or the guards were used against their declarations."""


class TraceError(HithertoError):
    """A recorded run cannot be read, or is no run."""


class BadValue(HithertoError):
    """A value is not a JSON value within the limits, or is outside its declared type."""
