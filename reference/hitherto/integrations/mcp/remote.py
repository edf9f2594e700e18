"""A server at an address, through the SDK's streamable HTTP transport."""

import asyncio
import contextvars
import json
from collections.abc import AsyncIterator, Callable
from typing import Any
from urllib.parse import urlsplit

import httpx2
from mcp.client.streamable_http import streamable_http_client
from mcp.shared import inbound
from mcp.shared.exceptions import SessionNotFoundError
from mcp.shared.message import ClientMessageMetadata, SessionMessage
from mcp.types import jsonrpc_message_adapter

from hitherto.integrations.mcp import messages, numbers
from hitherto.integrations.mcp.endpoints import Server, is_loopback
from hitherto.integrations.mcp.links import Link, Lost, TurnedAway, UnknownSession, Unsent, log
from hitherto.integrations.mcp.messages import Json, Send, member

# The transport hands each message over with the context of the request on whose stream it came.
_request: contextvars.ContextVar[int | None] = contextvars.ContextVar("request", default=None)
_GRACE = 5.0
_REFUSALS = {401: "Unauthorized", 403: "Forbidden", 429: "Too Many Requests"}


class RemoteLink(Link):
    def __init__(self, server: Server, after: Link | None, inputs: Callable[[str], Json]) -> None:
        """`inputs` gives a tool's input schema, which says what goes into headers too."""
        self._server = server
        self._inputs = inputs
        self._revision = ""
        super().__init__(after)

    async def request(
        self, method: str, params: Json | None, relay: Send | None = None, client_id: Any = None
    ) -> Json:
        reply = await super().request(method, params, relay, client_id)
        if method == "initialize":
            self._revision = str(member(reply, "result").get("protocolVersion", ""))
        return reply

    async def _carry(self) -> str:
        server = self._server
        client = _Client(
            headers=dict(server.headers),
            timeout=httpx2.Timeout(server.timeout, read=None),
            limits=httpx2.Limits(max_connections=None),  # a subscription holds one for good
            trust_env=not is_loopback(urlsplit(server.url).hostname or ""),
            event_hooks={"response": [_gone_is_ended, self._note_refusal, _mark_numbers]},
        )
        transport = streamable_http_client(
            server.url,
            http_client=client,
            max_sse_event_size=messages.SERVER_BYTES,
            keep_open_on_network_error=True,
        )
        async with asyncio.timeout(None) as leaving, client, transport as (incoming, outgoing):
            reading = asyncio.create_task(self._read(incoming))
            try:
                while (message := await self._outbox.get()) is not None:
                    if (wrapped := self._wrap(message)) is not None:
                        _request.set(message.get("id") if "method" in message else None)
                        await outgoing.send(wrapped)
            finally:
                reading.cancel()
                leaving.reschedule(asyncio.get_running_loop().time() + _GRACE)
        return self.ended

    async def _note_refusal(self, response: httpx2.Response) -> None:
        """The transport would make up an error like that of a lost reply. It then finds no taker.

        Only a POST's own status counts: a GET resumes the reply to a request that did arrive.
        """
        request, status = response.request, response.status_code
        if status in _REFUSALS and request.method == "POST":
            sent = json.loads(await request.aread())
            why = f"the server turned the request away: HTTP {status} {_REFUSALS[status]}"
            if "method" in sent:
                self._settle(sent.get("id"), TurnedAway(why))

    def _wrap(self, message: Json) -> SessionMessage | None:
        try:
            typed = jsonrpc_message_adapter.validate_python(numbers.as_strings(message))
            return SessionMessage(typed, ClientMessageMetadata(headers=self._headers(message)))
        except ValueError:
            log.warning("a message could not be sent: it is not valid in MCP")
            if "method" in message:
                self._settle(message.get("id"), Unsent("the request is not valid in MCP"))
            return None

    def _headers(self, message: Json) -> dict[str, str]:
        """Made from the body, so that no header of a client's can say something else."""
        if not messages.is_sessionless(message):
            known = self._revision and message.get("method") != "initialize"
            return {inbound.MCP_PROTOCOL_VERSION_HEADER: self._revision} if known else {}
        method, params = message["method"], message["params"]
        plain = {
            inbound.MCP_PROTOCOL_VERSION_HEADER: str(params["_meta"][messages.REVISION]),
            inbound.MCP_METHOD_HEADER: method,
        }
        if isinstance(name := params.get(inbound.NAME_BEARING_METHODS.get(method, "name")), str):
            plain[inbound.MCP_NAME_HEADER] = name
        headers = {key: inbound.encode_header_value(value) for key, value in plain.items()}
        schema = self._inputs(params["name"]) if method == messages.CALL else {}
        if inbound.find_invalid_x_mcp_header(schema) is None:
            arguments = member(params, "arguments")
            headers |= inbound.mcp_param_headers(inbound.x_mcp_header_map(schema), arguments)
        return headers

    async def _read(self, incoming: Any) -> None:
        try:
            async for item in incoming:
                if isinstance(item, SessionMessage):
                    context = getattr(incoming, "last_context", None)
                    self._take(item, context.get(_request) if context else None)
        finally:
            self._end("the connection to the server has closed")

    def _take(self, item: SessionMessage, during: int | None) -> None:
        message = item.message.model_dump(by_alias=True, exclude_unset=True)
        numbers.unmark(message)
        # The transport makes up an error for a request that failed, and gives the cause beside it.
        cause = getattr(item.metadata, "cause", None)
        if getattr(item.metadata, "error_type", None) is SessionNotFoundError:
            # Only a POST's own 404 has this type. Other open requests may have been processed.
            self._settle(message["id"], UnknownSession("the server has ended the session"))
        elif isinstance(cause, httpx2.ConnectError | httpx2.ConnectTimeout) and _is_post(cause):
            self._settle(message["id"], Unsent(f"cannot reach the server: {type(cause).__name__}"))
        elif cause is not None:
            self._settle(message["id"], Lost(f"no reply came: {type(cause).__name__}"))
        else:
            self._receive(message, during)


class _Client(httpx2.AsyncClient):
    def build_request(self, *given: Any, json: Any = None, **options: Any) -> httpx2.Request:
        if json is not None:
            options["content"] = messages.encode(json)
        return super().build_request(*given, **options)


class _MarkedBody(httpx2.AsyncByteStream):
    """A body, decompressed, with `numbers.marked` applied to each line that is JSON."""

    def __init__(self, response: httpx2.Response) -> None:
        self._has_events = "text/event-stream" in response.headers.get("content-type", "").lower()
        self._source = httpx2.Response(
            200, headers=response.headers, stream=response.stream, request=response.request
        )

    async def __aiter__(self) -> AsyncIterator[bytes]:
        rest = bytearray()
        async for chunk in self._source.aiter_bytes():
            if end := max(chunk.rfind(b"\n"), chunk.rfind(b"\r")) + 1:
                yield self._marked(bytes(rest) + chunk[:end])
                rest.clear()
            rest += chunk[end:]
            if len(rest) > messages.SERVER_BYTES:
                raise httpx2.ReadError("a line is too long", request=self._source.request)
        yield self._marked(bytes(rest))

    async def aclose(self) -> None:
        await self._source.aclose()

    def _marked(self, lines: bytes) -> bytes:
        return b"".join(
            line if self._has_events and not line.startswith(b"data:") else numbers.marked(line)
            for line in lines.splitlines(keepends=True)
        )


async def _mark_numbers(response: httpx2.Response) -> None:
    """The transport parses each message itself, into floats."""
    response.stream = _MarkedBody(response)
    response.headers.pop("content-encoding", None)


async def _gone_is_ended(response: httpx2.Response) -> None:
    """The transport would warn that it could not end a session which the server has forgotten."""
    if response.request.method == "DELETE" and response.status_code == 404:
        response.status_code = 204


def _is_post(error: httpx2.RequestError) -> bool:
    """A GET that fails was resuming the reply to a request that did arrive."""
    return error.request.method == "POST"
