"""Hitherto's own two implementations, as answerers of questions."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol

from hitherto import Guards, Monitor, Stamp
from hitherto.guards.compiled import Compiled
from hitherto.settlement.scheduler.scheduler import Scheduler
from hitherto_checker.conformance import answers, conversing, live_conversation, questions
from hitherto_checker.conformance.features import FEATURES
from hitherto_checker.conformance.questions import Message
from hitherto_spec import conversations
from hitherto_spec.errors import BadValue, GuardError, TraceError
from hitherto_spec.guards import oracle, syntax
from hitherto_spec.guards.data import as_data, file_as_data
from hitherto_spec.guards.parser import parse_formula, parse_guards
from hitherto_spec.settlement import messages as m
from hitherto_spec.settlement.oracle import Machine


class Steps(Protocol):
    def step(self, command: m.Command) -> list[m.Action]: ...


class Declined(BadValue):
    """An adapter cannot put this question to its peer (C3)."""


@dataclass(frozen=True)
class Builtin:
    """Called with a request, it gives the reply."""

    name: str
    verdicts: Callable[[syntax.Formula, list[Message], syntax.GuardFile], list[bool]]
    machine: Callable[[], Steps] = Machine
    features: Sequence[str] = FEATURES
    converse: conversing.Converser = conversations.outcomes

    def __call__(self, request: Message) -> Message:
        if request["op"] == "hello":
            return {"name": self.name, "features": list(self.features)}
        try:
            return {"id": request.get("id"), questions.OPS[request["op"]][1]: self.answer(request)}
        except Declined as reason:
            return {"id": request.get("id"), "declined": reason.message}

    def answer(self, question: Message) -> Any:
        if question["op"] == "verdicts":
            formula, within = questions.formula_of(question)
            try:
                return self.verdicts(formula, question["trace"], within)
            except TraceError:  # an event is refused
                return None
        if question["op"] == "settle":
            machine, commands = self.machine(), questions.commands_of(question)
            return [[answers.plain(a) for a in machine.step(command)] for command in commands]
        if question["op"] == "converse":
            return conversing.answer(question, self.converse)
        try:
            if question["op"] == "parse":
                return as_data(parse_formula(question["text"]))
            return file_as_data(parse_guards(question["text"]))
        except GuardError:
            return None


def _monitor_verdicts(
    formula: syntax.Formula, trace: list[Message], within: syntax.GuardFile
) -> list[bool]:
    """A monitor for each lifeline, with every stamp sent as text."""
    source = replace(within, definitions={"g": syntax.Definition("guard", "g", formula)})
    guards = Guards(Compiled(source))
    monitors: dict[str, Monitor] = {}
    stamps: dict[str, Stamp] = {}
    verdicts = []

    def clock() -> Any:
        return line.get("time")

    for line in trace:
        if (name := line["lifeline"]) not in monitors:
            monitors[name] = guards._monitor(name, "conformance", None, None, clock)
        # A trace may set a kept name, to no effect (G48). A monitor refuses to be given one.
        given = line.get("set", {}).items()
        values = {k: value for k, value in given if k.partition(".")[0] not in within.kept}
        monitor, incoming = monitors[name], [stamps[one] for one in questions.received(line)]
        try:
            if incoming:
                monitor.receive(incoming, values, line.get("event", ""))
            else:
                monitor.act(values, line.get("event", ""))
        except GuardError as error:
            raise TraceError._from(error) from None
        if "send" in line:
            stamps[line["send"]] = guards.decode(guards.encode(monitor.stamp))
        verdicts.append(monitor.holds("g"))
    return verdicts


SPEC = Builtin("spec", oracle.verdicts, Machine)
REFERENCE = Builtin("reference", _monitor_verdicts, Scheduler, converse=live_conversation.outcomes)


def defined_answer(question: Message) -> Any:
    """What the definitions say, in normal form."""
    return answers.read(question, SPEC(question))
