"""Conversations that were logged in pieces: a line for each turn, or a file for each sub-agent.

Nothing shows whether two pieces follow each other, overlap or are separate trials: each is a run.
But a budget that starts anew in each piece must not pass for that reason.
"""

from typing import NamedTuple

from hitherto_checker.readers.chat.layouts import Log
from hitherto_checker.readers.source import Cut, Source
from hitherto_spec.text import clip


class _Piece(NamedTuple):
    place: str
    length: int
    last: int  # a hash of its last record


class Pieces:
    """For all the files of one check. It warns once."""

    def __init__(self) -> None:
        self._latest: dict[str, _Piece] = {}
        self._has_warned = False

    def add(self, source: Source, log: Log) -> None:
        if not log.conversation or not log.records or self._has_warned:
            return
        before = self._latest.get(log.conversation)
        self._latest[log.conversation] = _Piece(
            f"{source.name}:{log.line}", len(log.records), hash(repr(log.records[-1:]))
        )
        # A later snapshot, or a later request, has the whole past in it.
        if before and hash(repr(log.records[before.length - 1 : before.length])) != before.last:
            self._has_warned = True
            source.warn(
                f"conversation `{clip(log.conversation)}` is also at {before.place}, and each "
                "piece is a run with no past; join them in order, or give each its own id",
                log.line,
                Cut,
            )
