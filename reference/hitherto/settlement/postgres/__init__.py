"""One ledger for many processes, by state machine replication over a log in PostgreSQL.

Each process appends its commands to the log, and steps its own copy of the scheduler through all of
it. So all agree on every decision with no lock between them. A process holds a lease; when that
ends, another evicts it, which also fences it, and takes its transactions over. The rules are in
spec/cluster.md.

    manager      posts commands, follows the log, and acts on this process's part
    replica      the shared state, as a pure function of the log's `entries`
    ledger, log  the statements: leases, appends, reads and checkpoints
    link         connections that outlast a restart

The tables that people read are a checkpoint of the log, with a snapshot of the replica.
"""
