"""What the `export()` of the OpenAI Agents SDK's traces and spans returns."""

from collections.abc import Iterator
from typing import Any

from hitherto_checker.readers.spans.records import (
    CONVERSATION,
    Heading,
    Process,
    Record,
    Shapes,
    Span,
    flattened,
)

_PROCESS = Process.of({})


def read(shapes: Shapes, document: Any) -> Iterator[Record]:
    fields = shapes.fields(document, "a trace or a span")
    if "spandata" in fields:
        yield _span(shapes, fields)
    elif "workflowname" in fields or fields.get("object") == "trace":
        facts = {
            CONVERSATION: fields.get("groupid"),
            "workflow_name": fields.get("workflowname"),
            "metadata": fields.get("metadata"),
        }
        yield Heading(shapes.id(fields.get("id"), "a trace's `id`"), flattened(facts))
    elif fields.keys().isdisjoint(("data", "spans", "traces")):
        raise shapes.error("this is neither a trace nor a span: it has no `span_data`")
    shapes.warn_of_pages(fields.get("hasmore") is True)
    for key in ("data", "traces", "spans"):
        for item in shapes.items(fields.get(key), f"`{key}`"):
            yield from read(shapes, item)


def _span(shapes: Shapes, fields: dict[str, Any]) -> Span:
    line = shapes.line
    data = shapes.fields(fields["spandata"], "`span_data`")
    type_ = shapes.text(data.get("type"), "the span's `type`")
    name = shapes.text(data.get("name"), "the span's `name`") or type_
    attributes = {"span_data": fields["spandata"], "error": fields.get("error")}
    attributes |= flattened({"metadata": fields.get("metadata")})
    if type_ == "agent":
        attributes["gen_ai.agent.name"] = name
    elif type_ == "function":
        attributes["gen_ai.tool.name"] = name
        attributes["gen_ai.tool.call.arguments"] = data.get("input")
        attributes["gen_ai.tool.call.result"] = data.get("output")
    start = shapes.date(fields.get("startedat"), "`started_at`")
    end = shapes.date(fields.get("endedat"), "`ended_at`")
    return Span(
        trace=shapes.id(fields.get("traceid"), "`trace_id`"),
        id=shapes.id(fields.get("id"), "a span's `id`"),
        parent=shapes.id(fields.get("parentid"), "`parent_id`", required=False),
        name=name,
        kind="internal",
        start=start,
        duration=max(end - (end if start is None else start), 0) if end else None,
        process=_PROCESS,
        attributes={key: value for key, value in attributes.items() if value is not None},
        status="error" if "error" in fields else "unset",
        takes_turns=True,
        file=shapes.source.name,
        line=line,
    )
