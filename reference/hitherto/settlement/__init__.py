"""Transactions for tool calls: effects become real together, in a serial order, and once.

A transaction is a saga with a commit point. Reversible calls run at once and are compensated on an
abort. Other writes are queued, and are released only after the decision to commit is durable. The
rules are in spec/settlement.md, and docs/architecture.md follows one call through these parts.

    engine       what an application opens
    embedding    the one interface for workflows, holes and integrations
    files/       FileTools
    postgres/    a manager that shares its scheduler with other processes, through a log
    runtime/     blocks, tool calls, and the manager, which joins the two below
    ledgers/     the write-ahead records, in memory or in a SQLite file
    scheduler/   every decision, as a pure state machine
    scopes       the names of what a tool touches

Each imports only from those below it.
"""
