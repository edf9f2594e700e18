"""Several servers behind one link, so that a client sees one.

A request goes to the server that it concerns, or else to all that offer it, and their answers are
joined. A prompt is always named SERVER.PROMPT, so that no name changes when a server gains one. A
resource keeps its URI, since tools' results link to that, unless two servers have it. Then it is
`hitherto://SERVER/URI`, a form that can always be used. Tools go by `part`, as the file says.
"""

import asyncio
import collections
import functools
import re
from importlib import metadata
from typing import Any

from hitherto.integrations.mcp import messages
from hitherto.integrations.mcp.links import Link, Lost, all_pages, unattended
from hitherto.integrations.mcp.messages import Json, Send, member
from hitherto_spec.text import clip

_SCHEME = "hitherto://"
_OFFERS = ("tools", "resources", "prompts", "completions", "logging")
# For each list: what a server must offer, the list's key, and the key that names an item.
_LISTS = {
    "prompts/list": ("prompts", "prompts", "name"),
    "resources/list": ("resources", "resources", "uri"),
    "resources/templates/list": ("resources", "resourceTemplates", "uriTemplate"),
}
_ON_A_RESOURCE = ("resources/read", "resources/subscribe", "resources/unsubscribe")
_NO_SUCH_RESOURCE = -32002
_MOST_LINKED = 10_000


class _Unrouted(Exception):
    def __init__(self, code: int, why: str) -> None:
        self.reply = messages.failure(code, why)


class Hub(Link):
    """When one server goes it ends, but the others stay until `close`, for the undos."""

    def __init__(self, parts: dict[str, Link]) -> None:
        super().__init__(None)
        self._parts = parts
        self._offers: dict[str, Json] = {name: {} for name in parts}
        self._questions: dict[str, tuple[Link, Any]] = {}  # who asked, and under which id
        self._linked: dict[str, set[str]] = {}  # the servers whose results have named each URI
        self._subscribed: dict[tuple[str, str], str] = {}  # the URI that the client used
        for name, link in parts.items():
            link.listener = functools.partial(self._pass_on, name)
            link.on_end = functools.partial(self._lose, name)

    def part(self, server: str) -> Link:
        return self._parts[server]

    def note_result(self, server: str, result: Json) -> None:
        for part in messages.objects(result, "content"):
            if isinstance(uri := part.get("uri", member(part, "resource").get("uri")), str):
                self._linked[uri] = self._linked.pop(uri, set()) | {server}
                if len(self._linked) > _MOST_LINKED:
                    del self._linked[next(iter(self._linked))]

    def send(self, message: Json) -> None:
        if "method" in message:
            for link in self._parts.values():
                link.send(message)
        elif question := self._questions.pop(message["id"], None):
            question[0].send(message | {"id": question[1]})

    async def close(self) -> None:
        await super().close()
        await asyncio.gather(*(link.close() for link in self._parts.values()))

    async def request(
        self, method: str, params: Json | None, relay: Send | None = None, client_id: Any = None
    ) -> Json:
        params = params or {}
        try:
            if method == "initialize":
                return await self._initialize(params)
            if method in _LISTS:
                return await self._list(method)
            if method in ("ping", "logging/setLevel"):
                names = self._offering("logging") if method != "ping" else list(self._parts)
                return _first_error(await self._ask(names, method, params)) or {"result": {}}
            server, own = await self._route(method, params)
        except _Unrouted as unrouted:
            return unrouted.reply
        if method == "completion/complete" and server not in self._offering("completions"):
            return {"result": {"completion": {"values": []}}}
        if method == "resources/subscribe":
            self._subscribed[server, own["uri"]] = params["uri"]
        reply = await self._parts[server].request(method, own, relay, client_id)
        if method == "resources/read":
            for item in messages.objects(member(reply, "result"), "contents"):
                if item.get("uri") == own["uri"]:
                    item["uri"] = params["uri"]
        return reply

    async def _carry(self) -> str:
        await self._outbox.get()
        return self.ended

    def _lose(self, server: str) -> None:
        self._end(f"`{server}`: {self._parts[server].ended}")

    def _pass_on(self, server: str, message: Json) -> None:
        link, params = self._parts[server], member(message, "params")
        if self.listener is None:
            if "id" in message:
                link.send(unattended(message))
            return
        if "id" in message:
            shown = f"{server}:{message['id']!r}"
            self._questions[shown] = link, message["id"]
            message = message | {"id": shown}
        elif message["method"] == messages.CANCELLED:
            shown = f"{server}:{params.get('requestId')!r}"
            message = message | {"params": params | {"requestId": shown}}
        elif message["method"] == "notifications/resources/updated":
            uri = str(params.get("uri"))
            uri = self._subscribed.get((server, uri), uri)
            message = message | {"params": params | {"uri": uri}}
        self.listener(message)

    def _offering(self, offer: str) -> list[str]:
        return [name for name, offers in self._offers.items() if offer in offers]

    async def _ask(self, servers: list[str], method: str, params: Json) -> dict[str, Json]:
        async def ask(server: str) -> Json:
            link = self._parts[server]
            try:
                if method in _LISTS:
                    return await all_pages(link, method, _LISTS[method][1], params)
                return await link.request(method, params)
            except Lost as error:
                return messages.failure(messages.CONNECTION_CLOSED, str(error))

        return dict(zip(servers, await asyncio.gather(*map(ask, servers)), strict=True))

    async def _initialize(self, params: Json) -> Json:
        replies = await self._ask(list(self._parts), "initialize", params)
        if error := _first_error(replies):
            return error
        results = {name: reply["result"] for name, reply in replies.items()}
        self._offers = {name: member(result, "capabilities") for name, result in results.items()}
        offers: Json = {}
        for offer in _OFFERS:
            for name in self._offering(offer):
                flags = member(self._offers[name], offer)
                offers[offer] = offers.get(offer, {}) | {k: v for k, v in flags.items() if v}
        advice = [f"{n}: {r['instructions']}" for n, r in results.items() if r.get("instructions")]
        result = {
            # Revisions are dates, and a client that knows a later one knows the earlier.
            "protocolVersion": min(str(one.get("protocolVersion")) for one in results.values()),
            "capabilities": offers,
            "serverInfo": {"name": "hitherto", "version": metadata.version("hitherto")},
        }
        return {"result": result | ({"instructions": "\n\n".join(advice)} if advice else {})}

    async def _items(self, method: str) -> list[tuple[str, str, Json]]:
        """Each with its server and its name. Raises _Unrouted."""
        offer, key, naming = _LISTS[method]
        replies = await self._ask(self._offering(offer), method, {})
        for server, reply in list(replies.items()):
            if member(reply, "error").get("code") == messages.METHOD_NOT_FOUND:
                del replies[server]
        if error := _first_error(replies):
            raise _Unrouted(error["error"].get("code"), error["error"]["message"])
        return [
            (server, item[naming], item)
            for server, reply in replies.items()
            for item in messages.objects(reply["result"], key)
            if isinstance(item.get(naming), str)
        ]

    async def _list(self, method: str) -> Json:
        offer, key, naming = _LISTS[method]
        items, shown = await self._items(method), []
        counts = collections.Counter(name for _, name, _ in items)
        for server, name, item in items:
            if offer == "prompts":
                name = f"{server}.{name}"
            elif counts[name] > 1:
                name = f"{_SCHEME}{server}/{name}"
            shown.append(item | {naming: name})
        return {"result": {key: shown}}

    async def _route(self, method: str, params: Json) -> tuple[str, Json]:
        """The server, and the request's parameters in its own names. Raises _Unrouted."""
        if method == "completion/complete":
            ref = member(params, "ref")
            kind = "prompts/get" if ref.get("type") == "ref/prompt" else "resources/read"
            server, ref = await self._route(kind, ref)
            return server, params | {"ref": ref}
        if method == "prompts/get":
            server, _, name = str(params.get("name")).partition(".")
            if server not in self._parts:
                why = f"Unknown prompt: {clip(str(params.get('name')))}. A name is SERVER.PROMPT"
                raise _Unrouted(messages.INVALID_PARAMS, why)
            return server, params | {"name": name}
        if method not in _ON_A_RESOURCE:
            why = f"the proxy has several servers, and cannot tell which `{clip(method)}` is for"
            raise _Unrouted(messages.METHOD_NOT_FOUND, why)
        if not isinstance(uri := params.get("uri"), str):
            raise _Unrouted(messages.INVALID_PARAMS, "`uri` must be a string")
        server, _, rest = uri.removeprefix(_SCHEME).partition("/")
        if uri.startswith(_SCHEME) and server in self._parts:
            return server, params | {"uri": rest}
        return await self._owner(uri), params

    async def _owner(self, uri: str) -> str:
        """No server is tried on the off chance, since the URI may be another's secret."""
        if len(owners := self._offering("resources")) != 1:
            named = {*self._linked.get(uri, ())}
            named |= {one for one, name, _ in await self._items("resources/list") if name == uri}
            patterns = [] if named else await self._items("resources/templates/list")
            owners = sorted(named | {one for one, name, _ in patterns if _may_give(name, uri)})
        if not owners:
            raise _Unrouted(_NO_SUCH_RESOURCE, f"no server has the resource {clip(uri)}")
        if len(owners) > 1:
            choices = " or ".join(f"{_SCHEME}{server}/{uri}" for server in owners)
            raise _Unrouted(messages.INVALID_PARAMS, f"several servers have it: ask for {choices}")
        return owners[0]


def _may_give(template: str, uri: str) -> bool:
    """Whether the URI has the template's fixed parts, in order."""
    first, *others = re.split(r"\{[^{}]*\}", template)
    if not others or not uri.startswith(first):
        return uri == template
    rest = uri[len(first) :]
    for fixed in filter(None, others[:-1]):
        _, found, rest = rest.partition(fixed)
        if not found:
            return False
    return rest.endswith(others[-1])


def _first_error(replies: dict[str, Json]) -> Json | None:
    for server, reply in replies.items():
        if "result" not in reply:
            error = member(reply, "error")
            return {"error": error | {"message": f"`{server}`: {error.get('message')}"}}
    return None
