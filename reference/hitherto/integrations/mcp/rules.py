"""What the configuration says of one tool."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from hitherto.integrations.mcp import messages, results, templates
from hitherto.integrations.mcp.messages import Json, member
from hitherto.integrations.mcp.tables import Table
from hitherto.integrations.mcp.templates import Field, Pieces
from hitherto_spec.errors import GuardError
from hitherto_spec.guards.parser import compile_pattern
from hitherto_spec.regexes.matching import Regex
from hitherto_spec.settlement.messages import Scope
from hitherto_spec.text import clip, did_you_mean

CLASSES = ("read", "reversible", "buffered", "irreversible")
_PROMISES = ("not_done", "idempotent", "lookup", "voids", "tries", "key_argument")
# A transport or a gateway makes these up for a reply that it lost or could not read.
_VAGUE_CODES = (
    messages.PARSE_ERROR,
    messages.INVALID_REQUEST,
    messages.INTERNAL_ERROR,
    messages.CONNECTION_CLOSED,
)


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
    happened: str
    undone: Errors

    def fields(self) -> Iterator[tuple[Table, str, Field]]:
        """Each with the place where it is written."""
        arguments = self.source.table("arguments")
        for key, template in self.arguments.items():
            yield from ((arguments, key, field) for field in templates.fields_in(template))


@dataclass(frozen=True)
class Rule:
    source: Table
    name: str
    kind: str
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
        return self.kind in ("buffered", "irreversible")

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
    table.allow("class", "scopes", "guard", "validate", "undo", "before", *_PROMISES)
    table.need("class", '"irreversible"')
    kind = table.choice("class", CLASSES)
    if kind == "reversible":
        table.need("undo", '{ tool = "cancel", arguments = { id = "{result.id}" } }')
    else:
        table.forbid("is only for a reversible tool", "undo", "before")
    if kind == "read":
        table.forbid("is only for a tool that writes", *_PROMISES)
    undo_roots = ("args", "key", "result", *["before"] * ("before" in table.data))
    return Rule(
        source=table,
        name=name,
        kind=kind,
        scope_templates=_scopes(table),
        guard=table.get("guard", str, ""),
        validate=table.get("validate", bool, True),
        not_done=_errors(table, "not_done"),
        idempotent=table.get("idempotent", bool, False),
        voids=table.get("voids", bool, False),
        tries=table.count("tries", 3),
        key_argument=table.get("key_argument", str, ""),
        undo=_helper(table, "undo", undo_roots, "undone"),
        lookup=_helper(table, "lookup", ("args", "key"), "happened"),
        before=_helper(table, "before", ("args", "key")),
    )


def _scopes(table: Table) -> tuple[tuple[Pieces, ...], ...]:
    table.need("scopes", '["/"]')
    if not (texts := table.strings("scopes")) or not all(texts):
        raise table.error("scopes", "a tool needs a scope", '"/" is everything')
    _check_roots(table, "scopes", ("args",))
    with table.locating("scopes"):
        return tuple(map(templates.segments, texts))


def _helper(tool: Table, key: str, roots: tuple[str, ...], *own_keys: str) -> Helper | None:
    if key not in tool.data:
        return None
    table = tool.table(key)
    table.allow("tool", "arguments", *own_keys)
    table.need("tool", '"NAME"')
    arguments = table.table("arguments")
    for name in arguments.data:
        _check_roots(arguments, name, roots)
    happened = table.get("happened", str, "{result}")
    if "happened" in table.data:
        _check_roots(table, "happened", ("result",))
        if [type(piece) for piece in templates.parse(happened)] != [tuple]:
            raise table.error("happened", "`happened` is one field", 'such as "{result.sent}"')
    name = table.get("tool", str, "")
    return Helper(table, name, arguments.data, happened, _errors(table, "undone"))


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


def _errors(table: Table, key: str) -> Errors:
    given = table.data.get(key, False)
    if isinstance(given, bool):
        return Errors((compile_pattern(""),) * given)
    items = given if isinstance(given, list) else [given]
    if not all(type(item) in (str, int) and item != "" for item in items):
        raise table.error(key, f"`{key}` must be true, or a list of regexes and JSON-RPC codes")
    for code in _VAGUE_CODES:
        if code in items:
            message = f"`{key}` cannot hold {code}, which is also the code of a lost reply"
            raise table.error(key, message, "name errors that only the tool itself gives")
    try:
        patterns = tuple(compile_pattern(item) for item in items if isinstance(item, str))
    except GuardError as error:
        raise table.error(key, f"`{key}` has a bad regex: {clip(error.message)}") from None
    return Errors(patterns, tuple(item for item in items if isinstance(item, int)))
