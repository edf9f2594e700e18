"""Spans: one for each decision or violation of a monitor, and one for each transaction.

A transaction's span is made on a thread of its own, once the transaction has ended.
"""

import atexit
import logging
import threading
from typing import Self

from opentelemetry import context as contexts
from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.util.types import AttributeValue

from hitherto.guards.compiled import Compiled
from hitherto.guards.guards import Guards
from hitherto.guards.monitor import Clock, Handler, Monitor, Recorder
from hitherto.guards.state import COUNT, TRUTHS, State
from hitherto.settlement.embedding import Engine, EngineHandle, Outcome
from hitherto_spec.settlement import messages as m
from hitherto_spec.text import clip
from hitherto_spec.values import spell

_log = logging.getLogger("hitherto")
_NO_FAULT = (None, "lost", "duplicate")
_VALUE_CHARACTERS = 10_000


def trace_decisions(
    guards: Guards, *, tracer_provider: trace.TracerProvider | None = None, values: bool = False
) -> Guards:
    """The same guards, whose monitors also make spans. Only with `values` do these give reasons."""
    if not isinstance(guards, Guards):
        raise TypeError("expected Guards: use Guards.load(path)")
    tracer = trace.get_tracer("hitherto", tracer_provider=tracer_provider)
    return _TracedGuards(guards._compiled, tracer, values)


class _TracedMonitor(Monitor):
    __slots__ = ("_reasons", "_tracer")
    _reasons: bool
    _tracer: trace.Tracer

    def decide(self, name: str) -> bool:
        if name not in self._verdicts:
            raise self._compiled.cannot_ask(name, self._lifeline)
        state = self._advance(None, "", (), name)  # another thread may move `_state` on
        self._span("hitherto.decision", name, state)
        return state[TRUTHS][self._verdicts[name]]

    def _report(self, state: State) -> None:
        for name, slot in self._compiled.program(self._lifeline).invariants.items():
            if not state[TRUTHS][slot]:
                self._span("hitherto.violation", name, state)
        super()._report(state)

    def _span(self, title: str, name: str, state: State) -> None:
        attributes: dict[str, AttributeValue] = {
            "hitherto.guard": name,
            "hitherto.verdict": state[TRUTHS][self._verdicts[name]],
            "hitherto.run": self._run,
            "hitherto.lifeline": self._lifeline,
            "hitherto.index": state[COUNT],
        }
        try:
            span = self._tracer.start_span(title, attributes=attributes)
            if self._reasons and span.is_recording():
                span.set_attribute("hitherto.reason", self._explain(name, state))
            if title == "hitherto.violation":
                span.set_status(trace.StatusCode.ERROR, f"{name} is false")
            span.end()
        except Exception:  # the event has counted, so its caller must hear of it
            _log.exception("the span of `%s` was lost", name)


class _TracedGuards(Guards):
    def __init__(self, compiled: Compiled, tracer: trace.Tracer, reasons: bool) -> None:
        super().__init__(compiled)
        self._tracer = tracer
        self._reasons = reasons

    def _assemble(
        self,
        run: str,
        lifeline: str,
        state: State,
        record: Recorder | None,
        on_violation: Handler | None,
        clock: Clock | None,
    ) -> Monitor:
        monitor = _TracedMonitor(self._compiled, run, lifeline, state, record, on_violation, clock)
        monitor._tracer, monitor._reasons = self._tracer, self._reasons
        return monitor


def trace_settlements(
    engine: Engine, *, tracer_provider: trace.TracerProvider | None = None, values: bool = False
) -> "SettlementSpans":
    """From now on, a span for each transaction. Only with `values` has it keys and arguments."""
    tracer = trace.get_tracer("hitherto", tracer_provider=tracer_provider)
    return SettlementSpans(engine, tracer, values)


class SettlementSpans:
    """Made by `trace_settlements`. As a context manager, it closes at the end of the block."""

    def __init__(self, engine: Engine, tracer: trace.Tracer, values: bool) -> None:
        handle = EngineHandle.of(engine)
        self._outbox = handle.subscribe()
        self._tracer, self._values, self._ledger = tracer, values, handle.ledger_id
        self._thread = threading.Thread(target=self._work, name="hitherto-spans", daemon=True)
        atexit.register(self.close)
        self._thread.start()

    def flush(self, timeout: float = 30.0) -> bool:
        """Waits for the spans of all that has ended so far. False if the time ran out."""
        reached = threading.Event()
        self._outbox.unread.put(reached)
        if self._outbox.is_open:  # so the thread meets this mark before the one that ends it
            return reached.wait(timeout)
        self._thread.join(timeout)
        return not self._thread.is_alive()

    def close(self, timeout: float = 30.0) -> bool:
        """Stops tracing, and flushes."""
        self._outbox.close()
        return self.flush(timeout)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _work(self) -> None:
        told = 0
        while (item := self._outbox.unread.get()) is not None:
            if (dropped := self._outbox.dropped) > told:
                _log.warning("%d transactions have no span: the exporter is slow", dropped - told)
                told = dropped
            if isinstance(item, threading.Event):
                item.set()
            elif isinstance(item, Outcome):
                try:
                    self._span(item)
                except BaseException:  # whatever an exporter raises, later spans are still wanted
                    _log.exception("the span of transaction %d was lost", item.epoch)
            del item  # its context may hold the engine
        atexit.unregister(self.close)

    def _span(self, report: Outcome) -> None:
        stuck = isinstance(report.end, m.Stick)
        outcome = "stuck" if stuck else "committed" if report.committed else "aborted"
        attributes: dict[str, AttributeValue] = {
            "hitherto.ledger": self._ledger,
            "hitherto.epoch": report.epoch,
            "hitherto.outcome": outcome,
            "hitherto.committed": report.committed,
            "hitherto.calls.tool": [call.tool for call in report.calls],
            "hitherto.calls.kind": [call.kind for call in report.calls],
            "hitherto.calls.state": [call.state for call in report.calls],
        }
        if report.reason is not None:
            attributes["hitherto.abort_reason"] = report.reason
        if self._values:
            texts = [clip(spell(call.args), _VALUE_CHARACTERS) for call in report.calls]
            attributes["hitherto.calls.args"] = texts
            if report.key is not None:
                attributes["hitherto.key"] = clip(report.key, _VALUE_CHARACTERS)
        began = Context() if report.context is None else report.context.run(contexts.get_current)
        start = int(report.began_at * 1e9)
        span = self._tracer.start_span(
            "hitherto.transaction", began, attributes=attributes, start_time=start
        )
        if stuck or report.reason not in _NO_FAULT:
            span.set_status(trace.StatusCode.ERROR, "stuck" if stuck else report.reason)
        span.end(max(int(report.ended_at * 1e9), start))
