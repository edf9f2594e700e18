"""Kept values and time in a `Conversation`, also when its guards are edited."""

import itertools
import random

import pytest

from hitherto import Denied, Guards, StampError
from tests.guards.test_kept import BUDGET, Clock

LOOKED_UP = """
let answer = @Tool.result_json
keep orders[answer.id] at Assistant = answer
invariant pending at Assistant: event == "cancel" -> orders[args.id].status == "pending"
"""
APPROVED = """
invariant approved at Assistant: event == "pay" -> once within 600 event == "approve"
"""


def allows(conversation, tool, result="done", **args):
    try:
        conversation.answer(conversation.call(tool, args), result)
    except Denied:
        return False
    return True


def test_a_budget_counts_no_denied_call_and_is_freed_by_time():
    lines, clock = [], Clock(0)
    conversation = Guards.parse(BUDGET).conversation(clock=clock, record=lines.append)

    def refunds(now, customer, amount):
        clock.now = now
        return allows(conversation, "refund", customer=customer, amount=amount)

    assert refunds(0, "a", 60)
    assert not refunds(10, "a", 41)
    assert refunds(20, "a", 40)
    assert refunds(20, "b", 100)
    assert not refunds(100, "a", 1)
    assert not refunds(101, "a", 61)
    assert refunds(101, "a", 60)
    assert not refunds(101, "c", "many")
    assert refunds(101, "c", 0.1)
    calls = [line for line in lines if line.get("event") == "refund" and "denied" not in line]
    assert [line.get("time") for line in calls[:4]] == [0, None, 20, None]  # the tools need none


def test_a_message_s_own_time_comes_before_the_clock():
    conversation = Guards.parse(APPROVED).conversation(clock=Clock(1000))
    conversation.time = 399
    assert allows(conversation, "approve")
    conversation.time = None
    assert not allows(conversation, "pay")


def test_a_call_with_no_valid_time_is_denied():
    with pytest.raises(Denied, match="the guards use the time"):
        Guards.parse(APPROVED).conversation(clock=lambda: None).call("look")


def test_what_was_looked_up_outlasts_a_save_and_an_edit_that_reads_more():
    conversation = Guards.parse(LOOKED_UP).conversation()
    assert not allows(conversation, "cancel", id=1)
    for id_, status in enumerate(["pending", "shipped", "pending"]):
        assert allows(conversation, "look", {"id": id_, "status": status, "total": 10 * id_})
    cheap = (
        LOOKED_UP + 'invariant cheap at Assistant: event == "cancel" -> orders[args.id].total < 5'
    )
    for text, expected in [(LOOKED_UP, [True, False, True]), (cheap, [True, False, False])]:
        resumed = Guards.parse(text).resume(conversation.save())
        assert [allows(resumed, "cancel", id=id_) for id_ in range(3)] == expected


def test_editing_a_limit_loses_nothing():
    conversation = Guards.parse(BUDGET + APPROVED).conversation(clock=(clock := Clock(0)))
    assert allows(conversation, "refund", customer="a", amount=100)
    assert allows(conversation, "approve")
    edited = APPROVED.replace("within 600", "within 10m") + BUDGET.replace("<= 100", "<= 150")
    conversation = Guards.parse(edited).resume(conversation.save(), clock=clock)
    assert not allows(conversation, "refund", customer="a", amount=51)
    assert allows(conversation, "refund", customer="a", amount=50)
    clock.now = 600
    assert allows(conversation, "pay")
    assert allows(conversation, "refund", customer="a", amount=150)
    clock.now = 601
    assert not allows(conversation, "pay")


CHAINED = """
let paying = event == "refund"
let rate = 1
keep first at Assistant = old(last) when paying
keep last at Assistant within 1h = args.amount * rate when paying
invariant g at Assistant: once within 5 first != 3 or all(once paying for x in [1]) or true
"""


@pytest.mark.parametrize(
    ("before", "after", "named"),
    [
        ("rate = 1", "rate = 2", "first"),  # by way of `old(last)`
        ('"refund"', '"pay"', "first"),
        ("within 1h", "within 2h", "first"),
        ("= old(last)", "= old(last) + 1", "first"),
        ("invariant", "keep more at Tool += 1\ninvariant", "more"),
        ("within 5", "within 6", "once within 6"),
        ("!= 3", "!= 4", "once within 5"),
        ("once paying", "once not paying", "once not paying"),
    ],
)
def test_any_other_edit_stops_and_is_named(before, after, named):
    conversation = Guards.parse(CHAINED).conversation()
    edited = Guards.parse(CHAINED.replace(before, after))
    edited.resume(conversation.save())  # it has no past yet
    assert allows(conversation, "refund", amount=1)
    with pytest.raises(StampError, match=f"`{named}.*` needs a past"):
        edited.resume(conversation.save())


KEEPS = [
    "keep t[args.k] at Assistant within 3 += args.n when event == 'a'",
    "keep t[args.k] at Assistant within 4 += args.n when event == 'a'",
    "keep t[args.k] += args.n when event == 'a'",
    "keep t[args.k] at Assistant = (@Tool.result_json).p when event == 'b'",
]
RULES = [
    "at Assistant: event == 'a' -> t[args.k] != {n}",
    "at Assistant: event == 'a' -> @Tool.seen_[args.k].p != {n}",
    "at Assistant: event == 'a' -> @Tool.seen_[args.k].q != {n}",
    "at Assistant: event == 'a' -> (@Tool.result_json).q != {n}",
    "at Assistant: event == 'a' -> @Tool(len(old(seen_)) != {n})",
    "at Assistant: event == 'a' -> @Tool(now() < 4 * {n})",
    "at Assistant: event == 'a' -> @Tool((@Assistant.args).n != {n})",
    "at Assistant: event == 'a' -> @Tool((@Assistant.args).k != {n})",
    "at Assistant: event == 'a' -> @Tool(@Assistant.t[args.k] != {n})",
    "at Assistant: event == 'a' -> not all(prev once within {n} event == 'b' for x in [1])",
    "at Assistant: event == 'b' -> any(row.p != {n} for k, row in @Tool.seen_)",
]


@pytest.mark.parametrize("rule", [rule for rule in RULES if "once" not in rule])
def test_no_edit_of_a_limit_is_refused(rule):
    head = f"{KEEPS[0]}\nkeep seen_[args.k] at Tool = result_json\ninvariant g "
    conversation = Guards.parse(head + rule.format(n=1)).conversation()
    for tool in "abab":
        conversation.answer(conversation.count_call(tool, {"k": 1, "n": 1}), {"p": 1, "q": 1})
    conversation.count_call("a", {"k": 2, "n": 1})
    resumed = Guards.parse(head + rule.format(n=2)).resume(conversation.save())
    assert [call.args["k"] for call in resumed.waiting] == [2]


def test_edited_guards_stop_or_judge_as_if_they_had_always_been_there():
    rng, carried = random.Random(0), 0

    def guards(keep, usual):
        chosen = [rule if rng.random() < 0.7 else rng.choice(RULES) for rule in usual]
        rules = [rule.format(n=rng.randrange(1, 4)) for rule in chosen]
        lines = [f"invariant g{n} {rule}" for n, rule in enumerate(rules)]
        watch = "guard w at Assistant: @Tool(@Assistant(true))"
        return Guards.parse(
            "\n".join([keep, "keep seen_[args.k] at Tool = result_json", watch, *lines])
        )

    def step():
        args = {"k": rng.randrange(1, 3), "n": rng.randrange(1, 3)}
        return rng.choice("ab"), args, {"p": rng.randrange(1, 4), "q": rng.randrange(1, 4)}

    for _ in range(80):
        keep, clock, ticks = rng.choice(KEEPS), Clock(), itertools.count()
        keeps = [keep if rng.random() < 0.9 else rng.choice(KEEPS) for _ in range(3)]
        usual = rng.sample(RULES, 2)
        versions = [guards(one, usual) for one in keeps]
        edited, always = (one.conversation(clock=clock) for one in (versions[0], versions[-1]))
        try:
            for version in versions[1:]:
                for tool, args, result in [step() for _ in range(rng.randrange(4))]:
                    clock.now = next(ticks)
                    for one in (edited, always):
                        one.answer(one.count_call(tool, args), result)
                edited = version.resume(edited.save(), clock=clock)
        except StampError:
            continue
        carried += 1
        for tool, args, result in [step() for _ in range(6)]:
            clock.now = next(ticks)
            assert allows(edited, tool, result, **args) == allows(always, tool, result, **args)
    assert carried > 10
