"""What each step of an exchange of stamps comes to (spec/conformance.md, C13 and C14).

Every event keeps its whole causal past, and the guards' oracle is asked about that at every step.
There are no stamps here: a message is refused for how it was sent, or for what is in its past.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple, TypeAlias

import msgspec

from hitherto_spec.guards.data import file_as_data
from hitherto_spec.guards.oracle import Oracle
from hitherto_spec.guards.parser import parse_guards
from hitherto_spec.guards.runs import moments
from hitherto_spec.guards.syntax import At, GuardFile, Named, Remote
from hitherto_spec.guards.walking import walk
from hitherto_spec.values import spell

LISTED = 8  # incarnations, in an identity (M9)
MOST_RESTORES = LISTED - 1  # after which every fork still shows, and no message is out of reach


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
    back: bool = False  # from its previous save, which forks the lifeline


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


def outcomes(guards: str, guards_at: Mapping[str, str], steps: Iterable[Step]) -> list[Outcome]:
    return list(map(Definition(guards, guards_at).step, steps))


def messages(step: Receive) -> list[str]:
    return step.id if isinstance(step.id, list) else [step.id]


def watched(guards: GuardFile) -> set[str]:
    """M2. A `let` that nothing uses counts for nothing."""
    used = {name for name, one in guards.definitions.items() if one.keyword != "let"}
    found = set()
    for name, one in reversed(list(guards.definitions.items())):
        for node in walk(one.body) if name in used else ():
            if isinstance(node, Named):
                used.add(node.name)
            elif isinstance(node, At | Remote):
                found.add(node.lifeline)
    return found


class _Monitor(msgspec.Struct):
    """Events are places in `Definition.events`."""

    history: tuple[int, ...] = ()  # its events
    saved: tuple[int, ...] = ()  # the same, when it was last saved
    incarnation: int = 0


class _Event(NamedTuple):
    line: dict[str, Any]  # of a trace
    incarnation: int
    history: tuple[int, ...]  # its monitor's, up to and with itself
    past: frozenset[int]  # all that it knows, and itself


class Definition:
    def __init__(self, guards: str, guards_at: Mapping[str, str]) -> None:
        usual = parse_guards(guards)
        own = {lifeline: parse_guards(text) for lifeline, text in guards_at.items()}
        self.guards: dict[str, GuardFile] = defaultdict(lambda: usual, own)  # by lifeline
        self.monitors: dict[tuple[str, str], _Monitor] = defaultdict(_Monitor)
        self.events: list[_Event] = []
        self.sent: dict[str, tuple[Send, _Event]] = {}  # so none that is forged

    def step(self, step: Step) -> Outcome:
        if isinstance(step, Forge):
            return Outcome()
        monitor, guards = self.monitors[step.run, step.lifeline], self.guards[step.lifeline]
        refused = isinstance(step, Receive) and not self.accepts(step, monitor)
        happens = not refused and not isinstance(step, Restore)  # M6
        if happens:
            self.add(step, monitor)
        if isinstance(step, Restore):
            monitor.history = monitor.saved = monitor.saved if step.back else monitor.history
            monitor.incarnation += 1
        truths = self.truths(guards, step.lifeline, monitor)
        kinds = {name: guards.definitions[name].keyword for name in truths}
        holds = [name for name in truths if kinds[name] == "guard" and truths[name]]
        broken = [name for name in truths if kinds[name] == "invariant" and not truths[name]]
        decided = truths[step.guard] if isinstance(step, Decide) else None
        return Outcome(holds, decided, broken if happens else [], refused)

    def accepts(self, step: Receive, monitor: _Monitor) -> bool:
        guards, known = self.guards[step.lifeline], self.past(monitor)
        for message in messages(step):
            if message not in self.sent:  # M8
                return False
            send, event = self.sent[message]
            theirs = send.run, send.key, spell(file_as_data(self.guards[send.lifeline]))
            if theirs != (step.run, step.key, spell(file_as_data(guards))):  # M7, M8
                return False
            for name in watched(guards):
                held, offered = self.history(name, known), self.history(name, event.past)
                if name == step.lifeline and len(offered) > len(held):  # M10
                    return False
                if held[: len(offered)] != offered[: len(held)]:  # M11
                    return False
                if name == send.lifeline and self.is_out_of_reach(event, held):
                    return False
            known |= event.past
        return True

    def is_out_of_reach(self, event: _Event, history: tuple[int, ...]) -> bool:
        """M11. The first incarnation's events have no date."""
        later = {n for n in (self.events[e].incarnation for e in history) if n > event.incarnation}
        return event.incarnation > 0 and len(later) >= LISTED

    def past(self, monitor: _Monitor) -> frozenset[int]:
        return self.events[monitor.history[-1]].past if monitor.history else frozenset()

    def history(self, lifeline: str, known: frozenset[int]) -> tuple[int, ...]:
        """Of a watched lifeline, whose known events lie on one, or a receive had been refused."""
        own = [n for n in known if self.events[n].line["lifeline"] == lifeline]
        return self.events[max(own)].history if own else ()

    def add(self, step: _Step, monitor: _Monitor) -> None:
        line: dict[str, Any] = {"lifeline": step.lifeline}
        past = self.past(monitor) | {len(self.events)}
        monitor.history += (len(self.events),)
        if isinstance(step, Act):
            line |= {"set": step.set, "event": step.event}
        if isinstance(step, Receive):
            line["recv"] = step.id
            past = past.union(*(self.sent[message][1].past for message in messages(step)))
        self.events.append(event := _Event(line, monitor.incarnation, monitor.history, past))
        if isinstance(step, Send):
            line["send"], self.sent[step.id] = step.id, (step, event)

    def truths(self, guards: GuardFile, lifeline: str, monitor: _Monitor) -> dict[str, bool]:
        """M1. Of what is asked on the lifeline, in file order. Before its first event, nothing."""
        trace = [self.events[n].line for n in sorted(self.past(monitor))]
        named = Oracle(moments(trace), guards).named
        return {
            name: len(trace) - 1 in named[name]
            for name, one in guards.definitions.items()
            if trace and one.keyword != "let" and one.at in (None, lifeline)
        }
