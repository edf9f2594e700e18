"""What the Lean executable computes within one event, which no theorem checks."""

import itertools
import json
import random
import re

import pytest

from hitherto_checker import crosscheck
from hitherto_spec import values

TRUE = ["const", True]
X = ["var", "x"]


@pytest.fixture
def ask(lean, cli):
    def replies(*questions):
        lines = "".join(values.spell({"op": "verdicts", **one}) + "\n" for one in questions)
        return list(map(json.loads, cli("serve", "lean", stdin=lines).stdout.splitlines()))

    return replies


def setting(*given):
    return [{"lifeline": "A", "set": {"x": value}} for value in given]


def matching(pattern, *texts):
    return {"formula": ["matches", X, pattern], "trace": setting(*texts)}


def test_generated_policies_are_compared_with_the_reference(lean):
    result = crosscheck("lean", "reference", cases=400, seed=1, timeout=600)
    assert result.agreed == 400, result.disagreements
    assert all(result.exercised[name] for name in ("collections", "kept", "time", "regex"))


def test_a_pattern_matches_as_in_python_or_is_declined(ask):
    pieces = [*"aab1 .^$*+?|()-]", "(a|b)", "(?:a*)", "[^a]", "[0-b]", r"[\d.]", "{2}", "(?=a)"]
    pieces += [r"\b", r"\d", r"\s", r"\w", r"\.", r"\n", r"\B", "[]a]", "[a-]"]
    texts = ["".join(one) for n in range(3) for one in itertools.product("ab1 .\n", repeat=n)]
    texts += ["abab", "aa\n", "a\n\n", "_\x1c", "]-"]
    rng, patterns = random.Random(0), {}
    while len(patterns) < 400:
        pattern = "".join(rng.choices(pieces, k=rng.randint(1, 5)))
        try:
            patterns[pattern] = re.compile(pattern)
        except re.error:
            continue
    replies = zip(patterns, ask(*(matching(one, *texts) for one in patterns)), strict=True)
    answered = {pattern: reply["verdicts"] for pattern, reply in replies if "declined" not in reply}
    assert 200 < len(answered) < len(patterns)
    assert answered == {
        pattern: [bool(patterns[pattern].search(text)) for text in texts] for pattern in answered
    }


def test_a_class_that_depends_on_unicode_is_declined_beyond_ascii(ask):
    *classes, dot = ask(*(matching(one, "é") for one in (r"\w", r"\b", r"[\d]", r"\s", "^.$")))
    assert all("declined" in reply for reply in classes)
    assert dot["verdicts"] == [True]


def test_instants_are_those_of_the_specification(ask):
    days = ["0000-01-01", "0001-01-01", "1900-02-29", "1969-12-31", "2000-02-29", "2023-02-29"]
    days += ["2024-03-01", "2026-04-31", "2026-00-10", "2026-13-01", "2026-1-01", "9999-12-31"]
    times = ["", "T", "T09", "t09:30", " 23:59:59", "T24:00", "T09:30:60", "T09:30.5", "T09:30:01."]
    times += ["T09:30:01,250", *(f"T00:00:00.{'1' * digits}" for digits in (1000, 1001))]
    zones = ["", "Z", "z", "+01", "-0130", "+23:59", "+24", "+01:", "+01:60", "Zx"]
    instant, trace = ["instant", ["index", X, ["lit", 0]]], []
    for text in map("".join, itertools.product(days, times, zones)):
        seconds = values.instant(text)
        trace += setting([text] if seconds is values.UNDEFINED else [text, seconds])
    expected = ["index", X, ["lit", 1]]
    neither = ["not", ["or", ["defined", instant], ["defined", expected]]]
    [reply] = ask({"formula": ["or", neither, ["cmp", "==", instant, expected]], "trace": trace})
    assert [line for line, right in zip(trace, reply["verdicts"], strict=True) if not right] == []


def keeping(term, trace):
    lines = [[[], term, [], TRUE]]
    return {"kept": [["n", None, None, "=", lines]], "formula": TRUE, "trace": trace}


def test_a_write_is_refused_just_past_the_limit_on_size(ask):
    thousand = ["list", *[X] * 1000]
    fits, too_large = ask(*(keeping(thousand, setting("a" * length)) for length in (998, 999)))
    assert (fits["verdicts"], too_large["verdicts"]) == ([True], None)


def test_a_value_that_grows_at_each_event_is_refused_in_time(ask):
    old = ["old", "n"]

    def growing(term, events):
        return keeping(["if", ["defined", old], term, X], setting(*[10] * events))

    replies = ask(
        growing(["list", old], 201),
        growing(["list", old], 202),
        growing(["list", old, old], 100),
        growing(["arith", "*", old, old], 100),
    )
    assert [reply["verdicts"] for reply in replies] == [[True] * 201, None, None, None]
