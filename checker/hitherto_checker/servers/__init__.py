"""Servers on loopback, for a local cluster, for tests and for benchmarks.

Each finds or fetches its program, starts it on a free port through `hitherto.processes`, and waits
until the program itself says that it is ready. None outlives the process that started it.
"""
