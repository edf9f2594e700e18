"""The configuration file, checked as far as it can be without the server."""

import ipaddress
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Annotated, Literal
from urllib.parse import urlsplit

import msgspec
from msgspec import Meta

from hitherto.conversation.monitors import require_checks, require_guard, require_lifeline
from hitherto.guards.guards import Guards
from hitherto.integrations.mcp import tables
from hitherto.integrations.mcp.rules import Rule, read_rule
from hitherto.integrations.mcp.tables import (
    Count,
    Flag,
    Integer,
    Seconds,
    Setting,
    Subtable,
    Table,
    Text,
    Texts,
    Words,
    listed,
)
from hitherto_spec import chat
from hitherto_spec.errors import GuardError, HithertoError
from hitherto_spec.text import clip, did_you_mean

VERSION = 1

_VARIABLE = re.compile(r"\$\$|\$\{(\w+)\}")
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_SHORTEST_SECRET = 16
_SERVER_TIMEOUT = 60.0


class _FileKeys(msgspec.Struct):
    version: Annotated[Integer, Meta(examples=[str(VERSION)])]
    ledger: Annotated[Text, Meta(examples=['"mcp.db"'])]
    server: Subtable = None
    listen: Subtable = None
    guards: Subtable = None
    transaction: Subtable = None
    tools: Subtable = None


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


class _GuardsKeys(msgspec.Struct):
    file: Annotated[Text, Meta(examples=['"guards.cpl"'])]
    caller: Text = chat.ASSISTANT
    tool: Text = chat.TOOL
    key_env: Text = ""
    trust_unsigned: Flag = False
    record: Text = ""


class _TransactionKeys(msgspec.Struct):
    ends: Literal["call", "tool", "explicit"] = "call"
    commit: Texts = ()
    abort: Text = "abort"
    guard: Text = ""
    timeout: Seconds = 300.0


@dataclass(frozen=True)
class Server:
    command: tuple[str, ...] = ()
    cwd: str = "."
    env: Mapping[str, str] | None = field(default=None, repr=False)
    url: str = ""
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    timeout: float = _SERVER_TIMEOUT


@dataclass(frozen=True)
class Listening:
    hosts: tuple[str, ...]
    origins: tuple[str, ...]
    token: bytes | None = field(repr=False)
    sessions: int
    idle: float


@dataclass(frozen=True)
class Guarding:
    source: Table
    guards: Guards
    caller: str
    tool: str
    key: bytes | None = field(repr=False)
    trust_unsigned: bool
    record: str

    @property
    def takes_stamps(self) -> bool:
        return self.key is not None or self.trust_unsigned


@dataclass(frozen=True)
class Grouping:
    """When a transaction ends."""

    source: Table
    ends: str
    committers: tuple[str, ...]
    abort: str
    guard: str
    timeout: float

    @property
    def added(self) -> tuple[str, ...]:
        """The tools that the proxy itself offers."""
        offered = {"tool": (self.abort,), "explicit": (*self.committers, self.abort)}
        return offered.get(self.ends, ())


@dataclass(frozen=True)
class Config:
    source: Table
    ledger: str
    server: Server
    listening: Listening
    guarding: Guarding | None
    grouping: Grouping
    rules: Mapping[str, Rule]

    @property
    def offered(self) -> list[str]:
        """The tools that a client may call."""
        return [*self.rules, *self.grouping.added]

    @property
    def guarded(self) -> dict[str, str]:
        """Each tool's named guard, if it has one."""
        guards = dict.fromkeys(self.grouping.committers, self.grouping.guard)
        guards |= {name: rule.guard for name, rule in self.rules.items()}
        return {tool: guard for tool, guard in guards.items() if guard}


def load(path: str | os.PathLike[str]) -> Config:
    root = tables.read(os.fspath(path))
    if (version := root.get("version", Integer, VERSION)) != VERSION:
        message = f"the file has format version {version}, and this release reads {VERSION}"
        raise root.error("version", message, "upgrade hitherto" * (version > VERSION))
    keys = root.convert(_FileKeys)
    tools = root.table("tools")
    rules = {name: read_rule(tools, name) for name in tools.data}
    if not rules:
        raise tools.error(None, "no tool is listed", "add a table such as [tools.search]")
    grouping = _grouping(root.table("transaction"), rules)
    guarding = _guarding(root.table("guards")) if "guards" in root.data else None
    for asker in (grouping.source, *(rule.source for rule in rules.values())):
        _check_guard(asker, guarding)
    if guarding is not None:
        _require_checks(guarding, bool(grouping.guard) or any(one.guard for one in rules.values()))
    listening = _listening(root.table("listen"))
    secrets = {root.table("guards").data.get("key_env"), root.table("listen").data.get("token_env")}
    inherited = {name: value for name, value in os.environ.items() if name not in secrets}
    server = _server(root.table("server"), inherited)
    ledger = keys.ledger if keys.ledger == ":memory:" else _path(root, "ledger", keys.ledger)
    return Config(root, ledger, server, listening, guarding, grouping, rules)


def _path(table: Table, key: str, given: str) -> str:
    """Clients start the proxy anywhere, so a path is relative to the file."""
    if re.match(r"\w[\w+]+://", given):
        raise table.error(key, f"`{key}` is a path, not an address")
    return os.path.join(os.path.dirname(table.file), os.path.expanduser(given))


def _server(table: Table, inherited: dict[str, str]) -> Server:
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
            inherited[name] = _expanded(env.get(name, Setting))
    return Server(keys.command, _path(table, "cwd", keys.cwd), inherited, timeout=keys.timeout)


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
    value = _expanded(template).strip()
    if not (_HEADER_NAME.fullmatch(name) and value.isascii() and value.isprintable()):
        raise HithertoError(f"the header `{clip(name)}` has a character that HTTP does not allow")
    return value


def _expanded(template: str) -> str:
    return _VARIABLE.sub(lambda found: _variable(found[1]) if found[1] else "$", template)


def _variable(name: str) -> str:
    if not os.environ.get(name):
        hint = "an MCP client passes on few variables: name this one in the client's settings"
        raise HithertoError(f"the environment variable `{clip(name)}` is not set", hint=hint)
    return os.environ[name]


def _secret(table: Table, key: str, name: str) -> bytes | None:
    if not name:
        return None
    with table.locating(key):
        secret = os.fsencode(_variable(name))
    if len(secret) < _SHORTEST_SECRET:
        message = f"the secret in `{clip(name)}` is shorter than {_SHORTEST_SECRET} bytes"
        raise table.error(key, message, "`openssl rand -hex 32` makes a good one")
    return secret


def _listening(table: Table) -> Listening:
    keys = table.convert(_ListenKeys)
    token = _secret(table, "token_env", keys.token_env)
    return Listening(listed(keys.hosts), listed(keys.origins), token, keys.sessions, keys.idle)


def _guarding(table: Table) -> Guarding:
    keys = table.convert(_GuardsKeys)
    with table.locating("file"):
        guards = Guards.load(_path(table, "file", keys.file))
    if keys.caller == keys.tool:
        raise table.error("tool", "`caller` and `tool` must be two lifelines")
    for key, lifeline in (("caller", keys.caller), ("tool", keys.tool)):
        with table.locating(key):
            require_lifeline(guards, lifeline, mend=f'write `{key} = "{{}}"`')
    if keys.trust_unsigned:
        table.forbid("cannot go with `trust_unsigned`", "key_env")
    record = keys.record and _path(table, "record", keys.record)
    secret = _secret(table, "key_env", keys.key_env)
    return Guarding(table, guards, keys.caller, keys.tool, secret, keys.trust_unsigned, record)


def _check_guard(table: Table, guarding: Guarding | None) -> None:
    if not (name := table.data.get("guard")):
        return
    if guarding is None:
        raise table.error("guard", "there is no guard file", 'add [guards], with `file = "..."`')
    with table.locating("guard"):
        require_guard(guarding.guards, name, guarding.caller)


def _require_checks(guarding: Guarding, guarded: bool) -> None:
    named = guarding.caller if "caller" in guarding.source.data else None
    can_abort = bool(guarding.guards._compiled.program(guarding.tool).invariants)
    try:
        require_checks(guarding.guards, named, guarded or can_abort)
    except GuardError as error:
        hint = 'give a tool `guard = "NAME"`, or name the lifeline that calls with `caller`'
        raise guarding.source.error("file", error.message, hint) from None


def _grouping(table: Table, rules: Mapping[str, Rule]) -> Grouping:
    keys = table.convert(_TransactionKeys)
    committers: tuple[str, ...] = ()
    if keys.ends == "call":
        table.forbid('needs `ends = "explicit"` or `ends = "tool"`', "commit", "abort", "guard")
    elif keys.ends == "explicit":
        committers = (table.get("commit", Text, "commit"),)
    else:
        table.forbid("belongs to the tool that commits", "guard")
        table.need("commit", '"checkout"')
        for name in (committers := listed(keys.commit)) or ("",):
            if name not in rules:
                message = f"`{clip(name)}` is not among the listed tools"
                raise table.error("commit", message, did_you_mean(name, rules))
    abort = keys.abort if committers else ""
    grouping = Grouping(table, keys.ends, committers, abort, keys.guard, keys.timeout)
    for name in grouping.added:
        if name in rules or grouping.added.count(name) > 1:
            key = "abort" if name == abort else "commit"
            hint = f'give the proxy\'s own another name, as in `{key} = "{key}_all"`'
            raise table.error(key, f"two tools would be named `{clip(name)}`", hint)
    return grouping
