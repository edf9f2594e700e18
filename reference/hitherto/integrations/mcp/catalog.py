"""The server's tools, held against the configuration, and as the client is shown them."""

import functools
import itertools
from collections.abc import Iterator
from typing import Any

from hitherto.integrations.mcp import templates
from hitherto.integrations.mcp.config import Config, Helper, Rule
from hitherto.integrations.mcp.messages import Json, folded, member
from hitherto.integrations.mcp.tables import Table
from hitherto.integrations.mcp.templates import Field
from hitherto_spec.text import clip, did_you_mean

_QUEUED = "A call is only queued. It is made when `{}` commits the transaction."
_COMMITS = "A call that succeeds commits the transaction."
_COMMITS_FIRST = (
    "A call commits the transaction, and is only then made. If it fails, earlier calls still stand."
)
_COMMIT = "Commit the transaction: keep the calls made since it began, and make the queued ones."
_ABORT = "Abort the transaction: undo the calls made since it began, and drop the queued ones."


class Catalog:
    def __init__(self, config: Config, tools: dict[str, Json]) -> None:
        """Raises a located error where the file does not fit `tools`, which it keeps current."""
        self._config = config
        self._tools = tools
        self._validators: dict[str, Any] = {}
        for rule in config.rules.values():
            self._check_rule(rule)

    def inputs(self, name: str) -> Json:
        return member(self._tools[name], "inputSchema")

    def with_defaults(self, name: str, arguments: Json) -> Json:
        described = member(self.inputs(name), "properties")
        having = (key for key in described if "default" in member(described, key))
        return {key: described[key]["default"] for key in having} | arguments

    def listing(self, page: Json, first: bool) -> Json:
        """A page of the server's list, as the client gets it. Changed schemas are taken up."""
        rules, tx_config, shown = self._config.rules, self._config.tx_config, []
        for tool in tools_on(page):
            if (name := tool["name"]) in self._tools and tool != self._tools[name]:
                self._tools[name] = tool
                self._validators.pop(name, None)
            if name in rules:
                shown.append(self._shown(rules[name]))
        for name in tx_config.added if first else ():
            text = _ABORT if name == tx_config.abort else _COMMIT
            schema = {"type": "object", "properties": {}}
            shown.append({"name": name, "description": text, "inputSchema": schema})
        return page | {"tools": shown}

    def _shown(self, rule: Rule) -> Json:
        tool = {key: value for key, value in self._tools[rule.name].items() if key != "execution"}
        tool["inputSchema"] = self._asked_for(rule)
        committers, remark = self._config.tx_config.committers, ""
        if rule.name in committers:
            remark = _COMMITS_FIRST if rule.queues else _COMMITS
        elif rule.queues and committers:
            remark = _QUEUED.format("` or `".join(committers))
            tool.pop("outputSchema", None)  # a client would hold "queued" against it
        if remark:
            tool["description"] = f"{tool.get('description') or ''}\n\n{remark}".strip()
        return tool

    def _asked_for(self, rule: Rule) -> Json:
        """The input schema, less the argument that the proxy supplies."""
        schema, key = dict(self.inputs(rule.name)), rule.key_argument
        if key:
            schema["properties"] = {
                n: p for n, p in member(schema, "properties").items() if n != key
            }
            schema["required"] = [name for name in _required(schema) if name != key]
        return schema

    def argument_error(self, rule: Rule, arguments: Json) -> str | None:
        """Why these arguments are refused. A server that coerced them would slip past the guard,
        and one that turned them down after the commit would leave the transaction stuck."""
        if rule.key_argument and folded(rule.key_argument) in map(folded, arguments):
            return f"`{rule.key_argument}` is set by the proxy"
        if rule.validate and (misfit := self._misfit(rule, arguments)):
            return misfit
        roots = {"args": self.with_defaults(rule.name, arguments)} if rule.helpers else {}
        for _, _, field in itertools.chain(*(helper.fields() for helper in rule.helpers)):
            try:
                if field[0] == "args":
                    templates.look_up(field, roots)
            except templates.Missing:
                return f"`{'.'.join(field[1:])}` must be given, to undo the call or look it up"
        return None

    def _misfit(self, rule: Rule, arguments: Json) -> str | None:
        try:
            if rule.name not in self._validators:
                self._validators[rule.name] = _validator(self._asked_for(rule))
            error = next(self._validators[rule.name].iter_errors(arguments), None)
        except Exception as problem:  # the schema is the server's, and may be anything
            return (
                f"the tool's input schema cannot be used ({clip(str(problem))}); "
                "`validate = false` in the proxy's configuration does without it"
            )
        if error is None:
            return None
        place = ".".join(map(str, error.absolute_path))
        return f"{f'`{clip(place)}`: ' if place else ''}{clip(error.message, 300)}"

    def _check_rule(self, rule: Rule) -> None:
        self._check_tool(rule.source, None, rule.name)
        if rule.key_argument:
            self._check_argument(rule.source, "key_argument", rule.name, rule.key_argument)
        for field in templates.fields_in(rule.source.data["scopes"]):
            self._check_field(rule.source, "scopes", field, rule.name)
        for helper in rule.helpers:
            self._check_helper(helper)
        for helper in rule.helpers:
            for table, key, field in helper.fields():
                owner = rule.before.tool if field[0] == "before" and rule.before else rule.name
                self._check_field(table, key, field, owner)
        if lookup := rule.lookup:
            (field,) = templates.fields_in(lookup.happened)
            self._check_field(lookup.source, "happened", field, lookup.tool)
            if not field[1:] and (names := list(member(self._outputs(lookup.tool), "properties"))):
                hint = (
                    f'say which field is true or false, as in `happened = "{{result.{names[0]}}}"`'
                )
                raise lookup.source.error("happened", f"`{lookup.tool}` gives an object", hint)

    def _check_tool(self, table: Table, key: str | None, name: str) -> None:
        if name not in self._tools:
            hint = did_you_mean(name, self._tools, "`hitherto mcp --init` lists its tools")
            raise table.error(key, f"the server has no tool `{clip(name)}`", hint)
        if needs_a_task(self._tools[name]):
            raise table.error(key, f"`{name}` runs only as a task, which the proxy cannot settle")

    def _check_helper(self, helper: Helper) -> None:
        self._check_tool(helper.source, "tool", helper.tool)
        for name in helper.arguments:
            self._check_argument(helper.source.table("arguments"), name, helper.tool, name)
        for name in _required(self.inputs(helper.tool)):
            if name not in helper.arguments:
                raise helper.source.error("arguments", f"`{helper.tool}` needs `{clip(name)}`")

    def _check_argument(self, table: Table, key: str, tool: str, name: str) -> None:
        if (known := _closed(self.inputs(tool))) is not None and name not in known:
            message = f"`{tool}` has no argument `{clip(name)}`"
            raise table.error(key, message, _suggestion(name, known))

    def _check_field(self, table: Table, key: str, field: Field, tool: str) -> None:
        root = schema = self.inputs(tool) if field[0] == "args" else self._outputs(tool)
        for step in field[1:]:
            if (known := _closed(schema)) is None:
                return
            if step not in known:
                holder = "the arguments" if field[0] == "args" else "the result"
                message = f"`{templates.show(field)}` is not in {holder} of `{tool}`"
                raise table.error(key, message, _suggestion(step, known))
            schema = member(known, step)
            if str(target := schema.get("$ref")).startswith("#/"):
                schema = functools.reduce(member, str(target).split("/")[1:], root)

    def _outputs(self, name: str) -> Json:
        return member(self._tools[name], "outputSchema")


def tools_on(page: Json) -> list[Json]:
    listed = page["tools"] if isinstance(page.get("tools"), list) else []
    return [tool for tool in listed if isinstance(tool, dict) and type(tool.get("name")) is str]


def needs_a_task(tool: Json) -> bool:
    return member(tool, "execution").get("taskSupport") == "required"


def _required(schema: Json) -> list[str]:
    names = schema.get("required")
    return [name for name in names if isinstance(name, str)] if isinstance(names, list) else []


def _closed(schema: Json) -> Json | None:
    """An object's properties, unless the schema invites others."""
    others = ("additionalProperties", "patternProperties", "allOf", "anyOf", "oneOf")
    is_open = "properties" not in schema or any(schema.get(k, False) is not False for k in others)
    return None if is_open else member(schema, "properties")


def _suggestion(name: str, known: Json) -> str:
    return did_you_mean(name, known, clip(f"it has {', '.join(known) or 'none'}", 200))


def _validator(schema: Json) -> Any:
    import referencing
    from jsonschema import Draft202012Validator, validators

    kind = _strict(validators.validator_for(schema, default=Draft202012Validator))
    # With a registry of its own, a `$ref` is never fetched.
    return kind(schema, registry=referencing.Registry())


@functools.cache
def _strict(kind: Any) -> Any:
    """Also refuses `Amount` where the schema says `amount`, which some servers take for it."""
    from jsonschema import ValidationError, validators

    def properties(validator: Any, known: Json, value: Any, schema: Json) -> Iterator[Any]:
        yield from kind.VALIDATORS["properties"](validator, known, value, schema)
        if isinstance(value, dict) and (others := value.keys() - known.keys()):
            meant = {folded(name): name for name in known}
            for name in sorted(others):
                if folded(name) in meant:
                    yield ValidationError(f"`{name}` must be spelt `{meant[folded(name)]}`")

    return validators.extend(kind, {"properties": properties})  # type: ignore[no-untyped-call]
