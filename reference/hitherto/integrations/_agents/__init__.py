"""What the middleware of all agent frameworks shares. It imports none of them.

A framework may replay, resume or trim a run, in another process. So nothing that must last is kept
here: the monitors go into the framework's own state (`monitor_store`), and each call's answer goes
into the ledger, under an idempotency key (`executor`). What is in memory is a cache, or belongs to
calls under way (`sequencer`). One middleware serves many threads, so each of those has its own
lock, or is an LRU table, whose operations are atomic.
"""
