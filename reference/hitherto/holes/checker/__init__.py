"""What is decided about code before it runs. `check.check` is the whole of it.

First the rules on `syntax`, then mypy against the scope's stubs, then the rules on the types that
mypy found (`facts`): `typed`, and `host_calls` for all that leaves the sandbox. A refusal
raises `Halt`, with diagnostics that name their rules.
"""
