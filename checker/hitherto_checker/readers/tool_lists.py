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
            kind = str(fields.get("type", "function")).lower()
            fields = _fields(fields.get(kind)) or fields
            if "name" not in fields and kind not in ("function", "custom", "object"):
                continue  # a provider's own tool, such as `web_search`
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


def _fields(value: Any) -> dict[str, Any]:
    return {key.lower(): item for key, item in value.items()} if isinstance(value, dict) else {}
