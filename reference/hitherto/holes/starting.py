"""From the arguments of a public call to a hole that is being filled."""

import asyncio
import contextlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from hitherto.holes import settling
from hitherto.holes.budget import Budget, Meter
from hitherto.holes.chat import Model
from hitherto.holes.checking.check import check
from hitherto.holes.describing.scope import Scope
from hitherto.holes.endpoint import Endpoint
from hitherto.holes.filling import Hole
from hitherto.holes.outcomes import Attempt, Halt, Verdict
from hitherto.holes.running.caller import Caller, in_background
from hitherto.holes.running.context import Context, Trail, calling
from hitherto.settlement.embedding import (
    Engine,
    Result,
    outwait,
    unwrap,
)
from hitherto_spec.errors import HithertoError


@dataclass(frozen=True)
class Request:
    result: object
    text: str  # the task, or the code
    is_code: bool = False
    scope: Mapping[str, object] | None = None
    model: Model | None = None
    worker: Model | None = None
    engine: Engine | None = None
    attempts: int = 3
    budget: Budget | None = None
    on_attempt: Callable[[Attempt], object] | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.text, str):
            noun = "code" if self.is_code else "task"
            raise HithertoError(f"the {noun} is text, not a {type(self.text).__name__}")
        if not self.is_code and not self.text.strip():
            raise HithertoError("the task is empty")
        if type(self.attempts) is not int or self.attempts < 1:
            raise HithertoError("`attempts` is a whole number, 1 or more")
        for name, cls in (("engine", Engine), ("budget", Budget)):
            if not isinstance(given := getattr(self, name), cls | None):
                raise HithertoError(f"`{name}` is a {type(given).__name__}, not a {cls.__name__}")
        for name in ("model", "worker", "on_attempt"):
            if (given := getattr(self, name)) is not None and not callable(given):
                hint = 'for a model by its name, write `Endpoint("name")`' * isinstance(given, str)
                raise HithertoError(f"`{name}` must be callable", hint=hint)

    def verdict(self) -> Verdict:
        try:
            check(self.text, self._scope())
        except Halt as halt:
            return Verdict(halt.diagnostics)
        return Verdict(())

    def fill(self) -> Any:
        parent = _parent()
        with contextlib.closing(Caller(None, parent.context.caller if parent else None)) as caller:
            return self._fill(caller, parent)

    async def fill_async(self) -> Any:
        parent = _parent()
        caller = Caller(asyncio.get_running_loop(), parent.context.caller if parent else None)

        def start() -> asyncio.Future[Result]:
            return asyncio.wrap_future(in_background(lambda: self._fill(caller, parent)))

        return unwrap(await outwait(start, caller.cancel, lambda: caller.has_committed()))

    def _scope(self) -> Scope:
        return Scope({} if self.scope is None else self.scope, self.result)

    def _fill(self, caller: Caller, parent: Trail | None) -> Any:
        scope, outer = self._scope(), parent.context if parent else None
        model = Endpoint() if self.model is None and not self.is_code else self.model
        depth = outer.depth + 1 if outer else 0
        if outer and self.budget is None:
            meter = outer.meter
        else:
            meter = Meter(self.budget or Budget(), outer.meter if outer else None, depth)
        memory = min(meter.budget.memory, outer.memory) if outer else meter.budget.memory
        worker = model if self.worker is None else self.worker
        context = Context(caller, meter, memory, depth, worker, self.attempts, parent)
        with settling.engine_for(scope, self.engine) as engine:
            task, code = ("", self.text) if self.is_code else (self.text, None)
            return Hole(task, scope, context, engine, model, code, None, self.on_attempt).fill()


def _parent() -> Trail | None:
    trail = calling.get()
    return None if trail is None or trail.over else trail
