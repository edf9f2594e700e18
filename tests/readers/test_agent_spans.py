"""Spans of agents: their formats, their tools' calls, and their conversations."""

import json
from pathlib import Path

import pytest
from hypothesis import given

from hitherto import Guards
from hitherto_checker import TraceError, check
from tests.readers.spans import S, otlp, pasts, read, zipkin
from tests.readers.test_spans import misshapen

EXPORTS = sorted((Path(__file__).parent / "exports").glob("*.gz"))
SMALL = Guards.parse('invariant small: event == "refund" -> args.amount <= 50')
ID = "gen_ai.conversation.id"
CALL = {"gen_ai.tool.name": "refund", "gen_ai.tool.call.arguments": '{"amount": 500}'}


def at(document, label, format_="otlp"):
    (event,) = [event for event in read(document, format_)[0] if event.event == label]
    return event


def runs(spans, **options):
    report = check(Guards.parse("invariant i: false"), [otlp(spans)], format="otlp", **options)
    return sorted({finding.run for finding in report.violations}), "\n".join(report.warnings)


@pytest.mark.parametrize("path", EXPORTS, ids=lambda path: path.name)
def test_what_the_producers_own_libraries_wrote(path):
    guards = Guards.parse("""
        invariant small: event == "refund" -> args.amount <= 50
        invariant first: event == "refund" -> not once result.refunded == 20
        invariant named: event == "refund" -> tool == "refund"
    """)
    report = check(guards, path)
    found = sorted((finding.name, finding.run) for finding in report.violations)
    assert (report.runs, found) == (1, [("first", "chat-1"), ("small", "chat-1")])
    assert [one.name for one in check(guards, path, run="trace_id").violations] == ["small"]


@pytest.mark.parametrize("name", ["console.json.gz", "zipkin.json.gz"])
def test_events_that_opentelemetry_wrote(name):
    events = read(EXPORTS[0].with_name(name))[0]
    assert [event.set["cents"] for event in events if event.event == "paid"] == [2000, 50000]


def test_the_corpus(corpus, cli):
    folder = corpus / "formats"
    expected = json.loads((folder / "expected.json").read_text())
    names = [name for name in expected if name.startswith(("flat", "ot", "events", "langfuse"))]
    for name in (*names, "openai-agents.jsonl", "chat.json.gz"):
        result = cli("check", folder / expected[name]["guards"], folder / name, "--json")
        found = result.exit_code, len(json.loads(result.stdout)["violations"])
        assert found == (expected[name]["exit"], expected[name]["violations"]), name


@pytest.mark.parametrize(
    "attributes",
    [
        CALL | {"gen_ai.tool.call.result": '{"ok": true}'},
        {"openinference.span.kind": "TOOL", "tool.name": "refund"}
        | {"input.value": "{'amount': 500}", "output.value": "{'ok': True}"},
        {"openinference.span.kind": "TOOL", "tool.name": "refund", "output.value": '{"ok":true}'}
        | {"input.value": '{"args": [], "sanitize": false, "kwargs": {"amount": 500}}'},
        {"ai.toolCall.name": "refund"}
        | {"ai.toolCall.args": '{"amount": 500}', "ai.toolCall.result": '{"ok": true}'},
    ],
)
def test_a_call_has_its_arguments_from_its_start_and_its_result_at_its_end(attributes):
    document = otlp([S(1, "A", 0, 5, name="run", attributes=attributes)])
    start, end = at(document, "run").set, at(document, "end of run").set
    assert (start["tool"], start["args"], "result" in start) == ("refund", {"amount": 500}, False)
    assert (end["result"], end["result_json"], end["failed"]) == ({"ok": True},) * 2 + (False,)
    assert len(check(SMALL, [document], format="otlp").violations) == 1


def test_a_call_with_nothing_recorded_does_not_pass_on_an_earlier_ones_values():
    small = CALL | {"gen_ai.tool.call.arguments": '{"amount": 5}', "gen_ai.tool.call.result": "ok"}
    spans = [
        S(1, "A", 0, 5, name="refund", attributes=small),
        S(2, "A", 6, 9, name="execute_tool refund", error=True),
    ]
    report = check(SMALL, [otlp(spans)], format="otlp")
    assert len(report.violations) == 1
    assert "arguments are not recorded" in report.warnings[0]
    first, second = at(otlp(spans), "end of refund"), at(otlp(spans), "end of execute_tool refund")
    assert (first.set["result"], first.set["result_json"]) == ("ok", None)
    assert (second.set["result"], second.set["failed"]) == (None, True)


def test_a_call_that_two_tracers_saw_is_labelled_once_and_own_attributes_stand():
    spans = [
        S(1, "A", 0, 9, name="execute_tool refund", attributes=CALL | {"tool": "mine"}),
        S(2, "A", 1, 8, 1, name="refund"),
    ]
    assert at(otlp(spans), "refund").set["span"]["id"].endswith("2")
    assert at(otlp(spans), "execute_tool refund").set["tool"] == "mine"


def test_calls_that_began_together_are_warned_of():
    spans = [S(1, "A", 0, 9), *(S(n, "A", 1, 2, 1, attributes=CALL) for n in (2, 3))]
    assert "their order is a guess" in read(otlp(spans), "otlp")[1][0]


def test_a_call_that_has_no_span_is_warned_of():
    asks = {"llm.output_messages.0.message.tool_calls.0.tool_call.function.name": "refund"}
    model = S(1, "A", 0, 1, attributes=asks)
    assert "no call is checked" in read(otlp([model]), "otlp")[1][0]
    assert read(otlp([model, S(2, "A", 2, 3, attributes=CALL)]), "otlp")[1] == []


@pytest.mark.parametrize(
    ("attributes", "result"),
    [
        ({"gen_ai.tool.name": "refund", "input.value": '{"amount": 5}'}, "holds"),
        ({"gen_ai.tool.name": "refund"}, "undecided"),
        (
            {"gen_ai.tool.name": "refund", "input.value": '{"args": [99], "kwargs": {}}'},
            "undecided",
        ),
        ({"llm.output_messages.0.message.tool_calls.0.tool_call.function.name": "x"}, "undecided"),
    ],
)
def test_a_cap_does_not_pass_on_a_call_that_it_could_not_see(attributes, result, tmp_path):
    guards = Guards.parse('invariant cap: event == "refund" -> not (args.amount > 50)')
    file = tmp_path / "spans.json"
    file.write_text(json.dumps(otlp([S(1, "A", 0, 1, attributes=attributes)])))
    assert check(guards, file).result == result
    assert check(guards, file, lenient=True).result == "holds"


def test_json_text_is_opened_where_a_field_of_it_is_read():
    guards = Guards.parse("""
        invariant plain: span.phase == "start" -> not (order.total > 50)
        invariant own: span.phase == "start" -> not (span.attributes.order.total > 50)
        invariant text: note == "{}"
    """)
    document = otlp([S(1, "A", 0, 1, attributes={"order": '{"total": 51}', "note": "{}"})])
    found = check(guards, [document], format="otlp").violations
    assert sorted(finding.name for finding in found) == ["own", "plain"]


def test_a_conversation_is_a_run_unless_another_attribute_names_runs(write, cli):
    spans = [
        S(1, "A", 0, 1, trace=1, attributes={ID: "a", "user": 7}),
        S(2, "A", 2, 5, trace=2, attributes={"user": 7}),
        S(3, "A", 3, 4, 2, trace=2, attributes={ID: "a"}),
        S(4, "A", 6, 7, trace=3, attributes={ID: "b", "user": 7}),
    ]
    assert runs(spans) == (["a", "b"], "")
    assert runs(spans, run="user") == (["7"], "")
    assert len(runs(spans, run="trace_id")[0]) == 3
    with pytest.raises(TraceError, match="no span has the attribute `usr`"):
        runs(spans, run="usr")
    path = write("t", [otlp(spans)])
    assert "in 1 run:" in cli("check", "-e", "true", path, "--run", "user").stdout
    result = cli("check", "-e", "true", write("u", [{"lifeline": "A"}]), "--run", "user")
    assert (result.exit_code, "apply only to spans" in result.stderr) == (2, True)


def test_what_does_not_join_conversations():
    helper = {ID: "helper"}
    spans = [S(1, "A", 0, 5, trace=n, attributes={ID: f"c{n}"}) for n in (1, 2)]
    spans += [S(2, "A", 1, 2, 1, trace=n, attributes=helper) for n in (1, 2)]
    assert runs(spans) == (["c1", "c2"], "")
    assert (
        len(runs([S(1, "A", 0, 1, trace=n, attributes={"session.id": 1}) for n in (1, 2)])[0]) == 2
    )


def test_doubts_about_conversations_are_warned_of():
    spans = [S(1, "A", 0, 9), *(S(n, "A", n, n, 1, attributes={ID: f"c{n}"}) for n in (2, 3))]
    names, warnings = runs([*spans, S(1, "A", 0, 1, trace=9)])
    assert names == ["0000000000000009", "c2"]
    assert "several conversations" in warnings
    assert "a run of its own" in warnings


def test_a_turn_follows_those_that_had_ended():
    times = {1: (0, 2), 2: (1, 6), 3: (3, 5), 4: (4, 7), 5: (8, 9)}
    spans = [
        S(n, "A", *times[n], trace=n, attributes={ID: "c", "agent.name": f"agent {n}"})
        for n in times
    ]
    known = pasts(otlp(spans))
    for n, (start, _) in times.items():
        ended = {f"end of s{m}" for m, (_, end) in times.items() if end <= start}
        assert {label for label in known[f"s{n}"] if label.startswith("end")} == ended


NOON, LATER = "2026-01-01T12:00:00Z", "2026-01-01T13:00:01+01:00"
PHOENIX = {"name": "refund", "span_kind": "TOOL", "status_code": "OK"}
PHOENIX |= {"start_time": NOON, "end_time": LATER}
IDS = {"trace_id": "a1", "span_id": "b2"}
INPUT = {"input.value": '{"amount": 500}'}
OBSERVATION = {"id": "o", "traceId": "t", "type": "TOOL", "name": "refund", "startTime": NOON}
OBSERVATION |= {"endTime": LATER, "input": {"amount": 500}}
FUNCTION = {"object": "trace.span", "id": "s", "trace_id": "t", "started_at": NOON}
FUNCTION |= {"ended_at": LATER}
FUNCTION["span_data"] = {"type": "function", "name": "refund", "input": '{"amount": 500}'}
LAYOUTS = [
    {"data": [PHOENIX | {"id": "U3Bhbjox", "context": IDS, "attributes": INPUT}]},
    [PHOENIX | {"context": IDS, "attributes": {"input": {"value": {"amount": 500}}}}],
    [
        PHOENIX
        | {"context.trace_id": "a1", "context.span_id": "b2", "parent_id": None}
        | {"start_time": 1767268800000, "attributes.input.value": INPUT["input.value"]}
    ],
    {"trace_id": "a1", "spans": [PHOENIX | {"span_id": "b2", "attributes": json.dumps(INPUT)}]},
    [
        IDS
        | {"name": "agent", "start_time": NOON}
        | {"child_spans": [PHOENIX | {"span_id": "c3", "attributes": INPUT}]}
    ],
    {"trace": {"id": "t", "input": [{"role": "user"}]}, "observations": [OBSERVATION]},
    {"id": "t", "observations": [OBSERVATION]},
    {"id": "session", "traces": [{"id": "t", "observations": [OBSERVATION]}]},
    [OBSERVATION],
    {"data": [{"object": "trace", "id": "t", "workflow_name": "w"}, FUNCTION]},
    [FUNCTION],
]


@pytest.mark.parametrize("document", LAYOUTS)
@pytest.mark.parametrize("indent", [None, 1])
def test_layouts(write, document, indent):
    path = write("t", json.dumps(document, indent=indent))
    (finding,) = check(SMALL, path).violations
    assert finding.time == "2026-01-01T12:00:00.000000Z"
    assert "args.amount = 500" in finding.reason
    ends = [event.time for event in read(path)[0] if event.event == "end of refund"]
    assert ends == ["2026-01-01T12:00:01.000000Z"]


def test_a_trace_names_its_conversation_from_another_file(write):
    heading = {"object": "trace", "id": "t", "workflow_name": "w", "group_id": "g"}
    heading["metadata"] = {"user": "ann"}
    paths = write("a", [FUNCTION]), write("b", [heading])
    assert check(SMALL, *paths).violations[0].run == "g"
    assert check(SMALL, *paths, run="metadata.user").violations[0].run == "ann"


def test_a_page_is_warned_of(write):
    page = {"data": [OBSERVATION], "meta": {"page": 1, "totalPages": 2}}
    assert "one page of several" in check(SMALL, write("t", [page])).warnings[0]


@pytest.mark.parametrize(
    ("document", "words"),
    [
        ({"id": "t", "observations": ["o"]}, "only the ids of its observations"),
        ([OBSERVATION | {"name": None}], "has no `name`"),
        ([OBSERVATION | {"startTime": "noon"}], "`startTime` must be an ISO 8601 time"),
        ([FUNCTION, {"id": "x"}], "neither a trace nor a span"),
        ([PHOENIX | {"span_id": "b2"}], "needs a `trace_id`"),
        ([PHOENIX | IDS | {"attributes": "{oops"}], "`attributes` must be an object"),
    ],
)
def test_bad_exports_are_located(write, document, words):
    with pytest.raises(TraceError, match=rf"t:\d+: .*{words}"):
        check(SMALL, write("t", json.dumps(document, indent=1)))


@given(misshapen([[layout] for layout in LAYOUTS]))
def test_junk(tmp_path_factory, content):
    path = tmp_path_factory.getbasetemp() / "agent junk"
    path.write_bytes(content)
    for format_ in (None, "spans", "agents", "langfuse"):
        try:
            shown = [finding.reason for finding in check(SMALL, path, format=format_).violations]
        except TraceError as error:
            shown = [str(error)]
        assert all(line.isprintable() for text in shown for line in text.split("\n"))


@pytest.mark.parametrize(
    ("text", "name", "n"),
    [
        ('{"tests": {"n": 1}}', "tests", 1),
        ('"tests":{"n":1}', "tests", 1),
        ('tests: {"n":1}', "tests", 1),
        ('tests|{"n":1}|0', "tests", 1),
        ('{"n": 1}', '{"n": 1}', None),
        ("got: {oops}", "got: {oops}", None),
    ],
)
def test_events_in_zipkins_annotations(text, name, n):
    assert at(zipkin([S(1, "A", 0, 5, events=[(1, text, {})])]), name, "zipkin").set.get("n") == n


def test_a_zipkin_piece_joins_the_server_of_its_process():
    client, server = zipkin(
        [S(1, "A", 0, 9, 0, "client", "ask"), S(1, "B", 1, None, 0, "server", "serve")]
    )
    piece = {key: server[key] for key in ("traceId", "id", "localEndpoint")}
    piece |= {"name": "renamed", "tags": {"late": "yes"}}
    document = [piece, server | {"shared": True}, client]
    assert at(document, "serve", "zipkin").set["late"] == "yes"
    assert pasts(document, "zipkin")["serve"] == {"ask"}
    assert pasts([piece, client], "zipkin")["renamed"] == {"ask"}


def test_zipkins_servers_may_share_an_id_with_no_mark_and_no_client():
    spans = [S(1, "A", 0, 9), *(S(2, name, 1, 2, 1, "server", name) for name in "BC")]
    known = pasts(zipkin(spans), "zipkin")
    assert known["B"] == known["C"] == {"s1"}
    with pytest.raises(TraceError, match="same id"):
        read(otlp(spans), "otlp")
