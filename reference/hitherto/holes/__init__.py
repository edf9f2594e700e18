"""Typed holes: code that a model writes runs only if it checks, and then all or nothing.

Start with `agent[T](task, scope=..., model=...)`.

`interface` has the public calls. `attempts` then repeats, within a `budget`:

    prompts, models   ask for code, showing the scope's stubs (`scopes`) and the earlier failures
    checker           refuse it, by rules on its syntax and on the types that mypy finds
    sandbox           run it inside a transaction, validating each value that crosses

The code can reach only what its scope names: this is an object-capability design. The static check
is not sound, so nothing rests on it alone. A failed attempt leaves none of its tools' effects.

Each attempt has its own sandbox session and its own record of calls. A tree of nested holes shares
one budget and one caller, each with a lock of its own. One mypy process (`helpers`) serves all
threads, a check at a time. Importing this package loads neither mypy nor the sandbox.
"""

from hitherto.holes.budget import Budget
from hitherto.holes.interface import agent, agent_async, check, evaluate, try_agent
from hitherto.holes.marks import Capability, Classified, Typed, pure
from hitherto.holes.models import Endpoint, Message, Model, ModelError, Scripted
from hitherto.holes.outcomes import Attempt, Diagnostic, HoleError, Verdict

__all__ = [
    "Attempt",
    "Budget",
    "Capability",
    "Classified",
    "Diagnostic",
    "Endpoint",
    "HoleError",
    "Message",
    "Model",
    "ModelError",
    "Scripted",
    "Typed",
    "Verdict",
    "agent",
    "agent_async",
    "check",
    "evaluate",
    "pure",
    "try_agent",
]
