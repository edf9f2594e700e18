"""The configuration's two ends: how the servers are reached, and who may reach the proxy."""

import dataclasses
import ipaddress
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated
from urllib.parse import urlsplit

import msgspec
from msgspec import Meta

from hitherto.integrations.mcp.tables import (
    Count,
    Seconds,
    Setting,
    Subtable,
    Table,
    Text,
    Texts,
    Words,
    listed,
)
from hitherto_spec.errors import HithertoError
from hitherto_spec.text import clip

_SERVER_NAME = re.compile(r"[A-Za-z0-9_-]+")
_VARIABLE = re.compile(r"\$\$|\$\{(\w+)\}")
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_SHORTEST_SECRET = 16
_SERVER_TIMEOUT = 60.0


class _ServerKeys(msgspec.Struct):
    command: Annotated[
        Words, Meta(extra={"hint": 'no shell reads it, so write ["python", "server.py"]'})
    ] = ()
    cwd: Text = "."
    env: Subtable = None
    url: Text = ""
    headers: Subtable = None
    timeout: Seconds = _SERVER_TIMEOUT


class _ListenKeys(msgspec.Struct):
    hosts: Texts = ()
    origins: Texts = ()
    token_env: Text = ""
    sessions: Count = 100
    idle: Seconds = 3600.0


@dataclass(frozen=True)
class Server:
    command: tuple[str, ...] = ()
    cwd: str = "."
    env: Mapping[str, str] | None = dataclasses.field(default=None, repr=False)
    url: str = ""
    headers: Mapping[str, str] = dataclasses.field(default_factory=dict, repr=False)
    timeout: float = _SERVER_TIMEOUT


@dataclass(frozen=True)
class ListenConfig:
    hosts: tuple[str, ...]
    origins: tuple[str, ...]
    token: bytes | None = dataclasses.field(repr=False)
    sessions: int
    idle: float


def server_tables(root: Table) -> dict[str, Table]:
    """By name. That of [server] is empty."""
    if "servers" not in root.data:
        return {"": root.table("server")}
    root.forbid("cannot go with [servers]: give that server a name too", "server")
    servers = root.table("servers")
    if not servers.data:
        raise root.error("servers", "no server is listed", "add a table such as [servers.shop]")
    for name in servers.data:
        if not _SERVER_NAME.fullmatch(name):
            raise servers.error(name, "a server's name has only letters, digits, - and _")
    return {name: servers.table(name) for name in servers.data}


def read_server(table: Table, inherited: dict[str, str]) -> Server:
    keys = table.convert(_ServerKeys)
    if keys.url:
        table.forbid("cannot go with `url`", "command", "cwd", "env")
        given, headers = table.table("headers"), {}
        for name in given.data:
            with given.locating(name):
                headers[name] = header(name, given.get(name, Text))
        with table.locating("url"):
            return Server(url=address(keys.url), headers=headers, timeout=keys.timeout)
    table.need("command", '["python", "server.py"]` or `url = "http://127.0.0.1:8000/mcp"')
    table.forbid("goes only with `url`", "headers")
    env = table.table("env")
    for name in env.data:
        with env.locating(name):
            if not re.fullmatch("[^=\0]+", name):
                raise HithertoError(f"`{clip(name)}` cannot name a variable")
            inherited[name] = expanded(env.get(name, Setting))
    return Server(keys.command, table.path_at("cwd", keys.cwd), inherited, timeout=keys.timeout)


def address(url: str) -> str:
    try:
        parts = urlsplit(url)
        fits = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        fits = False
    if not fits or not url.isprintable():
        raise HithertoError("this is no HTTP address", hint="such as http://127.0.0.1:8000/mcp")
    return url


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def header(name: str, template: str) -> str:
    value = expanded(template).strip()
    if not (_HEADER_NAME.fullmatch(name) and value.isascii() and value.isprintable()):
        raise HithertoError(f"the header `{clip(name)}` has a character that HTTP does not allow")
    return value


def expanded(template: str) -> str:
    return _VARIABLE.sub(lambda found: _variable(found[1]) if found[1] else "$", template)


def variables_in(template: str) -> set[str]:
    return set(filter(None, _VARIABLE.findall(template)))


def _variable(name: str) -> str:
    if not os.environ.get(name):
        hint = "an MCP client passes on few variables: name this one in the client's settings"
        raise HithertoError(f"the environment variable `{clip(name)}` is not set", hint=hint)
    return os.environ[name]


def secret_in(table: Table, key: str, name: str) -> bytes | None:
    if not name:
        return None
    with table.locating(key):
        secret = os.fsencode(_variable(name))
    if len(secret) < _SHORTEST_SECRET:
        message = f"the secret in `{clip(name)}` is shorter than {_SHORTEST_SECRET} bytes"
        raise table.error(key, message, "`openssl rand -hex 32` makes a good one")
    return secret


def read_listen(table: Table) -> ListenConfig:
    keys = table.convert(_ListenKeys)
    token = secret_in(table, "token_env", keys.token_env)
    return ListenConfig(listed(keys.hosts), listed(keys.origins), token, keys.sessions, keys.idle)
