"""Spans as a flat list: OpenTelemetry's console exporter in Python, Phoenix, and their like."""

from collections.abc import Iterator
from typing import Any

from hitherto_checker.readers.embedded import value_in
from hitherto_checker.readers.spans import otlp
from hitherto_checker.readers.spans.records import (
    CONVERSATION,
    KINDS,
    Heading,
    Mark,
    Process,
    Record,
    Shapes,
    Span,
    flattened,
)

_COLUMN = "attributes."  # how a data frame's rows hold attributes
_DROPPED = ("droppedattributescount", "droppedeventscount", "droppedlinkscount")


def read(shapes: Shapes, document: Any) -> Iterator[Record]:
    top = shapes.fields(document, "a span")
    wrapper = next((key for key in ("spans", "data") if key in top), None)
    if wrapper is None or "spanid" in top or "context" in top:
        # A console also gets the other signals.
        if top.keys().isdisjoint(("resourcemetrics", "severitynumber", "severitytext")):
            yield from _spans(shapes, document, {})
        return
    shapes.warn_of_pages(bool(top.get("nextcursor")))
    conversation = _first(top, "conversationid", "sessionid")
    for item in shapes.items(top[wrapper], f"`{wrapper}`"):
        for span in _spans(shapes, item, {"traceid": top.get("traceid")}):
            yield span
            if conversation is not None:
                yield Heading(span.trace, {CONVERSATION: conversation})


def _spans(shapes: Shapes, item: Any, inherited: dict[str, Any]) -> Iterator[Span]:
    """The span, and those that are nested in it."""
    fields = inherited | shapes.fields(item, "a span")
    span = _span(shapes, fields, item or {})
    yield span
    for child in shapes.items(_first(fields, "childspans", "children", "spans"), "its children"):
        yield from _spans(shapes, child, {"traceid": span.trace, "parentid": span.id})


def _span(shapes: Shapes, fields: dict[str, Any], item: dict[str, Any]) -> Span:
    line = shapes.line
    trace, id_ = _ids(shapes, fields)
    if not trace or not id_:
        raise shapes.error("a span needs a `trace_id` and a `span_id`, which may be in `context`")
    parent = _first(fields, "parentspanid", "parentid", "parentspancontext", "parent")
    if isinstance(parent, dict):
        parent = _ids(shapes, shapes.fields(parent, "the parent"))[1]
    start = shapes.date(_first(fields, "starttime", "starttimeunixnano", "timestamp"), "the start")
    end = shapes.date(_first(fields, "endtime", "endtimeunixnano"), "the end")
    attributes = _attributes(shapes, _first(fields, "attributes", "spanattributes"))
    attributes |= flattened(
        {
            str(key).removeprefix(_COLUMN): value
            for key, value in item.items()
            if str(key).startswith(_COLUMN) and value is not None
        }
    )
    span = Span(
        trace=trace,
        id=id_,
        parent=shapes.id(parent, "the parent's id", required=False),
        name=shapes.text(_first(fields, "name", "spanname"), "a span's `name`"),
        kind=_kind(shapes, _first(fields, "kind", "spankind"), attributes),
        start=start,
        duration=max(end - (end if start is None else start), 0) if end else None,
        process=_process(shapes, fields),
        attributes=attributes,
        status=_status(shapes, _first(fields, "status", "statuscode")),
        truncated=any(fields.get(key, 0) not in (0, "0") for key in _DROPPED),
        file=shapes.source.name,
        line=line,
    )
    for one in shapes.items(fields.get("events"), "`events`"):
        event, line = shapes.fields(one, "an event"), shapes.line
        time = shapes.date(_first(event, "timestamp", "time", "timeunixnano"), "an event's time")
        name = shapes.text(event.get("name"), "an event's `name`")
        span.marks.append(Mark(time, name, _attributes(shapes, event.get("attributes")), line))
    for one in shapes.items(fields.get("links"), "`links`"):
        other, target = _ids(shapes, shapes.fields(one, "a link"))
        if target and (link := (other or trace, target)) != (trace, span.parent):
            span.links.append(link)
    return span


def _first(fields: dict[str, Any], *keys: str) -> Any:
    return next((fields[key] for key in keys if fields.get(key) is not None), None)


def _ids(shapes: Shapes, fields: dict[str, Any]) -> tuple[str, str]:
    fields = fields | shapes.fields(fields.get("context"), "`context`")
    trace = _first(fields, "context.traceid", "traceid")
    span = _first(fields, "context.spanid", "spanid")
    return shapes.id(trace, "`trace_id`", False), shapes.id(span, "`span_id`", False)


def _attributes(shapes: Shapes, given: Any) -> dict[str, Any]:
    if isinstance(given, list):
        return otlp.pairs(shapes, given)
    given = value_in(given) if isinstance(given, str) else given
    if given is not None and not isinstance(given, dict):
        raise shapes.error("`attributes` must be an object")
    return flattened(given or {})


def _process(shapes: Shapes, fields: dict[str, Any]) -> Process:
    resource = _first(fields, "resource", "resourceattributes")
    if isinstance(resource, dict):
        resource = resource.get("attributes", resource)
    named = {"service.name": fields["servicename"]} if "servicename" in fields else {}
    return Process.of(named | _attributes(shapes, resource))


def _kind(shapes: Shapes, given: Any, attributes: dict[str, Any]) -> str:
    """Phoenix puts OpenInference's kind, such as TOOL, where others put OpenTelemetry's."""
    if not isinstance(given, str):
        return shapes.kind(given)
    word = given.strip().lower().removeprefix("spankind.").removeprefix("span_kind_")
    if word.isalpha() and word not in (*KINDS, "unspecified"):
        attributes.setdefault("openinference.span.kind", word.upper())
        return "internal"
    return shapes.kind(word)


def _status(shapes: Shapes, given: Any) -> str:
    if isinstance(given, dict):
        given = _first(shapes.fields(given, "`status`"), "statuscode", "code")
    return shapes.status(given.removeprefix("StatusCode.") if isinstance(given, str) else given)
