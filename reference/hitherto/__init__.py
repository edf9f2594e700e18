"""Causal guards and transactional tools for multi-agent systems.

Start with `Guards.load`, with `Engine`, or with `@workflow`.
"""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from hitherto.guards.conversation.conversation import Conversation
    from hitherto.guards.errors import Denied, StampError, Violation
    from hitherto.guards.guards import Guards
    from hitherto.guards.monitor import Monitor
    from hitherto.guards.stamps import Stamp
    from hitherto.settlement.engine import Engine
    from hitherto.settlement.errors import Aborted, Declined, LedgerError, Stuck
    from hitherto.settlement.files.paths import path_scope
    from hitherto.settlement.files.tools import FileTools
    from hitherto.settlement.runtime.context import Queued
    from hitherto.settlement.runtime.definitions import Call
    from hitherto.settlement.runtime.tools import buffered, irreversible, reads, reversible
    from hitherto.settlement.runtime.transactions import Transaction
    from hitherto.workflows.errors import RunFailed, WorkflowError
    from hitherto.workflows.language.lifelines import Lifeline
    from hitherto.workflows.questions import ask
    from hitherto.workflows.workflow import Workflow, workflow
    from hitherto_spec.errors import GuardError, HithertoError

__all__ = [
    "Aborted",
    "Call",
    "Conversation",
    "Declined",
    "Denied",
    "Engine",
    "FileTools",
    "GuardError",
    "Guards",
    "HithertoError",
    "LedgerError",
    "Lifeline",
    "Monitor",
    "Queued",
    "RunFailed",
    "Stamp",
    "StampError",
    "Stuck",
    "Transaction",
    "Violation",
    "Workflow",
    "WorkflowError",
    "ask",
    "buffered",
    "irreversible",
    "path_scope",
    "reads",
    "reversible",
    "workflow",
]

# Each is loaded on first use, since `hitherto hook` starts for every tool call and needs few.
_EXPORTS = {
    "hitherto.guards.conversation.conversation": "Conversation",
    "hitherto.guards.errors": "Denied StampError Violation",
    "hitherto.guards.guards": "Guards",
    "hitherto.guards.monitor": "Monitor",
    "hitherto.guards.stamps": "Stamp",
    "hitherto.settlement.engine": "Engine",
    "hitherto.settlement.errors": "Aborted Declined LedgerError Stuck",
    "hitherto.settlement.files.paths": "path_scope",
    "hitherto.settlement.files.tools": "FileTools",
    "hitherto.settlement.runtime.context": "Queued",
    "hitherto.settlement.runtime.definitions": "Call",
    "hitherto.settlement.runtime.tools": "buffered irreversible reads reversible",
    "hitherto.settlement.runtime.transactions": "Transaction",
    "hitherto.workflows.errors": "RunFailed WorkflowError",
    "hitherto.workflows.language.lifelines": "Lifeline",
    "hitherto.workflows.questions": "ask",
    "hitherto.workflows.workflow": "Workflow workflow",
    "hitherto_spec.errors": "GuardError HithertoError",
}

if not TYPE_CHECKING:

    def __getattr__(name):
        for module, names in _EXPORTS.items():
            if name in names.split():
                return globals().setdefault(name, getattr(importlib.import_module(module), name))
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__():
        return sorted({*globals(), *__all__})
