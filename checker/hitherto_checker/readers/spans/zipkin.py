"""Zipkin's JSON, version 2."""

import re
from collections.abc import Iterator
from typing import Any

from hitherto_checker.readers.embedded import value_in
from hitherto_checker.readers.spans.records import Mark, Process, Shapes, Span

_MICROSECOND = 1000
_ENDPOINT = {"servicename": "service.name", "ipv4": "ipv4", "ipv6": "ipv6"}
_DROPPED = [f"otel.dropped_{what}_count" for what in ("attributes", "events", "links")]
# OpenTelemetry's other exporters write `name: {...}`, or `name|{...}|dropped`.
_EVENT = re.compile(r"([^{]*?)(?:: |\|)(\{.*\})(?:\|([0-9]+))?", re.DOTALL)


def read(shapes: Shapes, document: Any) -> Iterator[Span]:
    fields, line = shapes.fields(document, "a span"), shapes.line
    notes = shapes.items(fields.get("annotations"), "`annotations`")
    if "binaryannotations" in fields or any(isinstance(n, dict) and "endpoint" in n for n in notes):
        raise shapes.error("this is Zipkin's version 1", "export the trace from /api/v2")
    tags = fields.get("tags", {})
    if not isinstance(tags, dict) or not all(isinstance(key, str) for key in tags):
        raise shapes.error("`tags` must be an object")
    id_ = shapes.id(fields.get("id"), "`id`")
    parent = shapes.id(fields.get("parentid"), "`parentId`", required=False)
    shared, kind = fields.get("shared") in (True, "true"), shapes.kind(fields.get("kind"))
    status = "error" if "error" in tags else str(tags.get("otel.status_code")).lower()
    span = Span(
        trace=shapes.id(fields.get("traceid"), "`traceId`"),
        id=id_,
        parent="" if parent == id_ else parent,  # some tracers mark a root so
        name=shapes.text(fields.get("name"), "a span's `name`"),
        kind=kind,
        start=shapes.time(fields.get("timestamp"), "`timestamp`", _MICROSECOND),
        duration=shapes.time(fields.get("duration"), "`duration`", _MICROSECOND),
        process=_process(shapes, fields.get("localendpoint")),
        attributes=dict(tags),
        status=status if status in ("ok", "error") else "unset",
        shared=shared and kind != "client",
        may_share=True,
        truncated=any(tags.get(key, 0) not in (0, "0") for key in _DROPPED),
        file=shapes.source.name,
        line=line,
    )
    for item in notes:
        note = shapes.fields(item, "an annotation")
        time = shapes.time(note.get("timestamp"), "`timestamp`", _MICROSECOND)
        text = shapes.text(note.get("value"), "an annotation's `value`")
        name, attributes, is_truncated = _event(text)
        span.marks.append(Mark(time, name, attributes, shapes.line))
        span.truncated |= is_truncated
    yield span


def _event(text: str) -> tuple[str, dict[str, Any], bool]:
    """An annotation's name and attributes, and whether some were dropped."""
    if text.startswith(("{", '"')):  # `{"name": {...}}`, with or without the outer braces
        held = value_in(text if text[0] == "{" else f"{{{text}}}")
        if isinstance(held, dict) and len(held) == 1:
            ((name, attributes),) = held.items()
            if isinstance(attributes, dict):
                return name, attributes, bool(attributes.get(_DROPPED[0]))
    elif (found := _EVENT.fullmatch(text)) and isinstance(held := value_in(found[2]), dict):
        return found[1], held, found[3] not in (None, "0")
    return text, {}, False


def _process(shapes: Shapes, endpoint: Any) -> Process:
    fields = shapes.fields(endpoint, "`localEndpoint`")
    return Process.of({name: fields[key] for key, name in _ENDPOINT.items() if key in fields})
