"""Stamps in the headers that OpenTelemetry's instrumentation already writes and reads."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from opentelemetry import context as contexts

from hitherto.guards import envelope, wire
from hitherto.guards.errors import StampError
from hitherto.guards.guards import Guards
from hitherto.guards.monitor import Monitor
from hitherto.guards.stamps import Stamp
from hitherto.integrations.otel import header

_log = logging.getLogger("hitherto")


class StampPropagator(header.HeaderPropagator):
    """Carries stamps, which `key` encrypts and signs, since a propagator cannot tell whose server a
    request is for. With `key=None`, anyone who can read or send a header is trusted.

    Add it to the global propagator, or `hitherto` to OTEL_PROPAGATORS. Then `sending` says whose
    stamp goes out, and `stamps` gives those that came in.
    """

    def __init__(self, guards: Guards, *, key: bytes | None) -> None:
        if not isinstance(guards, Guards):
            raise TypeError("expected Guards: use Guards.load(path)")
        # A bad key is refused now, not at each request.
        envelope.seal(envelope.STAMP, [], key, encrypted=key is not None)
        self._guards = guards
        self._key = key

    @contextmanager
    def sending(self, monitor: Monitor) -> Iterator[None]:
        """Within the block, each message carries the stamp of the monitor's latest event."""
        if not isinstance(monitor, Monitor):
            raise TypeError(f"expected a monitor, not a {type(monitor).__name__}")
        if monitor._digest != self._guards._compiled.plan.digest:
            raise wire.other_guards(envelope.STAMP)
        if not monitor._run:
            raise wire.unnamed_run()
        token = contexts.attach(contexts.set_value(header.SENDER, lambda: self._encoded(monitor)))
        try:
            yield
        finally:
            contexts.detach(token)

    def stamps(
        self, headers: header.Headers | None = None, *, required: bool = True
    ) -> list[Stamp]:
        """The stamps of the request being served, or those in `headers`, for `Monitor.receive`.

        Raises StampError if any is refused, or if one is `required` and there is none.
        """
        served = header.arrival_in()
        if headers is not None:
            texts = header.texts_in(headers)
        elif served is not None:
            texts = served.texts
        else:
            raise StampError(
                "no request's headers have been extracted here",
                hint="add this propagator to the global one, or pass the headers",
            )
        if required and not texts:
            raise StampError(
                f"the message has no `{header.HEADER}` header",
                hint="send it within `sending(monitor)`, or pass required=False for outsiders",
            )
        if header.WITHHELD in texts:
            raise StampError(
                "a stamp was withheld on the way, as damaged or too large",
                hint="see the log of the service that sent or relayed it",
            )
        stamps = [self._guards.decode(text, key=self._key) for text in texts]
        if served is not None and served.texts == texts:
            served.taken = True
        return stamps

    def _encoded(self, sender: Monitor) -> str:
        plan, key = self._guards._compiled.plan, self._key
        try:
            return wire.encode(plan, sender.stamp, key, encrypted=key is not None)
        except StampError as error:
            _log.error("the stamp of %r is withheld: %s", sender, error)
            return header.WITHHELD
