"""The streamable HTTP front: replies as JSON or server-sent events, the endpoint, and its socket.

It serves the revisions with sessions and the one without. The SDK's own endpoint hands requests to
a server's typed handlers, and so could not pass everything through.
"""

import asyncio
import collections
import contextlib
import hmac
import secrets
import socket
import time
from collections.abc import Callable, Iterator, Mapping

import uvicorn
from mcp.server.transport_security import TransportSecurityMiddleware, TransportSecuritySettings
from mcp.shared import inbound
from mcp.shared.inbound import ERROR_CODE_HTTP_STATUS
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from hitherto.integrations.mcp import messages
from hitherto.integrations.mcp.config import Config
from hitherto.integrations.mcp.endpoints import is_loopback
from hitherto.integrations.mcp.guards import warn
from hitherto.integrations.mcp.messages import Json, Malformed, member
from hitherto.integrations.mcp.proxy import Proxy, shielded
from hitherto.integrations.mcp.session import Session
from hitherto_spec.errors import HithertoError
from hitherto_spec.text import clip

_PING_SECONDS = 15.0
_PING: Json = {}
# These mean 400 only for a malformed message, and the server has judged this one well formed.
_GENERIC = (messages.PARSE_ERROR, messages.INVALID_REQUEST, messages.INVALID_PARAMS)
PATH = "/mcp"
_SESSION = "mcp-session-id"
_NAME = "hitherto-session"
_LONGEST_NAME = 200
_BACKLOG = 1000
_NEEDS_SESSION = (
    "guards and transactions need a session: use `initialize`, or send a Hitherto-Session header"
)
_LOCAL = ("127.0.0.1", "localhost", "[::1]")
_SWEEP_SECONDS = 1.0


def json_response(message: Json, status: int, headers: Mapping[str, str] | None = None) -> Response:
    return Response(messages.encode(message), status, headers, "application/json")


def refusal(status: int, why: str, request: object = None, code: int | None = None) -> Response:
    body = messages.failure(code or messages.INVALID_REQUEST, why)
    return json_response(messages.response(request, body), status)


class Stream:
    """An ASGI response. It ends with a reply, or with None."""

    def __init__(self, *, sessionless: bool = False, eager: bool = False) -> None:
        """An `eager` one begins at once. Others wait to see whether a reply is all there is."""
        self.headers: dict[str, str] = {}
        self.on_end: Callable[[], object] = lambda: None
        self._sessionless = sessionless
        self._queue: asyncio.Queue[Json | None] = asyncio.Queue()
        if eager:
            self.put(_PING)

    def put(self, message: Json | None) -> None:
        self._queue.put_nowait(message)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        watching = asyncio.create_task(self._run(receive))
        try:
            message = await self._next()
            if message and "method" not in message:
                response = json_response(message, self._status(message), self.headers)
                await response(scope, receive, send)
                return
            given = {"content-type": "text/event-stream", "cache-control": "no-cache, no-transform"}
            headers = [(k.encode(), v.encode()) for k, v in (given | self.headers).items()]
            await send({"type": "http.response.start", "status": 200, "headers": headers})
            while message is not None:
                event = b"data: " + messages.encode(message) if message else b": ping"
                body = event + b"\r\n\r\n"
                await send({"type": "http.response.body", "body": body, "more_body": True})
                message = None if message and "method" not in message else await self._next()
            await send({"type": "http.response.body", "body": b""})
        finally:
            watching.cancel()
            self.on_end()

    async def _next(self) -> Json | None:
        timer = asyncio.get_running_loop().call_later(_PING_SECONDS, self.put, _PING)
        try:
            return await self._queue.get()
        finally:
            timer.cancel()

    async def _run(self, receive: Receive) -> None:
        while (await receive())["type"] != "http.disconnect":
            pass
        self.put(None)

    def _status(self, reply: Json) -> int:
        code = member(reply, "error").get("code")
        mapped = self._sessionless and isinstance(code, int) and code not in _GENERIC
        return ERROR_CODE_HTTP_STATUS.get(code or 0, 200) if mapped else 200


class _Client:
    """A session, and the streams that are open to it."""

    def __init__(self, proxy: Proxy, name: str | None, forgotten: bool) -> None:
        send = self._send if name is None else None
        self.session = Session(proxy, send, name=name, forgotten=forgotten)
        self.posts: list[Stream] = []
        self.listening: Stream | None = None
        self.backlog: collections.deque[Json] = collections.deque(maxlen=_BACKLOG)
        self.seen = time.monotonic()

    def _send(self, message: Json) -> None:
        stream = self.posts[-1] if self.posts else self.listening
        (self.backlog.append if stream is None else stream.put)(message)


class Endpoint:
    def __init__(self, proxy: Proxy, hosts: list[str], origins: list[str]) -> None:
        self._proxy = proxy
        self._settings = proxy.config.listen_config
        self._security = TransportSecurityMiddleware(
            TransportSecuritySettings(allowed_hosts=hosts, allowed_origins=origins)
        )
        self._stateful = bool(proxy.runs or proxy.config.tx_config.committers)
        self._anyone = Session(proxy)
        self._clients: dict[tuple[str, str], _Client] = {}  # by the header that names each
        self._closing: set[asyncio.Task[None]] = set()
        self._stopped = False

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            response = await self._respond(Request(scope, receive))
        except ClientDisconnect:
            response = Response(status_code=400)
        await response(scope, receive, send)

    def expire(self) -> None:
        now = time.monotonic()
        for key, client in list(self._clients.items()):
            if client.session.busy or client.listening is not None:
                client.seen = now
            elif now - client.seen > self._settings.idle:
                self._drop(key, "the session was idle for too long")

    async def close(self) -> None:
        self._stopped = True
        for key in list(self._clients):
            self._drop(key, "the proxy was stopped")
        await asyncio.gather(self._anyone.close("the proxy was stopped"), *self._closing)

    def _drop(self, key: tuple[str, str], why: str) -> None:
        if (client := self._clients.pop(key, None)) is not None:
            if client.listening is not None:
                client.listening.put(None)
            self._closing.add(closing := client.session.close(why))
            closing.add_done_callback(self._closing.discard)

    async def _respond(self, request: Request) -> Response | Stream:
        if turned_away := await self._security.validate_request(request, request.method == "POST"):
            return turned_away
        if not self._is_authorized(request):
            return Response(status_code=401, headers={"www-authenticate": "Bearer"})
        if request.url.path.rstrip("/") != PATH:
            return Response(f"The endpoint is {PATH}", 404)
        if request.method == "POST":
            return await self._post(request)
        if request.method not in ("GET", "DELETE") or _SESSION not in request.headers:
            return Response(status_code=405, headers={"allow": "POST"})
        key = (_SESSION, request.headers[_SESSION])
        if (client := self._clients.get(key)) is None:
            return refusal(404, "the session has ended")
        if request.method == "DELETE":
            self._drop(key, "the client disconnected")
            await asyncio.wait([client.session.close("")])
            return Response(status_code=204)
        return self._listen(client)

    def _is_authorized(self, request: Request) -> bool:
        if self._settings.token is None:
            return True
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        given = token.strip().encode("latin-1")
        return hmac.compare_digest(given, self._settings.token) and scheme.lower() == "bearer"

    def _listen(self, client: _Client) -> Stream:
        if client.listening is not None:
            client.listening.put(None)
        stream = client.listening = Stream(eager=True)
        while client.backlog:
            stream.put(client.backlog.popleft())

        def ended() -> None:
            if client.listening is stream:
                client.listening = None

        stream.on_end = ended
        return stream

    async def _post(self, request: Request) -> Response | Stream:
        body = bytearray()
        async for chunk in request.stream():
            body += chunk
            if len(body) > messages.CLIENT_BYTES:
                return refusal(413, f"a message has at most {messages.CLIENT_BYTES >> 20} MiB")
        try:
            message = messages.from_client(bytes(body))
        except Malformed as error:
            warn(f"refused a message: {error}")
            return json_response(error.reply, 400)
        if self._stopped:
            return refusal(503, "the proxy is stopping", message.get("id"))
        if _SESSION in request.headers:
            if (client := self._clients.get((_SESSION, request.headers[_SESSION]))) is None:
                return refusal(404, "the session has ended", message.get("id"))
            return self._in_session(client, message)
        if message.get("method") == "initialize" and "id" in message:
            return self._initialize(message)
        if "id" not in message and "method" in message:
            self._anyone.tell(message)
            return Response(status_code=202)
        if "method" not in message or not messages.is_sessionless(message):
            return refusal(400, "the Mcp-Session-Id header is missing", message.get("id"))
        return self._without_session(request, message)

    def _admit(self, key: tuple[str, str], forgotten: bool = False) -> _Client | None:
        if len(self._clients) >= self._settings.sessions:
            warn("refused a client: `sessions` in [listen] allows no more")
            return None
        name = key[1] if key[0] == _NAME else None
        client = self._clients[key] = _Client(self._proxy, name, forgotten)
        client.session.on_lost = lambda why: self._drop(key, why)
        return client

    def _initialize(self, message: Json) -> Response | Stream:
        key = (_SESSION, secrets.token_hex(16))
        if (client := self._admit(key)) is None:
            return refusal(503, "there are too many sessions", message["id"])
        stream = Stream()
        stream.headers[_SESSION] = key[1]

        def send(reply: Json | None) -> None:
            stream.put(reply)
            if reply is not None and "error" in reply:
                self._drop(key, "the handshake failed")

        client.session.ask(message, send)
        return stream

    def _in_session(self, client: _Client, message: Json) -> Response | Stream:
        client.seen = time.monotonic()
        if "id" not in message or "method" not in message:
            client.session.tell(message)
            return Response(status_code=202)
        stream = Stream()

        def ended() -> None:  # in these revisions, to hang up is not to cancel
            if stream in client.posts:
                client.posts.remove(stream)

        def send(reply: Json | None) -> None:
            stream.put(reply)
            if reply is None or "method" not in reply:
                ended()

        client.posts.append(stream)
        stream.on_end = ended
        client.session.ask(message, send)
        return stream

    def _without_session(self, request: Request, message: Json) -> Response | Stream:
        verdict = inbound.classify_inbound_request(message, headers=request.headers)
        if isinstance(verdict, inbound.InboundLadderRejection):
            error = {"code": verdict.code, "message": verdict.message, "data": verdict.data}
            return json_response(messages.response(message["id"], {"error": error}), 400)
        session, greeting = self._anyone, message["method"] == messages.DISCOVER
        if self._stateful and (greeting or message["method"] == messages.CALL):
            # A client that is refused its greeting falls back to `initialize`.
            if not 0 < len(name := request.headers.get(_NAME, "")) <= _LONGEST_NAME:
                return refusal(400, _NEEDS_SESSION, message["id"])
            if self._proxy.servers.sessionless:
                key = (_NAME, name)
                if (client := self._clients.get(key) or self._admit(key, not greeting)) is None:
                    return refusal(503, "there are too many sessions", message["id"])
                session, client.seen = client.session, time.monotonic()
        stream = Stream(sessionless=True)
        stream.on_end = session.ask(message, stream.put).cancel
        return stream


class _WebServer(uvicorn.Server):
    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # they are the application's


def bind(listen: str | int, config: Config) -> socket.socket:
    """Clients can connect at once, and are answered when the recovery is over."""
    host, _, port = str(listen).rpartition(":")
    host = host.removeprefix("[").removesuffix("]") or "127.0.0.1"
    if not (port.isascii() and port.isdigit() and len(port) < 6 and int(port) < 65536):
        message = f"cannot listen on `{clip(str(listen))}`"
        raise HithertoError(message, hint="give PORT or HOST:PORT")
    if not is_loopback(host) and config.listen_config.token is None:
        message = f"to listen on `{clip(host)}`, beyond this machine, the proxy needs a token"
        raise config.source.error("listen", message, 'add [listen], with `token_env = "NAME"`')
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        bound = socket.create_server((host, int(port)), family=family)
    except (OSError, TypeError) as error:
        raise HithertoError(f"cannot listen on `{clip(str(listen))}`: {error}") from None
    bound.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # connections inherit it
    return bound


async def serve_http(proxy: Proxy, bound: socket.socket, ready: Callable[[str], object]) -> None:
    host, port = bound.getsockname()[:2]
    host, settings = f"[{host}]" if ":" in host else host, proxy.config.listen_config
    own = [*_LOCAL, host] if host not in ("0.0.0.0", "[::]") else [*_LOCAL]
    names = [*own, *settings.hosts]
    endpoint = Endpoint(
        proxy,
        hosts=[*names, *(f"{name}:*" for name in names)],
        origins=[*(f"http://{name}:{port}" for name in own), *settings.origins],
    )
    server = _WebServer(
        uvicorn.Config(
            endpoint,
            interface="asgi3",
            lifespan="off",
            ws="none",
            log_config=None,
            access_log=False,
            proxy_headers=False,
            timeout_graceful_shutdown=2,
        )
    )
    serving = asyncio.create_task(server.serve([bound]))

    async def leave() -> None:
        await endpoint.close()
        server.should_exit = True
        await serving

    try:
        ready(f"http://{host}:{port}{PATH}")
        while not serving.done():
            await asyncio.wait([serving], timeout=_SWEEP_SECONDS)
            endpoint.expire()
    finally:
        await shielded(leave())
