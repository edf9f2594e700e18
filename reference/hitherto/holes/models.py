"""The models that fill holes: any callable, a script for tests, or an OpenAI-compatible server."""

import asyncio
import functools
import json
import math
import threading
from collections.abc import Coroutine, Mapping
from typing import Any, TypeVar

from hitherto.extras import require
from hitherto.holes.address import locate, setting
from hitherto.holes.chat import Message, Model, ModelError
from hitherto_spec.errors import HithertoError
from hitherto_spec.text import clip

__all__ = ["Endpoint", "Message", "Model", "ModelError", "Scripted"]


class Scripted:
    """A model that gives `replies` in order, each once. One that is an exception is raised."""

    def __init__(self, *replies: str | Exception) -> None:
        for number, reply in enumerate(replies, 1):
            if not isinstance(reply, str | Exception):
                raise HithertoError(
                    f"reply {number} is of type {type(reply).__name__}, not text or an exception",
                    hint="pass each reply as an argument of its own: Scripted(*replies)",
                )
        self._replies = replies
        self._asked: list[list[Message]] = []
        self._lock = threading.Lock()

    @property
    def asked(self) -> list[list[Message]]:
        """The messages of each call so far, as they were then."""
        with self._lock:
            return list(self._asked)

    def __call__(self, messages: list[Message]) -> str:
        with self._lock:
            self._asked.append([message.copy() for message in messages])
            number = len(self._asked)
        if number > len(self._replies):
            last = f": {clip(messages[-1]['content'], 200)}" if messages else ""
            raise ModelError(
                f"the script has run out: it has no reply for call {number}{last}",
                hint="give Scripted one reply for each attempt of each hole",
            )
        reply = self._replies[number - 1]
        if isinstance(reply, Exception):
            raise reply
        return reply


T = TypeVar("T")


class Endpoint:
    """A model on any server that has OpenAI's chat completions. Threads and tasks may share it.

    `model`, `base_url` and `api_key` default to OPENAI_MODEL, OPENAI_BASE_URL and OPENAI_API_KEY.
    `timeout` is in seconds, for a whole call with its `retries`. `max_bytes` limits a response's
    body. `options` are further fields of the request, such as `seed` or `stop`.
    """

    _shown = "Endpoint(...)"  # a traceback may print one whose settings were refused

    def __init__(
        self,
        model: str | None = None,
        *,
        base_url: str | None = None,
        api_key: str | None = None,
        timeout: float = 120,
        retries: int = 2,
        max_bytes: int = 4_000_000,
        temperature: float | None = None,
        max_tokens: int | None = None,
        options: Mapping[str, object] | None = None,
    ) -> None:
        try:
            self._address = locate(base_url, api_key)
        except ModelError as error:
            raise error.with_traceback(None) from None
        finally:
            del base_url, api_key  # pytest and error trackers print the variables of each frame
        self._model = setting(model, "OPENAI_MODEL") or ""
        if not self._model:
            raise ModelError(
                "no model is named", hint="pass its name to Endpoint, or set OPENAI_MODEL"
            )
        if not isinstance(timeout, int | float) or not 0 < timeout < math.inf:
            raise ModelError(f"`timeout` must be a positive number of seconds, not {timeout!r}")
        _check_count("retries", retries, 0)
        _check_count("max_bytes", max_bytes, 1)
        if max_tokens is not None:
            _check_count("max_tokens", max_tokens, 1)
        self._fields = _fields(options or {}, temperature=temperature, max_tokens=max_tokens)

        require("holes", "openai")
        from hitherto.holes.openai_client import Exchange

        self._exchange = functools.partial(Exchange, self._address, timeout, retries, max_bytes)
        name = self._address.quoted(self._model)
        self._shown = f"Endpoint({name!r}, base_url={str(self._address)!r})"

    def __repr__(self) -> str:
        return self._shown

    def __call__(self, messages: list[Message]) -> str:
        return _wait_for(self.call_async(messages))

    async def call_async(self, messages: list[Message]) -> str:
        """The same call, as a model for asyncio. Cancelling it closes the connection."""
        body = {**self._fields, "model": self._model, "messages": messages}
        outcome: str | BaseException
        try:
            outcome = await self._exchange().outcome(body)
        except asyncio.CancelledError as cancelled:
            # Between retries, its context is the last failure, which shows the URL.
            outcome = asyncio.CancelledError(*cancelled.args)
        if isinstance(outcome, BaseException):
            raise outcome
        return outcome


def _check_count(name: str, value: int, least: int) -> None:
    if not isinstance(value, int) or value < least:
        raise ModelError(f"`{name}` must be a whole number, {least} or more, not {value!r}")


def _fields(options: Mapping[str, object], **named: object) -> dict[str, object]:
    for name in ("model", "messages", "stream"):
        if name in options:
            raise ModelError(f"`options` cannot set `{name}`")
    fields = {**options, **{name: value for name, value in named.items() if value is not None}}
    try:
        json.dumps(fields, allow_nan=False)
    except (TypeError, ValueError) as error:
        raise ModelError(f"the request's fields are not JSON: {error}") from None
    return fields


def _wait_for(work: Coroutine[Any, Any, T]) -> T:
    """Runs `work` on a thread of its own, since this one may have an event loop already.

    The thread is not joined: it may be left with a name lookup, which cannot be cancelled.
    """
    loop = asyncio.new_event_loop()

    def serve() -> None:
        with asyncio.Runner(loop_factory=lambda: loop):  # cancels the work after an interrupt
            loop.run_forever()

    threading.Thread(target=serve, name="hitherto-endpoint", daemon=True).start()
    try:
        return asyncio.run_coroutine_threadsafe(work, loop).result()
    finally:
        loop.call_soon_threadsafe(loop.stop)
