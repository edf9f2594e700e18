"""Times for a peer whose clock counts whole ticks, with at most one event in each."""

from collections import Counter
from collections.abc import Iterable

from hitherto_checker.conformance.builtin import Declined
from hitherto_checker.conformance.questions import Message
from hitherto_spec.values import Number


class Ticks:
    """The events of one second take its first `room` ticks, of `2 * room - 1`.

    So two events are at most D seconds apart exactly when they are at most `window(D)` ticks apart.
    If no two share a second and no window is 0, a tick is a second.
    """

    def __init__(self, trace: list[Message], windows: Iterable[Number], most: int) -> None:
        lengths = list(windows)
        times = [line.get("time") if lengths else n for n, line in enumerate(trace)]
        seconds = [time for time in times if type(time) is int]
        if len(seconds) < len(times) or not all(type(length) is int for length in lengths):
            raise Declined("a time or a window is not a whole number of seconds")
        if seconds != sorted(seconds):
            raise Declined("the clock runs backwards")
        self._room = max([1 + (0 in lengths), *Counter(seconds).values()])
        self._second = 2 * self._room - 1
        taken: Counter[int] = Counter()
        self.of_events: list[int] = []
        for time in seconds:
            self.of_events.append((time - seconds[0]) * self._second + taken[time])
            taken[time] += 1
        if max([0, *self.of_events, *map(self.window, lengths)]) > most:
            raise Declined("the run or a window is too long")

    def window(self, seconds: Number) -> int:
        return int(seconds) * self._second + self._room - 1
