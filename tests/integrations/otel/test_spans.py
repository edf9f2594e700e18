"""Spans for decisions and settlements, as OpenTelemetry's SDK records them."""

import asyncio
import gc
import subprocess
import sys
import threading
from contextlib import suppress

import pytest
from opentelemetry.sdk.trace import SpanProcessor, TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.sdk.trace.sampling import Decision, StaticSampler
from opentelemetry.trace import StatusCode

from hitherto import (
    Aborted,
    Engine,
    GuardError,
    Guards,
    HithertoError,
    Stuck,
    Violation,
    irreversible,
    reversible,
)
from hitherto.integrations.otel import trace_decisions, trace_settlements
from hitherto.settlement.runtime import outbox

GUARDS = Guards.parse('guard may: status == "passed"\ninvariant sane: not (status == "secret")')
PATIENCE = 120


@pytest.fixture
def exporter():
    return InMemorySpanExporter()


@pytest.fixture
def provider(exporter):
    provider = TracerProvider(shutdown_on_exit=False)
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    return provider


def ours(span):
    return {name.removeprefix("hitherto."): value for name, value in span.attributes.items()}


@pytest.fixture
def broken():
    """The SDK catches what a processor raises, but not what a sampler does."""

    class Broken(StaticSampler):
        def should_sample(self, *_, **__):
            raise OSError("the sampling service is down")

    return TracerProvider(Broken(Decision.DROP), shutdown_on_exit=False)


def test_a_decision_is_a_child_of_the_current_span(provider, exporter):
    monitor = trace_decisions(GUARDS, tracer_provider=provider).monitor("A", run="r")
    with provider.get_tracer("app").start_as_current_span("work") as work:
        assert monitor.decide("may") is False
        monitor.act({"status": "passed"})
        assert monitor.holds("may")
        assert monitor.decide("may") is True
    no, yes, _ = exporter.get_finished_spans()
    assert (no.name, no.parent.span_id) == ("hitherto.decision", work.context.span_id)
    assert no.status.status_code is StatusCode.UNSET
    assert ours(no) == {"guard": "may", "verdict": False, "run": "r", "lifeline": "A", "index": 1}
    assert ours(yes) == ours(no) | {"verdict": True, "index": 3}


@pytest.mark.parametrize("values", [False, True])
def test_a_violation_is_an_error_span_with_values_only_on_request(provider, exporter, values):
    monitor = trace_decisions(GUARDS, tracer_provider=provider, values=values).monitor("A")
    with pytest.raises(Violation) as caught:
        monitor.act({"status": "secret"})
    (span,) = exporter.get_finished_spans()
    assert (span.name, span.status.status_code) == ("hitherto.violation", StatusCode.ERROR)
    assert ours(span).get("reason") == (caught.value.reason if values else None)
    assert ("secret" in span.to_json()) == values


def test_traced_monitors_are_monitors_like_the_others(provider, exporter):
    traced, lines, heard = trace_decisions(GUARDS, tracer_provider=provider), [], []
    plain = GUARDS.monitor("A", run="r")
    plain.act({"status": "passed"})
    assert plain.decide("may")
    assert not exporter.get_finished_spans()
    monitor = traced.restore(plain.save(), record=lines.append, on_violation=heard.append)
    monitor.receive(traced.decode(GUARDS.encode(GUARDS.monitor("B", run="r").send())))
    assert monitor.decide("may")
    assert (lines[-1]["decide"], lines[-1]["result"]) == ("may", True)
    monitor.act({"status": "secret"})
    with pytest.raises(GuardError, match="did you mean `may`"):
        monitor.decide("mayy")
    assert [violation.name for violation in heard] == ["sane"]
    assert [ours(span)["guard"] for span in exporter.get_finished_spans()] == ["may", "sane"]


def test_a_broken_provider_changes_no_verdict(broken, caplog):
    monitor = trace_decisions(GUARDS, tracer_provider=broken).monitor("A")
    assert monitor.decide("may") is False
    with pytest.raises(Violation):
        monitor.act({"status": "secret"})
    assert caplog.text.count("was lost") == 2


@reversible("room/{room}", undo=lambda call: None)
def book(room: str) -> None: ...


@irreversible("mail/{to}")
def mail(to: str) -> None:
    if to == "nobody":
        raise TimeoutError("no reply from secret.example")


@pytest.fixture
def engine():
    with Engine(":memory:", tools=[book, mail]) as engine:
        yield engine


def trip(to="ann"):
    book("12")
    mail(to)


def test_commits_and_aborts(engine, provider, exporter):
    with trace_settlements(engine, tracer_provider=provider):
        engine.run(trip)
        with suppress(Aborted), engine.transaction() as tx:
            trip()
            tx.require(lambda: False)
    engine.run(trip)
    done, vetoed = exporter.get_finished_spans()
    assert (done.name, done.parent) == ("hitherto.transaction", None)
    assert ours(done) == {
        "ledger": ours(vetoed)["ledger"],
        "epoch": 1,
        "outcome": "committed",
        "committed": True,
        "calls.tool": ("book", "mail"),
        "calls.kind": ("reversible", "irreversible"),
        "calls.state": ("done", "done"),
    }
    assert ours(vetoed) == ours(done) | {
        "epoch": 2,
        "outcome": "aborted",
        "committed": False,
        "abort_reason": "vetoed",
        "calls.state": ("undone", "dropped"),
    }
    assert [s.status.status_code for s in (done, vetoed)] == [StatusCode.UNSET, StatusCode.ERROR]
    assert done.start_time <= done.end_time <= vetoed.start_time


def test_each_transaction_is_a_child_of_the_span_that_began_it(engine, provider, exporter):
    async def one(room, barrier):
        with provider.get_tracer("app").start_as_current_span(room):
            async with engine.transaction():
                await barrier.wait()
                book(room)

    async def both():
        barrier = asyncio.Barrier(2)
        await asyncio.gather(one("1", barrier), one("2", barrier))

    with trace_settlements(engine, tracer_provider=provider, values=True):
        asyncio.run(both())
    spans = exporter.get_finished_spans()
    names = {span.context.span_id: span.name for span in spans}
    assert {names[s.parent.span_id]: ours(s)["calls.args"] for s in spans if s.parent} == {
        "1": ('{"room": "1"}',),
        "2": ('{"room": "2"}',),
    }


def test_a_stuck_transaction_has_a_span_then_and_another_when_it_ends(engine, provider, exporter):
    with trace_settlements(engine, tracer_provider=provider) as spans:
        with pytest.raises(Stuck):
            engine.run(lambda: trip("nobody"), key="secret key")
        assert spans.flush(PATIENCE)
        (stuck,) = exporter.get_finished_spans()
        engine.resolve(1, "done")
    _, ended = exporter.get_finished_spans()
    assert (ours(stuck)["outcome"], ours(stuck)["committed"]) == ("stuck", True)
    assert stuck.status.status_code is StatusCode.ERROR
    assert (ours(ended)["outcome"], ours(ended)["epoch"]) == ("committed", 1)
    assert not [s for s in (stuck, ended) for word in ("secret", "nobody") if word in s.to_json()]


def test_a_repeated_key_and_a_lost_plan_are_no_errors(engine, provider, exporter):
    with trace_settlements(engine, tracer_provider=provider, values=True):
        for _ in range(2):
            engine.run(trip, key="k")
        engine.speculate([lambda: book("1"), lambda: book("2")], choose=lambda _: 1)
    spans = sorted(exporter.get_finished_spans(), key=lambda span: ours(span)["epoch"])
    assert [ours(span)["outcome"] for span in spans].count("committed") == 2
    assert ours(spans[0])["key"] == "k"
    assert ours(spans[-2])["abort_reason"] == "lost"
    assert {span.status.status_code for span in spans} == {StatusCode.UNSET}


def test_a_stalled_exporter_delays_no_transaction(engine, provider, exporter, monkeypatch, caplog):
    entered, release = threading.Event(), threading.Event()

    class Stalled(SpanProcessor):
        def on_end(self, span):
            entered.set()
            release.wait(PATIENCE)

    provider.add_span_processor(Stalled())
    monkeypatch.setattr(outbox, "MOST_UNREAD", 2)
    with trace_settlements(engine, tracer_provider=provider) as spans:
        engine.run(trip)
        assert entered.wait(PATIENCE)
        for _ in range(5):
            engine.run(trip)
        assert not spans.flush(0)
        release.set()
    assert len(exporter.get_finished_spans()) == 3
    assert "3 transactions have no span" in caplog.text


def test_a_broken_provider_is_tried_for_each_transaction(engine, broken, caplog):
    with trace_settlements(engine, tracer_provider=broken):
        assert [engine.run(lambda: 7) for _ in range(2)] == [7, 7]
    assert caplog.text.count("was lost") == 2


def test_an_engine_is_traced_once_at_a_time(engine, provider, exporter):
    first = trace_settlements(engine, tracer_provider=provider)
    with pytest.raises(HithertoError, match="already traced"):
        trace_settlements(engine)
    first.close()
    with trace_settlements(engine, tracer_provider=provider):
        assert first.close()
        engine.run(trip)
    assert len(exporter.get_finished_spans()) == 1


def test_a_forgotten_engine_ends_its_thread(provider, exporter):
    engine = Engine(":memory:", tools=[book, mail])
    spans = trace_settlements(engine, tracer_provider=provider)
    engine.run(trip)
    engine.close()
    assert spans.flush(PATIENCE)
    del engine
    for _ in range(PATIENCE * 10):
        gc.collect()
        spans._thread.join(0.1)
        if not spans._thread.is_alive():
            break
    assert not spans._thread.is_alive()


AT_EXIT = """
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider, export
from hitherto import Engine
from hitherto.integrations.otel import trace_settlements

provider = TracerProvider()
provider.add_span_processor(export.BatchSpanProcessor(export.ConsoleSpanExporter()))
trace.set_tracer_provider(provider)
engine = Engine(":memory:", tools=[])
trace_settlements(engine)
for _ in range(200):
    engine.run(lambda: None)
"""


def test_the_global_provider_has_every_span_by_the_programs_exit():
    output = subprocess.check_output([sys.executable, "-c", AT_EXIT], text=True, timeout=PATIENCE)
    assert output.count('"hitherto.transaction"') == 200


def test_misuse_is_refused_at_once():
    with pytest.raises(TypeError, match=r"Guards\.load"):
        trace_decisions(GUARDS.monitor("A"))
    with pytest.raises(TypeError, match="is an Engine, not a str"):
        trace_settlements("ledger.db")
