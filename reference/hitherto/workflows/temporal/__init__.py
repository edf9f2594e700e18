"""Runs on Temporal (W26 to W35). Nothing imports this until it is asked for.

A run is a parent workflow with a child workflow for each lifeline (`workflows`). Messages are
signals, made exactly-once and FIFO by sequence numbers (`channels`). Actions are activities, which
Temporal runs at least once; the idempotency key in the worker's ledger makes each take effect once
(`activities`). A `worker` hosts some lifelines, each on a task queue that has the workflow's
fingerprint in its name. A `client` starts a run, and rebuilds its trace from the `history`.

Temporal holds where each lifeline is, and the ledgers hold what has been done. All that Temporal
stores is in `records`. Stored histories must replay, so read its opening before changing
`workflows` or `channels`.
"""

from hitherto import extras

extras.require("temporal", "temporalio")
