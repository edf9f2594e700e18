"""Checking runs, guards, ledgers and implementations: a function for each command."""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from hitherto_checker import strategies
    from hitherto_checker.auditing.audit import audit
    from hitherto_checker.auditing.report import Audit
    from hitherto_checker.check_traces import check
    from hitherto_checker.checking.report import Citation, Finding, Report, Rule, Verdicts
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
    from hitherto_checker.proving import Proofs, prove
    from hitherto_checker.servers.clusters import cluster
    from hitherto_checker.solver.answers import Answer
    from hitherto_checker.solver.comparison import compare
    from hitherto_checker.solver.linting import lint
    from hitherto_checker.solver.satisfiability import sat, valid
    from hitherto_checker.workflows.answers import answer, questions
    from hitherto_checker.workflows.projection import project
    from hitherto_checker.workflows.verifying import Verification, verify
    from hitherto_spec.errors import TraceError

__all__ = [
    "Answer",
    "Audit",
    "Citation",
    "Conformance",
    "Crosscheck",
    "Finding",
    "Proofs",
    "Report",
    "Rule",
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

# Each is loaded on first use, since `hitherto hook` starts for every tool call and needs few.
_EXPORTS = {
    "hitherto_checker.auditing.audit": "audit",
    "hitherto_checker.auditing.report": "Audit",
    "hitherto_checker.check_traces": "check",
    "hitherto_checker.checking.report": "Citation Finding Report Rule Verdicts",
    "hitherto_checker.conformance.differential": "Crosscheck crosscheck",
    "hitherto_checker.conformance.runner": "Conformance conform",
    "hitherto_checker.conformance.server": "serve",
    "hitherto_checker.conformance.suites": "cases",
    "hitherto_checker.ledger.commands": (
        "ledger_backup ledger_list ledger_move ledger_resolve ledger_show"
    ),
    "hitherto_checker.ledger.runs": "ledger_run ledger_runs",
    "hitherto_checker.proving": "Proofs prove",
    "hitherto_checker.servers.clusters": "cluster",
    "hitherto_checker.solver.answers": "Answer",
    "hitherto_checker.solver.comparison": "compare",
    "hitherto_checker.solver.linting": "lint",
    "hitherto_checker.solver.satisfiability": "sat valid",
    "hitherto_checker.workflows.answers": "answer questions",
    "hitherto_checker.workflows.projection": "project",
    "hitherto_checker.workflows.verifying": "Verification verify",
    "hitherto_spec.errors": "TraceError",
}

if not TYPE_CHECKING:

    def __getattr__(name):
        if name == "strategies":
            return importlib.import_module(f"{__name__}.strategies")
        for module, names in _EXPORTS.items():
            if name in names.split():
                return globals().setdefault(name, getattr(importlib.import_module(module), name))
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__():
        return sorted({*globals(), *__all__})
