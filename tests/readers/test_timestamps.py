"""Each format's timestamps become the time of its events."""

from decimal import Decimal

import pytest

from hitherto import Guards
from hitherto_checker import check
from hitherto_spec import TraceError

AT = Guards.parse('invariant g: now() == instant("2026-01-01T00:00:01.5Z")')


@pytest.mark.parametrize(
    "stamp",
    [
        {"timestamp": "2026-01-01T01:00:01.500+01:00"},
        {"timestamp": 1767225601500},
        {"Timestamp": "1767225601500000"},
        {"time": 1767225601500000000},
        {"created_at": 1767225601.5, "timestamp": None},
        {"createdAt": "2026-01-01T00:00:01.500Z"},
        {"create_time": Decimal("1767225601.5")},
    ],
)
def test_a_message_dates_all_its_events(stamp):
    call = {"id": "c", "function": {"name": "look", "arguments": "{}"}}
    messages = [
        {"role": "user", "content": "Hello"},
        {"role": "assistant", "content": "One moment", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "c", "content": "ok"},
        {"type": "function_call", "call_id": "d", "name": "look", "arguments": "{}"},
    ]
    system = {"role": "system", "content": "It makes no event, and needs no time."}
    report = check(AT, [system, *(message | stamp for message in messages)], format="chat")
    assert (report.result, report.events) == ("holds", 8)


def test_a_response_dates_its_reply():
    asked = {"role": "user", "content": "Hello", "timestamp": 1767225601.5}
    response = {
        "created": 1767225601.5,
        "choices": [{"message": {"role": "assistant", "content": "Hi"}}],
    }
    for beside in ({"response": response}, response):
        report = check(AT, [{"messages": [asked], **beside}], format="chat")
        assert (report.result, report.events) == ("holds", 4)


def test_a_message_with_no_time_is_an_error_only_for_timed_guards():
    messages = [{"role": "user", "content": "a", "timestamp": 1}, {"role": "user", "content": "b"}]
    with pytest.raises(TraceError, match="message 2 of run 1") as error:
        check(AT, messages, format="chat")
    assert "give each message a `timestamp`" in error.value.hint
    messages[1]["timestamp"] = {"odd": float("nan")}
    assert check(Guards.parse("invariant g: true"), messages, format="chat").result == "holds"


@pytest.mark.parametrize(
    ("group", "text"), [("timestamp", "1767225601500000000"), ("date", "2026-01-01 00:00:01,500")]
)
def test_a_group_dates_a_shiviz_record(tmp_path, group, text):
    (log := tmp_path / "run.log").write_text(f'[{text}] a {{"a": 1}} start\n')
    regex = rf"\[(?<{group}>.*)\] (?<host>\S+) (?<clock>{{.*}}) (?<event>.*)"
    assert check(AT, log, regex=regex).result == "holds"


def test_a_span_has_its_own_time_or_none():
    span = {"traceId": "1", "id": "a", "name": "x", "localEndpoint": {"serviceName": "A"}}
    timed = span | {"timestamp": 1767225601500000}
    assert check(AT, [timed], format="zipkin").result == "holds"
    with pytest.raises(TraceError, match="this span has none"):
        check(AT, [timed, span | {"id": "b", "parentId": "a"}], format="zipkin")
