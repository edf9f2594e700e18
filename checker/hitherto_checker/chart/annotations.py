"""What a chart shows of each event, and a `Trace` does not keep."""

from collections.abc import Iterable, Iterator

from hitherto.values.encoding import json_form
from hitherto_checker.chart import limits
from hitherto_checker.readers.source import Located
from hitherto_spec.errors import BadValue
from hitherto_spec.text import clip
from hitherto_spec.values import UNDEFINED, copy_value, descend, spell


def value_text(value: object, keys: list[str] | None = None) -> str | None:
    """`value`, or its field at `keys`, as JSON text. None if there is no such field."""
    try:
        found = descend(copy_value(value, json_form), keys or [])
    except BadValue as error:
        # What no guard reads may be anything, and asking for a chart must not change the verdict.
        return f"({error.message})"
    return None if found is UNDEFINED else clip(spell(found), limits.VALUE_CHARACTERS)


class Annotations:
    """By the events' numbers in the trace."""

    def __init__(self) -> None:
        self.assignments: list[tuple[tuple[str, str], ...]] = []
        self.times: dict[int, str] = {}
        self.addressees: dict[int, list[str]] = {}
        self._shared: dict[tuple[str, str], tuple[str, str]] = {}

    def tap(self, events: Iterable[Located]) -> Iterator[Located]:
        """Pass `events` on, and take note of each."""
        for located in events:
            event, number = located[0], len(self.assignments)
            limits.refuse_over(limits.EVENTS, number + 1, "events")
            pairs = [(name, str(value_text(value))) for name, value in (event.set or {}).items()]
            self.assignments.append(tuple(map(self._shared.setdefault, pairs, pairs)))
            if event.time is not None:
                plain = isinstance(event.time, str)
                self.times[number] = event.time if plain else str(value_text(event.time))
            if event.to and event.send is not None:
                self.addressees[number] = [event.to] if isinstance(event.to, str) else [*event.to]
            yield located
