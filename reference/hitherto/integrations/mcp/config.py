"""The configuration file, checked as far as it can be without the servers (docs/mcp.md).

Each table's keys, types and defaults are a struct named `_...Keys`, which `tables` converts it to.
Then come the checks that span keys, and the result is a frozen dataclass. Each keeps its `source`
table, so that `catalog` can locate an error that only a server's tools reveal.

`rules` reads the tools' tables, `endpoints` the servers' and [listen], and `guard_config` [guards].
"""

import dataclasses
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Annotated, Literal

import msgspec
from msgspec import Meta

from hitherto.integrations.mcp import endpoints, tables
from hitherto.integrations.mcp.endpoints import ListenConfig, Server
from hitherto.integrations.mcp.guard_config import GuardConfig, read_guards
from hitherto.integrations.mcp.rules import Rule, read_rule
from hitherto.integrations.mcp.tables import Integer, Seconds, Subtable, Table, Text, Texts, listed
from hitherto.settlement.embedding import is_address
from hitherto_spec.errors import HithertoError
from hitherto_spec.text import clip, did_you_mean

VERSION = 1
_EVERYONES = {"HOME", "LANG", "LOGNAME", "PATH", "PWD", "SHELL", "TERM", "TMPDIR", "USER"}


class _FileKeys(msgspec.Struct):
    version: Annotated[Integer, Meta(examples=[str(VERSION)])]
    ledger: Annotated[Text, Meta(examples=['"mcp.db"'])]
    server: Subtable = None
    servers: Subtable = None
    listen: Subtable = None
    guards: Subtable = None
    transaction: Subtable = None
    tools: Subtable = None


class _TransactionKeys(msgspec.Struct):
    ends: Literal["call", "tool", "explicit"] = "call"
    commit: Texts = ()
    abort: Text = "abort"
    guard: Text = ""
    timeout: Seconds = 300.0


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
    ledger: str = dataclasses.field(repr=False)  # a URL may hold a password
    servers: Mapping[str, Server]
    listen_config: ListenConfig
    guard_config: GuardConfig | None
    tx_config: TransactionConfig
    rules: Mapping[str, Rule]

    @property
    def offered(self) -> list[str]:
        """The tools that a client may call."""
        return [*self.rules, *self.tx_config.added]


def load(path: str | os.PathLike[str]) -> Config:
    root = tables.read(os.fspath(path))
    if (version := root.get("version", Integer, VERSION)) != VERSION:
        message = f"the file has format version {version}, and this release reads {VERSION}"
        raise root.error("version", message, "upgrade hitherto" * (version > VERSION))
    keys = root.convert(_FileKeys)
    tools, server_tables = root.table("tools"), endpoints.server_tables(root)
    rules = {name: read_rule(tools, name, list(server_tables)) for name in tools.data}
    if not rules:
        raise tools.error(None, "no tool is listed", "add a table such as [tools.search]")
    tx_config = _tx_config(root.table("transaction"), rules)
    askers = [(rule.source, [name]) for name, rule in rules.items()]
    guard_config = read_guards(root, [(tx_config.source, tx_config.committers), *askers])
    listen_config = endpoints.read_listen(root.table("listen"))
    ledger, secrets = _ledger(root, keys.ledger)
    secrets |= {root.table("guards").data.get("key_env", "")}
    secrets |= {root.table("listen").data.get("token_env", "")}
    servers = _servers(server_tables, secrets)
    return Config(root, ledger, servers, listen_config, guard_config, tx_config, rules)


def _ledger(root: Table, given: str) -> tuple[str, set[str]]:
    """Its path or URL, and the variables that open it."""
    if not (is_address(given) or given.startswith("${")):
        return given if given == ":memory:" else root.path_at("ledger", given), set()
    with root.locating("ledger"):
        ledger = endpoints.expanded(given)
    if not is_address(ledger):
        raise root.error("ledger", "a `ledger` from a variable must be a postgresql:// URL")
    return ledger, {"PGPASSWORD", *endpoints.variables_in(given)}


def _servers(given: Mapping[str, Table], secrets: set[str]) -> dict[str, Server]:
    """A server's process inherits neither the proxy's secrets nor those of another server."""
    named = {
        name: {
            variable
            for key in ("env", "headers")
            for template in table.table(key).data.values()
            for variable in endpoints.variables_in(str(template))
        }
        for name, table in given.items()
    }
    servers = {}
    for name, table in given.items():
        hidden = secrets | (set().union(*named.values()) - named[name] - _EVERYONES)
        inherited = {key: value for key, value in os.environ.items() if key not in hidden}
        servers[name] = endpoints.read_server(table, inherited)
    return servers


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
