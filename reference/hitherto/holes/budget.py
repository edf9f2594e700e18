"""The limits that a tree of holes shares."""

import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, NoReturn

from hitherto.holes.outcomes import Diagnostic, Halt
from hitherto.settlement.embedding import (
    seconds,
)
from hitherto_spec.errors import HithertoError

_DEEPEST = 64  # each level takes frames of the host's own stack
_LEAST_MEMORY = 1 << 20

Counted = Literal["model_calls", "tool_calls", "code_seconds"]


@dataclass(frozen=True, kw_only=True)
class Budget:
    """Limits for a hole and all the holes in it. Each hole that is given one starts afresh.

    `seconds` is on the clock, with models and tools. `code_seconds` is only the time in which
    code runs. `memory` is in bytes.
    """

    depth: int = 32
    model_calls: int = 100
    tool_calls: int = 1000
    seconds: float = 600.0
    code_seconds: float = 10.0
    memory: int = 256 << 20

    def __post_init__(self) -> None:
        for name, least, most in (
            ("depth", 0, _DEEPEST),
            ("model_calls", 0, 1 << 50),
            ("tool_calls", 0, 1 << 50),
            ("memory", _LEAST_MEMORY, 1 << 50),
        ):
            if type(given := getattr(self, name)) is not int or not least <= given <= most:
                span = f"from {least} to {most}" if name == "depth" else f"{least:,} or more"
                raise HithertoError(f"a budget's `{name}` is a whole number, {span}")
        seconds("seconds", self.seconds)
        seconds("code_seconds", self.code_seconds)


class Meter:
    """What has been used of a budget. Use counts against every budget around it too.

    `depth` is that of the hole which was given the budget.
    """

    def __init__(self, budget: Budget, outer: "Meter | None", depth: int) -> None:
        self.budget = budget
        self._outer = outer
        self._depth = depth
        self._deadline = time.monotonic() + budget.seconds
        self._used: dict[Counted, float] = {"model_calls": 0, "tool_calls": 0, "code_seconds": 0}
        self._lock: threading.Lock = outer._lock if outer else threading.Lock()
        self._spent: str | None = None

    def check(self) -> None:
        """Raises if a limit was ever passed: no function in between can take that back."""
        for meter in self._chain():
            if meter._spent is not None:
                meter.exhaust(meter._spent)
            if time.monotonic() >= meter._deadline:
                meter.exhaust("seconds")

    def spend(self, what: Counted, amount: float = 1) -> None:
        self.check()
        with self._lock:
            for meter in self._chain():
                meter._used[what] += amount
            over = [m for m in self._chain() if m._used[what] > getattr(m.budget, what)]
        if over:
            over[-1].exhaust(what)

    def descend(self, depth: int) -> None:
        for meter in self._chain():
            if depth - meter._depth > meter.budget.depth:
                meter.exhaust("depth")

    def may_descend(self, depth: int) -> bool:
        return all(depth - meter._depth <= meter.budget.depth for meter in self._chain())

    def seconds_left(self) -> float:
        return min(meter._deadline for meter in self._chain()) - time.monotonic()

    def exhaust(self, what: str) -> NoReturn:
        self._spent = self._spent or what
        limit = getattr(self.budget, what)
        message = f"the budget is spent: `{what}` is {limit:,}"
        raise Halt("spent", Diagnostic("L21", message), hint=f"give `budget=Budget({what}=...)`")

    def _chain(self) -> Iterator["Meter"]:
        meter: Meter | None = self
        while meter is not None:
            yield meter
            meter = meter._outer
