"""Settlement: its commands and actions, its lifecycle, and the oracle.

The oracle is the executable form of spec/settlement.md: a deterministic state machine with no I/O,
clock or lock. It takes a command and answers with actions, both from `messages`. `state` is what
it knows of a transaction, whose phase changes only by the table in `lifecycle`. `oracle` decides
who waits, commits or aborts, and `effects` runs, releases and undoes one transaction's calls.

It is written to be read, not to be fast. Differential tests hold the engine's scheduler to it.
"""
