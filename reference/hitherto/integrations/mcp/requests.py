"""The work that a client's request starts, and the way back to the client.

A server without sessions asks for input by ending the request, and the client then makes it again
with the answers. The proxy keeps one PendingRequest through all of those rounds, so that they are
one call to the guards and to the engine, and the arguments cannot change on the way.
"""

import asyncio
import secrets
from collections.abc import Callable
from dataclasses import dataclass

from hitherto.integrations.mcp import messages
from hitherto.integrations.mcp.links import Lost
from hitherto.integrations.mcp.messages import Json, member


@dataclass(eq=False)
class Exchange:
    """One request. `send` gets its notifications, and then its reply, or None for no reply."""

    request: Json
    send: Callable[[Json | None], None]
    pending: "PendingRequest | None" = None
    over: bool = False

    def end(self, body: Json | None) -> None:
        if not self.over:
            self.over = True
            if body is not None and "result" in body and messages.is_sessionless(self.request):
                body = {"result": {"resultType": "complete"} | body["result"]}
            self.send(body and messages.response(self.request["id"], body))

    def cancel(self) -> None:
        if not self.over:
            self.end(None)
            if self.pending is not None:
                self.pending.on_cancel()
                self.pending.task.cancel()


class PendingRequest:
    task: asyncio.Task[None]

    def __init__(self, exchange: Exchange, parked: dict[str, "PendingRequest"]) -> None:
        self.exchange = exchange
        self.on_cancel: Callable[[], object] = lambda: None
        self._parked = parked
        self._input: asyncio.Future[None] | None = None
        exchange.pending = self

    @property
    def params(self) -> Json:
        """Those of the latest round."""
        return member(self.exchange.request, "params")

    def relay(self, notification: Json) -> None:
        if not self.exchange.over:
            self.exchange.send(notification)

    async def ask(self, result: Json) -> None:
        """Gives the client a result that needs input, and waits until it is back with that."""
        if self.exchange.over:
            raise Lost("the server asked for input, and no client was there to give it")
        token = secrets.token_urlsafe()
        self._parked[token], self._input = self, asyncio.get_running_loop().create_future()
        self.exchange.end({"result": result | {"requestState": token}})
        try:
            await self._input
        finally:
            self._parked.pop(token, None)

    def resume(self, exchange: Exchange) -> bool:
        if self._input is None or self._input.done():
            return False
        self.exchange, exchange.pending = exchange, self
        self._input.set_result(None)
        return True

    def abandon(self) -> None:
        if self._input is not None and not self._input.done():
            self._input.set_exception(Lost("the server asked for input, which never came"))
