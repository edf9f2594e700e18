"""The calls of one response are judged in its order, whichever is asked about first (V22)."""

import itertools

import pytest

from hitherto.guards.conversation.history import CallBatch
from hitherto.guards.conversation.messages import Account, Answer
from tests.guards.conversation.scripts import having, pasts
from tests.guards.conversation.test_history import call, called, inner, says


def batch_of(*parts, **fields):
    return CallBatch(having(""), says(*parts, **fields))


def answer(result="ok", **fields):
    return Answer(None, result, **fields)


def denial(verdict):
    return verdict.denied and verdict.denied.name


@pytest.mark.parametrize("order", list(itertools.permutations(range(4)))[::3])
def test_a_call_follows_the_texts_and_the_allowed_calls_before_it(order):
    calls = [call("mail"), call("mail"), call("tip", 1), call("tip", 9)]
    batch = batch_of("so", *calls[:2], "and", *calls[2:], "there", time=2)
    first = "at 2, reply so, at null, call mail"
    expected = [
        (None, "at 2, reply so"),
        ("one", first),
        (None, f"{first}, at 2, reply and"),
        ("small", f"{first}, at 2, reply and, at null, call tip 1"),
    ]
    for slot in order:
        verdict, (name, script) = batch.judge(slot, calls[slot]), expected[slot]
        assert (denial(verdict), pasts(verdict.before)) == (name, pasts(having(script)))
    assert batch.asked == calls


def test_a_text_has_the_responses_time_and_a_call_the_present():
    before = batch_of("so", call("a"), time=2).judge(0, call("a")).before
    assert (before.time, pasts(before)) == (None, pasts(having("at 2, reply so")))


def test_later_calls_follow_what_became_of_an_earlier_one():
    batch = batch_of(call("a"), call("sign"), call("pay"))
    found = [denial(batch.judge(2, call("pay")))]
    for change in (
        lambda: batch.answered(1, answer(withheld=True)),
        lambda: batch.judge(1, call("sign")),  # it is tried again
        lambda: batch.judge(1, call("b")),  # a person has edited it
        lambda: batch.answered(0, answer(account=Account(inner=inner("sign")))),
    ):
        change()
        found.append(denial(batch.judge(2, call("pay"))))
    assert found == [None, "signed", None, "signed", None]
    assert batch.asked[1] == call("sign")


@pytest.mark.parametrize(
    ("follows", "name", "answers"),
    [
        (None, "cheap", "answer a ok, answer b dear"),
        ([1], "cheap", "answer b dear"),
        ([0], None, "answer a ok"),
        ([], None, ""),
    ],
)
def test_a_call_must_also_hold_given_the_answers_that_it_follows(follows, name, answers):
    batch = batch_of(call("a"), call("b"), call("c"), call("d"), call("buy"))
    for slot, given in enumerate([answer(), answer("dear"), answer(withheld=True)]):
        batch.answered(slot, given)
    verdict = batch.judge(4, call("buy"), follows)
    script = f"call a, call b, call d, {answers}"
    assert (denial(verdict), pasts(verdict.before)) == (name, pasts(having(script)))


def test_an_answer_does_not_allow_what_the_transcript_would_show_denied():
    batch = CallBatch(having("call a, answer a dear"), says(call("b"), call("buy")))
    batch.answered(0, answer())
    assert denial(batch.judge(1, call("buy"))) == "cheap"


def test_a_call_is_not_denied_for_one_that_ran_before_it():
    batch = batch_of(call("mail"), call("a"))
    batch.answered(0, answer())
    assert batch.judge(1, call("a")).denied is None


MAILED = Account(inner=inner("mail"))


@pytest.mark.parametrize(
    ("later", "given", "name"),
    [
        (call("mail"), answer(), "one"),
        (call("mail"), None, None),
        (call("mail"), answer(failed=True), None),
        (call("mail"), answer(withheld=True), None),
        (call("mail"), answer(edited=call("b")), None),
        (call("b"), answer(edited=call("mail")), "one"),
        (call("mail"), answer(account=Account()), "one"),
        (call("mail"), answer(account=Account(stands=False)), None),
        (call("mail"), answer(account=Account(stands=False, call=called("mail"))), None),
        (call("mail"), answer(account=Account(call=called("b"))), None),
        (call("b"), answer(account=Account(call=called("mail"))), "one"),
        (call("b"), answer(account=Account(call=called("tip", 1))), None),
        (call("b"), answer(account=MAILED), "one"),
        (call("b"), answer(account=MAILED._replace(stands=False)), "one"),
    ],
)
@pytest.mark.parametrize("between", [0, 1])
def test_a_call_that_waited_may_not_break_a_rule_for_one_that_ran_meanwhile(
    later, given, name, between
):
    batch = batch_of(call("mail"), *[call("c")] * between, "so", later, call("d"))
    batch.answered(1 + between + (given is None), given or answer())
    assert denial(batch.judge(0, call("mail"))) == name
