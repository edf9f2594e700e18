"""A tool's table in the configuration file: its class, its scopes, and the calls that settle it."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any

import msgspec
from msgspec import Meta

from hitherto.integrations.mcp import messages, results, templates
from hitherto.integrations.mcp.messages import Json, member
from hitherto.integrations.mcp.tables import Count, Flag, Subtable, Table, Text, Texts, listed
from hitherto.integrations.mcp.templates import Field, Pieces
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


class _ToolKeys(msgspec.Struct):
    """[tools.NAME]"""

    kind: Annotated[Kind, Meta(examples=['"irreversible"'])] = msgspec.field(name="class")
    scopes: Annotated[Texts, Meta(examples=['["/"]'])]
    server: Text = ""
    tool: Text = ""
    optional: Flag = False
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
    """What a tool's `undo`, `before` and `lookup` all have."""

    tool: Annotated[Text, Meta(examples=['"NAME"'])]
    server: Text = ""
    arguments: Subtable = None


class _BeforeKeys(_HelperKeys):
    absent: _Errors = False


class _RemovalKeys(_HelperKeys):
    """An undo's `if_absent`."""

    undone: _Errors = False


class _UndoKeys(_RemovalKeys):
    if_absent: Subtable = None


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
    server: str
    tool: str
    arguments: Json
    happened: str = ""  # of a look-up
    undone: Errors = Errors()  # of an undo
    absent: Errors = Errors()  # of one that takes an image

    def fields(self) -> Iterator[tuple[Table, str, Field]]:
        """Each with the place where it is written."""
        arguments = self.source.table("arguments")
        for key, template in self.arguments.items():
            yield from ((arguments, key, field) for field in templates.fields_in(template))


@dataclass(frozen=True)
class Rule:
    source: Table
    name: str  # to the client, the guards and the ledger
    server: str
    tool: str  # its name at that server
    optional: bool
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
    undo_if_absent: Helper | None
    lookup: Helper | None
    before: Helper | None

    @property
    def queues(self) -> bool:
        return self.kind in QUEUED

    @property
    def helpers(self) -> list[Helper]:
        return list(filter(None, (self.undo, self.undo_if_absent, self.lookup, self.before)))

    def scopes(self, arguments: Mapping[str, Any]) -> list[Scope]:
        found = (s for each in self.scope_templates for s in templates.scopes(each, arguments))
        return list(dict.fromkeys(found))


def read_rule(tools: Table, name: str, servers: Sequence[str]) -> Rule:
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
    if len(servers) > 1:
        table.need("server", f'"{servers[0]}"')
    server, roots = _server(table, keys.server or servers[0], servers), ("args", "key")

    def helper(owner: Table, key: str, shape: type[_HelperKeys], *more: str) -> Helper | None:
        given = key in owner.data
        return _helper(owner.table(key), shape, (*roots, *more), server, servers) if given else None

    before, undo = helper(table, "before", _BeforeKeys), table.table("undo")
    if before is not None and before.absent != Errors():
        undo.need("if_absent", '{ tool = "delete", arguments = { name = "{args.name}" } }')
    else:
        undo.forbid("needs `absent` in `before`, which says when nothing was there", "if_absent")
    return Rule(
        source=table,
        name=name,
        server=server,
        tool=keys.tool or name,
        optional=keys.optional,
        kind=keys.kind,
        scope_templates=_scopes(table, listed(keys.scopes)),
        guard=keys.guard,
        validate=keys.validate,
        not_done=_errors(table, "not_done", keys.not_done),
        idempotent=keys.idempotent,
        voids=keys.voids,
        tries=keys.tries,
        key_argument=keys.key_argument,
        undo=helper(table, "undo", _UndoKeys, "result", *["before"] * (before is not None)),
        undo_if_absent=helper(undo, "if_absent", _RemovalKeys, "result"),
        lookup=helper(table, "lookup", _LookupKeys),
        before=before,
    )


def _server(table: Table, name: str, servers: Sequence[str]) -> str:
    if name not in servers:
        hint = did_you_mean(name, servers, "a server is named by its table, [servers.NAME]")
        raise table.error("server", f"there is no server `{clip(name)}`", hint)
    return name


def _scopes(table: Table, texts: tuple[str, ...]) -> tuple[tuple[Pieces, ...], ...]:
    if not texts or not all(texts):
        raise table.error("scopes", "a tool needs a scope", '"/" is everything')
    _check_roots(table, "scopes", ("args",))
    with table.locating("scopes"):
        return tuple(map(templates.segments, texts))


def _helper(
    table: Table,
    shape: type[_HelperKeys],
    roots: tuple[str, ...],
    server: str,
    servers: Sequence[str],
) -> Helper:
    keys, arguments = table.convert(shape), table.table("arguments")
    for name in arguments.data:
        _check_roots(arguments, name, roots)
    call = (table, _server(table, keys.server or server, servers), keys.tool, arguments.data)
    if isinstance(keys, _RemovalKeys):
        return Helper(*call, undone=_errors(table, "undone", keys.undone))
    if isinstance(keys, _BeforeKeys):
        return Helper(*call, absent=_errors(table, "absent", keys.absent))
    assert isinstance(keys, _LookupKeys)
    if "happened" in table.data:
        _check_roots(table, "happened", ("result",))
        if [type(piece) for piece in templates.parse(keys.happened)] != [tuple]:
            raise table.error("happened", "`happened` is one field", 'such as "{result.sent}"')
    return Helper(*call, happened=keys.happened)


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
