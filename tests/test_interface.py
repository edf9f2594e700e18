"""What is exported must keep working in every later release, so a change here is deliberate."""

import importlib
import subprocess
import sys

import pytest

EXPORTS = {
    "hitherto": "Aborted Call Conversation Declined Denied Engine FileTools GuardError Guards "
    "HithertoError LedgerError Lifeline Monitor Queued RunFailed Stamp StampError Stuck "
    "Transaction Violation Workflow WorkflowError ask buffered irreversible path_scope reads "
    "reversible workflow",
    "hitherto.holes": "Attempt Budget Capability Classified Diagnostic Endpoint HoleError Message "
    "Model ModelError Scripted Typed Verdict agent agent_async check evaluate pure try_agent",
    "hitherto.integrations.hook": "Reply hook",
    "hitherto.integrations.langchain": "HithertoMiddleware HithertoState",
    "hitherto.integrations.pydantic_ai": "HithertoCapability",
    "hitherto.integrations.openai_agents": "HithertoAgent HithertoRunner SQLiteStore",
    "hitherto.integrations.mcp": "draft serve",
    "hitherto.integrations.otel": "StampPropagator trace_decisions trace_settlements",
    "hitherto_spec": "GuardError HithertoError TraceError parse_formula parse_guards "
    "show_formula show_guards verdicts",
    "hitherto_checker": "Answer Audit Citation Conformance Crosscheck Finding Proofs Report Rule "
    "TraceError Verdicts Verification answer audit cases check cluster compare conform crosscheck "
    "ledger_backup ledger_list ledger_move ledger_resolve ledger_run ledger_runs ledger_show "
    "lint project prove questions "
    "sat serve strategies valid verify",
}


@pytest.mark.parametrize("package", EXPORTS)
def test_exports(package):
    module = importlib.import_module(package)
    assert module.__all__ == EXPORTS[package].split()
    assert all(hasattr(module, name) for name in module.__all__)


def test_importing_the_monitor_loads_no_oracle_solver_or_command_line():
    code = "import sys, hitherto; hitherto.Guards.parse('guard g: p'); print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    unwanted = "networkx z3 mypy openai psycopg temporalio typer rich pydantic hitherto_checker"
    unwanted += " hitherto_spec.guards.oracle"
    assert not loaded & set(unwanted.split())
