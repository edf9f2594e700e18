"""A proxy that puts guards and transactions in front of MCP servers (docs/mcp.md).

A message goes from the client to the server through:

    server, http       the two fronts: standard streams, and streamable HTTP
    session            one client. All but tool calls passes straight to its link
    calls              a tool call: `catalog` checks its arguments, and `guards` finds its run
    transactions       the engine judges it, and runs, queues or undoes it, by `effects`
    upstream, links    the connections to a server, by `child` or `remote`; `hub` joins several

`config` reads the file, and `proxy` holds what all sessions share. `status_messages` is what the
model is told of a call that was not simply made, and `record` writes the trace.

All of it runs on one event loop, so state changes only between awaits. What the server gets is
written afresh from what was judged, never from the client's bytes. An error counts as "it did not
happen" only if the file says so, or if the request never left.
"""

from hitherto.extras import require

require("mcp", "mcp")

from hitherto.integrations.mcp.scaffold import draft  # noqa: E402
from hitherto.integrations.mcp.server import serve  # noqa: E402

__all__ = ["draft", "serve"]
