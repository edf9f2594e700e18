"""What the MCP proxy adds to a tool call, beside the official client and server with no proxy.

The tools do nothing, so the bare time is all the library's. Each call through the proxy is checked
against its schema and an invariant, and is a transaction. Three processes take part, so these are
clock times: the two routes take turns, call by call, and the medians are compared.

`python -m benchmarks.proxy stdio|http` is the server.
"""

import asyncio
import contextlib
import json
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import uvicorn
from mcp import Client, StdioServerParameters
from mcp.server.mcpserver import MCPServer

from benchmarks.measure import Result

ROOT = Path(__file__).parent.parent
SERVER = [sys.executable, "-m", "benchmarks.proxy"]
HITHERTO = str(Path(sys.executable).with_name("hitherto"))
WARM_UP, CALLS = 30, 400

GUARDS = 'invariant priced: event == "mail" -> once(event == "price") and args.room > 0'
CONFIG = """\
version = 1
ledger = "{ledger}"
server = {{ {server} }}
guards = {{ file = "guards.cpl", runs = "session" }}
tools.price = {{ class = "read", scopes = ["room/{{args.room}}"] }}
tools.mail = {{ class = "irreversible", scopes = ["mail/{{args.room}}"] }}
"""

Route = str | StdioServerParameters


def serve(transport: str) -> None:
    server = MCPServer("idle", log_level="ERROR")

    async def nothing(room: int) -> str:
        return "done"

    for name in ("price", "mail"):
        server.tool(name)(nothing)
    if transport == "stdio":
        server.run()
        return
    bound = socket.create_server(("127.0.0.1", 0))
    bound.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    print(f"http://127.0.0.1:{bound.getsockname()[1]}/mcp", file=sys.stderr, flush=True)
    uvicorn.Server(uvicorn.Config(server.streamable_http_app(), log_level="error")).run([bound])


@contextlib.contextmanager
def route(transport: str, command: list[str]) -> Iterator[Route]:
    """Over HTTP, the command ends its first line of errors with its address."""
    if transport == "stdio":
        yield StdioServerParameters(command=command[0], args=command[1:], cwd=ROOT)
        return
    with subprocess.Popen(command, cwd=ROOT, stderr=subprocess.PIPE, text=True) as process:
        assert process.stderr is not None
        try:
            yield process.stderr.readline().split()[-1]
        finally:
            process.terminate()


async def medians(bare: Route, proxied: Route, tool: str) -> list[float]:
    times: list[list[float]] = [[], []]
    # With guards over HTTP, the client falls back to the handshake. So must the bare one.
    mode = "legacy" if isinstance(bare, str) else "auto"
    async with Client(bare, mode=mode) as direct, Client(proxied, mode=mode) as through:
        await through.call_tool("price", {"room": 1})
        for room in range(1, WARM_UP + CALLS + 1):
            for client, taken in zip((direct, through), times, strict=True):
                start = time.perf_counter()
                result = await client.call_tool(tool, {"room": room})
                taken.append(time.perf_counter() - start)
                assert result.structured_content == {"result": "done"}, result
        assert result.meta is not None
        assert result.meta["hitherto/status"] == "committed"
    return [statistics.median(taken[WARM_UP:]) for taken in times]


def measure(transport: str, tool: str, ledger: str) -> list[float]:
    with tempfile.TemporaryDirectory() as folder, route(transport, [*SERVER, transport]) as bare:
        server = f"command = {json.dumps([*SERVER, transport])}, cwd = {json.dumps(str(ROOT))}"
        command = [HITHERTO, "mcp", f"{folder}/proxy.toml"]
        if transport == "http":
            server, command = f'url = "{bare}"', [*command, "--listen", "0"]
        Path(folder, "guards.cpl").write_text(GUARDS)
        Path(folder, "proxy.toml").write_text(CONFIG.format(ledger=ledger, server=server))
        with route(transport, command) as proxied:
            return asyncio.run(medians(bare, proxied, tool))


def results() -> Iterator[Result]:
    for transport in ("stdio", "http"):
        for case, tool, ledger in (
            ("read", "price", ":memory:"),
            ("irreversible", "mail", ":memory:"),
            ("irreversible, durable", "mail", "proxy.db"),
        ):
            bare, proxied = measure(transport, tool, ledger)
            yield Result(
                f"MCP proxy / bare call: {transport}, {case}",
                proxied / bare,
                f"adds {(proxied - bare) * 1e3:.2f} ms to {bare * 1e3:.2f} ms",
            )


if __name__ == "__main__":
    serve(sys.argv[1])
