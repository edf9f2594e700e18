"""Monitors and their stamps."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from hitherto import Guards, HithertoError, Monitor, Stamp, StampError, Violation
from hitherto.guards.compiled import Compiled
from hitherto_checker.conformance.live import quietly
from hitherto_checker.conformance.questions import Message
from hitherto_spec import exchanges as x
from hitherto_spec.errors import GuardError, TraceError
from hitherto_spec.guards import syntax
from hitherto_spec.guards.parser import parse_guards

_KEY = b"conformance"


@quietly()
def verdicts(formula: syntax.Formula, trace: list[Message], within: syntax.GuardFile) -> list[bool]:
    """Of monitors in one process, which must be those of monitors that only text connects."""
    source = replace(within, definitions={"g": syntax.Definition("guard", "g", formula)})
    guards = Guards(Compiled(source))
    # A trace may set a kept name, to no effect (G48). A monitor refuses to be given one.
    trace = [{**line, "set": _without_kept(line.get("set", {}), within)} for line in trace]
    found = _verdicts(guards, trace, apart=False)
    if _verdicts(guards, trace, apart=True) != found:
        raise HithertoError("the verdicts change if stamps are encoded and monitors restored")
    if found is None:
        raise TraceError("an event is refused")
    return found


def _without_kept(values: Message, within: syntax.GuardFile) -> Message:
    return {name: one for name, one in values.items() if name.partition(".")[0] not in within.kept}


def _verdicts(guards: Guards, trace: list[Message], *, apart: bool) -> list[bool] | None:
    """If `apart`, each stamp is signed text, and each monitor is restored as often as it may be."""
    left = Counter(line["lifeline"] for line in trace)
    strides = {name: -(-count // x.MOST_RESTORES) for name, count in left.items()}
    stamps: dict[str, Stamp] = {}
    found = []

    def clock() -> Any:
        return line.get("time")

    monitors = {name: guards.monitor(name, run="conformance", clock=clock) for name in left}
    for line in trace:
        name = line["lifeline"]
        try:
            verdict, stamp = _event(monitors[name], line, stamps)
        except GuardError:
            return None
        found.append(verdict)
        if "send" in line:
            stamps[line["send"]] = (
                guards.decode(guards.encode(stamp, key=_KEY), key=_KEY) if apart else stamp
            )
        left[name] -= 1
        if apart and left[name] and not left[name] % strides[name]:
            monitors[name] = guards.restore(monitors[name].save(), clock=clock)
    return found


def _event(monitor: Monitor, line: Message, stamps: dict[str, Stamp]) -> tuple[bool, Stamp]:
    given = line["set"], line.get("event", "")
    if heard := line.get("recv"):
        several = isinstance(heard, list)
        monitor.receive([stamps[one] for one in heard] if several else stamps[heard], *given)
    elif "send" in line:
        stamp = monitor.send(*given)
        return monitor.holds("g"), stamp
    elif any(given):
        monitor.act(*given)
    else:
        return monitor.decide("g"), monitor.stamp
    return monitor.holds("g"), monitor.stamp


@quietly()
def outcomes(guards: str, guards_at: Mapping[str, str], steps: Iterable[x.Step]) -> list[x.Outcome]:
    return list(map(Exchange(guards, guards_at).step, steps))


class Exchange:
    def __init__(self, guards: str, guards_at: Mapping[str, str]) -> None:
        self._usual, self._own = guards, guards_at
        self._files = {
            text: (Guards.parse(text), parse_guards(text).definitions)
            for text in (guards, *guards_at.values())
        }
        self._saves: dict[tuple[str, str], str] = {}
        self._monitors: dict[tuple[str, str], Monitor] = {}
        self._texts: dict[str, str] = {}
        self._violations: list[Violation] = []

    def step(self, step: x.Step) -> x.Outcome:
        texts, report = self._texts, self._violations.append
        if isinstance(step, x.Forge):
            body, tag = texts[step.payload].rpartition(".")[0], texts[step.tag].rpartition(".")[2]
            texts[step.id] = f"{body}.{tag}"
            return x.Outcome()
        guards, definitions = self._files[self._own.get(step.lifeline, self._usual)]
        if (who := (step.run, step.lifeline)) not in self._monitors:
            self._monitors[who] = guards.monitor(step.lifeline, run=step.run, on_violation=report)
        monitor, decided, refused = self._monitors[who], None, False
        self._violations.clear()
        match step:
            case x.Send():
                stamp = monitor.send(step.set, step.event)
                texts[step.id] = guards.encode(stamp, key=_bytes(step.key))
            case x.Receive():
                refused = not self._receive(guards, monitor, step)
            case x.Act():
                monitor.act(step.set, step.event)
            case x.Decide():
                decided = monitor.decide(step.guard)
            case x.Restore():
                saved = self._saves[who] = self._saves[who] if step.back else monitor.save()
                monitor = self._monitors[who] = guards.restore(saved, on_violation=report)
        holds = [
            name
            for name, one in definitions.items()
            if one.keyword == "guard" and one.at in (None, step.lifeline)
            if monitor.stamp.index and monitor.holds(name)
        ]
        return x.Outcome(holds, decided, [one.name for one in self._violations], refused)

    def _receive(self, guards: Guards, monitor: Monitor, step: x.Receive) -> bool:
        texts = [self._texts[message] for message in x.messages(step)]
        try:
            stamps = [guards.decode(text, key=_bytes(step.key)) for text in texts]
            monitor.receive(stamps[0] if isinstance(step.id, str) else stamps, step.set, step.event)
        except StampError:
            return False
        return True


def _bytes(key: str | None) -> bytes | None:
    return None if key is None else key.encode()
