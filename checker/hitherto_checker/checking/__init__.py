"""Offline runtime verification: the live monitors' generated code, run over recorded traces.

    readers --> trace --order--> evaluation --> findings --> report

`trace` holds the events as columns, and an event is its position there. `order` sorts them
topologically by happens-before, and `evaluation` steps each lifeline through that order, keeping
every subformula's truth at every event. `findings` picks out violations and decisions, and
`TraceExplainer` says why. `vocabulary`, `typos` and `warnings` notice guards that do not fit.

A verdict depends only on the causal order, and never on how the lines are interleaved. Checking
nothing is an error. A check runs on one thread, and takes no lock.
"""
