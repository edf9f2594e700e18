"""Stored steps take a conversation through the events that it had."""

import itertools
import random
import sys
from decimal import Decimal

import pytest

from hitherto import GuardError, Guards, StampError
from hitherto.guards import wire
from hitherto.guards.conversation import steps
from hitherto.guards.conversation.conversation import Conversation
from hitherto.guards.conversation.steps import Answered, Called, Numbered, Received, Said
from hitherto.guards.state import CELLS
from tests.guards.conversation.scripts import TYPED, play, start

DIGITS = "0.10000000000000000001"


@pytest.mark.parametrize(
    ("step", "text"),
    [
        (Said(1.5, {"n": 1}, True, "hi", "m"), '["said",1.5,{"n":1},true,"hi","m"]'),
        (Said(None, None, False, "\ud800"), '["said",null,null,false,"\ud800",""]'),
        (Called(1.0, None, 2, "a", [Decimal(DIGITS)]), f'["called",1.0,null,2,"a",[{DIGITS}]]'),
        (Answered(1.0, None, 2, "ok", True, (3,)), '["answered",1.0,null,2,"ok",true,[3]]'),
        (Received(1.0, None, ("s",)), '["received",1.0,null,["s"]]'),
    ],
    ids=lambda one: type(one).__name__,
)
def test_the_stored_form(step, text):
    assert (steps.dump(step), steps.load(text)) == (text, step)


@pytest.mark.parametrize("text", ["[", '["shouted",1,null]', '["called",1,null]'])
def test_a_damaged_step_is_refused(text):
    with pytest.raises(StampError, match=r"^a stored step of the conversation is damaged$"):
        steps.load(text)


def test_a_replay_has_each_events_time_and_context_and_leaves_the_present_ones():
    talk = start(context={"n": 1})
    taken = [
        *(Said(1, {"n": 2}, True, "hi"), Said(2, {"n": 2}, False, "so")),
        *(Called(3, {"n": 3}, number, tool, {"n": 4}) for number, tool in enumerate("abc")),
        *(Answered(4, {"n": 3}, 1, "no", True, (5,)), Answered(4, {"n": 3}, 0, "ok", False)),
        *(Answered(5, {"n": 3}, 1, "again", False), Answered(5, {"n": 3}, 9, "stray", False)),
    ]
    steps.replay(talk, taken)
    script = "context 2, at 1, user hi, at 2, reply so, context 3, at 3, call a 4, call b 4, "
    script += "call c 4, at 4, fail b no 5, answer a ok"
    assert talk.saved_monitors() == play(start(), script).saved_monitors()
    assert (talk.time, talk.context, talk.waiting) == (None, {"n": 1}, [])


@pytest.mark.parametrize(
    ("args", "result", "stops", "script"),
    [({"n": "many"}, "ok", True, ""), ({}, 7, True, "call a"), ({}, None, False, "call a")],
)
def test_a_value_outside_its_type_stops_a_replay_unless_it_was_lost_or_it_observes(
    args, result, stops, script
):
    taken = [Called(None, None, 1, "a", args), Answered(None, None, 1, result, False)]
    for mode in ("enforce", "observe"):
        talk = start(TYPED, mode=mode)
        if stops and mode == "enforce":
            with pytest.raises(GuardError):
                steps.replay(talk, taken)
        else:
            steps.replay(talk, taken)
            assert talk.waiting == []
        assert talk.saved_monitors() == play(start(TYPED), script).saved_monitors()


CALLS = [Called(n, {"n": n}, n, "a", {}) for n in (1, 2, 3)]
STORED = [*map(steps.dump, [Said(0, None, True, "hi"), *CALLS, Answered(4, None, 2, "ok", False)])]


def test_calls_that_are_put_among_others_get_new_numbers_and_keep_their_answers():
    found = list(steps.renumbered(STORED, itertools.count(10)))
    assert [step.number for step in found] == [10, 11, 12, 11]
    assert found[0] == Called(1, {"n": 1}, 10, "a", {})


@pytest.mark.parametrize("failed", [False, True])
def test_calls_whose_answers_were_lost_end_with_the_innermost(failed):
    stored = [*STORED, steps.dump(Answered(4, None, 9, "stray", False))]
    lost = [Answered(float(n), {"n": n}, n, None, failed) for n in (3, 1)]
    assert steps.ended(stored, failed) == (*stored, *map(steps.dump, lost))


AUDITED = Guards.parse("""
keep events at Assistant += 1
invariant safe at Assistant: event == "pay" -> @Auditor.note != "no" and context.n == 1
guard g at Auditor: @Assistant.events > 0 and @Tool(historically failed and not prev true)
""")


def test_a_stored_stamp_is_received_again_with_the_context_of_its_time():
    lines = []
    note = random.Random(0).randbytes(70_000).hex()  # more than a header may hold
    stamp = AUDITED.monitor("Auditor", run="r").send({"note": note})
    text = wire.encode(AUDITED._compiled.plan, stamp, None, sys.maxsize)
    talk = start(AUDITED, run="r", record=lines.append)
    steps.replay(talk, [Received(None, {"n": 1}, (text,))] * 2)
    assert lines == [
        {"run": "r", "lifeline": "Assistant", "recv": "Auditor#1", "send": "Assistant#1"}
        | {"set": {"context": {"n": 1}}},
        {"run": "r", "lifeline": "Assistant", "recv": "Auditor#1", "send": "Assistant#2"},
    ]
    talk.context = {"n": 1}
    talk.call("pay")


@pytest.mark.parametrize(("before", "floor"), [(0, 1), (0, 50), (1, 50), (2, 2), (2, 50)])
def test_events_are_numbered_from_above_a_floor_and_mean_what_they_did(before, floor):
    numbered = play(start(AUDITED, run="r"), "call b, " * before)
    steps.take(numbered, Numbered(0, None, floor), {})
    play(numbered := numbered.copy(), "call a, fail a no")
    stamps = [numbered.stamp(name) for name in ("Assistant", "Tool")]
    assert [stamp.index for stamp in stamps] == [floor + 2, floor + 1]
    auditor = AUDITED.monitor("Auditor", run="r")
    auditor.receive(stamps[0])
    assert auditor.holds("g")
    numbered.receive([auditor.send()])  # which knows those numbers
    counts = sorted(record[0] for record in stamps[0]._known)
    assert counts == [0, floor + 1, floor + 2]


def test_a_floor_does_not_renumber_what_a_first_event_kept():
    guards = Guards.parse("keep t[tool] at Assistant = 1\ninvariant i at Assistant: len(t) < 9")
    talk = play(start(guards, run="r"), "call a")
    steps.take(talk, Numbered(0, None, 50), {})
    [table] = play(talk, "call b").state("Assistant")[CELLS]
    assert sorted(table.values()) == [("a", 1, 1), ("b", 1, 51)]


def test_what_others_know_of_events_that_were_undone_is_no_news():
    own = start(AUDITED, run="r", context={"n": 1})
    talk = Conversation(own.policy, own.hooks, run="r", identity="one")
    talk.context = {"n": 1}
    undone = play(AUDITED.resume(talk.save()).copy(), "call a, fail a no")
    auditor = AUDITED.monitor("Auditor", run="r")
    auditor.receive(undone.stamp("Assistant"))
    stamp = auditor.send({"note": "yes"})
    with pytest.raises(StampError, match="has had only 0"):
        talk.receive([stamp])
    talk.receive([talk.news_in(stamp)])
    talk.call("pay")
    with pytest.raises(StampError):  # it is no word on another conversation's events
        own.receive([own.news_in(stamp)])
