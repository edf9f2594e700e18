"""Causal guards for multi-agent systems. Start with `Guards.load`."""

from hitherto.guards.errors import StampError, Violation
from hitherto.guards.guards import Guards
from hitherto.guards.monitor import Monitor
from hitherto.guards.stamps import Stamp
from hitherto_spec.errors import GuardError, HithertoError

__all__ = ["GuardError", "Guards", "HithertoError", "Monitor", "Stamp", "StampError", "Violation"]
