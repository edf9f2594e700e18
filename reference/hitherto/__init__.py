"""Causal guards and transactional tools for multi-agent systems.

Start with `Guards.load`, with `Engine`, or with `@workflow`.
"""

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
