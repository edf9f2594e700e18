"""The monitor's speed beside ZipperGen's and Reelay's, on the same events, with equal verdicts."""

import random
from collections.abc import Iterator

import reelay
from zippergen import formula as zg
from zippergen.monitor import MonitorState

from benchmarks.measure import Result, race
from benchmarks.workload import lifelines, review_run, review_text
from hitherto import Guards

# Twenty nodes, of which no two are alike, so sharing subformulas gains nothing.
LOCAL = (
    "((p since q) and once (x > 3) -> prev not r) or historically (y < 9 or s) and not prev once t"
)
LOCAL_REELAY = (
    "((({p} since {q}) and (once {x > 3})) -> (pre (not {r}))) "
    "or ((historically ({y < 9} or {s})) and (not (pre (once {t}))))"
)


def with_hitherto(guards: Guards, count: int, steps: list[tuple]) -> list[bool]:
    monitors = {name: guards.monitor(name, run="pr-17") for name in lifelines(count)}
    stamps, verdicts = {}, []
    for lifeline, kind, values, message in steps:
        monitor = monitors[lifeline]
        if kind == "send":
            stamps[message] = monitor.send()
        elif kind == "recv":
            monitor.receive(stamps.pop(message))
        elif kind == "act":
            monitor.act(values)
        else:
            verdicts.append(monitor.decide("may_merge"))
    return verdicts


def with_zippergen(count: int, steps: list[tuple]) -> list[bool]:
    """Drives MonitorState as ZipperGen's runtime does. It is spared the invariant."""
    clean = zg.since(zg.Here.status != "failed", zg.Here.status == "passed")
    tests, security = zg.At["Tests"], zg.At["Security"]
    guard = tests(clean) & (tests.checked == zg.Here.candidate)
    guard = guard & security(clean) & (security.checked == zg.Here.candidate)
    names, parts = lifelines(count), zg.subformulas(guard)
    monitors = {name: (MonitorState(name, names, parts), {}) for name in names}
    stamps, verdicts = {}, []
    for lifeline, kind, values, message in steps:
        monitor, env = monitors[lifeline]
        if kind == "send":
            monitor.on_event("send", env)
            stamps[message] = (
                monitor.snapshot_vc(),
                monitor.snapshot_view(),
                monitor.snapshot_field_view(),
            )
        elif kind == "recv":
            clock, view, fields = stamps.pop(message)
            monitor.on_event("recv", env, recv_vc=clock, recv_view=view, recv_field_view=fields)
        elif kind == "act":
            env.update(values)
            monitor.on_event("act", env)
        else:
            monitor.on_event("choice", env)
            verdicts.append(monitor.guard_value(guard))
    return verdicts


def compare(name: str, events: int, target: float, ours, theirs) -> Result:
    verdicts = ours()
    if verdicts != theirs() or len(set(verdicts)) != 2:
        raise SystemExit(f"{name}: the verdicts differ, or never vary")
    our_time, their_time = race(ours, theirs, rounds=15)
    detail = f"{events / our_time:,.0f} against {events / their_time:,.0f} events/s"
    return Result(name, their_time / our_time, detail, at_least=target)


def against_zippergen(count: int, events: int, target: float) -> Result:
    guards, steps = Guards.parse(review_text(count)), list(map(tuple, review_run(count, events)))
    return compare(
        f"speed against zippergen, {count} lifelines",
        events,
        target,
        lambda: with_hitherto(guards, count, steps),
        lambda: with_zippergen(count, steps),
    )


def against_reelay(events: int = 20_000) -> Result:
    rng, guards = random.Random(1), Guards.parse(f"guard g: {LOCAL}")
    rows = [
        {name: rng.random() < 0.5 for name in "pqrst"} | {name: rng.randrange(10) for name in "xy"}
        for _ in range(events)
    ]

    def ours() -> list[bool]:
        monitor, verdicts = guards.monitor("A"), []
        for row in rows:
            monitor.act(row)
            verdicts.append(monitor.holds("g"))
        return verdicts

    def theirs() -> list[bool]:
        monitor, verdicts = reelay.discrete_timed_monitor(LOCAL_REELAY, condense=False), []
        for row in rows:
            verdicts.append(monitor.update(row)["value"])
        return verdicts

    return compare("speed against reelay, 20 nodes", events, 1.5, ours, theirs)


def results() -> Iterator[Result]:
    yield against_zippergen(4, 5_000, 30)
    yield against_zippergen(64, 5_000, 100)
    yield against_reelay()
