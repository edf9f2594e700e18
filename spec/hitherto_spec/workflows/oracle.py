"""What a workflow means (W7 to W9): a sequential program that writes a chart.

This is the definition that the concurrent runtime and the verifier are held to. Keep it obvious.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeAlias

from hitherto_spec.guards import syntax
from hitherto_spec.guards.oracle import verdicts
from hitherto_spec.guards.walking import timed_lifelines
from hitherto_spec.values import Number, Value, copy_value
from hitherto_spec.workflows.tree import Act, Block, Expression, If, Program, Send, Test, While

Line: TypeAlias = dict[str, Any]
Perform: TypeAlias = Callable[[Act, list[Any]], Any]  # an action's result, given its names' values
Clock: TypeAlias = Callable[[str, int], Number]  # the time of a lifeline's event, by its number


class Run:
    """Iterate over it for its events, which may never end."""

    def __init__(
        self,
        program: Program,
        arguments: Mapping[str, Any],
        perform: Perform,
        as_value: Callable[[Any], Value] = copy_value,
        clock: Clock = lambda lifeline, number: 0,
    ) -> None:
        self.chart: list[Line] = []
        self._program, self._arguments = program, dict(arguments)
        self._perform, self._as_value = perform, as_value
        self._clock, self._timed = clock, timed_lifelines(program.guards)
        self._variables: dict[str, dict[str, Any]] = defaultdict(dict)
        self._counts: dict[str, int] = defaultdict(int)

    def __iter__(self) -> Iterator[Line]:
        yield self._event(self._program.start, self._arguments)
        yield from self._block(self._program.body)

    def result(self) -> Any:
        """Once the events have ended."""
        last = self._program.result
        return None if last is None else self._evaluate(last.lifeline, last.expression)

    def violations(self) -> list[tuple[int, str]]:
        """Each invariant that is false so far, after the position of its event."""
        guards = self._program.guards
        return sorted(
            (position, name)
            for name, definition in guards.definitions.items()
            if definition.keyword == "invariant"
            for position, holds in enumerate(verdicts(syntax.Named(name), self.chart, guards))
            if not holds and definition.is_asked_on(self.chart[position]["lifeline"])
        )

    def verdict(self, guard: str) -> bool:
        """The guard's value at the latest event."""
        return verdicts(syntax.Named(guard), self.chart, self._program.guards)[-1]

    def value(self, act: Act) -> Any:
        inputs = self._inputs(act.lifeline, act.expression)
        return self._perform(act, inputs) if act.is_action else act.expression.evaluate(*inputs)

    def _block(self, block: Block) -> Iterator[Line]:
        for statement in block:
            match statement:
                case Act(lifeline, label=label):
                    values = statement.assignments(self.value(statement))
                    yield self._event(lifeline, values, event=label)
                case Send(sender, receiver, names):
                    values = {name: self._variables[sender][name] for name in names}
                    yield from self._message(sender, receiver, values)
                case If(test, then, otherwise, told):
                    taken = yield from self._test(test, told, told)
                    yield from self._block(then if taken else otherwise)
                case While(test, body, told, told_at_exit):
                    while (yield from self._test(test, told, told_at_exit)):
                        yield from self._block(body)

    def _test(self, test: Test, if_taken: tuple[str, ...], if_not: tuple[str, ...]) -> Any:
        line = self._event(test.owner, {})
        if isinstance(test.asks, str):
            answer = self.verdict(test.asks)
            line |= {"decide": test.asks, "result": answer}
        else:
            answer = self._evaluate(test.owner, test.asks)
        yield line
        taken = answer != test.negated
        for other in if_taken if taken else if_not:
            yield from self._message(test.owner, other, {}, line.get("time"))
        return taken

    def _message(
        self, sender: str, receiver: str, values: dict[str, Any], time: Number | None = None
    ) -> Iterator[Line]:
        message = f"{sender}#{self._counts[sender] + 1}"
        yield self._event(sender, {}, time, send=message, to=receiver)
        yield self._event(receiver, values, recv=message)

    def _event(
        self, lifeline: str, values: dict[str, Any], time: Number | None = None, /, **keys: str
    ) -> Line:
        self._counts[lifeline] += 1
        self._variables[lifeline] |= values
        shown = {name: self._as_value(value) for name, value in values.items()}
        line = {"lifeline": lifeline, **keys, "set": shown}
        self.chart.append({key: value for key, value in line.items() if value})
        if self._timed & {None, lifeline}:
            number = self._counts[lifeline]
            self.chart[-1]["time"] = self._clock(lifeline, number) if time is None else time
        return self.chart[-1]

    def _inputs(self, lifeline: str, expression: Expression) -> list[Any]:
        return [self._variables[lifeline][name] for name in expression.names]

    def _evaluate(self, lifeline: str, expression: Expression) -> Any:
        return expression.evaluate(*self._inputs(lifeline, expression))
