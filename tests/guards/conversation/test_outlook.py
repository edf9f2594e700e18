"""Conversations with one outlook have one future, whatever their pasts."""

import random

import msgspec
import pytest

from hitherto import Guards
from hitherto_checker.conformance.generators.conversations import Talker
from hitherto_checker.conformance.generators.random_source import RandomSource
from hitherto_checker.conformance.live.conversations import Driver
from hitherto_spec.conversations import Abandon, Answer, Call, Context, Reply, Step, User
from tests.guards.conversation.scripts import play, start


def test_equal_outlooks_give_equal_outcomes():
    merged = apart = 0
    for seed in range(150):
        rng = RandomSource(random.Random(seed).randrange)
        talker = Talker(rng)
        text = talker.filled(talker.template())
        pair = Driver(text, {"pay": "g"}, True), Driver(text, {"pay": "g"}, True)
        for driver in pair:
            for n in range(rng.below(3)):
                driver.step(User(rng.pick(["yes", "no"])))
                driver.step(Call(f"p{n}", rng.pick(["pay", "look"]), {"n": rng.below(4)}))
                driver.step(rng.pick([Abandon(f"p{n}"), Answer(f"p{n}", rng.below(4))]))
        shared = [Context({}), User("no"), Call("s", "look"), Answer("s", 1), Reply("yes")]
        for step in shared[: rng.between(1, 5)]:
            for driver in pair:
                driver.step(step)
        if pair[0].talk.outlook() != pair[1].talk.outlook():
            apart += 1
            continue
        merged += pair[0].talk.save() != pair[1].talk.save()
        for _ in range(10):
            step = msgspec.convert(talker.step(), Step)
            assert pair[0].step(step) == pair[1].step(step), f"seed {seed}"
    assert min(merged, apart) > 20


@pytest.mark.parametrize(
    ("rule", "one", "other", "alike"),
    [
        ('event == "c"', "call a, answer a ok", "call a, answer a ok, call a, answer a ok", True),
        ("@Tool(failed)", "call a, answer a ok", "call a, answer a ok, call a, answer a ok", True),
        (
            "true",
            "user hi, call a, call b, answer a ok",
            "user hi, call a, call c, answer a ok",
            False,
        ),
        ('@Tool(@User.text == "a")', "user a, call a, user c", "user b, call a, user c", False),
        ("@Tool(true)", "call a, answer a ok, reply so", "call b, answer b ok, reply so", False),
        ("@Auditor(true)", "user hi", "user hi, user hi", True),
        ("seen failed", "call a, fail a no, call a, answer a ok", "call a, answer a ok", False),
    ],
)
def test_an_outlook_has_all_that_is_known_but_not_how_long_it_took(rule, one, other, alike):
    guards = Guards.parse(f"invariant i at Assistant: {rule}")
    first, second = (play(start(guards), script).outlook() for script in (one, other))
    assert (first == second) == alike


def test_an_outlook_has_whose_stamps_would_be_refused():
    guards = Guards.parse("invariant i at Assistant: not @Auditor.risk == 1")
    first = start(guards, run="r")
    second = first.copy()
    assert first.outlook() == second.outlook()
    for talk in (first, second):
        talk.receive([guards.monitor("Auditor", run="r").send()])
    assert first.outlook() != second.outlook()
