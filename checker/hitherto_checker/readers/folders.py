"""The files that a folder of traces stands for."""

import os
import re
from collections.abc import Iterator, Sequence
from typing import TypeVar

from hitherto_spec.errors import TraceError

_Input = TypeVar("_Input")

# Guards, notes, and what `check` itself writes. Any other file might be a log, so it is read.
_NO_TRACES = (".cpl", ".md", ".html", ".xml")


def files_in(inputs: Sequence[_Input]) -> list[_Input | str]:
    """The inputs, with each folder replaced by its files."""
    found: list[_Input | str] = []
    for one in inputs:
        if not isinstance(one, str | os.PathLike) or one == "-" or not os.path.isdir(one):
            found.append(one)
        elif files := list(_walk(folder := os.fsdecode(one), ())):
            found += files
        else:
            raise TraceError("this folder has no trace", file=folder)
    return found


def _walk(folder: str, around: tuple[str, ...]) -> Iterator[str]:
    if (real := os.path.realpath(folder)) in around:
        raise TraceError("this link leads back to a folder that holds it", file=folder)
    try:
        names = sorted(os.listdir(folder), key=_natural)
    except OSError as error:
        raise TraceError(f"cannot read the folder: {error.strerror}", file=folder) from None
    for name in names:
        path = os.path.join(folder, name)
        if name.startswith(".") or _is_claude_codes_own(folder, name):
            continue
        if os.path.isdir(path):
            yield from _walk(path, (*around, real))
        elif not os.path.isfile(path):  # to open a pipe could wait for ever
            raise TraceError("this is neither a file nor a folder", file=path)
        elif not name.lower().endswith(_NO_TRACES):
            yield path


def _is_claude_codes_own(folder: str, name: str) -> bool:
    """Beside a session's log it keeps a folder with long answers, and notes on its sub-agents."""
    if name == "tool-results":
        return os.path.isfile(f"{os.path.abspath(folder)}.jsonl")
    log = os.path.join(folder, f"{name.removesuffix('.meta.json')}.jsonl")
    return name.startswith("agent-") and name.endswith(".meta.json") and os.path.isfile(log)


def _natural(name: str) -> tuple[str, str]:
    """So that part 2 of a log comes before part 10."""
    return re.sub(r"[0-9]+", lambda digits: digits[0].zfill(30), name), name
