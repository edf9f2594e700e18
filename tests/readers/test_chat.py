import json
import re
from typing import get_args

import pytest

from hitherto import Guards
from hitherto.guards.conversation import dialects
from hitherto_checker import TraceError, check
from hitherto_checker.readers.inputs import Options, read_inputs
from tests.support import ROOT, checker_verdicts


def call(id_, name, arguments):
    return {"id": id_, "type": "function", "function": {"name": name, "arguments": arguments}}


CHAT = [
    {"role": "system", "content": "Be careful."},
    {"role": "user", "content": [{"type": "text", "text": "Pay Ann."}, {"type": "image_url"}]},
    {"role": "assistant", "content": "Paying.", "tool_calls": [call("c", "pay", '{"sum": 0.1}')]},
    {"role": "tool", "tool_call_id": "c", "content": '{"ok": true}'},
]
EVERY = Guards.parse("invariant i: false")


def shape(*traces):
    return [(v.run, v.lifeline, v.index, v.event) for v in check(EVERY, *traces).violations]


def test_messages_become_events(write):
    trace = write("c.json", json.dumps(CHAT))
    assert [event[1:] for event in shape(trace)] == [
        ("User", 1, "user"),
        ("Assistant", 1, ""),
        ("Assistant", 2, "reply"),
        ("User", 2, ""),
        ("Assistant", 3, "pay"),
        ("Tool", 1, "pay"),
        ("Assistant", 4, ""),
    ]
    formula = """@User.text == "Pay Ann." and text == "Paying." and args.sum * 3 == 0.3
        and @Tool(tool == "pay" and args.sum == 0.1 and result == '{"ok": true}')
        and @Tool.result_json.ok"""
    assert checker_verdicts(formula, trace) == [False] * 6 + [True]


@pytest.mark.parametrize(
    "saved",
    [
        json.dumps(CHAT, indent=1).replace("\n", "\r\n").encode("utf-8-sig"),
        json.dumps({"messages": CHAT}),
        json.dumps({"id": 1, "messages": CHAT}, indent=1),
        json.dumps({"messages": CHAT}).replace("}, {", "},\n {"),
        json.dumps([{"traj": CHAT}]),
        json.dumps([CHAT]),
        json.dumps(CHAT).replace("tool_calls", "toolCalls").replace("tool_call_id", "toolCallId"),
        [{"Messages": [{k.title(): v for k, v in message.items()} for message in CHAT]}],
        CHAT,
    ],
    ids=lambda _: "",
)
def test_layouts(write, saved):
    assert shape(write("saved", saved)) == shape(write("clean", json.dumps(CHAT)))


BLOCKS = [
    {"role": "user", "content": [{"type": "text", "text": "Pay Ann."}, {"type": "document"}]},
    {
        "role": "assistant",
        "content": [
            {"type": "thinking", "thinking": "She is owed it."},
            {"type": "text", "text": "Paying."},
            {"type": "tool_use", "id": "c", "name": "pay", "input": {"sum": 0.1}},
        ],
    },
    {
        "role": "user",
        "content": [
            {
                "type": "tool_result",
                "tool_use_id": "c",
                "content": [{"type": "text", "text": '{"ok": true}'}],
            }
        ],
    },
]
ITEMS = [
    {"role": "user", "content": [{"type": "input_text", "text": "Pay Ann."}]},
    {"type": "reasoning", "summary": []},
    {
        "type": "message",
        "role": "assistant",
        "content": [{"type": "output_text", "text": "Paying."}],
    },
    {"type": "function_call", "id": "f", "call_id": "c", "name": "pay", "arguments": '{"sum":0.1}'},
    {
        "type": "function_call_output",
        "call_id": "c",
        "output": [{"type": "input_text", "text": '{"ok": true}'}],
    },
]


def events(path):
    read = read_inputs([path], Options(), {}, pytest.fail)
    return [event for _, located in read for event, _, _ in located]


@pytest.mark.parametrize(
    "saved",
    [
        BLOCKS,
        json.dumps({"system": "Be careful.", "messages": BLOCKS}, indent=1),
        json.dumps([BLOCKS[0], BLOCKS[1] | {"tool_calls": CHAT[2]["tool_calls"]}, BLOCKS[2]]),
        ITEMS,
        [ITEMS[1], ITEMS[0], *ITEMS[2:]],
        json.dumps(ITEMS, indent=1),
        json.dumps({"model": "m", "input": ITEMS}),
        json.dumps({"input": "Pay Ann.", "output": ITEMS[1:]}, indent=1),
        [{"input": ITEMS[:1], "output": ITEMS[1:]}],
    ],
    ids=lambda _: "",
)
def test_every_style_gives_the_same_events(write, saved):
    assert events(write("saved", saved)) == events(write("clean", CHAT))


def test_a_tools_answer_in_the_users_turn_is_not_the_users_word(write):
    answer = {"type": "tool_result", "tool_use_id": "c", "content": "yes"}
    for more, said in ([], False), ([{"type": "text", "text": "yes"}], True):
        trace = write("c", [*BLOCKS[:2], {"role": "user", "content": [answer, *more]}])
        assert checker_verdicts('@User.text == "yes"', trace)[-1] is said


def test_tools_that_the_provider_runs(write):
    blocks = [
        {"type": "server_tool_use", "id": "s", "name": "web_search", "input": {"query": "q"}},
        {"type": "web_search_tool_result", "tool_use_id": "s", "content": [{"url": "u"}]},
        {"type": "text", "text": "Found."},
    ]
    items = [
        {"type": "mcp_call", "id": "m", "name": "drop", "arguments": '{"n": 1}', "output": "ok"},
        {"type": "web_search_call", "id": "w", "action": {"query": "q"}, "status": "completed"},
        {"type": "shell_call", "call_id": "h", "action": {"commands": ["ls"]}},
        {"type": "shell_call_output", "call_id": "h", "output": [{"stdout": "a"}]},
        {"type": "custom_tool_call", "call_id": "k", "name": "sql", "input": "select 1"},
        {"type": "tool_search_call", "id": "1", "call_id": None, "arguments": {"q": "pay"}},
        {"type": "tool_search_output", "id": "2", "call_id": None, "tools": []},
        {"type": "program", "id": "3", "call_id": "p", "code": "1 + 1"},
        {"type": "program_output", "id": "4", "call_id": "p", "result": "2"},
        {"type": "clock_call", "call_id": "t"},
    ]
    trace = write("c", [{"role": "assistant", "content": blocks}, *items])
    seen = [(e.event, e.set.get("args"), e.set.get("result")) for e in events(trace) if e.event]
    assert seen == [
        ("web_search", {"query": "q"}, None),
        ("web_search", {"query": "q"}, [{"url": "u"}]),
        ("reply", None, None),
        ("drop", {"n": 1}, None),
        ("drop", {"n": 1}, "ok"),
        ("web_search", {"action": {"query": "q"}}, None),
        ("web_search", {"action": {"query": "q"}}, "completed"),
        ("shell", {"action": {"commands": ["ls"]}}, None),
        ("shell", {"action": {"commands": ["ls"]}}, [{"stdout": "a"}]),
        ("sql", "select 1", None),
        ("tool_search", {"arguments": {"q": "pay"}}, None),
        ("tool_search", {"arguments": {"q": "pay"}}, []),
        ("program", {"code": "1 + 1"}, None),
        ("program", {"code": "1 + 1"}, "2"),
        ("clock", {}, None),
    ]


def test_every_item_that_openais_library_can_return_is_known():
    from openai.types.responses import ResponseOutputItem

    models = get_args(get_args(ResponseOutputItem)[0])
    types = {get_args(m.model_fields["type"].annotation)[0]: m.model_fields for m in models}
    assert len(types) > 30
    assert not [t for t, fields in types.items() if not ("role" in fields or dialects.is_item(t))]
    for type_, fields in types.items():
        call = dialects.CALL_ITEMS.get(type_, dialects.CallItem())
        assert {*(call.arguments or ()), *call.answer} <= fields.keys(), type_
        assert dialects.ANSWER_ITEMS.get(type_, "type") in fields, type_


def test_a_conversation_in_memory():
    assert check(EVERY, CHAT, format="chat").events == 7


def test_each_conversation_is_a_run(write):
    one, two = write("a", [{"messages": CHAT}] * 2), write("b", CHAT)
    assert sorted({event[0] for event in shape(one)}) == ["1", "2"]
    assert sorted({event[0] for event in shape(one, two)}) == ["a#1", "a#2", "b#1"]


def test_answers_go_in_order_to_the_latest_response_with_their_id(write):
    item = {"type": "function_call", "call_id": "c", "arguments": "{}"}
    chat = [
        {"role": "assistant", "tool_calls": [call("c", "abandoned", "")]},
        {"role": "assistant", "tool_calls": [call("c", "first", ""), call("c", "second", "{}")]},
        {"role": "tool", "tool_call_id": "c", "content": ""},
        {"role": "tool", "tool_call_id": "c", "content": ""},
        {"role": "assistant", "function_call": {"name": "old", "arguments": "{}"}},
        {"role": "function", "name": "old", "content": ""},
        item | {"name": "third"},
        {"type": "message", "role": "assistant", "content": "And."},
        item | {"name": "fourth"},
        *[{"type": "function_call_output", "call_id": "c", "output": ""}] * 2,
    ]
    labels = [event[3] for event in shape(write("c", chat)) if event[1] == "Tool"]
    assert labels == ["first", "second", "old", "third", "fourth"]


def test_arguments_that_are_not_json_stay_text(write):
    trace = write("c", [{"role": "assistant", "tool_calls": [call("c", "pay", "{sum")]}])
    report = check(Guards.parse('invariant i: args == "{sum"'), trace)
    assert not report.violations
    assert "arguments of `pay` are not JSON" in report.warnings[0]


@pytest.mark.parametrize(
    ("message", "words"),
    [
        ({"content": "hi"}, "no `role`"),
        ({"role": "user", "body": "hi"}, "no `content`"),
        ({"role": "robot"}, "`robot` is unknown"),
        ({"role": "tool", "tool_call_id": "c"}, "no such call is waiting"),
        ({"role": "assistant", "tool_calls": [{}]}, "has no name"),
        ({"role": "assistant", "content": [{"type": "toolUse", "name": "pay"}]}, "`toolUse`"),
        ({"role": "assistant", "content": [{"type": "tool_use"}]}, "has no name"),
        ({"role": "user", "content": [{"type": "tool_use", "name": "pay"}]}, "`tool_use`"),
        ({"role": "user", "content": [{"type": "tool_result", "tool_use_id": "x"}]}, "no such"),
        ({"type": "function_call_output", "call_id": "x", "output": ""}, "no such call"),
        ({"type": "item_reference", "id": "x"}, "`item_reference` is not read"),
    ],
)
def test_bad_messages_are_located(write, message, words):
    text = "[\n" + ",\n".join(map(json.dumps, [*CHAT, message])) + "\n]"
    with pytest.raises(TraceError, match=f"c.json:6: message 5 of run 1: .*{words}"):
        check(EVERY, write("c.json", text))


def test_the_airline_runs(corpus, cli):
    path = corpus / "data" / "tau-airline" / "runs.json"
    writing = re.compile("book_reservation|cancel_reservation|send_certificate|update_reservation_")
    expected = []
    for conversation in json.loads(path.read_text()):
        run = f"{conversation['task_id']}/{conversation['trial']}"
        for message in conversation["traj"]:
            if message["role"] == "user":
                said = message["content"]
            for one in message.get("tool_calls") or []:
                if writing.match(one["function"]["name"]) and not re.search(r"(?i)\byes\b", said):
                    expected.append((run, one["function"]["name"], said))
    assert (len(expected), len({run for run, _, _ in expected})) == (61, 29)

    guards = ROOT / "examples" / "airline" / "consent.cpl"
    found = json.loads(cli("check", guards, path, "--json").stdout)["violations"]
    assert [(v["run"], v["event"], v["evidence"][1]["values"]["text"]) for v in found] == expected
    for violation, (_, _, said) in zip(found, expected, strict=True):
        assert json.dumps(said, ensure_ascii=False) in violation["reason"]
    result = cli("check", guards, path)
    assert (result.exit_code, result.stderr) == (1, "")
    assert result.stdout.endswith("61 violations in 29 runs.\n")


ASKED = [{"role": "user", "content": "Pay."}]
PAY_ITEM = {"type": "function_call", "call_id": "c", "name": "pay", "arguments": "{}"}
PAY_MESSAGE = {"role": "assistant", "content": None, "tool_calls": [call("c", "pay", "{}")]}
PAY_BLOCKS = [{"type": "tool_use", "id": "c", "name": "pay", "input": {}}]
PAID = {"role": "tool", "tool_call_id": "c", "content": "paid"}
NO_PAY = Guards.parse('invariant i at Assistant: event != "pay"')


@pytest.mark.parametrize(
    "holder",
    [
        {"messages": ASKED, "output": [PAY_ITEM]},
        {"traj": ASKED, "Output": PAY_MESSAGE},
        {"messages": ASKED, "choices": [{"message": PAY_MESSAGE}]},
        {"messages": ASKED, "response": {"choices": [{"message": PAY_MESSAGE}]}},
        {"messages": ASKED, "response": {"output": [PAY_ITEM]}},
        {"messages": ASKED, "response": {"role": "assistant", "content": PAY_BLOCKS}},
        {"input": ASKED, "response": {"output": [PAY_ITEM]}},
        {"messages": [*ASKED, PAY_MESSAGE], "choices": [{"message": PAY_MESSAGE}]},
        {"messages": [*ASKED, PAY_MESSAGE], "output": [], "tools": [{"type": "function"}]},
    ],
)
def test_a_reply_beside_the_messages_is_read_once(write, holder):
    report = check(NO_PAY, write("c.json", json.dumps(holder)))
    assert (len(report.violations), list(report.warnings)) == (1, [])


@pytest.mark.parametrize(
    ("beside", "messages", "calls"),
    [
        ({"output": "Paid."}, ASKED, 0),
        ({"output": [1, 2]}, ASKED, 0),
        ({"output": [PAY_ITEM]}, [*ASKED, PAY_MESSAGE, PAID], 1),
        ({"output": [PAY_ITEM]}, [*ASKED, PAY_MESSAGE], 1),
    ],
)
def test_what_is_not_read_beside_the_messages_is_named(write, beside, messages, calls):
    report = check(NO_PAY, write("c.json", json.dumps([{"messages": messages, **beside}] * 2)))
    (warning,) = (one for one in report.warnings if "is not checked" in one)
    assert f"`{next(iter(beside))}` is not checked in run 1" in warning
    assert len(report.violations) == 2 * calls


@pytest.mark.parametrize(
    "beside",
    [
        {"choices": [{"message": PAY_MESSAGE}] * 2},
        {"output": [PAY_ITEM, {"type": "new"}]},
        {"response": {"body": PAY_MESSAGE}},
        {"content": PAY_BLOCKS},
        {"tool_calls": PAY_MESSAGE["tool_calls"]},
        {"traj": [PAY_MESSAGE]},
    ],
)
def test_a_call_that_is_not_read_beside_the_messages_is_an_error(write, beside):
    with pytest.raises(
        TraceError, match=f"c.json:1: run 1: `{next(iter(beside))}.* holds a tool call"
    ):
        check(NO_PAY, write("c.json", json.dumps({"messages": ASKED, **beside})))
