"""Running checked code to its result, answering each request that it makes on the way."""

import contextlib
import time
from collections.abc import Callable
from typing import Any, TypeAlias

import pydantic_monty as monty

from hitherto.holes import marks
from hitherto.holes.budget import Budget, Meter
from hitherto.holes.checker.host_calls import Site
from hitherto.holes.outcomes import Diagnostic, Halt, HoleError
from hitherto.holes.sandbox import declarations, session
from hitherto.holes.sandbox.context import Trail
from hitherto.holes.sandbox.host import Host, Reply
from hitherto.holes.sandbox.translation import Program
from hitherto.holes.sandbox.wire import TOO_DEEP, Wire, numbers
from hitherto.holes.scopes.scope import Known, Scope
from hitherto.values import shapes as s
from hitherto_spec.errors import HithertoError
from hitherto_spec.text import clip

LONGEST_OUTPUT = 10_000  # characters that are kept of what the code prints

# Fills a site's holes, given their tasks, their scope, the line and the memory that is left.
Nest: TypeAlias = Callable[[Site, list[str], Scope, int | None, int], Any]


class Run:
    def __init__(self, program: Program, scope: Scope, trail: Trail, nest: Nest) -> None:
        self._program, self._scope, self._trail, self._nest = program, scope, trail, nest
        self._context = trail.context
        self._host = Host(scope, trail, Wire(scope))

    def result(self) -> Any:
        """Raises Halt if there is none."""
        context, host = self._context, self._host
        text, inputs = self._inputs()
        try:
            with session.sandbox(context.meter, context.memory, context.caller.check) as box:
                box.session.feed_run(session.prelude(self._program.needs_library))
                start = box.session.feed_start
                step = box.step(start, text, inputs=inputs, print_callback=self._print)
                while not isinstance(step, monty.MontyComplete):
                    step = box.step(step.resume, {"return_value": self._answer(host, step)})
                output = step.output
        except monty.MontyError as error:
            if session.is_out_of_memory(error):
                context.meter.exhaust("memory")
            raise self._failure(error) from host.raised
        try:
            value = host.wire.receive(output)
            self._scope.check(self._scope.result, value)
            if any(self._is_handle(number) for number in numbers(output)):
                raise s.Mismatch("holds a handle, which dies with its hole")
        except s.Mismatch as mismatch:
            raise Halt("failed", Diagnostic("L14", mismatch.of("the result"))) from None
        return value

    def _is_handle(self, number: int) -> bool:
        value = self._host.wire.object(number)
        return not isinstance(value, marks.Classified) and self._scope.is_handle(value)

    def _inputs(self) -> tuple[str, dict[str, Any]]:
        wire, variables = self._host.wire, []
        declared = list(declarations.declare(self._scope, wire, self._program.used))
        for name, known in self._scope.variables.items():
            try:
                variables.append(wire.send(known.value))
            except s.Mismatch as mismatch:
                raise HithertoError(mismatch.of(f"`{name}` in the scope")) from None
        text = self._program.text({declaration[1] for declaration in declared})
        return text, {"__declarations__": declared, "__variables__": variables}

    def _print(self, _: str, text: str) -> None:
        self._trail.output += text[: LONGEST_OUTPUT - len(self._trail.output)]

    def _answer(self, host: Host, step: session.Step) -> Reply:
        kind, parts = _request(host, step)
        match kind:
            case "call":
                return host.call(*parts)
            case "method":
                return host.method(*parts)
            case "nest":
                return self._nested(step, *parts)
        return self._answer_quietly(host, step)

    def _answer_quietly(self, host: Host, step: Any) -> Reply:
        """The requests that have no effect, which are all that a mapped function may make."""
        kind, parts = _request(host, step)
        if kind == "make":
            return host.make(*parts)
        if kind == "borrow":
            start, reply = time.monotonic(), session.answer(*parts)
            if host is self._host:
                self._context.meter.spend("code_seconds", time.monotonic() - start)
            return reply
        if kind == "map":
            if host is self._host:  # inside, even a count could tell of the secret
                self._context.meter.spend("tool_calls")
            return ["return", [False, host.wire.send(self._mapped(host, step, *parts))]]
        if kind == "deep":
            raise host.halt("failed", "L13" if host.line else "L14", f"a value {TOO_DEEP}")
        raise host.halt("denied", "L12", "the code asked for something outside its scope")

    def _mapped(self, outer: Host, step: Any, number: int) -> marks.Classified[object]:
        """Runs the function in a copy of the sandbox, of which only its result is kept."""
        context, state = self._context, step.dump()
        host = Host(self._scope, Trail(context), outer.wire.fork())
        # Its time is not charged, since what is left would tell of the secret.
        own = Meter(Budget(code_seconds=context.meter.budget.code_seconds), None, 0)
        mapped = marks.crossed()
        with (
            session.sandbox(own, context.memory, context.check) as box,
            contextlib.suppress(Exception),
        ):
            secret = host.wire.send(host.wire.object(number).reveal())
            step = box.session.load_snapshot(state, print_callback=lambda *_: None)
            step = box.step(step.resume, {"return_value": ["return", [True, secret]]})
            while (request := _request(host, step))[0] != "mapped":
                step = box.step(step.resume, {"return_value": self._answer_quietly(host, step)})
            mapped = marks.crossed(host.wire.receive(*request[1]))
        context.check()
        return mapped

    def _nested(self, step: Any, number: int, task: Any, given: dict[str, Any]) -> Reply:
        host, site = self._host, self._program.sites[number]
        tasks = task if site.many else [task]
        if type(tasks) is not list or any(type(each) is not str for each in tasks):
            raise host.halt("denied", "L13", "the task of a nested hole is not text")
        entries = dict(site.entries)
        for name, sent in given.items():
            try:
                value = host.wire.receive(sent)
                self._scope.check_given(site.variables[name], value)
                entries[name] = Known(site.variables[name], value)
            except s.Mismatch as mismatch:
                if not site.inherits:
                    raise host.halt("denied", "L13", mismatch.of(f"`{name}`")) from None
        try:
            scope = Scope(entries, site.result, self._scope)
        except HithertoError as error:
            raise host.halt("failed", "L19", f"in a nested hole, {error.message}") from None
        memory = self._context.memory - len(step.dump())
        try:
            return ["return", host.wire.send(self._nest(site, tasks, scope, host.line, memory))]
        except HoleError as error:
            host.check_going_on(None)
            return host.failure("agent", error)

    def _failure(self, error: monty.MontyError) -> Halt:
        if not isinstance(error, monty.MontyRuntimeError | monty.MontySyntaxError):
            return Halt("failed", Diagnostic("L15", f"the sandbox failed: {clip(str(error), 300)}"))
        frames = [frame for frame in error.traceback() if frame.filename == session.CODE_FILE]
        line = self._program.written_line(frames[-1].line) if frames else None
        message, raised = error.display("type-msg"), self._host.raised
        if raised is not None and error.display("msg") == getattr(raised, "message", str(raised)):
            message = f"{type(raised).__name__}: {error.display('msg')}"
        return Halt("failed", Diagnostic("L15", clip(message.removesuffix(": "), 1000), line))


def _request(host: Host, step: session.Step) -> tuple[str, tuple[Any, ...]]:
    if not isinstance(step, monty.FunctionSnapshot) or step.function_name != "_host":
        return "other", ()
    kind, line, *parts = step.args
    host.line = line or None
    return kind, tuple(parts)
