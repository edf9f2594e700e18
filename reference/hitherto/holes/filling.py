"""Filling one hole: attempts, each of them all or nothing, until one is done."""

import concurrent.futures
import dataclasses
import functools
from collections.abc import Callable
from typing import Any

from hitherto.holes import prompts, settling
from hitherto.holes.chat import Model, ModelError
from hitherto.holes.checking.check import check
from hitherto.holes.checking.nesting import Site
from hitherto.holes.describing.scope import Scope
from hitherto.holes.endpoint import Endpoint
from hitherto.holes.outcomes import Attempt, Diagnostic, Halt, HoleError
from hitherto.holes.running.caller import in_background
from hitherto.holes.running.context import Context, Trail
from hitherto.holes.running.run import Run
from hitherto.holes.running.translation import Program
from hitherto.settlement.embedding import (
    Block,
    EngineHandle,
    unwrap,
)
from hitherto_spec.errors import HithertoError
from hitherto_spec.text import clip, counted

WIDEST = 16  # parts of one `parallel` that run at once
_POLL_SECONDS = 0.05


@dataclasses.dataclass
class Hole:
    task: str
    scope: Scope
    context: Context
    engine: EngineHandle | None
    model: Model | None
    code: str | None = None  # if it is given, there is no model, and one attempt
    around: prompts.Around | None = None
    on_attempt: Callable[[Attempt], object] | None = None

    def fill(self) -> Any:
        """Raises HoleError."""
        tried: list[Attempt] = []
        while True:
            trail, code, value, halt = Trail(self.context), self.code or "", None, None
            try:
                self.context.meter.descend(self.context.depth)
                code = self._ask(tried) if self.code is None else self.code
                value = self._attempt(code, trail)
            except Halt as stopped:
                halt = stopped
            finally:
                trail.over = True
            tried.append(self._record(code, trail, halt))
            if halt is None:
                return value
            last = self.code is not None or len(tried) >= self.context.attempts
            if halt.final or trail.lasting or last:
                raise self._error(halt, trail, tried) from halt.__cause__

    def _ask(self, tried: list[Attempt]) -> str:
        context, model = self.context, self.model
        assert model is not None
        context.caller.check()
        context.meter.spend("model_calls")
        may_nest = context.worker is not None and context.meter.may_descend(context.depth + 1)
        messages = prompts.messages(self.task, self.scope, self.around, tried, may_nest=may_nest)
        work = functools.partial(model.call_async if type(model) is Endpoint else model, messages)
        ask = functools.partial(context.caller.call, work, context.meter.seconds_left())
        if context.caller.is_async:  # a model that blocks is left to finish by itself
            asked = in_background(ask)
            while not concurrent.futures.wait([asked], _POLL_SECONDS).done:
                context.check()
            reply, error = unwrap(asked.result())
        else:
            reply, error = ask()
        if error is None or isinstance(error, Exception):
            context.check()
        if isinstance(error, ModelError):
            fault = Diagnostic("L18", error.message)
            raise Halt("no reply", fault, final=not error.retryable, hint=error.hint) from error
        if not isinstance(unwrap((reply, error)), str):
            hint = "a model takes a list of messages, and returns the reply's text"
            raise HithertoError(f"the model returned {type(reply).__name__}, not text", hint=hint)
        return prompts.code_in(reply)

    def _attempt(self, code: str, trail: Trail) -> Any:
        context = self.context
        may_nest = context.worker is not None
        program = Program(check(code, self.scope, may_nest=may_nest, tick=context.check))

        def run() -> Any:
            if trail.lasting:
                message = "its transaction lost a race, and the code cannot be run again"
                raise Halt("failed", Diagnostic("L18", message))
            trail.calls.clear()
            trail.output = ""
            context.check()
            value = Run(program, self.scope, trail, nest).result()
            context.check()
            return value

        nest = functools.partial(self._nest, code, trail)
        return settling.all_or_nothing(self.engine, context, run)

    def _nest(
        self,
        code: str,
        trail: Trail,
        site: Site,
        tasks: list[str],
        scope: Scope,
        line: int | None,
        memory: int,
    ) -> Any:
        width = max(1, min(len(tasks), WIDEST))
        context = dataclasses.replace(
            self.context, depth=self.context.depth + 1, memory=max(0, memory // width), parent=trail
        )
        engine = block.engine if self.engine and (block := Block.enclosing()) else None
        # With less than the whole scope, it is not shown the code either, which may hold data.
        around = (code, line) if site.inherits else None

        def hole(task: str) -> Hole:
            return Hole(task, scope, context, engine, context.worker, around=around)

        if not site.many:
            return hole(tasks[0]).fill()
        work = functools.partial(_side_by_side, hole, tasks, width, context)
        return settling.all_or_nothing(engine, context, work)

    def _record(self, code: str, trail: Trail, halt: Halt | None) -> Attempt:
        attempt = Attempt(
            self.task,
            self.context.depth,
            code,
            halt.outcome if halt else "done",
            halt.diagnostics if halt else (),
            tuple(trail.calls),
            trail.output,
            tuple(trail.nested),
        )
        if self.context.parent is not None:
            self.context.parent.nested.append(attempt)
        if self.on_attempt is not None:
            self.on_attempt(attempt)
        return attempt

    def _error(self, halt: Halt, trail: Trail, tried: list[Attempt]) -> HoleError:
        first = halt.diagnostics[0]
        if isinstance(halt.__cause__, HoleError):  # its message says it all, at any depth
            message = first.message
        elif self.code is not None:
            message = (
                f"the code {'was refused' if halt.outcome == 'refused' else 'failed'}: {first}"
            )
        else:
            after = counted(len(tried), "attempt")
            message = f"the hole {clip(self.task, 60)!r} was not filled in {after}: {first}"
        hint = halt.hint
        if trail.lasting and not halt.final and self.code is None:
            hint = (
                f"`{trail.lasting}` was called, and cannot be rolled back, so nothing was retried: "
                "make it a tool, or declare it `pure`"
            )
        error = HoleError(message, reason=halt.outcome, attempts=tuple(tried), hint=hint)
        error._final = halt.final or trail.lasting is not None
        return error


def _side_by_side(
    hole: Callable[[str], Hole], tasks: list[str], width: int, context: Context
) -> list[Any]:
    """After a failure no more are begun, and those under way are waited for."""
    pending = iter(list(enumerate(tasks)))
    results: list[Any] = [None] * len(tasks)
    errors: list[BaseException] = []

    def work() -> None:
        for place, task in pending:
            if errors:
                return
            try:
                results[place] = hole(task).fill()
            except BaseException as error:
                errors.append(error)

    parts = [in_background(work) for _ in range(width)]
    try:
        concurrent.futures.wait(parts)
    except KeyboardInterrupt:
        context.caller.cancel()
        concurrent.futures.wait(parts)
        raise
    if errors:
        raise max(errors, key=_gravity)
    return results


def _gravity(error: BaseException) -> int:
    """What cannot be caught must not hide behind what can."""
    if not isinstance(error, HoleError):
        return 3
    return 2 if error._final else int(error.reason == "denied")
