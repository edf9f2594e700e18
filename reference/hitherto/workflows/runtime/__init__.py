"""Running a workflow: a choreography, projected to one program for each lifeline.

Each lifeline has a `Stepper`, which does no I/O, and says what it needs next: an action performed,
a message, or nothing. This package supplies those.

- `local` drives all the steppers of a run on one event loop. `workflows.temporal` drives them on
  Temporal instead, with the rest of this package.
- `actions` performs one action as a transaction, with its time limit and a person's answers.
- `storage` opens the ledger, and has the keys and the header of a durable run.
- `threads` runs blocking code, and `settings` holds what `Workflow.using` was given.

A run's events depend only on its arguments and its actions' results. So a run is resumed by
deterministic replay: it starts again, and each committed action gives its stored result.

A run's state belongs to its event loop, and has no lock. An action that has committed always gets
its event, even if the run is being cancelled.
"""
