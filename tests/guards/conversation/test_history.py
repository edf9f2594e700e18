"""A framework's messages count as the events that really happened, or as each way they may have."""

import itertools

import pytest

from hitherto import GuardError, StampError
from hitherto.guards.conversation import history, steps
from hitherto.guards.conversation.histories import IN_DOUBT
from hitherto.guards.conversation.messages import (
    DENIED,
    Account,
    Answer,
    Call,
    Doubt,
    Prompt,
    Response,
    Served,
)
from tests.guards.conversation.scripts import ONCE, TYPED, having, pasts


def call(tool, *numbers, id_=None):
    return Call(id_ or tool, tool, dict(zip("nm", numbers, strict=False)))


def says(*parts, **fields):
    return Response(parts, **fields)


def made(tool, *numbers, **answer):
    return [says(call(tool, *numbers)), Answer(tool, **{"result": "ok", **answer})]


def called(tool, *numbers, time=None, context=None, number=1):
    return steps.dump(steps.Called(time, context, number, tool, call(tool, *numbers).args))


def inner(tool, time=None):
    return called(tool, time=time), steps.dump(steps.Answered(time, None, 1, "in", False))


def check(messages, *scripts, undone=(), unknown=(), before="", **options):
    talk = having(before, **options)
    history.read(talk, messages, "Assistant", undone, unknown)
    expected = having(*(f"{before}, {script}" for script in scripts), **options)
    assert pasts(talk) == pasts(expected)
    assert [one.talk.waiting for one in talk.twins()] == [[]] * len(scripts)
    return talk


@pytest.mark.parametrize(
    ("messages", "script"),
    [
        (
            [
                Prompt("hi"),
                says("so", call("a", 1), "and", call("b", 2), "there"),
                *(Answer("b", "no", failed=True), Prompt("well"), Answer("a", "yes", json=3)),
            ],
            "user hi, reply so, call a 1, reply and, call b 2, reply there, "
            "fail b no, user well, answer a yes 3",
        ),
        ([Answer("a", "ok"), says(call("a")), Answer("b", "ok")], "call a"),
        ([says(call("a")), says("so"), Answer("a", "ok")], "call a, reply so"),
        (
            [
                says(
                    *(Served(call("a")), Served(call("bad", 1)), Served(Answer("bad", "ok"))),
                    *(Served(Answer("other", "ok")), call("b")),
                )
            ],
            "call a, call bad 1, answer bad ok, call b",
        ),
        (
            [Prompt("hi"), says("so", agent="Other"), Prompt("bye")],
            "to Other, user hi, reply so, to Assistant, user bye",
        ),
        (
            [says("so", agent="Other"), says("there")],
            "to Other, reply so, reply there, to Assistant",
        ),
    ],
)
def test_events_keep_the_order_of_their_messages(messages, script):
    check(messages, script)


@pytest.mark.parametrize(
    ("messages", "script"),
    [
        (made("bad", 1), "call bad 1, answer bad ok"),
        (made("a", withheld=True), ""),
        (made("a", 1, edited=call("b", 2)), "call b 2, answer b ok"),
        ([says(call("bad"), call("tip", 1), call("tip", 9))], "call tip 1"),
        (made("bad", failed=True), ""),
        (made("a", failed=True), "call a, fail a ok"),
        (made("bad", failed=True, account=Account()), "call bad, fail bad ok"),
        (made("bad", result=f"Error: {DENIED} It is barred."), ""),
        (made("a", account=Account(stands=False, inner=inner("b"))), "call b, answer b in"),
        (made("a", account=Account(inner=inner("b"))), "call a, call b, answer b in, answer a ok"),
        (made("a", 1, account=Account(call=called("b", 2))), "call b 2, answer b ok"),
        (made("a", json=1, account=Account(json="2")), "call a, answer a ok 2"),
    ],
)
def test_a_call_counts_as_its_answer_shows_or_else_if_the_guards_allow_it(messages, script):
    check(messages, script)


@pytest.mark.parametrize(("lead", "counts"), [(200, False), (201, True)])
def test_a_result_that_only_quotes_a_denial_is_no_denial(lead, counts):
    text = DENIED.rjust(lead, ".")
    history.read(talk := having(""), made("bad", result=text), "Assistant")
    assert bool(talk.lifelines) == counts


@pytest.mark.parametrize(
    ("context", "script"),
    [({"n": 2}, "context 2, call a, context 1, answer a ok"), (None, "call a, answer a ok")],
)
def test_a_call_has_the_context_that_it_was_judged_in(context, script):
    check(made("a", account=Account(call=called("a", context=context))), script, before="context 1")


def test_an_account_whose_call_is_no_call_is_damage():
    with pytest.raises(StampError, match=r"^a stored step of the conversation is damaged$"):
        check(made("a", account=Account(call=inner("a")[1])))


@pytest.mark.parametrize(
    ("messages", "script"),
    [
        (
            [Prompt("hi", time=2), says("so", time=3), says("there"), Prompt("bye")],
            "at 2, user hi, at 3, reply so, reply there, user bye",
        ),
        (made("a", time=5), "at 5, call a, answer a ok"),
        (made("a", began=3, time=5), "at 3, call a, at 5, answer a ok"),
        (
            made("a", time=5, account=Account(call=called("a", time=2), inner=inner("b", 3))),
            "at 2, call a, at 3, call b, answer b in, at 5, answer a ok",
        ),
        (
            [says(call("a"), call("b"), "so", time=2), Answer("a", "ok", time=5)],
            "at 5, call a, at 2, call b, reply so, at 5, answer a ok",
        ),
        (
            [says(Served(call("a")), Served(Answer("a", "ok", time=3)), "so", time=2)],
            "at 2, call a, at 3, answer a ok, at 2, reply so",
        ),
        (made("a"), "call a, answer a ok"),
    ],
)
def test_each_event_has_its_own_time_or_that_of_the_exchange_before(messages, script):
    check(messages, script, before="at 1")


def test_when_observing_a_call_that_would_be_denied_counts():
    check(made("bad", failed=True), "call bad, fail bad ok", mode="observe")
    check(made("bad", doubt=Doubt.IF_ALLOWED), "", "call bad, answer bad ok", mode="observe")


UNFIT = [
    (made("a", "many"), ""),
    ([says(Served(call("a", "many")))], ""),
    (made("a", "many", time=1, doubt=Doubt.WHEN), ""),
    (made("a", result=7), "call a"),
    (made("a", result=None), "call a"),
    (made("a", result=7, failed=True), "call a"),
]


@pytest.mark.parametrize(("messages", "script"), UNFIT)
def test_a_value_outside_its_type_stops_the_reading_unless_it_only_observes(messages, script):
    with pytest.raises(GuardError):
        check(messages, guards=TYPED)
    check(messages, script, guards=TYPED, mode="observe")


@pytest.mark.parametrize("mode", ["enforce", "observe"])
@pytest.mark.parametrize(
    ("messages", "script"),
    [
        (made("a", result=None, failed=True), "call a"),
        (made("a", result=None, doubt=Doubt.WHEN), "call a"),
        (made("a", "many", failed=True), ""),
        (made("a", "many", doubt=Doubt.WHETHER), ""),
    ],
)
def test_a_lost_result_or_a_call_that_cannot_have_run_stops_nothing(messages, script, mode):
    check(messages, script, guards=TYPED, mode=mode)


@pytest.mark.parametrize(
    ("messages", "scripts"),
    [
        (made("bad", 1, doubt=Doubt.WHETHER), ["", "call bad 1, answer bad ok"]),
        (made("a", failed=True, doubt=Doubt.WHETHER), ["", "call a, fail a ok"]),
        (made("tip", 9, doubt=Doubt.IF_ALLOWED), [""]),
        (
            made("tip", 1, result=None, doubt=Doubt.IF_ALLOWED),
            ["", "call tip 1, fail tip null", "call tip 1, answer tip null"],
        ),
        (
            made("a", result=None, began=2, time=3, doubt=Doubt.WHEN),
            ["at 2, call a, answer a null", "at 3, call a, answer a null"],
        ),
        (
            [says(call("a"), "so", time=2), Answer("a", "ok", time=3, doubt=Doubt.WHEN)],
            ["at 2, call a, answer a ok, reply so", "at 3, call a, answer a ok, at 2, reply so"],
        ),
        (
            made(
                "a",
                began=2,
                time=2,
                doubt=Doubt.WHEN,
                account=Account(inner=(called("b", time=2),)),
            ),
            ["at 2, call a, call b, answer a ok"],
        ),
        (
            made("a", result=None, doubt=Doubt.HOW, account=Account(inner=(called("b"),))),
            [
                f"call a, call b, {inside}, {outside} a null"
                for outside in ("fail", "answer")
                for inside in ("", "fail b null", "answer b null")
            ],
        ),
        (made("a", doubt=Doubt.HOW), ["call a, answer a ok"]),
    ],
)
def test_a_call_in_doubt_gives_a_history_for_each_way(messages, scripts):
    check(messages, *scripts)


def wrote(tool, transaction):
    account = Account(inner=inner("write"), pending=transaction, reads=inner("read"))
    return made(tool, account=account)


def stood(tool):
    return f"call {tool}, call write, answer write in, answer {tool} ok"


READ = "call read, answer read in"


@pytest.mark.parametrize(
    ("undone", "unknown", "ways"),
    [
        ("", "", ["xyz"]),
        ("x", "", ["yz"]),
        ("x", "xw", ["yz"]),
        ("", "x", ["xyz", "yz"]),
        ("z", "xy", ["xy", "x", "y", ""]),
        ("y", "xz", ["xz", "x", "z", ""]),
        ("", "xyz", ["xyz", "xy", "xz", "yz", "x", "y", "z", ""]),
    ],
)
def test_the_writes_of_a_transaction_go_together_and_its_reads_stay(undone, unknown, ways):
    calls = list(zip("abcd", "xyxz", strict=True))
    messages = [message for one in calls for message in (*wrote(*one), Prompt("more"))]
    scripts = [
        ", ".join(f"{stood(tool) if name in way else READ}, user more" for tool, name in calls)
        for way in ways
    ]
    check(messages, *scripts, undone={*undone}, unknown=[*unknown])


@pytest.mark.parametrize("others", range(4))
def test_a_transaction_in_doubt_changes_nobodys_turn_and_is_told_once(others):
    messages = [says(agent="Other"), *wrote("a", "x"), *[says("so", agent="Other")] * others]
    messages += [says("end", agent="Assistant"), *wrote("c", "y")]
    after = "reply so, " * others
    after += f"to Assistant, reply end, {READ}"
    scripts = [f"to Other, {first}, {after}" for first in (stood("a"), READ)]
    lines, expected = [], []
    history.read(talk := having("", record=lines.append), messages, "Assistant", ["y"], ["x"])
    having(scripts[0], record=expected.append)
    assert (pasts(talk), lines) == (pasts(having(*scripts)), expected)


@pytest.mark.parametrize("agent", [None, "Assistant"])
def test_the_work_does_not_double_with_each_transaction_in_doubt(agent):
    names, talk = [f"t{n}" for n in range(30)], having("", guards=ONCE)
    exchanges = [(says(call("mail"), agent=agent), wrote("mail", name)[1]) for name in names]
    history.read(talk, [*itertools.chain(*exchanges)], "Assistant", unknown=names)
    assert talk.try_call("mail", {}).reason.startswith(IN_DOUBT)


def test_the_answer_of_an_undone_call_keeps_its_place():
    account = Account(slot=1, pending="x")
    messages = [says(call("a", 1), call("a", 2)), Answer("a", "no", account=account)]
    check([*messages, Answer("a", "ok")], "call a 1, answer a ok", undone=["x"])


@pytest.mark.parametrize(
    ("calls", "answers", "expected"),
    [
        ("a", "a", [0]),
        ("a", "b", [None]),
        ("a", "b a", [None, 0]),
        ("a b", "b", [1]),
        ("a b a", "a a b a", [0, 2, 1, None]),
        ("a a a", "a a0 a", [1, 0, 2]),
        ("a a a", "a2 a", [2, 0]),
        ("a a", "a1 a1", [1, 0]),
        ("a b", "a1 b7", [0, 1]),
    ],
)
def test_answers_go_to_their_ids_calls_in_order_unless_they_know_their_own(
    calls, answers, expected
):
    messages = [
        Answer(word[0], "ok", account=Account(slot=int(word[1])) if word[1:] else None)
        for word in answers.split()
    ]
    found = history.paired([call(id_) for id_ in calls.split()], [Prompt("hi"), *messages])
    assert found == {place: slot for place, slot in enumerate(expected, 1) if slot is not None}
