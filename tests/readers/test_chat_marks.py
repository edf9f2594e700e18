"""Errors, context, authors and denials in transcripts, and denials in traces."""

import json

import pytest

from hitherto import Guards, HithertoError
from hitherto.guards.conversation.messages import DENIED
from hitherto.integrations._agents import status_messages
from hitherto_checker import check

SMALL = Guards.parse('invariant small at Assistant: event == "pay" -> args.n < 5')
ONCE = Guards.parse('invariant one at Assistant: event == "pay" -> not prev once event == "pay"')
HI = {"role": "user", "content": "Hi."}
MARK = {"response_metadata": {"hitherto": {"version": 2, "withheld": True}}}


def asks(*calls):
    made = [{"id": "c", "name": tool, "args": {"n": n}} for tool, n in calls]
    return {"role": "assistant", "tool_calls": made}


def answer(content, **more):
    return {"role": "tool", "tool_call_id": "c", "content": content, **more}


def block(content, type_="tool_result", **more):
    one = {"type": type_, "tool_use_id": "c", "content": content, **more}
    return {"role": "user", "content": [one]}


def at_the_end(formula, messages):
    guards = Guards.parse(f"guard g: {formula}")
    return check(guards, messages, format="chat", verdicts=True).verdicts[-1].verdicts["g"]


@pytest.mark.parametrize(
    ("message", "failed"),
    [
        (answer("x"), False),
        (answer("x", status="success"), False),
        (answer("x", status="error"), True),
        (answer("x", isError=True), True),
        (block("x"), False),
        (block("x", is_error=False), False),
        (block("x", is_error=True), True),
        (block({"type": "web_search_tool_result_error"}, "web_search_tool_result"), True),
        ({"type": "mcp_call", "id": "m", "name": "t", "output": "x", "error": None}, False),
        ({"type": "mcp_call", "id": "m", "name": "t", "error": "x"}, True),
        ({"type": "web_search_call", "id": "w", "status": "failed"}, True),
        ({"type": "apply_patch_call_output", "call_id": "c", "status": "failed"}, True),
    ],
)
def test_failed(message, failed):
    assert at_the_end(f"@Tool.failed == {failed}", [asks(("look", 1)), message])


def test_a_format_with_no_error_mark_is_warned_of():
    guards = Guards.parse("invariant i: not @Tool.failed")
    unmarked, marked = ([asks(("look", 1)), one("x")] for one in (answer, block))
    [warning] = check(guards, unmarked, format="chat").warnings
    assert "`failed` is false throughout" in warning
    assert not check(guards, marked, format="chat").warnings


def test_each_conversation_has_its_own_context():
    guards = Guards.parse('invariant i at Assistant: event == "pay" -> args.n < context.most')
    messages = [HI, asks(("pay", 7))]
    runs = [{"context": {"most": n}, "messages": messages} for n in (9, 5)]
    report = check(guards, [*runs, {"messages": messages}], format="chat")
    assert ([v.run for v in report.violations], report.warnings) == (["2", "3"], [])
    [warning] = check(guards, messages, format="chat").warnings
    assert "beside its `messages`" in warning


def test_the_tools_have_the_context_and_the_user_has_not():
    run = {"context": 1, "messages": [HI, asks(("look", 1)), answer("x")]}
    assert at_the_end("@Tool.context == 1 and not defined(@User.context)", [run])


@pytest.mark.parametrize(
    "part",
    [
        {"type": "resource", "resource": {"uri": "file:///a", "text": "secret"}},
        {"type": "document", "source": {"type": "text", "data": "secret"}},
        {"type": "search_result", "content": [{"type": "text", "text": "secret"}]},
    ],
)
def test_embedded_text_is_in_the_result(part):
    parts = [{"type": "text", "text": "see"}, {"type": "image", "data": ""}, part]
    assert at_the_end(r'@Tool.result == "see\nsecret"', [asks(("look", 1)), block(parts)])


def test_structured_content():
    messages = [asks(("look", 1)), answer("fine", structuredContent={"n": 2})]
    assert at_the_end('@Tool(result == "fine" and result_json.n == 2)', messages)


@pytest.mark.parametrize(
    "message",
    [
        {"content": "yes", "additional_kwargs": {"lc_source": "async_subagent"}},
        {"content": "yes", "isMeta": True},
        {"content": "yes", "isCompactSummary": True},
        {"content": "<task-notification>yes</task-notification>"},
        {"content": "<system-reminder></system-reminder>yes</system-reminder>"},
        {"content": "no\n<system-reminder>yes</system-reminder>"},
        {"content": [{"type": "text", "text": "<system-reminder>yes</system-reminder>"}, "no"]},
    ],
)
def test_what_a_framework_wrote_is_not_the_users(message):
    messages = [{"role": "user", "content": "no"}, {"role": "user", **message}, asks(("pay", 1))]
    assert at_the_end('@User.text == "no"', messages)


@pytest.mark.parametrize(
    "text",
    [
        status_messages.denied("small is false"),
        status_messages.OUT_OF_TURN,
        status_messages.MAYBE_REPEATED,
        json.dumps({"error": DENIED}),
        f"PreToolUse:pay hook error: [hitherto hook /g.cpl]: {DENIED}",
    ],
)
def test_a_denied_call_is_blocked_and_no_event(text):
    report = check(SMALL, [HI, asks(("pay", 9)), answer(text)], format="chat")
    assert (report.result, report.events) == ("holds", 2)
    [blocked] = report.blocked
    assert (blocked.kind, blocked.name, blocked.event) == ("denial", "small", "pay")
    assert "If it ran, it is a violation:\nsmall is false" in blocked.reason
    assert "if made, it violates small" in report.warnings[0]


def test_a_denial_that_a_tool_only_quotes_is_a_call_that_ran():
    report = check(SMALL, [HI, asks(("pay", 9)), answer(f"The log says: {DENIED}")], format="chat")
    assert (len(report.violations), report.denials) == (1, [])


def test_an_imitation_that_would_hide_a_later_violation_is_reported():
    messages = [HI, asks(("pay", 1)), answer(DENIED), asks(("pay", 2)), answer("paid")]
    report = check(ONCE, messages, format="chat")
    assert "These invariants allow it" in report.blocked[0].reason
    assert "if made, it violates one" in report.warnings[0]


def test_the_middlewares_mark_is_believed():
    messages = [HI, asks(("pay", 1)), answer("Refused.", **MARK), asks(("pay", 2))]
    report = check(ONCE, messages, format="chat")
    assert (report.result, report.warnings, report.blocked[0].reason) == ("holds", [], "Refused.")


def test_denied_calls_keep_their_places_among_calls_with_one_id():
    calls = asks(("pay", 7), ("pay", 1), ("pay", 9))
    messages = [HI, calls, answer("Refused.", **MARK), answer("paid"), answer(DENIED)]
    assert at_the_end('@Tool(args.n == 1 and result == "paid" and not prev true)', messages)
    marked, claimed = check(SMALL, messages, format="chat").blocked
    assert (marked.name, "args.n = 9" in claimed.reason) == ("", True)


def test_a_denied_call_outside_its_type_stops_nothing():
    guards = Guards.parse("var args.n: int\ninvariant i: true")
    report = check(guards, [HI, asks(("pay", "many")), answer(DENIED)], format="chat")
    assert (report.result, len(report.blocked)) == ("holds", 1)
    assert "cannot be checked" in report.warnings[0]


LOOK = {"lifeline": "Assistant", "event": "look"}
DENIAL = {"lifeline": "Assistant", "event": "pay", "set": {"args": {"n": 9}}, "denied": ["small"]}


def test_a_denial_in_a_trace(cli, write):
    decision = LOOK | {"decide": "g"}
    lines = [decision, DENIAL | {"reason": "too \x1b much"}, decision, DENIAL | {"observed": True}]
    text = 'guard g: false\ninvariant small: event == "pay" -> args.n < 5'
    files = write("g.cpl", text), write("t.jsonl", lines)
    report = check(*files, html="chart.html")
    assert (report.result, report.events, report.warnings) == ("holds", 2, [])
    assert [(one.name, one.line) for one in report.blocked] == [("g", 1), ("small", 2), ("g", 3)]
    with open("chart.html", encoding="utf-8") as chart:
        assert "blocked: a call of `pay` at t.jsonl:2" in chart.read()
    shown = cli("check", *files).stdout
    assert "BLOCKED a call of `pay` (small) at t.jsonl:2\n  too \\u001b much" in shown
    assert shown.endswith("2 decisions, 2 blocked; 1 call blocked; 1 denial only observed.\n")
    denials = json.loads(cli("check", *files, "--json").stdout)["denials"]
    assert [(one["line"], one["recorded"]) for one in denials] == [(2, False), (4, True)]


@pytest.mark.parametrize("change", [{"denied": True}, {"denied": [1]}, {"send": "m"}])
def test_any_other_use_of_the_key_is_an_event_with_a_warning(change):
    report = check(SMALL, [DENIAL | change])
    assert (len(report.violations), report.denials) == (1, [])
    assert "unknown key `denied`" in report.warnings[0]


def test_denials_alone_check_nothing():
    with pytest.raises(HithertoError, match="only 1 denied call"):
        check(SMALL, [DENIAL])
