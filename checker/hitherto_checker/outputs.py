"""The files that a command is asked to write."""

import os
import sys
from collections.abc import Iterable
from contextlib import suppress

from hitherto_spec.errors import HithertoError


def refuse_overwriting(path: str | os.PathLike[str], inputs: Iterable[object]) -> None:
    """Raise if `path` is one of the files among `inputs`, under any name. "-" is standard input."""
    file = os.fspath(path)
    if file in ("", "-"):
        raise HithertoError("an output needs a file's name", hint="give one, as in chart.html")
    for one in inputs:
        if isinstance(one, str | os.PathLike):
            with suppress(OSError, ValueError):
                source = os.fstat(sys.stdin.fileno()) if os.fspath(one) == "-" else os.stat(one)
                if os.path.samestat(source, os.stat(file)):
                    message = "the output would overwrite this input"
                    raise HithertoError(message, hint="give it a file of its own", file=file)
