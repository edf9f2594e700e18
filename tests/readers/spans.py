"""Spans as plain records, written in each export's format."""

from dataclasses import dataclass, field

import networkx as nx

from hitherto_checker.readers.inputs import Options, read_inputs

EPOCH = 1_700_000_000_000_000
KINDS = ["", "internal", "server", "client", "producer", "consumer"]


@dataclass
class S:
    """Times are microseconds. The id, and the name unless one is given, come from `n`."""

    n: int
    service: str
    start: int
    end: int | None
    parent: int = 0
    kind: str = "internal"
    name: str = ""
    attributes: dict = field(default_factory=dict)
    events: list = field(default_factory=list)  # each a time, a name and attributes
    links: list = field(default_factory=list)  # each a trace and a span
    trace: int = 1
    error: bool = False
    host: str = "10.0.0.1"

    def __post_init__(self):
        self.name = self.name or f"s{self.n}"


def _boxed(value):
    if isinstance(value, bool | str):
        return {"boolValue" if isinstance(value, bool) else "stringValue": value}
    return {"intValue": str(value)}


def _pairs(attributes):
    return [{"key": key, "value": _boxed(value)} for key, value in attributes.items()]


def _nanos(time):
    return "0" if time is None else str((EPOCH + time) * 1000)


def otlp(spans):
    def batch(s):
        span = {
            "traceId": f"{s.trace:032x}",
            "spanId": f"{s.n:016x}",
            "parentSpanId": f"{s.parent:016x}" if s.parent else "",
            "name": s.name,
            "kind": KINDS.index(s.kind),
            "startTimeUnixNano": _nanos(s.start),
            "endTimeUnixNano": _nanos(s.end),
            "attributes": _pairs(s.attributes),
            "events": [
                {"timeUnixNano": _nanos(time), "name": name, "attributes": _pairs(values)}
                for time, name, values in s.events
            ],
            "links": [{"traceId": f"{t:032x}", "spanId": f"{n:016x}"} for t, n in s.links],
            "status": {"code": 2 * s.error},
        }
        resource = {"attributes": _pairs({"service.name": s.service, "host.ip": s.host})}
        return {"resource": resource, "scopeSpans": [{"spans": [span]}]}

    return {"resourceSpans": [batch(s) for s in spans]}


def jaeger(spans):
    def tags(values):
        types = {bool: "bool", int: "int64", str: "string"}
        return [{"key": k, "type": types[type(v)], "value": v} for k, v in values.items()]

    def span(s):
        parents = [("CHILD_OF", s.trace, s.parent)] if s.parent else []
        return {
            "traceID": f"{s.trace:x}",
            "spanID": f"{s.n:x}",
            "operationName": s.name,
            "references": [
                {"refType": kind, "traceID": f"{t:x}", "spanID": f"{n:x}"}
                for kind, t, n in parents + [("FOLLOWS_FROM", *link) for link in s.links]
            ],
            "startTime": EPOCH + s.start,
            "duration": None if s.end is None else s.end - s.start,
            "tags": tags(
                s.attributes | {"span.kind": s.kind} | ({"error": True} if s.error else {})
            ),
            "logs": [
                {"timestamp": EPOCH + time, "fields": tags({"event": name} | values)}
                for time, name, values in s.events
            ],
            "processID": s.service + s.host,
        }

    processes = {
        s.service + s.host: {"serviceName": s.service, "tags": tags({"host.ip": s.host})}
        for s in spans
    }
    return {"data": [{"spans": [span(s) for s in spans], "processes": processes}]}


def zipkin(spans):
    return [
        {
            "traceId": f"{s.trace:016x}",
            "id": f"{s.n:016x}",
            "parentId": f"{s.parent:016x}" if s.parent else None,
            "name": s.name,
            "kind": None if s.kind == "internal" else s.kind.upper(),
            "timestamp": EPOCH + s.start,
            "duration": None if s.end is None else s.end - s.start,
            "localEndpoint": {"serviceName": s.service, "ipv4": s.host},
            "tags": {k: str(v).lower() for k, v in s.attributes.items()}
            | ({"error": ""} if s.error else {}),
            "annotations": [{"timestamp": EPOCH + t, "value": name} for t, name, _ in s.events],
        }
        for s in spans
    ]


WRITERS = {"otlp": otlp, "jaeger": jaeger, "zipkin": zipkin}


def read(trace, format_=None):
    """The events of a path, or of a document in `format_`, and the warnings."""
    warnings = []
    inputs = read_inputs([[trace] if format_ else trace], Options(format_), {}, warnings.append)
    return [event for _, located in inputs for event, _, _ in located], warnings


def causal_graph(events):
    """The order of one run's events, by T3, over their places in the list."""
    graph, last = nx.DiGraph(), {}
    sent = {event.send: n for n, event in enumerate(events)}
    for n, event in enumerate(events):
        graph.add_node(n)
        causes = [sent[message] for message in event.recv or ()]
        causes += [last[event.lifeline]] if event.lifeline in last else []
        graph.add_edges_from((cause, n) for cause in causes)
        last[event.lifeline] = n
    return graph


def pasts(document, format_="otlp"):
    """For each label, the labels in its causal past."""
    events, _ = read(document, format_)
    graph = causal_graph(events)
    assert nx.is_directed_acyclic_graph(graph)
    labels = [event.event for event in events if event.event]
    assert len(labels) == len(set(labels))
    return {
        event.event: {events[cause].event for cause in nx.ancestors(graph, n)} - {""}
        for n, event in enumerate(events)
        if event.event
    }
