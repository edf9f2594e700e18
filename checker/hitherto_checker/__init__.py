"""Checking recorded runs against guards. `check` is what `hitherto check` calls."""

from hitherto_checker.checking.check import check
from hitherto_checker.checking.report import Citation, Finding, Report, Verdicts
from hitherto_spec.errors import TraceError

__all__ = ["Citation", "Finding", "Report", "TraceError", "Verdicts", "check"]
