"""A file's conversations, each as a run.

Only a later message shows that a call was not made, or who else is in a group chat. A conversation
for which that matters is read again.
"""

from collections import Counter
from collections.abc import Collection, Iterator
from itertools import chain
from typing import Any

from hitherto_checker.readers.chat import chains, documents, layouts
from hitherto_checker.readers.chat.events import Hindsight
from hitherto_checker.readers.chat.messages import Reader
from hitherto_checker.readers.chat.pieces import Pieces
from hitherto_checker.readers.source import Located, Source
from hitherto_spec.events import Denial
from hitherto_spec.text import clip


def read_chat(
    source: Source,
    prefix: str,
    loaded: list[Any] | None = None,
    paths: Collection[str] = (),
    lifeline: str | None = None,
    pieces: Pieces | None = None,
) -> Iterator[Located]:
    """A run's name is `prefix`, and then its own id or else its place in the file, from 1.

    `loaded` is the file's content, if that is already in memory. The guards read `paths`.
    `lifeline` is the key that names a message's speaker. `pieces` has the earlier files'.
    """
    return chain.from_iterable(_runs(source, prefix, loaded, paths, lifeline, pieces or Pieces()))


def _runs(
    source: Source,
    prefix: str,
    loaded: list[Any] | None,
    paths: Collection[str],
    key: str | None,
    pieces: Pieces,
) -> Iterator[list[Located]]:
    values = documents.top_values(source) if loaded is None else [documents.Node(loaded, 1)]
    names = _Names()
    warned: set[str] = set()
    show_failure: set[bool] = set()
    has_speakers = False
    for place, log in enumerate(chains.joined(source, layouts.logs_in(source, values)), 1):
        pieces.add(source, log)
        run = prefix + names.unused(log.name or str(place))
        reader = Reader(source, log, run, key, Hindsight())
        events = reader.read()
        for complaint in reader.complaints:
            source.warn(*complaint)
        for unchecked in reader.unchecked:
            if unchecked not in warned:
                warned.add(unchecked)
                source.warn(
                    f"`{clip(unchecked)}` is not checked in run {clip(run)}, nor in any later run "
                    "like it: add what it holds to the conversation's messages",
                    log.line,
                )
        show_failure |= reader.show_failure
        has_speakers |= reader.has_speakers
        audience = tuple(reader.speakers) if reader.has_speakers else ()
        if (not_made := reader.recorder.not_made) or audience:
            marked = {number: one for number, one in not_made.items() if one.is_marked}
            again = Reader(source, log, run, key, Hindsight(marked, (), audience))
            made = [one for one in again.read() if not isinstance(one[0], Denial)]
            hindsight = Hindsight(marked | again.recorder.not_made, made, audience)
            events = Reader(source, log, run, key, hindsight).read() if not_made else made
        yield events
    if show_failure == {False} and "failed" in paths:
        source.warn("`failed` is false throughout, since no answer here has an error mark", 1)
    if key not in (None, "role") and not has_speakers:
        source.warn(f"no message has `{clip(key or '')}`, so the roles are the lifelines", 1)


class _Names:
    """Two conversations with one id stay two runs."""

    def __init__(self) -> None:
        self._uses: Counter[str] = Counter()

    def unused(self, name: str) -> str:
        self._uses[name] += 1
        return name if self._uses[name] == 1 else self.unused(f"{name} ({self._uses[name]})")
