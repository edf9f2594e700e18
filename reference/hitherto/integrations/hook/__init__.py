"""Guards for coding agents that run a command before and after each tool call (docs/hook.md).

Each event is a new process. `protocol` reads the event, `store` keeps a session's files, `session`
is what has happened in it, and `handler` joins them.

The invariant is that a call is allowed only if the guards allow it in every history that fits what
the hook was told. No event says that a person rejected a call, so one with no answer may or may not
have run.
"""

from hitherto.integrations.hook.handler import Reply, hook

__all__ = ["Reply", "hook"]
