"""When each message came, by the clocks of the capability's guards and of the engine's.

A timestamp is the system's time. For any other clock, a run notes the time of each message that it
sees come, under DATES in the metadata, by timestamp. pydantic-ai drops the metadata of requests
that it merges, so a response also has those of the requests before it. That is a stored format.
"""

import functools
import time
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from typing import Literal, TypeAlias

import msgspec
from pydantic_ai.messages import BaseToolReturnPart, ModelMessage, ModelResponse, UserPromptPart

from hitherto.guards.errors import StampError
from hitherto.guards.monitor import Clock
from hitherto.integrations._agents.gatekeeper import Attempt
from hitherto.integrations._agents.monitor_store import KEY
from hitherto.integrations.pydantic_ai import messages

DATES = f"{KEY}_dates"
_DATED = (BaseToolReturnPart, UserPromptPart)
Whose: TypeAlias = Literal["guards", "engine"]
_Stored: TypeAlias = dict[str, dict[Whose, float]]


class Dates:
    """One run's."""

    def __init__(self, guards: Clock | None, engine: Clock | None) -> None:
        given: dict[Whose, Clock | None] = {"guards": guards, "engine": engine}
        self._clocks = {whose: c for whose, c in given.items() if c and c is not time.time}
        self._known: _Stored = {}
        self._began = time.time()

    def load(self, history: Iterable[ModelMessage]) -> None:
        for message in history if self._clocks else ():
            try:
                self._known |= msgspec.convert((message.metadata or {}).get(DATES, {}), _Stored)
            except msgspec.ValidationError as error:
                raise StampError(f"the times stored under `{DATES}` are damaged: {error}") from None

    def of(self, whose: Whose, timestamp: datetime) -> float:
        """A message that no run has seen come is as old as its timestamp says."""
        then = timestamp.timestamp()
        if (clock := self._clocks.get(whose)) is None:
            return then
        known = self._known.setdefault(repr(then), {})
        if whose not in known:
            known[whose] = float(clock()) - (time.time() - then if then < self._began else 0)
        return known[whose]

    def after(self, caller: "Dates") -> messages.Date:
        """For the messages of a calling agent, whose run may have dated them by the same clock."""
        shares = caller._clocks.get("guards") == self._clocks.get("guards")
        return functools.partial((caller if shares else self).of, "guards")

    def of_call(self, attempt: Attempt) -> dict[str, float]:
        """For the note on its answer, whose timestamp may be much later than either time."""
        if not (times := attempt.times()) and attempt.time is not None and "guards" in self._clocks:
            times = [float(attempt.time), float(self._clocks["guards"]())]
        if not times:
            return {}
        return {"began": times[0], "time": times[1] if attempt.ended is None else attempt.ended}

    def see(self, seen: Iterable[ModelMessage]) -> _Stored:
        return {
            repr(one.timestamp()): {whose: self.of(whose, one) for whose in self._clocks}
            for one in _timestamps(seen if self._clocks else ())
        }

    def mark(self, history: Sequence[ModelMessage]) -> None:
        """The latest response, and the requests after it."""
        if self._clocks:
            if (place := messages.last_response(history)) >= 0:
                exchange = history[messages.last_response(history[:place]) + 1 : place + 1]
                messages.mark(history[place], DATES, self.see(exchange))
            for request in history[place + 1 :]:
                messages.mark(request, DATES, self.see([request]))


def _timestamps(seen: Iterable[ModelMessage]) -> Iterator[datetime]:
    for message in seen:
        if isinstance(message, ModelResponse):
            yield message.timestamp
        yield from (p.timestamp for p in message.parts if isinstance(p, _DATED))
