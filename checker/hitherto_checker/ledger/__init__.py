"""Seeing what a ledger holds, and answering for what is stuck. Nothing here runs a tool.

Each of the `commands` works on one snapshot, which `opening` gives for a file or for PostgreSQL.
`records` reads its rows with the engine's own reader, checksums included, and `display` words them.
`runs` reads what guards know.

An engine may be running meanwhile, so no transaction's row is written here. An answer is left in
the table `resolutions`, for an engine to take up. The first answer to a question counts, and it is
never replaced.
"""
