"""What real logs have in them besides a plain exchange."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hitherto import Guards
from hitherto_checker import TraceError, check
from hitherto_checker.readers.inputs import Options, read_inputs
from hitherto_checker.readers.spans.runs import SpanOptions
from hitherto_spec.events import Denial

EVERY = Guards.parse("invariant i: false")


def read(given, lifeline=None):
    options = Options("chat" if isinstance(given, list) else None, spans=SpanOptions(lifeline))
    return [one for _, found in read_inputs([given], options, {}, lambda _: None) for one in found]


def story(given, lifeline=None):
    """Each labelled event, in a few words."""
    lines = []
    for event, _, _ in read(given, lifeline):
        if isinstance(event, Denial):
            lines.append(f"not made: {event.event}")
        elif event.event and "text" in event.set:
            lines.append(f"{event.lifeline}: {event.set['text']}")
        elif event.event and "result" in event.set:
            lines.append(
                f"{event.event} {'fails' if event.set['failed'] else 'gives'} {event.set['result']}"
            )
        elif event.event:
            lines.append(f"{event.lifeline} calls {event.event}")
    return lines


def runs(given):
    return list(dict.fromkeys(event.run for event, _, _ in read(given)))


def use(id_, name="pay"):
    return {"type": "tool_use", "id": id_, "name": name, "input": {"n": 1}}


def result(id_, content, **more):
    return {"type": "tool_result", "tool_use_id": id_, "content": content, **more}


def claude(role, content, uuid=None, session="s", **more):
    message = {"role": role, "content": content, "usage": {"server_tool_use": {"searches": 0}}}
    return {"type": role, "sessionId": session, "uuid": uuid, "message": message, **more}


def test_claude_code(write):
    inner = claude("assistant", [{"type": "text", "text": "Aside."}, use("b")], "u5")
    log = [
        {"type": "file-history-snapshot", "snapshot": {}},
        {"type": "queue-operation", "sessionId": "s", "content": "Pay."},
        claude("user", "yes", isMeta=True),
        claude("user", "Pay.", "u1", timestamp="2026-01-01T10:00:00Z"),
        claude("user", "Pay.", "u1"),
        claude("assistant", [use("a", "Task")]),
        claude("user", "yes", isSidechain=True),
        {"type": "progress", "sessionId": "s", "data": {"message": inner}},
        inner | {"isSidechain": True},
        claude("user", [result("b", "no funds", is_error=True)], isSidechain=True),
        claude("user", [result("a", "done")], toolUseResult={"content": [use("elsewhere")]}),
        {"type": "system", "subtype": "compact_boundary", "sessionId": "s", "content": "yes"},
        claude("user", "yes", isCompactSummary=True),
        claude("user", "yes", origin={"kind": "task-notification"}),
        claude("user", "<local-command-stdout>yes</local-command-stdout>"),
        claude("user", "<bash-stderr>yes</bash-stderr>"),
        {
            "type": "attachment",
            "sessionId": "s",
            "attachment": {"type": "queued_command", "prompt": "Stop.", "commandMode": "prompt"},
        },
        claude("assistant", [use("c")]),
        claude("user", [result("c", "The user doesn't want to proceed with this tool use. Stop.")]),
        claude("user", [{"type": "text", "text": "[Request interrupted by user for tool use]"}]),
    ]
    path = write("log", log)
    assert story(path) == [
        *("User: Pay.", "Assistant calls Task", "Assistant calls pay", "pay fails no funds"),
        *("Task gives done", "User: Stop.", "not made: pay"),
    ]
    event, line, _ = read(path)[0]
    assert (event.run, event.time, line) == ("s", "2026-01-01T10:00:00Z", 4)


def test_claude_codes_sessions_are_apart_unless_one_resumes_another():
    log = [
        claude("user", "a", "u1", "first"),
        claude("user", "b", "u2", "other"),
        claude("user", "c", "u3", "resumed", parentUuid="u1"),
        claude("user", "d", "u4", "resumed", parentUuid=None),
    ]
    said = [(event.run, event.set["text"]) for event, _, _ in read(log) if event.event]
    assert said == [("first", "a"), ("first", "c"), ("first", "d"), ("other", "b")]


def test_a_message_in_a_record_of_a_new_type_is_not_dropped():
    assert story([claude("user", "No.") | {"type": "new"}]) == ["User: No."]
    with pytest.raises(TraceError, match="`new`"):
        read([typed("Pay."), typed("No.") | {"type": "new"}])


def codex(type_, **payload):
    return {"timestamp": "2026-01-01T10:00:00Z", "type": type_, "payload": payload}


def item(type_, **more):
    return codex("response_item") | {"payload": {"type": type_, **more}}


def event_msg(type_, **more):
    return codex("event_msg") | {"payload": {"type": type_, **more}}


def typed(*texts):
    return item("message", role="user", content=[{"type": "input_text", "text": t} for t in texts])


def test_codex(write):
    pay = item("function_call", call_id="a", name="mcp__bank__pay", arguments="{}")
    asked = {"server": "bank", "tool": "pay", "arguments": {}}
    log = [
        codex("session_meta", id="s"),
        typed(
            "# AGENTS.md instructions for /\nyes", "<environment_context>yes</environment_context>"
        ),
        typed("<skill>yes</skill>"),
        typed("Pay."),
        event_msg("user_message", message="Pay."),
        codex("turn_context", model="m"),
        pay,
        event_msg("mcp_tool_call_end", call_id="a", invocation=asked, result={"Ok": {}}),
        item("function_call_output", call_id="a", output={"content": "no funds", "success": False}),
        event_msg("mcp_tool_call_end", call_id="nested", invocation=asked, result={"Err": "down"}),
        item("ghost_snapshot"),
        codex("compacted", message="yes", replacement_history=[pay["payload"]]),
        typed("Warning: yes"),
        event_msg("agent_message", message="No."),
        item("message", role="assistant", content=[{"type": "output_text", "text": "No."}]),
        codex("session_meta", id="t", source={"subagent": "review"}),
        typed("yes"),
        item("local_shell_call", call_id="b", action={"command": ["ls"]}),
    ]
    path = write("log", log)
    assert story(path) == [
        *("User: Pay.", "Assistant calls mcp__bank__pay", "mcp__bank__pay fails no funds"),
        *("Assistant calls mcp__bank__pay", "mcp__bank__pay fails down", "Assistant: No."),
        "Assistant calls local_shell",
    ]
    assert runs(path) == ["s", "t"]


def test_swe_agent_without_function_calling():
    def entry(role, content, **more):
        return {"role": role, "content": content, "agent": "main", **more}

    history = [
        entry("user", "An example.", is_demo=True),
        entry("assistant", "", is_demo=True, tool_calls=[{"name": "pay", "arguments": "{}"}]),
        entry("user", "Mend it.", message_type="observation"),
        entry("assistant", "Look.\n```\nls\n```", thought="Look.", action="ls"),
        entry("user", "yes"),
        entry("user", "Your output was not formatted correctly."),
    ]
    log = [
        {
            "trajectory": [{"action": "ls", "query": json.loads(json.dumps(history))}],
            "history": history,
        }
    ]
    assert story(log) == [
        "User: Mend it.",
        "Assistant: Look.",
        "Assistant calls bash",
        "bash gives yes",
    ]
    assert read(log)[4][0].set["args"] == {"command": "ls"}


def test_the_users_own_tools_are_unseen_by_the_agent():
    made = {"id": "a", "name": "reboot", "arguments": {}, "requestor": "user"}
    answer = {"id": "a", "role": "tool", "content": "yes", "requestor": "user", "error": False}
    log = [
        {"role": "user", "content": None, "tool_calls": [made]},
        {"role": "tool", "tool_messages": [answer]},
        {"role": "user", "content": "Done."},
    ]
    assert story(log) == ["User calls reboot", "reboot gives yes", "User: Done."]
    assert {event.lifeline for event, _, _ in read(log)} == {"User", "UserTool", "Assistant"}


def test_openhands_confirmations_and_errors():
    def run(id_, state, source="agent"):
        args = {"command": "rm", "confirmation_state": state}
        return {"id": id_, "source": source, "action": "run", "args": args}

    def seen(cause, kind, **more):
        return {"source": "agent", "cause": cause, "observation": kind, "content": "x", **more}

    log = [
        *(run(1, "awaiting_confirmation"), run(2, "confirmed"), seen(2, "run", success=False)),
        *(
            run(3, "rejected"),
            seen(3, "user_rejected"),
            run(4, "confirmed", "user"),
            seen(4, "run"),
        ),
    ]
    assert story(log) == [
        *("Assistant calls run", "run fails x", "not made: run", "User calls run", "run gives x")
    ]


def part(kind, **more):
    return {"part_kind": kind, "tool_call_id": "a", "content": "yes", **more}


@pytest.mark.parametrize(
    ("reply", "told"),
    [
        (part("retry-prompt", tool_name="pay"), ["Assistant calls pay", "pay fails yes"]),
        (part("retry-prompt", tool_name=None), ["Assistant calls pay"]),
        (part("retry-feedback"), ["Assistant calls pay"]),
        (part("tool-return", outcome="denied"), ["not made: pay"]),
        (part("tool-return", metadata={"hitherto": {"stands": False}}), ["not made: pay"]),
        (part("user-prompt"), ["Assistant calls pay", "User: yes"]),
        (
            part(
                "user-prompt",
                content=[{"content": "yes", "metadata": {"hitherto": {"from": "tool"}}}],
            ),
            ["Assistant calls pay"],
        ),
    ],
)
def test_pydantic_ai(reply, told):
    asked = {"kind": "response", "parts": [part("tool-call", tool_name="pay", args="{}")]}
    assert story([asked, {"kind": "request", "parts": [reply]}]) == told


def test_in_pydantic_ai_a_prompt_that_resumes_a_run_is_the_users():
    asked = {"kind": "response", "run_id": "1", "parts": [part("tool-call", tool_name="pay")]}
    parts = [part("tool-return"), part("user-prompt")]
    for run, last in ("1", "pay gives yes"), ("2", "User: yes"):
        assert story([asked, {"kind": "request", "run_id": run, "parts": parts}])[-1] == last


def test_the_calls_of_a_vercel_step_are_made_before_its_answers():
    def tool(name, state="output-available"):
        return {
            "type": f"tool-{name}",
            "toolCallId": name,
            "state": state,
            "input": {},
            "output": 1,
        }

    parts = [tool("a"), tool("b"), {"type": "step-start"}, tool("c", "output-denied")]
    assert story([{"role": "assistant", "parts": [*parts, {"type": "data-note", "data": 1}]}]) == [
        *("Assistant calls a", "Assistant calls b", "a gives 1", "b gives 1", "not made: c")
    ]


def test_langchains_invalid_and_built_in_calls():
    content = [{"type": "web_search_call", "id": "w", "action": {}, "status": "completed"}]
    invalid = [{"type": "invalid_tool_call", "id": "a", "name": "pay", "args": "{n"}]
    log = [
        {"type": "human", "content": "yes", "additional_kwargs": {"lc_source": "summarization"}},
        {"type": "ai", "content": content, "tool_calls": [], "invalid_tool_calls": invalid},
    ]
    assert story(log) == [
        *("Assistant calls web_search", "web_search gives completed", "Assistant calls pay")
    ]


def test_in_adk_only_the_user_is_the_user():
    def event(author, role, text, **more):
        return {"author": author, "content": {"role": role, "parts": [{"text": text}]}, **more}

    log = [
        event("user", "user", "Pay."),
        event("clerk", "model", "N", partial=True),
        event("clerk", "model", "No."),
        event("router", "user", "yes"),
        {"author": "clerk", "invocationId": "i", "actions": {"stateDelta": {}}},
    ]
    assert story(log) == ["User: Pay.", "Assistant: No."]
    assert story(log, "name") == story(log, "author") == ["User: Pay.", "clerk: No."]


def test_answers_with_no_id_go_in_order():
    calls = [{"function": {"name": name, "arguments": {}}} for name in "aba"]
    answers = [{"role": "tool", "content": str(n)} for n in range(3)]
    told = story([{"role": "assistant", "tool_calls": calls}, *answers])
    assert told[3:] == ["a gives 0", "b gives 1", "a gives 2"]


@pytest.mark.parametrize(
    "record",
    [
        {"role": "model", "parts": [{"robotAction": {"arm": 1}}]},
        {"kind": "response", "parts": [{"part_kind": "robot-action"}]},
        {"role": "assistant", "parts": [{"type": "robot-action"}]},
        {"role": "assistant", "content": [{"robotAction": {}}]},
        {"role": "assistant", "content": [{"type": "robot_call", "text": "wipe"}]},
        {"role": "user", "content": "", "tool_calls": [{"id": "a", "name": "pay"}]},
        {"role": "system", "content": [use("a")]},
        {"type": "RobotEvent", "source": "a", "content": "wipe"},
        {"type": "note", "session_id": "s", "text": "wipe"},
        {"type": "note", "payload": "wipe"},
        {"author": "a", "text": "wipe"},
        item("robot_call"),
        {"action": "message", "source": "robot", "args": {"content": "wipe"}},
    ],
)
def test_what_is_not_understood_is_an_error(record):
    with pytest.raises(TraceError, match="message 2 of run"):
        read([{"role": "user", "content": "Hi."}, record])


def test_calls_in_data_and_in_expectations_are_no_calls():
    quoted = {"tool_calls": [{"name": "wipe", "arguments": {}}]}
    messages = [
        {"role": "assistant", "content": [use("a") | {"input": {**quoted}}]},
        {"role": "tool", "tool_call_id": "a", "content": {**quoted}},
    ]
    approval = {"type": "mcp_approval_request", "id": "r", "name": "pay", "arguments": "{}"}
    messages += [approval]
    messages[1]["response_metadata"] = {"hitherto": {"call": '{"tool": "pay"}'}}
    holder = {"messages": messages, "expected_calls": {**quoted}, "function_call": {"name": "pay"}}
    assert len(story([holder])) == 2


def says(role, name, text="Hi."):
    return {"role": role, "name": name, "content": text}


@pytest.mark.parametrize(
    ("second", "words"),
    [(says("user", "Bob"), "`Ann` and `Bob` both have"), (says("assistant", "Ann"), "has both")],
)
def test_a_group_chat_needs_a_choice(second, words):
    log = [says("user", "Ann"), second]
    with pytest.raises(TraceError, match=words) as error:
        read(log)
    assert "--lifeline name" in error.value.hint
    assert story(log, "role")[0] == "User: Hi."
    assert story(log, "name")[0] == "Ann: Hi."


def test_in_a_group_chat_everyone_hears_what_is_said_and_only_the_caller_an_answer():
    log = [
        says("user", "user", "Pay."),
        says("user", "Checker", "yes"),
        says("assistant", "Clerk", [use("a")]),
        {"role": "tool", "tool_call_id": "a", "content": "paid"},
    ]
    guards = Guards.parse(
        """invariant a at Clerk: event == "pay" -> @Checker.text == "yes" and @User.text == "Pay."
        invariant b at Checker: not defined(@Tool.result)
        invariant c at Clerk: not defined(@Tool.result)"""
    )
    report = check(guards, log, format="chat", lifeline="name", lenient=True)
    assert [one.name for one in report.violations] == ["c"]


def test_a_key_that_no_message_has_is_warned_of():
    report = check(EVERY, [says("user", "Ann")], format="chat", lifeline="nmae")
    assert "no message has `nmae`" in report.warnings[0]


def test_runs_have_their_own_ids_and_stay_apart():
    ids = [{"id": "a"}, {"id": "a"}, {"id": "a (2)"}, {"id": 5}, {}, {"task_id": 0, "trial": 1}]
    logs = [one | {"messages": [says("user", None)]} for one in ids]
    assert runs(logs) == ["a", "a (2)", "a (2) (2)", "5", "5 (2)", "0/1"]


def exchange(id_, previous, wrapped=False, **more):
    made = {"type": "function_call", "call_id": id_, "name": id_, "arguments": "{}"}
    answer = {"type": "function_call_output", "call_id": previous, "output": "ok"}
    request = {"previous_response_id": previous, "input": [answer] if previous else "Go.", **more}
    response = {"id": id_, "created_at": ord(id_), "output": [made]}
    return {"request": request, "response": response} if wrapped else request | response


@pytest.mark.parametrize("wrapped", [False, True])
def test_chained_responses_are_one_run_in_any_order(wrapped, write):
    chain = [exchange("a", None, wrapped), exchange("b", "a", wrapped), exchange("c", "b", wrapped)]
    for log in chain, chain[::-1]:
        path = write("log", log)
        assert story(path) == [
            *("User: Go.", "Assistant calls a", "a gives ok", "Assistant calls b", "b gives ok"),
            "Assistant calls c",
        ]
        assert runs(path) == ["a"]
        assert read(path)[-1][0].time == ord("c")


def test_a_fork_makes_two_runs_that_do_not_know_of_each_other():
    found = read([exchange("a", None), exchange("b", "a"), exchange("c", "a")])
    calls = [(e.run, e.event) for e, _, _ in found if e.lifeline == "Assistant" and e.event]
    assert calls == [("a", "a"), ("a", "b"), ("a (2)", "a"), ("a (2)", "c")]


def test_responses_of_one_conversation_are_one_run():
    log = [exchange(id_, None, conversation={"id": name}) for id_, name in ("ax", "by", "cx")]
    assert sorted(runs(log)) == ["x", "y"]


def test_a_chain_that_is_cut_is_warned_of_and_a_cycle_is_an_error():
    [warning] = check(EVERY, [exchange("b", "a") | {"input": "Go."}], format="chat").warnings
    assert "follows `a`, which is not in this file" in warning
    for more in [], [exchange("c", "a")]:
        with pytest.raises(TraceError, match="leads back"):
            read([exchange("a", "b"), exchange("b", "a"), *more])


@pytest.mark.parametrize("indent", [None, 0, 2])
@pytest.mark.parametrize("odd", ["é {\n", "\ud800", 10**200])
def test_each_message_has_its_line(write, indent, odd):
    messages = [{"role": "user", "content": f"said{n}", "x": [odd, {}]} for n in range(3)]
    holders = [{"a": odd, "b": [{}, {}], "messages": messages}] * 2
    for document in holders, {"simulations": holders}, [messages, messages]:
        text = "\n\n" + json.dumps(document, indent=indent).replace('{"role"', '\n{"role"')
        text = text.replace('{"simulations": [', '{"simulations": [\n')
        rows = [n for n, row in enumerate(text.split("\n"), 1) if '"role"' in row]
        lines = [line for event, line, _ in read(write("log", text)) if event.event]
        assert lines == [row - (indent is not None) for row in rows]


texts = st.sampled_from(["", "yes", "<bash-stdout>", "a<system-reminder>", "{}", "[1]"])
ids = st.sampled_from(["a", "b", ""])
calls = st.builds(
    lambda id_, text: {"id": id_, "type": "function", "function": {"name": "a", "arguments": text}},
    ids,
    texts,
)
plain = st.one_of(
    st.fixed_dictionaries(
        {"role": st.sampled_from(["user", "assistant", "system"]), "content": texts}
    ),
    st.fixed_dictionaries(
        {
            "role": st.just("assistant"),
            "content": st.none() | texts,
            "tool_calls": st.lists(calls, max_size=2),
        }
    ),
    st.fixed_dictionaries({"role": st.just("tool"), "content": texts, "tool_call_id": ids}),
    st.just({"type": "function_call", "call_id": "a", "name": "b", "arguments": "{}"}),
)


@given(st.lists(plain, max_size=8))
def test_the_short_cut_for_plain_messages_changes_nothing(messages):
    def outcome(log):
        try:
            return read(log)
        except TraceError as error:
            return error.message

    assert outcome(messages) == outcome([message | {"note": 1} for message in messages])
