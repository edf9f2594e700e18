"""The servers' tools, held against the configuration, and as the client is shown them."""

import itertools
from collections.abc import Iterator, Mapping
from typing import Any

from hitherto.integrations._agents.schemas import referred, with_defaults
from hitherto.integrations.mcp import messages, schemas, templates
from hitherto.integrations.mcp.config import Config
from hitherto.integrations.mcp.links import log
from hitherto.integrations.mcp.messages import Json, folded, member
from hitherto.integrations.mcp.rules import Helper, Rule
from hitherto.integrations.mcp.tables import Table
from hitherto.integrations.mcp.templates import Field
from hitherto_spec.errors import HithertoError
from hitherto_spec.text import clip, did_you_mean

Tools = dict[str, Json]  # one server's, by name

_QUEUED = "A call is only queued. It is made when `{}` commits the transaction."
_COMMITS = "A call that succeeds commits the transaction."
_COMMITS_FIRST = (
    "A call commits the transaction, and is only then made. If it fails, earlier calls still stand."
)
_COMMIT = "Commit the transaction: keep the calls made since it began, and make the queued ones."
_ABORT = "Abort the transaction: undo the calls made since it began, and drop the queued ones."


class Catalog:
    def __init__(self, config: Config, tools: Mapping[str, Tools]) -> None:
        """Raises a located error where the file does not fit `tools`, which it keeps current."""
        self._config = config
        self._tools = tools
        self._validators: dict[str, Any] = {}
        self._misfits: dict[str, str] = {}  # by rule, why the file does not fit the server
        for rule in config.rules.values():
            if not rule.optional or rule.tool in tools[rule.server]:
                self._check_rule(rule)

    def _described(self, call: Rule | Helper) -> Json:
        return self._tools[call.server].get(call.tool, {})

    def _inputs(self, call: Rule | Helper) -> Json:
        return member(self._described(call), "inputSchema")

    def _outputs(self, call: Rule | Helper) -> Json:
        return member(self._described(call), "outputSchema")

    def with_defaults(self, rule: Rule, arguments: Json) -> Json:
        filled: Json = with_defaults(arguments, self._inputs(rule))
        return {name: value for name, value in filled.items() if name != rule.key_argument}

    def warnings(self) -> Iterator[HithertoError]:
        """Structured content is always an object, so SDKs put any other value under `result`."""
        if (config := self._config.guard_config) is None:
            return
        plan = config.policy.compiled.plan
        if "result_json" not in plan.variables or plan.keys_read("result_json") is not None:
            return
        for name, rule in self._config.rules.items():
            if list(member(self._outputs(rule), "properties")) == ["result"]:
                message = f"the guards read `result_json` whole, and that of `{name}` is an object"
                yield config.source.error("file", message, "its value is `result_json.result`")
                return

    def learn(self, server: str, listed: Tools) -> None:
        """Takes up new tools and changed schemas, and holds the file against them."""
        known = self._tools[server]
        if all(known.get(name) == tool for name, tool in listed.items()):
            return
        known |= listed
        self._validators.clear()
        before, self._misfits = self._misfits, {}
        for name, rule in self._config.rules.items():
            try:
                if self._described(rule):
                    self._check_rule(rule)
            except HithertoError as error:
                self._misfits[name] = error.message
                if before.get(name) != error.message:
                    log.warning("calls of `%s` are refused: %s", name, error)

    def listing(self, listed: Mapping[str, Tools]) -> list[Json]:
        """What the client gets, given each server's list."""
        tx_config, shown = self._config.tx_config, list[Json]()
        for server, tools in listed.items():
            self.learn(server, tools)
        for server, tools in listed.items():
            rules = [rule for rule in self._config.rules.values() if rule.server == server]
            order = {name: place for place, name in enumerate(tools)}
            present = (rule for rule in rules if rule.tool in tools)
            shown += map(self._shown, sorted(present, key=lambda rule: order[rule.tool]))
        for name in tx_config.added:
            text = _ABORT if name == tx_config.abort else _COMMIT
            schema = {"type": "object", "properties": {}}
            shown.append({"name": name, "description": text, "inputSchema": schema})
        return shown

    def _shown(self, rule: Rule) -> Json:
        tool = {key: value for key, value in self._described(rule).items() if key != "execution"}
        tool |= {"name": rule.name, "inputSchema": self._asked_for(rule)}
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
        schema, key = dict(self._inputs(rule)), rule.key_argument
        if key:
            schema["properties"] = {
                n: p for n, p in member(schema, "properties").items() if n != key
            }
            schema["required"] = [name for name in _required(schema) if name != key]
        return schema

    def argument_error(self, rule: Rule, arguments: Json) -> str | None:
        """Why these arguments are refused. A server that coerced them would slip past the guard,
        and one that turned them down after the commit would leave the transaction stuck."""
        if rule.name in self._misfits:
            return f"the proxy's configuration does not fit the tool: {self._misfits[rule.name]}"
        if rule.key_argument and folded(rule.key_argument) in map(folded, arguments):
            return f"`{rule.key_argument}` is set by the proxy"
        if rule.validate and (misfit := self._misfit(rule, arguments)):
            return misfit
        roots = {"args": self.with_defaults(rule, arguments)} if rule.helpers else {}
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
                self._validators[rule.name] = schemas.validator(self._asked_for(rule))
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
        self._check_tool(rule)
        if rule.key_argument:
            self._check_argument(rule.source, "key_argument", rule, rule.key_argument)
        for field in templates.fields_in(rule.source.data["scopes"]):
            self._check_field(rule.source, "scopes", field, rule)
        for helper in rule.helpers:
            self._check_helper(helper)
        for helper in rule.helpers:
            for table, key, field in helper.fields():
                owner = rule.before if field[0] == "before" and rule.before else rule
                self._check_field(table, key, field, owner)
        if lookup := rule.lookup:
            (field,) = templates.fields_in(lookup.happened)
            self._check_field(lookup.source, "happened", field, lookup)
            if not field[1:] and (names := list(member(self._outputs(lookup), "properties"))):
                hint = (
                    f'say which field is true or false, as in `happened = "{{result.{names[0]}}}"`'
                )
                raise lookup.source.error("happened", f"`{lookup.tool}` gives an object", hint)

    def _check_tool(self, call: Rule | Helper) -> None:
        table, name, tools = call.source, call.tool, self._tools[call.server]
        if name not in tools:
            hint = "`hitherto mcp --init` lists its tools"
            hint += "; if it appears later, add `optional = true`" * isinstance(call, Rule)
            server = f"the server `{call.server}`" if call.server else "the server"
            message = f"{server} has no tool `{clip(name)}`"
            raise table.error("tool", message, did_you_mean(name, tools, hint))
        if needs_a_task(tools[name]):
            message = f"`{name}` runs only as a task, which the proxy cannot settle"
            raise table.error("tool", message)

    def _check_helper(self, helper: Helper) -> None:
        self._check_tool(helper)
        for name in helper.arguments:
            self._check_argument(helper.source.table("arguments"), name, helper, name)
        for name in _required(self._inputs(helper)):
            if name not in helper.arguments:
                raise helper.source.error("arguments", f"`{helper.tool}` needs `{clip(name)}`")

    def _check_argument(self, table: Table, key: str, call: Rule | Helper, name: str) -> None:
        if (known := _closed(self._inputs(call))) is not None and name not in known:
            message = f"`{call.tool}` has no argument `{clip(name)}`"
            raise table.error(key, message, _suggestion(name, known))

    def _check_field(self, table: Table, key: str, field: Field, call: Rule | Helper) -> None:
        root = schema = self._inputs(call) if field[0] == "args" else self._outputs(call)
        for step in field[1:]:
            if (known := _closed(schema)) is None:
                return
            if step not in known:
                holder = "the arguments" if field[0] == "args" else "the result"
                message = f"`{templates.show(field)}` is not in {holder} of `{call.tool}`"
                raise table.error(key, message, _suggestion(step, known))
            schema = member(known, step)
            schema = dict(referred(root, schema)) or schema


def tools_on(page: Json) -> Tools:
    named = (tool for tool in messages.objects(page, "tools") if type(tool.get("name")) is str)
    return {tool["name"]: tool for tool in named}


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
