"""Hitherto's own two implementations, as answerers of questions."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from hitherto import Guards, Monitor, Stamp
from hitherto.guards.compiled import Compiled
from hitherto.settlement.scheduler.scheduler import Scheduler
from hitherto_checker.conformance import answers, conversing, live_conversation, questions
from hitherto_checker.conformance.features import FEATURES
from hitherto_checker.conformance.questions import Message
from hitherto_spec import conversations
from hitherto_spec.errors import GuardError
from hitherto_spec.guards import oracle, syntax
from hitherto_spec.guards.data import as_data, file_as_data, from_data
from hitherto_spec.guards.parser import parse_formula, parse_guards
from hitherto_spec.settlement import messages as m
from hitherto_spec.settlement.oracle import Machine


class Steps(Protocol):
    def step(self, command: m.Command) -> list[m.Action]: ...


@dataclass(frozen=True)
class Builtin:
    """Called with a request, it gives the reply."""

    name: str
    verdicts: Callable[[syntax.Formula, list[Message]], list[bool]]
    machine: Callable[[], Steps] = Machine
    features: Sequence[str] = FEATURES
    converse: conversing.Converser = conversations.outcomes

    def __call__(self, request: Message) -> Message:
        if request["op"] == "hello":
            return {"name": self.name, "features": list(self.features)}
        return {"id": request.get("id"), questions.OPS[request["op"]][1]: self.answer(request)}

    def answer(self, question: Message) -> Any:
        if question["op"] == "verdicts":
            return self.verdicts(from_data(question["formula"]), question["trace"])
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


def _monitor_verdicts(formula: syntax.Formula, trace: list[Message]) -> list[bool]:
    """A monitor for each lifeline, with every stamp sent as text."""
    source = syntax.GuardFile(definitions={"g": syntax.Definition("guard", "g", formula)})
    guards = Guards(Compiled(source))
    monitors: dict[str, Monitor] = {}
    stamps: dict[str, Stamp] = {}
    verdicts = []
    for line in trace:
        if (name := line["lifeline"]) not in monitors:
            monitors[name] = guards._monitor(name, "conformance", None, None)
        monitor, update = monitors[name], (line.get("set"), line.get("event", ""))
        if incoming := [stamps[message] for message in questions.received(line)]:
            monitor.receive(incoming, *update)
        else:
            monitor.act(*update)
        if "send" in line:
            stamps[line["send"]] = guards.decode(guards.encode(monitor.stamp))
        verdicts.append(monitor.holds("g"))
    return verdicts


SPEC = Builtin("spec", oracle.verdicts, Machine)
REFERENCE = Builtin("reference", _monitor_verdicts, Scheduler, converse=live_conversation.outcomes)


def defined_answer(question: Message) -> Any:
    """What the definitions say, in normal form."""
    return answers.read(question, SPEC(question))
