"""`hitherto mcp --init`: a first configuration, from a server's list of tools."""

import re
from collections.abc import Iterator, Mapping, Sequence

from hitherto.integrations.mcp import config, endpoints
from hitherto.integrations.mcp.catalog import needs_a_task
from hitherto.integrations.mcp.messages import Json, member
from hitherto.integrations.mcp.proxy import shielded
from hitherto.integrations.mcp.upstream import Upstream
from hitherto_spec.errors import HithertoError
from hitherto_spec.text import clip, printable

_HEAD = f"""\
# A draft: edit it before use. Delete each tool that the agent should not have.
# Every tool is taken to be irreversible and to touch everything, whatever the server hints.
# So any error leaves a call stuck, and holds up all others, until you give each tool its
# true `class`, its `scopes` and its `not_done`. Paths are relative to this file.
version = {config.VERSION}
ledger = "mcp.db"

[transaction]
ends = "call"  # or "explicit", which adds the tools `commit` and `abort`

# [guards]
# file = "guards.cpl"
# Guards that look at the past need one of these two lines, to say whose past that is.
# runs = "shared"   # one for all clients: "only once" holds, but one's login serves the others
# runs = "session"  # one for each connection: to connect again resets "only once"

[server]"""
_HINTS = {
    "readOnlyHint": 'it only reads. If you agree: class = "read"',
    "idempotentHint": "a repeat is harmless. If you agree: idempotent = true",
}


async def draft(server: str | Sequence[str], *, headers: Mapping[str, str] | None = None) -> str:
    """The text of a configuration for `server`, which is an address, or a command as a list.

    No tool is called. `${NAME}` in a header is an environment variable, and stays so in the text.
    """
    headers = headers or {}
    if isinstance(server, str):
        sent = {name: endpoints.header(name, value) for name, value in headers.items()}
        upstream = Upstream(endpoints.Server(url=endpoints.address(server), headers=sent))
        lines = [f"url = {_string(server)}"]
        lines += [f"headers.{_key(name)} = {_string(value)}" for name, value in headers.items()]
    elif headers or not server:
        raise HithertoError("give the server's command, or else its address and any headers")
    else:
        upstream = Upstream(endpoints.Server(tuple(server)))
        lines = [f"command = [{', '.join(map(_string, server))}]"]
    try:
        await upstream.start()
    finally:
        await shielded(upstream.close())
    if not upstream.tools:
        raise HithertoError("the server has no tools")
    lines += [line for tool in upstream.tools.values() for line in _entry(tool)]
    return "\n".join([_HEAD, *lines, ""])


def _entry(tool: Json) -> Iterator[str]:
    name = tool["name"]
    yield ""
    if needs_a_task(tool) or not (name and name.isprintable()):
        why = "it runs only as a task" if needs_a_task(tool) else "its name is not printable"
        yield _comment(f"`{clip(name)}` is left out: {why}.")
        return
    yield f"[tools.{_key(name)}]"
    if description := " ".join(str(tool.get("description") or "").split()):
        yield _comment(f"The server says: {description}")
    if arguments := member(member(tool, "inputSchema"), "properties"):
        yield _comment(f"Arguments: {', '.join(arguments)}")
    for hint, meaning in _HINTS.items():
        if member(tool, "annotations").get(hint) is True:
            yield _comment(f"The server hints that {meaning}")
    yield 'class = "irreversible"'
    yield 'scopes = ["/"]'


def _comment(text: str) -> str:
    return f"# {clip(printable(text), 198)}"


def _key(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z0-9_-]+", name) else _string(name)


def _string(text: str) -> str:
    """In ASCII. JSON's escapes would not do, since TOML has no surrogate pairs."""

    def escape(found: re.Match[str]) -> str:
        char, code = found[0], ord(found[0])
        if 0xD800 <= code < 0xE000:
            raise HithertoError(f"`{clip(text)}` is not Unicode text")
        if char in '"\\':
            return f"\\{char}"
        return f"\\u{code:04X}" if code < 0x10000 else f"\\U{code:08X}"

    return '"' + re.sub(r'["\\]|[^ -~]', escape, text) + '"'
