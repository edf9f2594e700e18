"""One client: where each of its messages goes, whatever carries them."""

import asyncio
import contextvars
from collections.abc import Callable, Coroutine
from typing import Any

from hitherto.integrations.mcp import messages
from hitherto.integrations.mcp.calls import Calls
from hitherto.integrations.mcp.catalog import tools_on
from hitherto.integrations.mcp.links import Link, Lost, all_pages, log, unattended
from hitherto.integrations.mcp.messages import Json, Send, member
from hitherto.integrations.mcp.proxy import Proxy
from hitherto.integrations.mcp.requests import Exchange, PendingRequest
from hitherto_spec.errors import HithertoError

# After a disconnect, a call that ends within this time can be undone by its result.
_GRACE = 1.0


class Session:
    def __init__(
        self,
        proxy: Proxy,
        send: Send | None = None,
        *,
        name: str | None = None,
        only: bool = False,
        forgotten: bool = False,
    ) -> None:
        """`send` takes what belongs to no request. The `only` client gets the shared link's too."""
        self.on_lost: Callable[[str], object] = lambda _: None  # its own link has ended
        self._proxy = proxy
        self._send = send
        self._only = only
        self._calls = Calls(proxy, name, forgotten=forgotten)
        self._link: Link | None = None
        self._exchanges: dict[object, Exchange] = {}
        self._questions: dict[object, tuple[Link, Json]] = {}  # the server's open requests
        self._tasks: set[asyncio.Task[None]] = set()
        self._closing: asyncio.Task[None] | None = None

    @property
    def busy(self) -> bool:
        return bool(self._tasks)

    def tell(self, message: Json) -> None:
        """Takes a notification, or a response."""
        if "method" not in message:
            if question := self._questions.pop(_hashable(message.get("id")), None):
                question[0].send(message)
        elif messages.folded(message["method"]) == messages.CANCELLED:
            named = _hashable(member(message, "params").get("requestId"))
            if exchange := self._exchanges.get(named):
                exchange.cancel()
        elif self._closing is None:
            self._start(self._notify(message))  # in a task, so as not to overtake a request

    def ask(self, request: Json, send: Callable[[Json | None], None]) -> Exchange:
        """Takes a request. With no channel of its own, a session's ids may repeat at any time."""
        key = request["id"] if self._send else object()

        def deliver(message: Json | None) -> None:
            if exchange.over and self._exchanges.get(key) is exchange:
                del self._exchanges[key]
            send(message)

        exchange = Exchange(request, deliver)
        if self._closing is not None:
            exchange.end(messages.failure(messages.CONNECTION_CLOSED, "the session has ended"))
        elif self._exchanges.setdefault(key, exchange) is not exchange:
            exchange.end(messages.failure(messages.INVALID_REQUEST, "this id is in use"))
        elif request["method"] == messages.CALL and member(request, "params").get("requestState"):
            self._resume(exchange)
        else:
            pending = PendingRequest(exchange, self._calls.parked)
            pending.task = self._start(self._run(pending))
        return exchange

    def close(self, why: str) -> asyncio.Task[None]:
        """Aborts what is undecided, and finishes the rest, before the link to the server goes."""
        if self._closing is None:
            self._calls.interrupt(why)
            self._closing = asyncio.create_task(self._close(), context=contextvars.Context())
        return self._closing

    async def _close(self) -> None:
        for link, question in self._questions.values():
            link.send(unattended(question))
        self._questions.clear()
        for exchange in list(self._exchanges.values()):
            if exchange.request["method"] == "subscriptions/listen":
                exchange.cancel()
        if self._tasks:
            await asyncio.wait(self._tasks, timeout=_GRACE)
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        for exchange in list(self._exchanges.values()):
            exchange.end(None)
        try:
            await self._calls.close()
        except HithertoError as error:
            log.warning("%s", error)
        if self._link is not None:
            await self._link.close()

    def _start(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = asyncio.create_task(work, context=contextvars.Context())
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    def _route(self, message: Json) -> Link:
        servers = self._proxy.servers
        if self._link is not None:
            return self._link
        if servers.sessionless and (messages.is_sessionless(message) or "id" not in message):
            link = servers.shared()
        else:
            link = self._link = servers.open(alone=self._only)
            link.on_end = lambda: self._lose(link.ended)
        if link is self._link or self._only:
            link.listener = lambda message: self._pass_on(link, message)
        return link

    def _lose(self, why: str) -> None:
        self._calls.interrupt(why)  # at once, so that no answer asks for a further call
        self.on_lost(why)

    def _pass_on(self, link: Link, message: Json) -> None:
        if self._send is None or self._closing is not None:
            if "id" in message:
                link.send(unattended(message))
            return
        if "id" in message:
            self._questions[_hashable(message["id"])] = link, message
        self._send(message)

    async def _notify(self, message: Json) -> None:
        if self._send is not None or self._proxy.servers.sessionless:
            self._route(message).send(message)

    async def _run(self, pending: PendingRequest) -> None:
        try:
            body = await self._answer(pending)
        except Lost as error:
            body = messages.failure(messages.CONNECTION_CLOSED, str(error))
        except Exception as error:
            known = isinstance(error, HithertoError)
            log.error("%s", error if known else "a request has failed", exc_info=not known)
            why = f"the proxy has failed, and the call may or may not happen: {error}"
            body = messages.failure(messages.INTERNAL_ERROR, why)
        pending.exchange.end(body)

    async def _answer(self, pending: PendingRequest) -> Json:
        request = pending.exchange.request
        method = request["method"]
        if messages.is_sessionless(request) and not self._proxy.servers.sessionless:
            return messages.failure(messages.METHOD_NOT_FOUND, "the server needs `initialize`")
        link = self._route(request)
        if method == messages.CALL:
            return await self._calls.call(pending, link)
        if method == messages.LIST:
            return await self._list_tools(link, pending.params)
        reply = await link.request(method, request.get("params"), pending.relay, request["id"])
        if "result" not in reply:
            return reply
        result = reply["result"]
        if method in ("initialize", messages.DISCOVER):
            result["capabilities"] = messages.without_tasks(member(result, "capabilities"))
        return {"result": result}

    async def _list_tools(self, link: Link, params: Json) -> Json:
        """In one page, so that no server's cursor can send the client round in circles."""
        pages = {}
        for server in self._proxy.servers.each:
            reply = await all_pages(link.part(server), messages.LIST, "tools", params)
            if "result" in reply:
                pages[server] = reply["result"]
            else:
                return reply
        tools = self._proxy.catalog.listing({name: tools_on(page) for name, page in pages.items()})
        first, *others = pages.values()
        return {"result": ({} if others else first) | {"tools": tools}}

    def _resume(self, exchange: Exchange) -> None:
        params = exchange.request["params"]
        pending = self._calls.parked.get(str(params["requestState"]))
        if pending is not None and _call_of(params) == _call_of(pending.params):
            meta = member(params, "_meta")
            fresh = meta.get(messages.STAMP) != member(pending.params, "_meta").get(messages.STAMP)
            if fresh and (refusal := self._calls.receive_later_stamps(params["name"], meta)):
                exchange.end(refusal)
                return
            if pending.resume(exchange):
                return
        why = "no such call is waiting for input; if one was, it has failed, and may be stuck"
        exchange.end(messages.failure(messages.INVALID_PARAMS, why))


def _call_of(params: Json) -> tuple[object, object]:
    return params.get("name"), params.get("arguments") or {}


def _hashable(given: object) -> object:
    return given if messages.is_id(given) else None
