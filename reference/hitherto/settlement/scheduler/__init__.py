"""Concurrency control, as a pure state machine: commands in, actions out.

The technique is timestamp ordering. Each transaction gets the next *epoch*, and the outcome is that
of running the committed ones in epoch order. Writes wait for conflicting earlier transactions, so
nothing can deadlock. Reads are optimistic, and are validated by the commit. An abort compensates
for reversible calls, latest first, as a saga does.

Every change of phase goes through the spec's transition table. This package is held to the oracle
in `hitherto_spec.settlement` by the conformance suites and by exhaustive search. It takes no lock:
its one caller, the transaction manager, does.
"""
