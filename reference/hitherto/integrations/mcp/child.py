"""A server that is a child process, on its standard streams.

The SDK's transport would leave the child running after `kill -9` of the proxy, and a call of its
could then land during the recovery.
"""

import asyncio
import contextlib
import json

from hitherto import processes
from hitherto.integrations.mcp import messages, numbers
from hitherto.integrations.mcp.endpoints import Server
from hitherto.integrations.mcp.links import Link, Unsent, log
from hitherto_spec.text import printable

_GRACE = 2.0


class ChildLink(Link):
    def __init__(self, server: Server, after: Link | None) -> None:
        self._server = server
        super().__init__(after)

    async def _carry(self) -> str:
        server = self._server
        child = processes.piped(
            server.command,
            grace=_GRACE,
            cwd=server.cwd,
            env=server.env,
            limit=messages.SERVER_BYTES,
        )
        # The outer stack ends last, so that the server's output is read until it has stopped.
        async with contextlib.AsyncExitStack() as outer, contextlib.AsyncExitStack() as inner:
            try:
                stdout, stdin = await inner.enter_async_context(child)
            except OSError as error:
                self._end(f"cannot start the server: {error.strerror}: {error.filename}", Unsent)
            else:
                outer.callback(asyncio.create_task(self._read(stdout)).cancel)
                while (message := await self._outbox.get()) is not None:
                    if not stdin.is_closing():
                        stdin.write(messages.encode(message) + b"\n")
        return self.ended

    async def _read(self, stdout: asyncio.StreamReader) -> None:
        why = "the server has exited"
        try:
            while line := await stdout.readline():
                self._take(line)
        except ValueError:
            why = f"the server sent more than {messages.SERVER_BYTES >> 20} MiB in one message"
        finally:
            self._end(why)

    def _take(self, line: bytes) -> None:
        if not (text := line.decode("utf-8-sig", "replace").strip()):
            return
        marked = numbers.marked(line)
        try:
            parsed = json.loads(text if marked == line else marked.decode("utf-8-sig", "replace"))
        except (ValueError, RecursionError):
            parsed = None
        for message in parsed if isinstance(parsed, list) and parsed else [parsed]:
            if isinstance(message, dict) and "jsonrpc" in message:
                if marked != line:
                    numbers.unmark(message)
                self._receive(message)
            else:
                log.warning("the server wrote what is no message: %s", printable(text[:200]))
