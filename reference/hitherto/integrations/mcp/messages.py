"""JSON-RPC messages as plain dicts, and the strict reading of a client's.

A client's bytes never reach the server: what was judged is written out again, so the two cannot
read one message in two ways. The SDK's types are not used here, since they drop what they do not
know, and take a second to import.
"""

import json
import math
import re
import unicodedata
from collections.abc import Callable
from typing import Any, Final, NoReturn, TypeAlias

from hitherto.integrations.mcp import numbers
from hitherto_spec.text import clip

Json: TypeAlias = dict[str, Any]
Send: TypeAlias = Callable[[Json], None]

CLIENT_BYTES: Final = 16 << 20
SERVER_BYTES: Final = 256 << 20
NESTING: Final = 100

PARSE_ERROR: Final = -32700
INVALID_REQUEST: Final = -32600
METHOD_NOT_FOUND: Final = -32601
INVALID_PARAMS: Final = -32602
INTERNAL_ERROR: Final = -32603
CONNECTION_CLOSED: Final = -32000

CALL: Final = "tools/call"
LIST: Final = "tools/list"
CANCELLED: Final = "notifications/cancelled"
DISCOVER: Final = "server/discover"

SESSIONLESS_REVISION: Final = "2026-07-28"
HANDSHAKE_REVISION: Final = "2025-11-25"

RESERVED: Final = "io.modelcontextprotocol/"
REVISION: Final = f"{RESERVED}protocolVersion"
CAPABILITIES: Final = f"{RESERVED}clientCapabilities"
SUBSCRIPTION: Final = f"{RESERVED}subscriptionId"
TASKS: Final = f"{RESERVED}tasks"

OURS: Final = "hitherto/"
STAMP: Final = f"{OURS}stamp"
RUN: Final = f"{OURS}run"
KEY: Final = f"{OURS}key"
ATTEMPT: Final = f"{OURS}attempt"
STATUS: Final = f"{OURS}status"
EPOCH: Final = f"{OURS}epoch"

_SURROGATE = re.compile("[\ud800-\udfff]")


class Malformed(Exception):
    """A client's message that goes no further."""

    def __init__(self, why: str, code: int = INVALID_REQUEST, request: Any = None) -> None:
        super().__init__(why)
        self.reply = response(request, failure(code, why))


def encode(message: object) -> bytes:
    return numbers.dumps(message, separators=(",", ":")).encode()


def response(request: Any, body: Json) -> Json:
    """`body` has a `result` or an `error`."""
    return {"jsonrpc": "2.0", "id": request, **body}


def notification(method: str, params: Json) -> Json:
    return {"jsonrpc": "2.0", "method": method, "params": params}


def failure(code: int, message: str) -> Json:
    return {"error": {"code": code, "message": message}}


def member(holder: Any, key: str) -> Json:
    """The object under `key`, or an empty one."""
    value = holder.get(key) if isinstance(holder, dict) else None
    return value if isinstance(value, dict) else {}


def objects(holder: Json, key: str) -> list[Json]:
    """Those in the list under `key`."""
    items = holder.get(key)
    return [item for item in items if isinstance(item, dict)] if isinstance(items, list) else []


def is_sessionless(message: Json) -> bool:
    return message.get("method") != "initialize" and REVISION in meta_of(message)


def meta_of(message: Json) -> Json:
    return member(member(message, "params"), "_meta")


def is_id(value: object) -> bool:
    return type(value) in (int, str)


def without_tasks(capabilities: Json) -> Json:
    """A task is a call that ends out of the engine's sight, so neither side is offered one."""
    kept = {key: value for key, value in capabilities.items() if key != "tasks"}
    if extensions := member(kept, "extensions"):
        kept["extensions"] = {key: value for key, value in extensions.items() if key != TASKS}
    return kept


def folded(name: str) -> str:
    """What a lenient server, such as one that reads JSON with Go's library, may take `name` for."""
    return unicodedata.normalize("NFKC", name).strip(" \t\r\n\0").casefold()


def from_client(data: bytes) -> Json:
    """One message, with no member but JSON-RPC's own. Raises Malformed."""
    flaws: list[str] = []

    def unique(pairs: list[tuple[str, Any]]) -> Json:
        if len(found := dict(pairs)) < len(pairs):
            flaws.append("an object has the same key twice")
        return found

    def number(spelling: str) -> float:
        value = float(spelling)
        if math.isfinite(value) and not numbers.is_spelt(value, spelling):
            flaws.append(f"the number {clip(spelling)} would be rounded: send it as a string")
        return value

    try:
        text = data.decode("utf-8-sig")
        given = json.loads(text, object_pairs_hook=unique, parse_float=number, parse_constant=_no)
    except (ValueError, RecursionError) as error:
        raise Malformed(f"this is not JSON: {clip(str(error))}", PARSE_ERROR) from None
    if not isinstance(given, dict):
        raise Malformed("a message is one JSON object: batches are refused")
    request = given["id"] if is_id(given.get("id")) and "method" in given else None
    if (
        argument_error := next(iter(flaws), None)
        or _flaw_in_values(given)
        or _flaw_in_envelope(given)
    ):
        raise Malformed(argument_error, request=request)
    keys = ("method", "params") if "method" in given else ("result", "error")
    return {key: given[key] for key in ("jsonrpc", "id", *keys) if given.get(key) is not None}


def _no(word: str) -> NoReturn:
    raise ValueError(f"{word} is no value")


def _flaw_in_values(message: Json) -> str | None:
    level: list[Any] = [message]
    for _ in range(NESTING + 1):
        below: list[Any] = []
        for value in level:
            if type(value) is str:
                if not value.isascii() and _SURROGATE.search(value):
                    return "a string holds half of a surrogate pair"
            elif type(value) is dict:
                below += value
                below += value.values()
            elif type(value) is list:
                below += value
            elif type(value) is float and math.isinf(value):
                return "a number is too large"
        if not (level := below):
            return None
    return f"the message is nested more than {NESTING} deep"


def _flaw_in_envelope(message: Json) -> str | None:
    if message.get("jsonrpc") != "2.0":
        return '`jsonrpc` must be "2.0"'
    if "method" not in message:
        answers = [message[key] for key in ("result", "error") if message.get(key) is not None]
        fits = len(answers) == 1 and isinstance(answers[0], dict)
        return None if fits else "a message needs a `method`, or else a `result` or an `error`"
    method = message["method"]
    if not isinstance(method, str) or not isinstance(message.get("params"), dict | None):
        return "`method` must be a string, and `params` an object"
    if "id" in message and not is_id(message["id"]):
        return "`id` must be a string or an integer"
    meant = folded(method)
    if meant in (CALL, LIST) and (meant != method or "id" not in message):
        return f"`{meant}` must be spelt exactly so, and have an `id`"
    return None
