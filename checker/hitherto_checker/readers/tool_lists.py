"""A list of tools with their JSON Schemas, as OpenAI, Anthropic or MCP writes it."""

from collections.abc import Iterator
from typing import Any

from hitherto_checker.readers import json_text
from hitherto_checker.readers.source import Source, open_source
from hitherto_spec.text import clip
from hitherto_spec.values import spell

_HOLDERS = ("tools", "functions", "result")  # the last is a JSON-RPC response's
_SCHEMAS = ("parameters", "inputschema", "input_schema")
_HINT = 'give OpenAI\'s or MCP\'s list, as in [{"name": "refund", "parameters": {...}}]'


def read_tools(path: str) -> dict[str, Any]:
    """Each tool's schema, or None if it has none."""
    tools: dict[str, Any] = {}
    with open_source(path, lambda _: None, "tool list") as source:
        for entry, line in _entries(source):
            fields = _fields(entry)
            if inner := _fields(fields.get("function") or fields.get("custom")):
                fields = inner
            elif _is_a_providers_own(fields):
                continue
            if not isinstance(name := fields.get("name"), str) or not name:
                raise source.error("this tool has no `name`", line, hint=_HINT)
            schema = next((fields[key] for key in _SCHEMAS if key in fields), None)
            if not isinstance(schema, dict | None):
                raise source.error(f"the schema of `{clip(name)}` is no object", line, hint=_HINT)
            if spell(tools.setdefault(name, schema)) != spell(schema):
                raise source.error(f"`{clip(name)}` is listed twice, with different schemas", line)
        if not tools:
            raise source.error("there is no tool with a name in it", hint=_HINT)
    return tools


def _entries(source: Source) -> Iterator[tuple[Any, int]]:
    pending = [(value, 1) for value in json_text.document_values(source)][::-1]
    while pending:
        value, line = pending.pop()
        fields, line = _fields(value), getattr(value, "line", line)
        held = [fields[key] for key in _HOLDERS if isinstance(fields.get(key), list | dict)]
        if isinstance(value, list) or held:
            pending += [(item, line) for item in reversed(held or value)]
        else:
            yield value, line


def _is_a_providers_own(fields: dict[str, Any]) -> bool:
    """Such as `{"type": "web_search"}`, which has neither a name nor a schema."""
    has_a_type = fields.get("type", "function") not in ("function", "custom", "object")
    return has_a_type and fields.keys().isdisjoint(["name", *_SCHEMAS])


def _fields(value: Any) -> dict[str, Any]:
    return {key.lower(): item for key, item in value.items()} if isinstance(value, dict) else {}
