"""Running checked code in the sandbox, and answering what it asks of the host.

The sandbox is Monty, a Python interpreter with no access to the machine. `translation` rewrites the
code for it, and `run` steps a `session` to its result. The code pauses at each call out; `host`
validates the arguments, makes the call, and validates the reply. Values cross by the `wire`, as
copies or as numbered handles, so the code never has an object of the host's.
"""
