"""What each step of an exchange of stamps comes to (spec/conformance.md, C13 and C14).

Each run is kept as a trace, and the guards' oracle is asked about all of it at every step. There
are no stamps here: a message is refused for how it was sent, and not for what it holds.
"""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any, TypeAlias

import msgspec

from hitherto_spec.guards.oracle import Oracle
from hitherto_spec.guards.parser import parse_guards
from hitherto_spec.guards.runs import moments

MOST_RESTORES = 7  # of one monitor; after more, a late message may be out of reach (M11)


class _Step(msgspec.Struct, frozen=True, kw_only=True, tag_field="do", tag=str.lower):
    lifeline: str
    run: str = "r"


class Act(_Step, frozen=True, kw_only=True):
    set: dict[str, Any] = {}
    event: str = ""


class Send(Act, frozen=True, kw_only=True):
    id: str
    key: str | None = None


class Receive(Act, frozen=True, kw_only=True):
    id: str | list[str]
    key: str | None = None


class Decide(_Step, frozen=True, kw_only=True):
    guard: str


class Restore(_Step, frozen=True, kw_only=True):
    pass


class Forge(msgspec.Struct, frozen=True, tag_field="do", tag=str.lower):
    """A message with one sent stamp's payload, and another's tag."""

    id: str
    payload: str
    tag: str


Step: TypeAlias = Act | Send | Receive | Decide | Restore | Forge


class Outcome(msgspec.Struct, frozen=True, omit_defaults=True):
    holds: list[str] = []  # the guards that do, at the lifeline's latest event
    decided: bool | None = None
    violations: list[str] = []
    refused: bool = False


def outcomes(guards: str, steps: Iterable[Step]) -> list[Outcome]:
    return list(map(Definition(guards).step, steps))


def messages(step: Receive) -> list[str]:
    return step.id if isinstance(step.id, list) else [step.id]


class Definition:
    def __init__(self, guards: str) -> None:
        self.guards = parse_guards(guards)
        self.traces: dict[str, list[dict[str, Any]]] = defaultdict(list)  # by run
        self.sent: dict[str, Send] = {}  # so none that is forged

    def step(self, step: Step) -> Outcome:
        if isinstance(step, Forge):
            return Outcome()
        refused = isinstance(step, Receive) and not self.accepts(step)
        happens = not refused and not isinstance(step, Restore)  # M6
        if happens:
            self.traces[step.run].append(self.line(step))
        truths = self.truths(step.run, step.lifeline)
        kinds = {name: self.guards.definitions[name].keyword for name in truths}
        holds = [name for name in truths if kinds[name] == "guard" and truths[name]]
        broken = [name for name in truths if kinds[name] == "invariant" and not truths[name]]
        decided = truths[step.guard] if isinstance(step, Decide) else None
        return Outcome(holds, decided, broken if happens else [], refused)

    def accepts(self, step: Receive) -> bool:
        """M7, M8."""
        sends = map(self.sent.get, messages(step))
        return all(send and (send.run, send.key) == (step.run, step.key) for send in sends)

    def line(self, step: _Step) -> dict[str, Any]:
        line: dict[str, Any] = {"lifeline": step.lifeline}
        if isinstance(step, Act):
            line |= {"set": step.set, "event": step.event}
        if isinstance(step, Send):
            line["send"], self.sent[step.id] = step.id, step
        if isinstance(step, Receive):
            line["recv"] = step.id
        return line

    def truths(self, run: str, lifeline: str) -> dict[str, bool]:
        """M1. Of what is asked on the lifeline, in file order. Before its first event, nothing."""
        events = moments(self.traces[run])
        own = [n for n, event in enumerate(events) if event.lifeline == lifeline]
        named = Oracle(events, self.guards).named
        return {
            name: own[-1] in named[name]
            for name, one in self.guards.definitions.items()
            if own and one.keyword != "let" and one.at in (None, lifeline)
        }
