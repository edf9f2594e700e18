"""Checking runs, guards, ledgers and implementations: a function for each command."""

import importlib
from typing import TYPE_CHECKING

from hitherto_checker.auditing.audit import audit
from hitherto_checker.auditing.report import Audit
from hitherto_checker.check_traces import check
from hitherto_checker.checking.report import Citation, Finding, Report, Verdicts
from hitherto_checker.conformance.differential import Crosscheck, crosscheck
from hitherto_checker.conformance.runner import Conformance, conform
from hitherto_checker.conformance.server import serve
from hitherto_checker.conformance.suites import cases
from hitherto_checker.ledger.commands import (
    ledger_backup,
    ledger_list,
    ledger_move,
    ledger_resolve,
    ledger_show,
)
from hitherto_checker.ledger.runs import ledger_run, ledger_runs
from hitherto_checker.servers.clusters import cluster
from hitherto_checker.solver.answers import Answer
from hitherto_checker.solver.comparison import compare
from hitherto_checker.solver.linting import lint
from hitherto_checker.solver.satisfiability import sat, valid
from hitherto_checker.workflows.answers import answer, questions
from hitherto_checker.workflows.projection import project
from hitherto_checker.workflows.verifying import Verification, verify
from hitherto_proofs.proving import Proofs, prove
from hitherto_spec.errors import TraceError

if TYPE_CHECKING:
    from hitherto_checker import strategies

__all__ = [
    "Answer",
    "Audit",
    "Citation",
    "Conformance",
    "Crosscheck",
    "Finding",
    "Proofs",
    "Report",
    "TraceError",
    "Verdicts",
    "Verification",
    "answer",
    "audit",
    "cases",
    "check",
    "cluster",
    "compare",
    "conform",
    "crosscheck",
    "ledger_backup",
    "ledger_list",
    "ledger_move",
    "ledger_resolve",
    "ledger_run",
    "ledger_runs",
    "ledger_show",
    "lint",
    "project",
    "prove",
    "questions",
    "sat",
    "serve",
    "strategies",
    "valid",
    "verify",
]

if not TYPE_CHECKING:

    def __getattr__(name):
        # Hypothesis is slow to load, and no command needs it.
        if name == "strategies":
            return importlib.import_module(f"{__name__}.strategies")
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
