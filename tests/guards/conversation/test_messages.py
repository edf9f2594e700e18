"""What a message holds, and which call an answer is for (V17 to V20)."""

import pytest

from hitherto.guards.conversation.contents import result_of, written_by_a_person
from hitherto.guards.conversation.events import EventMapper, UnmatchedAnswer
from hitherto.guards.conversation.messages import (
    Answer,
    Call,
    CallBlock,
    Prompt,
    Response,
    parse_arguments,
    parts_of,
)
from tests.guards.conversation.scripts import play, start


@pytest.mark.parametrize(
    ("text", "left"),
    [
        ("a [b] c", "a  c"),
        ("a [b] yes [c] d", "a  d"),
        ("a [b ] yes] d", "a  d"),
        ("a [yes", "a"),
        ("[b]\n", None),
        ("\n <task-notification> yes", None),
    ],
)
def test_nothing_in_a_reminder_or_a_notification_is_a_persons(text, left):
    text = text.replace("[", "<system-reminder>").replace("]", "</system-reminder>")
    assert written_by_a_person(text) == left


@pytest.mark.parametrize(
    "text",
    [
        "<system-reminder><ide_selection></system-reminder> no",
        "<ide_selection><system-reminder></ide_selection><ide_selection></ide_selection> no",
    ],
)
def test_a_mark_that_an_insert_quotes_opens_nothing(text):
    assert written_by_a_person(text) == "no"


TEXT = {"type": "text", "text": "a"}


@pytest.mark.parametrize(
    "part",
    [
        *({"type": kind, "text": "a"} for kind in ("input_text", "output_text", "text-plain")),
        {"type": "resource", "resource": {"text": "a"}},
        {"type": "document", "source": {"type": "text", "data": "a"}},
        {"type": "document", "source": {"content": "a"}},
        {"type": "document", "source": {"content": [TEXT]}},
        {"type": "search_result", "content": [TEXT]},
    ],
)
def test_a_result_has_all_the_text_that_the_model_gets(part):
    assert result_of([TEXT, {"type": "image"}, part]) == "a\na"


@pytest.mark.parametrize("content", [[TEXT, {"id": 1}], [TEXT, 7], [{"type": "image"}], TEXT])
def test_data_is_a_result_as_it_is(content):
    assert result_of(content) == content


A, B, C = (Call(name, "tool", {}) for name in "abc")


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (["x", "y", CallBlock("a"), "z", "w"], ["x\ny", A, "z\nw", B, C]),
        ([CallBlock("a"), "x", CallBlock("b"), "y", CallBlock("c"), "z"], [A, "x", B, "y", C, "z"]),
        ([CallBlock("b"), "x", CallBlock("a"), "y"], [A, B, "x\ny", C]),
        (["", CallBlock("other")], [A, B, C]),
    ],
)
def test_calls_stand_where_their_blocks_do_in_the_order_that_they_run(content, expected):
    assert parts_of(content, [A, B, C]) == expected


@pytest.mark.parametrize("text", ["", " \n", "null", "{}"])
def test_no_arguments_are_an_empty_object(text):
    assert parse_arguments(text) == {}


def test_an_answer_is_for_the_first_open_call_of_the_latest_response_that_has_its_id():
    talk = start()
    for tools, continues in [("a", {}), ("b", {}), ("c", {}), (["bad", "d"], {"continues": True})]:
        talk.read(Response([Call("1", tool, {}) for tool in tools]), **continues)
    talk.read(Response(["so"]))
    assert [call.id for call in talk.waiting] == ["1"] * 5
    for _ in range(5):
        talk.read(Answer("1", "ok"))
    script = "call a, call b, call c, call bad, call d, reply so, "
    script += ", ".join(f"answer {tool} ok" for tool in ("c", "bad", "d", "b", "a"))
    assert talk.save() == play(start(), script).save()
    with pytest.raises(UnmatchedAnswer, match="1"):
        talk.read(Answer("1", "ok"))


class Arrows(EventMapper):
    def __init__(self):
        super().__init__("Assistant", "Tool")
        self.drawn = []

    def _send(self, lifeline, to, label, values, received=None):
        self.drawn.append(f"{lifeline} -{label}-> {to}" + " failed" * values.get("failed", False))

    def _send_call(self, tool, values, happened):
        self._send(self.speaker, "Tool", f"{tool}{'' if happened else '?'}", values)

    def _receive(self, lifeline, received, values):
        pass


def test_each_message_is_addressed_and_an_answer_goes_to_its_caller():
    chart = Arrows()
    call = chart.try_call("pay", {})
    for message in (Prompt("hi", "Clerk"), Response(["so"])):
        chart.read(message)
    chart.answer(call, "ok")
    assert chart.drawn == [
        *("Assistant -pay?-> Tool", "User -user-> Clerk"),
        *("Clerk -reply-> User", "Tool -pay-> Assistant"),
    ]
