"""Four tools as plain functions, and as an MCP server on standard streams: `shop.py`."""

import json
import sys


def _tool(name):
    def tool(amount: int) -> str:
        """Gives a balance that shows which call it answers."""
        return json.dumps({"balance": amount + 1})

    tool.__name__ = name
    return tool


TOOLS = {name: _tool(name) for name in ("look", "pay", "note", "close")}


def _reply(method, params):
    if method == "initialize":
        about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "shop", "version": "1"}}
        return {"result": {"protocolVersion": "2025-06-18", **about}}
    if method == "tools/list":
        return {
            "result": {"tools": [{"name": n, "inputSchema": {"type": "object"}} for n in TOOLS]}
        }
    if method == "tools/call":
        text = TOOLS[params["name"]](**params["arguments"])
        return {"result": {"content": [{"type": "text", "text": text}]}}
    return {"error": {"code": -32601, "message": "no such method"}}


if __name__ == "__main__":
    for request in map(json.loads, sys.stdin):
        if "id" in request:
            reply = _reply(request["method"], request.get("params"))
            print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)
