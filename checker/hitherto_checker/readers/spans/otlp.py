"""OTLP's JSON encoding, as collectors, Tempo and protobuf's own printers write it."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from hitherto_checker.readers.spans.records import Mark, Process, Shapes, Span
from hitherto_spec import exact_json, limits

_OTHER_SIGNALS = {"resourcelogs", "resourcemetrics", "resourceprofiles"}
_DROPPED = ("droppedattributescount", "droppedeventscount", "droppedlinkscount")


def read(shapes: Shapes, document: Any) -> Iterator[Span]:
    top = shapes.fields(document, "an OTLP document")
    if wrapped := top.get("result") or top.get("trace"):
        top = shapes.fields(wrapped, "an OTLP document")
    batches = top.get("resourcespans", top.get("batches"))
    if batches is None and top and not _OTHER_SIGNALS & top.keys():
        raise shapes.error("this is not an OTLP document: it has no `resourceSpans`")
    for batch in shapes.items(batches, "`resourceSpans`"):
        fields = shapes.fields(batch, "an item of `resourceSpans`")
        scopes = fields.get("scopespans") or fields.get("instrumentationlibraryspans")
        if not scopes and fields.get("spans"):
            raise shapes.error("these spans are not under `scopeSpans`")
        process = Process.of(_attributes(shapes, shapes.fields(fields.get("resource"), "resource")))
        for scope in shapes.items(scopes, "`scopeSpans`"):
            spans = shapes.fields(scope, "an item of `scopeSpans`").get("spans")
            for span in shapes.items(spans, "`spans`"):
                yield _span(shapes, shapes.fields(span, "a span"), process)


def _span(shapes: Shapes, fields: dict[str, Any], process: Process) -> Span:
    line = shapes.line
    start = shapes.time(fields.get("starttimeunixnano"), "`startTimeUnixNano`")
    end = shapes.time(fields.get("endtimeunixnano"), "`endTimeUnixNano`")
    span = Span(
        trace=shapes.id(fields.get("traceid"), "`traceId`"),
        id=shapes.id(fields.get("spanid"), "`spanId`"),
        parent=shapes.id(fields.get("parentspanid"), "`parentSpanId`", required=False),
        name=shapes.text(fields.get("name"), "a span's `name`"),
        kind=shapes.kind(fields.get("kind")),
        start=start,
        duration=max(end - (end if start is None else start), 0) if end else None,
        process=process,
        attributes=_attributes(shapes, fields),
        status=shapes.status(shapes.fields(fields.get("status"), "`status`").get("code")),
        truncated=any(fields.get(key, 0) not in (0, "0") for key in _DROPPED),
        file=shapes.source.name,
        line=line,
    )
    for item in shapes.items(fields.get("events"), "`events`"):
        event, line = shapes.fields(item, "an event"), shapes.line
        time = shapes.time(event.get("timeunixnano"), "`timeUnixNano`")
        name = shapes.text(event.get("name"), "an event's `name`")
        span.marks.append(Mark(time, name, _attributes(shapes, event), line))
    for item in shapes.items(fields.get("links"), "`links`"):
        link = shapes.fields(item, "a link")
        trace = shapes.id(link.get("traceid"), "a link's `traceId`", required=False) or span.trace
        target = shapes.id(link.get("spanid"), "a link's `spanId`", required=False)
        if (trace, target) == (span.trace, span.parent):
            span.follows |= _attributes(shapes, link).get("opentracing.ref_type") == "follows_from"
        elif target:
            span.links.append((trace, target))
    return span


def _attributes(shapes: Shapes, holder: dict[str, Any]) -> dict[str, Any]:
    return pairs(shapes, holder.get("attributes"))


def pairs(shapes: Shapes, listed: Any, depth: int = 0) -> dict[str, Any]:
    found = {}
    for pair in shapes.items(listed, "`attributes`"):
        try:  # by far the commonest
            key, value = pair["key"], pair["value"]["stringValue"]
            if type(key) is type(value) is str:
                found[key] = value
                continue
        except (KeyError, TypeError):
            pass
        fields = shapes.fields(pair, "an attribute")
        key = shapes.text(fields.get("key"), "an attribute's `key`")
        found[key] = _value(shapes, fields.get("value"), depth)
    return found


def _value(shapes: Shapes, boxed: Any, depth: int) -> Any:
    if depth >= limits.NESTING:
        raise shapes.error(f"a value is nested more than {limits.NESTING} deep")
    for kind, value in shapes.fields(boxed, "an attribute's `value`").items():
        if kind in ("stringvalue", "bytesvalue"):
            return shapes.text(value, "`stringValue`")
        if kind == "intvalue":
            return shapes.integer(value, "`intValue`")
        if kind == "doublevalue":
            with suppress(ValueError, RecursionError):  # "NaN" and "Infinity" stay text
                return exact_json.loads(value) if isinstance(value, str) else value
            return value
        if kind == "boolvalue" and str(value).lower() in ("true", "false"):
            return str(value).lower() == "true"
        if kind in ("arrayvalue", "kvlistvalue"):
            values = shapes.items(shapes.fields(value, "a compound value").get("values"), "values")
            if kind == "kvlistvalue":
                return pairs(shapes, values, depth + 1)
            return [_value(shapes, item, depth + 1) for item in values]
        hint = 'a value looks like {"stringValue": "a"} or {"boolValue": true}'
        raise shapes.error("an attribute's `value` is of no known type", hint)
    return None
