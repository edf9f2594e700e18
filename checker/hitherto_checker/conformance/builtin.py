"""Hitherto's own two implementations, as answerers of questions."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import msgspec

from hitherto.settlement.scheduler.scheduler import Scheduler
from hitherto_checker.conformance import answers, questions
from hitherto_checker.conformance.features import FEATURES
from hitherto_checker.conformance.live import conversations as live_conversations
from hitherto_checker.conformance.live import engines, monitors
from hitherto_checker.conformance.questions import Message
from hitherto_checker.conformance.scripts import SCRIPTS
from hitherto_spec import conversations, exchanges
from hitherto_spec.errors import BadValue, GuardError, TraceError
from hitherto_spec.guards import oracle, syntax
from hitherto_spec.guards.data import as_data, file_as_data
from hitherto_spec.guards.parser import parse_formula, parse_guards
from hitherto_spec.settlement import engine, scripts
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
    converse: Callable[..., list[conversations.Outcome]] = conversations.outcomes
    exchange: Callable[..., list[exchanges.Outcome]] = exchanges.outcomes
    transact: Callable[..., list[scripts.Outcome]] = engine.outcomes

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
        if question["op"] in SCRIPTS:
            return list(map(msgspec.to_builtins, self._follow(question)))
        try:
            if question["op"] == "parse":
                return as_data(parse_formula(question["text"]))
            return file_as_data(parse_guards(question["text"]))
        except GuardError:
            return None

    def _follow(self, question: Message) -> Sequence[msgspec.Struct]:
        asked = SCRIPTS[question["op"]].parsed(question)
        if question["op"] == "exchange":
            return self.exchange(asked.guards, asked.guards_at, asked.steps)
        if question["op"] == "transact":
            return self.transact(asked.tools, asked.steps)
        return self.converse(asked.guards, asked.steps, asked.guarded, asked.mode == "observe")


SPEC = Builtin("spec", oracle.verdicts, Machine)
REFERENCE = Builtin(
    "reference",
    monitors.verdicts,
    Scheduler,
    converse=live_conversations.outcomes,
    exchange=monitors.outcomes,
    transact=engines.outcomes,
)


def defined_answer(question: Message) -> Any:
    """What the definitions say, in normal form."""
    return answers.read(question, SPEC(question))
