"""Offline runtime verification: the live monitors' generated code, run over recorded traces.

    readers --> trace --> evaluation --> findings --> report

`trace` holds the events as columns, and an event is its position there. `evaluation` sorts them
topologically by happens-before, and steps each lifeline through that order, keeping every
subformula's truth at every event. `findings` picks out violations and decisions, and
`TraceExplainer` says why. `triggers` counts where each invariant applied, and `display` puts a
report into words. `mentions`, `vocabulary` and `warnings` notice guards that do not fit a trace.

A verdict depends only on the causal order, and never on how the lines are interleaved. Checking
nothing is an error. A check runs on one thread, and takes no lock.
"""
