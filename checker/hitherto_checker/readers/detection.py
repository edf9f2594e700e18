"""Telling a trace's format from the first part of its file."""

import re
from contextlib import suppress
from typing import Literal, TypeAlias

from hitherto_checker.readers import chat, edn, shiviz, tables
from hitherto_checker.readers.source import Source
from hitherto_checker.readers.spans.records import plain_key
from hitherto_spec import exact_json
from hitherto_spec.errors import TraceError
from hitherto_spec.text import clip, closest

Format: TypeAlias = Literal[
    "jsonl", "csv", "shiviz", "chat", "otlp", "jaeger", "zipkin", "spans", "agents", "langfuse"
]

_CHAT_KEYS = {"role", "messages", "traj"}
_LIFELINE = re.compile(r'"lifeline"\s*:', re.IGNORECASE)
_TOKEN = re.compile(r'"((?:[^"\\]|\\.)*+)"(\s*:)?|[{}]')
_LOOKED_AT = 1 << 20
_OTLP_KEYS = {"resourcespans", "resourcelogs", "resourcemetrics"}
_OTLP_KEYS |= {"result.resourcespans", "trace.resourcespans", "batches.resource"}
_OTLP_KEYS |= {"batches.scopespans", "batches.instrumentationlibraryspans"}
# The keys of a span, which may stand alone or in a list under one of the wrappers.
_WRAPPERS = ("", "data.", "spans.", "trace.", "traces.")
_SIGNS: tuple[tuple[Format, set[str]], ...] = (
    ("agents", {"spandata"}),
    ("agents", {"object", "workflowname"}),
    ("langfuse", {"id", "observations"}),
    ("langfuse", {"trace", "observations"}),
    ("langfuse", {"traceid", "type", "starttime", "id"}),
    ("langfuse", {"trace.id", "trace.timestamp"}),  # its `observations` may be far down
    ("langfuse", {"id", "timestamp", "projectid"}),
    ("spans", {"context.spanid"}),
    ("spans", {"context", "name", "starttime"}),
    ("spans", {"spanid", "name"}),
    ("spans", {"spanid", "spanname"}),
)
_MOST_KEYS = 12
_KNOWN = "a trace is JSON Lines, CSV, a ShiViz log, a chat or exported spans; --format names which"
_A_HISTORY = "this looks like a history of transactions, which `hitherto audit` reads"


def detect(source: Source) -> Format:
    if spans := _span_format(source.head):
        return spans
    if re.match(r"\s*\[\s*[\[\]{]", source.head):
        return _json_format(source)
    first = source.first_line()
    if first.startswith("{") and not shiviz.CLOCK.fullmatch(first.strip()):
        with suppress(ValueError, RecursionError):
            keys = {key.lower() for key in exact_json.loads(first)}
            if "lifeline" in keys or ("set" in keys and not keys & _CHAT_KEYS):
                return "jsonl"
            if chat.is_conversation_log(source.head):
                return "chat"
        return _json_format(source)
    if shiviz.is_header(first):
        return "shiviz"
    if tables.has_header(first):
        return "csv"
    if _LIFELINE.search(source.head) or chat.is_conversation_log(source.head):
        return _json_format(source)
    if re.search(rf"(?m)^[^{{\n]*\S[ \t]{shiviz.CLOCK.pattern}", source.head):
        return "shiviz"
    if first.startswith(("{", "[")):
        return _json_format(source)
    if tables.has_header(source.head):
        return "csv"
    raise _unknown_text(source, first)


def _span_format(head: str) -> Format | None:
    """Only the outer keys count, since attributes and messages may hold any others."""
    keys = set(map(plain_key, _outer_keys(head)))
    if keys & {"lifeline", *_CHAT_KEYS}:
        return None
    if keys & _OTLP_KEYS:
        return "otlp"
    for format_, sign in _SIGNS:
        if any(all(wrapper + key in keys for key in sign) for wrapper in _WRAPPERS):
            return format_
    if keys & {"data.spans", "data.processes", "spans.spanid"} or {"data", "errors"} <= keys:
        return "jaeger"
    return "zipkin" if {"traceid", "id"} <= keys else None


def _outer_keys(head: str, deepest: int = 2) -> list[str]:
    """The first object's keys, and as `a.b` those one level further in."""
    keys: dict[str, None] = {}
    depth, outer = 0, ""
    for token in _TOKEN.finditer(head, 0, _LOOKED_AT) if re.match(r"[\s\[]*\{", head) else ():
        if token[1] is None:
            depth += 1 if token[0] == "{" else -1
            if not depth:
                break
        elif token[2] and depth == 1:
            keys[outer := token[1][:40]] = None
        elif token[2] and depth == deepest:
            keys[f"{outer}.{token[1][:40]}"] = None
    return list(keys)


def _json_format(source: Source) -> Format:
    if _LIFELINE.search(source.head):
        return "jsonl"
    if chat.is_conversation_log(source.head):
        return "chat"
    if source.extend_head():  # what tells the format may come after a long preamble
        return _span_format(source.head) or _json_format(source)
    if edn.is_edn(source.head):
        raise source.error("cannot tell the format of this file", 1, hint=_A_HISTORY)
    keys = _outer_keys(source.head, 1)
    if not keys:  # it is empty or broken, and a reader will say where
        return "chat" if source.head.lstrip().startswith("[") else "jsonl"
    if closest("lifeline", keys, cutoff=0.75) or {"set", "send", "recv", "decide"} & set(keys):
        return "jsonl"
    is_history = {"ops", "status"} <= set(keys) or {"type", "process"} <= set(keys)
    hint = f"an event needs `lifeline`, and a message `role`; {_KNOWN}"
    raise _unknown(source, "keys", keys, _A_HISTORY if is_history else hint)


def _unknown_text(source: Source, first: str) -> TraceError:
    next(source.lines())  # an overlong line is refused as that
    hint = _KNOWN
    if re.search(r"(?m)^\s*(guard|invariant) ", source.head):
        hint = "this looks like a guard file: give it first, and without -e"
    elif "\0" in source.head:
        hint = "save the file as UTF-8"
    elif edn.is_edn(source.head):
        hint = _A_HISTORY
    elif len(titles := re.split(r"[,;\t|]", first)) > 1:
        titles = [title.strip(' "') for title in titles]
        return _unknown(source, "columns", titles, "a table of events needs a column `lifeline`")
    return source.error("cannot tell the format of this file", 1, hint=hint)


def _unknown(source: Source, noun: str, names: list[str], hint: str) -> TraceError:
    shown = ", ".join(f"`{clip(name, 40)}`" for name in names[:_MOST_KEYS])
    shown += f" and {len(names) - _MOST_KEYS:,} more" * (len(names) > _MOST_KEYS)
    return source.error(f"this file is of an unknown format, with the {noun} {shown}", 1, hint=hint)
