"""Stamps through OpenTelemetry's propagation, and spans for decisions and settlements.

`header` carries stamps' text through the context, and needs no key, so any service can relay it.
`propagator` signs and reads them, for a service that has monitors. `spans` only observes.
"""

from hitherto.extras import require

require("otel", "opentelemetry.trace")

from hitherto.integrations.otel.propagator import StampPropagator  # noqa: E402
from hitherto.integrations.otel.spans import (  # noqa: E402
    trace_decisions,
    trace_settlements,
)

__all__ = ["StampPropagator", "trace_decisions", "trace_settlements"]
