"""Workflows: one global program for several agents, run as one local program for each.

The technique is choreographic programming. `@workflow` (workflow.py) never runs the function that
it is given. `language` parses its source into a tree, checks it, and projects it onto each lifeline
(endpoint projection). A `Stepper` interprets one lifeline's program, with no I/O: it stops whenever
it needs an action performed or a message delivered. `runtime` drives all steppers in one process,
and `temporal` drives each as a Temporal workflow.

A lifeline's state is its position, its packed variables, its inbox and its monitor. No two share
any of it, so the language needs no lock. These hold of every run (spec/workflows.md):

- Values are copied at each message and action, and checked against their annotations (W6).
- Its events depend only on its arguments and its actions' results (W9). So a run is resumed by
  replay: the ledger holds those results, each stored in the transaction of the action's effects.
- Every receive names its sender, so any schedule gives the same events, and none deadlocks.
- A stored run is resumed only by a workflow with the same fingerprint (W20).
"""
