"""The mapping from spans to events, case by case, and the exports' spellings."""

import base64
import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hitherto import Guards
from hitherto_checker import TraceError, check
from hitherto_spec import limits
from tests.readers.spans import WRITERS, S, jaeger, otlp, pasts, read, zipkin
from tests.readers.test_junk import misshapen, pieces
from tests.strategies import mangled

MERGE = Guards.parse('invariant tested: event == "merge" -> @tests.status == "passed"')
EVERY = Guards.parse("invariant i: false")
PASSED, FAILED = {"status": "passed"}, {"status": "failed"}
REVIEW = [
    S(0xA1, "committer", 0, 100),
    S(0xA2, "committer", 10, 50, 0xA1, "client"),
    S(0xA3, "tests", 9000, 9020, 0xA2, "server", "run", FAILED, [(9010, "retry", {"n": 2})]),
    S(0xA4, "committer", 60, 70, 0xA1, name="merge", links=[(1, 0xA2)]),
]


def agent(name, **more):
    return {"gen_ai.agent.name": name} | more


def run(guards, spans, **options):
    guards = Guards.parse(f"invariant i: {guards}") if isinstance(guards, str) else guards
    return check(guards, [otlp(spans)], format="otlp", **options)


def where(formula, spans, **options):
    """The labels of the events at which it holds."""
    return [v.event for v in run(f"not ({formula})", spans, **options).violations]


def shape(*traces, **options):
    report = check(EVERY, *traces, **options)
    return [(v.run, v.lifeline, v.index, v.event, v.time) for v in report.violations]


@pytest.mark.parametrize("format_", WRITERS)
def test_a_violation_cites_its_spans(write, cli, format_):
    text = json.dumps(WRITERS[format_](REVIEW), indent=1)
    guards = write("g.cpl", 'invariant tested: event == "merge" -> @tests.status == "passed"')
    result = cli("check", guards, write("t.json", text), "--html", "t.html")
    assert (result.exit_code, result.stderr) == (1, "")
    cited = re.search(r'"failed" at tests #3 \(line (\d+), span 0+a3\)', result.stdout)
    assert 'a3"' in "".join(text.split("\n")[int(cited[1]) :][:2])
    assert "run 0000000000000001, time 2023-11-14T22:13:20.000060Z" in result.stdout


def test_a_spans_events_and_variables():
    assert [row[1:4] for row in shape([otlp(REVIEW)], format="otlp") if row[1] == "tests"] == [
        ("tests", 1, "run"),
        ("tests", 2, "retry"),
        ("tests", 3, "end of run"),
    ]
    assert where("n == 2", REVIEW) == ["retry", "end of run"]
    assert where("span.attributes.n == 2", REVIEW) == ["retry"]
    assert where('service.name == "tests" and span.status == "unset"', REVIEW) == ["end of run"]
    assert where('span.kind == "client" and span.phase == "start"', REVIEW) == ["s162"]


def test_an_attribute_outlives_its_span_and_an_old_one_is_warned_of():
    spans = [
        S(1, "A", 0, 1, name="test", attributes={"ci.status": "passed"}),
        S(2, "A", 2, 3, name="test"),
    ]
    report = run('ci.status == "passed"', spans)
    assert not report.violations
    assert "span 0000000000000002: it lacks `ci.status`" in report.warnings[0]
    report = run('span.attributes.ci.status == "passed"', spans)
    assert ([v.index for v in report.violations], report.warnings) == ([3, 4], [])


def test_attributes_cannot_pose_as_the_spans_own_fields():
    spans = [S(1, "A", 0, 1, attributes={"span.phase": "end", "span": 1, "span.type": "x"})]
    assert where('span.phase == "end" and span.type == "x"', spans) == ["end of s1"]


def test_a_path_and_its_start_among_the_own_attributes_is_refused():
    spans = [S(1, "A", 0, 1, attributes={"db": "a", "db.name": "b"})]
    assert not run('span.attributes.db.name == "b" and db == "a"', spans).violations
    with pytest.raises(TraceError, match="cannot both be read"):
        run("span.attributes.db.name == span.attributes.db", spans)


def test_a_late_attribute_is_not_known_while_its_span_runs():
    spans = [
        S(1, "A", 0, 9, attributes=agent("tests", status="passed")),
        S(2, "A", 1, 2, 1, name="merge", attributes=agent("committer")),
    ]
    assert not run(MERGE, spans).violations
    assert run(MERGE, spans, late=["status"]).violations
    formula = "defined(status) or defined(span.attributes.status)"
    assert where(formula, spans, late="status") == ["end of s1"]


def test_lifelines():
    spans = [
        S(1, "app", 0, 20),
        S(2, "app", 1, 19, 1, attributes=agent("planner", role="boss")),
        S(3, "app", 2, 18, 2, "client"),
        S(4, "db", 3, 17, 3, "server"),
    ]

    def lifelines(**options):
        rows = shape([otlp(spans)], format="otlp", **options)
        return [row[1] for row in rows if row[3].startswith("s")]

    assert lifelines() == ["app", "planner", "planner", "db"]
    assert lifelines(lifeline="service.name") == ["app", "app", "app", "db"]
    assert lifelines(lifeline="role") == ["app", "boss", "boss", "db"]
    for option in "lifeline", "late":
        with pytest.raises(TraceError, match=r"no span has the attribute `roles`\n.*`role`"):
            lifelines(**{option: "roles"})


@pytest.mark.parametrize(("merge_at", "knows"), [(6, True), (5, True), (4, False)])
@pytest.mark.parametrize("processes", ["AAA", "ABC"])
def test_a_parent_passes_on_what_a_finished_child_told_it(merge_at, knows, processes):
    spans = [
        S(1, processes[0], 0, 20),
        S(2, processes[1], 1, 5, 1, attributes=agent("tests", status="passed")),
        S(3, processes[2], merge_at, 9, 1, name="merge", attributes=agent("committer")),
    ]
    report = run(MERGE, spans)
    assert bool(report.violations) != knows
    assert any("no client span" in w for w in report.warnings) == (processes == "ABC")


@pytest.mark.parametrize(
    ("caller", "callee", "replies"),
    [
        ({}, {}, True),
        ({}, {"start": -900, "end": -890}, True),
        ({}, {"end": 99}, False),
        ({"attributes": {"http.status_code": 200}}, {"end": 10_035}, True),
        ({"attributes": {"http.status_code": 202}}, {"end": 10_036}, False),
        ({}, {"end": None}, False),
        ({}, {"kind": "consumer"}, False),
        ({"kind": "producer"}, {}, False),
        ({"kind": "internal"}, {"kind": "internal", "start": 900, "end": 901}, False),
        ({"kind": "internal"}, {"kind": "internal", "service": "A", "end": 31}, False),
        ({"error": True}, {}, False),
        ({"error": True}, {"error": True}, True),
        ({"error": True, "attributes": {"http.response.status_code": 404}}, {}, True),
    ],
)
@pytest.mark.parametrize("format_", WRITERS)
def test_when_a_caller_learns_of_the_end(format_, caller, callee, replies):
    one = {"service": "A", "start": 0, "end": 30, "kind": "client"} | caller
    two = {"service": "B", "start": 5, "end": 15, "kind": "server"} | callee
    spans = [S(1, **one), S(2, **two, parent=1, attributes=agent("b"))]
    known = pasts(WRITERS[format_](spans), format_)
    assert "s1" in known["s2"]
    assert known["end of s1"] == ({"s1", "s2", "end of s2"} if replies else {"s1"})


def test_a_span_that_only_follows_another_does_not_reply():
    document = jaeger([S(1, "A", 0, 30), S(2, "B", 5, 15, links=[(1, 1)])])
    assert pasts(document, "jaeger")["end of s1"] == {"s1"}
    assert pasts(document, "jaeger")["s2"] == {"s1"}


def test_a_reply_that_the_servers_own_order_refutes_is_left_out():
    spans = [
        S(1, "A", 0, 10, 0, "client"),
        S(2, "B", 104, 113, 1, "server"),
        S(3, "A", 11, 20, 0, "client"),
        S(4, "B", 112, 114, 3, "server"),
    ]
    known = pasts(otlp(spans))
    assert "s4" in known["end of s2"]
    assert "end of s2" not in known["end of s1"]
    assert "end of s4" in known["end of s3"]
    assert "went on before it ended" in run("true", spans).warnings[0]


def test_links():
    def known(cause, effect):
        return pasts(otlp([cause, S(2, *effect, attributes=agent("b"), links=[(1, 1)])]))

    assert known(S(1, "A", 0, 5), ("A", 6, 9))["s2"] == {"s1", "end of s1"}
    assert known(S(1, "A", 0, 7), ("A", 6, 9))["s2"] == {"s1"}
    assert known(S(1, "A", 900, 905), ("B", 6, 9))["s2"] == {"s1"}
    added_later = known(S(1, "A", 7, 8), ("A", 6, 9))
    assert (added_later["s2"], added_later["end of s2"]) == (set(), {"s1", "s2"})
    assert known(S(1, "A", 10, 11), ("A", 6, 9))["end of s2"] == {"s2"}


def test_a_link_into_another_trace_is_followed_only_on_request():
    spans = [
        S(1, "tests", 0, 5, kind="producer", attributes=PASSED, trace=7),
        S(1, "committer", 6, 9, kind="consumer", name="merge", links=[(7, 1)], trace=8),
        S(1, "committer", 20, 21, trace=9),
    ]
    apart, joined = run(MERGE, spans), run(MERGE, spans, join_traces=True)
    assert (apart.runs, len(apart.violations)) == (3, 1)
    assert "--join-traces" in apart.warnings[0]
    assert (joined.runs, len(joined.violations), joined.warnings) == (2, 0, [])


def test_what_is_missing_is_warned_of():
    document = otlp([S(1, "A", 0, 5, 77, links=[(1, 78)]), S(2, "A", 0, 5, 77)])
    span = document["resourceSpans"][1]["scopeSpans"][0]["spans"][0]
    span["droppedAttributesCount"] = 3
    del span["startTimeUnixNano"]
    text = "\n".join(read(document, "otlp")[1])
    for words in "(and 1 more): its parent is not", "links to a span", "dropped", "no start time":
        assert words in text


def test_a_zipkin_server_shares_its_clients_id():
    document = zipkin(
        [
            S(1, "A", 0, 50),
            S(2, "A", 10, 40, 1, "client", "ask"),
            S(2, "B", -90, -80, 1, "server", "serve"),
            S(2, "B", -70, -60, 1, "server", "serve again"),
            S(3, "B", -85, -84, 2),
            S(4, "B", -65, -64, 2),
        ]
    )
    document[2]["shared"] = document[3]["shared"] = True
    known = pasts(document[::-1], "zipkin")
    assert known["s3"] == {"s1", "ask", "serve"}
    assert {"serve again", "end of serve"} <= known["s4"]
    assert "end of serve again" in known["end of ask"]


def test_pieces_of_a_zipkin_span_are_joined_and_typed():
    (whole,) = zipkin([S(1, "A", 0, 5, attributes={"ms": 12})])
    ids = {"traceId": whole["traceId"], "id": whole["id"]}
    parts = [ids | {"tags": {"ok": "true"}}, whole | {"duration": None, "tags": {"ms": "0"}}, whole]
    guards = Guards.parse("var ms: int\nvar ok: bool\ninvariant i: ms == 12 and ok")
    report = check(guards, parts, format="zipkin")
    assert (report.events, list(report.violations), report.warnings) == (2, [], [])


def test_a_decision_is_marked_by_attributes():
    guards = Guards.parse('guard may: @tests.status == "passed"')
    marked = {"hitherto.decide": "may", "hitherto.result": True}
    spans = [*REVIEW, S(5, "committer", 80, 81, events=[(80, "again", marked)], attributes=marked)]
    assert [(v.event, v.recorded) for v in run(guards, spans).violations] == [
        ("s5", True),
        ("again", True),
    ]


def respelt(change):
    def id_(found):
        return f'Id": "{change(found[1])}"'

    return re.sub(r'Id": "([0-9a-f]+)"', id_, json.dumps(otlp(REVIEW)))


CLEAN = json.dumps(otlp(REVIEW))


@pytest.mark.parametrize(
    "saved",
    [
        respelt(str.upper),
        respelt(lambda id_: base64.b64encode(bytes.fromhex(id_)).decode()),
        re.sub(r'"parentSpanId": "0+a1"', '"parentSpanId": "AAAAAAAAAKE="', CLEAN),
        re.sub(r'"(\d{19})"', r"\1", CLEAN),
        re.sub(r'"\w+":', lambda key: re.sub("[A-Z]", r"_\g<0>", key[0]).lower(), CLEAN),
        CLEAN.replace('"kind": 2', '"kind": "SPAN_KIND_SERVER"'),
        CLEAN.replace('"kind": 2', '"kind": "2"').replace('"kind": 3', '"kind": 3.0'),
        CLEAN.replace("resourceSpans", "batches").replace("scope", "instrumentationLibrary"),
        json.dumps({"result": otlp(REVIEW)}),
        json.dumps(otlp(REVIEW), indent=2).replace("\n", "\r\n").encode("utf-16"),
        json.dumps([otlp([span]) for span in REVIEW]),
        "".join(json.dumps(otlp([span]), indent=1) for span in REVIEW),
        [{"resourceLogs": []}, *(otlp([span]) for span in REVIEW * 2), {}],
        json.dumps(jaeger(REVIEW)),
        json.dumps(jaeger(REVIEW)["data"][0], indent=1),
        json.dumps([zipkin(REVIEW)]),
        zipkin(REVIEW),
    ],
    ids=lambda _: "",
)
def test_layouts(write, saved):
    assert shape(write("saved", saved)) == shape(write("clean", CLEAN))


def test_one_long_line_is_a_document(write, monkeypatch):
    clean = shape(write("clean", CLEAN))
    monkeypatch.setattr(limits, "TRACE_LINE_BYTES", 100)
    assert shape("clean") == clean


def test_services_may_export_to_files_and_formats_of_their_own(write):
    files = write("a", [zipkin(REVIEW[2:3])]), write("b", [otlp([*REVIEW[:2], REVIEW[3]])])
    (violation,) = check(MERGE, *files).violations
    assert [cited.file for cited in violation.evidence] == ["b", "a"]
    other = write("c", [{"lifeline": "tests", "run": "0000000000000001", "set": PASSED}])
    assert check(MERGE, *files, other).runs == 2


def test_values():
    values = {
        "big": ({"intValue": "9007199254740993"}, "9007199254740993"),
        "d": ({"doubleValue": 0.1}, "0.1"),
        "nan": ({"doubleValue": "NaN"}, '"NaN"'),
        "no": ({"boolValue": False}, "false"),
        "none": ({}, "null"),
        "list": ({"arrayValue": {"values": [{"intValue": 1}, {"stringValue": "a"}]}}, '[1, "a"]'),
        "map.k": ({"kvlistValue": {"values": [{"key": "k", "value": {"intValue": "2"}}]}}, "2"),
    }
    document = otlp([S(1, "A", 0, 1)])
    document["resourceSpans"][0]["scopeSpans"][0]["spans"][0]["attributes"] = [
        {"key": path.partition(".")[0], "value": boxed} for path, (boxed, _) in values.items()
    ]
    formula = " and ".join(f"{path} == {text}" for path, (_, text) in values.items())
    report = check(Guards.parse(f"invariant i: {formula}"), document, format="otlp")
    assert (report.events, list(report.violations), report.warnings) == (2, [], [])


@pytest.mark.parametrize("code", ["2", "2.0", '"2"', '"STATUS_CODE_ERROR"', '"Error"'])
def test_a_status_in_any_spelling(code):
    guards = Guards.parse('invariant i: not (span.status == "error")')
    text = json.dumps(otlp(REVIEW[:1]))
    assert check(guards, [text.replace('"code": 0', f'"code": {code}')], format="otlp").violations
    with pytest.raises(TraceError, match="the status code `FAILED` is unknown"):
        check(guards, [text.replace('"code": 0', '"code": "FAILED"')], format="otlp")


def test_other_formats_may_mention_spans(write):
    ids = {"traceId": "1", "id": "2", "resourceSpans": []}
    assert shape(write("a", [{"lifeline": "A", "set": ids} | ids]))[0][1] == "A"
    assert (
        shape(write("b", [ids | {"messages": [{"role": "user", "content": ""}]}]))[0][1] == "User"
    )
    tagged = zipkin([S(1, "A", 0, 1, attributes={"role": "x", "lifeline": "y"})])
    assert shape(write("c", json.dumps(tagged)))[0][1] == "A"


@pytest.mark.parametrize(
    ("document", "words"),
    [
        (otlp([S(1, "A", 0, 1, 2), S(2, "A", 0, 1, 1)]), "leads round in a circle"),
        (otlp([S(1, "A", 0, 1), S(1, "B", 0, 1)]), "same id, but another start or process"),
        (
            otlp([S(1, "A", 0, 1, attributes=PASSED), S(1, "A", 0, 1, attributes=FAILED)]),
            "same id, but another `status`",
        ),
        (otlp([S(0, "A", 0, 1)]), "`spanId` is missing, or is zero"),
        (otlp([S(1, "A", 0, 1, attributes={"hitherto.decide": 1})]), "must be a guard's name"),
        ({"resourceSpans": [{"spans": [{}]}]}, "not under `scopeSpans`"),
        ([{"traceId": "1", "id": "1", "binaryAnnotations": []}], "version 1"),
        ([{"traceId": "1", "id": "1", "timestamp": "noon"}], "`timestamp` must be"),
        ([{"traceId": "1", "id": "1", "kind": "CLEINT"}], "`CLEINT` is unknown"),
        ({"data": None, "errors": [{"code": 404}]}, "answered with `errors`"),
    ],
)
def test_bad_exports_are_located(write, document, words):
    with pytest.raises(TraceError, match=rf"t.json:\d+: .*{words}"):
        check(EVERY, write("t.json", json.dumps(document, indent=1)))


def test_options_for_spans_need_spans(write, cli):
    result = cli("check", "-e", "true", write("t", [{"lifeline": "A"}]), "--late", "x")
    assert result.exit_code == 2
    assert "apply only to spans" in result.stderr
    flags = "--late", "status", "--lifeline", "host.ip", "--join-traces", "--format", "OTLP"
    result = cli(
        "check", "-e", 'not (event == "run" and defined(status))', write("s", CLEAN), *flags
    )
    assert result.exit_code == 0


SAMPLES = [otlp(REVIEW[1:]), jaeger(REVIEW[1:]), zipkin(REVIEW[1:] * 2)]
READS = Guards.parse("invariant i: status == @tests.n and span.attributes.status != span.id")


@given(
    misshapen([[sample] for sample in SAMPLES])
    | st.one_of([mangled(json.dumps(sample).encode(), pieces) for sample in SAMPLES])
)
def test_junk(tmp_path_factory, content):
    path = tmp_path_factory.getbasetemp() / "span junk"
    path.write_bytes(content)
    for format_ in (None, *WRITERS):
        try:
            shown = [finding.reason for finding in check(READS, path, format=format_).violations]
        except TraceError as error:
            shown = [str(error)]
        assert all(line.isprintable() for text in shown for line in text.split("\n"))
