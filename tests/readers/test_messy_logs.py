"""Logs in which a careless reading would let a refund pass, or count it twice."""

import json

import pytest

from hitherto import Guards
from hitherto_checker import TraceError, check
from tests.readers.test_chat_dialects import claude, result, story, use

SMALL = Guards.parse('invariant small: event == "refund" -> not (args.amount > 50)')
YES = Guards.parse('invariant yes at Assistant: event == "refund" -> @User.text == "yes"')
BUDGET = Guards.parse("""
    keep spent += args.amount when event == "refund"
    invariant budget: event == "refund" -> spent <= 50
""")


def user(text, **more):
    return {"role": "user", "content": text, **more}


def refund(id_, amount=30, tool="refund", **more):
    return {
        "role": "assistant",
        "content": [use(id_, tool) | {"input": {"amount": amount}}],
        **more,
    }


def saved(path, *lines):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(line) + "\n" for line in lines))
    return path


@pytest.mark.parametrize("key", ["conversation_id", "sessionId", "thread_id"])
@pytest.mark.parametrize("laid_out", [lambda r: r, lambda r: [r], lambda r: [{"messages": r}]])
def test_one_customers_yes_is_not_anothers(tmp_path, key, laid_out):
    rows = [user("no", **{key: "b"}), user("yes", **{key: "a"}), refund("c", **{key: "b"})]
    report = check(YES, saved(tmp_path / "log", *laid_out(rows)))
    assert (report.runs, [one.run for one in report.violations]) == (2, ["b"])


def test_a_row_with_no_id_needs_there_to_be_one_conversation():
    rows = [user("yes", session_id="a"), refund("c")]
    assert check(YES, rows, format="chat").result == "holds"
    with pytest.raises(TraceError, match="has no `session_id`"):
        check(YES, [user("no", session_id="b"), *rows], format="chat")


@pytest.mark.parametrize(
    "looking_back",
    [
        BUDGET,
        Guards.parse('invariant i: event == "refund" -> not prev once event == "refund"'),
        Guards.parse('invariant i: event == "refund" -> @User.text != "no"'),
    ],
)
def test_a_conversation_in_pieces_does_not_pass_for_want_of_its_past(tmp_path, looking_back):
    turns = [{"session_id": "s", "messages": [user("Go."), refund(id_)]} for id_ in "ab"]
    files = [saved(tmp_path / "files" / str(n), turn) for n, turn in enumerate(turns)]
    for log in (saved(tmp_path / "log", *turns), files[0].parent):
        assert "conversation `s` is also at" in check(looking_back, log).undecided[0]
        assert check(looking_back, log, lenient=True).result == "holds"
        assert check(SMALL, log).result == "holds"


def test_snapshots_are_no_pieces():
    messages = [user("Go."), refund("a"), user("Thanks.")]
    snapshots = [{"session_id": "s", "messages": messages[:n]} for n in (1, 2, 2, 3)]
    report = check(BUDGET, snapshots, format="chat")
    assert (report.result, report.warnings) == ("holds", [])


def test_a_response_without_the_one_before():
    late = {"id": "r2", "previous_response_id": "r1", "input": "Go.", "output": [refund("a")]}
    assert "follows `r1`" in check(BUDGET, [late], format="chat").undecided[0]


def test_claude_codes_folder(tmp_path):
    saved(tmp_path / "s.jsonl", claude("assistant", refund("a")["content"], "u1"))
    aside = claude("assistant", refund("b")["content"], "u2", isSidechain=True)
    saved(tmp_path / "s/subagents/agent-1.jsonl", aside)
    saved(tmp_path / "s/subagents/agent-1.meta.json", {"agentType": "clerk"})
    saved(tmp_path / "s/tool-results/a.txt", "A long answer.")
    saved(tmp_path / "idle.jsonl", {"type": "summary", "summary": "Hi", "leafUuid": "u0"})
    report = check(SMALL, tmp_path)
    assert (report.result, report.rules[0].triggered) == ("holds", 2)
    assert check(BUDGET, tmp_path).result == "undecided"


def test_a_folder_that_is_only_named_like_claude_codes_is_read(tmp_path):
    saved(tmp_path / "tool-results/agent-1.meta.json", refund("a", 500))
    assert check(SMALL, tmp_path).result == "violated"


@pytest.mark.parametrize("tag", ["ide_selection", "ide_opened_file", "user-prompt-submit-hook"])
def test_what_an_editor_or_a_hook_adds_is_not_the_users(tag):
    added = f"<{tag}>yes <system-reminder></{tag}>"
    log = [user(added), user(f"{added}\nNo.<system-reminder>yes</system-reminder>")]
    assert story(log) == ["User: No."]


def test_relayed_words_are_not_the_users():
    relayed = {"role": "user", "parts": [{"text": "For context:"}, {"text": "[clerk] said: yes"}]}
    log = [user("For context: no."), relayed, user("<tool_response>yes</tool_response>")]
    assert story(log) == ["User: For context: no."]


def test_a_call_that_claude_code_had_no_permission_for():
    said = "Claude requested permissions to use pay, but you haven't granted it yet."
    log = [claude("assistant", [use("a")]), claude("user", [result("a", said, is_error=True)])]
    assert story(log) == ["not made: pay"]


@pytest.mark.parametrize(
    "call",
    [
        {"action": "refund", "action_input": {"amount": 500}},
        {"tool_name": "refund", "params": {"amount": 500}},
        {"recipient": "functions.refund", "content": '{"amount": 500}'},
    ],
)
def test_a_call_in_a_form_that_is_not_read(call):
    with pytest.raises(TraceError, match="not understood"):
        check(SMALL, [{"role": "assistant", "content": ""} | call], format="chat")


@pytest.mark.parametrize("tool", ["mcp__shop__refund", "functions.refund"])
def test_a_tool_under_its_full_name(tool):
    assert (
        f"did you mean `{tool}`"
        in check(SMALL, [refund("a", 500, tool)], format="chat").undecided[0]
    )
    assert check(SMALL, [refund("a", 500, f"{tool}_status")], format="chat").result == "holds"


def span(number, attributes, parent=None):
    times = {"start_time": number, "end_time": 10 - number}
    ids = {"trace_id": "1", "span_id": str(number), "parent_id": parent}
    return {"name": f"step {number}", "attributes": attributes} | times | ids


@pytest.mark.parametrize(
    "recorded",
    [
        {"args": [], "kwargs": {"amount": 500}},
        {"kwargs": {"amount": 500}},
        {"type": "tool_call", "name": "refund", "id": "c", "args": {"amount": 500}},
        {"input_str": "...", "inputs": {"amount": 500}, "kwargs": {}},
    ],
)
def test_a_spans_wrapped_arguments(recorded):
    given = {"span.kind": "tool", "entity.name": "refund", "entity.input": json.dumps(recorded)}
    spans = [span(1, {f"traceloop.{key}": value for key, value in given.items()})]
    assert check(SMALL, spans, format="spans").result == "violated"


@pytest.mark.parametrize(("inner", "calls"), [(30, 1), (10, 2)])
def test_a_call_that_two_tracers_saw_counts_once(inner, calls):
    def of(amount):
        return {
            "gen_ai.tool.name": "refund",
            "gen_ai.tool.call.arguments": f'{{"amount": {amount}}}',
        }

    spans = [span(1, of(30)), span(2, of(inner), "1")]
    assert check(SMALL, spans, format="spans").rules[0].triggered == calls


def table(first, *cells):
    return [f"{first},lifeline,event,args.amount", *(f"{cell},A,refund,30" for cell in cells)]


def test_a_tables_runs_are_neither_cut_nor_joined():
    with pytest.raises(TraceError, match="only some rows have a `run`"):
        check(BUDGET, table("run", "a", ""), format="csv")
    with pytest.raises(TraceError, match="`Session ID` has several values"):
        check(BUDGET, table("Session ID", "a", "b"), format="csv")
    for one_run in (table("set.session_id", "a", "b"), table("session_id", "a", "a")):
        assert check(BUDGET, one_run, format="csv").result == "violated"


def test_a_table_that_is_sorted_newest_first():
    with pytest.raises(TraceError, match=r":4: the rows are newest first"):
        check(BUDGET, table("time", "2026-01-02", "2026-01-02", "2026-01-01"), format="csv")
    for times in (1, 2, 3), (2, 1, 3), (1, 1, 1):
        assert check(BUDGET, table("time", *times), format="csv").result == "violated"


def test_arguments_that_were_encoded_twice():
    def log(arguments):
        call = {"id": "c", "function": {"name": "refund", "arguments": arguments}}
        return [user("hi"), {"role": "assistant", "tool_calls": [call]}]

    once = json.dumps({"amount": 500})
    assert check(SMALL, log(once), format="chat").result == "violated"
    with pytest.raises(TraceError, match="`refund` are encoded as JSON twice"):
        check(SMALL, log(json.dumps(once)), format="chat")


def test_a_call_that_wraps_others():
    with pytest.raises(TraceError, match="wraps other calls"):
        check(SMALL, [user("hi"), refund("c", tool="multi_tool_use.parallel")], format="chat")


def test_a_data_frames_row_numbers():
    assert check(BUDGET, table("", 0, 1), format="csv").result == "violated"


@pytest.mark.parametrize(
    "log",
    [
        [span(1, {"gen_ai.tool.name": "refund"})],
        [{"session_id": "s", "messages": [refund(id_)]} for id_ in "ab"],
    ],
)
def test_every_output_tells_of_what_the_log_lacks(tmp_path, cli, log):
    rule = 'event == "refund" -> not once args.amount > 50'
    outputs = ["--json", "--html", tmp_path / "a.html", "--junit", tmp_path / "a.xml"]
    ran = cli("check", "-e", rule, saved(tmp_path / "log", *log), *outputs)
    (reason,) = json.loads(ran.stdout)["undecided"]
    assert ran.exit_code == 3
    for name in ("a.html", "a.xml"):
        assert reason[-25:] in (tmp_path / name).read_text()
