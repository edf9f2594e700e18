"""The processes that a hole needs beside its owner.

mypy stays warm in one (`mypy_server`), which a client asks in lines of JSON, one check at a time
under a lock. A watchdog thread kills that process, or a sandbox's worker, when its work runs past
a limit. `hitherto.processes` ends them all with their owner.
"""
