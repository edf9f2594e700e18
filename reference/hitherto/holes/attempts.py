"""Filling one hole: attempts, each of them all or nothing, until one is done.

`Request` turns a public call's arguments into a `Hole`. Each attempt asks the model, checks its
code, and runs that in a transaction, or in a savepoint if one is open. A failed attempt is rolled
back, and its diagnostics go into the next prompt. Nothing is retried once a function that cannot be
rolled back has been called. A nested hole is filled in the same way, while its parent's code waits.
"""

import asyncio
import concurrent.futures
import contextlib
import dataclasses
import functools
import sys
import traceback
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from hitherto.holes import prompts
from hitherto.holes.budget import Budget, Meter
from hitherto.holes.chat import Model, ModelError
from hitherto.holes.checker.check import check
from hitherto.holes.checker.host_calls import Site
from hitherto.holes.models import Endpoint
from hitherto.holes.outcomes import Attempt, Diagnostic, Halt, HoleError, Verdict
from hitherto.holes.sandbox.context import (
    Caller,
    CallerDriver,
    Context,
    Trail,
    calling,
    in_background,
)
from hitherto.holes.sandbox.run import Run
from hitherto.holes.sandbox.translation import Program
from hitherto.holes.scopes.functions import tools_behind
from hitherto.holes.scopes.scope import Scope
from hitherto.settlement.embedding import (
    Block,
    Engine,
    EngineHandle,
    Result,
    complete,
    definition_of,
    in_a_tool,
    outwait,
    unwrap,
)
from hitherto.settlement.embedding import Run as GuardedRun
from hitherto.settlement.errors import Aborted
from hitherto_spec.errors import HithertoError
from hitherto_spec.text import clip, counted

WIDEST = 16  # parts of one `parallel` that run at once
_POLL_SECONDS = 0.05
_SPARE_FRAMES = 300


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
    run: GuardedRun | None = None  # a hole in its code has it from the transaction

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
                halt = trail.withheld or stopped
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
        return all_or_nothing(self.engine, context, run, self.run)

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
            if _stack_is_low():  # a thread has a stack of its own
                return _side_by_side(hole, tasks, 1, context)[0]
            return hole(tasks[0]).fill()
        work = functools.partial(_side_by_side, hole, tasks, width, context)
        return all_or_nothing(engine, context, work)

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


def _stack_is_low() -> bool:
    """Each level of nesting takes some fifteen frames, and a check needs many more."""
    depth = sum(1 for _ in traceback.walk_stack(None))
    return depth > sys.getrecursionlimit() - _SPARE_FRAMES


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


_RUNS = 5  # of one attempt's code, if its own transaction is stale or late


@contextlib.contextmanager
def engine_for(scope: Scope, engine: Engine | None) -> Iterator[EngineHandle | None]:
    """The given one, or the open transaction's, or else one that lasts as long as the hole."""
    methods = (method for listed in scope.methods.values() for method in listed.values())
    functions = (*scope.functions.values(), *methods)
    tools = {tool: definition_of(tool) for each in functions for tool in tools_behind(each.call)}
    writers = [tool for tool, definition in tools.items() if definition.contract.kind != "read"]
    block = Block.enclosing()
    if in_a_tool() and not tools:
        yield None  # inside a tool no transaction can begin, and this hole needs none
    elif handle := EngineHandle.of(engine) if engine else block.engine if block else None:
        for tool in writers:
            if handle.tools.get(tool.__name__) is not tools[tool]:
                message = f"`{tool.__name__}` is in the scope, but not among the engine's tools"
                raise HithertoError(message, hint="add it to `tools=`")
        yield handle
    elif tools:
        with Engine(":memory:", tools=writers) as own:
            yield EngineHandle.of(own)
    else:
        yield None


def all_or_nothing(
    engine: EngineHandle | None,
    context: Context,
    work: Callable[[], Any],
    run: GuardedRun | None = None,
) -> Any:
    """Raises Halt if another attempt could do better, and Aborted if none could."""
    if engine is None:
        return work()
    outer = Block.enclosing()
    timeout = None if outer else min(engine.timeout, max(context.meter.seconds_left(), 0.001))

    def as_root() -> Any:
        """A cancellation must end a wait for another transaction, and no commit may follow."""
        block = Block.enclosing()
        assert block is not None
        context.caller.on_cancel = block.cancel
        if context.depth == 0:
            context.caller.has_committed = lambda: block.perhaps_committed
        return work()

    body = work if outer else as_root
    flow = engine.run(body, CallerDriver(context.caller), timeout=timeout, attempts=_RUNS, run=run)
    try:
        return unwrap(complete(flow))
    except Aborted as error:
        context.check()
        if outer is not None and outer.abort_reason is not None:
            raise
        if error.reason == "refused":
            hint = f" ({error.hint})" if error.hint else ""
            raise Halt("denied", Diagnostic("L16", error.message + hint)) from error
        if error.reason == "unknown":
            raise Halt("failed", Diagnostic("L17", error.message)) from error
        raise


@dataclass(frozen=True)
class Request:
    result: object
    text: str  # the task, or the code
    is_code: bool = False
    scope: Mapping[str, object] | None = None
    model: Model | None = None
    worker: Model | None = None
    engine: Engine | None = None
    run: str | None = None
    context: object = None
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
        with engine_for(scope, self.engine) as engine:
            task, code = ("", self.text) if self.is_code else (self.text, None)
            run = self._run(engine)
            return Hole(
                task, scope, context, engine, model, code, None, self.on_attempt, run
            ).fill()

    def _run(self, engine: EngineHandle | None) -> GuardedRun | None:
        if engine is not None:
            return engine.named_run(self.run, self.context)
        if self.engine is None and not (self.run is None and self.context is None):
            hint = "give the hole an `engine` with `guards=`"
            raise HithertoError("`run` and `context` are for guards", hint=hint)
        return None


def _parent() -> Trail | None:
    trail = calling.get()
    return None if trail is None or trail.over else trail
