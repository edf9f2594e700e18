"""Reading the server's replies to tool calls, and making the proxy's own."""

import base64
import contextlib
import json
import re
from collections.abc import Iterator
from typing import Any

from hitherto.integrations.mcp import messages, numbers
from hitherto.integrations.mcp.messages import Json, member

_TEXTUAL = re.compile(r"^text/|json|xml|yaml", re.IGNORECASE)


def own(status: str, text: str, *, epoch: int | None = None, failed: bool = True) -> Json:
    meta: Json = {messages.STATUS: status} | ({messages.EPOCH: epoch} if epoch else {})
    return {"result": {"content": [_block(text)], "isError": failed, "_meta": meta}}


def extended(reply: Json, *blocks: str | Json, meta: Json | None = None) -> Json:
    """`reply` with more content. An error has no place for any, but its message."""
    if "result" not in reply:
        texts = [block for block in blocks if isinstance(block, str)]
        return {"error": member(reply, "error") | {"message": "\n".join([text_of(reply), *texts])}}
    result = dict(member(reply, "result"))
    if blocks:
        result["content"] = content_of(reply) + [_block(block) for block in blocks]
    if meta:
        result["_meta"] = member(result, "_meta") | meta
    return {"result": result}


def _block(given: str | Json) -> Json:
    return {"type": "text", "text": given} if isinstance(given, str) else given


def kind_of(reply: Json) -> object:
    """The result's type: "complete", "input_required", or what an extension has made up."""
    return member(reply, "result").get("resultType", "complete")


def succeeded(reply: Json) -> bool:
    result = reply.get("result")
    return isinstance(result, dict) and not result.get("isError") and kind_of(reply) == "complete"


def content_of(reply: Json) -> list[Json]:
    return messages.objects(member(reply, "result"), "content")


def text_of(reply: Json) -> str:
    """Its own words, without the resources that it holds."""
    if "result" not in reply:
        return str(member(reply, "error").get("message", ""))
    texts = [str(part.get("text")) for part in content_of(reply) if part.get("type") == "text"]
    structured = member(reply, "result").get("structuredContent")
    return numbers.dumps(structured) if not texts and structured is not None else "\n".join(texts)


def answer_of(reply: Json) -> tuple[str, bool, tuple[Any, ...]]:
    """For the guards: `result`, `failed`, and `result_json` unless that is `result` parsed."""
    words, failed = text_of(reply), not succeeded(reply)
    texts = [text for part in content_of(reply) for text in _texts_in(part)]
    whole = "\n".join(texts) if texts else words
    structured = member(reply, "result").get("structuredContent")
    return whole, failed, () if structured is None else (structured,)


def _texts_in(part: Json) -> Iterator[str]:
    if part.get("type") == "resource_link":
        yield from (str(part[k]) for k in ("uri", "name", "title", "description") if k in part)
    resource = member(part, "resource")
    yield from (str(holder["text"]) for holder in (part, resource) if "text" in holder)
    if "blob" in resource and _TEXTUAL.search(str(resource.get("mimeType"))):
        with contextlib.suppress(ValueError):  # then no client can read it either
            yield base64.b64decode(str(resource["blob"])).decode("utf-8", "replace")


def value_of(reply: Json) -> Any:
    """What templates call `result`."""
    if (structured := member(reply, "result").get("structuredContent")) is not None:
        return structured
    text = text_of(reply)
    try:
        return json.loads(text, parse_float=numbers.exact, parse_constant=str)
    except (ValueError, RecursionError):
        return text
