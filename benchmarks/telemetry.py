"""What the OpenTelemetry integration adds to a call, beside the bare SDK; and `check` of spans.

Spans are recorded and then thrown away, so no exporter's cost hides ours. Times are CPU time of the
whole process, so the settlement spans' thread counts.
"""

import json
import random
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from opentelemetry import context, propagate
from opentelemetry.propagators.composite import CompositePropagator
from opentelemetry.sdk.trace import ReadableSpan, SpanProcessor, TracerProvider
from opentelemetry.trace import SpanKind

from benchmarks.checking import time_loads
from benchmarks.measure import Result, race
from benchmarks.workload import REVIEW
from hitherto import Engine, Guards, irreversible
from hitherto.integrations.otel import StampPropagator, trace_decisions, trace_settlements
from hitherto_checker import check

CALLS = 2000
ROUNDS = 9
TRACES = 10_000
GUARDS = Guards.load(REVIEW)
PASSED = {"status": "passed", "checked": "c1"}


class Counter(SpanProcessor):
    ended = 0

    def on_end(self, span: ReadableSpan) -> None:
        self.ended += 1


def repeated(call: Callable[[], object]) -> Callable[[], None]:
    def job() -> None:
        for _ in range(CALLS):
            call()

    return job


def added(name: str, ours: float, without: float, bare: float, what: str) -> Result:
    extra, bare = ((ours - without) / CALLS * 1e6, bare / CALLS * 1e6)
    return Result(f"{name}: µs added", extra, f"{what} takes {bare:.1f} µs")


def propagation(provider: TracerProvider) -> Result:
    """A client span, headers written and read, and a server span. There is no network."""
    tracer, plain = provider.get_tracer("bench"), propagate.get_global_textmap()
    stamps = StampPropagator(GUARDS, key=b"k" * 32)
    both = CompositePropagator([plain, stamps])
    tests, committer = (GUARDS.monitor(name, run="r") for name in ("Tests", "Committer"))

    def call(textmap: CompositePropagator, handle: Callable[[], object]) -> None:
        headers = {"host": "committer", "accept": "*/*", "content-type": "application/json"}
        with tracer.start_as_current_span("ask", kind=SpanKind.CLIENT):
            textmap.inject(headers)
            token = context.attach(textmap.extract(headers))
            with tracer.start_as_current_span("serve", kind=SpanKind.SERVER):
                handle()
            context.detach(token)

    def stamped() -> None:
        tests.act(PASSED)
        with stamps.sending(tests):
            call(both, lambda: committer.receive(stamps.stamps()))

    bare, ours = race(repeated(lambda: call(plain, int)), repeated(stamped), rounds=ROUNDS)
    committer.decide("may_merge")
    assert f"Tests #{CALLS * ROUNDS}" in committer.why("may_merge")
    return added("a signed stamp, sent and received", ours, bare, bare, "a bare traced call")


@irreversible("mail/{to}")
def mail(to: str) -> None: ...


def spans(provider: TracerProvider, counter: Counter) -> Iterator[Result]:
    tracer = provider.get_tracer("bench")
    bare = repeated(lambda: tracer.start_span("bare").end())
    jobs = []
    for guards in (
        GUARDS,
        trace_decisions(GUARDS, tracer_provider=provider),
        trace_decisions(GUARDS, tracer_provider=provider, values=True),
    ):
        monitor = guards.monitor("Committer")
        monitor.receive(guards.monitor("Tests").send(PASSED), {"candidate": "c1"})
        jobs.append(repeated(lambda monitor=monitor: monitor.decide("may_merge")))
    counter.ended = 0
    empty, plain, traced, explained = race(bare, *jobs, rounds=ROUNDS)
    assert counter.ended == 3 * CALLS * ROUNDS
    yield added("a decision's span", traced, plain, empty, "an empty span")
    yield added("a decision's span, with its reason", explained, plain, empty, "an empty span")

    with Engine(":memory:", tools=[mail]) as engine:
        settle = repeated(lambda: engine.run(lambda: mail("ann")))

        def settle_traced() -> None:
            with trace_settlements(engine, tracer_provider=provider):
                settle()

        counter.ended = 0
        plain, traced = race(settle, settle_traced, rounds=ROUNDS)
        assert counter.ended == CALLS * ROUNDS
    yield added("a transaction's span", traced, plain, plain, "the transaction alone")


def export(trace: int, dice: random.Random) -> dict:
    """A trace of ten spans: a root, four calls to another service, and a merge."""

    def span(n: int, parent: int, kind: int, name: str, start: int, end: int) -> dict:
        values = {"status": "passed"} | {f"detail.{k}": f"{dice.random()}" for k in range(7)}
        return {
            "traceId": f"{trace:032x}",
            "spanId": f"{n:016x}",
            "parentSpanId": f"{parent:016x}",
            "name": name,
            "kind": kind,
            "startTimeUnixNano": str(10**18 + start),
            "endTimeUnixNano": str(10**18 + end),
            "attributes": [{"key": k, "value": {"stringValue": v}} for k, v in values.items()],
        }

    def batch(service: str, listed: list[dict]) -> dict:
        name = {"key": "service.name", "value": {"stringValue": service}}
        return {"resource": {"attributes": [name]}, "scopeSpans": [{"spans": listed}]}

    own = [span(1, 0, 1, "release", 0, 99), span(2, 1, 1, "merge", 90, 91)]
    own += [span(10 + n, 1, 3, "ask", 10 * n, 10 * n + 9) for n in range(4)]
    served = [span(20 + n, 10 + n, 2, "test", 10 * n + 1, 10 * n + 8) for n in range(4)]
    return {"resourceSpans": [batch("committer", own), batch("tests", served)]}


def reading() -> Result:
    guards = Guards.parse('invariant i: event == "merge" -> @tests.status == "passed"')
    dice = random.Random(0)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "spans.jsonl")
        with path.open("w") as lines:
            lines.writelines(json.dumps(export(n, dice)) + "\n" for n in range(1, TRACES + 1))

        def job() -> None:
            report = check(guards, path)
            assert (report.runs, len(report.violations), report.warnings) == (TRACES, 0, [])

        loads, seconds = race(lambda: time_loads(path), job, rounds=3)
        size = path.stat().st_size / 1e6
    detail = f"{seconds:.1f} against {loads:.1f} s, for {size:.0f} MB"
    return Result(f"check of {10 * TRACES:,} OTLP spans / json.loads", seconds / loads, detail)


def results() -> Iterator[Result]:
    provider, counter = TracerProvider(shutdown_on_exit=False), Counter()
    provider.add_span_processor(counter)
    yield propagation(provider)
    yield from spans(provider, counter)
    yield reading()
