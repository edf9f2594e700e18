"""The configuration file, checked as far as it can be without the server (docs/mcp.md).

Each table's keys, types and defaults are a struct named `_...Keys`, which `tables` converts it to.
Then come the checks that span keys, and the result is a frozen dataclass. Each keeps its `source`
table, so that `catalog` can locate an error that only the server's tools reveal.

In order: one tool's table, the whole file, and warnings about files that are valid but may do less
than their author thinks.
"""

import dataclasses
import ipaddress
import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

import msgspec
from msgspec import Meta

from hitherto.guards.conversation.policy import (
    compared_labels,
    require_checks,
    require_guard,
    require_lifeline,
)
from hitherto.guards.guards import Guards
from hitherto.guards.plan import Plan
from hitherto.integrations.mcp import messages, results, tables, templates
from hitherto.integrations.mcp.messages import Json, member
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
from hitherto.integrations.mcp.templates import Field, Pieces
from hitherto_spec import chat
from hitherto_spec.errors import GuardError, HithertoError
from hitherto_spec.guards.parser import compile_pattern
from hitherto_spec.regexes.matching import Regex
from hitherto_spec.settlement.messages import QUEUED, Kind, Scope
from hitherto_spec.text import clip, did_you_mean

_PROMISES = ("not_done", "idempotent", "lookup", "voids", "tries", "key_argument")
# A transport or a gateway makes these up for a reply that it lost or could not read.
_VAGUE_CODES = (
    messages.PARSE_ERROR,
    messages.INVALID_REQUEST,
    messages.INTERNAL_ERROR,
    messages.CONNECTION_CLOSED,
)


_Error = Annotated[str, Meta(min_length=1)] | int
_Errors = Annotated[
    bool | _Error | list[_Error], Meta(description="true, or a list of regexes and JSON-RPC codes")
]
VERSION = 1
_VARIABLE = re.compile(r"\$\$|\$\{(\w+)\}")
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_SHORTEST_SECRET = 16
_SERVER_TIMEOUT = 60.0


class _ToolKeys(msgspec.Struct):
    """[tools.NAME]"""

    kind: Annotated[Kind, Meta(examples=['"irreversible"'])] = msgspec.field(name="class")
    scopes: Annotated[Texts, Meta(examples=['["/"]'])]
    guard: Text = ""
    validate: Flag = True
    undo: Subtable = None
    before: Subtable = None
    not_done: _Errors = False
    idempotent: Flag = False
    lookup: Subtable = None
    voids: Flag = False
    tries: Count = 3
    key_argument: Text = ""


class _HelperKeys(msgspec.Struct):
    """A tool's `before`, and what its `undo` and `lookup` have too."""

    tool: Annotated[Text, Meta(examples=['"NAME"'])]
    arguments: Subtable = None


class _UndoKeys(_HelperKeys):
    undone: _Errors = False


class _LookupKeys(_HelperKeys):
    happened: Text = "{result}"


@dataclass(frozen=True)
class Errors:
    """Some of a server's errors: patterns for the text of error results, and JSON-RPC codes."""

    patterns: tuple[Regex, ...] = ()
    codes: tuple[int, ...] = ()

    def include(self, reply: Json) -> bool:
        """A search that takes too long raises, which leaves the call's outcome unknown."""
        if "result" not in reply:
            return member(reply, "error").get("code") in self.codes
        failed = bool(member(reply, "result").get("isError"))
        return failed and any(pattern.search(results.text_of(reply)) for pattern in self.patterns)


@dataclass(frozen=True)
class Helper:
    """A tool that the proxy calls by itself: an undo, a look-up, or one that takes an image."""

    source: Table
    tool: str
    arguments: Json
    happened: str = ""  # of a look-up
    undone: Errors = Errors()  # of an undo

    def fields(self) -> Iterator[tuple[Table, str, Field]]:
        """Each with the place where it is written."""
        arguments = self.source.table("arguments")
        for key, template in self.arguments.items():
            yield from ((arguments, key, field) for field in templates.fields_in(template))


@dataclass(frozen=True)
class Rule:
    source: Table
    name: str
    kind: Kind
    scope_templates: tuple[tuple[Pieces, ...], ...]
    guard: str
    validate: bool
    not_done: Errors
    idempotent: bool
    voids: bool
    tries: int
    key_argument: str
    undo: Helper | None
    lookup: Helper | None
    before: Helper | None

    @property
    def queues(self) -> bool:
        return self.kind in QUEUED

    @property
    def helpers(self) -> list[Helper]:
        return [helper for helper in (self.undo, self.lookup, self.before) if helper]

    def scopes(self, arguments: Mapping[str, Any]) -> list[Scope]:
        found = (s for each in self.scope_templates for s in templates.scopes(each, arguments))
        return list(dict.fromkeys(found))


def read_rule(tools: Table, name: str) -> Rule:
    table = tools.table(name)
    if not (name and name.isprintable()):
        raise tools.error(name, "a tool's name must be printable text")
    keys = table.convert(_ToolKeys)
    if keys.kind == "reversible":
        table.need("undo", '{ tool = "cancel", arguments = { id = "{result.id}" } }')
    else:
        table.forbid("is only for a reversible tool", "undo", "before")
    if keys.kind == "read":
        table.forbid("is only for a tool that writes", *_PROMISES)
    undo_roots = ("args", "key", "result", *["before"] * ("before" in table.data))
    return Rule(
        source=table,
        name=name,
        kind=keys.kind,
        scope_templates=_scopes(table, listed(keys.scopes)),
        guard=keys.guard,
        validate=keys.validate,
        not_done=_errors(table, "not_done", keys.not_done),
        idempotent=keys.idempotent,
        voids=keys.voids,
        tries=keys.tries,
        key_argument=keys.key_argument,
        undo=_helper(table, "undo", _UndoKeys, undo_roots),
        lookup=_helper(table, "lookup", _LookupKeys, ("args", "key")),
        before=_helper(table, "before", _HelperKeys, ("args", "key")),
    )


def _scopes(table: Table, texts: tuple[str, ...]) -> tuple[tuple[Pieces, ...], ...]:
    if not texts or not all(texts):
        raise table.error("scopes", "a tool needs a scope", '"/" is everything')
    _check_roots(table, "scopes", ("args",))
    with table.locating("scopes"):
        return tuple(map(templates.segments, texts))


def _helper(
    tool: Table, key: str, shape: type[_HelperKeys], roots: tuple[str, ...]
) -> Helper | None:
    if key not in tool.data:
        return None
    table = tool.table(key)
    keys, arguments = table.convert(shape), table.table("arguments")
    for name in arguments.data:
        _check_roots(arguments, name, roots)
    if isinstance(keys, _UndoKeys):
        undone = _errors(table, "undone", keys.undone)
        return Helper(table, keys.tool, arguments.data, undone=undone)
    if not isinstance(keys, _LookupKeys):
        return Helper(table, keys.tool, arguments.data)
    if "happened" in table.data:
        _check_roots(table, "happened", ("result",))
        if [type(piece) for piece in templates.parse(keys.happened)] != [tuple]:
            raise table.error("happened", "`happened` is one field", 'such as "{result.sent}"')
    return Helper(table, keys.tool, arguments.data, happened=keys.happened)


def _check_roots(table: Table, key: str, roots: tuple[str, ...]) -> None:
    with table.locating(key):
        fields = list(templates.fields_in(table.data[key]))
    for field in fields:
        if field[0] not in roots or (field[0] == "key" and field[1:]):
            hint = f"a field here starts with {' or '.join(roots)}"
            if field[0] not in ("args", "key", "result", "before"):
                meant = templates.show((roots[0], *field))
                hint = did_you_mean(field[0], roots, f"did you mean `{meant}`?")
            raise table.error(key, f"`{templates.show(field)}` is not known here", hint)


def _errors(table: Table, key: str, given: _Errors) -> Errors:
    if isinstance(given, bool):
        return Errors((compile_pattern(""),) * given)
    items = given if isinstance(given, list) else [given]
    for code in _VAGUE_CODES:
        if code in items:
            message = f"`{key}` cannot hold {code}, which is also the code of a lost reply"
            raise table.error(key, message, "name errors that only the tool itself gives")
    try:
        patterns = tuple(compile_pattern(item) for item in items if isinstance(item, str))
    except (re.error, OverflowError, RecursionError, ValueError) as error:
        raise table.error(key, f"`{key}` has a bad regex: {clip(str(error))}") from None
    return Errors(patterns, tuple(item for item in items if isinstance(item, int)))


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


@dataclass(frozen=True)
class GuardConfig:
    source: Table
    guards: Guards
    caller: str
    tool: str
    key: bytes | None = dataclasses.field(repr=False)
    trust_unsigned: bool
    record: str

    @property
    def takes_stamps(self) -> bool:
        return self.key is not None or self.trust_unsigned


@dataclass(frozen=True)
class TransactionConfig:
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
    listen_config: ListenConfig
    guard_config: GuardConfig | None
    tx_config: TransactionConfig
    rules: Mapping[str, Rule]

    @property
    def offered(self) -> list[str]:
        """The tools that a client may call."""
        return [*self.rules, *self.tx_config.added]

    @property
    def guarded(self) -> dict[str, str]:
        """Each tool's named guard, if it has one."""
        guards = dict.fromkeys(self.tx_config.committers, self.tx_config.guard)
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
    tx_config = _tx_config(root.table("transaction"), rules)
    guard_config = _guard_config(root.table("guards")) if "guards" in root.data else None
    for asker in (tx_config.source, *(rule.source for rule in rules.values())):
        _check_guard(asker, guard_config)
    if guard_config is not None:
        _require_checks(
            guard_config, bool(tx_config.guard) or any(one.guard for one in rules.values())
        )
    listen_config = _listen_config(root.table("listen"))
    secrets = {root.table("guards").data.get("key_env"), root.table("listen").data.get("token_env")}
    inherited = {name: value for name, value in os.environ.items() if name not in secrets}
    server = _server(root.table("server"), inherited)
    ledger = keys.ledger if keys.ledger == ":memory:" else _path(root, "ledger", keys.ledger)
    return Config(root, ledger, server, listen_config, guard_config, tx_config, rules)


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


def _listen_config(table: Table) -> ListenConfig:
    keys = table.convert(_ListenKeys)
    token = _secret(table, "token_env", keys.token_env)
    return ListenConfig(listed(keys.hosts), listed(keys.origins), token, keys.sessions, keys.idle)


def _guard_config(table: Table) -> GuardConfig:
    keys = table.convert(_GuardsKeys)
    with table.locating("file"):
        guards = Guards.load(_path(table, "file", keys.file))
    if keys.caller == keys.tool:
        raise table.error("tool", "`caller` and `tool` must be two lifelines")
    for key, lifeline in (("caller", keys.caller), ("tool", keys.tool)):
        with table.locating(key):
            require_lifeline(guards._compiled, lifeline, mend=f'write `{key} = "{{}}"`')
    if keys.trust_unsigned:
        table.forbid("cannot go with `trust_unsigned`", "key_env")
    record = keys.record and _path(table, "record", keys.record)
    secret = _secret(table, "key_env", keys.key_env)
    return GuardConfig(table, guards, keys.caller, keys.tool, secret, keys.trust_unsigned, record)


def _check_guard(table: Table, guard_config: GuardConfig | None) -> None:
    if not (name := table.data.get("guard")):
        return
    if guard_config is None:
        raise table.error("guard", "there is no guard file", 'add [guards], with `file = "..."`')
    with table.locating("guard"):
        require_guard(guard_config.guards._compiled, name, guard_config.caller)


def _require_checks(guard_config: GuardConfig, guarded: bool) -> None:
    named = guard_config.caller if "caller" in guard_config.source.data else None
    can_abort = bool(guard_config.guards._compiled.program(guard_config.tool).invariants)
    try:
        require_checks(guard_config.guards._compiled, named, guarded or can_abort)
    except GuardError as error:
        hint = 'give a tool `guard = "NAME"`, or name the lifeline that calls with `caller`'
        raise guard_config.source.error("file", error.message, hint) from None


def _tx_config(table: Table, rules: Mapping[str, Rule]) -> TransactionConfig:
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
    tx_config = TransactionConfig(table, keys.ends, committers, abort, keys.guard, keys.timeout)
    for name in tx_config.added:
        if name in rules or tx_config.added.count(name) > 1:
            key = "abort" if name == abort else "commit"
            hint = f'give the proxy\'s own another name, as in `{key} = "{key}_all"`'
            raise table.error(key, f"two tools would be named `{clip(name)}`", hint)
    return tx_config


def commit_warnings(config: Config) -> Iterator[HithertoError]:
    """A commit tool that queues is sent after the decision, so its `not_done` cannot abort."""
    writers = [rule for rule in config.rules.values() if rule.kind != "read"]
    for rule in writers:
        declinable = rule.queues and (rule.not_done.patterns or rule.not_done.codes)
        others = any(w.name not in config.tx_config.committers for w in writers)
        if rule.name in config.tx_config.committers and declinable and others:
            yield rule.source.error(
                "class",
                f"`{rule.name}` is sent only after the decision to commit, so if it is declined, "
                "earlier calls are not undone, and the transaction is stuck",
                "make what can be declined reversible, such as by authorising a payment first",
            )


def guard_warnings(config: Config, guard_config: GuardConfig) -> Iterator[HithertoError]:
    plan = guard_config.guards._compiled.plan
    for complaints in (_unused_guards, _unknown_lifelines, _unknown_labels):
        for message, hint in complaints(config, guard_config, plan):
            yield guard_config.source.error("file", message, hint)


def _unused_guards(
    config: Config, guard_config: GuardConfig, plan: Plan
) -> Iterator[tuple[str, str]]:
    program = guard_config.guards._compiled.program(guard_config.caller)
    used = set(config.guarded.values())
    for name in program.verdicts:
        if name not in used and name not in program.invariants:
            yield f"no tool has the guard `{name}`", f'give one `guard = "{name}"`'


def _unknown_lifelines(
    config: Config, guard_config: GuardConfig, plan: Plan
) -> Iterator[tuple[str, str]]:
    """The proxy sees only calls and answers. Not even the user's messages reach it."""
    for lifeline in plan.watched if not guard_config.takes_stamps else ():
        if lifeline not in (guard_config.caller, guard_config.tool):
            yield (
                f"no event of {clip(lifeline)} can be known, since the proxy trusts no stamp",
                "add `key_env` to [guards], and have the client send stamps",
            )


def _unknown_labels(
    config: Config, guard_config: GuardConfig, plan: Plan
) -> Iterator[tuple[str, str]]:
    """A guard on `event == "merge"` guards nothing if the tool is called `merge_pr`."""
    labels = {"", chat.REPLY_LABEL, *config.offered}
    roles = map(plan.role, (guard_config.caller, guard_config.tool))
    parts = (plan.parts[number].formula for role in roles for number in plan.needed(role))
    # What `seen` looks for may happen on any lifeline, so there only a near miss is suspect.
    anywhere = (plan.parts[number].formula for number in plan.local_parts(plan.sticky, None))
    sought = set(compared_labels(anywhere, remote=False))
    for label in dict.fromkeys(compared_labels(parts, remote=False)):
        meant = did_you_mean(label, labels)
        if label not in labels and (meant or label not in sought):
            yield f"the guards name the event `{clip(label)}`, which is no listed tool", meant
