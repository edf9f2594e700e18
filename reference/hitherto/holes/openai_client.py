"""One call to an endpoint through the openai package, and reading what the server sent.

That package retries, with backoff and Retry-After. But its timeout starts anew with each byte, it
reads a body of any size, and its errors hold the request. Those three are mended here.
"""

import functools
import ssl
from collections.abc import AsyncIterator
from contextlib import aclosing
from typing import Any

import anyio
import httpx2
import msgspec
import openai

from hitherto.holes.address import Address
from hitherto.holes.chat import ModelError
from hitherto_spec.text import counted

_CHECK_URL = "check the base URL, which often ends in /v1"
_HINTS = {
    401: "check api_key, or OPENAI_API_KEY",
    403: "check that the key may use this model",
    404: f"check the model's name, and {_CHECK_URL}",
    429: "wait, or raise `retries` and `timeout`; or the account's quota is spent",
}


class _Part(msgspec.Struct):
    type: str = "text"
    text: str = ""


class _Message(msgspec.Struct):
    content: str | list[_Part] | None = None
    refusal: str | None = None


class _Choice(msgspec.Struct):
    message: _Message | None = None
    finish_reason: str | None = None


class _Completion(msgspec.Struct):
    choices: list[_Choice] | msgspec.UnsetType | None = msgspec.UNSET
    error: Any = None  # some gateways report a failure with status 200


def reply_in(body: bytes, address: Address) -> str:
    choice = _first_choice(body, address)
    message = choice.message or _Message()
    if message.refusal or choice.finish_reason == "content_filter":
        why = address.quoted(message.refusal or "its content filter stopped the reply")
        raise ModelError(f"the model at {address} refused: {why}")
    if choice.finish_reason == "length":
        raise ModelError(
            "the reply was cut off at the token limit",
            hint="raise `max_tokens` or the server's context size, or ask for less",
            retryable=True,
        )
    if choice.finish_reason in ("error", "abort", "model_length"):
        raise cut_off()
    text = message.content or ""
    if isinstance(text, list):
        text = "".join(part.text for part in text if part.type == "text")
    if not text.strip():
        raise ModelError("the reply was empty", retryable=True)
    if address.is_revealed_by(text):  # a hole's errors quote the code
        raise ModelError(f"the reply from {address} holds the key, so it was dropped")
    return text


def _first_choice(body: bytes, address: Address) -> _Choice:
    body = body.removeprefix(b"\xef\xbb\xbf").strip()
    if not body:
        return _Choice()
    try:
        completion = msgspec.json.decode(body, type=_Completion)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        if "truncated" in str(error):
            raise cut_off() from None
        completion = _Completion()
    if completion.error:
        raise ModelError(f"{address} reported an error: {_complaint(body, address)}")
    if completion.choices is msgspec.UNSET:
        raise ModelError(
            f"{address} sent no chat completion, but: {_complaint(body, address)}", hint=_CHECK_URL
        )
    return completion.choices[0] if completion.choices else _Choice()


def cut_off() -> ModelError:
    return ModelError("the reply was cut off before its end", retryable=True)


def rejection(status: int, body: bytes, requests: int, address: Address) -> ModelError:
    message = f"{address} answered with status {status}"
    if requests > 1:
        message += f" to the last of {requests} requests"
    if complaint := _complaint(body, address):
        message += f": {complaint}"
    if 300 <= status < 400:
        return ModelError(message, hint="redirects are not followed: give the final base URL")
    return ModelError(message, hint=_HINTS.get(status, ""))


def _complaint(body: bytes, address: Address) -> str:
    """The server's own words."""
    try:
        said = msgspec.json.decode(body)
        for name in ("error", "detail", "message"):
            if isinstance(said, dict):
                said = said.get(name) or said
        # Written anew, as escapes of the server's choosing would disguise a key.
        text = said if isinstance(said, str) else msgspec.json.encode(said).decode()
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        text = body.decode(errors="replace")
    return address.quoted(text)


class Exchange:
    def __init__(self, address: Address, timeout: float, retries: int, max_bytes: int) -> None:
        self._address = address
        self._timeout = timeout
        self._retries = retries
        self._max_bytes = max_bytes
        self._requests = 0
        self._status: int | None = None  # of the latest request

    async def outcome(self, body: dict[str, object]) -> str | ModelError:
        """The reply, or an error that is tied to no other exception and to no frame."""
        try:
            # The package sees anyio's deadline, and does not wait out a rate limit that passes it.
            with anyio.move_on_after(self._timeout):
                return reply_in(await self._post(body), self._address)
        except Exception as error:
            return self._explained(error)
        late = f"{self._address} gave no whole reply in {self._timeout:g} s"
        if self._status is not None and self._status >= 400:
            late += f"; its last status was {self._status}"
        return ModelError(late, hint="raise `timeout` if the model is slow")

    async def _post(self, body: dict[str, object]) -> bytes:
        # A client for each call, since connections belong to one event loop.
        async with httpx2.AsyncClient(
            verify=_certificates(),
            trust_env=not self._address.is_local,  # a proxy cannot reach this machine's loopback
            event_hooks={"request": [self._sending], "response": [self._receiving]},
        ) as http:
            client = openai.AsyncOpenAI(
                base_url=self._address.url,
                api_key="unused",  # it insists on one; the header below is what is sent
                timeout=None,
                max_retries=self._retries,
                http_client=http,
            )
            response = await client.post(
                "/chat/completions",
                body=body,
                cast_to=httpx2.Response,
                options={"headers": {"Authorization": self._address.authorization or openai.omit}},
            )
            return response.content

    async def _sending(self, request: httpx2.Request) -> None:
        self._requests += 1
        self._status = None
        if self._address.query:  # in a base URL, the package would append the path to it
            request.url = httpx2.URL(f"{request.url}?{self._address.query}")

    async def _receiving(self, response: httpx2.Response) -> None:
        self._status = response.status_code
        response.stream = _Limited(response, self._max_bytes)
        response.headers.pop("content-encoding", None)

    def _explained(self, error: Exception) -> ModelError:
        address = self._address
        if isinstance(error, ModelError):
            return ModelError(error.message, hint=error.hint, retryable=error.retryable)
        if isinstance(error, openai.APIStatusError):
            try:
                said = error.response.content
            except httpx2.ResponseNotRead:
                said = b""
            return rejection(error.status_code, said, self._requests, address)
        cause = error.__cause__ or error
        why = address.quoted(f"{type(cause).__name__}: {cause}".removesuffix(": "))
        if not isinstance(error, openai.APIConnectionError):
            return ModelError(f"cannot ask {address}: {why}")
        if self._status == 200 and isinstance(cause, httpx2.TransportError):
            return cut_off()
        return ModelError(
            f"no reply from {address} after {counted(self._requests, 'request')}: {why}",
            hint="check that the server is running, and the base URL",
        )


class _Limited(httpx2.AsyncByteStream):
    """A response's body, unpacked, and refused once it passes a size."""

    def __init__(self, response: httpx2.Response, max_bytes: int) -> None:
        self._packed = httpx2.Response(
            response.status_code,
            headers=response.headers.copy(),
            stream=response.stream,
            request=response.request,
        )
        self._max_bytes = max_bytes

    async def __aiter__(self) -> AsyncIterator[bytes]:
        size = 0
        async with aclosing(self._packed.aiter_bytes()) as body:
            async for chunk in body:
                size += len(chunk)
                if size > self._max_bytes:
                    raise ModelError(
                        f"the reply is longer than {counted(self._max_bytes, 'byte')}",
                        hint="set `max_tokens`, or raise `max_bytes`",
                    )
                yield chunk

    async def aclose(self) -> None:
        await self._packed.aclose()


@functools.cache
def _certificates() -> ssl.SSLContext:
    return httpx2.create_ssl_context()  # slower to load than a local call is to make
