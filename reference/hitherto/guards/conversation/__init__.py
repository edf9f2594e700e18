"""The one model of a conversation with tools, for `hitherto check` and every integration.

    a log's dialect --+                          +-- trace events, for `check`
    a framework ------+-- messages -- events ----+
    the MCP proxy ----+                          +-- monitors, which allow or deny each call

- `messages` has the message types. A front end's whole job is to map its own onto these.
  `dialects` has the providers' types of blocks and items.
- `contents` says which text in the user's role is a person's, and what text a tool's parts hold.
- `events` says, once, which events on which lifelines a message stands for (spec/conversations.md).
- `conversation` gives those events to the guards as they happen: runtime enforcement. `policy` is
  what its calls are held to, `names` finds slips in that, and `hooks` is who hears of them.
- `saving` writes one as text, and `migration` opens that under guards which have changed,
  if it has what `readings` says that they need. `likeness` finds what an edit has left alone.
- `steps` is what one was told, as data, for an engine to store and replay.
- `history` reads a framework's message history, in which some calls were never made.

The invariant is that a live conversation has had the events that `check` reads from its transcript,
less the denied calls. tests/integrations/test_differential.py holds all front ends to that.

The methods that users call take a conversation's one lock. Its monitors' states are immutable, so
a copy is cheap, and is the way to try events out. Nothing here does I/O or imports a framework.
"""
