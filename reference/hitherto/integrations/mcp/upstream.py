"""The servers: opening links to each, and the proxy's own link, which needs no client.

A connection speaks one revision, and a handshake tells of one client. So each client that shakes
hands gets a link to itself. Requests without a session share the proxy's own.
"""

import asyncio
import functools
from collections.abc import Mapping
from importlib import metadata

from hitherto.integrations.mcp import messages, results
from hitherto.integrations.mcp.catalog import tools_on
from hitherto.integrations.mcp.child import ChildLink
from hitherto.integrations.mcp.endpoints import Server
from hitherto.integrations.mcp.hub import Hub
from hitherto.integrations.mcp.links import Link, Lost, RenewingLink, Unsent, all_pages
from hitherto.integrations.mcp.messages import Json, member
from hitherto.integrations.mcp.tables import Table
from hitherto_spec.errors import HithertoError
from hitherto_spec.text import clip

_PROBE_SECONDS = 10.0  # a server of the older revisions may ignore what it does not know


class Upstream:
    def __init__(self, server: Server) -> None:
        self.sessionless = False  # whether the server speaks the revision without sessions
        self.tools: dict[str, Json] = {}
        self._server = server
        self._links: set[Link] = set()
        self._own: Link | None = None
        self._greeting = asyncio.Lock()
        self._closed = False
        self._identity = {"name": "hitherto", "version": metadata.version("hitherto")}
        self._envelope: Json = {
            messages.REVISION: messages.SESSIONLESS_REVISION,
            messages.CAPABILITIES: {},
            f"{messages.RESERVED}clientInfo": self._identity,
        }

    def open(self, *, alone: bool = False) -> Link:
        """With `alone`, the proxy's own link ends first: some servers cannot run twice at once."""
        after = self._own if alone else None
        if self._closed:
            raise Unsent("the proxy is stopping")
        if self._server.command:
            link: Link = ChildLink(self._server, after)
        else:
            from hitherto.integrations.mcp.remote import RemoteLink

            connect = functools.partial(RemoteLink, self._server, None, self._inputs)
            first = RemoteLink(self._server, after, self._inputs)
            link = RenewingLink(first, connect, self._server.timeout)
        self._links.add(link)
        link.task.add_done_callback(lambda _: self._links.discard(link))
        return link

    def _inputs(self, tool: str) -> Json:
        return member(self.tools.get(tool), "inputSchema")

    def shared(self) -> Link:
        """For requests without a session. They leave no state, so a new link does as well."""
        if self._own is None or self._own.ended:
            self._own = self.open()
        return self._own

    async def own(self) -> tuple[Link, Json]:
        """A link that is ready for calls, and the `_meta` that they need. Raises Unsent."""
        if self.sessionless:
            return self.shared(), self._envelope
        async with self._greeting:
            if self._own is None or self._own.ended:
                link = self.open()
                try:
                    async with asyncio.timeout(self._server.timeout):
                        await self._shake_hands(link)
                    self._own = link
                except (Lost, TimeoutError) as error:
                    raise Unsent(str(error) or "the server did not answer") from None
                finally:
                    if self._own is not link:
                        await link.close()
            return self._own, {}

    async def rest(self) -> None:
        """Ends the proxy's own link, until it is next needed."""
        if self._own is not None:
            await self._own.close()

    async def close(self) -> None:
        self._closed = True
        await asyncio.gather(*(link.close() for link in self._links))

    async def start(self) -> None:
        """Finds out which revision the server speaks, and which tools it has."""
        try:
            async with asyncio.timeout(self._server.timeout):
                await self._negotiate()
                await self._list_tools()
        except TimeoutError:
            message = f"the server did not list its tools in {self._server.timeout:g} seconds"
            raise HithertoError(message, hint="`timeout` in its table gives it longer") from None
        except Lost as error:
            raise HithertoError(str(error), hint="see that the server works by itself") from None

    async def _negotiate(self) -> None:
        link = self.shared()
        probe = asyncio.create_task(self._probe(link))
        try:
            await asyncio.wait([probe], timeout=min(_PROBE_SECONDS, self._server.timeout / 2))
            if not self.sessionless:
                await self._shake_hands(link)
        except Lost:
            # A slow server may have answered the probe meanwhile. An old one may have died of it.
            if not self.sessionless:
                await link.close()
                await self._shake_hands(self.shared())
        finally:
            probe.cancel()

    async def _probe(self, link: Link) -> None:
        try:
            reply = await link.request(messages.DISCOVER, {"_meta": self._envelope})
        except Lost:
            return
        revisions = member(reply, "result").get("supportedVersions")
        self.sessionless = type(revisions) is list and messages.SESSIONLESS_REVISION in revisions

    async def _shake_hands(self, link: Link) -> None:
        params = {
            "protocolVersion": messages.HANDSHAKE_REVISION,
            "capabilities": {},
            "clientInfo": self._identity,
        }
        _result(await link.request("initialize", params), "initialize")
        link.send(messages.notification("notifications/initialized", {}))

    async def _list_tools(self) -> None:
        link, meta = await self.own()
        reply = await all_pages(link, messages.LIST, "tools", {"_meta": meta} if meta else {})
        self.tools |= tools_on(_result(reply, messages.LIST))


class Servers:
    """All of the file's. To a client, several are one server, of the revisions with a handshake."""

    def __init__(self, servers: Mapping[str, Server]) -> None:
        self.each = {name: Upstream(server) for name, server in servers.items()}
        self._only = next(iter(self.each.values())) if len(servers) == 1 else None

    @property
    def sessionless(self) -> bool:
        return self._only is not None and self._only.sessionless

    def shared(self) -> Link:
        assert self._only is not None
        return self._only.shared()

    def open(self, *, alone: bool) -> Link:
        if self._only is not None:
            return self._only.open(alone=alone)
        return Hub({name: upstream.open(alone=alone) for name, upstream in self.each.items()})

    async def start(self, root: Table) -> None:
        """All at once. Raises the error of the first that fails, at its table."""
        starts = (upstream.start() for upstream in self.each.values())
        errors = await asyncio.gather(*starts, return_exceptions=True)
        for name, error in zip(self.each, errors, strict=True):
            with root.table("servers").locating(name) if name else root.locating("server"):
                if error is not None:
                    raise error

    async def rest(self) -> None:
        if not self.sessionless:
            await asyncio.gather(*(upstream.rest() for upstream in self.each.values()))

    async def close(self) -> None:
        await asyncio.gather(*(upstream.close() for upstream in self.each.values()))


def _result(reply: Json, method: str) -> Json:
    if "result" not in reply:
        raise Lost(f"the server refused `{method}`: {clip(results.text_of(reply), 300)}")
    return member(reply, "result")
