"""The engine's write-ahead records: their rows, and the memory or SQLite file that holds them.

A ledger knows nothing of the rules. It writes each step's rows in one durable commit, and gives the
unsettled ones back for recovery. Each row has a checksum, and one engine has a file at a time.
docs/ledger.md describes the format for users.
"""
