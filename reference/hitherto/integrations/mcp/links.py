"""One connection to the server, whatever carries it.

Requests get the link's own ids and progress tokens, so that those of several clients, and of the
proxy itself, cannot meet. `child` and `remote` are the two transports.

A `RenewingLink` outlasts the server's sessions. A server that has restarted, or has let a session
expire, turns a request away unread. So the handshake is made again, and the request is sent again.
"""

import asyncio
import contextvars
import functools
import itertools
import logging
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from hitherto.integrations.mcp import messages
from hitherto.integrations.mcp.messages import Json, Send, member
from hitherto_spec.text import printable

log = logging.getLogger("hitherto")

_MOST_PAGES = 1000


class Lost(Exception):
    """No reply will come. The server may have had the request."""


class Unsent(Lost):
    """The request never left, or was turned away unread."""


class TurnedAway(Unsent):
    """For its credentials or its rate, so to send it again at once would not help."""


class UnknownSession(Unsent):
    """The server does not know the session."""


@dataclass
class _Pending:
    reply: asyncio.Future[Json]
    relay: Send | None
    token: Any  # the client's own, for progress
    client_id: Any


class Link:
    """It opens at once, or when the link `after` has gone, and holds what is sent until then."""

    def __init__(self, after: "Link | None") -> None:
        self.ended = ""  # why, once it has
        self.renewals = 0  # how often the server has forgotten the session
        self.listener: Send | None = None  # of what belongs to no request
        self.on_end: Callable[[], object] = lambda: None
        self._pending: dict[int, _Pending] = {}
        self._ids = itertools.count(1)
        self._retired = False
        self._outbox: asyncio.Queue[Json | None] = asyncio.Queue()
        # A tool may be what opens a link, and its transaction must not go with it.
        self.task = asyncio.create_task(self._live(after), context=contextvars.Context())

    async def _carry(self) -> str:
        """Moves messages until `_outbox` gives None or the server goes, and says which."""
        raise NotImplementedError

    def send(self, message: Json) -> None:
        self._outbox.put_nowait(message)

    async def close(self) -> None:
        self._end("the proxy closed the connection")
        await asyncio.wait([self.task])

    def part(self, server: str) -> "Link":
        """The link that reaches that server. Only a hub has several."""
        return self

    def note_result(self, server: str, result: Json) -> None:
        """That server has given a tool's result, which may link to its resources."""

    def retire(self) -> None:
        """Ends it once each open request has met its own fate."""
        self._retired = True
        if not self._pending:
            self._end("the session is over")

    async def request(
        self, method: str, params: Json | None, relay: Send | None = None, client_id: Any = None
    ) -> Json:
        """The reply's `result` or `error`, under that key. `relay` gets its notifications.

        Cancelling this cancels the request at the server.
        """
        if self.ended:
            raise Unsent(self.ended)
        number, meta = next(self._ids), member(params, "_meta")
        token = meta.get("progressToken")
        if params is not None and token is not None:
            params = params | {"_meta": meta | {"progressToken": number}}
        pending = _Pending(asyncio.get_running_loop().create_future(), relay, token, client_id)
        self._pending[number] = pending
        message = {"jsonrpc": "2.0", "id": number, "method": method}
        self.send(message if params is None else message | {"params": params})
        try:
            return await pending.reply
        except asyncio.CancelledError:
            if number in self._pending and method not in ("initialize", messages.DISCOVER):
                self.send(messages.notification(messages.CANCELLED, {"requestId": number}))
            raise
        finally:
            self._pending.pop(number, None)
            if self._retired:
                self.retire()

    async def _live(self, after: "Link | None") -> None:
        why = "the connection was cancelled"
        try:
            if after is not None:
                await after.close()
            why = await self._carry()
        except Exception as error:
            while isinstance(error, ExceptionGroup):
                error = error.exceptions[0]
            why = f"the connection to the server failed: {type(error).__name__}"
            log.debug("%s", why, exc_info=True)
        finally:
            self._end(why)

    def _end(self, why: str, kind: type[Lost] = Lost) -> None:
        if not self.ended:
            self.ended = why
            self._outbox.put_nowait(None)
            for number in list(self._pending):
                self._settle(number, kind(why))
            self.on_end()

    def _settle(self, number: Any, outcome: Json | Lost) -> None:
        pending = self._pending.pop(number, None) if type(number) is int else None
        if pending is None or pending.reply.done():
            return
        if isinstance(outcome, Lost):
            pending.reply.set_exception(outcome)
        elif isinstance(outcome.get("result"), dict):
            pending.reply.set_result({"result": _renamed(outcome["result"], pending)})
        elif isinstance(outcome.get("error"), dict):
            pending.reply.set_result({"error": outcome["error"]})
        else:
            pending.reply.set_exception(Lost("the server's reply has no result and no error"))

    def _receive(self, message: Json, during: int | None = None) -> None:
        """`during` is the request on whose stream it came, if the transport knows."""
        if "method" not in message:
            if message.get("id") is None:
                log.warning("the server says: %.300s", printable(str(message.get("error"))))
            self._settle(message.get("id"), message)
        elif "id" not in message:
            self._notify(message, during)
        elif self.listener is not None:
            self.listener(message)
        else:
            self.send(unattended(message))

    def _notify(self, message: Json, during: int | None) -> None:
        params, method = member(message, "params"), message["method"]
        named = member(params, "_meta").get(messages.SUBSCRIPTION)
        if method == "notifications/progress":
            named = params.get("progressToken", "")
        number = during if named is None else named
        pending = self._pending.get(number) if type(number) is int else None
        if pending is None and named is None:
            if self.listener is not None:
                self.listener(message)
            elif len(self._pending) == 1:  # with more, it could go to the wrong client
                (pending,) = self._pending.values()
        if pending is not None and pending.relay is not None:
            if method == "notifications/progress":
                params = params | {"progressToken": pending.token}
            pending.relay(message | {"params": _renamed(params, pending)})


async def all_pages(link: Link, method: str, key: str, params: Json) -> Json:
    """A reply that has the whole list under `key`, or the first error. Raises Lost.

    Some servers give a cursor on their last page too, so the list ends at one that was seen before.
    """
    params = {name: value for name, value in params.items() if name != "cursor"}
    pages: list[Json] = []
    cursors: list[object] = []
    while len(pages) < _MOST_PAGES:
        reply = await link.request(method, params | {"cursor": cursors[-1]} if cursors else params)
        if "result" not in reply:
            return reply
        pages.append(reply["result"])
        if not (cursor := pages[-1].pop("nextCursor", None)) or cursor in cursors:
            items = (item for page in pages for item in messages.objects(page, key))
            unique = {messages.encode(item): item for item in items}
            return {"result": pages[0] | {key: list(unique.values())}}
        cursors.append(cursor)
    raise Lost(f"the server's answer to `{method}` has more than {_MOST_PAGES:,} pages")


def unattended(request: Json) -> Json:
    """The answer to a server's request when no client is there to give one."""
    refusal = messages.failure(messages.METHOD_NOT_FOUND, "no client is connected")
    return messages.response(
        request["id"], {"result": {}} if request["method"] == "ping" else refusal
    )


def _renamed(holder: Json, pending: _Pending) -> Json:
    """A subscription is named by its request's id, which the client knows as its own."""
    if messages.SUBSCRIPTION not in (meta := member(holder, "_meta")):
        return holder
    return holder | {"_meta": meta | {messages.SUBSCRIPTION: pending.client_id}}


class RenewingLink(Link):
    """Each session has an inner link, so that nothing of one can be taken for another's."""

    def __init__(self, first: Link, connect: Callable[[], Link], timeout: float) -> None:
        super().__init__(None)
        self._connect = connect
        self._timeout = timeout
        self._inner: set[Link] = set()
        self._current = self._adopt(first)
        self._renewing = asyncio.Lock()
        self._hello: Json | None = None
        self._revision: object = None
        self._settings: dict[str, tuple[str, Json | None]] = {}  # the requests that made them
        self._questions: dict[Any, tuple[Link, Any]] = {}  # who asked, and under which id

    def send(self, message: Json) -> None:
        if "method" in message:
            self._current.send(message)
        elif question := self._questions.pop(message["id"], None):
            question[0].send(message | {"id": question[1]})

    async def request(
        self, method: str, params: Json | None, relay: Send | None = None, client_id: Any = None
    ) -> Json:
        if self.ended:
            raise Unsent(self.ended)
        link = self._attended(self._current)
        try:
            reply = await link.request(method, params, relay, client_id)
        except UnknownSession:
            if self._hello is None or method == "initialize":
                raise
            async with self._renewing:
                if self._current is link:
                    await self._renew()
            reply = await self._current.request(method, params, relay, client_id)
        if "result" in reply:
            self._remember(method, params, reply["result"])
        return reply

    async def _carry(self) -> str:
        await self._outbox.get()
        await asyncio.gather(*(link.close() for link in self._inner))
        return self.ended

    def _remember(self, method: str, params: Json | None, result: Json) -> None:
        if method == "initialize":
            self._hello, self._revision = params, result.get("protocolVersion")
        elif method == "logging/setLevel":
            self._settings["level"] = method, params
        elif method == "resources/subscribe":
            self._settings[f"uri {(params or {}).get('uri')}"] = method, params
        elif method == "resources/unsubscribe":
            self._settings.pop(f"uri {(params or {}).get('uri')}", None)

    async def _renew(self) -> None:
        """Raises Unsent. The old session is then kept, so that the next request tries again."""
        if self.ended:
            raise Unsent(self.ended)
        old, new = self._current, self._attended(self._adopt(self._connect()))
        try:
            async with asyncio.timeout(self._timeout):
                await self._replay(new)
        except (Lost, TimeoutError) as error:
            why = str(error) or "it did not answer"
            raise Unsent(f"the server has ended the session, and gave no new one: {why}") from None
        else:
            self._current = new
            self.renewals += 1
            log.warning("the server had ended the session, so a new one has begun")
        finally:
            (old if self._current is new else new).retire()

    async def _replay(self, link: Link) -> None:
        reply = await link.request("initialize", self._hello)
        if "result" not in reply:
            raise Lost("it refused `initialize`")
        if member(reply, "result").get("protocolVersion") != self._revision:
            self._end("the server has come back with another revision of MCP")
            raise Lost(self.ended)
        link.send(messages.notification("notifications/initialized", {}))
        for method, params in list(self._settings.values()):
            if "result" not in await link.request(method, params):
                log.warning("the server refused `%s` in its new session", method)

    def _adopt(self, link: Link) -> Link:
        self._inner.add(link)
        link.task.add_done_callback(lambda _: self._inner.discard(link))
        link.on_end = lambda: self._end(link.ended) if link is self._current else None
        return link

    def _attended(self, link: Link) -> Link:
        link.listener = self.listener and functools.partial(self._pass_on, link)
        return link

    def _pass_on(self, link: Link, message: Json) -> None:
        """A new session counts from the start, and an old question's answer must not reach it."""
        assert self.listener is not None
        if "id" in message:
            shown = message["id"]
            while shown in self._questions:
                shown = f"{shown}+"
            self._questions[shown] = link, message["id"]
            message = message | {"id": shown}
        self.listener(message)
