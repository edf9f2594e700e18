"""A span for each transaction, made on a thread of its own once the transaction has ended."""

import atexit
import logging
import threading
from typing import Self

from opentelemetry import context as contexts
from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.util.types import AttributeValue

from hitherto.settlement.embedding import (
    Engine,
    EngineHandle,
    Outcome,
)
from hitherto_spec.settlement import messages as m
from hitherto_spec.text import clip
from hitherto_spec.values import spell

_NO_FAULT = (None, "lost", "duplicate")
_VALUE_CHARACTERS = 10_000
_log = logging.getLogger("hitherto")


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
