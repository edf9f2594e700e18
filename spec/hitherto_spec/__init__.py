"""The executable specification: the guard language, its value rules, and the oracle."""

from typing import TYPE_CHECKING

from hitherto_spec.errors import GuardError, HithertoError, TraceError
from hitherto_spec.guards.parser import parse_formula, parse_guards
from hitherto_spec.guards.printer import show_formula, show_guards

if TYPE_CHECKING:
    from hitherto_spec.guards.oracle import verdicts

__all__ = [
    "GuardError",
    "HithertoError",
    "TraceError",
    "parse_formula",
    "parse_guards",
    "show_formula",
    "show_guards",
    "verdicts",
]

if not TYPE_CHECKING:

    def __getattr__(name):
        # Applications load this package for its syntax, and have no use for the oracle.
        if name == "verdicts":
            from hitherto_spec.guards.oracle import verdicts

            return verdicts
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
