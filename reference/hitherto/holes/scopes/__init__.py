"""What a hole's code may use, as types.

A `Scope` is made once from the caller's values and functions, and gains no class or method after
that. `stubs` prints it for the model and for mypy, and its `Checker` validates values at run time,
all from the same shapes. Those are `hitherto.values`' own; `types` adds what holes need of them.
"""
