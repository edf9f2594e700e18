"""`hitherto mcp CONFIG` as one call, and the one client that is on the proxy's standard streams.

Threads do the reading and writing, since asyncio's pipes take neither files nor consoles. The SDK's
transport waits for a line in a way that cannot be cancelled, which would hold up a signal.
"""

import asyncio
import contextlib
import os
import queue
import threading
from collections.abc import Callable, Iterator

from hitherto.integrations.mcp import messages
from hitherto.integrations.mcp.config import load
from hitherto.integrations.mcp.guards import warn
from hitherto.integrations.mcp.messages import Json, Malformed
from hitherto.integrations.mcp.proxy import Proxy, opened, shielded
from hitherto.integrations.mcp.session import Session
from hitherto.settlement.errors import Stuck
from hitherto_spec.errors import HithertoError

_FLUSH_SECONDS = 2.0


async def serve(
    config: str | os.PathLike[str],
    *,
    listen: str | int | None = None,
    ready: Callable[[str], object] | None = None,
) -> list[Stuck]:
    """Run the proxy that the file `config` describes, after recovering its ledger.

    With `listen`, which is PORT or HOST:PORT, it serves HTTP until it is cancelled, and `ready` is
    given its address. Otherwise it serves this process's standard streams until the input ends,
    and returns what is then stuck. Either way, it settles its transactions before it leaves.
    """
    loaded = load(config)
    with contextlib.ExitStack() as stack:
        if listen is not None:
            from hitherto.integrations.mcp import http  # the SDK is slow to import

            bound = stack.enter_context(http.bind(listen, loaded))
        async with opened(loaded) as proxy:
            if listen is None:
                await serve_streams(proxy)
            else:
                await http.serve_http(proxy, bound, ready or (lambda _: None))
            return proxy.engine.stuck()


async def serve_streams(proxy: Proxy) -> None:
    loop = asyncio.get_running_loop()
    outbox: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
    ended: asyncio.Future[str] = loop.create_future()  # with why the server went, if it did

    def end(why: str = "") -> None:
        if not ended.done():
            ended.set_result(why)

    def send(message: Json | None) -> None:
        if message is not None:
            outbox.put(messages.encode(message) + b"\n")

    def receive(line: bytes | None) -> None:
        try:
            if line is None:
                raise Malformed(f"a message has at most {messages.CLIENT_BYTES >> 20} MiB")
            message = messages.from_client(line)
        except Malformed as error:
            warn(f"refused a message: {error}")
            send(error.reply)
        else:
            if "method" in message and "id" in message:
                session.ask(message, send)
            else:
                session.tell(message)

    def soon(function: Callable[..., None], *arguments: object) -> None:
        with contextlib.suppress(RuntimeError):  # the loop has closed
            loop.call_soon_threadsafe(function, *arguments)

    def read() -> None:
        with contextlib.suppress(OSError):
            for line in _lines():
                soon(receive, line)
        soon(end)

    def write() -> None:
        try:
            while (data := outbox.get()) is not None:
                view = memoryview(data)
                while view:
                    view = view[os.write(1, view) :]
        except OSError:
            soon(end)

    async def leave() -> None:
        await session.close("the client disconnected")
        outbox.put(None)
        await asyncio.to_thread(writer.join, _FLUSH_SECONDS)

    session = Session(proxy, send, only=True)
    session.on_lost = end
    writer = threading.Thread(target=write, daemon=True)
    writer.start()
    threading.Thread(target=read, daemon=True).start()
    try:
        if why := await ended:
            raise HithertoError(why)
    finally:
        await shielded(leave())


def _lines() -> Iterator[bytes | None]:
    """None stands for one that is too long. The lock of `sys.stdin` would hold up the exit."""
    with open(0, "rb", closefd=False) as stream:
        while line := stream.readline(messages.CLIENT_BYTES + 1):
            if len(line) > messages.CLIENT_BYTES:
                yield None
                while line and not line.endswith(b"\n"):
                    line = stream.readline(1 << 16)
            elif line.strip():
                yield line
