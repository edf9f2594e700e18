"""Langfuse's traces and observations, as its interface downloads them and its API gives them.

Their fields become the attributes that Langfuse's SDK sends, so one guard reads either.
"""

from collections.abc import Iterator
from typing import Any

from hitherto_checker.readers.embedded import value_in
from hitherto_checker.readers.spans.records import Heading, Process, Record, Shapes, Span, flattened

_PROCESS = Process.of({})
_COMMON = {"sessionid": "session.id", "userid": "user.id", "environment": "langfuse.environment"}
_OF_A_TRACE = _COMMON | {key: f"langfuse.trace.{key}" for key in ("name", "tags", "metadata")}
_OF_AN_OBSERVATION = _COMMON | {
    **{key: f"langfuse.observation.{key}" for key in ("input", "output", "level", "metadata")},
    "statusmessage": "langfuse.observation.status_message",
    "model": "langfuse.observation.model.name",
    "usagedetails": "langfuse.observation.usage_details",
    "costdetails": "langfuse.observation.cost_details",
    "tracename": "langfuse.trace.name",
    "tags": "langfuse.trace.tags",
}


def read(shapes: Shapes, document: Any) -> Iterator[Record]:
    fields = shapes.fields(document, "a trace or an observation")
    if "observations" in fields:
        yield from _trace(shapes, fields)
    elif "type" in fields:
        yield _observation(shapes, fields)
    elif "trace" in fields:
        yield from read(shapes, fields["trace"])
    elif "data" in fields or "traces" in fields:
        meta = shapes.fields(fields.get("meta"), "`meta`")
        shapes.warn_of_pages(bool(meta.get("cursor")) or meta.get("totalpages", 1) not in (0, 1))
        for item in shapes.items(fields.get("data", fields.get("traces")), "`data`"):
            yield from read(shapes, item)
    else:
        raise shapes.error("this is no observation, and no trace with its `observations`")


def _trace(shapes: Shapes, top: dict[str, Any]) -> Iterator[Record]:
    trace = shapes.fields(top["trace"], "`trace`") if "trace" in top else top
    id_ = shapes.id(trace.get("id"), "a trace's `id`", required=False)
    yield Heading(id_, _attributes(trace, _OF_A_TRACE))
    for item in shapes.items(top["observations"], "`observations`"):
        if isinstance(item, str):
            hint = "export the observations themselves, or each whole trace"
            raise shapes.error("this trace has only the ids of its observations", hint)
        yield _observation(shapes, {"traceid": id_} | shapes.fields(item, "an observation"))


def _observation(shapes: Shapes, fields: dict[str, Any]) -> Span:
    type_ = shapes.text(fields.get("type"), "an observation's `type`").lower()
    name = shapes.text(fields.get("name"), "an observation's `name`")
    if type_ == "tool" and not name:
        raise shapes.error("this tool's observation has no `name`", "export all of its fields")
    attributes = _attributes(fields, _OF_AN_OBSERVATION) | {"langfuse.observation.type": type_}
    if type_ == "agent" and name:
        attributes["gen_ai.agent.name"] = name
    start = shapes.date(fields.get("starttime"), "`startTime`")
    end = shapes.date(fields.get("endtime"), "`endTime`")
    return Span(
        trace=shapes.id(fields.get("traceid"), "`traceId`"),
        id=shapes.id(fields.get("id"), "an observation's `id`"),
        parent=shapes.id(fields.get("parentobservationid"), "`parentObservationId`", False),
        name=name or type_,
        kind="internal",
        start=start,
        duration=max(end - (end if start is None else start), 0) if end else None,
        process=_PROCESS,
        attributes=attributes,
        status="error" if str(fields.get("level")).upper() == "ERROR" else "unset",
        takes_turns=True,
        file=shapes.source.name,
        line=shapes.line,
    )


def _attributes(fields: dict[str, Any], names: dict[str, str]) -> dict[str, Any]:
    if isinstance(text := fields.get("metadata"), str) and type(held := value_in(text)) is dict:
        fields = fields | {"metadata": held}
    return flattened({name: fields[k] for k, name in names.items() if fields.get(k, "") != ""})
